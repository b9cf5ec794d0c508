"""The size of a Normal variable with mean zero."""

import math

import numpy as np
from scipy import special

from bayesc.expr import Array
from bayesc.families import NON_NEGATIVE, POSITIVE, Family, Math, Value, named
from bayesc.families.incomplete import log_gamma_cdf
from bayesc.families.shared import SIGMA_SPELLINGS, filled


def log_density(m: Math, x: Value, sigma: Value) -> Value:
    return -((x / sigma) ** 2) / 2 - m.log(sigma) - math.log(math.pi / 2) / 2


def inverse(log_p: Array, log_q: Array, sigma: Array) -> Array:
    small = math.sqrt(2) * special.erfinv(np.exp(log_p))
    return sigma * np.where(log_p < log_q, small, -special.ndtri_exp(log_q - math.log(2)))


HALF_NORMAL = Family(
    "HalfNormal",
    log_density,
    support=NON_NEGATIVE,
    arguments={"sigma": POSITIVE},
    spellings=SIGMA_SPELLINGS,
    named=["sigma"],
    log_cdf=lambda m, x, sigma: log_gamma_cdf(m, 0.5, (x / sigma) ** 2 / 2),
    log_sf=lambda m, x, sigma: math.log(2) + m.log_Phi(-x / sigma),
    inverse=inverse,
    mean=lambda sigma: sigma * math.sqrt(2 / math.pi),
    variance=lambda sigma: sigma**2 * (1 - 2 / math.pi),
    mode=lambda sigma: filled(0, sigma),
    draw=lambda rng, size, sigma: sigma * np.abs(rng.standard_normal(size)),
    to_scipy=lambda stats, sigma: stats.halfnorm(scale=sigma),
    images={"square": lambda sigma: named("Gamma")(0.5, 0.5 / sigma**2)},
    scaled=lambda c, sigma: named("HalfNormal")(c * sigma),
)
