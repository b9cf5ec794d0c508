"""One step of Gaussian elimination on weighted squares: a variable goes, and squares in the others are left.

Each square is first reduced to one row for each element of the variable, and those rows are then merged in pairs. No
row is ever subtracted from a mean that it dominates, so precisions may differ by any factor.
"""

import math
from collections.abc import Set
from typing import NamedTuple

from bayesc.conjugacy.kernels.matching import collect, in_order, spread
from bayesc.conjugacy.separate import with_last_axes
from bayesc.expr import Node, Shape, ops
from bayesc.families.nodes import is_always


class Residuals(NamedTuple):
    """One square. Its residual is the sum of slope * variable over those eliminated in turn, plus `rest`."""

    weight: Node  # the precision, less the factor that all the squares share
    shape: Shape
    leaf: Node | None  # how it mentions the group effects
    slopes: list[Node]
    rest: Node  # the offset; or, in a last axis, the dense variables' coefficients and then the offset

    def columns(self, j: int) -> list[Node]:
        """Those after the slope of variable `j`."""
        return [*self.slopes[j + 1 :], self.rest]


class Pivot(NamedTuple):
    """Given the later variables, this one is Normal about -(the sum of slope * later variable, plus `rest`)."""

    precision: Node
    slopes: list[Node]
    rest: Node


class _Lead(NamedTuple):
    """One row for each element of the variable."""

    weight: Node
    slope: Node
    columns: list[Node]


def precision_of(squares: list[Residuals], j: int, variable: Node) -> Node:
    present = [(rows, leaf) for rows in squares if (leaf := _leaf(rows, j, variable)) is not None]
    return ops.add(*(collect(ops.broadcast(r.weight * r.slopes[j] ** 2, r.shape), leaf) for r, leaf in present))


def project(
    squares: list[Residuals], j: int, variable: Node, tail: Shape, tilt: Node = ops.ZERO
) -> tuple[list[Residuals], Pivot]:
    """Eliminates variable `j`. `tail` is the last axis of `rest`, and `tilt` multiplies the variable itself."""
    tails = [*[()] * (len(squares[0].slopes) - j - 1), tail]

    def left_over(weight: Node, shape: Shape, leaf: Node | None, columns: list[Node]) -> Residuals:
        return Residuals(weight, shape, leaf, [*[ops.ZERO] * (j + 1), *columns[:-1]], columns[-1])

    def times(factor: Node, columns: list[Node]) -> list[Node]:
        return [with_last_axes(factor, len(axes)) * column for column, axes in zip(columns, tails, strict=True)]

    left, leads, products = [], [], []
    for rows in squares:
        if (leaf := _leaf(rows, j, variable)) is None:
            left.append(rows)
        elif rows.shape == variable.shape and in_order(leaf):
            leads.append(_Lead(rows.weight, rows.slopes[j], rows.columns(j)))
            products.append(times(rows.weight * rows.slopes[j], rows.columns(j)))
        else:
            scale, weight = ops.split_unknown_scalar(rows.weight)  # what is left of the two is often settled
            reach, slope = ops.split_unknown_scalar(rows.slopes[j])
            norm = collect(ops.broadcast(weight * slope**2, rows.shape), leaf)
            sums = [
                ops.ZERO
                if ops.core(column) is ops.ZERO
                else collect(ops.broadcast(column, rows.shape + axes), leaf, axes)
                for column, axes in zip(times(weight * slope, rows.columns(j)), tails, strict=True)
            ]
            means = [_ratio(column, with_last_axes(norm, len(axes))) for column, axes in zip(sums, tails, strict=True)]
            fitted = times(slope, [spread(mean, leaf, axes) for mean, axes in zip(means, tails, strict=True)])
            left.append(left_over(rows.weight, rows.shape, rows.leaf, _less(rows.columns(j), fitted)))
            leads.append(_Lead(scale * norm, reach, means))
            products.append(times(scale * reach, sums))

    merged = leads[0]
    for position, lead in enumerate(leads[1:], 2):
        both = merged.weight * merged.slope**2 + lead.weight * lead.slope**2
        apart = _less(times(lead.slope, merged.columns), times(merged.slope, lead.columns))
        product = merged.weight * lead.weight
        is_whole = position == len(leads) and both.unknowns  # if the whole precision is 0, there is no integral anyway
        left.append(left_over(product / both if is_whole else _ratio(product, both), variable.shape, variable, apart))
        if position < len(leads):
            first, second = (times(_ratio(one.weight * one.slope, both), one.columns) for one in (merged, lead))
            merged = _Lead(both, ops.ONE, [a + b for a, b in zip(first, second, strict=True)])

    precision = precision_of(squares, j, variable)
    totals = [ops.add(*column) for column in zip(*products, strict=True)]
    *slopes, rest = times(1 / precision, [*totals[:-1], totals[-1] - tilt])
    return left, Pivot(precision, slopes, rest)


def stacked(squares: list[Residuals], tail: Shape, integers: Set[str] = frozenset()) -> Node:
    """The rows of the dense part, each times the root of its weight; as their own QR factor if that is seldom new."""
    by_scale: dict[Node, list[Node]] = {}
    varying = []
    for rows in squares:
        scale, weight = ops.split_unknown_scalar(rows.weight)
        weighted = ops.broadcast(with_last_axes(weight**0.5, 1) * rows.rest, rows.shape + tail)
        weighted = ops.reshape(weighted, (math.prod(rows.shape), *tail))
        if weighted.settled or weighted.unknowns <= integers:
            by_scale.setdefault(scale, []).append(weighted)
        else:
            varying.append(scale**0.5 * weighted)
    tables = {scale: ops.concatenate(parts) for scale, parts in by_scale.items()}
    short = [
        scale**0.5 * (ops.triangle(table) if table.shape[0] > 2 * tail[0] else table) for scale, table in tables.items()
    ]
    return ops.concatenate([*varying, *short] or [ops.broadcast(0, (1, *tail))])


def _leaf(rows: Residuals, j: int, variable: Node) -> Node | None:
    if ops.core(rows.slopes[j]) is ops.ZERO:
        return None
    return rows.leaf if variable.shape else variable


def _less(first: list[Node], second: list[Node]) -> list[Node]:
    return [a - b for a, b in zip(first, second, strict=True)]


def _ratio(total: Node, norm: Node) -> Node:
    """0 for an element that has no rows, or whose slopes are all 0."""
    if total is ops.ZERO:
        return total
    may_vanish = not is_always(norm) if norm.settled else bool(norm.unknowns) and not _is_positive(norm)
    return total / (ops.where(norm > 0, norm, 1) if may_vanish else norm)  # a tiny floor would overflow when squared


def _is_positive(norm: Node) -> bool:
    """Whether the form of a sum of precisions shows it, as a negative power of an sd does."""
    if norm.settled:
        return is_always(norm)
    if norm.op in ("mul", "sum", "broadcast"):
        return norm.args[0].size > 0 and all(map(_is_positive, norm.args))
    return ops.split_power(norm)[1] < 0
