"""Comparisons of numbers and of labels, and `and`, `or` and `not`."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import TYPE_CHECKING

from bayesc.errors import SpecError
from bayesc.expr import Node, ops
from bayesc.families import FLAG
from bayesc.model.domains import unknown_behind
from bayesc.model.values import Cells, Item, Value
from bayesc.syntax import Tree

if TYPE_CHECKING:
    from bayesc.model.expressions.evaluator import Evaluator

_RELATIONS: dict[str, Callable[[Node, Node], Node]] = {
    "<": ops.less,
    "<=": ops.less_equal,
    ">": lambda a, b: ops.less(b, a),
    ">=": lambda a, b: ops.less_equal(b, a),
    "==": ops.equal,
    "!=": lambda a, b: ops.logical_not(ops.equal(a, b)),
}


def compare(scope: Evaluator, tree: Tree, items: list[Item]) -> Value:
    if scope.inputs.symbolic and any(part.kind == "string" for part in tree.args):
        return scope.inputs.compared_with_label(tree, items)
    labelled = all(map(_may_be_labels, items)) and any(map(_must_be_labels, items))
    if labelled or all(isinstance(item, Cells) or item.node.settled for item in items):
        from bayesc.model.expressions.ranking import ranked_integers, ranked_labels

        items = (ranked_labels if labelled else ranked_integers)(scope, tree, items)
    nodes, axes = scope.operands(items, tree.args)
    links = [_RELATIONS[sign](a, b) for sign, a, b in zip(tree.value, nodes, nodes[1:], strict=False)]
    return Value(reduce(ops.logical_and, links), axes, condition=True)


def logic(scope: Evaluator, tree: Tree, items: list[Item]) -> Value:
    nodes, axes = scope.operands(items, tree.args)
    for node, item, part in zip(nodes, items, tree.args, strict=True):
        if node.unknowns:  # as in P(a and b > 0), where a is never exactly 0
            condition(scope, item, part)
    if tree.kind == "not":
        return Value(ops.logical_not(nodes[0]), axes, condition=True)
    return Value(reduce(ops.logical_and if tree.kind == "and" else ops.logical_or, nodes), axes, condition=True)


def condition(scope: Evaluator, item: Item, tree: Tree) -> Value:
    """The item, which must be true or false."""
    value = scope.numbers(item, tree)
    if value.condition or _is_flag(scope, value.node):
        return value
    raise SpecError(f"{tree.text} is not a condition", tree.span, f"compare it with something, as in {tree.text} > 0")


def _is_flag(scope: Evaluator, node: Node) -> bool:
    if node.settled:
        return bool(FLAG.contains(node.value).all())
    if node in scope.inputs.completed:  # its known values share the law of those that are missing
        node = node.args[1]
    name = unknown_behind(node)
    return name is not None and scope.laws[name].domain.discrete and scope.ranges[name] == (0, 1)


def _may_be_labels(item: Item) -> bool:
    return item.column is not None if isinstance(item, Cells) else item.levels is not None


def _must_be_labels(item: Item) -> bool:
    if isinstance(item, Value):
        return True
    return item.column is not None and not (item.name and item.column.numeric)
