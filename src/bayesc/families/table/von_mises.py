"""A distribution of angles, in radians. It is reported on the turn that is centred on `mu`."""

import math

import numpy as np
from scipy import special

from bayesc.expr import Array, numeric
from bayesc.families import NON_NEGATIVE, REAL, Family, Math, Value
from bayesc.families.nodes import opaque
from bayesc.families.shared import filled, last
from bayesc.numerics.constants import LOG_TWO_PI
from bayesc.numerics.rules import gauss_legendre

_NODES, _WEIGHTS = gauss_legendre(48)


def log_density(m: Math, x: Value, mu: Value, kappa: Value) -> Value:
    return kappa * m.cos(x - mu) - m.log_i0(kappa) - LOG_TWO_PI


@opaque
def log_von_mises_cdf(angle: Array, kappa: Array) -> Array:
    """Integrates the smaller tail, as far out as it has any mass."""
    start, kappa = last(np.abs(angle)), last(kappa)
    end = 2 * np.arcsin(np.sqrt(np.minimum(np.sin(start / 2) ** 2 + 20 / kappa, 1)))
    width = np.maximum(end - start, 0)
    logs = -2 * kappa * np.sin((start + width * _NODES) / 2) ** 2 + np.log(width * _WEIGHTS / special.i0e(kappa))
    tail = np.logaddexp.reduce(logs, axis=-1) - LOG_TWO_PI
    return np.where(angle < 0, tail, numeric.log1mexp(tail))


def variance(mu: Array, kappa: Array) -> Array:
    """Of the angle as a number, like every other summary."""
    kappa = last(kappa)
    angle = math.pi / np.maximum(np.sqrt(kappa) / 5, 1) * _NODES
    weight = _WEIGHTS * np.exp(-2 * kappa * np.sin(angle / 2) ** 2)
    return filled(np.sum(weight * angle**2, axis=-1) / np.sum(weight, axis=-1), mu)


VON_MISES = Family(
    "VonMises",
    log_density,
    support=REAL,
    arguments={"mu": REAL, "kappa": NON_NEGATIVE},
    bounds=lambda m, mu, kappa: (mu - math.pi, mu + math.pi),
    periodic=True,
    named=["kappa"],
    log_cdf=lambda m, x, mu, kappa: log_von_mises_cdf(m, x - mu, kappa),
    log_sf=lambda m, x, mu, kappa: log_von_mises_cdf(m, mu - x, kappa),
    mean=filled,
    variance=variance,
    mode=filled,
    draw=lambda rng, size, mu, kappa: mu + rng.vonmises(0, kappa, size),
    to_scipy=lambda stats, mu, kappa: stats.vonmises(kappa, mu),
)
