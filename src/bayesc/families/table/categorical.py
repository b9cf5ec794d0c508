"""One of several outcomes, counted from 0."""

import numpy as np

from bayesc.expr import Array, ops
from bayesc.families import COUNT, SIMPLEX, Compound, Family, Math, Value, named
from bayesc.families.shared import LOGITS, each, filled, last


def log_density(m: Math, x: Value, p: Value) -> Value:
    return m.pick(m.log(p), x)


def mean(p: Array) -> Array:
    return p @ np.arange(p.shape[-1])


def variance(p: Array) -> Array:
    return np.sum(p * (np.arange(p.shape[-1]) - last(mean(p))) ** 2, axis=-1)


def draw(rng: np.random.Generator, size: tuple[int, ...], p: Array) -> Array:
    ends = np.cumsum(p, axis=-1)
    u = rng.random(size) * ends[..., -1]
    if ends.size == ends.shape[-1]:
        return np.searchsorted(ends.ravel(), u, side="right")
    return np.sum(ends <= last(u), axis=-1)


CATEGORICAL = Family(
    "Categorical",
    log_density,
    support=COUNT,
    arguments={"p": SIMPLEX},
    bounds=lambda m, p: (0, p.shape[-1] - 1),
    spellings=[LOGITS],
    log_cdf=lambda m, x, p: m.log(m.total_last(p * (np.arange(p.shape[-1]) <= each(m, x)))),
    log_sf=lambda m, x, p: m.log(m.total_last(p * (np.arange(p.shape[-1]) > each(m, x)))),
    chances=lambda m, p: p,
    mean=mean,
    variance=variance,
    mode=lambda p: filled(np.argmax(p, axis=-1)),
    draw=draw,
    to_scipy=lambda stats, p: stats.rv_discrete(values=(np.arange(len(p)), p / p.sum()))(),
    tally=lambda n, p: named("Multinomial")(n, p),
    compounds=[
        Compound(
            "Categorical",
            "p",
            "Dirichlet",
            lambda alpha: named("Categorical")(alpha / each(ops, ops.total_last(alpha))),
        )
    ],
    other_names=["multinoulli"],
)
