"""The scaled odds of a Beta variable: the ratio of two Gamma variables."""

import numpy as np

from bayesc.expr import Array
from bayesc.families import POSITIVE, Compound, Family, Math, Value, named
from bayesc.families.incomplete import beta_inverse, log_beta_cdf
from bayesc.families.shared import infinite_unless


def log_density(m: Math, x: Value, alpha: Value, beta: Value, scale: Value) -> Value:
    constant = m.lpoch(beta, alpha) - m.lgamma(alpha) - m.log(scale)
    return constant + m.xlogy(alpha - 1, x / scale) - (alpha + beta) * m.log1p(x / scale)


def inverse(log_p: Array, log_q: Array, alpha: Array, beta: Array, scale: Array) -> Array:
    share, rest = beta_inverse(log_p, log_q, alpha, beta), beta_inverse(log_q, log_p, beta, alpha)
    return np.where(np.minimum(share, rest) > 1e-300, scale * share / rest, np.nan)


def variance(alpha: Array, beta: Array, scale: Array) -> Array:
    return infinite_unless(beta > 2, scale**2 * alpha * (alpha + beta - 1), (beta - 2) * (beta - 1) ** 2)


BETA_PRIME = Family(
    "BetaPrime",
    log_density,
    support=POSITIVE,
    arguments={"alpha": POSITIVE, "beta": POSITIVE, "scale": POSITIVE},
    named=["scale"],
    log_cdf=lambda m, x, alpha, beta, scale: log_beta_cdf(m, alpha, beta, x / (x + scale), scale / (x + scale)),
    log_sf=lambda m, x, alpha, beta, scale: log_beta_cdf(m, beta, alpha, scale / (x + scale), x / (x + scale)),
    inverse=inverse,
    mean=lambda alpha, beta, scale: infinite_unless(beta > 1, scale * alpha, beta - 1),
    variance=variance,
    mode=lambda alpha, beta, scale: scale * np.maximum(alpha - 1, 0) / (beta + 1),
    draw=lambda rng, size, alpha, beta, scale: scale * rng.standard_gamma(alpha, size) / rng.standard_gamma(beta, size),
    to_scipy=lambda stats, alpha, beta, scale: stats.betaprime(alpha, beta, scale=scale),
    images={"reciprocal": lambda alpha, beta, scale: named("BetaPrime")(beta, alpha, 1 / scale)},
    scaled=lambda c, alpha, beta, scale: named("BetaPrime")(alpha, beta, c * scale),
    compounds=[
        Compound("Gamma", "rate", "Gamma", lambda a, b, shape: named("BetaPrime")(shape, a, b)),
        Compound("InverseGamma", "scale", "Gamma", lambda a, b, shape: named("BetaPrime")(a, shape, 1 / b)),
    ],
    explosive=True,
)
