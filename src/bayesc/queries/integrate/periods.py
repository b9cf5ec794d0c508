"""Where a `floor` steps and a sine turns. A search would miss most of these, as there is no end to them."""

import math

import numpy as np

from bayesc.expr import Array, Node, Program, ops, walk
from bayesc.expr.solve import solve
from bayesc.queries.integrate.batches import Batch, at_scores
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

    def __init__(self, node: Node, x: Node) -> None:
        self._name, self._spacing, self._jumps = x.attr, _SPACING[node.op], node.op == "floor"
        roots, unsolved = solve(node.args[0], _LEVEL, x)
        self._argument, self._inverse = Program([node.args[0]]), None if unsolved or not roots else Program(roots)

    def points(self, batch: Batch, values: dict[str, Array]) -> Array:
        """A row for each problem, of the values of `x` between which it is smooth and monotone; or nan."""

        def at(program: Program, name: str, x: Array) -> list[Array]:
            rows = {key: column.repeat(x.shape[1]) if len(column) > 1 else column for key, column in values.items()}
            return [np.broadcast_to(one, x.size).reshape(x.shape) for one in program(rows | {name: x.ravel()})]

        count = len(batch.kind)
        steps = at(self._argument, self._name, at_scores(batch.kinds[:, None], _SCORES)[batch.kind])[0] / self._spacing
        first, last = np.floor(np.fmin.reduce(steps, axis=1)), np.fmax.reduce(steps, axis=1)
        most = np.fmax.reduce(last - first, initial=0) + 2
        if most > (min(_MOST_EACH, _MOST_POINTS / count) if self._inverse else _FEW):
            raise Intractable
        if not self._inverse:
            return np.empty((count, 0))
        levels = first[:, None] + np.arange(int(most))
        if self._jumps:
            aside = _BESIDE * np.maximum(np.abs(levels) * 1e-3, 1)
            levels = np.concatenate([levels - aside, levels + aside], axis=1)
        return np.concatenate(at(self._inverse, _LEVEL.attr, levels * self._spacing), axis=1)


def periodic_in(root: Node, x: Node) -> list[Periodic]:
    parts = walk([root], lambda node: x.attr in node.unknowns)
    return [Periodic(node, x) for node in parts if node.op in _SPACING and x.attr in node.unknowns]
