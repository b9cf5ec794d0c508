"""The length of a vector of two Normal variables with mean zero."""

import math

import numpy as np

from bayesc.families import POSITIVE, Family, Math, Value, named
from bayesc.families.shared import filled


def log_density(m: Math, x: Value, sigma: Value) -> Value:
    return m.log(x) - 2 * m.log(sigma) - (x / sigma) ** 2 / 2


RAYLEIGH = Family(
    "Rayleigh",
    log_density,
    support=POSITIVE,
    arguments={"sigma": POSITIVE},
    log_cdf=lambda m, x, sigma: m.log1mexp(-((x / sigma) ** 2) / 2),
    log_sf=lambda m, x, sigma: -((x / sigma) ** 2) / 2,
    inverse=lambda log_p, log_q, sigma: sigma * np.sqrt(-2 * log_q),
    mean=lambda sigma: sigma * math.sqrt(math.pi / 2),
    variance=lambda sigma: (2 - math.pi / 2) * sigma**2,
    mode=filled,
    draw=lambda rng, size, sigma: rng.rayleigh(sigma, size),
    to_scipy=lambda stats, sigma: stats.rayleigh(scale=sigma),
    images={"square": lambda sigma: named("Exponential")(0.5 / sigma**2)},
    scaled=lambda c, sigma: named("Rayleigh")(c * sigma),
)
