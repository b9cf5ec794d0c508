"""The distribution whose CDF is the logistic function."""

import math

from bayesc.families import POSITIVE, REAL, Family, Math, Value
from bayesc.families.shared import filled


def log_density(m: Math, x: Value, mu: Value, scale: Value) -> Value:
    z = (x - mu) / scale
    return -z - 2 * m.softplus(-z) - m.log(scale)


LOGISTIC = Family(
    "Logistic",
    log_density,
    support=REAL,
    arguments={"mu": REAL, "scale": POSITIVE},
    named=["scale"],
    log_cdf=lambda m, x, mu, scale: -m.softplus((mu - x) / scale),
    inverse=lambda log_p, log_q, mu, scale: mu + scale * (log_p - log_q),
    mean=filled,
    variance=lambda mu, scale: filled((math.pi * scale) ** 2 / 3, mu),
    draw=lambda rng, size, mu, scale: rng.logistic(mu, scale, size),
    to_scipy=lambda stats, mu, scale: stats.logistic(mu, scale),
    location_and_scale=True,
    symmetric=True,
    other_names=["logis"],
)
