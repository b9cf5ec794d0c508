"""Adaptive Clenshaw-Curtis quadrature of a log density, along many lines at once. Each round is one call of it.

A line is first surveyed at a few points. The gaps between them that may hold mass become panels, and a panel that
fails is cut into gaps again. A peak that is not yet resolved is followed however low it seems.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesc.engines.grid import line_rule
from bayesc.expr import Array
from bayesc.numerics.arrays import concatenated

_FARTHEST = 1e100  # in scales
_DEPTH = 40  # below a line's highest point, a log density is of no account
_RESOLVED_DROP = 2.2  # from a peak to its neighbour
_HIDDEN_RISE = 25  # a peak may be this many times its drop higher than it seems
_MOST_ROUNDS = 60
_LOUDEST_NOISE = 1e-4
_ALL_ROUNDING = 1e13  # a log density so large has no digits after the point


class Sample(NamedTuple):
    """A density at some points, or its integral along some lines."""

    log: Array
    features: Array  # (points, features): the values or means of some functions, which should be of the order of 1
    error: Array  # of the density and of its product with each feature, as a share of the density


class _Panels(NamedTuple):
    points: Array  # (panels, nodes): positions in the arrays of `Lines`
    weights: Array
    top: Array  # the log of the unit of all that follows
    sums: Array  # (panels, 2): of the density, and of the density times the size of the features
    errors: Array  # of those two
    inherited: Array  # the integral of the integrand's own error
    bounds: Array  # (panels, nodes): what the log density may reach near an unresolved peak; elsewhere minus infinity


class Lines:
    """The integral of `integrand(line, at)` along each line, to `tolerance` of itself or to exp(`floors`)."""

    def __init__(
        self, integrand: Callable[[Array, Array], Sample], floors: Array, tolerance: float, scale: float, integer: bool
    ) -> None:
        self._integrand, self._floors, self._tolerance, self.integer = integrand, floors, tolerance, integer
        self.count, self._scale = len(floors), scale
        self.line, self.at = np.zeros(0, np.intp), np.zeros(0)
        self._suspect = np.zeros(0, bool)  # a peak may lie just beside this point
        self._beyond = np.full(self.count, -np.inf)  # the log of the mass that may lie past the ends of the survey

    def add(self, line: Array, at: Array) -> Array:
        """Evaluates more points, and gives their positions."""
        start, new = len(self.at), self._integrand(line, at)
        self.sample: Sample = concatenated([self.sample, new]) if start else new
        self.line, self.at = np.concatenate([self.line, line]), np.concatenate([self.at, at])
        self._suspect = np.concatenate([self._suspect, np.zeros(len(at), bool)])
        return np.arange(start, len(self.at))

    def extend(self, centres: Array) -> None:
        """Carries a survey outward, wherever it ends on a rise or with mass left."""
        order = np.lexsort((self.at, self.line))
        first = np.flatnonzero(np.diff(self.line[order], prepend=-1))
        last = np.append(first[1:], len(self.line)) - 1
        ends, inner = order[np.concatenate([first, last])], order[np.concatenate([first + 1, last - 1])]
        outward = np.repeat([-1.0, 1.0], self.count)
        stages = 3
        while True:
            line, log = self.line[ends], self.sample.log[ends]
            distance = np.abs(self.at[ends] - centres[line]) + self._scale
            left = self._sized(ends) + np.log(distance)
            unfinished = left > self._cutoffs()[line]
            spent = distance > _FARTHEST * self._scale
            np.logaddexp.at(self._beyond, line[unfinished & spent], left[unfinished & spent])
            rising = log + np.log(distance) > self.sample.log[inner] + np.log(
                np.abs(self.at[inner] - centres[line]) + self._scale
            )
            going = (unfinished | rising) & ~spent
            if not going.any():
                return
            outward, strides = outward[going], distance[going, None] * (4.0 ** np.arange(1, stages + 1) - 1)
            at = self.at[ends[going], None] + outward[:, None] * (np.ceil(strides) if self.integer else strides)
            added = self.add(np.repeat(line[going], stages), at.ravel()).reshape(at.shape)
            ends, inner, stages = added[:, -1], added[:, -2], min(2 * stages, 24)

    def promising_gaps(self) -> tuple[Array, Array, Array]:
        """The lines and ends of the gaps in the survey that may hold mass."""
        lower, upper = self._needed(*self._surveyed_gaps())
        return self.line[lower], self.at[lower], self.at[upper]

    def refine(self, most_panels: int, affordable: Callable[[], bool]) -> None:
        lower, upper, bounds = self._surveyed_gaps()
        kept: _Panels | None = None
        history = [np.full(self.count, np.inf)] * 2
        for round_ in range(_MOST_ROUNDS):
            filled = self._fill(*self._needed(lower, upper, bounds))
            self.panels = kept = concatenated([kept, filled]) if kept else filled
            failed, hidden, errors = self._failures(kept)
            wild = hidden | (kept.errors > 3e-3 * kept.sums).any(1)  # too rough to mend by halving
            line = self.line[kept.points[:, 0]]
            noisy = (errors < _LOUDEST_NOISE) & (errors > history[-2] / 2)  # two rounds have not helped
            history.append(np.where(noisy, 0, errors))
            failed &= (np.bincount(line)[line] < most_panels) & (hidden | ~noisy[line])
            if not failed.any() or round_ == _MOST_ROUNDS - 1 or not affordable():
                return
            halved, burst = kept.points[failed & ~wild][:, :: line_rule.ORDER // 2], kept.points[failed & wild]
            peaks = kept.bounds[failed & wild]
            self._suspect[burst[peaks > -np.inf]] = True
            lower = np.concatenate([burst[:, :-1].ravel(), halved[:, :-1].ravel()])
            upper = np.concatenate([burst[:, 1:].ravel(), halved[:, 1:].ravel()])
            bounds = np.append(np.maximum(peaks[:, :-1], peaks[:, 1:]), np.full(2 * len(halved), -np.inf))
            kept = _Panels(*(field[~failed] for field in kept))

    def skips_integers(self) -> bool:
        """Whether a panel of some account is too wide to have every integer."""
        points, widths = self.panels.points[:, 0], np.ptp(self.at[self.panels.points], axis=1)
        return bool(
            (
                (widths >= line_rule.FEWEST_STRIDED)
                & (self.panels.top + np.log(widths) > self._floors[self.line[points]] + 5)
            ).any()
        )

    def log_weights(self) -> Array:
        """Of the rule, for each point; minus infinity for one that is in no panel."""
        return np.log(np.bincount(self.panels.points.ravel(), self.panels.weights.ravel(), len(self.at)))

    def totals(self) -> Sample:
        """A line that is all below its floor is given a rough value, which still shows the way uphill."""
        found, sample = self.panels, self.sample
        line, units, shifts = self._units(found)
        mass = np.bincount(line, units * found.sums[:, 0], self.count)
        error = np.bincount(line, units * (found.errors.max(1) + found.inherited), self.count)
        means = np.zeros((self.count, sample.features.shape[1]))
        if means.size:
            shares = found.weights * np.exp(sample.log[found.points] - found.top[:, None])
            shares *= np.where(mass[line] > 0, units / mass[line], 0)[:, None]  # a wall may leave a line no mass
            np.add.at(means, line, (shares[:, None, :] @ sample.features[found.points])[:, 0])
        error = np.minimum((error + np.exp(self._beyond - shifts)) / mass, 1e300)
        log = np.where(mass > 0, shifts + np.log(mass), self.rough_logs())
        return Sample(log, means, np.where(mass > 0, error, 1))

    def _sized(self, points: Array) -> Array:
        """The log of the density times the size of the features."""
        log, features = self.sample.log[points], self.sample.features
        return log + np.log(np.abs(features[points]).max(-1, initial=1)) if features.size else log

    def rough_logs(self) -> Array:
        highest = np.full(self.count, -np.inf)
        np.maximum.at(highest, self.line, self.sample.log)
        return highest + np.log(self._scale)

    def _cutoffs(self) -> Array:
        return np.maximum(self._floors - 2, self.rough_logs() - _DEPTH)

    def _needed(self, lower: Array, upper: Array, bounds: Array) -> tuple[Array, Array]:
        highest = np.maximum(np.maximum(self._sized(lower), self._sized(upper)), bounds)
        needed = highest + np.log(self.at[upper] - self.at[lower]) > self._cutoffs()[self.line[lower]]
        return lower[needed], upper[needed]

    def _surveyed_gaps(self) -> tuple[Array, Array, Array]:
        order = np.lexsort((self.at, self.line))
        joined, log = np.diff(self.line[order]) == 0, self.sample.log[order]
        rises = np.diff(log)
        bounds = _peak_bounds(log, np.append(0, np.where(joined, rises, 0)), np.append(np.where(joined, -rises, 0), 0))
        # Points may be all but twins, so the peak need not lie next to the highest of them.
        beside = np.where(joined, np.maximum(bounds[:-1], bounds[1:]), -np.inf)
        bounds = np.maximum(np.append(beside, -np.inf), np.append(-np.inf, beside))
        self._suspect[order] = bounds > -np.inf
        return order[:-1][joined], order[1:][joined], np.maximum(bounds[:-1], bounds[1:])[joined]

    def _fill(self, lower: Array, upper: Array) -> _Panels:
        at = line_rule.nodes(self.at[lower], self.at[upper], self.integer)
        points = np.repeat(upper[:, None], at.shape[1], axis=1)
        fresh = at < self.at[upper, None]
        fresh[:, 0] = fresh[:, -1] = False
        points[:, 0] = lower
        if fresh.any():
            points[fresh] = self.add(np.repeat(self.line[lower], fresh.sum(1)), at[fresh])
        log, weights = self.sample.log[points], line_rule.weights(at, self.integer)
        top = log.max(1, initial=-1e300)
        density = np.exp(log - top[:, None])
        shares = weights * density
        sums = np.repeat(shares.sum(1)[:, None], 2, axis=1)
        errors = np.repeat(line_rule.errors(at, density[:, :, None], self.integer)[:, None], 2, axis=1)
        if self.sample.features.size:
            features = self.sample.features[points]
            sums[:, 1] = (shares * np.abs(features).max(2, initial=1)).sum(1)
            errors[:, 1] = line_rule.errors(at, density[:, :, None] * features, self.integer)
        inherited = (shares * self.sample.error[points]).sum(1)
        return _Panels(points, weights, top, sums, errors, inherited, self._panel_bounds(points, log))

    def _panel_bounds(self, points: Array, log: Array) -> Array:
        rises = np.diff(log, axis=1)
        suspect = self._suspect[points[:, :: line_rule.ORDER]]
        before = np.where(suspect[:, :1], np.abs(rises[:, 1:2]), -1)
        after = np.where(suspect[:, 1:], np.abs(rises[:, -2:-1]), -1)
        return _peak_bounds(log, np.concatenate([before, rises], axis=1), np.concatenate([-rises, after], axis=1))

    def _units(self, found: _Panels) -> tuple[Array, Array, Array]:
        """Each panel's line, its unit in terms of its line's, and the log of each line's."""
        line, shifts = self.line[found.points[:, 0]], np.full(self.count, -1e300)
        np.maximum.at(shifts, line, found.top)
        return line, np.exp(found.top - shifts[line]), shifts

    def _failures(self, found: _Panels) -> tuple[Array, Array, Array]:
        """Which panels fail; which may hide a peak; and each line's relative error."""
        line, units, shifts = self._units(found)
        totals = np.stack([np.bincount(line, units * sums, self.count) for sums in found.sums.T], axis=1)
        allowed = np.maximum(np.log(self._tolerance * totals), (self._floors - shifts)[:, None])[line]
        lower, upper = self.at[found.points[:, 0]], self.at[found.points[:, -1]]
        hidden = found.bounds.max(1) - shifts[line] + np.log(upper - lower) > allowed[:, 0]
        inexact = (np.log(units[:, None] * (found.errors - found.inherited[:, None])) > allowed).any(1)
        divisible = upper - lower > np.maximum(line_rule.ORDER * self.integer, 1e-14 * np.abs(upper))
        errors = np.bincount(line, units * (found.errors / totals[line]).max(1), self.count)
        inexact &= np.abs(found.top) < _ALL_ROUNDING
        return (hidden | inexact) & divisible, hidden, errors


def _peak_bounds(log: Array, above_last: Array, above_next: Array) -> Array:
    drop = np.maximum(np.where(above_last < np.inf, above_last, 0), np.where(above_next < np.inf, above_next, 0))
    unresolved = (above_last >= 0) & (above_next >= 0) & (drop > _RESOLVED_DROP + np.abs(log) / _ALL_ROUNDING)
    return np.where(unresolved, log + _HIDDEN_RISE * (drop - _RESOLVED_DROP), -np.inf)
