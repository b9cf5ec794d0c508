"""Multivariate regression: coefficients whose squares share one unknown covariance, and treat its coordinates alike."""

import math
from collections.abc import Sequence

import numpy as np

from bayesc import families
from bayesc.expr import Affine, Array, Node, ops
from bayesc.expr.functions import LOG_ROOT_TWO_PI
from bayesc.plan.gaussian.dense import Block, cut_into, shared_scale
from bayesc.plan.gaussian.squares import Square
from bayesc.plan.part import Conditional

_MOST_ENTRIES = 20_000_000  # of the design, written out for every coordinate
_INDEPENDENT = 1e-12  # the least share of a column that those before it must leave


def integrate(variables: Sequence[Node], squares: Sequence[tuple[Square, Affine]]) -> Block | None:
    """The covariance stays whole, for a Wishart kernel to find."""
    covariance = squares[0][0].covariance
    if covariance is None or not covariance.unknowns or covariance.ndim > 2:
        return None
    side, counts = covariance.shape[-1], [math.prod(square.shape) for square, _ in squares]
    if any(square.covariance is not covariance for square, _ in squares):
        return None
    if any(x.shape[-1:] != (side,) for x in variables):
        return None
    if sum(counts) * side * sum(x.size for x in variables) > _MOST_ENTRIES:
        return None
    shared, weights = shared_scale(squares, [], True)
    designs, offsets = [], []
    for (square, form), weight, count in zip(squares, weights, counts, strict=True):
        if not weight.settled or (design := _design(form, (*square.shape, side), variables)) is None:
            return None
        roots = np.sqrt(np.broadcast_to(weight.value, square.shape)).reshape(count, 1)
        designs.append(roots * design)
        offsets.append(roots * ops.reshape(ops.broadcast(form.offset, (*square.shape, side)), (count, side)))
    design, offset = np.vstack(designs), ops.concatenate(offsets)
    basis, factor = np.linalg.qr(design)
    width, diagonal = design.shape[1], np.abs(factor.diagonal())
    if len(diagonal) < width or (diagonal <= _INDEPENDENT * np.linalg.norm(design, axis=0)).any():
        return None

    fitted = ops.matmul(basis.T, offset)
    spread_out = side * (LOG_ROOT_TWO_PI - 0.5 * ops.log(shared)) + 0.5 * ops.logdet(covariance)
    log_masses = [
        -0.5 * shared * ops.mahalanobis(offset - ops.matmul(basis, fitted), covariance),
        width * spread_out - side * np.log(diagonal).sum(),
    ]
    noise = ops.unknown(f"{variables[0].attr}.noise", (width, side))
    joint = ops.matmul(np.linalg.inv(factor), noise - fitted)
    law = families.MV_NORMAL(ops.broadcast(0, (side,)), covariance / shared)
    return Block(log_masses, [Conditional(noise, law)], cut_into(joint, variables), [])


def _design(form: Affine, shape: tuple[int, ...], variables: Sequence[Node]) -> Array | None:
    """What each row takes of each vector of coefficients; None unless that is the same in every coordinate."""
    matrices, side = [form.matrix(x, shape) for x in variables], shape[-1]
    if not all(matrix.settled for matrix in matrices):
        return None
    whole = np.concatenate([matrix.value for matrix in matrices], axis=-1)
    whole = whole.reshape(-1, side, whole.shape[-1] // side, side)
    design = whole[:, 0, :, 0]
    return design if np.array_equal(whole, design[:, None, :, None] * np.eye(side)[:, None]) else None
