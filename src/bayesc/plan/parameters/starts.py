"""Dispersed points on the unconstrained scale, at which to begin a search or a chain."""

import numpy as np

from bayesc.errors import SpecError
from bayesc.expr import Array, Node, evaluate, walk
from bayesc.plan.parameters.unconstrain import Change, Unconstrained, bound_at

_VALUES_PER_CONSTANT = 8


def starting_points(scale: Unconstrained, count: int, rng: np.random.Generator) -> Array:
    """An array of (scale.size, count). The density may be 0 at any of them.

    In turn they come from the prior, from around the origin, from the prior again, and from the sizes of the data and
    other constants. Where one source has nothing to give, another stands in.
    """
    constants = _constants(scale.log_density)
    source = np.arange(count) % 4
    values: dict[str, Array] = {}  # of the unknowns so far, on both scales
    columns = []
    with np.errstate(all="ignore"):
        for change in scale.changes:
            free, unknown = change.free, change.unknown
            lower, upper = (bound_at(bound, values, free.node.ndim) for bound in (change.lower, change.upper))
            points = _around_origin(change, lower, upper, count, rng)
            along_batch = source.reshape(-1, *(1,) * unknown.ndim)
            if not free.domain.structure:
                guessed = change.invert(_like(constants, change, lower, upper, count, rng), lower, upper)
                points = np.where((along_batch != 1) & np.isfinite(guessed), guessed, points)
            if (drawn := _from_prior(change, values, count, rng)) is not None:
                drawn = change.invert(drawn, lower, upper)
                points = np.where((along_batch % 2 == 0) & np.isfinite(drawn), drawn, points)
            if free.domain.discrete:
                points = np.clip(np.round(points), np.ceil(lower), np.floor(upper))
            columns.append(points.reshape(count, -1).T)
            if change is not scale.changes[-1]:
                values[unknown.attr] = columns[-1].reshape(*unknown.shape, count)
                if any(later.free.prior.unknowns for later in scale.changes):
                    values[free.name] = evaluate(change.value, values)
    return np.concatenate(columns)


def _constants(density: Node) -> Array:
    """A sample of the numbers in a density."""
    found = [1.0]
    for node in walk([density], lambda node: not node.settled):
        if node.op == "number":
            found.append(node.attr)
        elif node.settled:
            found += node.value.flat[:: node.size // _VALUES_PER_CONSTANT + 1].tolist()
    return np.array([value for value in set(found) if 0 < abs(value) < np.inf])


def _around_origin(change: Change, lower: Array, upper: Array, count: int, rng: np.random.Generator) -> Array:
    shares = rng.random((count, *change.unknown.shape))
    if not change.free.domain.discrete:
        return 4 * shares - 2
    near = np.clip(0, lower, upper) + 20 * shares - 10
    return np.where(np.isfinite(upper - lower), lower - 0.5 + shares * (upper - lower + 1), near)


def _like(constants: Array, change: Change, lower: Array, upper: Array, count: int, rng: np.random.Generator) -> Array:
    """The constants with either sign, some as they are and some within a few orders of magnitude."""
    pick, spread, sign = rng.random((3, count, *change.free.node.shape))
    exponents = np.where(spread < 0.3, 0, 20 * (spread - 0.65))
    sizes = constants[(pick * len(constants)).astype(int)] * np.exp(exponents)
    guesses = np.where(sign < 0.5, -sizes, sizes)
    return np.where((guesses < lower) | (guesses > upper), -guesses, guesses)


def _from_prior(change: Change, values: dict[str, Array], count: int, rng: np.random.Generator) -> Array | None:
    prior = change.free.prior
    if not prior.proper or not prior.unknowns <= values.keys():
        return None
    try:
        drawn = prior.draw(values, change.free.node.shape, count, rng)
    except (SpecError, ValueError):  # a derived law has only a density; or a wild argument has underflowed to 0
        return None
    return drawn.transpose(-1, *range(drawn.ndim - 1))
