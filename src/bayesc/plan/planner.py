"""Cuts a model into independent components, and sends each down the ladder."""

from collections.abc import Sequence
from dataclasses import replace

from bayesc.conjugacy.kernels.table import added
from bayesc.errors import ImproperError
from bayesc.expr import Interval, Node, ops
from bayesc.families import Jeffreys, Law, Truncated
from bayesc.families.laws.stepwise import Stepwise
from bayesc.model.graph import Graph, Observation, Quantity
from bayesc.plan import densities
from bayesc.plan.collapse import Collapse
from bayesc.plan.component import Component
from bayesc.plan.densities import Prior
from bayesc.plan.part import Conditional, Part
from bayesc.plan.problem import Problem
from bayesc.plan.replay import replayed
from bayesc.reach import connected


def plan(graph: Graph, forced: bool = False, sampled: frozenset[str] = frozenset()) -> list[Part]:
    """`forced` leaves the model whole if nothing would be left of it for an engine.

    The sampler's variant of a part keeps the unknowns that are `sampled`, as saved draws have them.
    """
    if any(one.law and one.law.name == "GaussianProcess" for one in graph.having("prediction")):
        graph = _with_extensions(graph)
    # Labels and the places of rows are no part of the structure.
    parameters = {q.name: Quantity(q.name, q.role, q.node, (), q.span, q.law) for q in graph.having("parameter")}
    observations = [one if one.rows is None else replace(one, rows=None, missing=0) for one in graph.observations]
    return list(replayed(_parts, parameters, observations, forced, sampled, added))


def _parts(
    parameters: dict[str, Quantity], every: list[Observation], forced: bool, sampled: frozenset[str], kernels: object
) -> list[Part]:
    """It depends on the plugins' `kernels` too."""
    links = [[q.name, *_law(q).unknowns] for q in parameters.values()] + [o.law.unknowns for o in every]
    groups = [*connected(list(parameters), links), []]
    group_of = {name: position for position, names in enumerate(groups) for name in names}
    observed: list[list[Observation]] = [[] for _ in groups]
    for observation in every:
        observed[group_of.get(next(iter(observation.law.unknowns), ""), -1)].append(observation)

    components, priors = [], []
    for names, observations in zip(groups, observed, strict=True):
        own = [parameters[name] for name in names]
        if observations or not all(law.normalised and not isinstance(law, Stepwise) for law in map(_law, own)):
            components.append(_component(own, observations, sampled))
        elif own:
            priors.append(_prior(own))
    parts = [part for component in components for part in component.parts()]
    if forced and not any(part.free for part in parts):
        parts = [part for component in components for part in component.parts(collapsing=False)]
    return parts + priors


def condition(priors: Sequence[Conditional], given: Sequence[Conditional]) -> Part | None:
    """The closed-form posterior, if there is one, once `given` are observed. Their values stay unknowns."""
    ranges = {one.node.attr: one.law.domain[:2] for one in given}
    observations = [Observation(one.node.attr, one.law, one.node, None) for one in given]  # type: ignore[arg-type]
    return _closed_form([(one.node, one.law, None) for one in priors], observations, ranges)


def law_given_the_rest(x: Node, graph: Graph) -> Law | None:
    """The posterior of one parameter with all the others held fixed, if it has a closed form of its own."""
    parameters = {one.node.attr: one for one in graph.having("parameter")}
    own = parameters.pop(x.attr)
    if any(x.attr in _law(one).unknowns for one in parameters.values()):
        return None
    ranges = {name: _law(one).domain[:2] for name, one in parameters.items()}
    observations = [one for one in graph.observations if x.attr in one.law.unknowns | one.value.unknowns]
    part = _closed_form([(x, _law(own), own.span)], observations, ranges)
    return part.conditionals[0].law if part and [one.node for one in part.conditionals] == [x] else None


def _problem(
    priors: list[Prior], observations: list[Observation], ranges: dict[str, Interval]
) -> tuple[Problem, dict[str, str]]:
    """With the name of each variable's family."""
    densities.add_priors(problem := Problem(ranges), priors)
    for observation in observations:
        densities.add_observation(problem, observation)
    return problem, {x.attr: law.name for x, law, _ in priors} | {one.name: one.law.name for one in observations}


def _closed_form(priors: list[Prior], observations: list[Observation], ranges: dict[str, Interval]) -> Part | None:
    collapse = Collapse(*_problem(priors, observations, ranges)).run()
    return None if collapse.problem.free else collapse.part()


def prior_law(quantity: Quantity, parameters: Sequence[Quantity], observations: Sequence[Observation]) -> Law:
    """The law as written, unless it is Jeffreys', which is derived from the variables that depend on it."""
    law = _law(quantity)
    if not isinstance(law.base if isinstance(law, Truncated) else law, Jeffreys):
        return law
    from bayesc.conjugacy.jeffreys import prior as jeffreys

    children = [(_law(q), q.node.shape, None) for q in parameters if quantity.name in _law(q).unknowns]
    observed = [(o.law, o.value.shape, o.weight) for o in observations if quantity.name in o.law.unknowns]
    return jeffreys.prior(quantity.node, [*children, *observed], law.bounds())


def _with_extensions(graph: Graph) -> Graph:
    """Tells each process of the new points at which it is predicted."""
    from bayesc.families.laws.gaussian_process import Extension, GaussianProcess, NewPoints

    quantities = dict(graph.quantities)
    for new in graph.having("prediction"):
        if isinstance(new.law, NewPoints) and isinstance(law := quantities[new.law.fitted].law, GaussianProcess):
            fitted_kernel = all(one.unknowns <= law.unknowns for one in new.law.prior.arguments)
            extension = Extension(new.name, new.law.own_mean, new.law.prior) if fitted_kernel else None
            law = GaussianProcess(law.mean, law.sight, law.labels, extension)
            quantities[new.law.fitted] = replace(quantities[new.law.fitted], law=law)
    return replace(graph, quantities=quantities)


def _law(quantity: Quantity) -> Law:
    assert quantity.law is not None
    return quantity.law


def _component(parameters: list[Quantity], observations: list[Observation], sampled: frozenset[str]) -> Component:
    laws = [prior_law(quantity, parameters, observations) for quantity in parameters]
    priors: list[Prior] = [(q.node, law, q.span) for q, law in zip(parameters, laws, strict=True)]
    problem, families = _problem(priors, observations, {})
    families |= {q.name: _law(q).name for q in parameters}  # Jeffreys' prior keeps its name
    summaries = [observation for observation in observations if observation.summary]
    whole = all(law.proper and law.normalised for law in (*laws, *(one.law for one in observations)))
    has_evidence = whole and all(map(densities.summary_has_evidence, summaries))
    return Component(problem, families, has_evidence, sampled)


def _prior(parameters: list[Quantity]) -> Part:
    """Parameters that no data bear on keep their laws."""
    for quantity in parameters:
        if not _law(quantity).proper:
            cause = f"{quantity.name} has an improper prior and no data, so it has no distribution"
            raise ImproperError(cause, quantity.span, "give it a proper prior")
    return Part((), ops.ZERO, tuple(Conditional(quantity.node, _law(quantity)) for quantity in parameters))
