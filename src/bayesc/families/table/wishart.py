"""The scatter matrix of `nu` MvNormal vectors, and the conjugate prior of a precision matrix."""

import math

import numpy as np

from bayesc.expr import Array, numeric
from bayesc.families import POSITIVE, POSITIVE_DEFINITE, Condition, Family, Math, Value, named
from bayesc.families.shared import diagonal, last, log_multigamma

FREEDOM = Condition(
    "nu must exceed the matrix's size less 1", lambda m, nu, scale: nu - scale.shape[-1] + 1, strict=True
)


def log_density(m: Math, x: Value, nu: Value, scale: Value) -> Value:
    size = scale.shape[-1]
    constant = nu / 2 * (m.logdet(scale) + size * math.log(2)) + log_multigamma(m, nu / 2, size)
    return (nu - size - 1) / 2 * m.logdet(x) - m.trace_product(m.inv(scale), x) / 2 - constant


def diagonal_products(scale: Array) -> Array:
    return diagonal(scale)[..., :, None] * diagonal(scale)[..., None, :]


def bartlett(rng: np.random.Generator, size: tuple[int, ...], nu: Array, order: int) -> Array:
    """The triangular factor of a Wishart matrix whose scale is the identity."""
    factor = np.tril(rng.standard_normal((*size, order, order)), -1)
    steps = np.arange(order)
    factor[..., steps, steps] = np.sqrt(rng.chisquare(last(nu) - steps, (*size, order)))
    return factor


def draw(rng: np.random.Generator, size: tuple[int, ...], nu: Array, scale: Array) -> Array:
    root = numeric.cholesky(scale) @ bartlett(rng, size, nu, scale.shape[-1])
    return root @ numeric.transpose(root)


WISHART = Family(
    "Wishart",
    log_density,
    support=POSITIVE_DEFINITE,
    arguments={"nu": POSITIVE, "scale": POSITIVE_DEFINITE},
    conditions=[FREEDOM],
    named=["scale"],
    mean=lambda nu, scale: last(nu, 2) * scale,
    variance=lambda nu, scale: last(nu, 2) * (scale**2 + diagonal_products(scale)),
    draw=draw,
    elements=lambda nu, scale: (named("Gamma"), np.broadcast_arrays(last(nu) / 2, 0.5 / diagonal(scale))),
    to_scipy=lambda stats, nu, scale: stats.wishart(float(nu), scale),
    sample_size=lambda unit, nu, scale: nu,
)
