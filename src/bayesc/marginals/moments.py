"""Means and standard deviations by summation, and whether they exist at all."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from bayesc.expr import Array
from bayesc.marginals.quantiles import both_tails, in_front
from bayesc.numerics.tails import verdict

if TYPE_CHECKING:
    from bayesc.marginals.marginal import Marginal

_RUNGS = 2.0 ** np.concatenate([np.arange(0, 48, 2), np.arange(48, 330, 24)])
_LAST_SHARE = 1e-6  # of a moment. What lies beyond the last term may be a thousand times as much
_FAR = 1e-20  # the weight of a last node that is in a tail: the rules go to 1e-30 or further


def of_rule(values: Array, weights: Array, spreads: Array | float = 0.0) -> tuple[Array, Array]:
    """Of weighted values in the first axis, each with an sd of its own. Those that overflowed are left out."""
    usable = np.isfinite(values) & (weights > 0)
    values, weights = np.where(usable, values, 0.0), np.where(usable, weights, 0.0)
    weights = weights / weights.sum(axis=0)
    mean = (weights * values).sum(axis=0)
    gaps = np.where(usable, np.sqrt(weights) * np.hypot(values - mean, spreads), 0.0)
    unit = gaps.max(axis=0)  # so that no square overflows
    return mean, np.where((unit > 0) & (unit < np.inf), unit * np.sqrt(((gaps / unit) ** 2).sum(axis=0)), unit)


def of_mixture(means: Array, sds: Array, weights: Array) -> tuple[Array, Array]:
    """Of components in the first axis. One that has any weight passes on a moment that is not finite."""
    mean, sd = of_rule(means, weights, sds)
    broken = np.where(np.isfinite(means) | (weights == 0), 0.0, means).sum(axis=0)
    return np.where(broken == 0, mean, broken), sd


def overruled(mean: Array, sd: Array, below: Array, above: Array) -> tuple[Array, Array]:
    """The moments, given whether the lower tail and the upper make the first, and the second, infinite."""
    excess = np.where(above[0], np.inf, 0.0) + np.where(below[0], -np.inf, 0.0)
    return np.where(excess == 0, mean, excess), np.where(below[1] | above[1], np.inf, sd)


def is_cut_short(base: Marginal, x: Array, values: Array, weights: Array, mean: Array, sd: Array) -> bool:
    """Whether the outermost term of a finite moment still counts. `x` and `weights` are the base's rule."""
    usable, nodes = np.isfinite(values) & (weights > 0), np.broadcast_arrays(x, values, weights)
    for outward, end in zip((-1, 1), base.ends(), strict=True):
        last = np.where(usable, outward * x, -np.inf).argmax(axis=0)[None]
        place, value, weight = (np.take_along_axis(each, last, 0)[0] for each in nodes)
        gap = np.abs(value - mean)
        counts_in_mean = np.isinf(sd) & (weight * gap > _LAST_SHARE * np.abs(mean))
        counts_in_sd = weight**0.5 * gap > _LAST_SHARE**0.5 * sd
        is_far = (weight < _FAR) | (outward * x == np.inf).any(axis=0)  # or as far as doubles go
        is_last_atom = base.discrete & (place == end)
        if ((counts_in_mean | counts_in_sd) & is_far & ~is_last_atom).any():
            return True
    return False


def looks_light(table: Marginal) -> bool:
    """Whether its tails fall so fast that the table's own moments are right."""
    far, near = (table.isf(tail) - table.quantile(tail) for tail in (1e-8, 0.25))
    return bool(far < 25 * near)


def far_tails(marginal: Marginal, log_derivative: Callable[[Array], Array] = np.zeros_like) -> tuple[Array, Array]:
    """At each end of the support, for a function with this log derivative: whether its first and its second moment
    are infinite, and the power of 1 / p by which it grows in the tail p.

    No sum can tell whether a moment is infinite, so this looks at the density itself, as far out as doubles go.
    """
    lower, upper = both_tails(marginal, np.array([1e-6, 0.25])).reshape(2, 2, *marginal.shape)
    quartiles = lower[1], upper[0]
    # The quartiles of a Gamma(0.001, 1) are 1e-125 apart, and rungs on that scale would stop short of its tail.
    width = np.maximum(upper[0] - lower[1], 1e-20 * np.nan_to_num(upper[1] - lower[0], posinf=0))
    rungs, infinite, powers = in_front(_RUNGS, marginal), [], []
    scale = 2.0 ** np.ceil(np.log2(np.maximum(width, 1.0 if marginal.integer else 1e-200)))
    for outward, end, quartile in zip((-1, 1), marginal.ends(), quartiles, strict=True):
        bounded = np.isfinite(end)
        distance = np.where(bounded, scale / rungs, scale * rungs)
        x = np.where(bounded, end - outward * distance, quartile + outward * distance)
        mass, size = marginal.log_density_at(x) + np.log(distance), log_derivative(x) + np.log(distance)
        usable = np.isfinite(mass + size) & ~(bounded & (marginal.discrete | (distance < 1e-11 * np.abs(end))))
        if marginal.discrete:
            usable &= distance < 1e9  # further out, a log probability is a difference of huge terms
        mass, size = (np.moveaxis(np.where(usable, each, np.nan), 0, -1) for each in (mass, size))
        # In doubt, as for a very wide LogNormal, the integrand is curving down. `is_cut_short` then judges its sum.
        found = verdict(np.log(_RUNGS), mass, np.array([size, 2 * size]))
        step = found.last[0, ..., None] - 1
        fall, rise = (np.take_along_axis(np.diff(each), step, -1)[..., 0] for each in (-mass, size))
        infinite.append(found.infinite)
        powers.append(np.nan_to_num(rise / fall))
    return np.array(infinite), np.array(powers)
