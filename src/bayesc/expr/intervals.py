"""Interval arithmetic: bounds that hold for every element of an expression."""

import math
from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np

from bayesc.expr.algebra import split_number
from bayesc.expr.functions import CONDITIONS, ELEMENTWISE, FUNCTIONS
from bayesc.expr.node import EVERYTHING, Interval, Node, walk
from bayesc.expr.operations.record import product_bounds, record_of
from bayesc.expr.reuse import reused
from bayesc.expr.rewrite import substitute

Ranges = tuple[tuple[str, Any], ...]

_FIXED: dict[str, Interval] = {
    "sin": (-1, 1),
    "cos": (-1, 1),
    "atan2": (-math.pi, math.pi),
    **dict.fromkeys(CONDITIONS, (0, 1)),
}


def interval(root: Node, ranges: Mapping[str, Interval]) -> Interval:
    """Bounds on `root`, given bounds on its unknowns. They may be loose, and are never too tight."""
    return _interval(root, own_ranges(root, ranges), False)


def own_ranges(root: Node, ranges: Mapping[str, Interval]) -> Ranges:
    """Those of the root's unknowns, as a key."""
    return tuple([(name, tuple(ranges[name])) for name in root.unknowns if name in ranges])


@reused
def _interval(root: Node, given: Ranges, is_nested: bool) -> Interval:
    ranges = dict(given)
    found: dict[Node, Interval] = {}

    def of(node: Node) -> Interval:
        # A settled array is scanned only if it is asked about, which an index never is.
        if node.op == "number":
            return node.attr, node.attr
        if node not in found:
            found[node] = _widened(float(node.value.min()), float(node.value.max())) if node.size else EVERYTHING
        return found[node]

    with np.errstate(all="ignore"):
        for node in walk([root], lambda node: not node.settled):
            if node.op == "unknown":
                found[node] = ranges.get(node.attr, EVERYTHING)
            elif not node.settled:
                record = record_of(node)
                bounds = _elementwise_bounds if node.op in ELEMENTWISE else record.bounds
                found[node] = _widened(*bounds(node, [of(arg) for arg in record.operands(node)]))
                if (
                    not is_nested
                    and (step := _step_between_cdfs(node)) is not None
                    and _interval(step, given, True)[0] >= 0
                ):
                    found[node] = max(found[node][0], 0.0), found[node][1]
    return of(root)


def _step_between_cdfs(node: Node) -> Node | None:
    """b - a, if `node` is F(b) - F(a), which has the same sign."""
    if node.op != "add" or len(node.args) != 2:
        return None
    (taken, low), (scale, high) = sorted(map(split_number, node.args), key=lambda pair: pair[0])
    return high.args[0] - low.args[0] if taken == -scale and low.op == high.op in ("Phi", "logistic") else None


def _widened(low: float, high: float) -> Interval:
    return -math.inf if math.isnan(low) else low, math.inf if math.isnan(high) else high


def _magnitude(x: Interval) -> Interval:
    return max(x[0], -x[1], 0.0), max(-x[0], x[1])


def _power(x: Interval, y: Interval) -> Interval:
    if y[0] == y[1] and y[0] % 2 == 0:
        x = _magnitude(x)
    elif y[0] == y[1] and y[0] % 1:
        x = (max(x[0], 0.0), x[1])
    elif x[0] < 0 and not (y[0] == y[1] and (y[0] > 0 or x[1] < 0)):
        return EVERYTHING
    corners = np.power.outer(np.add(x, 0.0), y)
    return float(corners.min()), float(corners.max())


def _elementwise_bounds(node: Node, args: list[Interval]) -> Interval:
    op = node.op
    if op in _FIXED:
        return _FIXED[op]
    if op == "add":
        return sum(low for low, _ in args), sum(high for _, high in args)
    if op in ("mul", "weigh"):
        return reduce(product_bounds, args)
    if op == "where":
        return min(args[1][0], args[2][0]), max(args[1][1], args[2][1])
    if op == "pow":
        return _power(*args)
    if op == "abs":
        return _magnitude(args[0])
    if op in FUNCTIONS and FUNCTIONS[op].direction:
        function = FUNCTIONS[op]
        ends = function.compute(*(np.clip(arg, *function.domain) for arg in args))[:: function.direction]
        return float(ends[0]), float(ends[1])
    return EVERYTHING


def without_abs(root: Node, ranges: Mapping[str, Interval]) -> Node:
    """Each absolute value whose sign the ranges settle gives way to its operand, or to minus that."""
    plain: dict[Node, Node] = {}
    for node in walk([root]):
        if node.op == "abs":
            low, high = interval(operand := substitute(node.args[0], plain), ranges)
            if low >= 0 or high <= 0:
                plain[node] = operand if low >= 0 else -operand
    return substitute(root, plain)
