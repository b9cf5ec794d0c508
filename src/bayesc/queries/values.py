"""What kind of values an expression takes, and comparisons that respect it."""

from collections.abc import Callable
from enum import IntEnum

import numpy as np

from bayesc.expr import COMPARISONS, CONDITIONS, FUNCTIONS, Node, evaluate, leaves, ops, record_of, walk
from bayesc.queries.network import Network

_CHOICES = frozenset({"maximum", "minimum", "where"})
_KEEPS_INTEGERS = _CHOICES | {"add", "mul", "weigh", "abs"}


class Kind(IntEnum):
    INTEGER = 0
    DISCRETE = 1
    CONTINUOUS = 2
    MIXED = 3  # some values may have a probability


def kinds_in(root: Node, network: Network) -> dict[Node, Kind]:
    kinds: dict[Node, Kind] = {}
    for node in walk([root], lambda node: not node.settled):
        if node.settled:
            kinds[node] = Kind.INTEGER if (node.value == np.floor(node.value)).all() else Kind.DISCRETE
        elif node.op == "unknown":
            law = network.law(node)
            mixed = law and law.has_points
            kinds[node] = Kind.INTEGER if network.domain(node.attr).discrete else Kind(Kind.CONTINUOUS + bool(mixed))
        else:
            kinds[node] = _kind(node, kinds)
    return kinds


def kind_of(node: Node, network: Network) -> Kind:
    return kinds_in(node, network)[node]


def _kind(node: Node, kinds: dict[Node, Kind]) -> Kind:
    if node.op in CONDITIONS or node.op in ("sign", "floor"):
        return Kind.INTEGER
    record = record_of(node)
    args = node.args[1:] if node.op == "where" else record.operands(node)
    found = [kinds[arg] for arg in args]
    if record.countable:
        distinct = any(leaf.op == "unknown" and leaf.shape == node.shape for leaf in leaves(args[0]))
        return Kind.INTEGER if found == [Kind.CONTINUOUS] and distinct else Kind.DISCRETE
    if max(found) <= Kind.DISCRETE:
        integer = record.keeps_integers or node.op in _KEEPS_INTEGERS or ops.split_power(node)[1] in (2, 3)
        return max(found) if integer else Kind.DISCRETE
    if node.op == "add" and Kind.CONTINUOUS in found:
        # max(x) - x is often exactly 0.
        choices = [term for _, term in map(ops.split_number, args) if term.op in _CHOICES | {"max", "min", "abs"}]
        cancels = any(sum(bool(term.unknowns & choice.unknowns) for term in args) > 1 for choice in choices)
        return Kind.MIXED if cancels else Kind.CONTINUOUS
    if node.op in _CHOICES:
        return Kind.CONTINUOUS if set(found) == {Kind.CONTINUOUS} else Kind.MIXED
    vanishes = node.op in ("mul", "weigh") and any(kinds[arg] <= Kind.DISCRETE and not arg.settled for arg in args)
    return Kind.MIXED if vanishes else max(found)


def may_be_undefined(root: Node, network: Network) -> bool:
    """Whether, with some probability, a function in it may meet an argument at which it has no finite value."""
    kinds = kinds_in(root, network)
    for node in (node for node in kinds if node.args and not node.settled):
        lower, upper = FUNCTIONS[node.op].domain if node.op in FUNCTIONS else (-np.inf, np.inf)
        if node.op == "pow":
            base, k = ops.split_power(node)
            lower = -np.inf if base is not node and k > 0 and k % 1 == 0 else 0
        if np.isfinite([lower, upper]).any():
            low, high = network.interval(node.args[0])
            touches = kinds[node.args[0]] != Kind.CONTINUOUS and (low == lower > -np.inf or high == upper < np.inf)
            if low < lower or high > upper or touches:
                return True
    return False


def rewritten(root: Node, change: Callable[[Node], Node]) -> Node:
    """With `change` applied to each random node, arguments first."""
    done: dict[Node, Node] = {}
    for node in walk([root], lambda node: not node.settled):
        if node.args and not node.settled:
            args = [done.get(arg, arg) for arg in node.args]
            done[node] = change(node if args == list(node.args) else ops.rebuild(node, args))
    return done.get(root, root)


def with_exact_ties(root: Node, network: Network) -> Node:
    """`k / 35 > 0.4` must be false at k = 14, however the quotient is rounded."""

    def tolerant(node: Node) -> Node:
        if node.op not in COMPARISONS or not network.ancestors(node):
            return node
        left, right = node.args
        if max(kind_of(side, network) for side in node.args if not side.settled) != Kind.DISCRETE:
            return node
        terms = [term for side in node.args for term in ops.terms_of(side)]
        if sum(not term.settled for term in terms) == 1:  # nothing random cancels
            terms = [term for term in terms if term.settled]
        size = ops.add(*map(ops.abs, terms))
        slack = 1e-11 * np.nan_to_num(np.quantile(evaluate(size, network.pilot(size)), 0.9, axis=-1), posinf=0)
        if node.op == "equal":
            return ops.logical_and(left <= right + slack, right <= left + slack)
        return left + slack < right if node.op == "less" else left <= right + slack

    return rewritten(root, tolerant)
