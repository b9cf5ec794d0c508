"""Products, Cholesky factors and triangular inverses of stacks of matrices, in the form of a record's `Kernel`."""

import ctypes
from typing import Any

import numpy as np

from bayesc.numerics.primitives import address_of, borrow, call, give_back, view

_SMALL_PRODUCT = 512  # multiplications, which take about as long as a call of BLAS does
_PLAIN, _TRANSPOSED = ord("N"), ord("T")


def blas(multiplications: int) -> int:
    """The address of `dgemm` for products of this size, or 0 if they are too small for it. `sizes` start with it."""
    if multiplications <= _SMALL_PRODUCT:
        return 0
    from scipy import LowLevelCallable
    from scipy.linalg import cython_blas

    dgemm = LowLevelCallable.from_cython(cython_blas, "dgemm")
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return int(pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(dgemm.function, dgemm.signature.encode()))


def _squares(pointer: Any, sizes: Any) -> Any:
    return view(pointer, (sizes[1], sizes[2], sizes[2]))


def _factors(product: Any, left: Any, right: Any, sizes: Any) -> Any:
    count, rows, inner, columns = sizes[3], sizes[4], sizes[5], sizes[6]
    return (
        view(product, (count, rows, columns)),
        view(left, (count, rows, inner)),
        view(right, (count, inner, columns)),
    )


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


def _by_blas(dgemm: int, left: Any, right: Any, product: Any, flips: tuple[bool, bool]) -> None:
    """BLAS lays matrices out by columns, so it is asked for the transpose of the product."""
    integers, scales = borrow((7,), np.int32), borrow((2,))
    (rows, columns), inner, scales[0] = product.shape, len(right), 1.0
    integers[0], integers[1] = _TRANSPOSED if flips[1] else _PLAIN, _TRANSPOSED if flips[0] else _PLAIN
    integers[2], integers[3], integers[4] = columns, rows, inner
    integers[5], integers[6] = inner if flips[1] else columns, rows if flips[0] else inner
    at, one = address_of(integers), address_of(scales)
    call(
        dgemm, at, at + 4, at + 8, at + 12, at + 16, one, address_of(right), at + 20, address_of(left), at + 24,
        one + 8, address_of(product), at + 8,
    )  # fmt: skip
    give_back(integers)
    give_back(scales)


def _multiply(left: Any, right: Any, product: Any, dgemm: int) -> None:
    if dgemm:
        _by_blas(dgemm, left, right, product, (not left.flags.c_contiguous, not right.flags.c_contiguous))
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
        _multiply(left[k], right[k], product[k], sizes[0])


def multiply_back(to_first: Any, to_second: Any, given: Any, result: Any, first: Any, second: Any, sizes: Any) -> None:
    """The second and third sizes say whether each factor needs its share."""
    adjoint, left, right = _factors(given, first, second, sizes)
    _, to_left, to_right = _factors(given, to_first, to_second, sizes)
    for k in range(len(adjoint)):
        if sizes[1]:
            _multiply(adjoint[k], right[k].T, to_left[k], sizes[0])
        if sizes[2]:
            _multiply(left[k].T, adjoint[k], to_right[k], sizes[0])


def cholesky(result: Any, first: Any, sizes: Any) -> None:
    """NaN appears where a matrix is not positive definite."""
    lower, matrix = _squares(result, sizes), _squares(first, sizes)
    for k in range(len(matrix)):
        for i in range(sizes[2]):
            for j in range(i + 1):
                rest = matrix[k, i, j]
                for column in range(j):
                    rest -= lower[k, i, column] * lower[k, j, column]
                lower[k, i, j] = np.sqrt(rest) if i == j else rest / lower[k, j, j]


def cholesky_back(share: Any, given: Any, result: Any, first: Any, sizes: Any) -> None:
    matrix, adjoint, lower = _squares(share, sizes), _squares(given, sizes), _squares(result, sizes)
    scratch = borrow((3, sizes[2], sizes[2]))
    inverse, middle, half = scratch[0], scratch[1], scratch[2]
    for k in range(len(matrix)):
        _invert(lower[k], inverse)
        _multiply(lower[k].T, adjoint[k], middle, sizes[0])
        for i in range(sizes[2]):
            for j in range(i + 1):
                middle[i, j] = middle[j, i] = middle[i, j] / 2
        _multiply(middle, inverse, half, sizes[0])
        _multiply(inverse.T, half, matrix[k], sizes[0])
    give_back(scratch)


def invert_lower(result: Any, first: Any, sizes: Any) -> None:
    inverse, lower = _squares(result, sizes), _squares(first, sizes)
    for k in range(len(lower)):
        _invert(lower[k], inverse[k])


def invert_lower_back(share: Any, given: Any, result: Any, first: Any, sizes: Any) -> None:
    lower, adjoint, inverse = _squares(share, sizes), _squares(given, sizes), _squares(result, sizes)
    half = borrow((sizes[2], sizes[2]))
    for k in range(len(lower)):
        _multiply(adjoint[k], inverse[k].T, half, sizes[0])
        _multiply(inverse[k].T, half, lower[k], sizes[0])
        for i in range(sizes[2]):
            for j in range(sizes[2]):
                lower[k, i, j] = -lower[k, i, j] if j <= i else 0.0
    give_back(half)
