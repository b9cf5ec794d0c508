"""Where an expression has no value, as the logarithm of a negative number has none, and 0 / 0."""

from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from itertools import permutations

import numpy as np

from bayesc.expr import FUNCTIONS, Interval, Node, Shape, ops, passes, record_of, substitute, walk
from bayesc.expr.shapes import fits
from bayesc.families import Law
from bayesc.model.kinds import Kind, Variables, kind_of

_HUGE = 1e300  # a comparison with infinity itself would have no crossing to solve for


def where_undefined(root: Node, variables: Variables, predictions: Mapping[str, Law]) -> Node:
    """The condition that an element has no value; `ZERO` if bounds rule that out. Only `predictions` may lack one."""
    found: dict[Node, Node] = {}
    infinite: set[Node] = set()  # with some probability
    for node in walk([root], lambda node: not node.settled):
        if node.settled or (node.op == "query" and not node.attr.given):
            continue
        if node.op != "unknown":
            inherited = _inherited(node, [found.get(arg, ops.ZERO) for arg in node.args])
            found[node] = _either(
                [inherited, *_outside_domain(node, variables), *_indeterminate(node, infinite, variables)]
            )
            if _meets_a_pole(node, variables) or not infinite.isdisjoint(node.args):
                infinite.update([node] if np.isinf(variables.interval(node)).any() else ())
        elif law := predictions.get(node.attr):
            faults = [slack < 0 for slack in law.argument_constraints() if variables.interval(slack)[0] < 0]
            faults += [where_undefined(argument, variables, predictions) for argument in law.nodes()]
            vectors = any(rank for _, rank in law.ranked_nodes())
            found[node] = _either(anywhere(fault) if vectors else _fitted(fault, node.shape) for fault in faults)
    return found.get(root, ops.ZERO)


def undefined_where(fault: Node, value: Node) -> Node:
    """A guard: it keeps the fault of an expression that has been simplified to `value`."""
    return ops.where(ops.logical_not(fault), value, np.nan)


def without_guards(root: Node) -> Node:
    """The same wherever it is defined, and as simple as it was."""
    parts = walk([root], lambda node: bool(node.unknowns))  # a query that is a number here keeps its own
    guards = {node for node in parts if _is_guard(node)}
    return without_guards(substitute(root, {x: ops.broadcast(x.args[1], x.shape) for x in guards})) if guards else root


def _is_guard(node: Node) -> bool:
    return node.op == "where" and node.args[2].op == "number" and np.isnan(node.args[2].attr)


def may_be_undefined(root: Node, variables: Variables) -> bool:
    """Whether, with some probability, a function in it may meet an argument at which it has no finite value."""
    parts = (node for node in walk([root], lambda node: not node.settled) if node.args and not node.settled)
    return any(_meets_a_pole(node, variables) or list(_outside_domain(node, variables)) for node in parts)


def _domain(node: Node) -> Interval:
    return FUNCTIONS[node.op].domain if node.op in FUNCTIONS else (-np.inf, np.inf)


def _outside_domain(node: Node, variables: Variables) -> Iterator[Node]:
    (lower, upper), x = _domain(node), node.args[0] if node.args else node
    if _is_guard(node):
        yield ops.logical_not(x)
    if node.op == "pow" and variables.interval(x)[0] < 0 and kind_of(node.args[1], variables) != Kind.INTEGER:
        yield ops.logical_and(x < 0, ops.apply("floor", node.args[1]) < node.args[1])
    if lower > -np.inf and variables.interval(x)[0] < lower:
        yield x < lower
    if upper < np.inf and variables.interval(x)[1] > upper:
        yield x > upper


def _meets_a_pole(node: Node, variables: Variables) -> bool:
    """As 1 / k and log(k) do, if the count may be 0."""
    poles = [end for end in _domain(node) if np.isfinite(end)]
    if node.op == "pow" and variables.interval(node.args[1])[0] < 0:
        poles = [0]
    return any(_may_equal(node.args[0], pole, variables) for pole in poles)


def _may_equal(node: Node, value: float, variables: Variables) -> bool:
    if node.settled:
        return bool((node.value == value).any())
    low, high = variables.interval(node)
    return low <= value <= high and kind_of(node, variables) != Kind.CONTINUOUS


def _indeterminate(node: Node, infinite: set[Node], variables: Variables) -> Iterator[Node]:
    """Infinity times 0, which includes 0 / 0, and infinity less infinity."""
    if node.op not in ("add", "mul") or infinite.isdisjoint(node.args):
        return
    for one, other in permutations(node.args, 2):
        if node.op == "mul" and one in infinite and _may_equal(other, 0, variables):
            base, power = ops.split_power(one)
            is_pole = ops.equal(base, 0) if power < 0 else ops.abs(one) > _HUGE
            yield ops.logical_and(is_pole, ops.equal(other, 0))
        elif node.op == "add" and {one, other} <= infinite and variables.interval(other)[0] < -_HUGE:
            yield ops.logical_and(one > _HUGE, other < -_HUGE)


def _inherited(node: Node, faults: list[Node]) -> Node:
    """From the arguments. One that is not looked at, as in a branch that is not taken, passes nothing on."""
    op, args = node.op, node.args
    if all(fault is ops.ZERO for fault in faults):
        return ops.ZERO
    if op == "where":
        return _either([faults[0], both(args[0], faults[1]), both(ops.logical_not(args[0]), faults[2])])
    if op in ("weigh", "query"):
        guard, body = (0, 1) if op == "weigh" else (1, 0)
        return _either([faults[guard], both(args[guard], faults[body])])
    if op in ("and", "or"):
        undecided = [arg if op == "and" else ops.logical_not(arg) for arg in args]
        return _either([both(faults[0], _either([faults[1], undecided[1]])), both(faults[1], undecided[0])])
    if passes(node):
        return _either(faults)
    whole = [ops.broadcast(fault, arg.shape) for fault, arg in zip(faults, args, strict=True)]
    if op in ops.REDUCTIONS:
        return ops.total(whole[0], node.attr) > 0
    record = record_of(node)
    count = len(record.operands(node))
    if (record.moves or op == "segment_sum") and all(fault is ops.ZERO for fault in faults[count:]):
        moved = ops.on_operands(node, whole[:count])
        return moved if record.moves else moved > 0
    return _either(map(anywhere, faults))


def _either(conditions: Iterable[Node]) -> Node:
    possible = [one for one in dict.fromkeys(conditions) if not (one.settled and not one.value.any())]
    return reduce(ops.logical_or, possible) if possible else ops.ZERO


def both(first: Node, second: Node) -> Node:
    return ops.ZERO if first is ops.ZERO or second is ops.ZERO else ops.logical_and(first, second)


def anywhere(condition: Node) -> Node:
    return ops.total(condition) > 0 if condition.shape else condition


def _fitted(condition: Node, shape: Shape) -> Node:
    return condition if fits(condition.shape, shape) else anywhere(condition)
