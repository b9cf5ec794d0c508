"""Updates a long series at a cost that does not grow with it, where the series is all that is unknown.

The new steps are fitted with a few before them, whose prior is the filtered state. The planner thus does one step of
the Kalman filter or of the forward algorithm. The batches wait in a list until something needs the whole fit, and one
that is not plainly in order takes the usual road, to be judged there.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesc.data import Dataset
from bayesc.engines.result import Options
from bayesc.errors import BayesError
from bayesc.fit.compiled import Compiled
from bayesc.fit.fitted import Fitted
from bayesc.fit.periods import during, times_of
from bayesc.fit.stages import fit_graph
from bayesc.marginals import Marginal
from bayesc.model.graph import Chronology, Graph
from bayesc.updating.batches import checked_batch
from bayesc.updating.carrying import ChainState, GaussianState, has_steps
from bayesc.updating.condensing import elaborated
from bayesc.updating.history import History, Rowwise
from bayesc.updating.joining import join
from bayesc.updating.locality import is_local
from bayesc.updating.updatable import Updatable, Waiting, in_order

FEWEST_STEPS = 500  # fewer are fitted again as quickly
_SPARE_STEPS = 32  # before those that lags read, so that a gap does not make the few steps look sparse
_MOST_ROWS = 10_000  # of a batch


@dataclass(frozen=True, eq=False)
class Filter:
    """A posterior some batches after `base`. It knows its last steps and evidence, and is fitted only if need be."""

    model: Compiled
    options: Options
    log_evidence: float | None
    state: GaussianState | ChainState
    recent: History  # the rows of the last few steps
    last: int
    last_label: str
    base: History
    waiting: Waiting = None
    latest: Fitted | None = None  # of the last batch's steps, given all the data

    @cached_property
    def history(self) -> History:
        batches = in_order(self.waiting)
        whole = join(self.model.program, [self.base, *batches])
        return whole._replace(updates=self.base.updates + len(batches)).aged()

    def marginal(self, name: object) -> Marginal | None:
        """Of an unknown that has no steps, or of a series at its last step. Any other needs the whole fit."""
        for one in self.latest.graph.having("parameter") if self.latest else ():
            stepped, shown = has_steps(one), one.shown or one.name
            if name in ((f"{shown}[last]", f"{shown}[{self.last_label}]") if stepped else (shown,)):
                assert self.latest
                return self.latest.marginal_at(one, one.node.size - 1) if stepped else self.latest[one.name]
        return None

    def after(self, data: Any) -> Filter | None:
        """None unless the data are a small table in memory, of steps after the last."""
        try:
            return self._after(data) if _is_small_table(data) else None
        except BayesError:
            return None

    def _after(self, data: Any) -> Filter | None:
        program, recent = self.model.program, self.recent
        dataset = self.model.bind(data, readings=recent.readings)
        checked_batch(program, recent, dataset, None)
        batch = recent.batch(program, Dataset({name: column.copied() for name, column in dataset.items()}))
        if batch.rows.keys() != recent.rows.keys() or max(map(batch.length, batch.rows)) > _MOST_ROWS:
            return None
        window = join(program, [recent, batch])
        graph = elaborated(program, window)
        if window.rows.keys() != recent.rows.keys() or not (order := _order_of(graph, window)):
            return None
        times, count = next(iter(order.times.values())), recent.length(order.column)
        if times[count:].min() <= self.last or order.labels(np.array([self.last])) != [self.last_label]:
            return None
        later = during(graph.without_reports(), order.times, self.last + 1)
        if not (found := self.state.as_prior(later, int(times.max()) - self.last)):
            return None
        fit = fit_graph(found[0], replace(self.options, method="exact"))
        if not (state := type(self.state).of(fit, order.reaches)):
            return None
        evidence = None if self.log_evidence is None else self.log_evidence + fit.exact_evidence + found[1]
        base, waiting = (self.history, None) if "history" in vars(self) else (self.base, self.waiting)
        latest = Fitted(self.model, window.dataset, self.options, fit)
        ending = _ending(window, order)
        return Filter(self.model, self.options, evidence, state, *ending, base, (batch.aged(), waiting), latest)


def begin(posterior: Updatable) -> Filter | None:
    """At the last step of a fit, if its model allows this road."""
    graph, history, program = posterior.graph, posterior.history, posterior.model.program
    if posterior.results or graph.symbolic or posterior.options.method not in ("auto", "exact") or history.lookups:
        return None
    if not graph.having("parameter") or not (order := _order_of(graph, history)):
        return None
    times = next(iter(order.times.values()))
    if np.ptp(times) < FEWEST_STEPS + max(order.reaches.values(), default=0):
        return None
    # The levels of a column of labels would have other positions in a few of its rows.
    if any(name != order.column and not history.dataset[name].numeric for name in history.rows):
        return None
    if not is_local(program, order.column, history.rows, order.times):
        return None
    if not (state := GaussianState.of(posterior.fit, order.reaches) or ChainState.of(posterior.fit, order.reaches)):
        return None
    ending = _ending(history, order)
    return Filter(posterior.model, posterior.options, posterior.log_evidence, state, *ending, history.aged())


def _order_of(graph: Graph, history: History) -> Chronology | None:
    """If the rows are of one table with one time column, and no gap in them is an unknown."""
    order = graph.chronology() if graph.chronology else None
    if not (order and order.times and order.column in history.rows):
        return None
    times = next(iter(order.times.values()))
    if any(history.length(name) != len(times) or rowwise != Rowwise(0) for name, rowwise in history.rows.items()):
        return None
    if any(own is not times for own in order.times.values()):
        return None
    if any(times_of(one, order.times) is None for one in graph.observations):
        return None
    for one in graph.having("parameter"):
        if (one.shown or one.name) in order.times or any(axis.rows for axis in one.axes):
            return None
    return order


def _ending(history: History, order: Chronology) -> tuple[History, int, str]:
    """The rows of the last few steps, and the last of these."""
    times = next(iter(order.times.values()))
    last = int(times.max())
    early = times[times <= last - max(order.reaches.values(), default=0) - _SPARE_STEPS]
    rows = np.flatnonzero(times >= (early.max() if len(early) else times.min()))
    recent = history.with_columns({name: history.dataset[name].select(rows) for name in history.rows}).aged()
    return recent, last, order.labels(np.array([last]))[0]


def _is_small_table(data: Any) -> bool:
    """A file or a stream might be too large to read whole, or impossible to read twice."""
    if type(data) is list:
        return all(type(row) is dict for row in data)
    shape = getattr(data, "shape", None)
    known = isinstance(shape, tuple) and all(type(length) is int for length in shape)
    return type(data) is dict or (known and math.prod(shape[:1]) <= _MOST_ROWS)  # type: ignore[index]
