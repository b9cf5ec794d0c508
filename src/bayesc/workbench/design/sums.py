"""Averages over a few counts, by summation. The mass that has not stopped is carried from look to look."""

import math
from collections.abc import Sequence

import numpy as np

from bayesc.expr import Array
from bayesc.queries.network import Intractable
from bayesc.workbench.design.analysis import Analysis
from bayesc.workbench.design.averages import Averages, transition
from bayesc.workbench.design.lattice import Box, blocks_of
from bayesc.workbench.design.spread import Spread, spread_of
from bayesc.workbench.design.truth import Truth

MOST_COUNTS = 4
_MOST_CELLS = 1e8  # a few seconds
_MOST_CARRIED = 1.6e7  # cells, or entries of a transition, that are held between looks: 128 MB
_ANSWER_ERROR = 2e-7  # what `lattice` leaves of an interpolated answer
_ANY_ARGUMENT = 0.5  # it lies in the domain of every count's other arguments


def summed(looks: Sequence[Analysis], truths: Sequence[Sequence[Truth]]) -> list[Averages]:
    """One result for each truth, which is given at every look. Truths whose counts overlap share their answers."""
    nodes = [one.node for one in looks[0].study.statistics]
    spreads = [[spread_of(nodes, truth.network) for truth in at_looks] for at_looks in truths]
    boxes = [[_box_of(spread) for spread in at_looks] for at_looks in spreads]
    joint = [_around(at_look) for at_look in zip(*boxes, strict=True)]
    if _cells(joint[-1]) <= min(sum(_cells(own[-1]) for own in boxes), _MOST_CARRIED):
        return _summed(looks, spreads, joint)
    return [_summed(looks, [own], box)[0] for own, box in zip(spreads, boxes, strict=True)]


def _summed(looks: Sequence[Analysis], spreads: Sequence[Sequence[Spread]], boxes: Sequence[Box]) -> list[Averages]:
    longest = max(len(axis) for axis in boxes[-1])
    if _cells(boxes[-1]) > _MOST_CELLS or (len(looks) > 1 and max(_cells(boxes[-1]), longest**2) > _MOST_CARRIED):
        raise Intractable
    if longest * max(len(own[-1].weights) for own in spreads) > _MOST_CARRIED:
        raise Intractable
    sums, stopped, largest = 0.0, np.zeros((len(spreads), len(looks))), 0.0
    running: Array | None = None  # the chance that the study reaches this look, given its counts
    for k, (analysis, box) in enumerate(zip(looks, boxes, strict=True)):
        is_last = k == len(looks) - 1
        tables = [own[k].tables(list(map(np.asarray, box))) for own in spreads]
        going_on = np.empty(() if is_last else tuple(map(len, box)))
        for where, outputs in blocks_of(analysis, box):
            reach = np.ones(outputs.shape[1:]) if running is None else running[where]
            ends = reach if is_last else reach * outputs[-1]
            if not is_last:
                going_on[where] = reach - ends
            masses = [ends * _masses(own[k].weights, table, where) for own, table in zip(spreads, tables, strict=True)]
            flat = outputs.reshape(len(outputs), -1)
            sums = sums + np.array([_weighted(flat, mass.ravel()) for mass in masses])
            stopped[:, k] += [mass.sum() for mass in masses]
            largest = np.maximum(largest, np.abs(flat).max(axis=1))
        if not is_last:
            running = _carried(going_on, analysis, looks[k + 1], box, boxes[k + 1])
    is_decision = np.isin(np.arange(np.size(largest)), looks[-1].study.decisions)
    found = []
    for means, chances, own, at_last in zip(np.asarray(sums), stopped, spreads, tables, strict=True):
        step = max((table @ own[-1].weights).max() for table in at_last)
        errors = abs(1 - chances.sum()) * largest + _ANSWER_ERROR * ~is_decision * np.abs(means)
        found.append(Averages("exact", means / chances.sum(), errors, chances / chances.sum(), float(step)))
    return found


def _weighted(outputs: Array, mass: Array) -> Array:
    """An answer that is undefined counts only where it can occur."""
    if np.isfinite(total := outputs @ mass).all():
        return total
    return outputs[:, mass > 0] @ mass[mass > 0]


def _masses(weights: Array, tables: Sequence[Array], where: tuple[slice, ...]) -> Array:
    *leading, last = (table[part] for table, part in zip(tables, where, strict=True))
    product = weights
    for table in leading:
        product = product[..., None, :] * table
    return product @ last.T


def _carried(running: Array, earlier: Analysis, later: Analysis, before: Box, after: Box) -> Array:
    pairs = zip(earlier.study.statistics, later.study.statistics, before, after, strict=True)
    for one, other, old, new in pairs:
        if one.total:
            arguments = [_ANY_ARGUMENT] * len(one.total.arguments)
            step = transition(one, other, np.asarray(old, float), np.asarray(new, float), arguments)
        else:
            step = np.equal.outer(new, old).astype(float)
        running = np.tensordot(running, step, (0, 1))  # each axis in turn goes to the end
    return running


def _box_of(spread: Spread) -> Box:
    ends = [spread.ends(axis) for axis in range(len(spread.marginals))]
    if not all(high - low <= _MOST_CARRIED for low, high in ends):
        raise Intractable
    return tuple(range(int(low), int(high) + 1) for low, high in ends)


def _around(boxes: Sequence[Box]) -> Box:
    return tuple(range(min(a.start for a in axes), max(a.stop for a in axes)) for axes in zip(*boxes, strict=True))


def _cells(box: Box) -> int:
    return math.prod(map(len, box))
