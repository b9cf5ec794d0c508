"""A density that rises in a straight line from `lower` to `mode`, and falls in another to `upper`."""

import math

import numpy as np

from bayesc.expr import Array
from bayesc.families import REAL, Condition, Family, Math, Value, named
from bayesc.families.shared import filled


def _side(m: Math, x: Value, lower: Value, mode: Value, upper: Value) -> tuple[Value, Value, Value]:
    """Whether `x` is on the rising side, its distance from that side's end, and that side's width."""
    rising = m.maximum(1.0 * (x < mode), 1.0 * (mode >= upper))
    return rising, m.where(rising, x - lower, upper - x), m.where(rising, mode - lower, upper - mode)


def log_density(m: Math, x: Value, lower: Value, mode: Value, upper: Value) -> Value:
    _, distance, width = _side(m, x, lower, mode, upper)
    return math.log(2) + m.log(distance) - m.log(width) - m.log(upper - lower)


def log_cdf(m: Math, x: Value, lower: Value, mode: Value, upper: Value) -> Value:
    """Past the mode it is a sum of areas, and not 1 less the rest, which would lose the digits of a small one."""
    rising, distance, width = _side(m, x, lower, mode, upper)
    area = m.where(rising, distance**2 / width, mode - lower + (x - mode) * (1 + distance / width))
    return m.log(area) - m.log(upper - lower)


def inverse(log_p: Array, log_q: Array, lower: Array, mode: Array, upper: Array) -> Array:
    def from_end(log_near: Array, log_far: Array, near: Array, far: Array) -> Array:
        whole, p = near + far, np.exp(log_near)
        past_mode = whole * (near + p * far) / (whole + np.sqrt(np.exp(log_far) * whole * far))
        return np.where(p * whole < near, np.exp(log_near / 2) * np.sqrt(whole * near), past_mode)

    left, right = mode - lower, upper - mode
    return np.where(
        log_p < log_q, lower + from_end(log_p, log_q, left, right), upper - from_end(log_q, log_p, right, left)
    )


TRIANGULAR = Family(
    "Triangular",
    log_density,
    support=REAL,
    arguments={"lower": REAL, "mode": REAL, "upper": REAL},
    bounds=lambda m, lower, mode, upper: (lower, upper),
    conditions=[
        Condition("lower must be below upper", lambda m, lower, mode, upper: upper - lower, strict=True),
        Condition("mode must be at least lower", lambda m, lower, mode, upper: mode - lower),
        Condition("mode must be at most upper", lambda m, lower, mode, upper: upper - mode),
    ],
    log_cdf=log_cdf,
    log_sf=lambda m, x, lower, mode, upper: log_cdf(m, -x, -upper, -mode, -lower),
    inverse=inverse,
    mean=lambda lower, mode, upper: (lower + mode + upper) / 3,
    variance=lambda lower, mode, upper: ((upper - lower) ** 2 - (mode - lower) * (upper - mode)) / 18,
    mode=lambda lower, mode, upper: filled(mode, lower, upper),
    to_scipy=lambda stats, lower, mode, upper: stats.triang((mode - lower) / (upper - lower), lower, upper - lower),
    images={"negative": lambda lower, mode, upper: named("Triangular")(-upper, -mode, -lower)},
    scaled=lambda c, *args: named("Triangular")(*(c * arg for arg in args)),
    shifted=lambda d, *args: named("Triangular")(*(arg + d for arg in args)),
    light_tailed=True,
)
