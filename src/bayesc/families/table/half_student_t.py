"""The size of a Student's t variable that is centred on zero."""

import math
from typing import Any

import numpy as np
from scipy import special

from bayesc.expr import Array
from bayesc.families import NON_NEGATIVE, POSITIVE, Compound, Family, Math, Value, named
from bayesc.families.incomplete import log_beta_cdf, log_student_cdf, student_inverse
from bayesc.families.shared import filled, infinite_unless
from bayesc.families.table.student_t import STUDENT_T


def log_density(m: Math, x: Value, nu: Value, sigma: Value) -> Value:
    return math.log(2) + STUDENT_T.log_density(m, x, nu, 0, sigma)


def log_cdf(m: Math, x: Value, nu: Value, sigma: Value) -> Value:
    ratio = (x / sigma) ** 2 / nu
    return log_beta_cdf(m, 0.5, nu / 2, 1 / (1 + 1 / ratio), 1 / (1 + ratio))


def inverse(log_p: Array, log_q: Array, nu: Array, sigma: Array) -> Array:
    half = log_q - math.log(2)
    return np.where(log_p > -7, sigma * student_inverse(np.zeros_like(half), half, nu), np.nan)


def mean(nu: Array, sigma: Array) -> Array:
    return infinite_unless(nu > 1, 2 * sigma * np.sqrt(nu / math.pi) * special.poch(nu / 2, 0.5), nu - 1)


def variance(nu: Array, sigma: Array) -> Array:
    return infinite_unless(nu > 2, sigma**2 * nu, nu - 2) - np.where(nu > 2, mean(nu, sigma), 0) ** 2


def to_scipy(stats: Any, nu: Array, sigma: Array) -> Any:
    """SciPy has no such family, so this is one made of its t."""

    class HalfT(stats.rv_continuous):
        def _pdf(self, x: Array, nu: Array) -> Array:
            return 2 * stats.t.pdf(x, nu)

        def _cdf(self, x: Array, nu: Array) -> Array:
            return stats.f.cdf(x**2, 1, nu)

        def _ppf(self, p: Array, nu: Array) -> Array:
            return stats.t.isf((1 - p) / 2, nu)

    return HalfT(a=0, name="half_t")(nu, scale=sigma)


HALF_STUDENT_T = Family(
    "HalfStudentT",
    log_density,
    support=NON_NEGATIVE,
    arguments={"nu": POSITIVE, "sigma": POSITIVE},
    named=["sigma"],
    log_cdf=log_cdf,
    log_sf=lambda m, x, nu, sigma: math.log(2) + log_student_cdf(m, nu, -x / sigma),
    inverse=inverse,
    mean=mean,
    variance=variance,
    mode=lambda nu, sigma: filled(0, nu, sigma),
    draw=lambda rng, size, nu, sigma: sigma * np.abs(rng.standard_t(nu, size)),
    to_scipy=to_scipy,
    scaled=lambda c, nu, sigma: named("HalfStudentT")(nu, c * sigma),
    compounds=[
        Compound("HalfNormal", "var", "InverseGamma", lambda a, b: named("HalfStudentT")(2 * a, (b / a) ** 0.5)),
        Compound("HalfNormal", "precision", "Gamma", lambda a, b: named("HalfStudentT")(2 * a, (b / a) ** 0.5)),
    ],
    explosive=True,
)
