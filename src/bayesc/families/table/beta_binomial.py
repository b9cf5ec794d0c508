"""A Binomial whose chance of success is a Beta."""

from functools import partial

import numpy as np

from bayesc.expr import Array
from bayesc.families import COUNT, POSITIVE, Compound, Family, Math, Value, named
from bayesc.families.incomplete import patched
from bayesc.families.nodes import opaque
from bayesc.families.shared import draw_successes, log_choose
from bayesc.families.summation import FEW_TERMS, log_beta_below, log_sum


def log_density(m: Math, x: Value, n: Value, alpha: Value, beta: Value) -> Value:
    return log_choose(m, n, x) + m.lpoch(alpha, x) + m.lpoch(beta, n - x) - m.lpoch(alpha + beta, n)


@opaque
def log_beta_binomial_cdf(x: Array, n: Array, alpha: Array, beta: Array) -> Array:
    summed = patched(0, (n <= FEW_TERMS) & (x >= 0), partial(log_sum, log_density), np.zeros(()), x, n, alpha, beta)
    return patched(summed, (n > FEW_TERMS) & (x >= 0) & (x < n), log_beta_below, alpha, beta, x + 1, n - x)


def variance(n: Array, alpha: Array, beta: Array) -> Array:
    total = alpha + beta
    return n * alpha * beta * (total + n) / (total**2 * (total + 1))


def mode(n: Array, alpha: Array, beta: Array) -> Array:
    peaked = (alpha > 1) & (beta > 1)
    peak = np.ceil((n + 1) * (alpha - 1) / np.where(peaked, alpha + beta - 2, 1)) - 1
    return np.where(peaked, peak, n * (alpha > beta))


BETA_BINOMIAL = Family(
    "BetaBinomial",
    log_density,
    support=COUNT,
    arguments={"n": COUNT, "alpha": POSITIVE, "beta": POSITIVE},
    bounds=lambda m, n, alpha, beta: (0, n),
    log_cdf=log_beta_binomial_cdf,
    log_sf=lambda m, x, n, alpha, beta: log_beta_binomial_cdf(m, n - x - 1, n, beta, alpha),
    mean=lambda n, alpha, beta: n * alpha / (alpha + beta),
    variance=variance,
    mode=mode,
    draw=lambda rng, size, n, alpha, beta: draw_successes(rng, size, n, rng.beta(alpha, beta, size)),
    to_scipy=lambda stats, n, alpha, beta: stats.betabinom(np.asarray(n, np.int64), alpha, beta),
    compounds=[
        Compound("Binomial", "p", "Beta", lambda a, b, n: named("BetaBinomial")(n, a, b)),
    ],
)
