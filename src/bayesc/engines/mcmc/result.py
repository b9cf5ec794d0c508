"""A sampler's draws, as the later stages see them."""

from collections.abc import Callable
from contextlib import closing
from functools import cached_property, partial

import numpy as np

from bayesc.engines.mcmc.checks import Review
from bayesc.engines.mcmc.tails import CloserLook, Rays
from bayesc.engines.result import UNDERFLOW, Result
from bayesc.expr import Array, Node, evaluate, interval, ops, substitute
from bayesc.expr.poles import divisors
from bayesc.families import Plain
from bayesc.marginals import Draws, Marginal, of_law
from bayesc.marginals.draws import TOGETHER
from bayesc.numerics.diagnostics import Diagnostics, diagnose, diagnose_all, distinct_rows, mean_error
from bayesc.numerics.tails import too_heavy
from bayesc.plan.parameters.unconstrain import Change
from bayesc.plan.part import Free, Part

_INSIDE = 1e-12


class Sampled(Result):
    """One that is made again from a recording has no chains, and is given its `rays` and `evidence`."""

    method = "mcmc"
    span: int | None = None  # as in a `Recording`
    sampling_seconds = 0.0

    def __init__(
        self, part: Part, sampler: str, values: dict[str, Array], statistics: dict[str, Array], review: Review | None
    ) -> None:
        self.part, self.sampler, self.values, self.statistics, self.problems = part, sampler, values, statistics, []
        self._review, self.divergences = review, int(np.sum(statistics.get("diverging", 0)))
        self.chains, self.draws = statistics["lp"].shape
        self.weights = np.full(self.chains * self.draws, 1 / (self.chains * self.draws))
        self.diagnostics = review.diagnostics if review else diagnose_all(values, self.chains)
        self._ranges, self._verdicts = part.ranges(), dict[str, tuple[Array, Array, bool]]()

    @cached_property
    def rays(self) -> Rays:
        assert self._review
        with closing(self._review.chains.target.workers):
            return Rays.around(self._review.chains.target, self._review.points)

    @cached_property
    def evidence(self) -> tuple[float, float]:
        assert self._review
        with closing(self._review.chains.target.workers):
            return self._review.chains.log_evidence(self._review.labellings)

    @property
    def log_evidence(self) -> float:  # type: ignore[override]
        return self.evidence[0]

    @property
    def log_evidence_error(self) -> float:  # type: ignore[override]
        return self.evidence[1]

    def marginal(self, node: Node) -> Marginal:
        draws, (lower, upper) = self._draws_of(node), self._range(node)
        found = self._among_few(node) or self._summarised(draws, lower, upper, partial(self._diagnosed, node, draws))
        if np.isfinite(upper - lower).all():
            return found
        mean, sd, in_doubt = self._excess(node, draws)
        if in_doubt:
            self.problems.append(
                f"{node!r} has such heavy tails that its mean or sd may not exist: rely on its median and intervals"
            )
        return found.with_excess(mean, sd)

    def _range(self, node: Node) -> tuple[Array, Array]:
        lower, upper = (np.asarray(end) for end in interval(node, self._ranges))
        if own := self._free(node):
            lower = own.lower.value if own.lower.settled else lower
            upper = own.upper.value if own.upper.settled else upper
        return lower, upper

    def _diagnosed(self, node: Node, draws: Array) -> Diagnostics:
        return self.diagnostics[node.attr] if node.op == "unknown" else diagnose(self._by_chain(draws))

    def _summarised(self, draws: Array, lower: Array, upper: Array, checks: Callable[[], Diagnostics]) -> Marginal:
        return Draws(
            self._by_chain(draws), lower, upper, False, lambda: {"sampler": self.sampler, **checks()._asdict()}
        )

    def _among_few(self, node: Node) -> Marginal | None:
        """An unknown, or some of its elements, where all the unknowns are few enough to be summarised at once."""
        is_part = node.op == "take" and node.args[1].settled
        own = self._free(node.args[0] if is_part else node)
        if not own or sum(free.node.size for free in self.part.free) > TOGETHER:
            return None
        whole, places = self._together
        return whole.take(
            np.asarray(places[own.name].take(node.args[1].value.astype(np.intp)) if is_part else places[own.name])
        )

    @cached_property
    def _together(self) -> tuple[Marginal, dict[str, Array]]:
        """The distinct elements of all the unknowns, and the position among them of each element."""
        rows, places = distinct_rows(self.values)
        facts = np.empty((6, len(rows)))
        for free in self.part.free:
            for fact, own in zip(facts, (*self._range(free.node), *self.diagnostics[free.name]), strict=True):
                fact[places[free.name]] = own
        return self._summarised(rows, facts[0], facts[1], lambda: Diagnostics(*facts[2:])), places

    def _free(self, node: Node) -> Free | None:
        return next((free for free in self.part.free if free.node is node), None)

    @np.errstate(all="ignore")
    def _excess(self, node: Node, draws: Array) -> tuple[Array, Array, bool]:
        """What the tails add to each mean and sd, which is 0, an infinity or nan; and whether that is in doubt."""
        if (own := self._free(node)) and own.name in self._verdicts:
            return self._verdicts[own.name]
        if own and self._review and self._review.chains.target.is_log_concave:
            return np.zeros(()), np.zeros(()), False  # its tails are at most exponential
        mean, sd, in_doubt = self.rays.moments(self._at(node, self.rays.values, 3 * len(self.rays.names)))
        if own and _has_light_prior(own):
            return mean, sd, False
        heavy = too_heavy(draws) & (sd == 0)
        if heavy.any() and not in_doubt.any():
            look = CloserLook(self.part, self.values, node)
            mean, sd, in_doubt = mean + look.mean, sd + look.sd, look.in_doubt & (sd == 0)
            heavy &= sd == 0
            # One straight line says nothing of a pole, or of a ridge along which the unknowns are heavy themselves.
            if heavy.any() and not own and not self._has_pole(node) and look.levels_off(draws, heavy):
                inputs = (free for free in self.part.free if free.name in node.unknowns)
                heavy &= any(self._excess(free.node, self.values[free.name])[2] for free in inputs)
        found = mean, sd, bool((in_doubt | heavy).any())
        return self._verdicts.setdefault(own.name, found) if own else found

    def _has_pole(self, node: Node) -> bool:
        """Within the unknowns' ranges. One at an end of a range lies along an axis."""
        inside = {name: (low + _INSIDE, high - _INSIDE) for name, (low, high) in self._ranges.items()}
        return not all(np.all(np.multiply(*interval(divisor, inside)) > 0) for divisor in divisors(node))

    def expectation(self, function: Node) -> tuple[Array, Array]:
        draws = self._by_chain(self._draws_of(function))
        return draws.mean((-2, -1)), mean_error(draws)

    def draw(self, count: int, rng: np.random.Generator) -> dict[str, Array]:
        rounds = -(-count // len(self.weights))  # each draw is used before any is repeated
        chosen = rng.choice(rounds * len(self.weights), count, replace=False) % len(self.weights)
        return {name: values[..., chosen] for name, values in self.values.items()}

    def _draws_of(self, node: Node) -> Array:
        draws = self._at(node, self.values, len(self.weights))
        if node.op == "unknown" or not (lost := self.underflowing(node)):
            return draws
        if self._review and not self._review.labellings:  # else the points are gone, or are not those of the draws
            scale = self._review.chains.target.scale  # on which log(x) has a value where x underflows
            plain = {x.free.node: x.value for x in scale.changes if x.free.name in lost and _is_plain(x)}
            plain |= {ops.abs(x): value for x, value in plain.items()}
            draws = self._at(
                substitute(node, plain), self.values | scale.split(self._review.points.T), len(self.weights)
            )
        if np.isinf(draws).any():
            self.problems.append(f"{node!r} {UNDERFLOW.format(' and '.join(lost))}")
        return draws

    def underflowing(self, node: Node) -> list[str]:
        """The names of the positive unknowns in an expression whose draws are at times too small for a double."""
        positive = (free.name for free in self.part.free if free.lower is ops.ZERO and not free.domain.discrete)
        return [name for name in positive if name in node.unknowns and self.values[name].min() == 0]

    @staticmethod
    def _at(node: Node, values: dict[str, Array], count: int) -> Array:
        return np.broadcast_to(
            values[node.attr] if node.op == "unknown" else evaluate(node, values), (*node.shape, count)
        )

    def _by_chain(self, draws: Array) -> Array:
        return draws.reshape(*draws.shape[:-1], self.chains, self.draws)


def _is_plain(change: Change) -> bool:
    """Whether it is a function of its own coordinate alone, which no standardising has changed."""
    prior = change.free.prior
    is_effect = isinstance(prior, Plain) and prior.family.location_and_scale and prior.unknowns
    return not is_effect and len(change.value.unknowns) == 1


def _has_light_prior(free: Free) -> bool:
    """Then its farthest draws are a minor mode or a shoulder, and no tail."""
    if not isinstance(prior := free.prior, Plain) or prior.unknowns:
        return False
    return prior.family.light_tailed or bool(np.isfinite(of_law(prior, free.node.shape).sd()).all())
