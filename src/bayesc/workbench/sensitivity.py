"""One fit for each of several priors, or for each value of a constant."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any

from bayesc import marginals, syntax
from bayesc.data import Column, Dataset, Origin, bind
from bayesc.data.settings import Settings
from bayesc.engines.result import Options
from bayesc.errors import BayesError, SpecError, check_type, checked_numbers, listed
from bayesc.fit.answers import answer_of
from bayesc.fit.compiled import Compiled, sources_of, split_options
from bayesc.fit.fitted import Fitted
from bayesc.fit.stages import fit_graph
from bayesc.model import Program, elaborate
from bayesc.report import numbers, summary
from bayesc.report.tables import PrintedTable
from bayesc.updating.first_fit import fit_data
from bayesc.workbench.data_weight import data_weights
from bayesc.workbench.findings import MOST_ROWS, Findings
from bayesc.workbench.observed import check_model

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_RUNS = 100_000
_MOST_TABLES = 8
_MOST_OVERLAID = 8


class Sensitivity(Findings):
    """`runs` holds each alternative's posterior under its label."""

    def __init__(self, runs: dict[str, Fitted], vary: Mapping[str, Sequence[float]]) -> None:
        self.runs, self._vary = runs, vary
        self.warnings = list(dict.fromkeys(text for run in runs.values() for text in run.warnings))

    @property
    def problems(self) -> list[str]:
        return [f"{label}: {text}" for label, run in self.runs.items() for text in run.problems]

    def _answer(self, label: str, most: int | None = None) -> dict[str, Any]:
        run = self.runs[label]
        return {"label": label, **answer_of(run, most=most), "data_weight": data_weights(run)}

    @cached_property
    def _answers(self) -> list[dict[str, Any]]:
        return list(map(self._answer, self.runs))

    def _fields(self) -> dict[str, Any]:
        return {"runs": self._answers}

    def _sections(self) -> list[str | PrintedTable]:
        labels = list(self.runs)
        answers = [self._answer(label, 4 * _MOST_TABLES) for label in summary.shown(labels, MOST_ROWS)]
        keys, queries = _common(answers, "variables"), _common(answers, "queries")
        hdi = f"{numbers.percent(answers[0]['level'])} HDI"
        sections: list[str | PrintedTable] = []
        tabled = [key for key in keys if all(answer["variables"][key] for answer in answers)][:_MOST_TABLES]
        for key in tabled:
            rows = [[a["label"], *_cells(a["variables"][key], a["data_weight"].get(key))] for a in answers]
            if len(labels) == len(rows) > 1 and all(row[1:] == rows[0][1:] for row in rows):
                rows = [["in every run", *rows[0][1:]]]
            else:
                rows = summary.with_gap(rows, len(labels))
            header = [key, "distribution", "mean", "sd", hdi, "weight of data"]
            sections.append(PrintedTable(header, rows, "<<>><"))
        shown, rows = queries[:_MOST_TABLES], []
        for answer in answers:
            cells = [" ".join(summary.query_cells(answer["queries"][key])).strip() for key in shown]
            rows.append([answer["label"], *cells, summary.evidence(answer) if answer["data"]["observed"] else ""])
        if any(cell for row in rows for cell in row[1:]):
            sections.append(PrintedTable(["", *shown, "log evidence"], summary.with_gap(rows, len(labels))))
        if left_out := [key for key in keys if key not in tabled] + queries[_MOST_TABLES:]:
            sections.append(f"--json also has {listed(left_out)}")
        return sections

    def plot(self) -> Figure:
        """The posteriors over one another; for a long sweep of one constant, each answer against it."""
        from bayesc.report import plots

        keys = _common(self._answers, "variables")[:_MOST_TABLES]
        name, values = next(iter(self._vary.items()), ("", ()))
        if len(self.runs) <= _MOST_OVERLAID or len(values) != len(self.runs):
            return plots.overlay({key: {label: run[key] for label, run in self.runs.items()} for key in keys})
        points = list(zip(values, self._answers, strict=True))
        series: dict[str, list[tuple]] = {}
        for key in keys:
            series[key] = [(x, a["variables"][key]["median"], *a["variables"][key]["eti"]) for x, a in points]
        for key in _common(self._answers, "queries")[:_MOST_TABLES]:
            series[key] = [(x, a["queries"][key]["value"]) for x, a in points]
        return plots.sweep(name, {key: {"": own} for key, own in series.items()})


def _common(answers: Sequence[Mapping[str, Any]], kind: str) -> list[str]:
    """The keys that every run has, as a sweep may change a vector's length."""
    return [key for key in answers[0][kind] if all(key in answer[kind] for answer in answers)]


def _cells(entry: Mapping[str, Any], weight: float | None) -> list[str]:
    unit, digits = summary.unit_of(entry), 2 if entry["method"] == "mcmc" else 3
    return [
        "Mixture(...)" if entry.get("family") == "Mixture" else marginals.spell(entry, 6) or "",
        *(numbers.against(entry[moment], unit, digits) for moment in ("mean", "sd")),
        numbers.intervals(entry["hdi"][:3], unit, digits),
        "" if weight is None or math.isnan(weight) else f"{weight:.0%}",
    ]


def sensitivity(
    model: Compiled,
    data: Any = None,
    *,
    vary: Mapping[str, Iterable[float]] | None = None,
    priors: Sequence[str] = (),
    set: Settings = (),
    **options: Any,
) -> Findings:
    """A fit for each combination of the values in `vary` with the statements in `priors`.

    If the data observe nothing, each fit is of the prior, which sizes a study. With no alternatives at all, the
    result is that of `power_scaling`.
    """
    check_model(model, "sensitivity")
    check_type(vary or {}, Mapping, "vary maps names to values", 'write it like {"a": [1, 2, 5]}')
    check_type(priors or (), Sequence, "priors is a list of statements", 'write it like ["theta ~ Beta(2, 2)"]')
    if not vary and not priors:
        from bayesc.workbench.power_scaling import power_scaling

        predict, keep_rows = options.pop("predict", None), options.pop("keep_rows", False)
        return power_scaling(fit_data(model, data, set, options, predict, keep_rows))
    read, checked = split_options(options)
    given = {name: checked_numbers(own, f"the values of {name}") for name, own in (vary or {}).items()}
    values = {name: list(dict.fromkeys(own)) for name, own in given.items()}
    texts = [priors] if isinstance(priors, str) else priors or ()
    programs = {text: _replacing(model.program, text) for text in texts}
    count = math.prod(map(len, values.values())) * max(len(programs), 1)
    if not 0 < count <= MOST_RUNS:
        raise SpecError(f"these alternatives make {count:,} fits", fix=f"ask for 1 to {MOST_RUNS:,}")
    programs = programs or {"": model.program}
    wants = [want for program in (model.program, *programs.values()) for want in program.wants]
    dataset = bind(wants, sources_of(data), set, read)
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
    if not (statements := syntax.parse(text, "--prior").statements):
        raise SpecError("an alternative prior is empty", fix='write it like "theta ~ Beta(2, 2)"')
    return program.replacing({statement.name: statement for statement in statements})


def _fit(model: Compiled, program: Program, dataset: Dataset, chosen: Mapping[str, float], options: Options) -> Fitted:
    outcomes = {name: Column.of(name, x, Origin("--vary")) for name, x in chosen.items() if name in program.leaves}
    wanted = {want.name for want in program.wants}
    dataset = Dataset({name: column for name, column in (dataset | outcomes).items() if name in wanted})
    constants = {name: x for name, x in chosen.items() if name not in outcomes}
    observed = any(v.random and (v.observe or name in dataset) for name, v in program.variables.items())
    changes: dict[str, Any] = {"constants": constants, "mode": "posterior" if observed else "prior"}
    run = model.result_type(model, dataset, options, fit_graph(elaborate(program, dataset, **changes), options))
    written = {id(statement) for statement in model.program.spec.statements}
    run.changes = changes | {"laws": {one.name: one for one in program.spec.statements if id(one) not in written}}
    run.stands_for = "alternative"
    return run
