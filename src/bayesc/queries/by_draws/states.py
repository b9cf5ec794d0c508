"""The states of a chain that was summed out under a sampler: their smoothed probabilities, averaged over its draws.

Given the other unknowns these are exact, so a few draws often tell as much as thousands of drawn paths would.
"""

from collections.abc import Mapping

import numpy as np

from bayesc.engines.result import Result
from bayesc.expr import Array, Program
from bayesc.families.markov import MarkovChain
from bayesc.marginals.table import ProbabilityTable
from bayesc.queries.by_draws.averaged import WANTED_ESS, Averaged

_FEWEST_DRAWS, _FIRST_STEPS = 8, 320_000  # a longer series fixes its unknowns better, so it needs fewer draws
_PATIENCE, _LEAST_ESS = 2e7, 400  # steps in all the draws, after which an ESS that passes the checks will do
_MOST_NUMBERS = 20_000_000  # in the coefficients of a regression
_SQUARE_KURTOSIS = 14  # the variance of a sample's variance, times its size, for a squared Normal
_LONG, _MANY = 2000, 200


class AveragedTable(Averaged, ProbabilityTable):
    """With a row for each step."""


def averaged_states(law: MarkovChain, result: Result, chains: int) -> AveragedTable:
    program, (steps, count) = Program([law.smoothed]), law.smoothed.shape
    total, values = len(result.weights), law.lowest + np.arange(count)
    draws = {name: result.values[name] for name in sorted(law.smoothed.unknowns)}
    checked = getattr(result, "diagnostics", {}).values()
    least_ess = min(float(np.nan_to_num(one.ess_bulk, nan=np.inf).min()) for one in checked)
    length, wanted = total // chains, max(_FEWEST_DRAWS, _FIRST_STEPS // steps)
    while True:
        used = min(length, max(2, -(-wanted // chains)))
        chosen = (np.arange(chains)[:, None] * length + (2 * np.arange(used) + 1) * length // (2 * used)).ravel()
        weights, basis = _regression(draws, chosen, _MOST_NUMBERS // steps)
        plain, weighted, squares = np.zeros((steps, count)), np.zeros((steps, count)), np.zeros(steps)
        by_chain, explained = np.zeros((chains, steps)), np.zeros((basis.shape[1], steps))
        # NumPy is quickest with one draw or with many.
        for some in np.array_split(np.arange(len(chosen)), chains * (used if steps > _LONG else 1 + used // _MANY)):
            chances = program({name: x[..., chosen[some]] for name, x in draws.items()})[0]
            means = np.einsum("k,skd->ds", values, chances)
            plain += chances.sum(axis=-1)
            weighted += np.einsum("skd,d->sk", chances, weights[some])
            squares += np.square(means).sum(axis=0)
            for row, own in zip(explained, basis[some].T, strict=True):
                row += np.einsum("d,ds->s", own, means)
            by_chain += np.einsum("cd,ds->cs", (some // used == np.arange(chains)[:, None]) / used, means)
        chances = np.maximum(weighted, plain / len(chosen) / 4)  # a line can take a remote chance below 0
        chances /= chances.sum(axis=1, keepdims=True)
        variance = np.einsum("sk,sk->s", chances, np.square(values - (chances @ values)[:, None]))
        spread = np.maximum(squares - len(chosen) * by_chain.mean(axis=0) ** 2, 0)
        freedom = len(chosen) - 1 - len(explained)
        left = np.maximum(spread - np.einsum("rs,rs->s", explained, explained), 0) / freedom
        # What a line leaves is skewed, as a square is, so a few draws mostly miss its tail. Its variance is therefore
        # taken two standard errors high, and as at a draw that the line was not fitted to.
        left *= (1 + 2 * np.sqrt(_SQUARE_KURTOSIS / freedom)) * len(chosen) / freedom
        # The error of these draws as an estimate of them all, and the sampler's own.
        error = left * max(weights @ weights - 1 / total, 0) + spread / (len(chosen) - 1) / min(least_ess, total)
        is_certain = variance < 1e-12  # where rounding is all that is left of the error
        ess = np.where(is_certain, np.inf, variance / error).clip(max=total)
        enough = _LEAST_ESS if len(chosen) * steps > _PATIENCE else min(least_ess, WANTED_ESS)
        if used == length or ess.min() >= enough:
            break
        wanted = len(chosen) * int(np.clip(1.3 * enough / ess.min(), 2, 16))
    # Chains differ in their few draws by chance, which R-hat over all their draws would not show.
    apart = np.maximum(by_chain.var(axis=0) - spread / len(chosen) * (1 / used - 1 / length), 0)
    r_hat = np.where(is_certain, 1, np.sqrt(variance / (variance - np.minimum(apart, 0.99 * variance))))
    checks = {"mcse": np.sqrt(error), "ess_bulk": ess, "ess_tail": ess, "r_hat": r_hat}
    return AveragedTable(values, chances).checked(result, checks)


def _regression(draws: Mapping[str, Array], chosen: Array, most: int) -> tuple[Array, Array]:
    """Weights under which the `chosen` draws have the mean of them all, and an orthonormal basis of what they vary in.

    These are control variates. With too few draws for each unknown, or over `most` unknowns, the weights are equal.
    """
    equal = np.full(len(chosen), 1 / len(chosen))
    rows = [x.reshape(-1, x.shape[-1]) for x in draws.values()]
    if not 0 < sum(map(len, rows)) <= min(most, len(chosen) // 2):
        return equal, np.empty((len(chosen), 0))
    every = np.concatenate(rows)
    some = (every[:, chosen].T - every.mean(axis=1)) / np.maximum(every.std(axis=1), 1e-300)
    basis, lengths, directions = np.linalg.svd(some - some.mean(axis=0), full_matrices=False)
    kept = lengths > 1e-6 * lengths[0]  # shares that add up to 1 have a direction fewer
    return equal - basis[:, kept] @ (directions[kept] @ some.mean(axis=0) / lengths[kept]), basis[:, kept]
