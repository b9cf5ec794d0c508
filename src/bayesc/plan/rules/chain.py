"""Sums out a discrete series, of which each step depends on the one before, by the forward algorithm."""

import numpy as np

from bayesc.conjugacy.jeffreys.allowed import has_symbols
from bayesc.expr import Interval, interval, ops, walk
from bayesc.families import Law
from bayesc.families.laws.stepwise import Stepwise
from bayesc.plan.part import Conditional, Derivation, Factor, Free
from bayesc.plan.problem import Problem
from bayesc.plan.rules.interface import Match, Miss

MOST_STATES = 24  # every move between two states is written out in the code
_LINES = (
    ("forward: the chance of each state at a step, given the data so far, follows from those at the step before", None),
    ("backward: each step given the next, which smooths the states and draws whole paths", None),
)


def candidates(problem: Problem) -> list[list[str]]:
    return [[name] for name, free in problem.free.items() if free.is_chain]


def for_sampler(problem: Problem) -> list[list[str]]:
    return candidates(problem)


def match(problem: Problem, names: list[str]) -> Match | Miss:
    free, factors = problem.free[names[0]], problem.holding(names)
    z, (lower, upper) = free.node, _range(free, problem)
    bounds_others = any(z.attr in x.lower.unknowns | x.upper.unknowns for x in problem.free.values() if x is not free)
    if not (free.domain.discrete and z.ndim == 1 and 0 <= lower <= upper < lower + MOST_STATES) or bounds_others:
        return Miss()
    if any(has_symbols(factor.node) for factor in factors):
        return Miss()
    from bayesc.families.markov import MarkovChain
    from bayesc.plan.chains.forward import filtered
    from bayesc.plan.chains.tables import tables_of

    values = range(int(np.ceil(lower)), int(upper) + 1)
    for room, slack in ((lower - free.lower, z - free.lower), (free.upper - upper, free.upper - z)):
        if not (room.settled and (room.value >= 0).all()):
            factors.append(Factor(ops.where(slack >= 0, 0, -np.inf), (free.name,)))
    if (tables := tables_of(factors, z, values)) is None:
        return Miss()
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
        {},
        tables.rest,
        Derivation(_LINES, algorithm="the forward algorithm"),
    )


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
