"""A Dask DataFrame: each partition is condensed where it lies, and the histories that come back are joined."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from bayesc import syntax
from bayesc.api.learning import streaming
from bayesc.api.learning.condensing import condense, elaborated
from bayesc.api.learning.history import History, join
from bayesc.data import Dataset, bind
from bayesc.data.binding import Settings, choose, whole
from bayesc.data.frames import frame_table
from bayesc.data.table import MappingTable
from bayesc.errors import BayesError, DataError
from bayesc.model import Program, check

_NAME = "the Dask DataFrame"


def read_cluster(
    program: Program,
    earlier: History | None,
    frame: Any,
    others: Sequence[Any],
    settings: Settings,
    encoding: str | None,
) -> History:
    import dask

    if not hasattr(frame, "columns") or any(type(other) is type(frame) for other in others):
        raise DataError("of Dask's collections, only one DataFrame can be read", fix="join the columns in a DataFrame")
    local = bind(program.wants, others, settings, encoding)
    chosen = choose(program.wants, MappingTable(_NAME, [(header, None) for header in frame.columns]), local)
    before = [earlier, earlier.batch(program, local)] if earlier else [History.of(program, local)]
    constants = Dataset({n: c for one in before for n, c in one.dataset.items() if n not in one.rows})
    partitions = frame[[frame.columns[at] for at in set(chosen.values())]].to_delayed()
    share = streaming.room() / len(partitions)
    task = dask.delayed(_condensed, pure=False)
    shared = dask.delayed((program.spec.source, program.spec.text, constants), traverse=False)
    found = dask.compute(*(task(shared, partition, number, share) for number, partition in enumerate(partitions)))
    if not any(found):
        raise DataError(f"{_NAME} has no rows", fix="give at least one row of data")
    return join(program, [*(one for one in before if one.dataset), *filter(None, found)])


def _condensed(shared: tuple[str, str, Dataset], partition: Any, number: int, share: float) -> History | None:
    """Runs on a worker. Rows are returned only if statistics do not suffice, and if `share` bytes hold them."""
    source, text, constants = shared
    if not len(partition):
        return None
    program, table = _program(source, text), frame_table(f"partition {number} of {_NAME}", partition)
    chosen = choose(program.wants, table, Dataset())
    own = whole(chosen, table.batches(chosen))
    history = History.of(program, constants | own, constants=constants.keys() - own.keys())
    try:
        history, _, note = condense(program, history, elaborated(program, history, partial=True), partial=True)
        obstacle = streaming.needs_rows(_NAME, note) if note else None
    except BayesError as fault:  # the other partitions may mend it; if not, the whole fit meets it again
        obstacle = fault
    if obstacle and streaming.size_of(list(own.values())) > share:
        raise obstacle
    return history


@lru_cache(maxsize=8)
def _program(source: str, text: str) -> Program:
    return check(syntax.parse(text, source))
