"""The matrix Normal (Kronecker) route: vectors whose squares share one covariance, and treat its coordinates alike."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bayesc import families
from bayesc.conjugacy.separate import with_last_axes
from bayesc.conjugacy.squares import Squares
from bayesc.expr import Affine, Array, Node, Shape, element_index, ops, variable_of
from bayesc.numerics.constants import LOG_ROOT_TWO_PI
from bayesc.plan.gaussian.dense import Block, cut_into, residuals_of, shared_scale
from bayesc.plan.gaussian.grouped import project
from bayesc.plan.gaussian.structure import group_effects
from bayesc.plan.part import Conditional

_MOST_ENTRIES = 20_000_000  # of the design, written out for every coordinate
_INDEPENDENT = 1e-12  # the least share of a column that those before it must leave


class _LeastSquares(NamedTuple):
    """The fit of the vectors of coefficients, which is the same whatever the covariance is."""

    residuals: list[tuple[Node, Node]]  # a weight for each row, and its vector
    precisions: Node  # one for each vector of coefficients, as a multiple of the inverse of the covariance
    shape: Shape  # of the noise: those vectors, each with the one covariance
    coefficients: Callable[[Node], dict[str, Node]]  # given the noise


def integrate(variables: Sequence[Node], squares: Squares) -> Block | None:
    """The covariance stays whole, for a Wishart kernel to find."""
    covariance, x = squares[0][0].covariance, variables[0]
    if covariance is None or covariance.ndim > 2 or any(square.covariance is not covariance for square, _ in squares):
        return None
    side = covariance.shape[-1]
    shared, weights = shared_scale(squares, [], True)
    fit = _by_groups(x, squares, weights, side) if len(variables) == 1 else None
    if fit is None and covariance.unknowns:  # a known one is whitened, which any back end serves
        fit = _by_qr(variables, squares, weights, side)
    if fit is None:
        return None
    log_masses = [-0.5 * shared * weight * ops.mahalanobis(residual, covariance) for weight, residual in fit.residuals]
    spread_out = LOG_ROOT_TWO_PI - 0.5 * (ops.log(fit.precisions) + ops.log(shared))
    log_masses.append(side * spread_out + 0.5 * ops.logdet(covariance))
    if not fit.precisions.shape:
        law = families.MV_NORMAL(fit.coefficients(ops.ZERO)[x.attr], covariance / shared / fit.precisions)
        return Block(log_masses, [Conditional(x, law)], {}, [])
    noise = ops.unknown(f"{x.attr}.noise", fit.shape)
    law = families.MV_NORMAL(ops.broadcast(0, (side,)), covariance / shared)
    return Block(log_masses, [Conditional(noise, law)], fit.coefficients(noise), [])


def _by_groups(x: Node, squares: Squares, weights: list[Node], side: int) -> _LeastSquares | None:
    """By formula, if each row takes just one vector: in time linear in the groups, and in symbols too."""
    forms = [form for _, form in squares]
    if not group_effects([x], forms) or not all(map(_is_coordinatewise, forms)):
        return None
    rows = [
        residuals_of(square._replace(shape=(*square.shape, side)), form, with_last_axes(weight, 1), [x], [], 0)
        for (square, form), weight in zip(squares, weights, strict=True)
    ]
    rows, pivot = project(rows, 0, x, ())
    residuals = [(ops.broadcast(_first(one.weight), one.shape[:-1]), one.rest) for one in rows]
    precisions = _first(pivot.precision)
    scale = with_last_axes(precisions**-0.5, 1)
    return _LeastSquares(residuals, precisions, x.shape, lambda noise: {x.attr: scale * noise - pivot.rest})


def _by_qr(variables: Sequence[Node], squares: Squares, weights: list[Node], side: int) -> _LeastSquares | None:
    counts = [math.prod(square.shape) for square, _ in squares]
    if any(x.shape[-1:] != (side,) for x in variables):
        return None
    if sum(counts) * side * sum(x.size for x in variables) > _MOST_ENTRIES:
        return None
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
    return _LeastSquares(
        [(ops.ONE, offset - ops.matmul(basis, fitted))],
        ops.as_node(diagonal**2),
        (width, side),
        lambda noise: cut_into(ops.matmul(np.linalg.inv(factor), noise - fitted), variables),
    )


def _first(alike: Node) -> Node:
    """Of values that are the same along their last axis."""
    return ops.subscript(alike, (..., 0)) if alike.shape else alike


def _is_coordinatewise(form: Affine) -> bool:
    """Whether coordinate i of the residual is the same multiple of coordinate i of the unknown, for every i."""
    ((leaf, slope),) = form.slopes.items()
    size, index = variable_of(leaf).shape[-1:], element_index(leaf, leaf.shape)
    aligned = bool(size) and leaf.shape[-1:] == size and (index % size[0] == np.arange(size[0])).all()
    return bool(aligned) and slope.shape[-1:] in ((), (1,))


def _design(form: Affine, shape: tuple[int, ...], variables: Sequence[Node]) -> Array | None:
    """What each row takes of each vector of coefficients; None unless that is the same in every coordinate."""
    matrices, side = [form.matrix(x, shape) for x in variables], shape[-1]
    if not all(matrix.settled for matrix in matrices):
        return None
    whole = np.concatenate([matrix.value for matrix in matrices], axis=-1)
    whole = whole.reshape(-1, side, whole.shape[-1] // side, side)
    design = whole[:, 0, :, 0]
    return design if np.array_equal(whole, design[:, None, :, None] * np.eye(side)[:, None]) else None
