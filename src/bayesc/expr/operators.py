"""Gives `Node` its operators, its value and its text."""

from collections.abc import Callable

from bayesc.expr import ops
from bayesc.expr.node import Binary, Node, Operand
from bayesc.expr.program import settle
from bayesc.expr.text import show


def _reflected(build: Callable[[Operand, Node], Node]) -> Binary:
    return lambda node, other: build(other, node)


Node.settle = settle
Node.__repr__ = show  # type: ignore[assignment]
Node.__neg__ = lambda node: ops.mul(-1, node)
Node.__add__, Node.__radd__ = ops.add, _reflected(ops.add)
Node.__sub__, Node.__rsub__ = ops.subtract, _reflected(ops.subtract)
Node.__mul__, Node.__rmul__ = ops.mul, _reflected(ops.mul)
Node.__truediv__, Node.__rtruediv__ = ops.div, _reflected(ops.div)
Node.__pow__, Node.__rpow__ = ops.power, _reflected(ops.power)
Node.__matmul__, Node.__rmatmul__ = ops.matmul, _reflected(ops.matmul)
Node.__lt__, Node.__gt__ = lambda node, other: ops.less(node, other), _reflected(ops.less)
Node.__le__, Node.__ge__ = lambda node, other: ops.less_equal(node, other), _reflected(ops.less_equal)
