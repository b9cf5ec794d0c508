"""Tail probabilities of the discrete families that have no formula for them."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special

from bayesc.expr import Array, numeric
from bayesc.families.incomplete import log_beta_cdf, log_beta_front, patched
from bayesc.numerics.rules import sinh_trapezoid

FEW_TERMS = 400  # up to which a sum is quicker than an integral
_CELLS = 1 << 19
_STEP = 1 / 16
_NODES, _WEIGHTS = sinh_trapezoid(np.arange(-9, 9 + _STEP / 2, _STEP), _STEP)  # out to 4,000 sds


def log_sum(log_density: Callable[..., Array], first: Array, last: Array, *args: Array) -> Array:
    """The log probability of the values from `first` to `last`, which may run downwards.

    After `FEW_TERMS` it stops as soon as the terms are negligible, so from there on they must fall.
    """
    whole = np.broadcast_arrays(first, last, *args)
    first, last, *columns = (array.reshape(-1, 1) for array in whole)
    count, direction = np.abs(last - first) + 1, np.sign(last - first)
    total, at, done = np.full(len(first), -np.inf), np.arange(len(first)), 0
    while len(at):
        width = int(min(max(_CELLS // len(at), 1), max(done, FEW_TERMS), np.nanmax(count[at], initial=done + 1) - done))
        steps = done + np.arange(width)
        logs = log_density(numeric, first[at] + direction[at] * steps, *(column[at] for column in columns))
        logs = np.where(steps < count[at], logs, -np.inf)
        total[at] = np.logaddexp(total[at], np.logaddexp.reduce(logs, axis=1))
        done += width
        at = at[(count[at, 0] > done) & ((done < FEW_TERMS) | (logs[:, -1] > total[at] - 50))]
    return total.reshape(whole[0].shape)


def log_beta_below(a: Array, b: Array, c: Array, d: Array) -> Array:
    """log P(X < Y) for X ~ Beta(a, b) and Y ~ Beta(c, d): the tails of a count whose chance is a Beta."""
    swap = 1 / a + 1 / b < 1 / c + 1 / d  # integrate over the narrower, across which the other's CDF is smooth
    shapes = [np.where(swap, other, one) for one, other in ((a, d), (b, c), (c, b), (d, a))]
    rows = np.stack([shape.ravel() for shape in shapes])[..., None]
    batch = _CELLS // len(_NODES)
    logs = [_log_integral(*rows[:, start : start + batch]) for start in range(0, rows.shape[1], batch)]
    return np.concatenate(logs).reshape(swap.shape)


def _log_integrand(a: Array, b: Array, front: Array, x: Array, y: Array) -> Array:
    """The CDF is costly, and is needed only where the density alone comes near the integrand at the middle node."""
    middle = slice(len(_NODES) // 2, len(_NODES) // 2 + 1)
    floor = front[:, middle] + log_beta_cdf(numeric, a, b, x[:, middle], y[:, middle]) - 50
    return np.fmax(front + patched(-np.inf, ~(front < floor), partial(log_beta_cdf, numeric), a, b, x, y), -np.inf)


def _log_integral(a: Array, b: Array, c: Array, d: Array) -> Array:
    """By the sinh trapezoid rule on the logit scale, where the integrand is log-concave, recentred on its peak."""
    centre, scale = np.log(c / d), np.minimum(np.sqrt(1 / c + 1 / d), 1)
    for _ in range(20):
        t = centre + scale * _NODES
        x, y = special.expit(t), special.expit(-t)
        logs = _log_integrand(a, b, log_beta_front(c, d, x, y), x, y)
        peak = np.argmax(logs, axis=1, keepdims=True)
        if (np.abs(_NODES[peak]) < 2.1).all():  # in sds; so far the nodes are close
            break
        centre = np.take_along_axis(t, peak, axis=1)
    return np.logaddexp.reduce(logs + np.log(scale * _WEIGHTS), axis=1)
