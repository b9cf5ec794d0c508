"""The time at which a drifting Brownian motion first reaches a level."""

import numpy as np

from bayesc.expr import Array
from bayesc.families import POSITIVE, Family, Math, Value, named
from bayesc.families.shared import filled
from bayesc.numerics.constants import LOG_TWO_PI


def log_density(m: Math, x: Value, mu: Value, lam: Value) -> Value:
    return (m.log(lam) - LOG_TWO_PI - 3 * m.log(x)) / 2 - lam * (x / mu - 1) ** 2 / (2 * x)


def _terms(m: Math, x: Value, mu: Value, lam: Value) -> Value:
    """The CDF is Phi(z) plus a reflection, whose logarithm is the second of these."""
    root = m.sqrt(lam / x)
    return root * (x / mu - 1), 2 * lam / mu + m.log_Phi(-root * (x / mu + 1))


def log_cdf(m: Math, x: Value, mu: Value, lam: Value) -> Value:
    z, reflection = _terms(m, x, mu, lam)
    return m.logaddexp(m.log_Phi(z), reflection)


def log_sf(m: Math, x: Value, mu: Value, lam: Value) -> Value:
    z, reflection = _terms(m, x, mu, lam)
    return m.log_Phi(-z) + m.log1mexp(m.minimum(reflection - m.log_Phi(-z), 0))


def mode(mu: Array, lam: Array) -> Array:
    skew = 1.5 * mu / lam
    return mu / (np.hypot(1, skew) + skew)


INVERSE_GAUSSIAN = Family(
    "InverseGaussian",
    log_density,
    support=POSITIVE,
    arguments={"mu": POSITIVE, "lam": POSITIVE},
    named=["lam"],
    log_cdf=log_cdf,
    log_sf=log_sf,
    mean=filled,
    variance=lambda mu, lam: mu**3 / lam,
    mode=mode,
    draw=lambda rng, size, mu, lam: rng.wald(mu, lam, size),
    to_scipy=lambda stats, mu, lam: stats.invgauss(mu / lam, scale=lam),
    scaled=lambda c, mu, lam: named("InverseGaussian")(c * mu, c * lam),
    other_names=["invgauss", "invgaussian", "wald"],
)
