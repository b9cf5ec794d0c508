"""Puts the rows of several histories under one another."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from bayesc.data import Column, Dataset, Origin
from bayesc.data.meeting import has_aliases, unaliased
from bayesc.data.stacking import stack
from bayesc.errors import DataError
from bayesc.expr import Array
from bayesc.model import Program
from bayesc.plan.statistics.saved import Carried
from bayesc.updating.history import (
    History,
    Rowwise,
    as_read,
    may_vary,
    outcome_columns,
    outcome_of,
    outcomes_beside,
    outcomes_in,
    readers,
    tables_of,
    totalled,
)

if TYPE_CHECKING:
    from bayesc.data.joins.held import Lookup


def extended(program: Program, earlier: History | None, batch: Dataset) -> History:
    return History.of(program, batch) if earlier is None else join(program, [earlier, earlier.batch(program, batch)])


def join(program: Program, histories: Sequence[History]) -> History:
    """The history of all these batches: first their spent rows, then the others in order."""
    if len(histories) == 1:
        return histories[0]
    if any(history.lookups or has_aliases(history.dataset) for history in histories):
        from bayesc.updating.aligning import aligned

        histories = aligned(program, histories)
        program = as_read(program, (name for history in histories for name in history.dataset))
    joining = _Joining(program, histories)
    for table in tables_of(program, joining.rows):
        joining.stack_table(table)
    return histories[0]._replace(
        dataset=joining.dataset,
        rows=joining.rows,
        carried=joining.carried,
        missing=dict(joining.missing),
        unused=frozenset().union(*(history.unused for history in histories)),
        lookups=_latest_lookups(histories),
    )


def _latest_lookups(histories: Sequence[History]) -> list["Lookup"]:
    """A table that a batch gives takes the place of an earlier one for the names that it has."""
    found: list[Lookup] = []
    for lookup in (lookup for history in histories for lookup in history.lookups):
        earlier = [(old, name) for old in found for name in old.columns if name in lookup.columns]
        if any(old.replaced or not _same_table(old.columns[name], lookup.columns[name]) for old, name in earlier):
            lookup = lookup._replace(replaced=True)
        rest = [{name: one for name, one in old.columns.items() if name not in lookup.columns} for old in found]
        found = [old._replace(columns=own) for old, own in zip(found, rest, strict=True) if own or not old.columns]
        found = [*(old for old in found if old.columns or old.key != lookup.key), lookup]
    return found


class _Joining:
    def __init__(self, program: Program, histories: Sequence[History]) -> None:
        self.program, self.histories, self.first = program, histories, histories[0]
        self.dataset, self.missing = Dataset(), Counter[str]()
        self.rows: dict[str, Rowwise] = {}
        self.carried: dict[str, list[Carried]] = {}
        for history in histories:
            self.missing.update(history.missing)
        for name in dict.fromkeys(name for history in histories for name in history.dataset):
            self._settle(name, [history for history in histories if name in history.dataset])

    def _settle(self, name: str, giving: list[History]) -> None:
        """A name is what it was first given as, but for one number that turns out to differ from row to row."""
        known = self.dataset[name] = giving[0].dataset[name]
        _refuse_two_orders([history.dataset[name] for history in giving])
        if name in giving[0].rows:
            self.rows[name] = giving[0].rows[name]
        elif others := [history.dataset[name] for history in giving[1:] if not _same(history.dataset[name], known)]:
            if known.shape or not may_vary(self.program, name):
                cause = f"{others[0].place()}: it differs from what the earlier data gave, and is not read row by row"
                raise DataError(cause, fix=f"leave {unaliased(name)} out, or fit all the data again")
            self.rows[name] = Rowwise(0)

    def stack_table(self, table: list[str]) -> None:
        outcomes = outcomes_in(self.program, table)
        constants = {name: self.first.dataset[name] for name in self.first.dataset.keys() - self.first.rows.keys()}
        spent_parts, fresh_parts, start = [], [], 0
        for history in self.histories:
            own = [name for name in table if name in history.rows]
            if not own:
                if history is not self.first and (stray := [name for name in table if name in history.dataset]):
                    raise DataError(f"{history.dataset[stray[0]].place()}: no outcome goes with it", fix="give one")
                continue
            if history is not self.first and not outcomes and self._is_given_again(history, own):
                continue
            length, spent = max(map(history.length, own)), history.rows[own[0]].spent
            given = {name: column for name, column in (constants | history.dataset).items() if name in table}
            for reader in outcomes:
                anchor = next((given[name] for name in reader.anchors if name in given), None)
                lacking = [name for name in reader.names if name in table and name not in given]
                if anchor is None:
                    self.missing[reader.name] -= length - spent  # absent from the batch is not missing
                elif lacking and history is not self.first:
                    cause = f"{anchor.origin.name} gives {anchor.header} but not {' or '.join(lacking)}"
                    raise DataError(f"{cause}, which the earlier data gave for each row", fix="give them together")
            for statement, batches in history.carried.items():
                if any(reader.name == outcome_of(statement) for reader in outcomes):
                    self.carried.setdefault(statement, []).extend(
                        one.moved(start + np.arange(spent)) for one in batches
                    )
            anchors = {name for reader in outcomes for name in reader.anchors}
            columns = {name: self._in_rows(name, column, length, name not in anchors) for name, column in given.items()}
            origin = history.dataset[own[0]].origin
            whole = [columns.get(name) or self._filled(name, columns, length, origin) for name in table]
            spent_parts += [_between(whole, 0, spent)] if spent else []
            fresh_parts += [_between(whole, spent, length)] if spent < length else []
            start += spent
        stacked = stack([*spent_parts, *fresh_parts], [name in self.program.as_labels for name in table])
        self.dataset.update(zip(table, stacked, strict=True))
        self.rows.update({name: Rowwise(self.rows[name].rank, start) for name in table})

    def _is_given_again(self, history: History, names: list[str]) -> bool:
        """A table with no outcome, such as a census, is no further rows: a total over it would count them twice."""
        first, program = self.first, self.program
        if totalled(program).keys().isdisjoint(names) or not first.rows.keys() >= set(names):
            return False
        if any(outcomes_beside(program, history.dataset, history.dataset[name]) for name in names):
            return False
        if not outcome_columns(program, history.dataset):
            return False  # the rest of a table that is read in pieces
        for name in names:
            if not _same_table(first.dataset[name], history.dataset[name]):
                cause = (
                    f"{history.dataset[name].place()}: it differs from what the earlier data gave, and has no outcome"
                )
                raise DataError(cause, fix="leave that table out, or fit all the data again")
        return True

    def _in_rows(self, name: str, column: Column, length: int, may_repeat: bool) -> Column:
        rank, shape = self.rows[name].rank, column.shape
        if column.given.ordered and not self.dataset[name].given.ordered:  # a batch's type cannot reorder the levels
            given = column.given._replace(levels=None, ordered=False)
            column = Column(column.header, column.origin, column.values, column.texts, given)
        if len(shape) == rank and (length == 1 or may_repeat):
            return column.within(column.origin, (length, *shape))
        if len(shape) != rank + 1 or shape[0] != length:
            cause = f"{column.place()}: its shape is {shape}, which does not fit the {length} rows beside it"
            raise DataError(cause, fix="give it one value for each row, as the earlier data did")
        return column

    def _filled(self, name: str, columns: Mapping[str, Column], length: int, origin: Origin) -> Column:
        """A column that a batch lacks is missing there; but what a prior reads for each group, a level keeps."""
        first, known = self.first, self.dataset[name]
        shape = (length, *known.shape[len(known.shape) - self.rows[name].rank :])
        for reader in readers(self.program):
            grouped = {*reader.anchors, name} <= first.rows.keys() and columns.keys() >= set(reader.anchors)
            if grouped and not reader.outcome and name in reader.names and known.numeric:
                values = known.numbers().reshape(first.length(name), -1)
                row_of = {key: row for row, key in enumerate(_keys(first.dataset, reader.anchors))}
                found = [row_of.get(key, -1) for key in _keys(columns, reader.anchors)]
                if new := next((key for key in _keys(columns, reader.anchors) if all(key) and key not in row_of), None):
                    cause = f"{origin.name} has the new level {','.join(new)}, but no {name} for it"
                    raise DataError(f"{cause}, which {reader.name} reads", fix=f"give {name} in the batch too")
                return Column(
                    name, origin, np.vstack([values, np.full(values[:1].shape, np.nan)])[found].reshape(shape)
                )
        return Column(known.header, origin, np.zeros(shape, np.intp), [""])


def _refuse_two_orders(parts: list[Column]) -> None:
    """Dates are kept as they were written, so one column of them cannot be day first here and month first there."""
    orders = {part.form.dates: part for part in parts if part.texts is not None and part.kind == "date"}
    if "dmy" in orders and "mdy" in orders:
        last = max(orders["dmy"], orders["mdy"], key=parts.index)
        here, before = ("day", "month") if last is orders["dmy"] else ("month", "day")
        cause = f"{last.place()}: its dates have the {here} first, and those of earlier rows have the {before} first"
        raise DataError(cause, fix="write them as 2026-03-25, which can follow either")


def _same(column: Column, constant: Column) -> bool:
    if column is constant:
        return True
    if column.shape[len(column.shape) - len(constant.shape) :] != constant.shape:
        return False
    if column.numeric and constant.numeric:
        return bool((column.numbers() == constant.numbers()).all())
    return bool((_texts(column) == _texts(constant)).all())


def _same_table(old: Column, new: Column) -> bool:
    return old is new or (old.shape == new.shape and _same(new, old))


def _texts(column: Column) -> Array:
    codes, levels = column.labels()
    return np.asarray(np.array([*levels, ""], object)[codes])


def _keys(columns: Mapping[str, Column], names: Sequence[str]) -> Iterable[tuple[str, ...]]:
    return zip(*(_texts(columns[name]).ravel().tolist() for name in names), strict=True)


def _between(columns: list[Column], start: int, stop: int) -> list[Column]:
    return (
        columns if stop - start == len(columns[0].values) else [one.select(np.arange(start, stop)) for one in columns]
    )
