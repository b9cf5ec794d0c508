"""`P`, `E` and `Q`, with what they are given."""

from __future__ import annotations

from functools import reduce
from typing import TYPE_CHECKING, Any

from bayesc.errors import SpecError
from bayesc.expr import Node, ops
from bayesc.families import OPEN_UNIT
from bayesc.model.expressions.comparisons import condition
from bayesc.model.values import Item, Value
from bayesc.syntax import Tree

if TYPE_CHECKING:
    from bayesc.model.expressions.evaluator import Evaluator


def query(scope: Evaluator, tree: Tree, items: list[Any]) -> Value:
    kind, pairs = tree.value, list(zip(items, tree.args, strict=True))
    after_bar: list[tuple[Item, Tree]] = []
    if tree.args[-1].kind == "given":
        after_bar = list(zip(pairs.pop()[0], tree.args[-1].args, strict=True))
    if kind == "Q" and len(pairs) == 1:
        pairs.append(after_bar.pop())
    given: dict[str, None] = {}
    for item, part in after_bar:
        if part.name in scope.predictions:
            given[part.value] = None
        elif part.name not in scope.observed:  # every query is given the data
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


def _probability(node: Node, tree: Tree) -> Node:
    if not node.settled or not OPEN_UNIT.contains(node.value).all():
        cause = f"Q needs a fixed probability above 0 and below 1, which {tree.text} is not"
        raise SpecError(cause, tree.span, "write the 95th percentile as Q(x, 0.95)")
    return node
