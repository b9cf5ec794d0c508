"""Makes a series that is computed from a latent one the unknown in its place, so that a block's rows stay sparse.

Under `level[t] = level[t - 1] + slope[t]`, a level holds every slope before it. A slope holds only two levels.
"""

from collections.abc import Callable, Sequence, Set
from typing import NamedTuple

import numpy as np

from bayesc.conjugacy.separate import Piece
from bayesc.expr import Array, Node, gather, ops, substitute, substitute_all
from bayesc.expr.operations.scan import read_at
from bayesc.expr.shapes import integers
from bayesc.expr.sparse import sparse_affine
from bayesc.plan.gaussian.dense import Block


class _Exchange(NamedTuple):
    old: Node  # a variable
    new: Node  # of the same shape, with the series' steps in place of the elements that drove them
    images: dict[Node, Node]  # of the old variable and of the scan
    log_jacobian: Node


def in_states(
    variables: Sequence[Node],
    scans: Sequence[Node],
    pieces: Sequence[Piece],
    counts: Set[str],
    integrate: Callable[[list[Node], list[Piece]], Block | None],
) -> Block | None:
    """Each scan comes after those that it reads. `counts` names the unknowns that take only integer values."""
    variables, functions, jacobians = list(variables), [piece.function for piece in pieces], []
    images = {node: node for node in (*variables, *scans)}
    for scan in scans:
        if exchange := _exchanged(images[scan], variables, counts):
            variables[variables.index(exchange.old)] = exchange.new
            functions = substitute_all(functions, exchange.images)
            images = dict(zip(images, substitute_all(list(images.values()), exchange.images), strict=True))
            jacobians.append(exchange.log_jacobian)
    block = integrate(variables, [piece._replace(function=x) for piece, x in zip(pieces, functions, strict=True)])
    if block is None or not jacobians:
        return block
    solved = {x: block.definitions[x.attr] for x in variables if x.attr in block.definitions}
    found = {node: image for node, written in images.items() if (image := substitute(written, solved)) is not node}
    return block._replace(
        log_masses=[*block.log_masses, *jacobians],
        definitions={node.attr: image for node, image in found.items() if node.op == "unknown"},
        recurrences={node: image for node, image in found.items() if node.op == "scan"},
    )


def without_past(scan: Node) -> Node:
    """Affine in the same unknowns as the scan, but with no dense matrix of coefficients."""
    steps, width = scan.shape[0] - 1, scan.shape[1]
    step = ops.mul(ops.add(*scan.args[:width]), *scan.args[width:-1])
    return ops.take(ops.broadcast(step, (steps,)), (ops.positions(scan.shape) // width - 1).clip(0))


def _exchanged(scan: Node, variables: Sequence[Node], counts: Set[str]) -> _Exchange | None:
    """None unless each step but those that start the series adds an element of its own of one variable."""
    if scan.op != "scan" or scan.shape[1] != 1:
        return None
    steps, reads = scan.shape[0] - 1, _lags(scan)
    added = ops.broadcast(scan.args[0], (steps,))
    for x in sorted((x for x in variables if x.attr in added.unknowns), key=lambda x: -x.size):
        form = sparse_affine(added, [x])
        if form is None or len(form.terms) != 1:
            continue
        driven, elements, scale, values = form.terms[0]
        is_one_to_one = np.bincount(driven).max() == np.bincount(elements).max() == 1
        if not is_one_to_one or np.delete(reads, driven, 0).any() or not values.settled or scale.unknowns & counts:
            continue
        new, rest = ops.unknown(f"{x.attr}.states", x.shape), form.offset
        element_at = np.full(steps + 1, -1)  # by the rows of the scan, whose first is of zeros
        element_at[driven + 1] = elements

        def at(rows: Array, new: Node = new, rest: Node = rest, element_at: Array = element_at) -> Node:
            own, starts = element_at[rows], (element_at[rows] < 0) & (rows > 0)
            start = _at(rest, (rows - 1).clip(0)) * (1.0 * starts) if starts.any() else ops.ZERO
            return ops.take(new, own.clip(0)) * (1.0 * (own >= 0)) + start

        step_of, gain = np.zeros(x.size, np.intp), np.zeros(x.size)
        step_of[elements], gain[elements] = driven, 1 / values.value
        past = [_at(weight, step_of) * at(rows[step_of]) for weight, rows in zip(scan.args[1:-1], reads.T, strict=True)]
        flat = ops.reshape(new, (x.size,))
        old = (flat - _at(rest, step_of) - ops.add(*past)) * gain / scale + flat * (1.0 * (gain == 0))
        log_jacobian = -len(driven) * ops.log(ops.abs(scale)) - float(np.log(np.abs(values.value)).sum())
        return _Exchange(x, new, {x: ops.reshape(old, x.shape), scan: at(ops.positions(scan.shape))}, log_jacobian)
    return None


def _lags(scan: Node) -> Array:
    """For each step, the row that each of its coefficients multiplies."""
    table, (state,) = integers(scan.args[-1]), scan.attr.states
    return table[:, [k for k in range(table.shape[1]) if read_at(k).attr in state.unknowns]]


def _at(by_step: Node, steps: Array) -> Node:
    return gather(by_step, steps) if by_step.shape else by_step
