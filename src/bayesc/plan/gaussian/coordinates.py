"""Writes the square of a correlated vector as squares of single numbers, which any way of solving a block takes."""

from bayesc.conjugacy.separate import with_last_axes
from bayesc.conjugacy.squares import Square
from bayesc.expr import Dimension, gather, ops

WIDEST = 8  # coordinates that are taken one at a time; the formulas grow with their cube


def uncorrelated(square: Square) -> list[Square]:
    """A square that has a covariance of its own for each row keeps it, if that is wide."""
    if (covariance := square.covariance) is None:
        return [square]
    width = covariance.shape[-1]
    # Coordinates are picked by position, and emitted source has rows whose number is not known.
    if width <= WIDEST and not any(isinstance(length, Dimension) for length in (*square.shape, width)):
        return _by_coordinate(square, width)
    if covariance.ndim > 2:
        return [square]
    residual = square.residual @ ops.transpose(ops.inv(ops.cholesky(covariance)))
    return [Square(with_last_axes(square.weight, 1), square.scale, residual, (*square.shape, width))]


def _by_coordinate(square: Square, width: int) -> list[Square]:
    """Each coordinate less its regression on those before it, over its variance: an LDL' factor, in single numbers."""
    vectors = ops.broadcast(square.residual, (*square.shape, width))
    places = ops.positions(vectors.shape)
    residuals = [gather(vectors, ops.as_node(places[..., k])) for k in range(width)]
    assert square.covariance is not None
    table = [[ops.subscript(square.covariance, (..., i, j)) for j in range(i + 1)] for i in range(width)]
    for j in range(width):
        for i in range(j + 1, width):
            coefficient = table[i][j] / table[j][j]
            residuals[i] = residuals[i] - coefficient * residuals[j]
            for k in range(j + 1, i + 1):
                table[i][k] = table[i][k] - coefficient * table[k][j]
    return [Square(square.weight / table[j][j], square.scale, residuals[j], square.shape) for j in range(width)]
