"""The states of a chain that was summed out under a sampler: their smoothed probabilities, averaged over its draws.

Given the other unknowns these are exact, so a few draws often tell as much as thousands of drawn paths would.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesc.engines.result import Result
from bayesc.expr import Array, Program
from bayesc.families.markov import MarkovChain
from bayesc.marginals import entries
from bayesc.marginals.table import ProbabilityTable

_FIRST_DRAWS = 16  # of each chain
WANTED_ESS = 2500  # a little above what the sampler asks of its own unknowns
_NUMBERS_AT_ONCE = 1 << 20


class AveragedTable(ProbabilityTable):
    """`checks` has an array for each key that is added to the summaries."""

    method = "mcmc"

    def __init__(self, values: Array, probabilities: Array, sampler: str, checks: Mapping[str, Array]) -> None:
        super().__init__(values, probabilities)
        self._sampler, self._checks = sampler, checks

    def summary_entries(self, level: float) -> list[dict[str, Any]]:
        rows = zip(*(entries.plain(column[self._rows]) for column in self._checks.values()), strict=True)
        return [
            entry | {"sampler": self._sampler} | dict(zip(self._checks, row, strict=True))
            for entry, row in zip(super().summary_entries(level), rows, strict=True)
        ]


def averaged_states(law: MarkovChain, result: Result, chains: int) -> AveragedTable:
    program, (steps, count) = Program([law.smoothed]), law.smoothed.shape
    by_chain = {name: x.reshape(*x.shape[:-1], chains, -1) for name, x in result.values.items()}
    length, values = len(result.weights) // chains, law.lowest + np.arange(count)
    checked = getattr(result, "diagnostics", {}).values()
    least_ess = min(float(np.nan_to_num(one.ess_bulk, nan=np.inf).min()) for one in checked)
    order = np.argsort(np.arange(length) * (np.sqrt(5) - 1) / 2 % 1)  # any first few are spread along the chain
    totals, squares, used = np.zeros((chains, steps, count)), np.zeros(steps), 0
    while True:
        fresh = order[used : max(2 * used, _FIRST_DRAWS)]
        for chain in range(chains):
            for some in np.array_split(fresh, min(len(fresh), 1 + len(fresh) * steps * count // _NUMBERS_AT_ONCE)):
                chances = program({name: x[..., chain, some] for name, x in by_chain.items()})[0]
                totals[chain] += chances.sum(axis=-1)
                squares += np.square(values @ chances).sum(axis=-1)
        used += len(fresh)
        means = totals @ values / used
        mean = means.mean(axis=0)
        variance = np.einsum("csk,sk->s", totals, np.square(values - mean[:, None])) / (used * chains)
        error = np.maximum(squares / (used * chains) - mean**2, 0) / min(used * chains, least_ess)
        is_certain = variance < 1e-12  # where rounding is all that is left of the error
        ess = np.where(is_certain, np.inf, variance / error).clip(max=len(result.weights))
        if used == length or ess.min() >= min(least_ess, WANTED_ESS):
            break
    r_hat = np.where(is_certain, 1, np.sqrt(variance / (variance - means.var(axis=0))))
    checks = {"mcse": np.sqrt(error), "ess_bulk": ess, "ess_tail": ess, "r_hat": r_hat}
    return AveragedTable(values, totals.sum(axis=0), getattr(result, "sampler", ""), checks)
