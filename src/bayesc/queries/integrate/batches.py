"""Many expectations over one variable at once, each with a distribution and an integrand of its own."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesc.expr import Array, Node, Program
from bayesc.marginals import Marginal

Integrand = Callable[[Array, Array], Array]  # of values of the variable, and the problem that each belongs to

NEGLIGIBLE = 1e-6  # an expression may be undefined with this probability, as the manual says
# An integrand that is still rising where it is so small may be a bounded one, as a chance is. Rays look further.
FAINTEST_END = 1e-100


class Batch(NamedTuple):
    """The variable's distribution in each problem: `kind` says which of the distinct `kinds`."""

    kinds: Marginal
    kind: Array
    parameters: list[Array]  # of the integrands: each has a value for every problem, or one for all

    def integrand(self, function: Callable[..., Array]) -> Integrand:
        """From a function of the variable and the parameters."""
        return lambda x, owner: function(x, *(one[owner] if len(one) > 1 else one for one in self.parameters))

    def of(self, owner: Array) -> Marginal:
        return self.kinds[self.kind[owner]]

    def support(self) -> tuple[Array, Array]:
        lower, upper = self.kinds.support()
        return lower[self.kind], upper[self.kind]


def as_function(root: Node, unknowns: Iterable[Node]) -> Callable[..., Array]:
    """An element-wise expression as a function of an array for each unknown. The arrays broadcast."""
    program, names = Program([root]), [x.attr for x in unknowns]

    def function(*arrays: Array) -> Array:
        shape = np.broadcast_shapes(*map(np.shape, arrays))
        columns = (np.ravel(x if np.size(x) == 1 or x.shape == shape else np.broadcast_to(x, shape)) for x in arrays)
        found = program(dict(zip(names, columns, strict=True)))[0] if all(shape) else 0.0
        return np.full(math.prod(shape), found).reshape(shape)

    return function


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
