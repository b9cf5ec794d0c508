"""Finds the blocks of unknowns that are jointly Gaussian given the others, and integrates them out."""

from collections.abc import Sequence, Set
from functools import partial

import numpy as np

from bayesc.conjugacy.separate import Piece, split
from bayesc.conjugacy.squares import Squares, affine_squares, square_of
from bayesc.errors import ImproperError
from bayesc.expr import Node, Program, affine, substitute_all, walk
from bayesc.families import Mixture
from bayesc.families.nodes import is_infinite
from bayesc.plan.gaussian import dense, matrix
from bayesc.plan.gaussian.coordinates import uncorrelated
from bayesc.plan.part import Derivation, Free
from bayesc.plan.problem import Problem
from bayesc.plan.rules.interface import Match, modules_with, take_apart
from bayesc.reach import connected

NAME = "Normal"

_LITTLE_WORK = 10_000  # up to which importing another back end would take longer than the dense one does
_MOST_WORK = 60_000_000  # numbers that a back end holds; past it the block is left to the sampler
_FEW_STEPS = 12  # of a computed series, up to which its dense matrix does no harm
_LONG, _MANY_LEFT = 200, 16  # elements of a series; and unknowns, past which no latent field is sampled as such
_SINGULAR = 1e-25  # the share of a precision that rounding alone can leave


def candidates(problem: Problem) -> list[list[str]]:
    names = {name for name, free in problem.free.items() if _may_be_gaussian(free)}
    residuals: list[Node] = []
    for factor in problem.holding([name for name in problem.free if name in names]):
        for piece in split(factor.node, factor.node.unknowns & names):
            square = square_of(piece)
            elsewhere = [piece.function] if square is None else [square.scale, square.covariance]
            names.difference_update(*(node.unknowns for node in elsewhere if node is not None))
            residuals += [square.residual] if square else []
    if scans := _linear_scans(residuals, names):
        from bayesc.plan.gaussian.computed_series import without_past

        for k in range(len(scans)):
            simpler = {scans[k]: without_past(scans[k])}
            scans, residuals = substitute_all(scans, simpler), substitute_all(residuals, simpler)
    for residual in residuals:
        if affine(residual, names) is None:
            names -= _in_the_way(residual, names, problem)
    ordered = [name for name in problem.free if name in names]
    return connected(ordered, (residual.unknowns & names for residual in residuals))


def for_sampler(problem: Problem) -> list[list[str]]:
    """Series and maps beside many other unknowns. Their factor is cheap, and NUTS would crawl along them.

    Beside few, the sampler of latent fields serves; and crossed effects cost more to factor than to sample.
    """
    linked = {
        name
        for name, free in problem.free.items()
        if free.node.size >= _LONG and (name in free.prior.unknowns or free.prior.name == "ICAR")
    }
    if not linked or any(free.domain.discrete for free in problem.free.values()):
        return []
    blocks = [names for names in candidates(problem) if linked.intersection(names)]
    left = problem.dimension - sum(problem.free[name].dimension for names in blocks for name in names)
    return blocks if _MANY_LEFT < left < problem.dimension / 10 else []


def _linear_scans(roots: Sequence[Node], names: Set[str]) -> list[Node]:
    """Long computed series that hold these unknowns, each after those that it reads."""
    nodes = walk(roots, lambda node: not node.unknowns.isdisjoint(names))
    return [x for x in nodes if x.op == "scan" and x.attr.linear and x.unknowns & names and x.shape[0] > _FEW_STEPS]


def _may_be_gaussian(free: Free) -> bool:
    unbounded = is_infinite(free.lower) and is_infinite(free.upper)
    linear = free.domain.kind == "real" or free.prior.name == "ICAR"
    return unbounded and linear and not isinstance(free.prior, Mixture)


def _in_the_way(residual: Node, names: set[str], problem: Problem) -> set[str]:
    """The unknowns to give up so that the residual is affine in the others, of which the largest are kept."""
    kept: set[str] = set()
    present = [name for name in problem.free if name in names and name in residual.unknowns]
    for name in sorted(present, key=lambda name: -problem.free[name].node.size):
        if affine(residual, kept | {name}) is not None:
            kept.add(name)
    return set(present) - kept


def match(problem: Problem, names: list[str]) -> Match | None:
    pieces, rest = take_apart(problem.holding(names), frozenset(names))
    if (block := _integrate(problem, names, pieces)) is None:
        return None
    if not all(problem.free[name].prior.proper for name in names) and _is_singular(block, problem):
        raise _improper(names)
    definitions = {problem.free[name].node: node for name, node in block.definitions.items()}
    definitions |= block.recurrences
    lines = ((block.method, None),) if block.method else ()
    return Match(NAME, block.log_masses, block.conditionals, definitions, rest, Derivation(lines))


def _integrate(problem: Problem, names: list[str], pieces: list[Piece]) -> dense.Block | None:
    frees = [problem.free[name] for name in names]
    variables = [free.node for free in frees]
    if maps := {
        free.node: (free.domain.structure, vars(free.prior)["pairs"]) for free in frees if free.domain.structure
    }:
        from bayesc.plan.gaussian.zero_sums import in_coordinates

        return in_coordinates(variables, maps, pieces, partial(_integrate_free, problem))
    if scans := _linear_scans([piece.function for piece in pieces], set(names)):
        from bayesc.plan.gaussian.computed_series import in_states

        counts = {name for name, free in problem.free.items() if free.domain.discrete}
        return in_states(variables, scans, pieces, counts, partial(_integrate_free, problem))
    return _integrate_free(problem, variables, pieces)


def _integrate_free(problem: Problem, variables: list[Node], pieces: list[Piece]) -> dense.Block | None:
    names = [x.attr for x in variables]
    squares = affine_squares(pieces, set(names))
    if squares == []:
        raise _improper(names)
    if squares and any(square.covariance is not None for square, _ in squares):
        if alike := matrix.integrate(variables, squares):
            return alike
        squares = _without_covariances(squares, set(names))
    if squares is None:
        return None
    work = {dense: dense.work(variables, squares)}
    refactored = len({square.weight.unknowns for square, _ in squares}) > 1  # at every point of a grid or a sampler
    if work[dense] > (_LITTLE_WORK / 50 if refactored else _LITTLE_WORK):
        work = {one: one.work(variables, squares) for one in modules_with("integrate_block", "bayesc.plan.gaussian")}
    back_end = min(work, key=work.__getitem__)
    integers = {name for name, free in problem.free.items() if free.domain.discrete}
    return back_end.integrate_block(variables, squares, integers) if work[back_end] <= _MOST_WORK else None


def _without_covariances(squares: Squares, names: Set[str]) -> Squares | None:
    found = []
    for square in (one for whole, _ in squares for one in uncorrelated(whole)):
        if square.covariance is not None or (form := affine(square.residual, names)) is None:
            return None
        found.append((square, form))
    return found


def _is_singular(block: dense.Block, problem: Problem) -> bool:
    roots = [node for pair in block.information for node in pair]
    if not roots or any(root.has_symbols for root in roots):
        return False
    values = Program(roots)(problem.probes((node for node in walk(roots) if node.op == "unknown"), 1))
    return any(np.any(~(left > _SINGULAR * whole)) for left, whole in zip(values[::2], values[1::2], strict=True))


def _improper(names: list[str]) -> ImproperError:
    return ImproperError(
        f"the posterior of {', '.join(names)} is improper: the prior is flat, and the data leave a direction open",
        fix="give each a proper prior, or drop a predictor that the others already determine",
    )
