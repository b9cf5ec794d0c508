"""Decides, for each independent part of a model, what is integrated out and what is left to an engine."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from bayesc.errors import ImproperError
from bayesc.expr import Node, ops, substitute
from bayesc.families import Jeffreys, Law
from bayesc.model.graph import Graph, Observation, Quantity
from bayesc.plan import densities, spikes
from bayesc.plan.blocks import connected
from bayesc.plan.collapse import Collapse
from bayesc.plan.obstacles import obstacle
from bayesc.plan.part import Conditional, Factor, Part
from bayesc.plan.problem import Problem

GRID_DIMENSIONS = 3
_MOST_IN_TURN = 4


def plan(graph: Graph, forced: bool = False, reduced: Mapping[int, Sequence[Node]] | None = None) -> list[Part]:
    """`forced` leaves the model whole if nothing would be left of it for an engine.

    `reduced` gives, by an observation's position, the densities of statistics that stand for its rows.
    """
    parameters = {quantity.name: quantity for quantity in graph.having("parameter")}
    links = [[q.name, *_law(q).unknowns] for q in parameters.values()] + [o.law.unknowns for o in graph.observations]
    groups = [*connected(list(parameters), links), []]
    group_of = {name: position for position, names in enumerate(groups) for name in names}
    observed: list[list[int]] = [[] for _ in groups]
    for position, observation in enumerate(graph.observations):
        observed[group_of.get(next(iter(observation.law.unknowns), ""), -1)].append(position)

    sections = [
        _Section([parameters[name] for name in names], [(graph.observations[i], (reduced or {}).get(i)) for i in seen])
        for names, seen in zip(groups, observed, strict=True)
        if names or seen
    ]
    parts = [section.collapsed(in_turn=graph.symbolic) for section in sections]
    if forced and not any(part.free for part in parts):
        return [section.whole() for section in sections]
    return parts


def condition(priors: Sequence[Conditional], given: Sequence[Conditional]) -> Part | None:
    """The closed-form posterior, if there is one, once `given` are observed. Their values stay unknowns."""
    problem = Problem({one.node.attr: (one.law.domain.lower, one.law.domain.upper) for one in given})
    densities.add_priors(problem, [(one.node, one.law, None) for one in priors])
    for one in given:
        densities.add_observation(problem, Observation(one.node.attr, one.law, one.node, None))  # type: ignore[arg-type]
    collapse = Collapse(problem, {one.node.attr: one.law.name for one in (*priors, *given)}).run()
    return None if collapse.problem.free else _part(collapse, {})


def _law(quantity: Quantity) -> Law:
    assert quantity.law is not None
    return quantity.law


class _Section:
    """Parameters that are tied together, with their observations."""

    def __init__(self, parameters: list[Quantity], observed: list[tuple[Observation, Sequence[Node] | None]]) -> None:
        self.parameters, self.observations = parameters, [observation for observation, _ in observed]
        self.families = {q.name: _law(q).name for q in parameters} | {o.name: o.law.name for o in self.observations}
        self.laws = [self._derived(q) if isinstance(q.law, Jeffreys) else _law(q) for q in parameters]
        self.definitions: dict[Node, Node] = {}
        self.problem = Problem()
        densities.add_priors(
            self.problem, [(q.node, law, q.span) for q, law in zip(parameters, self.laws, strict=True)]
        )
        for observation, reduced in observed:
            densities.add_observation(self.problem, observation, reduced)

    def _derived(self, quantity: Quantity) -> Law:
        from bayesc.conjugacy import jeffreys

        children = [(_law(q), q.node.shape, None) for q in self.parameters if quantity.name in _law(q).unknowns]
        observed = [(o.law, o.value.shape, o.weight) for o in self.observations if quantity.name in o.law.unknowns]
        return jeffreys.prior(quantity.node, [*children, *observed])

    def collapsed(self, in_turn: bool = False) -> Part:
        """`in_turn` takes a few unknowns one by one: a chain of formulas can be printed, and a QR factor cannot."""
        if not self.observations:
            return self._prior()
        if in_turn and self.problem.dimension <= _MOST_IN_TURN:
            chain = Collapse(self.problem, self.families).run(blocks_first=False)
            if not chain.problem.free:
                return self._finish(chain, None)
        best = Collapse(self.problem, self.families).run()
        if best.problem.dimension > GRID_DIMENSIONS and best.steps:
            # A Gaussian block can tie together unknowns that were each conjugate before it went.
            other = Collapse(self.problem, self.families).run(blocks_first=False)
            best = min(best, other, key=lambda collapse: collapse.problem.dimension)
        return self.collapsed() if self._separate_spikes(best) else self._finish(best, self._for_gradients)

    def whole(self) -> Part:
        untouched = Collapse(self.problem, self.families)
        return self.whole() if self._separate_spikes(untouched) else self._finish(untouched, None, explained=False)

    def _for_gradients(self) -> Part:
        """Only whole layers of groups pay: the sampler loses dimensions, and meets a density as simple as before."""
        free = self.problem.free
        parents = frozenset().union(*(other.prior.unknowns for other in free.values()))
        collapse = Collapse(self.problem, self.families)
        collapse.take_singles(
            lambda name: free[name].node.size > 1 and name not in parents and free[name].domain.lower == 0
        )
        if not collapse.problem.free or any(spikes.has_spikes(one) for one in collapse.problem.free.values()):
            return self.whole()
        return self._finish(collapse, None, explained=False)

    def _prior(self) -> Part:
        for quantity, law in zip(self.parameters, self.laws, strict=True):
            if not law.proper:
                cause = f"{quantity.name} has an improper prior and no data, so it has no distribution"
                raise ImproperError(cause, quantity.span, "give it a proper prior")
        conditionals = tuple(Conditional(q.node, law) for q, law in zip(self.parameters, self.laws, strict=True))
        return Part((), ops.ZERO, conditionals, warnings=tuple(self.problem.warnings))

    def _separate_spikes(self, collapse: Collapse) -> bool:
        spiked = [self.problem.free[name] for name, free in collapse.problem.free.items() if spikes.has_spikes(free)]
        for free in spiked:
            value, priors = spikes.separate_spikes(self.problem, free)
            self.definitions[free.node] = value
            densities.add_priors(self.problem, [(node, law, None) for node, law in priors.items()])
            self.families |= {node.attr: law.name for node, law in priors.items()}
        return bool(spiked)

    def _finish(self, collapse: Collapse, for_gradients: Callable[[], Part] | None, explained: bool = True) -> Part:
        problem = collapse.problem
        misses = [obstacle(name, self.problem, problem) for name in problem.free] if explained else []
        summaries = [observation for observation in self.observations if observation.summary]
        has_evidence = all(law.proper for law in self.laws) and all(map(densities.summary_has_evidence, summaries))
        return replace(
            _part(collapse, self.definitions),
            steps=(*collapse.steps, *misses),
            proper_prior=has_evidence,
            for_gradients=for_gradients if problem.free else None,
        )


def _part(collapse: Collapse, earlier: dict[Node, Node]) -> Part:
    problem = collapse.problem
    conditionals, definitions = collapse.program()
    definitions |= {variable: substitute(node, definitions) for variable, node in earlier.items()}
    return Part(
        tuple(problem.free.values()),
        ops.add(*(_total(factor) for factor in problem.factors)),
        conditionals,
        {variable.attr: node for variable, node in definitions.items()},
        warnings=tuple(dict.fromkeys(problem.warnings)),
    )


def _total(factor: Factor) -> Node:
    core = ops.core(factor.node)
    copies = factor.node.size // max(core.size, 1)
    return ops.total(core) * copies if core.unknowns else ops.total(factor.node)
