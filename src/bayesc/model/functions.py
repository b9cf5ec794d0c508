"""The functions that an expression may call, and the matrix product."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from bayesc.errors import SpecError
from bayesc.expr import CONDITIONS, Array, Callback, Node, interval, ops, walk
from bayesc.model.cancelling import applied
from bayesc.model.graph import ROWS, Axis
from bayesc.model.levels import contract
from bayesc.model.spec.signatures import is_total
from bayesc.model.values import Axes, Cells, Item, Value, describe, shape_of
from bayesc.syntax import Tree

if TYPE_CHECKING:
    from bayesc.model.expressions.evaluator import Evaluator


def _exact_on_data(name: str, exact: Callable[..., Array], formula: Callable[..., Node]) -> Callable[..., Node]:
    """By its formula, log10(1000) would not be 3, nor gamma(5) a whole number."""

    def function(*args: Node) -> Node:
        if all(x.op == "number" for x in args):
            with np.errstate(all="ignore"):
                return ops.number(float(exact(*(x.value for x in args))))
        return ops.call(Callback(name, exact), *args) if all(x.settled for x in args) else formula(*args)

    return function


remainder = _exact_on_data("mod", np.mod, lambda x, y: x - y * ops.floor(x / y))

ELEMENTWISE: dict[str, Callable[..., Node]] = {
    **{name: getattr(ops, name) for name in ("exp", "log", "log1p", "sqrt", "abs", "logit", "logistic", "Phi")},
    "log10": _exact_on_data("log10", np.log10, lambda x: ops.log(x) / math.log(10)),
    "gamma": _exact_on_data("gamma", special.gamma, lambda x: ops.exp(ops.lgamma(x))),
    **{name: getattr(ops, name) for name in ("lgamma", "sin", "cos", "atan2", "expm1", "softplus", "floor")},
    "tan": _exact_on_data("tan", np.tan, lambda x: ops.sin(x) / ops.cos(x)),
    "tanh": _exact_on_data("tanh", np.tanh, lambda x: 2 * ops.logistic(2 * x) - 1),
    "ceil": _exact_on_data("ceil", np.ceil, lambda x: -ops.floor(-x)),
}


def call(scope: Evaluator, tree: Tree, items: list[Item]) -> Value:
    name = tree.value
    if is_total(tree):
        scope.reductions[tree] = _reduction(scope, tree, items[0])
        return scope.reductions[tree]
    nodes, axes = scope.operands(items, tree.args)
    if name == "where":
        conditions = all(isinstance(item, Value) and item.condition for item in items[1:])
        return Value(ops.where(*nodes), axes, conditions)
    if name in ("min", "max"):
        return Value(reduce(ops.minimum if name == "min" else ops.maximum, nodes), axes)
    x = nodes[0]
    if name == "softmax":
        if not axes:
            raise SpecError("softmax needs a vector", tree.span, "for one number, write logistic(x)")
        if axes[-1].rows:
            scope.inputs.reduce(x)
        return Value(ops.softmax(x), axes)
    if name == "round":
        return Value(_rounded(scope, tree, *nodes), axes)
    result = applied(scope, ELEMENTWISE[name](*nodes), x)
    if name == "gamma" and x.unknowns and interval(x, scope.ranges)[0] < 0:
        result = result * ops.where(x > 0, 1, ops.sign(ops.sin(math.pi * x)))
    return Value(result, axes)


def _rounded(scope: Evaluator, tree: Tree, x: Node, digits: Node = ops.ZERO) -> Node:
    """A half goes to the even integer. A smooth function of continuous unknowns is never a half."""
    if not (digits.settled and digits.size == 1 and digits.value.item() in range(-300, 301)):
        raise SpecError("round needs one known integer for its digits", tree.span, "write round(x) or round(x, 2)")
    places = int(digits.value.item())

    def formula(x: Node) -> Node:
        scaled = x * 10.0**places
        up = ops.floor(scaled + 0.5)
        laws = [scope.laws[name] for name in x.unknowns]
        parts = walk([x], lambda node: node.unknowns)
        jumps = any(node.op in ("floor", "where", "rank", *CONDITIONS) for node in parts)
        if jumps or not laws or any(law.domain.discrete or law.has_points for law in laws):
            up = up - ops.equal(up - scaled, 0.5) * remainder(up, ops.number(2.0))
        return up / 10.0**places

    as_python = np.vectorize(lambda value: round(float(value), places), otypes=[float])
    return _exact_on_data("round", as_python if places else np.rint, formula)(x)


def counted(scope: Evaluator, tree: Tree, item: Item) -> Value:
    """The operand of a reduction, which for `len` may be labels."""
    if tree.value == "len" and isinstance(item, Cells) and item.column is not None:
        return scope.inputs.labels(item)
    return scope.numbers(item, tree.args[0])


def _reduction(scope: Evaluator, tree: Tree, item: Item) -> Value:
    name, operand, x = tree.value, tree.args[0], counted(scope, tree, item).node
    if x.unknowns and not x.shape:
        spread = f"; its posterior sd is in the summary of {operand.text}" * (name == "sd")
        raise SpecError(
            f"{name} runs over the elements of a vector, but {operand.text} is one random number",
            tree.span,
            f"for its posterior mean, write E({operand.text}){spread}",
        )
    if scope.group and x.unknowns and x.ndim > 1 and item.axes[0].rows:
        cause = f"{tree.text} would run over all the groups together, and not over each one's own vector"
        raise SpecError(cause, tree.span, f"write {name}({operand.text}, axis=1)")
    refuse_too_few(tree, x.size, item.axes)
    if item.axes and item.axes[0].rows:
        scope.inputs.reduce(x)
    return Value(reduced(name, x, tuple(range(x.ndim))))


def refuse_too_few(tree: Tree, count: int, axes: Axes) -> None:
    """Of a reduction that runs over `count` elements of an operand with these axes."""
    if count < {"sd": 2, "mean": 1, "min": 1, "max": 1}.get(tree.value, 0):
        raise SpecError(f"{tree.text} is undefined: {tree.args[0].text} has {describe(axes)}", tree.span)


def reduced(name: str, x: Node, over: tuple[int, ...]) -> Node:
    """One of the `REDUCTIONS`, over some axes. `len` is the length of the first of them."""
    lengths = [x.shape[axis] for axis in over]
    if name == "len":
        return ops.broadcast(math.prod(lengths[:1]), tuple(n for axis, n in enumerate(x.shape) if axis not in over))
    if name not in ("mean", "sd"):
        return ops.reduce(name, x, over)
    count = math.prod(lengths)
    mean = ops.total(x, over) / count
    if name == "mean":
        return mean
    if mean.shape:
        mean = ops.reshape(mean, tuple(1 if axis in over else n for axis, n in enumerate(x.shape)))
    return ops.sqrt(ops.total((x - mean) ** 2, over) / (count - 1))


def matmul(scope: Evaluator, left: Item, right: Item, trees: Sequence[Tree]) -> Value:
    b = scope.numbers(right, trees[1])
    a = scope.numbers(left, trees[0], (Axis(ROWS, rows=True), *b.axes[:1]))
    span = trees[0].span._replace(end=trees[1].span.end)
    if len(a.axes) == 2 and a.node.shape == b.node.shape and a.axes[0].rows and b.axes[0].rows and b.node.unknowns:
        scope.aligned([a, b], trees)  # their last axes must stand for the same things
        return Value(ops.total_last(a.node * b.node), a.axes[:1])  # X @ beta[group]: each row has its own vector
    by_row = len(b.axes) == 2 and b.axes[0].rows and 0 < len(a.axes) <= 2 and not a.axes[0].rows
    if (
        by_row
        and a.axes[-1].length == b.axes[1].length
        and (getattr(scope, "frame", None) or a.axes[-1].length != b.axes[0].length)
    ):
        turned = Value(ops.transpose(a.node) if len(a.axes) == 2 else a.node, a.axes[::-1])  # as in A @ v[t - 1]
        contract(scope.inputs, b, turned, trees[::-1])
        return Value(ops.matmul(b.node, turned.node), (b.axes[0], *a.axes[:-1]))
    if not (0 < len(a.axes) <= 2 and 0 < len(b.axes) <= 2) or a.axes[-1].length != b.axes[0].length:
        raise SpecError(
            f"{trees[0].text} has {describe(a.axes)} and {trees[1].text} has {describe(b.axes)}, so @ cannot join them",
            span,
            "the last length of the first must be the first length of the second; * multiplies element by element",
        )
    contract(scope.inputs, a, b, trees)
    for value, inner in ((a, a.axes[-1]), (b, b.axes[0])):
        if inner.rows:
            scope.inputs.reduce(value.node)
    axes = (*a.axes[:-1], *b.axes[1:])
    scope.check_size(shape_of(axes), trees[1])
    return Value(ops.matmul(a.node, b.node), axes)
