"""What `by=` divides a value into, and how a result for each level meets rows or finer levels."""

from __future__ import annotations

import csv
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayesc.data.meeting import unaliased
from bayesc.errors import SpecError
from bayesc.expr import Array, Node, ops
from bayesc.model.expressions import indexing
from bayesc.model.graph import Axis
from bayesc.model.inputs import Absent, Grouping
from bayesc.model.levels import key_of
from bayesc.model.spec.signatures import grouping_trees
from bayesc.model.values import Value, describe, shape_of
from bayesc.syntax import Tree, name_at, quoted

if TYPE_CHECKING:
    from bayesc.model.expressions.evaluator import Evaluator


class Division(NamedTuple):
    value: Value
    axis: Axis  # of the groups
    codes: Array  # the group of each position on the value's first axis


def divided(scope: Evaluator, call: Tree, value: Value) -> Division:
    trees, operand, inputs = grouping_trees(call), call.args[0], scope.inputs
    names = _names(call, trees)
    if value.axes and value.axes[0].columns:
        if set(names) <= set(map(unaliased, value.axes[0].columns)):
            return _of_levels(scope, value, trees, names)
        if not value.axes[0].by:
            columns = ", ".join(map(quoted, value.axes[0].columns))
            raise SpecError(
                f"{operand.text} has {describe(value.axes[:1])}, and is not declared over {' and '.join(names)}",
                operand.span,
                f"declare it over that column too, or index it as x[{columns}] to count each row",
            )
        value = on_rows(scope, value, operand)
    axis, index = _grouping(scope, trees, names)
    if not value.axes:
        value = Value(ops.broadcast(value.node, index.node.shape), index.axes)
    if shape_of(value.axes[:1]) != index.node.shape:
        cause = f"{operand.text} has {describe(value.axes)}, but {' and '.join(names)} has {describe(index.axes)}"
        raise SpecError(cause, call.span, "give one label for each row")
    inputs.refuse_gaps([index.node])
    inputs.reduce(index.node)
    inputs.reduce(value.node)
    return Division(value, axis, index.node.value)


def _names(call: Tree, trees: Sequence[Tree]) -> tuple[str, ...]:
    written = next((tree for tree in trees if tree.kind in ("string", "number", "numbers")), None)
    if written or not trees:
        column = quoted(written.value) if written and written.kind == "string" else "g"
        raise SpecError("by= takes a column, or a list of columns", call.span, f"write by={column}, with no quotes")
    names = tuple(unaliased(tree.value) if tree.kind == "name" else tree.text for tree in trees)
    if len(set(names)) < len(names):
        raise SpecError(f"{call.text} is grouped by one column twice", call.span, "name it once")
    return names


def _grouping(scope: Evaluator, trees: Sequence[Tree], names: tuple[str, ...]) -> Grouping:
    columns = [scope.inputs.as_cells(scope.item(tree), tree) for tree in trees]
    named = [name_at(name, tree.span) for name, tree in zip(names, trees, strict=True)]
    axis, index = scope.inputs.grouping(columns, named)
    return Grouping(replace(axis, columns=names, by=tuple(trees)), index)


def _of_levels(scope: Evaluator, value: Value, trees: Sequence[Tree], names: tuple[str, ...]) -> Division:
    """Each level counts once. The groups are in their column's own order, where the data give it."""
    keys = _keys(value.axes[0], names)
    axis = Axis(len(set(keys)), list(dict.fromkeys(keys)), names, by=tuple(trees))
    with suppress(Absent):
        usual = _grouping(scope, trees, names).axis
        axis = usual if usual.positions.keys() >= set(keys) else axis
    return Division(value, axis, np.array([axis.positions[key] for key in keys]))


def _keys(fine: Axis, names: Sequence[str]) -> list[str]:
    """For each level over several columns, its label over just some of them."""
    labels = fine.labels or ()
    if len(fine.columns) == 1:
        return list(labels)
    places = [list(map(unaliased, fine.columns)).index(name) for name in names]
    rows = [[parts[place] for place in places] for parts in csv.reader(labels)]
    return [",".join(map(key_of, parts)) if len(names) > 1 else parts[0] for parts in rows]


def cell_codes(division: Division) -> Array:
    """A group for each element: every column of a matrix has its own."""
    shape = division.value.node.shape[1:]
    if not shape:
        return division.codes
    within = ops.positions(shape)
    return (division.codes.astype(np.intp)[:, None] * within.size + within.ravel()).ravel()


def as_data(call: Tree, node: Node) -> Node:
    """What is computed from data alone shows in a formula as it was written."""
    return ops.data(call.text, node.value) if node.settled else node


def spread(scope: Evaluator, values: Sequence[Value], trees: Sequence[Tree], ranks: Sequence[int]) -> list[Value]:
    """Values that meet, where some have one for each level of a `by=`: each row or finer level gets its group's."""
    shaped = [value for value, rank in zip(values, ranks, strict=True) if len(value.axes) > rank]
    grouped = [value.axes[0] for value in shaped if value.axes[0].columns]
    if not grouped:
        return list(values)
    finest = max(grouped, key=lambda axis: (len(axis.columns), not axis.by))
    rows = next((value for value in shaped if value.axes[0].rows), None)
    to_rows = rows is not None or any(not set(axis.columns) <= set(finest.columns) for axis in grouped)

    def moved(value: Value, tree: Tree, rank: int) -> Value:
        if not (len(value.axes) > rank and value.axes[0].by):
            return value
        if to_rows:
            return on_rows(scope, value, tree, rows)
        own = value.axes[0]
        if own == finest or (own.columns == finest.columns and not own.positions.keys() >= finest.positions.keys()):
            return value
        keys = _keys(finest, own.columns)
        if lacking := next((key for key in keys if key not in own.positions), None):
            raise SpecError(f"{tree.text} has no level {lacking}", tree.span, "give that level a row")
        at = ops.positions(value.node.shape)[[own.positions[key] for key in keys]]
        return value._replace(node=ops.take(value.node, at), axes=(finest, *value.axes[1:]))

    return list(map(moved, values, trees, ranks))


def on_rows(scope: Evaluator, value: Value, tree: Tree, beside: Value | None = None) -> Value:
    """Each row's own group's value. The rows are those of `beside`, where several tables have the column."""
    inputs = scope.inputs
    source = inputs.source_of(beside.node) if beside else None

    def column(by: Tree) -> Tree:
        if by.kind != "name":
            return by
        plain = unaliased(by.value)
        own = (name for name, one in inputs.dataset.items() if source and one.origin is source.column.origin)
        return name_at(next((name for name in own if unaliased(name) == plain), plain), by.span)

    return scope.numbers(indexing.by_columns(scope, value, tree, list(map(column, value.axes[0].by))), tree)
