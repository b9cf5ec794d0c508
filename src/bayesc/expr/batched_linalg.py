"""Gauss-Jordan, Gram-Schmidt and products for a batch of points, in the last axis. LAPACK takes matrices singly."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from bayesc.expr import numeric
from bayesc.expr.node import Array, Shape

_TINY = 5e-324  # in place of 0, so that a column of zeros gives a row of zeros
NARROW = 12  # the most columns for which a loop over them beats a LAPACK call for each point
_WELL_APART = 3e-3  # the least sine between a column and those before it, for which squaring them loses little


def _batch_first(x: Array, rank: int) -> Array:
    """`x` with its batch axis in front, and padded to `rank` axes after it."""
    moved = x.transpose(-1, *range(x.ndim - 1))
    return moved.reshape(len(moved), *(1,) * (rank - moved.ndim + 1), *moved.shape[1:])


def matmul(shape: Shape, a: Array, b: Array) -> Array:
    if a.shape[-1] == 1 and b.ndim == 2:
        return a[..., 0] @ b
    a, b = a[None] if a.ndim == 2 else a, b[:, None] if b.ndim == 2 else b
    rank = max(a.ndim, b.ndim) - 1
    is_small = max(a.shape[-1], b.shape[-1]) > 64 and a[..., 0].size * b.shape[1] <= NARROW**2
    if rank == 2 and (is_small or b[..., 0].size <= NARROW):
        return np.einsum("ijb,jkb->ikb", a, b).reshape(*shape, -1)
    product = _batch_first(a, rank) @ _batch_first(b, rank)
    return product.reshape(len(product), *shape).transpose(*range(1, len(shape) + 1), 0)


def by_lapack(function: Callable[..., Array], ranks: Sequence[int], *arrays: Array) -> Array:
    """A function of stacks of matrices, on arrays that are padded to `ranks` axes beside the batch."""
    return np.moveaxis(function(*map(_batch_first, arrays, ranks)), 0, -1)


def gram_schmidt(matrix: Array) -> Array:
    """The R of a QR factorisation, a column at a time."""
    width = matrix.shape[1]
    columns = np.array(matrix.swapaxes(0, 1), order="C")
    factor = np.zeros((width, width, matrix.shape[-1]))
    for j, column in enumerate(columns):
        products = np.einsum("kib,ib->kb", columns[j:], column, out=factor[j, j:])
        if j + 1 < width:
            columns[j + 1 :] -= (products[1:] / np.maximum(products[0], _TINY))[:, None] * column
    factor /= np.sqrt(np.maximum(factor.diagonal().T, _TINY))[:, None]
    return factor


def wide_triangle(matrix: Array) -> Array:
    """By Cholesky's method where that is safe, which is several times sooner."""
    stack = np.ascontiguousarray(np.moveaxis(matrix, -1, 0))
    products = stack.mT @ stack
    factors = np.zeros_like(products)
    with suppress(np.linalg.LinAlgError):
        factors = np.linalg.cholesky(products, upper=True)
    if (unsafe := ~(factors.diagonal(0, 1, 2) > _WELL_APART * np.sqrt(products.diagonal(0, 1, 2))).all(1)).any():
        factors[unsafe] = numeric.triangle(stack[unsafe])
    return np.moveaxis(factors, 0, -1)


def gauss_jordan(matrix: Array) -> Array:
    """The inverse, for the whole batch at once. A triangular or positive definite matrix needs no pivoting."""
    found = np.array(matrix, order="C")
    for j, row in enumerate(found):
        pivot, column = 1 / row[j], found[:, j].copy()
        found[:, j], column[j], row[j] = 0, 0, 1
        row *= pivot
        found -= column[:, None] * row
    return found


def inverse(matrices: Array) -> Array:
    """NaN for each matrix that is singular."""
    try:
        return np.linalg.inv(matrices)
    except np.linalg.LinAlgError:
        return np.full(matrices.shape, np.nan) if matrices.ndim == 2 else np.stack([inverse(m) for m in matrices])
