"""The Gaussian approximation of a latent field, as a sparse precision and a gradient for any hyperparameters.

Each predictor's function gives way to a parabola in each row, which is fitted elsewhere. Every entry of the precision
is then a sum of `cells`: a number that the parabolas fix, times one of the few `coefficients` that the hyperparameters
fix. So a change of the hyperparameters costs no pass over the rows.
"""

from typing import NamedTuple

import numpy as np

from bayesc.expr import Array, Node, ops
from bayesc.expr.sparse import SparseAffine
from bayesc.plan.parameters.latent_field import LatentField

_MOST_PRODUCTS = 3e7  # of two entries in one row; they take about 60 bytes each while they are sorted
_MOST_COEFFICIENTS = 50  # for each element and row: more come of a dense matrix of unknowns, as in a process


class Parabolas(NamedTuple):
    """For all the predictors' rows, end to end: a log density of (slope + drift' shift) x - curvature x^2 / 2."""

    curvature: Array
    slope: Array
    drift: Array  # a row for each frozen hyperparameter, whose `shift` is its distance from `anchor`
    anchor: Array


class _Products(NamedTuple):
    """Terms of the precision. A column one past the last marks a term of minus the gradient at 0."""

    rows: Array
    columns: Array
    factors: Array  # (3, terms): places among the values of the hyperparameters' nodes
    values: Array
    settings: Array  # the place of a further factor among those of the parabolas


class FieldPrecision:
    """Raises MemoryError if the rows of the density are too wide for a sparse precision to pay."""

    def __init__(self, field: LatentField) -> None:
        self.field, self.size = field, sum(change.unknown.size for change in field.latents)
        self._nodes: dict[Node, int] = {ops.ONE: 0}  # where the elements of each start
        self._count, self._products = 1, 0.0
        self.row_count = sum(predictor.symbol.size for predictor in field.predictors)
        frozen = [change.unknown for change in field.hyperparameters if change.unknown.attr in field.frozen]
        is_frozen = [change.unknown in frozen for change in field.hyperparameters]
        self.frozen = np.flatnonzero(np.repeat(is_frozen, [change.unknown.size for change in field.hyperparameters]))
        shifts = [self._place(unknown) + k for unknown in frozen for k in range(unknown.size)]
        parts = [self._square(form, *self._factored(weight)) for weight, form in field.squares]
        parts += [self._line(form, *self._factored(weight)) for weight, form in field.linear]
        first = 1
        for predictor in field.predictors:
            count, form = predictor.symbol.size, predictor.form
            none, ones, settings = np.zeros(count, np.intp), np.ones(count), first + np.arange(count)
            parts.append(self._square(form, none, ones, settings))
            for k, place in enumerate([0, *shifts], 1):
                parts.append(self._line(form, none + place, ones, settings + k * self.row_count))
            first += count
        rows, columns, factors, self._values, self._settings = (np.concatenate(x, -1) for x in zip(*parts, strict=True))
        pairs, pair = numbered(factors[1] * self._count + factors[2])
        triples, coefficient = numbered(pair * self._count + factors[0])
        if len(triples) > _MOST_COEFFICIENTS * (self.size + self.row_count):
            raise MemoryError
        factors = np.stack([triples % self._count, *np.divmod(pairs[triples // self._count], self._count)])
        self.factors = np.column_stack([factors, [0, 0, 0]])
        self.coefficient_count = len(triples) + 1  # the last is always 1
        cells, self._cell = numbered((rows * (self.size + 1) + columns) * len(triples) + coefficient)
        entries, self.coefficient = np.divmod(cells, len(triples))
        self.rows, self.columns = np.divmod(entries, self.size + 1)
        self.nodes = list(self._nodes)  # each coefficient is the product of three of their elements, its `factors`

    def cells(self, parabolas: Parabolas) -> Array:
        """The number in each cell."""
        curvature, slope, drift, anchor = parabolas
        settings = np.concatenate([[1], curvature, slope - anchor @ drift, drift.ravel()])
        return np.bincount(self._cell, self._values * settings[self._settings], len(self.rows))

    def values_of(self, hyperparameters: Array) -> dict[str, Array]:
        """Points in rows, as the values that a `Program` takes."""
        return self.field.scale._replace(changes=tuple(self.field.hyperparameters)).split(hyperparameters.T)

    def _place(self, node: Node) -> int:
        if node not in self._nodes:
            self._nodes[node] = self._count
            self._count += node.size
        return self._nodes[node]

    def _factored(self, node: Node) -> tuple[Array, Array]:
        """Each element as a place among the values of the hyperparameters' nodes, and a number."""
        factors = ops.factors_of(ops.core(node))
        varying, fixed = (ops.mul(*(x for x in factors if x.settled == settled)) for settled in (False, True))
        varying = ops.core(varying)
        places = self._place(varying) + ops.positions(varying.shape)
        return np.broadcast_to(places, node.shape).ravel(), np.broadcast_to(fixed.value, node.shape).ravel()

    def _entries(self, form: SparseAffine, with_offset: bool) -> list[Array]:
        """Rows, columns, places and numbers. The offset is one more column."""
        found = [(term.rows, term.columns, *self._factored(term.scale * term.values)) for term in form.terms]
        count = form.offset.size
        for term in ops.terms_of(ops.core(form.offset)) if with_offset else ():
            places, numbers = self._factored(ops.broadcast(term, (count,)))
            rows = np.flatnonzero(numbers)
            found.append((rows, np.full(len(rows), self.size), places[rows], numbers[rows]))
        empty = (*[np.zeros(0, np.intp)] * 3, np.zeros(0))
        return [np.concatenate(x) for x in zip(empty, *found, strict=True)]

    def _line(self, form: SparseAffine, places: Array, weights: Array, settings: Array | None = None) -> _Products:
        rows, columns, own, values = self._entries(form, with_offset=False)
        factors = np.stack([places[rows], own, 0 * own])
        chosen = 0 * rows if settings is None else settings[rows]
        return _Products(columns, np.full(len(rows), self.size), factors, -weights[rows] * values, chosen)

    def _square(self, form: SparseAffine, places: Array, weights: Array, settings: Array | None = None) -> _Products:
        entries = self._entries(form, with_offset=True)
        order = np.argsort(entries[0] * (self.size + 1) + entries[1], kind="stable")
        rows, columns, own, values = (x[order] for x in entries)
        # Each entry of the field is paired with itself and with those after it in its row.
        partners = (np.cumsum(np.bincount(rows))[rows] - np.arange(len(rows))) * (columns < self.size)
        self._products += partners.sum()
        if self._products > _MOST_PRODUCTS:
            raise MemoryError
        first, second = pairs_within(partners)
        row, left, right = rows[first], columns[first], columns[second]
        products = weights[row] * values[first] * values[second] * (1 + ((left == right) & (first != second)))
        chosen = 0 * row if settings is None else settings[row]
        return _Products(left, right, np.stack([places[row], own[first], own[second]]), products, chosen)


def pairs_within(partners: Array) -> tuple[Array, Array]:
    """Each position with so many `partners`: itself, and those that follow it."""
    first = np.repeat(np.arange(len(partners)), partners)
    return first, np.arange(len(first)) - (np.cumsum(partners) - partners)[first] + first


def numbered(keys: Array) -> tuple[Array, Array]:
    """The distinct keys in order, and the place of each key among them. Small keys need no sorting."""
    if not len(keys) or keys.max() > 8 * len(keys):
        return np.unique(keys, return_inverse=True)
    present = np.bincount(keys) > 0
    return np.flatnonzero(present), (np.cumsum(present) - 1)[keys]
