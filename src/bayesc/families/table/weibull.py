"""A lifetime whose hazard is a power of its age."""

from typing import Any

import numpy as np
from scipy import special

from bayesc.expr import Array
from bayesc.families import POSITIVE, Family, Formula, Math, Spelling, Value, named


def _family(second: str, log_rate: Formula, hazard: Formula, **rest: Any) -> Family:
    """By a scale or by a rate: each gives the logarithm of the rate, and the cumulative hazard."""

    def log_density(m: Math, x: Value, shape: Value, other: Value) -> Value:
        return m.log(shape) + log_rate(m, shape, other) + m.xlogy(shape - 1, x) - hazard(x, shape, other)

    return Family(
        "Weibull",
        log_density,
        support=POSITIVE,
        arguments={"shape": POSITIVE, second: POSITIVE},
        log_cdf=lambda m, *args: m.log1mexp(-hazard(*args)),
        log_sf=lambda m, *args: -hazard(*args),
        **rest,
    )


def variance(shape: Array, scale: Array) -> Array:
    first, second = special.gammaln(1 + 1 / shape), special.gammaln(1 + 2 / shape)
    return scale**2 * np.exp(second) * -np.expm1(2 * first - second)


_BY_RATE = _family("rate", lambda m, shape, rate: m.log(rate), lambda x, shape, rate: rate * x**shape)

WEIBULL = _family(
    "scale",
    lambda m, shape, scale: -shape * m.log(scale),
    lambda x, shape, scale: (x / scale) ** shape,
    spellings=[
        Spelling(
            {"shape": POSITIVE, "rate": POSITIVE}, ("scale",), lambda m, shape, rate: (rate ** (-1 / shape),), _BY_RATE
        )
    ],
    named=["scale"],
    inverse=lambda log_p, log_q, shape, scale: scale * (-log_q) ** (1 / shape),
    mean=lambda shape, scale: scale * special.gamma(1 + 1 / shape),
    variance=variance,
    mode=lambda shape, scale: scale * np.maximum(1 - 1 / shape, 0) ** (1 / shape),
    draw=lambda rng, size, shape, scale: scale * rng.weibull(shape, size),
    to_scipy=lambda stats, shape, scale: stats.weibull_min(shape, scale=scale),
    images={
        "sqrt": lambda shape, scale: named("Weibull")(2 * shape, scale**0.5),
        "square": lambda shape, scale: named("Weibull")(shape / 2, scale**2),
    },
    construction=lambda shape, scale=None, rate=None: (
        lambda hazard: hazard ** (1 / shape),
        [named("Exponential")(scale**-shape if rate is None else rate)],
    ),
    scaled=lambda c, shape, scale: named("Weibull")(shape, c * scale),
    explosive=True,
    log_mean=lambda m, shape, scale: m.log(scale) + m.lgamma(1 + 1 / shape),
    other_names=["weib"],
)
