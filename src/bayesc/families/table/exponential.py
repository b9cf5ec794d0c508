"""The waiting time until the first event."""

from bayesc.families import NON_NEGATIVE, POSITIVE, Family, Math, Spelling, Value, named
from bayesc.families.shared import filled


def log_density(m: Math, x: Value, rate: Value) -> Value:
    return m.log(rate) - rate * x


EXPONENTIAL = Family(
    "Exponential",
    log_density,
    support=NON_NEGATIVE,
    arguments={"rate": POSITIVE},
    spellings=[Spelling({"scale": POSITIVE}, ("rate",), lambda m, scale: (1 / scale,))],
    named=["rate"],
    log_cdf=lambda m, x, rate: m.log1mexp(-rate * x),
    log_sf=lambda m, x, rate: -rate * x,
    inverse=lambda log_p, log_q, rate: -log_q / rate,
    mean=lambda rate: 1 / rate,
    variance=lambda rate: rate**-2.0,
    mode=lambda rate: filled(0, rate),
    draw=lambda rng, size, rate: rng.standard_exponential(size) / rate,
    to_scipy=lambda stats, rate: stats.expon(scale=1 / rate),
    images={
        "sqrt": lambda rate: named("Rayleigh")((2 * rate) ** -0.5),
        "identity": lambda rate: named("Gamma")(1, rate),
        "reciprocal": lambda rate: named("InverseGamma")(1, rate),
        "exp": lambda rate: named("Pareto")(rate, 1),
    },
    scaled=lambda c, rate: named("Exponential")(rate / c),
    other_names=["exp", "expon"],
)
