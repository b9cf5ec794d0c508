"""Trades the rows of a history for statistics wherever those suffice, and gives the graph of a history."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayesc import syntax
from bayesc.data import Origin
from bayesc.data.meeting import has_aliases, unaliased
from bayesc.errors import BayesError, DataError, SpecError
from bayesc.expr import Array
from bayesc.families import Jeffreys, Law
from bayesc.model import Graph, Observation, Program, Quantity, elaborate, missing_warning
from bayesc.numerics.grouping import tally
from bayesc.plan.planner import prior_law
from bayesc.plan.statistics.reduce import cells_of
from bayesc.plan.statistics.saved import ObservedRows, declared, unreadable
from bayesc.updating.history import EARLIER, History, Rowwise, as_read, outcome_of, outcomes_in, readers, tables_of


class Condensed(NamedTuple):
    history: History
    graph: Graph  # with the statistics in it
    note: str | None  # why some rows have to be kept, if they do


class _Insufficient(Exception):
    """The reason why a table keeps its rows."""


def elaborated(program: Program, history: History, partial: bool = False, **more: Any) -> Graph:
    """The graph of the rows as they stand. With `partial`, more are to come."""
    more["condensed"] = any(rowwise.spent for rowwise in history.rows.values())
    try:
        return elaborate(program, history.columns, mode="start" if partial or history.started else "posterior", **more)
    except SpecError:
        if not partial:
            raise
        return elaborate(program, history.columns, mode="part")  # a query may name a level that is yet to come


def condense(
    program: Program, history: History, graph: Graph, *, partial: bool = False, counts: Array | None = None
) -> Condensed:
    """`graph` is that of the rows as they stand. `counts` says how often each row occurs that follows spent ones."""
    notes, written, program = [], program, as_read(program, history.dataset)
    for table in tables_of(program, history.rows):
        use, spent = _use_of_rows(program, history, graph, table), history.rows[table[0]].spent
        names = [one.name for one in outcomes_in(program, table)]
        has_statistics = any(outcome_of(statement) in names for statement in history.carried)
        if use and spent and has_statistics:
            raise DataError(f"{use}, and only statistics of the earlier rows are kept", fix="fit all the data at once")
        try:
            if use := use or (None if partial or has_statistics else _may_have_gaps(program, names)):
                raise _Insufficient(use)
            shorter = _shortened(program, history, graph, table, counts if spent else None)
            if shorter is not history:
                shorter = shorter.read_as(graph)
                history, graph = shorter, _verified(written, shorter, graph, partial)
        except _Insufficient as reason:
            notes.append(
                f"every row of {', '.join(dict.fromkeys(map(unaliased, table)))} is kept for updates, since {reason}"
            )
    return Condensed(history.read_as(graph), entered(written, history, graph), "; ".join(notes) or None)


def entered(program: Program, history: History, graph: Graph) -> Graph:
    """The graph of all the rows that a history stands for, from that of the rows which it holds."""
    if not (history.missing or any(rowwise.spent for rowwise in history.rows.values())):
        return graph
    written, program = program, as_read(program, history.dataset)
    missing = _missing(program, history, graph)
    problem, observations, pending = declared(_priors(graph)), [], dict(history.carried)
    uncounted = dict(missing)
    for observation in graph.observations:
        observation = replace(observation, missing=uncounted.pop(observation.name, 0))
        spent = _spent(program, history, observation.name)
        carried = pending.pop(_statement(program, observation), None)
        if carried or (spent and (observation.rows is None or observation.rows[0] < spent)):
            observation = ObservedRows(observation, problem, graph.quantities, spent).entered(carried or [])
        observations.append(observation)
    if pending:
        raise unreadable(outcome_of(next(iter(pending))), "a statement")
    stale = {missing_warning(name, len(rows)) for name, rows in graph.missing.items()}
    unreported = {one.name for one in graph.observations if one.ragged}  # it keeps its rows, and so its warning
    warnings = [text for text in graph.warnings if text not in stale]
    warnings += [missing_warning(name, count) for name, count in missing.items() if count and name not in unreported]
    gone = {unaliased(name) for name, rowwise in history.rows.items() if rowwise.spent}

    def read(text: str) -> Quantity:
        root = syntax.written_out(syntax.parse_expression(text), written.spec)
        names = root.names(lambda tree: not _reduces_a_lookup(written, history, tree))
        names = [name for name in names if name not in graph.quantities]  # which would have kept rows that it needs
        if needed := sorted(gone & _read_by_row(written, names)):
            cause = f"{text} reads the rows of {needed[0]}, and this posterior has kept only their statistics"
            raise SpecError(cause, fix="write a value in its place, or fit the rows in memory and at once")
        return graph.read(text)

    quantities = {name: _renumbered(program, history, quantity) for name, quantity in graph.quantities.items()}
    return replace(graph, quantities=quantities, observations=tuple(observations), warnings=tuple(warnings), read=read)


def _renumbered(program: Program, history: History, quantity: Quantity) -> Quantity:
    """A missing value is named by its row, and the rows with which `start` named the levels do not count."""
    if quantity.role != "parameter" or not quantity.shown or not quantity.axes or not quantity.axes[0].rows:
        return quantity
    rows, spent = quantity.axes[0], _spent(program, history, quantity.shown)
    places = [label.partition(",") for label in rows.labels or ()] if spent else []
    labels = [f"{int(row) - spent}{comma}{cell}" for row, comma, cell in places]
    return replace(quantity, axes=(replace(rows, labels=labels), *quantity.axes[1:])) if labels else quantity


def _shortened(program: Program, history: History, graph: Graph, table: list[str], counts: Array | None) -> History:
    spent, length = history.rows[table[0]].spent, history.length(table[0])
    observations = [one for one in graph.observations if not set(table).isdisjoint(one.columns)]
    if spent == length or any(len(history.dataset[name].shape) == history.rows[name].rank for name in table):
        return history  # nothing new, or one row given as plain values
    for observation in observations:
        if observation.summary or len(observation.outer_shape) != 1:
            raise _Insufficient(f"{observation.name} does not have one value for each row")
    problem, carried, needed = declared(_priors(graph)), dict(history.carried), [np.zeros(1, np.intp)]
    for observation in observations:
        statement = _statement(program, observation)
        observed = ObservedRows(observation, problem, graph.quantities, spent)
        found = observed.condensed(carried.get(statement, []), counts)
        if found is None:
            raise _Insufficient(f"the likelihood of {observation.name} has no sufficient statistics")
        carried[statement] = [found[0]]
        needed.append(found[1])
    kept = _with_every_level(program, history, table, _distinct(np.concatenate(needed)))
    lengths = {one.shape[0] for name, one in history.dataset.items() if one.shape and name not in history.rows}
    while len(kept) in lengths and len(kept) < length:  # so that no constant can be taken for a column of these rows
        kept = _distinct(np.append(kept, np.setdiff1d(np.arange(len(kept) + 1), kept)[0]))
    if len(kept) == length and not spent:
        return history  # rows say as much as their statistics, and in every digit
    positions = np.zeros(kept[-1] + 1, np.intp)
    positions[kept] = np.arange(len(kept))
    for observation in observations:
        statement = _statement(program, observation)
        carried[statement] = [one.moved(positions) for one in carried[statement]]
    origin = Origin(EARLIER, tabular=True, marks=history.dataset[table[0]].origin.marks)
    columns = {name: history.dataset[name].select(kept).within(origin) for name in table}
    counted = _missing(program, history, graph, counts)
    missing = {**history.missing, **{one.name: counted.get(one.name, 0) for one in outcomes_in(program, table)}}
    rows = {name: Rowwise(history.rows[name].rank, len(kept)) for name in table}
    return history.with_columns(columns, rows)._replace(carried=carried, missing=missing)


def _use_of_rows(program: Program, history: History, graph: Graph, table: list[str]) -> str | None:
    """Statistics stand for rows in a likelihood and nowhere else: this is any other use that the spec has for them."""
    outcomes = {one.name: one for one in outcomes_in(program, table)}
    for quantity in graph.having("parameter"):
        if quantity.shown in outcomes:
            return f"each missing value of {quantity.shown} is an unknown"
    for observation in (one for one in graph.observations if not set(table).isdisjoint(one.columns)):
        if observation.name not in outcomes and has_aliases(table):
            return f"{observation.name} reads them by level"
        if observation.ragged:
            return f"some rows of {observation.name} are used only in part"
    for name in sorted(graph.reduced.intersection(table)):
        shape = history.dataset[name].shape
        if not (history.rows[name].spent and shape[:1] == shape[1:]):  # the rows kept may happen to make a square
            return f"the spec uses the rows of {name} together"
    for name, quantity in graph.quantities.items():
        written = name if name in program.variables else quantity.shown or name  # as `missing x` is not
        if any(axis.rows for axis in quantity.axes) and not set(table).isdisjoint(program.columns_of(written)):
            return f"{name} has a value for each row"
        if isinstance(quantity.law, Jeffreys):
            users = [program.variables[leaf] for leaf in program.leaves if name in program.columns_of(leaf)]
            if sum(len(variable.laws) for variable in users if variable.name not in graph.quantities) > 1:
                return f"the Jeffreys prior of {name} weighs several likelihoods by their rows"
    for reader in outcomes.values():
        sized = any("size" in law.options for _, law in program.variables[reader.name].laws)
        if sized or any(history.rows[name].rank > reader.rank for name in reader.anchors if name in table):
            return f"the shape of {reader.name} is part of the model"
    return None


def _may_have_gaps(program: Program, names: list[str]) -> str | None:
    """An unknown in a later row would need these rows too. Only a file too large for memory gives them up."""
    predictor = next((name for name in names if name in program.parents and program.variables[name].observe), None)
    return predictor and f"a later row may lack {predictor}, which would then be an unknown"


def _with_every_level(program: Program, history: History, table: list[str], kept: Array) -> Array:
    """These rows, and one more for each level that they lack."""
    groups = {reader.anchors for reader in readers(program) if not reader.outcome}
    groups |= {names for others in program.indexes.values() for names in others}
    labelled = program.as_labels.intersection(table)
    groups |= {(name,) for name in labelled if history.dataset[name].texts and not history.dataset[name].numeric}
    for names in sorted(groups):
        if set(names) <= set(table):
            labels = [history.dataset[name].labels() for name in names]
            shown = np.count_nonzero(_distinct(labels[0].codes[kept].ravel()) >= 0)
            if len(labels) == 1 and shown == len(labels[0].levels):
                continue
            codes, rows = cells_of([one.codes + 1 for one in labels])
            assert codes is not None
            rows[codes[kept]] = -1
            kept = _distinct(np.concatenate([kept, rows[rows >= 0]]))
    return kept


def _distinct(positions: Array) -> Array:
    return tally(positions)[1]


def _verified(program: Program, shorter: History, before: Graph, partial: bool) -> Graph:
    """The graph of the rows that are left, which must show the same unknowns, priors and terms as all of them did."""
    try:
        graph = elaborated(program, shorter, partial)
        entered(program, shorter, graph)
    except BayesError:
        raise _Insufficient("the model is not the same for some of them as for all") from None
    for (old, old_law), (new, new_law) in zip(_priors(before), _priors(graph), strict=True):
        derived = isinstance(old.law, Jeffreys) and old_law.log_density(old.node) is not new_law.log_density(new.node)
        if derived or old.node is not new.node:
            raise _Insufficient(f"the prior of {old.name} depends on them")
    return graph


def _priors(graph: Graph) -> list[tuple[Quantity, Law]]:
    parameters = graph.having("parameter")
    return [(quantity, prior_law(quantity, parameters, graph.observations)) for quantity in parameters]


def _statement(program: Program, observation: Observation) -> str:
    spans = [statement.span for statement, _ in program.variables[observation.name].laws]
    key = f"{observation.name} #{spans.index(observation.span) + 1}"
    if observation.seen is None:
        return key
    cells = "".join("1" if shown else "0" for shown in observation.seen)
    return f"{key}, cells {cells} as {observation.value.shape[-1]}"


def _spent(program: Program, history: History, outcome: str) -> int:
    return max((history.rows[name].spent for name in program.columns_of(outcome) if name in history.rows), default=0)


def _missing(program: Program, history: History, graph: Graph, counts: Array | None = None) -> dict[str, int]:
    """For each outcome, the rows of all batches that were left out."""
    found = dict(history.missing)
    for name, rows in graph.missing.items():
        spent = _spent(program, history, name)
        rows = rows[rows >= spent] - spent
        found[name] = found.get(name, 0) + int(len(rows) if counts is None or not spent else counts[rows].sum())
    return {name: max(count, 0) for name, count in found.items()}


def _reduces_a_lookup(program: Program, history: History, tree: syntax.Tree) -> bool:
    """As `mean(u)` does, which reads the table of u and not the rows that were joined to it."""
    if not history.lookups:
        return False
    from bayesc.model.spec.renaming import on_own_table

    return on_own_table(program, history.dataset, history.lookups, tree) is not None


def _read_by_row(program: Program, names: Sequence[str]) -> set[str]:
    """The data behind these names, short of what is random or has one value for each group."""
    found = program.behind(names, lambda variable: not (variable.random or variable.first.groups))
    sources = [reader.anchors for reader in readers(program) if reader.outcome and reader.name in found]
    return set(found).union(*sources)
