"""Least squares in a short vector for each group and a few shared unknowns, at many values of the covariances.

The rows are fixed, and come in bundles. A bundle is weighted by the inverse of one of some small covariances, which
lie end to end in the parameters. Its columns are its group's vector, then the shared unknowns, then the offset.
Rows go into a triangle by Givens rotations without square roots (Gentleman's), so weights may differ by any factor.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesc.numerics.arrays import Array
from bayesc.numerics.jit import loop
from bayesc.numerics.primitives import borrow, give_back

_LANES = 32  # points that are rotated together


class Bundles(NamedTuple):
    """The rows that one covariance weights."""

    width: int  # of the covariance
    grouped: Array  # (group, row, column)
    shared: Array  # (row, column), of rows that hold no group's vector


class _Rows(NamedTuple):
    table: Array  # the groups' rows, an equal number for each, and then the shared ones
    slots: Array  # where each row's row of its covariance starts in the parameters
    depths: Array  # its place in its bundle
    counts: Array  # for each group, how many times its determinant counts
    per_group: int


class Factor(NamedTuple):
    """Unit triangles with the precisions on their diagonals, and the points in the last axis."""

    grouped: Array  # (group, coordinate, column, point)
    shared: Array  # (row, column, point), without the groups' columns


class VectorEffects:
    """The unknowns are in the order of the groups' vectors, and then the shared ones."""

    def __init__(self, bundles: Sequence[Bundles], coordinates: int) -> None:
        self._bundles, self.coordinates = bundles, coordinates
        self._grouped = np.concatenate([one.grouped for one in bundles], axis=1)
        self.groups, _, self._columns = self._grouped.shape
        self.shared = self._columns - coordinates - 1
        self.size = self.groups * coordinates + self.shared
        self._widths = np.array([one.width for one in bundles])
        self._pooled = self._rows(*_pooled(self._grouped, coordinates))
        self.work = self._pooled.table.size * self._columns // 2  # multiplications for the totals at one point

    @cached_property
    def _whole(self) -> _Rows:
        return self._rows(self._grouped, np.zeros(self.groups))

    def _rows(self, grouped: Array, counts: Array) -> _Rows:
        own, shared, start = list[tuple[int, int]](), list[tuple[int, int]](), 0
        for width, *tables in self._bundles:
            for places, table in zip((own, shared), tables, strict=True):
                places += [(start + k % width * width, k % width) for k in range(table.shape[-2])]
            start += width**2
        both = np.concatenate([np.tile(own, (len(grouped), 1)), np.array(shared, np.int64).reshape(-1, 2)])
        table = np.concatenate([grouped.reshape(-1, self._columns), *(one.shared for one in self._bundles)])
        return _Rows(table, both[:, 0].copy(), both[:, 1].copy(), counts, len(own))

    def totals(self, parameters: Array) -> Array:
        """The log determinant of the precision plus the least sum of squares, for each column of parameters."""
        return self._run(self._pooled, parameters, 0)[0]

    def factor(self, parameters: Array) -> Factor:
        return self._run(self._whole, parameters, parameters.shape[1])[1]

    def _run(self, rows: _Rows, parameters: Array, kept: int) -> tuple[Array, Factor]:
        totals = np.empty(parameters.shape[1])
        factor = Factor(
            np.empty((self.groups, self.coordinates, self._columns, kept)),
            np.empty((self.shared, self.shared + 1, kept)),
        )
        loop(_eliminate)(np.ascontiguousarray(parameters, float), self._widths, rows, totals, factor)
        return totals, factor

    def drawn(self, parameters: Array, noise: Array) -> Array:
        """The unknowns, given a standard Normal for each."""
        own, shared = self.factor(parameters)
        first, second = _inverse_rows(own), _inverse_rows(shared[None])[0]
        noises, rest = np.split(noise, [self.size - self.shared])
        common = np.einsum("sep,ep->sp", second[:, :-1], rest) + second[:, -1]
        noises = noises.reshape(self.groups, self.coordinates, -1)
        grouped = np.einsum("gjep,gep->gjp", first[:, :, : self.coordinates], noises) + first[:, :, -1]
        grouped += np.einsum("gjsp,sp->gjp", first[:, :, self.coordinates : -1], common)
        return np.concatenate([grouped.reshape(self.size - self.shared, -1), common])

    def moments(self, parameters: Array) -> Array:
        """The mean and the variance of each unknown, from its responses to the noises and to the offset."""
        own, shared = self.factor(parameters)
        first, second = _inverse_rows(own), _inverse_rows(shared[None])[0]
        through = np.einsum("gjsp,sep->gjep", first[:, :, self.coordinates : -1], second)
        through[:, :, -1] += first[:, :, -1]
        spreads = [np.einsum("gjep,gjep->gjp", x, x) for x in (first[:, :, : self.coordinates], through[:, :, :-1])]
        grouped = np.array([through[:, :, -1], spreads[0] + spreads[1]]).reshape(2, self.size - self.shared, -1)
        return np.concatenate([grouped, [second[:, -1], np.square(second[:, :-1]).sum(1)]], axis=1)

    def information(self, parameters: Array) -> Array:
        """At one point, the precision of each unknown given the later ones, and given all."""
        own, shared = (x[..., :-1, 0] for x in self.factor(parameters[:, None]))
        first, second = (np.diagonal(x, 0, -2, -1) for x in (own, shared))
        above = (first[..., None] * np.triu(own, 1) ** 2).sum(1)
        whole = above[:, self.coordinates :].sum(0) + second @ np.triu(shared, 1) ** 2
        left = np.append(first, second)
        return np.array([left, left + np.append(above[:, : self.coordinates], whole)])


def _pooled(grouped: Array, coordinates: int) -> tuple[Array, Array]:
    """Groups with one design, as their mean and the QR factor of their scatter about it; and the count of each."""
    count, per_group, columns = grouped.shape
    designs = np.ascontiguousarray(grouped[..., :coordinates]).reshape(count, -1)
    _, kinds, counts = np.unique(designs.view(f"V{designs[0].nbytes}")[:, 0], return_inverse=True, return_counts=True)
    alone = grouped[counts[kinds] <= 2]
    tables, weights = [alone], [np.ones(len(alone))]
    order, ends = kinds.argsort(kind="stable"), counts.cumsum()
    for end, size in zip(ends[counts > 2].tolist(), counts[counts > 2].tolist(), strict=True):
        members = grouped[order[end - size : end]]
        first = members[0]
        gaps = (members - first).reshape(size, -1)
        mean, varies = gaps.mean(0), gaps.any(0)
        scatter = np.linalg.qr((gaps - mean)[:, varies], mode="r")[: size - 1]
        pooled = np.zeros((1 + len(scatter), per_group * columns))
        pooled[0], pooled[1:, varies] = size**0.5 * (first.ravel() + mean), scatter
        pooled = pooled.reshape(-1, per_group, columns)
        pooled[..., :coordinates] = first[:, :coordinates]
        tables.append(pooled)
        weights.append(np.append(float(size), np.zeros(len(scatter))))
    return np.concatenate(tables), np.concatenate(weights)


def _inverse_rows(triangles: Array) -> Array:
    """By back-substitution, in place: each row's unknown in terms of the rows' noises, and of the later columns."""
    for j in reversed(range(count := triangles.shape[1])):
        row = triangles[:, j]
        slopes = row[:, j + 1 : count].copy()
        row[:, :count], row[:, j] = 0, row[:, j] ** -0.5
        row[:, count:] *= -1
        for k in range(j + 1, count):
            row -= slopes[:, k - j - 1, None] * triangles[:, k]
    return triangles


def _eliminate(parameters: Array, widths: Array, rows: _Rows, totals: Array, factor: Factor) -> None:
    count, columns, coordinates = len(totals), rows.table.shape[1], factor.grouped.shape[1]
    whiteners, triangle = borrow((len(parameters), _LANES)), borrow((columns, columns, _LANES))
    row, spare = borrow((columns, _LANES)), borrow((4, _LANES))
    weight, total, keeps = spare[0], spare[3], factor.grouped.shape[3] > 0
    for start in range(0, count, _LANES):
        lanes = min(_LANES, count - start)
        for slot in range(len(parameters)):
            for p in range(lanes):
                whiteners[slot, p] = parameters[slot, start + p]
        _invert(whiteners, widths, lanes)
        _clear(triangle, columns, lanes)
        for p in range(lanes):
            total[p] = 0.0
        for r in range(len(rows.table)):
            slot, depth = rows.slots[r], rows.depths[r]
            for p in range(lanes):
                weight[p] = whiteners[slot + depth, p]
            for k in range(columns):
                entry = rows.table[r, k]
                for p in range(lanes):
                    row[k, p] = entry
                for i in range(depth):
                    entry = rows.table[r - depth + i, k]
                    for p in range(lanes):
                        row[k, p] += whiteners[slot + i, p] * entry
            _rotate_in(triangle, row, spare, lanes)
            group = r // rows.per_group
            if group < len(rows.counts) and (r + 1) % rows.per_group == 0:
                if keeps:
                    _keep(factor.grouped[group], triangle, 0, start, lanes)
                if rows.counts[group]:
                    _add_logs(total, rows.counts[group], triangle, 0, coordinates, lanes)
                _clear(triangle, coordinates, lanes)
        if keeps:
            _keep(factor.shared, triangle, coordinates, start, lanes)
        _add_logs(total, 1.0, triangle, coordinates, columns - 1, lanes)
        for p in range(lanes):
            totals[start + p] = total[p] + triangle[columns - 1, columns - 1, p]
    give_back(whiteners)
    give_back(triangle)
    give_back(row)
    give_back(spare)


def _invert(matrices: Array, widths: Array, lanes: int) -> None:
    """Each covariance L D L' becomes the inverse of L below its diagonal, and the inverse of D on it."""
    first = 0
    for width in widths:
        for j in range(width):
            pivot = matrices[first + j * width + j]
            for p in range(lanes):
                pivot[p] = 1 / pivot[p] if pivot[p] > 0 else np.nan
            for i in range(j + 1, width):
                own = matrices[first + i * width + j]
                for p in range(lanes):
                    own[p] *= -pivot[p]
                for k in range(width):
                    if k != j:
                        changed, source = matrices[first + i * width + k], matrices[first + j * width + k]
                        for p in range(lanes):
                            changed[p] += own[p] * source[p]
        first += width * width


def _rotate_in(triangle: Array, row: Array, spare: Array, lanes: int) -> None:
    weight, cosine, sine = spare[0], spare[1], spare[2]
    for j in range(len(row)):
        lead, pivot, present = row[j], triangle[j, j], 0
        for p in range(lanes):
            present += weight[p] * lead[p] != 0
        if not present:
            continue
        for p in range(lanes):
            grown = pivot[p] + weight[p] * lead[p] * lead[p]
            inverse = 1 / grown if grown != 0 else 0.0
            cosine[p] = pivot[p] * inverse if grown != 0 else 1.0
            sine[p] = weight[p] * lead[p] * inverse
            weight[p] *= cosine[p]
            pivot[p] = grown
        for k in range(j + 1, len(row)):
            new, old = row[k], triangle[j, k]
            for p in range(lanes):
                entry = new[p]
                new[p] = entry - lead[p] * old[p]
                old[p] = cosine[p] * old[p] + sine[p] * entry


def _clear(triangle: Array, rows: int, lanes: int) -> None:
    for j in range(rows):
        for k in range(j, triangle.shape[1]):
            for p in range(lanes):
                triangle[j, k, p] = 0.0


def _keep(out: Array, triangle: Array, first: int, start: int, lanes: int) -> None:
    for j in range(out.shape[0]):
        for k in range(out.shape[1]):
            for p in range(lanes):
                out[j, k, start + p] = triangle[first + j, first + k, p]


def _add_logs(total: Array, count: float, triangle: Array, first: int, last: int, lanes: int) -> None:
    for j in range(first, last):
        for p in range(lanes):
            total[p] += count * np.log(triangle[j, j, p])
