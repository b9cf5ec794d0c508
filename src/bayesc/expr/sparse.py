"""An affine form as the entries of a sparse matrix, whose pattern is fixed and whose coefficients are nodes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesc.expr import ops
from bayesc.expr.linear import Affine, affine, variable_of
from bayesc.expr.node import Array, Node, Shape
from bayesc.expr.rewrite import element_index, gather


class Entries(NamedTuple):
    """Coefficients that are one number, `scale`, times `values`, which has one for each entry and is often settled."""

    rows: Array
    columns: Array
    scale: Node
    values: Node


class SparseAffine(NamedTuple):
    """offset + matrix @ the variables, flattened and laid end to end. Entries at one place add up."""

    offset: Node
    terms: list[Entries]

    @property
    def rows(self) -> Array:
        return np.concatenate([np.zeros(0, np.intp), *(term.rows for term in self.terms)])

    @property
    def columns(self) -> Array:
        return np.concatenate([np.zeros(0, np.intp), *(term.columns for term in self.terms)])

    @property
    def coefficients(self) -> Node:
        return ops.concatenate([term.scale * term.values for term in self.terms] or [np.zeros(0)])


def sparse_affine(root: Node, variables: Sequence[Node]) -> SparseAffine | None:
    """The flattened `root` as an affine function of these unknowns, or None if its form is not that."""
    form = affine(root, {x.attr for x in variables})
    return None if form is None else sparse_form(form, root.shape, variables)


def sparse_form(form: Affine, shape: Shape, variables: Sequence[Node]) -> SparseAffine:
    """Of a form that is broadcast to `shape`. Coefficients that are known to be 0 get no entry."""
    starts = dict(zip(variables, ops.offsets(variables), strict=False))
    terms = []
    for leaf, slope in form.slopes.items():
        rows, scale, values = _nonzero(slope, shape)
        terms.append(Entries(rows, starts[variable_of(leaf)] + element_index(leaf, shape).ravel()[rows], scale, values))
    for x, matrix in form.matrices.items():
        places, scale, values = _nonzero(matrix, (*shape, x.size))
        terms.append(Entries(places // x.size, starts[x] + places % x.size, scale, values))
    offset = ops.broadcast(form.offset, shape)
    return SparseAffine(ops.reshape(offset, (offset.size,)), [term for term in terms if len(term.rows)])


def _nonzero(coefficients: Node, shape: Shape) -> tuple[Array, Node, Node]:
    scale, rest = ops.split_unknown_scalar(coefficients)
    if rest.settled:
        values = np.broadcast_to(np.asarray(rest.value, float), shape).ravel()
        places = np.flatnonzero(values)
        return places, scale, ops.data("", values[places])
    places = np.flatnonzero(np.broadcast_to(_may_be_nonzero(rest), shape))
    return places, scale, gather(ops.broadcast(rest, shape), ops.data("", places))


def _may_be_nonzero(node: Node) -> Array:
    if node.settled:
        return node.value != 0
    if node.op not in ("add", "mul", "broadcast"):
        return np.array(True)
    masks = np.broadcast_arrays(*map(_may_be_nonzero, node.args))
    return np.all(masks, axis=0) if node.op == "mul" else np.any(masks, axis=0)
