"""Fits from a `History`: of a large file, of a start with no rows, and after a further batch.

All of these are one operation: put new rows under those that are kept, and condense them again.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from bayesc.data import Dataset, ReadOptions, bind
from bayesc.data.binding import opened
from bayesc.data.column import MOST_COPIED, sheets_of
from bayesc.data.dataset import Unread
from bayesc.data.settings import Settings
from bayesc.engines.result import Options
from bayesc.errors import DataError
from bayesc.fit.compiled import Compiled
from bayesc.fit.stages import FRESH, Randomness, Timings, fit_graph
from bayesc.model import Program, elaborate
from bayesc.model.misspellings import refuse_misspelt
from bayesc.updating.batches import checked_batch, settings_as_table
from bayesc.updating.cluster import read_cluster
from bayesc.updating.condensing import condense, elaborated, entered
from bayesc.updating.history import History, Rowwise
from bayesc.updating.joining import extended
from bayesc.updating.streaming import read_stream
from bayesc.updating.updatable import U


def fit_large(
    model: Compiled[U],
    dataset: Dataset,
    unread: Unread | None,
    options: Options,
    timings: Timings,
    predict: Dataset | None,
) -> U:
    program = model.program
    if unread:
        given = {*dataset, *(want.name for want in unread.chosen)}
        refuse_misspelt(program, given, {unread.table.name: unread.table.headers})
    with timings.of("data"):
        found = dataset if unread is None else _read(program, None, dataset, unread, options)
    if isinstance(found, History):
        return solved(model, found, options, timings, predict)
    # Large arrays are the caller's own, so their statistics are taken now, or else a copy. The graph holds every row.
    with timings.of("model"):
        whole = set() if unread else found.keys() - History.of(program, found).rows.keys()  # no statistics serve these
        found |= {name: found[name].copied() for name in whole}
        graph = elaborate(program, found)
        history, condensed, _ = condense(program, History.of(program, found, graph), graph)
        borrowed = {} if unread else {name: one for name, one in found.items() if name not in whole}
        kept = {name: one for name, one in borrowed.items() if history.dataset[name].values is one.values}
        if any(one.values.size > MOST_COPIED for one in kept.values()):
            found |= {name: one.copied() for name, one in kept.items()}
            graph = elaborate(program, found)
            history, condensed, _ = condense(program, History.of(program, found, graph), graph)
        graph = graph if predict is None else elaborate(program, found, predict=predict)
        pairs = zip(graph.observations, condensed.observations, strict=True)
        observations = tuple(replace(every, densities=few.densities) for every, few in pairs)
    fit = fit_graph(replace(graph, observations=observations), options, timings)
    return model.result_type(model, found, options, fit).fitted_to(history, predict)


def _read(
    program: Program, earlier: History | None, dataset: Dataset, unread: Unread, options: Options
) -> History | Dataset:
    if unread.table.cluster is not None:
        return read_cluster(program, earlier, dataset, unread)
    return read_stream(program, earlier, dataset, unread, options.progress)


def start(model: Compiled[U], sources: Sequence[Any], settings: Settings, read: ReadOptions, options: Options) -> U:
    """The prior, with the levels that the data name."""
    program = model.program
    dataset = bind(program.wants, sources, settings, read)
    if outcomes := [want.name for want in program.wants if want.kind == "leaf" and want.name in dataset]:
        raise DataError(f"a start takes levels and constants, and {outcomes[0]} is an outcome", fix="give it to update")
    history = History.of(program, dataset, elaborate(program, dataset, mode="start"))
    rows = {name: Rowwise(rowwise.rank, history.length(name)) for name, rowwise in history.rows.items()}
    return solved(model, history._replace(rows=rows, started=True), options)


def learn(
    model: Compiled[U],
    earlier: History,
    sources: Sequence[Any],
    settings: Settings,
    read: ReadOptions,
    options: Options,
    predict: Dataset | None = None,
) -> U:
    """The posterior of a history and of one more batch."""
    program, timings, earlier = model.program, Timings(), earlier.aged()
    tables, settings = settings_as_table(program, earlier, settings)
    sources = [*sources, *tables]
    with (
        timings.of("data"),
        opened(program.wants, sources, settings, read, earlier.readings, earlier.lookups) as (dataset, unread),
    ):
        unread = checked_batch(program, earlier, dataset, unread)
        found = dataset if unread is None else _read(program, earlier, dataset, unread, options)
        if not isinstance(found, History):
            if not earlier.batch(program, found).rows:
                wanted = " or ".join(want.name for want in program.wants if want.kind == "leaf") or "no outcome"
                raise DataError("the batch observes nothing", fix=f"give new rows: the spec takes {wanted} from data")
            found = extended(program, earlier, found)
    posterior = solved(model, found._replace(updates=earlier.updates + 1), options, timings, predict, noted=True)
    posterior.batch_sheets = tuple(sheets_of(dataset))
    return posterior


def solved(
    model: Compiled[U],
    history: History,
    options: Options,
    timings: Timings | None = None,
    predict: Dataset | None = None,
    noted: bool = False,
    randomness: Randomness = FRESH,
) -> U:
    """With `noted`, a warning says so if rows have to be kept."""
    program, timings = model.program, Timings() if timings is None else timings
    with timings.of("model"):
        history, graph, note = condense(program, history, elaborated(program, history))
        if predict is not None:
            graph = entered(program, history, elaborated(program, history, predict=predict))
    graph = replace(graph, warnings=(*graph.warnings, note)) if note and noted else graph
    dataset = Dataset(history.dataset)
    dataset.lookups = history.lookups
    fit = fit_graph(graph, options, timings, randomness)
    return model.result_type(model, dataset, options, fit).fitted_to(history, predict)
