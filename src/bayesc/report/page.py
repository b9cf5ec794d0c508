"""Answers as HTML: fragments for a notebook, and one page that needs no network. Each function escapes its text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from html import escape, unescape
from importlib.resources import files
from itertools import groupby
from typing import TYPE_CHECKING

from bayesc.report import summary
from bayesc.report.summary import LONGEST_VECTOR, Answer
from bayesc.report.tables import PrintedTable, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bayesc.derive.document import Section

LONGEST_LISTING = 2000
# Whatever a label holds, the browser is told to run nothing and to fetch nothing.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_SIGNS = {"backslash": "\\", "asciitilde": "~", "asciicircum": "^"}
_ESCAPE = re.compile(rf"\\([#$%&_{{}}])|\\text({'|'.join(_SIGNS)})\{{\}}")
_TEXT = re.compile(rf"\\text\w*\{{(?:{_ESCAPE.pattern}|[^{{}}\\])*\}}")
_PRIVATE = 0xF0000
_REVEALED = {_PRIVATE + code: code for code in range(128)}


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
<nav>{links}</nav>
{lead}
{bodies}
</main>
</body>
</html>
"""


def results(answer: Answer, complete: bool = False) -> str:
    """The methods and the tables. If `complete`, what an abridged table leaves out is folded away under it."""
    if answer["method"] == "symbolic":
        return table(PrintedTable(["posterior", "rule"], summary.formulas(answer), "<<"))
    parts = [paragraph(line) for line in summary.methods(answer)]
    for tabulate in (summary.variables, summary.queries):
        parts.append(table(short := tabulate(answer, LONGEST_VECTOR, hint="")))
        if complete and len((full := tabulate(answer, LONGEST_LISTING)).rows) > len(short.rows):
            parts.append(f"<details><summary>The full table</summary>{table(full)}</details>")
    return "\n".join(parts)


def fragment(answer: Answer) -> str:
    """All that `bayesc run` prints. A notebook is told that dollar signs here start no formula."""
    facts = "".join(paragraph(f"{name}: {text}") for name, text in summary.facts(answer))
    return f'<div class="tex2jax_ignore mathjax_ignore">{alerts(answer["problems"])}{results(answer)}{facts}</div>'


def alerts(problems: Iterable[str]) -> str:
    return "".join(f'<p class="alert"><b>Accuracy check failed:</b> {escape(text)}</p>' for text in problems)


def heading(text: str) -> str:
    return f"<h3>{escape(printable(text))}</h3>"


def paragraph(text: str) -> str:
    return f"<p>{escape(printable(text))}</p>"


def code(text: str) -> str:
    return f"<pre>{escape(text)}</pre>"


def table(content: PrintedTable) -> str:
    return f'<div class="wide">{content.html()}</div>' if content.rows else ""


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
    parts = []
    for title, lines in sections:
        parts.append(heading(title))
        for has_formula, run in groupby(lines, lambda line: bool(line.latex)):
            if has_formula:
                items = "".join(f"<dt>{escape(line.words)}</dt><dd>{mathml(line.latex)}</dd>" for line in run)
                parts.append(f"<dl>{items}</dl>")
            else:
                parts += [paragraph(line.words) for line in run]
    return "\n".join(parts)


def mathml(latex: str) -> str:
    """A formula, typeset by the browser itself."""
    from xml.etree.ElementTree import tostring

    from latex2mathml.converter import convert_to_element

    # The converter misreads escapes inside \text, so they pass through it as characters for private use.
    def hidden(text: re.Match[str]) -> str:
        return _ESCAPE.sub(lambda sign: chr(_PRIVATE + ord(sign[1] or _SIGNS[sign[2]])), text[0])

    tree = convert_to_element(_TEXT.sub(hidden, latex), display="block")
    for element in tree.iter():
        # Its own text output would turn a `<` in a name back into markup.
        element.text = unescape(element.text or "").translate(_REVEALED)
        if element.tag == "mi" and element.text == "~":
            element.tag, element.text = "mo", "∼"
    return f'<div class="wide">{tostring(tree, encoding="unicode", short_empty_elements=False)}</div>'
