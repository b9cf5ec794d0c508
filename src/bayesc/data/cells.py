"""How the text of a column's cells reads as numbers."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from bayesc.data.labels import Array

MISSING = ("", "NA", "N/A", "NaN", "null")
_GAPS = dict.fromkeys(MISSING, "nan")
_FLAGS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_WORDS = _FLAGS | {word.casefold(): np.nan for word in MISSING}
_ASCII = str.maketrans({"−": "-", "\u00a0": " ", "\u202f": " ", "\u2009": " ", "’": "'", "．": ".", "－": "-"})

_PLAIN = r"[+-]?(?:(?:\d+{0}?\d*|{0}\d+)(?:[eE][+-]?\d+)?|(?i:inf|infinity))"
_GROUPED = r"[+-]?[1-9]\d{{0,2}}([{1} '])\d{{3}}(?:\1\d{{3}})*(?:{0}\d*)?"
_FORMS = {
    mark: (_PLAIN.format(re.escape(mark)), _GROUPED.format(re.escape(mark), other)) for mark, other in (".,", ",.")
}


class Unreadable(Exception):
    """The text at `position` is no number, or could be two."""

    def __init__(self, position: int, cause: str, fix: str) -> None:
        self.position, self.cause, self.fix = position, cause, fix


def read_numbers(texts: Sequence[str], marks: str = "") -> Array:
    """Each text as a number, or NaN for a missing one. `marks` are the decimal marks that its table may use."""
    joined = "".join(texts)
    if not joined.isascii():
        texts = [text.translate(_ASCII) for text in texts]
    elif "_" not in joined and not ("." in joined and "," in marks):
        with suppress(ValueError):
            plain = [text.replace(",", ".") for text in texts] if marks == "," else texts
            return np.fromiter(map(float, map(_GAPS.get, plain, plain)), float, len(texts))
    numbers = _read_by_rule(texts, marks)
    others = np.flatnonzero((numbers != 0) & (numbers != 1) & ~np.isnan(numbers))
    if len(others) and (flags := [i for i, text in enumerate(texts) if text.casefold() in _FLAGS]):
        cause = f"is a flag, but the column also holds {texts[others[0]][:60]!r}"
        raise Unreadable(flags[0], cause, "write a number in its place")
    return numbers


def are_flags(texts: Iterable[str]) -> bool:
    """Whether texts that read as numbers are written as words, such as yes and no."""
    return any(text.casefold() in _FLAGS for text in texts)


def is_number(text: str) -> bool:
    return any(re.fullmatch(plain, text.strip()) for plain, _ in _FORMS.values())


def marks_shown(texts: Iterable[str]) -> str:
    """The decimal marks that these texts prove, as `2,25` does and `1,500` does not."""
    marked = [text.strip() for text in texts if "." in text or "," in text]
    return "".join(
        mark
        for mark, other in (".,", ",.")
        if any(mark in text and _read(text, mark) is not None and _read(text, other) is None for text in marked)
    )


def _read_by_rule(texts: Sequence[str], marks: str) -> Array:
    readings: dict[str, list[float | None]] = {".": [], ",": []}
    for position, text in enumerate(texts):
        for mark, found in readings.items():
            found.append(_read(text, mark))
        if readings["."][-1] is None and readings[","][-1] is None:
            fix = "write a plain number, or yes or no for a flag; leave the cell empty if the value is missing"
            raise Unreadable(position, "is not a number", fix)
    return np.array(readings[_decimal_mark(texts, readings, marks)], float)


def _read(text: str, mark: str) -> float | None:
    plain, grouped = _FORMS[mark]
    if re.fullmatch(plain, text):
        return float(text.replace(mark, "."))
    if found := re.fullmatch(grouped, text):
        return float(text.replace(found[1], "").replace(mark, "."))
    return _WORDS.get(text.casefold())


def _decimal_mark(texts: Sequence[str], readings: dict[str, list[float | None]], marks: str) -> str:
    """The one decimal mark under which the whole column reads. Anything else is refused."""
    pointed = [i for i, text in enumerate(texts) if "." in text]
    commas = [i for i, text in enumerate(texts) if "," in text]
    fitting = [mark for mark in ".," if None not in readings[mark]]
    fix = "write the column with one decimal mark and no thousands separators"
    if pointed and commas:
        # One of the marks groups thousands, which only a value like 1,234.5 or 1,234,567 can show.
        if len(fitting) == 1 and any(text.count(".") + text.count(",") > 1 for text in texts):
            return fitting[0]
        other = next((texts[i] for i in pointed if i != commas[0]), texts[pointed[0]])
        raise Unreadable(commas[0], f"is ambiguous: the column also holds {other!r}, so it has both decimal marks", fix)
    if len(fitting) == 1:
        return fitting[0]
    if not fitting:
        raise Unreadable(readings["."].index(None), "is ambiguous: its mark groups thousands elsewhere", fix)
    # Every mark in the column has three digits after it, so only the rest of the table can tell what it means.
    mark, other, marked = (",", ".", commas) if commas else (".", ",", pointed)
    if not marked or (marks or ".") == mark:
        return mark
    if marks == other and any(text.lstrip("+-").isdigit() for text in texts):
        return other
    raise Unreadable(marked[0], f"is ambiguous: its {mark!r} may be a decimal mark or may group thousands", fix)
