"""The limiting distribution of a maximum."""

import math

import numpy as np

from bayesc.families import POSITIVE, REAL, Family, Math, Value
from bayesc.families.shared import filled


def log_density(m: Math, x: Value, mu: Value, scale: Value) -> Value:
    z = (x - mu) / scale
    return -z - m.exp(-z) - m.log(scale)


def log_sf(m: Math, x: Value, mu: Value, scale: Value) -> Value:
    z = (x - mu) / scale
    return m.log1mexp(-m.exp(-m.minimum(z, 40))) - m.maximum(z - 40, 0)  # linear, before exp(-z) underflows


def inverse(log_p: Value, log_q: Value, mu: Value, scale: Value) -> Value:
    return mu - scale * np.where(log_q < -40, log_q, np.log(-log_p))


GUMBEL = Family(
    "Gumbel",
    log_density,
    support=REAL,
    arguments={"mu": REAL, "scale": POSITIVE},
    named=["scale"],
    log_cdf=lambda m, x, mu, scale: -m.exp((mu - x) / scale),
    log_sf=log_sf,
    inverse=inverse,
    mean=lambda mu, scale: mu + np.euler_gamma * scale,
    variance=lambda mu, scale: filled((math.pi * scale) ** 2 / 6, mu),
    mode=filled,
    draw=lambda rng, size, mu, scale: rng.gumbel(mu, scale, size),
    to_scipy=lambda stats, mu, scale: stats.gumbel_r(mu, scale),
    location_and_scale=True,
)
