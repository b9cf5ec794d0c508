"""Chooses what a posterior's report holds, and what a notebook shows."""

from __future__ import annotations

import hashlib
import platform
from importlib.metadata import version
from os import PathLike
from pathlib import Path

from bayesc.data import Column
from bayesc.fit.answers import answer_of
from bayesc.fit.compiled import Compiled
from bayesc.fit.fitted import Fitted
from bayesc.fit.groups import FittedGroups
from bayesc.report import files, page, summary
from bayesc.report.summary import Answer
from bayesc.report.tables import PrintedTable

_MOST_GROUPS = 200
_MOST_DERIVATIONS = 40
_MOST_VALUES = 12


def display(subject: object) -> str:
    if isinstance(subject, Compiled):
        return page.code(subject.text.strip())
    if isinstance(subject, FittedGroups):
        return _by_group(subject, {level: page.fragment(_brief(one)) for level, one in _first(subject).items()})
    assert isinstance(subject, Fitted)
    return page.fragment(_brief(subject))


def report(subject: object, path: str | PathLike[str], command: str | None = None) -> None:
    """`command` is the command line that made the posterior, if one did."""
    files.check_page_name(path)
    assert isinstance(subject, Fitted | FittedGroups)
    first = subject if isinstance(subject, Fitted) else next(iter(subject.values()))
    files.check_writable(path, first.files)
    if isinstance(subject, Fitted):
        answer = _full(subject)
        results, data, checks = page.results(answer, complete=True), _data(subject, answer), _checks(subject, answer)
    else:
        answers = {level: _full(one) for level, one in _first(subject).items()}
        results = _by_group(subject, {level: page.results(answer, complete=True) for level, answer in answers.items()})
        data = page.table(
            PrintedTable([subject.by, "observed"], [[key, summary.observed(one)] for key, one in answers.items()], "<<")
        )
        checks = page.definitions((level, text) for level, one in answers.items() for text in one["warnings"])
    sections = [
        ("Model", page.code(first.model.text.strip())),
        ("Data", data),
        ("Posterior", results),
        ("Pictures", "" if first.graph.symbolic else _pictures(subject)),
        ("Derivation", _derivation(first)),
        ("Checks", checks),
        ("To repeat it", _recipe(first, command)),
    ]
    title = Path(first.model.source).name if first.model.source in first.files else "A Bayesian analysis"
    files.write(path, page.document(title, page.alerts(subject.problems), sections).encode(errors="replace"))


def _brief(posterior: Fitted) -> Answer:
    return answer_of(posterior, most=summary.LONGEST_VECTOR)


def _full(posterior: Fitted) -> Answer:
    return answer_of(posterior, most=page.LONGEST_LISTING)


def _first(groups: FittedGroups) -> dict[str, Fitted]:
    return dict(list(groups.items())[:_MOST_GROUPS])


def _by_group(groups: FittedGroups, bodies: dict[str, str]) -> str:
    rest = page.paragraph(f"... and {len(groups) - len(bodies):,} more") if len(groups) > len(bodies) else ""
    return "".join(page.heading(f"{groups.by} = {level}") + body for level, body in bodies.items()) + rest


def _data(posterior: Fitted, answer: Answer) -> str:
    rows = []
    for name, role in answer["data"]["roles"].items():
        if column := posterior.dataset.get(name):
            header = column.header if column.origin.tabular else ""
            rows.append(
                [
                    name,
                    role,
                    column.origin.name,
                    header,
                    "" if column.origin.name in posterior.files else _values(column),
                ]
            )
    listing = page.table(
        PrintedTable(["name", "role", "from", "column", "values"], rows, "<<<<<").without_empty_columns()
    )
    return listing + page.paragraph(f"Observed: {summary.observed(answer) or 'nothing'}.")


def _values(column: Column) -> str:
    """Those that no file holds, if they are few."""
    if column.origin.tabular or column.values.size > _MOST_VALUES:
        return ""
    if column.texts is not None:
        return ", ".join(column.texts[code] for code in column.values.flat)
    return ", ".join(f"{value:.15g}" for value in column.numbers().flat)


def _pictures(subject: Fitted | FittedGroups) -> str:
    from bayesc.report import plots
    from bayesc.workbench.pictures import choosing, densities, kinds

    if isinstance(subject, FittedGroups):
        return page.figures([kinds.plot(subject)]) if choosing.variables(next(iter(subject.values()))) else ""
    variables = choosing.variables(subject)
    short = [each.name for each in variables if each.node.size <= choosing.SHORT_VECTOR]
    updates = densities.updates(subject, choosing.elements(subject, short)) if short else {}
    size = None if len(updates) == 1 else plots.SMALL
    panels = [plots.updating({key: one}, subject.options.level, size) for key, one in updates.items()]
    forests = [kinds.plot(subject, "forest", each.name) for each in variables if each.name not in short][:6]
    return page.figures(panels, small=size is not None) + page.figures(forests)


def _checks(posterior: Fitted, answer: Answer) -> str:
    if posterior.graph.symbolic:
        return ""
    from bayesc.report import plots
    from bayesc.workbench.pictures import kinds, samples

    verdict = "; ".join(answer["problems"]) or ("closed form" if answer["conjugate"] else "every check passed")
    parts = [
        page.definitions(
            [("accuracy", verdict), *(fact for fact in summary.facts(answer) if fact[0] not in ("observed", "data"))]
        )
    ]
    if outcomes := list(samples.replicated(posterior).items())[:6]:
        parts += [
            page.heading("Predicted against observed"),
            page.figures(plots.predictive({name: rows}) for name, rows in outcomes),
        ]
    if posterior.method == "mcmc":
        parts += [page.heading("The chains that mixed worst"), page.figures([kinds.plot(posterior, "trace")])]
    return "".join(parts)


def _derivation(posterior: Fitted) -> str:
    from bayesc.fit.explain import of_graph

    return page.derivation(of_graph(posterior.graph).sections[:_MOST_DERIVATIONS])


def _recipe(posterior: Fitted, command: str | None) -> str:
    options = posterior.options
    settings = {key: getattr(options, key) for key in ("method", "level", "seed", "draws", "chains")}
    answer = _brief(posterior)
    random = any(entry.get("method") == "mcmc" for key in ("variables", "queries") for entry in answer[key].values())
    unseeded = "none was given, so figures from draws will differ within their errors"
    libraries = ", ".join(f"{name} {version(name)}" for name in ("bayesc", "numpy", "scipy"))
    facts = [
        ("options", ", ".join(f"{key}={value!r}" for key, value in settings.items() if value is not None)),
        ("seed", unseeded if random and options.seed is None else ""),
        *(("file", f"{path}, SHA-256 {_digest(path)}") for path in posterior.files),
        ("software", f"{libraries}, Python {platform.python_version()}"),
    ]
    return (page.code(command) if command else "") + page.definitions(facts)


def _digest(path: str) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
