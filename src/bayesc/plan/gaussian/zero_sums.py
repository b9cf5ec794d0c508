"""Writes each effect on a map as differences of free running totals, so that a block has no constraint left.

The areas of a connected part are put in a line on which neighbours are close. Each area is then its total less the one
before, and the last total is 0, so every row of the block stays sparse.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from bayesc.conjugacy.separate import Piece
from bayesc.expr import Array, Node, ops, substitute
from bayesc.plan.gaussian.dense import Block


def in_coordinates(
    variables: Sequence[Node],
    maps: Mapping[Node, tuple[Any, Array]],
    pieces: Sequence[Piece],
    integrate: Callable[[list[Node], list[Piece]], Block | None],
) -> Block | None:
    """`maps` holds the `ZeroSums` of each such effect, and its pairs of neighbours."""
    free = {x: ops.unknown(f"{x.attr}.totals", sums.others.shape) for x, (sums, _) in maps.items()}
    images = {x: _differences(free[x], sums.parts, pairs) for x, (sums, pairs) in maps.items()}
    rewritten = [piece._replace(function=substitute(piece.function, images)) for piece in pieces]
    if (block := integrate([free.get(x, x) for x in variables], rewritten)) is None:
        return None
    definitions = dict(block.definitions)
    for x, z in free.items():
        definitions[x.attr] = substitute(images[x], {z: definitions.pop(z.attr, z)})
    # The density is in orthonormal coordinates, and n differences stretch a volume by the root of n.
    jacobians = [ops.as_node(0.5 * np.log(sums.sizes)) for sums, _ in maps.values()]
    return block._replace(log_masses=[*block.log_masses, *jacobians], definitions=definitions)


def _differences(totals: Node, parts: Array, pairs: Array) -> Node:
    graph = sparse.csr_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(len(parts),) * 2)
    line = reverse_cuthill_mckee(graph)
    line = line[np.argsort(parts[line], kind="stable")]
    has_total = np.append(np.diff(parts[line]) == 0, False)
    total, places = np.maximum(has_total.cumsum() - 1, 0), np.argsort(line)
    own, before = (ops.take(totals, total[at]) * (1.0 * has_total[at]) for at in (places, places - 1))
    return own - before
