"""A power law above a minimum."""

import numpy as np

from bayesc.expr import Node, ops
from bayesc.families import POSITIVE, Compound, Family, Math, Mixture, Value, named
from bayesc.families.nodes import is_always
from bayesc.families.shared import filled, infinite_unless


def log_density(m: Math, x: Value, shape: Value, minimum: Value) -> Value:
    return m.log(shape) + shape * m.log(minimum) - (shape + 1) * m.log(x)


def log_sf(m: Math, x: Value, shape: Value, minimum: Value) -> Value:
    return shape * m.log(minimum / x)


def _uniform_below(shape: Node, minimum: Node, lower: Node) -> Mixture | None:
    if not is_always(ops.equal(lower, 0)):
        return None
    return Mixture([shape / (shape + 1), 1 / (shape + 1)], [named("Uniform")(0, minimum), PARETO(shape, minimum)])


PARETO = Family(
    "Pareto",
    log_density,
    support=POSITIVE,
    arguments={"shape": POSITIVE, "minimum": POSITIVE},
    bounds=lambda m, shape, minimum: (minimum, np.inf),
    named=["minimum"],
    log_cdf=lambda m, x, shape, minimum: m.log1mexp(-shape * m.log1p((x - minimum) / minimum)),
    log_sf=log_sf,
    inverse=lambda log_p, log_q, shape, minimum: minimum * np.exp(-log_q / shape),
    mean=lambda shape, minimum: infinite_unless(shape > 1, shape * minimum, shape - 1),
    variance=lambda shape, minimum: infinite_unless(shape > 2, shape * minimum**2, (shape - 1) ** 2 * (shape - 2)),
    mode=lambda shape, minimum: filled(minimum, shape),
    draw=lambda rng, size, shape, minimum: minimum * (1 + rng.pareto(shape, size)),
    to_scipy=lambda stats, shape, minimum: stats.pareto(shape, scale=minimum),
    images={
        "sqrt": lambda shape, minimum: named("Pareto")(2 * shape, minimum**0.5),
        "square": lambda shape, minimum: named("Pareto")(shape / 2, minimum**2),
    },
    scaled=lambda c, shape, minimum: named("Pareto")(shape, c * minimum),
    construction=lambda shape, minimum: (lambda x: minimum * ops.exp(x), [named("Exponential")(shape)]),
    compounds=[Compound("Uniform", "upper", "Pareto", _uniform_below)],
    explosive=True,
    sample_size=lambda unit, shape, minimum: shape,
    other_names=["par"],
)
