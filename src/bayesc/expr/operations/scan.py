"""A recurrence: at each step, each state is a formula in that step's inputs and in states at earlier steps.

The result has a row of zeros, then a row for each step, with a column for each state. The arguments are the inputs,
each one number or one for each step, and last a table with a row for each step: the positions in the flattened result
that it reads. A series restarts by reading the zeros. `expr/recurrences.py` builds these nodes from plain formulas.
"""

from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bayesc.expr.algebra import as_node, broadcast, core, unknown
from bayesc.expr.node import EVERYTHING, Array, Interval, Node, intern, walk
from bayesc.expr.operations.record import COMPILED_STEPS, Link, Operation, Step, link_to_all, operation, record_of
from bayesc.expr.operations.take import take
from bayesc.expr.shapes import integers, positions

_FEW_STEPS = 128  # NumPy takes about a millisecond for these, and loading a compiler takes longer than many such calls


class Body(NamedTuple):
    """The inner graph. Its nodes are single numbers, and its leaves are `input_at` and `read_at`."""

    states: tuple[Node, ...]
    linear: bool = False  # then state k is input k, plus other inputs times what it reads


def input_at(position: int) -> Node:
    return unknown(f"input.{position}")


def read_at(column: int) -> Node:
    return unknown(f"read.{column}")


def scan(body: Body, inputs: Sequence[Node], reads: Node) -> Node:
    steps = reads.shape[0]
    arguments = (core(x) if not core(x).shape else broadcast(x, (steps,)) for x in inputs)
    return intern("scan", (*arguments, reads), (steps + 1, len(body.states)), body)


def rows_read(node: Node) -> tuple[int | None, ...]:
    """For each column of the table, its state, if that is always read from the row before."""
    width, found = node.shape[1], list[int | None]()
    for column in node.args[-1].value.T:
        offsets = (column - width * np.arange(len(column)))[len(column) > 1 :]  # the first step can only read zeros
        found.append(int(offsets[0]) if 0 <= offsets[0] < width and not np.ptp(offsets) else None)
    return tuple(found)


@operation("scan")
class Scan(Operation):
    indexed = True

    def rebuild(self, node: Node, args: Sequence[Node]) -> Node:
        return scan(node.attr, args[:-1], args[-1])

    def step(self, node: Node) -> Step:
        is_long = node.shape[0] > _FEW_STEPS and "scan" in COMPILED_STEPS
        compiled = COMPILED_STEPS["scan"](node) if is_long else None
        return compiled or partial(_step_by_step, node), node.args[:-1]

    def bounds(self, node: Node, operands: list[Interval]) -> Interval:
        return (0, np.inf) if node.attr.linear and all(low >= 0 for low, _ in operands) else EVERYTHING

    def linear_in(self, node: Node, varying: Collection[int]) -> Sequence[int] | None:
        width = node.shape[1]
        return range(width) if node.attr.linear and max(varying) < width else None

    def reads(self, node: Node) -> list[Link]:
        """A series begins at each step from which on nothing earlier is read."""
        steps, rows = np.arange(node.shape[0] - 1), integers(node.args[-1]) // node.shape[1]
        earliest = np.where(rows > 0, rows - 1, steps[:, None]).min(1)
        series = np.cumsum(np.minimum.accumulate(earliest[::-1])[::-1] == steps)
        by_step = {i: series for i, x in enumerate(node.args[:-1]) if x.shape}
        shared = [i for i in range(len(node.args)) if i not in by_step]
        return [Link(np.append(0, series)[:, None], by_step, int(series[-1]) + 1), link_to_all(*shared)]

    def coefficients(self, node: Node, args: list[Node], linear: Sequence[int]) -> Node:
        """Each column of coefficients is a series of its own, and their steps are interleaved."""
        steps, width, count = node.shape[0] - 1, node.shape[1], args[0].shape[-1]

        def in_each_column(flat: Array) -> Array:
            row, state = np.divmod(flat[..., None], width)
            return np.where(row > 0, (row - 1) * count + np.arange(count) + 1, 0) * width + state

        each_step = np.repeat(np.arange(steps), count)
        inputs = [
            take(broadcast(x, (steps, count)), np.arange(steps * count)) if i in linear else take(x, each_step)
            for i, x in enumerate(args[:-1])
        ]
        reads = in_each_column(integers(args[-1])).swapaxes(1, 2).reshape(steps * count, -1)
        return take(scan(node.attr, inputs, as_node(reads)), in_each_column(positions(node.shape)))

    def spell(self, node: Node, texts: list[str]) -> str:
        return f"recurrence({', '.join(sorted(node.unknowns))})"


def _step_by_step(node: Node, *inputs: Array) -> Array:
    """With each NumPy call serving all the points."""
    reads, count = integers(node.args[-1]), max((x.shape[-1] for x in inputs), default=1)
    result = np.zeros((*node.shape, count))
    flat, states = result.reshape(-1, count), node.attr.states
    work = [(x, *record_of(x).step(x)) for x in walk(states, lambda x: not x.settled) if x.args and not x.settled]
    leaves = [*states, *(arg for _, _, args in work for arg in args)]
    values = {x: x.value for x in leaves if x.settled}
    values |= {input_at(i): x for i, x in enumerate(inputs) if x.ndim == 1}
    by_step = [(input_at(i), x) for i, x in enumerate(inputs) if x.ndim > 1]
    earlier = [read_at(column) for column in range(reads.shape[1])]
    for t, places in enumerate(reads.tolist()):
        for leaf, x in by_step:
            values[leaf] = x[t]
        for leaf, place in zip(earlier, places, strict=True):
            values[leaf] = flat[place]
        for inner, compute, args in work:
            values[inner] = compute(*[values[arg] for arg in args])
        for k, state in enumerate(states):
            result[t + 1, k] = values[state]
    return result
