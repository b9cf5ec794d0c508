"""Posterior means and spreads of expressions of the grid's coordinates."""

import math
from typing import NamedTuple

import numpy as np

from bayesc.engines.grid.lattice import respaced
from bayesc.engines.grid.lines import Lines
from bayesc.engines.grid.nested import Nested, axes_in_order
from bayesc.engines.grid.posterior import Posterior
from bayesc.engines.grid.rays import FAR
from bayesc.engines.grid.target import Function
from bayesc.expr import Array, Node, interval, ops
from bayesc.expr.poles import singular_part
from bayesc.expr.solve import switches

_LATTICE_TOLERANCE = 5e-5  # of the spread
_SHORTER, _WIDER = 0.7, 1.6  # the steps and the reach of a second lattice, which has 3 times the nodes on two axes
_MOST_SCORES = 1e6  # on the first lattice, for the sake of memory
_UNDEFINED = 1e-4  # the queries allow 1e-6, which a sum over nodes may overstate
_FAR_OUT = 1e8  # spreads from the mean; an axis may end at its ceiling of 4e12
_LAST = 0.85  # of the logarithm of the greatest score: the stretch before a sum's end, in which some points lie
_OVERFLOWING = 1e250  # a sum that comes so near the greatest double was cut short there
_OUTWEIGHED = 3000  # a fall of the log density that the square of no double makes up for
_FINITE = np.zeros((3, 1), bool)
_NUDGE = 1e-14  # some tens of doubles


class Averages(NamedTuple):
    """One entry for each element."""

    mean: Array
    error: Array
    sd: Array  # if it was asked for
    outer: Lines | None  # the outermost line of the pass that found them, if one was needed


def averages(
    posterior: Posterior, node: Node, what: str, spread: bool = False, first: int | None = None, light: bool = False
) -> Averages:
    """An infinite mean or spread is `inf`, and an undefined one `nan`. `first` is the axis to have outermost.

    A `light` node has no pole, and its square is known to fall away along the rays.
    """
    target = posterior.target
    function = target.function(node)
    values = function(posterior.points)
    light = light and (target.size == 1 or not _heavy_tailed(values, posterior.weights))
    above, below, wide = _FINITE if light else infinite_moments(posterior, node, function, values, spread)
    target.begin()
    undefined = np.isnan(values) @ posterior.weights > _UNDEFINED
    has_mean = ~(above | below | undefined)
    has_spread = has_mean & ~wide & spread
    values = np.where(has_mean[:, None] & np.isfinite(values), values, 0)
    centre = values @ posterior.weights
    unit = np.abs(values - centre[:, None]) @ posterior.weights
    if node.size > 1 and values.min() >= 0 and values.max() <= 1:  # among probabilities, a tiny one may be rough
        unit = np.maximum(unit, unit.max() / 10)
    unit = np.where(unit > 1e-14 * np.abs(centre), unit, np.maximum(np.abs(centre), 1))

    def standardised(values: Array) -> Array:
        scores = np.where(has_mean[:, None], (values - centre[:, None]) / unit[:, None], 0)
        return np.concatenate([scores, scores[has_spread] ** 2]) if spread else scores

    far: list[Array] = []  # points with huge scores, and the size of those

    def features(points: Array) -> Array:
        scores = standardised(_off_poles(function, points, ~target.integer))
        sizes = np.abs(scores).max(axis=0, initial=0)
        far.append(np.vstack([points, sizes])[:, ~(sizes < _FAR_OUT)])
        return np.where(np.isinf(scores), 0, scores)  # an overflow on the way says nothing of a value's size

    tests, outer = target.continuous(switches(node)), None
    found = None if tests else _on_nodes(posterior, standardised(values))
    if found is None and not tests:
        found = _on_wider_lattice(posterior, lambda points: standardised(function(points)), node.size)
    if found is None:
        nested = Nested(
            target,
            posterior.layout,
            axes_in_order(target, first),
            features=features,
            width=node.size * (1 + spread),
            tests=tests,
        )
        outer, total, _ = nested.whole()
        left_out = _left_out(posterior, np.hstack(far))
        if left_out > _LATTICE_TOLERANCE * np.abs(total.features).max(initial=1):
            posterior.complain(f"{what} has tails too heavy to sum, so its mean or sd may be wrong")
        found = total.features[0], np.full(node.size, posterior.check(total, what) + left_out)
    scores, errors = found[0][: node.size], found[1][: node.size]
    sd = np.where(has_mean, np.inf, np.nan)
    sd[has_spread] = unit[has_spread] * np.sqrt(np.maximum(found[0][node.size :] - scores[has_spread] ** 2, 0))
    limit = np.where(undefined | (above & below), np.nan, np.where(above, np.inf, -np.inf))
    mean = np.where(has_mean, centre + unit * scores, limit)
    return Averages(np.where(np.abs(mean) > _OVERFLOWING, mean * np.inf, mean), unit * errors * has_mean, sd, outer)


def _off_poles(function: Function, points: Array, movable: Array) -> Array:
    """A point may fall on a pole, which has no mass, so it is moved a little. A value that overflows still does."""
    values = function(points)
    if (hit := np.isinf(values).any(axis=0)).any():
        values = values.copy()
        values[:, hit] = function(points[:, hit] + _NUDGE * (1 + np.abs(points[:, hit])) * movable[:, None])
    return values


def _left_out(posterior: Posterior, far: Array) -> float:
    """What a mean loses where its scores overflow or an axis ends: the last of its integrand, times the way there.

    That bounds the rest of an integrand which falls as the square of the distance, or faster.
    """
    target, rays, points, sizes = posterior.target, posterior.rays, far[:-1], far[-1]
    reached = (sizes < 1e300) & (points < target.ceilings[:, None]).all(axis=0)
    if reached.all() or not reached.any():
        return 0.0
    last = reached & (sizes > sizes[reached].max() ** _LAST)
    distances = (np.abs(points[:, last].T - rays.centre) / rays.sds).max(axis=1)
    logs = target.evaluate(points[:, last]) - rays.mode.log_density + np.log(sizes[last] * distances)
    return float(np.exp(logs.max()))


def _on_nodes(posterior: Posterior, scores: Array) -> tuple[Array, Array] | None:
    """Means and errors from the nodes that there are, if they will do."""
    if posterior.lattice:
        means, errors = posterior.lattice.means(scores)
        return (means, errors) if (errors < _LATTICE_TOLERANCE * np.maximum(means, 1)).all() else None
    if len(posterior.layout.listed) == posterior.target.size:
        return scores @ posterior.weights, np.full(len(scores), 1e-12)
    return None


def _on_wider_lattice(posterior: Posterior, scores: Function, width: int) -> tuple[Array, Array] | None:
    """A smooth function that grows fast, as the square of a skewed scale does, needs only more of the tails.

    The first lattice has failed, perhaps for another reason, so this one must show a much smaller error.
    """
    grid, target = posterior.lattice, posterior.target
    if not grid or (target.expensive and not grid.guess):
        return None
    if width * len(grid.weights) > _MOST_SCORES or switches(target.scale.log_density):
        return None
    grid.wider = grid.wider or respaced(target, grid, np.full(target.size, _SHORTER), _WIDER)
    if not grid.wider or not abs(grid.wider.log_mass - grid.log_mass) < _LATTICE_TOLERANCE:
        return None
    values = scores(grid.wider.points)
    means, errors = grid.wider.means(np.where(np.isnan(values), 0, values))
    return (means, errors) if (errors < _LATTICE_TOLERANCE / 10 * np.maximum(means, 1)).all() else None


def infinite_moments(posterior: Posterior, node: Node, function: Function, at_nodes: Array, spread: bool) -> Array:
    """(3, elements): whether the positive part, the negative part and the square have infinite means."""
    target, rays, tails = posterior.target, posterior.rays, posterior.tails
    if node.literal and all(map(math.isfinite, interval(node, {}))):
        return np.zeros((3, node.size), bool)

    def sizes(values: Array) -> Array:
        return np.concatenate([np.maximum(values, 0), np.maximum(-values, 0), spread * values**2])

    values, asked = np.full((node.size, rays.log.size), np.nan), np.ones(rays.log.shape, bool)
    if "call" in node.operations:  # an inner integral is slowest far out, where one point will do
        asked[:, 2:] = np.maximum(rays.log[:, 1:-1], rays.log[:, 2:]) > rays.mode.log_density - _OUTWEIGHED
    values[:, asked.ravel()] = function(rays.points[:, asked.ravel()])
    singular = function if (part := singular_part(node)) is node else target.function(part)
    infinite = tails.at_poles(node, lambda points: sizes(singular(points))) | np.zeros(3 * node.size, bool)
    if np.isinf(at_nodes).any():  # over a whole region, as the mean of a prediction may be
        endless = _off_poles(function, posterior.points, ~target.integer)
        infinite |= (sizes(np.where(np.isinf(endless), endless, 0)) > 0) @ posterior.weights > _UNDEFINED
    if np.isinf(values).any() and (logarithm := ops.log(node)).op != "log":  # which may not have overflowed
        logs = target.function(logarithm)(rays.points)
        infinite |= tails.swamped(np.vstack([logs, np.full_like(logs, -np.inf), 2 * spread * logs]))
    moves = np.abs(values - values[:, :1]).reshape(node.size, *rays.log.shape)
    if (moves[..., -len(FAR) :] > 30 * moves[..., :2].max((1, 2), keepdims=True)).any():
        on_rays = tails.along_rays(np.log(sizes(values)))
        in_doubt = np.zeros_like(infinite)
        if target.size == 1:
            infinite, in_doubt = infinite | on_rays.infinite, on_rays.in_doubt
        elif on_rays.suspect.any() or _heavy_tailed(at_nodes, posterior.weights):
            for axis in axes_of(posterior, node, function):
                found, sure = tails.along_axis(axis, lambda points: sizes(function(points)), 3 * node.size)
                infinite |= found.infinite | (on_rays.infinite & (not sure))
                in_doubt |= found.in_doubt | (on_rays.in_doubt & (not sure))
        if (in_doubt & ~infinite).any():
            names = " and ".join(dict.fromkeys(map(target.name, axes_of(posterior, node, function))))
            posterior.complain(f"a mean or an sd may not exist, as the tails of {names} are too heavy to tell")
    return infinite.reshape(3, -1)


def _heavy_tailed(values: Array, weights: Array) -> bool:
    """Whether nodes of next to no weight make up much of a variance."""
    squares = np.fmax(np.square(values - values[:, weights.argmax(), None]), 0)
    return not (squares @ (weights * (weights < 1e-5 / len(weights))) <= 1e-3 * (squares @ weights)).all()


def axes_of(posterior: Posterior, node: Node, function: Function) -> list[int]:
    """The axes on which an expression depends. Among the elements of one unknown, it takes a trial to tell."""
    changes = posterior.target.changes
    named = [axis for axis, change in enumerate(changes) if change.unknown.attr in node.unknowns]
    if all(changes[axis].unknown.size == 1 for axis in named):
        return named
    points = np.hstack([posterior.resampled(256), posterior.rays.points])
    values, found = function(points), []
    for axis in named:
        moved = points.copy()
        moved[axis] = np.roll(moved[axis], 101)
        if not np.array_equal(function(moved), values, equal_nan=True):
            found.append(axis)
    return found
