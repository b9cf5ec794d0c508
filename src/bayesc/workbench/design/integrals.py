"""Averages over one or two statistics, not all counts, by Gauss-Legendre panels that end where an output jumps."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bayesc.expr import Array
from bayesc.numerics.panels import Panels
from bayesc.numerics.roots import crossings
from bayesc.numerics.rules import gauss_legendre
from bayesc.queries.integrate.batches import at_scores, score_density
from bayesc.queries.network import Intractable
from bayesc.workbench.design.analysis import Analysis
from bayesc.workbench.design.averages import Averages, transition, value_under
from bayesc.workbench.design.spread import Spread, spread_of
from bayesc.workbench.design.truth import Truth

_REACH = 6.0  # the axes are Normal scores, and 2e-9 lies beyond
_LEVELS = ((0.6, 8), (0.4, 11), (0.25, 16), (0.15, 24), (0.1, 48), (0.05, 96))  # outer step, nodes to an inner panel
_EDGES = np.linspace(-_REACH, _REACH, 7)
_SCAN = np.linspace(-_REACH, _REACH, 49)
_TOLERANCE = 3e-7
_BUDGET = 2e8  # in evaluations of an integrand, or entries of a transition
_ROWS_AT_ONCE = 256


class Nodes(NamedTuple):
    values: list[Array]  # of each statistic
    masses: Array
    widths: Array  # the mass over the density: what a node weighs in an integral over the statistics themselves


def integrated(looks: Sequence[Analysis], truths: Sequence[Truth]) -> Averages:
    """The rule is refined until it agrees with the last. A jump must lie across the inner axis, so each is tried."""
    statistics = looks[0].study.statistics
    spreads = [spread_of([one.node for one in statistics], truth.network) for truth in truths]
    if any(len(spread.weights) > 1 for spread in spreads):
        raise Intractable
    continuous = [axis for axis, one in enumerate(statistics) if not one.law.domain.discrete]
    for levels in (_LEVELS[:3], _LEVELS[2:]):
        for inner in continuous:
            found = (_at_level(looks, truths[0], spreads, inner, *level) for level in levels)
            for coarse, fine in pairwise(found):
                errors = np.abs(fine - coarse)
                if ((errors <= _TOLERANCE * np.fmax(np.abs(fine), 1)) | ~np.isfinite(fine)).all():
                    cut = len(fine) - len(looks)
                    return Averages("grid", fine[:cut], errors[:cut] + 4e-9 * np.abs(fine[:cut]), fine[cut:])
    raise Intractable


def _at_level(
    looks: Sequence[Analysis], truth: Truth, spreads: Sequence[Spread], inner: int, step: float, count: int
) -> Array:
    """The means, and then the chance of ending at each look."""
    sums, stopped, before, going_on = 0.0, [], None, np.ones(1)
    for k, (analysis, spread) in enumerate(zip(looks, spreads, strict=True)):
        nodes = _nodes(analysis, spread, inner, step, count)
        reach = _carried(going_on, looks[k - 1], analysis, before, nodes, truth) if before else going_on
        names = [one.node.attr for one in analysis.study.statistics]
        outputs = analysis.outputs(dict(zip(names, nodes.values, strict=True)))
        ends = reach * (1 if k == len(looks) - 1 else outputs[-1])
        sums = sums + outputs @ (ends * nodes.masses)
        stopped.append((ends * nodes.masses).sum())
        before, going_on = nodes, reach - ends
    return np.append(sums, stopped) / sum(stopped)


def _nodes(analysis: Analysis, spread: Spread, inner: int, step: float, count: int) -> Nodes:
    statistics, marginals = analysis.study.statistics, [marginal.reshape(()) for marginal in spread.marginals]
    outer, outer_masses = np.zeros(1), np.ones(1)
    if len(statistics) > 1 and statistics[1 - inner].law.domain.discrete:
        low, high = spread.ends(1 - inner)
        outer = np.arange(low, min(high, low + _BUDGET**0.5) + 1)
        outer_masses = marginals[1 - inner].density(outer)
    elif len(statistics) > 1:
        scores = np.arange(-_REACH, _REACH + step / 2, step)
        outer, outer_masses = at_scores(marginals[1 - inner], scores), step * score_density(scores)
    if len(outer) * (len(_SCAN) + 100 + 8 * count) * analysis.cost > _BUDGET or outer_masses.sum() < 1 - 1e-6:
        raise Intractable

    def values(line: Array, scores: Array) -> list[Array]:
        along = at_scores(marginals[inner], scores)
        return [along if axis == inner else outer[line] for axis in range(len(statistics))]

    def piece(line: Array, scores: Array) -> Array:
        data = {one.node.attr: x for one, x in zip(statistics, values(line, scores), strict=True)}
        return analysis.study.piece_at(analysis.answers(data), data)

    lines, jumps = crossings(piece, np.arange(len(outer)), np.tile(_SCAN, (len(outer), 1)), 1e-8, most=64 * len(outer))
    edges = np.full((len(outer), np.bincount(lines, minlength=1).max()), _REACH)
    for line in np.unique(lines):
        edges[line, : (lines == line).sum()] = jumps[lines == line].mean(axis=1)
    panels = Panels.between(np.sort(np.hstack([edges, np.tile(_EDGES, (len(outer), 1))]), axis=1))
    rule, width = gauss_legendre(count), (panels.high - panels.low)[:, None]
    scores, line = (panels.low[:, None] + width * rule.nodes).ravel(), panels.owner.repeat(count)
    masses, found = (width * rule.weights).ravel() * score_density(scores) * outer_masses[line], values(line, scores)
    density = np.prod([marginal.density(x) for marginal, x in zip(marginals, found, strict=True)], axis=0)
    return Nodes(found, masses, np.divide(masses, density, out=np.zeros(len(masses)), where=density > 0))


def _carried(going_on: Array, earlier: Analysis, later: Analysis, before: Nodes, after: Nodes, truth: Truth) -> Array:
    pairs = list(zip(earlier.study.statistics, later.study.statistics, before.values, after.values, strict=True))
    if len(before.masses) * len(after.masses) > _BUDGET / 2:
        raise Intractable
    if not all(one.total and other.total and other.total.amount > one.total.amount for one, other, _, _ in pairs):
        raise Intractable
    totals = [one.total.arguments for one, *_ in pairs if one.total]
    drawn = truth.network.pilot(*(truth.node(node) for nodes in totals for node in nodes))
    typical = [[float(np.median(value_under(node, truth, drawn))) for node in nodes] for nodes in totals]
    live, reach = going_on != 0, np.empty(len(after.masses))
    for start in range(0, len(reach), _ROWS_AT_ONCE):
        rows, step = slice(start, start + _ROWS_AT_ONCE), np.ones(1)
        for (one, other, old, new), arguments in zip(pairs, typical, strict=True):
            (old, columns), (new, places) = (np.unique(x, return_inverse=True) for x in (old[live], new[rows]))
            step = step * transition(one, other, old, new, arguments)[np.ix_(places, columns)]
        reach[rows] = step @ (going_on * before.widths)[live]
    return reach
