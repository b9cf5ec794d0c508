"""The log density of each row of an observation, in the form that the rules and the statistics read."""

import math
from itertools import combinations

from bayesc.expr import Node, ops, push_takes
from bayesc.families import Law, Mixture, Point
from bayesc.families.nodes import interior, is_always
from bayesc.model.graph import Observation

_LARGE = 1e5


def _unfolded(node: Node) -> Node:
    """A large number as data, since folding it into its log-gamma would round away digits that later cancel."""
    return ops.data(repr(node), node.attr) if node.op == "number" and _LARGE < abs(node.attr) < math.inf else node


def unfolded_law(law: Law) -> Law:
    return law.map(_unfolded) if any(_unfolded(node) is not node for node in law.nodes()) else law


def row_density(observation: Observation) -> Node:
    """The weighted log density of each row."""
    law, x = unfolded_law(observation.law), _unfolded(observation.value)
    density = push_takes(_by_part(law, x) if isinstance(law, Mixture) and _is_hurdle(law, x) else law.log_density(x))
    return density if observation.weight is None else ops.weigh(observation.weight, density)


def _is_hurdle(law: Mixture, x: Node) -> bool:
    """Whether a value shows which part it came from. The parts decide and not the data, so that all batches agree."""
    if law.domain.rank or any(isinstance(part, Mixture) or part.allows(x).unknowns for part in law.parts):
        return False
    return len(law.parts) > 1 and all(
        _are_apart(*pair) or _are_apart(*pair[::-1]) for pair in combinations(law.parts, 2)
    )


def _are_apart(first: Law, second: Law) -> bool:
    has_density = not (second.has_points or second.domain.discrete)
    return (isinstance(first, Point) and has_density) or is_always(first.bounds()[1] < second.bounds()[0])


def _by_part(law: Mixture, x: Node) -> Node:
    """A term for each part, on its own rows, in place of the logarithm of a sum."""
    on_point = ops.add(*(part.allows(x) for part in law.parts if isinstance(part, Point)))
    flags = [part.allows(x) * (1 if isinstance(part, Point) else ops.logical_not(on_point)) for part in law.parts]
    terms = [ops.where(ops.add(*flags) > 0, 0, -math.inf)]
    for flag, weight, part in zip(flags, law.weights, law.parts, strict=True):
        terms.append(ops.weigh(flag, ops.log(weight)))
        if not isinstance(part, Point):
            # Not a choice by the flag itself, which a printed formula drops: 0 * log(0) would be left in emitted code.
            filler = interior(*part.bounds(), part.domain.discrete)
            inside = ops.where(on_point, filler, ops.where(ops.logical_not(part.allows(x)), filler, x))
            terms.append(ops.weigh(flag, part.log_density(inside)))
    return ops.add(*terms)
