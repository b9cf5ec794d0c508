"""Formulas in LaTeX, and a document that pdflatex compiles whatever the user's names are."""

import re
import unicodedata
from collections.abc import Sequence
from typing import ClassVar

from bayesc.expr import Node
from bayesc.notation.text import ATOM, POWER, PRODUCT, Notation, Phrase


def _command(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    return name.title() if letter.isupper() else name.lower()


_GREEK = {letter: _command(letter) for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"}
_ESCAPES = {sign: "\\" + sign for sign in "#$%&_{}"} | {
    sign: rf"\text{word}{{}}" for sign, word in {"\\": "backslash", "~": "asciitilde", "^": "asciicircum"}.items()
}
_PREAMBLE = r"""\documentclass{article}
\usepackage[T1]{fontenc}
\usepackage{amsmath}
\setlength{\parindent}{0pt}
\setlength{\parskip}{1ex}
\raggedright
\begin{document}
"""


def escaped(text: str) -> str:
    return "".join(_ESCAPES.get(sign, sign) if sign.isprintable() else " " for sign in text)


def document(body: str) -> str:
    return _PREAMBLE + re.sub(r"[^\x00-\x7f]", lambda found: _in_reach(found[0]), body) + "\n\\end{document}\n"


def _in_reach(sign: str) -> str:
    """pdflatex knows accented Latin letters and little else."""
    if sign in _GREEK:
        return rf"\ensuremath{{\{_GREEK[sign]}}}"
    accented = sign.isalpha() and "À" <= sign < "ſ" and (sign <= "ÿ" or unicodedata.normalize("NFD", sign) != sign)
    return sign if accented else f"U+{ord(sign):04X}"


def _operator(name: str, arguments: str = "{0}") -> str:
    return rf"\operatorname{{{{{name}}}}}\left({arguments}\right)"


class Latex(Notation):
    longest = 6000
    signs: ClassVar = {
        "~": r"\sim",
        "|": r"\mid",
        "∝": r"\propto",
        ",": r",\quad ",
        "like": r"\text{ acts as }",
        "to": r"\text{ to }",
    }
    infix: ClassVar = {"less": "<", "less_equal": r"\le", "equal": "=", "and": r"\land", "or": r"\lor"}
    forms: ClassVar = {
        **{op: _operator(op.replace("_", "")) for op in Notation.forms},
        "sqrt": r"\sqrt{{{0}}}",
        "mean": r"\overline{{{0}}}",
        "abs": r"\left|{0}\right|",
        "det": r"\left|{0}\right|",
        "logdet": r"\log\left|{0}\right|",
        "gamma": r"\Gamma\left({0}\right)",
        "lgamma": r"\log\Gamma\left({0}\right)",
        "digamma": r"\psi\left({0}\right)",
        "trigamma": r"\psi_1\left({0}\right)",
        "log_i0": r"\log I_0\left({0}\right)",
        "Phi": r"\Phi\left({0}\right)",
        "maximum": _operator("max", "{0}, {1}"),
        "minimum": _operator("min", "{0}, {1}"),
        "atan2": _operator("atan2", "{0}, {1}"),
        "where": _operator("where", "{0}, {1}, {2}"),
    }
    bracketed = r"\left({}\right)".format
    indexed = "{{{}}}_{{{}}}".format
    matrix_product = r"{}\, {}".format

    def call(self, op: str, *args: Node) -> Phrase:
        if op in ("sum", "prod"):
            return Phrase(rf"\{op} {self.within(args[0], PRODUCT)}", PRODUCT)
        if op in ("inv", "transpose"):
            return self.power(self.phrase(args[0]), Phrase("-1" if op == "inv" else r"\top"))
        return super().call(op, *args)

    def power(self, base: Phrase, exponent: Phrase) -> Phrase:
        return Phrase(f"{{{self.tight(base, ATOM)}}}^{{{exponent.text}}}", POWER)

    def fraction(self, above: list[Phrase], below: list[Phrase]) -> Phrase:
        top = self.times(above)
        return Phrase(rf"\frac{{{top.text}}}{{{self.times(below).text}}}", POWER) if below else top

    def times(self, factors: list[Phrase]) -> Phrase:
        if len(factors) == 1:
            return factors[0]
        *before, last = sorted(factors, key=lambda factor: factor.text.startswith((r"\sum", r"\prod")))
        return Phrase(
            r"\, ".join([*(self.tight(factor, POWER) for factor in before), self.tight(last, PRODUCT)]), PRODUCT
        )

    def count(self, rows: Node) -> Phrase:
        return Phrase("n" if rows.attr in self.counted_by_n else f"n_{{{self.name(rows.attr)}}}")

    def name(self, name: str) -> str:
        stem, digits = re.fullmatch(r"(.*?)_?([0-9]*)", name, re.DOTALL).groups()  # type: ignore[union-attr]
        stem = _GREEK.get(stem, stem)
        if stem in _GREEK.values():
            letter = f"{{\\{stem}}}"
        elif len(stem) == 1 and stem.isascii() and stem.isalpha():
            letter = stem
        else:
            return self.label(name)
        return f"{letter}_{{{digits}}}" if digits else letter if stem == _GREEK.get(name, name) else self.label(name)

    def label(self, label: str) -> str:
        return rf"\text{{{escaped(label)}}}"

    def number(self, value: float) -> str:
        digits, _, exponent = super().number(value).partition("e")
        return rf"{{{digits} \times 10^{{{int(exponent)}}}}}" if exponent else digits.replace("inf", r"\infty ")

    def listed(self, items: Sequence[str]) -> str:
        return rf"\left[{', '.join(items)}\right]"

    def keyword(self, key: str, value: str) -> str:
        return f"{self.label(key)} = {value}"

    def applied(self, family: str, arguments: Sequence[str]) -> str:
        spaced = r",\ ".join(arguments)
        return rf"{self.label(family)}\bigl({spaced}\bigr)"  # a line can break within these brackets
