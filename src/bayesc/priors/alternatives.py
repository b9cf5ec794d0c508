"""One fit for each of several priors, or for each value of a constant."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesc import marginals, syntax
from bayesc.api.fitting import checked_options, fit_graph
from bayesc.api.model import Model, Settings, sources_of
from bayesc.api.posterior import Posterior
from bayesc.data import Column, Dataset, Origin, bind
from bayesc.engines.result import Options
from bayesc.errors import BayesError, SpecError
from bayesc.expr import Array
from bayesc.model import Program, elaborate
from bayesc.priors.beforehand import Supposed
from bayesc.priors.findings import Findings, abridged
from bayesc.priors.weight import data_weights
from bayesc.report import numbers, summary
from bayesc.report.tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_RUNS = 100_000
_MOST_TABLES = 8
_MOST_OVERLAID = 8


class Sensitivity(Findings):
    """`runs` holds each alternative's posterior under its label."""

    def __init__(self, runs: dict[str, Posterior], vary: Mapping[str, Sequence[float]]) -> None:
        self.runs, self._vary = runs, vary

    @cached_property
    def _answers(self) -> list[dict[str, Any]]:
        answers = [
            {"label": label, **run.to_dict(), "data_weight": data_weights(run)} for label, run in self.runs.items()
        ]
        self.warnings = list(dict.fromkeys(text for answer in answers for text in answer["warnings"]))
        self.problems = [f"{answer['label']}: {text}" for answer in answers for text in answer["problems"]]
        return answers

    def _fields(self) -> dict[str, Any]:
        return {"runs": self._answers}

    def _keys(self, kind: str) -> list[str]:
        """Those that every run has, as a sweep may change a vector's length."""
        return [key for key in self._answers[0][kind] if all(key in answer[kind] for answer in self._answers)]

    def _sections(self) -> list[str | Table]:
        answers, keys, queries = self._answers, self._keys("variables"), self._keys("queries")
        hdi = f"{numbers.percent(answers[0]['level'])} HDI"
        sections: list[str | Table] = []
        for key in keys[:_MOST_TABLES]:
            rows = [[a["label"], *_cells(a["variables"][key], a["data_weight"].get(key))] for a in answers]
            if len(rows) > 1 and all(row[1:] == rows[0][1:] for row in rows):
                rows = [["in every run", *rows[0][1:]]]
            header = [key, "distribution", "mean", "sd", hdi, "weight of data"]
            sections.append(Table(header, abridged(rows), "<<>><").without_empty_columns())
        shown = queries[:_MOST_TABLES]
        rows = [
            [
                a["label"],
                *(" ".join(summary.query_cells(a["queries"][key])).strip() for key in shown),
                summary.evidence(a) if a["data"]["observed"] else "",
            ]
            for a in answers
        ]
        if any(cell for row in rows for cell in row[1:]):
            sections.append(Table(["", *shown, "log evidence"], abridged(rows)).without_empty_columns())
        if left_out := keys[_MOST_TABLES:] + queries[_MOST_TABLES:]:
            sections.append(f"--json also has {summary.listed(left_out)}")
        return sections

    def plot(self) -> Figure:
        """The posteriors over one another; for a long sweep of one constant, each answer against it."""
        from bayesc.report import plots

        keys = self._keys("variables")[:_MOST_TABLES]
        name, values = next(iter(self._vary.items()), ("", ()))
        if len(self.runs) <= _MOST_OVERLAID or len(values) != len(self.runs):
            return plots.overlay({key: {label: run[key] for label, run in self.runs.items()} for key in keys})

        def column(kind: str, key: str, field: str) -> Array:
            return np.array([answer[kind][key][field] for answer in self._answers], dtype=float)

        series: dict[str, tuple] = {
            key: (column("variables", key, "median"), *column("variables", key, "eti").T) for key in keys
        }
        series |= {key: (column("queries", key, "value"), None, None) for key in self._keys("queries")[:_MOST_TABLES]}
        return plots.sweep(name, np.array(values), series)


def _cells(entry: Mapping[str, Any], weight: float | None) -> list[str]:
    unit, digits = summary.unit_of(entry), 2 if entry["method"] == "mcmc" else 3
    return [
        "Mixture(...)" if entry.get("family") == "Mixture" else marginals.spell(entry, 6) or "",
        *(numbers.against(entry[moment], unit, digits) for moment in ("mean", "sd")),
        numbers.intervals(entry["hdi"][:3], unit, digits),
        "" if weight is None or math.isnan(weight) else f"{weight:.0%}",
    ]


def sensitivity(
    model: Model,
    data: Any = None,
    *,
    vary: Mapping[str, Iterable[float]] | None = None,
    priors: Sequence[str] = (),
    set: Settings = (),
    encoding: str | None = None,
    **options: Any,
) -> Findings:
    """A fit for each combination of the values in `vary` with the statements in `priors`.

    If the data observe nothing, each fit is of the prior, which sizes a study. With no alternatives at all, the
    result is that of `power_scaling`.
    """
    if not vary and not priors:
        from bayesc.priors.powers import power_scaling

        return power_scaling(model.fit(data, set=set, encoding=encoding, **options))
    checked = checked_options(**options)
    values = {name: list(dict.fromkeys(map(float, given))) for name, given in (vary or {}).items()}
    programs = {text: _replacing(model.program, text) for text in ([priors] if isinstance(priors, str) else priors)}
    count = math.prod(map(len, values.values())) * max(len(programs), 1)
    if not 0 < count <= MOST_RUNS:
        raise SpecError(f"these alternatives make {count:,} fits", fix=f"ask for 1 to {MOST_RUNS:,}")
    programs = programs or {"": model.program}
    wants = {want.name: want for program in (model.program, *programs.values()) for want in program.wants}
    dataset = bind(list(wants.values()), sources_of(data), set, encoding)
    runs = {}
    for (text, program), point in product(programs.items(), product(*values.values())):
        chosen = dict(zip(values, point, strict=True))
        label = ", ".join(filter(None, [text, *(f"{name}={value:.12g}" for name, value in chosen.items())]))
        try:
            runs[label] = _fit(model, program, dataset, chosen, checked)
        except BayesError as error:
            raise type(error)(f"with {label}: {error.cause}", error.span, error.fix) from None
    return Sensitivity(runs, values)


def _replacing(program: Program, text: str) -> Program:
    return program.replacing({statement.name: statement for statement in syntax.parse(text, "--prior").statements})


def _fit(model: Model, program: Program, dataset: Dataset, chosen: Mapping[str, float], options: Options) -> Posterior:
    outcomes = {name: Column.of(name, x, Origin("--vary")) for name, x in chosen.items() if name in program.leaves}
    wanted = {want.name for want in program.wants}
    dataset = Dataset({name: column for name, column in (dataset | outcomes).items() if name in wanted})
    constants = {name: x for name, x in chosen.items() if name not in outcomes}
    observed = any(v.random and (v.observe or name in dataset) for name, v in program.variables.items())
    graph = elaborate(program, dataset, constants=constants, mode="posterior" if observed else "prior")
    return Supposed(model, dataset, options, fit_graph(graph, options))
