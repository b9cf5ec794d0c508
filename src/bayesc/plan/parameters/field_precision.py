"""The Gaussian approximation of a latent field, as a sparse precision and a gradient for any hyperparameters.

Each predictor's function gives way to a parabola in each row, which is fitted elsewhere. Every entry of the precision
is then a sum of `cells`: a number that the parabolas fix, times one of the few `coefficients` that the hyperparameters
fix. So a change of the hyperparameters costs no pass over the rows.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesc.expr import Array, Node, ops
from bayesc.expr.sparse import SparseAffine
from bayesc.numerics.grouping import runs_of, tally
from bayesc.plan.gaussian.parameters import Parameters
from bayesc.plan.parameters.coloured import Coloured
from bayesc.plan.parameters.latent_field import LatentField

_MOST_PRODUCTS = 3e7  # of two entries in one row; each is kept in 12 bytes
_AT_ONCE = 1 << 17  # entries of rows, whose products take some 50 MB while they are sorted
_MOST_COEFFICIENTS = 50  # for each element and row: more come of a dense matrix of unknowns


class Parabolas(NamedTuple):
    """For all the predictors' rows, end to end: a log density of (slope + drift' shift) x - curvature x^2 / 2."""

    curvature: Array
    slope: Array
    drift: Array  # a row for each frozen hyperparameter, whose `shift` is its distance from `anchor`
    anchor: Array


class _Places(NamedTuple):
    """Of terms of the precision. A column one past the last marks a term of minus the gradient at 0."""

    rows: Array
    columns: Array
    factors: Array  # (3, terms): places among the values of the hyperparameters' nodes


class _Products(NamedTuple):
    """Terms whose places are distinct. Their numbers are a matrix times the settings: 1, and the parabolas."""

    places: _Places
    matrix: sparse.csr_array


class FieldPrecision:
    """Raises MemoryError if the rows of the density are too wide for a sparse precision to pay."""

    def __init__(self, field: LatentField) -> None:
        self.field, self.size = field, sum(change.unknown.size for change in field.latents)
        self._parameters, self._products = Parameters(), 0.0
        self.row_count = sum(predictor.symbol.size for predictor in field.predictors)
        frozen = [change.unknown for change in field.hyperparameters if change.unknown.attr in field.frozen]
        is_frozen = [change.unknown in frozen for change in field.hyperparameters]
        self.frozen = np.flatnonzero(np.repeat(is_frozen, [change.unknown.size for change in field.hyperparameters]))
        shifts = [self._parameters.start_of(unknown) + k for unknown in frozen for k in range(unknown.size)]
        self._setting_count = 1 + (2 + len(shifts)) * self.row_count
        parts = [part for weight, form in field.squares for part in self._square(form, *self._factored(weight))]
        parts += [part for weight, form in field.linear for part in self._line(form, *self._factored(weight))]
        first = 1
        for predictor in field.predictors:
            count, form = predictor.symbol.size, predictor.form
            none, ones, settings = np.zeros(count, np.intp), np.ones(count), first + np.arange(count)
            parts += self._square(form, none, ones, settings)
            for k, place in enumerate([0, *shifts], 1):
                parts += self._line(form, none + place, ones, settings + k * self.row_count)
            first += count
        parts += [self._tie(process) for process in field.processes]
        self._matrices = [part.matrix for part in parts]
        places = _Places(*(np.concatenate(x, -1) for x in zip(*(part.places for part in parts), strict=True)))
        self.rows, self.columns, self.coefficient, factors, self._cell = self._distinct(places)
        in_ties = sum(process.factor.values.size for process in field.processes)
        if factors.shape[1] - in_ties > _MOST_COEFFICIENTS * (self.size + self.row_count):
            raise MemoryError
        self.factors = np.column_stack([factors, [0, 0, 0]])
        self.coefficient_count = self.factors.shape[1]  # the last is always 1
        self.nodes = list(self._parameters.starts)  # each coefficient is the product of three of their elements

    def cells(self, parabolas: Parabolas) -> Array:
        """The number in each cell."""
        curvature, slope, drift, anchor = parabolas
        settings = np.concatenate([[1], curvature, slope - anchor @ drift, drift.ravel()])
        return np.bincount(self._cell, np.concatenate([x @ settings for x in self._matrices]), len(self.rows))

    def elements(self, nodes: Collection[Node]) -> Array:
        """Where those of some of the part's unknowns stand in the field."""
        latents = self.field.latents
        return np.flatnonzero(np.repeat([x.free.node in nodes for x in latents], [x.unknown.size for x in latents]))

    def _distinct(self, places: _Places) -> tuple[Array, ...]:
        """The row, column and coefficient of each cell; the factors of each coefficient; and each term's cell."""
        (rows, columns, factors), count = places, self._parameters.size
        pair, pairs = tally(factors[1] * count + factors[2])
        coefficient, triples = tally(pair * count + factors[0])
        factors = np.stack([triples % count, *np.divmod(pairs[triples // count], count)])
        cell, cells = tally((rows * (self.size + 1) + columns) * len(triples) + coefficient)
        entries, coefficient = np.divmod(cells, max(len(triples), 1))
        return *np.divmod(entries, self.size + 1), coefficient, factors, cell

    def _merged(self, places: _Places, values: Array, settings: Array) -> _Products:
        rows, columns, coefficient, factors, cell = self._distinct(places)
        indices = cell.astype(np.int32), settings.astype(np.int32)
        matrix = sparse.csr_array((values, indices), (len(rows), self._setting_count))
        return _Products(_Places(rows, columns, factors[:, coefficient]), matrix)

    def values_of(self, hyperparameters: Array) -> dict[str, Array]:
        """Points in rows, as the values that a `Program` takes."""
        return self.field.scale._replace(changes=tuple(self.field.hyperparameters)).split(hyperparameters.T)

    def _factored(self, node: Node) -> tuple[Array, Array]:
        """Each element as a place among the values of the hyperparameters' nodes, and a number."""
        numbers, places = self._parameters.scaled(node, node.shape)
        return places.astype(np.intp), numbers

    def _entries(self, form: SparseAffine, with_offset: bool) -> Iterator[list[Array]]:
        """Rows, columns, places and numbers, in order, for some rows at a time. The offset is one more column."""
        found = [(term.rows, term.columns, *self._factored(term.scale * term.values)) for term in form.terms]
        count = form.offset.size
        for term in ops.terms_of(ops.core(form.offset)) if with_offset else ():
            places, numbers = self._factored(ops.broadcast(term, (count,)))
            rows = np.flatnonzero(numbers)
            found.append((rows, np.full(len(rows), self.size), places[rows], numbers[rows]))
        step = max(1, _AT_ONCE * count // max(1, sum(len(term[0]) for term in found)))
        empty = (*[np.zeros(0, np.intp)] * 3, np.zeros(0))
        for start in range(0, count, step):
            chosen = [np.flatnonzero((term[0] >= start) & (term[0] < start + step)) for term in found]
            some = ([x[own] for x in term] for term, own in zip(found, chosen, strict=True))
            entries = [np.concatenate(x) for x in zip(empty, *some, strict=True)]
            order = np.argsort(entries[0] * (self.size + 1) + entries[1], kind="stable")
            yield [x[order] for x in entries]

    def _tie(self, process: Coloured) -> _Products:
        """The terms of multipliers' (values - factor @ normals)."""
        values, multipliers, normals = (
            self.elements([x]) for x in (process.values, process.multipliers, process.normals)
        )
        places, numbers = self._factored(process.factor.values)
        rows, columns = (
            np.append(values, normals[process.factor.columns]),
            np.append(multipliers, multipliers[process.factor.rows]),
        )
        places, numbers = np.append(0 * values, places), np.append(np.ones(len(values)), -numbers)
        return self._merged(_Places(rows, columns, np.stack([places, 0 * rows, 0 * rows])), numbers, 0 * rows)

    def _line(
        self, form: SparseAffine, places: Array, weights: Array, settings: Array | None = None
    ) -> Iterator[_Products]:
        for rows, columns, own, values in self._entries(form, with_offset=False):
            terms = _Places(columns, np.full(len(rows), self.size), np.stack([places[rows], own, 0 * own]))
            yield self._merged(terms, -weights[rows] * values, 0 * rows if settings is None else settings[rows])

    def _square(
        self, form: SparseAffine, places: Array, weights: Array, settings: Array | None = None
    ) -> Iterator[_Products]:
        for rows, columns, own, values in self._entries(form, with_offset=True):
            # Each entry of the field is paired with itself and with those after it in its row.
            partners = (np.cumsum(np.bincount(rows))[rows] - np.arange(len(rows))) * (columns < self.size)
            self._products += partners.sum()
            if self._products > _MOST_PRODUCTS:
                raise MemoryError
            first, later = runs_of(partners)
            second = first + later
            row, left, right = rows[first], columns[first], columns[second]
            products = weights[row] * values[first] * values[second] * (1 + ((left == right) & (first != second)))
            terms = _Places(left, right, np.stack([places[row], own[first], own[second]]))
            yield self._merged(terms, products, 0 * row if settings is None else settings[row])
