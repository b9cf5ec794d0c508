"""Whether the chains can be trusted; and if not, which variable shows it and what is likely to be the cause."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from bayesc.engines.mcmc.chains import Chains
from bayesc.engines.mcmc.labellings import MOST_LABELLINGS, Labellings, TooManyLabellings
from bayesc.engines.mcmc.tails import has_endless_ridge
from bayesc.expr import Array
from bayesc.numerics.diagnostics import Diagnostics, diagnose, diagnose_all, mean_error

WANTED_ESS, LEAST_ESS, MOST_R_HAT = 2000, 400, 1.01
APART = 1.3  # an R-hat that no more draws will mend
_SEVERAL_MODES = (
    "the posterior has several modes; if they differ only in their labels, put the parts in order with Ordered"
)


class Worst(NamedTuple):
    name: str
    value: float


class Review:
    """The draws of the free unknowns on their own scale, and the worst of their diagnostics."""

    def __init__(self, chains: Chains) -> None:
        self.chains = chains
        count, draws, size = chains.points.shape
        self.points = chains.points.reshape(count * draws, size)
        self.values = chains.target.natural(self.points)
        self.labellings: Labellings | None = None
        self._uncovered = ""  # the unknowns whose labellings are too many
        try:
            self.labellings = chains.target.labels.among(self.values, count, chains.leaps)
        except TooManyLabellings as names:
            self._uncovered = str(names)
        self._folded = self.values
        if labellings := self.labellings:
            self._folded = labellings.relabelled(self.values, labellings.nearest(self.values))
            self.values = labellings.relabelled(self.values, chains.rng.integers(labellings.count, size=count * draws))
        self.diagnostics = diagnose_all(self._folded, count, partial(chains.target.workers.run, task="sampling"))
        for name, x in self.values.items() if labellings else ():  # the random labels add to the error of a mean
            error = mean_error(x.reshape(*x.shape[:-1], count, draws))
            self.diagnostics[name] = self.diagnostics[name]._replace(mcse=error)
        self.frozen = _frozen(chains)
        for name in self.frozen:  # which the diagnostics would take for constants, and well known
            ones = np.ones_like(self.diagnostics[name].r_hat)
            self.diagnostics[name] = Diagnostics(ones * np.nan, ones, ones, ones * np.inf)
        self.r_hat, self.bulk, self.tail = self._worst("r_hat", -1), self._worst("ess_bulk"), self._worst("ess_tail")

    def _worst(self, field: str, sign: int = 1) -> Worst:
        least = {name: float((sign * getattr(found, field)).min()) for name, found in self.diagnostics.items()}
        name = min(least, key=lambda name: -math.inf if math.isnan(least[name]) else least[name], default="")
        return Worst(name, sign * least[name] if least else np.inf * sign)

    @property
    def shortfall(self) -> float:
        """By what factor the chains should be longer."""
        unmixed = 1.6 if self.r_hat.value > MOST_R_HAT else 0
        return max(WANTED_ESS / self.bulk.value, 2 * LEAST_ESS / self.tail.value, unmixed)

    @property
    def failing(self) -> float:
        """By what factor they should be longer just to pass. R-hat's excess falls as the length grows."""
        unmixed = (self.r_hat.value - 1) / (MOST_R_HAT - 1)
        return max(LEAST_ESS / self.bulk.value, LEAST_ESS / self.tail.value, unmixed)

    def problems(self, fixed_length: bool) -> list[str]:
        found, chains = [], self.chains
        if self.frozen:
            return [
                f"a chain never moved in {', '.join(self.frozen)}, so its draws say nothing: the density may have a "
                "spike there, or be narrower than rounding can follow; rescale the data, or tighten the priors"
            ]
        if self._uncovered:
            found.append(
                f"the model is unchanged by swapping the labels of {self._uncovered}, and the draws cannot cover over "
                f"{MOST_LABELLINGS:,} labellings: put the parts in order with Ordered"
            )
        too_short = fixed_length and (self.r_hat.value < APART or chains.points.shape[1] < 100)
        cause = "leave the number of draws to the sampler, or raise it" if too_short else self._slowness()
        if not self.r_hat.value <= MOST_R_HAT:
            name = self.r_hat.name
            found.append(
                f"the chains disagree about {name} (R-hat {self.r_hat.value:.3f}): {self._parting(name) or cause}"
            )
        kind, least = min(("bulk", self.bulk), ("tail", self.tail), key=lambda pair: pair[1].value)
        if not least.value >= LEAST_ESS:
            why = "" if found else f": {cause}"
            found.append(f"{least.name} has a {kind} ESS of {least.value:.0f}, below {LEAST_ESS}{why}")
        if chains.divergences:
            name, side = self._where_divergent(chains.statistics["diverging"].ravel() > 0)
            found.append(
                f"{chains.divergences} of {chains.transitions} transitions diverged, mostly where {name} is "
                f"{side}: the posterior narrows or jumps there, and the draws may miss that part; a tighter prior on "
                f"{name} may help"
            )
        if found and self.labellings:
            found.append("the labels of the model's parts can be swapped: putting them in order with Ordered may help")
        return found

    def unvisited(self, modes: dict[str, Array]) -> list[str]:
        """A problem if any of these points, in the last axis, lies beyond all the draws."""
        for name in sorted(self.values.keys() & modes.keys()):
            draws = self.values[name]
            if ((modes[name] < draws.min(-1, keepdims=True)) | (modes[name] > draws.max(-1, keepdims=True))).any():
                return [f"the chains never reached one of the modes of {name}: {_SEVERAL_MODES}"]
        return []

    def _slowness(self) -> str:
        if has_endless_ridge(self.chains.target, self.chains.points):
            return "the posterior may be improper; give every unknown a proper prior"
        return (
            "the data may leave a curved ridge or several modes; drop a redundant unknown, tighten the priors, or put "
            "parts that can be swapped in order with Ordered"
        )

    def _parting(self, name: str) -> str | None:
        """Chains that each mix well, but in different places, have found different modes."""
        values, r_hat = self._folded[name], self.diagnostics[name].r_hat
        draws = values.reshape(r_hat.size, self.chains.count, 1, -1)[np.argmax(r_hat)]
        if self.r_hat.value > APART and diagnose(draws).r_hat.max() < 1.1:
            return _SEVERAL_MODES
        return None

    def _where_divergent(self, divergent: Array) -> tuple[str, str]:
        """The unknown whose rank among its draws is the most extreme at the divergences."""
        leanings = {}
        for name, values in self._folded.items():
            flat = values.reshape(-1, values.shape[-1])
            shares = (flat < np.median(flat[:, divergent], axis=1, keepdims=True)).mean(1) - 0.5
            # Of many elements, some are extreme by chance.
            leanings[name] = shares[np.abs(shares).argmax()] / len(flat) ** 0.25
        name = max(leanings, key=lambda name: abs(leanings[name]))
        return name, "large" if leanings[name] > 0 else "small"


def _frozen(chains: Chains) -> list[str]:
    """The unknowns that have an element in which some chain ends where it began, and has never been elsewhere."""
    points = chains.points
    chain, axis = np.nonzero(points[:, 0] == points[:, -1])
    still = axis[np.ptp(points[chain, :, axis], axis=1) == 0]
    scale = chains.target.scale
    return [scale.changes[owner].free.name for owner in np.unique(scale.owners[still])]
