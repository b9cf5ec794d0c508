"""The names of a spec, each bound to the column that gives it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from bayesc.data.column import Column
from bayesc.data.dataset import Dataset, Unread, choose, is_large, whole
from bayesc.data.options import DEFAULTS, ReadOptions
from bayesc.data.reading import UNSETTLED, Reading, Readings
from bayesc.data.settings import Settings, bind_settings
from bayesc.data.sources import open_table
from bayesc.data.wants import Want
from bayesc.errors import DataError

if TYPE_CHECKING:
    from bayesc.data.joins.held import Lookup


def bind(
    wants: Sequence[Want],
    sources: Sequence[Any] = (),
    settings: Settings = (),
    read: ReadOptions = DEFAULTS,
    readings: Readings | None = None,
    lookups: Sequence["Lookup"] = (),
) -> Dataset:
    """What `wants` names, from `sources` (paths, `-`, mappings, tables) and `settings` (`name=value` texts, or a
    mapping of Python values). A column that has one of the `readings` is read under it.

    Tables whose columns meet are joined, to one another or to the `lookups` that an earlier dataset was joined to."""
    with opened(wants, sources, settings, read, readings, lookups) as (dataset, unread):
        if unread is not None:
            dataset |= whole(unread.chosen, [*unread.first, *unread.rest])
        return dataset


@contextmanager
def opened(
    wants: Sequence[Want],
    sources: Sequence[Any],
    settings: Settings,
    read: ReadOptions = DEFAULTS,
    readings: Readings | None = None,
    lookups: Sequence["Lookup"] = (),
) -> Iterator[tuple[Dataset, Unread | None]]:
    """As `bind`, but the first large table is left open, and the dataset lacks its columns."""
    specs = list(dict.fromkeys(want.meetings for want in wants if want.meetings))
    wants = list({want.name: _settled(want, read, readings or {}) for want in wants}.values())
    dataset, unread = Dataset(bind_settings(wants, settings)), None
    given = {name: column.origin.name for name, column in dataset.items()}
    sources = [source for source in sources if not (isinstance(source, Mapping) and not source)]
    with ExitStack() as files:
        tables = [files.enter_context(open_table(source, wants, read)) for source in sources]
        if read.key and not tables:
            raise DataError(
                "--key names the column that joins two tables, and none is given", fix="give them with --data"
            )
        if len(tables) > 1 or (tables and (read.key or lookups)):
            from bayesc.data.joins.several import Several

            several = Several(wants, [meeting for spec in specs for meeting in spec()], tables, read, lookups)
            if not several.apart:
                yield several.bound(dataset)
                return
        for table in tables:
            chosen = choose(wants, table, given)
            given |= {want.name: table.name for want in chosen}
            batches, first = table.batches(chosen), list[list[Column]]()
            if unread is None and is_large(table, batches, first):
                unread = Unread(table, chosen, first, batches)
            else:
                dataset |= whole(chosen, [*first, *batches])
        yield dataset, unread


def _settled(want: Want, read: ReadOptions, readings: Readings) -> Want:
    """The spec's word comes first, then this call's, then what earlier rows settled."""
    if not (read.dates or want.name in readings):
        return want
    return want._replace(reading=want.reading.over(Reading(dates=read.dates)).over(readings.get(want.name, UNSETTLED)))
