"""Metropolis moves between the transitions of NUTS, in which two elements of the model's vectors change places.

Under a sparse prior, either of two correlated predictors may carry an effect, but seldom both or neither. A trajectory
takes hundreds of transitions to pass the effect from one to the other, and a swap of their unknowns does it at once.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bayesc.engines.mcmc.leapfrog import CHOSEN, OFFERED, X, Z, copy, density_at, evaluate
from bayesc.engines.mcmc.target import Target
from bayesc.expr import Array
from bayesc.families.nodes import is_infinite

_SLOWEST, _PARTNERS, _TRIALS = 4, 12, 80  # each of the slowest elements is tried with each partner, at so many draws
TRIAL_COST = 2 * _SLOWEST * _PARTNERS * _TRIALS  # gradients
_SHORTEST = 8  # vector
_BATCHES = 5  # to a chain, in estimating a correlation time
_SLOW = 15  # transitions for one effective draw
_FAR = 1.5  # sds, past which a move may have left the region that trajectories explore quickly
_WORTH = 3  # times as much as its gradient would do in a trajectory
_SHARE = 0.2  # of the gradients that the trajectories take


class Swaps(NamedTuple):
    """A row for each swap, with a column for each vector."""

    first: Array  # axes
    second: Array
    signs: Array  # -1 where the values are negated too, as suits predictors of opposite signs
    tries: int  # after each transition


NO_SWAPS = Swaps(np.zeros((0, 1), np.int64), np.zeros((0, 1), np.int64), np.zeros((0, 1)), 0)


def worthwhile_swaps(
    target: Target, points: Array, stride: int, gradients: float, known: Swaps, rng: np.random.Generator
) -> Swaps:
    """Those that would mix `points[chain, draw, axis]` sooner than more transitions, of so many `gradients` each.

    They join those that are `known`, whose elements no longer look slow.
    """
    variances, times = _variances_and_times(points)
    lengths = target.scale.sizes[target.scale.owners]
    times = np.where(lengths >= _SHORTEST, stride * times, 0)
    if times.max() < _SLOW:
        return known
    length = lengths[known.first[0, 0] if known.tries else times.argmax()]
    axes = np.flatnonzero(lengths == length).reshape(-1, length).T  # of each element, in every vector of that length
    frees = [change.free for change in target.scale.changes if change.unknown.size == length]
    negated = np.array([-1.0 if is_infinite(free.lower) and is_infinite(free.upper) else 1.0 for free in frees])
    wandering = (times * variances)[axes] / np.median(variances[axes], axis=0)
    axes = axes[np.argsort(-wandering.max(1))[:_PARTNERS]]
    starts = points[rng.integers(len(points), size=_TRIALS), rng.integers(points.shape[1], size=_TRIALS)]
    before, found = target.log_density(starts), []
    for rank, first in enumerate(axes[:_SLOWEST]):
        slow = first[times[first].argmax()]
        for second in axes[rank + 1 :]:
            gains = []
            for signs in (np.ones(len(frees)), negated):
                ends = starts.copy()
                ends[:, first], ends[:, second] = signs * starts[:, second], signs * starts[:, first]
                squares = (ends[:, slow] - starts[:, slow]) ** 2 / variances[slow]
                chances = np.exp(np.minimum(target.log_density(ends) - before, 0))
                effective_draws = np.mean(chances * squares * (squares > _FAR**2)) / 4
                gains.append((effective_draws * times[slow] * gradients, first, second, signs))
            found.append(max(gains, key=lambda gain: gain[0]))
    least = max(_WORTH, max(gain for gain, *_ in found) / 10)
    old = list(zip(known.first, known.second, known.signs, strict=True))
    kept = [*old, *(swap for gain, *swap in found if gain > least)]
    if not (kept := list({frozenset((swap[0][0], swap[1][0])): swap for swap in kept}.values())):
        return known
    firsts, seconds, signs = map(np.array, zip(*kept, strict=True))
    return Swaps(firsts, seconds, signs, min(len(kept), math.ceil(_SHARE * gradients)))


def _variances_and_times(points: Array) -> tuple[Array, Array]:
    """For each axis. The correlation times are by batch means, which is rough but quick."""
    count, length, size = points.shape
    batch = length // _BATCHES
    variances = np.mean([chain.var(0) for chain in points], axis=0) + points.mean(1).var(0)
    means = points[:, : batch * _BATCHES].reshape(count, _BATCHES, batch, size).mean(2)
    return variances, np.nan_to_num(batch * means.var((0, 1)) / variances)


def swap(points: Array, log_density: float, swaps: Swaps, density: Any, metric: Any, rng: np.random.Generator) -> float:
    """Move the chosen point, and return its new log density."""
    _, scale, directions, stretch = metric
    copy(points, CHOSEN, OFFERED, X, X)
    for _ in range(swaps.tries):
        row = int(rng.random() * len(swaps.first))
        _exchange(points, swaps, row)
        proposed = density_at(points, OFFERED, density)
        if math.log(rng.random()) < proposed - log_density < np.inf:
            log_density = proposed
        else:
            _exchange(points, swaps, row)
    moved = False
    for axis in range(points.shape[2]):
        if points[OFFERED, X, axis] != points[CHOSEN, X, axis]:
            moved, shift = True, (points[OFFERED, X, axis] - points[CHOSEN, X, axis]) / scale[axis]
            points[CHOSEN, Z, axis] += shift
            for k in range(len(stretch)):
                along = shift * directions[k, axis] * stretch[k] / (1 + stretch[k])
                for i in range(points.shape[2]):
                    points[CHOSEN, Z, i] -= along * directions[k, i]
    return evaluate(points, CHOSEN, density, metric) if moved else log_density


def _exchange(points: Array, swaps: Swaps, row: int) -> None:
    """It is its own inverse."""
    for k in range(swaps.first.shape[1]):
        i, j, sign = swaps.first[row, k], swaps.second[row, k], swaps.signs[row, k]
        points[OFFERED, X, i], points[OFFERED, X, j] = sign * points[OFFERED, X, j], sign * points[OFFERED, X, i]
