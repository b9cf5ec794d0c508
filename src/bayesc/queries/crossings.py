"""Where an element-wise expression of one variable jumps, bends or has a pole."""

import math
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import zip_longest
from typing import NamedTuple

from bayesc.expr import CONDITIONS, ELEMENTWISE, FUNCTIONS, Node, ops, walk

COMPARISONS = frozenset({"less", "less_equal", "equal"})
_MOST_ROOTS = 64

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
    if op in ("abs", "sign"):
        return [(args[0], ops.ZERO)]
    ends = FUNCTIONS[op].domain if op in FUNCTIONS else ()
    return [(args[0], ops.number(end)) for end in ends if math.isfinite(end)]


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
    fixed = [arg for arg in args if x.attr not in arg.unknowns]
    if op in CONDITIONS or op == "sign":
        return []
    if op in ("maximum", "minimum", "where", "broadcast"):
        return [(arg, level) for arg in args[op == "where" :]]
    if len(moving) > 1:
        return [(arg, level) for arg in moving] if op == "mul" and level is ops.ZERO else None
    if op == "add":
        return [(moving[0], level - ops.add(*fixed))]
    if op in ("mul", "weigh"):
        return [(moving[0], level / ops.mul(*fixed))]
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
    inverse = FUNCTIONS[op].inverse if op in FUNCTIONS else None
    return [(args[0], ops.apply(inverse, level))] if inverse else None


def bottlenecks(root: Node, random: Callable[[Node], bool]) -> Iterator[Node]:
    """From the root down, each node that the root depends on element by element, and on nothing else that is random."""
    frontier = {root}
    for node in reversed(list(walk([root], lambda node: random(node) and passes(node)))):
        if node in frontier:
            if len(frontier) == 1:
                yield node
            if not passes(node):
                return
            frontier.remove(node)
            frontier.update(arg for arg in node.args if random(arg))


def passes(node: Node) -> bool:
    """Whether each element depends on just the matching elements of the arguments."""
    return node.op in ELEMENTWISE or node.op == "broadcast"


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
