"""Which elements of a discrete vector each element of a density reads, if that is never more than two."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from bayesc.expr import Array, Move, Node, evaluate, ops, passes, record_of, walk, with_leaves


class Ties(NamedTuple):
    """For each element, the earlier and the later step that it reads: equal if it reads one, and -1 if none."""

    earlier: Array
    later: Array


class _TooManyError(Exception):
    pass


_NONE = Ties(np.array(-1, np.int32), np.array(-1, np.int32))
_FAR = np.iinfo(np.int32).max


def ties_of(root: Node, z: Node, values: range) -> Ties | None:
    """In the shape of `root`. The elements of `z` take these `values`."""
    steps = np.arange(z.size, dtype=np.int32).reshape(z.shape)
    found = {z: Ties(steps, steps)}
    try:
        for node in walk([root], lambda node: z.attr in node.unknowns):
            if node is not z and z.attr in node.unknowns:
                ties = _of_node(node, [_shaped(found.get(arg, _NONE), arg) for arg in node.args], z, values)
                found[node] = _shaped(ties, node)
    except _TooManyError:
        return None
    return found[root]


def _shaped(ties: Ties, node: Node) -> Ties:
    return Ties(*(np.broadcast_to(steps, node.shape) for steps in ties))


def _at(ties: Ties, index: Array) -> Ties:
    return Ties(*(steps.ravel()[index] for steps in ties))


def _of_node(node: Node, args: list[Ties], z: Node, values: range) -> Ties:
    holders = [i for i, arg in enumerate(node.args) if z.attr in arg.unknowns]
    record, first = record_of(node), node.args[0]
    if node.op in ("where", "weigh") and first.settled:
        branches = zip(args[1], args[2] if node.op == "where" else _NONE, strict=True)
        return Ties(*(np.where(first.value != 0, *pair) for pair in branches))
    if passes(node):
        return reduce(_union, (args[i] for i in holders))
    if isinstance(record, Move) and (not record.indexed or node.args[-1].settled):
        operands = args[: len(record.operands(node))]
        joined = Ties(*(np.concatenate([steps.ravel() for steps in side]) for side in zip(*operands, strict=True)))
        return _at(joined, record.origins(node))
    if node.op == "take" and 0 in holders and node.args[1].unknowns == z.unknowns:
        # As a Categorical picks from its own row: where the index points is found for each value of its one step.
        if np.any(args[1].earlier != args[1].later):
            raise _TooManyError
        pointed = evaluate(node.args[1], {z.attr: np.broadcast_to(values, (*z.shape, len(values)))})
        pointed = np.nan_to_num(pointed).astype(np.intp).clip(0, first.size - 1)
        return reduce(_union, (_at(args[0], pointed[..., k]) for k in range(len(values))), args[1])
    parts = [
        _at(_in_groups(args[i], np.broadcast_to(groups, node.args[i].shape), link.groups), link.result)
        for link in record.reads(node)
        for i, groups in link.arguments.items()
        if i in holders
    ]
    return reduce(_union, parts)


def _union(first: Ties, second: Ties) -> Ties:
    later = np.maximum(first.later, second.later)
    earlier = np.minimum(*(np.where(ties.earlier < 0, later, ties.earlier) for ties in (first, second)))
    return _covering(Ties(earlier, later), *first, *second)


def _in_groups(ties: Ties, groups: Array, count: int) -> Ties:
    earlier, later = np.full(count, _FAR, np.int32), np.full(count, -1, np.int32)
    np.maximum.at(later, groups.ravel(), ties.later.ravel())
    np.minimum.at(earlier, groups.ravel(), np.where(ties.earlier < 0, _FAR, ties.earlier).ravel())
    found = Ties(np.minimum(earlier, later), later)
    _covering(_at(found, groups), *ties)
    return found


def _covering(ties: Ties, *read: Array) -> Ties:
    if any(np.any((steps > ties.earlier) & (steps < ties.later)) for steps in read):
        raise _TooManyError
    return ties


def elements_at(root: Node, index: Array) -> Node:
    """`take(root, index)`, with whatever is the same at all those elements reduced to a single number."""

    def taken(leaf: Node) -> Node:
        return _leaf_at(leaf, ops.read_from(leaf.shape, root.shape, index)) if leaf.shape else leaf

    return with_leaves([root], lambda node: passes(node) and bool(node.shape) and not node.settled, taken)[0]


def _leaf_at(node: Node, index: Array) -> Node:
    record = record_of(node)
    if node.settled:
        values = np.ravel(node.value)[index]
        return ops.number(float(values[0])) if (values == values[0]).all() else ops.data("", values)
    if isinstance(record, Move) and (not record.indexed or node.args[-1].settled):
        origins = np.ravel(record.origins(node))[index]
        for operand in record.operands(node):
            if origins.min() >= 0 and origins.max() < operand.size:
                return elements_at(operand, origins)
            origins = origins - operand.size
    in_order = node.shape == index.shape and np.array_equal(index, np.arange(node.size))
    return node if in_order else ops.take(node, index if np.ptp(index) else int(index[0]))
