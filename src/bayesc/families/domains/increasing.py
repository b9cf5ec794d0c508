"""Vectors whose elements rise. Each is mapped onto the interval that the one before it leaves."""

import numpy as np

from bayesc.expr import Array, Node, ops
from bayesc.families.domains import interval
from bayesc.families.domains.domain import Domain
from bayesc.families.domains.structure import Image, Structure
from bayesc.families.nodes import greater, is_infinite, lesser


class Increasing(Structure):
    words = "a vector whose elements increase"
    prior = "Ordered(Normal(0, 3), size=K)"
    fix = "put them in order, with no two equal"

    def holds(self, x: Array) -> Array:
        return np.asarray((np.diff(x) > 0).all(axis=-1))

    def trial(self, elements: Array) -> Array:
        return np.sort(elements)

    def dimension(self, length: int) -> int:
        return length

    def from_line(self, z: Node, length: int, lower: Node, upper: Node) -> Image:
        if length > 1 and is_infinite(upper) and (is_infinite(lower) or lower.shape[-1:] in ((), (1,))):
            return _by_steps(z, length, lower)
        ceilings = [_element(upper, length - 1, length)]
        for k in reversed(range(length - 1)):
            ceilings.insert(0, lesser(_element(upper, k, length), ceilings[0]))
        images: list[Image] = []
        for k, ceiling in enumerate(ceilings):
            floor = greater(images[-1].value, _element(lower, k, length)) if k else _element(lower, 0, length)
            images.append(interval.from_line(_element(z, k, length), floor, ceiling))
        return Image(ops.concatenate([one.value for one in images], -1), ops.add(*(one.log_jacobian for one in images)))

    def to_line(self, x: Array, lower: Array, upper: Array) -> Array:
        before = np.concatenate([np.full_like(x[..., :1], -np.inf), x[..., :-1]], axis=-1)
        ceilings = np.minimum.accumulate(np.broadcast_to(upper, x.shape)[..., ::-1], axis=-1)[..., ::-1]
        return interval.to_line(x, np.maximum(before, lower), ceilings)

    def slacks(self, argument: Node) -> list[Node]:
        if argument.shape[-1] < 2 or _is_whole_unknown(argument):  # the prior of an unknown has been checked
            return []
        if argument.op == "concatenate" and argument.ndim == 1:  # a list, whose gaps may then bound its unknowns
            return [ops.take(argument, k) - ops.take(argument, k - 1) for k in range(1, argument.size)]
        return [ops.subscript(argument, (..., slice(1, None))) - ops.subscript(argument, (..., slice(-1)))]


INCREASING = Domain(kind=Increasing(), rank=1)


def _is_whole_unknown(argument: Node) -> bool:
    """Whether each of its vectors is one of an unknown's, as in cuts[item]."""
    if argument.op != "take" or argument.args[0].op != "unknown" or not argument.args[1].settled:
        return argument.op == "unknown"
    index, length = argument.args[1].value, argument.args[0].shape[-1]
    return bool((np.diff(index) > 0).all() and (index[..., 0] // length == index[..., -1] // length).all())


def _by_steps(z: Node, length: int, lower: Node) -> Image:
    """The same map where nothing bounds it above, in a number of nodes that does not grow with the length."""
    first = interval.from_line(_element(z, 0, length), _element(lower, 0, length), ops.INFINITY)
    logs = ops.subscript(z, (..., slice(1, None)))
    steps = ops.concatenate([first.value, ops.exp(logs)], -1)
    return Image(steps @ ops.as_node(np.tri(length).T), first.log_jacobian + ops.total(logs))


def _element(x: Node, k: int, length: int) -> Node:
    """It keeps the last axis."""
    return ops.subscript(x, (..., slice(k, k + 1))) if x.shape[-1:] == (length,) else x
