"""Expectations by summation: over the values of a count, or over the cells in which an integrand is constant."""

import numpy as np

from bayesc.expr import Array
from bayesc.marginals import Marginal
from bayesc.numerics.panels import Panels
from bayesc.numerics.tails import verdict
from bayesc.queries.integrate.batches import FAINTEST_END, NEGLIGIBLE, Batch, Integrand
from bayesc.queries.integrate.quadrature import NODES, RULE
from bayesc.queries.network import Intractable

_MOST_TERMS = 4_000_000


def add_up(batch: Batch, f: Integrand, floor: float) -> tuple[Array, Array]:
    """The mean of `f` over an integer variable. The range widens for as long as its last terms matter."""
    value, size = np.zeros((2, len(batch.kind)))
    lower, upper = batch.support()
    active = np.arange(len(batch.kind))
    for tail in (floor,) if floor else (1e-15, 1e-40, 1e-200):
        first, last = (ends[batch.kind[active]] for ends in (batch.kinds.quantile(tail), batch.kinds.isf(tail)))
        first, last = np.maximum(first - 1, lower[active]), np.minimum(last + 1, upper[active])  # an edge is in a tail
        if not (last - first).sum() < _MOST_TERMS:
            raise Intractable
        lengths = (last - first + 1).astype(np.intp)
        starts, owner = np.cumsum(lengths) - lengths, np.repeat(active, lengths)
        x = np.repeat(first - starts, lengths) + np.arange(len(owner))
        mass, values = batch.of(owner).atom(x), f(x, owner)
        terms = np.where(mass > 0, mass * values, 0)
        value[active], size[active] = np.add.reduceat(terms, starts), np.add.reduceat(np.abs(terms), starts)
        cut = first > lower[active], last < upper[active]
        low_edge, high_edge = np.where(cut, terms[[starts, starts + lengths - 1]], 0)
        edge = low_edge + high_edge
        growing = np.abs(edge) > 1e-12 * size[active]
        again = growing | ((size[active] == 0) & (cut[0] | cut[1]))
        active = active[again]
        if floor or not len(active):
            return value, 1e-12 * size + 2 * floor
    distance = np.maximum(lengths[:, None] // [4, 2, 1], 1)
    is_low = np.abs(low_edge) > np.abs(high_edge)
    at = starts[:, None] + np.where(is_low[:, None], lengths[:, None] - distance, distance - 1)
    endless = verdict(np.log(distance), np.log(mass[at] * distance), np.log(np.abs(values[at]))).suspect
    value[active] += np.where(endless & (np.abs(edge) > FAINTEST_END), edge * np.inf, 0)[again]
    error = 1e-12 * size
    error[active] += np.abs(edge * lengths)[again]  # about what the terms that are left out add up to
    return value, error


def sum_cells(batch: Batch, f: Integrand, points: Array, within: tuple[Array, Array] | None) -> Array:
    """The mean of an `f` that is constant between the points. It is evaluated only `within` some bounds, if given."""
    integer = batch.kinds.discrete
    lower, upper = (end[:, None] + integer * half for end, half in zip(batch.support(), (-0.5, 0.5), strict=True))
    if integer:  # the integer nearest to a point has a cell to itself
        points = np.concatenate([np.round(points) - 0.5, np.round(points) + 0.5], axis=1)
    edges = np.sort(np.concatenate([lower, np.fmin(np.fmax(points, lower), upper), upper], axis=1), axis=1)
    owner, low, high = Panels.between(edges)
    left, right = low, high
    if within:
        left, right = (np.clip(end[owner], low, high) for end in within)
    inside = np.where(np.isinf(left), right - 1 - np.abs(right), left + 1 + np.abs(left))
    inside = np.nan_to_num(np.where(np.isinf(right - left), inside, left / 2 + right / 2))
    values = f(np.clip(np.round(inside), low + 0.5, high - 0.5) if integer else inside, owner)
    owner, low, high, values = (array[values != 0] for array in (owner, low, high, values))
    mass = np.ones(len(owner))
    first, last = low <= lower[owner, 0], high >= upper[owner, 0]
    single = integer & (high - low == 1)
    for chosen, find in (
        (single, lambda law, low, high: law.atom(low + 0.5)),
        (~single & first & ~last, lambda law, low, high: law.cdf(high)),
        (~single & last & ~first, lambda law, low, high: law.sf(low)),
        (~single & ~first & ~last, _between),
    ):
        if chosen.any():
            mass[chosen] = find(batch.of(owner[chosen]), low[chosen], high[chosen])
    undefined = np.isnan(values) & (mass < NEGLIGIBLE)
    return np.bincount(owner, np.where((mass == 0) | undefined, 0, mass * values), len(batch.kind))


def _between(law: Marginal, low: Array, high: Array) -> Array:
    """The mass of an interval, to full relative precision."""
    outer = np.array(law.cdf(high))
    mass = outer - law.cdf(low)
    if (right := mass < outer - 0.9).any():
        outer[right] = law[right].sf(low[right])
        mass[right] = outer[right] - law[right].sf(high[right])
    if not law.discrete and (thin := mass < 1e-4 * outer).any():
        width = (high - low)[thin]
        mean, error = RULE.mean(law[thin].density(low[thin] + width * NODES[:, None]).T)
        mass[thin] = np.where(error < 1e-12 * mean, width * mean, mass[thin])
    return np.maximum(mass, 0)
