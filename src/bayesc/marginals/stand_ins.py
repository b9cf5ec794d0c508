"""Summaries of many elements from cheaper marginals that stand in for them, such as tables of counts."""

from collections.abc import Iterator

import numpy as np

from bayesc.expr import Array
from bayesc.marginals.intervals import Intervals
from bayesc.marginals.marginal import Marginal
from bayesc.marginals.table import ProbabilityTable

ROWS = 512  # elements at once
_WIDEST_TABLE = 2048


def tabulated(counts: Marginal) -> Iterator[tuple[Array, Marginal]]:
    """Groups of counts, each with a table that is right to full precision. Elements of like spread go together."""
    order = counts.mean_and_sd()[1].argsort()
    for members in np.array_split(order, -(-counts.size // ROWS)):
        for good, table in within(counts.take(members), (9, 25), 1e-10):
            yield members[good], table
            members = members[~good]
        if len(members):
            yield members, counts.take(members)


def positions(
    marginal: Marginal, groups: Iterator[tuple[Array, Marginal]], level: float
) -> tuple[Array, Array, Intervals]:
    """`Marginal.positions`, from stand-ins."""
    points, mode, pieces = np.empty((3, marginal.size)), np.empty(marginal.size), []
    for members, stand_in in groups:
        kind = Marginal if type(stand_in) is type(marginal) else type(stand_in)  # one of its own kind has no stand-in
        points[:, members], mode[members], found = kind.positions(stand_in, level)
        pieces.append((members, found))
    in_order = len(pieces) == 1 and (members[1:] > members[:-1]).all()
    return points, mode, found if in_order else Intervals.joined(pieces)


def within(counts: Marginal, reach: tuple[int, int], tolerance: float) -> Iterator[tuple[Array, Marginal]]:
    """Which elements lie within so many sds below and above their means, and the table of those."""
    (mean, sd), (lowest, highest) = counts.mean_and_sd(), counts.ends()
    first = np.maximum(np.floor(mean - reach[0] * sd), lowest)
    width = (np.minimum(mean + reach[1] * sd + 4, highest) - first).max() + 1
    if width <= _WIDEST_TABLE:
        values = first + np.arange(width)[:, None]
        masses = np.exp(counts.log_density_at(values))
        if (good := masses.sum(axis=0) > 1 - tolerance).any():
            yield good, ProbabilityTable(values.T[good], masses.T[good])
