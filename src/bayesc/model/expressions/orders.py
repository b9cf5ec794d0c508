"""`rank`, `cumsum` and `sort`."""

import numpy as np

from bayesc.errors import SpecError
from bayesc.expr import ops
from bayesc.expr.operations import orders
from bayesc.model.expressions.evaluator import Evaluator
from bayesc.model.expressions.levelwise import as_data, cell_codes, divided
from bayesc.model.graph import Axis
from bayesc.model.levels import Levels, declaration, is_ordered
from bayesc.model.spec.signatures import grouping_trees
from bayesc.model.values import Cells, Item, Value, describe
from bayesc.numerics.grouping import groups_by_size
from bayesc.syntax import Tree


def ordered(scope: Evaluator, tree: Tree) -> Item:
    name, operand, inputs = tree.value, tree.args[0], scope.inputs
    item = scope.item(operand)
    has_order = isinstance(item, Cells) and item.column and (item.column.given.ordered or item.column.kind == "date")
    by_labels = name != "cumsum" and isinstance(item, Cells) and has_order and not (item.column and item.column.numeric)
    value = inputs.labels(item) if by_labels and isinstance(item, Cells) else scope.numbers(item, operand)
    if inputs.symbolic and not (value.node.settled or value.node.unknowns):
        raise inputs.needs_data(tree)
    if len(value.axes) != 1:
        raise SpecError(f"{name} needs a vector, and {operand.text} has {describe(value.axes)}", tree.span)
    inputs.refuse_gaps([value.node])
    if name == "cumsum":
        _check_order(scope, value.axes[0], tree)
    if value.axes[0].rows:
        inputs.reduce(value.node)
    function = getattr(orders, name)
    if "by" in tree.keywords:
        division = divided(scope, tree, value)
        value, rows = division.value, [matrix for _, matrix in groups_by_size(cell_codes(division))]
        node = ops.assembled([function(ops.take(value.node, matrix)) for matrix in rows], rows, value.node.shape)
    else:
        node = function(value.node)
    if name != "sort":
        return Value(as_data(tree, node), value.axes)
    axes = (Axis(value.axes[0].length),)
    if by_labels and isinstance(item, Cells) and item.column:
        return Cells("", item.column.select(np.argsort(value.node.value, kind="stable")), axes)
    scope.reductions[tree] = Value(as_data(tree, node), axes)
    return scope.reductions[tree]


def _check_order(scope: Evaluator, axis: Axis, tree: Tree) -> None:
    """Levels print in sorted order, which for plain text means nothing."""
    names = axis.columns or ([axis.labels.name] if isinstance(axis.labels, Levels) else [])
    running = set(names) - {one.value for one in grouping_trees(tree) if one.kind == "name"}
    for name in sorted(running) if not is_ordered(axis.labels) else ():
        column = scope.inputs.dataset.get(name)
        if column is not None and column.kind == "label" and not column.given.ordered:
            cause = f"{tree.text} depends on the order of the levels of {name}, and none is declared"
            raise SpecError(cause, tree.span, f"write {declaration(name, column.labels().levels)}, in their order")
