"""The answers that a study will give, for many data sets at once."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from bayesc.errors import BayesError, MethodError
from bayesc.expr import Array, Node, Program, ops, substitute, substitute_all
from bayesc.expr.operations.query import queries_in
from bayesc.expr.stable import stabilised
from bayesc.fit.stages import fit_graph
from bayesc.model import Observation
from bayesc.queries.answers import answered
from bayesc.queries.by_draws.nested import seeing
from bayesc.queries.integrate.integrals import Ledger, cost_of
from bayesc.queries.network import Intractable, Network
from bayesc.queries.rounding import with_exact_ties
from bayesc.workbench.design.study import Study, Values, as_rows
from bayesc.workbench.design.truth import Truth

_COST_OF_A_FIT = 100_000  # in evaluations of an integrand, as `cost_of` counts them: about 10 ms
_TIE = 1e-9  # a quadrature's error: equal arms give a chance of one half, which no rounding may tip


class Analysis:
    """By the conjugate update, derived once with the data as symbols; where there is none, by a fit for each."""

    def __init__(self, study: Study, truth: Truth) -> None:
        self.study, self.problems = study, dict[str, None]()
        self.closed: list[Node] | None = None  # each query, as a formula
        network, self._definitions = study.before
        nodes = [one.node for one in study.statistics]
        if not network.results:
            pilot = truth.network.pilot(*nodes, count=8)
            network = network.fixing({node.attr: pilot[node.attr] for node in nodes})
            with suppress(Intractable, MethodError), np.errstate(all="ignore"):
                self.closed = [self._in_symbols(query, network) for query in study.queries]

    @cached_property
    def cost(self) -> float:
        """Of one data set."""
        return _COST_OF_A_FIT if self.closed is None else sum(cost_of(node) * node.size for node in self.closed)

    def answers(self, data: Values) -> Array:
        """A row for each element of the study's queries."""
        count = next(iter(data.values())).shape[-1]
        if self.closed is None:
            found = np.transpose([self.by_fit({name: x[..., i] for name, x in data.items()}) for i in range(count)])
        else:
            with np.errstate(all="ignore"):
                found = as_rows(self._program(data), count)
        return np.where(np.abs(found - 0.5) < _TIE, 0.5, found)

    def outputs(self, data: Values) -> Array:
        return self.study.outputs_at(self.answers(data), data)

    def by_fit(self, data: Values) -> Array:
        """The answers for one data set, as `run` finds them."""
        study, graph = self.study, self.study.graph
        known = {one.node: ops.data(one.node.attr, np.asarray(data[one.node.attr])) for one in study.statistics}
        spans = {one.name: one.span for one in study.outcomes}
        seen = [
            Observation(one.node.attr, one.law.substituted(known), known[one.node], spans[one.outcome])
            for one in study.statistics
        ]
        quantities = {
            name: replace(
                graph.quantities[name],
                law=law.substituted(known),
                role="parameter" if name in study.parameters else "prediction",
            )
            for name, law in study.priors.items()
        }
        observed = replace(graph, quantities=quantities, observations=(*graph.observations, *seen))
        try:
            fit = fit_graph(observed, replace(study.protocol.options, progress=None, threads=1))
            values = [np.ravel(fit.joint.answer(query).value) for query in substitute_all(study.queries, known)]
        except BayesError as error:
            raise type(error)(
                f"for some data that the study could give, {error.cause}", error.span, error.fix
            ) from None
        if fit.problems and not self.problems:
            self.problems[f"in the analysis of some data that the study could give, {fit.problems[0]}"] = None
        return np.concatenate(values)

    @cached_property
    def _program(self) -> Program:
        return Program(self.closed or [])

    def _in_symbols(self, query: Node, network: Network) -> Node:
        """The query as a function of the statistics, and of any predictions that it is given."""
        roots = []
        for argument in query.args:
            argument = substitute(argument, {node: self._in_symbols(node, network) for node in queries_in(argument)})
            roots.append(with_exact_ties(substitute(stabilised(argument), self._definitions), network))
        names = (*(one.node.attr for one in self.study.statistics), *query.attr.given)
        given = seeing(names, roots, network)
        if given.weight is not ops.ONE:  # Bayes' rule by weights would miss a narrow likelihood
            raise Intractable
        body, event, p = given.roots
        answer = answered(query.attr.kind, body, event, p, ops.ONE, given.network, Ledger(np.inf))
        return ops.broadcast(answer, query.shape)
