"""Reduces rows to the statistics of a layout, and turns those back into a log density.

Each statistic names a row that stands for its cell, so a few rows and their statistics stand for all the rows.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bayesc.conjugacy.separate import Piece
from bayesc.data.labels import tally
from bayesc.expr import Array, Node, ops, substitute
from bayesc.model.rows import select_rows
from bayesc.plan.layout import Layout, Squared, Summed, layout
from bayesc.plan.squares import Table, compress

__all__ = ["Statistic", "Statistics", "cells_of", "densities", "fits", "layout", "merge", "reduce", "rows_between"]

_BLOCK = 1 << 17  # rows at a time: they stay in the processor's cache, and memory does not grow with the rows


class Statistic(NamedTuple):
    rows: Array  # for each entry, a row that gathers what it does
    values: Array  # the sum of a coefficient; or, for a square, rows of coefficients of its residual
    weights: Array | None = None  # of a square's rows


class Statistics(NamedTuple):
    constant: Node  # the part of the log density that holds no unknown
    entries: list[Statistic]  # one for each part of the layout


class Cells(NamedTuple):
    codes: Array | None  # of each row; None if there is one cell
    rows: Array  # a row of each cell, or -1 if it has none


def reduce(plan: Layout) -> Statistics:
    cells = {indices: cells_of([index.value for index in indices]) for indices in {p.indices for p in plan.parts}}
    entries = [(_sum if isinstance(part, Summed) else _triangulate)(part, cells[part.indices]) for part in plan.parts]
    return Statistics(ops.add(*map(_constant, plan.constant)), entries)


def merge(batches: Sequence[tuple[Summed | Squared, Statistic]]) -> Statistic:
    """One statistic for several batches of the same term. Its rows count through their entries, one after another."""
    part = batches[0][0]
    keys = zip(*([index.value[entry.rows] for index in own.indices] for own, entry in batches), strict=True)
    cells = cells_of([np.concatenate(key) for key in keys])
    values = np.concatenate([entry.values for _, entry in batches])
    if isinstance(part, Squared):
        weights = np.concatenate([np.asarray(entry.weights) for _, entry in batches])
        return _entry(_compress(part, weights, cells.codes, len(cells.rows), list(values.T)), cells)
    totals = _totals(values, cells.codes, len(cells.rows))
    return Statistic(cells.rows[cells.rows >= 0], totals[cells.rows >= 0])


def densities(plan: Layout, statistics: Statistics) -> list[Node]:
    """Nodes whose elements add up to the log density of all the rows."""
    nodes = [statistics.constant]
    for part, entry in zip(plan.parts, statistics.entries, strict=True):
        at_rows = {index: ops.data(repr(index), index.value[entry.rows]) for index in part.indices}
        if isinstance(part, Squared):
            nodes.append(_square_density(part, entry, at_rows))
        else:
            total = ops.data(f"sum({part.piece.coefficient!r})", entry.values if at_rows else entry.values.sum(axis=0))
            nodes.append(ops.weigh(total, substitute(part.piece.function, at_rows)))
    return nodes


def fits(part: Summed | Squared, entry: Statistic) -> bool:
    """Whether a statistic from elsewhere has the shape that the part gives its own."""
    inner = part.piece.shape[1:] if isinstance(part, Summed) else (sum(_widths(part)),)
    return entry.values.shape == (len(entry.rows), *inner) and (entry.weights is None) == isinstance(part, Summed)


def cells_of(keys: Sequence[Array]) -> Cells:
    """The distinct combinations of positions, where each key has one or several for each row."""
    if not keys:
        return Cells(None, np.zeros(1, np.intp))
    codes, *others = (column.astype(np.intp, copy=False) for key in keys for column in _columns(key))
    for other in others:
        codes = tally(codes * (other.max(initial=0) + 1) + other)[0]
    rows = np.full(codes.max(initial=-1) + 1, -1)
    for start in range(0, len(codes), step := max(_BLOCK, len(rows))):
        block = codes[start : start + step]
        fresh = np.flatnonzero(rows[block] < 0)[::-1]  # backwards, so that a cell's first row is written last
        rows[block[fresh]] = start + fresh
        if rows.min() >= 0:
            break
    return Cells(codes, rows)


def rows_between(node: Node, start: int, stop: int, cuts: dict[Node, Node]) -> Node:
    """`node[start:stop]`, made of views of its data. Calls that share `cuts` share those views."""

    def cut(leaf: Node) -> Node:
        if leaf not in cuts:
            name = leaf.attr if leaf.op == "data" else ""
            cuts[leaf] = ops.data(name, leaf.value[start:stop]) if leaf.settled else ops.subscript(leaf, rows)
        return cuts[leaf]

    rows = range(start, stop)
    return select_rows(node, rows, cut)  # type: ignore[arg-type]


def _blocks(nodes: Sequence[Node], count: int, cells: Cells) -> Iterator[tuple[list[Array], Array | None]]:
    """The values of nodes that have `count` rows each, with the cell of each row, some rows at a time."""
    step = max(_BLOCK, 4 * len(cells.rows))
    for start in range(0, max(count, 1), step):
        stop, cuts = min(start + step, count), dict[Node, Node]()
        pieces = nodes if count <= step else [rows_between(node, start, stop, cuts) for node in nodes]
        yield [piece.value for piece in pieces], None if cells.codes is None else cells.codes[start:stop]


def _columns(values: Array) -> Array:
    return values.reshape(len(values), values[:1].size).T


def _totals(values: Array, codes: Array | None, count: int) -> Array:
    if codes is None:
        return values.sum(axis=0, keepdims=True, dtype=float)
    totals = np.array([np.bincount(codes, column, count) for column in _columns(values)])
    return totals.T.reshape(count, *values.shape[1:])


def _constant(piece: Piece) -> Node:
    """A few rows stay an expression, whose sum can be taken in many digits if its terms are huge."""
    if piece.shape[0] <= _BLOCK:
        return ops.total(piece.node)
    blocks = _blocks([piece.node], piece.shape[0], cells_of([]))
    return ops.number(sum(float(values.sum(dtype=float)) for (values,), _ in blocks))


def _sum(part: Summed, cells: Cells) -> Statistic:
    shape, used = part.piece.shape, cells.rows >= 0
    blocks = _blocks([ops.broadcast(part.piece.coefficient, shape)], shape[0], cells)
    totals = sum(_totals(values, codes, len(used)) for (values,), codes in blocks)
    return Statistic(cells.rows[used], np.asarray(totals)[used])


def _widths(part: Squared) -> list[int]:
    """How many columns each feature has: a matrix's own, and a vector offset's."""
    offset = 1 if part.square.covariance is None else part.square.covariance.shape[-1]
    return [1 if feature.shape else feature.function.size for feature in part.features[:-1]] + [offset]


def _triangulate(part: Squared, cells: Cells) -> Statistic:
    count, flat = part.square.shape[0], part.square.covariance is None
    nodes = [
        ops.broadcast(feature.coefficient, (count,) if flat and feature.shape else (count, width))
        for feature, width in zip(part.features, _widths(part), strict=True)
    ]
    tables = [
        _compress(part, weights, codes, len(cells.rows), [column for block in blocks for column in _columns(block)])
        for (weights, *blocks), codes in _blocks([ops.broadcast(part.square.weight, (count,)), *nodes], count, cells)
    ]
    if len(tables) > 1:
        codes, weights, values = map(np.concatenate, zip(*tables, strict=True))
        own = None if cells.codes is None else np.maximum(codes, 0)  # a row of no cell has no local column either
        tables = [_compress(part, weights, own, len(cells.rows), list(values.T))]
    return _entry(tables[0], cells)


def _compress(part: Squared, weights: Array, codes: Array | None, count: int, columns: list[Array]) -> Table:
    # Without cells the first column is resolved on its own too, which centres the others on an intercept.
    local = sum(_widths(part)[: part.local]) or 1
    columns = [np.asarray(column, float) for column in columns]
    return compress(np.asarray(weights, float), codes, count, columns[:local], columns[local:])


def _entry(table: Table, cells: Cells) -> Statistic:
    return Statistic(np.where(table.cells < 0, cells.rows.max(), cells.rows[table.cells]), table.columns, table.weights)


def _square_density(part: Squared, entry: Statistic, at_rows: dict[Node, Node]) -> Node:
    square, terms, start = part.square, [], 0
    for feature, width in zip(part.features, _widths(part), strict=True):
        block = entry.values[:, start : start + width]
        name = repr(feature.coefficient)
        coefficient = ops.data(name, block[:, 0] if square.covariance is None and feature.shape else block)
        terms.append(
            coefficient * substitute(feature.function, at_rows) if feature.shape else coefficient @ feature.function
        )
        start += width
    residual = ops.add(*terms)
    distance = residual**2 if square.covariance is None else ops.mahalanobis(residual, square.covariance)
    return -0.5 * ops.data("n", entry.weights) * substitute(square.scale, at_rows) * distance
