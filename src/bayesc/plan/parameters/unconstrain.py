"""A part's free unknowns as functions of unknowns that range over the whole real line. Integers stay as they are.

    scale = unconstrain(part)
    scale.unknowns                      one unconstrained `unknown` node for each free unknown, in order
    scale.log_density                   of those, with the Jacobian; NaN stands for density 0
    scale.natural[free.node]            each free unknown in terms of them: a mapping for `expr.substitute`
    scale.split(points)                 an array of (scale.size, count), as the values that a `Program` takes

`bayesc.plan.parameters.starts.starting_points(scale, count, rng)` gives points at which to begin.
"""

import math
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from bayesc.expr import Array, Node, Shape, evaluate, ops, substitute, values_of, walk
from bayesc.families import Plain
from bayesc.plan.part import Free, Part
from bayesc.plan.replay import replayed

_RING_WIDTH = 0.2  # the sd of the log radius: it keeps the origin, where the angle is undefined, out of reach


class Change(NamedTuple):
    """The change of variable for one free unknown."""

    free: Free
    unknown: Node
    value: Node
    log_jacobian: Node
    lower: Node  # the free unknown's bounds, in terms of earlier unconstrained unknowns
    upper: Node
    invert: Callable[[Array, Array, Array], Array]  # of values and both bounds, with the batch axis first


class Unconstrained(NamedTuple):
    changes: tuple[Change, ...]
    natural: dict[Node, Node]
    log_density: Node

    @property
    def unknowns(self) -> list[Node]:
        return [change.unknown for change in self.changes]

    @property
    def size(self) -> int:
        return sum(change.unknown.size for change in self.changes)

    @property
    def sizes(self) -> Array:
        return np.array([change.unknown.size for change in self.changes], np.intp)

    @property
    def owners(self) -> Array:
        """For each axis, the position of its change."""
        return np.repeat(np.arange(len(self.changes)), self.sizes)

    def axes_of(self, unknowns: Collection[Node]) -> Array:
        return np.flatnonzero(np.repeat([unknown in unknowns for unknown in self.unknowns], self.sizes))

    def split(self, points: Array) -> dict[str, Array]:
        return values_of(self.unknowns, points)

    def inverted(self, natural: dict[str, Array], near: Array | None = None) -> Array:
        """The points at which the free unknowns have these values. An angle takes its radius from the points `near`."""
        radii, values = {} if near is None else self.split(near), dict[str, Array]()
        for change in self.changes:
            free, name = change.free, change.unknown.attr
            lower, upper = (bound_at(bound, values, free.node.ndim) for bound in (change.lower, change.upper))
            z = np.moveaxis(change.invert(np.moveaxis(natural[free.name], -1, 0), lower, upper), 0, -1)
            on_ring = change.unknown.size > free.node.size
            values[name] = z * np.linalg.norm(radii[name], axis=-2, keepdims=True) if on_ring else z
        return np.concatenate([z.reshape(-1, z.shape[-1]) for z in values.values()])


def bound_at(bound: Node, values: dict[str, Array], rank: int) -> Array:
    """With the batch axis first, as `Change.invert` takes it."""
    if bound.settled:
        return bound.value
    value = np.moveaxis(evaluate(bound, values), -1, 0)
    return value.reshape(len(value), *(1,) * (rank - bound.ndim), *bound.shape)


def unconstrain(part: Part, rings: bool = False) -> Unconstrained:
    """With `rings`, an angle is the direction of a point in the plane, so that a sampler can pass the seam."""
    return replayed(_unconstrained, part.free, part.log_density, rings)


def _unconstrained(frees: tuple[Free, ...], log_density: Node, rings: bool) -> Unconstrained:
    changes = []
    natural: dict[Node, Node] = {}
    for free in frees:
        lower, upper = (substitute(bound, natural) if bound.unknowns else bound for bound in (free.lower, free.upper))
        if rings and _is_circular(free):
            change = _ring(free, lower, upper)
        else:
            domain, shape = free.domain, free.node.shape
            z = free.node if domain.discrete else _unknown_for(free, domain.free_shape(shape))
            image = domain.from_line(z, shape, lower, upper)
            natural |= {function(free.node): value for function, value in image.shortcuts}
            change = Change(free, z, image.value, image.log_jacobian, lower, upper, domain.to_line)
        changes.append(change)
        natural[free.node] = change.value
    density = _without_idle_checks(substitute(log_density, natural))
    return Unconstrained(tuple(changes), natural, ops.add(density, *(change.log_jacobian for change in changes)))


def _unknown_for(free: Free, shape: Shape) -> Node:
    return ops.unknown(f"`{free.name}`", shape)  # no name in a spec can hold a backtick


def _is_circular(free: Free) -> bool:
    if not isinstance(free.prior, Plain) or not free.prior.family.periodic:
        return False
    width = free.upper - free.lower
    return width.settled and bool(np.allclose(width.value, 2 * np.pi))


def _ring(free: Free, lower: Node, upper: Node) -> Change:
    z = _unknown_for(free, (*free.node.shape, 2))
    across, up = ops.subscript(z, (..., 0)), ops.subscript(z, (..., 1))
    log_radius = 0.5 * ops.log(across**2 + up**2)
    radial = -0.5 * (log_radius / _RING_WIDTH) ** 2 - 2 * log_radius - math.log(_RING_WIDTH * math.sqrt(2 * math.pi))

    def invert(x: Array, low: Array, high: Array) -> Array:
        return np.stack([np.cos(x - low - np.pi), np.sin(x - low - np.pi)], axis=-1)

    return Change(free, z, lower + math.pi + ops.atan2(up, across), ops.total(radial), lower, upper, invert)


def _without_idle_checks(density: Node) -> Node:
    """Drops each test that exp(z) or the like is positive, which only an underflow could fail."""
    idle = {
        node: ops.broadcast(ops.ONE, node.shape)
        for node in walk([density], lambda node: not node.settled)
        if node.op in ("less", "less_equal") and node.unknowns and _is_positive(node.args[1] - node.args[0])
    }
    return substitute(density, idle) if idle else density


def _is_positive(x: Node) -> bool:
    bases = (ops.split_power(factor)[0] for factor in ops.factors_of(ops.core(x)))
    return all(base.op in ("exp", "logistic") or (base.settled and bool((base.value > 0).all())) for base in bases)
