"""The distribution of one number that has no closed form, tabulated from its CDF."""

import math
from collections.abc import Callable

import numpy as np

from bayesc import marginals
from bayesc.expr import Array, Node, Program, evaluate, ops, substitute, walk
from bayesc.marginals import Marginal
from bayesc.queries.expectation import Integrator
from bayesc.queries.integrals import cost_of
from bayesc.queries.network import Intractable, Network
from bayesc.queries.values import Kind, kinds_in

POINTS = 300  # about how many values of a CDF make a table
_LEFT_OUT = 1e-11  # of a discrete distribution, at each end
_MOST_VALUES = 200_000
_MOST_ATOMS = 30
_LEVEL = ops.unknown("\tlevel")

Function = Callable[[Array], Array]


class Tables:
    """Of single numbers, in a network of single numbers."""

    def __init__(self, integrator: Integrator, network: Network, lanes: int) -> None:
        self._integrator, self._network, self._lanes = integrator, network, lanes

    def of(self, node: Node) -> Marginal:
        kinds, pilot = kinds_in(node, self._network), self._pilot(node)
        if np.isnan(pilot).any():
            raise Intractable
        if kinds[node] == Kind.WHOLE:
            cdf = self._chance(node <= _LEVEL)
            return _of_values(_whole_range(cdf, pilot), cdf)
        if kinds[node] == Kind.DISCRETE:
            return _of_values(self._possible_values(node, kinds), self._chance(node <= _LEVEL))
        values, counts = np.unique(pilot, return_counts=True)
        atoms = values[counts > 1] if kinds[node] == Kind.MIXED else values[:0]
        return self._with_atoms(node, atoms, pilot[~np.isin(pilot, atoms)])

    def _pilot(self, node: Node) -> Array:
        return evaluate(node, self._network.pilot(node, count=2048))

    def _chance(self, event: Node) -> Function:
        """The probability of an event, as a function of the level in it."""
        chance = self._integrator.mean(event, self._network.fixing({_LEVEL.attr: np.zeros(1)}))
        if cost_of(chance) * POINTS * self._lanes > self._integrator.ledger.left:
            raise Intractable
        program = Program([chance])
        return lambda x: np.broadcast_to(program({_LEVEL.attr: np.ravel(x)})[0], np.size(x)).reshape(np.shape(x))

    def _possible_values(self, node: Node, kinds: dict[Node, Kind]) -> Array:
        """Of a function of whole numbers."""
        wholes = [
            part
            for part in walk([node], lambda part: kinds[part] != Kind.WHOLE and not part.settled)
            if kinds[part] == Kind.WHOLE and not part.settled
        ]
        ranges = [_whole_range(self._chance(part <= _LEVEL), self._pilot(part)) for part in wholes]
        if math.prod(map(len, ranges)) > 10 * _MOST_VALUES:
            raise Intractable
        grids = dict(zip(wholes, (ops.data("", grid.ravel()) for grid in np.meshgrid(*ranges)), strict=True))
        values = np.unique(substitute(node, grids).value)
        if not np.isfinite(values).all():
            raise Intractable
        return values[np.append(True, np.diff(values) > 1e-12 * np.abs(values).max())]

    def _with_atoms(self, node: Node, atoms: Array, pilot: Array) -> Marginal:
        if len(atoms) > _MOST_ATOMS or not len(pilot):
            raise Intractable
        cdf = self._chance(node <= _LEVEL)
        near = np.quantile(pilot, [0, 0.1, 0.5, 0.9, 1])
        if not len(atoms):
            return marginals.from_cdf(cdf, *self._network.interval(node), near)
        masses = cdf(atoms) - self._chance(node < _LEVEL)(atoms)
        rest = 1 - masses.sum()

        def continuous_cdf(x: Array) -> Array:
            return (cdf(x) - (np.asarray(x)[..., None] >= atoms) @ masses) / rest

        parts = [*map(marginals.Point, atoms), marginals.from_cdf(continuous_cdf, *self._network.interval(node), near)]
        return marginals.Mixture(np.append(masses, rest), parts)


def _whole_range(cdf: Function, pilot: Array) -> Array:
    low, high = pilot.min(), pilot.max()
    while high - low < _MOST_VALUES:
        below, above = np.abs(cdf(np.array([low - 0.5, high + 0.5])) - [0, 1]) > _LEFT_OUT
        if not (below or above):
            return np.arange(low, high + 1)
        step = (high - low) // 2 + 1
        low, high = low - below * step, high + above * step
    raise Intractable


def _of_values(values: Array, cdf: Function) -> Marginal:
    masses = np.maximum(np.diff(cdf(values[:-1] / 2 + values[1:] / 2), prepend=0, append=1), 0)
    return marginals.Table(values[masses > 0], masses[masses > 0])
