"""Answers as HTML: fragments for a notebook, and one page that needs no network. Each function escapes its text."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from importlib.resources import files
from itertools import groupby
from typing import TYPE_CHECKING

from bayesc.report import summary
from bayesc.report.summary import LONGEST_VECTOR, Answer
from bayesc.report.tables import PrintedTable, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bayesc.derive.document import Section

LONGEST_LISTING, MOST_GROUPS = 2000, 200
_NOTICES = {"alert": "Accuracy check failed:", "passed": "The accuracy checks passed.", "warning": "Warning:"}
# Whatever a label holds, the browser is told to run nothing and to fetch nothing.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_MOST_NARROW_COLUMNS = 3  # which a phone has room for


def document(title: str, lead: str, sections: Sequence[tuple[str, str]]) -> str:
    """`lead` and the sections' bodies are HTML. An empty section is left out."""
    kept = [(f"section-{number}", escape(name), body) for number, (name, body) in enumerate(sections) if body]
    links = "".join(f'<a href="#{anchor}">{name}</a>' for anchor, name, _ in kept)
    bodies = "\n".join(f'<section id="{anchor}">\n<h2>{name}</h2>\n{body}\n</section>' for anchor, name, body in kept)
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>{escape(title)}</title>
<style>
{files(__package__).joinpath("page.css").read_text(encoding="utf-8")}</style>
</head>
<body>
<main>
<h1>{escape(title)}</h1>
{lead}
<nav>{links}</nav>
{bodies}
</main>
</body>
</html>
"""


def results(answer: Answer, complete: bool = False) -> str:
    """The methods and the tables. If `complete`, what an abridged table leaves out is folded away under it."""
    if answer["method"] == "symbolic":
        return table(PrintedTable(["posterior", "rule"], summary.formulas(answer), "<<"))
    found = [paragraph(line) for line in summary.methods(answer)]
    for tabulate in (summary.variables, summary.queries):
        found.append(table(short := tabulate(answer, LONGEST_VECTOR, hint="")))
        if complete and len((full := tabulate(answer, LONGEST_LISTING)).rows) > len(short.rows):
            found.append(f"<details><summary>The full table</summary>{table(full)}</details>")
    return "\n".join(found)


def fragment(answer: Answer) -> str:
    """All that `bayesc run` prints. A notebook is told that dollar signs here start no formula."""
    alerts, facts = notices("alert", answer["problems"]), parts(map(": ".join, summary.facts(answer)))
    return f'<div class="tex2jax_ignore mathjax_ignore">{alerts}{results(answer)}{facts}</div>'


def notices(kind: str, texts: Iterable[str]) -> str:
    return "".join(f'<p class="{kind}"><b>{_NOTICES[kind]}</b> {escape(text)}</p>' for text in texts)


def parts(sections: Iterable[str | PrintedTable]) -> str:
    return "\n".join(paragraph(one) if isinstance(one, str) else table(one) for one in sections)


def by_group(by: str, bodies: Mapping[str, str], count: int) -> str:
    """`bodies` are HTML, for the first `MOST_GROUPS` of the `count` levels."""
    rest = paragraph(f"... and {count - len(bodies):,} more") if count > len(bodies) else ""
    return "".join(heading(f"{by} = {level}") + body for level, body in bodies.items()) + rest


def prominent(body: str) -> str:
    return f'<div class="answer">{body}</div>' if body else ""


def heading(text: str) -> str:
    return f"<h3>{escape(printable(text))}</h3>"


def paragraph(text: str) -> str:
    return f"<p>{escape(printable(text))}</p>"


def code(text: str) -> str:
    return f"<pre>{escape(text)}</pre>"


def spec(text: str) -> str:
    """With the classes that the page's style colours."""
    from pygments import highlight
    from pygments.formatters.html import HtmlFormatter

    from bayesc.report.lexer import BayesLexer

    return f"<pre>{highlight(text, BayesLexer(), HtmlFormatter(nowrap=True)).rstrip()}</pre>"


def table(content: PrintedTable) -> str:
    cards = " cards" if len(content.header) > _MOST_NARROW_COLUMNS else ""
    return f'<div class="wide{cards}">{content.html()}</div>' if content.rows else ""


def definitions(pairs: Iterable[tuple[str, str]]) -> str:
    items = "".join(f"<dt>{escape(name)}</dt><dd>{escape(text)}</dd>" for name, text in pairs if text)
    return f"<dl>{items}</dl>" if items else ""


def figures(pictures: Iterable[Figure], small: bool = False) -> str:
    """Side by side, as many as the window has room for."""
    from bayesc.report.plots import svg

    items = "".join(f"<figure>{svg(each)}</figure>" for each in pictures)
    return f'<div class="figures{" small" * small}">{items}</div>' if items else ""


def derivation(sections: Iterable[Section]) -> str:
    """Each line's words beside its formula. A line without words carries on the one before."""
    from bayesc.report.formulas import mathml

    found = []
    for title, lines in sections:
        found.append(heading(title))
        for has_formula, run in groupby(lines, lambda line: bool(line.latex)):
            if has_formula:
                items = "".join(f"<dt>{escape(line.words)}</dt><dd>{mathml(line.latex)}</dd>" for line in run)
                found.append(f"<dl>{items}</dl>")
            else:
                found += [paragraph(line.words) for line in run]
    return "\n".join(found)
