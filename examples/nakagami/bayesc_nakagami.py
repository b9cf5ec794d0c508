"""A bayesc plugin: the Nakagami family, and the rule that makes it conjugate to the inverse of a Gaussian scale."""

from bayesc import Kernel
from bayesc.families import POSITIVE, Family


def log_density(m, x, shape, spread):
    rate = shape / spread
    return m.log(2) + shape * m.log(rate) - m.lgamma(shape) + (2 * shape - 1) * m.log(x) - rate * x**2


NAKAGAMI = Family("Nakagami", log_density, support=POSITIVE, arguments={"shape": POSITIVE, "spread": POSITIVE})

# x^k exp(-total x^2) is a Nakagami density.
RULE = Kernel(
    "Nakagami",
    basis=lambda m, x: (m.log(x), -(x**2)),
    support=POSITIVE,
    posterior=lambda k, total: NAKAGAMI((k + 1) / 2, (k + 1) / (2 * total)),
)

PLUGIN = [NAKAGAMI, RULE]
