"""Cheap stand-ins for a compound's elements: their densities at a few dozen points, checked and interpolated."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import special

from bayesc.expr import Array, numeric
from bayesc.marginals.curve import Curve, interpolated, subdivided, tamed
from bayesc.marginals.marginal import Marginal
from bayesc.marginals.parametric import Parametric
from bayesc.marginals.stand_ins import ROWS, within
from bayesc.marginals.transform import IDENTITY, Monotone, link
from bayesc.numerics.rules import sinh_trapezoid_between

if TYPE_CHECKING:
    from bayesc.marginals.compounds import Compound

_CACHED = 2**16  # numbers that stay in the processor's cache
_WORTH_FACTORING = 30_000  # log densities


# By how many ends of the support are finite: what an exponential family's log density may be affine in, beside `u`.
_STATISTICS: tuple[tuple[Callable[[Array], Array], ...], ...] = (
    (lambda u: np.square(u - u[:, :1] / 2 - u[:, -1:] / 2),),
    (np.exp, lambda u: np.exp(-u)),
    (numeric.softplus,),
)


class Ladder(NamedTuple):
    """A sinh trapezoid rule in standard units, with the matrices that integrate, refine and check values at them."""

    points: Array
    weights: Array
    times: int
    fine: Array
    refinement: Array
    roughness: Array


@cache
def _ladder(count: int, core: float, reach: float, times: int) -> Ladder:
    points, weights = sinh_trapezoid_between(-reach, reach, count, core)
    refinement = interpolated(points, np.eye(count), times)
    # What each point differs by from the polynomial through its six neighbours.
    roughness = np.zeros((count, count))
    for i in range(3, count - 3):
        near = points[i - 3 : i + 4]
        products = np.prod(near[:, None] - near + np.eye(7), axis=1)
        roughness[i - 3 : i + 4, i] = products[3] / products
    return Ladder(points, weights, times, subdivided(points, times), refinement, roughness)


def stand_ins(compound: Compound, level: float) -> Iterator[tuple[Array, Marginal]]:
    """Groups of elements, each with the cheapest marginal that is right about them; at worst, the compound itself."""
    tolerance = 8e-4 * min(1 - level, 0.05)  # in probability
    for start in range(0, compound.size, ROWS):
        members = np.arange(start, min(start + ROWS, compound.size))
        block = compound if compound.size <= ROWS else compound.rows(members)
        rest = np.arange(len(members))
        if compound.rough and not block.split_atoms():
            for good, stand_in in (_tables if compound.integer else _curves)(block, tolerance):
                yield members[rest[good]], stand_in
                rest = rest[~good]
        if len(rest):
            yield members[rest], block.take(rest)


def _tables(block: Compound, tolerance: float) -> Iterator[tuple[Array, Marginal]]:
    return within(block.pruned(tolerance / 20), (6, 10), tolerance)


def _curves(block: Compound, tolerance: float) -> Iterator[tuple[Array, Marginal]]:
    """Tries ever finer ladders on the elements that the last one failed."""
    lowest, highest = block.parts.ends()
    if block.discrete or lowest.min() != lowest.max() or highest.min() != highest.max():
        return
    onto = link(lowest.min(), highest.max())
    light = block.pruned(tolerance / 10)
    centre, scale = _placement(block, light, onto)
    few = light.parts.size <= 1200  # then a finer ladder costs no more than a coarse one
    for rungs, attempt in _ATTEMPTS[few:]:
        ladder, middle = _ladder(*rungs), onto.inverse(_sharpest(light)) if rungs is _POINTED else centre
        good, logs = attempt(light, onto, middle[:, None] + scale[:, None] * ladder.points, ladder, tolerance)
        if good.any():
            yield good, Curve(middle[good, None] + scale[good, None] * ladder.fine, logs, onto)
            if good.all():
                return
            light, centre, scale = light.rows(np.flatnonzero(~good)), centre[~good], scale[~good]


def _by_density(light: Compound, onto: Monotone, u: Array, ladder: Ladder, tolerance: float) -> tuple[Array, Array]:
    """Which elements the points `u` resolve, and the log density of those on the fine ladder."""
    scale = (u[:, -1:] - u[:, :1]) / (2 * ladder.points[-1])
    density = np.fmax(_densities(light, onto, u) * np.exp(onto.log_derivative(u)) * scale, 1e-300)
    logs, masses = np.log(density), density * ladder.weights
    doubt = (masses * np.abs(logs @ ladder.roughness)).sum(axis=1)
    curvature = (masses[:, 1:-1] * np.abs(logs[:, 2:] - 2 * logs[:, 1:-1] + logs[:, :-2])).sum(axis=1) / ladder.times**2
    good = (np.abs(masses.sum(axis=1) - 1) < tolerance / 5) & (doubt < 12 * tolerance) & (curvature < 0.01)
    return good, tamed(logs[good] @ ladder.refinement, logs[good], ladder.times)


def _by_cdf(light: Compound, onto: Monotone, u: Array, ladder: Ladder, tolerance: float) -> tuple[Array, Array]:
    """The same from the CDF, which costs more, but is smooth where light and narrow nodes make the density spiky."""
    below = light.tail_at(onto.forward(u).T, False).T
    scores = special.ndtri(np.clip(below, 1e-13, 1 - 1e-13))
    doubt = (np.abs(scores @ ladder.roughness) * np.exp(-(scores**2) / 2)).max(axis=1)
    covered = below[:, -1] - below[:, 0] > 1 - tolerance / 5
    good = covered & (doubt < 8 * tolerance) & (np.diff(below).max(axis=1) < 0.12)
    fine = scores[good] @ ladder.refinement
    return good, np.log(np.maximum(np.gradient(fine, ladder.fine, axis=1), 1e-30)) - fine**2 / 2


# The number of points, the width of their even core, their reach, and how many fine steps each step is cut into.
_COARSE, _MIDDLE, _FINE = (27, 1.6, 14.0, 5), (53, 0.7, 50.0, 6), (241, 0.01, 1e5, 8)
_POINTED, _EVEN = (105, 0.01, 50.0, 8), (161, 1.0, 50.0, 4)
_ATTEMPTS = (
    (_COARSE, _by_density),
    (_MIDDLE, _by_density),
    (_MIDDLE, _by_cdf),
    (_POINTED, _by_cdf),
    (_FINE, _by_density),
    (_EVEN, _by_cdf),
    (_FINE, _by_cdf),
)


def _placement(block: Compound, light: Compound, map: Monotone) -> tuple[Array, Array]:
    """Roughly where each element lies on the real line, and how widely."""
    mean, sd = block.mean_and_sd()
    if not np.isfinite(sd).all():
        heaviest = light.at_node(np.asarray(light.weights.argmax()))
        low, high = (block.spread(heaviest.quantile_at(np.array(0.16), side)) for side in (False, True))
        mean, sd = np.where(np.isfinite(sd), [mean, sd], [(low + high) / 2, (high - low) / 2])
    if map is IDENTITY:
        return mean, sd
    centre = map.inverse(mean)
    return centre, sd / np.exp(map.log_derivative(centre))


def _sharpest(compound: Compound) -> Array:
    """Where each element's narrowest part lies. As a scale nears 0, the parts close in on a pole there."""
    low, high = (compound.parts.spread(compound.parts.quantile_at(np.array(0.25), side)) for side in (False, True))
    return np.take_along_axis((low + high) / 2, (high - low).argmin(1)[:, None], 1)[:, 0]


def _densities(compound: Compound, onto: Monotone, u: Array) -> Array:
    """At a row of points for each element."""
    parts, found = compound.parts, np.empty(u.shape)
    if not isinstance(parts, Parametric) or any(rank for _, rank in parts.ranked_arguments()):
        return np.exp(compound.log_density_at(onto.forward(u).T)).T
    arguments = [each[:, None] if each.ndim == 2 else each for each in parts.arguments]
    count = len(compound.weights)
    step = max(1, _CACHED // (u.shape[1] * count))
    blocks = [slice(start, start + step) for start in range(0, len(u), step)]
    if u.size * count > _WORTH_FACTORING and (factors := _factors(parts, arguments, onto, u, count)):
        typical = factors[1][:, 1, compound.weights.argmax(), None]
        anchors = factors[1] - typical[..., None]
        # Single precision is enough, unless some nodes are so narrow that their log densities are huge.
        depths = np.abs(anchors[:, ::2])
        kind: Any = np.float32 if depths.max() < 1e3 and (depths @ compound.weights).max() < 30 else np.float64
        mixing, anchors, weights = (each.astype(kind) for each in (factors[0], anchors, compound.weights))
        for rows in blocks:
            found[rows] = np.exp(mixing[rows] @ anchors[rows]) @ weights
        return found * np.exp(typical)
    x = onto.forward(u)[..., None]
    for rows in blocks:
        some = (each[rows] if each.ndim == 3 and len(each) > 1 else each for each in arguments)
        logs = np.empty((*u[rows].shape, count))
        np.maximum(parts.family.log_density(numeric, x[rows], *some), -600.0, out=logs)  # exp is slow to underflow
        found[rows] = np.exp(logs, out=logs) @ compound.weights
    return found


def _factors(
    parts: Parametric, arguments: list[Array], onto: Monotone, u: Array, count: int
) -> tuple[Array, Array] | None:
    """The log densities as a product of matrices, if the family is exponential: three points then fix the rest."""
    middle, step = u.shape[1] // 2, u.shape[1] // 6
    anchors, witness = [middle - step, middle, middle + step], middle + 2 * step
    at_anchors = parts.family.log_density(numeric, onto.forward(u[:, anchors, None]), *arguments)
    if not np.abs(at_anchors).max() < 1e8:  # the product would keep too few digits
        return None
    at_anchors = np.broadcast_to(at_anchors, (len(u), 3, count))
    few = slice(None, None, max(1, count // 8))
    sample = (each[..., few] if each.ndim else each for each in arguments)
    expected = parts.family.log_density(numeric, onto.forward(u[:, witness, None, None]), *sample)
    offset = u - u[:, middle, None]
    for statistic in _STATISTICS[sum(int(np.isfinite(end).all()) for end in parts.ends())]:
        curved = statistic(u)
        curved = curved - curved[:, middle, None]
        (a, _, b), (c, _, d) = offset[:, anchors].T[..., None], curved[:, anchors].T[..., None]
        left, right = (offset * d - curved * b) / (a * d - b * c), (curved * a - offset * c) / (a * d - b * c)
        mixing = np.stack([left, 1 - left - right, right], axis=-1)
        error = np.abs(mixing[:, witness, None] @ at_anchors[..., few] - expected)
        if (error < 1e-7 * (1 + np.abs(expected))).all():
            return mixing, at_anchors
    return None
