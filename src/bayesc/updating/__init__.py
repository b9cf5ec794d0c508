"""Posteriors that keep learning: from further batches, from files larger than memory, from a cluster, across runs.

All of these are one operation on a `History`: put new rows under those that are kept, and condense them again.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from bayesc.api.model import Model, is_record, sources_of
from bayesc.api.posterior import Posterior
from bayesc.data import Dataset, ReadOptions, bind
from bayesc.data.binding import Unread, opened
from bayesc.data.column import MOST_COPIED, sheets_of
from bayesc.data.settings import Settings
from bayesc.engines.result import Options
from bayesc.errors import BayesError, DataError, MethodError, StateError
from bayesc.fit.stages import FRESH, Randomness, Timings, checked_options, fit_graph
from bayesc.model import Graph, Program, elaborate
from bayesc.model.misspellings import refuse_misspelt
from bayesc.updating import state
from bayesc.updating.batches import checked_batch
from bayesc.updating.cluster import read_cluster
from bayesc.updating.condensing import condense, elaborated, entered
from bayesc.updating.document import State
from bayesc.updating.history import History, Rowwise
from bayesc.updating.joining import extended
from bayesc.updating.repeating import randomness_of
from bayesc.updating.streaming import read_stream

_SAVED_OPTIONS = ("method", "level", "seed", "draws", "chains")


def fit_large(
    model: Model, dataset: Dataset, unread: Unread | None, options: Options, timings: Timings, predict: Dataset | None
) -> Posterior:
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
        graph = elaborate(program, found)
        history, condensed, _ = condense(program, History.of(program, found, graph), graph)
        kept = {name: one for name, one in found.items() if not unread and history.dataset[name].values is one.values}
        if any(one.values.size > MOST_COPIED for one in kept.values()):
            found |= {name: one.copied() for name, one in kept.items()}
            graph = elaborate(program, found)
            history, condensed, _ = condense(program, History.of(program, found, graph), graph)
        graph = graph if predict is None else elaborate(program, found, predict=predict)
        pairs = zip(graph.observations, condensed.observations, strict=True)
        observations = tuple(replace(every, densities=few.densities) for every, few in pairs)
    return _posterior(model, found, history, options, replace(graph, observations=observations), timings)


def _read(
    program: Program, earlier: History | None, dataset: Dataset, unread: Unread, options: Options
) -> History | Dataset:
    if unread.table.cluster is not None:
        return read_cluster(program, earlier, dataset, unread)
    return read_stream(program, earlier, dataset, unread, options.progress)


def start(model: Model, sources: Sequence[Any], settings: Settings, read: ReadOptions, options: Options) -> Posterior:
    """The prior, with the levels that the data name."""
    program = model.program
    dataset = bind(program.wants, sources, settings, read)
    if outcomes := [want.name for want in program.wants if want.kind == "leaf" and want.name in dataset]:
        raise DataError(f"a start takes levels and constants, and {outcomes[0]} is an outcome", fix="give it to update")
    history = History.of(program, dataset, elaborate(program, dataset, mode="start"))
    rows = {name: Rowwise(rowwise.rank, history.length(name)) for name, rowwise in history.rows.items()}
    return solved(model, history._replace(rows=rows, started=True), options)


def update(posterior: Posterior, data: Any, settings: Settings, changes: dict[str, Any]) -> Posterior:
    from bayesc.updating import bandit

    if not (settings or changes) and (live := bandit.begin(posterior, data)):
        return live
    read = ReadOptions.taken_from(changes)
    options = checked_options(**vars(posterior.options) | changes)
    return learn(posterior.model, posterior.history, sources_of(data), settings, read, options)


def learn(
    model: Model, earlier: History, sources: Sequence[Any], settings: Settings, read: ReadOptions, options: Options
) -> Posterior:
    """The posterior of a history and of one more batch."""
    program, timings, earlier = model.program, Timings(), earlier.aged()
    if earlier.lookups:  # only a table is joined, so one row of plain values becomes one
        sources = [{name: [x] for name, x in one.items()} if is_record(one) else one for one in sources]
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
    posterior = solved(model, found._replace(updates=earlier.updates + 1), options, timings, noted=True)
    posterior.batch_sheets = tuple(sheets_of(dataset))
    return posterior


def solved(
    model: Model,
    history: History,
    options: Options,
    timings: Timings | None = None,
    predict: Dataset | None = None,
    noted: bool = False,
    randomness: Randomness = FRESH,
) -> Posterior:
    """With `noted`, a warning says so if rows have to be kept."""
    program, timings = model.program, Timings() if timings is None else timings
    with timings.of("model"):
        history, graph, note = condense(program, history, elaborated(program, history))
        if predict is not None:
            graph = entered(program, history, elaborated(program, history, predict=predict))
    graph = replace(graph, warnings=(*graph.warnings, note)) if note and noted else graph
    return _posterior(model, history.dataset, history, options, graph, timings, randomness)


def _posterior(
    model: Model,
    dataset: Dataset,
    history: History,
    options: Options,
    graph: Graph,
    timings: Timings,
    randomness: Randomness = FRESH,
) -> Posterior:
    posterior = Posterior(model, dataset, options, fit_graph(graph, options, timings, randomness))
    posterior.history = history
    return posterior


def save(posterior: Posterior, path: state.File, force: bool = False) -> str | None:
    """Returns why the file has to hold rows, if it does."""
    saved = _state_of(posterior)
    with state.locked(path):
        if not force:
            state.check_replaceable(path, saved.history.updates)
        state.write(path, saved)
    return saved.note


def _state_of(posterior: Posterior) -> State:
    model, history = posterior.model, posterior.history
    if posterior.graph.symbolic:
        raise MethodError("with no data the posterior is a formula, so there is nothing to save", fix="give it data")
    history, _, note = condense(model.program, history, elaborated(model.program, history))
    given = {name: getattr(posterior.options, name) for name in _SAVED_OPTIONS}
    options = {name: int(value) if hasattr(value, "__index__") else value for name, value in given.items()}
    return State(model.source, model.text, options, history, note, randomness_of(posterior, history))


def restore(path: state.File, **options: Any) -> Posterior:
    """The posterior that `save` wrote. The options of its fit hold, but for those given here."""
    model, saved = _opened(path)
    before, checked = checked_options(**saved.options), checked_options(**saved.options | options)
    same = all(getattr(before, name) == getattr(checked, name) for name in _SAVED_OPTIONS if name != "level")
    return solved(model, saved.history, checked, randomness=saved.randomness if same else FRESH)


def update_file(path: state.File, data: Any, set: Settings = (), **options: Any) -> Posterior:
    """Adds a batch to a saved posterior, and rewrites it once the fit has succeeded. Updates of one file take turns."""
    read = ReadOptions.taken_from(options)
    state.read(path)  # so that a wrong path leaves no lock behind
    with state.locked(path):
        model, saved = _opened(path)
        checked = checked_options(**saved.options | options)
        posterior = learn(model, saved.history, sources_of(data), set, read, checked)
        state.write(path, _state_of(posterior))
    return posterior


def _opened(path: state.File) -> tuple[Model, State]:
    saved = state.read(path)
    try:
        model = Model(saved.spec, saved.source)
    except BayesError as fault:
        fix = "install the plugin that it was saved with" + (f"; or, of the spec: {fault.fix}" if fault.fix else "")
        raise StateError(f"the spec in {path} cannot be used: {fault.cause}", fault.span, fix) from None
    state.check_rows(path, model.program, saved.history)
    if saved.format == 1:
        from bayesc.updating.migration import with_readings_of_format_1

        saved = saved._replace(history=with_readings_of_format_1(model.program, saved.history))
    return model, saved
