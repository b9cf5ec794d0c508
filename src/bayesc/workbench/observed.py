"""A fitted model's observations, and its likelihood apart from its priors."""

from collections.abc import Sequence

from bayesc.errors import DataError, SpecError, check_type
from bayesc.expr import Node, ops
from bayesc.fit.compiled import Compiled
from bayesc.fit.fitted import Fitted
from bayesc.model import Graph, Observation, Quantity
from bayesc.plan import densities
from bayesc.plan.problem import Problem
from bayesc.workbench.replicates import has_rows


def check_model(model: object, task: str) -> None:
    check_type(
        model, Compiled, f"{task} takes a model", "give what bayesc.compile or bayesc.load returns, and then the data"
    )


def observations_of(posterior: Fitted, task: str) -> Sequence[Observation]:
    check_type(posterior, Fitted, f"{task} takes a posterior", "give what `model.fit(data)` returns")
    graph = posterior.graph
    if graph.symbolic or not graph.observations:
        raise DataError(f"{task} needs data, and none observe this model", fix="give them with --data or --set")
    return graph.observations


def rows_of(posterior: Fitted, task: str) -> Sequence[Observation]:
    """The observations, for a task that needs each of their rows."""
    observations = observations_of(posterior, task)
    for one in observations:
        if not has_rows(one):
            cause = f"{task} needs the rows of {one.name}, and this posterior kept only their statistics"
            raise DataError(cause, one.span, "fit the model to all the rows at once, with keep_rows=True")
    return observations


def check_normalised(observation: Observation, scored: str) -> None:
    if not (law := observation.law).normalised:
        cause = f"the constant of {observation.name}'s {law.name} is not known, so its {scored} have no scores"
        raise SpecError(cause, observation.span, "to compare models, give each a named distribution")


def estimated(graph: Graph) -> list[Quantity]:
    """The parameters, and what is derived from them alone."""
    names = {quantity.name for quantity in graph.having("parameter")}
    shown = (quantity for quantity in graph.quantities.values() if not quantity.hidden)
    return [q for q in shown if q.role in ("parameter", "derived") and q.node.unknowns <= names]


def log_likelihood(problem: Problem, observations: Sequence[Observation]) -> Node:
    """On sufficient statistics where they exist. The problem's free unknowns are narrowed to where it is defined."""
    for observation in observations:
        densities.add_observation(problem, observation)
    return ops.add(*(ops.total(factor.node) for factor in problem.factors))
