"""Reads data into a history. A large file is condensed batch by batch, so that memory does not grow with its rows."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from bayesc.api.learning.condensing import condense, elaborated
from bayesc.api.learning.history import History, join
from bayesc.data import Column, Dataset, Want
from bayesc.data.binding import Settings, bind_settings, choose, whole
from bayesc.data.sources import open_table
from bayesc.data.table import Table
from bayesc.errors import BayesError, DataError
from bayesc.model import Program

Progress = Callable[[str, int, int], None]

MOST_HELD = 1 << 21  # the rows of a file that are simply read into memory
_COPIES = 3  # a fit needs about this many times the memory of its columns


class Reading(NamedTuple):
    """A table of which some batches have been read."""

    table: Table
    chosen: Mapping[Want, int]
    first: list[list[Column]]
    rest: Iterator[list[Column]]


def read(
    program: Program,
    earlier: History | None,
    sources: Sequence[Any],
    settings: Settings,
    encoding: str | None,
    progress: Progress | None = None,
) -> History | Dataset:
    """The data whole, if they are small or if every row is needed; otherwise their history, after the `earlier` one."""
    dataset, large = bind_settings(program.wants, settings), None
    with ExitStack() as held_open:
        for source in sources:
            if type(source).__module__.startswith("dask."):
                from bayesc.api.learning.cluster import read_cluster

                others = [other for other in sources if other is not source]
                return read_cluster(program, earlier, source, others, settings, encoding)
            with ExitStack() as opened:
                table = opened.enter_context(open_table(source, program.wants, encoding))
                chosen = choose(program.wants, table, dataset)
                reading, rows = Reading(table, chosen, [], table.batches(chosen)), 0
                for batch in reading.rest:
                    reading.first.append(batch)
                    rows += len(batch[0].values) if batch[0].origin.tabular else 0
                    if large is None and table.done != 1 and rows / (table.done or 1) > MOST_HELD:
                        large = reading
                        held_open.push(opened.pop_all())
                        break
                dataset |= whole(chosen, reading.first)
        return dataset if large is None else _stream(program, earlier, dataset, large, progress)


def extended(program: Program, earlier: History | None, dataset: Dataset) -> History:
    if earlier is None:
        return History.of(program, dataset)
    return join(program, [earlier, earlier.batch(program, dataset)])


def _stream(
    program: Program, earlier: History | None, dataset: Dataset, reading: Reading, progress: Progress | None
) -> History | Dataset:
    table, chosen, first, _ = reading
    name, batches = next(iter(chosen)).name, _reported(reading, progress)
    try:
        history = extended(program, earlier, dataset)
        history, _, note = condense(program, history, elaborated(program, history, partial=True), partial=True)
        obstacle = needs_rows(table.name, note) if note or any(w.name not in history.rows for w in chosen) else None
    except BayesError as fault:  # the rest of the file may mend it, with a level or with its length
        obstacle = fault
    if obstacle:
        return Dataset(dataset | whole(chosen, _collected(table, first, batches, obstacle)))
    table.tallying = history.rows[name].spent == history.length(name)
    for batch in batches:
        counts, fresh = batch[0].origin.counts, whole(chosen, [batch])
        joined = extended(program, history, fresh)
        shorter, _, note = condense(program, joined, elaborated(program, joined, True), partial=True, counts=counts)
        if note:
            table.tallying = False
            if counts is not None:
                batch = [one.select(np.repeat(np.arange(len(counts)), counts)).within(one.origin) for one in batch]
            rest = _collected(table, [batch], batches, needs_rows(table.name, note))
            return extended(program, history, whole(chosen, rest))
        history = shorter
    return history


def _reported(reading: Reading, progress: Progress | None) -> Iterator[list[Column]]:
    table = reading.table
    for batch in reading.rest:
        if progress and table.done:
            progress(f"reading {table.name}, per cent", min(99, int(100 * table.done)), 100)
        yield batch
    if progress:
        progress(table.name, 100, 100)


def _collected(
    table: Table, held: list[list[Column]], rest: Iterator[list[Column]], refusal: BayesError
) -> list[list[Column]]:
    """Every batch, unless they would not fit."""
    size = sum(map(size_of, held))
    while size / (table.done or 1) <= room():
        if (batch := next(rest, None)) is None:
            return held
        held.append(batch)
        size += size_of(batch)
    raise refusal


def size_of(columns: Sequence[Column]) -> int:
    return sum(column.values.nbytes for column in columns)


def room() -> float:
    """The bytes of data that a fit on this machine can hold."""
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / _COPIES if hasattr(os, "sysconf") else np.inf


def needs_rows(source: str, note: str | None) -> DataError:
    return DataError(
        f"this model needs every row of {source}, and they would not fit in memory" + (f": {note}" if note else ""),
        fix="fit a sample of the rows, or group them and give weight=, or use a likelihood with sufficient statistics",
    )
