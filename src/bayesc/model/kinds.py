"""What kind of values an expression takes: integers, other isolated values, a continuum, or some of each."""

from enum import IntEnum
from typing import Protocol

import numpy as np

from bayesc.expr import CONDITIONS, Interval, Node, leaves, ops, record_of, walk
from bayesc.families import Domain, Law

_CHOICES = frozenset({"maximum", "minimum", "where"})
_KEEPS_INTEGERS = _CHOICES | {"add", "mul", "weigh", "abs"}


class Kind(IntEnum):
    INTEGER = 0
    DISCRETE = 1
    CONTINUOUS = 2
    MIXED = 3  # some values may have a probability


class Variables(Protocol):
    """What is known of the unknowns, before a fit or after it."""

    def law(self, node: Node) -> Law | None: ...
    def domain(self, name: str) -> Domain: ...
    def interval(self, node: Node) -> Interval: ...


def kinds_in(root: Node, variables: Variables) -> dict[Node, Kind]:
    kinds: dict[Node, Kind] = {}
    for node in walk([root], lambda node: not node.settled):
        if node.settled:
            kinds[node] = Kind.INTEGER if (node.value == np.floor(node.value)).all() else Kind.DISCRETE
        elif node.op == "unknown":
            law = variables.law(node)
            mixed = law and law.has_points
            kinds[node] = Kind.INTEGER if variables.domain(node.attr).discrete else Kind(Kind.CONTINUOUS + bool(mixed))
        elif not node.args:  # a symbol: a length, data that are yet to come, or the value in a Density
            kinds[node] = Kind.INTEGER if node.op == "length" else Kind.CONTINUOUS
        else:
            kinds[node] = _kind(node, kinds)
    return kinds


def kind_of(node: Node, variables: Variables) -> Kind:
    return kinds_in(node, variables)[node]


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
