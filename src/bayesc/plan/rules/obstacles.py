"""Why an unknown is not conjugate: the term that lies outside the kernel nearest to its prior."""

from bayesc.conjugacy.kernels import matching
from bayesc.conjugacy.kernels.registry import kernels
from bayesc.conjugacy.separate import Piece, split
from bayesc.conjugacy.squares import affine_squares
from bayesc.expr import Node, ops, substitute, variable_of, walk
from bayesc.plan.part import Factor, Step
from bayesc.plan.problem import Problem

_LONGEST_NUMBER = 8

Misfit = tuple[Factor, Piece]


def obstacle(name: str, written: Problem, left: Problem) -> Step:
    """From the model as written if it has one; else the unknown was conjugate only until others were integrated out."""
    held = {other for factor in written.holding([name]) for other in factor.node.unknowns} - left.free.keys()
    if any(free.is_chain for other, free in written.free.items() if other in held):  # all its paths are in the way
        return Step((name,), factors=_own_first(written, name))
    for problem in (written, left):
        factors = _own_first(problem, name)
        if found := _nearest_misfits(problem, name):
            factor, piece = found[0]
            return Step((name,), obstacle=_as_shown(piece), source=factor.sources[0], factors=factors)
    return Step((name,), factors=factors)


def _own_first(problem: Problem, name: str) -> tuple[Factor, ...]:
    return tuple(sorted(problem.holding([name]), key=lambda factor: name not in factor.sources))


def _as_shown(piece: Piece) -> Node:
    """Without the factors that were computed from the data, which the spec does not show."""

    def is_computed(factor: Node) -> bool:
        return factor.settled and (
            len(repr(factor.attr)) > _LONGEST_NUMBER if factor.op == "number" else bool(factor.args)
        )

    term = ops.core(ops.mul(*(f for f in ops.factors_of(piece.coefficient) if not is_computed(f)), piece.function))
    totals = [node for node in walk([term]) if node.settled and node.op in ("sum", "segment_sum")]
    return substitute(term, {x: ops.data("", x.value) if x.shape else ops.number(float(x.value)) for x in totals})


def _nearest_misfits(problem: Problem, name: str) -> list[Misfit]:
    free, factors = problem.free[name], _own_first(problem, name)
    names = free.node.unknowns
    pieces = [(f, piece) for f in factors for piece in split(f.node, names) if piece.function is not ops.ONE]
    terms = [(factor, matching.terms([piece], free.node, problem.ranges)) for factor, piece in pieces]
    choices: list[list[Misfit]] = [
        [(factor, term.origin) for factor, found in terms for term in matching.misfits(found, kernel)]
        for kernel in kernels()
        if kernel.covers(free.domain, problem.ranges[free.name])
    ]
    not_squares = [
        (f, p) for f, p in pieces if variable_of(p.function) is not free.node and not affine_squares([p], names)
    ]
    choices.append(pieces if free.domain.discrete else not_squares)
    return min(choices, key=lambda found: (sum(free.name in f.sources[:1] for f, _ in found), len(found)))
