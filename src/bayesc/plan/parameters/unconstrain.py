"""A part's free unknowns as functions of unknowns that range over the whole real line. Integers stay as they are.

    scale = unconstrain(part)
    scale.unknowns                      one unconstrained `unknown` node for each free unknown, in order
    scale.log_density                   of those, with the Jacobian; NaN stands for density 0
    scale.natural[free.node]            each free unknown in terms of them: a mapping for `expr.substitute`
    scale.split(points)                 an array of (scale.size, count), as the values that a `Program` takes

`bayesc.plan.parameters.starts.starting_points(scale, count, rng)` gives points at which to begin.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesc.expr import Array, Node, Shape, evaluate, ops, substitute, walk
from bayesc.expr import numeric as on_arrays
from bayesc.families import Plain
from bayesc.plan.part import Free, Part

_RING_WIDTH = 0.2  # the sd of the log radius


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

    def split(self, points: Array) -> dict[str, Array]:
        values, start = {}, 0
        for change in self.changes:
            unknown = change.unknown
            stop = start + unknown.size
            values[unknown.attr] = points[start:stop].reshape(*unknown.shape, points.shape[-1])
            start = stop
        return values

    def inverted(self, natural: dict[str, Array], near: Array) -> Array:
        """The points at which the free unknowns have these values. An angle takes its radius from the points `near`."""
        radii, values = self.split(near), dict[str, Array]()
        for change in self.changes:
            free, name = change.free, change.unknown.attr
            lower, upper = (bound_at(bound, values, free.node.ndim) for bound in (change.lower, change.upper))
            z = np.moveaxis(change.invert(np.moveaxis(natural[free.name], -1, 0), lower, upper), 0, -1)
            on_ring = change.unknown.size > free.node.size
            values[name] = z * np.linalg.norm(radii[name], axis=-2, keepdims=True) if on_ring else z
        return np.concatenate([z.reshape(-1, near.shape[-1]) for z in values.values()])


def bound_at(bound: Node, values: dict[str, Array], rank: int) -> Array:
    """With the batch axis first, as `Change.invert` takes it."""
    if bound.settled:
        return bound.value
    value = np.moveaxis(evaluate(bound, values), -1, 0)
    return value.reshape(len(value), *(1,) * (rank - bound.ndim), *bound.shape)


def unconstrain(part: Part, rings: bool = False) -> Unconstrained:
    """With `rings`, an angle is the direction of a point in the plane, so that a sampler can pass the seam."""
    changes = []
    natural: dict[Node, Node] = {}
    for free in part.free:
        lower, upper = (substitute(bound, natural) if bound.unknowns else bound for bound in (free.lower, free.upper))
        if free.domain.kind == "integer":
            change = Change(free, free.node, free.node, ops.ZERO, lower, upper, lambda x, low, high: x)
        elif free.domain.kind == "simplex":
            change = _simplex(free, lower, upper)
        elif free.domain.kind == "positive_definite":
            change = _positive_definite(free, lower, upper, natural)
        elif rings and _is_circular(free):
            change = _ring(free, lower, upper)
        else:
            change = _bounded(free, lower, upper)
        changes.append(change)
        natural[free.node] = change.value
    density = _without_idle_checks(substitute(part.log_density, natural))
    return Unconstrained(tuple(changes), natural, ops.add(density, *(change.log_jacobian for change in changes)))


def _unknown_for(free: Free, shape: Shape) -> Node:
    return ops.unknown(f"`{free.name}`", shape)  # no name in a spec can hold a backtick


def _finite(bound: Node) -> Array:
    return np.isfinite(bound.value) if bound.settled else np.asarray(True)


def _bounded(free: Free, lower: Node, upper: Node) -> Change:
    """A rising map of each element, chosen by which of its bounds are finite."""
    z = _unknown_for(free, free.node.shape)
    kinds = 2 * _finite(lower) + _finite(upper)
    present = sorted(set(kinds.ravel().tolist()))
    value, log_slope = _onto_interval(present[0], z, lower, upper)
    for kind in present[1:]:
        # The branch not taken stays finite, or it would spoil a gradient.
        here = ops.as_node((kinds == kind).astype(float))
        other = _onto_interval(kind, ops.where(here, z, 0), ops.where(here, lower, 0), ops.where(here, upper, 1))
        value, log_slope = ops.where(here, other[0], value), ops.where(here, other[1], log_slope)
    return Change(free, z, value, ops.total(ops.broadcast(log_slope, z.shape)), lower, upper, _off_interval)


def _onto_interval(kind: int, z: Node, lower: Node, upper: Node) -> tuple[Node, Node]:
    if kind == 0:
        return z, ops.ZERO
    if kind == 1:
        return upper - ops.exp(-z), -z
    if kind == 2:
        return lower + ops.exp(z), z
    width = upper - lower
    return lower + width * ops.logistic(z), ops.log(width) - ops.softplus(z) - ops.softplus(-z)


def _off_interval(x: Array, lower: Array, upper: Array) -> Array:
    below, above = np.isfinite(lower), np.isfinite(upper)
    logs = np.where(below, np.log(x - lower), 0) - np.where(above, np.log(upper - x), 0)
    return np.where(below | above, logs, x)


def _simplex(free: Free, lower: Node, upper: Node) -> Change:
    """The softmax of a vector that sums to 0, in an orthonormal basis that favours no element."""
    *rows, length = free.node.shape
    z = _unknown_for(free, (*rows, length - 1))
    root = math.sqrt(length)
    total = ops.reshape(ops.total_last(z), (*rows, 1))
    centred = ops.concatenate([z - total / (length + root), -total / root], -1)
    logs = centred - ops.reshape(ops.reduce("logsumexp", centred, -1), (*rows, 1))

    def invert(x: Array, low: Array, high: Array) -> Array:
        y = np.log(x) - np.log(x).mean(-1, keepdims=True)
        return y[..., :-1] - y[..., -1:] / (root + 1)

    return Change(free, z, ops.exp(logs), ops.total(logs) + math.prod(rows) * math.log(root), lower, upper, invert)


def _positive_definite(free: Free, lower: Node, upper: Node, natural: dict[Node, Node]) -> Change:
    """L @ L.T, where each row of L is a positive number times a row of a unit triangle, so that units cancel.

    Adds to `natural` the functions of the matrix that are better had from L.
    """
    *rows, _, order = free.node.shape
    below = np.tril_indices(order, -1)
    z = _unknown_for(free, (*rows, order + len(below[0])))
    places = np.zeros((order, order), dtype=np.intp)
    places[below] = order + np.arange(len(below[0]))
    logs = ops.subscript(z, (..., slice(order)))
    unit = ops.subscript(z, (..., places)) * ops.as_node(np.tri(order, k=-1)) + ops.as_node(np.eye(order))
    factor = ops.exp(ops.reshape(logs, (*rows, order, 1))) * unit
    natural[ops.cholesky(free.node)] = factor
    natural[ops.logdet(free.node)] = 2 * ops.total_last(logs)

    def invert(x: Array, low: Array, high: Array) -> Array:
        root = on_arrays.cholesky(x)
        diagonal = np.diagonal(root, axis1=-2, axis2=-1)
        return np.concatenate([np.log(diagonal), (root / diagonal[..., None])[..., below[0], below[1]]], axis=-1)

    log_jacobian = (order + 1) * ops.total(logs) + logs.size * math.log(2)
    return Change(free, z, factor @ ops.transpose(factor), log_jacobian, lower, upper, invert)


def _is_circular(free: Free) -> bool:
    if not isinstance(free.prior, Plain) or free.prior.family.name != "VonMises":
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
