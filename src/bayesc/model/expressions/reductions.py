"""Reductions for each level of a column, and along one axis of a matrix."""

import numpy as np

from bayesc.errors import SpecError
from bayesc.expr import Array, Node, ops
from bayesc.model.expressions import gaps
from bayesc.model.expressions.evaluator import Evaluator
from bayesc.model.expressions.levelwise import Division, as_data, cell_codes, divided
from bayesc.model.functions import counted, reduced, refuse_too_few
from bayesc.model.levels import with_levels
from bayesc.model.values import Value, describe, shape_of
from bayesc.numerics.grouping import groups_by_size, tally
from bayesc.syntax import Tree


def by_level(scope: Evaluator, tree: Tree) -> Value:
    name, inputs = tree.value, scope.inputs
    division = divided(scope, tree, counted(scope, tree, scope.item(tree.args[0])))
    if name in ("mean", "sd"):
        division = _skipping_gaps(scope, division)
    if name == "len":
        counts = np.bincount(division.codes, minlength=division.axis.length)
        scope.reductions[tree] = Value(ops.data(tree.text, counts.astype(float)), (division.axis,))
        return scope.reductions[tree]
    inputs.refuse_gaps([division.value.node])
    if name != "sum":
        division = _without_empty_groups(division)
    x, axes = division.value.node, (division.axis, *division.value.axes[1:])
    if name == "sd" and x.unknowns and (counts := np.bincount(division.codes)).min() < 2:
        alone = division.axis.label(int(counts.argmin()))
        raise SpecError(f"{tree.text} is undefined for {alone}, which has one value", tree.span, "group more widely")
    node = _by_codes(name, x, cell_codes(division).reshape(x.shape), shape_of(axes))
    scope.reductions[tree] = Value(as_data(tree, node), axes)
    return scope.reductions[tree]


def _by_codes(name: str, x: Node, codes: Array, shape: tuple[int, ...]) -> Node:
    index = ops.data("", codes)
    if name == "sum":
        return ops.segment_sum(x, index, shape)
    if name in ("mean", "sd"):
        counts = np.bincount(codes.ravel()).reshape(shape).astype(float)
        mean = _quotient(ops.segment_sum(x, index, shape), counts)
        if name == "mean":
            return mean
        return ops.sqrt(_quotient(ops.segment_sum((x - ops.take(mean, index)) ** 2, index, shape), counts - 1))
    groups, rows = zip(*groups_by_size(codes.ravel()), strict=True)
    return ops.assembled([ops.reduce(name, ops.take(x, matrix), 1) for matrix in rows], list(groups), shape)


def _quotient(total: Node, counts: Array) -> Node:
    """Data are divided as written, so that the mean of equal values is that value."""
    return ops.div(total, counts) if total.settled else total / ops.as_node(counts)


def _skipping_gaps(scope: Evaluator, division: Division) -> Division:
    inputs, value = scope.inputs, division.value
    x = gaps.as_given(inputs, value.node)
    rows = gaps.known_rows(inputs, x) if inputs.has_gaps and x.ndim == 1 else None
    if rows is None:
        return division
    return division._replace(value=value._replace(node=inputs.select(x, rows)), codes=division.codes[rows])


def _without_empty_groups(division: Division) -> Division:
    """A level with no row has no mean or extreme, which is a fault only where something asks for it."""
    codes, present = tally(division.codes)
    if len(present) == division.axis.length:
        return division
    return Division(division.value, with_levels(division.axis, present), codes)


def along_axis(scope: Evaluator, tree: Tree) -> Value:
    name, operand, written = tree.value, tree.args[0], tree.keywords["axis"]
    value = scope.value(operand)
    x, axes = value.node, value.axes
    if written.kind != "number" or written.value not in range(-len(axes), len(axes)):
        fix = "write axis=0 to run down each column, or axis=1 along each row" if len(axes) > 1 else "drop axis="
        raise SpecError(f"{operand.text} has {describe(axes)}, so it has no axis {written.text}", written.span, fix)
    axis = int(written.value) % len(axes)
    refuse_too_few(tree, axes[axis].length, axes)
    node, rest = reduced(name, x, (axis,)), axes[:axis] + axes[axis + 1 :]
    if axes[axis].rows:
        scope.inputs.reduce(x)
    if axis == 0:
        scope.reductions[tree] = Value(node, rest)
    return Value(node, rest)
