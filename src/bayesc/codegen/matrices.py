"""Products, Cholesky factors and triangular inverses of stacks of matrices, in the form of a record's `Kernel`."""

from typing import Any

import numpy as np
from numba import carray, njit

from bayesc.numerics.jit import ARITHMETIC

_SMALL_PRODUCT = 256  # multiplications, which take about as long as a call of BLAS does


@njit(**ARITHMETIC)
def _squares(pointer: Any, sizes: Any) -> Any:
    return carray(pointer, (sizes[0], sizes[1], sizes[1]))


@njit(**ARITHMETIC)
def _factors(product: Any, left: Any, right: Any, sizes: Any) -> Any:
    count, rows, inner, columns = sizes[2], sizes[3], sizes[4], sizes[5]
    return (
        carray(product, (count, rows, columns)),
        carray(left, (count, rows, inner)),
        carray(right, (count, inner, columns)),
    )


@njit(**ARITHMETIC)
def _invert(lower: Any, inverse: Any) -> None:
    for i in range(len(lower)):
        for j in range(len(lower)):
            inverse[i, j] = i == j
        for k in range(i):
            weight = lower[i, k]
            for j in range(k + 1):
                inverse[i, j] -= weight * inverse[k, j]
        for j in range(i + 1):
            inverse[i, j] /= lower[i, i]


@njit(**ARITHMETIC)
def _multiply(left: Any, right: Any, product: Any) -> None:
    if product.size * len(right) > _SMALL_PRODUCT:
        np.dot(left, right, product)
        return
    for i in range(len(left)):
        for j in range(right.shape[1]):
            total = 0.0
            for k in range(len(right)):
                total += left[i, k] * right[k, j]
            product[i, j] = total


def multiply(result: Any, first: Any, second: Any, sizes: Any) -> None:
    product, left, right = _factors(result, first, second, sizes)
    for k in range(len(product)):
        _multiply(left[k], right[k], product[k])


def multiply_back(to_first: Any, to_second: Any, given: Any, result: Any, first: Any, second: Any, sizes: Any) -> None:
    """The sizes start with whether each factor needs its share."""
    adjoint, left, right = _factors(given, first, second, sizes)
    _, to_left, to_right = _factors(given, to_first, to_second, sizes)
    for k in range(len(adjoint)):
        if sizes[0]:
            _multiply(adjoint[k], right[k].T, to_left[k])
        if sizes[1]:
            _multiply(left[k].T, adjoint[k], to_right[k])


def cholesky(result: Any, first: Any, sizes: Any) -> None:
    """NaN appears where a matrix is not positive definite."""
    lower, matrix = _squares(result, sizes), _squares(first, sizes)
    for k in range(len(matrix)):
        for i in range(sizes[1]):
            for j in range(i + 1):
                rest = matrix[k, i, j]
                for column in range(j):
                    rest -= lower[k, i, column] * lower[k, j, column]
                lower[k, i, j] = np.sqrt(rest) if i == j else rest / lower[k, j, j]


def cholesky_back(share: Any, given: Any, result: Any, first: Any, sizes: Any) -> None:
    matrix, adjoint, lower = _squares(share, sizes), _squares(given, sizes), _squares(result, sizes)
    scratch = np.empty((3, sizes[1], sizes[1]))
    inverse, middle, half = scratch[0], scratch[1], scratch[2]
    for k in range(len(matrix)):
        _invert(lower[k], inverse)
        _multiply(lower[k].T, adjoint[k], middle)
        for i in range(sizes[1]):
            for j in range(i + 1):
                middle[i, j] = middle[j, i] = middle[i, j] / 2
        _multiply(middle, inverse, half)
        _multiply(inverse.T, half, matrix[k])


def invert_lower(result: Any, first: Any, sizes: Any) -> None:
    inverse, lower = _squares(result, sizes), _squares(first, sizes)
    for k in range(len(lower)):
        _invert(lower[k], inverse[k])


def invert_lower_back(share: Any, given: Any, result: Any, first: Any, sizes: Any) -> None:
    lower, adjoint, inverse = _squares(share, sizes), _squares(given, sizes), _squares(result, sizes)
    half = np.empty((sizes[1], sizes[1]))
    for k in range(len(lower)):
        _multiply(adjoint[k], inverse[k].T, half)
        _multiply(inverse[k].T, half, lower[k])
        for i in range(sizes[1]):
            for j in range(sizes[1]):
                lower[k, i, j] = -lower[k, i, j] if j <= i else 0.0
