"""Marginals from what a pass leaves behind: a lattice's sums, an outermost line, or a distribution function."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from bayesc.engines.grid import panels
from bayesc.engines.grid.lines import Lines
from bayesc.expr import Array, numeric
from bayesc.marginals import Marginal
from bayesc.marginals.curve import Curve, interpolated, subdivided
from bayesc.marginals.table import Table
from bayesc.marginals.transform import IDENTITY, Monotone

_CURVE_NODES = 4000
_MOST_INTEGERS = 1 << 21
_SCORES = np.linspace(-5.6, 5.6, 113)  # of the first levels at which a distribution function is found


def link(lower: float, upper: float) -> Monotone:
    """The map from the real line onto an interval: the one that `unconstrain` uses."""
    if lower == -np.inf and upper == np.inf:
        return IDENTITY
    if upper == np.inf:
        return Monotone(lambda z: lower + np.exp(z), lambda x: np.log(x - lower), np.asarray)
    if lower == -np.inf:
        return Monotone(lambda z: upper - np.exp(-z), lambda x: -np.log(upper - x), np.negative)
    return Monotone(
        lambda z: lower + (upper - lower) * special.expit(z),
        lambda x: np.log(x - lower) - np.log(upper - x),
        lambda z: np.log(upper - lower) + z - 2 * numeric.softplus(z),
    )


def of_line(outer: Lines, onto: Monotone) -> Marginal:
    points = _in_order(outer)
    at = outer.at[points]
    places = np.linspace(-1, 1, max(4, _CURVE_NODES // len(at)))
    rows = np.repeat(np.arange(len(at)), len(places))
    nodes = (at[:, :1] + (at[:, -1:] - at[:, :1]) * (places + 1) / 2).clip(at[:, :1], at[:, -1:])
    logs = _between_nodes(outer, points, rows, nodes.ravel()).reshape(nodes.shape)
    # What lies between panels that do not touch has no mass.
    apart = np.flatnonzero(at[1:, 0] > at[:-1, -1])
    edges = np.append(np.nextafter(at[apart, -1], np.inf), np.nextafter(at[apart + 1, 0], -np.inf))
    nodes, order = np.unique(np.append(nodes[:, :-1], [*at[apart, -1], at[-1, -1], *edges]), return_index=True)
    logs = np.append(logs[:, :-1], [*logs[apart, -1], logs[-1, -1], *np.full(len(edges), -np.inf)])[order]
    alive = np.flatnonzero(logs > -np.inf)
    used = slice(alive[0], alive[-1] + 1)
    return Curve(nodes[None, used], logs[None, used], onto).reshape(())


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
    rows = np.repeat(np.arange(len(at)), counts)
    strides = (widths / counts)[rows]
    values = at[rows, 0] + np.floor(
        (np.arange(len(rows)) - np.repeat(counts.cumsum() - counts, counts) + 0.5) * strides
    )
    logs = (exactly(values) if exactly else _between_nodes(outer, points, rows, values)) + np.log(strides)
    last = np.append(at[1:, 0] > at[:-1, -1], True)  # an end that begins no other panel
    return np.append(values, at[last, -1]), special.softmax(np.append(logs, outer.sample.log[points[last, -1]]))


def of_integers(values: Array, masses: Array) -> Marginal:
    kept = (masses > 0) & ~np.isnan(values)
    return Table(values[kept], masses[kept])


def _in_order(outer: Lines) -> Array:
    return outer.panels.points[np.argsort(outer.at[outer.panels.points[:, 0]])]


def _between_nodes(outer: Lines, points: Array, rows: Array, where: Array) -> Array:
    """The log density at places in those panels, from the polynomial of itself or of the density: the smoother."""
    at, log = outer.at[points], outer.sample.log[points]
    top = log.max(1, keepdims=True, initial=-1e300)
    of_log, of_density = (panels.series(at, values, outer.integer) for values in (log - top, np.exp(log - top)))
    smooth = np.abs(of_log[:, -2:]).sum(1) < np.maximum(np.abs(of_density[:, -2:]).sum(1), 1e-2)
    places = 2 * (where - at[rows, 0]) / (at[rows, -1] - at[rows, 0]) - 1
    series = np.where(smooth[:, None], of_log, of_density).T
    pieces = [slice(start, start + 65536) for start in range(0, len(rows), 65536)]
    found = np.concatenate([chebyshev.chebval(places[k], series[:, rows[k]], tensor=False) for k in pieces])
    found = top[rows, 0] + np.where(smooth[rows], found, np.log(np.maximum(found, 0)))
    if outer.integer:
        short = np.flatnonzero((at[:, -1] - at[:, 0] <= panels.ORDER)[rows])
        found[short] = log[rows[short], (where[short] - at[rows[short], 0]).astype(np.intp)]
    return found


def of_cumulative(
    cumulative: Callable[[Array], Array], values: Array, weights: Array, onto: Monotone, rounds: int, noise: float
) -> Marginal:
    """Levels begin at the quantiles of weighted values, and are added where half of them cannot predict the rest."""
    order = np.argsort(values)
    values, weights = onto.inverse(values[order]), weights[order] / weights.sum()
    finite = np.isfinite(values)
    levels = np.interp(special.ndtr(_SCORES), (weights.cumsum() - weights / 2)[finite], values[finite])
    for left in reversed(range(rounds)):
        levels = levels[np.unique(onto.forward(levels), return_index=True)[1]]
        shares = np.maximum.accumulate(cumulative(onto.forward(levels)))
        predicted = _monotone(levels[::2], shares[::2], 16)
        misses = np.abs(np.interp(levels[1:-1:2], subdivided(levels[::2], 16), predicted) - shares[1:-1:2])
        bad = 1 + 2 * np.flatnonzero(misses > noise * (1 + 200 * np.minimum(shares, 1 - shares)[1:-1:2] ** 0.5))
        if not left or not len(bad) or len(levels) > 1500:
            break
        gaps = np.append(bad - 1, bad)
        levels = np.append(levels, levels[gaps, None] + np.diff(levels)[gaps, None] * [1 / 3, 2 / 3])
    fine = subdivided(levels, 8)
    masses = np.diff(_monotone(levels, shares, 8))
    logs = np.log(np.maximum(masses, 1e-300) / np.diff(fine))
    alive = np.flatnonzero(masses > 1e-13)
    start, stop = alive[0], alive[-1] + 1
    nodes = np.concatenate([fine[start : start + 1], (fine[start:stop] + fine[start + 1 : stop + 1]) / 2, [fine[stop]]])
    nodes, order = np.unique(nodes, return_index=True)
    return Curve(nodes[None], np.pad(logs[start:stop], 1, mode="edge")[None, order], onto).reshape(())


def _monotone(levels: Array, shares: Array, times: int) -> Array:
    """At the subdivided levels: by local polynomials, but by a straight line across any step in which they turn."""
    curved = interpolated(levels, shares, times)
    turns = ~(np.diff(curved) > 0).reshape(-1, times).all(1)
    return np.where(np.append(np.repeat(turns, times), False), subdivided(shares, times), curved)
