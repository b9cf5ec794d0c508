"""Where a `floor` steps and a sine turns. A search would miss most of these, as there is no end to them."""

import math

import numpy as np

from bayesc.expr import Array, Node, ops, walk
from bayesc.expr.solve import solve
from bayesc.queries.integrate.batches import Batch, as_function, at_scores
from bayesc.queries.network import Intractable

_SPACING = {"floor": 1.0, "sin": math.pi / 8, "cos": math.pi / 8}  # fine enough for a sum of waves to be monotone
_SCORES = np.linspace(-7, 7, 29)  # 1e-12 lies beyond each end
_MOST_POINTS = 1 << 20
_MOST_EACH = 4000
_FEW = 32  # spacings, within which the usual search finds every crossing
_BESIDE = 1e-11  # of a spacing: far enough from a step to be on one side of it
_LEVEL = ops.unknown("\tlevel")


class Periodic:
    """One such function of the variable `x`."""

    def __init__(self, node: Node, x: Node, parameters: list[Node]) -> None:
        self._spacing, self._jumps = _SPACING[node.op], node.op == "floor"
        roots, unsolved = solve(node.args[0], _LEVEL, x)
        self._argument = as_function(node.args[0], [x, *parameters])
        self._inverses = [] if unsolved else [as_function(root, [_LEVEL, *parameters]) for root in roots]

    def points(self, batch: Batch) -> Array:
        """A row for each problem, of the values of `x` between which it is smooth and monotone; or nan."""
        count, x = len(batch.kind), at_scores(batch.kinds[:, None], _SCORES)[batch.kind]
        owner = np.arange(count)[:, None]
        steps = batch.integrand(self._argument)(x, owner) / self._spacing
        first, last = np.floor(np.fmin.reduce(steps, axis=1)), np.fmax.reduce(steps, axis=1)
        most = np.fmax.reduce(last - first, initial=0) + 2
        if most > (min(_MOST_EACH, _MOST_POINTS / count) if self._inverses else _FEW):
            raise Intractable
        if not self._inverses:
            return np.empty((count, 0))
        levels = first[:, None] + np.arange(int(most))
        if self._jumps:
            aside = _BESIDE * np.maximum(np.abs(levels) * 1e-3, 1)
            levels = np.concatenate([levels - aside, levels + aside], axis=1)
        return np.hstack([batch.integrand(inverse)(levels * self._spacing, owner) for inverse in self._inverses])


def periodic_in(root: Node, x: Node, parameters: list[Node]) -> list[Periodic]:
    parts = walk([root], lambda node: x.attr in node.unknowns)
    return [Periodic(node, x, parameters) for node in parts if node.op in _SPACING and x.attr in node.unknowns]
