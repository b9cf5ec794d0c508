"""A distribution of shares that sum to 1."""

import numpy as np
from scipy import special

from bayesc.expr import Array
from bayesc.expr.numeric import sums_of_others
from bayesc.families import POSITIVE_VECTOR, SIMPLEX, Family, Math, Value, named
from bayesc.families.shared import by_element


def log_density(m: Math, x: Value, alpha: Value) -> Value:
    return m.lgamma(m.total_last(alpha)) - m.total_last(m.lgamma(alpha)) + m.total_last(m.xlogy(alpha - 1, x))


def draw(rng: np.random.Generator, size: tuple[int, ...], alpha: Array) -> Array:
    """Normalised Gamma variables, on the log scale, where those of a tiny shape do not underflow."""
    shape = (*size, alpha.shape[-1])
    logs = np.log(rng.standard_gamma(alpha + 1, shape)) - rng.standard_exponential(shape) / alpha
    return special.softmax(logs, axis=-1)


DIRICHLET = Family(
    "Dirichlet",
    log_density,
    support=SIMPLEX._replace(lower_included=False),
    arguments={"alpha": POSITIVE_VECTOR},
    draw=draw,
    to_scipy=lambda stats, alpha: stats.dirichlet(alpha),
    light_tailed=True,
    sample_size=lambda unit, alpha: alpha.sum(axis=-1, keepdims=True),
    other_names=["dirch", "dirich"],
    **by_element(lambda alpha: (named("Beta"), [alpha, sums_of_others(alpha)])),
)
