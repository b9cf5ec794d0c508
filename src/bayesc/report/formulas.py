"""LaTeX as MathML, which the browser typesets itself."""

import re
from collections.abc import Iterator
from html import unescape
from xml.etree.ElementTree import Element, tostring

from latex2mathml.converter import convert_to_element

_SIGNS = {"backslash": "\\", "asciitilde": "~", "asciicircum": "^"}
_ESCAPE = re.compile(rf"\\([#$%&_{{}}])|\\text({'|'.join(_SIGNS)})\{{\}}")
_TEXT = re.compile(rf"\\text\w*\{{(?:{_ESCAPE.pattern}|[^{{}}\\])*\}}")
_PRIVATE = 0xF0000
_REVEALED = {_PRIVATE + code: code for code in range(128)}
_BRACKETS, _BREAKS = set("()[]{}|‖"), set("=+−∼∝")
_TALL = {"mfrac", "mtable", "munder", "munderover"}
_LONGEST_UNBROKEN = 24  # characters, about what a phone has room for


def mathml(latex: str) -> str:
    """In pieces, between which a line may break, as a browser breaks no formula."""

    # The converter misreads escapes inside \text, so they pass through it as characters for private use.
    def hidden(text: re.Match[str]) -> str:
        return _ESCAPE.sub(lambda sign: chr(_PRIVATE + ord(sign[1] or _SIGNS[sign[2]])), text[0])

    tree = convert_to_element(_TEXT.sub(hidden, latex), display="block")
    for element in tree.iter():
        # Its own text output would turn a `<` in a name back into markup.
        element.text = unescape(element.text or "").translate(_REVEALED)
        if element.tag == "mi" and element.text == "~":
            element.tag, element.text = "mo", "∼"
    _fit_brackets(tree)
    pieces = (tostring(piece, encoding="unicode", short_empty_elements=False) for piece in _pieces(tree))
    return f'<div class="wide">{"<wbr>".join(pieces)}</div>'


def _is_bracket(element: Element) -> bool:
    return element.tag == "mo" and element.text in _BRACKETS


def _fit_brackets(tree: Element) -> None:
    """A bracket that may stretch grows for a mere subscript, and so does each one around it.

    It also keeps what it holds on one line, so those around a long formula do not stretch either.
    """
    for row in tree.iter():
        is_long = len("".join(row.itertext())) > _LONGEST_UNBROKEN
        if is_long or not any(inner.tag in _TALL for inner in row.iter()):
            for bracket in filter(_is_bracket, row):
                bracket.set("stretchy", "false")


def _in_line(row: Element) -> Iterator[Element]:
    """The row's elements, with those of each inner row unless its brackets stretch to it."""
    for element in row:
        if element.tag == "mrow" and not any(_is_bracket(one) and one.get("stretchy") != "false" for one in element):
            yield from _in_line(element)
        else:
            yield element


def _pieces(tree: Element) -> Iterator[Element]:
    piece = Element("math", displaystyle="true")
    for element in _in_line(tree):
        follows_term = len(piece) > 0 and (piece[-1].tag != "mo" or piece[-1].text in (")", "]"))
        is_infix = element.tag == "mo" and element.text in _BREAKS and follows_term
        if is_infix or (len(piece) and piece[-1].text == ",") or (follows_term and element.tag in ("mfrac", "mrow")):
            yield piece
            piece = Element("math", displaystyle="true")
        if is_infix:
            element.set("form", "infix")
        piece.append(element)
    yield piece
