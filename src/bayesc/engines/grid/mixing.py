"""As few nodes as will do for a mixture: one whose components stand too far apart would have a spike at each."""

import math
from collections.abc import Callable
from functools import lru_cache, reduce
from typing import TypeAlias

import numpy as np
from scipy import special

from bayesc.engines.grid.lattice import Lattice, respaced
from bayesc.engines.grid.nested import Nested, axes_in_order
from bayesc.engines.grid.posterior import Posterior
from bayesc.engines.grid.target import NotConverged, Target
from bayesc.expr import Array
from bayesc.marginals import Marginal

Components: TypeAlias = Callable[[Array], Marginal]  # at points, which become the last axis
Found: TypeAlias = tuple[Marginal, Array, Array]  # the components, their weights, and those points

_STRIDES = (8, 5, 4, 3, 2)
_WAVES = np.exp(2j * np.pi * np.arange(math.lcm(*_STRIDES))[:, None] / _STRIDES)  # over their common period
_MOMENT_TOLERANCE = 1e-4
_RIPPLE_TOLERANCE = 1e-4  # of a mixture's density
_SHORTER = 0.6
_LIGHTEST = 1e-9
_MOST_NODES = 40_000
_MOST_LISTED = 3000
_SPIKE = 1e-3  # of the mixture's width: one axis would take a thousand nodes, and there are others
_JUDGED = 50  # elements, those whose components move or widen the most, that speak for all
_WATCHED = 4  # elements, the narrowest, whose components steer an adaptive rule


def mixture(posterior: Posterior, components: Components) -> Found | None:
    """None if that would take too many."""
    if posterior.lattice:
        if found := _on_lattices(posterior.target, posterior.lattice, components):
            return found
    elif posterior.target.integer.all() and not posterior.strided and len(posterior.weights) <= _MOST_LISTED:
        return components(posterior.points), posterior.weights, posterior.points
    return _adapted(posterior, components)


@lru_cache(maxsize=1)
def _strides(grid: Lattice, logarithmic: tuple[bool, ...]) -> tuple[int, ...]:
    """The longest along each axis that keep two moments: of its exponential, if that is nearer the unknown."""
    found = []
    for axis, (w, margin) in enumerate(zip(grid.axes, grid.margins, strict=True)):
        x = w
        if logarithmic[axis] and (sd := grid.basis[axis, axis]) < 0.5:
            x = np.expm1(sd * w) / sd
        squared = x * x
        moments = np.array([margin, margin * x, margin * squared / max(margin @ squared, 1)])
        # Taking every k-th node adds the Fourier coefficient of period k, at some phase.
        errors = 2 * np.abs(moments @ _WAVES.take(np.arange(len(w)), 0, mode="wrap"))
        worst = errors.max(0).tolist()
        found.append(next((k for k, error in zip(_STRIDES, worst, strict=True) if error < _MOMENT_TOLERANCE), 1))
    exact = sum(margin @ w**2 for w, margin in zip(grid.axes, grid.margins, strict=True))
    # What each axis allows alone may be too coarse along a diagonal.
    while max(found) > 1:
        share = grid.weights.reshape(grid.shape)[tuple(slice(None, None, k) for k in found)] * math.prod(found)
        squares = reduce(np.add.outer, [w[::k] ** 2 for w, k in zip(grid.axes, found, strict=True)])
        if abs(share.sum() - 1) + abs(np.vdot(share, squares) / exact - 1) < _MOMENT_TOLERANCE:
            break
        found[found.index(max(found))] -= 1
    return tuple(found)


def _on_lattices(target: Target, grid: Lattice, components: Components) -> Found | None:
    """On some of the lattice's nodes, or else with shorter steps along just the axes that need them."""
    strides = _strides(grid, tuple(target.logarithmic))
    found, ripples = _on_lattice(grid, strides, components)
    factors, previous = np.array(strides, float), np.inf
    target.begin()
    while not ripples.sum(1).max() < _RIPPLE_TOLERANCE:
        worst = ripples.max(0)
        factors = np.where(worst < _RIPPLE_TOLERANCE / len(worst), factors, np.minimum(factors * _SHORTER, 1))
        hopeless = previous < min(2 * worst.max(), 0.05)  # as in the neck of a funnel
        if hopeless or not (finer := respaced(target, grid, factors)):
            return None
        (found, ripples), previous = _on_lattice(finer, (1,) * len(strides), components), worst.max()
    return found


def _on_lattice(grid: Lattice, strides: tuple[int, ...], components: Components) -> tuple[Found, Array]:
    """With the mixture's error for each element and axis."""
    nodes = np.arange(len(grid.weights)).reshape(grid.shape)[tuple(slice(None, None, k) for k in strides)]
    kept = grid.weights[nodes] > _LIGHTEST / math.prod(strides) / math.sqrt(nodes.size)
    chosen = nodes[kept]
    weights = grid.weights[chosen]
    weights /= weights.sum()
    parts = components(points := grid.points.take(chosen, 1))
    places, spreads = _places_and_spreads(parts)
    if len(places) > 2 * _JUDGED:
        scores = (places - places @ weights[:, None]) / spreads
        swings = np.square(scores, out=scores) @ weights, spreads.max(1) / spreads.min(1)
        judged = np.concatenate([np.argsort(swing)[-_JUDGED:] for swing in swings])
        places, spreads = places[judged], spreads[judged]
    position, ripples = kept.cumsum().reshape(kept.shape) - 1, np.empty((len(places), kept.ndim))
    for axis in range(kept.ndim):
        row, present = position.swapaxes(0, axis), kept.swapaxes(0, axis)
        both = present[:-1] & present[1:]
        one, other = row[:-1][both], row[1:][both]
        # The trapezoid rule's error, for a bell that shifts or that widens by so much from node to node.
        before, after = spreads.take(one, 1), spreads.take(other, 1)
        shifts = np.square(places.take(one, 1) - places.take(other, 1)) / (before * after)
        growths = 4 * np.abs(np.log(before / after))
        errors = np.exp(-2 * np.pi**2 / np.fmax(np.fmax(shifts, growths), 0.5))
        ripples[:, axis] = errors @ np.minimum(weights[one], weights[other])
    return (parts, weights, points), ripples


def _adapted(posterior: Posterior, components: Components) -> Found | None:
    """Nodes that get the mixture's characteristic function right, taking each component for a Gaussian."""
    target = posterior.target
    points = posterior.resampled(200, 0.5)
    places, spreads = _places_and_spreads(components(points))
    widest = np.hypot(np.nanstd(places, axis=1), np.nanmedian(spreads, axis=1))
    narrowest = np.fmax(np.nanquantile(spreads, 0.02, axis=1), 1e-6 * widest)
    watched = np.argsort(-np.nan_to_num(widest / narrowest))[:_WATCHED]
    spikes = places[watched[0], spreads[watched[0]] < _SPIKE * widest[watched[0]]]
    if target.size > 1 and len(spikes) > len(points.T) / 20 and np.std(spikes) > 0.1 * widest[watched[0]]:
        return None  # spikes all over its range would each need a node
    # With the axis that narrows the components outermost, only the lines on which they are narrow need be fine.
    ties = np.nan_to_num(np.corrcoef(np.log(spreads[watched[0]]), points)[0, 1:])
    first = None if target.integer.any() else int(np.abs(ties).argmax())
    count = 2 + int(np.log(np.nan_to_num(widest / narrowest, nan=1).max()) / np.log(2.5))
    frequencies = 1 / widest[watched, None, None] * 2.5 ** np.arange(count)[:, None]
    centres = np.nanmedian(places[watched], axis=1)[:, None, None]
    chunk = max(1, (1 << 20) // len(places))

    def waves(points: Array) -> Array:
        blocks = (_places_and_spreads(components(points[:, k : k + chunk])) for k in range(0, points.shape[1], chunk))
        at, spread = np.concatenate([np.array(block)[:, watched, None] for block in blocks], axis=-1)
        phases, sizes = frequencies * (at - centres), np.exp(-0.5 * (frequencies * spread) ** 2)
        return np.array([sizes * np.cos(phases), sizes * np.sin(phases)]).reshape(-1, points.shape[1])

    few = {axis: values for axis, values in posterior.layout.listed.items() if len(values) <= _MOST_LISTED}
    target.begin(most_points=10 * _MOST_NODES)
    nested = Nested(
        target,
        posterior.layout._replace(listed=few),
        axes_in_order(target, first),
        features=waves,
        width=2 * count * len(watched),
        tolerance=(3e-6, 2e-5, 5e-5)[target.size - 1],
        keep_nodes=True,
    )
    try:
        _, total, nodes = nested.whole()
    except NotConverged:
        return None
    if not nodes or total.error[0] > 1e-3 or abs(total.log[0] - posterior.log_mass) > 1e-4:
        return None
    weights = special.softmax(nodes.log_weights)
    kept = weights > _LIGHTEST
    weights, points = weights[kept] / weights[kept].sum(), nodes.points[:, kept]
    return (components(points), weights, points) if len(weights) < 4 * _MOST_NODES else None


def _places_and_spreads(parts: Marginal) -> tuple[Array, Array]:
    """(elements, nodes) each."""
    places, spreads = parts.mean_and_sd()
    if not np.isfinite(spreads).all():
        low, high = parts.quantile(0.25), parts.isf(0.25)
        places, spreads = (low + high) / 2, (high - low) / 1.35
    spreads = np.maximum(spreads, 1) if parts.discrete else spreads
    return places.reshape(-1, parts.shape[-1]), spreads.reshape(-1, parts.shape[-1])
