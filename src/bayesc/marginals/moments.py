"""Means and standard deviations by summation, and whether they exist at all."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from bayesc.expr import Array
from bayesc.marginals.quantiles import in_front

if TYPE_CHECKING:
    from bayesc.marginals.marginal import Marginal

_RUNGS = 2.0 ** np.concatenate([np.arange(0, 48, 2), np.arange(48, 330, 24)])
_BORDERLINE = 1e-4  # powers that differ by less are equal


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
    """The moments, given the `growth` in the lower tail and in the upper: the k-th is infinite from 1 / k on."""
    excess = np.where(above > 1 - _BORDERLINE, np.inf, 0.0) + np.where(below > 1 - _BORDERLINE, -np.inf, 0.0)
    return np.where(excess == 0, mean, excess), np.where(2 * np.maximum(below, above) > 1 - _BORDERLINE, np.inf, sd)


def looks_light(table: Marginal) -> bool:
    """Whether its tails fall so fast that the table's own moments are right."""
    far, near = (table.isf(tail) - table.quantile(tail) for tail in (1e-8, 0.25))
    return bool(far < 25 * near)


def growth(marginal: Marginal, log_slope: Callable[[Array], Array] = np.zeros_like) -> list[Array]:
    """At each end of the support, the power of 1 / p by which a function with this log slope grows in the tail p.

    No sum can tell whether a moment is infinite, so this looks at the density itself, as far out as doubles go.
    """
    quartiles = marginal.quantile_at(in_front(np.array([0.25, 0.75]), marginal), False)
    rungs, powers = in_front(_RUNGS, marginal), []
    scale = 2.0 ** np.ceil(np.log2(np.maximum(quartiles[1] - quartiles[0], 1.0 if marginal.integer else 1e-200)))
    for outward, end, quartile in zip((-1, 1), marginal.ends(), quartiles, strict=True):
        bounded = np.isfinite(end)
        distance = np.where(bounded, scale / rungs, scale * rungs)
        x = np.where(bounded, end - outward * distance, quartile + outward * distance)
        mass, size = marginal.log_density_at(x) + np.log(distance), log_slope(x) + np.log(distance)
        usable = np.isfinite(mass + size) & ~(bounded & (marginal.discrete | (distance < 1e-11 * np.abs(end))))
        if marginal.discrete:
            usable &= distance < 1e9  # further out, a log probability is a difference of huge terms
        pairs = usable[1:] & usable[:-1]
        last = (len(pairs) - 1 - pairs[::-1].argmax(axis=0))[None]
        fall, rise = (np.take_along_axis(np.diff(each, axis=0), last, 0)[0] for each in (-mass, size))
        powers.append(np.where(pairs.any(axis=0) & (np.abs(rise) > _BORDERLINE), rise / np.maximum(fall, 0.0), 0.0))
    return powers
