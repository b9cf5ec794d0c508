"""The integral and the law of a sparse Gaussian block. The first argument of each is the block's parameters."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from bayesc.expr import ops
from bayesc.expr.node import Array, Node, intern
from bayesc.expr.operations.gaussian_draw import GaussianDraw
from bayesc.expr.operations.record import Operation, Step, operation
from bayesc.expr.sparse import SparseAffine
from bayesc.numerics.combinations import Combinations
from bayesc.numerics.lanes import LANES
from bayesc.numerics.least_squares import LeastSquares
from bayesc.numerics.many_points import ManyPoints

_MOST_WORK = 3e9  # steps for the variances at one point: a few seconds
_MOST_WORK_ON_A_GRID = 3e7
_LARGE = 50  # unknowns, from which the block costs NUTS far more than it costs to propose with care


def block_of(system: LeastSquares, parameters: Node) -> Node:
    """The `attr` of a block's nodes. It holds their `ManyPoints` as data, so that a recorded plan takes another."""
    return ops.data("", np.array(ManyPoints(system, parameters.size), object))


def integrated(block: Node, parameters: Node, noise: Node) -> tuple[Node, Node]:
    """The log mass, without the powers of 2 pi, and the unknowns as a function of standard Normal noise."""
    return intern("block_mass", (parameters,), (), block), intern("block_draw", (parameters, noise), noise.shape, block)


def information(block: Node, parameters: Node, size: int) -> tuple[Node, Node]:
    """The precision of each unknown given the later ones, and given all."""
    return _pair(intern("block_pivots", (parameters,), (2, size), block))


def _block(node: Node) -> ManyPoints:
    return node.attr.value.item()


def _pair(both: Node) -> tuple[Node, Node]:
    return ops.subscript(both, 0), ops.subscript(both, 1)


def _by_point(parameters: Array, *others: Array) -> Array:
    return np.broadcast_to(parameters.T, (max(x.shape[-1] for x in (parameters, *others)), len(parameters)))


class _OfBlock(Operation):
    def cost(self, node: Node, args: Sequence[Node]) -> tuple[int, int]:
        return super().cost(node, args)[0], int(_block(node).work)


@operation("block_mass")
class LogMass(_OfBlock):
    def step(self, node: Node) -> Step:
        return lambda parameters: -0.5 * _block(node).totals(parameters.T).sum(1), node.args

    def together(self, node: Node) -> int:
        return LANES if _block(node).system.rotates else 1

    def interpolates(self, node: Node) -> bool:
        return bool(_block(node).pays)

    def focus(self, node: Node, weights: Array, *arrays: Array) -> None:
        _block(node).focus(arrays[0].T, weights)

    def estimate(self, node: Node) -> Node | None:
        return intern("block_estimate", node.args, (), node.attr) if _block(node).estimates else None

    def forward(self, node: Node, *arrays: Array) -> Array:
        return -0.5 * _block(node).system.totals(arrays[0][None]).sum()

    def reverse(self, node: Node, adjoint: Array, result: Array, *arrays: Array) -> Sequence[Array | None]:
        return [-0.5 * adjoint * _block(node).system.gradient(arrays[0])]


@operation("block_estimate")
class Estimate(_OfBlock):
    """Of the `LogMass`."""

    def step(self, node: Node) -> Step:
        return lambda parameters: -0.5 * _block(node).estimated_totals(parameters.T).sum(1), node.args


@operation("block_pivots")
class Pivots(_OfBlock):
    def forward(self, node: Node, *arrays: Array) -> Array:
        system = _block(node).system
        return np.array([system.solve(arrays[0][None]).factor.pivots[0], system.diagonal(arrays[0])])


@operation("block_draw")
class Draw(_OfBlock, GaussianDraw):
    def step(self, node: Node) -> Step:
        return partial(_drawn, _block(node).system), node.args

    def is_large(self, node: Node) -> bool:
        return node.size >= _LARGE

    def moments(self, node: Node, combinations: SparseAffine) -> tuple[Node, Node] | None:
        asked, args = _asked(node, combinations)
        if asked.work > max(10 * _block(node).work, _MOST_WORK if node.args[0].settled else _MOST_WORK_ON_A_GRID):
            return None
        fixed = _block(node).moments_of(asked, np.asarray(args[1].value, float)) if args[1].settled else None
        return _pair(intern("block_moments", args, (2, asked.count), (asked, fixed)))

    def covariance_root(self, node: Node, combinations: SparseAffine) -> Node:
        asked, args = _asked(node, combinations)
        return intern("block_root", args, (asked.count, asked.count), asked)


def _asked(node: Node, combinations: SparseAffine) -> tuple[Combinations, tuple[Node, Node]]:
    asked = Combinations(_block(node).system, combinations.offset.size, combinations.rows, combinations.columns)
    return asked, (node.args[0], combinations.coefficients)


def _drawn(system: LeastSquares, parameters: Array, noise: Array) -> Array:
    if parameters.shape[-1] == 1:  # one factor serves every draw
        solution = system.solve(parameters.T)
        return (solution.factor.solve_upper(noise[None])[0] + solution.mean().T) + system.centre[:, None]
    points, noises = parameters.T, _by_point(noise, parameters)
    draws = np.empty(noises.shape)
    for some in system.batches(len(points)):
        draws[some] = system.solve(points[some]).mean(noises[some]) + system.centre
    return draws.T


@operation("block_moments")
class Moments(Operation):
    """`attr` is the `Combinations`, and a quicker way to their moments if the second argument, their coefficients,
    is settled."""

    def step(self, node: Node) -> Step:
        asked, fixed = node.attr

        def moments(parameters: Array, values: Array) -> Array:
            found = fixed(parameters.T) if fixed else asked.moments(_by_point(parameters, values), values.T)
            found[:, 0] += asked.at_centre(values.T)
            return np.moveaxis(found, 0, -1)

        return moments, node.args

    def cost(self, node: Node, args: Sequence[Node]) -> tuple[int, int]:
        return 1, int(node.attr[0].work)  # it wants its batch whole


@operation("block_root")
class Root(Operation):
    """`attr` is the `Combinations`, and the second argument their coefficients."""

    def step(self, node: Node) -> Step:
        def roots(parameters: Array, values: Array) -> Array:
            return np.moveaxis(node.attr.roots(_by_point(parameters, values), values.T), 0, -1)

        return roots, node.args

    def cost(self, node: Node, args: Sequence[Node]) -> tuple[int, int]:
        return super().cost(node, args)[0], int(node.attr.work)
