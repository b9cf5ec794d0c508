"""Student's t for a vector: an MvNormal whose covariance is uncertain."""

import math

import numpy as np

from bayesc.expr import Array, Node, ops
from bayesc.families import POSITIVE, POSITIVE_DEFINITE, VECTOR, Compound, Family, Math, Plain, Value, named
from bayesc.families.shared import by_element, diagonal, each, filled, last
from bayesc.families.table import mv_normal


def log_density(m: Math, x: Value, nu: Value, mu: Value, scale: Value) -> Value:
    size = scale.shape[-1]
    constant = m.lpoch(nu / 2, size / 2) - size / 2 * m.log(nu * math.pi) - m.logdet(scale) / 2
    return constant - (nu + size) / 2 * m.log1p(m.mahalanobis(x - mu, scale) / nu)


def draw(rng: np.random.Generator, size: tuple[int, ...], nu: Array, mu: Array, scale: Array) -> Array:
    return mu + mv_normal.noise(rng, size, scale) * last(np.sqrt(nu / rng.chisquare(nu, size)))


def _given_inverse_wishart(nu: Node, scale: Node, mu: Node) -> Plain:
    freedom = nu - scale.shape[-1] + 1
    return MV_STUDENT_T(freedom, mu, scale / each(ops, each(ops, freedom)))


MV_STUDENT_T = Family(
    "MvStudentT",
    log_density,
    support=VECTOR,
    arguments={"nu": POSITIVE, "mu": VECTOR, "scale": POSITIVE_DEFINITE},
    named=["mu", "scale"],
    draw=draw,
    to_scipy=lambda stats, nu, mu, scale: stats.multivariate_t(filled(mu, diagonal(scale)), scale, float(nu)),
    images={"negative": lambda nu, mu, scale: named("MvStudentT")(nu, -mu, scale)},
    shifted=lambda d, nu, mu, scale: named("MvStudentT")(nu, mu + d, scale),
    compounds=[
        Compound("MvNormal", "cov", "InverseWishart", _given_inverse_wishart),
        Compound(
            "MvNormal", "precision", "Wishart", lambda nu, scale, mu: _given_inverse_wishart(nu, ops.inv(scale), mu)
        ),
    ],
    elliptical=True,
    other_names=["multivariatet", "multivariatestudentt", "mvt"],
    **by_element(
        lambda nu, mu, scale: (named("StudentT"), np.broadcast_arrays(last(nu), mu, np.sqrt(diagonal(scale))))
    ),
)
