"""Reduces rows to the statistics of a layout, and turns those back into a log density.

Each statistic names a row that stands for its cell, so a few rows and their statistics stand for all the rows.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesc.conjugacy.separate import Piece
from bayesc.expr import Array, Node, ops, substitute
from bayesc.model.rows import select_rows
from bayesc.numerics.grouping import tally
from bayesc.plan.gaussian.compress import Compressed, compress, regress, sums_by
from bayesc.plan.statistics.layout import Layout, Squared, Summed

_BLOCK = 1 << 18  # rows at a time: they stay in the processor's cache, and memory does not grow with the rows
_ONE_ROW = 1 << 44  # the sum of a block stays below this, and its count times this below 2^63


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
    known: dict[Hashable, Array] = {}
    entries = [
        _sum(part, cells[part.indices], known) if isinstance(part, Summed) else _triangulate(part, cells[part.indices])
        for part in plan.parts
    ]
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
            each = part.piece.coefficient
            name = repr(each * ops.data("n", None)) if each.op == "number" else f"sum({each!r})"
            total = ops.data(name, entry.values if at_rows else entry.values.sum(axis=0))
            nodes.append(ops.weigh(total, substitute(part.piece.function, at_rows)))
    return nodes


def fits(part: Summed | Squared, entry: Statistic) -> bool:
    """Whether a statistic from elsewhere has the shape that the part gives its own."""
    inner = part.piece.shape[1:] if isinstance(part, Summed) else (sum(_widths(part)),)
    return entry.values.shape == (len(entry.rows), *inner) and (entry.weights is None) == isinstance(part, Summed)


def reordered(part: Squared, entry: Statistic, order: Sequence[int]) -> Statistic:
    """A square's statistic from elsewhere, in which the part's features stood at the positions `order`."""
    widths = np.zeros(len(order), np.intp)
    widths[list(order)] = _widths(part)
    blocks = np.split(entry.values, np.cumsum(widths)[:-1], axis=1)
    return entry._replace(values=np.hstack([blocks[position] for position in order]))


def cells_of(keys: Sequence[Array]) -> Cells:
    """The distinct combinations of positions, where each key has one or several for each row."""
    if not keys:
        return Cells(None, np.zeros(1, np.intp))
    codes, *others = (column.astype(np.intp, copy=False) for key in keys for column in _columns(key))
    for other in others:
        codes = tally(codes * (other.max(initial=0) + 1) + other)[0]
    rows = np.full(codes.max(initial=-1) + 1, -1)
    for start in range(0, len(codes), step := max(_BLOCK // 8, len(rows))):
        block = codes[start : start + step]
        fresh = np.flatnonzero(rows[block] < 0)[::-1]  # backwards, so that a cell's first row is written last
        rows[block[fresh]] = start + fresh
        if rows.min() >= 0:
            break
    return Cells(codes, rows)


def _blocks(nodes: Sequence[Node], count: int, cells: Cells) -> Iterator[tuple[list[Array], Array | None]]:
    """The values of nodes that have `count` rows each, with the cell of each row, some rows at a time."""
    step = max(_BLOCK, 4 * len(cells.rows))
    for start in range(0, max(count, 1), step):
        stop, cuts = min(start + step, count), dict[Node, Node]()
        values = [
            node.value[start:stop]
            if count <= step or node.held is not None or not ops.core(node).shape
            else select_rows(node, range(start, stop), cuts).value
            for node in nodes
        ]
        yield values, None if cells.codes is None else cells.codes[start:stop]


def _columns(values: Array) -> Array:
    return values.reshape(len(values), values[:1].size).T


def _totals(values: Array, codes: Array | None, count: int) -> Array:
    if codes is None:
        return values.sum(axis=0, keepdims=True, dtype=float)
    totals = np.array([sums_by(codes, column, count) for column in _columns(values)])
    return totals.T.reshape(count, *values.shape[1:])


def _constant(piece: Piece) -> Node:
    """A few rows stay an expression, whose sum can be taken in many digits if its terms are huge."""
    if piece.shape[0] <= _BLOCK:
        return ops.total(piece.node)
    total, whole = 0.0, Cells(None, np.zeros(1))
    for scale, term in map(ops.split_number, ops.terms_of(piece.coefficient)):
        inner, summed = (term.args[0], _sum_log_gamma) if term.op == "lgamma" else (term, np.sum)
        if term.shape:
            blocks = _blocks([ops.broadcast(inner, piece.shape)], piece.shape[0], whole)
            total += scale * math.fsum(summed(values.astype(float, copy=False)) for (values,), _ in blocks)
        else:
            total += scale * float(term.value) * math.prod(piece.shape)
    return ops.number(total)


def _sum_log_gamma(values: Array) -> float:
    """Counts repeat, so each is looked up once."""
    if values.min() >= 1 and values.max() < values.size and ((counts := values.astype(np.intp)) == values).all():
        occurrences = np.bincount(counts.ravel())[1:]
        return float(occurrences @ special.gammaln(np.arange(1, len(occurrences) + 1)))
    return float(special.gammaln(values).sum())


def _sum(part: Summed, cells: Cells, known: dict[Hashable, Array]) -> Statistic:
    """Integers add exactly, so the sums of k and of n - k share one pass over k, which is kept in `known`."""
    coefficient, shape, used = part.piece.coefficient, part.piece.shape, cells.rows >= 0
    terms = [ops.split_number(term) for term in ops.terms_of(coefficient)]
    if len(terms) > 1 and not all(term is ops.ONE or _is_integer(term) for _, term in terms):
        terms = [(1.0, coefficient)]
    rows = (part.indices, shape, ops.ONE)
    for term in sorted((term for _, term in terms), key=lambda term: term is ops.ONE):
        key = (part.indices, shape, term)
        if key in known:
            continue
        if key == rows and len(shape) == 1:
            known[key] = np.array(shape) if cells.codes is None else sums_by(cells.codes, 1, len(used))
        elif _is_integer(term) and term.shape == shape[:1] == shape and (both := _count_and_sum(term.value, cells)):
            known[rows], known[key] = both
        else:
            blocks = _blocks([ops.broadcast(term, shape)], shape[0], cells)
            known[key] = np.asarray(sum(_totals(values, codes, len(used)) for (values,), codes in blocks))
    totals = np.asarray(sum(scale * known[part.indices, shape, term] for scale, term in terms), float)
    return Statistic(cells.rows[used], totals[used])


def _count_and_sum(values: Array, cells: Cells) -> tuple[Array, Array] | None:
    """Of each cell, in one pass: the count rides in the high bits of the sum. None unless all values are small."""
    if cells.codes is None or len(values) < _BLOCK or len(cells.rows) > _BLOCK // 16:
        return None
    counts, sums = np.zeros((2, len(cells.rows)))
    for start in range(0, len(values), _BLOCK):
        block, packed = values[start : start + _BLOCK], np.zeros(len(cells.rows), np.int64)
        if not 0 <= int(np.bitwise_or.reduce(block)) < _ONE_ROW // _BLOCK:
            return None
        np.add.at(packed, cells.codes[start : start + _BLOCK], np.add(block, _ONE_ROW, dtype=np.int64))
        counts += packed // _ONE_ROW
        sums += packed % _ONE_ROW
    return counts, sums


def _is_integer(node: Node) -> bool:
    return node.op == "data" and node.value.dtype.kind in "iu"


def _widths(part: Squared) -> list[int]:
    """How many columns each feature has: a matrix's own, and a vector offset's."""
    offset = 1 if part.square.covariance is None else part.square.covariance.shape[-1]
    return [1 if feature.shape else feature.function.size for feature in part.features[:-1]] + [offset]


def _triangulate(part: Squared, cells: Cells) -> Statistic:
    count, flat, widths = part.square.shape[0], part.square.covariance is None, _widths(part)
    scales, nodes = [], [ops.broadcast(part.square.weight, (count,))]
    for feature, width in zip(part.features, widths, strict=True):
        scale, rest = ops.split_number(feature.coefficient)  # so that -y is read in place
        scales += [scale] * width
        nodes.append(ops.broadcast(rest, (count,) if flat and feature.shape else (count, width)))
    tables = [_shortened(part, cells, *block) for block in _blocks(nodes, count, cells)]
    tables = [table._replace(columns=table.columns * scales) for table in tables]
    if len(tables) > 1:
        codes, weights, values = map(np.concatenate, zip(*tables, strict=True))
        own = None if cells.codes is None else np.maximum(codes, 0)  # a row of no cell has no local column either
        tables = [_compress(part, weights, own, len(cells.rows), list(values.T))]
    return _entry(tables[0], cells)


def _shortened(part: Squared, cells: Cells, blocks: list[Array], codes: Array | None) -> Compressed:
    weights, *blocks = (np.asarray(block, float) for block in blocks)
    weights = weights if weights.strides[0] else weights[0]  # a stride of 0 repeats one number
    columns = [column for block in blocks for column in _columns(block)]
    if codes is None and len(columns) > 2 and blocks[-1].ndim == 1 and len(blocks[-1]) > _BLOCK // 8:
        matrices = [np.ascontiguousarray(block).reshape(len(block), -1) for block in blocks[:-1]]
        if table := regress(weights, matrices, blocks[-1]):
            return table
    others = [column if column.strides[0] else column[0] for column in columns[:-1]]
    return _compress(part, weights, codes, len(cells.rows), [*others, columns[-1]])


def _compress(part: Squared, weights: Array, codes: Array | None, count: int, columns: list[Array]) -> Compressed:
    # Without cells the first column is resolved on its own too, which centres the others on an intercept.
    local = sum(_widths(part)[: part.local]) or 1
    return compress(weights, codes, count, columns[:local], columns[local:])


def _entry(table: Compressed, cells: Cells) -> Statistic:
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
