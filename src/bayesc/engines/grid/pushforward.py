"""The distribution function of an expression: on each line, the mass between the places where it crosses a level."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.polynomial import chebyshev

from bayesc.engines.grid import line_rule
from bayesc.engines.grid.lines import Lines
from bayesc.engines.grid.nested import Locator, Nested, axes_in_order
from bayesc.engines.grid.posterior import Posterior
from bayesc.engines.grid.target import Function
from bayesc.expr import Array, Node
from bayesc.expr.solve import switches
from bayesc.numerics.grouping import runs_of

_CELLS = (128, 16, 6)  # to a panel, by the number of axes; in each, the expression is taken to be monotone
_TOLERANCES = (1e-10, 5e-7, 4e-6)
_TO_INTEGRAL = line_rule.RULE.to_series @ line_rule.RULE.to_integral  # from values to the series of their integral


def cumulative(posterior: Posterior, node: Node, what: str) -> Callable[[Array], Array]:
    """A function from ascending levels to the probabilities that a scalar is no higher. Each call is a whole pass."""
    target = posterior.target
    function = target.function(node)
    basis = _across_contours(posterior, function)
    tests = target.continuous(switches(node, poles=True))

    def at(levels: Array) -> Array:
        reader = partial(_shares_below, levels, function, _CELLS[target.size - 1])
        tolerance = _TOLERANCES[target.size - 1]
        target.begin()
        nested = Nested(
            target, posterior.layout, basis, reader=reader, width=len(levels), tests=tests, tolerance=tolerance
        )
        total = nested.whole()[1]
        posterior.check(total, what)
        return total.features[0]

    return at


def _across_contours(posterior: Posterior, function: Function) -> Array:
    """A basis whose last direction crosses the function's contours most squarely, on the posterior's own scale.

    The share of a line that is below a level then changes slowly from line to line.
    """
    basis = axes_in_order(posterior.target)
    moving = np.flatnonzero(~posterior.target.integer)
    if len(moving) > 1:
        root = posterior.layout.modes[0].root[:, moving]
        points = posterior.resampled(200)
        gradients = np.vstack(
            [function(points + step[:, None]) - function(points - step[:, None]) for step in root.T / 8]
        )
        gradients = np.nan_to_num(gradients / np.linalg.norm(gradients, axis=0))
        trials = np.random.default_rng(0).standard_normal((len(moving), 200))
        trials = np.column_stack([gradients.mean(1), trials])
        trials = np.nan_to_num(trials / np.linalg.norm(trials, axis=0))
        best = trials[:, [(1 / (np.abs(trials.T @ gradients) + 0.05)).sum(1).argmin()]]
        basis[:, -len(moving) :] = root @ np.linalg.eigh(best @ best.T)[1]
    return basis


def _shares_below(levels: Array, function: Function, cells: int, lines: Lines, locate: Locator) -> Array:
    """(lines, levels)."""
    points = lines.panels.points
    if not len(points):
        return np.zeros((lines.count, len(levels)))
    line, start, width = lines.line[points[:, 0]], lines.at[points[:, 0]], np.ptp(lines.at[points], axis=1)
    density = np.exp(lines.sample.log[points] - lines.totals().log[line, None])
    series = np.nan_to_num(density) @ _TO_INTEGRAL * width[:, None] / 2

    def value(panel: Array, place: Array) -> Array:
        return function(locate(line[panel], start[panel] + width[panel] * (place + 1) / 2))[0]

    edges = np.tile(np.linspace(-1, 1, cells + 1), (len(line), 1))
    values = value(np.repeat(np.arange(len(line)), cells + 1), edges.ravel()).reshape(edges.shape)
    panel, edge, shift = _turns(values)
    if len(panel):
        edges[panel, edge] += shift * 2 / cells
        values[panel, edge] = value(panel, edges[panel, edge])
    sums = chebyshev.chebval(edges, series.T[:, :, None], tensor=False)
    ranks = np.searchsorted(levels, values)
    lowest, highest = np.minimum(ranks[:, :-1], ranks[:, 1:]).ravel(), np.maximum(ranks[:, :-1], ranks[:, 1:]).ravel()
    slots, first = lines.count * (len(levels) + 1), np.repeat(line, cells) * (len(levels) + 1)
    shares = np.bincount(first + highest, np.diff(sums).ravel(), slots).reshape(lines.count, -1).cumsum(1)

    # Each level that passes through a cell gains the part of the cell that is below it.
    cut, passed = runs_of(highest - lowest)
    if not len(cut):
        return shares[:, :-1]
    level = lowest[cut] + passed
    panel, cell = np.divmod(cut, cells)
    ends = values[panel, cell], values[panel, cell + 1]
    place = _crossing(
        value, panel, levels[level], np.array([edges[panel, cell], edges[panel, cell + 1]]), np.array(ends)
    )
    reached = chebyshev.chebval(place, series.T[:, panel], tensor=False)
    part = np.where(ends[0] <= levels[level], reached - sums[panel, cell], sums[panel, cell + 1] - reached)
    return (shares + np.bincount(first[cut] + level, part, slots).reshape(shares.shape))[:, :-1]


def _turns(values: Array) -> tuple[Array, Array, Array]:
    """The rows and columns that are nearest to where the values turn, and how many columns away that is."""
    rises = np.diff(values)
    shifts = -(rises[:, 1:] + rises[:, :-1]) / (2 * np.diff(rises))
    columns = np.arange(shifts.shape[1])
    rows, columns = np.nonzero((shifts > -0.5 - (columns == 0) / 2) & (shifts < 0.5 + (columns == columns[-1]) / 2))
    return rows, columns + 1, shifts[rows, columns]


def _crossing(value: Callable[[Array, Array], Array], panel: Array, level: Array, ends: Array, values: Array) -> Array:
    """Each step fits a ratio of two straight lines, which serves beside a pole too, to the ends and a point between."""
    (left, right), (before, after) = ends, np.clip(np.nan_to_num(values, nan=np.inf) - level, -1e150, 1e150)
    found, unsolved, close = left.copy(), np.arange(len(left)), (right - left) / 50
    share = before / (before - after)
    for _ in range(6):
        share = np.clip(share, 0.01, 0.99)
        tried = left + share * (right - left)
        there = value(panel[unsolved], tried) - level[unsolved]
        near, far = share * before * (after - there), (1 - share) * after * (there - before)
        found[unsolved] = root = left + (right - left) * np.clip(np.nan_to_num(near / (near - far), nan=0.5), 0, 1)
        passed, going = (there > 0) != (before > 0), np.abs(root - tried) > close[unsolved]
        if not going.any():
            break
        bracket = np.where(passed, [left, tried, before, there], [tried, right, there, after])
        (left, right, before, after), unsolved = bracket[:, going], unsolved[going]
        share = (root[going] - left) / (right - left)
    return found
