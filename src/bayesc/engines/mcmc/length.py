"""Runs chains for as long as that helps, and keeps as many of their draws as are worth keeping."""

import math
from collections.abc import Callable

import numpy as np

from bayesc.engines.mcmc.chains import Chains
from bayesc.engines.mcmc.checks import APART, LEAST_ESS, WANTED_ESS, Review
from bayesc.engines.result import Options
from bayesc.errors import MethodError
from bayesc.expr import Array
from bayesc.numerics.diagnostics import diagnose

MOST_WORK = 3e11  # instructions, to reach the ESS that is wanted: about half a minute
_TO_PASS = 2  # times as much, or as all the work before the first review, just to pass the checks
_MOST_TRANSITIONS = 80_000
_MOST_KEPT = 2e6  # numbers, past which a summary of draws that repeat each other costs more than it tells
_MOST_GROWTH = 4  # in one round
_OUT_OF_REACH = 10  # times the work allowed: an estimate of ESS from short chains is seldom that far too low
_MOST_NUMBERS = 2e9  # in the draws
_WATCHED, _MARGIN = 60, 1.15  # elements whose ESS stands for all, an allowance for the others, and one for chance
_MOST_TOPPED_UP = 3
_EXPENSIVE = 1e4  # instructions for each number drawn, from which one more round costs less than spare draws


class Run:
    """Each chain reports the draws that the user asked for, or else at least its share of `in_all`."""

    review: Review  # of the draws so far

    def __init__(self, chains: Chains, options: Options, in_all: int) -> None:
        self.chains, self.is_fixed = chains, options.draws is not None
        self.draws = options.draws or max(100, in_all // chains.count)
        self._price = self._allowed = 0.0  # instructions for one transition, and for all of them

    def extend(self, draws: int | None = None, slowest: Array | None = None) -> None:
        """If the `slowest` axes are known, they and a few others top up the draws, so that all are diagnosed once."""
        chains, draws = self.chains, draws or self.draws
        self._advance(draws)
        if slowest is not None and not self.is_fixed:
            size = chains.target.size
            watched = np.append(slowest, chains.rng.choice(size, min(_WATCHED, size // 32 + 1)))
            found = diagnose(np.moveaxis(chains.points, -1, 0)[watched])
            shortfalls = np.maximum(WANTED_ESS / found.ess_bulk, 2 * LEAST_ESS / found.ess_tail)
            shortfall = max(shortfalls.max(), _MARGIN * shortfalls[len(slowest) :].max())
            if 1 < shortfall < _MOST_TOPPED_UP:
                self._advance(math.ceil(draws * (_MARGIN * shortfall - 1) / 20) * 20)
        self.review = Review(chains)

    def lengthen(self, is_rough: Callable[[], bool] = lambda: False) -> None:
        """Until the chains are long enough, unless the user has said how long they are to be."""
        while not self.is_fixed and not is_rough() and (more := self._further(self.chains, self.review)):
            del self.review  # which frees its draws, before longer chains take their place
            self.extend(more)

    def _advance(self, draws: int) -> None:
        chains, before = self.chains, self.chains.work
        if chains.count * draws * max(chains.target.size, 10) > _MOST_NUMBERS:
            cause = f"{chains.count} chains of {draws} draws in {chains.target.size} dimensions would not fit in memory"
            raise MethodError(cause, fix="ask for fewer draws or chains")
        with chains.target.workers.timed():
            chains.extend(draws)
        self._price = (chains.work - before) / (chains.count * draws * chains.stride)

    def _further(self, chains: Chains, review: Review) -> int:
        """The draws to add to each chain, which is thinned first if it would grow too large; or 0."""
        length = chains.points.shape[1]
        if review.frozen or not (review.shortfall > 1 and review.r_hat.value < APART):
            return max(0, self.draws - length) if chains.stride == 1 else 0
        least = self.draws / (length * chains.stride)  # a pilot is always completed
        growth = max(least, min(self._growth(chains, review), _MOST_GROWTH, _MOST_TRANSITIONS / chains.transitions))
        if growth < 1.05:
            return 0
        wanted = math.ceil(length * growth / 20) * 20
        factor = wanted // self.draws
        if chains.thins and factor > 1 and wanted * chains.count * chains.target.size > _MOST_KEPT:
            chains.thin(factor)
            wanted = -(-wanted // factor)
        return wanted - chains.points.shape[1]

    def _growth(self, chains: Chains, review: Review) -> float:
        """Toward the ESS that is wanted while that is cheap, then toward passing the checks while that is in reach."""
        spent = max(self._price * chains.transitions, 1.0)
        self._allowed = self._allowed or _TO_PASS * max(MOST_WORK, 2 * chains.work)
        cheap, allowed = (1 + (most - chains.work) / spent for most in (MOST_WORK, self._allowed))
        if review.failing > _OUT_OF_REACH * min(allowed, _MOST_TRANSITIONS / chains.transitions):
            return 1.0
        needed = min(1.3 * review.failing, allowed) if review.failing > 1 else 1.0
        margin = 1.05 if self._price > _EXPENSIVE * chains.target.size else _MARGIN
        return max(min(margin * review.shortfall, cheap), needed)
