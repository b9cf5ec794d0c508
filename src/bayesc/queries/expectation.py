"""Means without draws: split what is independent, fold what is private, and integrate the rest one variable at a time.

A mean is a node. It is settled unless the expression holds unknowns that the network does not, which stay as they are.
"""

from itertools import islice

import numpy as np

from bayesc.expr import (
    COMPARISONS,
    Node,
    Program,
    bottlenecks,
    leaves,
    ops,
    push_takes,
    record_of,
    rewritten,
    substitute,
    walk,
)
from bayesc.families import Law, Mixture, Plain, Point
from bayesc.marginals import Marginal
from bayesc.model.kinds import Kind, kind_of
from bayesc.plan.part import Conditional
from bayesc.queries import on_grid
from bayesc.queries.closed.constructions import constructed
from bayesc.queries.closed.laws import law_of
from bayesc.queries.closed.normals import compressed
from bayesc.queries.closed.scaling import with_gammas
from bayesc.queries.extremes import hierarchies, ranks
from bayesc.queries.extremes import independent as extremes
from bayesc.queries.integrate import events, folding
from bayesc.queries.integrate.folding import Tabulator, independent_groups
from bayesc.queries.integrate.integrals import Elimination, Ledger, is_costly, is_probability, over_grid
from bayesc.queries.integrate.scalarise import in_lanes
from bayesc.queries.moments.moment_checks import excess_moments
from bayesc.queries.network import Intractable, Known, Network, distribution

_MANY_GROUPS = 100
_MOST_ENTANGLED = 8  # variables in one integrand: each at least doubles the work
_WAYS = ("cells", "search", "sum", "quadrature")  # from the cheapest


class Integrator:
    """Errors below `floor` in a probability do not matter; with no floor, a small one keeps its digits."""

    def __init__(self, ledger: Ledger, tabulate: Tabulator, floor: float = 0.0) -> None:
        self.ledger, self._tabulate, self._floor = ledger, tabulate, floor

    def mean(self, node: Node, network: Network) -> Node:
        """Of each element of any expression."""
        return ops.broadcast(self._of_array(ops.core(push_takes(node)), network), node.shape)

    def variance(self, node: Node, mean: Node, network: Network) -> Node:
        """Of one lane. Independent terms and factors are taken apart, so that an infinite one shows."""
        groups = independent_groups(events.operands(node), network) if node.op in ("add", "mul") else []
        parts = [ops.build(node.op, *group) for group in groups]
        if node.op == "exp" and len(terms := independent_groups(list(ops.terms_of(node.args[0])), network)) > 1:
            parts = [ops.apply("exp", ops.add(*group)) for group in terms]
        if len(parts) < 2:
            return self.mean((node - mean) ** 2, network) if network.is_random(node) else ops.ZERO
        means = [self.mean(part, network) for part in parts]
        variances = [self.variance(*pair, network) for pair in zip(parts, means, strict=True)]
        if node.op == "add":
            return ops.add(*variances)
        total, square = ops.ZERO, ops.ONE
        for part_mean, variance in zip(means, variances, strict=True):
            total = ops.weigh(total, variance + part_mean**2) + ops.weigh(square, variance)
            square = square * part_mean**2
        return total

    def _of_array(self, node: Node, network: Network) -> Node:
        if not network.is_random(node):
            return node
        engines = network.engines(node)
        if len(engines) == 1 and node.unknowns <= engines[0].values.keys():
            return over_grid(node, engines[0], self.ledger)
        law = law_of(node, network)
        if law and not network.hides(law) and (mean := self._of_law(law, node)) is not None:
            return self.mean(mean, network)
        record, random = record_of(node), [i for i, arg in enumerate(node.args) if network.is_random(arg)]
        # A gather is left out, since the elements that it skips may have no mean.
        linear = random and not record.indexed and node.op != "broadcast" and record.linear_in(node, random)
        if linear or node.op == "add" or (node.op == "mul" and len(random) == 1):
            means = [self.mean(arg, network) for arg in node.args]
            return _sum(means, node, network) if node.op == "add" else ops.rebuild(node, means)
        if simpler := constructed(node, network):
            return self.mean(*simpler)
        if gammas := with_gammas(node, network):
            return self._of_array(node, gammas[0]) / gammas[1]
        if entries := ranks.as_contests(node, network):
            chances = {one: self._of_array(one, network) for one in dict.fromkeys(contest for contest, _ in entries)}
            return ops.reshape(ops.stack([ops.take(chances[contest], i) for contest, i in entries]), node.shape)
        if simpler := ranks.without_placings(node, network, self._table):
            return self.mean(*simpler)
        if (winner := extremes.winner_in(node)) and extremes.is_contest(winner[0], network):
            return self._of_winning(*winner, network)
        extreme = winner[0] if winner else node
        if not extremes.is_contest(extreme, network) and (found := hierarchies.outcome(extreme, network, self.ledger)):
            return ops.take(found.chances, winner[1]) if winner else found.mean
        folded = self._with_extreme_folded(node, network) or self._with_groups_folded(node, network)
        if folded := folded or _in_closed_form(node, network, self.ledger):
            return self.mean(*folded)
        lanes = in_lanes(node, network)
        means = [self._of_lane(*compressed(_prepared(one.node, one.network), one.network)) for one in lanes]
        places = [one.positions for one in lanes]
        return ops.assembled(means, places, node.shape) if node.shape else means[0]

    def _of_law(self, law: Law, node: Node) -> Node | None:
        if not law.unknowns:
            marginal = distribution(law, node.shape)
            self.ledger.exact &= marginal.method == "exact"
            if isinstance(marginal, extremes.Extreme):
                return None
            mean = np.asarray(marginal.mean())
            return self.ledger.estimate(mean, 1e-9 * np.abs(np.nan_to_num(mean)) * (marginal.method != "exact"))
        if isinstance(law, Plain) and law.family.mean and not any(rank for _, rank in law.ranked_nodes()):
            return on_grid.mean_of(law)
        return None

    def _of_winning(self, winner: Node, asked: Node, network: Network) -> Node:
        extreme = extremes.Extreme(self._table(winner.args[0], network), winner.op == "max")
        return ops.take(self.ledger.estimate(*extremes.chances_to_win(extreme)), asked)

    def _with_extreme_folded(self, node: Node, network: Network) -> tuple[Node, Network] | None:
        for leaf in leaves(node):
            if extremes.is_contest(leaf, network):
                stand_in = network.fresh(())
                remainder = substitute(node, {leaf: stand_in})
                if network.ancestors(remainder).isdisjoint(network.ancestors(leaf)):
                    extreme = extremes.extreme_of(self._table(leaf.args[0], network), leaf.op == "max")
                    return remainder, folding.known(stand_in, extreme, network)
        return None

    def _with_groups_folded(self, node: Node, network: Network) -> tuple[Node, Network] | None:
        """An event of each of many groups is read off their marginals, which need few of a grid's nodes."""
        if node.size < _MANY_GROUPS or not is_probability(node) or len(network.engines(node)) != 1:
            return None
        for groups in islice(bottlenecks(node, lambda part: bool(part.unknowns)), 1, None):
            law = law_of(groups, network) if groups.shape == node.shape and network.is_closed(groups) else None
            if law and not network.hides(law) and not law.has_points:
                return folding.tabled(node, groups, self._table(groups, network), network)
        return None

    def _of_lane(self, node: Node, network: Network) -> Node:
        node = ops.core(node)
        if not network.is_random(node):
            return node
        law = network.law(node)
        if law and (mean := self._of_law(law, node)) is not None:
            return self._of_lane(mean, network)
        if node.op == "add" and network.hides(node):
            return _sum([self._of_lane(term, network) for term in node.args], node, network)
        factors = [part for factor in events.factors(node) for part in _exponentials(factor, network)]
        groups = [ops.mul(*group) for group in independent_groups(factors, network)]
        if len(groups) > 1:
            return _product([self._of_lane(group, network) for group in groups], groups, network)
        if len(network.conditionals(node)) > 1:
            if node.op in ("or", *events.EXTREMES) and (terms := events.as_sum(node)):
                return ops.add(*(self._of_lane(term, network) for term in terms))
            if folded := folding.by_closed_form(node, network, self.ledger):
                return self._of_lane(*folded)
        dimension = len(network.conditionals(node)) + len(network.engines(node)) ** 2
        if self._floor and (folded := folding.by_table_of_argument(node, network, self._table)):
            return self._of_lane(*folded)
        too_deep = dimension > (1 if is_costly(node) else 2 if is_probability(node) else 3)
        if too_deep and (folded := folding.by_table(node, network, self._table, self.ledger)):
            return self._of_lane(*folded)
        for i, factor in enumerate(factors if dimension > 1 or too_deep else ()):
            terms = events.as_sum(factor) if too_deep or dimension > 2 else events.by_cases(factor)
            if terms:
                rest = ops.mul(*factors[:i], *factors[i + 1 :])
                return ops.add(*(self._of_lane(rest * term, network) for term in terms))
        return self._of_lane(self._with_one_gone(factors, network), network)

    def _table(self, node: Node, network: Network) -> Marginal:
        self.ledger.note_table(node, network)
        return self._tabulate(node, network)

    def _with_one_gone(self, factors: list[Node], network: Network) -> Node:
        """The product, averaged over one variable on which no other depends."""
        variables = network.conditionals(*factors)
        if not variables:
            result = network.engines(*factors)[0]
            own, rest = _apart(factors, set(result.values))
            return rest * over_grid(own, result, self.ledger)
        parents = frozenset().union(*(variable.law.unknowns for variable in variables))
        childless = [variable for variable in variables if variable.node.attr not in parents]
        variable = self._best(childless, factors, network) if len(childless) > 1 else childless[0]
        own, rest = _apart(factors, {variable.node.attr})
        if len(network.conditionals(own)) > _MOST_ENTANGLED:
            raise Intractable
        mean = self._over(own, variable)
        if rest.unknowns and rest.unknowns <= mean.unknowns and is_probability(rest) and not is_probability(own):
            return ops.weigh(rest, mean)  # outside an event, even an infinite mean counts for nothing
        return rest * mean

    def _over(self, node: Node, variable: Conditional) -> Node:
        x, law = variable.node, variable.law
        if isinstance(law, Point):
            return substitute(node, {x: law.value})
        if isinstance(law, Mixture):
            means = (self._over(node, Conditional(x, part)) for part in law.parts)
            return ops.add(*map(ops.weigh, law.weights, means))
        self.ledger.exact &= not isinstance(law, Known) or law.marginal.method == "exact"
        return Elimination(node, variable, self.ledger, self._floor).node()

    def _best(self, variables: list[Conditional], factors: list[Node], network: Network) -> Conditional:
        """One in few factors, whose CDF serves if any does; of those the one that most widely sways a comparison.

        Its CDF is then a gentle function of the others, which their quadrature needs.
        """
        keys = {}
        for variable in variables:
            own = _apart(factors, {variable.node.attr})[0]
            way = Elimination(own, variable, self.ledger, self._floor).way
            keys[variable] = len(network.ancestors(own)), _WAYS.index(way), variable.law.domain.discrete
        best = [variable for variable in variables if keys[variable] == min(keys.values())]
        names = {variable.node.attr for variable in best}
        tests = [node for node in walk(factors) if node.op in COMPARISONS and len(names & node.unknowns) > 1]
        if not tests or any(node.op == "call" for node in walk(tests)):
            return best[0]
        gaps, pilot = Program([test.args[0] - test.args[1] for test in tests]), network.pilot(*tests)
        usual = gaps(pilot)

        def sway(variable: Conditional) -> float:
            name = variable.node.attr
            moved = gaps(pilot | {name: np.roll(pilot[name], 1, axis=-1)}) if name in pilot else usual
            with np.errstate(all="ignore"):
                shares = (np.abs(a - b) / np.abs(b - np.roll(b, 1, axis=-1)) for a, b in zip(moved, usual, strict=True))
                return sum(float(np.median(np.nan_to_num(share))) for share in shares)

        return max(best, key=sway)


def _in_closed_form(node: Node, network: Network, ledger: Ledger) -> tuple[Node, Network] | None:
    """Two things may be compared by their difference, or by their ratio if they are positive."""
    spellings = [node, events.normalised(node)]
    positive = (network.interval(side)[0] >= 0 and kind_of(side, network) == Kind.CONTINUOUS for side in node.args)
    if node.op in COMPARISONS and all(positive):
        spellings.append(ops.apply(node.op, node.args[0] / node.args[1], 1))
    return next(filter(None, (folding.by_closed_form(one, network, ledger) for one in dict.fromkeys(spellings))), None)


def _prepared(node: Node, network: Network) -> Node:
    """Ready to be integrated. Far into two tails at once, a product underflows where its logarithm does not."""

    def split(part: Node) -> Node:
        factors = ops.factors_of(part.args[0]) if part.op == "log" else ()
        positive = len(factors) > 1 and all(network.interval(factor)[0] >= 0 for factor in factors)
        return ops.add(*map(ops.log, factors)) if positive else part

    return events.normalised(node if is_probability(node) else rewritten(node, split))


def _apart(factors: list[Node], names: set[str]) -> tuple[Node, Node]:
    """The product of the factors that hold any of these unknowns, and that of the others."""
    own = [factor for factor in factors if not names.isdisjoint(factor.unknowns)]
    return ops.mul(*own), ops.mul(*(factor for factor in factors if names.isdisjoint(factor.unknowns)))


def _exponentials(node: Node, network: Network) -> list[Node]:
    """exp(a + b) as exp(a) * exp(b), where those are independent."""
    groups = independent_groups(list(ops.terms_of(node.args[0])), network) if node.op == "exp" else []
    random = [group for group in groups if network.ancestors(*group)]
    if len(random) < 2:
        return [node]
    random[0] += [term for group in groups if not network.ancestors(*group) for term in group]
    return [ops.apply("exp", ops.add(*group)) for group in random]


def _sum(means: list[Node], node: Node, network: Network) -> Node:
    """Of the means of a node's terms. An infinite one may cancel within another term, as in `max(x) - x`."""
    total = ops.add(*means)
    for term, mean in zip(node.args, means, strict=True):
        if mean.settled and np.isinf(mean.value).any():
            falls = bool((mean.value == -np.inf).any())
            others = [
                other for other in node.args if other is not term and abs(network.interval(other)[falls]) == np.inf
            ]
            if not network.ancestors(term).isdisjoint(network.ancestors(*others)):
                excess = excess_moments(node, network, engines=True).mean if network.is_closed(node) else None
                if excess is None or (~np.isfinite(total.value) & (excess == 0)).any():
                    raise Intractable
                return ops.where(excess == 0, total, excess)
    return total


def _product(means: list[Node], factors: list[Node], network: Network) -> Node:
    """An infinite mean times something of either sign is infinite in both tails, and so undefined."""
    product = ops.mul(*means)
    bounds = [network.interval(factor) for factor in factors if network.is_random(factor)]
    if len(bounds) > 1 and any(low < 0 < high for low, high in bounds):
        return ops.where(ops.equal(ops.abs(product), ops.INFINITY), np.nan, product)
    return product
