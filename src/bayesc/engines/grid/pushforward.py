"""The distribution function of an expression: on each line, the mass between the places where it crosses a level."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.polynomial import chebyshev

from bayesc.engines.grid import line_rule
from bayesc.engines.grid.lattice import Lattice, ripples_of
from bayesc.engines.grid.lines import Lines
from bayesc.engines.grid.nested import Locator, Nested, axes_in_order
from bayesc.engines.grid.posterior import Posterior
from bayesc.engines.grid.target import Function
from bayesc.expr import Array, Node
from bayesc.expr.solve import switches
from bayesc.marginals.curve import Curve, refined
from bayesc.numerics.grouping import runs_of

Share = Callable[[Array, Array, Array], Array]  # of rows, cells and levels: the cell's mass before it meets the level

_LATTICE_CELLS = 4  # to a step
_LIGHTEST = 1e-11  # a line's mass
_MOST_AGAINST = 1e-5  # the mass on which the function may go the other way, as it does beyond a far pole
_CHECKED = np.array([1e-3, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97, 0.99, 0.999])
_RIPPLE = 1e-3  # of a probability, between the lattices of every other line. The error is about its square
_CELLS = (128, 16, 6)  # to a panel, by the number of axes; in each, the expression is taken to be monotone
_TOLERANCES = (1e-10, 5e-7, 4e-6)
_TO_INTEGRAL = line_rule.RULE.to_series @ line_rule.RULE.to_integral  # from values to the series of their integral


def cumulative(posterior: Posterior, node: Node, what: str) -> Callable[[Array], Array]:
    """A function from ascending levels to the probabilities that a scalar is no higher. A call may be a whole pass."""
    target, grid = posterior.target, posterior.lattice
    function = target.function(node)
    if grid and target.size > 1 and not grid.rough and not switches(node) and (found := _on_lattice(grid, function)):
        return found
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


def _on_lattice(grid: Lattice, function: Function) -> Callable[[Array], Array] | None:
    """Along the lattice's own lines, on the axis that moves the function most. None unless it only rises or falls."""
    at_nodes = function(grid.points)[0]
    scores, weights = at_nodes.argsort().argsort().reshape(grid.shape), grid.weights.reshape(grid.shape)
    axis = int(np.argmax([abs(np.vdot(np.gradient(scores, axis=k), weights)) for k in range(len(grid.shape))]))

    def in_lines(values: Array) -> Array:
        return np.moveaxis(values.reshape(grid.shape), axis, -1).reshape(-1, grid.shape[axis])

    totals = in_lines(grid.weights).sum(1)
    kept = np.flatnonzero(totals > _LIGHTEST)
    places, logs = refined(grid.axes[axis], np.maximum(in_lines(grid.log)[kept], grid.log.max() - 600), _LATTICE_CELLS)
    curves = Curve(places.repeat(len(kept), 0), logs)
    masses = curves.quadrature_rule()[1].T * totals[kept, None]
    starts = grid.points[:, in_lines(np.arange(len(at_nodes)))[kept, 0], None]
    points = starts + grid.basis[:, axis, None, None] * (places - places[0, 0])
    values = function(points.reshape(len(points), -1)).reshape(logs.shape)
    steps = np.diff(values)
    if min(masses[~(steps > 0)].sum(), masses[~(steps < 0)].sum()) > _MOST_AGAINST:
        return None
    # Within a cell the CDF is Hermite's cubic, from the density of the function's value at the two edges.
    densities = np.exp(curves.log_density_at(places.T)).T * totals[kept, None] / np.gradient(values, places[0], axis=1)
    excess = np.nan_to_num(np.array([densities[:, :-1], densities[:, 1:]]) * (steps / masses) - 1).clip(-1, 2)

    def by_line(levels: Array) -> Array:
        def share(line: Array, cell: Array, level: Array) -> Array:
            along = np.nan_to_num((level - values[line, cell]) / steps[line, cell])
            first, last = excess[:, line, cell]
            return masses[line, cell] * along * (1 + (1 - along) * (first - along * (first + last)))

        return _summed_below(levels, values, masses, np.arange(len(kept)), len(kept), share)

    levels = np.quantile(np.nan_to_num(at_nodes), _CHECKED, weights=grid.weights, method="inverted_cdf")
    below = np.zeros((len(totals), len(levels)))
    below[kept] = by_line(levels)
    ripples = ripples_of(below.T.reshape(-1, *np.delete(grid.shape, axis)))
    return (lambda levels: by_line(levels).sum(0) / masses.sum()) if ripples.max() < _RIPPLE else None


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

    def share(panel: Array, cell: Array, level: Array) -> Array:
        ends = np.array([cell, cell + 1])
        place = _crossing(value, panel, level, edges[panel, ends], values[panel, ends])
        return chebyshev.chebval(place, series.T[:, panel], tensor=False) - sums[panel, cell]

    return _summed_below(levels, values, np.diff(sums), line, lines.count, share)


def _summed_below(levels: Array, values: Array, masses: Array, line: Array, count: int, share: Share) -> Array:
    """(lines, levels). Each row of cells lies on a `line`, and has the function's `values` at their edges."""
    ranks, cells = np.searchsorted(levels, values), masses.shape[1]
    lowest, highest = np.minimum(ranks[:, :-1], ranks[:, 1:]).ravel(), np.maximum(ranks[:, :-1], ranks[:, 1:]).ravel()
    slots, first = count * (len(levels) + 1), np.repeat(line, cells) * (len(levels) + 1)
    found = np.bincount(first + highest, masses.ravel(), slots).reshape(count, -1).cumsum(1)

    # Each level that passes through a cell gains the part of the cell that is below it.
    cut, passed = runs_of(highest - lowest)
    if len(cut):
        level, (row, cell) = lowest[cut] + passed, np.divmod(cut, cells)
        before = share(row, cell, levels[level])
        part = np.where(values[row, cell] <= levels[level], before, masses[row, cell] - before)
        found += np.bincount(first[cut] + level, part, slots).reshape(found.shape)
    return found[:, :-1]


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
