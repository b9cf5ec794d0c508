"""Student's t, with a location and a scale."""

import math

import numpy as np

from bayesc.families import POSITIVE, REAL, Compound, Family, Math, Value, named
from bayesc.families.incomplete import log_student_cdf, student_inverse
from bayesc.families.shared import filled, infinite_unless


def log_density(m: Math, x: Value, nu: Value, mu: Value, sigma: Value) -> Value:
    constant = m.lpoch(nu / 2, 0.5) - m.log(nu * math.pi) / 2 - m.log(sigma)
    return constant - (nu + 1) / 2 * m.log1p(((x - mu) / sigma) ** 2 / nu)


STUDENT_T = Family(
    "StudentT",
    log_density,
    support=REAL,
    arguments={"nu": POSITIVE, "mu": REAL, "sigma": POSITIVE},
    named=["mu", "sigma"],
    log_cdf=lambda m, x, nu, mu, sigma: log_student_cdf(m, nu, (x - mu) / sigma),
    inverse=lambda log_p, log_q, nu, mu, sigma: mu + sigma * student_inverse(log_p, log_q, nu),
    mean=lambda nu, mu, sigma: filled(np.where(nu > 1, mu, np.nan), sigma),
    variance=lambda nu, mu, sigma: filled(np.where(nu > 1, infinite_unless(nu > 2, sigma**2 * nu, nu - 2), np.nan), mu),
    draw=lambda rng, size, nu, mu, sigma: mu + sigma * rng.standard_t(nu, size),
    to_scipy=lambda stats, nu, mu, sigma: stats.t(nu, mu, sigma),
    compounds=[
        Compound("Normal", "var", "InverseGamma", lambda a, b, mu: named("StudentT")(2 * a, mu, (b / a) ** 0.5)),
        Compound("Normal", "precision", "Gamma", lambda a, b, mu: named("StudentT")(2 * a, mu, (b / a) ** 0.5)),
    ],
    location_and_scale=True,
    symmetric=True,
    explosive=True,
    other_names=["t", "student", "studentst"],
)
