"""A design's findings, as a protocol would set them out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bayesc.errors import listed
from bayesc.fit.compiled import Compiled
from bayesc.report import files, numbers, summary
from bayesc.report.tables import PrintedTable
from bayesc.workbench.design.averages import Averages
from bayesc.workbench.design.boundaries import Boundary
from bayesc.workbench.design.study import Protocol, Study
from bayesc.workbench.design.truth import Truths, spelt
from bayesc.workbench.findings import MOST_ROWS, Findings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_COLUMNS = 8
_HOW = {"exact": "an exact sum", "grid": "an integral", "mcmc": "simulation"}


class Scenario(NamedTuple):
    truths: Truths
    constants: dict[str, float]
    study: Study
    averages: Averages
    looks: Sequence[float]
    boundary: Boundary | None
    solved: dict[str, int | None] | None = None

    @property
    def expected_size(self) -> float:
        return float(self.averages.stopped @ self.looks)

    @property
    def settings(self) -> dict[str, float | str]:
        return {**self.truths, **self.constants}


@dataclass(repr=False, eq=False)
class Design(Findings):
    model: Compiled
    protocol: Protocol
    scenarios: list[Scenario]
    _looked_at: str | None
    _target: str | None
    _problems: Sequence[str]

    def __post_init__(self) -> None:
        studies = [one.study for one in self.scenarios]
        self.warnings = list(dict.fromkeys(text for study in studies for text in study.graph.warnings))
        self._keys = [key for key in studies[0].keys if all(key in study.keys for study in studies)]

    def _fields(self) -> dict[str, Any]:
        fields = {"outcomes": self.protocol.outcomes, "scenarios": list(map(self._entry, self.scenarios))}
        only = self.scenarios[0].solved if len(self.scenarios) == 1 else None
        return fields | ({"solved": only} if only else {})

    def _entry(self, one: Scenario) -> dict[str, Any]:
        averages, dataset = one.averages, self.protocol.dataset
        given = {name: float(x.numbers()) for name, x in dataset.items() if not x.shape and x.numeric}
        answers = zip(one.study.keys, averages.means.tolist(), averages.errors.tolist(), strict=False)
        entry: dict[str, Any] = {
            "truth": {key: _setting(x) if isinstance(x, str) else x for key, x in one.truths.items()},
            "set": {name: _plain(value) for name, value in (given | one.constants).items()},
            "method": averages.method,
            "queries": {key: {"value": value, "error": error} for key, value, error in answers},
        }
        at_looks = [{self._looked_at: _plain(size)} for size in one.looks]
        if averages.simulations:
            entry["simulations"] = averages.simulations
        if one.looks:
            entry["looks"] = [at | {"stopped": p} for at, p in zip(at_looks, averages.stopped.tolist(), strict=True)]
            entry["expected_size"] = one.expected_size
        if one.boundary:
            entry["boundary"] = [at | own for at, own in zip(at_looks or [{}], one.boundary, strict=True)]
        return entry | ({"solved": one.solved} if one.solved else {})

    def _sections(self) -> list[str | PrintedTable]:
        shown = summary.shown(self.scenarios, MOST_ROWS)
        first, keys = shown[0], self._keys[:_MOST_COLUMNS]
        names = [name for name in first.settings if name not in (first.solved or ())]
        header = [*names, *(name.replace("_", " ") for name in first.solved or ()), *keys]
        header += [f"ends at {_plain(size)}" for size in first.looks[:_MOST_COLUMNS]]
        header += [f"expected {self._looked_at}"] * bool(first.looks)
        rows = [[*(_setting(one.settings[name]) for name in names), *self._cells(one, keys)] for one in shown]
        sections: list[str | PrintedTable] = [PrintedTable(header, summary.with_gap(rows, len(self.scenarios)), ">")]
        if len(self._keys) > len(keys):
            sections.append(f"--json and --csv also have {listed(self._keys[len(keys) :])}")
        return [self._heading(), *sections, self._boundaries(shown), *self._notes()]

    def _heading(self) -> str:
        where = f", at the first look where {self.protocol.stop} holds or else the last" if self._looked_at else ""
        return f"The mean of each query over what {listed(self.protocol.outcomes)} could be{where}:"

    def _cells(self, one: Scenario, keys: Sequence[str]) -> list[str]:
        averages, cells = one.averages, ["none" if size is None else str(size) for size in (one.solved or {}).values()]
        for row in map(one.study.keys.index, keys):
            value, error = float(averages.means[row]), float(averages.errors[row])
            if averages.simulations and 0 < error < np.inf:
                cells.append(f"{numbers.against(value, error, 2)} ± {numbers.number(error, 2)}")
            elif row in one.study.decisions and not 0 < value < 5e-4:
                cells.append(f"{value:.4f}")
            else:
                cells.append(numbers.number(0.0 if abs(value) <= max(error, 1e-12) else value))
        if one.looks:
            cells += [f"{chance:.4f}" for chance in averages.stopped[:_MOST_COLUMNS]]
            cells.append(numbers.number(one.expected_size))
        return cells

    def _boundaries(self, scenarios: Sequence[Scenario]) -> PrintedTable:
        header, rows = [], {}
        for one in scenarios:
            for size, own in zip(one.looks or [0], one.boundary or (), strict=False):
                sizes = one.constants | ({self._looked_at: size} if self._looked_at and size else {})
                header = [*sizes, *(f"{key} where" for key in own["decisions"])]
                rules = [_rule(own["count"], runs, *own["range"]) for runs in own["decisions"].values()]
                rows[*sizes.values(),] = [*map(_setting, sizes.values()), *rules]
        return PrintedTable(header, list(rows.values()), ">" * len(next(iter(rows), ())) + "<" * len(header))

    def _notes(self) -> list[str]:
        first, methods = self.scenarios[0], dict.fromkeys(one.averages.method for one in self.scenarios)
        how = " or ".join(_HOW[method] for method in methods)
        if simulations := max(one.averages.simulations for one in self.scenarios):
            how += f" of {simulations:,} studies, with its standard error"
        drawn = [name for name in first.study.parameters if not any(key.split("[")[0] == name for key in first.truths)]
        source = "posterior, given the data so far" if self.protocol.has_data else "prior"
        notes = [f"method: {how}"] + [f"no truth, so drawn from the {source}: {listed(drawn)}"] * bool(drawn)
        if first.solved:
            name = next(iter(first.solved))
            notes.append(f"{name} is the least that meets {self._target}, and every one does from where it holds")
        return ["; ".join(notes)]

    def to_csv(self) -> str:
        """One row for each scenario."""
        from bayesc.report import spreadsheet

        rows = []
        for entry in self.to_dict()["scenarios"]:
            row = entry["truth"] | entry["set"] | entry.get("solved", {}) | {"method": entry["method"]}
            for key in self._keys:
                row |= {key: entry["queries"][key]["value"], f"{key} error": entry["queries"][key]["error"]}
            row |= {f"ends at {look[self._looked_at]}": look["stopped"] for look in entry.get("looks", ())}
            rows.append(row | ({"expected size": entry["expected_size"]} if "looks" in entry else {}))
        return spreadsheet.table(list(rows[0]), [list(row.values()) for row in rows])

    def plot(self) -> Figure:
        """Each query against the truth or the size that varies most, and any boundary against the looks."""
        from bayesc.report.plots import studies

        first = self.scenarios[0]
        values = {name: {one.settings[name] for one in self.scenarios} for name in first.settings}
        varied = [name for name in values if len(values[name]) > 1 and name not in (first.solved or ())]
        along = max(reversed(varied), key=lambda name: len(values[name]), default=next(iter(values), ""))
        curves: dict[str, studies.Curves] = {}
        for one in self.scenarios:
            label = spelt({name: one.settings[name] for name in varied if name != along})
            means = {key: one.averages.means[one.study.keys.index(key)] for key in self._keys[: _MOST_COLUMNS - 3]}
            means |= {f"expected {self._looked_at}": one.expected_size} if one.looks else {}
            for key, mean in means.items():
                curves.setdefault(key, {}).setdefault(label, []).append((one.settings.get(along, "prior"), mean))
        chances = [first.study.keys[row] for row in first.study.decisions]
        boundary = (self._looked_at, first.looks, first.boundary) if self._looked_at and first.boundary else None
        return studies.sweep(along, curves, chances, boundary)

    def report(self, path: files.File, command: str | None = None) -> None:
        """Writes one HTML file that needs no network."""
        from bayesc.report import page

        files.check_page_name(path)
        sections = [
            ("Results", page.parts(self._shown()) + page.figures([self.plot()])),
            ("Model", page.code(self.model.text.strip()) + (page.code(command) if command else "")),
        ]
        alerts = page.notices("alert", self.problems)
        files.write(path, page.document("The design of a study", alerts, sections).encode())


def _plain(value: float) -> float:
    return int(value) if float(value).is_integer() else value


def _setting(value: float | str) -> str:
    return value.removeprefix("= ").removeprefix("~ ") if isinstance(value, str) else f"{value:.10g}"


def _rule(count: str, runs: Sequence[Sequence[int | None]], least: int, most: int | None) -> str:
    def spelt_run(first: int | None, last: int | None) -> str:
        if last == most:
            return "always" if first == least else f"{count} >= {first}"
        return f"{count} <= {last}" if first == least else f"{first} <= {count} <= {last}"

    return " or ".join(spelt_run(*run) for run in runs[:4]) + " or ..." * (len(runs) > 4) or "never"
