"""The rows that a statement uses: those that meet its condition, and its nodes on just those rows."""

import math

import numpy as np

from bayesc.errors import DataError, SpecError
from bayesc.expr import Array, Node, ops
from bayesc.model.expressions.comparisons import condition
from bayesc.model.expressions.evaluator import Evaluator
from bayesc.model.expressions.gaps import without_unused_gaps
from bayesc.model.graph import Observation
from bayesc.model.inputs import Inputs
from bayesc.model.levels import match_by_position
from bayesc.model.spec.declared import Variable
from bayesc.model.values import Axes, Cells, Item, describe, joined, shape_of
from bayesc.syntax import Statement


def rows_meeting(facts: Evaluator, statement: Statement, axes: Axes, absent: Array | None = None) -> Array | None:
    """Where the statement's condition holds; None in a model without data. It may be unknown in an `absent` row."""
    tree, inputs = statement.condition, facts.inputs
    if tree is None or inputs.symbolic:
        return None
    item = facts.item(tree)
    value = facts.numbers(item, tree)
    if value.axes and shape_of(value.axes) != shape_of(axes)[: len(value.axes)]:
        cause = f"{statement.name} has {describe(axes)}, but its condition has {describe(value.axes)}"
        raise SpecError(cause, tree.span, "give the condition one value for each row")
    if value.axes and axes[0].columns:
        match_by_position(inputs, value, 0, joined(axes[:1], value.axes[:1], (statement.target, tree))[0], tree)
    node, undecided = value.node, inputs.missing(value.node)
    if undecided is not None and absent is not None and absent.ndim == undecided.ndim == 1:
        node = inputs.select(node, np.flatnonzero(~absent))
    inputs.refuse_gaps([node])
    condition(facts, value._replace(node=node), tree)
    holds = value.node.value != 0
    if undecided is not None and statement.name in tree.names():
        holds = holds | undecided  # so that it is counted as missing
    return holds.reshape(holds.shape + (1,) * (len(axes) - holds.ndim))


def unused_codes(facts: Evaluator, variable: Variable, data: Item) -> set[str]:
    """The values of an outcome that its own conditions rule out, as `if y < 9` does a code for no answer."""
    statements = variable.statements
    tested = (any(tree.value == variable.name for tree in one.condition.walk()) for one in statements if one.condition)
    if not (all(one.condition for one in statements) and any(tested) and len(data.axes) == 1):
        return set()
    column = facts.inputs.as_cells(data, statements[0].body).column
    assert column is not None
    (codes, labels), used = column.labels(), np.zeros(column.shape, bool)
    for statement in statements:
        used |= rows_meeting(facts, statement, data.axes, codes < 0)
    return set(labels) - {labels[code] for code in np.unique(codes[used & (codes >= 0)]).tolist()}


def kept(inputs: Inputs, nodes: list[Node], ranks: list[int], keep: Array) -> tuple[list[Node], Array]:
    """The nodes where `keep` holds, and those rows. The elements of a matrix become rows if some rows are ragged."""
    memo: dict[Node, Node] = {}
    pairs = list(zip(nodes, ranks, strict=True))
    if not keep.ndim:
        return [ops.data("", np.zeros(0)), *nodes[1:]], np.zeros(0, np.intp)
    by_row = keep.reshape(len(keep), -1)
    if keep.ndim == 1 or (by_row.all(axis=1) == by_row.any(axis=1)).all():
        rows = np.flatnonzero(by_row[:, 0])
        runs = [node.ndim - rank == keep.ndim and node.shape[0] == len(keep) for node, rank in pairs]
        return [inputs.select(node, rows, memo) if run else node for node, run in zip(nodes, runs, strict=True)], rows
    rows, cut = np.flatnonzero(keep), []
    for node, rank in pairs:
        if node.ndim > rank:
            node = ops.subscript(ops.broadcast(node, keep.shape + node.shape[node.ndim - rank :]), keep)
            node = without_unused_gaps(inputs, node)
            inputs.refuse_gaps([node])
        cut.append(ops.data("", node.value) if node.settled and node.shape else node)
    return cut, rows


def refuse_overlap(made: list[Observation], data: Item) -> None:
    """Of the statements of one variable."""
    owner = np.full(math.prod(shape_of(data.axes)), -1)
    for position, found in enumerate(made):
        rows = np.arange(len(owner)) if found.rows is None else found.rows
        if (taken := owner[rows] >= 0).any():
            row = int(rows[np.argmax(taken)])
            where = data.column.place(row) if isinstance(data, Cells) and data.column else f"row {row}, from 0"
            raise DataError(
                f"{where}: it meets two conditions of {found.name}, here and on line {made[owner[row]].span.line}",
                found.span,
                "write conditions that no row meets twice",
            )
        owner[rows] = position
