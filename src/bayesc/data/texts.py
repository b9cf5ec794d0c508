"""What the distinct texts of a column are, taken together: numbers, flags, dates or plain labels."""

from collections.abc import Sequence
from typing import NamedTuple

from bayesc.data.cells import flag_of, is_missing, looks_numeric
from bayesc.data.dates import Dates, NoDates, may_be_date, read_dates
from bayesc.data.reading import DateOrder, Kind, Reading

_PROBED = 50  # a column of dates shows one among its first few texts, whatever else is wrong with it


class Meaning(NamedTuple):
    kind: Kind
    texts: Sequence[str]  # as given, but empty where NA is a gap, and a date as ISO writes it
    dates: Dates | NoDates | None = None  # None if they are nothing like dates
    doubtful_na: int | None = None  # the position of an NA that could be a label or a gap

    @property
    def date_order(self) -> DateOrder | None:
        return self.dates.order if self.kind == "date" and isinstance(self.dates, Dates) else None


def meaning_of(texts: Sequence[str], given: Reading) -> Meaning:
    """`given` holds what is already settled. A column of labels stays one, whatever a few of its texts look like."""
    declared = set(given.levels or ()) if given.ordered else set()
    gaps = [i for i, text in enumerate(texts) if 0 < len(text) < 5 and is_missing(text) and text not in declared]
    present = list(texts)
    for position in gaps:
        present[position] = ""
    kind, dates = _kind(present, given)
    if isinstance(dates, Dates) and kind == "date":
        return Meaning(kind, [date.label if date else "" for date in dates.dates], dates)
    if not gaps or given.na_is_level is False or (kind != "label" and not given.na_is_level):
        return Meaning(kind, present, dates)
    return Meaning("label", texts, dates, gaps[0])


def _kind(texts: Sequence[str], given: Reading) -> tuple[Kind, Dates | NoDates | None]:
    if not any(texts):  # by itself, NA is Namibia
        settled = given.kind or ("number" if given.ordered and looks_numeric(given.levels or ()) else "label")
        return settled, Dates([None] * len(texts), None) if settled == "date" else None
    if looks_numeric(texts) and given.kind in (None, "number", "flag"):
        return "flag" if any(flag_of(text) is not None for text in texts) else "number", None
    if given.kind != "date" and not any(map(may_be_date, texts[:_PROBED])):
        return "label", None
    dates = read_dates(texts, given.dates)
    if isinstance(dates, NoDates) or given.kind == "label":
        return "label", dates
    if given.ordered:  # levels that were declared in another form than ISO's keep that form
        declared = {"", *(given.levels or ())}
        if declared.issuperset(texts) and not all(date.label in declared for date in dates.dates if date):
            return "label", dates
    return "date", dates
