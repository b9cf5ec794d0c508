"""Logarithms of the incomplete gamma and beta functions, and their inverses, far beyond where SciPy's underflow.

An inverse gives nan where it cannot be trusted, which makes `Tails` search instead.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from bayesc.expr import Array
from bayesc.families.nodes import opaque

_UNDERFLOW = -600.0
_LARGE_SHAPE = 1e4  # beyond it SciPy's gamma series stops short, from four standard deviations out
_HUGE_SHAPE = 1e6  # beyond it SciPy's incomplete beta grows slow, and in the end fails
_LOG_SERIES = [2 * (-1) ** k / k for k in range(14, 2, -1)]  # of (2 (t - log(1 + t)) / t^2 - 1) / t


@opaque
def log_gamma_cdf(shape: Array, x: Array) -> Array:
    result = np.log(special.gammainc(shape, x))
    return patched(result, _far(result, shape, x) & (x < shape), _log_gamma_lower_tail, shape, x)


@opaque
def log_gamma_sf(shape: Array, x: Array) -> Array:
    result = np.log(special.gammaincc(shape, x))
    result = patched(result, _far(result, shape, x) & (x > shape + 1), _log_gamma_upper_tail, shape, x)
    return patched(result, _far(0, shape, x) & (x < shape), _log_gamma_bulk, shape, x)


def gamma_inverse(log_p: Array, log_q: Array, shape: Array) -> Array:
    left = log_p <= log_q
    x = patched(np.nan, left & (log_p > _UNDERFLOW), special.gammaincinv, shape, np.exp(log_p))
    x = patched(x, ~left & (log_q > _UNDERFLOW), special.gammainccinv, shape, np.exp(log_q))
    return np.where(_far(0, shape, x), np.nan, x)


@opaque
def log_beta_cdf(a: Array, b: Array, x: Array, y: Array) -> Array:
    """`y` is `1 - x`, given apart so that whichever is the smaller keeps its digits."""
    huge = np.minimum(a, b) > _HUGE_SHAPE
    if not huge.any():
        return _log_beta_by_scipy(a, b, x, y)
    huge = huge & (np.abs(x * b - y * a) < 0.05 * np.minimum(a, b))
    return patched(patched(np.nan, huge, _log_beta_by_saddlepoint, a, b, x, y), ~huge, _log_beta_by_scipy, a, b, x, y)


def _log_beta_by_saddlepoint(a: Array, b: Array, x: Array, y: Array) -> Array:
    """Barndorff-Nielsen's formula, whose error falls as the shapes to the power 1.5, in series that do not cancel."""
    p, q = a / (a + b), b / (a + b)
    offset, sd = x * q - y * p, np.sqrt(p * q / (a + b))
    skew = q / p * np.polyval(_LOG_SERIES, offset / p) - p / q * np.polyval(_LOG_SERIES, -offset / q)
    stretch = np.sqrt(1 + offset * skew)
    return special.log_ndtr(offset / sd * stretch - skew * sd / (2 * stretch * special.exprel(2 * np.log(stretch))))


def _log_beta_by_scipy(a: Array, b: Array, x: Array, y: Array) -> Array:
    near_one = y < 1e-3
    p = patched(np.nan, ~near_one, special.betainc, a, b, x)
    p = patched(p, near_one, lambda a, b, y: 1 - special.betainc(b, a, y), a, b, y)
    result = np.log(patched(p, near_one & (p < 0.01), special.betaincc, b, a, y))  # exact, but slow
    return patched(result, (result < _UNDERFLOW) & (x > 0), _log_beta_tail, a, b, x, y)


def beta_inverse(log_p: Array, log_q: Array, a: Array, b: Array) -> Array:
    left, trusted = log_p <= log_q, (np.minimum(log_p, log_q) > -200) & (np.minimum(a, b) < 1e10)
    x = patched(np.nan, left & trusted, special.betaincinv, a, b, np.exp(log_p))
    return patched(x, ~left & trusted, special.betainccinv, a, b, np.exp(log_q))


@opaque
def log_student_cdf(nu: Array, z: Array) -> Array:
    result = np.log(special.stdtr(nu, z))
    return patched(result, ((result < _UNDERFLOW) | (z < -1e100)) & np.isfinite(z), _log_student_tail, nu, z)


def student_inverse(log_p: Array, log_q: Array, nu: Array) -> Array:
    smaller = np.minimum(log_p, log_q)
    z = special.stdtrit(nu, np.exp(smaller))
    z = np.where((smaller > -100) & (z > -1e100), z, np.nan)
    return np.where(log_p <= log_q, z, -z)


def normal_inverse(log_p: Array, log_q: Array) -> Array:
    z = special.ndtri_exp(np.minimum(log_p, log_q))
    return np.where(log_p == log_q, 0.0, np.where(log_p < log_q, z, -z))


def log_beta_front(a: Array, b: Array, x: Array, y: Array) -> Array:
    """log(x^a y^b / B(a, b)), without the cancellation that huge shapes bring."""
    total = a + b
    return _log_gamma_front(a, x * total) + _log_gamma_front(b, y * total) - _log_gamma_front(total, total)


def patched(values: Array | float, where: Array, function: Callable[..., Array], *args: Array) -> Array:
    """`values`, with `function(*args)` in the chosen places, and computed only there."""
    if not np.any(where):
        return np.asarray(values)
    if np.all(where) and np.broadcast(values, where, *args).shape == np.broadcast(*args).shape:
        return function(*args)
    result, where, *whole = np.broadcast_arrays(values, where, *args)
    result = result.astype(float)
    result[where] = function(*(arg[where] for arg in whole))
    return result


def _far(log_tail: Array | float, shape: Array, x: Array) -> Array:
    unsure = (log_tail < _UNDERFLOW) | ((shape > _LARGE_SHAPE) & (np.abs(x - shape) > 4 * np.sqrt(shape)))
    return unsure & (x > 0) & (x < np.inf)


def _log_gamma_front(a: Array, x: Array) -> Array:
    """log(x^a e^-x / gamma(a))."""
    series = 0.5 * np.log(a / (2 * np.pi)) - (1 / 12 - (1 / 360 - 1 / (1260 * a**2)) / a**2) / a
    peak = np.where(a > 50, series, a * np.log(a) - a - special.gammaln(a))
    return peak + a * np.where(x > a / 2, np.log1p((x - a) / a), np.log(x) - np.log(a)) - (x - a)


def _log_gamma_lower_tail(a: Array, x: Array) -> Array:
    def term(i: int) -> tuple[Array, Array]:
        return (-(a + i // 2) if i % 2 else i // 2) * x, a + i

    return _log_gamma_front(a, x) - np.log(_continued_fraction(a, term))


def _log_gamma_bulk(a: Array, x: Array) -> Array:
    return np.log1p(-np.exp(_log_gamma_lower_tail(a, x)))


def _log_gamma_upper_tail(a: Array, x: Array) -> Array:
    return _log_gamma_front(a, x) - np.log(_continued_fraction(x - a + 1, lambda i: (i * (a - i), x - a + 2 * i + 1)))


def _log_beta_tail(a: Array, b: Array, x: Array, y: Array) -> Array:
    return log_beta_front(a, b, x, y) - np.log(a * _beta_fraction(a, b, x))


def _beta_fraction(a: Array, b: Array, x: Array) -> Array:
    def term(i: int) -> tuple[Array, Array]:
        k = i // 2
        return (-(a + k) * (a + b + k) if i % 2 else k * (b - k)) * x / ((a + i - 1) * (a + i)), np.ones_like(x)

    return _continued_fraction(np.ones_like(x), term)


def _log_student_tail(nu: Array, z: Array) -> Array:
    log_ratio = 2 * np.log(-z) - np.log(nu)  # the square itself may overflow
    log_x, log_y = special.log_expit(-log_ratio), special.log_expit(log_ratio)
    front = nu / 2 * log_x + log_y / 2 + np.log(special.poch(nu / 2, 0.5) / np.sqrt(np.pi))
    return front - np.log(nu * _beta_fraction(nu / 2, np.asarray(0.5), np.exp(log_x)))


def _continued_fraction(first: Array, term: Callable[[int], tuple[Array, Array]]) -> Array:
    """first + a1 / (b1 + a2 / (b2 + ...)), by Lentz's method. Far into a tail it needs few terms."""
    value, c, d, previous = first, first, np.zeros_like(first), np.ones_like(first)
    going = np.ones(np.shape(first), bool)
    for i in range(1, 300):
        a, b = term(i)
        c, d = b + a / c, 1 / (b + a * d)
        value = np.where(going, value * c * d, value)
        change = np.abs(c * d - 1)
        going = going & (np.maximum(change, previous) > 3e-15)  # rounding may never leave all quiet at once
        if not going.any():
            break
        previous = change
    return value
