"""How the text of a column's cells reads as numbers."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from bayesc.numerics.arrays import Array

MISSING = ("", "NA", "N/A", "NaN", "null")
_GAPS = dict.fromkeys(MISSING, "nan")
_FLAG_PAIRS = {"false": "true", "no": "yes", "f": "t", "n": "y"}
_FLAGS = dict.fromkeys(_FLAG_PAIRS.values(), 1.0) | dict.fromkeys(_FLAG_PAIRS, 0.0)
_FLAG_SPELLINGS = ({"true", "false", "yes", "no"}, {"true", "false", "t", "f"}, {"yes", "no", "y", "n"})
_MISSING_WORDS = frozenset(map(str.casefold, MISSING))
_WORDS = _FLAGS | dict.fromkeys(_MISSING_WORDS, np.nan)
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
    _check_flags(texts, numbers)
    return numbers


def _check_flags(texts: Sequence[str], numbers: Array) -> None:
    flags = {text.casefold(): i for i, text in enumerate(texts) if text.casefold() in _FLAGS}
    others = np.flatnonzero((numbers != 0) & (numbers != 1) & ~np.isnan(numbers))
    if flags and len(others):
        cause = f"is a flag, but the column also holds {texts[others[0]][:60]!r}"
        raise Unreadable(min(flags.values()), cause, "write a number in its place")
    if not any(flags.keys() <= spelling for spelling in _FLAG_SPELLINGS):  # N beside T may be "normal" and "tumour"
        written = ", ".join(texts[i] for i in flags.values())
        cause = f"is not a number, and {written} are not one spelling of a flag"
        raise Unreadable(min(flags.values()), cause, "write Y and N, or T and F; or compare the column with a label")


def is_missing(text: str) -> bool:
    """Whether it is empty, or NA or one of its kin."""
    return text.casefold() in _MISSING_WORDS


def flag_of(text: str) -> float | None:
    return _FLAGS.get(text.casefold())


def opposite_flag(text: str) -> str | None:
    """The other word of its pair, in the same case."""
    other = (_FLAG_PAIRS | {yes: no for no, yes in _FLAG_PAIRS.items()}).get(text.casefold())
    return other and (other.upper() if text.isupper() else other.title() if text.istitle() else other)


def looks_numeric(texts: Sequence[str]) -> bool:
    """Whether all are numbers, flags or gaps, under one decimal mark or the other."""
    first = next(filter(None, texts), "").translate(_ASCII)
    if _read(first, ".") is None and _read(first, ",") is None:
        return False
    for marks in ".,":
        with suppress(Unreadable):
            read_numbers(texts, marks)
            return True
    return False


def mark_used(texts: Sequence[str], marks: str) -> str | None:
    """The decimal mark under which `read_numbers` reads them; None if they show neither."""
    joined = "".join(texts)
    if "," not in joined and ("." not in joined or "," not in marks):
        return "." if "." in joined else None
    position = next(i for i, text in enumerate(texts) if "," in text or "." in text)
    return "." if _read(texts[position].translate(_ASCII), ".") == read_numbers(texts, marks)[position] else ","


def is_number(text: str) -> bool:
    return any(re.fullmatch(plain, text.strip()) for plain, _ in _FORMS.values())


def marks_in(rows: Iterable[Sequence[str]]) -> str:
    """The decimal marks that the cells of these rows prove, as `2,25` does and `1,500` does not."""
    marked = {text.strip() for row in rows for text in row if "." in text or "," in text}
    return "".join(
        mark
        for mark, other in (".,", ",.")
        if any(mark in text and _read(text, mark) is not None and _read(text, other) is None for text in marked)
    )


def may_group_thousands(texts: Sequence[str]) -> bool:
    """Whether they are like 980 and 1.500: what writes the zeros of 1.500 as decimals would write 980.000 too."""
    pointed = [text for text in texts if "." in text]
    grouped = all(re.fullmatch(_FORMS[","][1], text) for text in pointed) and any(text[-1] == "0" for text in pointed)
    return grouped and any(text.isdigit() and len(text) > 1 for text in texts)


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
