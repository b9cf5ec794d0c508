"""Finds out whether an expression is affine in some unknowns, and with which coefficients."""

from collections.abc import Callable, Set
from typing import NamedTuple

import numpy as np

from bayesc.expr import ops
from bayesc.expr.node import Node, Shape, walk
from bayesc.expr.rewrite import element_index, gather


class Affine(NamedTuple):
    """offset + the sum of slope * leaf + the sum of matrix @ unknown. No coefficient holds the unknowns.

    A leaf is an unknown or a `take` of one at a fixed index, and it broadcasts against its slope and the offset.
    A matrix has one last axis for the flattened unknown, and its other axes broadcast likewise.
    """

    offset: Node
    slopes: dict[Node, Node]
    matrices: dict[Node, Node]

    def variables(self) -> list[Node]:
        return list(dict.fromkeys([*map(variable_of, self.slopes), *self.matrices]))

    def matrix(self, variable: Node, shape: Shape) -> Node:
        """All the coefficients of one unknown, as a dense array of `shape` and then its flattened size."""
        parts = [self.matrices[variable]] if variable in self.matrices else []
        for leaf, slope in self.slopes.items():
            if variable_of(leaf) is variable:
                chosen = element_index(leaf, leaf.shape)[..., None] == np.arange(variable.size)
                parts.append(
                    _column(slope) * ops.data("", chosen, (*leaf.shape, variable.size))
                    if variable.size > 1
                    else _column(slope)
                )
        return ops.broadcast(ops.add(*parts), (*shape, variable.size))


def variable_of(leaf: Node) -> Node:
    return leaf.args[0] if leaf.op == "take" else leaf


def affine(root: Node, names: Set[str]) -> Affine | None:
    """`root` as an affine function of the unknowns with these names, or None if its form is not that."""
    forms: dict[Node, Affine] = {}
    for node in walk([root], lambda node: not names.isdisjoint(node.unknowns)):
        if names.isdisjoint(node.unknowns):
            forms[node] = Affine(node, {}, {})
        elif (form := _combine(node, [forms[arg] for arg in node.args])) is not None:
            forms[node] = form
        else:
            return None
    return forms[root]


def _column(x: Node) -> Node:
    return ops.reshape(x, (*x.shape, 1))


def _varies(form: Affine) -> bool:
    return bool(form.slopes or form.matrices)


def _sum(forms: list[Affine]) -> Affine:
    def joined(tables: list[dict[Node, Node]]) -> dict[Node, Node]:
        parts: dict[Node, list[Node]] = {}
        for table in tables:
            for key, coefficient in table.items():
                parts.setdefault(key, []).append(coefficient)
        return {key: found[0] if len(found) == 1 else ops.add(*found) for key, found in parts.items()}

    offset = ops.add(*(form.offset for form in forms))
    return Affine(offset, joined([form.slopes for form in forms]), joined([form.matrices for form in forms]))


def _scaled(form: Affine, scale: Node) -> Affine:
    slopes = {leaf: slope * scale for leaf, slope in form.slopes.items()}
    return Affine(form.offset * scale, slopes, {x: matrix * _column(scale) for x, matrix in form.matrices.items()})


def _combine(node: Node, forms: list[Affine]) -> Affine | None:
    op, args = node.op, node.args
    varying = [i for i, form in enumerate(forms) if _varies(form)]
    if op == "unknown":
        return Affine(ops.ZERO, {node: ops.ONE}, {})
    if op in ("add", "broadcast"):
        return _sum(forms)
    if op in ("mul", "weigh") and len(varying) == 1:
        return _scaled(forms[varying[0]], ops.mul(*(arg for i, arg in enumerate(args) if i != varying[0])))
    if op == "where" and 0 not in varying:
        return _sum([_scaled(forms[1], ops.where(args[0], 1, 0)), _scaled(forms[2], ops.where(args[0], 0, 1))])
    if op == "take" and args[1].settled:
        return _gathered(forms[0], *args)
    if op == "matmul" and len(varying) == 1 and not node.shape:
        return _total(_scaled(forms[varying[0]], args[1 - varying[0]]), args[0].shape)
    if op == "matmul" and len(varying) == 1 and max(arg.ndim for arg in args) <= 2:
        return _multiplied(node, forms, varying[0])
    if op == "concatenate":
        return _through(node, forms, lambda matrices: ops.concatenate(matrices, node.attr))
    if op == "sum" and not node.shape:
        return _total(forms[0], args[0].shape)
    if op == "sum":
        return _through(node, forms, lambda matrices: ops.total(matrices[0], node.attr))
    if op in ("reshape", "transpose"):
        order = ops.positions(args[0].shape)
        order = order.reshape(node.shape) if op == "reshape" else order.swapaxes(-1, -2)
        return _gathered(forms[0], args[0], ops.as_node(order))
    return None


def _gathered(form: Affine, source: Node, index: Node) -> Affine:
    def at_index(x: Node) -> Node:
        return ops.core(gather(ops.broadcast(x, source.shape), index)) if x.shape else x

    def rows_at_index(matrix: Node, size: int) -> Node:
        rows = index.value.astype(np.intp)[..., None] * size + np.arange(size)
        return ops.take(ops.broadcast(matrix, (*source.shape, size)), rows)

    slopes = [Affine(ops.ZERO, {at_index(leaf): at_index(slope)}, {}) for leaf, slope in form.slopes.items()]
    matrices = {x: rows_at_index(matrix, x.size) for x, matrix in form.matrices.items()}
    return _sum([Affine(at_index(form.offset), {}, matrices), *slopes])


def _total(form: Affine, shape: Shape) -> Affine:
    """The sum of all the elements, which needs no square matrix on the way."""
    rows = [(x, ops.total_to(ops.broadcast(m, (*shape, x.size)), (x.size,))) for x, m in form.matrices.items()]
    for leaf, slope in form.slopes.items():
        x = variable_of(leaf)
        rows.append((x, ops.segment_sum(slope, element_index(leaf, shape), (x.size,))))
    parts = [
        Affine(ops.ZERO, {}, {x: row}) if x.shape else Affine(ops.ZERO, {x: ops.take(row, 0)}, {}) for x, row in rows
    ]
    return _sum([Affine(ops.total(ops.broadcast(form.offset, shape)), {}, {}), *parts])


def _through(node: Node, forms: list[Affine], on_matrices: Callable[[list[Node]], Node]) -> Affine:
    """For a linear operation that mixes elements, which `on_matrices` repeats on dense coefficients."""
    pairs = list(zip(forms, node.args, strict=True))
    variables = dict.fromkeys(x for form in forms for x in form.variables())
    offset = ops.rebuild(node, [ops.broadcast(form.offset, arg.shape) for form, arg in pairs])
    return Affine(offset, {}, {x: on_matrices([form.matrix(x, arg.shape) for form, arg in pairs]) for x in variables})


def _multiplied(node: Node, forms: list[Affine], side: int) -> Affine:
    fixed, varying, form = node.args[1 - side], node.args[side], forms[side]
    weights = ops.transpose(fixed) if side == 0 and fixed.ndim == 2 else fixed
    if varying.op == "unknown" and varying.ndim == 1:
        return Affine(ops.ZERO, {}, {varying: weights})

    def product(matrix: Node) -> Node:
        if side == 0:
            return weights @ matrix
        flat = ops.reshape(matrix, (varying.shape[0], matrix.size // varying.shape[0]))
        return ops.reshape(weights @ flat, (*node.shape, matrix.shape[-1]))

    offset = ops.broadcast(form.offset, varying.shape)
    matrices = {x: product(form.matrix(x, varying.shape)) for x in form.variables()}
    return Affine(
        ops.ZERO if ops.core(offset) is ops.ZERO else offset @ fixed if side == 0 else fixed @ offset, {}, matrices
    )
