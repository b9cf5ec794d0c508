"""Statements declared over columns: their levels, and how what has a value for each row gets one for each level."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from bayesc.data import Column
from bayesc.data.meeting import unaliased
from bayesc.errors import DataError, SpecError
from bayesc.expr import Array, Node
from bayesc.model.expressions import indexing
from bayesc.model.graph import Axis
from bayesc.model.inputs import Absent, Grouping
from bayesc.model.levels import Levels, on_levels, positions_of
from bayesc.model.rows import row_leaves
from bayesc.model.values import Cells, Value, is_keyed
from bayesc.syntax import Statement, Tree, name_at

if TYPE_CHECKING:
    from bayesc.model.expressions.evaluator import Evaluator


def grouping(scope: Evaluator, statement: Statement) -> Grouping:
    inputs, trees = scope.inputs, statement.groups
    whole = inputs.grouping([group_column(scope, tree) for tree in trees], trees)
    return inputs.narrowed(whole) if statement.name in inputs.program.own_levels_only else whole


def group_column(scope: Evaluator, tree: Tree) -> Cells:
    """Declared levels serve where no data give the column."""
    try:
        return scope.inputs.as_cells(scope.item(tree), tree)
    except Absent:
        if (reading := scope.inputs.declared.get(tree.value)) is None:
            raise
        column = Column.of(tree.value, list(reading.levels or ())).under(reading)
        return Cells(tree.value, column, (Axis(column.shape[0], rows=True),))


def by_group(scope: Evaluator, value: Value, tree: Tree) -> Value:
    """What has a value for each row, or for each level of other columns, with one for each of the scope's groups."""
    assert scope.group is not None
    (axis, index), inputs = scope.group, scope.inputs
    if not value.axes or value.axes[0].labels is axis.labels or not is_keyed(value.axes[0]):
        return value
    if columns := value.axes[0].columns:
        if not (value.axes[0].by or set(columns) <= set(axis.columns)):
            return value
        names = [name_at(column, tree.span) for column in columns]
        if value.axes[0].by:
            own = {unaliased(name): name_at(name, tree.span) for name in axis.columns}
            names = [own.get(name, by) for name, by in zip(columns, value.axes[0].by, strict=True)]
        value = scope.numbers(indexing.by_columns(scope, value, tree, names), tree)
    axes = on_levels(inputs, value, axis, tree)
    if axes[0] is axis or axes[0].length != index.node.size:
        return value._replace(axes=axes)
    codes = index.node.value.ravel()
    lacking = inputs.sources[index.node].gaps if index.node in inputs.sources else None
    rows = np.arange(len(codes)) if lacking is None else np.flatnonzero(~lacking)
    if (gaps := inputs.missing(value.node)) is not None:  # any other row of its group gives the value
        unknown = gaps.reshape(len(codes), -1)[rows].any(axis=1)
        rows = rows[~(unknown & np.isin(codes[rows], codes[rows[~unknown]]))]
    first = np.full(axis.length, -1)
    first[codes[rows][::-1]] = rows[::-1]
    leaves = row_leaves(value.node)
    for leaf in leaves:
        if leaf is not index.node and len(rows) > np.count_nonzero(first >= 0):
            _check_constant(scope, leaf, rows, first[codes[rows]], tree)
    memo = {leaf: _for_every_level(scope, leaf, int(np.argmin(first)), tree) for leaf in leaves if first.min() < 0}
    return value._replace(node=inputs.select(value.node, first, memo), axes=(axis, *value.axes[1:]))


def _for_every_level(scope: Evaluator, leaf: Node, rowless: int, tree: Tree) -> Node:
    """Of a level that no row has, only the label is known."""
    assert scope.group is not None
    (axis, index), inputs = scope.group, scope.inputs
    labels, groups = axis.labels or (), " and ".join(axis.columns)
    if leaf is index.node:
        return inputs.leaf(leaf.attr, np.arange(axis.length), None)
    codes, indexed = inputs.looked_up.get(leaf, (None, axis))
    if codes is index.node and (positions := positions_of(indexed, labels, by_number=True)).min() >= 0:
        return inputs.leaf(leaf.attr, positions, None)
    key = labels.column if isinstance(labels, Levels) else None
    if key is not None and key.numeric and leaf is inputs.numbers(Cells(groups, key), tree).node:
        return inputs.leaf(leaf.attr, Column.of(groups, list(labels)).numbers(), None)
    raise DataError(
        f"{tree.text} needs a value for each {groups}, but no row has the {groups} {labels[rowless]}",
        tree.span,
        f"add a row for {labels[rowless]}, with its outcome left empty, or do without that level",
    )


def _check_constant(scope: Evaluator, leaf: Node, rows: Array, firsts: Array, tree: Tree) -> None:
    assert scope.group is not None
    axis, index = scope.group
    groups = " and ".join(axis.columns)
    if not leaf.settled:
        raise SpecError(f"{tree.text} varies by row, but must be the same within each {groups}", tree.span)
    if scope.inputs.has_gaps:
        scope.inputs.refuse_gaps([scope.inputs.select(leaf, rows)])
    differs = (leaf.value[rows] != leaf.value[firsts]).reshape(len(rows), -1).any(axis=1)
    if differs.any():
        row = int(rows[np.argmax(differs)])
        where = scope.inputs.place(leaf, row * leaf.value[0].size) or tree.text
        level = axis.label(index.node.value[row])
        raise DataError(
            f"{where}: it differs from an earlier row of {level}, but must be constant within each {groups}",
            tree.span,
            "correct the data, or move the term to the distribution of the outcome",
        )
