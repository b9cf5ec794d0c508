"""The marked items among some that are drawn without replacement."""

import numpy as np

from bayesc.expr import Array, numeric
from bayesc.families import COUNT, Condition, Family, Math, Value
from bayesc.families.nodes import opaque
from bayesc.families.shared import log_choose
from bayesc.families.summation import log_sum


def log_density(m: Math, x: Value, population: Value, marked: Value, drawn: Value) -> Value:
    ways = log_choose(m, marked, x) + log_choose(m, population - marked, drawn - x)
    return ways - log_choose(m, population, drawn)


def bounds(m: Math, population: Value, marked: Value, drawn: Value) -> Value:
    return m.maximum(0, marked + drawn - population), m.minimum(marked, drawn)


def mean(population: Array, marked: Array, drawn: Array) -> Array:
    return drawn * marked / np.maximum(population, 1)


def variance(population: Array, marked: Array, drawn: Array) -> Array:
    unmarked = (population - marked) / np.maximum(population, 1)
    return mean(population, marked, drawn) * unmarked * (population - drawn) / np.maximum(population - 1, 1)


@opaque
def log_hypergeometric_cdf(x: Array, population: Array, marked: Array, drawn: Array) -> Array:
    """Sums the smaller tail, outwards."""
    lower, upper = bounds(numeric, population, marked, drawn)
    left = x + 0.5 < mean(population, marked, drawn)
    tail = log_sum(
        log_density,
        np.where(left, x, np.minimum(x + 1, upper)),
        np.where(left, lower, upper),
        population,
        marked,
        drawn,
    )
    return np.where(left, tail, numeric.log1mexp(tail))


def log_sf(m: Math, x: Value, population: Value, marked: Value, drawn: Value) -> Value:
    return log_hypergeometric_cdf(m, drawn - x - 1, population, population - marked, drawn)


def mode(population: Array, marked: Array, drawn: Array) -> Array:
    return np.ceil((drawn + 1) * (marked + 1) / (population + 2)) - 1


def draw(rng: np.random.Generator, size: tuple[int, ...], population: Array, marked: Array, drawn: Array) -> Array:
    if np.max(population) >= 1e9:  # more than NumPy takes
        assert HYPERGEOMETRIC.tails
        return HYPERGEOMETRIC.tails.quantile(rng.random(size), population, marked, drawn)
    good, bad, sample = (np.asarray(count, np.int64) for count in (marked, population - marked, drawn))
    return rng.hypergeometric(good, bad, sample, size)


HYPERGEOMETRIC = Family(
    "Hypergeometric",
    log_density,
    support=COUNT,
    arguments={"population": COUNT, "marked": COUNT, "drawn": COUNT},
    bounds=bounds,
    conditions=[
        Condition("marked must not exceed population", lambda m, population, marked, drawn: population - marked),
        Condition("drawn must not exceed population", lambda m, population, marked, drawn: population - drawn),
    ],
    named=["population", "marked", "drawn"],
    log_cdf=log_hypergeometric_cdf,
    log_sf=log_sf,
    mean=mean,
    variance=variance,
    mode=mode,
    draw=draw,
    to_scipy=lambda stats, *counts: stats.hypergeom(*(np.asarray(count, np.int64) for count in counts)),
    other_names=["hyper"],
)
