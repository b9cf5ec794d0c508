"""Chooses the sampler, and keeps it at work until its checks pass or more work would not help."""

import itertools
import zlib
from contextlib import closing

import numpy as np

from bayesc.engines.mcmc.chains import Direct
from bayesc.engines.mcmc.checks import WANTED_ESS
from bayesc.engines.mcmc.in_lanes import InLanes
from bayesc.engines.mcmc.independence import MAPPED_DIMENSIONS, Independence, fit_proposal
from bayesc.engines.mcmc.length import MOST_WORK, Run
from bayesc.engines.mcmc.modes import CHEAP, MOST_MODES, missed_labellings, modes_of, rivals_among
from bayesc.engines.mcmc.result import Sampled
from bayesc.engines.mcmc.target import Differentiable, Target
from bayesc.engines.mcmc.workers import Workers
from bayesc.engines.result import Options
from bayesc.errors import ImproperError
from bayesc.expr import Array, Node, evaluate
from bayesc.plan.parameters.standardise import suits_whitening
from bayesc.plan.part import Part
from bayesc.plan.rules.labels import capped, sum_out

_DRAWS = 4000  # in all chains, at first
_WORTH_A_PILOT = 1e9  # instructions in warm-up, from which a quarter of the draws are looked at first

# Without gradients: the most dimensions, and the greatest cost of a point with something collapsed.
_FEW_DIMENSIONS, _AFFORDABLE = 8, 3e6
_NORMAL_DIMENSIONS = 50  # past this, hardly any posterior is close enough to a Normal
_SLOW = 3.0  # a shortfall of ESS that is worth tuning again for
_TOO_SLOW = 15.0  # one at which whitened chains give way to NUTS, whose steps cost about as many times more
_VANISHED = 1e-100  # of a scale; where its mass is infinite, chains go on until its square underflows
_PROBES = 8  # draws at which a longer sum is tried out; all must agree that it is too short
_SPANS = (32, 128, 512, 2048, 8192, 32768)  # the values of an unbounded count that are summed, in turn


@np.errstate(all="ignore")
def sample(part: Part, options: Options) -> Sampled:
    # Independent parts of one model must not share a stream.
    key = zlib.crc32(repr([free.name for free in part.free]).encode())
    rng = np.random.default_rng(np.random.SeedSequence(options.seed, spawn_key=[key]))
    with closing(Workers(options)) as workers:
        samplers = _Samplers(options, workers, rng)
        direct = _without_gradients(part, workers)
        if direct and (result := samplers.by_independence(direct)):
            return result
        part = part.for_sampler or part
        draws: dict[str, Array] = {}
        for span in _SPANS:
            bounded, caps = capped(part, span)
            limits = {count: cap - span / 3 for count, cap in caps.items()}
            if draws and _still_rises(part, draws, limits):
                continue
            result = samplers.by_gradients(sum_out(bounded), tried=direct is not None)
            result.span = span
            draws = _with_summed_out(part, result, rng) if caps else {}
            if all(draws[count.attr].max() < limit for count, limit in limits.items()):
                return result
        return samplers.by_gradients(sum_out(part), tried=True)  # which refuses, with the reason


def _with_summed_out(part: Part, result: Sampled, rng: np.random.Generator) -> dict[str, Array]:
    """Draws of all the part's free unknowns, with the discrete ones that the sampler never saw."""
    values, solved = dict(result.values), result.part
    for one in solved.conditionals:
        values[one.node.attr] = one.law.draw(values, one.node.shape, len(result.weights), rng)
    return {free.name: evaluate(solved.definitions.get(free.name, free.node), values) for free in part.free}


def _still_rises(part: Part, draws: dict[str, Array], limits: dict[Node, float]) -> bool:
    """Whether the density grows as the counts pass their limits, at draws from a shorter sum: this one is short too."""
    some = {name: x[..., :: -(-x.shape[-1] // _PROBES)] for name, x in draws.items()}
    at, past = (
        evaluate(
            part.log_density, some | {x.attr: np.full((*x.shape, 1), limit // 1 + step) for x, limit in limits.items()}
        )
        for step in (0, 1)
    )
    return bool((past > at).all())


def _refuse_vanishing_scales(part: Part, draws: dict[str, Array]) -> None:
    """Under 1 / s, an sd of effects has infinite mass at 0. No ray shows that, as the effects must shrink with it."""
    for free in part.free:
        is_shared = any(free.name in other.prior.unknowns for other in part.free if other is not free)
        if is_shared and not free.prior.proper and np.abs(draws[free.name]).min() < _VANISHED:
            raise ImproperError(
                f"the posterior is improper: its mass is infinite, as the data do not rule out {free.name} = 0",
                fix=f"give {free.name} a proper prior, such as a HalfNormal",
            )


def _without_gradients(part: Part, workers: Workers) -> Target | None:
    """The part with all that is conjugate integrated out, if it may be near a Normal, and needs no code for NUTS."""
    layered = any(free.prior.unknowns for free in part.free)  # a pilot can miss the neck of a funnel
    if part.dimension > (MAPPED_DIMENSIONS if layered else _NORMAL_DIMENSIONS):
        return None
    if any(free.domain.discrete for free in part.free):
        return None
    target = Target(part, workers) if part.dimension <= _FEW_DIMENSIONS else None
    if target and target.cost <= CHEAP:
        return target
    if (target or not part.for_sampler) and (in_lanes := InLanes.of(target or Target(part, workers))):
        return in_lanes
    return target if target and part.conditionals and target.cost <= _AFFORDABLE else None


class _Samplers:
    def __init__(self, options: Options, workers: Workers, rng: np.random.Generator) -> None:
        self.options, self.workers, self.rng = options, workers, rng
        self.rivals: dict[str, Array] = {}  # the unknowns at each mode, if a search found several that matter

    def by_gradients(self, part: Part, tried: bool) -> Sampled:
        """`tried` says that independence Metropolis has failed already."""
        if not part.free:
            run = Run(Direct(Target(part, self.workers), self.options.chains, self.rng), self.options, _DRAWS)
            run.extend()
            return self._result(run)
        if suits_whitening(part) and (result := self.by_whitening(part)):
            return result
        self.workers.report("compiling", 0)
        near_normal = not tried and part.dimension <= _NORMAL_DIMENSIONS
        target = Differentiable(part, self.workers, in_bulk=near_normal)
        return (self.by_independence(target) if near_normal and not target.latents else None) or self.by_nuts(target)

    def by_independence(self, target: Target) -> Sampled | None:
        with self.workers.timed():
            modes = modes_of(target, self.rng)
            self.rivals = rivals_among(target, modes) or self.rivals
            are_peaks = 0 < len(modes) <= MOST_MODES and all(mode.converged for mode in modes)
            piloted = fit_proposal(target, modes, self.rng) if are_peaks else None
        if piloted is None:
            return None
        chains = Independence(target, piloted, self.options.chains, self.rng)
        needed = round(WANTED_ESS * piloted.draws_per_ess / chains.count / 20) * 20 * chains.count
        is_costly = target.cost > CHEAP or target.part.blocks()  # a block's factor takes longer than its count shows
        run = Run(chains, self.options, min(needed, _DRAWS) if is_costly else _DRAWS)
        more = run.draws
        while more:
            run.extend(more)
            run.lengthen()
            more = 0 if run.is_fixed else chains.draws_to_be_sound()
        return self._result(run) if chains.sound else None

    def by_whitening(self, part: Part) -> Sampled | None:
        """None unless the part is a latent Gaussian field whose approximation serves, and the checks pass."""
        from bayesc.plan.parameters.latent_field import latent_field

        if (field := latent_field(part)) is None:
            return None
        from bayesc.engines.mcmc.whitened.chains import DRAWS, warmed_up

        target = Differentiable(part, self.workers, standardised=False)
        with self.workers.timed():
            chains = warmed_up(field, target, self.options.chains, self.rng)
        if chains is None:
            return None
        run = Run(chains, self.options, DRAWS)
        run.extend(slowest=chains.axes)
        while (chains.divergences or (run.review.shortfall > _SLOW and not run.is_fixed)) and chains.retune():
            run.extend(slowest=chains.axes)
        if run.review.shortfall < _TOO_SLOW:
            run.lengthen()
        failed = not run.is_fixed and (run.review.shortfall >= _TOO_SLOW or run.review.problems(False))
        return None if failed or chains.divergences or not chains.sound else self._result(run)

    def by_nuts(self, target: Differentiable) -> Sampled:
        from bayesc.engines.mcmc.nuts import Nuts

        with self.workers.timed():
            chains = Nuts(target, target.starts(self.options.chains, self.rng), self.rng)
            chains.warm_up()
        run = Run(chains, self.options, _DRAWS)
        run.extend(max(100, run.draws // 4) if chains.work > _WORTH_A_PILOT and not run.is_fixed else run.draws)

        def is_rough() -> bool:
            if chains.stalls and run.review.shortfall < _SLOW:  # the draws so far are worth keeping
                chains.shorten_step()
            return bool(chains.divergences or chains.stalls)

        for attempt in itertools.count():
            slow = attempt == 0 and run.review.shortfall * chains.transitions > _SLOW * _DRAWS
            if not slow:
                run.lengthen(is_rough)
            rough = chains.divergences or (chains.stalls and run.review.shortfall > 1)
            with self.workers.timed():
                if not ((slow or rough) and chains.work < MOST_WORK and chains.retune()):
                    break
            run.extend()
        run.lengthen()
        return self._result(run)

    def _result(self, run: Run) -> Sampled:
        """With what the draws' own checks find, and what only the density can show."""
        chains, review, target = run.chains, run.review, run.chains.target
        problems = review.problems(run.is_fixed) or review.unvisited(self.rivals)
        result = Sampled(target.part, chains.name, review.values, chains.statistics, review)
        result.sampling_seconds = self.workers.seconds
        if not target.size:
            return result
        if isinstance(target, Differentiable) and not (problems or chains.leaps):
            covered = review.labellings.count if review.labellings else 1
            problems = review.unvisited(missed_labellings(target, review.points, covered, self.rng))
        if walls := target.walls(review.points):
            _refuse_vanishing_scales(target.part, review.values)
        result.problems += [*(() if target.part.proper_prior else result.rays.improprieties()), *walls, *problems]
        return result
