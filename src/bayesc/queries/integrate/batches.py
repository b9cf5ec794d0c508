"""Many expectations over one variable at once, each with a distribution and an integrand of its own."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesc.expr import Array
from bayesc.marginals import Marginal

Integrand = Callable[[Array, Array], Array]  # of values of the variable, and the problem that each belongs to

NEGLIGIBLE = 1e-6  # an expression may be undefined with this probability, as the manual says
# An integrand that is still rising where it is so small may be a bounded one, as a chance is. Rays look further.
FAINTEST_END = 1e-100


class Batch(NamedTuple):
    """The variable's distribution in each problem: `kind` says which of the distinct `kinds`."""

    kinds: Marginal
    kind: Array

    def of(self, owner: Array) -> Marginal:
        return self.kinds[self.kind[owner]]

    def support(self) -> tuple[Array, Array]:
        lower, upper = self.kinds.support()
        return lower[self.kind], upper[self.kind]


def distinct(columns: Sequence[Array], count: int) -> tuple[Array, Array]:
    """The position of one of each distinct row, and for each row which of those it equals."""
    varying = [column for column in columns if len(column) > 1]
    if not varying:
        return np.zeros(1, np.intp), np.zeros(count, np.intp)
    order = np.lexsort(varying)
    new = np.ones(count, bool)
    new[1:] = np.any([np.diff(column[order]) != 0 for column in varying], axis=0)
    which = np.empty(count, np.intp)
    which[order] = np.cumsum(new) - 1
    return order[new], which


def at_scores(law: Marginal, z: Array) -> Array:
    """The values with these normal scores, which broadcast against the law."""
    rows, z = np.broadcast_arrays(np.arange(law.size).reshape(law.shape), z)
    flat, x, upper = law.reshape((law.size,)), np.empty(z.shape), z > 0
    if upper.any():
        x[upper] = flat[rows[upper]].isf(special.ndtr(-z[upper]))
    if not upper.all():
        x[~upper] = flat[rows[~upper]].quantile(special.ndtr(z[~upper]))
    return x


def score_density(z: Array) -> Array:
    """The standard Normal density."""
    return np.exp(-0.5 * z * z) / np.sqrt(2 * np.pi)


def scores_of(law: Marginal, x: Array) -> Array:
    below = law.cdf(x)
    return np.where(below < 0.5, special.ndtri(below), -special.ndtri(law.sf(x)))
