"""What a spec could take from data, and which of a table's headers gives it."""

import unicodedata
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from bayesc import errors
from bayesc.data.meeting import Meeting
from bayesc.data.reading import UNSETTLED, Reading
from bayesc.errors import DataError, Span

_MOST_LISTED = 30
_INVISIBLE = str.maketrans("", "", "\ufeff\u200b\u200e\u200f")


class Want(NamedTuple):
    """A name that a spec could take from data.

    A `data` name is defined by no statement. A `leaf` is a variable that a column may observe: nothing random depends
    on it, or the spec says `observe x`. A `parent` is any other variable, which only a setting observes.
    """

    name: str
    kind: Literal["data", "leaf", "parent"] = "data"
    labels: bool = False  # it may be read as labels, so its text matters: `007` is not `7`
    span: Span | None = None  # where the spec first names it
    reading: Reading = UNSETTLED  # what the spec settles about it, as `levels` does
    meetings: Callable[[], Sequence[Meeting]] | None = None  # of its spec, which only several tables need
    only_key: bool = False  # it is read just to join its table


def loosely(name: str) -> str:
    """Without what cannot be seen in a header: how an accent is encoded, a stray BOM, a line break for a space."""
    if not name.isascii():
        name = unicodedata.normalize("NFC", name.translate(_INVISIBLE))
    name = " ".join(name.split()).casefold()
    return name[1:-1] if len(name) > 2 and name[0] == name[-1] == "'" else name  # as MATLAB and ARFF quote names


def names_wanted(wants: Sequence[Want]) -> list[str]:
    """Those that a column may give."""
    return [want.name for want in wants if want.kind != "parent"]


def match(wants: Sequence[Want], headers: Sequence[str], source: str) -> dict[Want, int]:
    """The position among `headers` of each name that they give."""
    names = {want.name for want in wants}
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for position, header in enumerate(headers):
        if header in names:
            exact.setdefault(header, []).append(position)
        else:
            loose.setdefault(loosely(header), []).append(position)

    found = {}
    for want in wants:
        name = want.name
        if want.kind == "parent":
            if name in exact:
                raise DataError(
                    f"{source} has a column {name}, but other random variables depend on {name}",
                    want.span,
                    f"add `observe {name}` if the column holds its values; otherwise rename the column or the variable",
                )
            continue
        positions = exact.get(name) or loose.get(loosely(name))
        if not positions:
            continue
        if len(positions) > 1:
            twins = " and ".join(f"{headers[position]!r} (column {position + 1})" for position in positions)
            raise DataError(f"{source} gives {name} twice: as {twins}", fix="rename or remove all but one")
        found[want] = positions[0]
    return found


def given_twice(name: str, first: str, second: str) -> DataError:
    return DataError(
        f"{name} is given twice: by {first} and by {second}",
        fix="give it once; to add rows to a fit, put them in one file or use `update`",
    )


def listed(names: Sequence[str]) -> str:
    return errors.listed(names, _MOST_LISTED) or "none"
