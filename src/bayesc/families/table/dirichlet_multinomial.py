"""A Multinomial whose shares are a Dirichlet."""

import numpy as np

from bayesc.expr import Array
from bayesc.expr.numeric import sums_of_others
from bayesc.families import COUNT, COUNT_VECTOR, POSITIVE_VECTOR, Compound, Family, Math, Value, named
from bayesc.families.shared import by_element, draw_successes, last
from bayesc.families.table import dirichlet


def log_density(m: Math, x: Value, n: Value, alpha: Value) -> Value:
    return m.lgamma(n + 1) - m.lpoch(m.total_last(alpha), n) + m.total_last(m.lpoch(alpha, x) - m.lgamma(x + 1))


def _beta_binomials(n: Array, alpha: Array) -> tuple[Family, list[Array]]:
    return named("BetaBinomial"), list(np.broadcast_arrays(last(n), alpha, sums_of_others(alpha)))


DIRICHLET_MULTINOMIAL = Family(
    "DirichletMultinomial",
    log_density,
    support=COUNT_VECTOR,
    arguments={"n": COUNT, "alpha": POSITIVE_VECTOR},
    total=lambda m, n, alpha: n,
    draw=lambda rng, size, n, alpha: draw_successes(rng, size, n, dirichlet.draw(rng, size, alpha), vector=True),
    to_scipy=lambda stats, n, alpha: stats.dirichlet_multinomial(alpha, int(n)),
    compounds=[Compound("Multinomial", "p", "Dirichlet", lambda alpha, n: named("DirichletMultinomial")(n, alpha))],
    **by_element(_beta_binomials),
)
