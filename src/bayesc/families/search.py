"""Inverts many monotone functions at once, where no formula does."""

from collections.abc import Callable

import numpy as np

from bayesc.expr import Array

_LARGEST = np.finfo(float).max


@np.errstate(all="ignore")
def least(
    reached: Callable[[Array, Array], Array], lower: Array, upper: Array, guess: Array, scale: Array, whole: bool
) -> Array:
    """For each position, the least `x` from `lower` to `upper` at which `reached(x, positions)` holds.

    It strides away from the guess until the answer is bracketed, and then bisects.
    """
    low = np.maximum(lower - 1 if whole else lower, -_LARGEST)  # not reached here
    high = np.minimum(upper, _LARGEST).astype(float)  # reached here
    x = np.clip(np.where(np.isfinite(guess), guess, 0.0), lower, upper)
    stride = np.where(np.isfinite(scale) & (scale > 0), scale / 16, 1.0)
    if whole:
        x, stride = np.floor(x), np.ceil(stride)
    at, growth = np.arange(len(x)), 2.0
    while len(at):
        hit = reached(x, at)
        high[at[hit]], low[at[~hit]] = x[hit], x[~hit]
        a, b = low[at], high[at]
        ahead = np.where(hit, x - stride, x + stride)
        middle = _middle(a, b, whole)
        x = np.where((a < ahead) & (ahead < b), ahead, middle)
        open_ = (a < middle) & (middle < b)
        at, x, stride = at[open_], x[open_], stride[open_] * growth
        growth = min(growth * 2, 2.0**60)
    return np.where(high == _LARGEST, np.inf, high)


def _middle(a: Array, b: Array, whole: bool) -> Array:
    """Halves the number of floats between `a` and `b`, so that 64 steps reach any scale."""
    if whole:
        return np.floor(np.where((a > 0) & (b > 16 * a), np.sqrt(a) * np.sqrt(b), a / 2 + b / 2))
    ranks = [np.abs(end).view(np.int64) * np.where(end < 0, -1, 1) for end in (a, b)]
    middle = ranks[0] // 2 + ranks[1] // 2 + (ranks[0] & ranks[1] & 1)
    return np.abs(middle).view(float) * np.sign(middle)
