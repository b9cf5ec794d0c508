"""Matrix algebra for generated code to call, on stacks of matrices, with the adjoint of each operation.

A kernel is given its result, two operands and their sizes. Those named `back` take the result's adjoint first.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import carray, cfunc, njit, types

from bayesc.codegen.jit import ARITHMETIC, compiled_once

_DOUBLES = types.CPointer(types.float64)
_SIGNATURE = types.void(_DOUBLES, _DOUBLES, _DOUBLES, types.CPointer(types.int64))


@cache
def _compiled(name: str) -> Any:
    return compiled_once(cfunc, _SIGNATURE, globals()[name])


def address(name: str) -> int:
    return _compiled(name).address


@njit(**ARITHMETIC)
def _squares(pointer: Any, sizes: Any) -> Any:
    return carray(pointer, (sizes[0], sizes[1], sizes[1]))


@njit(**ARITHMETIC)
def _factors(product: Any, left: Any, right: Any, sizes: Any) -> Any:
    count, rows, inner, columns = sizes[0], sizes[1], sizes[2], sizes[3]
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


def multiply(result: Any, first: Any, second: Any, sizes: Any) -> None:
    product, left, right = _factors(result, first, second, sizes)
    for k in range(len(product)):
        np.dot(left[k], right[k], product[k])


def multiply_back_left(result: Any, first: Any, second: Any, sizes: Any) -> None:
    adjoint, left, right = _factors(first, result, second, sizes)
    for k in range(len(adjoint)):
        np.dot(adjoint[k], right[k].T, left[k])


def multiply_back_right(result: Any, first: Any, second: Any, sizes: Any) -> None:
    adjoint, left, right = _factors(first, second, result, sizes)
    for k in range(len(adjoint)):
        np.dot(left[k].T, adjoint[k], right[k])


def cholesky(result: Any, first: Any, second: Any, sizes: Any) -> None:
    """NaN appears where a matrix is not positive definite."""
    lower, matrix = _squares(result, sizes), _squares(first, sizes)
    for k in range(len(matrix)):
        for i in range(sizes[1]):
            for j in range(i + 1):
                rest = matrix[k, i, j]
                for column in range(j):
                    rest -= lower[k, i, column] * lower[k, j, column]
                lower[k, i, j] = np.sqrt(rest) if i == j else rest / lower[k, j, j]


def cholesky_back(result: Any, first: Any, second: Any, sizes: Any) -> None:
    matrix, adjoint, lower = _squares(result, sizes), _squares(first, sizes), _squares(second, sizes)
    inverse = np.empty((sizes[1], sizes[1]))
    for k in range(len(matrix)):
        _invert(lower[k], inverse)
        middle = np.dot(lower[k].T, adjoint[k])
        for i in range(sizes[1]):
            for j in range(i + 1):
                middle[i, j] = middle[j, i] = middle[i, j] / 2
        np.dot(inverse.T, np.dot(middle, inverse), matrix[k])


def invert_lower(result: Any, first: Any, second: Any, sizes: Any) -> None:
    inverse, lower = _squares(result, sizes), _squares(first, sizes)
    for k in range(len(lower)):
        _invert(lower[k], inverse[k])


def invert_lower_back(result: Any, first: Any, second: Any, sizes: Any) -> None:
    lower, adjoint, inverse = _squares(result, sizes), _squares(first, sizes), _squares(second, sizes)
    for k in range(len(lower)):
        np.dot(inverse[k].T, np.dot(adjoint[k], inverse[k].T), lower[k])
        for i in range(sizes[1]):
            for j in range(sizes[1]):
                lower[k, i, j] = -lower[k, i, j] if j <= i else 0.0
