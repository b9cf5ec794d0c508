"""Each whole number between two bounds, both included, is equally likely."""

import numpy as np

from bayesc.families import INTEGER, Condition, Family, Math, Value, named
from bayesc.families.shared import filled


def log_density(m: Math, x: Value, lower: Value, upper: Value) -> Value:
    return -m.log(upper - lower + 1) + 0 * x


DISCRETE_UNIFORM = Family(
    "DiscreteUniform",
    log_density,
    support=INTEGER,
    arguments={"lower": INTEGER, "upper": INTEGER},
    bounds=lambda m, lower, upper: (lower, upper),
    conditions=[Condition("lower must not be above upper", lambda m, lower, upper: upper - lower)],
    log_cdf=lambda m, x, lower, upper: m.log((x - lower + 1) / (upper - lower + 1)),
    log_sf=lambda m, x, lower, upper: m.log((upper - x) / (upper - lower + 1)),
    mean=lambda lower, upper: (lower + upper) / 2,
    variance=lambda lower, upper: (upper - lower) * (upper - lower + 2) / 12,
    mode=filled,
    draw=lambda rng, size, lower, upper: lower + np.floor(rng.random(size) * (upper - lower + 1)),
    to_scipy=lambda stats, lower, upper: stats.randint(lower, upper + 1),
    images={"negative": lambda lower, upper: named("DiscreteUniform")(-upper, -lower)},
)
