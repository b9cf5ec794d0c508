"""Cuts a short vector for each group, such as an intercept and a slope, into one group effect for each coordinate.

Those are then eliminated in turn, group by group, in time that is linear in the groups.
"""

from collections.abc import Callable, Sequence

import numpy as np

from bayesc.conjugacy.separate import Piece
from bayesc.conjugacy.squares import Squares
from bayesc.expr import Node, gather, ops, substitute_all, walk
from bayesc.expr.dimension import Dimension
from bayesc.plan.gaussian.dense import Block
from bayesc.plan.gaussian.structure import group_effects

_WIDEST = 6  # the formulas grow with the cube of the width
_FEWEST_ELEMENTS = 13  # a smaller matrix costs less whole


def _candidates(variables: Sequence[Node], squares: Squares) -> list[Node]:
    """A matrix of which each row takes one element is a group effect as it stands."""
    matrices = [x for x in variables if x.ndim == 2 and not any(isinstance(n, Dimension) for n in x.shape)]
    narrow = [x for x in matrices if 1 < x.shape[1] <= min(_WIDEST, x.shape[0]) and x.size >= _FEWEST_ELEMENTS]
    vectors = frozenset().union(*(square.residual.unknowns for square, _ in squares if square.covariance is not None))
    return [x for x in narrow if x.attr in vectors or not group_effects([x], [form for _, form in squares])]


def by_columns(
    variables: Sequence[Node],
    pieces: Sequence[Piece],
    squares: Squares,
    integrate: Callable[[list[Node], list[Piece]], Block | None],
) -> Block | None:
    """None unless every mention of each candidate stays within one of its columns."""
    columns = {
        x: [ops.unknown(f"{x.attr}[:,{k}]", x.shape[:1]) for k in range(x.shape[1])]
        for x in _candidates(variables, squares)
    }
    names = {x.attr for x in columns}
    if not columns or any(one.covariance is not None and one.covariance.shape[-1] > _WIDEST for one, _ in squares):
        return None
    pieces = [part for piece in pieces for part in _by_coordinate(piece, names)]
    functions = [piece.function for piece in pieces]
    mentions = {
        node: column
        for node in walk(functions, lambda node: bool(node.unknowns))
        if node.op == "take"
        and node.args[0] in columns
        and (column := _within(node, columns[node.args[0]])) is not None
    }
    functions = substitute_all(functions, mentions)
    if any(names & function.unknowns for function in functions):
        return None
    block = integrate(
        [column for x in variables for column in columns.get(x, [x])],
        [piece._replace(function=function) for piece, function in zip(pieces, functions, strict=True)],
    )
    if block is None:
        return None
    definitions = dict(block.definitions)
    for x, own in columns.items():
        definitions[x.attr] = ops.stack([ops.broadcast(definitions.pop(one.attr), one.shape) for one in own], 1)
    return block._replace(definitions=definitions)


def _by_coordinate(piece: Piece, names: set[str]) -> list[Piece]:
    if piece.function.op == "mahalanobis":
        deviation, covariance = piece.function.args
        coordinates = _last_axis(deviation, piece.shape + covariance.shape[-1:])
        pairs = _decorrelated(coordinates, covariance)
        return [Piece(piece.coefficient / variance, residual**2, piece.shape) for residual, variance in pairs]
    if len(piece.shape) != 2 or piece.shape[1] > _WIDEST or names.isdisjoint(piece.function.unknowns):
        return [piece]
    parts = zip(_last_axis(piece.coefficient, piece.shape), _last_axis(piece.function, piece.shape), strict=True)
    return [Piece(ops.core(coefficient), ops.core(function), piece.shape[:1]) for coefficient, function in parts]


def _last_axis(node: Node, shape: tuple[int, ...]) -> list[Node]:
    """Its elements at each position of the last axis. What is the same in every row stays one number."""
    places = ops.positions(shape)
    parts = [gather(ops.broadcast(node, shape), ops.as_node(places[..., k])) for k in range(shape[-1])]
    repeated = {
        part: ops.take(part.args[0], int(part.args[1].value.flat[0]))
        for part in walk(parts, lambda part: bool(part.unknowns))
        if part.op == "take" and part.shape and part.args[1].settled and not np.ptp(part.args[1].value)
    }
    return substitute_all(parts, repeated)


def _decorrelated(coordinates: list[Node], covariance: Node) -> list[tuple[Node, Node]]:
    """Each coordinate less its regression on those before it, with its variance: an LDL' factor, in single numbers."""
    width = len(coordinates)
    table = [_last_axis(row, row.shape) for row in _rows(covariance)]
    residuals = list(coordinates)
    for j in range(width):
        for i in range(j + 1, width):
            coefficient = table[i][j] / table[j][j]
            residuals[i] = residuals[i] - coefficient * residuals[j]
            for k in range(j + 1, i + 1):
                table[i][k] = table[i][k] - coefficient * table[k][j]
    return [(residual, table[j][j]) for j, residual in enumerate(residuals)]


def _rows(matrix: Node) -> list[Node]:
    places = ops.positions(matrix.shape)
    return [gather(matrix, ops.as_node(places[..., i, :])) for i in range(matrix.shape[-1])]


def _within(mention: Node, columns: list[Node]) -> Node | None:
    """The same mention of one column, if it stays within one."""
    if not mention.args[1].settled or not mention.size:
        return None
    rows, places = np.divmod(mention.args[1].value.astype(np.intp), len(columns))
    if np.ptp(places):
        return None
    column = columns[int(places.flat[0])]
    return column if np.array_equal(rows, np.arange(column.size)) else ops.take(column, ops.as_node(rows))
