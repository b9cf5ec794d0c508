"""The joint distribution of a study's statistics under a truth, as a mixture in which they are independent."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from bayesc.errors import MethodError
from bayesc.expr import Array, Node, ops
from bayesc.marginals import Marginal
from bayesc.queries.distributions import Distributions
from bayesc.queries.integrate.batches import at_scores
from bayesc.queries.integrate.integrals import Ledger
from bayesc.queries.network import Intractable, Network, distribution

TAIL = 1e-8  # the mass left out at each end of each statistic, so that five looks at two lose under 1e-6
_REACH = 6.0  # in standard Normal scores
_MOST_NODES = 30_000


class Spread(NamedTuple):
    weights: Array
    marginals: list[Marginal]  # each has one element for each weight

    def ends(self, axis: int) -> tuple[float, float]:
        """Between which all but a tail of one statistic lies."""
        marginal, tail = self.marginals[axis], np.minimum(TAIL / len(self.weights) / self.weights, 0.5)
        return float(np.min(marginal.quantile(tail))), float(np.max(marginal.isf(tail)))

    def tables(self, axes: list[Array]) -> list[Array]:
        """For each statistic, the probabilities of these values in rows, and the mixture's parts in columns."""
        return [marginal.density(x[:, None]) for marginal, x in zip(self.marginals, axes, strict=True)]


def spread_of(nodes: list[Node], network: Network) -> Spread:
    behind = [network.ancestors(node) for node in nodes]
    if any(one & other for one, other in combinations(behind, 2)):
        return _over_shared_truths(nodes, network)
    try:
        marginals = [Distributions(Ledger()).of(node, network) for node in nodes]
    except MethodError:
        raise Intractable from None
    return Spread(np.ones(1), [marginal.reshape((1,)) for marginal in marginals])


def _over_shared_truths(nodes: list[Node], network: Network) -> Spread:
    """By the trapezoid rule on the Normal scores of the random truths, with the step halved until nothing changes."""
    variables, names = network.conditionals(*nodes), {node.attr for node in nodes}
    random = [one for one in variables if one.node not in nodes]
    if network.engines(*nodes) or any(names & one.law.unknowns for one in variables):
        raise Intractable
    if any(one.node.shape or one.law.domain.discrete or one.law.has_points for one in random):
        raise Intractable
    step, last, probes = 0.5, None, None
    while (2 * _REACH / step + 1) ** len(random) <= _MOST_NODES:
        line = np.arange(-_REACH, _REACH + step / 2, step)
        scores = np.array(np.meshgrid(*[line] * len(random))).reshape(len(random), -1)
        weights = np.exp(-0.5 * (scores**2).sum(axis=0))
        kept = weights > np.exp(-0.5 * _REACH**2) / 2
        values: dict[Node, Node] = {}
        for one, z in zip(random, scores[:, kept], strict=True):
            values[one.node] = ops.data("", at_scores(distribution(one.law.substituted(values), z.shape), z))
        laws = (network.variables[node.attr].law.substituted(values) for node in nodes)
        spread = Spread(weights[kept] / weights[kept].sum(), [distribution(law, (int(kept.sum()),)) for law in laws])
        probes = probes or [np.linspace(*spread.ends(axis), 60).round() for axis in range(len(nodes))]
        found = np.concatenate([table @ spread.weights for table in spread.tables(probes)])
        if last is not None and np.abs(found - last).max() <= 1e-6 * found.max():
            return spread
        step, last = step / 2, found
    raise Intractable
