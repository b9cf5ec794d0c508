"""`cumsum`, `rank` and `sort`, each along the last axis."""

from collections.abc import Collection, Sequence

import numpy as np

from bayesc.expr.algebra import as_node, weigh
from bayesc.expr.node import Array, Interval, Node, intern
from bayesc.expr.operations.batch import Batch
from bayesc.expr.operations.elementwise import equal, less, less_equal, where
from bayesc.expr.operations.record import Stacked, Step, operation, product_bounds
from bayesc.expr.operations.reductions import total
from bayesc.expr.operations.scan import Body, input_at, read_at, scan
from bayesc.expr.operations.take import take
from bayesc.expr.shapes import positions, reshape, split_unknown_scalar

_SHORT, _MOST_PAIRS = 12, 128**2  # within either, comparing every pair is quicker than a call back to NumPy


def cumsum(operand: Node) -> Node:
    scale, x = split_unknown_scalar(operand)
    return scale * intern("cumsum", (x,), x.shape)


def rank(x: Node) -> Node:
    """From 1. Ties share their mean rank."""
    return intern("rank", (x,), x.shape)


def sort(x: Node) -> Node:
    return intern("sort", (x,), x.shape)


class AlongLastAxis(Stacked):
    ranks = (1,)

    def batched(self, node: Node, batch: Batch) -> Node:
        x = batch.full(node.args[0])
        return intern(node.op, (x,), x.shape)


@operation("cumsum")
class RunningTotal(AlongLastAxis):
    keeps_integers, degree, spec_name = True, 1, "cumsum"
    builder = staticmethod(cumsum)

    def step(self, node: Node) -> Step:
        return lambda x: np.cumsum(x, axis=-2), node.args

    def expanded(self, node: Node) -> Node:
        steps = np.arange(node.size)[:, None]
        reads = as_node(np.where(steps % node.shape[-1], steps, 0))
        totals = scan(Body((input_at(0) + read_at(0),)), [reshape(node.args[0], (node.size,))], reads)
        return take(totals, positions(node.shape) + 1)

    def bounds(self, node: Node, operands: list[Interval]) -> Interval:
        return product_bounds(operands[0], (1, node.shape[-1]))

    def linear_in(self, node: Node, varying: Collection[int]) -> Sequence[int]:
        return [0]

    def coefficients(self, node: Node, args: list[Node], linear: Sequence[int]) -> Node:
        swapped = take(args[0], positions(args[0].shape).swapaxes(-1, -2))
        return take(cumsum(swapped), positions(swapped.shape).swapaxes(-1, -2))


@operation("rank")
class Rank(AlongLastAxis):
    degree, spec_name, countable = 0, "rank", True

    def step(self, node: Node) -> Step:
        return _ranks, node.args

    def reverse(self, node: Node, adjoint: Array, result: Array, *arrays: Array) -> Sequence[Array]:
        return [np.zeros(node.shape)]

    def expanded(self, node: Node) -> Node | None:
        if _has_many_pairs(node):
            return None
        x, others = _pairs(node.args[0])
        return 0.5 + total(where(equal(others, others), less(others, x) + 0.5 * equal(others, x), np.nan), -1)

    def bounds(self, node: Node, operands: list[Interval]) -> Interval:
        return 1, node.shape[-1]

    def switch(self, node: Node) -> Node:
        return node


def _has_many_pairs(node: Node) -> bool:
    return node.shape[-1] > _SHORT and node.size * node.shape[-1] > _MOST_PAIRS


def _pairs(x: Node) -> tuple[Node, Node]:
    """As a column and as a row."""
    return reshape(x, (*x.shape, 1)), reshape(x, (*x.shape[:-1], 1, x.shape[-1]))


def _ranks(batch: Array) -> Array:
    """scipy.stats has this too, but takes longer to import than most fits do."""
    x = np.ascontiguousarray(batch.swapaxes(-1, -2))
    order, count = np.argsort(x, axis=-1), x.shape[-1]
    ascending, places = np.take_along_axis(x, order, axis=-1), np.arange(count)
    starts = np.ones(x.shape, bool)  # of runs of equal values
    starts[..., 1:] = ascending[..., 1:] != ascending[..., :-1]
    first = np.maximum.accumulate(np.where(starts, places, 0), axis=-1)
    last = np.minimum.accumulate(np.where(np.roll(starts, -1, axis=-1), places, count)[..., ::-1], axis=-1)[..., ::-1]
    ranks = np.empty(x.shape)
    np.put_along_axis(ranks, order, (first + last) / 2 + 1, axis=-1)
    return np.where(np.isnan(ascending[..., -1:]), np.nan, ranks).swapaxes(-1, -2)


@operation("sort")
class Sort(AlongLastAxis):
    keeps_values = keeps_integers = True
    degree, spec_name = 1, "sort"

    def step(self, node: Node) -> Step:
        return lambda x: np.sort(x, axis=-2), node.args

    def reverse(self, node: Node, adjoint: Array, result: Array, *arrays: Array) -> Sequence[Array]:
        share = np.empty(node.shape)
        np.put_along_axis(share, np.argsort(arrays[0], axis=-1), adjoint, axis=-1)
        return [share]

    def expanded(self, node: Node) -> Node | None:
        if _has_many_pairs(node):
            return None
        values, length = node.args[0], node.shape[-1]
        x, others = _pairs(where(equal(values, values), values, np.inf))  # as in NumPy, nan goes last
        places = total(where(np.tri(length, k=-1), less_equal(others, x), less(others, x)), -1)
        return total(weigh(equal(_pairs(places)[1], np.arange(length)[:, None]), _pairs(values)[1]), -1)

    def bounds(self, node: Node, operands: list[Interval]) -> Interval:
        return operands[0]

    def switch(self, node: Node) -> Node:
        return rank(node.args[0])
