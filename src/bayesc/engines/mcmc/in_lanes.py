"""A target whose many rows are summed by compiled code for eight points at once. NumPy does the rest."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bayesc.engines.mcmc.target import Target
from bayesc.expr import Array, Node, Program
from bayesc.expr.operations.record import RELATIVE_STEP
from bayesc.expr.row_sums import row_sum

if TYPE_CHECKING:
    from bayesc.codegen.in_lanes import LaneSum

_LEAST_ROWS = 300  # NumPy takes about as long over fewer as a new process takes to load the compiler
_LANES = 8


class InLanes(Target):
    def __init__(self, plain: Target, rest: Node, rows: LaneSum) -> None:
        vars(self).update(vars(plain))
        self._sum, self._numbers = rows, Program([rest, *rows.numbers])

    @classmethod
    def of(cls, plain: Target) -> InLanes | None:
        """None unless the density is a few numbers and then one pass over many rows."""
        if (form := row_sum(plain.scale.log_density, _LEAST_ROWS)) is None:
            return None
        from bayesc.codegen.in_lanes import LaneSum, NotInline

        try:
            return cls(plain, form.rest, LaneSum(form))
        except NotInline:
            return None

    @property
    def cost(self) -> int:
        return self._sum.cost

    def _chunks(self, points: Array) -> list[Array]:
        length = -(-len(super()._chunks(points)[0]) // _LANES) * _LANES
        return [points[start : start + length] for start in range(0, len(points), length)]

    def _numbers_at(self, points: Array) -> Array:
        found = self._numbers(self._values(points))
        numbers = np.empty((len(found), len(points)))
        for row, values in zip(numbers, found, strict=True):
            row[:] = values
        return numbers

    @np.errstate(all="ignore")
    def _evaluate(self, points: Array) -> Array:
        numbers = self._numbers_at(points)
        return numbers[0] + self._sum.totals(numbers[1:])

    def with_gradient(self, points: Array) -> tuple[Array, Array]:
        """Good enough for a search: the derivatives of the few numbers are central differences."""
        steps = RELATIVE_STEP * np.maximum(np.abs(points), 1)
        moves = steps[:, None] * np.eye(self.size)
        around = points[:, None] + np.concatenate([np.zeros_like(moves[:, :1]), moves, -moves], axis=1)
        numbers = self._numbers_at(around.reshape(-1, self.size)).reshape(-1, *around.shape[:2])
        jobs = [partial(self._sum.with_derivatives, some.T) for some in self._chunks(numbers[1:, :, 0].T)]
        found = self.workers.run(jobs, self.cost * len(points) * (len(jobs) > 1), "warming up")
        totals, derivatives = (np.concatenate(each, axis=-1) for each in zip(*found, strict=True))
        changes = np.nan_to_num(numbers[..., 1 : 1 + self.size] - numbers[..., 1 + self.size :], nan=0)
        by_rows = np.einsum("np,npk->pk", derivatives, changes[1:])
        return numbers[0, :, 0] + totals, (changes[0] + by_rows) / (2 * steps)
