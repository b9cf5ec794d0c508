"""The columns that a spec takes from its tables, whole or with a large table still to be read."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayesc.data.column import Column
from bayesc.data.meeting import unaliased
from bayesc.data.stacking import stack
from bayesc.data.table import SourceTable
from bayesc.data.wants import Want, given_twice, listed, match, names_wanted
from bayesc.errors import DataError, nearest
from bayesc.numerics.arrays import Array

if TYPE_CHECKING:
    from bayesc.data.joins.held import Lookup

MOST_HELD = 1 << 21  # a file with more rows than this is large


class Dataset(dict[str, Column]):
    """The column of each name that the data gave."""

    lookups: Sequence["Lookup"] = ()  # the tables that were joined to its rows

    def split(self, by: str, *, may_stand_alone: bool = False) -> Iterator[tuple[str, "Dataset"]]:
        """For each level of the column `by`, its rows of each table that has it, with everything else whole."""
        tables = [
            self._rows_by_level(column, may_stand_alone) for name, column in self.items() if unaliased(name) == by
        ]
        for level in dict.fromkeys(level for _, groups in tables for level in groups):
            parts = [(name, groups.get(level, np.zeros(0, np.intp))) for beside, groups in tables for name in beside]
            yield level, Dataset(self | {name: self[name].select(rows) for name, rows in parts})

    def _rows_by_level(self, key: Column, may_stand_alone: bool) -> tuple[list[str], dict[str, Array]]:
        """The names of the key's table, and the rows of each level that has any."""
        if len(key.shape) != 1:
            raise DataError(f"{key.place()}: a fit is split by a column of labels, one for each row")
        codes, levels = key.labels()
        if (codes < 0).any():
            raise DataError(f"{key.place(int(np.argmin(codes)))}: the group is missing", fix="fill it in")
        beside = [name for name, other in self.items() if other.origin is key.origin and other.shape[:1] == key.shape]
        if len(beside) == 1 and not may_stand_alone:
            cause = f"{key.place()}: no other column of that table is in use, so there are no rows to split"
            raise DataError(cause, fix="put it in one table with the outcome")
        for name in beside:
            _ = self[name].numeric  # a column's decimal mark is settled by all of its rows
        groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes, minlength=len(levels)))[:-1])
        return beside, {level: rows for level, rows in zip(levels, groups, strict=True) if len(rows)}


class Unread(NamedTuple):
    """A large table, of which only the `first` batches have been read. One on a cluster has none."""

    table: SourceTable
    chosen: Mapping[Want, int]
    first: list[list[Column]]
    rest: Iterator[list[Column]]


def is_large(table: SourceTable, batches: Iterator[list[Column]], first: list[list[Column]]) -> bool:
    """Reads batches into `first` until it can tell."""
    if table.cluster is not None:
        return True
    rows = 0
    for batch in batches:
        first.append(batch)
        rows += 0 if table.done == 1 else len(batch[0].values)
        if rows and table.done != 1 and rows / (table.done or 1) > MOST_HELD:
            return True
    return False


def whole(chosen: Mapping[Want, int], batches: Iterable[Sequence[Column]]) -> Dataset:
    """Batches of the chosen columns as one dataset."""
    columns = stack(list(batches), [want.labels for want in chosen])
    return Dataset(zip([want.name for want in chosen], columns, strict=True))


def choose(wants: Sequence[Want], table: SourceTable, given: Mapping[str, str]) -> dict[Want, int]:
    """The position in `table` of each name that it gives, none of which another source has `given`."""
    chosen = match(wants, table.headers, table.name)
    if not chosen:
        raise gives_nothing(wants, table)
    for want in chosen:
        if want.name in given:
            raise given_twice(want.name, given[want.name], table.name)
    return chosen


def gives_nothing(wants: Sequence[Want], table: SourceTable) -> DataError:
    wanted = names_wanted(wants)
    close = [(name, header) for name in wanted if (header := nearest(name, table.headers))]
    return DataError(
        f"{table.name} gives none of the names that the spec wants: "
        f"its columns are {listed(table.headers)}, and the spec wants {listed(wanted)}",
        fix=f"is {close[0][1]} meant for {close[0][0]}? Rename one" if close else "rename a column or a name",
    )
