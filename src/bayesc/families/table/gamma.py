"""The waiting time until several events, and the conjugate prior of a rate."""

import numpy as np

from bayesc.families import POSITIVE, Family, Math, Spelling, Value, alias, named
from bayesc.families.incomplete import gamma_inverse, log_gamma_cdf, log_gamma_sf


def log_density(m: Math, x: Value, shape: Value, rate: Value) -> Value:
    return shape * m.log(rate) - m.lgamma(shape) + m.xlogy(shape - 1, x) - rate * x


GAMMA = Family(
    "Gamma",
    log_density,
    support=POSITIVE,
    arguments={"shape": POSITIVE, "rate": POSITIVE},
    spellings=[
        Spelling({"scale": POSITIVE}, ("rate",), lambda m, scale: (1 / scale,)),
        alias("alpha", "shape", POSITIVE),
        alias("beta", "rate", POSITIVE),
    ],
    named=["rate"],
    log_cdf=lambda m, x, shape, rate: log_gamma_cdf(m, shape, rate * x),
    log_sf=lambda m, x, shape, rate: log_gamma_sf(m, shape, rate * x),
    inverse=lambda log_p, log_q, shape, rate: gamma_inverse(log_p, log_q, shape) / rate,
    mean=lambda shape, rate: shape / rate,
    variance=lambda shape, rate: shape / rate / rate,
    mode=lambda shape, rate: np.maximum(shape - 1, 0) / rate,
    draw=lambda rng, size, shape, rate: rng.standard_gamma(shape, size) / rate,
    to_scipy=lambda stats, shape, rate: stats.gamma(shape, scale=1 / rate),
    images={"reciprocal": lambda shape, rate: named("InverseGamma")(shape, rate)},
    scaled=lambda c, shape, rate: named("Gamma")(shape, rate / c),
    additive=True,
    light_tailed=True,
    sample_size=lambda unit, shape, rate: rate,
    unit_variance=lambda unit, x: x,
)
