"""Predictions at new rows from a posterior that has been fitted already."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from bayesc.data import Dataset
from bayesc.errors import BayesError
from bayesc.fit.fitted import F, Fitted
from bayesc.fit.stages import Fit, Solved, fit_graph, name_of_part, randomness_of
from bayesc.model import Graph, Program, Quantity, elaborate
from bayesc.plan import plan
from bayesc.plan.part import Part
from bayesc.queries import Joint
from bayesc.syntax import quoted
from bayesc.updating.condensing import elaborated, entered
from bayesc.updating.updatable import Updatable


def at_rows(posterior: F, rows: Dataset) -> F:
    """The same posterior with predictions, and derived quantities, at these rows. They replace any earlier ones."""
    model, program = posterior.model, posterior.model.program
    history = posterior.history if isinstance(posterior, Updatable) and posterior.from_history else None
    if history is None:
        graph = elaborate(program, posterior.dataset, **{**posterior.changes, "predict": rows})
    else:
        graph = elaborated(program, history, predict=rows)
    by_row = _derived_by_row(program, graph)
    graph = graph if history is None else entered(program, history, graph)
    graph = replace(graph, quantities=graph.quantities | by_row)
    later = model.result_type(model, posterior.dataset, posterior.options, _carried(posterior, graph))
    later.changes, later.later_rows = posterior.changes, rows
    later.stands_for, later.batch_sheets = posterior.stands_for, posterior.batch_sheets
    if history is not None:
        later.history, later.from_history = history, True
    return later


def _derived_by_row(program: Program, graph: Graph) -> dict[str, Quantity]:
    """What has a value for each row is not reported at the fitted ones, so its name is free."""
    found = {}
    for variable in program.order:
        name = variable.name
        if name in program.downstream and name not in graph.quantities and not (variable.random or variable.query):
            with suppress(BayesError):  # the new rows may lack a column that only this one reads
                quantity = graph.read(f"predicted({quoted(name)})")
                if quantity.node.unknowns:
                    found[name] = replace(quantity, name=name)
    return found


def _carried(posterior: Fitted, graph: Graph) -> Fit:
    """A prediction is drawn given the parameters, so what the engines found for them still holds."""
    fit, options = posterior.fit, posterior.fit.joint.options
    planned, solved = fit.planned, fit.solved
    if _extends_a_process(graph) or _extends_a_process(fit.graph) or _parameters(graph) != _parameters(fit.graph):
        planned = plan(graph, options.method in ("grid", "mcmc"))
        earlier = {name_of_part(part): one for part, one in zip(fit.planned, fit.solved, strict=True)}
        found = [_solved_as(part, earlier.get(name_of_part(part))) for part in planned]
        solved = [one for one in found if one]
        if len(solved) < len(planned):  # the engines are left with other unknowns
            return fit_graph(graph, options, earlier=randomness_of(options.seed, fit.planned, fit.solved))
    return fit._replace(graph=graph, planned=planned, solved=solved, joint=Joint(graph, solved, options))


def _extends_a_process(graph: Graph) -> bool:
    """The rule that integrates a process out also gives its new points, so it has to be applied again."""
    return any(one.law and one.law.name == "GaussianProcess" for one in graph.having("prediction"))


def _parameters(graph: Graph) -> dict[str, tuple[int, ...]]:
    return {one.name: one.node.shape for one in graph.having("parameter")}


def _solved_as(part: Part, earlier: Solved | None) -> Solved | None:
    if not part.free:
        return part, None
    for variant in (part, part.for_sampler):
        if earlier and variant and {free.node for free in variant.free} == {free.node for free in earlier[0].free}:
            return variant, earlier[1]
    return None
