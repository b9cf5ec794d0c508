"""A Pareto variable moved to start at zero: an Exponential whose rate is a Gamma."""

import numpy as np

from bayesc.families import NON_NEGATIVE, POSITIVE, Compound, Family, Math, Value, named
from bayesc.families.shared import filled, infinite_unless


def log_density(m: Math, x: Value, shape: Value, scale: Value) -> Value:
    return m.log(shape) - m.log(scale) - (shape + 1) * m.log1p(x / scale)


LOMAX = Family(
    "Lomax",
    log_density,
    support=NON_NEGATIVE,
    arguments={"shape": POSITIVE, "scale": POSITIVE},
    named=["scale"],
    log_cdf=lambda m, x, shape, scale: m.log1mexp(-shape * m.log1p(x / scale)),
    log_sf=lambda m, x, shape, scale: -shape * m.log1p(x / scale),
    inverse=lambda log_p, log_q, shape, scale: scale * np.expm1(-log_q / shape),
    mean=lambda shape, scale: infinite_unless(shape > 1, scale, shape - 1),
    variance=lambda shape, scale: infinite_unless(shape > 2, shape * scale**2, (shape - 1) ** 2 * (shape - 2)),
    mode=lambda shape, scale: filled(0, shape, scale),
    draw=lambda rng, size, shape, scale: scale * rng.pareto(shape, size),
    to_scipy=lambda stats, shape, scale: stats.lomax(shape, scale=scale),
    scaled=lambda c, shape, scale: named("Lomax")(shape, c * scale),
    compounds=[Compound("Exponential", "rate", "Gamma", lambda a, b: named("Lomax")(a, b))],
    explosive=True,
)
