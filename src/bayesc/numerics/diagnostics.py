"""R-hat, effective sample sizes and Monte Carlo error, by rank normalisation of split chains, as ArviZ defines them."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from bayesc.numerics.arrays import Array

_BLOCK = 1 << 15  # draws handled at once, so that the work stays in the processor's cache
_FEW = 32  # elements
_LAGS = (8, 16, 32, 64)  # most chains forget within these, which cost less one by one than by Fourier transform


class Diagnostics(NamedTuple):
    mcse: Array
    ess_bulk: Array
    ess_tail: Array
    r_hat: Array


def diagnose(draws: Array) -> Diagnostics:
    """The diagnostics of each element of `draws[*elements, chain, draw]`."""
    *shape, chains, count = draws.shape
    flat = draws.reshape(-1, chains, count)
    found = np.full((4, len(flat)), np.nan)
    block = max(1, _BLOCK // (chains * count))
    if count >= 4:
        with np.errstate(all="ignore"):
            for start in range(0, len(flat), block):
                found[:, start : start + block] = _diagnose(np.ascontiguousarray(flat[start : start + block], float))
    return Diagnostics(*found.reshape(4, *shape))


def diagnose_all(draws: Mapping[str, Array], chains: int) -> dict[str, Diagnostics]:
    """Of variables with all the chains' draws in their last axis. A few elements go together, and equal ones once."""
    if not 0 < sum(x[..., 0].size for x in draws.values()) <= _FEW:
        return {name: diagnose(x.reshape(*x.shape[:-1], chains, -1)) for name, x in draws.items()}
    rows, places = distinct_rows(draws)
    length, varies = rows.shape[1] // chains, ~np.isfinite(rows[:, 0]) | (rows != rows[:, :1]).any(1)
    varies |= length < 4
    whole = length // 2 * 2 * chains
    found = np.tile([[0.0], [whole], [whole], [1.0]], len(rows))  # of a constant, as on a correlation's diagonal
    found[:, varies] = diagnose(rows[varies].reshape(-1, chains, length))
    return {name: Diagnostics(*found[:, own]) for name, own in places.items()}


def distinct_rows(draws: Mapping[str, Array]) -> tuple[Array, dict[str, Array]]:
    """The draws of the elements that differ, as those of a symmetric matrix do not; and which row each element has."""
    rows: list[Array] = []
    places = {name: np.empty(x.shape[:-1], np.intp) for name, x in draws.items()}
    for name, x in draws.items():
        for at, row in enumerate(x.reshape(-1, x.shape[-1])):
            equal = (k for k, other in enumerate(rows) if other[0] == row[0] and (other == row).all())
            places[name].flat[at] = place = next(equal, len(rows))
            rows += [row] * (place == len(rows))
    return np.array(rows), places


def mean_error(draws: Array) -> Array:
    """The Monte Carlo error of the mean of each element of `draws[*elements, chain, draw]`."""
    if draws.shape[-1] < 4:
        return np.full(draws.shape[:-2], np.nan)
    with np.errstate(all="ignore"):
        return draws.std(axis=(-2, -1), ddof=1) / np.sqrt(_effective_size(_split(draws).astype(float)))


def _diagnose(draws: Array) -> tuple[Array, ...]:
    halves = _split(draws)
    pooled = halves.reshape(len(draws), -1)
    count, series = pooled.shape[1], np.empty((4, *halves.shape))
    ordered, order = sorted_rows(pooled)
    _write_normal_scores(series[1], ordered, order)
    distances = pooled - (ordered[:, (count - 1) // 2, None] + ordered[:, count // 2, None]) / 2
    _write_normal_scores(series[0], *sorted_rows(np.abs(distances, out=distances)))
    r_hat = np.fmax(*_r_hat(series[:2]))
    if draws.size > halves.size:  # the middle draws count toward the quantiles
        ordered = np.sort(draws.reshape(len(draws), -1))
    series[0] = halves
    for k, p in enumerate((0.05, 0.95)):
        series[2 + k] = halves <= ordered[:, int(p * (ordered.shape[1] - 1)), None, None]
    of_mean, bulk, *tails = _effective_size(series)
    centred = draws.reshape(len(draws), -1) - draws.mean(axis=(1, 2))[:, None]
    error = np.sqrt(np.vecdot(centred, centred) / (centred.shape[1] - 1) / of_mean)
    return error, bulk, np.minimum(*tails), np.where(np.isnan(r_hat), 1.0, r_hat)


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
    half = draws.shape[-1] // 2
    even = np.delete(draws, half, axis=-1) if draws.shape[-1] % 2 else draws
    return even.reshape(*draws.shape[:-2], -1, half)


@lru_cache(maxsize=4)
def _scores_by_doubled_rank(count: int) -> Array:
    return ndtri((np.arange(2 * count - 1) / 2 + 0.625) / (count + 0.25))


def _write_normal_scores(out: Array, ordered: Array, places: Array) -> None:
    """The Normal quantile of each rank in these sorted rows, with ties averaged, at its flat place in `out`."""
    count, table = ordered.shape[1], _scores_by_doubled_rank(ordered.shape[1])
    scores, places = out.reshape(-1), places.ravel()
    starts_run = np.ones(ordered.size + 1, bool)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=starts_run[:-1].reshape(ordered.shape)[:, 1:])
    doubled_ranks = np.tile(np.arange(0, 2 * count, 2), len(ordered))
    if starts_run.all():
        scores[places] = table.take(doubled_ranks)
        return
    edges = np.flatnonzero(starts_run)
    lengths = edges[1:] - edges[:-1]
    scores[places] = table.take(doubled_ranks.take(edges[:-1]) + lengths - 1).repeat(lengths)


def _r_hat(scores: Array) -> Array:
    """Scores are near 0, so their squares can be summed as they are."""
    count, means = scores.shape[-1], scores.mean(-1)
    within = np.maximum((np.vecdot(scores, scores) - count * means**2).mean(-1), 0) / (count - 1)
    return np.sqrt(means.var(-1, ddof=1) / within + (count - 1) / count)


def _effective_size(series: Array) -> Array:
    """Of `series[*elements, chain, draw]`, which is overwritten. A constant counts in full."""
    *shape, chains, count = series.shape
    centred = series.reshape(-1, chains, count)
    means = centred.mean(-1)
    centred -= means[..., None]
    between, total, most = means.var(-1, ddof=1)[:, None], chains * count, 2 * max(1, (count - 1) // 2)
    sizes, left, products = np.empty(len(means)), np.arange(len(means)), np.empty((len(means), 0))
    for lags in (*(lags for lags in _LAGS if lags < most), most):
        products = _lagged_products(centred, products, lags)
        spread = products[:, :1] / total + between[left]
        time, unfinished = _correlation_time(1 - (products[:, :1] * count / (count - 1) - products) / total / spread)
        sizes[left] = np.where(spread[:, 0] == 0, total, total / np.maximum(time, 1 / np.log10(total)))
        if not unfinished.any():
            break
        left, centred, products = left[unfinished], centred[unfinished], products[unfinished]
    return sizes.reshape(shape)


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


def _lagged_products(centred: Array, known: Array, lags: int) -> Array:
    """Their sums over all chains, of which the first few are `known`."""
    count = centred.shape[-1]
    if lags > _LAGS[-1]:
        spectrum = np.fft.rfft(centred, 1 << (2 * count - 1).bit_length())
        return np.fft.irfft((spectrum.real**2 + spectrum.imag**2).sum(-2))[:, :lags]
    more = [np.vecdot(centred[..., k:], centred[..., : count - k]) for k in range(known.shape[1], lags)]
    return np.hstack([known, np.sum(more, axis=-1).T])
