"""A derivation laid out for reading: sections of lines, as text, LaTeX or plain data."""

from typing import Any, NamedTuple

from bayesc.notation import latex
from bayesc.report.tables import printable

_WIDEST_LABEL = 30


class Line(NamedTuple):
    """Words, and then a formula in both notations unless the words stand alone."""

    words: str
    text: str = ""
    latex: str = ""


class Section(NamedTuple):
    title: str
    lines: list[Line]


class Document:
    """Prints as text. `facts` holds what a program would want of it, and `places` the section of each unknown."""

    def __init__(self, sections: list[Section], facts: dict[str, Any], places: dict[str, int] | None = None) -> None:
        self.sections, self.facts, self.places = sections, facts, places or {}

    def __repr__(self) -> str:
        return "\n\n".join(map(_as_text, self.sections))

    def _repr_html_(self) -> str:
        from bayesc.report import page

        return page.derivation(self.sections)

    def to_latex(self) -> str:
        """A whole document, which pdflatex compiles."""
        paragraphs = []
        for title, lines in self.sections:
            paragraphs.append(rf"\subsection*{{{latex.escaped(title)}}}")
            for words, _, formula in lines:
                label = latex.escaped(words)
                paragraphs.append(rf"\makebox[9em][l]{{{label}}} $\displaystyle {formula}$" if formula else label)
        return latex.document("\n\n".join(paragraphs))

    def to_dict(self) -> dict[str, Any]:
        sections = [{"title": title, "lines": [line._asdict() for line in lines]} for title, lines in self.sections]
        return {"format": 1, **self.facts, "sections": sections}


def _as_text(section: Section) -> str:
    width = min(max((len(line.words) for line in section.lines if line.text), default=0), _WIDEST_LABEL)
    lines = [f"  {words:{width}}  {text}" if text else f"  {words}" for words, text, _ in section.lines]
    return "\n".join(map(printable, [section.title, *lines]))
