"""Multisection search for the places at which a piecewise constant function changes its value."""

from collections.abc import Callable

import numpy as np

from bayesc.expr import Array

_POINTS_PER_ROUND = 4096


def crossings(
    piece: Callable[[Array, Array], Array], line: Array, at: Array, precision: float, most: int = 200_000
) -> tuple[Array, Array]:
    """Lines, and pairs of close places between which `piece(line, at)` changes. It looks along each row of `at`."""
    found_lines, found = [line[:0]], [at[:0, :2]]
    while len(line):
        pieces = piece(np.repeat(line, at.shape[1]), at.ravel()).reshape(at.shape)
        rows, columns = (each[:most] for each in np.nonzero(pieces[:, 1:] != pieces[:, :-1]))
        line, lower, upper = line[rows], at[rows, columns], at[rows, columns + 1]
        close = upper - lower <= np.maximum(precision, 1e-15 * np.abs(upper))
        found_lines.append(line[close])
        found.append(np.stack([lower[close], upper[close]], axis=1))
        line, lower, upper = line[~close], lower[~close], upper[~close]
        at = np.linspace(lower, upper, min(max(_POINTS_PER_ROUND // (len(line) + 1), 5), 129), axis=1)
    return np.concatenate(found_lines), np.concatenate(found)
