"""The levels of a column, and the one rule by which a plain vector may be matched to them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bayesc.data import Column, Reading, label_of
from bayesc.data.dates import date_of, may_be_date
from bayesc.errors import DataError, SpecError, listed
from bayesc.expr import Array, Node
from bayesc.model.graph import Axis
from bayesc.model.rows import row_leaves
from bayesc.model.values import Axes, Value, joined
from bayesc.syntax import Tree, quoted

if TYPE_CHECKING:
    from bayesc.model.inputs import Inputs

_MOST_SHOWN = 6


class Levels(list[str]):
    """Labels that know whose they are. Unless they are `ordered`, their order is one for printing and means nothing."""

    def __init__(self, labels: Iterable[str], name: str, ordered: bool, column: Column | None = None) -> None:
        super().__init__(labels)
        self.name, self.ordered, self.column = name, ordered, column


def is_ordered(labels: Sequence[str] | None) -> bool:
    return isinstance(labels, Levels) and labels.ordered


def with_levels(axis: Axis, kept: Array) -> Axis:
    """The axis with just these positions. Their labels still know whose they are."""
    labels = axis.labels and [axis.labels[position] for position in kept.tolist()]
    if isinstance(axis.labels, Levels):
        labels = Levels(labels or (), axis.labels.name, axis.labels.ordered)
    return replace(axis, length=len(kept), labels=labels)


def declaration(name: str, labels: Sequence[str]) -> str:
    """The statement that gives a column these levels, cut short, for a message."""
    items = [
        label if _plain_number(label) == label and label[-1].isdigit() else f'"{label[:60]}"'
        for label in labels[: _MOST_SHOWN + 1]
    ]
    return f"levels {quoted(name)} = [{', '.join(items[:_MOST_SHOWN])}{', ...' * (len(items) > _MOST_SHOWN)}]"


def key_of(label: str) -> str:
    """A label as one part of a key such as `North,young`. Quotes keep its own commas apart from those between parts."""
    return '"' + label.replace('"', '""') + '"' if "," in label or label.startswith('"') else label


def match_plain_axes(inputs: Inputs, value: Value, own: Axes, axes: Axes, tree: Tree) -> None:
    """`own`, the leading axes of `value` and any padding, have been broadcast to `axes`."""
    for dimension, (mine, axis) in enumerate(zip(own, axes[len(axes) - len(own) :], strict=True)):
        if mine.length > 1:
            match_by_position(inputs, value, dimension, axis, tree)


def match_by_position(inputs: Inputs, value: Value, dimension: int, axis: Axis, tree: Tree) -> None:
    """One axis of `value` is about to stand for `axis`, which has its length. Refuses that where it would be a guess.

    Otherwise it settles the column's reading, so that the vector stays with these levels whatever rows come later.
    """
    labels, own = axis.labels, value.axes[dimension]
    if labels is None or axis.rows or own.labels is not None or inputs.symbolic:
        return
    columns = inputs.columns_behind(value.node) if own.rows and dimension % len(value.axes) == 0 else {}
    alike = _is_alike_along(value.node, dimension % len(value.axes))
    if isinstance(labels, Levels) and not (alike or axis.columns):
        _refuse_labelled_rows(inputs, columns.values(), labels, tree)
    for column in () if alike else columns.values():
        _refuse_other_index(column, labels, tree)
    if not (is_ordered(labels) or alike):
        if not _are_positions(labels):
            raise _no_order(axis, tree)
        inputs.settle_levels(labels, Reading.declared(labels))
    for name in columns:
        inputs.settle(name, Reading(per_level=True))


def _refuse_other_index(column: Column, labels: Sequence[str], tree: Tree) -> None:
    """A pandas series may name the levels itself."""
    own = list(map(label_of, column.origin.indexes.get(column.header, ())))
    if own != list(labels) and set(own) == set(labels):
        cause = (
            f"the index of {column.header} has the order {listed(own)}, and the levels that it meets {listed(labels)}"
        )
        raise DataError(cause, tree.span, "to match them by label, reindex it; by position, give it as .to_numpy()")


def _refuse_labelled_rows(inputs: Inputs, columns: Iterable[Column], levels: Levels, tree: Tree) -> None:
    """The rows of a table come in any order, so a table that may name its own categories is not read by position."""
    key, groups = levels.column, inputs.program.group_columns
    numbers = {column.header for name, column in inputs.dataset.items() if name not in groups}
    for column in (column for column in columns if not column.given.per_level):
        if key is not None and (key.origin, key.shape) == (column.origin, column.shape[:1]):
            written = key.labels().spelt()
            unsure = written != levels and (key.origin.tabular or set(written) == set(levels))
        else:
            apart = column.origin.tabular or key is None or column.origin is not key.origin
            unsure = apart and not numbers.issuperset(column.origin.headers)
        if unsure:
            raise SpecError(
                f"{tree.text} has a value for each row of {column.origin.name}, and those rows need not be in the "
                f"order of the levels of {levels.name} ({listed(levels)})",
                tree.span,
                f"to match them by label, write v[g] = {tree.text}, where the column g of that table names the levels, "
                f"and use v; to match them by position, write ({tree.text})[seq(0, {len(levels) - 1})]",
            )


def on_levels(inputs: Inputs, value: Value, levels: Axis, tree: Tree) -> Axes:
    """The axes of `value`, with `levels` for the first if it is a vector of data and not the rows of their table."""
    first, key = value.axes[0], levels.labels.column if isinstance(levels.labels, Levels) else None
    if not (first.rows and first.length == levels.length) or key is None or inputs.symbolic:
        return value.axes
    if key.shape == (first.length,) and not _stands_apart(inputs, value.node, key):
        return value.axes
    match_by_position(inputs, value, 0, levels, tree)
    return (levels, *value.axes[1:])


def _stands_apart(inputs: Inputs, node: Node, key: Column) -> bool:
    """Whether it is made of plain vectors, which only happen to be as long as the table of `key`."""
    columns = inputs.columns_behind(node).values()
    apart = [column.given.per_level or (key.origin.tabular and not column.origin.tabular) for column in columns]
    return bool(apart) and all(apart)


def contract(inputs: Inputs, left: Value, right: Value, trees: Sequence[Tree]) -> None:
    """Checks that the axes which `@` sums over, which have one length, also stand for the same things."""
    for value, dimension, axis, tree, other in (
        (left, -1, right.axes[0], trees[0], trees[1]),
        (right, 0, left.axes[-1], trees[1], trees[0]),
    ):
        own = value.axes[dimension]
        if axis.columns and own.rows and dimension % len(value.axes) == 0:
            joined(on_levels(inputs, value, axis, tree)[:1], (axis,), (tree, other))
        elif axis.labels and own.labels:
            joined((own,), (axis,), (tree, other))
        else:
            match_by_position(inputs, value, dimension, axis, tree)


def _are_positions(labels: Sequence[str]) -> bool:
    """Whether they are 1 to J, or 0 to J - 1."""
    numbers = whole_numbers(labels)
    return numbers is not None and numbers[0] in (0, 1) and numbers == list(range(numbers[0], numbers[0] + len(labels)))


def whole_numbers(labels: Sequence[str]) -> list[int] | None:
    try:
        return None if any("_" in label for label in labels) else list(map(int, labels))
    except ValueError:
        return None


def _is_alike_along(node: Node, dimension: int) -> bool:
    """Whether all its elements along an axis are the same, so that no order can change anything."""
    if node.settled:
        return bool((node.value == np.take(node.value, [0], dimension)).all())
    if node.op == "concatenate" and node.attr == dimension:
        return len(set(node.args)) == 1 and node.args[0].shape[dimension] == 1
    leaves = row_leaves(node) if dimension == 0 else [node]
    return node not in leaves and all(_is_alike_along(leaf, 0) for leaf in leaves)


def _no_order(axis: Axis, tree: Tree) -> SpecError:
    labels = axis.labels or ()
    name = labels.name if isinstance(labels, Levels) else " and ".join(axis.columns)
    cause = (
        f"{tree.text} has {axis.length} values in a row, and nothing says which is for which of the levels of {name} "
        f"({listed(labels)}): they could follow the sorted labels, the rows, or an order of your own"
    )
    if len(axis.columns) > 1:
        return SpecError(cause, tree.span, "give the values as a column of a table that has those columns too")
    return SpecError(cause, tree.span, f"declare the order that you mean, as in {declaration(name, labels)}")


def positions_of(axis: Axis, labels: Sequence[str], by_number: bool) -> Array:
    """-1 for a label that the axis lacks. The number 2 also finds `02`, if that is the only label of its value.

    A date is found however it is written.
    """
    table = np.array([axis.positions.get(label, -1) for label in labels], np.intp)
    for missed in np.flatnonzero(table < 0).tolist() if not by_number and may_be_date((axis.labels or [""])[0]) else ():
        if date := date_of(labels[missed]):
            table[missed] = axis.positions.get(date.label, -1)
    if by_number and (table < 0).any():
        plain: dict[str, int] = {}
        for label, position in axis.positions.items():
            key = ",".join(_plain_number(part) or part for part in label.split(","))
            plain[key] = -1 if key in plain else position
        table = np.where(table < 0, [plain.get(label, -1) for label in labels], table)
    return table


def _plain_number(label: str) -> str | None:
    with suppress(ValueError):
        return label_of(float({"true": "1", "false": "0"}.get(label.lower(), label)))
    return None


def refuse_respelt(known: Sequence[str], column: Column, where: str = "the fitted data") -> None:
    """Refuses a label of `column` that is not among those `known`, but differs from one only in case or spacing."""
    if column.texts is None and column.kind != "flag":
        return
    codes, labels = column.labels()
    exact = set(known)
    fresh = [(code, label) for code, label in enumerate(labels) if label not in exact]
    twins = {folded(label): label for label in known} if fresh else {}
    for code, label in fresh:
        if (twin := twins.get(folded(label))) and (codes == code).any():
            raise DataError(
                f"{column.place(int(np.argmax(codes == code)))}: {label!r} differs only in case or spacing "
                f"from {twin!r} in {where}",
                fix="spell them alike if they are one level; if they are two, name both in a `levels` statement",
            )


def folded(label: str) -> str:
    """Two labels that differ only in case or spacing are equal in this form."""
    return "".join(label.casefold().split())
