"""Integrates out a correlated vector for each group, with a few shared coefficients, as one compiled operation.

It serves a sampler, where only the covariances and the noise scales are unknown. `columns` takes the other cases.
"""

import math
from collections.abc import Sequence

import numpy as np

from bayesc import families
from bayesc.conjugacy.jeffreys.allowed import has_symbols
from bayesc.conjugacy.squares import Square, Squares
from bayesc.expr import Affine, Array, Node, element_index, ops, variable_of
from bayesc.expr.node import intern
from bayesc.expr.operations.gaussian_draw import GaussianDraw
from bayesc.expr.operations.record import Operation, Step, operation
from bayesc.expr.sparse import SparseAffine
from bayesc.numerics.constants import LOG_ROOT_TWO_PI
from bayesc.numerics.vector_effects import Bundles, VectorEffects
from bayesc.plan.gaussian.compress import compress
from bayesc.plan.gaussian.dense import Block, cut_into
from bayesc.plan.part import Conditional

_WIDEST, _MOST_SHARED = 6, 24  # each row is rotated through all these columns
_LARGE = 150  # unknowns, from which the block costs NUTS far more than it costs to propose with care
_PER_ELEMENT = 6  # multiplications in the loop's lanes that take as long as one element takes NumPy


def integrate(variables: Sequence[Node], squares: Squares) -> Block | None:
    """None unless the largest variable has a row for each group, and each residual reads at most one of its rows."""
    effects = max(variables, key=lambda x: x.size)
    shared = [x for x in variables if x is not effects]
    if effects.ndim != 2 or not all(isinstance(n, int) for x in variables for n in x.shape):
        return None
    if not 1 < effects.shape[1] <= _WIDEST or sum(x.size for x in shared) > _MOST_SHARED:
        return None
    bundles, covariances = [], []
    for square, form in squares:
        scale, weight = ops.split_unknown_scalar(ops.core(square.weight))
        covariance = (ops.ONE if square.covariance is None else square.covariance) / scale
        parts = [weight, form.offset, *form.slopes.values(), *form.matrices.values()]
        if covariance.ndim > 2 or has_symbols(covariance) or not all(x.settled for x in parts):
            return None
        if (found := _bundles(square, form, np.asarray(weight.value, float), effects, shared)) is None:
            return None
        bundles.append(found)
        covariances.append(ops.reshape(covariance, (covariance.size,)))
    if not any(one.grouped.size for one in bundles):
        return None
    system, parameters = VectorEffects(bundles, effects.shape[1]), ops.concatenate(covariances)
    noise = ops.unknown(f"{effects.attr}.noise", (system.size,))
    pivots = intern("vectors_pivots", (parameters,), (2, system.size), system)
    return Block(
        [intern("vectors_mass", (parameters,), (), system)],
        [Conditional(noise, families.NORMAL(0, 1))],
        cut_into(intern("vectors_draw", (parameters, noise), noise.shape, system), [effects, *shared]),
        [(ops.subscript(pivots, 0), ops.subscript(pivots, 1))],
        f"the {system.groups:,} vectors of {effects.attr} go one at a time, by Givens rotations",
    )


def _bundles(square: Square, form: Affine, weight: Array, effects: Node, shared: list[Node]) -> Bundles | None:
    (count, coordinates), width = effects.shape, 1 if square.covariance is None else square.covariance.shape[-1]
    shape = square.shape if square.covariance is None else (*square.shape, width)
    if (found := _table(form, shape, effects, shared)) is None or not (weight >= 0).all():
        return None
    table, groups = found
    table *= np.broadcast_to(np.sqrt(weight), square.shape).reshape(-1, 1).repeat(width, 0)
    columns = table.shape[1]
    if groups is None:
        return Bundles(width, np.zeros((count, 0, columns)), table)
    if square.covariance is not None:
        owners = groups[::width]
        if (groups.reshape(-1, width) != owners[:, None]).any() or np.bincount(owners).max() > 1:
            return None
        grouped = np.zeros((count, width, columns))
        grouped[owners] = table.reshape(-1, width, columns)
        return Bundles(width, grouped, table[:0])
    cells, weights, rows = compress(
        np.ones(()), groups, count, list(table.T[:coordinates]), list(table.T[coordinates:])
    )
    own, grouped = cells >= 0, np.zeros((count, coordinates, columns))
    leads = (rows[own] != 0).argmax(1)
    rows *= np.sqrt(weights)[:, None]
    grouped[cells[own], leads] = rows[own]
    return Bundles(1, grouped, rows[~own])


def _table(
    form: Affine, shape: tuple[int, ...], effects: Node, shared: list[Node]
) -> tuple[Array, Array | None] | None:
    """The coefficients of each residual, and the group that it reads if any does. None if one reads two."""
    if effects in form.matrices:
        return None
    coordinates, rows, groups = effects.shape[1], np.arange(math.prod(shape)), None
    starts = dict(zip(shared, np.cumsum([coordinates, *(x.size for x in shared)]).tolist(), strict=False))
    table = np.zeros((*shape, coordinates + sum(x.size for x in shared) + 1))
    table[..., -1] = form.offset.value
    for x, matrix in form.matrices.items():
        table[..., starts[x] : starts[x] + x.size] = matrix.value
    table = table.reshape(len(rows), table.shape[-1])
    for leaf, slope in form.slopes.items():
        columns = element_index(leaf, shape).ravel()
        if variable_of(leaf) is effects:
            owners, columns = np.divmod(columns, coordinates)
            if groups is not None and (groups != owners).any():
                return None
            groups = owners
        table[rows, starts.get(variable_of(leaf), 0) + columns] += np.broadcast_to(slope.value, shape).ravel()
    return table, groups if len(rows) else None


class _OfVectors(Operation):
    """`attr` is the `VectorEffects`, and the first argument its parameters."""

    def cost(self, node: Node, args: Sequence[Node]) -> tuple[int, int]:
        return node.attr.size * (node.attr.coordinates + node.attr.shared + 1), 0


@operation("vectors_mass")
class LogMass(_OfVectors):
    def step(self, node: Node) -> Step:
        return lambda parameters: node.attr.size * LOG_ROOT_TWO_PI - 0.5 * node.attr.totals(parameters), node.args

    def cost(self, node: Node, args: Sequence[Node]) -> tuple[int, int]:
        return args[0].size, node.attr.work // _PER_ELEMENT


@operation("vectors_pivots")
class Pivots(_OfVectors):
    def forward(self, node: Node, *arrays: Array) -> Array:
        return node.attr.information(arrays[0])


@operation("vectors_draw")
class Draw(_OfVectors, GaussianDraw):
    def step(self, node: Node) -> Step:
        return node.attr.drawn, node.args

    def is_large(self, node: Node) -> bool:
        return node.size >= _LARGE

    def moments(self, node: Node, combinations: SparseAffine) -> tuple[Node, Node] | None:
        """Only of multiples of single elements."""
        if not np.array_equal(combinations.rows, np.arange(combinations.offset.size)):
            return None
        both, factors = intern("vectors_moments", node.args[:1], (2, node.size), node.attr), combinations.coefficients
        return factors * ops.take(both, combinations.columns), factors**2 * ops.take(
            both, node.size + combinations.columns
        )


@operation("vectors_moments")
class Moments(_OfVectors):
    def step(self, node: Node) -> Step:
        return node.attr.moments, node.args
