"""Why an unknown is not conjugate: the term that lies outside the kernel nearest to its prior."""

from bayesc.conjugacy import matching
from bayesc.conjugacy.kernels import BUILT_IN
from bayesc.conjugacy.separate import Piece, split
from bayesc.expr import ops, variable_of
from bayesc.plan.blocks import affine_squares
from bayesc.plan.part import Factor, Free, Step
from bayesc.plan.problem import Problem

Misfit = tuple[Factor, Piece]


def obstacle(problem: Problem, free: Free) -> Step:
    names = free.node.unknowns
    factors = sorted(problem.holding(names), key=lambda factor: free.name not in factor.sources)
    pieces = [(f, piece) for f in factors for piece in split(f.node, names) if piece.function is not ops.ONE]
    terms = [(factor, matching.terms([piece], free.node, problem.ranges)) for factor, piece in pieces]
    lower, upper = problem.ranges[free.name]
    choices: list[list[Misfit]] = [
        [(factor, term.origin) for factor, found in terms for term in matching.misfits(found, kernel)]
        for kernel in BUILT_IN
        if kernel.support.kind == free.domain.kind and kernel.support.lower <= lower and upper <= kernel.support.upper
    ]
    not_squares = [
        (f, p) for f, p in pieces if variable_of(p.function) is not free.node and not affine_squares([p], names)
    ]
    choices.append(pieces if free.domain.discrete else not_squares)
    nearest = min(choices, key=lambda found: (sum(f.is_prior and free.name in f.sources for f, _ in found), len(found)))
    if not (nearest := nearest or pieces):
        return Step((free.name,), factors=tuple(factors))
    factor, piece = nearest[0]
    return Step((free.name,), obstacle=ops.core(piece.node), source=factor.sources[0], factors=tuple(factors))
