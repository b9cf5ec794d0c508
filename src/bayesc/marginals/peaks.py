"""The peaks of continuous densities, and the intervals around them, to full precision."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from bayesc.expr import Array
from bayesc.marginals import quantiles
from bayesc.marginals.intervals import Intervals, level_set
from bayesc.numerics import roots
from bayesc.numerics.peaks import summit

if TYPE_CHECKING:
    from bayesc.marginals.marginal import Marginal

_INWARD = np.array([[1.0], [-1.0]])
_NEAREST = 1e-305  # to a bound of 0
_SLIVER = (1e-5, 1e-12)  # the share of an HDI that is lost in the error of a table, and of a formula
_LEVEL = 1e-9  # log densities that differ by less are equal


def mode(marginal: Marginal) -> Array:
    x, log_density = _terrain(marginal)
    found, top = x[log_density.argmax(axis=0), np.arange(marginal.size)], log_density.max(axis=0)
    lower, upper = _bounds(marginal)[0]
    return np.where(
        (log_density[0] == top) & (lower > -np.inf),
        lower,
        np.where((log_density[-1] == top) & (upper < np.inf), upper, found),
    )


def one_interval(marginal: Marginal, level: Array, tails: Array) -> tuple[Array, Array]:
    """The HDI's ends if the density has one peak, and which elements that turned out to be right for."""
    bounds, inner = _bounds(marginal)
    ends = np.array(tails)
    at_ends = _log_density(marginal, np.clip(ends, *inner))
    at_bounds = np.where(np.isfinite(bounds), _log_density(marginal, inner), -np.inf)
    solved = np.abs(at_ends[0] - at_ends[1]) < _LEVEL
    touches = np.zeros(ends.shape, dtype=bool)

    for side in (0, 1):
        some = np.flatnonzero(~solved & (at_bounds[side] > at_ends.min(axis=0)))
        if len(some):
            few = marginal.among(some)
            far = few.quantile_at(level[some], side == 1)
            at_far = _log_density(few, np.clip(far, *inner[:, some]))
            fits = at_bounds[side, some] >= at_far
            some = some[fits]
            ends[side, some], ends[1 - side, some], at_ends[:, some] = bounds[side, some], far[fits], at_far[fits]
            solved[some] = touches[side, some] = True

    unsolved = np.flatnonzero(~solved)
    for _ in range(20):
        if not len(unsolved):
            break
        x = ends[:, unsolved]
        moved, at_ends[:, unsolved] = _newton(marginal.among(unsolved), x, bounds[:, unsolved], level[unsolved])
        ends[:, unsolved] = moved
        done = (np.abs(moved - x) <= 1e-6 * (x[1] - x[0]) + 1e-15 * np.abs(x)).all(axis=0)
        solved[unsolved[done]] = True
        unsolved = unsolved[~done & (moved[0] < moved[1])]

    return ends, solved & (touches | (at_bounds <= at_ends.max(axis=0) + _LEVEL)).all(axis=0)


def _newton(marginal: Marginal, x: Array, bounds: Array, level: Array) -> tuple[Array, Array]:
    """One step toward ends of equal density that hold `level`, and the log density at the old ends."""
    room = np.abs(x - bounds)
    beside = x + _INWARD * np.maximum(1e-4 * np.minimum(room, x[1] - x[0]), 1e-15 * np.abs(x))
    log_density, nearby = _log_density(marginal, np.stack([x, beside]))
    slope, density = (nearby - log_density) / (beside - x), np.exp(log_density)
    mass = marginal.tail_at(x, False)
    short, uneven = level - (mass[1] - mass[0]), log_density[1] - log_density[0]
    step = (short * slope[::-1] + uneven * density[::-1]) / (density[1] * slope[0] - density[0] * slope[1])
    # Toward a bound, step in the logarithm of the distance: there the density follows a power law.
    outward = (step * _INWARD < 0) & (np.abs(step) > 1e-3 * room)
    return np.where(outward, bounds + _INWARD * room * np.exp(-np.abs(step) / room), x + step), log_density


def several_intervals(marginal: Marginal, level: Array, tails: Array) -> Intervals:
    (x, log_density), bounds = _terrain(marginal), _bounds(marginal)[0]
    start = _log_density(marginal, tails).mean(axis=0)
    centre, width = x[log_density.argmax(axis=0), np.arange(marginal.size)], tails[1] - tails[0]
    tilt = np.zeros(marginal.size)

    def sag(x: Array, owner: Array) -> Array:
        return np.nan_to_num(tilt[owner] * np.abs(x - centre[owner]))

    def locate(owner: Array, node: Array, threshold: Array) -> tuple[Array, Array]:
        left, right, at_left, at_right = (
            x[node, owner],
            x[node + 1, owner],
            tilted[node, owner],
            tilted[node + 1, owner],
        )
        sign, slope = np.where(at_right > at_left, 1.0, -1.0), (at_right - at_left) / (right - left)

        def excess(x: Array, which: Array) -> tuple[Array, None]:
            log_density = _log_density(marginal.among(owner[which]), x) - sag(x, owner[which])
            return sign[which] * (log_density - threshold[which]), None

        guess = left + (threshold - at_left) / slope
        guess = np.where((guess >= left) & (guess <= right), guess, left / 2 + right / 2)
        found = roots.root(excess, left, right, guess, sign * slope, 1e-12)
        found[np.abs(found) < _NEAREST] = 0.0  # the density jumps there
        return found, marginal.among(owner).tail_at(found, False)

    for _ in range(2):
        tilted = log_density - sag(x, np.arange(marginal.size))
        found, mass = level_set(tilted.T, locate, level, start, 1e-9)
        # No threshold cuts a plateau at the right mass, unless the plateau is made to slope a little.
        tilt = np.where(np.abs(mass - level) > 1e-6, 1e-5 / width, 0.0)
        if not tilt.any():
            break
    lowest, highest = np.where(np.isfinite(bounds), bounds, x[[0, -1]])[:, found.owner]
    found = Intervals(found.owner, np.maximum(found.lower, lowest), np.minimum(found.upper, highest))
    return found if len(found.owner) == marginal.size else _without_slivers(marginal, found)


def _without_slivers(marginal: Marginal, found: Intervals) -> Intervals:
    """Less the pieces, such as a pole far out in a tail, whose mass is below what the marginal can resolve."""
    below, through = marginal.among(found.owner).tail_at(
        np.array([np.nextafter(found.lower, -np.inf), found.upper]), False
    )
    mass = through - below
    least = np.bincount(found.owner, mass)[found.owner] * _SLIVER[marginal.method == "exact"]
    return found.only(~(mass < least))


def _terrain(marginal: Marginal) -> tuple[Array, Array]:
    """Ascending points, in the first axis, between which the density is monotone; and its logarithm at them."""
    bounds, inner = _bounds(marginal)
    x = np.concatenate([marginal.landmarks(), bounds])
    x = _ascending(np.where(np.isfinite(x), np.clip(x, *inner), np.nan))
    log_density = _log_density(marginal, x)

    # A point that all but repeats the last one would hide on which side a peak lies.
    gap = np.diff(x, axis=0)
    repeats = (gap[:-1] <= 1e-6 * gap[1:]) & ~(np.abs(np.diff(log_density[:-1], axis=0)) > _LEVEL)
    if repeats.any():
        x[1:-1][repeats] = np.nan
        x = _ascending(x)
        log_density = _log_density(marginal, x)

    rise = np.diff(log_density, axis=0)
    node, owner = np.nonzero(((rise[:-1] > 0) & (rise[1:] <= 0)) | ((rise[:-1] < 0) & (rise[1:] >= 0)))
    sign = np.sign(rise[node, owner])
    x[node + 1, owner], best = summit(
        lambda x, which: sign[which] * _log_density(marginal.among(owner[which]), x),
        x[node, owner],
        x[node + 1, owner],
        x[node + 2, owner],
        sign * log_density[node + 1, owner],
    )
    log_density[node + 1, owner] = sign * best
    if marginal.faintest_tail:
        far = np.clip(quantiles.both_tails(marginal, np.array([marginal.faintest_tail])), *inner)
        ceilings = _log_density(marginal, far)
        log_density = np.minimum(
            log_density, np.where(x < far[0], ceilings[0], np.where(x > far[1], ceilings[1], np.inf))
        )
    order = x.argsort(axis=0, kind="stable")
    return np.take_along_axis(x, order, 0), np.take_along_axis(log_density, order, 0)


def _ascending(x: Array) -> Array:
    """Sorted, with copies of the last point in place of those that are missing."""
    return np.fmax.accumulate(np.sort(x, axis=0), axis=0)


def _bounds(marginal: Marginal) -> tuple[Array, Array]:
    """The ends of the support, and the nearest points inside them, where a density has a value."""
    bounds = np.stack([marginal.spread(end) for end in marginal.ends()])
    return bounds, np.nextafter(bounds, _INWARD * np.inf) + _INWARD * _NEAREST


def _log_density(marginal: Marginal, x: Array) -> Array:
    return np.fmax(marginal.log_density_at(x), -np.inf)
