"""The mode and the highest-density region of any marginal with one axis."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from bayesc.expr import Array
from bayesc.marginals import peaks
from bayesc.marginals.intervals import Intervals
from bayesc.marginals.masses import Masses

if TYPE_CHECKING:
    from bayesc.marginals.marginal import Marginal

_WIDEST_TABLE = 2**14
_BLOCK = 2**21  # numbers in memory at once


def mode(marginal: Marginal) -> Array:
    """An atom outranks any density."""
    found = np.empty(marginal.size)
    if parts := marginal.split_atoms():
        return np.where(parts[0] > 0, parts[1].modes(), parts[2].modes())
    if not marginal.discrete:
        for members in _blocks(np.arange(marginal.size), 512):
            found[members] = peaks.mode(marginal.take(members))
        return found
    for members, table in _tables(marginal, 0.5):
        found[members] = table.modes() if table else np.round(peaks.mode(marginal.take(members).smoothed()))
    return found


def region(marginal: Marginal, level: Array, tails: Array | None) -> Intervals:
    if parts := marginal.split_atoms():
        return _with_atoms(*parts, level)
    if marginal.discrete:
        return Intervals.joined(
            (members, table.region(level[members]) if table else _wide_region(marginal, members, level[members]))
            for members, table in _tables(marginal, level.max())
        )
    if tails is None:
        tails = marginal.quantile_at(np.stack([1 - level, 1 + level]) / 2, False)
    pieces, rest = [], np.arange(marginal.size)
    if marginal.unimodal:
        ends, solved = peaks.one_interval(marginal, level, tails)
        pieces.append((rest, Intervals(rest, ends[0], ends[1]).only(solved)))
        if solved.all():
            return pieces[0][1]
        rest = rest[~solved]
    for members in _blocks(rest, 512):
        pieces.append((members, peaks.several_intervals(marginal.take(members), level[members], tails[:, members])))
    return Intervals.joined(pieces).merged()


def _with_atoms(mass: Array, atoms: Marginal, continuous: Marginal, level: Array) -> Intervals:
    """The atoms come first; the continuous part makes up what they leave."""

    pieces = []
    if len(some := np.flatnonzero(mass > 0)):
        values, masses = atoms.take(some).quadrature_rule()
        table = Masses.of(values.T, masses.T)
        values, chosen = table.values, table.likeliest((level / mass)[some])
        pieces.append((some, Intervals(np.nonzero(chosen)[0], values[chosen], values[chosen])))
    if len(some := np.flatnonzero(mass < level)):
        pieces.append((some, continuous.take(some).hdi_pieces(((level - mass) / (1 - mass))[some])))
    return Intervals.joined(pieces).merged()


def _tables(marginal: Marginal, level: float) -> Iterator[tuple[Array, Masses | None]]:
    """Groups of discrete elements, each with every value that its HDI could hold, unless those are too many."""

    if not marginal.integer:
        values, masses = marginal.quadrature_rule()
        yield np.arange(marginal.size), Masses.of(values.T, masses.T)
        return
    tail = np.array((1 - level) / (4 * _WIDEST_TABLE))
    first = marginal.spread(marginal.quantile_at(tail, False))
    rest, width = np.arange(marginal.size), 16
    while len(rest) and width <= _WIDEST_TABLE:
        # What lies beyond the table must be too little to outrank a value that the HDI needs.
        enough = marginal.take(rest).tail_at(first[rest] + width - 1, True) < (1 - level) / (4 * width)
        for members in _blocks(rest[enough], width):
            values = first[members] + np.arange(width)[:, None]
            yield members, Masses(values.T, np.exp(marginal.take(members).log_density_at(values)).T)
        rest, width = rest[~enough], width * 4
    for members in _blocks(rest, 512):
        yield members, None


def _wide_region(marginal: Marginal, members: Array, level: Array) -> Intervals:
    found = marginal.take(members).smoothed().hdi_pieces(level)
    lowest, highest = (marginal.pick(end, members[found.owner]) for end in marginal.ends())
    lower, upper = np.floor(found.lower + 0.5), np.ceil(found.upper - 0.5)
    return Intervals(found.owner, np.maximum(lower, lowest), np.minimum(upper, highest))


def _blocks(members: Array, width: int) -> Iterator[Array]:
    step = max(1, _BLOCK // width)
    return (members[start : start + step] for start in range(0, len(members), step))
