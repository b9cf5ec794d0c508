"""The double exponential distribution."""

import math

import numpy as np

from bayesc.expr import Array
from bayesc.families import POSITIVE, REAL, Family, Math, Mixture, Point, Value, named
from bayesc.families.shared import filled


def log_density(m: Math, x: Value, mu: Value, scale: Value) -> Value:
    return -m.abs(x - mu) / scale - m.log(scale) - math.log(2)


def log_cdf(m: Math, x: Value, mu: Value, scale: Value) -> Value:
    z = (x - mu) / scale
    return m.where(z < 0, z - math.log(2), m.log1p(-m.exp(-m.abs(z)) / 2))


def inverse(log_p: Array, log_q: Array, mu: Array, scale: Array) -> Array:
    return mu + scale * np.where(log_p < log_q, log_p + math.log(2), -log_q - math.log(2))


LAPLACE = Family(
    "Laplace",
    log_density,
    support=REAL,
    arguments={"mu": REAL, "scale": POSITIVE},
    named=["scale"],
    log_cdf=log_cdf,
    inverse=inverse,
    mean=filled,
    variance=lambda mu, scale: filled(2 * scale**2, mu),
    draw=lambda rng, size, mu, scale: rng.laplace(mu, scale, size),
    to_scipy=lambda stats, mu, scale: stats.laplace(mu, scale),
    construction=lambda mu, scale: (
        lambda sign, distance: mu + sign * distance,
        [Mixture([0.5, 0.5], [Point(-1), Point(1)]), named("Exponential")(1 / scale)],
    ),
    location_and_scale=True,
    symmetric=True,
    other_names=["doubleexponential"],
)
