"""The marginal of an expression without draws, by the most exact way that serves."""

import numpy as np

from bayesc import families, marginals
from bayesc.expr import Node, bottlenecks, gather, ops, passes, push_takes, substitute, variable_of, walk
from bayesc.families import Law, Mixture, Plain, Point
from bayesc.marginals import Marginal
from bayesc.marginals.moments import looks_light
from bayesc.model.undefined import may_be_undefined
from bayesc.plan.part import Conditional
from bayesc.queries import on_grid
from bayesc.queries.closed.constructions import constructed
from bayesc.queries.closed.laws import law_of
from bayesc.queries.closed.scaling import with_gammas
from bayesc.queries.expectation import Integrator
from bayesc.queries.extremes import independent as extremes
from bayesc.queries.extremes import ranks
from bayesc.queries.integrate import folding
from bayesc.queries.integrate.integrals import BUDGET, FLOOR, Ledger, has_failed, propagated
from bayesc.queries.integrate.scalarise import Lanes, in_lanes, lane_order
from bayesc.queries.integrate.transforms import transformed
from bayesc.queries.moments.moment_checks import excess_moments
from bayesc.queries.network import Intractable, Network, distribution, is_family
from bayesc.queries.tables import Tables

_MOST_TABLES = 300  # for one array
_MOST_MIXTURES = 4


class Distributions:
    """`light_tailed` if what will be asked for is known to have every moment."""

    def __init__(self, ledger: Ledger, light_tailed: bool = False) -> None:
        self._ledger, self._light_tailed = ledger, light_tailed

    def integrator(self, floor: float = 0.0) -> Integrator:
        return Integrator(self._ledger, self.of, floor)

    def of(self, node: Node, network: Network) -> Marginal:
        """Raises Intractable if only draws will do."""
        if found := self._whole(node, network):
            return found
        lanes = in_lanes(node, network)
        parts = [self._of_lanes(one, node.size) for one in lanes]
        return marginals.stack(parts, (node.size,))[lane_order(lanes).reshape(node.shape)] if node.shape else parts[0]

    def _of_lanes(self, lanes: Lanes, tables: int) -> Marginal:
        node, network, shape = ops.core(lanes.node), lanes.network, lanes.positions.shape * (tables > 1)
        if found := self._whole(node, network):
            return found.broadcast_to(shape)
        if not node.shape:
            table = Tables(self.integrator(FLOOR), network, tables).of(node).with_method("grid")
            bounded = np.isfinite(network.interval(node)).all()
            return (table if bounded else self._with_moments(table, node, network)).broadcast_to(shape)
        if _are_alike(node, network):
            return self._of_lanes(_one_of(lanes), 1).broadcast_to(shape)
        if tables > _MOST_TABLES:
            raise Intractable
        singles = sorted(in_lanes(node, network, singly=True), key=lambda one: one.positions[0])
        return marginals.stack([self._of_lanes(one, tables) for one in singles], shape)

    def _whole(self, node: Node, network: Network) -> Marginal | None:
        """For all the elements at once."""
        if node.settled:
            return marginals.Point(node.value)
        if not network.hides(node) and len(results := network.engines(node)) == 1:
            return results[0].marginal(node)
        if node.op == "reshape" or (node.op == "concatenate" and node.attr == 0):
            return marginals.stack([self.of(part, network) for part in node.args], node.shape)
        if node.op == "broadcast":
            return self.of(node.args[0], network).broadcast_to(node.shape)
        if (pushed := push_takes(node)).op == "where" and pushed.args[0].settled and pushed.args[2].settled:
            return self._with_fixed_elements(pushed, network)
        if simpler := ranks.without_placings(node, network, self.of):
            return self.of(*simpler)
        x = variable_of(node)
        if (law := network.law(x)) and not law.unknowns and (node is x or node.args[1].settled):
            whole = distribution(law, x.shape)
            return whole if node is x else whole.reshape((x.size,))[node.args[1].value.astype(np.intp)]
        if (gammas := with_gammas(node, network)) and gammas[1] is ops.ONE:
            return self.of(node, gammas[0])
        law = law_of(node, network)
        if (not law or law.unknowns) and (simpler := constructed(node, network)):
            return self.of(*simpler)
        found = law and self._of_law(law, node, network)
        return found or self._of_mixture(node, network) or self._of_transform(pushed, network)

    def _with_fixed_elements(self, node: Node, network: Network) -> Marginal:
        """As a series has, if it starts at a given value."""
        flags = np.broadcast_to(node.args[0].value, node.shape).ravel() != 0
        places = np.flatnonzero(flags), np.flatnonzero(~flags)
        sides = [(ops.broadcast(x, node.shape), at) for x, at in zip(node.args[1:], places, strict=True) if len(at)]
        found = marginals.stack([self.of(gather(x, at), network) for x, at in sides])
        return found[np.concatenate(places).argsort().reshape(node.shape)]

    def _of_law(self, law: Law, node: Node, network: Network) -> Marginal | None:
        if not law.unknowns:
            arguments = dict(zip(law.family.arguments, law.args, strict=True)) if isinstance(law, Plain) else {}
            return distribution(law, node.shape) if np.all(arguments.get("sigma", ops.ONE).value) else None
        if isinstance(law, Plain) and law.family.ordinal and law.family.chances:
            law = families.CATEGORICAL(law.family.chances(ops, *law.args))
        if is_family(law, "Bernoulli", "Categorical"):
            chance = self.integrator().mean(law.args[0], network)
            marginal = marginals.of_law(law.family(np.clip(chance.value, 0, 1)), node.shape)
            return marginal if self._ledger.exact else marginal.with_method("grid")
        results = network.engines(law)
        if len(results) > 1 or network.hides(law):
            return None
        lacks_moments = node.op == "mul" and not isinstance(law, Plain)  # which are then integrated, lane by lane
        if not results or (lacks_moments and node.shape):
            return None
        mixed = on_grid.over_nodes(law, node.shape, results[0], self._light_tailed)
        return self._with_moments(mixed, node, network) if mixed and lacks_moments else mixed

    def _of_mixture(self, node: Node, network: Network) -> Marginal | None:
        """As a mixture of what it is under each component of a mixture behind it."""
        variables = network.conditionals(node)
        mixtures = [one for one in variables if isinstance(one.law, Mixture | Point)]
        if not 0 < len(mixtures) <= _MOST_MIXTURES or mixtures[0].node.shape:
            return None
        x, law = mixtures[0].node, mixtures[0].law
        if isinstance(law, Point):
            fixed = {x: law.value}
            others = (Conditional(one.node, one.law.substituted(fixed)) for one in variables if one.node is not x)
            return self.of(substitute(node, fixed), network.holding(others))
        assert isinstance(law, Mixture)
        branches = [network.adding(Conditional(x, part)) for part in law.parts]
        weights = ops.stack(law.weights)
        if any(not network.ancestors(weights).isdisjoint(branch.ancestors(node)) for branch in branches):
            return None
        chances = self.integrator().mean(weights, network).value
        return marginals.Mixture(chances, [self.of(node, branch) for branch in branches])

    def _of_transform(self, node: Node, network: Network) -> Marginal | None:
        necks = list(bottlenecks(node, lambda part: bool(part.unknowns)))
        if extremes.is_contest(node, network):
            found = extremes.extreme_of(self.of(node.args[0], network), node.op == "max")
            if not isinstance(found, extremes.Extreme):
                return found
            stand_in = network.fresh(())
            return self._with_moments(found, stand_in, folding.known(stand_in, found, network))
        if len(necks) < 2:
            return None
        inner = next((neck for neck in necks[1:] if _is_known(law_of(neck, network))), necks[-1])
        is_simple = len(network.ancestors(inner)) == 1 or _is_known(law_of(inner, network), network)
        return (
            transformed(node, inner, self.of(inner, network))
            if is_simple or extremes.is_contest(inner, network)
            else None
        )

    def _with_moments(self, marginal: Marginal, node: Node, network: Network) -> Marginal:
        """A table ends, and so can only guess at infinite moments."""
        light = looks_light(marginal) and not may_be_undefined(node, network)
        ledger = Ledger(BUDGET / 100 if light else BUDGET)
        integrator = Distributions(ledger).integrator()
        try:
            mean = integrator.mean(node, network)
            variance = integrator.variance(node, mean, network).value if np.isfinite(mean.value) else np.nan
        except Intractable:
            return excess_moments(node, network).added_to(marginal)
        marginal = marginal.with_moments(mean.value, np.sqrt(variance))
        return marginal.with_doubt() if has_failed(*propagated(mean, ledger.errors)) else marginal


def _are_alike(node: Node, network: Network) -> bool:
    """Whether the lanes differ in nothing but their own variables."""
    parts = walk([node, *(part for one in network.conditionals(node) for part in one.law.nodes())], _is_opened)
    return all(_is_opened(part) or not part.shape or network.law(part) for part in parts)


def _is_opened(node: Node) -> bool:
    return passes(node) and bool(node.shape)


def _one_of(lanes: Lanes) -> Lanes:
    first = in_lanes(ops.take(lanes.node, 0), lanes.network)[0]
    return first._replace(positions=lanes.positions[:1])


def _is_known(law: Law | None, network: Network | None = None) -> bool:
    """Whether it is settled; or, given the network, depends on an engine's unknowns at most."""
    return law is not None and not (network.hides(law) if network else law.unknowns)
