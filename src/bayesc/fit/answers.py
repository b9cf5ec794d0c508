"""A posterior as plain data: what `run --json` prints, and what every table is made from."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bayesc.data.column import sheets_of
from bayesc.expr import Array, show
from bayesc.fit.fitted import Fitted
from bayesc.fit.stages import checked_level, method_for
from bayesc.lazy import uncollected
from bayesc.model.graph import Observation, Quantity
from bayesc.numerics import effort
from bayesc.plan.replay import replayed
from bayesc.report.strict import FORMAT, strict
from bayesc.report.summary import shown_of


def answer_of(posterior: Fitted, level: float | None = None, most: int | None = None) -> dict[str, Any]:
    """With `most`, a longer vector may have only the elements that a table shows, and a count of the rest."""
    level = posterior.options.level if level is None else checked_level(level)
    with posterior.timings.of("summaries"), posterior.options.stage("summarising") as tell:
        if posterior.graph.symbolic:
            from bayesc.derive import symbolic

            variables, queries = symbolic.variables(posterior.graph), {}
        else:
            with effort.counted(tell, sum(result.factors_to_summarise for result in posterior.results)):
                variables, queries = _variables(posterior, level, most, tell), _queries(posterior)
        evidence = posterior.log_evidence
    method, results = posterior.method, posterior.results
    accuracy: dict[str, Any] = {}
    if results and evidence is not None:
        accuracy["log_evidence_error"] = math.hypot(*(result.log_evidence_error for result in results))
    if method == "mcmc":
        accuracy["divergences"] = sum(int(getattr(result, "divergences", 0)) for result in results)
    return strict(
        {"format": FORMAT, "method": method, "conjugate": posterior.conjugate, "log_evidence": evidence}
        | accuracy
        | {"level": level, "warnings": posterior.warnings, "problems": posterior.problems}
        | {"data": data_of(posterior), "steps": _steps(posterior)}
    ) | {"variables": variables, "queries": queries}


def _variables(posterior: Fitted, level: float, most: int | None, tell: Callable[[float], None]) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    quantities = [posterior.graph.quantities[name] for name in posterior]
    done, total = 0, sum(quantity.node.size for quantity in quantities)
    for quantity in quantities:
        count, role = quantity.node.size, {"role": quantity.role}
        if most is None or count <= most:
            keys, summaries = quantity.keys(), posterior.fit.joint.marginals.summaries(quantity.node, level)
        else:
            shown = shown_of(count, most)
            keys, summaries = quantity.keys_at(shown), _abridged(posterior, quantity, np.array(shown), level)
        with uncollected():
            entries.update(zip(keys, map(role.__or__, summaries), strict=True))
        tell((done := done + count) / max(total, 1))
    return entries


def _abridged(posterior: Fitted, quantity: Quantity, shown: Array, level: float) -> list[dict[str, Any]]:
    """The first also counts the rest, and has those with the worst diagnostics, which are printed under the table."""
    marginals, node = posterior.fit.joint.marginals, quantity.node
    rest: dict[str, Any] = {"left_out": node.size - len(shown)}
    if quantity.role == "parameter" and posterior.method_of(quantity) == "mcmc":
        found = marginals.with_least_mixed(node, level, shown)
        summaries = [found.pop(position) for position in shown.tolist()]
        rest["least_mixed"] = list(found.values())
    else:
        summaries = marginals.entries(posterior.marginal_at(quantity, shown), node, level, shown)
    return [summaries[0] | rest, *summaries[1:]]


def _queries(posterior: Fitted) -> dict[str, Any]:
    entries = {}
    for quantity in posterior.graph.having("query"):
        answer = posterior.fit.joint.answer(quantity.node)
        arrays = answer.value, answer.error, posterior.fit.joint.bulk_value(quantity.node)
        columns = (np.broadcast_to(x, quantity.node.shape).ravel().tolist() for x in arrays)
        for key, value, error, bulk in zip(quantity.keys(), *columns, strict=True):
            entries[key] = {"method": answer.method, "value": value, "error": error}
            if math.isfinite(bulk):
                entries[key]["bulk_value"] = bulk
    return strict(entries)


def data_of(posterior: Fitted) -> dict[str, Any]:
    graph = posterior.graph
    observed = [{"name": one.name, "rows": _rows_of(one), "missing": one.missing} for one in graph.observations]
    sheets = list(posterior.batch_sheets or sheets_of(posterior.dataset))
    lookups = getattr(posterior.dataset, "lookups", ())
    more = {"sheets": sheets, "joins": [{"table": one.name, "key": one.spelt_key} for one in lookups]}
    more["time"] = list(graph.steps)
    return {"roles": dict(graph.roles), "observed": observed} | {key: found for key, found in more.items() if found}


def _rows_of(observation: Observation) -> int:
    if observation.count is not None:
        return observation.count
    value, rank = observation.value, observation.law.domain.rank
    return int(observation.summary.n) if observation.summary else value.shape[0] if value.ndim > rank else 1


def _steps(posterior: Fitted) -> list[dict[str, Any]]:
    steps = [step for part in posterior.fit.planned for step in part.steps if step.obstacle is not None]
    obstacles = {step.names[0]: replayed(show, step.obstacle) for step in steps}
    if obstacles and posterior.graph.symbolic:
        from bayesc.derive import symbolic

        obstacles = symbolic.obstacles(posterior.graph)
    return [
        {
            "names": list(step.names),
            "rule": step.rule,
            "title": step.title,
            "obstacle": obstacles.get(step.names[0]),
            "source": step.source,
            "method": result.method if result else method_for(part),
        }
        for part, (_, result) in zip(posterior.fit.planned, posterior.fit.solved, strict=True)
        for step in part.steps
    ]
