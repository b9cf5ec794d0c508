"""The trials up to and including the first success."""

import numpy as np
from scipy import special

from bayesc.families import COUNT, POSITIVE_UNIT, Family, Math, Value, named
from bayesc.families.shared import filled


def log_density(m: Math, x: Value, p: Value) -> Value:
    return m.log(p) + m.xlog1py(x - 1, -p)


GEOMETRIC = Family(
    "Geometric",
    log_density,
    support=COUNT._replace(lower=1),
    arguments={"p": POSITIVE_UNIT},
    log_cdf=lambda m, x, p: m.log1mexp(m.xlog1py(x, -p)),
    log_sf=lambda m, x, p: m.xlog1py(x, -p),
    mean=lambda p: 1 / p,
    variance=lambda p: (1 - p) / p**2,
    mode=lambda p: filled(1, p),
    draw=lambda rng, size, p: np.floor(rng.standard_exponential(size) / -special.log1p(-p)) + 1,
    to_scipy=lambda stats, p: stats.geom(p),
    tells_as_much=lambda p: named("NegativeBinomial")(r=1, p=p),
    construction=lambda p: (lambda failures: 1 + failures, [named("NegativeBinomial")(r=1, p=p)]),
)
