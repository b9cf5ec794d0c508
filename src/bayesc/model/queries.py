"""`P`, `E` and `Q`, with what they are given."""

from __future__ import annotations

from functools import reduce
from typing import TYPE_CHECKING, Any

from bayesc.errors import SpecError
from bayesc.expr import Node, interval, ops
from bayesc.families import FLAG, OPEN_UNIT
from bayesc.model.domains import unknown_behind
from bayesc.model.values import Item, Value
from bayesc.syntax import Tree

if TYPE_CHECKING:
    from bayesc.model.evaluator import Evaluator


def query(scope: Evaluator, tree: Tree, items: list[Any]) -> Value:
    kind, pairs = tree.value, list(zip(items, tree.args, strict=True))
    after_bar: list[tuple[Item, Tree]] = []
    if tree.args[-1].kind == "given":
        after_bar = list(zip(pairs.pop()[0], tree.args[-1].args, strict=True))
    if kind == "Q" and len(pairs) == 1:
        pairs.append(after_bar.pop())
    given: dict[str, None] = {}
    for item, part in after_bar:
        if part.kind == "name" and part.value in scope.predictions:
            given[part.value] = None
        elif not (part.kind == "name" and part.value in scope.observed):  # every query is given the data
            pairs.append((condition(scope, item, part), part))
    if kind == "P":
        condition(scope, *pairs[0])
    if kind == "Q" and pairs[0][0].axes and pairs[1][0].axes:
        cause = "Q takes several probabilities only for one number"
        raise SpecError(cause, tree.span, "write one query for each probability")
    (body, *events), axes = scope.operands(*zip(*pairs, strict=True))
    probability = _probability(events.pop(0), pairs[1][1]) if kind == "Q" else ops.ZERO
    event = reduce(ops.logical_and, events) if events else ops.ONE
    return Value(ops.query(kind, body, event, probability, tuple(given)), axes)


def condition(scope: Evaluator, item: Item, tree: Tree) -> Value:
    """The item, which must be true or false."""
    value = scope.numbers(item, tree)
    if value.condition or _is_flag(scope, value.node):
        return value
    raise SpecError(
        f"{tree.text} is not a condition",
        tree.span,
        f"compare it, as in {tree.text} > 0; E({tree.text}) is its mean, and only a prediction may follow a bar alone",
    )


def _is_flag(scope: Evaluator, node: Node) -> bool:
    if node.settled:
        return bool(FLAG.contains(node.value).all())
    name = unknown_behind(node)
    return name is not None and scope.laws[name].domain.discrete and interval(node, scope.ranges) == (0, 1)


def _probability(node: Node, tree: Tree) -> Node:
    if not node.settled or not OPEN_UNIT.contains(node.value).all():
        cause = f"Q needs a fixed probability above 0 and below 1, which {tree.text} is not"
        raise SpecError(cause, tree.span, "write the 95th percentile as Q(x, 0.95)")
    return node
