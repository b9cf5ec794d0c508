"""The Gaussian check: whether the pieces of a log density are squares of affine residuals."""

from collections.abc import Iterable, Set
from typing import NamedTuple

from bayesc.conjugacy.separate import Piece
from bayesc.expr import Affine, Node, Shape, affine, ops


class Square(NamedTuple):
    """-weight * scale * residual^2 / 2, summed over `shape`; with a covariance, the residual has one more axis."""

    weight: Node  # free of the unknowns in question
    scale: Node  # the rest of the precision
    residual: Node
    shape: Shape
    covariance: Node | None = None


Squares = list[tuple[Square, Affine]]  # each with its residual as an affine form


def square_of(piece: Piece) -> Square | None:
    factors = ops.factors_of(piece.function)
    squared = [f for f in factors if ops.split_power(f)[1] == 2]
    forms = [f for f in factors if f.op == "mahalanobis"]
    chosen = forms or [f for f in squared if f.args[0].op == "add"] or squared
    if not chosen:
        return None
    scale = ops.mul(*(factor for factor in factors if factor is not chosen[0]))
    return Square(-2 * piece.coefficient, scale, chosen[0].args[0], piece.shape, chosen[0].args[1] if forms else None)


def affine_squares(pieces: Iterable[Piece], names: Set[str]) -> Squares | None:
    """None unless each piece is a square, with a residual that is affine in the unknowns and nothing else of them."""
    found = []
    for piece in pieces:
        square = square_of(piece)
        if square is None or square.scale is not ops.ONE or (form := affine(square.residual, names)) is None:
            return None
        if square.covariance is not None and not names.isdisjoint(square.covariance.unknowns):
            return None
        found.append((square, form))
    return found
