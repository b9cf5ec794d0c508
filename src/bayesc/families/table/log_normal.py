"""The exponential of a Normal variable."""

import numpy as np

from bayesc.expr import ops
from bayesc.families import POSITIVE, REAL, Compound, Family, Math, Value, named
from bayesc.families.incomplete import normal_inverse
from bayesc.families.shared import SIGMA_SPELLINGS
from bayesc.families.table.normal import NORMAL


def log_density(m: Math, x: Value, mu: Value, sigma: Value) -> Value:
    return NORMAL.log_density(m, m.log(x), mu, sigma) - m.log(x)


LOG_NORMAL = Family(
    "LogNormal",
    log_density,
    support=POSITIVE,
    arguments={"mu": REAL, "sigma": POSITIVE},
    spellings=SIGMA_SPELLINGS,
    named=["sigma"],
    log_cdf=lambda m, x, mu, sigma: m.log_Phi((m.log(x) - mu) / sigma),
    log_sf=lambda m, x, mu, sigma: m.log_Phi((mu - m.log(x)) / sigma),
    inverse=lambda log_p, log_q, mu, sigma: np.exp(mu + sigma * normal_inverse(log_p, log_q)),
    mean=lambda mu, sigma: np.exp(mu + sigma**2 / 2),
    variance=lambda mu, sigma: np.expm1(sigma**2) * np.exp(2 * mu + sigma**2),
    mode=lambda mu, sigma: np.exp(mu - sigma**2),
    draw=lambda rng, size, mu, sigma: rng.lognormal(mu, sigma, size),
    to_scipy=lambda stats, mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
    images={
        "sqrt": lambda mu, sigma: named("LogNormal")(mu / 2, sigma / 2),
        "log": lambda mu, sigma: named("Normal")(mu, sigma),
        "reciprocal": lambda mu, sigma: named("LogNormal")(-mu, sigma),
        "square": lambda mu, sigma: named("LogNormal")(2 * mu, 2 * sigma),
    },
    scaled=lambda c, mu, sigma: named("LogNormal")(mu + ops.log(c), sigma),
    tells_as_much=NORMAL,
    construction=lambda **written: (ops.exp, [NORMAL(**written)]),
    compounds=[
        Compound("LogNormal", "mu", "Normal", lambda mu, tau, sigma: named("LogNormal")(mu, var=tau**2 + sigma**2))
    ],
    location_and_scale=True,
    explosive=True,
    log_mean=lambda m, mu, sigma: mu + sigma**2 / 2,
    sample_size=lambda unit, mu, sigma: (unit / sigma) ** 2,
    other_names=["lognorm", "lnorm"],
)
