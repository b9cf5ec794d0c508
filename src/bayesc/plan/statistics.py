"""Reduces an observation's rows to sufficient statistics, cell by cell.

A cell is a distinct combination of the elements that the rows gather. Each statistic names a row that stands for its
cell, so a few kept rows and their statistics stand for all the rows, in a fit and in a merge with further rows.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bayesc.conjugacy.separate import Piece, normalise, split
from bayesc.expr import ELEMENTWISE, Array, Interval, Node, ops, substitute, walk
from bayesc.plan.squares import Square, compress, square_of


class Statistic(NamedTuple):
    rows: Array  # for each entry, a row that gathers what it does
    values: Array  # the sum of a coefficient; or, for a square, rows of coefficients of its residual
    weights: Array | None = None  # of a square's rows


class Statistics(NamedTuple):
    constant: Node  # the part of the log density that holds no unknown
    entries: list[Statistic]  # one for each part of the layout


class Summed(NamedTuple):
    """A piece whose function is the same throughout a cell."""

    piece: Piece
    indices: tuple[Node, ...]  # the gathers that make its cells


class Squared(NamedTuple):
    """A square whose residual is the sum of coefficient * feature, where a feature is the same throughout a cell."""

    square: Square
    features: list[Piece]  # those that vary by cell come first, and the offset, whose function is 1, last
    local: int  # how many are resolved within each cell
    indices: tuple[Node, ...]


class Layout(NamedTuple):
    """Which statistics suffice for a log density with one row in each position of its first axis."""

    count: int
    constant: list[Piece]
    parts: list[Summed | Squared]


def layout(density: Node, ranges: Mapping[str, Interval]) -> Layout | None:
    """None where no statistics of a fixed size suffice."""
    if not density.shape:
        return None
    names, found = density.unknowns, Layout(density.shape[0], [], [])
    for whole in split(density, names):
        if (square := square_of(whole, names)) and _indices(whole.function, len(whole.shape)) is None:
            if (squared := _squared(square, names)) is None:
                return None
            found.parts.append(squared)
            continue
        separate = _indices(whole.function, len(whole.shape)) is not None
        for piece in [whole] if separate else normalise(whole, names, ranges):
            if piece.function is ops.ONE:
                found.constant.append(piece)
            elif (indices := _indices(piece.function, len(piece.shape))) is not None:
                found.parts.append(Summed(piece, indices))
            else:
                return None
    return found


def reduce(plan: Layout, carried: Statistics | None = None, kept: int = 0) -> Statistics:
    """The first `kept` rows count for nothing themselves: they are those that the `carried` statistics name."""
    constants = [
        ops.total(ops.subscript(piece.node, slice(kept, None)) if kept else piece.node) for piece in plan.constant
    ]
    cells = {indices: _cells(indices, plan.count) for indices in {part.indices for part in plan.parts}}
    earlier = carried.entries if carried else [None] * len(plan.parts)
    entries = [
        _sum(part, *cells[part.indices], old, kept)
        if isinstance(part, Summed)
        else _triangulate(part, *cells[part.indices], old, kept)
        for part, old in zip(plan.parts, earlier, strict=True)
    ]
    return Statistics(ops.add(*constants, carried.constant if carried else 0), entries)


def densities(plan: Layout, statistics: Statistics) -> list[Node]:
    """Nodes whose elements add up to the log density of all the rows."""
    nodes = [statistics.constant]
    for part, entry in zip(plan.parts, statistics.entries, strict=True):
        at_rows = {index: ops.data(repr(index), index.value[entry.rows]) for index in part.indices}
        if isinstance(part, Squared):
            nodes.append(_square_density(part, entry, at_rows))
        else:
            total = ops.data(f"sum({part.piece.coefficient!r})", entry.values if at_rows else entry.values[0])
            nodes.append(ops.weigh(total, substitute(part.piece.function, at_rows)))
    return nodes


def _indices(function: Node, rank: int) -> tuple[Node, ...] | None:
    """The gathers through which alone a function varies by row; None if it varies in any other way."""
    indices = []
    for node in walk([function], lambda node: _opens(node) and node.ndim == rank):
        if node.ndim == rank and not _opens(node):
            if node.op != "take" or not node.unknowns or not node.args[1].settled:
                return None
            indices.append(node.args[1])
    return tuple(dict.fromkeys(indices))


def _opens(node: Node) -> bool:
    return bool(node.unknowns) and node.op in ELEMENTWISE


def _squared(square: Square, names: frozenset[str]) -> Squared | None:
    rank = 1 + (square.covariance is not None)
    outer = _indices(square.scale, 1)
    if len(square.shape) != 1 or outer is None or (square.covariance is not None and square.covariance.ndim > 2):
        return None
    if not (square.weight.value >= 0).all():
        return None
    local, shared, offsets, indices = [], [], [], list(outer)
    for piece in split(square.residual, names):
        function = piece.function
        if function is ops.ONE:
            offsets.append(piece.coefficient)
        elif rank == 2 and piece.coefficient.shape[-1:] not in ((), (1,)):
            return None
        elif rank == 1 and function.op == "matmul" and function.args[0].settled and function.args[1].ndim == 1:
            shared.append(
                Piece(
                    ops.reshape(piece.coefficient, (*piece.coefficient.shape, 1)) * function.args[0],
                    function.args[1],
                    (),
                )
            )
        elif (own := _indices(function, rank)) is not None:
            (local if own else shared).append(piece._replace(shape=square.shape))
            indices += own
        else:
            return None
    features = [*local, *shared, Piece(ops.add(*offsets), ops.ONE, square.shape)]
    return Squared(square, features, len(features) if outer else len(local), tuple(dict.fromkeys(indices)))


def _cells(indices: tuple[Node, ...], count: int) -> tuple[Array | None, Array]:
    """The cell of each row, and a row of each cell: -1 if it has none."""
    if not indices:
        return None, np.zeros(1, np.intp)
    keys = [np.broadcast_to(index.value, (count, *index.shape[1:])).reshape(count, -1) for index in indices]
    first, *others = (column.astype(np.intp, copy=False) for key in keys for column in key.T)
    codes = first
    for other in others:
        codes = np.unique(codes * (other.max(initial=0) + 1) + other, return_inverse=True)[1]
    rows = np.full(codes.max(initial=-1) + 1, -1)
    rows[codes] = np.arange(count)
    return codes, rows


def _sum(part: Summed, codes: Array | None, rows: Array, old: Statistic | None, kept: int) -> Statistic:
    shape = part.piece.shape
    values = np.broadcast_to(part.piece.coefficient.value, shape)[kept:]
    if codes is None:
        return Statistic(rows, values.sum(axis=0, keepdims=True, dtype=float) + (old.values if old else 0))
    totals = np.stack([np.bincount(codes[kept:], v, len(rows)) for v in values.reshape(len(values), -1).T], axis=1)
    totals = totals.reshape(len(rows), *shape[1:])
    if old:
        np.add.at(totals, codes[old.rows], old.values)
    return Statistic(rows[rows >= 0], totals[rows >= 0])


def _widths(part: Squared) -> list[int]:
    """How many columns each feature has: a matrix's own, and a vector offset's."""
    offset = 1 if part.square.covariance is None else part.square.covariance.shape[-1]
    return [1 if feature.shape else feature.function.size for feature in part.features[:-1]] + [offset]


def _triangulate(part: Squared, codes: Array | None, rows: Array, old: Statistic | None, kept: int) -> Statistic:
    count, widths = part.square.shape[0], _widths(part)
    columns: list[Array] = []
    for feature, width in zip(part.features, widths, strict=True):
        values = np.asarray(feature.coefficient.value, dtype=float)
        flat = part.square.covariance is None and feature.shape
        columns += [np.broadcast_to(values, count)] if flat else list(np.broadcast_to(values, (count, width)).T)
    weights = np.broadcast_to(part.square.weight.value, count)
    if old:
        assert old.weights is not None
        weights = np.concatenate([old.weights, weights[kept:]])
        columns = [np.concatenate([before, now[kept:]]) for before, now in zip(old.values.T, columns, strict=True)]
        codes = None if codes is None else np.concatenate([codes[old.rows], codes[kept:]])
    # Without cells the first column is resolved on its own too, which centres the others on an intercept.
    local = sum(widths[: part.local]) or 1
    table = compress(weights, codes, len(rows), columns[:local], columns[local:])
    return Statistic(np.where(table.cells < 0, rows.max(), rows[table.cells]), table.columns, table.weights)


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
