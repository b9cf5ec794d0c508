"""Pieces that several families have in common."""

import math
from typing import Any

import numpy as np

from bayesc.expr import Array, Shape, ops
from bayesc.families.domains import POSITIVE, REAL, VECTOR
from bayesc.families.family import Family, Formula, Math, Spelling, Value, alias

SIGMA_SPELLINGS = (
    alias("sd", "sigma", POSITIVE),
    Spelling({"var": POSITIVE}, ("sigma",), lambda m, var: (m.sqrt(var),)),
    Spelling({"precision": POSITIVE}, ("sigma",), lambda m, precision: (precision**-0.5,)),
)
LOGIT = Spelling({"logit": REAL}, ("p",), lambda m, logit: (m.logistic(logit),))
LOGITS = Spelling({"logit": VECTOR}, ("p",), lambda m, logit: (m.softmax(logit),))


def log_choose(m: Math, n: Value, k: Value) -> Value:
    return m.lgamma(n + 1) - m.lgamma(k + 1) - m.lgamma(n - k + 1)


def log_multigamma(m: Math, a: Value, size: int) -> Value:
    return size * (size - 1) / 4 * math.log(math.pi) + sum(m.lgamma(a - j / 2) for j in range(size))


def filled(value: Array | float, *args: Array) -> Array:
    """`value` in the shape to which the arguments broadcast."""
    return np.full(np.broadcast(value, *args).shape, value, float)


def infinite_unless(finite: Array, numerator: Array, denominator: Array) -> Array:
    return np.where(finite, numerator / np.where(finite, denominator, 1), np.inf)


def diagonal(matrix: Array) -> Array:
    return np.diagonal(matrix, axis1=-2, axis2=-1)


def last(array: Array, axes: int = 1) -> Array:
    """A number for each value, made to broadcast against the elements of that value."""
    return np.reshape(array, np.shape(array) + (1,) * axes)


def numerics_of(base: Family, convert: Formula) -> dict[str, Any]:
    """The formulas of a special case of `base`, whose arguments are `convert(*args)`."""

    def through(formula: Formula | None, leading: int) -> Formula | None:
        return formula and (lambda *args: formula(*args[:leading], *convert(*args[leading:])))

    leading = {"mean": 0, "variance": 0, "mode": 0, "log_cdf": 2, "log_sf": 2, "inverse": 2, "draw": 2}
    return {name: through(getattr(base, name), count) for name, count in leading.items()}


def by_element(elements: Formula) -> dict[str, Any]:
    """The moments of a vector, from the law of each of its elements."""

    def through(name: str) -> Formula:
        def formula(*args: Array) -> Array:
            family, own = elements(*args)
            known = getattr(family, name)
            return known(*own) if known else filled(np.inf, *own)

        return formula

    return {"elements": elements} | {name: through(name) for name in ("mean", "variance", "mode")}


def each(m: Math, x: Value) -> Value:
    """`last`, in a formula."""
    return ops.reshape(x, (*x.shape, 1)) if m is ops else last(x)


def draw_poisson(rng: np.random.Generator, size: Shape, rate: Array) -> Array:
    """NumPy refuses a huge rate, which a vague prior can give; there the draw is Normal to every digit."""
    huge = np.asarray(rate) > 1e15
    counts = rng.poisson(np.where(huge, 0, rate), size)
    return (
        np.where(huge, np.round(rate * (1 + rng.standard_normal(size) / np.sqrt(rate))), counts)
        if huge.any()
        else counts
    )


def draw_successes(rng: np.random.Generator, size: Shape, n: Array, p: Array, vector: bool = False) -> Array:
    """Binomial or Multinomial. NumPy refuses more trials than an integer holds; there a Poisson serves."""
    huge = np.asarray(n) > 1e18
    counts = (rng.multinomial if vector else rng.binomial)(np.where(huge, 0, n).astype(np.int64), p, size)
    if not huge.any():
        return counts
    huge, n = (last(each, vector) for each in (huge, n))
    return np.where(huge, np.minimum(draw_poisson(rng, counts.shape, huge * n * p), n), counts)
