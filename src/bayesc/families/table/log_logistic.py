"""A lifetime whose logarithm is Logistic. Its scale is its median."""

import numpy as np

from bayesc.expr import Array
from bayesc.families import POSITIVE, Family, Math, Value, named
from bayesc.families.shared import infinite_unless


def log_odds(m: Math, x: Value, shape: Value, scale: Value) -> Value:
    return shape * (m.log(x) - m.log(scale))


def log_density(m: Math, x: Value, shape: Value, scale: Value) -> Value:
    rising = m.log(shape) + m.xlogy(shape - 1, x) - shape * m.log(scale)
    return rising - 2 * m.softplus(log_odds(m, x, shape, scale))


def variance(shape: Array, scale: Array) -> Array:
    angle = np.pi / shape
    excess = np.where(angle < 1e-3, angle**2 / 3 + 2 * angle**4 / 15, np.tan(angle) / angle - 1)  # its series, near 0
    return infinite_unless(shape > 2, scale**2 * excess, np.sinc(1 / shape) ** 2)


LOG_LOGISTIC = Family(
    "LogLogistic",
    log_density,
    support=POSITIVE,
    arguments={"shape": POSITIVE, "scale": POSITIVE},
    named=["scale"],
    log_cdf=lambda m, *args: -m.softplus(-log_odds(m, *args)),
    log_sf=lambda m, *args: -m.softplus(log_odds(m, *args)),
    inverse=lambda log_p, log_q, shape, scale: scale * np.exp((log_p - log_q) / shape),
    mean=lambda shape, scale: infinite_unless(shape > 1, scale, np.sinc(1 / shape)),
    variance=variance,
    mode=lambda shape, scale: scale * (np.maximum(shape - 1, 0) / (shape + 1)) ** (1 / shape),
    draw=lambda rng, size, shape, scale: scale * np.exp(rng.logistic(size=size) / shape),
    to_scipy=lambda stats, shape, scale: stats.fisk(shape, scale=scale),
    images={"reciprocal": lambda shape, scale: named("LogLogistic")(shape, 1 / scale)},
    scaled=lambda c, shape, scale: named("LogLogistic")(shape, c * scale),
    explosive=True,
    other_names=["fisk"],
)
