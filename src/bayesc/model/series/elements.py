"""The values of a variable by their positions among its steps, and values that are put together from parts."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from bayesc.errors import DataError, SpecError
from bayesc.expr import Array, ops
from bayesc.families.laws.stepwise import StepIndex
from bayesc.model.graph import Axis
from bayesc.model.inputs import Inputs
from bayesc.model.rows import row_leaves
from bayesc.model.series.steps import Steps
from bayesc.model.values import Cells, Item, Value, describe, shape_of
from bayesc.syntax import Tree, quoted


class Whole:
    """Held as one node over all the steps. It has no value at those that are `absent`."""

    def __init__(self, steps: Steps, value: Value, absent: Array | None = None) -> None:
        self.steps, self.value, self.absent = steps, value, absent

    def at(self, inputs: Inputs, positions: Array, tree: Tree, index: StepIndex | None = None) -> Value:
        if self.absent is not None and (lacking := self.absent[positions]).any():
            name, step = tree.text, self.steps.spoken(int(positions[np.argmax(lacking)]))
            cause = f"{name} is needed at {step}, where it is missing and has no distribution"
            raise DataError(cause, tree.span, f"fill it in, or give {quoted(name)}[first] a distribution")
        return rows_of(inputs, self.value, positions, index)


class Pieces:
    """Held as several nodes, which come in one after another. `earlier` gives any step that none of them holds."""

    def __init__(self, steps: Steps, earlier: Callable[[Array, Tree], Value]) -> None:
        self.steps, self._earlier = steps, earlier
        self._values: list[Value] = []
        self._owners, self._places = np.full(steps.length, -1), np.zeros(steps.length, np.intp)

    def add(self, positions: Array, value: Value) -> None:
        self._owners[positions], self._places[positions] = len(self._values), np.arange(len(positions))
        self._values.append(value)

    def at(self, inputs: Inputs, positions: Array, tree: Tree, index: StepIndex | None = None) -> Value:
        owners, parts = self._owners[positions], []
        for owner in np.unique(owners).tolist():
            places = np.flatnonzero(owners == owner)
            if owner < 0:
                parts.append((places, self._earlier(positions[places], tree)))
            else:
                parts.append((places, rows_of(inputs, self._values[owner], self._places[positions[places]])))
        if len(parts) <= 2:
            return assembled(inputs, Axis(len(positions), rows=True), parts)
        stacked = parts[-1][1]._replace(node=ops.concatenate([value.node for _, value in parts]))
        return rows_of(inputs, stacked, np.argsort(np.concatenate([places for places, _ in parts])))


Elements: TypeAlias = Whole | Pieces


def selected(inputs: Inputs, item: Item, rows: Array) -> Item:
    if isinstance(item, Value):
        return rows_of(inputs, item, rows)
    assert item.column is not None
    column = item.column if _is_every_row(rows, item.axes[0].length) else item.column.select(rows)
    return Cells(item.name, column, (Axis(len(rows), rows=True), *item.axes[1:]))


def rows_of(inputs: Inputs, value: Value, rows: Array, index: StepIndex | None = None) -> Value:
    axes = (Axis(len(rows), rows=True), *value.axes[1:])
    if _is_every_row(rows, value.node.shape[0]):
        return value._replace(axes=axes)
    named = {}  # so that a formula can tell a lag from the series itself
    for leaf in row_leaves(value.node) if index else ():
        if index and leaf.op == "unknown":
            named[leaf] = index.of(leaf, rows)
        elif index and index.offset and leaf.op == "data" and leaf.attr and inputs.missing(leaf) is None:
            named[leaf] = ops.data(f"{leaf.attr}[{index}]", leaf.value[rows])
    return value._replace(node=inputs.select(value.node, rows, named), axes=axes)


def _is_every_row(rows: Array, count: int) -> bool:
    return len(rows) == count and bool((rows == np.arange(count)).all())


def assembled(
    inputs: Inputs,
    axis: Axis,
    parts: Sequence[tuple[Array, Value]],
    rest: Value | None = None,
    tree: Tree | None = None,
) -> Value:
    """One value along `axis`, from its values at some positions, and from `rest` at the others."""
    parts = [(positions, value) for positions, value in parts if len(positions)]
    inner = max((value.axes[1:] for _, value in parts), key=len)
    node = rest.node if rest else None
    for positions, value in parts:
        if value.axes[1:] and shape_of(value.axes[1:]) != shape_of(inner):
            cause = f"a series has {describe(value.axes[1:])} at one step, and {describe(inner)} at another"
            raise SpecError(cause, tree.span if tree else None, "give its first and its later steps the same size")
        own = ops.reshape(value.node, value.node.shape + (1,) * (len(inner) + 1 - value.node.ndim))
        own = ops.broadcast(own, (len(positions), *shape_of(inner)))
        if len(positions) < axis.length:
            flags = np.zeros(axis.length, np.int8)
            flags[positions] = 1
            own = inputs.select(own, np.maximum(np.cumsum(flags, dtype=np.intp) - 1, 0))
            own = own if node is None else ops.where(ops.data("", flags.reshape(-1, *(1,) * len(inner))), own, node)
        node = own
    assert node is not None
    levels = next((value.levels for _, value in parts if value.levels), None)
    return Value(node, (axis, *inner), all(value.condition for _, value in parts) and not rest, levels)
