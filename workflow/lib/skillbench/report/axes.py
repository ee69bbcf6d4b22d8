"""Map values to plot coordinates. Positions are percentages, so resizing does not scale text."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

DOT_SPACING_PIXELS = 9
"""The distance between the centers of tied points."""
BIN_COUNT = 20


@dataclass(frozen=True)
class Axis:
    """A linear axis from `low` to `high`, with a tick at every `step`."""

    low: float
    high: float
    step: float

    @classmethod
    def from_values(cls, values: Iterable[float | None]) -> Axis:
        """Create an axis with round ticks that includes zero and every finite one of `values`.

        If no value is finite, or all are within about 1e-9 of zero, the axis is from -1 to 1.
        """
        finite_values = [value for value in values if value is not None and math.isfinite(value)]
        low = min([0.0, *finite_values])
        high = max([0.0, *finite_values])
        if high - low < 1e-9:
            return cls(-1, 1, 1)
        min_step = (high - low) / 5
        magnitude = 10.0 ** math.floor(math.log10(min_step))
        step = next(
            factor * magnitude for factor in (1, 2, 5, 10) if factor * magnitude >= min_step
        )
        return cls(math.floor(low / step + 1e-9) * step, math.ceil(high / step - 1e-9) * step, step)

    @classmethod
    def from_max_score(cls, max_score: float) -> Axis:
        """Create an axis from 0 to exactly `max_score`, so that its last tick shows the scale."""
        step_count = next((count for count in (4, 5, 3, 7) if max_score % count == 0), 2)
        return cls(0, max_score, max_score / step_count)

    @property
    def ticks(self) -> list[float]:
        step_count = round((self.high - self.low) / self.step)
        return [round(self.low + index * self.step, 10) for index in range(step_count + 1)]

    def format_x(self, value: float) -> str:
        """Format `value` as an SVG x coordinate: a percentage from the left, clamped."""
        return f"{self._to_percentage(value):.2f}%"

    def format_y(self, value: float) -> str:
        """Format `value` as an SVG y coordinate: a percentage from the top, clamped."""
        return f"{100 - self._to_percentage(value):.2f}%"

    def _to_percentage(self, value: float) -> float:
        """Return the position of `value` along the axis, clamped to the range 0 to 100."""
        return 100 * min(max((value - self.low) / (self.high - self.low), 0), 1)


def compute_dodge_offsets(values: Sequence[float], max_row_count: int) -> list[tuple[float, float]]:
    """Compute an (x, y) pixel offset for each of `values`, so that equal values do not overlap.

    Exactly equal values form a grid of at most `max_row_count` rows, centered on their position.
    """
    indices_by_value = defaultdict(list)
    for index, value in enumerate(values):
        indices_by_value[value].append(index)
    offsets = [(0.0, 0.0)] * len(values)
    for tied_indices in indices_by_value.values():
        column_count = math.ceil(len(tied_indices) / max_row_count)
        row_count = math.ceil(len(tied_indices) / column_count)
        for grid_index, value_index in enumerate(tied_indices):
            column, row = divmod(grid_index, row_count)
            offsets[value_index] = (
                (column - (column_count - 1) / 2) * DOT_SPACING_PIXELS * 0.7,
                (row - (row_count - 1) / 2) * DOT_SPACING_PIXELS,
            )
    return offsets


def count_by_bin(axis: Axis, values: Sequence[float]) -> Counter[float]:
    """Count `values` by their nearest bin center. Centers are 1/`BIN_COUNT` of `axis` apart."""
    width = (axis.high - axis.low) / BIN_COUNT
    return Counter(axis.low + width * round((value - axis.low) / width) for value in values)


def build_polylines(chains: Sequence[Sequence[float]]) -> tuple[list[str], float, float] | None:
    """Return each chain's SVG `points` in a 1000 by 100 view box, then the minimum and maximum.

    `chains` holds one parameter's draws for each MCMC chain; the minimum and maximum are over all
    chains. Non-finite draws are skipped. Return None if no draw is finite.
    """
    finite_values = [value for chain in chains for value in chain if math.isfinite(value)]
    if not finite_values:
        return None
    low = min(finite_values)
    high = max(finite_values)
    polylines = [
        " ".join(
            f"{1000 * index // max(len(chain) - 1, 1)},"
            f"{100 * ((high - value) / (high - low)) if high > low else 50:.0f}"
            for index, value in enumerate(chain)
            if math.isfinite(value)
        )
        for chain in chains
    ]
    return polylines, low, high
