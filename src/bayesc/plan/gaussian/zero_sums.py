"""Writes the vectors that sum to 0 in their free coordinates, so that a block has no constraint left."""

from collections.abc import Callable, Mapping, Sequence

from bayesc.conjugacy.separate import Piece
from bayesc.expr import Node, ops, substitute
from bayesc.families.domains.zero_sums import ZeroSums
from bayesc.plan.gaussian.dense import Block

_MOST_AREAS = 2000  # the basis is a dense square


def in_coordinates(
    variables: Sequence[Node],
    constraints: Mapping[Node, ZeroSums],
    pieces: Sequence[Piece],
    integrate: Callable[[list[Node], list[Piece]], Block | None],
) -> Block | None:
    if sum(x.size for x in constraints) > _MOST_AREAS:
        return None
    bases = {x: ops.as_node(zero_sums.basis()) for x, zero_sums in constraints.items()}
    free = {x: ops.unknown(f"{x.attr}.free", basis.shape[1:]) for x, basis in bases.items()}
    images = {x: basis @ free[x] for x, basis in bases.items()}
    rewritten = [piece._replace(function=substitute(piece.function, images)) for piece in pieces]
    if (block := integrate([free.get(x, x) for x in variables], rewritten)) is None:
        return None
    definitions = dict(block.definitions)
    for x, z in free.items():
        definitions[x.attr] = bases[x] @ definitions.pop(z.attr, z)
    return block._replace(definitions=definitions)
