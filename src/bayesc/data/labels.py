"""Values to labels: a code for each value, and the sorted levels that the codes point into."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np

from bayesc.numerics.arrays import Array
from bayesc.numerics.grouping import tally

WHOLE_LIMIT = 2.0**53
_ABSENT = ("NAType", "NaTType")  # those of pandas, which need not be installed
_SPACES = str.maketrans("\u00a0\u2007\u202f", "   ", "\ufeff\u200b")  # those that do not break, and those of no width
_POINT_ZERO = r"(?a)[+-]?\d+\.0"
_SHEET_ERROR = (
    r"#(?:N/A|NAME\?|GETTING_DATA"
    r"|(?:DIV/0|VALUE|REF|NUM|NULL|SPILL|CALC|FIELD|BLOCKED|CONNECT|BUSY|UNKNOWN|PYTHON|ERROR)!)"
)


class Labels(NamedTuple):
    """`levels[codes[i]]` is the label of value `i`; a missing one has the code -1.

    Every level occurs, unless the levels were given.
    """

    codes: Array
    levels: Sequence[str]

    def spelt(self) -> list[str]:
        """The label of each value of a vector; a missing one is empty."""
        return [self.levels[code] if code >= 0 else "" for code in self.codes.tolist()]


def label_of(value: object) -> str:
    """The label of a value: `3.0` is `3`, as a number or as text, and a missing value is empty."""
    return _without_point_zero(text_of(value))


def _without_point_zero(text: str) -> str:
    return text[:-2] if text.endswith(".0") and re.fullmatch(_POINT_ZERO, text) else text


def text_of(value: object) -> str:
    """A value as the text of a cell, less what cannot be seen in it."""
    if isinstance(value, str):
        # An accent may be encoded in two ways, and a field of fixed width is padded with NUL.
        text = value if value.isascii() else unicodedata.normalize("NFC", value).translate(_SPACES)
        text = text.rstrip("\0").strip()
        return "" if text.startswith("#") and re.fullmatch(_SHEET_ERROR, text) else text
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating):
        if value != value:
            return ""
        return str(int(value)) if value.is_integer() and abs(int(value)) <= WHOLE_LIMIT else str(value)
    if value is None or type(value).__name__ in _ABSENT:
        return ""
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime) else str(value)


def factorize(texts: Sequence[str]) -> tuple[Array, list[str]]:
    """The distinct texts in order of appearance, and each text's position among them."""
    position = {text: i for i, text in enumerate(dict.fromkeys(texts))}
    return np.fromiter(map(position.__getitem__, texts), np.intp, len(texts)), list(position)


def in_order(levels: Sequence[str]) -> list[str]:
    """Sorted numerically if all are numbers, else as text."""
    ordered = sorted(levels)
    try:
        numbers = np.array(ordered, float)
    except ValueError:
        return ordered
    if not np.isfinite(numbers).all() or "_" in "".join(ordered):
        return ordered
    return [ordered[i] for i in np.argsort(numbers, kind="stable").tolist()]


def labels_of_texts(
    codes: Array, texts: Sequence[str], sort: Callable[[list[str]], list[str]] = in_order, verbatim: bool = False
) -> Labels:
    """Labels for `texts[codes]`, where every text is in use but some may be empty or alike."""
    if not verbatim and ".0" in "".join(texts):
        texts = list(map(_without_point_zero, texts))
    levels = sort([text for text in dict.fromkeys(texts) if text])
    if levels == texts:
        return Labels(codes, levels)
    position = {level: i for i, level in enumerate(levels)} | {"": -1}
    return Labels(np.fromiter(map(position.__getitem__, texts), np.intp, len(texts))[codes], levels)


def labels_of_numbers(values: Array) -> Labels:
    if values.dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            whole = values.astype(np.int64)
        if (whole == values).all():
            values = whole
    codes, distinct = tally(values)
    if values.dtype.kind in "iu":
        return Labels(codes, list(map(str, distinct.tolist())))
    levels = list(map(label_of, distinct))
    if levels and not levels[-1]:  # NaN sorts last
        levels.pop()
        codes[codes == len(levels)] = -1
    return Labels(codes, levels)
