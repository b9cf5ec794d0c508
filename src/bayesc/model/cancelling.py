"""Simplifying must not give a value to what has none: k / k is not 1 where k is 0, nor exp(log(m)) m where m < 0."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from bayesc.expr import Interval, Node, interval, ops
from bayesc.expr.algebra import raw
from bayesc.families import REAL, Domain, Law
from bayesc.model.undefined import undefined_where, where_undefined

if TYPE_CHECKING:
    from bayesc.model.expressions.evaluator import Evaluator


class _Declared(NamedTuple):
    scope: Evaluator

    def law(self, node: Node) -> Law | None:
        return self.scope.laws.get(node.attr)

    def domain(self, name: str) -> Domain:
        return self.scope.laws[name].domain if name in self.scope.laws else REAL

    def interval(self, node: Node) -> Interval:
        return interval(node, self.scope.ranges)


def combined(scope: Evaluator, op: str, operands: Sequence[Node]) -> Node:
    """Their sum, product or power."""
    result = ops.build(op, *operands)
    return result if _keeps(result, operands) else _guarded(scope, result, raw(op, *operands))


def applied(scope: Evaluator, result: Node, operand: Node) -> Node:
    """The result of a function, which may have undone another."""
    return result if _keeps(result, [operand]) else _guarded(scope, result, operand)


def _keeps(result: Node, operands: Sequence[Node]) -> bool:
    """Whether the random terms or factors of the operands are all still there."""
    result = ops.core(result)
    kept = {result, *result.args, *(inner for arg in result.args for inner in arg.args)}
    parts = (part for x in map(ops.core, operands) for part in (x.args if x.op in ("add", "mul") else [x]))
    return all(part in kept for part in parts if part.unknowns)


def _guarded(scope: Evaluator, result: Node, written: Node) -> Node:
    fault = where_undefined(written, _Declared(scope), {})
    is_lost = fault is not ops.ZERO and fault is not where_undefined(result, _Declared(scope), {})
    return undefined_where(fault, result) if is_lost else result
