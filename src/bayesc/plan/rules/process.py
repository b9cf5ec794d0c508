"""Integrates out a Gaussian process under Gaussian outcomes, in covariance form, so that its kernel may be singular.

The rows at each point pool into one noisy sight of it. That sight is kept as columns, one for each other unknown in
which it is affine, so that those stay in sight of the Gaussian rule.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from bayesc.conjugacy.squares import Squares, affine_squares
from bayesc.expr import Node, affine, element_index, ops, substitute
from bayesc.families.nodes import is_infinite
from bayesc.plan.gaussian.dense import shared_scale
from bayesc.plan.part import GRID_DIMENSIONS, Conditional, Derivation, Factor
from bayesc.plan.problem import Problem
from bayesc.plan.rules.interface import Match, take_apart

if TYPE_CHECKING:
    from bayesc.expr.operations.process import Sight
    from bayesc.families.laws.gaussian_process import GaussianProcess

NAME = "GaussianProcess"
_MOST_COMPILED = 80  # points, up to which machine code beats LAPACK through Python
_LEAST_WEIGHT = 1e-100  # gives the root of a weight of 0 a gradient
_MOST_ENTRIES = 20_000_000  # of the rows' columns; the unknowns that would pass it are left to the sampler


def candidates(problem: Problem) -> list[list[str]]:
    """Of processes that meet in an outcome, the largest."""
    found: list[list[str]] = []
    taken: set[Factor] = set()
    frees = [free for free in problem.free.values() if free.prior.name == NAME]
    for free in sorted(frees, key=lambda free: -free.node.size):
        if taken.isdisjoint(factors := problem.holding([free.name])) and _squares(problem, free.name):
            found.append([free.name])
            taken.update(factors)
    return found


for_sampler = candidates


def _squares(problem: Problem, name: str) -> tuple[Squares, list[Factor]] | None:
    """Those of its outcomes, if each row reads one point of it; and what else their densities hold."""
    factors = [one for one in problem.holding([name]) if not (one.is_prior and one.sources == (name,))]
    if any(one.is_prior for one in factors):
        return None
    pieces, rest = take_apart(factors, frozenset([name]))
    squares = affine_squares(pieces, {name})
    if not squares or any(
        one.covariance is not None or form.matrices or len(form.slopes) != 1 for one, form in squares
    ):
        return None
    return squares, rest


def match(problem: Problem, names: list[str]) -> Match | None:
    from bayesc.families.laws.gaussian_process import GaussianProcess

    x, law = problem.free[names[0]].node, problem.free[names[0]].prior
    if not isinstance(law, GaussianProcess) or (found := _squares(problem, names[0])) is None:
        return None
    squares, rest = found
    scale, weights = shared_scale(squares, [], True)
    slopes = [slope for _, form in squares for slope in form.slopes.values()]
    places = [element_index(leaf, square.shape).ravel() for square, form in squares for leaf in form.slopes]
    residuals = [ops.broadcast(substitute(square.residual, {x: law.mean}), square.shape) for square, _ in squares]
    others = _affine_unknowns(problem, residuals, [scale, *weights, *slopes, *law.sight.arguments])

    def by_row(nodes: list[Node]) -> Node:
        shaped = (ops.broadcast(node, square.shape) for node, (square, _) in zip(nodes, squares, strict=True))
        return ops.concatenate([ops.reshape(node, (node.size, 1)) for node in shaped])

    weight, slope, place = by_row(weights), by_row(slopes), np.concatenate(places)[:, None]
    columns = ops.concatenate([_columns(residual, others) for residual in residuals])
    width = columns.shape[1]
    cells = place * width + np.arange(width)
    precisions = ops.segment_sum(weight * slope**2, place, x.shape)
    divisor = ops.reshape(ops.where(precisions > 0, precisions, 1), (x.size, 1))
    values = -ops.segment_sum(weight * slope * columns, cells, (x.size, width)) / divisor

    sight = law.sight._replace(scale=scale, weights=precisions)
    is_sampled = problem.dimension - x.size - (width - 1) > GRID_DIMENSIONS
    if is_sampled and x.size <= _MOST_COMPILED:
        log_masses = _written_out(sight, _combined(values, others))
    else:
        root, log_determinant = sight.fit(values)
        log_masses = [-0.5 * log_determinant, -0.5 * _combined(root, others) ** 2]
    if not (np.bincount(place.ravel()).max() == 1 and slope.settled and slope.value.all()):
        within = _combined(columns + slope * ops.take(values, cells), others)
        log_masses.append(-0.5 * scale * ops.reshape(weight, within.shape) * within**2)
    conditional, definitions = _posterior(x, law, scale, precisions, values, others)
    lines = ((f"{x.attr} is integrated out through the covariance of its points, with the noise added to it", None),)
    return Match(NAME, log_masses, [conditional], definitions, rest, Derivation(lines))


def _written_out(sight: Sight, seen: Node) -> list[Node]:
    """The log masses in operations that have machine code, which spares a sampler a call to Python at each step."""
    from bayesc.numerics.processes.dense import distances

    process, roots = sight.process, ops.sqrt(sight.weights + _LEAST_WEIGHT)
    arguments = [ops.take(one, process.groups[:, None]) if one.shape else one for one in sight.arguments]
    prior = process.kernel.covariance(ops, ops.as_node(distances(process.points)), arguments)
    outer = roots * ops.reshape(roots, (process.size, 1)) * np.equal.outer(process.groups, process.groups).astype(float)
    matrix = np.eye(process.size) + sight.scale * outer * prior
    return [-0.5 * ops.logdet(matrix), -0.5 * sight.scale * ops.mahalanobis(roots * seen, matrix)]


def _posterior(
    x: Node, law: GaussianProcess, scale: Node, precisions: Node, values: Node, others: list[Node]
) -> tuple[Conditional, dict[Node, Node]]:
    """New points join the process as points that are not seen."""
    from bayesc.families.laws.gaussian_process import ProcessValues

    prior, means = law.sight, {x: law.mean}
    if law.extension:
        name, mean, prior = law.extension
        means[ops.unknown(name, mean.shape)] = mean
        precisions = ops.concatenate([precisions, ops.broadcast(0, mean.shape)])
        values = ops.concatenate([values, ops.broadcast(0, (mean.size, values.shape[1]))])
    sight, noise = prior._replace(scale=scale, weights=precisions), ops.unknown(f"{x.attr}.noise", precisions.shape)
    smoothed = sight.mean(values)
    definitions, start = {}, 0
    for variable, mean in means.items():
        own = start + np.arange(variable.size)
        rows = ops.take(smoothed, ops.positions(smoothed.shape)[own])
        definitions[variable], start = mean + _combined(rows, others) + ops.take(noise, own), start + variable.size
    return Conditional(noise, ProcessValues(ops.broadcast(0, noise.shape), sight)), definitions


def _affine_unknowns(problem: Problem, residuals: list[Node], elsewhere: list[Node]) -> list[Node]:
    """Those that a Gaussian block could take next."""
    present = set().union(*(node.unknowns for node in residuals)).difference(*(node.unknowns for node in elsewhere))
    frees = [
        free
        for name, free in problem.free.items()
        if name in present and is_infinite(free.lower) and is_infinite(free.upper)
    ]
    rows, kept = sum(node.size for node in residuals), list[Node]()
    for x in sorted((free.node for free in frees), key=lambda x: x.size):
        names = {one.attr for one in (*kept, x)}
        fits = rows * sum(one.size for one in (*kept, x)) <= _MOST_ENTRIES
        if fits and all(affine(node, names) is not None for node in residuals):
            kept.append(x)
    return kept


def _columns(residual: Node, others: list[Node]) -> Node:
    """Its coefficients on the unknowns, and then its offset."""
    form = affine(residual, {x.attr for x in others})
    assert form is not None
    table = form.table(others, residual.shape)
    return ops.reshape(table, (residual.size, table.shape[-1]))


def _combined(columns: Node, others: list[Node]) -> Node:
    """The inverse of `_columns`."""
    terms = [ops.subscript(columns, (..., columns.shape[1] - 1))]
    for x, start in zip(others, ops.offsets(others), strict=False):
        own = ops.subscript(columns, (..., slice(start, start + x.size) if x.shape else start))
        terms.append(own @ ops.reshape(x, (x.size,)) if x.shape else own * x)
    return ops.add(*terms)
