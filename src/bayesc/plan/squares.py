"""Gaussian squares: finding them in a density, and shortening their rows without expanding them."""

from collections.abc import Set
from typing import NamedTuple

import numpy as np

from bayesc.conjugacy.separate import Piece
from bayesc.expr import Array, Node, Shape, ops


class Square(NamedTuple):
    """-weight * scale * residual^2 / 2, summed over `shape`; with a covariance, the residual has one more axis."""

    weight: Node  # free of the unknowns in question
    scale: Node  # the rest of the precision
    residual: Node
    shape: Shape
    covariance: Node | None = None


def square_of(piece: Piece, names: Set[str]) -> Square | None:
    factors = ops.factors_of(piece.function)
    squared = [f for f in factors if ops.split_power(f)[1] == 2]
    forms = [f for f in factors if f.op == "mahalanobis"]
    chosen = forms or [f for f in squared if f.args[0].op == "add"] or squared
    if not chosen:
        return None
    scale = ops.mul(*(factor for factor in factors if factor is not chosen[0]))
    return Square(-2 * piece.coefficient, scale, chosen[0].args[0], piece.shape, chosen[0].args[1] if forms else None)


class Table(NamedTuple):
    """Weighted rows of coefficients. What counts is the sum of weight * (row @ anything)^2 within each cell."""

    cells: Array  # -1 for a row that belongs to none
    weights: Array
    columns: Array


def compress(weights: Array, cells: Array | None, count: int, local: list[Array], shared: list[Array]) -> Table:
    """A few rows that stand for all: a weighted Gram-Schmidt on each cell's own columns, then a QR of the shared ones.

    `weights` has one entry for each row; a column may be a single number. With no `cells`, all rows are in cell 0.
    """
    columns, width = [*local, *shared], len(local) + len(shared)
    tables = []

    def totals(values: Array) -> Array:
        return values.sum(keepdims=True) if cells is None else np.bincount(cells, values, count)

    for j in range(len(local)):
        weighted = weights * columns[j]
        norms = totals(weighted * columns[j])
        rows = np.zeros((count, width))
        rows[:, j] = 1
        for k in range(j + 1, width):
            rows[:, k] = totals(weighted * columns[k]) / np.where(norms > 0, norms, 1)
            columns[k] = columns[k] - columns[j] * (rows[0, k] if cells is None else rows[:, k][cells])
        used = np.flatnonzero(norms > 0)
        tables.append(Table(used, norms[used], rows[used]))
    if shared:
        roots = np.sqrt(weights)
        factor = np.linalg.qr(np.array([roots * column for column in columns[len(local) :]]).T, mode="r")
        rows = np.concatenate([np.zeros((len(factor), len(local))), factor], axis=1)
        tables.append(Table(np.full(len(rows), -1), np.ones(len(rows)), rows))
    return Table(*map(np.concatenate, zip(*tables, strict=True)))
