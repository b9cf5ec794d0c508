"""Quantiles from a CDF, and quadrature from quantiles."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from bayesc.expr import Array
from bayesc.numerics import roots, rules
from bayesc.numerics.roots import least

if TYPE_CHECKING:
    from bayesc.marginals.marginal import Marginal

TIE = 1e-12  # a sum of probabilities that falls short of p by this share has reached it
_MOST_TERMS = 2**16

_CHANCES, _WEIGHTS = rules.tanh_sinh(96)  # out to tails of 1e-258
TAILS = _CHANCES[_CHANCES < 0.5]


def invert(marginal: Marginal, p: Array, upper: bool) -> Array:
    """Solves in the logarithm of whichever tail is the smaller."""
    shape = np.broadcast_shapes(p.shape, marginal.shape)
    owner = np.broadcast_to(np.arange(marginal.size).reshape(marginal.shape), shape).ravel()
    p = np.broadcast_to(p, shape).ravel()
    from_above, tail = (p > 0.5) != upper, np.minimum(p, 1 - p)
    lowest, highest = (marginal.pick(end, owner) for end in marginal.ends())
    found = np.where(tail >= 0, np.where(from_above, highest, lowest), np.nan)
    partly_discrete = marginal.split_atoms() is not None
    for side in (False, True):
        which = np.flatnonzero((from_above == side) & (tail > 0) & (lowest < highest))
        if len(which) and partly_discrete:
            found[which] = _on_atoms(marginal.take(owner[which]), tail[which], side)
            which = which[np.isnan(found[which])]
        if len(which):
            found[which] = _search(marginal, owner[which], tail[which], side, lowest[which], highest[which])
    return found.reshape(shape)


def _on_atoms(marginal: Marginal, tail: Array, upper: bool) -> Array:
    """The atom at which the CDF jumps over each probability, or nan if there is none."""
    parts = marginal.split_atoms()
    if parts is None:
        return np.full(len(tail), np.nan)
    atoms = parts[1].quadrature_rule()[0]
    mass, jump = marginal.tail_at(atoms, upper), marginal.atom_at(atoms)
    start = mass if upper else mass - jump
    hit = (jump > 0) & (start <= tail * (1 + TIE)) & (start + jump >= tail * (1 - TIE))
    return np.fmin.reduce(np.where(hit, atoms, np.nan), axis=0)


def _search(marginal: Marginal, owner: Array, tail: Array, upper: bool, lowest: Array, highest: Array) -> Array:
    start, scale = marginal.among(owner).rough_quantile(tail, upper)
    scale = np.where((scale > 0) & (scale < np.inf), scale, np.ones_like(tail))
    margin = np.minimum(scale, highest - lowest) / 8
    start = np.where(np.isfinite(start), start, 0.0)
    start = np.where(start <= lowest, lowest + margin, np.where(start >= highest, highest - margin, start))

    if marginal.discrete:

        def reached(x: Array, which: Array) -> Array:
            mass = marginal.among(owner[which]).tail_at(x, upper)
            return mass <= tail[which] * (1 + TIE) if upper else mass >= tail[which] * (1 - TIE)

        first = lowest if marginal.integer else np.nextafter(lowest, -np.inf)
        return least(reached, first, highest, start, scale, marginal.integer)

    def excess(x: Array, which: Array) -> tuple[Array, Array]:
        some = marginal.among(owner[which])
        log_mass = some.log_tail_at(x, upper)
        gap = log_mass - np.log(tail[which])
        return -gap if upper else gap, np.exp(some.log_density_at(x) - log_mass)

    return roots.root(excess, lowest, highest, start, 1 / scale)


def from_moments(marginal: Marginal, p: Array, upper: bool) -> tuple[Array, Array]:
    mean, sd = marginal.mean_and_sd()
    score = special.ndtri(p)
    return mean + (-score if upper else score) * np.where(np.isfinite(sd), sd, 0.0), sd


def from_quartiles(marginal: Marginal, p: Array, upper: bool) -> tuple[Array, Array]:
    """`Marginal.rough_quantile`, for a kind whose quantiles need no search."""
    low, high = (marginal.quantile_at(np.array(0.25), side) for side in (False, True))
    return marginal.quantile_at(p, upper), (high - low) / (2 * special.ndtri(0.75))


def in_front(values: Array, marginal: Marginal) -> Array:
    """A vector as a new first axis before the marginal's own."""
    return values.reshape(-1, *(1,) * len(marginal.shape))


def both_tails(marginal: Marginal, tails: Array) -> Array:
    """The lower quantiles at ascending probabilities up to a half, then the upper ones, all ascending."""
    p = in_front(tails, marginal)
    return np.concatenate([marginal.quantile_at(p, False), marginal.quantile_at(p[::-1], True)])


def ladder(marginal: Marginal) -> Array:
    return both_tails(marginal, special.ndtr(np.concatenate([[-7, -6, -5, -4], np.arange(-3.3, 0, 0.2)])))


def rule(marginal: Marginal) -> tuple[Array, Array]:
    """The tanh-sinh rule over probabilities, which singular ends and heavy tails do not trouble."""
    weights = in_front(_WEIGHTS, marginal)
    if not marginal.integer:
        values = both_tails(marginal, TAILS)
        return values, np.broadcast_to(weights, values.shape)

    # Integers are summed one by one, as far as is practical.
    first = marginal.quantile_at(np.array(1e-30), False)
    count = 64
    while (beyond := marginal.tail_at(first + count - 1, True)).max() > 1e-30 and count < _MOST_TERMS:
        count *= 4
    values = first + in_front(np.arange(count), marginal)
    masses = np.exp(marginal.log_density_at(values))
    if beyond.max() <= 1e-30:
        return values, masses
    rest = marginal.quantile_at(beyond * in_front(_CHANCES, marginal), True)
    return np.concatenate([values, rest]), np.concatenate([masses, beyond * weights])
