"""Enters the priors and the observations of a model into a problem."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bayesc.conjugacy.separate import Piece, split
from bayesc.errors import Span, SpecError
from bayesc.expr import CONDITIONS, ELEMENTWISE, Node, affine, derivative, leaves, ops, push_takes, substitute, walk
from bayesc.expr.reuse import reused
from bayesc.families import Law
from bayesc.families.laws.stepwise import Stepwise
from bayesc.model.graph import Observation
from bayesc.plan.constraints import constrain, respelled
from bayesc.plan.incomplete import by_completeness, without_idle_gathers
from bayesc.plan.part import Factor, Free
from bayesc.plan.problem import Problem
from bayesc.plan.row_density import row_density, unfolded_law
from bayesc.plan.rules.interface import Rewrite
from bayesc.plan.rules.kernel import is_mixed
from bayesc.plan.statistics import reduce as statistics
from bayesc.plan.statistics.layout import Layout, layout

_FEW_ROWS = 32  # reducing fewer would cost more than it saves

Prior = tuple[Node, Law, Span | None]


def add_priors(problem: Problem, priors: Sequence[Prior]) -> None:
    series = []
    for variable, law, span in priors:
        if isinstance(law, Stepwise):
            problem.declare(Free(variable, law.domain, *law.bounds(), law))
            series.append((variable, law, span))
            continue
        if law.unknowns:
            law = law.map(lambda node: without_idle_gathers(push_takes(node)))
        problem.declare(Free(variable, law.domain, *law.bounds(), law))
        density = push_takes(unfolded_law(law).log_density(variable))
        density = respelled(density, law, problem) if law.unknowns or not law.normalised else density
        problem.add(Factor(density, (variable.attr,), is_prior=True))
        if law.unknowns or not is_mixed(law):
            constrain(problem, variable.attr, span, law, variable)
    for variable, law, span in series:  # last, as two series may read each other
        for stretch, elements in law.pieces(variable):
            density = push_takes(unfolded_law(stretch).log_density(elements))
            problem.add(Factor(respelled(density, stretch, problem), (variable.attr,), is_prior=True))
        constrain(problem, variable.attr, span, law, variable)


def rewrite(problem: Problem, variable: Node, new: Rewrite) -> None:
    """The new unknowns take the variable's place in the order, as bounds and priors read only earlier unknowns."""
    problem.write_in(variable, new.value)
    before, problem.free = problem.free, {}
    written = partial(substitute, replacements={variable: new.value})
    for name, free in before.items():
        if free.node is variable:
            add_priors(problem, [(node, law, None) for node, law in new.priors.items()])
        else:
            prior = free.prior.map(written) if variable.attr in free.prior.unknowns else free.prior
            problem.free[name] = replace(free, lower=written(free.lower), upper=written(free.upper), prior=prior)
    for factor in new.rest:
        problem.add(factor)


def add_observation(problem: Problem, observation: Observation) -> None:
    for rows in by_completeness(observation):
        _add_rows(problem, rows)


def _add_rows(problem: Problem, observation: Observation) -> None:
    name, law = observation.name, observation.law
    reduced: Sequence[Node] | None = observation.densities
    constrain(problem, name, observation.span, law, observation.value, observation.weight)
    if reduced is None:
        density = _summary_density(observation) if observation.summary else row_density(observation)
        density = _by_regime(density, law, problem)
        many = density.shape and density.shape[0] > _FEW_ROWS and observation.value.settled
        terms = layout(density, problem.ranges) if many else None
        reduced = _reduced(terms) if terms else [density]
    for node in reduced:
        problem.add(Factor(respelled(node, law, problem), (name,)))


@reused
def _reduced(terms: Layout) -> list[Node]:
    return statistics.densities(terms, statistics.reduce(terms))


def _by_regime(density: Node, law: Law, problem: Problem) -> Node:
    """Where a change point moves several arguments at once, a term for each side keeps their unknowns apart."""
    integers = {name for name, free in problem.free.items() if free.domain.discrete and not free.node.shape}
    if integers.isdisjoint(law.unknowns):
        return density
    tests = [
        node
        for argument in law.nodes()
        for node in walk([argument], lambda node: bool(node.unknowns) and node.op in ELEMENTWISE)
        if node.op in CONDITIONS and node.unknowns and node.unknowns <= integers
    ]
    if len(tests) < 2 or len(set(tests)) > 1:
        return density
    sides = [substitute(density, {tests[0]: ops.broadcast(holds, tests[0].shape)}) for holds in (1, 0)]
    rowwise = all(integers.isdisjoint(leaf.unknowns) or leaf.op == "unknown" for leaf in leaves(density))
    if not all(integers.isdisjoint(side.unknowns) for side in sides) or not rowwise:
        return density
    return ops.weigh(tests[0], sides[0]) + ops.weigh(1 - tests[0], sides[1])


def summary_has_evidence(observation: Observation) -> bool:
    """Whether published statistics fix the whole density, and not just its part that holds the unknowns."""
    return all(_degree(piece.function, y) <= _known_degree(observation) for y, piece in _pieces_in_y(observation))


def _pieces_in_y(observation: Observation) -> list[tuple[Node, Piece]]:
    y = ops.unknown(f"{observation.name}.row")
    return [(y, piece) for piece in split(observation.law.log_density(y), y.unknowns)]


def _known_degree(observation: Observation) -> int:
    assert observation.summary is not None
    return 1 if observation.summary.sd is None else 2


def _degree(function: Node, y: Node) -> float:
    base, exponent = ops.split_power(function)
    return exponent if exponent in (1, 2) and affine(base, y.unknowns) is not None else math.inf


def _summary_density(observation: Observation) -> Node:
    """Two rows with the published mean and spread give any density that is quadratic in the value."""
    summary, name, kept = observation.summary, observation.name, []
    assert summary is not None
    pieces = _pieces_in_y(observation)
    y = pieces[0][0]
    moving = any(slack.unknowns > y.unknowns for slack in observation.law.support_constraints(y))
    for _, piece in pieces:
        degree = _degree(piece.function, y)
        # What a square adds beyond its linear part may be the same for every value of the unknowns.
        curved = degree == 2 and derivative(derivative(piece.node, y), y).unknowns
        if degree <= 2 and not moving and not (curved and summary.sd is None):
            kept.append(piece.node)
        elif moving or piece.node.unknowns > y.unknowns:
            needs_sd = degree == 2 and not moving
            raise SpecError(
                f"the summary of {name} is not sufficient for its distribution, {observation.law.name}",
                observation.span,
                "add sd= to the summary" if needs_sd else f"give the values of {name} themselves",
            )
    spread = (summary.sd or 0) * math.sqrt((summary.n - 1) / summary.n)
    rows = ops.data(name, summary.mean + spread * np.array([-1.0, 1.0]))
    weight = summary.n / 2 * (ops.ONE if observation.weight is None else observation.weight)
    return ops.broadcast(weight * substitute(ops.add(*kept), {y: rows}), (2,))
