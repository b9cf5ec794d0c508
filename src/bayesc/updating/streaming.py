"""A large file is condensed batch by batch, so that memory does not grow with its rows."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from bayesc.data import Column, Dataset
from bayesc.data.dataset import Unread, whole
from bayesc.data.table import SourceTable, ahead
from bayesc.errors import BayesError, DataError
from bayesc.expr import Array
from bayesc.model import Program
from bayesc.updating.condensing import Condensed, condense, elaborated
from bayesc.updating.history import History
from bayesc.updating.joining import extended

Progress = Callable[[str, int, int], None]

_COPIES = 3  # a fit needs about this many times the memory of its columns


def read_stream(
    program: Program, earlier: History | None, dataset: Dataset, unread: Unread, progress: Progress | None
) -> History | Dataset:
    """The history of the `earlier` rows and of these; or `dataset` with these in it, if every one of them is needed."""
    table, chosen, first, _ = unread
    name, batches = next(iter(chosen)).name, _reported(unread, progress)
    dataset |= whole(chosen, first)
    history, obstacle = attempt(program, extended(program, earlier, dataset), table.name)
    if any(want.name not in history.rows for want in chosen):
        obstacle = _needs_rows(table.name, "a column of it is not read row by row")
    if not obstacle and may_impute(program) and table.done and sum(map(size_of, first)) / table.done <= room():
        obstacle = _needs_rows(table.name, "a later row may lack a predictor, which would be an unknown")
    if obstacle:
        dataset |= whole(chosen, _collected(table, first, batches, obstacle))
        return dataset
    table.tallying = history.rows[name].spent == history.length(name) and all(map(_repeats, first[0]))
    for batch in batches:
        counts = batch[0].origin.counts
        shorter, _, note = _condensed(program, extended(program, history, whole(chosen, [batch])), counts)
        if note:
            table.tallying = False
            rest = _collected(table, [_every_row(batch)], map(_every_row, batches), _needs_rows(table.name, note))
            return extended(program, history, whole(chosen, rest))
        history = shorter
    return history


def may_impute(program: Program) -> bool:
    return any(variable.observe and variable.name in program.parents for variable in program.order)


def attempt(program: Program, history: History, source: str) -> tuple[History, BayesError | None]:
    """Condenses a part of the data, or says what stands in the way.

    A fault is not raised, since the other parts may mend it, with a level or with their length.
    """
    try:
        history, _, note = _condensed(program, history)
    except BayesError as fault:
        return history, fault
    return history, _needs_rows(source, note) if note else None


def _condensed(program: Program, history: History, counts: Array | None = None) -> Condensed:
    return condense(program, history, elaborated(program, history, partial=True), partial=True, counts=counts)


def _repeats(column: Column) -> bool:
    return 2 * len(np.unique(column.values)) <= column.values.size


def _every_row(batch: list[Column]) -> list[Column]:
    if (counts := batch[0].origin.counts) is None:
        return batch
    rows = np.repeat(np.arange(len(counts)), counts)
    return [column.select(rows).within(column.origin) for column in batch]


def _reported(unread: Unread, progress: Progress | None) -> Iterator[list[Column]]:
    table = unread.table
    with threadpool_limits(1, "blas"):  # whose idle threads would spin on the cores that the reader needs
        for batch in ahead(unread.rest):
            if progress and table.done:
                progress(f"reading {table.name}", min(99, int(100 * table.done)), 100)
            yield batch
    if progress:
        progress(table.name, 100, 100)


def _collected(
    table: SourceTable, held: list[list[Column]], rest: Iterator[list[Column]], refusal: BayesError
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
    import psutil

    return float(psutil.virtual_memory().total / _COPIES)


def _needs_rows(source: str, note: str) -> DataError:
    return DataError(
        f"this model needs every row of {source}, and they would not fit in memory: {note}",
        fix="fit a sample of the rows, or group them and give weight=, or use a likelihood with sufficient statistics",
    )
