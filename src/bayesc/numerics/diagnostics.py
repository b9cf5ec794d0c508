"""R-hat, effective sample sizes and Monte Carlo error, by rank normalisation of split chains, as ArviZ defines them."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from bayesc.numerics.arrays import Array

_BLOCK = 1 << 16  # draws handled at once, so that the work stays in the processor's cache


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


def mean_error(draws: Array) -> Array:
    """The Monte Carlo error of the mean of each element of `draws[*elements, chain, draw]`."""
    if draws.shape[-1] < 4:
        return np.full(draws.shape[:-2], np.nan)
    with np.errstate(all="ignore"):
        return draws.std(axis=(-2, -1), ddof=1) / np.sqrt(_effective_size(_split(draws)))


def _diagnose(draws: Array) -> tuple[Array, ...]:
    halves = _split(draws)
    scores, ordered = _normal_scores(halves)
    last = ordered.shape[1] - 1
    median = (ordered[:, last // 2] + ordered[:, (last + 1) // 2]) / 2
    folded, _ = _normal_scores(np.abs(halves - median[:, None, None]))
    if draws.size > halves.size:  # the middle draws count toward the quantiles
        ordered = np.sort(draws.reshape(len(draws), -1))
    tails = [_effective_size(halves <= ordered[:, int(p * (ordered.shape[1] - 1)), None, None]) for p in (0.05, 0.95)]
    r_hat = np.nan_to_num(np.fmax(_r_hat(scores), _r_hat(folded)), nan=1.0, posinf=np.inf)
    return mean_error(draws), _effective_size(scores), np.minimum(*tails), r_hat


def _split(draws: Array) -> Array:
    half = draws.shape[-1] // 2
    even = np.delete(draws, half, axis=-1) if draws.shape[-1] % 2 else draws
    return even.reshape(*draws.shape[:-2], -1, half)


@lru_cache(maxsize=4)
def _scores_by_doubled_rank(count: int) -> Array:
    return ndtri((np.arange(2 * count - 1) / 2 + 0.625) / (count + 0.25))


def _normal_scores(draws: Array) -> tuple[Array, Array]:
    """The Normal quantile of each draw's rank, with ties averaged; and each element's draws in order."""
    count = draws[0].size
    order = np.argsort(draws.reshape(-1, count)) + np.arange(0, draws.size, count)[:, None]
    ordered = draws.take(order)
    new = np.ones(order.shape, bool)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=new[:, 1:])
    firsts = np.flatnonzero(new)
    ties = np.diff(firsts, append=draws.size)
    scores = np.empty(draws.size)
    scores[order.ravel()] = np.repeat(_scores_by_doubled_rank(count)[2 * (firsts % count) + ties - 1], ties)
    return scores.reshape(draws.shape), ordered


def _r_hat(chains: Array) -> Array:
    count = chains.shape[-1]
    between = chains.mean(-1).var(-1, ddof=1)
    return np.sqrt(between / chains.var(-1, ddof=1).mean(-1) + (count - 1) / count)


def _effective_size(chains: Array) -> Array:
    """By Geyer's initial monotone sequence. A constant counts in full."""
    count = chains.shape[-1]
    total = chains.shape[-2] * count
    means = chains.mean(-1)
    centred = chains - means[..., None]
    pair_count = max(1, (count - 1) // 2)
    # Most chains forget within a few steps, and those lags cost less one by one than all do by Fourier transform.
    for lags in (min(12, 2 * pair_count), 2 * pair_count):
        covariances = _autocovariances(centred, lags) / total
        spread = covariances[..., :1] + means.var(-1, ddof=1)[..., None]
        rho = 1 - (covariances[..., :1] * count / (count - 1) - covariances) / spread
        rho[..., 0] = 1
        pairs = rho[..., ::2] + rho[..., 1::2]
        kept = np.logical_and.accumulate(pairs > 0, axis=-1)
        if not kept[..., -1].any():
            break
    kept[..., -1] = False
    end = kept.sum(-1, keepdims=True)
    leftover, last_pair = (np.take_along_axis(each, end, -1)[..., 0] for each in (rho[..., ::2], pairs))
    time = 2 * np.sum(np.minimum.accumulate(pairs, axis=-1), -1, where=kept) - 1
    time += np.where(last_pair >= 0, leftover, np.maximum(leftover, 0))
    return np.where(spread[..., 0] == 0, total, total / np.maximum(time, 1 / np.log10(total)))


def _autocovariances(centred: Array, lags: int) -> Array:
    """Sums of lagged products, over all chains."""
    count = centred.shape[-1]
    if lags <= 12:
        return np.stack([np.vecdot(centred[..., k:], centred[..., : count - k]).sum(-1) for k in range(lags)], -1)
    spectrum = np.fft.rfft(centred, 1 << (2 * count - 1).bit_length())
    return np.fft.irfft((spectrum.real**2 + spectrum.imag**2).sum(-2))[..., :lags]
