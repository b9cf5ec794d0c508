"""`spline(x, size=K)`: the cubic B-splines whose knots are quantiles of the fitted `x`."""

import numpy as np
from scipy.interpolate import BSpline

from bayesc.errors import SpecError
from bayesc.expr import ops
from bayesc.model.domains import check_finite, refusal
from bayesc.model.expressions.evaluator import Evaluator
from bayesc.model.graph import Axis
from bayesc.model.values import Value, describe
from bayesc.syntax import Tree

_DEGREE = 3


def spline(scope: Evaluator, tree: Tree) -> Value:
    operand, size = tree.args[0], _size(scope, tree)
    value, fitted = _known(scope, tree), _known(scope.fitted or scope, tree)
    if fitted.node.size < 2 or fitted.node.value.min() == fitted.node.value.max():
        raise SpecError(f"a spline needs {operand.text} to vary over the fitted rows", operand.span, "give more rows")
    scope.check_size((value.node.size, size), tree)
    knots = np.quantile(fitted.node.value.astype(float), np.linspace(0, 1, size - _DEGREE + 1))
    x, first, last = value.node.value.astype(float).ravel(), knots[0], knots[-1]
    if (beyond := (x < first) | (x > last)).any():
        row = int(np.argmax(beyond))
        cause = f"{operand.text} is {x[row]:g}, beyond the spline's fitted range of {first:g} to {last:g}"
        raise refusal(scope.inputs, value.node, row, cause, tree, "predict within that range")
    # Ties can put more knots at an end than a cubic takes. The splines between those are 0 everywhere.
    before, after = int((knots == first).sum()) - 1, int((knots == last).sum()) - 1
    padded = np.pad(knots[before : len(knots) - after], _DEGREE, mode="edge")
    basis = np.pad(BSpline.design_matrix(x, padded, _DEGREE).toarray(), ((0, 0), (before, after)))
    if value.axes and value.axes[0].rows:
        scope.inputs.reduce(value.node)
    return Value(ops.data(tree.text, basis.reshape(*value.node.shape, size)), (*value.axes, Axis(size)))


def _size(scope: Evaluator, tree: Tree) -> int:
    written = tree.keywords.get("size")
    node = scope.value(written).node if written else ops.ZERO
    if not (node.settled and node.size == 1 and node.value.item() > _DEGREE and node.value.item() % 1 == 0):
        fix = f"write spline({tree.args[0].text}, size=8) @ w, with w ~ Normal(0, 1, size=8)"
        raise SpecError("a spline needs a size= that is an integer of 4 or more", (written or tree).span, fix)
    return int(node.value.item())


def _known(scope: Evaluator, tree: Tree) -> Value:
    operand = tree.args[0]
    value = scope.value(operand)
    if not (value.node.settled or value.node.unknowns):
        raise scope.inputs.needs_data(tree)
    if value.node.unknowns:
        raise SpecError(f"a spline needs known values, and {operand.text} is random", operand.span, "give it a column")
    if len(value.axes) > 1:
        raise SpecError(f"a spline needs one column, and {operand.text} has {describe(value.axes)}", operand.span)
    check_finite(scope.inputs, [value.node], operand)
    return value
