"""R-hat, effective sample sizes and Monte Carlo error, by rank normalisation of split chains, as ArviZ defines them."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import ndtri

from bayesc.numerics.arrays import Array

_BLOCK = 1 << 16  # draws handled at once, so that the work stays in the processor's cache
_FEW = 32  # elements
_INSTRUCTIONS = 200  # for each draw of an element
_LAGS = (8, 24, 64)  # most chains forget within these, which cost less one by one than by Fourier transform

Runner: TypeAlias = Callable[[Sequence[Callable[[], object]], float], object]  # of jobs, and what they cost in all


class Diagnostics(NamedTuple):
    mcse: Array
    ess_bulk: Array
    ess_tail: Array
    r_hat: Array


def _in_turn(jobs: Sequence[Callable[[], object]], instructions: float) -> object:
    return [job() for job in jobs]


def diagnose(draws: Array, run: Runner = _in_turn) -> Diagnostics:
    """The diagnostics of each element of `draws[*elements, chain, draw]`."""
    *shape, chains, count = draws.shape
    flat = np.asarray(draws, float).reshape(-1, chains, count)
    found = np.full((4, len(flat)), np.nan)
    block = max(1, _BLOCK // (chains * count))

    @np.errstate(all="ignore")
    def fill(start: int) -> None:
        found[:, start : start + block] = _diagnose(flat[start : start + block])

    if count >= 4:
        run([partial(fill, start) for start in range(0, len(flat), block)], _INSTRUCTIONS * flat.size)
    return Diagnostics(*found.reshape(4, *shape))


def diagnose_all(draws: Mapping[str, Array], chains: int, run: Runner = _in_turn) -> dict[str, Diagnostics]:
    """Of variables with all the chains' draws in their last axis. A few elements go together, and equal ones once."""
    if not 0 < sum(x[..., 0].size for x in draws.values()) <= _FEW:
        return {name: diagnose(x.reshape(*x.shape[:-1], chains, -1), run) for name, x in draws.items()}
    rows, places = distinct_rows(draws)
    found = np.array(diagnose(rows.reshape(len(rows), chains, -1)))
    return {name: Diagnostics(*found[:, own]) for name, own in places.items()}


def distinct_rows(draws: Mapping[str, Array]) -> tuple[Array, dict[str, Array]]:
    """The draws of the elements that differ, as those of a symmetric matrix do not; and which row each element has."""
    rows: list[Array] = []
    places = {name: np.empty(x.shape[:-1], np.intp) for name, x in draws.items()}
    for name, x in draws.items():
        for at, row in enumerate(x.reshape(-1, x.shape[-1])):
            equal = (k for k, other in enumerate(rows) if other[0] == row[0] and (other == row).all())
            places[name].flat[at] = place = next(equal, len(rows))
            if place == len(rows):
                rows.append(row)
    return np.array(rows), places


def mean_error(draws: Array) -> Array:
    """The Monte Carlo error of the mean of each element of `draws[*elements, chain, draw]`."""
    if draws.shape[-1] < 4:
        return np.full(draws.shape[:-2], np.nan)
    with np.errstate(all="ignore"):
        halves = _split(draws.reshape(-1, *draws.shape[-2:]))
        sizes = _effective_size(halves - halves[:, :1, :1])
        return draws.std(axis=(-2, -1), ddof=1) / np.sqrt(sizes.reshape(draws.shape[:-2]))


def _diagnose(draws: Array) -> tuple[Array, ...]:
    halves = _split(draws)
    pooled = halves.reshape(len(draws), -1)
    count, series = pooled.shape[1], np.empty((5, *pooled.shape))
    folded, scores, centred, *tails = series
    ordered, order = sorted_rows(pooled)
    _write_normal_scores(scores, ordered, order)
    median = (ordered[:, (count - 1) // 2, None] + ordered[:, count // 2, None]) / 2
    _write_normal_scores(folded, *sorted_rows(np.abs(np.subtract(pooled, median, out=centred))))
    if draws.size > halves.size:  # the middle draws count toward the quantiles and the sd
        ordered = np.sort(draws.reshape(len(draws), -1))
    total = ordered.shape[1]
    tails[0][:] = pooled <= ordered[:, int(0.05 * (total - 1)), None]
    tails[1][:] = pooled > ordered[:, int(0.95 * (total - 1)), None]
    series = series.reshape(-1, *halves.shape[1:])
    r_hat = np.fmax(*_r_hat(series[: 2 * len(draws)]).reshape(2, -1))
    bulk, of_mean, *of_tails = _effective_size(series[len(draws) :]).reshape(4, -1)
    ordered -= ordered.mean(1, keepdims=True)
    error = np.sqrt(np.vecdot(ordered, ordered) / (total - 1) / of_mean)
    return error, bulk, np.minimum(*of_tails), np.where(np.isnan(r_hat), 1.0, r_hat)


def sorted_rows(rows: Array) -> tuple[Array, Array]:
    """The rows in order, and the flat position that each value came from.

    A position rides in the last bits of its value, since `sort` is several times quicker than `argsort`.
    """
    count = rows.shape[1]
    mask, starts = (1 << (count - 1).bit_length()) - 1, np.arange(0, rows.size, count)[:, None]
    order = rows.view(np.int64) & ~mask
    order |= np.arange(count)
    keys = order.view(float)
    keys.sort()
    is_finite = np.isfinite(keys[:, :: count - 1]).all(1)
    order &= mask
    order += starts
    ordered = rows.take(order, mode="clip")
    for row in np.flatnonzero(~is_finite | (ordered[:, 1:] < ordered[:, :-1]).any(1)):  # those bits mattered
        order[row] = rows[row].argsort() + starts[row]
        ordered[row] = rows.take(order[row])
    return ordered, order


def _split(draws: Array) -> Array:
    """As `[element, draw, half of a chain]`, in which a lag of all the chains is one shift."""
    half = draws.shape[-1] // 2
    even = np.delete(draws, half, axis=-1) if draws.shape[-1] % 2 else draws
    return np.ascontiguousarray(even.reshape(len(draws), 2 * draws.shape[1], half).mT, float)


@lru_cache(maxsize=4)
def _scores_by_doubled_rank(count: int) -> Array:
    return ndtri((np.arange(2 * count - 1) / 2 + 0.625) / (count + 0.25))


def _write_normal_scores(out: Array, ordered: Array, places: Array) -> None:
    """The Normal quantile of each rank in these sorted rows, with ties averaged, at its flat place in `out`."""
    count, table = ordered.shape[1], _scores_by_doubled_rank(ordered.shape[1])
    scores, values = out.reshape(-1), ordered.ravel()
    scores[places] = table[::2]
    repeats = np.zeros(len(values) + 1, bool)
    np.equal(values[1:], values[:-1], out=repeats[1:-1])
    repeats[::count] = False
    firsts, lasts = np.flatnonzero(repeats[1:] != repeats[:-1]).reshape(-1, 2).T
    tied = places.take(np.flatnonzero(repeats[1:] | repeats[:-1]))
    scores[tied] = table.take((firsts + lasts) % (2 * count)).repeat(lasts - firsts + 1)


def _r_hat(scores: Array) -> Array:
    """Scores are near 0, so their squares can be summed as they are."""
    _, count, chains = scores.shape
    means, flat = np.ones(count) @ scores / count, scores.reshape(len(scores), -1)
    within = np.maximum(np.vecdot(flat, flat) - count * np.vecdot(means, means), 0) / (chains * (count - 1))
    return np.sqrt(means.var(-1, ddof=1) / within + (count - 1) / count)


def _effective_size(series: Array) -> Array:
    """Of `series[element, draw, chain]`, which must lie around 0, to keep their digits. A constant counts in full."""
    _, count, chains = series.shape
    means = np.ones(count) @ series / count
    between, total, most = means.var(-1, ddof=1)[:, None], chains * count, 2 * max(1, (count - 1) // 2)
    sizes, left = np.empty(len(means)), np.arange(len(means))
    for lags in (*(lags for lags in _LAGS if lags < most), most):
        products = _lagged_products(series, means[left], lags)
        spread = products[:, :1] / total + between[left]
        time, unfinished = _correlation_time(1 - (products[:, :1] * count / (count - 1) - products) / total / spread)
        sizes[left] = np.where(spread[:, 0] == 0, total, total / np.maximum(time, 1 / np.log10(total)))
        if not unfinished.any():
            break
        left, series = left[unfinished], series[unfinished]
    return sizes


def _correlation_time(rho: Array) -> tuple[Array, Array]:
    """By Geyer's initial monotone sequence, for each row of autocorrelations; and whether more lags would add to it."""
    rho[:, 0] = 1
    pairs = rho[:, ::2] + rho[:, 1::2]
    kept = np.logical_and.accumulate(pairs > 0, axis=-1)
    unfinished = kept[:, -1].copy()
    kept[:, -1] = False
    rows, end = np.arange(len(rho)), kept.sum(-1)
    leftover = rho[rows, 2 * end]
    time = 2 * np.sum(np.minimum.accumulate(pairs, axis=-1), -1, where=kept) - 1
    return time + np.where(pairs[rows, end] >= 0, leftover, np.maximum(leftover, 0)), unfinished


def _lagged_products(series: Array, means: Array, lags: int) -> Array:
    """Of the deviations from each chain's mean, summed over all chains."""
    _, count, chains = series.shape
    if lags > _LAGS[-1]:
        spectrum = np.fft.rfft(np.subtract(series.mT, means[..., None], order="C"), 1 << (2 * count - 1).bit_length())
        return np.fft.irfft((spectrum.real**2 + spectrum.imag**2).sum(-2))[:, :lags]
    flat = series.reshape(-1, count * chains)
    products = np.array([np.vecdot(flat[:, k * chains :], flat[:, : (count - k) * chains]) for k in range(lags)]).T
    # The means are taken out afterwards, which spares a pass. A lag leaves out so many draws at each end.
    ends = (series[:, : lags - 1] + series[:, :-lags:-1]) @ means[..., None]
    products[:, 1:] += ends[..., 0].cumsum(1)
    return products - np.vecdot(means, means)[:, None] * np.arange(count, count + lags)
