"""The posterior as one object, which gives marginals, answers and draws."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple
from weakref import proxy

import numpy as np

from bayesc.engines.result import Options, Result
from bayesc.errors import MethodError, SpecError
from bayesc.expr import Array, Node, Program, ops, show, substitute
from bayesc.expr.operations.query import queries_in
from bayesc.expr.stable import stabilised
from bayesc.families import Law
from bayesc.marginals import Marginal
from bayesc.marginals.marginal import least_exact, quietly
from bayesc.model.graph import Graph
from bayesc.model.undefined import where_undefined, without_guards
from bayesc.numerics.tails import too_heavy
from bayesc.plan.part import Conditional, Part
from bayesc.queries import undefined
from bayesc.queries.by_draws import sampling
from bayesc.queries.integrate.integrals import BUDGET, Ledger, has_failed, propagated
from bayesc.queries.marginal_cache import MarginalCache
from bayesc.queries.moments.bulk import bulk_value
from bayesc.queries.moments.moment_checks import excess_moments, may_blow_up
from bayesc.queries.network import Intractable, Network, is_family


class Answer(NamedTuple):
    value: Array
    error: Array  # absolute, as estimated; a standard error if the method is mcmc
    method: str


class Joint:
    """Everything is computed when it is first asked for, and what only queries need is imported then."""

    def __init__(self, graph: Graph, solved: Sequence[tuple[Part, Result | None]], options: Options) -> None:
        self.graph, self.solved, self.options = graph, solved, options
        self._problems: list[str] = []
        self._answers: dict[Node, Answer] = {}
        self._swept: dict[Node, Answer | None] = {}  # arrays that stand for many queries; None if that failed
        self._chances: dict[Node, Array] = {}  # of being undefined
        self._without_tails: dict[Node, Array] = {}  # the means that were found before a far tail overruled them

    @cached_property
    def _definitions(self) -> dict[Node, Node]:
        found = {name: node for part, _ in self.solved for name, node in part.definitions.items()}
        named = {
            self.graph.quantities[name].node: node for name, node in found.items() if name in self.graph.quantities
        }
        return named | {scan: node for part, _ in self.solved for scan, node in part.recurrences.items()}

    @cached_property
    def _network(self) -> Network:
        variables = [variable for part, _ in self.solved for variable in part.conditionals]
        for quantity in self.graph.having("prediction"):
            if quantity.law:  # the forecast of a series is put together from other predictions
                law = quantity.law.map(stabilised).substituted(self._definitions)
                variables.append(Conditional(quantity.node, law))
        results = {name: result for _, result in self.solved if result for name in result.values}
        return Network({variable.node.attr: variable for variable in variables}, results)

    @cached_property
    def _as_written(self) -> Network:
        """The model's own variables, whose domains say more than those of what they were rewritten in."""
        variables = (one for one in self.graph.quantities.values() if one.law and one.node.op == "unknown")
        laws = {one.node.attr: Conditional(one.node, one.law) for one in variables if one.law}
        return Network(laws, {}, outer=self._network)

    @cached_property
    def marginals(self) -> MarginalCache:
        parameters = self.graph.having("parameter")  # no likelihood outweighs the tails of a fixed Normal prior
        light = {one.node for one in parameters if is_family(one.law, "Normal", "MvNormal") and not one.law.unknowns}
        joint = proxy(self)  # with no cycle, a posterior's arrays are freed as soon as it is dropped
        return MarginalCache(
            self._network,
            self._definitions,
            light,
            self.options,
            lambda node, ledger: joint._resolved(node, ledger),
            lambda node, doubt: joint._problems.append(f"{joint._name(node)} {doubt}"),
            lambda node: joint._undefined(node),
        )

    @property
    def problems(self) -> list[str]:
        doubt = "has tails too heavy to sum, so its mean or sd may be wrong: rely on its median and intervals"
        unsettled = self.marginals.in_doubt() if "marginals" in vars(self) else []
        return [*self._problems, *(f"{self._name(node)} {doubt}" for node in unsettled)]

    def marginal(self, node: Node) -> Marginal:
        """The distribution of each element of an expression of parameters and predictions."""
        return self.marginals.of(node)

    @quietly
    def bulk_value(self, node: Node) -> Array:
        """What an `E` that is not finite would be without tails of no account; else nan."""
        lacking = ~np.isfinite(self.answer(node).value) & (self._chances.get(node, 0) == 0)
        if node.op != "query" or node.attr.kind != "E" or not lacking.any():
            return np.full(node.shape, np.nan)
        body, event = (self._resolved(arg, Ledger(np.inf)) for arg in node.args[:2])
        value = self._without_tails.get(node, np.asarray(np.nan))
        if not np.isfinite(value[np.broadcast_to(lacking, value.shape)] if value.shape else value).all():
            draws, holds = sampling.sampled([body, event], self._network, self.options)
            value = np.where(np.isfinite(value), value, sampling.mean_by_draws(draws, holds != 0)[0])
        return np.where(lacking, bulk_value(value, ops.weigh(event, body), self._network), np.nan)

    @quietly
    def answer(self, node: Node) -> Answer:
        """The value of a query, or of an expression of queries."""
        if node not in self._answers:
            self._answers[node] = self._query(node) if node.op == "query" else self._of_queries(node)
        return self._answers[node]

    def draw(self, count: int, rng: np.random.Generator) -> dict[str, Array]:
        """Joint draws of every variable, in the last axis."""
        return self._drawn(count, rng, {})

    def at_points(self, rng: np.random.Generator) -> dict[str, Array]:
        """As `draw`, with one draw at each of the samplers' own points, chain by chain."""
        start, count = sampling.along_chains(self._network, self._drawing[1], self.options.chains)
        return self._drawn(count, rng, start)

    @quietly
    def _drawn(self, count: int, rng: np.random.Generator, start: dict[str, Array]) -> dict[str, Array]:
        names, roots, program = self._drawing
        values = zip(names, program(self._network.draw(roots, count, rng, start)), strict=True)
        return {name: x if x.shape[-1] == count else x.repeat(count, axis=-1) for name, x in values}

    @cached_property
    def _drawing(self) -> tuple[list[str], list[Node], Program]:
        variables = [quantity for quantity in self.graph.quantities.values() if quantity.role != "query"]
        roots = [self._written_out(quantity.node, Ledger(np.inf)) for quantity in variables]
        return [quantity.name for quantity in variables], roots, Program(roots)

    def _name(self, node: Node) -> str:
        return next((name for name, one in self.graph.quantities.items() if one.node is node), None) or show(node)

    def _fault(self, node: Node) -> Node:
        if node.op == "unknown" and node.attr not in self._predictions:
            return ops.ZERO
        return where_undefined(node, self._as_written, self._predictions)

    @cached_property
    def _predictions(self) -> dict[str, Law]:
        return {one.node.attr: one.law for one in self.graph.having("prediction") if one.law}

    def _undefined(self, node: Node) -> Array:
        """The probability that each element of a quantity or a query has no value, where that counts as a problem."""
        if node not in self._chances:
            body, event = node.args[:2] if node.op == "query" else (node, ops.ONE)
            chance = np.zeros(())
            for fault, given in ((self._fault(body), event), (self._fault(event), ops.ONE)):
                if fault is not ops.ZERO:
                    fault, given = (self._resolved(each, Ledger(np.inf)) for each in (fault, given))
                    chance = np.maximum(chance, undefined.chance_that_counts(fault, given, self._network, self.options))
            if chance.any():
                self._problems.append(f"{self._name(node)} {undefined.complaint(chance)}")
            self._chances[node] = chance
        return self._chances[node]

    def _resolved(self, node: Node, ledger: Ledger, shift: float = 0.0) -> Node:
        """As `_written_out`, wherever it is defined."""
        return self._written_out(without_guards(node), ledger, shift)

    def _written_out(self, node: Node, ledger: Ledger, shift: float = 0.0) -> Node:
        """In the network's own variables, with the queries in it answered."""
        from bayesc.queries.rounding import with_exact_ratios, with_exact_ties

        queries = queries_in(node)
        values = {
            query: self._given(query, ledger, shift) if query.attr.given else ops.as_node(self.answer(query).value)
            for query in queries
        }
        stand_ins = {query: ops.unknown(f"\tquery{i}", query.shape) for i, query in enumerate(queries)}
        node = substitute(stabilised(with_exact_ratios(substitute(node, stand_ins))), self._definitions)
        return with_exact_ties(substitute(node, {stand_ins[query]: values[query] for query in queries}), self._network)

    def _given(self, query: Node, ledger: Ledger, shift: float) -> Node:
        from bayesc.queries.answers import answered
        from bayesc.queries.by_draws import nested

        roots = [self._resolved(arg, ledger, shift) for arg in query.args]
        given = nested.seeing(query.attr.given, roots, self._network)
        if not ledger.sampled and not sampling.is_sampled(given.network, *given.roots, given.weight):
            with suppress(Intractable, MethodError):
                body, event, p = given.roots
                return answered(query.attr.kind, body, event, p, given.weight, given.network, ledger)
        ledger.sampled, ledger.left = True, BUDGET * 10
        seed = int(np.random.default_rng(self.options.seed).integers(1 << 62))
        return nested.by_weighted_draws(query.attr.kind, given, ledger, seed, shift)

    def _query(self, query: Node) -> Answer:
        ledger, lacking = Ledger(), self._undefined(query) > 0
        if lacking.all():
            method = "mcmc" if sampling.is_sampled(self._network, self._resolved(query.args[0], ledger)) else "exact"
            return Answer(np.full(query.shape, np.nan), np.zeros(query.shape), method)
        value, error, method = self._with_its_like(query) or self._shifted(query, ledger, 0)
        if ledger.sampled:
            low, high = (self._shifted(query, Ledger(sampled=True), shift).value for shift in (-1, 1))
            error, method = error + np.abs(high - low) / 2, "mcmc"
        elif method == "grid" and query.attr.kind != "Q" and has_failed(value, error):
            self._problems.append(f"the quadrature for {self._name(query)} has an error of {np.nanmax(error):.1g}")
        if not np.isfinite(value).any() and query.args[1] is not ops.ONE:
            self._check_event(query)
        value = np.where(lacking, np.nan, np.clip(value, 0, 1) if query.attr.kind == "P" else value)
        return Answer(np.broadcast_to(value, query.shape), np.broadcast_to(error, query.shape), method)

    def _with_its_like(self, query: Node) -> Answer | None:
        """Probabilities that differ only in a threshold are integrated as one array, as most costs are fixed."""
        if (whole := self._sweeps.get(query)) is None:
            return None
        array, place = whole
        if array not in self._swept:
            ledger = Ledger()
            body, event, p = (self._resolved(arg, ledger) for arg in array.args)
            if ledger.sampled or self._network.engines(body, event):  # a grid pays for each threshold
                return None
            self._swept[array] = self._integrated(array, [body, event, p], self._network, ledger)
        found = self._swept[array]
        return found and Answer(found.value[place], found.error[place], found.method)

    @cached_property
    def _sweeps(self) -> dict[Node, tuple[Node, int]]:
        from bayesc.queries.answers import sweeps

        return sweeps(one.node for one in self.graph.having("query"))

    def _check_event(self, query: Node) -> None:
        chance = self.answer(ops.query("P", query.args[1]))
        if chance.value.any() or chance.method == "mcmc":
            return
        span = next((one.span for one in self.graph.quantities.values() if one.node is query), None)
        cause = f"the condition of {self._name(query)} has probability zero, or one too small to compute"
        raise SpecError(cause, span, "give an event that can happen, such as an interval in place of a single value")

    def _shifted(self, query: Node, ledger: Ledger, shift: float) -> Answer:
        """The answer, with each inner query that comes from draws moved by `shift` times its error."""
        from bayesc.queries.rounding import ordered_on_the_line

        kind, network = query.attr.kind, self._network
        body, event, p = (self._resolved(arg, ledger, shift) for arg in query.args)
        if kind == "E" and (fault := self._fault(query.args[0])) is not ops.ZERO:
            body = ops.weigh(ops.logical_not(self._resolved(fault, ledger, shift)), body)
        if kind == "P":
            (body, event), network = ordered_on_the_line([body, event], network)
        if found := self._integrated(query, [body, event, p], network, ledger):
            return found
        if not ledger.sampled and not sampling.is_affordable(body, event):
            ledger.sampled = True
            return self._shifted(query, ledger, shift)
        ledger.left = np.inf
        draws, holds = sampling.sampled([body, event], network, self.options)
        if not holds.any(axis=(-2, -1)).all():
            self._problems.append(f"no draw met the condition of {self._name(query)}, which is too rare for draws")
        if kind == "Q":
            return Answer(*sampling.quantile_by_draws(draws, holds != 0, p.value), "mcmc")
        found = Answer(*sampling.mean_by_draws(draws, holds != 0), "mcmc")
        if kind != "E" or ledger.sampled:
            return found
        return self._with_tails(query, found, ops.weigh(event, body), np.where(holds, draws, 0))

    def _integrated(self, query: Node, arguments: list[Node], network: Network, ledger: Ledger) -> Answer | None:
        """None if only draws will do. A quantile comes from the summary's marginal, so that no table is built twice."""
        from bayesc.queries.answers import answered, quantile_of

        (body, event, p), kind, result = arguments, query.attr.kind, None
        if sampling.is_sampled(network, body, event) or sampling.outruns_grid(network, body, event):
            return None
        with suppress(Intractable, MethodError):
            if kind == "Q" and event is ops.ONE and not ledger.sampled and not self._undefined(query).any():
                if (marginal := self.marginals.without_draws(query.args[0])) is None:
                    return None
                result = quantile_of(marginal, p.value, body, network, ledger)
            result = answered(kind, body, event, p, ops.ONE, network, ledger) if result is None else result
            value, error = propagated(result, ledger.errors)
            value = np.where(np.abs(value) < error, 0, value)  # no digit of it means anything
            error += ledger.blur * (kind == "P" or np.nan_to_num(np.abs(value), posinf=0) * (kind == "E"))
            found = Answer(value, error, "exact" if ledger.exact else "grid")
            unseen = kind == "E" and not ledger.sampled and (np.isinf(value).any() or may_blow_up(body, network))
            return self._with_tails(query, found, ops.weigh(event, body)) if unseen else found
        return None

    def _with_tails(self, query: Node, found: Answer, body: Node, draws: Array | None = None) -> Answer:
        """A mean, overruled where it is infinite further out than its method looked."""
        self._without_tails[query] = np.broadcast_to(found.value, query.shape)
        excess = excess_moments(body, self._network, engines=True)
        if (excess.in_doubt & np.isfinite(found.value)).any():
            self._problems.append(f"{self._name(query)} may be infinite, as its tails are too heavy to tell")
        wide = np.isinf(excess.sd) & ~excess.in_doubt
        if draws is not None and wide.any() and (wide & too_heavy(draws.reshape(*draws.shape[:-2], -1))).any():
            self._problems.append(f"{self._name(query)} may be far out, as its draws have an infinite variance")
        return Answer(found.value + excess.mean, np.where(excess.mean == 0, found.error, 0), found.method)

    def _of_queries(self, node: Node) -> Answer:
        answers = {query: self.answer(query) for query in queries_in(node)}
        leaves = {query: ops.data("", answer.value) for query, answer in answers.items()}
        errors = {leaves[query]: answer.error for query, answer in answers.items()}
        method = least_exact(answer.method for answer in answers.values())
        return Answer(*propagated(substitute(node, leaves), errors), method)
