"""A density from a distribution function that is dear to evaluate, and a little noisy."""

from collections.abc import Callable

import numpy as np
from scipy import special

from bayesc.engines.grid.tables import curve
from bayesc.expr import Array
from bayesc.marginals import Marginal
from bayesc.marginals.curve import interpolated, subdivided
from bayesc.marginals.transform import Monotone

_FIRST_LEVELS = 129
_MOST_LEVELS = 1200
_OUTWARD = np.cumsum(1.12 ** np.arange(32))  # in typical steps
_THINNEST = 1e-8  # tail that has levels


def density_of(
    cumulative: Callable[[Array], Array], values: Array, weights: Array, onto: Monotone, rounds: int, noise: float
) -> Marginal:
    """Levels begin among the weighted values, and are added wherever half of them cannot predict the rest."""
    onto = _stretched(onto, values, weights)
    levels = _first_levels(onto.inverse(values), weights)
    for left in reversed(range(rounds)):
        levels = np.unique(levels)
        x = onto.forward(levels)
        levels = levels[np.diff(x, prepend=-np.inf) > 1e-11 * np.abs(x) + 1e-300]  # or rounding would show
        shares = np.maximum.accumulate(cumulative(onto.forward(levels)))
        predicted = np.interp(levels[1:-1:2], subdivided(levels[::2], 16), _monotone(levels[::2], shares[::2], 16))
        allowed = noise * (1 + 200 * np.sqrt(np.minimum(shares, 1 - shares).clip(0)))
        bad = 1 + 2 * np.flatnonzero(np.abs(predicted - shares[1:-1:2]) > allowed[1:-1:2])
        unreached = np.array([shares[0], 1 - shares[-1]]) > 10 * noise
        if not left or not (len(bad) or unreached.any()) or len(levels) > _MOST_LEVELS:
            break
        further = levels[[0, -1], None] + np.outer([-1, 1], np.median(np.diff(levels)) * _OUTWARD)
        gaps = np.append(bad - 1, bad)
        between = levels[gaps, None] + np.diff(levels)[gaps, None] * [1 / 3, 2 / 3]
        levels = np.concatenate([levels, between.ravel(), further[unreached].ravel()])
    return curve(*_log_density(subdivided(levels, 8), _monotone(levels, shares, 8)), onto)


def _stretched(onto: Monotone, values: Array, weights: Array) -> Monotone:
    """With a sinh before it, so that even steps serve a heavy tail too."""
    low, centre, high = np.quantile(onto.inverse(values), [0.15, 0.5, 0.85], weights=weights, method="inverted_cdf")
    scale = 2 * (high - low)
    if not 0 < scale < np.inf:
        return onto
    return Monotone(
        lambda u: onto.forward(centre + scale * np.sinh(u)),
        lambda x: np.arcsinh((onto.inverse(x) - centre) / scale),
        lambda u: onto.log_slope(centre + scale * np.sinh(u)) + np.log(scale * np.cosh(u)),
    )


def _first_levels(values: Array, weights: Array) -> Array:
    """Spaced partly by the normal scores of the values, and partly by their ranks, which finds a mode's edges."""
    order = np.argsort(values)
    values, shares = values[order], (weights[order].cumsum() - weights[order] / 2) / weights.sum()
    kept = np.flatnonzero(np.isfinite(values) & (shares > _THINNEST) & (shares < 1 - _THINNEST))
    scores = special.ndtri(shares[kept])
    measure = (scores - scores[0]) / (np.ptp(scores) + 1e-300) + np.linspace(0, 0.5, len(kept))
    levels = np.interp(np.linspace(0, measure[-1], _FIRST_LEVELS), measure, values[kept])
    # Nodes may stand in rows of equal value, so each short gap is evened out with those beside it.
    furthest = np.quantile(np.diff(levels), 0.93) / 4
    for _ in range(30):
        levels[1:-1] += np.clip(np.diff(levels, 2) / 4, -furthest, furthest)
    return levels


def _monotone(levels: Array, shares: Array, times: int) -> Array:
    """At the subdivided levels: by local polynomials, but by a straight line across any step in which they turn."""
    curved = interpolated(levels, shares, times)
    turns = ~(np.diff(curved) > 0).reshape(-1, times).all(1)
    return np.where(np.append(np.repeat(turns, times), False), subdivided(shares, times), curved)


def _log_density(edges: Array, shares: Array) -> tuple[Array, Array]:
    """Places and log densities, between which straight lines give each cell its mass."""
    alive = np.flatnonzero(np.diff(shares) > 1e-13)
    edges, shares = (each[alive[0] : alive[-1] + 2] for each in (edges, shares))
    widths = np.diff(edges)
    logs = np.log(np.maximum(np.diff(shares), 1e-30) / widths)
    # The mass beyond the levels goes on at the last density; between unlike cells, a step keeps each one's mass.
    ends = edges[[0, -1]] + np.minimum([shares[0], 1 - shares[-1]] / np.exp(logs[[0, -1]]), np.ptp(edges)).clip(0) * [
        -1,
        1,
    ]
    steps = np.flatnonzero(np.abs(np.diff(logs)) > 0.5)
    margin = np.minimum(widths[steps], widths[steps + 1]) / 8
    places = np.concatenate([edges[:-1] + widths / 2, ends, edges[steps + 1] - margin, edges[steps + 1] + margin])
    places, order = np.unique(places, return_index=True)
    return places, np.concatenate([logs, logs[[0, -1]], logs[steps], logs[steps + 1]])[order]
