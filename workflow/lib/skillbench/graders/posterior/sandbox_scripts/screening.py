"""Find the posterior elements with the worst R-hat and ESS, using vectorized approximations.

ArviZ takes milliseconds for each element, and a posterior can have thousands. This module does the
same computation on many at once, only to select the few whose exact values ArviZ then reports.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import fft, special

from .results_file import Array, ResultsFile

WORST_ELEMENT_COUNT = 4
BATCH_VALUE_COUNT = 500_000
MIN_DRAW_COUNT = 4
TAIL_PROBABILITIES = (0.05, 0.95)


@dataclass(frozen=True)
class RankedElement:
    """One scalar element of a posterior variable, ranked by one diagnostic."""

    severity: float
    """R-hat, or negated ESS. Higher is worse."""
    label: str
    values: Array
    """Its draws, as (chain, draw)."""


def estimate_severities(values: Array) -> Array:
    """Estimate three diagnostics of each element of `values`, shaped (element, chain, draw).

    Return rows of R-hat, negated bulk ESS and negated tail ESS, so that higher is worse in each.
    """
    half_length = values.shape[2] // 2
    split = np.concatenate([values[..., :half_length], values[..., -half_length:]], axis=1)
    normalized = _normalize_ranks(split)
    folded = _normalize_ranks(np.abs(split - np.median(split, axis=(1, 2), keepdims=True)))
    quantiles = np.quantile(values, TAIL_PROBABILITIES, axis=(1, 2), keepdims=True)
    tail_ess = [_compute_ess((split <= quantile).astype(np.float32)) for quantile in quantiles]
    r_hat = np.fmax(_compute_r_hat(normalized), _compute_r_hat(folded))
    return np.array([r_hat, -_compute_ess(normalized), -np.fmin(*tail_ess)])


def _normalize_ranks(values: Array) -> Array:
    """Replace each draw with the normal quantile of its rank among all draws of its element."""
    flat = values.reshape(len(values), -1)
    draw_count = flat.shape[1]
    order = np.argsort(flat, axis=1)
    is_new_value = np.diff(np.take_along_axis(flat, order, axis=1), axis=1, prepend=-np.inf) > 0
    # Tied values share the mean of their first and last ranks.
    tie_starts = np.flatnonzero(is_new_value)
    tie_lengths = np.diff(tie_starts, append=is_new_value.size)
    probabilities = (np.arange(2 * draw_count) / 2 + 0.625) / (draw_count + 0.25)
    quantiles = special.ndtri(probabilities).astype(np.float32)
    tie_scores = quantiles[2 * (tie_starts % draw_count) + tie_lengths - 1]
    scores = np.empty(flat.shape, np.float32)
    np.put_along_axis(scores, order, np.repeat(tie_scores, tie_lengths).reshape(flat.shape), axis=1)
    return scores.reshape(values.shape)


def _compute_r_hat(values: Array) -> Array:
    """Compute the R-hat of each element of `values`, shaped (element, chain, draw)."""
    within_variance = values.var(axis=2, ddof=1).mean(axis=1)
    between_variance = values.mean(axis=2).var(axis=1, ddof=1)
    return np.asarray(np.sqrt(between_variance / within_variance + 1 - 1 / values.shape[2]))


def _compute_ess(values: Array) -> Array:
    """Compute the effective sample size of each element, by Geyer's initial monotone sequence."""
    _, chain_count, draw_count = values.shape
    means = values.mean(axis=2, keepdims=True)
    fft_size = fft.next_fast_len(2 * draw_count)
    power = (np.abs(fft.rfft(values - means, fft_size)) ** 2).mean(axis=1)
    autocovariance = fft.irfft(power, fft_size)[:, : draw_count - draw_count % 2] / draw_count
    variance = autocovariance[:, :1]
    within_variance = variance * draw_count / (draw_count - 1)
    rho = 1 - (within_variance - autocovariance) / (variance + means.var(axis=1, ddof=1))
    rho[:, 0] = 1
    pair_sums = np.minimum.accumulate(rho[:, ::2] + rho[:, 1::2], axis=1).clip(0)
    return np.asarray(chain_count * draw_count / np.maximum(2 * pair_sums.sum(axis=1) - 1, 0.01))


class PosteriorScan:
    """The worst elements and the degenerate variables of a posterior, found in one pass."""

    def __init__(self, results: ResultsFile) -> None:
        self.rankings: list[list[RankedElement]] = [[], [], []]
        """The worst elements by R-hat, by bulk ESS and by tail ESS."""
        self.constant_variables: list[str] = []
        self.non_finite_variables: list[str] = []
        self.has_copied_chains = results.sample_shape[0] > 1
        batch_size = max(1, BATCH_VALUE_COUNT // math.prod(results.sample_shape))
        for name, variable in results.posterior.items():
            has_varying_element = False
            has_non_finite_element = False
            for flat_indices, block in variable.iter_blocks():
                for start in range(0, len(flat_indices), batch_size):
                    batch = np.moveaxis(block[..., start : start + batch_size], 2, 0)
                    values = np.ascontiguousarray(batch, dtype=float)
                    is_finite = np.isfinite(values).all(axis=(1, 2))
                    # A sum of weights differs from 1 by rounding error, which is not sampling.
                    rounding_error = 1e-12 * np.abs(values[:, 0, 0]) + 1e-14
                    is_varying = is_finite & (np.ptp(values, axis=(1, 2)) > rounding_error)
                    has_non_finite_element |= not is_finite.all()
                    if is_varying.any():
                        has_varying_element = True
                        indices = flat_indices[start : start + batch_size][is_varying]
                        self._rank_elements(name, variable.draw_shape, indices, values[is_varying])
                # Release this block before the next one is read.
                del block, batch
            if has_non_finite_element:
                self.non_finite_variables.append(name)
            elif not has_varying_element:
                self.constant_variables.append(name)

    def _rank_elements(
        self, name: str, draw_shape: tuple[int, ...], flat_indices: Array, values: Array
    ) -> None:
        """Update `rankings` and `has_copied_chains` with a batch of elements of variable `name`.

        `values` is shaped (element, chain, draw). `flat_indices` has each element's index in a
        flattened draw, whose original shape is `draw_shape`.
        """
        if self.has_copied_chains:
            self.has_copied_chains = bool((values[:, 1:] == values[:, :1]).all())
        if values.shape[2] >= MIN_DRAW_COUNT:
            severity_rows = np.nan_to_num(estimate_severities(values), nan=-np.inf)
        else:
            severity_rows = np.zeros((3, len(values)))
        for ranking, severities in zip(self.rankings, severity_rows, strict=True):
            for row in np.argsort(-severities)[:WORST_ELEMENT_COUNT]:
                label = name
                if draw_shape:
                    index = np.unravel_index(flat_indices[row], draw_shape)
                    label += f"[{', '.join(map(str, index))}]"
                ranking.append(RankedElement(severities[row], label, values[row].copy()))
            ranking.sort(key=lambda element: -element.severity)
            del ranking[WORST_ELEMENT_COUNT:]
