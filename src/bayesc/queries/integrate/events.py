"""Logic: events rewritten so that they fall into factors, which can be integrated one at a time."""

from functools import reduce

from bayesc.expr import COMPARISONS, CONDITIONS, Node, ops, rewritten, substitute, walk
from bayesc.expr.node import chained

EXTREMES = ("maximum", "minimum")
_MOST_CHOICES = 2  # in a comparison that is taken case by case; each doubles the work


def operands(node: Node) -> list[Node]:
    """Those of a chain of one operation. An extreme has each once."""
    return list(dict.fromkeys(chained(node))) if node.op in EXTREMES else chained(node)


def normalised(root: Node) -> Node:
    """With no `not`, with 0 on one side of a comparison of two random things, and with no extreme as a term there."""
    return rewritten(root, _normalised)


def _normalised(node: Node) -> Node:
    if node.op == "not":
        return negation(node.args[0])
    if node.op in COMPARISONS:
        return _comparison(node.op, *node.args)
    return node


def _comparison(op: str, left: Node, right: Node) -> Node:
    gap = left - right
    terms = [ops.split_number(term) for term in ops.terms_of(gap)]
    scale, extreme = next(((c, term) for c, term in terms if term.op in EXTREMES and term.unknowns), (0, gap))
    if not scale:
        return ops.apply(op, gap, 0) if left.unknowns and right.unknowns else ops.apply(op, left, right)
    options = [gap - scale * extreme + scale * option for option in operands(extreme)]
    is_maximum = (extreme.op == "maximum") == (scale > 0)
    if op != "equal":
        return _joined("and" if is_maximum else "or", [_comparison(op, option, ops.ZERO) for option in options])
    if not any(option is ops.ZERO for option in options):
        return ops.equal(gap, 0)
    return _joined("and", [_comparison("less_equal", one if is_maximum else -one, ops.ZERO) for one in options])


def _joined(op: str, events: list[Node]) -> Node:
    neutral, decisive = (ops.ONE, ops.ZERO) if op == "and" else (ops.ZERO, ops.ONE)
    events = [event for event in events if event is not neutral]
    if any(event is decisive for event in events):
        return decisive
    return reduce(lambda a, b: ops.apply(op, a, b), events) if events else neutral


def negation(event: Node) -> Node:
    if event.op in ("and", "or"):
        return _joined("or" if event.op == "and" else "and", [negation(part) for part in operands(event)])
    if event.op in ("less", "less_equal"):
        return ops.apply("less_equal" if event.op == "less" else "less", event.args[1], event.args[0])
    return ops.logical_not(event)


def _truth(node: Node) -> Node:
    return node if node.op in CONDITIONS else ops.logical_not(ops.equal(node, 0))


def factors(node: Node) -> list[Node]:
    found, pending = [], [node]
    while pending:
        part = pending.pop()
        if part.op == "mul":
            pending += part.args
        elif part.op == "and":
            pending += map(_truth, part.args)
        elif ops.split_power(part)[0].op in CONDITIONS and ops.split_power(part)[1] > 1:
            pending.append(part.args[0])
        else:
            found.append(part)
    return found


def as_sum(node: Node) -> list[Node] | None:
    """Terms that add up to a union of events, or to the extreme of several things, and are each a product."""
    if node.op == "or":
        events = [_truth(part) for part in operands(node)]
        return [_joined("and", [*map(negation, events[:i]), event]) for i, event in enumerate(events)]
    if node.op not in EXTREMES or len(options := operands(node)) < 3:
        return None
    sign = 1 if node.op == "maximum" else -1

    def wins(i: int, j: int) -> Node:
        return _comparison("less" if j < i else "less_equal", sign * options[j], sign * options[i])

    return [option * _joined("and", [wins(i, j) for j in range(len(options))]) for i, option in enumerate(options)]


def by_cases(node: Node) -> list[Node] | None:
    """A comparison as disjoint events, one for each side of a `maximum` or `minimum` in it, if one side is simpler.

    A side that lacks a variable makes the integral over that variable jump, at a place that no quadrature is told.
    Written as a factor of its own, it is a comparison whose crossings are found.
    """
    parts = walk([node], lambda part: not part.settled) if node.op in COMPARISONS else ()
    choices = [part for part in parts if part.op in EXTREMES and part.unknowns]
    for choice in choices if len(choices) <= _MOST_CHOICES else ():
        low, high = choice.args
        cases = [substitute(node, {choice: side}) for side in ((high, low) if choice.op == "maximum" else (low, high))]
        if any(case.unknowns < node.unknowns for case in cases):
            return [normalised(test * case) for test, case in zip((low < high, high <= low), cases, strict=True)]
    return None
