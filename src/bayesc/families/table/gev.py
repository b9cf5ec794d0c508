"""The generalised extreme value distribution: a Gumbel variable y, bent into (exp(xi y) - 1) / xi.

Each formula has a series in place of its division by `xi`, so that values and gradients are smooth through 0.
"""

from math import inf

import numpy as np
from scipy import special

from bayesc.expr import Array, Node
from bayesc.families import POSITIVE, REAL, Family, Math, Value, named
from bayesc.families.nodes import is_always
from bayesc.families.table import gumbel

_SERIES_BELOW = 1e-3  # the first term left out is then below 1e-15
_ORDERS = np.arange(8, 1, -1)
_LOG_GAMMA_SERIES = special.zeta(_ORDERS) / _ORDERS  # of (log(gamma(1 - xi)) - euler_gamma xi) / xi^2


def _gumbel(m: Math, x: Value, mu: Value, sigma: Value, xi: Value) -> tuple[Value, Value]:
    """Whether `x` is inside the support; and there, the Gumbel value that gives it."""
    z = (x - mu) / sigma
    w = xi * z
    inside, small = w > -1, m.abs(w) < _SERIES_BELOW
    near, far = m.where(small, w, 0), m.where(small, 1, m.where(inside, w, 1))  # the branch not taken stays finite
    series = 1 - near * (1 / 2 - near * (1 / 3 - near * (1 / 4 - near / 5)))
    return inside, m.where(inside, z, 0) * m.where(small, series, m.log1p(far) / far)


def log_density(m: Math, x: Value, mu: Value, sigma: Value, xi: Value) -> Value:
    inside, y = _gumbel(m, x, mu, sigma, xi)
    return m.where(inside, -(1 + xi) * y - m.exp(-y) - m.log(sigma), -inf)


def log_cdf(m: Math, x: Value, mu: Value, sigma: Value, xi: Value) -> Value:
    inside, y = _gumbel(m, x, mu, sigma, xi)
    return m.where(inside, -m.exp(-y), m.where(x < mu, -inf, 0))


def log_sf(m: Math, x: Value, mu: Value, sigma: Value, xi: Value) -> Value:
    inside, y = _gumbel(m, x, mu, sigma, xi)
    return m.where(inside, gumbel.log_sf(m, y, 0, 1), m.where(x < mu, 0, -inf))


def bounds(m: Math, mu: Value, sigma: Value, xi: Value) -> tuple[Value, Value]:
    """While it is unknown which end is finite, neither is given, and the density itself is 0 beyond it."""
    end = mu - sigma / m.where(m.equal(xi, 0), 1, xi)
    if isinstance(end, Node) and not end.settled:
        return end if is_always(xi > 0) else -inf, end if is_always(xi < 0) else inf
    return m.where(xi > 0, end, -inf), m.where(xi < 0, end, inf)


def bent(y: Array, mu: Array, sigma: Array, xi: Array) -> Array:
    return mu + sigma * y * special.exprel(xi * y)


@np.errstate(all="ignore")
def _curvature(xi: Array) -> Array:
    """(log(gamma(1 - xi)) - euler_gamma xi) / xi^2."""
    direct = (special.gammaln(1 - xi) - np.euler_gamma * xi) / xi**2
    return np.where(np.abs(xi) < 10 * _SERIES_BELOW, np.polyval(_LOG_GAMMA_SERIES, xi), direct)


@np.errstate(all="ignore")
def mean(mu: Array, sigma: Array, xi: Array) -> Array:
    return np.where(xi < 1, bent(np.euler_gamma + xi * _curvature(xi), mu, sigma, xi), inf)


@np.errstate(all="ignore")
def variance(mu: Array, sigma: Array, xi: Array) -> Array:
    spread = 4 * _curvature(2 * xi) - 2 * _curvature(xi)
    finite = (sigma * special.gamma(1 - xi)) ** 2 * spread * special.exprel(xi**2 * spread)
    return np.where(xi < 0.5, finite, inf) + 0 * mu


@np.errstate(all="ignore")
def mode(mu: Array, sigma: Array, xi: Array) -> Array:
    return np.where(xi > -1, bent(-np.log1p(xi), mu, sigma, xi), mu - sigma / xi)


GEV = Family(
    "GEV",
    log_density,
    support=REAL,
    arguments={"mu": REAL, "sigma": POSITIVE, "xi": REAL},
    bounds=bounds,
    log_cdf=log_cdf,
    log_sf=log_sf,
    inverse=lambda log_p, log_q, *args: bent(gumbel.inverse(log_p, log_q, 0.0, 1.0), *args),
    mean=mean,
    variance=variance,
    mode=mode,
    draw=lambda rng, size, *args: bent(rng.gumbel(size=size), *args),
    to_scipy=lambda stats, mu, sigma, xi: stats.genextreme(-xi, mu, sigma),
    scaled=lambda c, mu, sigma, xi: named("GEV")(c * mu, c * sigma, xi),
    shifted=lambda d, mu, sigma, xi: named("GEV")(mu + d, sigma, xi),
    explosive=True,
    other_names=["genextreme", "generalizedextremevalue", "generalisedextremevalue"],
)
