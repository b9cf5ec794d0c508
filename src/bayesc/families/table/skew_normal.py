"""A Normal density times a Normal CDF (Azzalini, 1985). `mu` and `sigma` are not its mean and sd."""

import math
from functools import cache

import numpy as np
from scipy import special

from bayesc.expr import Array, numeric
from bayesc.families import POSITIVE, REAL, Family, Math, Value, named
from bayesc.families.incomplete import patched
from bayesc.families.nodes import opaque
from bayesc.families.shared import filled, last
from bayesc.numerics.constants import LOG_TWO_PI
from bayesc.numerics.roots import root
from bayesc.numerics.rules import gauss_legendre

_THIN_FROM = 3  # of z * alpha: before it Owen's T costs under three digits, and after it the Laguerre rule is exact
_UNDERFLOW_FROM = 30  # of z, for Owen's T
_laguerre = cache(special.roots_laguerre)
_NODES = 32


def log_density(m: Math, x: Value, mu: Value, sigma: Value, alpha: Value) -> Value:
    z = (x - mu) / sigma
    return math.log(2) - LOG_TWO_PI / 2 - m.log(sigma) - z**2 / 2 + m.log_Phi(alpha * z)


@opaque
def log_skew_cdf(z: Array, alpha: Array) -> Array:
    """From the thin tail, by identities that never subtract nearly equal numbers."""
    h = np.abs(z)
    thin, normal = _log_thin_tail(h, np.abs(alpha)), special.log_ndtr(-h)
    left = np.where(alpha >= 0, thin, normal + np.log(2 - np.exp(np.fmin(thin - normal, 0))))
    return np.where(z <= 0, left, np.logaddexp(left, np.log(special.erf(h / math.sqrt(2)))))


def _log_thin_tail(h: Array, a: Array) -> Array:
    """Below -h, at a skew of a >= 0: the integral of exp(-h^2 (1 + t^2) / 2) / (pi (1 + t^2)) from a up."""
    found, thin = np.log(special.ndtr(-h) - 2 * special.owens_t(h, a)), h * a > _THIN_FROM
    return patched(patched(found, thin, _by_laguerre, h, a), ~thin & (h > _UNDERFLOW_FROM), _by_legendre, h, a)


def _by_laguerre(h: Array, a: Array) -> Array:
    u, weights = _laguerre(_NODES)
    squares = last(a) ** 2 + 2 * u / last(h) ** 2
    return np.log(1 / (np.sqrt(squares) * (1 + squares)) @ weights / (np.pi * h**2)) - h**2 * (1 + a**2) / 2


def _by_legendre(h: Array, a: Array) -> Array:
    u, weights = gauss_legendre(_NODES)
    t = last(a) * u
    owen = a / np.pi * (np.exp(-((last(h) * t) ** 2) / 2) / (1 + t**2) @ weights)
    return np.log(special.erfcx(h / math.sqrt(2)) / 2 - owen) - h**2 / 2


def _standard_mean(alpha: Array) -> Array:
    return math.sqrt(2 / math.pi) * alpha / np.hypot(1, alpha)


@np.errstate(all="ignore")
def mode(mu: Array, sigma: Array, alpha: Array) -> Array:
    skews = np.ravel(alpha)

    def falling_gradient(z: Array, at: Array) -> tuple[Array, Array]:
        a = skews[at]
        pull = a * np.exp(-((a * z) ** 2 + LOG_TWO_PI) / 2 - numeric.log_Phi(a * z))
        return z - pull, 1 + pull * (a**2 * z + pull)

    ones = np.ones(len(skews))
    return mu + sigma * root(falling_gradient, -ones, ones, skews / (1 + skews**2), ones).reshape(np.shape(alpha))


def draw(rng: np.random.Generator, size: tuple[int, ...], mu: Array, sigma: Array, alpha: Array) -> Array:
    return mu + sigma * (alpha * np.abs(rng.standard_normal(size)) + rng.standard_normal(size)) / np.hypot(1, alpha)


SKEW_NORMAL = Family(
    "SkewNormal",
    log_density,
    support=REAL,
    arguments={"mu": REAL, "sigma": POSITIVE, "alpha": REAL},
    log_cdf=lambda m, x, mu, sigma, alpha: log_skew_cdf(m, (x - mu) / sigma, alpha),
    log_sf=lambda m, x, mu, sigma, alpha: log_skew_cdf(m, (mu - x) / sigma, -alpha),
    mean=lambda mu, sigma, alpha: mu + sigma * _standard_mean(alpha),
    variance=lambda mu, sigma, alpha: filled(sigma**2 * (1 - _standard_mean(alpha) ** 2), mu),
    mode=mode,
    draw=draw,
    to_scipy=lambda stats, mu, sigma, alpha: stats.skewnorm(alpha, mu, sigma),
    images={"negative": lambda mu, sigma, alpha: named("SkewNormal")(-mu, sigma, -alpha)},
    scaled=lambda c, mu, sigma, alpha: named("SkewNormal")(c * mu, c * sigma, alpha),
    shifted=lambda d, mu, sigma, alpha: named("SkewNormal")(mu + d, sigma, alpha),
    light_tailed=True,
    other_names=["skewnorm"],
)
