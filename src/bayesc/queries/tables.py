"""The distribution of one number that has no closed form, tabulated from its CDF."""

import math
from collections.abc import Callable

import numpy as np

from bayesc import marginals
from bayesc.expr import Array, Node, evaluate, ops, substitute, walk
from bayesc.marginals import Marginal
from bayesc.model.kinds import Kind, kinds_in
from bayesc.queries.expectation import Integrator
from bayesc.queries.integrate.batches import as_function
from bayesc.queries.integrate.integrals import cost_of
from bayesc.queries.network import Intractable, Network

POINTS = 300  # about how many values of a CDF make a table
_MOST_VALUES = 200_000
_TRIED = (0.02, 0.6)
_MOST_ATOMS = 30
_HUGE = 1e200  # leaves room for the arithmetic that solves for it
_LEVEL = ops.unknown("\tlevel")

Function = Callable[[Array], Array]


class Tables:
    """Of single numbers, in a network of single numbers."""

    def __init__(self, integrator: Integrator, network: Network, lanes: int) -> None:
        self._integrator, self._network, self._lanes = integrator, network, lanes

    def of(self, node: Node) -> Marginal:
        self._integrator.ledger.note_table(node, self._network)
        kinds, pilot = kinds_in(node, self._network), self._pilot(node)
        if np.isnan(pilot).any():
            raise Intractable
        if kinds[node] == Kind.INTEGER:
            cdf = self._chance(node <= _LEVEL)
            return _of_values(self._integer_range(node, cdf, pilot), cdf)
        if kinds[node] == Kind.DISCRETE:
            return _of_values(self._possible_values(node, kinds), self._chance(node <= _LEVEL))
        if np.ptp(pilot) < 1e-14 * abs(pilot[0]) and kinds[node] == Kind.CONTINUOUS:  # as the sum of a Dirichlet is
            return marginals.Point(np.median(pilot))
        values, counts = np.unique(pilot, return_counts=True)
        usual = [value for value in (0, *self._network.interval(node)) if np.isfinite(value)]  # however rare
        atoms = np.union1d(values[counts > 1], usual) if kinds[node] == Kind.MIXED else values[:0]
        has_counts = any(kind != Kind.CONTINUOUS and not part.settled for part, kind in kinds.items())
        return self._with_atoms(node, atoms[np.isfinite(atoms)], pilot, has_counts)

    @property
    def _left_out(self) -> float:
        """Of a discrete distribution, at each end."""
        return self._integrator.ledger.blur / 100

    def _pilot(self, node: Node) -> Array:
        return evaluate(node, self._network.pilot(node, count=2048))

    def _chance(self, event: Node) -> Function:
        """The probability of an event, as a function of the level in it."""
        with self._integrator.ledger.half_kept():  # from the tables inside this one
            chance = self._integrator.mean(event, self._network.fixing({_LEVEL.attr: np.zeros(1)}))
        if cost_of(chance) * POINTS * self._lanes > self._integrator.ledger.left:
            raise Intractable
        return as_function(chance, [_LEVEL])

    def _integer_range(self, node: Node, cdf: Function, pilot: Array) -> Array:
        low, high = pilot.min(), pilot.max()
        least, most = self._network.interval(node)
        while high - low < _MOST_VALUES:
            below, above = np.abs(cdf(np.array([low - 0.5, high + 0.5])) - [0, 1]) > self._left_out
            if not ((below and low > least) or (above and high < most)):
                return np.arange(low, high + 1)
            step = (high - low) // 2 + 1
            low, high = max(low - below * step, np.floor(least)), min(high + above * step, np.ceil(most))
        raise Intractable

    def _possible_values(self, node: Node, kinds: dict[Node, Kind]) -> Array:
        """Of a function of integers."""
        integers = [
            part
            for part in walk([node], lambda part: kinds[part] != Kind.INTEGER and not part.settled)
            if kinds[part] == Kind.INTEGER and not part.settled
        ]
        ranges = [self._integer_range(part, self._chance(part <= _LEVEL), self._pilot(part)) for part in integers]
        if math.prod(map(len, ranges)) > 10 * _MOST_VALUES:
            raise Intractable
        grids = dict(zip(integers, (ops.data("", grid.ravel()) for grid in np.meshgrid(*ranges)), strict=True))
        values = np.unique(substitute(node, grids).value)
        if not np.isfinite(values).all():
            raise Intractable
        return values[np.append(True, np.diff(values) > 1e-12 * np.abs(values).max())]

    def _with_atoms(self, node: Node, atoms: Array, pilot: Array, may_be_infinite: bool) -> Marginal:
        """`atoms` are the finite values that may have a probability. A division by a count may add an infinite one."""
        if len(atoms) > _MOST_ATOMS:
            raise Intractable
        cdf = self._chance(node <= _LEVEL)
        ledger, before = self._integrator.ledger, self._integrator.ledger.left
        if before < np.inf:  # what a few values cost shows soon whether all can be afforded
            cdf(np.quantile(pilot, _TRIED, method="nearest"))
            if (before - ledger.left) / len(_TRIED) * POINTS > ledger.left:
                raise Intractable
        masses = cdf(atoms) - self._chance(node < _LEVEL)(atoms) if len(atoms) else atoms
        if may_be_infinite and len(ends := np.array([end for end in self._network.interval(node) if np.isinf(end)])):
            beyond = np.abs(cdf(np.copysign(_HUGE, ends)) - (ends > 0))
            atoms, masses = np.append(atoms, ends), np.append(masses, beyond)
        atoms, masses = atoms[masses > self._left_out], masses[masses > self._left_out]
        rest, pilot = 1 - masses.sum(), pilot[~np.isin(pilot, atoms)]
        if rest < self._left_out * 100:
            return marginals.ProbabilityTable(atoms, masses)

        def continuous_cdf(x: Array) -> Array:
            return (cdf(x) - (x[..., None] >= atoms) @ masses) / rest

        near = np.quantile(pilot, [0, 0.1, 0.5, 0.9, 1]) if len(pilot) > 10 else ()
        table = marginals.from_cdf(
            continuous_cdf, *self._network.interval(node), near, min(self._integrator.ledger.blur / 3 / rest, 1e-3)
        )
        return (
            marginals.Mixture(np.append(masses, rest), [*map(marginals.Point, atoms), table]) if len(atoms) else table
        )


def _of_values(values: Array, cdf: Function) -> Marginal:
    below = cdf(values[:-1] / 2 + values[1:] / 2) if len(values) > 1 else np.empty(0)
    masses = np.maximum(np.diff(below, prepend=0, append=1), 0)
    return marginals.ProbabilityTable(values[masses > 0], masses[masses > 0])
