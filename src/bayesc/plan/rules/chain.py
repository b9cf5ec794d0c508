"""Sums out a discrete series, or several that are coupled, by the forward algorithm."""

import numpy as np

from bayesc.expr import Interval, Node, interval, ops, substitute, walk
from bayesc.expr.rewrite import summands
from bayesc.families import Law
from bayesc.families.laws.stepwise import Stepwise
from bayesc.plan.chains.joining import MOST_STATES, count_of, joined
from bayesc.plan.part import Conditional, Derivation, Factor, Free
from bayesc.plan.problem import Problem
from bayesc.plan.rules.interface import Match

_LONGEST_REACH = 4  # in steps: two states then have 16 joint values
_LINES = (
    ("forward: the chance of each state at a step, given the data so far, follows from those at the step before", None),
    ("backward: each step given the next, which smooths the states and draws whole paths", None),
)


def candidates(problem: Problem) -> list[list[str]]:
    """Chains that share a term go together, if their joint states are few enough."""
    groups = {name: [name] for name, free in problem.free.items() if free.is_chain}
    for name in groups if len(groups) > 1 else ():
        terms = summands([factor.node for factor in problem.holding([name])], problem.free[name].node)
        for other in {other for _, term in terms if name in term.unknowns for other in term.unknowns} & groups.keys():
            together = [one for one in groups if one in groups[name] + groups[other]]
            groups |= dict.fromkeys(together, together)
    found = [names for name, names in groups.items() if name == names[0]]
    are_few = [0 < count_of(_values_of(problem, names), 1) <= MOST_STATES for names in found]
    return [
        each for names, few in zip(found, are_few, strict=True) for each in ([names] if few else [[x] for x in names])
    ]


def for_sampler(problem: Problem) -> list[list[str]]:
    return candidates(problem)


def match(problem: Problem, names: list[str]) -> Match | None:
    ranges, factors = _values_of(problem, names), problem.holding(names)
    others = (free for name, free in problem.free.items() if name not in names)
    if not count_of(ranges, 1) or any(not (x.lower.unknowns | x.upper.unknowns).isdisjoint(names) for x in others):
        return None
    if any(factor.node.has_symbols for factor in factors):
        return None
    from bayesc.families.markov import MarkovChain
    from bayesc.plan.chains.forward import filtered
    from bayesc.plan.chains.tables import tables_of

    for free in (problem.free[name] for name in names):
        z, values = free.node, ranges[free.node]
        for room, slack in ((values[0] - free.lower, z - free.lower), (free.upper - values[-1], free.upper - z)):
            if not (room.settled and (room.value >= 0).all()):
                factors.append(Factor(ops.where(slack >= 0, 0, -np.inf), (free.name,)))
    for length in range(1, _LONGEST_REACH + 1):
        if count_of(ranges, length) > MOST_STATES:
            return None
        z, values, definitions, pinned = joined(ranges, length)
        own = [Factor(substitute(x.node, definitions), x.sources, x.is_prior) for x in factors]
        if tables := tables_of([*own, Factor(pinned, tuple(names))], z, values, names):
            break
    else:
        return None
    following = np.full(z.size + 1, -1)
    following[tables.previous] = np.arange(z.size)
    nodes = walk([move for row in tables.moves for move in row], lambda node: not node.settled)
    typical = problem.probes((node for node in nodes if node.op == "unknown"), 1)
    log_mass, backward = filtered(tables, following[:-1], typical)
    law = MarkovChain(backward, following[:-1], values[0])
    return Match(
        "chain",
        [log_mass],
        [Conditional(z, law)],
        definitions,
        tables.rest,
        Derivation(_LINES, algorithm="the forward algorithm"),
    )


def _values_of(problem: Problem, names: list[str]) -> dict[Node, range]:
    """None are given for a series that cannot be summed out."""
    found = {}
    for free in (problem.free[name] for name in names):
        lower, upper = _range(free, problem)
        are_few = free.node.ndim == 1 and 0 <= lower <= upper < lower + MOST_STATES
        found[free.node] = range(int(np.ceil(lower)), int(upper) + 1) if are_few else range(0)
    return found


def _range(free: Free, problem: Problem) -> Interval:
    """The values that it can reach from its start, where its bounds follow its own past."""
    lower, upper = problem.ranges[free.name]
    laws = [law for _, law in free.prior.stretches] if isinstance(free.prior, Stepwise) else []

    def reach(laws: list[Law], given: Interval) -> Interval:
        ends = [[interval(end, problem.ranges | {free.name: given}) for end in law.bounds()] for law in laws]
        return max(lower, min(low[0] for low, _ in ends)), min(upper, max(high[1] for _, high in ends))

    if laws:
        found = reach(laws[:1], (lower, upper))
        for _ in range(MOST_STATES):
            found, before = reach(laws, found), found
            if found == before:
                return found
    return lower, upper
