"""A spec at one size: which outcomes are still to come, and what will be asked of them."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from bayesc.data import Dataset
from bayesc.engines.result import Options, Result
from bayesc.errors import DataError, SpecError
from bayesc.expr import CONDITIONS, Array, Node, Program, ops, substitute_all, values_of, walk
from bayesc.expr.operations.query import queries_in
from bayesc.expr.solve import signature, switches
from bayesc.families import Law
from bayesc.fit.stages import fit_graph
from bayesc.model import Graph, Observation, Quantity, check, elaborate
from bayesc.model import Program as Checked
from bayesc.model.inputs import Absent
from bayesc.plan import prior_law
from bayesc.plan.part import Conditional
from bayesc.queries.network import Network
from bayesc.syntax import Tree
from bayesc.workbench.design.statistics import Statistic, statistics_of

ROWS = "rows"
_QUERIES = ("P", "E", "Q")

Values = dict[str, Array]  # by unknown, with the data sets in the last axis


class Protocol:
    """What all the sizes of a study share."""

    def __init__(self, program: Checked, dataset: Dataset, options: Options) -> None:
        self.program, self.dataset, self.options = program, dataset, options
        self.has_data = any(self._has_data(name) for name in program.variables)
        self.outcomes = self._outcomes()
        self.stop: str | None = None
        self.targets: Sequence[str] = ()  # expressions of queries, to be averaged beside the spec's own

    def graph(self, constants: Mapping[str, float], program: Checked | None = None) -> Graph:
        mode = "posterior" if self.has_data else "prior"
        return elaborate(program or self.program, self.dataset, mode=mode, constants=constants)  # type: ignore[arg-type]

    def give_rows(self, constants: Mapping[str, float]) -> None:
        """Makes `rows` the size of each outcome that has a single value."""
        graph = self.graph({name: value for name, value in constants.items() if name != ROWS})
        single = [q.name for q in self.drawn_in(graph) if q.law and q.node.ndim == q.law.domain.rank]
        if not single:
            cause = f"the data give {', '.join(self.outcomes)} its rows already"
            raise DataError(cause, fix="leave out rows, or leave out the columns that give the size")

        def sized(body: Tree) -> Tree:
            size = Tree("keyword", "size", (Tree("name", ROWS, (), body.span),), body.span)
            return Tree(body.kind, body.value, (*body.args, size), body.span)

        spec = self.program.spec
        statements = [
            one._replace(body=sized(one.body)) if one.kind == "random" and one.name in single else one
            for one in spec.statements
        ]
        self.program = check(spec._replace(statements=tuple(statements)))

    def drawn_in(self, graph: Graph) -> list[Quantity]:
        return [one for one in graph.quantities.values() if one.law and (one.shown or one.name) in self.outcomes]

    def _has_data(self, name: str) -> bool:
        variable = self.program.variables[name]
        if not variable.random or not variable.observe:
            return variable.random and name in self.dataset
        return self.program.can_compute(variable.source, self.dataset)

    def _outcomes(self) -> list[str]:
        program = self.program
        marked = [one.name for one in program.order if one.observe]
        leaves = [name for name in program.leaves if program.has_random_parent(name)]
        waiting = [name for name in dict.fromkeys([*leaves, *marked]) if not self._has_data(name)]
        after_bar, asked_alone = _predictions(program)
        outcomes = [name for name in waiting if name in marked or name not in after_bar]
        outcomes = [name for name in outcomes if name in marked or name not in asked_alone] or outcomes
        if not outcomes:
            fix = "leave out the outcome's data: a design makes its own"
            if waiting:
                fix = f"{waiting[0]} stands after a bar, so it stays a prediction: ask the inner query with no bar"
            raise SpecError("no outcome is left for the study to observe", fix=fix)
        for statement, law in (pair for name in outcomes for pair in program.variables[name].laws):
            if law.name == "Censored" or "weight" in law.options:
                cause = f"{statement.name} is censored or weighted, and the spec does not say how to generate that"
                raise SpecError(cause, statement.span, "state what is observed instead, such as a count of events")
        return outcomes


def _predictions(program: Checked) -> tuple[set[str], set[str]]:
    """The names after a query's bar; and those that a query asks about alone, which would be idle if they were seen."""
    after_bar, asked_alone = set[str](), set[str]()
    trees = (tree for statement in program.spec.statements for tree in statement.body.walk())
    for query in (tree for tree in trees if tree.kind == "call" and tree.value in _QUERIES and tree.args):
        if query.args[-1].kind == "given":
            after_bar.update(part.value for part in query.args[-1].args if part.kind == "name")
        names = program.behind_definitions(query.args[0].names())
        random = {name for name in names if name in program.variables and program.variables[name].random}
        if random <= set(program.leaves):
            asked_alone |= random
    return after_bar, asked_alone


class Study:
    """`outputs` are what is averaged. They are formulas in the `queries`, which an analysis answers."""

    def __init__(self, protocol: Protocol, constants: Mapping[str, float], accumulating: bool = False) -> None:
        self.protocol, self.constants = protocol, constants
        try:
            self.graph = protocol.graph(constants)
        except Absent as fault:
            raise DataError(fault.cause, fault.span, f"{fault.fix}; or give sizes with --vary or --looks") from None
        self.outcomes = protocol.drawn_in(self.graph)
        self.reported = [one for one in self.graph.quantities.values() if self._is_answer(one)]
        if not self.reported:
            raise SpecError("the spec has no query to average", fix="add a decision, as in go = P(effect > 0) > 0.975")
        self.keys = [key for one in self.reported for key in one.keys()]  # noqa: SIM118 (a Quantity is no mapping)
        stop = self._single(protocol.stop, "--stop") if protocol.stop else ops.ZERO
        targets = [self._single(text, "--target") for text in protocol.targets]
        self.outputs = [*(one.node for one in self.reported), *targets, stop]
        self.queries = queries_in(*self.outputs)
        self.statistics = [statistic for one in self.outcomes for statistic in self._statistics(one, accumulating)]
        self._stand_ins = [ops.unknown(f"\tanswer {i}", query.shape) for i, query in enumerate(self.queries)]
        self._formulas = substitute_all(self.outputs, dict(zip(self.queries, self._stand_ins, strict=True)))
        self._program = Program(self._formulas)

    @property
    def decisions(self) -> list[int]:
        """The rows of `outputs_at` that are reported conditions."""
        flags = [one.node.op in CONDITIONS for one in self.reported for _ in range(one.node.size)]
        return [row for row, flag in enumerate(flags) if flag]

    def outputs_at(self, answers: Array, data: Values) -> Array:
        """A row for each element of the outputs, from a row for each element of the queries. The last is the stop."""
        return as_rows(self._program(self._values(answers, data)), answers.shape[-1])

    def piece_at(self, answers: Array, data: Values) -> Array:
        """A number that changes wherever an output jumps or has a kink."""
        return np.broadcast_to(self._pieces(self._values(answers, data))[0], answers.shape[-1])

    @cached_property
    def _pieces(self) -> Program:
        return Program([signature([test for formula in self._formulas for test in switches(formula)])])

    def _values(self, answers: Array, data: Values) -> Values:
        return data | values_of(self._stand_ins, answers)

    @cached_property
    def before(self) -> tuple[Network, dict[Node, Node]]:
        """All that is random, given any data that the study starts with; and the variables that are formulas of it."""
        graph, variables = self.graph, dict[str, Conditional]()
        definitions, results = dict[Node, Node](), dict[str, Result]()
        fitted = graph.without_reports().quantities if graph.observations else {}
        for part, result in fit_graph(graph.without_reports(), self.protocol.options).solved if fitted else ():
            variables |= {one.node.attr: one for one in part.conditionals}
            definitions |= {fitted[name].node: node for name, node in part.definitions.items() if name in fitted}
            results |= dict.fromkeys(result.values, result) if result else {}
        for one in (one for one in graph.quantities.values() if one.law and one.name not in fitted):
            own = [(statistic.node, statistic.law) for statistic in self.statistics if statistic.outcome == one.name]
            for node, law in own or [(one.node, self.priors[one.name])]:
                variables[node.attr] = Conditional(node, law.substituted(definitions))
        return Network(variables, results), definitions

    @cached_property
    def priors(self) -> dict[str, Law]:
        """The law of each variable that is no outcome, with Jeffreys' priors derived from the outcomes."""
        others = [one for one in self.graph.quantities.values() if one.law and one not in self.outcomes]
        coming = [Observation(one.name, one.law, one.node, one.span) for one in self.outcomes if one.law]
        return {one.name: prior_law(one, others, [*self.graph.observations, *coming]) for one in others}

    @cached_property
    def parameters(self) -> list[str]:
        """The variables on which data bear, now or when the outcomes are seen."""
        observed = [*self.protocol.outcomes, *(one.name for one in self.graph.observations)]
        behind = self.protocol.program.behind(observed)
        return [name for name in self.priors if name in behind]

    def _is_answer(self, quantity: Quantity) -> bool:
        """Whether it holds a query, and will be a number once the outcomes are seen."""
        variable = self.protocol.program.variables.get(quantity.name)
        return bool(variable and variable.query) and quantity.node.unknowns <= {one.name for one in self.outcomes}

    def _single(self, text: str, option: str) -> Node:
        node = self.graph.read(text).node
        if node.size != 1 or not node.unknowns <= {one.name for one in self.outcomes}:
            cause = f"{option} needs one number that the data will settle, and {text} is not that"
            raise SpecError(cause, fix="make it of the spec's queries, as in go or futile")
        if option == "--stop" and ops.core(node).op not in CONDITIONS:
            raise SpecError(f"--stop needs a condition, and {text} is a number", fix=f"compare it, as in {text} > 0.95")
        return node

    def _statistics(self, outcome: Quantity, accumulating: bool) -> list[Statistic]:
        assert outcome.law is not None
        laws = (node for one in self.graph.quantities.values() if one.law for node in one.law.nodes())
        if outcome.node.shape and any(node is outcome.node for node in walk([*self.outputs, *laws])):
            return [Statistic(outcome.name, outcome.node, outcome.law)]  # its own values are used
        return statistics_of(outcome.name, outcome.node, outcome.law, accumulating)


def as_rows(arrays: Sequence[Array], count: int) -> Array:
    """A row for each element of the arrays, whose last axes are `count` or 1 long."""
    rows = [np.broadcast_to(x, (*x.shape[:-1], count)).reshape(-1, count) for x in arrays]
    return np.concatenate(rows) if rows else np.empty((0, count))
