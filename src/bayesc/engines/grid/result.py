"""The grid's answers, for expressions of the free unknowns on their own scales."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from bayesc.engines.grid import distributions, mixing
from bayesc.engines.grid.averages import averages, infinite_moments
from bayesc.engines.grid.draws import draw_points
from bayesc.engines.grid.posterior import Posterior
from bayesc.engines.grid.target import NotConverged
from bayesc.engines.result import Mixed, Result
from bayesc.expr import Array, Node, evaluate, gather, interval, ops, push_takes, show
from bayesc.expr.program import program_of
from bayesc.marginals import Draws, Marginal
from bayesc.marginals.marginal import quietly
from bayesc.marginals.stacked import stack
from bayesc.marginals.table import Point
from bayesc.plan.part import Part

_PRUNED = 1e-10  # the share of the mass that the nodes which are left out may have
_ELEMENTS_AT_ONCE = 1 << 22
_PATIENCE_WHEN_FORCED, _PATIENCE = 4, 1.5  # for each pass after the first, without draws to turn to and with them
_IMPATIENCE = 8  # once one pass has spent its budget, others are likely to
_DRAWS = 40_000

T = TypeVar("T")


class GridResult(Result):
    method = "grid"

    def __init__(self, part: Part, posterior: Posterior, may_draw: bool = True) -> None:
        self.part, self._posterior, self._target = part, posterior, posterior.target
        self.log_evidence, self.log_evidence_error = posterior.log_mass, posterior.error
        self.problems = posterior.problems
        self._may_draw = may_draw
        self._target.allowed *= _PATIENCE if may_draw else _PATIENCE_WHEN_FORCED
        self._natural = program_of(*[change.value for change in self._target.scale.changes])
        kept = posterior.weights > _PRUNED / len(posterior.weights)
        self.values = self._on_own_scale(posterior.points[:, kept])
        self.weights = posterior.weights[kept] / posterior.weights[kept].sum()

    @property
    def factors_to_summarise(self) -> int:
        return self._target.size * (5 if self._target.estimated else 50)

    @quietly
    def marginal(self, node: Node) -> Marginal:
        elements = [gather(node, ops.number(k)) for k in range(node.size)] if node.shape else [node]
        found = [self._in_budget(partial(self._scalar_marginal, x)) or self._by_draws(x) for x in elements]
        return stack(found, node.shape)

    @quietly
    def expectation(self, function: Node) -> tuple[Array, Array]:
        most = max(1, _ELEMENTS_AT_ONCE // len(self._posterior.weights))
        blocks = [function]
        if function.size > most:
            indices = np.array_split(np.arange(function.size), -(-function.size // most))
            blocks = [gather(function, ops.as_node(index)) for index in indices]
        found = []
        for block in blocks:
            task = partial(averages, self._posterior, self._target.unconstrained(block), _described(function))
            found.append((self._in_budget(task) or self._mean_by_draws(block))[:2])
        means, errors = (np.concatenate(column).reshape(function.shape) for column in zip(*found, strict=True))
        return means, errors

    @quietly
    def mixture(self, components: Callable[[dict[str, Array]], Marginal]) -> Mixed | None:
        found = self._in_budget(partial(mixing.mixture, self._posterior, lambda at: components(self._on_own_scale(at))))
        return found and Mixed(*found[:2], self._on_own_scale(found[2]))

    @quietly
    def draw(self, count: int, rng: np.random.Generator) -> dict[str, Array]:
        return self._on_own_scale(draw_points(self._posterior, count, rng))

    def _in_budget(self, task: Callable[[], T]) -> T | None:
        """None if another pass over the posterior runs out of work before it is accurate."""
        known = len(self.problems)
        self._target.begin()
        try:
            found = task()
            if not self._may_draw or len(self.problems) == known or self._target.affordable():
                return found
        except NotConverged:
            if not self._may_draw:
                raise
        del self.problems[known:]
        return None

    @cached_property
    def _draws(self) -> dict[str, Array]:
        """Independent, as each starts at its own node of the grid."""
        self._target.allowed /= _IMPATIENCE
        return self.draw(_DRAWS, np.random.default_rng(0))

    def _by_draws(self, node: Node) -> Marginal:
        ranges = {free.name: (interval(free.lower, {})[0], interval(free.upper, {})[1]) for free in self.part.free}
        draws = np.broadcast_to(evaluate(node, self._draws), (1, _DRAWS))
        found = Draws(draws, *interval(node, ranges), discrete=bool((draws == np.round(draws)).all()))
        return found.with_excess(*(excess[0] for excess in self._excess(node, spread=True)))

    def _mean_by_draws(self, node: Node) -> tuple[Array, Array]:
        count = int(np.clip(_ELEMENTS_AT_ONCE // node.size, _DRAWS // 10, _DRAWS))
        draws = evaluate(node, {name: x[..., :count] for name, x in self._draws.items()}).reshape(node.size, -1)
        return draws.mean(1) + self._excess(node, spread=False)[0], draws.std(1) / np.sqrt(count)

    def _excess(self, node: Node, spread: bool) -> tuple[Array, Array]:
        """What the tails add to the mean and the sd of any draws: 0, or else an infinite or undefined amount."""
        node = self._target.unconstrained(node)
        function = self._target.function(node)
        task = partial(infinite_moments, self._posterior, node, function, function(self._posterior.points), spread)
        verdicts = self._in_budget(task)
        if verdicts is None:
            self._posterior.complain(f"the grid could not tell whether {_described(node)} has a finite mean and sd")
        above, below, wide = np.zeros((3, node.size), bool) if verdicts is None else verdicts
        mean = np.where(above, np.inf, 0) - np.where(below, np.inf, 0)
        return mean, np.where(above | below, np.nan, np.where(wide, np.inf, 0))

    def _on_own_scale(self, points: Array) -> dict[str, Array]:
        values = self._natural(self._target.scale.split(points))
        return {free.name: value for free, value in zip(self.part.free, values, strict=True)}

    def _scalar_marginal(self, node: Node) -> Marginal:
        target, axis = self._target, self._own_axis(node)
        if axis is None:
            low, high = interval(push_takes(target.unconstrained(node)), {})
            if low == high:  # as on the diagonal of a correlation matrix
                return Point(np.asarray(low))
            structures = [free.domain.structure for free in self.part.free if free.name in node.unknowns]
            if self._may_draw and target.size > 2 and any(one and one.saturates for one in structures):
                return self._by_draws(node)
            return distributions.of_expression(self._posterior, target.unconstrained(node), _described(node))
        return distributions.of_axis(self._posterior, axis, target.unconstrained(node), target.name(axis))

    def _own_axis(self, node: Node) -> int | None:
        """The axis of which `node` is the unknown itself, if it is continuous between fixed bounds."""
        source, position = (
            (node.args[0], int(node.args[1].value)) if node.op == "take" and node.args[1].settled else (node, 0)
        )
        for axis, change in enumerate(self._target.changes):
            if change.free.node is source and change.free.domain.kind == "real":
                fixed = change.lower.settled and change.upper.settled
                return axis + position if fixed and not self._target.integer.any() else None
        return None


def _described(node: Node) -> str:
    text = show(node)
    return text if len(text) < 60 else "a function of " + " and ".join(sorted(node.unknowns))
