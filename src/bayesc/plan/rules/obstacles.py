"""Why an unknown is not conjugate: the term that lies outside the kernel nearest to its prior."""

from bayesc.conjugacy.kernels import matching
from bayesc.conjugacy.kernels.table import BUILT_IN
from bayesc.conjugacy.separate import Piece, split
from bayesc.expr import Node, ops, substitute, variable_of, walk
from bayesc.plan.part import Factor, Free, Step
from bayesc.plan.problem import Problem
from bayesc.plan.rules.gaussian import affine_squares

_LONGEST_NUMBER = 8

Misfit = tuple[Factor, Piece]


def obstacle(name: str, written: Problem, left: Problem) -> Step:
    """From the model as written if it has one; else the unknown was conjugate only until others were integrated out."""
    for problem in (written, left):
        factors = sorted(problem.holding([name]), key=lambda factor: name not in factor.sources)
        if misfits := _misfits(problem, problem.free[name], factors):
            factor, piece = misfits[0]
            return Step((name,), obstacle=_as_shown(piece), source=factor.sources[0], factors=tuple(factors))
    return Step((name,), factors=tuple(factors))


def _as_shown(piece: Piece) -> Node:
    """Without the factors that were computed from the data, which the spec does not show."""

    def is_computed(factor: Node) -> bool:
        return factor.settled and (
            len(repr(factor.attr)) > _LONGEST_NUMBER if factor.op == "number" else bool(factor.args)
        )

    term = ops.core(ops.mul(*(f for f in ops.factors_of(piece.coefficient) if not is_computed(f)), piece.function))
    totals = [node for node in walk([term]) if node.settled and node.op in ("sum", "segment_sum")]
    return substitute(term, {x: ops.data("", x.value) if x.shape else ops.number(float(x.value)) for x in totals})


def _misfits(problem: Problem, free: Free, factors: list[Factor]) -> list[Misfit]:
    names = free.node.unknowns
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
    return min(choices, key=lambda found: (sum(free.name in f.sources[:1] for f, _ in found), len(found)))
