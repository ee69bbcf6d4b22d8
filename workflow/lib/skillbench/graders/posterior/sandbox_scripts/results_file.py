"""Read a `results.nc` in blocks, so that memory use does not depend on the file's size."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
MAX_VALUE_COUNT = 500_000_000
MAX_DRAW_COUNT = 2_000_000
BLOCK_VALUE_COUNT = 32_000_000
MAX_OBSERVED_VALUE_COUNT = 200
MIN_SUBSAMPLE_SIZE = 20
# The exceptions that h5py raises on a corrupt file.
CORRUPTION_ERRORS = (OSError, KeyError, RuntimeError, ValueError, TypeError)


class UnusableResultsError(Exception):
    """The file has no usable posterior. The message completes a sentence after "results.nc"."""


@dataclass(frozen=True)
class SampledVariable:
    """A numeric HDF5 dataset with `chain` and `draw` among its dimensions."""

    dataset: Any
    chain_axis: int
    draw_axis: int

    @property
    def sample_shape(self) -> tuple[int, int]:
        """The number of chains, and the number of draws in each."""
        return self.dataset.shape[self.chain_axis], self.dataset.shape[self.draw_axis]

    @property
    def element_axes(self) -> list[int]:
        """The axes of the dataset other than `chain` and `draw`."""
        sample_axes = (self.chain_axis, self.draw_axis)
        return [axis for axis in range(self.dataset.ndim) if axis not in sample_axes]

    @property
    def draw_shape(self) -> tuple[int, ...]:
        """The shape of one draw."""
        return tuple(self.dataset.shape[axis] for axis in self.element_axes)

    def read_values(self, slices_by_axis: dict[int, slice] | None = None) -> Array:
        """Read the dataset, or the slices of it in `slices_by_axis`, as (chain, draw, ...).

        Raise UnusableResultsError if the file is corrupt.
        """
        slices = slices_by_axis or {}
        index = tuple(slices.get(axis, slice(None)) for axis in range(self.dataset.ndim))
        try:
            values = self.dataset[index]
        except CORRUPTION_ERRORS as error:
            raise UnusableResultsError(f"cannot be read ({error})") from None
        return np.moveaxis(np.asarray(values), (self.chain_axis, self.draw_axis), (0, 1))

    def iter_blocks(self) -> Iterator[tuple[Array, Array]]:
        """Yield blocks of elements: their flat indices, and values as (chain, draw, element)."""
        if not self.draw_shape:
            yield np.zeros(1, int), self.read_values()[..., None]
            return
        longest_axis = int(np.argmax(self.draw_shape))
        length = self.draw_shape[longest_axis]
        block_length = max(1, BLOCK_VALUE_COUNT * length // self.dataset.size)
        flat_indices = np.arange(math.prod(self.draw_shape)).reshape(self.draw_shape)
        for start in range(0, length, block_length):
            block = slice(start, start + block_length)
            yield (
                flat_indices[(*[slice(None)] * longest_axis, block)].ravel(),
                self.read_values({self.element_axes[longest_axis]: block}).reshape(
                    *self.sample_shape, -1
                ),
            )


class ResultsFile:
    """An open `results.nc`, whose variables are read on demand."""

    def __init__(self, path: str) -> None:
        """Open `path`. Raise UnusableResultsError unless it has a posterior within the limits."""
        try:
            file = h5py.File(path, "r", locking=False)
            self.close = file.close
            groups = {
                name: member
                for name, member in _get_members(file).items()
                if isinstance(member, h5py.Group)
            }
            self._observed_data = (
                _get_members(groups["observed_data"]) if "observed_data" in groups else {}
            )
            variables = {name: _find_sampled_variables(group) for name, group in groups.items()}
            self.library_versions = {
                _read_attribute(group, "inference_library"): _read_attribute(
                    group, "inference_library_version"
                )
                for group in groups.values()
            }
        except CORRUPTION_ERRORS as error:
            raise UnusableResultsError(f"cannot be read ({error})") from None
        self.group_names = sorted(name for name in variables if variables[name])
        self.posterior = variables.get("posterior", {})
        if not self.posterior:
            raise UnusableResultsError("has no posterior draws")
        self.sample_shape = next(iter(self.posterior.values())).sample_shape
        if any(variable.sample_shape != self.sample_shape for variable in self.posterior.values()):
            raise UnusableResultsError("has posterior variables with unequal numbers of draws")
        value_count = sum(variable.dataset.size for variable in self.posterior.values())
        if value_count > MAX_VALUE_COUNT or math.prod(self.sample_shape) > MAX_DRAW_COUNT:
            raise UnusableResultsError(
                f"is over the limit of {MAX_DRAW_COUNT:,} draws "
                f"or {MAX_VALUE_COUNT:,} posterior values"
            )
        self.sampler_statistics = {
            name: variable
            for name, variable in variables.get("sample_stats", {}).items()
            if variable.dataset.size <= BLOCK_VALUE_COUNT
        }

    def read_observed_data(self) -> dict[str, list[float]]:
        """Read the finite observed variables that are short enough to be copied from a prompt."""
        try:
            arrays = {
                name: np.ravel(member[()]).astype(float)
                for name, member in self._observed_data.items()
                if _is_numeric_dataset(member) and member.size <= MAX_OBSERVED_VALUE_COUNT
            }
        except CORRUPTION_ERRORS as error:
            raise UnusableResultsError(f"cannot be read ({error})") from None
        return {name: array.tolist() for name, array in arrays.items() if np.isfinite(array).all()}

    def read_subsample(self, max_draw_count: int) -> tuple[dict[str, Array], Array | None]:
        """Read up to `max_draw_count` evenly thinned draws, in a fixed shuffled order.

        Return them by variable name with the chains merged into one axis, and their stored log
        density or None if there is none. `max_draw_count` is raised to at least
        `MIN_SUBSAMPLE_SIZE`.
        """
        draw_size = sum(math.prod(variable.draw_shape) for variable in self.posterior.values())
        draw_count = max(MIN_SUBSAMPLE_SIZE, min(max_draw_count, BLOCK_VALUE_COUNT // draw_size))
        thinning = slice(None, None, max(1, math.prod(self.sample_shape) // draw_count))

        def read_draws(variable: SampledVariable) -> Array:
            values = variable.read_values({variable.draw_axis: thinning})
            values = values.reshape(-1, *variable.draw_shape)
            return values[np.random.default_rng(0).permutation(len(values))[:draw_count]]

        draws = {name: read_draws(variable) for name, variable in self.posterior.items()}
        for name in ("lp", "logp"):
            statistic = self.sampler_statistics.get(name)
            if (
                statistic
                and statistic.sample_shape == self.sample_shape
                and not statistic.draw_shape
            ):
                return draws, read_draws(statistic)
        return draws, None


def _get_members(group: Any) -> dict[str, Any]:
    """Return the members of `group` without soft or external links, which can leave the file."""
    return {
        name: group[name]
        for name in group
        if isinstance(group.get(name, getlink=True), h5py.HardLink)
    }


def _read_attribute(group: Any, name: str) -> str:
    """Return the first 40 characters of the attribute `name`, or an empty string if it is unset."""
    value = group.attrs.get(name, "")
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value))[:40]


def _is_numeric_dataset(member: Any) -> bool:
    """Return whether `member` is a non-empty numeric dataset in this file, and not a coordinate."""
    if not isinstance(member, h5py.Dataset) or member.dtype.kind not in "fiub" or not member.size:
        return False
    return not (member.external or member.is_virtual or member.is_scale)


def _find_sampled_variables(group: Any) -> dict[str, SampledVariable]:
    """Return the numeric datasets of `group` that have `chain` and `draw` dimensions, by name."""
    variables = {}
    for name, member in _get_members(group).items():
        if not _is_numeric_dataset(member):
            continue
        dims = [dim[0].name.rpartition("/")[2] if len(dim) else "" for dim in member.dims]
        if "chain" in dims and "draw" in dims:
            variables[name] = SampledVariable(member, dims.index("chain"), dims.index("draw"))
    return variables
