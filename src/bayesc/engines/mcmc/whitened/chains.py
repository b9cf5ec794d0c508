"""Chains that alternate Metropolis moves of the hyperparameters with Hamiltonian moves of the whitened field.

Whitening leaves the two nearly independent, so that taking turns costs little, and no gradient passes the factor.
"""

import math
from functools import partial

import numpy as np

from bayesc.engines.mcmc.bridge import bridge_between
from bayesc.engines.mcmc.chains import Chains
from bayesc.engines.mcmc.labellings import Labellings
from bayesc.engines.mcmc.target import Differentiable, Target
from bayesc.engines.mcmc.whitened import transitions
from bayesc.engines.mcmc.whitened.fitting import Fitter
from bayesc.engines.mcmc.whitened.proposal import Proposal, place_all
from bayesc.engines.mcmc.whitened.whitening import Whitening
from bayesc.expr import Array
from bayesc.numerics.constants import LOG_ROOT_TWO_PI
from bayesc.numerics.lanes import FEW
from bayesc.numerics.optimise import newton
from bayesc.plan.parameters.field_precision import FieldPrecision
from bayesc.plan.parameters.latent_field import LatentField

DRAWS = 2200  # in all the chains, at first. Each tends away from the last, so they are worth more than their number
_WINDOW = 40  # transitions in all the chains, after which the parabolas are fitted again
_FIRST_STEP = 1.2  # unless the field is large: tuning shortens a step ten times as fast as it lengthens one
_CLOSE_STEP = 1.0  # a step from which the approximation is close, so that one such fit is enough
_PILOT = (100, 600)  # transitions for each hyperparameter, in each of the windows that fit their proposal
_PILOT_WORK = 5e6  # instructions, which decide between those
_PILOTS, _GOOD = 4, 0.7  # the most such windows, and an acceptance rate at which to stop
_POOR, _FEWER = 0.35, 0.6  # one below which an offer moves fewer of the hyperparameters, and by what factor
# Offers are made until each hyperparameter moves about so often in a transition: if cheap and needed, and if not.
_MOVES, _MOST_MOVES = (0.9, 0.65), 2
_CHEAP, _SKEWED = 2e5, 0.1  # instructions; and a proposal's growth over its slope
_MOST_OFFERS = 30
_GOAL, _LEAST_GOAL = 0.91, 0.6  # acceptance rates of the field's moves. A draw's summary costs more than a step
_MANY_STEPS, _LOWER_GOAL = 4, 0.85  # but not more than several

_OFF_CENTRE, _RECENTRING = 0.5, 2  # one of offers below which their centre is sought again, with so many chains
_RETUNINGS = 2
_FITTED_ROWS, _FEWEST_FITTED = 6e5, 8  # rows times draws, for the parabolas; and draws
_ROWS_TO_BE_NORMAL = 200  # for each element: then the mode's parabolas nearly serve
_LEAST_PIVOT = 1e-12  # over its diagonal entry: below it the factor has lost most of its digits
_EVIDENCE_DRAWS, _EVIDENCE_WORK = (200, 2000), 3e8  # the least and the most, and the instructions that they may take
_EVIDENCE_ERROR = 0.02  # a standard error at which the least are enough


def warmed_up(field: LatentField, target: Differentiable, count: int, rng: np.random.Generator) -> "Whitened | None":
    """None if the field has no sparse factor, or if its approximation is too poor to sample by."""
    followed = Differentiable(field.part, target.workers, standardised=False) if field.processes else target
    # The checks of the draws need no gradient but for labels, and one through a process costs several factors.
    checked = Target(target.part, target.workers) if field.processes and not target.labels.alike else target
    try:
        chains = Whitened(checked, Whitening(FieldPrecision(field), followed), count, rng)
        return chains if chains.warm_up() else None
    except (MemoryError, np.linalg.LinAlgError):
        return None


class Whitened(Chains):
    name = "whitened"

    def __init__(self, target: Target, whitening: Whitening, count: int, rng: np.random.Generator) -> None:
        super().__init__(target, count, rng)
        self._whitening, self._fitter = whitening, Fitter(whitening)
        self.axes = whitening.hyperparameter_axes
        self._rngs = [np.random.Generator(np.random.SFC64(seed)) for seed in rng.integers(2**63, size=(count, 2))]
        self._u, self._z = (rng.standard_normal((count, n)) for n in (len(self.axes), whitening.size))
        self._step = min(_FIRST_STEP, 4 * whitening.size**-0.25)
        self._offers, self._share = 2 * min(self._u.shape[1], 1), 1.0
        self._log_weights: list[Array] = []
        self._retunings = 0
        self._rounded: set[float] = set()  # the pivots at the draws where the factor has lost most of its digits

    def warm_up(self) -> bool:
        whitening, axes = self._whitening, self.axes
        modes = self._fitter.modes(self.rng)
        if len(modes) != 1:
            return False
        self._proposal = Proposal.around(modes[0].point, modes[0].root, wide=whitening.offer_cost < _CHEAP)
        most, rows = _FEWEST_FITTED, whitening.precision.row_count
        if rows < _ROWS_TO_BE_NORMAL * whitening.size:
            most, at_mode = max(most, int(_FITTED_ROWS / (rows + 1))), np.tile(modes[0].point, (2 * self.count, 1))
            self._fitter.fit(at_mode, whitening.fields(at_mode, np.vstack([self._z, -self._z])), thorough=False)
        off_centre = False
        for is_first in (True, False):
            points, statistics = self._run(_WINDOW, _GOAL)
            if not np.isfinite(statistics["log_weight"][:, -1]).all():
                return False
            latest = points.swapaxes(0, 1).reshape(-1, self.target.size)[-most:]
            self._fitter.fit(latest[:, axes], whitening.fields_at(latest), thorough=is_first)
            self._fitter.fit_skews(latest[:, axes], self.rng)
            off_centre |= statistics["accepted"].mean() < _OFF_CENTRE  # and if so, each fit moves the centre again
            if off_centre:
                self._recentre()
            elif self._step > _CLOSE_STEP:
                break
        pilots = np.zeros((0, len(axes)))
        length = int(np.clip(_PILOT_WORK / whitening.offer_cost, *_PILOT)) * max(len(axes), 1)
        goal = _GOAL if statistics["n_steps"].mean() < _MANY_STEPS else _LOWER_GOAL
        for window in range(_PILOTS):
            points, statistics = self._run(length, goal)
            acceptance = float(statistics["accepted"].mean())
            pilots = np.vstack([pilots[len(pilots) // 2 :], points[..., axes].reshape(points[..., 0].size, len(axes))])
            self._proposal = self._proposal.refit(pilots)
            if acceptance > _GOOD:
                break
            if acceptance < _POOR and window < _PILOTS - 1:
                self._share = max(self._share * _FEWER, 1 / len(axes))
                self._offers += 1
        # Few data leave a joint posterior that is far from the proposal in its corners.
        is_normal = self._step > _CLOSE_STEP and (self._proposal.growths < _SKEWED * self._proposal.slopes).all()
        each = _MOVES[1] if is_normal else _MOVES[0]
        moves = min(each * len(axes), _MOST_MOVES) if whitening.offer_cost < _CHEAP else _MOVES[1]
        offers = math.ceil(moves / max(acceptance * self._share, 1e-3))
        self._offers = offers if len(axes) else 0
        return offers <= _MOST_OFFERS and statistics["acceptance_rate"].mean() > _LEAST_GOAL

    @property
    def sound(self) -> bool:
        """Whether rounding hides no mass. An sd that may be 0 is tiny at a draw or two by chance, and does no harm."""
        return len(self._rounded) <= 2

    def _recentre(self) -> None:
        """With many rows, Laplace's approximation can miss by several sds. The chains' own z do not."""

        def log_density(columns: Array) -> Array:
            return np.mean([self._whitening.log_weights(columns.T, z[None]) for z in self._z[:_RECENTRING]], axis=0)

        if found := newton(log_density, self._proposal.centre[None], self._proposal.root[None], 4):
            self._proposal = Proposal.around(found[0].point, found[0].root)
            self._u = self.rng.standard_normal(self._u.shape)

    def retune(self) -> bool:
        """Start afresh, with what the draws have taught and more caution; False if that has been tried enough."""
        if self._retunings == _RETUNINGS:
            return False
        self._retunings += 1
        if self.divergences:
            self._step /= 2
        else:
            self._step, self._offers = self._step / 1.5, 2 * self._offers
            held = self.points[..., self.axes]
            self._proposal = self._proposal.refit(held.reshape(self.transitions, held.shape[-1]))
            self._u = self.rng.standard_normal(self._u.shape)
            self._run(_WINDOW, 0.0)
        self._log_weights = []
        self.forget()
        return True

    def _advance(self, draws: int) -> tuple[Array, dict[str, Array]]:
        points, statistics = self._run(draws * self.count, 0.0)
        self._log_weights.append(statistics.pop("log_weight"))
        pivots = statistics.pop("least_pivot")
        self._rounded.update(pivots[~(pivots > _LEAST_PIVOT)].tolist())
        return points, statistics

    def _run(self, in_all: int, goal: float) -> tuple[Array, dict[str, Array]]:
        """The draws of each axis lie together in memory, as the checks and the summaries read them."""
        whitening, workers, length = self._whitening, self.target.workers, -(-in_all // self.count)
        points, records = (np.empty((n, self.count, length)) for n in (self.target.size, len(transitions.STATISTICS)))
        done = np.zeros((self.count, 16), np.int64)  # far enough apart not to share a cache line
        tuning = transitions.Tuning(self._proposal, self._offers, self._share, self._step, goal)
        uniforms = self.rng.random((length, 3))
        # Lanes share all the work but the density's, so threads take the chains apart only where that is most of it.
        # The chains of one job tune the step together, so in warm-up their number must not depend on the threads.
        apart = whitening.target.cost > whitening.step_cost * (0.9 if goal else 0.5)
        width = min(FEW, -(-self.count // (2 if goal else workers.threads))) if apart else FEW

        def job(first: int) -> float:
            own, rngs = slice(first, first + width), tuple((self._rngs[first : first + width] * FEW)[:FEW])
            return transitions.advance(
                whitening.layout, self._room(), tuning, (self._u[own], self._z[own]), rngs, uniforms, first,
                (points, records, done[first]), workers.stop,
            )  # fmt: skip

        jobs, count = [partial(job, first) for first in range(0, self.count, width)], self.count * length
        cost = count * (self._offers * whitening.offer_cost + max(1, 2 / self._step) * whitening.step_cost)
        steps = workers.run(jobs, cost, "warming up" if goal else "sampling", lambda: done.sum() / count)
        whitening.raise_failure()
        self._step, self.work = min(steps), self.work + cost
        return np.moveaxis(points, 0, -1), dict(zip(transitions.STATISTICS, records, strict=True))

    def _room(self) -> transitions.Room:
        whitening = self._whitening
        frames, sites = (whitening.frame(), whitening.frame()), (whitening.site(), whitening.site())
        z = whitening.vector(), whitening.vector()
        offers, tallies = np.zeros((FEW, self._u.shape[1])), np.zeros((transitions.TALLIES, FEW))
        return transitions.Room(frames, sites, z, whitening.vector(), whitening.scratch(), offers, tallies)

    @np.errstate(all="ignore")
    def log_evidence(self, labellings: Labellings | None = None) -> tuple[float, float]:
        """By a bridge to the proposal and a standard Normal z. The field has one mode, which all labellings share."""
        whitening, (least, most), size = self._whitening, _EVIDENCE_DRAWS, self._u.shape[1]
        held, proposed = np.hstack(self._log_weights), self._proposed_log_weights(least)
        estimate, error = bridge_between(held, proposed)
        more = int(min(_EVIDENCE_WORK / whitening.offer_cost, most)) - least
        if more > 0 and not error < _EVIDENCE_ERROR:
            estimate, error = bridge_between(held, np.append(proposed, self._proposed_log_weights(more)))
        constant = (whitening.dimension + size) * LOG_ROOT_TWO_PI + np.linalg.slogdet(self._proposal.root)[1]
        return float(estimate + constant), error

    def _proposed_log_weights(self, count: int) -> Array:
        whitening, size = self._whitening, self._u.shape[1]
        hyperparameters, log_proposals = np.empty((size, count)), np.empty(count)
        place_all(self._proposal, self.rng.standard_normal((count, size)), hyperparameters, log_proposals)
        found = [
            whitening.log_weights(some, self.rng.standard_normal((len(some), whitening.size)))
            for some in np.array_split(hyperparameters.T, min(count, -(-count * whitening.size // 1_000_000)))
        ]
        return np.concatenate(found) - log_proposals
