"""The greatest or least of groups that are independent once a few shared unknowns are given.

The shared ones take a Gauss-Hermite rule, and the groups' values a sinh trapezoid.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bayesc import marginals
from bayesc.expr import Array, Node, leaves
from bayesc.expr.numeric import sums_of_others
from bayesc.families import Law, Plain
from bayesc.marginals import Marginal
from bayesc.numerics import rules
from bayesc.plan.part import Conditional
from bayesc.queries import on_grid
from bayesc.queries.closed.laws import law_of
from bayesc.queries.integrate.batches import at_scores
from bayesc.queries.integrate.integrals import FINE, ROUGH, Ledger
from bayesc.queries.network import Network, distribution

_FEWEST_GROUPS = 3
_MOST_SHARED = 2  # numbers, besides a grid's
_FEW_NODES = 200
_ORDERS = (3, 5, 8, 12, 18, 27, 40)  # of the Gauss-Hermite rules for each shared number
_STEPS = (24, 48, 96, 192, 384, 768)  # of the trapezoid rules across the groups' values
_MOST_WORK = 3e7  # evaluations of a group's CDF
_NUMBERS_AT_ONCE = 1 << 18


class Outcome(NamedTuple):
    """Estimates: for each group the chance that it is the extreme, and the mean of the extreme."""

    chances: Node
    mean: Node


class _Unresolved(Exception):
    pass


def outcome(extreme: Node, network: Network, ledger: Ledger) -> Outcome | None:
    """Of a `max` or `min`; None if its groups are not of this kind, or if that would take too long."""
    if extreme.op not in ("max", "min") or extreme.shape or not (found := _given_shared(extreme.args[0], network)):
        return None
    groups, (law, shared) = extreme.args[0], found
    tolerance = 10 * ROUGH if network.engines(groups) else 10 * FINE
    contest = _Contest(law, groups.size, extreme.op == "max", tolerance)
    points, weights = _grid_nodes(groups, network)
    try:
        sums, error = contest.averaged(points, weights, shared)
    except _Unresolved:
        return None
    ledger.note_table(groups, network)
    return Outcome(ledger.estimate(sums[:-1], error[:-1]), ledger.estimate(sums[-1], error[-1]))


def _given_shared(groups: Node, network: Network) -> tuple[Law, list[Conditional]] | None:
    """The groups' law given the variables that they share, and those variables."""
    if groups.ndim != 1 or groups.size < _FEWEST_GROUPS or not network.is_closed(groups):
        return None
    variables, direct = network.conditionals(groups), leaves(groups)
    own = [one for one in variables if one.node in direct and one.node.shape == groups.shape]
    shared = [one for one in variables if one not in own]
    if len(own) != 1 or len(network.engines(groups)) > 1 or sum(one.node.size for one in shared) > _MOST_SHARED:
        return None
    if any(one.law.domain.rank or one.law.domain.discrete or one.law.has_points for one in variables):
        return None
    if any(one.law.unknowns for one in shared):
        return None
    given = network.holding(own)
    law = None if sum(map(given.hides, direct)) > 1 else law_of(groups, given)
    return (law, shared) if isinstance(law, Plain) and not given.hides(law) else None


def _grid_nodes(groups: Node, network: Network) -> tuple[Mapping[str, Array], Array]:
    """As few as serve for the groups' own marginals."""
    for result in network.engines(groups):
        law = law_of(groups, network) if len(result.weights) > _FEW_NODES else None
        fewer = law and not network.hides(law) and result.mixture(on_grid.components_of(law, groups.shape))
        return (fewer.points, fewer.weights) if fewer else (result.values, result.weights)
    return {}, np.ones(1)


class _Contest:
    """Its sums are the groups' chances, and then the mean of the extreme."""

    def __init__(self, law: Law, size: int, greatest: bool, tolerance: float) -> None:
        self._groups_at, self._size = on_grid.components_of(law, (size,)), size
        self._greatest, self._tolerance, self._work = greatest, tolerance, 0
        self._link = marginals.link(law.domain.lower, law.domain.upper)

    def averaged(self, points: Mapping[str, Array], weights: Array, shared: list[Conditional]) -> tuple[Array, Array]:
        """The sums and their errors, over weighted points and over the shared variables."""
        if not shared:
            return self._over(points, weights)
        previous = np.full(self._size + 1, np.inf)
        for order in _ORDERS:
            values, shares = _hermite(shared, order)
            joint = np.outer(weights, shares)
            row, column = np.nonzero(joint > self._tolerance / (10 * joint.size))
            both = {name: x[..., row] for name, x in points.items()} | {
                name: x[..., column] for name, x in values.items()
            }
            sums, error = self._over(both, joint[row, column] / joint[row, column].sum())
            change, previous = np.abs(sums - previous), sums
            if change[:-1].max() < self._tolerance and change[-1] < self._tolerance * max(1, abs(sums[-1])):
                return sums, error + change
        raise _Unresolved

    @np.errstate(all="ignore")
    def _over(self, points: Mapping[str, Array], weights: Array) -> tuple[Array, Array]:
        """The chances at a point must add up to 1, which shows whether its rule is fine enough."""
        self._spend(len(weights), 0)
        groups, sums = self._groups_at(points), np.zeros((self._size + 1, len(weights)))
        places, rough = self._places(groups), np.arange(len(weights))
        for steps in _STEPS:
            self._spend(len(rough), steps)
            for some in np.array_split(rough, -(-len(rough) * self._size * steps // _NUMBERS_AT_ONCE)):
                sums[:, some] = self._by_trapezoids(groups[:, some], places[:, some], steps) if len(some) else 0
            lost = weights * np.fmin(np.abs(1 - sums[:-1].sum(axis=0)), 1)
            if lost.sum() < self._tolerance / 30:
                found = np.nan_to_num(sums / sums[:-1].sum(axis=0)) @ weights
                return found, lost.sum() * np.append(np.ones(self._size), abs(found[-1]))
            rough = np.flatnonzero(lost > self._tolerance / (30 * len(weights)))
        raise _Unresolved

    def _spend(self, points: int, steps: int) -> None:
        self._work += points * self._size * steps
        if self._work + points * self._size * _STEPS[0] * (not steps) > _MOST_WORK:
            raise _Unresolved

    def _places(self, groups: Marginal) -> Array:
        """Roughly the extreme's least, middle and greatest value, and its scale, on the link's scale."""
        faint, side = self._tolerance / (1e3 * self._size), 1 if self._greatest else -1
        inward, outward = (groups.quantile, groups.isf)[::side]
        ends = np.array([inward(faint), outward(0.3), outward(faint), outward(0.05)])
        first, middle, last, high = side * np.max(
            side * np.nan_to_num(self._link.inverse(ends), posinf=36, neginf=-700), axis=1
        )
        return np.array([np.minimum(first, last), middle, np.maximum(first, last), 3 * np.abs(high - middle)])

    def _by_trapezoids(self, groups: Marginal, places: Array, steps: int) -> Array:
        low, middle, high, scale = places
        offsets, weights = rules.sinh_trapezoid_between(low - middle, high - middle, steps, scale)
        x = self._link.forward(middle + offsets)
        log_weights = self._link.log_derivative(middle + offsets) + np.log(weights)
        beaten = (groups.log_cdf if self._greatest else groups.log_sf)(x[:, None])
        others = sums_of_others(beaten.swapaxes(1, 2)).swapaxes(1, 2)
        wins = np.nan_to_num(np.exp(groups.log_density(x[:, None]) + others + log_weights[:, None]), posinf=0)
        return np.vstack([wins.sum(axis=0), (wins.sum(axis=1) * x).sum(axis=0)])


def _hermite(variables: list[Conditional], order: int) -> tuple[dict[str, Array], Array]:
    """A product rule over the normal scores of the variables' elements."""
    sizes = [one.node.size for one in variables]
    scores, shares = rules.gauss_hermite(order, sum(sizes))
    columns = np.split(scores, np.cumsum(sizes)[:-1], axis=1)
    values = {
        x.attr: np.moveaxis(at_scores(distribution(law, x.shape), z.reshape(-1, *x.shape)), 0, -1)
        for (x, law), z in zip(((one.node, one.law) for one in variables), columns, strict=True)
    }
    return values, shares
