"""Equal density between two bounds."""

import numpy as np

from bayesc.expr import Array, Node, ops
from bayesc.families import REAL, Condition, Family, Math, Plain, Value, named
from bayesc.families.nodes import is_always


def log_density(m: Math, x: Value, lower: Value, upper: Value) -> Value:
    return -m.log(upper - lower) + 0 * x


def inverse(log_p: Array, log_q: Array, lower: Array, upper: Array) -> Array:
    step = (upper - lower) * np.exp(np.minimum(log_p, log_q))
    return np.where(log_p < log_q, lower + step, upper - step)


def middle(lower: Array, upper: Array) -> Array:
    return (lower + upper) / 2


def _as_beta(lower: Node, upper: Node) -> Plain | None:
    return named("Beta")(1, 1) if is_always(ops.equal(lower, 0) * ops.equal(upper, 1)) else None


UNIFORM = Family(
    "Uniform",
    log_density,
    support=REAL,
    arguments={"lower": REAL, "upper": REAL},
    bounds=lambda m, lower, upper: (lower, upper),
    conditions=[Condition("lower must be below upper", lambda m, lower, upper: upper - lower, strict=True)],
    log_cdf=lambda m, x, lower, upper: m.log(x - lower) - m.log(upper - lower),
    log_sf=lambda m, x, lower, upper: m.log(upper - x) - m.log(upper - lower),
    inverse=inverse,
    mean=middle,
    variance=lambda lower, upper: (upper - lower) ** 2 / 12,
    mode=middle,
    draw=lambda rng, size, lower, upper: rng.uniform(lower, upper, size),
    to_scipy=lambda stats, lower, upper: stats.uniform(lower, upper - lower),
    images={"identity": _as_beta, "negative": lambda lower, upper: named("Uniform")(-upper, -lower)},
    scaled=lambda c, lower, upper: named("Uniform")(c * lower, c * upper),
    shifted=lambda d, lower, upper: named("Uniform")(lower + d, upper + d),
    other_names=["u", "unif"],
)
