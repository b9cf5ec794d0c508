"""One name's values, read as numbers or as labels when first asked for."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from datetime import UTC
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesc.data.cells import Unreadable, mark_used, read_numbers
from bayesc.data.dates import WRITE_ISO, Dates, NoDates
from bayesc.data.labels import Labels, factorize, labels_of_numbers, labels_of_texts, text_of
from bayesc.data.objects import array_of, cell_texts
from bayesc.data.reading import UNSETTLED, Kind, Reading
from bayesc.data.texts import Meaning, meaning_of
from bayesc.data.wants import listed
from bayesc.errors import DataError, meant
from bayesc.numerics.arrays import Array
from bayesc.numerics.grouping import tally

if TYPE_CHECKING:
    from bayesc.data.series import Unpacked

_DATES_AS_NUMBERS = (
    'compare dates with a date in quotes, as in {} >= "2026-03-25"; for arithmetic, give a column of numbers'
)
MOST_COPIED = 1 << 17  # a smaller array is copied, so that its owner may reuse it


class Origin:
    """A table, or a setting. Columns that share one go together row by row."""

    headers: Sequence[str] = ()  # all that its table has, wanted or not
    sheet: str | None = None  # of a workbook
    counts: Array | None = None  # how often each row occurs, where only the distinct rows are held

    def __init__(self, name: str, rows: Array | int = 1, *, tabular: bool = False, marks: str = "") -> None:
        self.name = name
        self.rows = rows  # the number of each row as its user sees it, or of the first when they run on
        self.indexes: dict[str, Any] = {}  # the index of each column that was a pandas series
        self.tabular = tabular  # it has rows, so a column of one value is one row and no constant
        self.marks = marks  # the decimal marks that it may use; empty if it shows none

    def locate(self, position: int) -> tuple[str, int]:
        """The name of the table that a row is from, and the row's number there."""
        return self.name, self.rows + position if isinstance(self.rows, int) else int(self.rows[position])


class Column:
    """Values of any rank. `values` holds numbers; or, with `texts`, each value's position among those.

    The arrays that it returns may be the caller's own: never write to them.
    """

    __slots__ = ("_labels", "_meaning", "_numbers", "_rows", "given", "header", "home", "origin", "texts", "values")

    def __init__(
        self, header: str, origin: Origin, values: Array, texts: Sequence[str] | None = None, given: Reading = UNSETTLED
    ) -> None:
        self.header, self.origin, self.values, self.texts = header, origin, values, texts
        self.home = origin  # the table that it was read from, even if a join has put it on the rows of another
        self.given = given  # what its type, the spec, an option or an earlier part of it has settled
        self._rows: Array | None = None  # among those of its home; None for each in turn
        self._numbers: Array | None = None
        self._labels: Labels | None = None
        self._meaning: Meaning | None = None

    @staticmethod
    def of(header: str, values: Any, origin: Origin | None = None) -> "Column":
        """A column of Python values: a number, a text, an array, or lists of those."""
        if type(values) is str:
            text = Column.of_texts(header, origin or Origin("the spec"), np.zeros((), np.intp), [values])
            return text if origin else text.under(Reading("label"))  # what it meets says whether it is a date
        origin = origin or Origin("the spec")
        if hasattr(values, "to_numpy"):
            from bayesc.data.series import cell_names, from_series

            if (series := from_series(values)) is not None:
                return Column.of_series(header, origin, series)
            if names := cell_names(values):
                return Column.of(header, values.to_numpy(), origin).under(Reading(cells=names))
        array = array_of(values, f"{origin.name}, column {header}")
        if array.dtype.kind in "biuf":
            return Column(header, origin, array.copy() if array.size <= MOST_COPIED else array)
        cells = cell_texts(array, f"{origin.name}, column {header}")
        if len(cells) > MOST_COPIED and array.ndim == 1:
            from bayesc.data.series import from_texts

            with suppress(UnicodeError):  # `of_texts` refuses such a label
                return Column.of_series(header, origin, from_texts(cells))
        codes, texts = factorize(cells)
        return Column.of_texts(header, origin, codes.reshape(array.shape), texts)

    @staticmethod
    def of_series(header: str, origin: Origin, series: "Unpacked") -> "Column":
        if series.rows is not None:
            origin.indexes[header] = series.rows
        if series.texts is None:
            return Column.of(header, series.values, origin).under(series.order)
        return Column.of_texts(header, origin, series.values, series.texts).under(series.order)

    @staticmethod
    def of_texts(header: str, origin: Origin, codes: Array, texts: Sequence[str]) -> "Column":
        joined = "".join(texts)
        if joined.isascii() and "\0" not in joined and "#" not in joined:
            return Column(header, origin, codes, list(map(str.strip, texts)))
        if re.search("[\ud800-\udfff]", joined):
            raise DataError(f"{origin.name}, column {header}: a label is not Unicode", fix="decode it again")
        return Column(header, origin, codes, list(map(text_of, texts)))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def looked_up(self) -> bool:
        return self.home is not self.origin and self._rows is not None

    @property
    def numeric(self) -> bool:
        """Whether `numbers` would succeed."""
        try:
            self.numbers()
        except DataError:
            return False
        return True

    def numbers(self) -> Array:
        """Doubles with NaN for a missing value, or integers of whatever width they came in."""
        if self._numbers is None:
            self._numbers = self._read_numbers()
        return self._numbers

    def labels(self) -> Labels:
        if self._labels is None:
            found = labels_of_numbers(self.values) if self.texts is None else self._labels_of_texts()
            self._labels = self._in_given_order(found) if self.given.ordered else found
        return self._labels

    @property
    def kind(self) -> Kind:
        if self.texts is None:
            return "flag" if self.values.dtype == bool else "number"
        return self.meaning.kind

    @property
    def meaning(self) -> Meaning:
        """Of its texts."""
        if self._meaning is None:
            self._meaning = meaning_of(self.texts or (), self.given)
        return self._meaning

    @property
    def mark(self) -> str | None:
        """The decimal mark under which its text is read as numbers, if it shows one."""
        return mark_used(self.texts, self._marks) if self.texts is not None and self.numeric else None

    @property
    def _marks(self) -> str:
        """What its own table shows comes first, since a later file may be written in another way."""
        return self.home.marks if len(self.home.marks) == 1 else self.given.mark or self.home.marks

    def dates(self) -> Array:
        """As `datetime64[us]`, with NaT for a missing one. A time with a zone is in UTC."""
        dates = self.meaning.dates
        if not isinstance(dates, Dates):
            raise self.not_dates()
        moments = [date.moment if date else None for date in dates.dates]
        plain = [m.astimezone(UTC).replace(tzinfo=None) if m and m.tzinfo else m for m in moments]
        return np.asarray(np.array(plain, "datetime64[us]")[self.values])

    def not_dates(self) -> DataError:
        """Why it cannot be read as dates."""
        doubt = self.meaning.dates
        if isinstance(doubt, NoDates):
            return self.fault(doubt.position, doubt.cause, doubt.fix)
        return DataError(f"{self.place()}: its values are not dates", fix=WRITE_ISO)

    def fault(self, text: int, cause: str, fix: str) -> DataError:
        """An error at the first row that holds the text at this position among `texts`."""
        assert self.texts is not None
        place = self.place(int(np.argmax(self.values == text)))
        return DataError(f"{place}: {self.texts[text][:60]!r} {cause}", fix=fix)

    def refuse_doubtful_na(self) -> None:
        """For any use of labels but to group. Yes and no are then answers like any other."""
        if self.texts is None or self.given.ordered:
            return
        position, texts = self.meaning.doubtful_na, self.meaning.texts
        if self.kind == "flag" and {"yes", "no"} & set(map(str.casefold, texts)):
            position = next((i for i, text in enumerate(self.texts) if text and not texts[i]), None)
        if position is not None:
            fix = f"empty the cell if the value is missing; or name it with the others: levels {self.header} = [...]"
            raise self.fault(position, "may be a label, or may mean that the value is missing", fix)

    @property
    def reading(self) -> Reading:
        """All that is settled about it. It lists the levels of labels and dates, and any that were given."""
        kind = self.kind
        levels = tuple(self.labels().levels) if kind in ("label", "date") or self.given.ordered else None
        return self.form._replace(levels=levels)

    @property
    def form(self) -> Reading:
        """Its reading, without the levels that it merely shows."""
        if self.texts is None:
            return self.given._replace(kind=self.kind)
        meaning = self.meaning
        mark = None if meaning.kind in ("label", "date") else self.mark
        na_is_level = None if meaning.doubtful_na is None else True
        found = Reading(meaning.kind, dates=meaning.date_order, mark=mark, na_is_level=na_is_level)
        return found.over(self.given)

    def under(self, reading: Reading) -> "Column":
        """The same values, read as `reading` says, and as before where it is silent."""
        if reading == UNSETTLED or (given := reading.over(self.given)) == self.given:
            return self
        column = self._with(self._cells_in_order(given.cells), self.texts, given)
        if column.values is self.values and given.mark == self.given.mark:
            column._numbers = self._numbers
        return column

    def _with(self, values: Array, texts: Sequence[str] | None, given: Reading) -> "Column":
        """Other values on the same rows."""
        column = Column(self.header, self.origin, values, texts, given)
        column.home, column._rows = self.home, self._rows
        return column

    def _cells_in_order(self, wanted: Sequence[str] | None) -> Array:
        """The columns of two frames are matched by name, unless they have none in common."""
        own = self.given.cells
        if not (own and wanted) or own == wanted or set(own).isdisjoint(wanted):
            return self.values
        if set(own) != set(wanted):
            cause = f"{self.place()}: its columns are {listed(own)}, and those of the earlier rows {listed(wanted)}"
            raise DataError(cause, fix="give it the same columns, in any order")
        return self.values[..., list(map(own.index, wanted))]

    def _labels_of_texts(self) -> Labels:
        kind, texts, dates, _ = self.meaning
        if self.given.kind == "date" != kind and not self.given.ordered:
            raise self.not_dates()
        if kind != "date" or not isinstance(dates, Dates):
            return labels_of_texts(self.values, texts, verbatim=bool(self.given.verbatim))
        return labels_of_texts(
            self.values, texts, lambda _: list(dict.fromkeys(d.label for d in sorted(filter(None, dates.dates))))
        )

    def _in_given_order(self, found: Labels) -> Labels:
        levels = self.given.levels or ()
        position = {level: i for i, level in enumerate(levels)}
        positions = np.array(
            [*(position.get(level if level in position else _as_number(level), -2) for level in found.levels), -1]
        )
        codes = np.asarray(positions[found.codes])
        if (positions == -2).any():
            first = int(np.argmax(codes == -2))
            label = found.levels[found.codes.flat[first]]
            raise DataError(
                f"{self.place(first)}: {label[:60]!r} is not one of its levels, which are {listed(levels)}",
                fix=meant(label, levels, "correct the value, or add it to the levels"),
            )
        return Labels(codes, list(levels))

    def place(self, position: int | None = None) -> str:
        """For a message: where the value at a flat position stands, or where the column does."""
        if position is None or not self.shape:
            return f"{self.home.name}, {'column ' if self.shape else ''}{self.header}"
        row, *inner = (int(i) for i in np.unravel_index(position, self.shape))
        table, number = self.home.locate(row if self._rows is None else int(self._rows[row]))
        return f"{table}, column {self.header}, row {number}" + (f", element {inner}" if inner else "")

    def select(self, rows: Array) -> "Column":
        """The rows at these positions, or under this mask. They keep their numbers in `place`."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        if self.texts is None:
            # `take` is the quicker, but would first copy all of an array with strides
            values = self.values.take(rows, axis=0) if self.values.flags.c_contiguous else self.values[rows]
            chosen = self._with(values, None, self.given)
        else:
            chosen = self._texts_at(self.texts, rows)
        chosen._rows = rows if self._rows is None else self._rows[rows]
        return chosen

    def _texts_at(self, texts: Sequence[str], rows: Array) -> "Column":
        """They keep what the whole column settled, as a few texts might read otherwise by themselves."""
        given = Reading(self.kind if any(texts) else None, dates=self.meaning.date_order).over(self.given)
        codes, used = tally(self.values[rows])
        chosen = self._with(codes, texts if len(used) == len(texts) else [texts[i] for i in used.tolist()], given)
        if self._labels and chosen.texts is texts and self._labels.levels == texts and not given.ordered:
            chosen._labels = Labels(codes, texts)  # many levels take long to sort
        if self._numbers is not None:
            chosen._numbers = self._numbers[rows]
        return chosen

    def joined(self, origin: Origin, partners: Array | None, *, labels: bool = True) -> "Column":
        """On the rows of another table, whose `partners` are its own rows; None for each in turn."""
        own = self._with(self.numbers(), None, UNSETTLED) if self.texts and not labels and self.numeric else self
        column = copy(own) if partners is None else own.select(partners)
        column.origin = origin
        return column

    def copied(self) -> "Column":
        """With an array of its own, where it may have had the caller's."""
        is_own = self.values.size <= MOST_COPIED or self.texts is not None
        return self if is_own else self._with(self.values.copy(), None, self.given)

    def within(self, origin: Origin, shape: tuple[int, ...] | None = None) -> "Column":
        """The same values as part of another table, broadcast to `shape`."""
        if shape is not None:
            return Column(self.header, origin, np.broadcast_to(self.values, shape), self.texts, self.given)
        same = Column(self.header, origin, self.values, self.texts, self.given)
        same._labels, same._meaning = self._labels, self._meaning
        return same

    def _read_numbers(self) -> Array:
        values = self.values
        if self.texts is None:
            kind = values.dtype.kind
            return values.view(np.int8) if kind == "b" else values.astype(float, copy=False) if kind == "f" else values
        try:
            return np.asarray(read_numbers(self.texts, self._marks)[values])
        except Unreadable as fault:
            fix = _DATES_AS_NUMBERS.format(self.header) if self.kind == "date" else fault.fix
            raise self.fault(fault.position, fault.cause, fix) from None


def _as_number(label: str) -> str:
    """So that a declared 1 takes in `01`, and 0.5 takes in `0.50`. Longer labels may not survive a double."""
    return f"{float(label):.15g}" if len(label) <= 15 and re.fullmatch(r"-?[0-9]*\.?[0-9]+", label) else label


def sheets_of(dataset: Mapping[str, Column]) -> list[str]:
    """The sheets of workbooks that its columns were read from."""
    return list(dict.fromkeys(column.home.sheet for column in dataset.values() if column.home.sheet))
