"""Marginals from what a pass leaves behind: a lattice's sums, or an outermost line."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from bayesc.engines.grid import line_rule
from bayesc.engines.grid.lattice import Lattice
from bayesc.engines.grid.lines import Lines
from bayesc.expr import Array
from bayesc.marginals import Marginal
from bayesc.marginals.curve import Curve, refined
from bayesc.marginals.table import ProbabilityTable
from bayesc.marginals.transform import Monotone
from bayesc.numerics.grouping import runs_of

_CURVE_NODES = 8000
_LATTICE_CURVE_NODES = 800
_MOST_INTEGERS = 1 << 21


def curve(places: Array, logs: Array, onto: Monotone) -> Marginal:
    """From a log density that may be taken as linear between the places."""
    alive = (logs > -np.inf).nonzero()[0]
    used = slice(alive[0], alive[-1] + 1)
    return Curve(places[None, used], logs[None, used], onto).reshape(())


def of_lattice(grid: Lattice, axis: int) -> tuple[Array, Array]:
    alive = (grid.margins[axis] > 1e-14).nonzero()[0]
    used = slice(alive[0], alive[-1] + 1)
    places = grid.centre[axis] + grid.basis[axis, axis] * grid.axes[axis][used]
    logs = np.log(np.maximum(grid.margins[axis] / grid.widths[axis], 1e-40)[used])
    (places,), (logs,) = refined(places, logs, max(4, _LATTICE_CURVE_NODES // len(places)))
    return places, logs


def of_line(outer: Lines) -> tuple[Array, Array]:
    points = _in_order(outer)
    at, sample = outer.at[points], outer.sample
    places = np.linspace(at[:, 0], at[:, -1], max(4, _CURVE_NODES // len(at)), axis=1)
    logs = _between_nodes(outer, points, np.repeat(np.arange(len(at)), places.shape[1]), places.ravel())
    logs = logs.reshape(places.shape)
    # Far out, an inner integral is only as good as its share of the mass asks, which would not do for a density.
    sound = (sample.error < 0.01 * np.abs(sample.features).max(1, initial=1))[points]
    if (mixed := ~sound.all(1)).any():
        logs[mixed] = np.interp(places[mixed], at[sound], sample.log[points][sound], -np.inf, -np.inf)
    skipped = (outer.log_weights() == -np.inf) & (outer.at > at[0, 0]) & (outer.at < at[-1, -1])
    places, order = np.unique(np.append(places, outer.at[skipped]), return_index=True)
    return places, np.append(logs, sample.log[skipped])[order]


def integers_of(outer: Lines, exactly: Callable[[Array], Array] | None) -> tuple[Array, Array]:
    """Each integer and its mass. Past a number that can be listed, the thinnest panels are given in lumps.

    The log density is interpolated, unless `exactly` gives it.
    """
    points = _in_order(outer)
    at = outer.at[points]
    widths = at[:, -1] - at[:, 0]
    densest = np.argsort(-outer.panels.top[np.argsort(outer.at[outer.panels.points[:, 0]])])
    counts = np.minimum(widths, 512).astype(np.intp)
    listed = densest[widths[densest].cumsum() < _MOST_INTEGERS]
    counts[listed] = widths[listed]
    rows, places = runs_of(counts)
    strides = (widths / counts)[rows]
    values = at[rows, 0] + np.floor((places + 0.5) * strides)
    logs = (exactly(values) if exactly else _between_nodes(outer, points, rows, values)) + np.log(strides)
    last = np.append(at[1:, 0] > at[:-1, -1], True)  # an end that begins no other panel
    return np.append(values, at[last, -1]), special.softmax(np.append(logs, outer.sample.log[points[last, -1]]))


def of_integers(values: Array, masses: Array) -> Marginal:
    kept = (masses > 0) & ~np.isnan(values)
    return ProbabilityTable(values[kept], masses[kept])


def _in_order(outer: Lines) -> Array:
    return outer.panels.points[np.argsort(outer.at[outer.panels.points[:, 0]])]


def _between_nodes(outer: Lines, points: Array, rows: Array, where: Array) -> Array:
    """The log density at places in those panels, from the polynomial of itself or of the density: the smoother."""
    at, log = outer.at[points], outer.sample.log[points]
    top = log.max(1, keepdims=True, initial=-1e300)
    of_log, of_density = (line_rule.series(at, values, outer.integer) for values in (log - top, np.exp(log - top)))
    smooth = np.abs(of_log[:, -2:]).sum(1) < np.maximum(np.abs(of_density[:, -2:]).sum(1), 1e-2)
    places = 2 * (where - at[rows, 0]) / (at[rows, -1] - at[rows, 0]) - 1
    series = np.where(smooth[:, None], of_log, of_density).T
    pieces = [slice(start, start + 65536) for start in range(0, len(rows), 65536)]
    found = np.concatenate([chebyshev.chebval(places[k], series[:, rows[k]], tensor=False) for k in pieces])
    found = top[rows, 0] + np.where(smooth[rows], found, np.log(np.maximum(found, 0)))
    if outer.integer:
        short = np.flatnonzero((at[:, -1] - at[:, 0] <= line_rule.ORDER)[rows])
        found[short] = log[rows[short], (where[short] - at[rows[short], 0]).astype(np.intp)]
    return found
