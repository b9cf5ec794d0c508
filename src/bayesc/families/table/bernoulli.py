"""One trial: 1 with probability `p`, else 0."""

from bayesc.families import FLAG, UNIT, Compound, Family, Math, Value, named
from bayesc.families.shared import LOGIT, filled


def log_density(m: Math, x: Value, p: Value) -> Value:
    return m.xlogy(x, p) + m.xlog1py(1 - x, -p)


BERNOULLI = Family(
    "Bernoulli",
    log_density,
    support=FLAG,
    arguments={"p": UNIT},
    spellings=[LOGIT],
    log_cdf=lambda m, x, p: m.log1p(-p),
    log_sf=lambda m, x, p: m.log(p),
    mean=filled,
    variance=lambda p: p * (1 - p),
    mode=lambda p: filled(p > 0.5),
    draw=lambda rng, size, p: rng.binomial(1, p, size),
    to_scipy=lambda stats, p: stats.bernoulli(p),
    images={"complement": lambda p: named("Bernoulli")(1 - p), "identity": lambda p: named("Binomial")(1, p)},
    compounds=[Compound("Bernoulli", "p", "Beta", lambda a, b: named("Bernoulli")(a / (a + b)))],
    other_names=["bern"],
)
