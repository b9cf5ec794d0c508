"""Sums discrete unknowns out of a density, one at a time. Each comes back as a Categorical conditional.

Labels, whose elements are independent given the other unknowns, are summed element by element. Any other discrete
unknown is summed over all its joint values, if they are few enough.
"""

from collections.abc import Collection
from dataclasses import replace
from functools import cache

import numpy as np

from bayesc import families
from bayesc.errors import MethodError
from bayesc.expr import Node, dependence, for_each, ops, substitute, walk
from bayesc.expr.rewrite import summands
from bayesc.plan.chains.joining import MOST_STATES
from bayesc.plan.part import GRID_DIMENSIONS, SUM, Conditional, Free, Part
from bayesc.plan.problem import Problem
from bayesc.plan.rules.interface import Match

_MOST_VALUES = 100_000
_MOST_TERMS = 50_000_000  # the values, times the elements that are computed for each


def for_grid(problem: Problem) -> list[list[str]]:
    """All the vectors of discrete unknowns together."""
    labels = [free for free in problem.free.values() if free.domain.discrete and free.node.size > 1]
    left = problem.dimension - sum(free.dimension for free in labels)
    return [[free.name for free in labels]] if left <= GRID_DIMENSIONS < problem.dimension else []


def match(problem: Problem, names: list[str]) -> Match | None:
    density = ops.add(*(ops.total(factor.node) for factor in problem.holding(names)))
    try:
        summed = sum_out(Part(tuple(problem.free.values()), density), names)
    except MethodError:
        return None
    definitions = {problem.free[name].node: value for name, value in summed.definitions.items()}
    return Match(SUM, [summed.log_density], list(summed.conditionals), definitions, [])


def sum_out(part: Part, names: Collection[str] | None = None) -> Part:
    """The part without these discrete unknowns, or without all. A MethodError says why one cannot go."""
    ranges = part.ranges()
    for free in reversed(part.free):
        if free.domain.discrete and (names is None or free.name in names):
            part = _without(part, free, *ranges[free.name])
    return part


def capped(part: Part, span: int) -> tuple[Part, dict[Node, float]]:
    """The part with `span` values for each count that has no upper bound; and the greatest value of each such count."""
    caps = {}
    for position, free in enumerate(part.free):
        lower, upper = part.ranges()[free.name] if free.domain.discrete else (0, 0)
        if upper == np.inf and lower > -np.inf:
            caps[free.node] = span + (float(free.lower.value.max()) if free.lower.settled else lower)
            bounded = replace(free, upper=ops.minimum(free.upper, caps[free.node]))
            part = replace(part, free=(*part.free[:position], bounded, *part.free[position + 1 :]))
    return part, caps


def _refusal(free: Free, reason: str, fix: str) -> MethodError:
    return MethodError(f"the sampler must sum out the discrete unknown {free.name}, but {reason}", fix=fix)


def _without(part: Part, free: Free, lower: float, upper: float) -> Part:
    z, others = free.node, tuple(other for other in part.free if other is not free)
    if free.is_chain and z.size * np.log(upper - lower + 1) > np.log(_MOST_VALUES):
        reason = f"a series is summed out only if it has at most {MOST_STATES} joint states, which count every step"
        fix = "use fewer states, or let each term read fewer steps and series"
        raise _refusal(free, f"{reason} that a term reaches back to, and every discrete series that shares one", fix)
    if upper - lower >= _MOST_VALUES:
        reason = (
            "no bound holds its posterior" if np.isinf(upper - lower) else f"it has {upper - lower + 1:,.0f} values"
        )
        raise _refusal(
            free, reason, f"narrow its prior, as by Truncated(..., upper=), to {_MOST_VALUES:,} values or fewer"
        )
    for other in others:
        if free.name in other.lower.unknowns | other.upper.unknowns:
            raise _refusal(free, f"the range of {other.name} depends on it", f"give {other.name} a range that does not")
    choices = np.arange(np.ceil(lower), np.floor(upper) + 1)
    terms = ops.terms_of(part.log_density)
    held = [term for term in terms if free.name in term.unknowns]
    inside = ops.as_node(1)
    for bound, loosest, slack in ((free.lower, lower, z - free.lower), (free.upper, upper, free.upper - z)):
        inside *= 1 if bound.settled and (bound.value == loosest).all() else slack >= 0

    labelled = _by_element(held, z) if z.size > 1 and not free.domain.rank else None
    if labelled is None:
        if z.size * np.log(len(choices)) > np.log(_MOST_VALUES):
            reason = f"its {z.size} elements depend on each other, and have too many joint values"
            raise _refusal(free, reason, "use a continuous prior in its place, or let each data row use one element")
        values = choices[np.indices((len(choices),) * z.size).reshape(z.size, -1).T].reshape(-1, *z.shape)
        pieces, inside = held, ops.reduce("min", ops.broadcast(inside, z.shape))
    else:
        values, pieces = choices.reshape(-1, *(1,) * z.ndim), labelled
    widest = max(
        node.size for node in walk([z, *pieces], lambda node: free.name in node.unknowns) if free.name in node.unknowns
    )
    if len(values) * widest > _MOST_TERMS:
        raise _refusal(free, f"its {len(values):,} values are too many for so many rows", "narrow its prior")

    body = ops.broadcast(ops.where(inside, ops.add(*pieces), -np.inf), () if labelled is None else z.shape)
    table = for_each(body, z, ops.broadcast(ops.as_node(values), (len(values), *z.shape)))
    table = ops.where(table > -np.inf, table, -np.inf)  # a value whose density is NaN must not spoil the others
    law = families.CATEGORICAL(logit=ops.take(table, np.moveaxis(ops.positions(table.shape), 0, -1)))
    density = ops.add(*(term for term in terms if term not in held), ops.total(ops.reduce("logsumexp", table, 0)))
    if body.shape == z.shape and choices[0] == 0:
        return replace(part, free=others, log_density=density, conditionals=(Conditional(z, law), *part.conditionals))
    choice = ops.unknown(f"{free.name}.value", body.shape)
    value = choice + choices[0] if body.shape == z.shape else ops.take(values, choice * z.size + ops.positions(z.shape))
    later = [Conditional(c.node, c.law.substituted({z: value})) for c in part.conditionals]
    definitions = {name: substitute(node, {z: value}) for name, node in part.definitions.items()} | {free.name: value}
    conditionals = (Conditional(choice, law), *later)
    return replace(part, free=others, log_density=density, conditionals=conditionals, definitions=definitions)


def _by_element(terms: list[Node], z: Node) -> list[Node] | None:
    """The terms of a density, shared out among the elements of `z`; None if one of them ties two elements together."""
    pieces, owners_of = [], cache(lambda node: dependence.owners(node, z))
    for weight, node in summands(terms, z, lambda node: owners_of(node) is not None):
        if z.attr not in node.unknowns:  # any element may carry it
            pieces.append(ops.segment_sum(weight * ops.total(node), 0, z.shape))
        elif (owners := owners_of(node)) is None:
            return None
        else:
            in_place = owners.shape == z.shape and (owners == ops.positions(z.shape)).all()
            pieces.append(weight * (node if in_place else ops.segment_sum(node, np.maximum(owners, 0), z.shape)))
    return pieces
