"""Finds the blocks of unknowns that are jointly Gaussian given the others, and integrates them out."""

from collections.abc import Iterable, Sequence, Set

import numpy as np

from bayesc.conjugacy.jeffreys.allowed import has_symbols
from bayesc.conjugacy.separate import Piece, split, with_last_axes
from bayesc.errors import ImproperError
from bayesc.expr import Affine, Node, Program, affine, ops, walk
from bayesc.families import Mixture
from bayesc.families.nodes import is_infinite
from bayesc.plan.gaussian import dense, matrix
from bayesc.plan.gaussian.squares import Square, square_of
from bayesc.plan.part import Conditional, Free
from bayesc.plan.problem import Problem

_MOST_WORK = 60_000_000  # entries of the dense part; past it the block is left to the sampler
_SINGULAR = 1e-25  # the share of a precision that rounding alone can leave


def find(problem: Problem) -> list[list[str]]:
    names = {name for name, free in problem.free.items() if _may_be_gaussian(free)}
    residuals: list[Node] = []
    for factor in problem.holding([name for name in problem.free if name in names]):
        for piece in split(factor.node, factor.node.unknowns & names):
            square = square_of(piece, names)
            elsewhere = [piece.function] if square is None else [square.scale, square.covariance]
            names.difference_update(*(node.unknowns for node in elsewhere if node is not None))
            residuals += [square.residual] if square else []
    for residual in residuals:
        if affine(residual, names) is None:
            names -= _in_the_way(residual, names, problem)
    ordered = [name for name in problem.free if name in names]
    return connected(ordered, (residual.unknowns & names for residual in residuals))


def connected(names: Sequence[str], links: Iterable[Iterable[str]]) -> list[list[str]]:
    """The names, in groups that no link joins."""
    leader = {name: name for name in names}

    def root(name: str) -> str:
        while leader[name] != name:
            leader[name] = leader[leader[name]]
            name = leader[name]
        return name

    for link in links:
        roots = [root(name) for name in link]
        for other in roots[1:]:
            leader[other] = roots[0]
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(root(name), []).append(name)
    return list(groups.values())


def _may_be_gaussian(free: Free) -> bool:
    unbounded = is_infinite(free.lower) and is_infinite(free.upper)
    return unbounded and free.domain.kind == "real" and not isinstance(free.prior, Mixture)


def _in_the_way(residual: Node, names: set[str], problem: Problem) -> set[str]:
    """The unknowns to give up so that the residual is affine in the others, of which the largest are kept."""
    kept: set[str] = set()
    present = [name for name in problem.free if name in names and name in residual.unknowns]
    for name in sorted(present, key=lambda name: -problem.free[name].node.size):
        if affine(residual, kept | {name}) is not None:
            kept.add(name)
    return set(present) - kept


def affine_squares(pieces: Iterable[Piece], names: Set[str]) -> list[tuple[Square, Affine]] | None:
    """None unless each piece is a square, with a residual that is affine in the unknowns and nothing else of them."""
    found = []
    for piece in pieces:
        square = square_of(piece, names)
        if square is None or square.scale is not ops.ONE or (form := affine(square.residual, names)) is None:
            return None
        if square.covariance is not None and not names.isdisjoint(square.covariance.unknowns):
            return None
        found.append((square, form))
    return found


def integrate(problem: Problem, names: list[str], pieces: list[Piece]) -> dense.Block | None:
    variables, block = [problem.free[name].node for name in names], frozenset(names)
    squares = affine_squares(pieces, block)
    if squares is None:
        return None
    if not squares:
        raise _improper(names)
    if len(names) == 1 and (whole := dense.integrate_vector(variables[0], squares)):
        return whole
    if alike := matrix.integrate(variables, squares):
        return alike
    whitened = (
        affine_squares(map(_whitened, pieces), block) if any(s.covariance is not None for s, _ in squares) else squares
    )
    if whitened is None or dense.work(variables, whitened) > _MOST_WORK:
        return None
    if len(names) == 1 and (alone := dense.integrate_one(variables[0], whitened)):
        log_mass, law = alone
        precision = law.args[1] ** -2
        found = dense.Block(
            [ops.broadcast(log_mass, variables[0].shape)],
            [Conditional(variables[0], law)],
            {},
            [(precision, precision)],
        )
    else:
        integers = {name for name, free in problem.free.items() if free.domain.discrete}
        found = dense.integrate_block(variables, whitened, integers)
    if not all(problem.free[name].prior.proper for name in names) and _is_singular(found, problem):
        raise _improper(names)
    return found


def _whitened(piece: Piece) -> Piece:
    if piece.function.op != "mahalanobis":
        return piece
    deviation, covariance = piece.function.args
    if covariance.ndim > 2:
        return Piece(piece.coefficient, ops.exp(piece.function), piece.shape)  # no square, so there is no block
    residual = deviation @ ops.transpose(ops.inv(ops.cholesky(covariance)))
    return Piece(with_last_axes(piece.coefficient, 1), residual**2, piece.shape + covariance.shape[-1:])


def _is_singular(block: dense.Block, problem: Problem) -> bool:
    roots = [node for pair in block.information for node in pair]
    if any(map(has_symbols, roots)):
        return False
    values = Program(roots)(problem.probes((node for node in walk(roots) if node.op == "unknown"), 1))
    return any(np.any(~(left > _SINGULAR * whole)) for left, whole in zip(values[::2], values[1::2], strict=True))


def _improper(names: list[str]) -> ImproperError:
    return ImproperError(
        f"the posterior of {', '.join(names)} is improper: the prior is flat, and the data leave a direction open",
        fix="give each a proper prior, or drop a predictor that the others already determine",
    )
