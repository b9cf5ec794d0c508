"""A NegativeBinomial whose chance of success is a Beta."""

from functools import partial

import numpy as np

from bayesc.expr import Array, numeric
from bayesc.families import COUNT, POSITIVE, Compound, Family, Math, Value, named
from bayesc.families.incomplete import patched
from bayesc.families.nodes import opaque
from bayesc.families.shared import draw_poisson, infinite_unless
from bayesc.families.summation import FEW_TERMS, log_beta_below, log_sum


def log_density(m: Math, x: Value, r: Value, alpha: Value, beta: Value) -> Value:
    """Each ratio of gamma functions steps by the smaller of two numbers, so that no large terms cancel."""
    ways = m.lpoch(m.maximum(x, r - 1) + 1, m.minimum(x, r - 1)) - m.lgamma(m.minimum(x, r - 1) + 1)
    short, long = m.minimum(x, alpha + r), m.maximum(x, alpha + r)
    return ways + m.lpoch(alpha, r) - m.lpoch(alpha + beta, r) + m.lpoch(beta, short) - m.lpoch(beta + long, short)


def _summed(x: Array, r: Array, alpha: Array, beta: Array) -> Array:
    """The log CDF where a sum is both quick and precise, and nan elsewhere."""
    return patched(np.nan, (x < FEW_TERMS) & (r < 1e5), partial(log_sum, log_density), np.zeros(()), x, r, alpha, beta)


@opaque
def log_beta_negative_binomial_cdf(x: Array, r: Array, alpha: Array, beta: Array) -> Array:
    summed = _summed(x, r, alpha, beta)
    return patched(summed, np.isnan(summed) & (x < np.inf), log_beta_below, r, x + 1, alpha, beta)


@opaque
def log_beta_negative_binomial_sf(x: Array, r: Array, alpha: Array, beta: Array) -> Array:
    rest = numeric.log1mexp(_summed(x, r, alpha, beta))
    return patched(rest, ~(rest > -7) & (x < np.inf), log_beta_below, alpha, beta, r, x + 1)


def variance(r: Array, alpha: Array, beta: Array) -> Array:
    spread = r * beta * (r + alpha - 1) * (alpha + beta - 1)
    return infinite_unless(alpha > 2, spread, (alpha - 2) * (alpha - 1) ** 2)


BETA_NEGATIVE_BINOMIAL = Family(
    "BetaNegativeBinomial",
    log_density,
    support=COUNT,
    arguments={"r": POSITIVE, "alpha": POSITIVE, "beta": POSITIVE},
    log_cdf=log_beta_negative_binomial_cdf,
    log_sf=log_beta_negative_binomial_sf,
    mean=lambda r, alpha, beta: infinite_unless(alpha > 1, r * beta, alpha - 1),
    variance=variance,
    mode=lambda r, alpha, beta: np.maximum(np.ceil((r - 1) * (beta - 1) / (alpha + 1)) - 1, 0),
    draw=lambda rng, size, r, alpha, beta: draw_poisson(
        rng, size, rng.gamma(r, size=size) * rng.gamma(beta, size=size) / rng.gamma(alpha, size=size)
    ),
    to_scipy=lambda stats, r, alpha, beta: stats.betanbinom(r, alpha, beta),
    compounds=[Compound("NegativeBinomial", "p", "Beta", lambda a, b, r: named("BetaNegativeBinomial")(r, a, b))],
)
