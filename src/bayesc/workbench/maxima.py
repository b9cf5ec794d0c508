"""Looks for a higher maximum of a likelihood than the nearest one, by Newton's method from many starts."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from bayesc.expr import Array
from bayesc.families import Censored, Law, Mixture, Truncated
from bayesc.numerics.optimise import WithGradient, find_modes
from bayesc.workbench.climbing import Maximum, climb

_WIDENINGS = (1, 3, 10, 30, 100, 300)  # of the posterior's spread: a prior can hold it far from the likelihood's top
_STARTS_AT_EACH = 16
_MOST_WORK = 2e9  # elements computed, which is a few seconds
_STEPS = 20  # that a search takes, as a rule
_MOST_AT_ONCE = 12  # dimensions; `find_modes` needs their square in points for each step
_MOST_DIMENSIONS = 100
_FARTHEST = 1e9  # in spreads; out there, a sum of coordinates loses the digits that tell two likelihoods apart
_HIGHER = 1e-3  # in log likelihood, well above what rounding or an unfinished search leaves


class Highest(NamedTuple):
    maximum: Maximum
    starts: Array  # the points from which it was reached
    local: bool = False  # the likelihood is higher elsewhere, but has no maximum there


@np.errstate(all="ignore")
def highest(surface: WithGradient, starts: Array, cost: float, unbounded: bool) -> Highest:
    """`starts` are posterior draws, one to a row, and `cost` is the work of one evaluation.

    Where the likelihood is known to be `unbounded`, its higher maxima are spurious, and the nearest is kept.
    """
    nearest = climb(surface, starts)
    if unbounded:
        return Highest(nearest, starts, local=True)
    if not (0 < starts.shape[1] <= _MOST_DIMENSIONS and np.isfinite(nearest.log_likelihood)):
        return Highest(nearest, starts)
    best = Highest(nearest, starts)
    for point in _rivals(surface, starts, nearest.log_likelihood + _HIGHER, cost):
        moved = np.vstack([point, starts - starts.mean(axis=0) + point])
        other = climb(surface, moved)
        if _is_regular(nearest) and not _is_regular(other):
            unbounded = True
        elif other.log_likelihood > best.maximum.log_likelihood + _HIGHER:
            best = Highest(other, moved)
    return Highest(nearest, starts, local=True) if unbounded else best


def can_collapse(law: Law) -> bool:
    """Whether a part of a mixture has its own centre and spread, and so can shrink onto one row without limit."""
    if isinstance(law, Censored | Truncated):
        return can_collapse(law.base)
    if not isinstance(law, Mixture):
        return False
    densities = [part for part in law.parts if not (part.domain.discrete or part.has_points)]
    uses = Counter(node for part in densities for node in set(part.nodes()) if node.unknowns)
    return len(densities) > 1 and any(sum(uses[node] == 1 for node in set(part.nodes())) > 1 for part in densities)


def _is_regular(maximum: Maximum) -> bool:
    return maximum.smooth and not maximum.runs_away


def _rivals(surface: WithGradient, starts: Array, least: float, cost: float) -> list[Array]:
    """The ends of searches from scattered points that come out higher than `least`; at most three."""
    size, centre, spread = starts.shape[1], starts.mean(axis=0), starts.std(axis=0) + 1e-300
    calls = _STEPS * (size**2 + size + 8 if size <= _MOST_AT_ONCE else 2 * size + 8)
    most = _STARTS_AT_EACH * len(_WIDENINGS) if size <= _MOST_AT_ONCE else 3
    count = int(min(most, _MOST_WORK // (calls * max(cost, 1))))
    if not count:
        return []
    widths = np.resize(_WIDENINGS, count)[:, None] * spread
    scattered = centre + widths * np.random.default_rng(0).standard_normal((count, size))
    if size > _MOST_AT_ONCE:
        maxima = [climb(surface, starts - centre + point) for point in scattered]
        return [maximum.point for maximum in maxima if maximum.log_likelihood > least]
    modes = find_modes(lambda points: surface(np.ascontiguousarray(points.T))[0], scattered.T, spread[:, None])
    modes = [mode for mode in modes if (np.abs(mode.point - centre) < _FARTHEST * spread).all()]
    return [mode.point for mode in modes[:3] if mode.log_density > least]
