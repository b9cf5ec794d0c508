"""The rules. Each is a kernel: a basis of functions of the unknown, a support, and the family that it normalises to.

A rule names no likelihood, so it serves every likelihood and every spelling whose terms lie in its basis. The Gaussian
kernel is not among them, because a basis of x and x^2 would expand its squares: `conjugacy.squares` keeps them whole.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from bayesc.expr import Interval, Node, derivative, ops
from bayesc.families import OPEN_UNIT, POSITIVE, POSITIVE_DEFINITE, REAL, SIMPLEX, Domain, Math, Plain, Value, named


class Kernel(NamedTuple):
    """exp(the sum of coefficient * basis function) over `support`, normalised by `posterior(*coefficients)`."""

    name: str
    basis: Callable[[Math, Value], Sequence[Value]]
    support: Domain
    posterior: Callable[..., Plain]
    starts_at_bound: bool = False  # its support starts where prior and data put it: `posterior` takes that bound last
    inner: Callable[[Math, Value], Value] | None = None  # an increasing function of the unknown has that posterior,
    outer: Callable[[Math, Value], Value] | None = None  # and this is its inverse

    def covers(self, domain: Domain, ends: Interval) -> bool:
        """Whether its support holds every value of the domain between the ends."""
        return self.support.kind == domain.kind and self.support.lower <= ends[0] and ends[1] <= self.support.upper

    def log_density(self, x: Node, posterior: Plain) -> Node:
        """Of the unknown itself."""
        if self.inner is None:
            return posterior.log_density(x)
        inner = self.inner(ops, x)
        return posterior.log_density(inner) + ops.log(derivative(inner, x))


def _wishart(k: Node, total: Node) -> Plain:
    return named("Wishart")(2 * k + total.shape[-1] + 1, ops.inv(total))


def _inverse_wishart(k: Node, total: Node) -> Plain:
    return named("InverseWishart")(-2 * k - total.shape[-1] - 1, total)


BUILT_IN = (
    Kernel("Beta", lambda m, x: (m.log(x), m.log1p(-x)), OPEN_UNIT, lambda k, j: named("Beta")(k + 1, j + 1)),
    Kernel("Gamma", lambda m, x: (m.log(x), -x), POSITIVE, lambda k, total: named("Gamma")(k + 1, total)),
    Kernel(
        "InverseGamma",
        lambda m, x: (-m.log(x), -1 / x),
        POSITIVE,
        lambda k, total: named("InverseGamma")(k - 1, total),
    ),
    Kernel(
        "root of InverseGamma",
        lambda m, x: (-m.log(x), -(x**-2)),
        POSITIVE,
        lambda k, total: named("InverseGamma")((k - 1) / 2, total),
        inner=lambda m, x: x**2,
        outer=lambda m, variance: m.sqrt(variance),
    ),
    Kernel(
        "BetaPrime",
        lambda m, x: (m.log(x), -m.log1p(x)),
        POSITIVE,
        lambda k, j: named("BetaPrime")(k + 1, j - k - 1, 1),
    ),
    Kernel(
        "LogNormal",
        lambda m, x: (m.log(x), -(m.log(x) ** 2) / 2),
        POSITIVE,
        lambda k, precision: named("LogNormal")((k + 1) / precision, precision**-0.5),
    ),
    Kernel(
        "Pareto",
        lambda m, x: (-m.log(x),),
        POSITIVE,
        lambda k, minimum: named("Pareto")(k - 1, minimum),
        starts_at_bound=True,
    ),
    Kernel(
        "VonMises",
        lambda m, x: (m.cos(x), m.sin(x)),
        REAL,
        lambda c, s: named("VonMises")(ops.atan2(s, c), ops.sqrt(c**2 + s**2)),
    ),
    Kernel("Dirichlet", lambda m, x: (m.log(x),), SIMPLEX, lambda k: named("Dirichlet")(k + 1)),
    Kernel("Wishart", lambda m, x: (m.logdet(x), -x / 2), POSITIVE_DEFINITE, _wishart),
    Kernel("InverseWishart", lambda m, x: (m.logdet(x), -m.inv(x) / 2), POSITIVE_DEFINITE, _inverse_wishart),
)

added: dict[str, Kernel] = {}  # by `plugins.register`, which proves them
