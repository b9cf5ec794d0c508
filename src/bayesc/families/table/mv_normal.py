"""The Gaussian distribution of a vector."""

import numpy as np

from bayesc.expr import Array, numeric
from bayesc.families import POSITIVE_DEFINITE, POSITIVE_VECTOR, VECTOR, Compound, Family, Math, Spelling, Value, named
from bayesc.families.domains.correlation import CORRELATION
from bayesc.families.shared import by_element, diagonal, each, filled
from bayesc.numerics.constants import LOG_TWO_PI


def log_density(m: Math, x: Value, mu: Value, cov: Value) -> Value:
    return -(m.mahalanobis(x - mu, cov) + m.logdet(cov) + cov.shape[-1] * LOG_TWO_PI) / 2


def covariance(m: Math, sd: Value, corr: Value) -> tuple[Value]:
    column = each(m, sd)
    return (column * corr * m.transpose(column),)


def noise(rng: np.random.Generator, size: tuple[int, ...], cov: Array) -> Array:
    return (numeric.cholesky(cov) @ rng.standard_normal((*size, cov.shape[-1], 1)))[..., 0]


MV_NORMAL = Family(
    "MvNormal",
    log_density,
    support=VECTOR,
    arguments={"mu": VECTOR, "cov": POSITIVE_DEFINITE},
    spellings=[
        Spelling({"precision": POSITIVE_DEFINITE}, ("cov",), lambda m, precision: (m.inv(precision),)),
        Spelling({"sd": POSITIVE_VECTOR, "corr": CORRELATION}, ("cov",), covariance),
    ],
    named=["cov"],
    draw=lambda rng, size, mu, cov: mu + noise(rng, size, cov),
    to_scipy=lambda stats, mu, cov: stats.multivariate_normal(filled(mu, diagonal(cov)), cov),
    images={"negative": lambda mu, cov: named("MvNormal")(-mu, cov)},
    shifted=lambda d, mu, cov: named("MvNormal")(mu + d, cov),
    compounds=[Compound("MvNormal", "mu", "MvNormal", lambda mu, spread, cov: named("MvNormal")(mu, spread + cov))],
    location_and_scale=True,
    elliptical=True,
    light_tailed=True,
    other_names=["multivariatenormal", "multivariategaussian", "mvn", "multinormal", "mvgaussian"],
    **by_element(lambda mu, cov: (named("Normal"), np.broadcast_arrays(mu, np.sqrt(diagonal(cov))))),
)
