"""Chooses what a posterior's report holds."""

import hashlib
import platform
import re
from collections.abc import Mapping
from importlib.metadata import version
from itertools import takewhile
from os import PathLike
from pathlib import Path

from bayesc.data import Column
from bayesc.errors import check_type
from bayesc.fit.answers import answer_of
from bayesc.fit.draws import has_chains
from bayesc.fit.explain import of_graph
from bayesc.fit.fitted import Fitted
from bayesc.fit.groups import FittedGroups
from bayesc.marginals.marginal import least_exact
from bayesc.report import files, page, plots, summary
from bayesc.report.summary import Answer
from bayesc.report.tables import PrintedTable
from bayesc.workbench.pictures import along, choosing, curves, densities, kinds, samples

_MOST_DERIVATIONS = 40
_MOST_VALUES = 12
_MOST_NAMES_DRAWN = 30
# Not after a short word, as in "A vs. B" or "St. Louis". A line that starts with a capital starts a sentence.
_SENTENCE_END = re.compile(r"(?<=[\w)%]{3}[.?!])\s+(?=[A-Z])|\n(?=[A-Z])")


def report(subject: object, path: str | PathLike[str], command: str | None = None, title: str | None = None) -> None:
    """`command` is the command line that made the posterior, if one did."""
    files.check_page_name(path)
    check_type(title or "", str, "a title is text", "put it in quotes")
    assert isinstance(subject, Fitted | FittedGroups)
    first = subject if isinstance(subject, Fitted) else next(iter(subject.values()))
    files.check_writable(path, first.files)
    answer = answer_of(first, most=page.LONGEST_LISTING)
    if isinstance(subject, Fitted):
        queries, notes = summary.queries(answer, summary.LONGEST_VECTOR, hint=""), answer["warnings"]
        results, data, checks = page.results(answer, complete=True), _data(subject, answer), _checks(subject, answer)
    else:
        shown = list(subject.items())[: page.MOST_GROUPS]
        answers = {level: answer_of(one, most=page.LONGEST_LISTING) for level, one in shown}
        bodies = {level: page.results(one, complete=True) for level, one in answers.items()}
        results, seen = page.by_group(subject.by, bodies, len(subject)), map(summary.observed, answers.values())
        data = page.table(PrintedTable([subject.by, "observed"], list(zip(answers, seen, strict=True)), "<<"))
        queries, notes = _queries_by_group(subject.by, answers), []
        checks = page.definitions((level, text) for level, one in answers.items() for text in one["warnings"])
    leading, pictures = ("", "") if first.graph.symbolic else _pictures(subject)
    headline, remarks = _opening_comment(first.model.text)
    remarks = " ".join(filter(None, [headline, remarks])) if title else remarks
    lead = [
        page.paragraph(remarks) if remarks else "",
        page.notices("alert", subject.problems),
        page.prominent(page.table(queries)),
        leading,
        "" if subject.problems or first.graph.symbolic else page.notices("passed", [_how_found(subject)]),
        page.notices("warning", notes),
    ]
    sections = [
        ("Posterior", results),
        ("Model", page.spec(first.model.text.strip()) + _graph(first)),
        ("Data", data),
        ("Derivation", _derivation(first)),
        ("Pictures", pictures),
        ("Checks", checks),
        ("To repeat it", _recipe(first, answer, command)),
    ]
    untitled = Path(first.model.source).name if first.model.source in first.files else "A Bayesian analysis"
    files.write(path, page.document(title or headline or untitled, "\n".join(lead), sections).encode(errors="replace"))


def _opening_comment(spec: str) -> tuple[str, str]:
    """The first sentence of the comment above the first statement, and the rest, up to a command that runs the spec."""
    lines = takewhile(lambda line: line.startswith("#"), map(str.strip, spec.strip().splitlines()))
    texts = (text for line in lines if re.search(r"\w", text := line.lstrip("# ")))
    comment = "\n".join(takewhile(lambda text: not text.startswith(("run:", "bayesc ")), texts))
    first, *rest = _SENTENCE_END.split(comment, maxsplit=1)
    return " ".join(first.split()).removesuffix("."), " ".join("".join(rest).split())


def _queries_by_group(by: str, answers: Mapping[str, Answer]) -> PrintedTable:
    rows = [
        [level, key, *summary.query_cells(entry)]
        for level, answer in answers.items()
        for key, entry in answer["queries"].items()
    ]
    if len(rows) > summary.LONGEST_VECTOR:  # they are all under "Posterior"
        rows = []
    return PrintedTable([by, "query", "value", "error"], rows, "<<>>")


def _how_found(subject: Fitted | FittedGroups) -> str:
    method = least_exact(one.method for one in ([subject] if isinstance(subject, Fitted) else subject.values()))
    how = {"exact": "is exact", "grid": "was integrated on a grid", "mcmc": "was sampled"}[method]
    return f"The posterior {how}. These checks are of the computation, and not of how well the model fits the data."


def _graph(posterior: Fitted) -> str:
    program = posterior.model.program
    small = len(program.variables) + len(program.free) <= _MOST_NAMES_DRAWN
    return page.figures([kinds.plot(posterior, "graph")]) if small else ""


def _data(posterior: Fitted, answer: Answer) -> str:
    rows = []
    for name, role in answer["data"]["roles"].items():
        if column := posterior.dataset.get(name):
            header = column.header if column.origin.tabular else ""
            values = "" if column.origin.name in posterior.files else _values(column)
            rows.append([name, role, column.origin.name, header, values])
    listing = page.table(PrintedTable(["name", "role", "from", "column", "values"], rows, "<<<<<"))
    return listing + page.paragraph(f"Observed: {summary.observed(answer) or 'nothing'}.")


def _values(column: Column) -> str:
    """Those that no file holds, if they are few."""
    if column.origin.tabular or column.values.size > _MOST_VALUES:
        return ""
    if column.texts is not None:
        return ", ".join(column.texts[code] for code in column.values.flat)
    return ", ".join(f"{value:.15g}" for value in column.numbers().flat)


def _pictures(subject: Fitted | FittedGroups) -> tuple[str, str]:
    """The one that leads, and the rest."""
    if isinstance(subject, FittedGroups):
        return page.figures([kinds.plot(subject)]) if choosing.variables(next(iter(subject.values()))) else "", ""
    variables, line = choosing.variables(subject), curves.by_default(subject, [])
    lines = {each.name for each in along.lines_of(subject)} if line else set()
    others = [each for each in variables if (each.shown or each.name) not in lines]
    short = [each.name for each in others if each.node.size <= choosing.SHORT_VECTOR]
    long = [each.name for each in others if each.name not in short][:6]
    first = None if line or not others else _most_asked_about(subject, [*short, *long])
    line = kinds.plot(subject, "posterior" if first in short else "forest", first) if first else line
    short, long = ([name for name in names if name != first] for names in (short, long))
    updates = densities.updates(subject, short) if short else {}
    panels = [plots.updating({key: one}, subject.options.level, plots.SMALL) for key, one in updates.items()]
    forests = [kinds.plot(subject, "forest", name) for name in long]
    return page.figures([line] if line else []), page.figures(panels, small=True) + page.figures(forests)


def _most_asked_about(posterior: Fitted, names: list[str]) -> str:
    """One that the queries name, if any; and of those a vector, which shows a comparison."""
    program, quantities = posterior.model.program, posterior.graph.quantities
    asked = {name for variable in program.order if variable.query for name in variable.needs}
    return min(
        names,
        key=lambda name: (name not in asked, quantities[name].role != "parameter", quantities[name].node.size == 1),
    )


def _checks(posterior: Fitted, answer: Answer) -> str:
    if posterior.graph.symbolic:
        return ""
    verdict = "; ".join(answer["problems"]) or ("closed form" if answer["conjugate"] else "every check passed")
    facts = [fact for fact in summary.facts(answer) if fact[0] not in ("observed", "data")]
    parts = [page.definitions([("accuracy", verdict), *facts])]
    if panels := [plots.predictive({name: rows}) for name, rows in list(samples.replicated(posterior).items())[:6]]:
        parts += [page.heading("Predicted against observed"), page.figures(panels)]
    if has_chains(posterior):
        parts += [page.heading("The chains that mixed worst"), page.figures([kinds.plot(posterior, "trace")])]
    return "".join(parts)


def _derivation(posterior: Fitted) -> str:
    graph = posterior.graph
    if posterior.later_rows is not None or posterior.changes.get("predict") is not None:  # they are no likelihood
        graph = graph.without_reports()
    return page.derivation(of_graph(graph, posterior.options.method).sections[:_MOST_DERIVATIONS])


def _recipe(posterior: Fitted, answer: Answer, command: str | None) -> str:
    options = posterior.options
    settings = {key: getattr(options, key) for key in ("method", "level", "seed", "draws", "chains")}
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
