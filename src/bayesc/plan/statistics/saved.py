"""Statistics that outlive their rows: made from one batch, merged with the next, and entered in a later fit.

The first rows of a table may be spent: they count for nothing themselves, and are there because statistics name them,
or because they hold a level or a bound.
"""

from collections.abc import Iterable, Mapping, Set
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesc.conjugacy.separate import split
from bayesc.errors import DataError
from bayesc.expr import Array, Node, ops, precise_value, push_takes, substitute, walk
from bayesc.expr.solve import function_domains
from bayesc.families import Law
from bayesc.model.graph import Observation, Quantity
from bayesc.model.rows import select_rows
from bayesc.plan.constraints import can_fail
from bayesc.plan.part import Free
from bayesc.plan.problem import Problem
from bayesc.plan.row_density import row_density
from bayesc.plan.statistics import reduce as statistics
from bayesc.plan.statistics.keys import feature_order, matching_key
from bayesc.plan.statistics.layout import Layout, Squared, Summed, gathers, layout
from bayesc.plan.statistics.reduce import Statistic, Statistics


class Carried(NamedTuple):
    """What some rows of one statement add to the log density. Here a statistic's rows are those of the table."""

    count: int  # type: ignore[assignment]
    constant: float
    terms: dict[str, Statistic]
    scalars: tuple[str, ...] = ()  # data that were one number for all these rows, and may since have become a column

    def moved(self, positions: Array) -> "Carried":
        """After each row of the table has gone to a new position."""
        return self._replace(terms={text: one._replace(rows=positions[one.rows]) for text, one in self.terms.items()})


def unreadable(outcome: str, what: str) -> DataError:
    return DataError(
        f"the statistics kept for {outcome} hold {what}, which the model no longer shows",
        fix="keep the constants and the release of bayesc that the state began with, or fit all the data again",
    )


class ObservedRows:
    """The rows of one observation, of which those among the first `spent` of its table are spent."""

    def __init__(
        self, observation: Observation, problem: Problem, quantities: Mapping[str, Quantity], spent: int
    ) -> None:
        self._observation, self._problem, self._quantities = observation, problem, quantities
        self._table_spent = spent
        self._count = observation.value.shape[0]
        self._spent = spent if observation.rows is None else int(np.searchsorted(observation.rows, spent))

    def condensed(self, carried: list[Carried], counts: Array | None = None) -> tuple[Carried, Array] | None:
        """The statistics of every row, and the rows of the table that must stay; None if no statistics suffice.

        `counts` says how often each row of the table occurs, from the first that is not spent.
        """
        bounding = self._bounding()
        fresh = self._between(self._spent, self._count)
        added = self._count - self._spent
        if counts is not None:
            counts = counts[self._in_table(np.arange(self._spent, self._count)) - self._table_spent]
            weight, added = ops.data("count", counts), int(counts.sum())
            fresh = replace(fresh, weight=weight if fresh.weight is None else fresh.weight * weight)
        plan = layout(row_density(fresh), self._problem.ranges) if added else Layout(0, [], [])
        if plan is None or bounding is None:
            return None
        try:
            batches = [(text, part, entry, 0) for text, part, entry in self._entries(carried)]
        except DataError:
            self.entered(carried)
            return None  # they hold only while some data are one number, which those no longer are
        reduced = statistics.reduce(plan)
        batches += [
            (*term, entry, self._spent)
            for term, entry in zip(plan.terms(self._quantities).items(), reduced.entries, strict=True)
        ]
        terms = {}
        for text in dict.fromkeys(batch[0] for batch in batches):
            own = [batch[1:] for batch in batches if batch[0] == text]
            rows = np.concatenate([entry.rows + start for _, entry, start in own])
            if len(rows):
                merged = statistics.merge([(part, entry) for part, entry, _ in own])
                terms[text] = merged._replace(rows=self._in_table(rows[merged.rows]))
        constant = precise_value(reduced.constant) + sum(one.constant for one in carried)
        if not all(np.isfinite(one.values).all() for one in terms.values()) or not np.isfinite(constant):
            return None
        needed = np.concatenate([self._in_table(bounding), *(one.rows for one in terms.values())])
        shaped = {leaf.attr for leaf in _data_in(self._observation) if leaf.shape}
        scalars = tuple(name for name in self._observation.columns if name not in shaped)
        return Carried(added + sum(one.count for one in carried), constant, terms, scalars), needed

    def entered(self, carried: list[Carried]) -> Observation:
        """The observation, with the statistics in the place of its spent rows."""
        try:
            entries = self._entries(carried)
        except DataError:
            entries = self._entries(carried, {name for one in carried for name in one.scalars})
        constant = ops.number(sum(one.constant for one in carried))
        plan = Layout(self._spent, [], [part for _, part, _ in entries])
        nodes = statistics.densities(plan, Statistics(constant, [entry for _, _, entry in entries]))
        if self._spent < self._count:
            nodes.append(row_density(self._between(self._spent, self._count)))
        count = sum(one.count for one in carried) + self._count - self._spent
        return replace(self._observation, densities=tuple(nodes), count=count)

    def _entries(
        self, carried: list[Carried], scalars: Set[str] = frozenset()
    ) -> list[tuple[str, Summed | Squared, Statistic]]:
        """Each carried statistic, with its part in the layout of the spent rows and its positions among those."""
        stored = [pair for one in carried for pair in one.terms.items()]
        spent = stored and self._spent and _with_scalars(self._between(0, self._spent), scalars)
        plan = spent and layout(row_density(spent), self._problem.ranges)
        parts, found = plan.terms(self._quantities) if plan else {}, []
        positions = np.full(self._table_spent + 1, -1)
        positions[self._in_table(np.arange(self._spent))] = np.arange(self._spent)
        for saved, entry in stored:
            text = matching_key(saved, list(parts))
            rows = positions[np.clip(entry.rows, -1, self._table_spent)]
            if text is None or (rows < 0).any() or not statistics.fits(part := parts[text], entry):
                raise unreadable(self._observation.name, f"the term {saved}")
            if text != saved and isinstance(part, Squared):
                entry = statistics.reordered(part, entry, feature_order(saved, text))
            found.append((text, part, entry._replace(rows=rows)))
        return found

    def _in_table(self, rows: Array) -> Array:
        return rows if self._observation.rows is None else self._observation.rows[rows]

    def _between(self, start: int, stop: int) -> Observation:
        whole, cuts = self._observation, dict[Node, Node]()
        if stop - start == self._count:
            return whole
        depth = len(whole.outer_shape)

        def cut(node: Node, rank: int) -> Node:
            by_row = node.ndim == depth + rank and node.shape[0] == self._count
            return select_rows(node, range(start, stop), cuts) if by_row else node

        return whole.mapped(cut)

    def _bounding(self) -> Array | None:
        """Rows that confine the unknowns as much as all of them do; None if that may take every row."""
        law, value, weight = self._observation.law, self._observation.value, self._observation.weight
        found = [np.zeros(0, np.intp)]
        for slack in dict.fromkeys([*law.constraints(value), *function_domains(law.nodes())]):
            if slack.shape[:1] == (self._count,) and can_fail(slack, self._problem):
                rows = _tightest(push_takes(slack), weight)
                if rows is None:
                    return None
                found.append(rows)
        if weight is not None:  # a bound that is the same for every row holds only if some row has weight
            found.append(np.argmax(np.broadcast_to(weight.value, value.shape[:1]), keepdims=True))
        return np.concatenate([*found, [0]])


def declared(priors: Iterable[tuple[Quantity, Law]]) -> Problem:
    """The unknowns with the ranges that their priors alone give them, which no batch of rows can change."""
    problem = Problem()
    for quantity, law in priors:
        problem.declare(Free(quantity.node, law.domain, *law.bounds(), law))
    return problem


def _data_in(observation: Observation) -> list[Node]:
    return [node for node in walk([observation.value, *observation.law.nodes()]) if node.op == "data" and node.settled]


def _with_scalars(observation: Observation, names: Set[str]) -> Observation:
    """With each of these columns as the one number that it holds throughout."""
    if not names:
        return observation
    columns = [leaf for leaf in _data_in(observation) if leaf.attr in names and leaf.ndim == 1]
    numbers = {leaf: ops.data(leaf.attr, leaf.value[0]) for leaf in columns if (leaf.value == leaf.value[0]).all()}
    for node in walk(observation.law.nodes()):
        if node.op == "take" and node.args[1] in numbers:
            numbers[node] = ops.take(node.args[0], ops.number(int(node.args[1].value[0])))
    return replace(observation, law=observation.law.map_ranked(lambda node, rank: substitute(node, numbers)))


def _tightest(slack: Node, weight: Node | None) -> Array | None:
    """For offset + slope * function >= 0: in each cell and for each sign of the slope, the row that allows least."""
    pieces = split(slack, slack.unknowns)
    moving = [piece for piece in pieces if piece.function is not ops.ONE]
    indices = [gathers(piece.function, 1) for piece in moving]
    if slack.ndim > 1 or None in indices or (len(moving) > 1 and any(piece.coefficient.shape for piece in moving)):
        return None
    offset = ops.add(*(piece.coefficient for piece in pieces if piece.function is ops.ONE))
    slope = np.broadcast_to(moving[0].coefficient.value, slack.shape)
    with np.errstate(all="ignore"):
        room = np.nan_to_num(offset.value / np.abs(slope), nan=np.inf, posinf=np.inf, neginf=-np.inf)
    if weight is not None:
        room = np.where(weight.value > 0, room, np.inf)
    codes, rows = statistics.cells_of([slope > 0, *(index.value for own in indices for index in own or ())])
    assert codes is not None
    least = np.full(len(rows), np.inf)
    np.minimum.at(least, codes, room)
    tightest = np.flatnonzero(room == least[codes])[::-1]
    rows[codes[tightest]] = tightest
    return rows[rows >= 0]
