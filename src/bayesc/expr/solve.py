"""Inverses of element-wise expressions, and the places where an expression has a jump, a kink or a pole."""

import math
from collections.abc import Iterable
from functools import reduce
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from bayesc.expr import ops
from bayesc.expr.algebra import never_negative
from bayesc.expr.dependence import bottlenecks
from bayesc.expr.functions import COMPARISONS, CONDITIONS, ELEMENTWISE, FUNCTIONS
from bayesc.expr.intervals import interval
from bayesc.expr.linear import affine, variable_of
from bayesc.expr.node import Node, find, walk
from bayesc.expr.operations.record import record_of

_MOST_ROOTS = 64
_SMOOTH = (ELEMENTWISE - COMPARISONS - {"floor", "abs", "sign", "maximum", "minimum", "pow"}) | {
    *("unknown", "sum", "take", "matmul", "reshape", "broadcast", "concatenate", "triangle", "inv")
}

Polynomial = list[Node]  # coefficients, from the constant up


class Breaks(NamedTuple):
    """Values of the variable, in terms of the other unknowns. Some may be spurious, or nan."""

    points: list[Node]
    poles: list[Node]  # those of the points at which a denominator vanishes
    unsolved: list[Node]  # expressions of the variable whose zeros must be searched for


def breaks(root: Node, x: Node) -> Breaks:
    found = Breaks([], [], [])
    for node in walk([root], lambda node: x.attr in node.unknowns):
        if x.attr in node.unknowns:
            for inner, level in _critical(node):
                points, unsolved = solve(inner, level, x)
                found.points.extend(points)
                found.unsolved.extend(unsolved)
                if node.op == "pow" and ops.split_power(node)[1] < 0:
                    found.poles.extend(points)
    return Breaks(*(list(dict.fromkeys(nodes)) for nodes in found))


def _critical(node: Node) -> list[tuple[Node, Node]]:
    """Pairs of expressions at whose equality `node` is not smooth."""
    op, args = node.op, node.args
    if op in COMPARISONS or op in ("maximum", "minimum"):
        return [(args[0], args[1])]
    if op == "pow":
        base, k = ops.split_power(node)
        return [] if base is not node and k > 0 and k % 1 == 0 else [(args[0], ops.ZERO)]
    if op in ("abs", "sign", "atan2"):
        return [(args[0], ops.ZERO)]
    ends = FUNCTIONS[op].domain if op in FUNCTIONS else ()
    return [(args[0], ops.number(end)) for end in ends if math.isfinite(end)]


def switches(root: Node, kinks: bool = True, poles: bool = False) -> list[Node]:
    """The tests that tell the smooth pieces of `root` apart; without `kinks`, only those that it writes out."""
    found = []
    for node in find([root], *root.operations - _SMOOTH - (set() if poles else {"pow"})):
        if not node.unknowns or (kinks and _guards_a_zero(node)):
            continue
        if node.op in COMPARISONS or node.op == "floor":
            found.append(node)
        elif (kinks and node.op in ("abs", "sign")) or (poles and node.op == "pow" and ops.split_power(node)[1] < 0):
            # The signs on the diagonal of a QR factor are arbitrary.
            found += (
                [] if never_negative(node.args[0]) or variable_of(node.args[0]).op == "triangle" else [node.args[0] > 0]
            )
        elif kinks and node.op in ("maximum", "minimum"):
            found.append(node.args[0] < node.args[1])
        elif kinks and (test := record_of(node).switch(node)) is not None:
            found.append(test)
    return list(dict.fromkeys(found))


def _guards_a_zero(test: Node) -> bool:
    """What is never negative can only touch 0, unless it has a kink of its own. Such a test sees only rounding."""
    return test.op == "less" and test.args[0] is ops.ZERO and interval(test.args[1], {})[0] >= 0


def function_domains(arguments: Iterable[Node]) -> list[Node]:
    """What keeps the logarithms and roots in the arguments defined."""
    slacks = []
    for node in walk(arguments, lambda node: bool(node.unknowns) and node.op != "where"):
        if node.unknowns and node.op in FUNCTIONS:
            lower, upper = (0, math.inf) if ops.split_power(node)[1] % 1 else FUNCTIONS[node.op].domain
            slacks += [node.args[0] - lower] if lower > -math.inf else []
            slacks += [upper - node.args[0]] if upper < math.inf else []
    return slacks


def as_bound(slack: Node) -> tuple[Node, Node, Node] | None:
    """`slack` as leaf * slope + offset, where only the leaf is unknown."""
    form = affine(slack, slack.unknowns) if len(slack.unknowns) == 1 else None
    if form is None or form.matrices or len(form.slopes) != 1:
        return None
    ((leaf, slope),) = form.slopes.items()
    return leaf, slope, form.offset


def signature(tests: list[Node]) -> Node:
    """An integer that changes, but for a rare coincidence, whenever any of the tests does."""
    rng = np.random.default_rng(0)
    return ops.add(*(ops.total(test * ops.as_node(rng.integers(1, 1 << 30, test.shape) * 1.0)) for test in tests))


def solve(left: Node, right: Node, x: Node) -> tuple[list[Node], list[Node]]:
    """All the values of `x` at which two expressions may cross; and expressions whose zeros are the others."""
    if x.attr in right.unknowns:
        left, right = (left - right, ops.ZERO) if x.attr in left.unknowns else (right, left)
    points: list[Node] = []
    unsolved: list[Node] = []
    pending = [(left, right)]
    while pending:
        node, level = pending.pop()
        if node is x:
            points.append(level)
        elif x.attr in node.unknowns:
            inner = _peeled(node, level, x)
            inner = _through_fraction(node, level, x) if inner is None else inner
            if inner is None:
                unsolved.append(node - level)
            pending += inner or []
        if len(points) + len(pending) > _MOST_ROOTS:
            return [], [left - right]
    return points, unsolved


def _peeled(node: Node, level: Node, x: Node) -> list[tuple[Node, Node]] | None:
    """`node == level` as equations in an argument of the node."""
    op, args = node.op, node.args
    moving = [arg for arg in args if x.attr in arg.unknowns]
    if op in CONDITIONS or op == "sign":
        return []
    if op in ("maximum", "minimum", "where", "broadcast"):
        return [(arg, level) for arg in args[op == "where" :]]
    if len(moving) > 1:
        return [(arg, level) for arg in moving] if op == "mul" and level is ops.ZERO else None
    if op == "pow" and moving[0] is args[1]:
        return [(args[1], ops.log(level) / ops.log(args[0]))]
    if op == "pow" and args[1].op == "number" and args[1].attr == -1:
        return [(args[0], 1 / level)]
    if op in ("pow", "abs"):
        size = ops.abs(level) ** (1 / args[1]) if op == "pow" else level
        if op == "abs" or ops.split_power(node)[1] % 2 == 0:  # or 1 / (1 + x^2) would seem to have poles
            size = ops.where(level < 0, math.nan, size)
        return [(args[0], size), (args[0], -size)]
    if op == "softplus":
        return [(args[0], level + ops.log1mexp(-level))]
    inner = _undone_once(node, moving[0], level)
    return None if inner is None else [(moving[0], inner)]


def undone(function: Node, x: Node, value: Node) -> Node | None:
    """The `x` at which a chain of invertible steps on it takes this value; a root is the positive one."""
    while function is not x:
        moving = [arg for arg in function.args if arg.unknowns]
        if len(moving) != 1 or (inner := _undone_once(function, moving[0], value)) is None:
            return None
        function, value = moving[0], inner
    return value


def _undone_once(node: Node, moving: Node, value: Node) -> Node | None:
    """The value of one argument at which `node` takes `value`."""
    fixed = [arg for arg in node.args if arg is not moving]
    if node.op == "add":
        return value - ops.add(*fixed)
    if node.op in ("mul", "weigh"):
        return value / ops.mul(*fixed)
    if node.op == "pow" and moving is node.args[0]:
        return value ** (1 / fixed[0])
    inverse = FUNCTIONS[node.op].inverse if node.op in FUNCTIONS else None
    return ops.build(inverse, value) if inverse else None


def _through_fraction(node: Node, level: Node, x: Node) -> list[tuple[Node, Node]] | None:
    """For a ratio of polynomials in one subexpression, as the odds are in a probability."""
    inner = next(neck for neck in bottlenecks(node, lambda arg: x.attr in arg.unknowns) if neck is not node)
    fractions = {inner: ([ops.ZERO, ops.ONE], [ops.ONE])}
    for part in walk([node], lambda part: part is not inner and x.attr in part.unknowns):
        if x.attr not in part.unknowns:
            fractions[part] = [part], [ops.ONE]
        elif part is not inner:
            fraction = _fraction(part, [fractions[arg] for arg in part.args])
            if fraction is None or max(map(len, fraction)) > 3:
                return None
            fractions[part] = fraction
    above, below = fractions[node]
    c, b, *a = _plus(above, _times([-level], below))
    if not a:
        return [(inner, -c / b)]
    q = -0.5 * (b + ops.where(b < 0, -1, 1) * ops.sqrt(b * b - 4 * a[0] * c))
    return [(inner, q / a[0]), (inner, c / q)]


def _fraction(node: Node, args: list[tuple[Polynomial, Polynomial]]) -> tuple[Polynomial, Polynomial] | None:
    if node.op == "add":
        above, below = args[0]
        for top, bottom in args[1:]:
            if bottom == below:
                above = _plus(above, top)
            else:
                above, below = _plus(_times(above, bottom), _times(top, below)), _times(below, bottom)
        return above, below
    k = ops.split_power(node)[1]
    if k in (-2, -1, 2):
        args = [args[0] if k > 0 else (args[0][1], args[0][0])] * int(abs(k))
    elif node.op != "mul":
        return None
    return reduce(_times, [top for top, _ in args]), reduce(_times, [bottom for _, bottom in args])


def _plus(p: Polynomial, q: Polynomial) -> Polynomial:
    return [a + b for a, b in zip_longest(p, q, fillvalue=ops.ZERO)]


def _times(p: Polynomial, q: Polynomial) -> Polynomial:
    return reduce(_plus, ([ops.ZERO] * degree + [a * b for b in q] for degree, a in enumerate(p)))
