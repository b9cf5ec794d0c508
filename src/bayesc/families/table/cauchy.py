"""Student's t with one degree of freedom: it has no mean."""

import math

import numpy as np

from bayesc.expr import Array
from bayesc.families import POSITIVE, REAL, Family, Math, Value
from bayesc.families.shared import filled


def log_density(m: Math, x: Value, mu: Value, sigma: Value) -> Value:
    return -m.log1p(((x - mu) / sigma) ** 2) - m.log(sigma) - math.log(math.pi)


def inverse(log_p: Array, log_q: Array, mu: Array, sigma: Array) -> Array:
    distance = np.where(log_p == log_q, 0, 1 / np.tan(math.pi * np.exp(np.minimum(log_p, log_q))))
    return mu + sigma * np.where(log_p < log_q, -distance, distance)


CAUCHY = Family(
    "Cauchy",
    log_density,
    support=REAL,
    arguments={"mu": REAL, "sigma": POSITIVE},
    log_cdf=lambda m, x, mu, sigma: m.log(m.atan2(sigma, mu - x) / math.pi),
    inverse=inverse,
    mean=lambda mu, sigma: filled(np.nan, mu, sigma),
    variance=lambda mu, sigma: filled(np.nan, mu, sigma),
    draw=lambda rng, size, mu, sigma: mu + sigma * rng.standard_cauchy(size),
    to_scipy=lambda stats, mu, sigma: stats.cauchy(mu, sigma),
    location_and_scale=True,
    symmetric=True,
)
