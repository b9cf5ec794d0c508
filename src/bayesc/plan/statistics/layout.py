"""Which statistics suffice for a log density that has one row in each position of its first axis.

A cell is a distinct combination of the elements that the rows gather. Within a cell, rows differ only in their data.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from bayesc.conjugacy.separate import Piece, normalise, split
from bayesc.conjugacy.squares import Square, square_of
from bayesc.expr import ELEMENTWISE, Interval, Node, gather, ops, substitute_all, walk
from bayesc.expr.reuse import reused
from bayesc.expr.text import spelt
from bayesc.model.graph import Quantity

_LONGEST_SUM = 64  # each term is a feature, and the work of compressing grows with their square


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
    rows: int
    constant: list[Piece]
    parts: list[Summed | Squared]

    def terms(self, quantities: Mapping[str, Quantity]) -> dict[str, Summed | Squared]:
        """Each part by the text of what its statistic multiplies, which is the same for any rows and levels."""
        found: dict[str, Summed | Squared] = {}
        for part in self.parts:
            text = _key(part, quantities)
            while text in found:
                text += "'"
            found[text] = part
        return found


def layout(density: Node, ranges: Mapping[str, Interval]) -> Layout | None:
    """None where no statistics of a fixed size suffice."""
    if not density.shape:
        return None
    names, found = density.unknowns, Layout(density.shape[0], [], [])
    for whole in split(density, names):
        if (square := square_of(whole)) and gathers(whole.function, len(whole.shape)) is None:
            if (squared := _squared(square, names)) is None:
                return None
            found.parts.append(squared)
            continue
        separate = gathers(whole.function, len(whole.shape)) is not None
        for piece in [whole] if separate else normalise(whole, names, ranges):
            if piece.function is ops.ONE:
                found.constant.append(piece)
            elif (indices := gathers(piece.function, len(piece.shape))) is not None:
                found.parts.append(Summed(piece, indices))
            else:
                return None
    return found


def gathers(function: Node, rank: int) -> tuple[Node, ...] | None:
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
    outer = gathers(square.scale, 1)
    if len(square.shape) != 1 or outer is None or (square.covariance is not None and square.covariance.ndim > 2):
        return None
    if not _none_negative(square.weight):
        return None
    local, shared, offsets, indices = list[Piece](), list[Piece](), [], list(outer)
    for piece in _written_out(square.residual, names):
        function = piece.function
        if len(piece.shape) > square.residual.ndim:
            return None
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
        elif (own := gathers(function, rank)) is not None:
            (local if own else shared).append(piece._replace(shape=square.shape))
            indices += own
        else:
            return None
    features = [*local, *shared, Piece(ops.add(*offsets), ops.ONE, square.shape)]
    return Squared(square, features, len(features) if outer else len(local), tuple(dict.fromkeys(indices)))


@reused
def _none_negative(weights: Node) -> bool:
    return bool((weights.value >= 0).all())


def _written_out(residual: Node, names: frozenset[str]) -> Iterator[Piece]:
    """Its pieces, with one for each term of a short sum within the row, such as [1, x] @ u[g]."""
    for piece in split(residual, names):
        if residual.ndim == 1 and len(piece.shape) == 2 and piece.shape[1] <= _LONGEST_SUM:
            for column in map(ops.as_node, ops.positions(piece.shape).T):
                coefficient, function = (gather(ops.broadcast(x, piece.shape), column) for x in piece[:2])
                yield Piece(ops.core(coefficient), ops.core(function), residual.shape)
        else:
            yield piece


def _key(part: Summed | Squared, quantities: Mapping[str, Quantity]) -> str:
    from bayesc.plan.statistics.keys import key_of_squares

    if isinstance(part, Summed):
        nodes = [part.piece.function]
    else:
        spread = [part.square.scale, *([] if part.square.covariance is None else [part.square.covariance])]
        nodes = [*(feature.function for feature in part.features), *spread]
    # Positions shift when a level arrives, so a gather is named by its columns and an element by its label.
    named = {index: ops.data(_columns_behind(index), None, index.shape) for index in part.indices}
    for node in walk(nodes):
        if node.op == "take" and node.args[0].op == "unknown" and node.args[1].op == "number":
            named[node] = ops.data(quantities[node.args[0].attr].keys()[int(node.args[1].attr)], None)
    nodes = list(substitute_all(nodes, named))
    if isinstance(part, Summed):
        return spelt(nodes[0])
    return key_of_squares(nodes[: len(part.features)], nodes[len(part.features) :])


def _columns_behind(index: Node) -> str:
    return ", ".join(sorted({node.attr for node in walk([index]) if node.op == "data" and node.attr}))
