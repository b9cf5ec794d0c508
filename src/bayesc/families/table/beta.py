"""A distribution of proportions."""

import numpy as np

from bayesc.expr import Array
from bayesc.families import OPEN_UNIT, POSITIVE, Family, Math, Spelling, Value, named
from bayesc.families.incomplete import beta_inverse, log_beta_cdf


def log_density(m: Math, x: Value, alpha: Value, beta: Value) -> Value:
    log_beta = m.lgamma(alpha) + m.lgamma(beta) - m.lgamma(alpha + beta)
    return m.xlogy(alpha - 1, x) + m.xlog1py(beta - 1, -x) - log_beta


def mode(alpha: Array, beta: Array) -> Array:
    """Where the density is unbounded at both ends, the end that it approaches faster."""
    peaked = (alpha > 1) & (beta > 1)
    end = np.where((alpha == 1) & (beta == 1), 0.5, alpha > beta)
    return np.where(peaked, (alpha - 1) / np.where(peaked, alpha + beta - 2, 1), end)


BETA = Family(
    "Beta",
    log_density,
    support=OPEN_UNIT,
    arguments={"alpha": POSITIVE, "beta": POSITIVE},
    spellings=[
        Spelling(
            {"mean": OPEN_UNIT, "kappa": POSITIVE},
            ("alpha", "beta"),
            lambda m, mean, kappa: (mean * kappa, (1 - mean) * kappa),
        )
    ],
    log_cdf=lambda m, x, alpha, beta: log_beta_cdf(m, alpha, beta, x, 1 - x),
    log_sf=lambda m, x, alpha, beta: log_beta_cdf(m, beta, alpha, 1 - x, x),
    inverse=beta_inverse,
    mean=lambda alpha, beta: alpha / (alpha + beta),
    variance=lambda alpha, beta: alpha * beta / (alpha + beta) ** 2 / (alpha + beta + 1),
    mode=mode,
    draw=lambda rng, size, alpha, beta: rng.beta(alpha, beta, size),
    to_scipy=lambda stats, alpha, beta: stats.beta(alpha, beta),
    images={
        "complement": lambda alpha, beta: named("Beta")(beta, alpha),
    },
    light_tailed=True,
    sample_size=lambda unit, alpha, beta: alpha + beta,
    unit_variance=lambda unit, x: x * (1 - x),
)
