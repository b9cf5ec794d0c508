"""A Dask DataFrame: each partition is condensed where it lies, and the histories that come back are joined."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from bayesc import syntax
from bayesc.data import Dataset
from bayesc.data.dataset import Unread, choose, whole
from bayesc.data.formats.frames import frame_table
from bayesc.data.joins.held import Lookup
from bayesc.data.joins.several import Several
from bayesc.data.options import DEFAULTS
from bayesc.data.reading import Readings
from bayesc.data.wants import loosely, match
from bayesc.errors import DataError
from bayesc.model import Program, check
from bayesc.model.spec.joined import meetings
from bayesc.updating import streaming
from bayesc.updating.batches import check_spelling
from bayesc.updating.history import History, unused_headers
from bayesc.updating.joining import join

_NAME = "the Dask DataFrame"


def read_cluster(program: Program, earlier: History | None, local: Dataset, unread: Unread) -> History:
    import dask

    before = [earlier, earlier.batch(program, local)] if earlier else [History.of(program, local)]
    constants = {name: column for one in before for name, column in one.dataset.items() if name not in one.rows}
    frame = unread.table.cluster
    readings = {want.name: want.reading for want in unread.chosen}
    lookups, headers = local.lookups, unread.table.headers
    keys = {own for lookup in lookups for own, _ in lookup.key}
    positions = {*match(list(unread.chosen), headers, _NAME).values()}
    positions |= {at for at, header in enumerate(headers) if loosely(header) in keys}
    partitions = frame[[frame.columns[at] for at in sorted(positions)]].to_delayed()
    shared = dask.delayed((program.spec.source, program.spec.text, constants, readings, lookups), traverse=False)
    task, share = dask.delayed(_history_of), streaming.room() / len(partitions)
    found = dask.compute(*(task(shared, partition, number, share) for number, partition in enumerate(partitions)))
    if not any(found):
        raise DataError(f"{_NAME} has no rows", fix="give at least one row of data")
    for part in filter(None, found) if earlier else ():
        check_spelling(program, before[0], part.dataset)
    history = join(program, [*(one for one in before if one.dataset or one.lookups), *filter(None, found)])
    return history._replace(unused=history.unused.union(map(loosely, unused_headers(program, unread.table.headers))))


def _history_of(
    shared: tuple[str, str, Mapping, Readings, Sequence[Lookup]], partition: Any, number: int, share: float
) -> History | None:
    """Runs on a worker. Rows are returned only if statistics do not suffice, and if `share` bytes hold them."""
    source, text, constants, readings, lookups = shared
    if not len(partition):
        return None
    program, table = _program(source, text), frame_table(f"partition {number} of {_NAME}", partition)
    wants = [want._replace(reading=readings[want.name]) for want in program.wants if want.name in readings]
    if lookups:
        joined, _ = Several(wants, meetings(program), [table], DEFAULTS, lookups).bound({})
        own = Dataset({name: joined[name] for name in readings})
    else:
        chosen = choose(wants, table, {})
        own = whole(chosen, table.batches(chosen))
    history = History.of(program, {**constants, **own}, constants=constants.keys() - own.keys())
    fits = streaming.size_of(list(own.values())) <= share
    if fits and streaming.may_impute(program):  # a gap in another partition would need these rows too
        return history
    history, obstacle = streaming.attempt(program, history, _NAME)
    if obstacle and not fits:
        raise obstacle
    return history


@lru_cache(maxsize=8)
def _program(source: str, text: str) -> Program:
    return check(syntax.parse(text, source))
