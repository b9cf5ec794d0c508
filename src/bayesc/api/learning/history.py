"""What a posterior remembers of its data, and how further rows join it."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bayesc.data import Column, Dataset, Origin
from bayesc.data.stacking import stack
from bayesc.errors import DataError
from bayesc.expr import Array, walk
from bayesc.model import Graph, Program
from bayesc.model.rows import row_leaves
from bayesc.plan.blocks import connected
from bayesc.plan.carrying import Carried

EARLIER = "the earlier data"


class Reader(NamedTuple):
    """A variable that takes data row by row: an outcome, or one that is declared over groups."""

    name: str
    anchors: tuple[str, ...]  # the data that decide its rows: an outcome's values, or else the groups
    names: tuple[str, ...]  # all the data that it reads
    rank: int  # the axes of one of an outcome's values
    outcome: bool


@lru_cache(maxsize=64)
def readers(program: Program) -> list[Reader]:
    wanted = {want.name for want in program.wants if want.kind != "parent"}
    found = []
    for name, variable in program.variables.items():
        names = tuple(other for other in program.columns_of(name) if other in wanted and other != name)
        if groups := tuple(other for other in names if other in program.behind(variable.first.columns)):
            found.append(Reader(name, groups, names, 0, outcome=False))
        if variable.random and (variable.observe or name in wanted):
            sources = program.behind(variable.source if variable.observe else [name], lambda other: not other.random)
            anchors = tuple(other for other in sources if other in wanted)
            whole = len(anchors) == 1 and (not variable.observe or variable.observe.body.kind != "list")
            found.append(Reader(name, anchors, (*anchors, *names), variable.laws[0][1].rank * whole, outcome=True))
    return found


class Rowwise(NamedTuple):
    rank: int  # the axes of one row. A column with no more than these is a single row
    spent: int = 0  # its first rows count only through statistics, or just name levels


class History(NamedTuple):
    """A dataset in which further rows go under the columns named by `rows`. The other names are constants."""

    dataset: Dataset
    rows: Mapping[str, Rowwise]
    carried: Mapping[str, list[Carried]] = {}  # the statistics of the spent rows, by statement
    missing: Mapping[str, int] = {}  # for an outcome: what to add to the missing values among rows that are not spent
    started: bool = False  # it began with no outcome, so the labels of the spec need not have occurred yet

    @staticmethod
    def of(
        program: Program, dataset: Mapping[str, Column], graph: Graph | None = None, constants: Iterable[str] = ()
    ) -> "History":
        """Of one batch. A column is taken for rows if it has as many as its outcome, unless it is known not to be."""
        rows, constants = dict[str, Rowwise](), {*constants, *(_used_whole(graph) if graph else ())}
        for reader in readers(program):
            for anchor in (name for name in reader.anchors if name in dataset):
                shape = dataset[anchor].shape
                rows[anchor] = Rowwise(max(min(reader.rank, len(shape)), len(shape) - 1))
                for name in reader.names:
                    if name in dataset and name not in constants and len(shape) > reader.rank:
                        own = dataset[name].shape
                        rows |= {name: Rowwise(len(own) - 1)} if own[:1] == shape[:1] and name not in rows else {}
        return History(Dataset(dataset), rows, started=bool(graph and graph.symbolic))

    def tables(self, program: Program) -> list[list[str]]:
        return _tables(program, self.rows)

    def length(self, name: str) -> int:
        shape = self.dataset[name].shape
        return shape[0] if len(shape) > self.rows[name].rank else 1

    def batch(self, program: Program, dataset: Mapping[str, Column]) -> "History":
        """The history of a batch that is to follow this one, whose constants are not mistaken for rows."""
        vectors = [name for name, column in self.dataset.items() if column.shape and name not in self.rows]
        return History.of(program, dataset, constants=vectors)

    def aged(self) -> "History":
        """Without the ties of its columns to the files that they came from."""
        origins = {column.origin: column.origin for column in self.dataset.values()}
        origins = {old: Origin(EARLIER, tabular=old.tabular, marks=old.marks) for old in origins}
        columns = {name: column.within(origins[column.origin]) for name, column in self.dataset.items()}
        return self._replace(dataset=Dataset(columns))


def _used_whole(graph: Graph) -> set[str]:
    """The data that observations read, but not row by row: a covariance, or the weights of a mixture."""
    seen, by_row = set(), set()
    for observation in graph.observations:
        for node, rank in observation.law.ranked_nodes():
            seen.update(leaf.attr for leaf in walk([node]) if leaf.op == "data")
            by_row.update(leaf.attr for leaf in row_leaves(node) if leaf.op == "data") if node.ndim > rank else None
    return seen - by_row


def join(program: Program, histories: Sequence[History]) -> History:
    """The history of all these batches: first their spent rows, then the others in order."""
    if len(histories) == 1:
        return histories[0]
    rows = {name: rowwise for history in reversed(histories) for name, rowwise in history.rows.items()}
    dataset = Dataset()
    for name in dict.fromkeys(name for history in histories for name in history.dataset):
        columns = [history.dataset[name] for history in histories if name in history.dataset]
        constant = next((h.dataset[name] for h in histories if name in h.dataset and name not in h.rows), None)
        if constant is not None and not _may_vary(program, name, constant):
            if (other := next((column for column in columns if not _same(column, constant)), None)) is not None:
                cause = f"{other.place()}: it differs from what the earlier data gave, and it is not read row by row"
                raise DataError(cause, fix=f"leave {name} out, or fit all the data again")
            rows.pop(name, None)
        elif name not in rows and not all(_same(column, columns[0]) for column in columns):
            rows[name] = Rowwise(0)
        dataset[name] = columns[0] if constant is None else constant

    carried: dict[str, list[Carried]] = {}
    missing: dict[str, int] = {}
    for history in histories:
        for name, count in history.missing.items():
            missing[name] = missing.get(name, 0) + count
    for table in _tables(program, rows):
        _Stacking(program, table, {name: rows[name].rank for name in table}, dataset).run(
            histories, rows, carried, missing
        )
    return History(dataset, rows, carried, missing, histories[0].started)


class _Stacking:
    """Puts the rows that several histories have for one table under one another."""

    def __init__(self, program: Program, table: list[str], ranks: dict[str, int], dataset: Dataset) -> None:
        self.program, self.table, self.ranks, self.dataset = program, table, ranks, dataset
        self.readers = [reader for reader in readers(program) if not ranks.keys().isdisjoint(reader.anchors)]

    def run(
        self,
        histories: Sequence[History],
        rows: dict[str, Rowwise],
        carried: dict[str, list[Carried]],
        missing: dict[str, int],
    ) -> None:
        outcomes = {reader.name for reader in self.readers if reader.outcome}
        spent_parts, fresh_parts, start = [], [], 0
        constants = {
            n: histories[0].dataset[n] for n in self.table if n in histories[0].dataset.keys() - histories[0].rows
        }
        for history in histories:
            own = [name for name in self.table if name in history.rows]
            if not own:
                if stray := [name for name in self.table if name in history.dataset and history is not histories[0]]:
                    self._check(history, {})
                    raise DataError(f"{history.dataset[stray[0]].place()}: no outcome goes with it", fix="give one")
                continue
            length, spent = max(map(history.length, own)), history.rows[own[0]].spent
            given = constants | {name: history.dataset[name] for name in self.table if name in history.dataset}
            if history is not histories[0] and not spent:
                self._check(history, given)
            columns = self._columns(history, given, length, histories[0])
            for reader in self.readers:
                if reader.outcome and given.keys().isdisjoint(reader.anchors):
                    missing[reader.name] = missing.get(reader.name, 0) - (length - spent)
            for statement, batches in history.carried.items():
                if outcome_of(statement) in outcomes:
                    carried.setdefault(statement, []).extend(one.moved(start + np.arange(spent)) for one in batches)
            spent_parts += [_between(columns, 0, spent)] if spent else []
            fresh_parts += [_between(columns, spent, length)] if spent < length else []
            start += spent
        labelled = {want.name for want in self.program.wants if want.labels}
        stacked = stack([*spent_parts, *fresh_parts], [name in labelled for name in self.table])
        self.dataset.update(zip(self.table, stacked, strict=True))
        rows.update({name: Rowwise(rank, start) for name, rank in self.ranks.items()})

    def _check(self, history: History, given: Mapping[str, Column]) -> None:
        """A batch gives some outcome, or only levels; and with an outcome, all that it reads."""
        for reader in self.readers:
            anchor = next((given[name] for name in reader.anchors if name in given), None)
            lacking = [name for name in reader.names if name in self.ranks and name not in given]
            if reader.outcome and anchor is not None and lacking:
                cause = f"{anchor.origin.name} gives {anchor.header} but not {' or '.join(lacking)}"
                raise DataError(f"{cause}, which the earlier data gave for each row", fix="give them together")

    def _columns(self, history: History, given: Mapping[str, Column], length: int, first: History) -> list[Column]:
        """Every column of the table for one batch, with one entry for each row."""
        anchors = {name for reader in self.readers if reader.outcome for name in reader.anchors}
        origin = next(history.dataset[name].origin for name in self.table if name in history.rows)
        columns = {}
        for name, column in given.items():
            rank, shape = self.ranks[name], column.shape
            if len(shape) == rank and (length == 1 or name not in anchors):
                column = column.within(origin if name not in history.dataset else column.origin, (length, *shape))
            if len(column.shape) != rank + 1 or column.shape[0] != length:
                cause = f"{column.place()}: its shape is {shape}, which does not fit the {length} rows beside it"
                raise DataError(cause, fix="give it one value for each row, as the earlier data did")
            columns[name] = column
        for name in self.table:
            if name not in columns:
                known = self.dataset[name]
                shape = (length, *known.shape[len(known.shape) - self.ranks[name] :])
                gap = Column(known.header, origin, np.zeros(shape, np.intp), [""])
                columns[name] = self._by_level(name, columns, first, origin) or gap
        return [columns[name] for name in self.table]

    def _by_level(self, name: str, columns: Mapping[str, Column], first: History, origin: Origin) -> Column | None:
        """Data that a prior reads for each group: a level keeps what it had."""
        for reader in self.readers:
            known = {*reader.anchors, name} <= first.rows.keys() and columns.keys() >= set(reader.anchors)
            if known and not reader.outcome and name in reader.names and first.dataset[name].numeric:
                values = first.dataset[name].numbers().reshape(first.length(name), -1)
                row_of = {key: row for row, key in enumerate(_keys(first.dataset, reader.anchors))}
                found = [row_of.get(key, -1) for key in _keys(columns, reader.anchors)]
                values = np.vstack([values, np.full(values[:1].shape, np.nan)])[found]
                return Column(name, origin, values if self.ranks[name] else values[:, 0])
        return None


def statement_key(name: str, position: int) -> str:
    return f"{name} #{position + 1}"


def outcome_of(statement: str) -> str:
    return statement.rpartition(" #")[0]


def _tables(program: Program, rows: Mapping[str, Rowwise]) -> list[list[str]]:
    """The row columns, in groups whose rows go together."""
    links = [reader.names for reader in readers(program) if not rows.keys().isdisjoint(reader.anchors)]
    return connected(list(rows), [[name for name in link if name in rows] for link in links])


def _may_vary(program: Program, name: str, constant: Column) -> bool:
    """Whether one number that was given for all rows so far may be another for the next."""
    outcomes = [reader for reader in readers(program) if reader.outcome]
    priors = [v for v in program.variables.values() if v.random and v.name in program.parents and not v.observe]
    in_prior = any(name in program.columns_of(variable.name) for variable in priors)
    is_group = name in program.group_columns
    return not constant.shape and (is_group or (not in_prior and any(name in reader.names for reader in outcomes)))


def _same(column: Column, constant: Column) -> bool:
    if column is constant:
        return True
    if column.shape[len(column.shape) - len(constant.shape) :] != constant.shape:
        return False
    if column.numeric and constant.numeric:
        return bool((column.numbers() == constant.numbers()).all())
    return bool((_texts(column) == _texts(constant)).all())


def _texts(column: Column) -> Array:
    codes, levels = column.labels()
    return np.asarray(np.array([*levels, ""], object)[codes])


def _keys(columns: Mapping[str, Column], names: Sequence[str]) -> Iterable[tuple[str, ...]]:
    return zip(*(_texts(columns[name]).ravel().tolist() for name in names), strict=True)


def _between(columns: list[Column], start: int, stop: int) -> list[Column]:
    return (
        columns if stop - start == len(columns[0].values) else [one.select(np.arange(start, stop)) for one in columns]
    )
