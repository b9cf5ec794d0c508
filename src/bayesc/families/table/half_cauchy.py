"""The size of a Cauchy variable that is centred on zero."""

import math

import numpy as np

from bayesc.expr import Array
from bayesc.families import NON_NEGATIVE, POSITIVE, Family, Math, Value, named
from bayesc.families.shared import filled


def log_density(m: Math, x: Value, sigma: Value) -> Value:
    return -m.log1p((x / sigma) ** 2) - m.log(sigma) - math.log(math.pi / 2)


def inverse(log_p: Array, log_q: Array, sigma: Array) -> Array:
    tangent = np.tan(math.pi / 2 * np.exp(np.minimum(log_p, log_q)))
    return sigma * np.where(log_p < log_q, tangent, 1 / tangent)


HALF_CAUCHY = Family(
    "HalfCauchy",
    log_density,
    support=NON_NEGATIVE,
    arguments={"sigma": POSITIVE},
    log_cdf=lambda m, x, sigma: m.log(m.atan2(x, sigma) / (math.pi / 2)),
    log_sf=lambda m, x, sigma: m.log(m.atan2(sigma, x) / (math.pi / 2)),
    inverse=inverse,
    mean=lambda sigma: filled(np.inf, sigma),
    variance=lambda sigma: filled(np.inf, sigma),
    mode=lambda sigma: filled(0, sigma),
    draw=lambda rng, size, sigma: sigma * np.abs(rng.standard_cauchy(size)),
    to_scipy=lambda stats, sigma: stats.halfcauchy(scale=sigma),
    images={"reciprocal": lambda sigma: named("HalfCauchy")(1 / sigma)},
    scaled=lambda c, sigma: named("HalfCauchy")(c * sigma),
)
