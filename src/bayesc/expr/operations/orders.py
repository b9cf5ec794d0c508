"""`cumsum`, `rank` and `sort`, each along the last axis."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from bayesc.expr.node import Array, Interval, Node, intern
from bayesc.expr.operations import order_kernels as loops
from bayesc.expr.operations.batch import Batch
from bayesc.expr.operations.record import Kernel, Stacked, Step, operation, product_bounds
from bayesc.expr.operations.take import take
from bayesc.expr.shapes import positions, split_unknown_scalar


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
    compiled: tuple[Callable[..., None], Callable[..., None]]  # the kernel's forward and reverse
    longest_compiled: float = loops.LONGEST_COMPARED

    def kernel(self, node: Node) -> Kernel | None:
        length = node.shape[-1]
        return Kernel(*self.compiled, (node.size // length, length)) if 0 < length <= self.longest_compiled else None

    def batched(self, node: Node, batch: Batch) -> Node:
        x = batch.full(node.args[0])
        return intern(node.op, (x,), x.shape)


@operation("cumsum")
class RunningTotal(AlongLastAxis):
    keeps_integers, degree, spec_name = True, 1, "cumsum"
    compiled, longest_compiled = (loops.running_total, loops.running_total_back), np.inf
    builder = staticmethod(cumsum)

    def step(self, node: Node) -> Step:
        return lambda x: np.cumsum(x, axis=-2), node.args

    def reverse(self, node: Node, adjoint: Array, result: Array, *arrays: Array) -> Sequence[Array]:
        return [np.cumsum(adjoint[..., ::-1], axis=-1)[..., ::-1]]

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
    compiled = loops.ranks, loops.ranks_back

    def step(self, node: Node) -> Step:
        return _ranks, node.args

    def reverse(self, node: Node, adjoint: Array, result: Array, *arrays: Array) -> Sequence[Array]:
        return [np.zeros(node.shape)]

    def bounds(self, node: Node, operands: list[Interval]) -> Interval:
        return 1, node.shape[-1]

    def switch(self, node: Node) -> Node:
        return node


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
    compiled = loops.ascending, loops.ascending_back

    def step(self, node: Node) -> Step:
        return lambda x: np.sort(x, axis=-2), node.args

    def reverse(self, node: Node, adjoint: Array, result: Array, *arrays: Array) -> Sequence[Array]:
        share = np.empty(node.shape)
        np.put_along_axis(share, np.argsort(arrays[0], axis=-1), adjoint, axis=-1)
        return [share]

    def bounds(self, node: Node, operands: list[Interval]) -> Interval:
        return operands[0]

    def switch(self, node: Node) -> Node:
        return rank(node.args[0])
