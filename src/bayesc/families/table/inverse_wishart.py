"""The inverse of a Wishart matrix, and the conjugate prior of a covariance matrix."""

import math
from collections.abc import Sequence

import numpy as np

from bayesc.expr import Array, numeric
from bayesc.families import POSITIVE, POSITIVE_DEFINITE, Family, Math, Value, named
from bayesc.families.shared import diagonal, infinite_unless, last, log_multigamma
from bayesc.families.table import wishart


def log_density(m: Math, x: Value, nu: Value, scale: Value) -> Value:
    size = scale.shape[-1]
    constant = nu / 2 * (m.logdet(scale) - size * math.log(2)) - log_multigamma(m, nu / 2, size)
    return constant - (nu + size + 1) / 2 * m.logdet(x) - m.trace_product(scale, m.inv(x)) / 2


def mean(nu: Array, scale: Array) -> Array:
    excess = last(nu, 2) - scale.shape[-1] - 1
    one_sided = np.eye(scale.shape[-1], dtype=bool)
    return np.where((excess > 0) | one_sided, infinite_unless(excess > 0, scale, excess), np.nan)


def variance(nu: Array, scale: Array) -> Array:
    k = last(nu, 2) - scale.shape[-1]
    spread = (k + 1) * scale**2 + (k - 1) * wishart.diagonal_products(scale)
    return np.where(np.isnan(mean(nu, scale)), np.nan, infinite_unless(k > 3, spread, k * (k - 1) ** 2 * (k - 3)))


def draw(rng: np.random.Generator, size: tuple[int, ...], nu: Array, scale: Array) -> Array:
    root = numeric.cholesky(scale) @ numeric.transpose(numeric.inv(wishart.bartlett(rng, size, nu, scale.shape[-1])))
    return root @ numeric.transpose(root)


def _diagonal(nu: Array, scale: Array) -> tuple[Family, Sequence[Array]]:
    return named("InverseGamma"), np.broadcast_arrays((last(nu) - scale.shape[-1] + 1) / 2, diagonal(scale) / 2)


INVERSE_WISHART = Family(
    "InverseWishart",
    log_density,
    support=POSITIVE_DEFINITE,
    arguments={"nu": POSITIVE, "scale": POSITIVE_DEFINITE},
    conditions=[wishart.FREEDOM],
    named=["scale"],
    mean=mean,
    variance=variance,
    draw=draw,
    elements=_diagonal,
    to_scipy=lambda stats, nu, scale: stats.invwishart(float(nu), scale),
    sample_size=lambda unit, nu, scale: nu,
    other_names=["invwishart", "iw"],
)
