"""How much longer the chains should run, and how many of their draws are worth keeping."""

import math

from bayesc.engines.mcmc.chains import Chains
from bayesc.engines.mcmc.checks import APART, Review

MOST_WORK = 3e11  # instructions, to reach the ESS that is wanted: about half a minute
_TO_PASS = 2  # times as much, or as all the work before the first review, just to pass the checks
_MOST_TRANSITIONS = 80_000
_MOST_KEPT = 2e6  # numbers, past which a summary of draws that repeat each other costs more than it tells
_MOST_GROWTH = 4  # in one round
_OUT_OF_REACH = 10  # times the work allowed: an estimate of ESS from short chains is seldom that far too low


class Length:
    def __init__(self, draws: int) -> None:
        self._draws = draws  # the fewest that each chain reports
        self.price = 0.0  # instructions for one transition
        self._allowed = 0.0

    def further(self, chains: Chains, review: Review) -> int:
        """The draws to add to each chain, which is thinned first if it would grow too large; or 0."""
        length = chains.points.shape[1]
        if review.frozen or not (review.shortfall > 1 and review.r_hat.value < APART):
            return max(0, self._draws - length) if chains.stride == 1 else 0
        least = self._draws / (length * chains.stride)  # a pilot is always completed
        growth = max(least, min(self._growth(chains, review), _MOST_GROWTH, _MOST_TRANSITIONS / chains.transitions))
        if growth < 1.05:
            return 0
        wanted = math.ceil(length * growth / 20) * 20
        factor = wanted // self._draws
        if chains.thins and factor > 1 and wanted * chains.count * chains.target.size > _MOST_KEPT:
            chains.thin(factor)
            wanted = -(-wanted // factor)
        return wanted - chains.points.shape[1]

    def _growth(self, chains: Chains, review: Review) -> float:
        """Toward the ESS that is wanted while that is cheap, then toward passing the checks while that is in reach."""
        spent = max(self.price * chains.transitions, 1.0)
        self._allowed = self._allowed or _TO_PASS * max(MOST_WORK, 2 * chains.work)
        cheap, allowed = (1 + (most - chains.work) / spent for most in (MOST_WORK, self._allowed))
        if review.failing > _OUT_OF_REACH * min(allowed, _MOST_TRANSITIONS / chains.transitions):
            return 1.0
        needed = min(1.3 * review.failing, allowed) if review.failing > 1 else 1.0
        return max(min(1.15 * review.shortfall, cheap), needed)
