"""`x[condition]`: the elements where a condition on the data holds."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bayesc.errors import SpecError
from bayesc.expr import ops
from bayesc.model.graph import Axis
from bayesc.model.levels import match_plain_axes, with_levels
from bayesc.model.values import Cells, Item, Value, describe, joined, shape_of
from bayesc.syntax import Tree

if TYPE_CHECKING:
    from bayesc.model.expressions.evaluator import Evaluator


def masked(scope: Evaluator, base: Item, mask: Value, tree: Tree) -> Item:
    name, condition = tree.args
    inputs = scope.inputs
    if not mask.node.settled:
        fix = f"write where({condition.text}, {name.text}, 0), or multiply by the condition"
        raise SpecError(f"a mask must be known from the data, which {condition.text} is not", condition.span, fix)
    if shape_of(mask.axes) != shape_of(base.axes)[: len(mask.axes)]:
        cause = f"{name.text} has {describe(base.axes)}, but its mask has {describe(mask.axes)}"
        raise SpecError(cause, condition.span, f"to index by 0 and 1, write {name.text}[1 * ({condition.text})]")
    shared = joined(base.axes[: len(mask.axes)], mask.axes, (name, condition))
    match_plain_axes(inputs, mask, mask.axes, shared, condition)
    if shared[0].labels and not base.axes[0].labels:
        match_plain_axes(inputs, scope.numbers(base, name), base.axes[: len(shared)], shared, name)
    if isinstance(base, Cells) and base.column is not None and not base.column.numeric:
        value = inputs.labels(base)
    else:
        value = scope.numbers(base, name) if isinstance(base, Cells) else base
    if value.axes[0].rows:
        inputs.reduce(value.node)
        inputs.reduce(mask.node)
    keep = mask.node.value != 0
    if len(mask.axes) > 1:
        inputs.refuse_gaps([mask.node, value.node])
        node = ops.subscript(scope.numbers(base, name).node, keep)
        return Value(node, (Axis(node.shape[0]), *value.axes[len(mask.axes) :]))
    # A row that the mask cannot judge stays if its value is missing too, and so is counted as missing.
    undecided = inputs.missing(mask.node)
    absent = None if undecided is None else inputs.missing(value.node)
    both = np.zeros_like(keep) if undecided is None or absent is None or absent.ndim > 1 else undecided & absent
    if inputs.has_gaps:
        inputs.refuse_gaps([inputs.select(mask.node, np.flatnonzero(~both))])
    rows = np.flatnonzero(keep | both)
    axes = (replace(with_levels(value.axes[0], rows), by=()), *value.axes[1:])
    if isinstance(base, Cells) and base.column is not None:
        return Cells(base.name, base.column.select(rows), axes)
    return value._replace(node=inputs.select(value.node, rows), axes=axes)
