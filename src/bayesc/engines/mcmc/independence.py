"""Independence Metropolis, for a posterior that a pilot shows to be close to a proposal. It works on whole batches."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, softmax

from bayesc.engines.mcmc.chains import Chains
from bayesc.engines.mcmc.labellings import Labellings
from bayesc.engines.mcmc.proposal import Lobe, Proposal, Rooted
from bayesc.engines.mcmc.target import Target
from bayesc.expr import Array, ops
from bayesc.numerics.optimise import Mode

_ROUNDS = 4
_GOOD, _FAIR, _POOR = 0.9, 0.65, 0.1  # acceptance rates: to stop adapting, to go on to sample, and to give up at once
_HEAVIEST = 20.0  # a weight, over the mean: a chain stays at such a point for about as many draws
_LARGEST_SHARE, _MOST_DRAWS = _HEAVIEST / 4000, 50_000  # of all the weight: the same gate, for a longer run
_CLOSE = 0.93  # an acceptance rate below which weights of 10 to 20 times the mean were seen
_LOST_TO_TAILS = 0.03  # of the acceptance rate, where the posterior is Normal
_NORMAL = 0.95  # an acceptance rate, from which a log-concave posterior needs few heavy tails
_BURN_IN, _SHORT_BURN_IN = 30, 8  # the second from `_NORMAL` on
_EXPENSIVE = 1e5  # instructions for a point, from which more pilots cost less than one run that fails
MAPPED_DIMENSIONS, _WARPED_DIMENSIONS = 3, 8


class Piloted(NamedTuple):
    proposal: Proposal | Rooted
    acceptance: float

    @property
    def draws_per_ess(self) -> float:
        """Repeats alone would give (2 - a) / a. The rest was measured: the least of several estimates falls short."""
        return 1.15 * (2 - self.acceptance) / self.acceptance**1.5


class Independence(Chains):
    name = "independence"
    leaps = True

    def __init__(self, target: Target, piloted: Piloted, count: int, rng: np.random.Generator) -> None:
        super().__init__(target, count, rng)
        self._proposal, self._log_weights = piloted.proposal, np.empty(0)
        self._burn_in = _SHORT_BURN_IN if piloted.acceptance > _NORMAL else _BURN_IN
        self._proposed: list[Array] = []
        self._held = np.full(count, -np.inf)  # the log weight of each chain's last point

    @property
    def sound(self) -> bool:
        """Whether the proposal still passes its gate, on all that it has proposed."""
        share = softmax(self._log_weights).max()
        return share * len(self._log_weights) < _HEAVIEST or (_has_block(self.target) and share < _LARGEST_SHARE)

    def draws_to_be_sound(self) -> int:
        """To add to each chain, if one heavy weight can be outweighed for less than it costs to sample a block."""
        growth = 1.2 * softmax(self._log_weights).max() / _LARGEST_SHARE
        may_pay = _has_block(self.target) and not self.sound and growth * len(self._log_weights) < _MOST_DRAWS
        return int((growth - 1) * len(self._log_weights) / self.count) if may_pay else 0

    def _advance(self, draws: int) -> tuple[Array, dict[str, Array]]:
        length = draws if self.statistics else draws + self._burn_in
        points, log_densities, log_weights = _weighted(self.target, self._proposal, self.count * length, self.rng)
        self._log_weights = np.append(self._log_weights, log_weights)
        self._proposed.append(points)
        self.work += self.target.cost * len(points)
        bids = (log_weights + self.rng.standard_exponential(len(points))).tolist()
        weights, taken = log_weights.tolist(), []
        for chain, held in enumerate(self._held.tolist()):
            at = chain - self.count  # where the chain's last point is about to be put
            for k in range(chain * length, (chain + 1) * length):
                if bids[k] >= held:
                    at, held = k, weights[k]
                taken.append(at)
            self._held[chain] = held
        index, offered = (x.reshape(self.count, -1)[:, -draws:] for x in (np.array(taken), np.arange(len(points))))
        if self.statistics:
            points = np.vstack([points, self.points[:, -1]])
            log_densities = np.append(log_densities, self.statistics["lp"][:, -1])
        return points.take(index, 0), {"lp": log_densities[index], "accepted": index == offered}

    def log_evidence(self, labellings: Labellings | None = None) -> tuple[float, float]:
        peak = self._log_weights.max()
        weights = np.exp(self._log_weights - peak)
        if labellings:  # they all have one mass, so those that the proposal covers well stand for the rest
            which = labellings.nearest(self.target.natural(np.concatenate(self._proposed)))
            masses = np.bincount(which, weights)
            covered = masses > 0.7 * masses.max()
            weights = weights * covered[which] * labellings.count / covered.sum()
        return float(peak + np.log(weights.mean())), float(weights.std() / weights.mean() / np.sqrt(len(weights)))


def _has_block(target: Target) -> bool:
    """Whether a large Gaussian block is integrated out, which NUTS would have to sample through its funnels."""
    is_large = any(record.is_large(node) for record, node in target.part.blocks())
    return is_large or (bool(target.part.definitions) and target.size > MAPPED_DIMENSIONS and target.cost > _EXPENSIVE)


def fit_proposal(target: Target, modes: list[Mode], rng: np.random.Generator) -> Piloted | None:
    """The best of Laplace's approximation and its refits to pilots; None if that would not be accepted often enough."""
    size, best, record = target.size, None, _FAIR
    # In a few dimensions a wide pilot maps the whole posterior, so it is always worth a refit.
    mapping = size <= MAPPED_DIMENSIONS
    proposal = Proposal.at(modes, wide=mapping)
    count = 300 * size * len(modes) if mapping else 150 + 5 * size
    is_block = _has_block(target) and size <= _WARPED_DIMENSIONS and len(modes) == 1
    for attempt in range(_ROUNDS):
        points, log_densities, log_weights = _weighted(target, proposal, count, rng, even=True)
        if log_weights.max() == -np.inf:
            break
        weights = softmax(log_weights)
        acceptance = _acceptance(weights)
        if best and attempt > 1 and acceptance < record:  # the refits have stopped gaining
            break
        if acceptance > record:
            best, record = Piloted(proposal, acceptance), acceptance - 0.02  # a later fit has seen more of the tails
        if acceptance < _POOR or (attempt and acceptance > _GOOD - 0.04 * attempt):
            break
        lobe, spread = proposal.lobes[0], np.inf
        if not (attempt or mapping) and len(modes) == 1:
            lobe, spread = lobe.corrected(points, log_densities)
        expected = 2 * ndtr(-spread / np.sqrt(2)) - _LOST_TO_TAILS
        if acceptance > _FAIR and expected > max(record, _GOOD - 0.04):
            if expected > _NORMAL and target.is_log_concave:  # no mass can hide beyond the pilot
                lobe, expected = lobe.lightened(), expected + _LOST_TO_TAILS / 2
            best = Piloted(proposal._replace(lobes=[lobe]), expected)
            break
        if acceptance > _GOOD and not mapping:
            break
        if expected > acceptance:
            proposal = proposal._replace(lobes=[lobe])
        else:
            proposal = proposal.refit(points, weights, warp=count >= 100 * size)
        count = 150 * size * len(modes) if mapping and not attempt else max(count, 400 + 100 * size * len(modes))
        if is_block:
            rooted = _for_scales(target, modes[0], rng)
            return Piloted(rooted, _FAIR) if rooted else best
    is_loose = best is not None and best.acceptance < _CLOSE and MAPPED_DIMENSIONS < size <= _WARPED_DIMENSIONS
    if is_loose and best and isinstance(best.proposal, Proposal):
        # Such a posterior is no Normal in its far corners, which a pilot seldom sees.
        return Piloted(best.proposal.guarded(), best.acceptance - _LOST_TO_TAILS)
    return best


def _for_scales(target: Target, mode: Mode, rng: np.random.Generator) -> Rooted | None:
    """Fitted to pilots. The data seldom rule out 0 for every sd of a large Gaussian block."""
    is_scale = [one.lower is ops.ZERO and one.upper is ops.INFINITY for one in target.scale.changes]
    axes = np.array(is_scale)[target.scale.owners]
    centre = np.where(axes, np.exp(mode.point / 2), mode.point)
    inner = Proposal([Lobe(centre, np.where(axes, centre / 2, 1)[:, None] * mode.root)], np.ones(1))
    for attempt in range(3):
        points, _, log_weights = _weighted(target, Rooted(inner.guarded(), axes), 160 * target.size, rng, even=True)
        if log_weights.max() == -np.inf:
            return None
        points, weights = Rooted(inner, axes).roots_of(points), softmax(log_weights)
        for _ in range(2 if attempt else 1):
            inner = inner.refit(points, weights, warp=True)
    return Rooted(inner.guarded(), axes) if _acceptance(weights) > _FAIR - 0.15 else None


def _acceptance(weights: Array) -> float:
    """The mean of min(w, w') over all pairs, over the mean of w."""
    return float(np.sort(weights) @ np.arange(2 * len(weights) - 1, 0, -2)) / len(weights)


def _weighted(
    target: Target, proposal: Proposal | Rooted, count: int, rng: np.random.Generator, even: bool = False
) -> tuple[Array, Array, Array]:
    """Proposed points, the target's log density there, and their log weights."""
    points, log_proposal = proposal.draw(count, rng, even)
    log_densities = target.log_density(points)
    return points, log_densities, log_densities - log_proposal
