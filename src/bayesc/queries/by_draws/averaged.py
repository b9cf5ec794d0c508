"""A mixture of exact laws over some of a sampler's draws, which reports its diagnostics as draws do."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from bayesc.engines.result import Result
from bayesc.expr import Array
from bayesc.marginals import Marginal, entries

WANTED_ESS = 2500  # a little above what the sampler asks of its own unknowns


class Averaged(Marginal):
    method = "mcmc"

    def checked(self, result: Result, checks: Mapping[str, Array]) -> Self:
        """`checks` has an array for each key that is added to the summaries."""
        self._sampler, self._checks = getattr(result, "sampler", ""), checks
        return self

    def summary_entries(self, level: float) -> list[dict[str, Any]]:
        rows = zip(*map(entries.plain, self._checks.values()), strict=True)
        return [
            entry | {"sampler": self._sampler} | dict(zip(self._checks, row, strict=True))
            for entry, row in zip(super().summary_entries(level), rows, strict=True)
        ]

    def least_mixed(self) -> Array:
        checks = self._checks
        return np.array([checks["ess_bulk"].argmin(), checks["ess_tail"].argmin(), checks["r_hat"].argmax()])

    def _narrow(self, index: Array) -> None:
        super()._narrow(index)  # type: ignore[safe-super]
        self._checks = {key: self.pick(column, index) for key, column in self._checks.items()}
