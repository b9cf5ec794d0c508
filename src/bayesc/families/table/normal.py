"""The Gaussian distribution."""

from bayesc.families import POSITIVE, REAL, Compound, Family, Math, Value, named
from bayesc.families.incomplete import normal_inverse
from bayesc.families.shared import SIGMA_SPELLINGS, filled
from bayesc.numerics.constants import LOG_TWO_PI


def log_density(m: Math, x: Value, mu: Value, sigma: Value) -> Value:
    return -(((x - mu) / sigma) ** 2) / 2 - m.log(sigma) - LOG_TWO_PI / 2


NORMAL = Family(
    "Normal",
    log_density,
    support=REAL,
    arguments={"mu": REAL, "sigma": POSITIVE},
    spellings=SIGMA_SPELLINGS,
    named=["sigma"],
    log_cdf=lambda m, x, mu, sigma: m.log_Phi((x - mu) / sigma),
    inverse=lambda log_p, log_q, mu, sigma: mu + sigma * normal_inverse(log_p, log_q),
    mean=filled,
    variance=lambda mu, sigma: filled(sigma**2, mu),
    draw=lambda rng, size, mu, sigma: mu + sigma * rng.standard_normal(size),
    to_scipy=lambda stats, mu, sigma: stats.norm(mu, sigma),
    images={
        "exp": lambda mu, sigma: named("LogNormal")(mu, sigma),
    },
    compounds=[Compound("Normal", "mu", "Normal", lambda mu, tau, sigma: named("Normal")(mu, var=tau**2 + sigma**2))],
    location_and_scale=True,
    symmetric=True,
    light_tailed=True,
    sample_size=lambda unit, mu, sigma: (unit / sigma) ** 2,
    unit_variance=lambda unit, x: unit**2,
    other_names=["gaussian", "gauss", "norm"],
)
