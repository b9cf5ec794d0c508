"""Families of classes in order: a latent value about `eta` falls between two of the `cuts`."""

from functools import partial

import numpy as np

from bayesc.expr import Array, numeric, ops
from bayesc.families.domains import COUNT, REAL
from bayesc.families.domains.increasing import INCREASING
from bayesc.families.family import Family, Formula, Math, Value
from bayesc.families.registry import named
from bayesc.families.shared import each


def ordinal(name: str, log_cdf: Formula, log_between: Formula) -> Family:
    """`log_cdf(m, z)` is of the symmetric latent error.

    `log_between(m, low, high, gap, first, last)` is its log probability from `low` to `high`, which are `gap` apart.
    Where the flag `first` or `last` is 1, that end is open, and its value and the gap are finite stand-ins.
    """

    def log_density(m: Math, x: Value, eta: Value, cuts: Value) -> Value:
        first, last = 1.0 * (x <= 0), 1.0 * (x >= cuts.shape[-1])
        low, high = _cut(m, cuts, x - 1), _cut(m, cuts, x)
        return log_between(m, low - eta, high - eta, high - low + first + last, first, last)

    def chances(m: Math, eta: Value, cuts: Value) -> Value:
        classes = np.arange(cuts.shape[-1] + 1.0)
        beside = (*cuts.shape[:-1], 1, cuts.shape[-1]) if cuts.ndim > 1 else cuts.shape
        if m is ops:
            return ops.exp(log_density(m, ops.as_node(classes), each(m, eta), ops.reshape(cuts, beside)))
        return np.exp(log_density(m, classes, each(m, eta), cuts.reshape(beside)))

    def by_chances(formula: str, *args: Array) -> Array:
        return getattr(named("Categorical"), formula)(*args[:-2], chances(numeric, *args[-2:]))

    return Family(
        name,
        log_density,
        support=COUNT,
        arguments={"eta": REAL, "cuts": INCREASING},
        bounds=lambda m, eta, cuts: (0, cuts.shape[-1]),
        log_cdf=lambda m, x, eta, cuts: log_cdf(m, _cut(m, cuts, x) - eta),
        log_sf=lambda m, x, eta, cuts: log_cdf(m, eta - _cut(m, cuts, x)),
        mean=partial(by_chances, "mean"),
        variance=partial(by_chances, "variance"),
        mode=partial(by_chances, "mode"),
        draw=partial(by_chances, "draw"),
        to_scipy=partial(by_chances, "to_scipy"),
        chances=chances,
        ordinal=True,
    )


def _cut(m: Math, cuts: Value, position: Value) -> Value:
    """The nearest one, for a position beyond either end."""
    last = int(cuts.shape[-1]) - 1
    return m.pick(cuts, m.where(position < last, m.maximum(position, 0), last))
