"""Finds the key of two tables, or says why there is none."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesc.data.column import Column
from bayesc.data.dates import NoDates
from bayesc.data.joins.held import Held, Key
from bayesc.data.joins.keys import Pairing, pair
from bayesc.data.reading import Reading
from bayesc.data.wants import loosely
from bayesc.errors import DataError, nearest
from bayesc.numerics.arrays import Array


class Side(NamedTuple):
    """A table as the rows of a statement see it."""

    table: Held
    rows: Array | None = None  # its row for each of theirs; None for each in turn
    length: int = 0  # of its columns: a mapping may also hold others

    @staticmethod
    def of(table: Held, name: str) -> "Side":
        """On its own rows, which are those of this column."""
        return Side(table, None, table.columns[name].shape[0])

    def has(self, header: str) -> bool:
        return header in self.table.positions and self.table.key_length(header) == self.length

    def column(self, header: str) -> Column:
        column = self.table.key_column(header)
        if column is None:
            cause = f"{self.table.name}, column {self.table.titles[header]}: a key needs one label for each row"
            raise DataError(cause, fix="name another with --key")
        return column if self.rows is None else column.select(self.rows)


def named_keys(texts: Sequence[str]) -> Key:
    """`--key town`, or `--key town=name` where the tables call it otherwise."""
    parts = [str(text).partition("=") for text in texts]
    return tuple((loosely(first), loosely(second or first)) for first, _, second in parts)


class Link:
    """From some rows, with the tables that are already joined to them, to another table."""

    def __init__(self, sides: Sequence[Side], other: Side) -> None:
        self.sides, self.other, self.names = sides, other, f"{sides[0].table.name} and {other.table.name}"
        self._pairings: dict[Key, Pairing] = {}

    def has(self, key: Key) -> bool:
        return all(self._side(own) and self.other.has(theirs) for own, theirs in key)

    def key(self, named: Key, indexes: Sequence[str]) -> Key | None:
        """None if the tables have nothing in common."""
        if key := self._among(named):
            return key
        alone = [own for own, theirs in named if own == theirs and self.other.has(own) and not self._side(own)]
        if found := self._by_values([(one, header) for header in alone for one in indexes if self._side(one)]):
            return found  # `--key name`, where only the table of groups calls it so
        if shared := tuple((header, header) for header in self.other.table.positions if self.has(((header, header),))):
            return self._shared(shared, indexes)
        if own := [index for index in indexes if self._side(index)]:
            return self._by_values([(index, header) for index in own for header in self.other.table.spare])
        spare = self.sides[0].table.spare
        return self._by_values([(header, index) for index in indexes for header in spare])

    def key_of_index(self, named: Key, indexes: Sequence[str]) -> Key | None:
        """For `rating[home]`, where the spec says which columns of the rows are the key."""
        key: Key = ()
        for index in indexes:
            found = [one for one in (*self._among(named), (index, index)) if one[0] == index and self.has((one,))]
            found += [(index, own) for own, _ in named if self.has(((index, own),)) and not self._side(own)]
            columns = [*self.other.table.spare, *(loosely(w.name) for w in self.other.table.chosen if w.labels)]
            more = found[:1] or self._by_values([(index, one) for one in columns], alone=len(indexes) == 1)
            if not more:
                return None
            key += tuple(more)
        return key

    def rows(self, key: Key) -> Array:
        """The partner of each row."""
        pairing = self._paired(key)
        if pairing.complete:
            return pairing.rows
        own, theirs = self._columns(key)
        titles, other = " and ".join(column.header for column in theirs), self.other.table.name
        otherwise = "if that is not the key, name the key with --key, or rename a column that only shares its name"
        if pairing.repeat is not None:
            raise DataError(
                f"{theirs[0].place(pairing.repeat)}: {_label(theirs, pairing.repeat)} occurs more than once, "
                f"but {titles} must be unique there to give each row of {self.sides[0].table.name} one partner",
                fix=f"keep one row for each {titles}, or add a column that tells them apart to both; {otherwise}",
            )
        row = int(np.argmin(pairing.rows))
        for column in own:
            if column.labels().codes[row] < 0:
                raise DataError(
                    f"{column.place(row)}: the key is missing, so {other} has no row for it", fix="fill it in"
                )
        label, more = _label(own, row), int((pairing.rows < 0).sum()) - 1
        close = nearest(label, theirs[0].labels().levels[:2000]) if len(key) == 1 and not own[0].numeric else None
        raise DataError(
            f"{own[0].place(row)}: {other} has no row whose {titles} is {label}"
            + (f", and {more:,} more of the rows have no partner either" if more else ""),
            fix=(f"did you mean {close}? If not, " if close else "") + f"add it there, or remove the row; {otherwise}",
        )

    def _among(self, named: Key) -> Key:
        either_way = [one for own, theirs in named for one in ((own, theirs), (theirs, own))]
        return tuple(one for one in dict.fromkeys(either_way) if self.has((one,)))

    def _shared(self, shared: Key, indexes: Sequence[str]) -> Key:
        """All of them, if they agree. Otherwise some only share a name, such as the `id` of each table's own rows."""
        if len(shared) == 1 or self._paired(shared).complete:
            return shared
        index = tuple(one for one in shared if one[0] in indexes)
        if index and self._paired(index).repeat is None:
            # A column that repeats and agrees for some rows, as a year would, is rather a part of the key.
            rivals = all(self._paired((one,)).repeat is None for one in shared if one not in index)
            if rivals or self._paired(shared).rows.max() < 0:
                return index
        if len(possible := [(one,) for one in shared if self._paired((one,)).complete]) > 1:
            raise self._ambiguous(possible)
        return shared

    def _by_values(self, candidates: Sequence[tuple[str, str]], *, alone: bool = True) -> Key | None:
        """A key under another name: a column that holds the levels of the index, and each once if it is `alone`."""
        ranked: dict[tuple[int, bool], list[Key]] = {}
        could_pair = self.sides[0].length == self.other.length
        for key in ((one,) for one in candidates if self.has((one,))):
            try:
                (own,), (theirs,) = self._columns(key)
                levels, held = set(own.labels().levels), set(theirs.labels().levels)
            except DataError:
                continue
            found, unique = len(levels & held), self._paired(key).repeat is None or not alone
            if not found or (own.numeric and not (unique and (levels == held or not could_pair))):
                continue  # small whole numbers overlap by chance
            if 2 * found > len(levels) or not own.numeric:
                ranked.setdefault(((levels == held) + (levels <= held), unique), []).append(key)
        if not ranked:
            return None
        best = ranked[max(ranked)]
        if any((self._paired(key).rows != self._paired(best[0]).rows).any() for key in best[1:]):
            raise self._ambiguous(best)
        return best[0]

    def _ambiguous(self, keys: Sequence[Key]) -> DataError:
        spellings = []
        for key in keys:
            (own,), (theirs,) = self._columns(key)
            spellings.append(own.header if key[0][0] == key[0][1] else f"{own.header}={theirs.header}")
        return DataError(
            f"the key of {self.names} could be {' or '.join(spellings)}, which pair the rows differently",
            fix="say which: " + " or ".join(f"--key {spelling}" for spelling in spellings),
        )

    def _side(self, header: str) -> Side | None:
        return next((side for side in self.sides if side.has(header)), None)

    def _columns(self, key: Key) -> tuple[list[Column], list[Column]]:
        own = [side.column(header) for header, _ in key if (side := self._side(header))]
        pairs = [_dated_alike(one, self.other.column(header)) for one, (_, header) in zip(own, key, strict=True)]
        return [one for one, _ in pairs], [other for _, other in pairs]

    def _paired(self, key: Key) -> Pairing:
        if key not in self._pairings:
            quick, table = None, self.sides[0].table
            if all(self._side(own) is self.sides[0] for own, _ in key):
                theirs = self.other.table.given_keys(tuple(header for _, header in key))
                quick = theirs.pair([table.as_given(own) for own, _ in key])
            self._pairings[key] = quick or pair(*self._columns(key))
        return self._pairings[key]


def _dated_alike(own: Column, other: Column) -> tuple[Column, Column]:
    """Text such as 03/04/2026 takes the order of day and month from a partner that is written so and settles it."""
    if (own.kind == "date") == (other.kind == "date") or own.texts is None or other.texts is None:
        return own, other
    settled, doubtful = (own, other) if own.kind == "date" else (other, own)
    if not (isinstance(doubt := doubtful.meaning.dates, NoDates) and doubt.resembles):
        return own, other
    read = doubtful.under(Reading(dates=settled.form.dates)) if settled.form.dates else doubtful
    if read.kind != "date":
        raise read.not_dates()
    return (own, read) if settled is own else (read, other)


def _label(columns: Sequence[Column], row: int) -> str:
    return " and ".join(column.labels().levels[column.labels().codes[row]][:60] for column in columns)
