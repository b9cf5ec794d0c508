"""A target with many rows, compiled for whole batches of points."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from bayesc.engines.mcmc.target import Target
from bayesc.expr import Array, walk

if TYPE_CHECKING:
    from bayesc.codegen import Batched

_LEAST_ROWS = 300  # NumPy takes about as long over fewer as a new process takes to load the compiler


class InLanes(Target):
    def __init__(self, plain: Target, batched: Batched) -> None:
        vars(self).update(vars(plain))
        self._batched, self._lanes = batched, batched.lanes

    @classmethod
    def of(cls, plain: Target) -> InLanes | None:
        """None unless the density has many rows, and all of it can be computed with a point in each vector lane."""
        density = plain.scale.log_density
        if not any(x.size >= _LEAST_ROWS and not x.settled for x in walk([density], lambda x: not x.settled)):
            return None
        from bayesc.codegen import in_batches

        batched = in_batches(density, plain.scale.unknowns)
        return cls(plain, batched) if batched else None

    @property
    def cost(self) -> int:
        return self._batched.cost

    def _evaluate(self, points: Array) -> Array:
        return self._batched(points)

    def with_gradient(self, points: Array) -> tuple[Array, Array]:
        values, gradients = zip(*self._in_chunks(self._batched.with_gradient, points, "warming up"), strict=True)
        return np.concatenate(values), np.concatenate(gradients)
