"""The grid's answers, for expressions of the free unknowns on their own scales."""

from collections.abc import Callable

import numpy as np

from bayesc.engines.grid import distributions, mixing
from bayesc.engines.grid.averages import averages
from bayesc.engines.grid.draws import draw_points
from bayesc.engines.grid.posterior import Posterior
from bayesc.engines.result import Result
from bayesc.expr import Array, Node, Program, gather, ops, show
from bayesc.marginals import Marginal
from bayesc.marginals.marginal import quietly
from bayesc.marginals.stacked import stack
from bayesc.plan.part import Part

_PRUNED = 1e-10  # the share of the mass that the nodes which are left out may have
_ELEMENTS_AT_ONCE = 1 << 22
_PATIENCE_ONCE_SOLVED = 4  # as no sampler can take over any more


class GridResult(Result):
    method = "grid"

    def __init__(self, part: Part, posterior: Posterior) -> None:
        self.part, self._posterior, self._target = part, posterior, posterior.target
        self.log_evidence, self.log_evidence_error = posterior.log_mass, posterior.error
        self.problems = posterior.problems
        self._target.allowed *= _PATIENCE_ONCE_SOLVED
        self._natural = Program([change.value for change in self._target.scale.changes])
        kept = posterior.weights > _PRUNED / len(posterior.weights)
        self.values = self._on_own_scale(posterior.points[:, kept])
        self.weights = posterior.weights[kept] / posterior.weights[kept].sum()

    @quietly
    def marginal(self, node: Node) -> Marginal:
        elements = [gather(node, ops.number(k)) for k in range(node.size)] if node.shape else [node]
        return stack([self._scalar_marginal(element) for element in elements], node.shape)

    @quietly
    def expectation(self, function: Node) -> tuple[Array, Array]:
        most = max(1, _ELEMENTS_AT_ONCE // len(self._posterior.weights))
        blocks = [function]
        if function.size > most:
            indices = np.array_split(np.arange(function.size), -(-function.size // most))
            blocks = [gather(function, ops.as_node(index)) for index in indices]
        found = []
        for block in blocks:
            self._target.begin()
            found.append(averages(self._posterior, self._target.unconstrained(block), _described(function))[:2])
        means, errors = (np.concatenate(column).reshape(function.shape) for column in zip(*found, strict=True))
        return means, errors

    @quietly
    def mixture(self, components: Callable[[dict[str, Array]], Marginal]) -> tuple[Marginal, Array] | None:
        return mixing.mixture(self._posterior, lambda points: components(self._on_own_scale(points)))

    @quietly
    def draw(self, count: int, rng: np.random.Generator) -> dict[str, Array]:
        return self._on_own_scale(draw_points(self._posterior, count, rng))

    def _on_own_scale(self, points: Array) -> dict[str, Array]:
        values = self._natural(self._target.scale.split(points))
        return {free.name: value for free, value in zip(self.part.free, values, strict=True)}

    def _scalar_marginal(self, node: Node) -> Marginal:
        target, axis = self._target, self._own_axis(node)
        target.begin()
        if axis is None:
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
