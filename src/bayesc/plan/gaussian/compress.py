"""Shortens the rows of a Gaussian square without expanding it, by Gram-Schmidt and QR."""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from bayesc.expr import Array
from bayesc.numerics.arrays import concatenated

_LEAST_SHARE = 1e-2  # of a square, that a difference of squares may leave
_LEAST_EIGENVALUE = 1e-3  # of the columns' correlations, below which their products would lose too many digits


class Compressed(NamedTuple):
    """Weighted rows of coefficients. What counts is the sum of weight * (row @ anything)^2 within each cell."""

    cells: Array  # -1 for a row that belongs to none
    weights: Array
    columns: Array


def sums_by(cells: Array, values: Array | float, count: int) -> Array:
    """As `np.bincount`, which is slower for first checking the cells."""
    totals = np.zeros(count)
    np.add.at(totals, cells, np.asarray(values, float))
    return totals


def compress(weights: Array, cells: Array | None, count: int, local: list[Array], shared: list[Array]) -> Compressed:
    """A few rows that stand for all: a weighted Gram-Schmidt on each cell's own columns, then a QR of the shared ones.

    `weights` and the columns have one entry for each row, or are single numbers, which cost nothing; but not all are.
    With no `cells`, all rows are in cell 0.
    """
    columns, width = [*local, *shared], len(local) + len(shared)
    length = max(np.size(values) for values in (weights, *columns, *([] if cells is None else [cells])))
    tables = []

    def totals(*factors: Array) -> Array:
        scale = math.prod(factor for factor in factors if not np.ndim(factor))
        if not (arrays := [factor for factor in factors if np.ndim(factor)]):
            return scale * (np.array([length]) if cells is None else sums_by(cells, 1, count))
        *others, last = arrays
        if cells is None:
            return scale * np.array([reduce(np.multiply, others) @ last if others else np.einsum("i->", last)])
        return scale * sums_by(cells, reduce(np.multiply, others, last), count)

    for j in range(len(local)):
        norms = totals(weights, columns[j], columns[j])
        rows = np.zeros((count, width))
        rows[:, j] = 1
        for k in range(j + 1, width):
            rows[:, k] = totals(weights, columns[j], columns[k]) / np.where(norms > 0, norms, 1)
            if cells is None:
                columns[k] = columns[k] - columns[j] * rows[0, k]
            else:
                own, slopes = columns[j], rows[:, k]
                fitted = own * slopes.take(cells) if np.ndim(own) else (own * slopes).take(cells)
                columns[k] = np.subtract(columns[k], fitted, out=fitted)
        used = np.flatnonzero(norms > 0)
        tables.append(Compressed(used, norms[used].astype(float), rows[used]))
    if shared:
        rest = [np.broadcast_to(column, length) for column in columns[len(local) :]]
        rest = [np.sqrt(weights) * column for column in rest] if np.ndim(weights) else rest
        factor = np.sqrt([[rest[0] @ rest[0]]]) if len(rest) == 1 else np.linalg.qr(np.array(rest).T, mode="r")
        rows = np.concatenate([np.zeros((len(factor), len(local))), factor], axis=1)
        tables.append(
            Compressed(np.full(len(rows), -1), np.full(len(rows), 1.0 if np.ndim(weights) else weights), rows)
        )
    return concatenated(tables)


def regress(weights: Array, matrices: list[Array], last: Array) -> Compressed | None:
    """`compress` for one cell, several times sooner; None if the columns of the matrices are too nearly dependent.

    Their products are formed, which costs few digits then. If they fit `last` closely, its residual is taken.
    """
    weighted = [matrix * weights[:, None] for matrix in matrices] if np.ndim(weights) else matrices
    products = np.block([[left.T @ right for right in matrices] for left in weighted])
    lengths = np.sqrt(products.diagonal())
    if not (np.isfinite(products).all() and lengths.all()):
        return None
    if np.linalg.eigvalsh(products / lengths / lengths[:, None])[0] < _LEAST_EIGENVALUE:
        return None

    def square(column: Array) -> Array:
        return column @ (weights * column if np.ndim(weights) else column)

    factor, crossed = np.linalg.cholesky(products).T, np.concatenate([last @ matrix for matrix in weighted])
    slopes, whole = np.linalg.solve(products, crossed), square(last)
    if not (squares := whole - slopes @ crossed) > _LEAST_SHARE * whole:
        for matrix, own in zip(matrices, np.split(slopes, np.cumsum([m.shape[1] for m in matrices])), strict=False):
            last = last - matrix @ own
        squares = square(last)
    rows = np.block([[factor, (factor @ slopes)[:, None]], [np.zeros(len(slopes)), np.sqrt(squares)]])
    return Compressed(np.full(len(rows), -1), np.full(len(rows), 1.0 if np.ndim(weights) else weights), rows)
