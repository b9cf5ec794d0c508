"""A fitted model's draws, and its likelihood apart from its priors."""

from collections.abc import Sequence

import numpy as np

from bayesc.api.posterior import Posterior
from bayesc.errors import DataError
from bayesc.expr import Array, Node, ops
from bayesc.model import Graph, Observation, Quantity
from bayesc.plan import densities
from bayesc.plan.problem import Problem

_NUMBERS_KEPT = 1 << 23
_FEWEST = 200


def observations_of(posterior: Posterior, task: str) -> Sequence[Observation]:
    graph = posterior.graph
    if graph.symbolic or not graph.observations:
        raise DataError(f"{task} needs data, and none observe this model", fix="give them with --data or --set")
    return graph.observations


def rows_of(posterior: Posterior, task: str) -> Sequence[Observation]:
    """The observations, for a task that needs each of their rows."""
    observations = observations_of(posterior, task)
    for one in observations:
        if one.count is not None and one.count > (one.value.shape or (1,))[0]:
            cause = f"{task} needs the rows of {one.name}, and this posterior kept only their statistics"
            raise DataError(cause, one.span, "fit the model to the rows at once, as a table in memory")
    return observations


def generator(posterior: Posterior) -> np.random.Generator:
    """An exact fit needs no seed to repeat, so neither does what is worked out from its draws."""
    return np.random.default_rng([posterior.options.seed or 0, 7])


def draws_of(posterior: Posterior, wanted: int, rng: np.random.Generator) -> tuple[dict[str, Array], int]:
    """Joint draws, in the last axis, and their number: fewer if memory, or a sampler's run, is short."""
    size = sum(quantity.node.size for quantity in posterior.graph.quantities.values())
    count = int(np.clip(_NUMBERS_KEPT // max(size, 1), min(_FEWEST, wanted), wanted))
    sampled = [len(result.weights) for _, result in posterior.fit.solved if result and result.method == "mcmc"]
    count = min([count, *sampled])
    return posterior.fit.joint.draw(count, rng), count


def estimated(graph: Graph) -> list[Quantity]:
    """The parameters, and what is derived from them alone."""
    names = {quantity.name for quantity in graph.having("parameter")}
    return [q for q in graph.quantities.values() if q.role in ("parameter", "derived") and q.node.unknowns <= names]


def log_likelihood(problem: Problem, observations: Sequence[Observation]) -> Node:
    """On sufficient statistics where they exist. The problem's free unknowns are narrowed to where it is defined."""
    for observation in observations:
        densities.add_observation(problem, observation)
    return ops.add(*(ops.total(factor.node) for factor in problem.factors))
