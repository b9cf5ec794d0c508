"""The names of a spec, each bound to the column that gives it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np

from bayesc.data.column import Column
from bayesc.data.options import DEFAULTS, ReadOptions
from bayesc.data.reading import UNSETTLED, Reading, Readings
from bayesc.data.settings import Settings, bind_settings
from bayesc.data.sources import open_table
from bayesc.data.stacking import stack
from bayesc.data.table import Table
from bayesc.data.wants import Want, listed, match, names_wanted
from bayesc.errors import DataError, nearest

MOST_HELD = 1 << 21  # a file with more rows than this is large


class Dataset(dict[str, Column]):
    """The column of each name that the data gave."""

    def split(self, by: str) -> Iterator[tuple[str, "Dataset"]]:
        """For each level of the column `by`, its rows of that table, with everything else whole."""
        key = self[by]
        if len(key.shape) != 1:
            raise DataError(f"{key.place()}: a fit is split by a column of labels, one for each row")
        codes, levels = key.labels()
        if (codes < 0).any():
            raise DataError(f"{key.place(int(np.argmin(codes)))}: the group is missing", fix="fill it in")
        beside = [name for name, other in self.items() if other.origin is key.origin and other.shape[:1] == key.shape]
        if len(beside) == 1:
            cause = f"{key.place()}: no other column of that table is in use, so there are no rows to split"
            raise DataError(cause, fix="put it in one table with the outcome")
        for name in beside:
            _ = self[name].numeric  # a column's decimal mark is settled by all of its rows
        groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
        for level, rows in zip(levels, groups, strict=True):
            yield level, Dataset(self | {name: self[name].select(rows) for name in beside})


class Unread(NamedTuple):
    """A large table, of which only the `first` batches have been read. One on a cluster has none."""

    table: Table
    chosen: Mapping[Want, int]
    first: list[list[Column]]
    rest: Iterator[list[Column]]


def bind(
    wants: Sequence[Want],
    sources: Sequence[Any] = (),
    settings: Settings = (),
    read: ReadOptions = DEFAULTS,
    readings: Readings | None = None,
) -> Dataset:
    """What `wants` names, from `sources` (paths, `-`, mappings, tables) and `settings` (`name=value` texts, or a
    mapping of Python values). A column that has one of the `readings` is read under it."""
    with opened(wants, sources, settings, read, readings) as (dataset, unread):
        return dataset if unread is None else Dataset(dataset | whole(unread.chosen, [*unread.first, *unread.rest]))


@contextmanager
def opened(
    wants: Sequence[Want],
    sources: Sequence[Any],
    settings: Settings,
    read: ReadOptions = DEFAULTS,
    readings: Readings | None = None,
) -> Iterator[tuple[Dataset, Unread | None]]:
    """As `bind`, but the first large table is left open, and the dataset lacks its columns."""
    wants = [_settled(want, read, readings or {}) for want in wants]
    dataset, unread = Dataset(bind_settings(wants, settings)), None
    given = {name: column.origin.name for name, column in dataset.items()}
    with ExitStack() as left_open:
        for source in sources:
            if isinstance(source, Mapping) and not source:
                continue
            with ExitStack() as current:
                table = current.enter_context(open_table(source, wants, read))
                chosen = choose(wants, table, given)
                given |= {want.name: table.name for want in chosen}
                batches, first = table.batches(chosen), list[list[Column]]()
                if unread is None and _is_large(table, batches, first):
                    unread = Unread(table, chosen, first, batches)
                    left_open.push(current.pop_all())
                else:
                    dataset |= whole(chosen, [*first, *batches])
        yield dataset, unread


def _settled(want: Want, read: ReadOptions, readings: Readings) -> Want:
    """The spec's word comes first, then this call's, then what earlier rows settled."""
    if not (read.dates or want.name in readings):
        return want
    return want._replace(reading=want.reading.over(Reading(dates=read.dates)).over(readings.get(want.name, UNSETTLED)))


def _is_large(table: Table, batches: Iterator[list[Column]], first: list[list[Column]]) -> bool:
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


def choose(wants: Sequence[Want], table: Table, given: Mapping[str, str]) -> dict[Want, int]:
    """The position in `table` of each name that it gives, none of which another source has `given`."""
    chosen = match(wants, table.headers, table.name)
    if not chosen:
        wanted = names_wanted(wants)
        close = [(name, header) for name in wanted if (header := nearest(name, table.headers))]
        raise DataError(
            f"{table.name} gives none of the names that the spec wants: "
            f"its columns are {listed(table.headers)}, and the spec wants {listed(wanted)}",
            fix=f"is {close[0][1]} meant for {close[0][0]}? Rename one" if close else "rename a column or a name",
        )
    for want in chosen:
        if want.name in given:
            raise DataError(
                f"{want.name} is given twice: by {given[want.name]} and by {table.name}",
                fix="give it once; to add rows to a fit, join the files or use `update`",
            )
    return chosen
