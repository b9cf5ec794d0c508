"""The matrix product, with NumPy's rules for vectors and for stacks."""

from collections.abc import Collection, Sequence
from functools import partial

from bayesc.expr import batched_linalg
from bayesc.expr.algebra import ONE, add, as_node, joint_shape, mul
from bayesc.expr.node import Interval, Node, Operand, Shape, intern
from bayesc.expr.operations.moves import transpose
from bayesc.expr.operations.record import Link, Stacked, Step, Terms, link_to_all, operation, product_bounds
from bayesc.expr.shapes import positions, reshape, split_unknown_scalar


def matmul(left: Operand, right: Operand) -> Node:
    a, b = as_node(left), as_node(right)
    if not a.shape or not b.shape or int(a.shape[-1]) != int(b.shape[-min(2, b.ndim)]):
        raise ValueError(f"cannot multiply matrices of shapes {a.shape} and {b.shape}")
    columns = b.shape[-1:] if b.ndim > 1 else ()
    (first, a), (second, b) = split_unknown_scalar(a), split_unknown_scalar(b)
    product = intern("matmul", (a, b), joint_shape(a.shape[:-2], b.shape[:-2]) + a.shape[-2:-1] + columns)
    return product if first is second is ONE else mul(first, second, product)


@operation("matmul")
class MatrixProduct(Stacked):
    ranks, keeps_integers = (2, 2), True
    builder = staticmethod(matmul)

    def step(self, node: Node) -> Step:
        return partial(batched_linalg.matmul, node.shape), node.args

    def cost(self, node: Node, args: Sequence[Node]) -> tuple[int, int]:
        return max(node.size, 1), max(arg.size for arg in args) // 8

    def bounds(self, node: Node, operands: list[Interval]) -> Interval:
        count = node.args[0].shape[-1]
        return product_bounds(product_bounds((count, count), operands[0]), operands[1])

    def linear_in(self, node: Node, varying: Collection[int]) -> Sequence[int] | None:
        return list(varying) if len(varying) == 1 else None

    def coefficients(self, node: Node, args: list[Node], linear: Sequence[int]) -> Node | None:
        left, right = args
        if max(arg.ndim for arg in node.args) > 2:
            return None
        if 0 in linear:
            return matmul(transpose(right) if right.ndim == 2 else right, left)
        flat = reshape(right, (right.shape[0], right.size // right.shape[0]))
        return reshape(matmul(left, flat), (*node.shape, right.shape[-1]))

    def reads(self, node: Node) -> list[Link]:
        left, right = node.args
        rows = positions(left.shape[:-1])
        by_row = Link(rows[..., None] if right.ndim > 1 else rows, {0: rows[..., None]}, rows.size)
        if right.ndim == 1:
            return [by_row, link_to_all(1)]
        columns = positions(right.shape[:-2] + right.shape[-1:])
        return [
            by_row,
            Link(columns[..., None, :] if left.ndim > 1 else columns, {1: columns[..., None, :]}, columns.size),
        ]

    def rows_from(self, node: Node) -> Sequence[int] | None:
        return [0] if node.args[0].ndim == 2 >= node.args[1].ndim else None

    def combine(self, node: Node, terms: Terms) -> Node:
        return add(*map(mul, terms(0), terms(1)))

    def stack_shapes(self, node: Node) -> list[Shape]:
        left, right = node.args
        return [left.shape, right.shape if right.ndim > 1 else (*right.shape, 1)]
