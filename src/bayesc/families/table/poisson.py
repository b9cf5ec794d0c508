"""The number of events that come at a steady rate."""

import numpy as np

from bayesc.families import COUNT, NON_NEGATIVE, REAL, Compound, Family, Math, Spelling, Value, named
from bayesc.families.incomplete import log_gamma_cdf, log_gamma_sf
from bayesc.families.shared import draw_poisson, filled


def log_density(m: Math, x: Value, rate: Value) -> Value:
    return m.xlogy(x, rate) - rate - m.lgamma(x + 1)


POISSON = Family(
    "Poisson",
    log_density,
    support=COUNT,
    arguments={"rate": NON_NEGATIVE},
    spellings=[Spelling({"log_rate": REAL}, ("rate",), lambda m, log_rate: (m.exp(log_rate),))],
    log_cdf=lambda m, x, rate: log_gamma_sf(m, x + 1, rate),
    log_sf=lambda m, x, rate: log_gamma_cdf(m, x + 1, rate),
    mean=filled,
    variance=filled,
    mode=lambda rate: np.maximum(np.ceil(rate) - 1, 0),
    draw=draw_poisson,
    to_scipy=lambda stats, rate: stats.poisson(rate),
    compounds=[Compound("Binomial", "n", "Poisson", lambda rate, p: named("Poisson")(rate * p))],
    additive=True,
    light_tailed=True,
    other_names=["pois"],
)
