"""No-U-Turn chains that warm up together: one metric and one standardisation, from the draws of them all."""

import math
from contextlib import suppress
from functools import partial

import numpy as np

from bayesc.engines.mcmc import metric
from bayesc.engines.mcmc.bridge import bridge
from bayesc.engines.mcmc.chains import Chains
from bayesc.engines.mcmc.labellings import Labellings, TooManyLabellings
from bayesc.engines.mcmc.swaps import NO_SWAPS, TRIAL_COST, worthwhile_swaps
from bayesc.engines.mcmc.target import Differentiable
from bayesc.engines.mcmc.trajectory import DEEPEST, STATISTICS, advance
from bayesc.expr import Array
from bayesc.numerics.diagnostics import diagnose

_WINDOWS = ((10, 5), (15, 6), (25, 7), (50, 8), (80, DEEPEST))  # iterations, and the deepest tree
_FURTHER_WINDOWS = (100, 150, 200, 300)
_APPROACH, _MOST_APPROACHES = (12, 6), 15  # a window in which each chain has a metric of its own
_FRESH_AMONG = 32  # dispersed points, of which the best replaces a chain that would not arrive in time
_HALVINGS = 8  # of a rough step: enough for a funnel whose neck is a few hundredths of its usual width
_SETTLED_ENOUGH = 25  # the first window in which chains have found their labellings
_STEP_WINDOW = 40
_USUAL_WARM_UP = sum(length for length, _ in _WINDOWS) + _STEP_WINDOW
_GOALS = (0.8, 0.92, 0.98, 0.997)  # acceptance rates, each tried if the one before diverges
_BOLD = 0.62  # the first in many dimensions: near the optimum for a Normal, it halves many trees
_HOPELESS = 30.0  # a deficit of log mass, beyond what the dimension explains
_MOST_DRAWS_FOR_METRIC, _MOST_NUMBERS_FOR_METRIC = 1000, 2_000_000
_STALL, _STALLED = 30, 0.1  # so many draws in a row, with a mean acceptance rate below this
_SLIPPED = 0.1  # a fall of the mean rate below its goal, by which warm-up must have missed a narrower region
_TRUSTS = (1.0, 0.1, 0.01, 0.0)
_OVERFITTED = 0.25  # the share of its misfit that a stand-in may seem to save, only on the draws that it was fitted to
_DRAWS_TO_COMPARE = 240  # trusts


class Nuts(Chains):
    name = "nuts"
    thins = True
    target: Differentiable

    def __init__(self, target: Differentiable, starts: Array, rng: np.random.Generator) -> None:
        super().__init__(target, len(starts), rng)
        self._positions, self._rngs = starts, rng.spawn(self.count)
        self._warmed = 0  # transitions
        self._swaps = NO_SWAPS
        self._fresh = True  # it has not been tuned again
        self._workspaces = [target.compiled.code.workspace() for _ in starts]
        self._goals = (_BOLD, *_GOALS) if target.size > metric.MANY_DIMENSIONS else _GOALS
        self._steps, self._caution = np.full(self.count, 0.5 * target.size**-0.25), 0
        self._metric = metric.diagonal(
            starts.mean(0), np.median(1 + np.abs(target.with_gradient(starts)[1]), axis=0) ** -0.5
        )

    def warm_up(self) -> None:
        self._learn(self._approach())
        for length, deepest in _WINDOWS[1:]:
            settled = self._window(length, deepest)
        for length in _FURTHER_WINDOWS:
            settled = settled or self._window(length, DEEPEST)
        self._tune_step()

    def _approach(self) -> Array:
        """The first window's points. Chains that are far apart go on alone, as one's metric would wreck another."""
        target, (length, deepest) = self.target, _WINDOWS[0]
        points, statistics = self._run(length, self._goals[0], deepest, "warming up")
        for left in range(_MOST_APPROACHES, 0, -1):
            if not (far := self._far_below(points, statistics)).any():
                break
            # Were these left to copy the others, one chain in a minor mode could take all the rest with it.
            first, last = statistics["lp"][:, [0, -1]].T
            if left < _MOST_APPROACHES and (stuck := far & (left * (last - first) < last.max() - last)).any():
                self._positions[stuck] = target.starts(stuck.sum(), self.rng, _FRESH_AMONG)
                points[stuck], self._steps[stuck] = self._positions[stuck, None], 0.5
            own = [metric.by_axis(x, target.with_gradient(x)[1]) for x in points[:, points.shape[1] // 3 :]]
            self._steps = self._steps.clip(0.01, 1)
            points, statistics = self._run(_APPROACH[0], self._goals[0], _APPROACH[1], "warming up", own)
        self._restart(points, self._far_below(points, statistics))
        return points[:, points.shape[1] // 5 :]

    def _far_below(self, points: Array, statistics: dict[str, Array]) -> Array:
        """Which chains are lower than the best that moves, by more than the volume around them could make up for."""
        log_densities = np.where(_is_still(points), -np.inf, statistics["lp"][:, -1])
        return log_densities < log_densities.max() - 5 * (_HOPELESS + self.target.size)

    def _restart(self, points: Array, lost: Array) -> None:
        """The chains that are `lost` take the places of others."""
        others = np.resize(np.flatnonzero(~lost), lost.sum())
        points[lost], self._steps[lost] = points[others], self._steps[others]

    @property
    def stalls(self) -> bool:
        """Whether a chain has lingered where the step is too long for it. Halving makes that slow, not divergent."""
        rates = self.statistics["acceptance_rate"][:, self.statistics["step_size"][0] == self._steps[0]]
        if not rates.size or self._caution >= len(self._goals) - 2:
            return False
        totals, length = rates.cumsum(axis=1), max(4, _STALL // self.stride)
        lingers = (totals[:, length:] - totals[:, :-length] < length * _STALLED).any()
        return bool(lingers or rates.mean() < self._goals[self._caution] - _SLIPPED)

    def shorten_step(self) -> None:
        """Go on with the same draws, and about the step that the next acceptance rate would have."""
        self._caution += 1
        self._steps *= 0.7

    def retune(self) -> bool:
        """Start afresh, with what the draws have taught, or else a shorter step; False if nothing is left to try."""
        if self.divergences and self._caution == len(self._goals) - 1:
            return False
        apart = math.ceil(self.points[..., 0].size / _MOST_DRAWS_FOR_METRIC)
        points = self.points[:, ::-apart]
        points = self._aligned(
            points[:, -max(_STEP_WINDOW, _MOST_NUMBERS_FOR_METRIC // (self.count * self.target.size)) :]
        )
        points, changed = self._reconsider(points) if self._fresh else (points, False)
        self._caution += (self.divergences > 0 or self.stalls) and not changed
        self._caution = max(self._caution, self._goals.index(_GOALS[0]))
        self._fresh = False
        self._seek_swaps(self._learn(points), apart * self.stride, 1000 * self.count)
        self.forget()
        self._tune_step(3)
        return True

    def _reconsider(self, points: Array) -> tuple[Array, bool]:
        """Where the data bind sums of a latent's effects, and not each, a weaker stand-in leaves a simpler shape."""
        target, flat = self.target, points.reshape(-1, self.target.size)
        if not target.latents:
            return points, False
        few = np.linspace(0, len(flat) - 1, min(len(flat), max(_DRAWS_TO_COMPARE, 20_000 // target.size))).astype(int)
        some, plain = flat[few], target.unstandardised(flat)
        for latent in range(len(target.latents)):
            misfits = []
            for target.trust[latent] in _TRUSTS:
                some = target.restandardise(some, self.rng)
                gradients = target.with_gradient(some)[1]
                misfits.append(metric.fit(some, gradients, target.cost).misfit(some, gradients))
                if misfits[-1] > 1.5 * min(misfits):
                    break
            if len(misfits) == len(_TRUSTS):
                misfits[-1] *= 1 - _OVERFITTED * target.latents[latent].unknown.size / target.size
            target.trust[latent] = _TRUSTS[np.argmin(np.nan_to_num(misfits, nan=np.inf))]
        target.restandardise(some, self.rng)
        return target.standardised(plain).reshape(points.shape), any(trust < 1 for trust in target.trust)

    def _seek_swaps(self, points: Array, apart: int, transitions: int) -> None:
        """From draws so many transitions `apart`, if the search costs little beside the `transitions` to come."""
        gradients = self.statistics["n_steps"].mean() / self.stride
        if transitions * gradients > 5 * TRIAL_COST:
            self._swaps = worthwhile_swaps(self.target, points, apart, gradients, self._swaps, self.rng)

    def _window(self, length: int, deepest: int) -> bool:
        """Returns whether the chains have stopped drifting, in trajectories of a fair length."""
        points, statistics = self._run(length, self._goals[0], deepest, "warming up")
        points, log_densities = points[:, length // 5 :], statistics["lp"][:, length // 5 :]
        points = self._aligned(points) if length >= _SETTLED_ENOUGH else points
        masses = log_densities[:, -length // 3 :].mean(1) + np.log(points.std(1) / points.std(1).max(0)).clip(-3).sum(1)
        masses[_is_still(points)] = -np.inf
        lost = masses < np.max(masses) - _HOPELESS - 2 * self.target.size**0.5
        if length >= 50:
            self._restart(points, lost)
        self._learn(points)
        if length < _WINDOWS[-1][0]:
            return False
        return bool(not lost.any() and diagnose(log_densities).r_hat < 1.15 and np.mean(statistics["tree_depth"]) < 7)

    def _aligned(self, points: Array) -> Array:
        """With every chain in one labelling, as they are to share a metric."""
        if not self.target.labels.possible:
            return points
        flat = points.reshape(-1, self.target.size)
        values = self.target.natural(flat)
        with suppress(TooManyLabellings):  # which is reported with the other checks
            if labellings := self.target.labels.among(values, self.count):
                usual = [np.bincount(own).argmax() for own in labellings.nearest(values).reshape(self.count, -1)]
                flat = self.target.relabelled(flat, labellings, np.repeat(usual, points.shape[1]))
        return flat.reshape(points.shape)

    def _learn(self, points: Array) -> Array:
        """Each chain goes on from the last of its points, which are returned in the new coordinates."""
        flat = self.target.restandardise(points.reshape(-1, self.target.size), self.rng)
        self._positions = flat.reshape(points.shape)[:, -1]
        self._metric = metric.fit(flat, self.target.with_gradient(flat)[1], self.target.cost)
        return flat.reshape(points.shape)

    def _tune_step(self, windows: int = 1) -> None:
        self._steps[:] = np.median(self._steps)
        steps = self._run(_STEP_WINDOW * windows, self._goals[self._caution], DEEPEST, "warming up")[1]["step_size"]
        self._steps[:] = np.exp(np.log(steps[:, _STEP_WINDOW // 2 :]).mean())

    def _advance(self, draws: int) -> tuple[Array, dict[str, Array]]:
        if self.statistics:
            self._seek_swaps(self.points, self.stride, self.count * draws * self.stride)
        return self._run(draws, 0.0, DEEPEST, "sampling")

    def _run(
        self, length: int, goal: float, deepest: int, task: str, own: list[metric.Metric] | None = None
    ) -> tuple[Array, dict[str, Array]]:
        """Each chain may have its `own` metric. The shallow trees of the first windows have no steps halved."""
        target, workers = self.target, self.target.workers
        halvings, stride = _HALVINGS * (deepest == DEEPEST), 1 if goal else self.stride
        points, records = np.empty((self.count, length, target.size)), np.empty((self.count, length, len(STATISTICS)))
        done = np.zeros((self.count, 16), np.int64)  # far enough apart not to share a cache line
        jobs = [
            partial(
                advance, (target.compiled.code.address, self._workspaces[k].ctypes.data), shape,
                shape.whiten(self._positions[k]), self._steps[k], goal, deepest, halvings, stride,
                self._swaps, self._rngs[k], points[k], records[k], done[k], workers.stop,
            )
            for k, shape in enumerate(own or [self._metric] * self.count)
        ]  # fmt: skip
        step_cost = target.cost + 60 * target.size + 2 * self._metric.directions.size + 600
        transitions, before = self.count * length * stride, self._warmed * (goal > 0)
        planned = max(before + transitions, _USUAL_WARM_UP * self.count * (goal > 0))
        workers.run(jobs, step_cost * transitions * 2**deepest, task, lambda: (before + done.sum()) / planned)
        self._warmed += transitions * (goal > 0)
        if target.compiled.code.failure:
            raise target.compiled.code.failure
        statistics = dict(zip(STATISTICS, np.moveaxis(records, -1, 0), strict=True))
        self.work += step_cost * statistics["n_steps"].sum()
        self._positions, self._steps = points[:, -1].copy(), statistics["step_size"][:, -1].copy()
        return points, statistics

    def log_evidence(self, labellings: Labellings | None = None) -> tuple[float, float]:
        return bridge(self.target, self.points, self.statistics["lp"], self.rng, labellings)


def _is_still(points: Array) -> Array:
    """A chain that does not move is no guide to the others, however high it sits: rounding can make a spike."""
    return (points[:, 0] == points[:, -1]).any(1)
