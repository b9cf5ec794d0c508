"""The functions of `ops` on plain NumPy arrays: pass this module as a density's `m` to compute it directly."""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from bayesc.expr.node import Array

exp, expm1, log, log1p, sqrt = np.exp, np.expm1, np.log, np.log1p, np.sqrt
sin, cos, atan, atan2, floor, sign = np.sin, np.cos, np.arctan, np.arctan2, np.floor, np.sign
maximum, minimum, logaddexp, where, abs, power = np.maximum, np.minimum, np.logaddexp, np.where, np.abs, np.power
lgamma, digamma, logistic, logit = special.gammaln, special.digamma, special.expit, special.logit
Phi, log_Phi, probit = special.ndtr, special.log_ndtr, special.ndtri
inv, equal = np.linalg.inv, np.equal

_STIRLING_FROM = 1e5
_MANY = 200  # elements, from which several quick passes beat one slow one


def softplus(x: Any) -> Array:
    """log(1 + exp(x))."""
    if getattr(x, "size", 1) < _MANY // 2:
        return np.logaddexp(0.0, x)
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def log1mexp(x: Any) -> Array:
    """log(1 - exp(x)), for x <= 0."""
    return np.where(x > -0.693, np.log(-np.expm1(x)), np.log1p(-np.exp(x)))


def log_i0(x: Any) -> Array:
    return np.log(special.i0e(x)) + np.abs(x)


def trigamma(x: Any) -> Array:
    return special.zeta(2, x)


def bessel_ratio(x: Any) -> Array:
    """I1(x) / I0(x), the derivative of `log_i0`."""
    return special.i1e(x) / special.i0e(x)


def lpoch(a: Any, k: Any) -> Array:
    """lgamma(a + k) - lgamma(a), which keeps its digits when both are huge."""
    end = a + k
    plain = lgamma(end) - lgamma(a)
    if not np.count_nonzero(a > _STIRLING_FROM):
        return plain
    series = (a - 0.5) * np.log1p(k / a) + k * (np.log(end) - 1) - k / a / (12 * end)
    return np.where((a > _STIRLING_FROM) & (end > _STIRLING_FROM), series, plain)


def weigh(weight: Any, x: Any) -> Array:
    """weight * x, and 0 where the weight is, whatever x."""
    product = weight * x
    return np.where(weight == 0, 0.0, product) if math.isnan(np.add.reduce(product, None)) else product


def _weighed(fused: np.ufunc, logarithm: np.ufunc, x: Any, y: Any) -> Array:
    """SciPy's takes a logarithm for each element of the result, however few `y` has."""
    if getattr(x, "size", 1) < _MANY:
        return fused(x, y)
    with np.errstate(all="ignore"):
        return weigh(x, logarithm(y))


xlogy, xlog1py = partial(_weighed, special.xlogy, np.log), partial(_weighed, special.xlog1py, np.log1p)


def total_last(x: Any) -> Array:
    return np.sum(x, axis=-1)


def pick(table: Any, index: Any) -> Array:
    """`table[..., index]`, with the leading axes of the table broadcast against the index."""
    table, index = np.asarray(table), np.asarray(index, dtype=np.intp)
    rows = np.broadcast_shapes(table.shape[:-1], index.shape)
    full = np.broadcast_to(table, (*rows, table.shape[-1]))
    return np.take_along_axis(full, np.broadcast_to(index, rows)[..., None], axis=-1)[..., 0]


def transpose(matrix: Any) -> Array:
    return np.swapaxes(matrix, -1, -2)


def trace_product(left: Any, right: Any) -> Array:
    """The trace of the product of two symmetric matrices."""
    return np.sum(left * right, axis=(-2, -1))


def cholesky(matrix: Any) -> Array:
    """The lower factor; NaN for each matrix that is not positive definite."""
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return np.full(np.shape(matrix), np.nan) if np.ndim(matrix) == 2 else _cholesky_by_columns(matrix)


@np.errstate(all="ignore")
def _cholesky_by_columns(stack: Array) -> Array:
    """For a stack in which some fail, all at once: a call for each would take a hundred times as long."""
    factor = np.zeros(stack.shape)
    for j in range(stack.shape[-1]):
        column = stack[..., j:, j] - np.einsum("...ik,...k->...i", factor[..., j:, :j], factor[..., j, :j])
        factor[..., j:, j] = column / np.sqrt(column[..., :1])
    factor[np.isnan(factor[..., -1, -1])] = np.nan
    return factor


def logdet(matrix: Any) -> Array:
    """Of a positive definite matrix."""
    return 2 * np.log(np.diagonal(cholesky(matrix), axis1=-2, axis2=-1)).sum(axis=-1)


def mahalanobis(deviation: Any, covariance: Any) -> Array:
    """deviation' covariance^-1 deviation."""
    whitened = inv(cholesky(covariance)) @ np.asarray(deviation)[..., None]
    return np.sum(whitened**2, axis=(-2, -1))


def triangle(matrix: Any) -> Array:
    """The square R of a QR factorisation. The largest rows go first, which keeps the digits of the small ones."""
    rows, columns = matrix.shape[-2:]
    if rows < columns:
        matrix = np.concatenate([matrix, np.zeros((*matrix.shape[:-2], columns - rows, columns))], axis=-2)
    order = np.argsort(-np.einsum("...ij,...ij->...i", matrix[..., :-1], matrix[..., :-1]), axis=-1, kind="stable")
    return np.asarray(np.linalg.qr(np.take_along_axis(matrix, order[..., None], axis=-2), mode="r"))


def sums_of_others(x: Array) -> Array:
    """For each entry along the last axis, the sum of all the others. None is subtracted: it may be huge or infinite."""
    zero = np.zeros((*x.shape[:-1], 1))
    before = np.concatenate([zero, x[..., :-1].cumsum(axis=-1)], axis=-1)
    return before + np.concatenate([x[..., :0:-1].cumsum(axis=-1)[..., ::-1], zero], axis=-1)
