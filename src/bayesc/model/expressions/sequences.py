"""`seq(a, b)` and `seq(a, b, step)`: evenly spaced numbers, with both ends included."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from bayesc.errors import SpecError
from bayesc.expr import ops
from bayesc.model.graph import Axis
from bayesc.model.values import Item, Value
from bayesc.syntax import Tree

if TYPE_CHECKING:
    from bayesc.model.expressions.evaluator import Evaluator

_DIGITS = 14  # a double holds 15, and the sum of a start and many steps may lose the last


def seq(scope: Evaluator, tree: Tree, items: list[Item]) -> Value:
    start, end, step = [*(_number(scope, item, part) for item, part in zip(items, tree.args, strict=True)), 1.0][:3]
    if step == 0:
        raise SpecError(f"{tree.text} has a step of 0", tree.span, "give a step above or below 0")
    largest = max(abs(start), abs(end), abs(step))
    rounding = min(largest * 10.0**-_DIGITS / abs(step), 1e-3)  # in steps
    steps = (end - start) / step + rounding
    if steps < 0:
        fix = f"write seq({start:g}, {end:g}, {-step:g}) to count {'down' if step > 0 else 'up'}"
        raise SpecError(f"{tree.text} steps away from its end, so it is empty", tree.span, fix)
    count = math.floor(min(steps, 1e18)) + 1
    scope.check_size((count,), tree)
    values = start + step * np.arange(count)
    decimals = _DIGITS - math.ceil(math.log10(largest))
    if 0 < decimals <= 22 and start == round(start, decimals - 1) and step == round(step, decimals - 1):
        values = np.round(values, decimals) + 0.0  # so that three steps of 0.1 make 0.3; 1e22 is the last exact power
    return Value(ops.data("", values), (Axis(count),))


def _number(scope: Evaluator, item: Item, tree: Tree) -> float:
    node = scope.numbers(item, tree).node
    if scope.inputs.symbolic and not (node.settled or node.unknowns):
        raise scope.inputs.needs_data(tree)
    if node.settled:
        scope.inputs.refuse_gaps([node])
    if not node.settled or node.size != 1 or not np.isfinite(node.value).all():
        raise SpecError(f"seq needs single known numbers, and {tree.text} is not one", tree.span, "write seq(1, 5)")
    return float(node.value.item())
