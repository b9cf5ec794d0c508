"""Iterated quadrature: each point of a line is the integral along a line of the next axis, with a rule of its own.

That is what lets it follow a curved ridge, a funnel or a moving wall.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from bayesc.engines.grid.lines import Lines, Sample
from bayesc.engines.grid.target import Function, Target
from bayesc.expr import Array, Node
from bayesc.numerics.arrays import concatenated
from bayesc.numerics.optimise import Mode
from bayesc.numerics.roots import crossings

Locator: TypeAlias = Callable[[Array, Array], Array]  # from lines, and places on them, to points
Reader: TypeAlias = Callable[[Lines, Locator], Array]  # computes features for whole lines of the last axis

TOLERANCES = (1e-9, 2e-7, 1e-5)  # of a panel, by the number of axes
_SURVEY = np.array([-40, -14, -7, -4.2, -2, 0.03, 2, 4.2, 7, 14, 40])  # in standard deviations
_FAR = 8.0 ** np.arange(11)
_CROSSING_SURVEY = np.concatenate([-_FAR[::-1], [0], _FAR])
_NEIGHBOURS = 40
_STRAIGHT = 12  # standard deviations
_ELEMENTS_AT_ONCE = 1 << 22


class Layout(NamedTuple):
    """Where the mass lies."""

    modes: Sequence[Mode]
    log_mass: float  # a rough figure
    listed: dict[int, Array]  # for an axis of few integers, all of them, and one more at each end
    seeds: Array | None = None  # points all over the mass, from an earlier pass


class Nodes(NamedTuple):
    line: Array
    points: Array
    log_weights: Array  # the density times the rule's weight


class Nested:
    """Integrates over w, where a point is `basis @ w`. The first coordinate of w is the outermost.

    The means of `features`, which has `width` elements, are found with the mass. `tests` mark where they jump.
    """

    def __init__(
        self,
        target: Target,
        layout: Layout,
        basis: Array,
        *,
        features: Function | None = None,
        reader: Reader | None = None,
        width: int = 0,
        tests: Sequence[Node] = (),
        tolerance: float | None = None,
        most_panels: int = 200_000,
        keep_nodes: bool = False,
    ) -> None:
        self._target, self._layout, self._basis = target, layout, basis
        self._features, self._reader, self._keep_nodes = features, reader, keep_nodes
        self._tolerance, self._most_panels = tolerance or TOLERANCES[target.size - 1], most_panels
        self.strided = False  # some integers have stood for their neighbours as well
        self._chunk = max(1, _ELEMENTS_AT_ONCE // (100 * (width + 4)))
        self._axes = np.abs(basis).argmax(0)
        self._pieces = [target.pieces(list(tests), basis[:, level] != 0) for level in range(target.size)]
        self._integer, self._logarithmic = target.integer[self._axes], target.logarithmic[self._axes]
        inverse = np.linalg.inv(basis)
        self._centres = np.array([inverse @ mode.point for mode in layout.modes])
        self._roots = np.linalg.qr(np.array([inverse @ mode.root for mode in layout.modes]).mT).R.mT
        self._scales = np.abs(np.diagonal(self._roots, axis1=1, axis2=2))
        self._seeds = None if layout.seeds is None else inverse @ layout.seeds
        self._log_volume = np.linalg.slogdet(basis)[1]

    def whole(self) -> tuple[Lines, Sample, Nodes | None]:
        """The outermost line, its integral, and every node if they are kept."""
        floor = self._layout.log_mass + np.log(self._tolerance) - 1
        return self._integrate(np.zeros((0, 1)), np.array([floor]))

    def across(self, at: Array, floor: float) -> Sample:
        """The integrals over all the other coordinates, at these values of the first."""
        return self._sample(at[None], np.full(len(at), floor), [])

    def _sample(self, fixed: Array, floors: Array, nodes: list[Nodes | None]) -> Sample:
        count = fixed.shape[1]
        if len(fixed) == self._target.size:
            points = self._basis @ fixed
            log = self._target.log_density(points) + self._log_volume
            features = np.zeros((count, 0))
            if self._features:
                features = np.clip(self._features(points).T, -1e300, 1e300)
                features[np.isnan(features)] = 0
            nodes.append(Nodes(np.arange(count), points, log) if self._keep_nodes else None)
            return Sample(log, features, np.zeros(count))
        samples, found = [], []
        for start in range(0, count, self._chunk):
            chosen = slice(start, start + self._chunk)
            _, sample, inner = self._integrate(fixed[:, chosen], floors[chosen])
            samples.append(sample)
            found.append(inner and inner._replace(line=inner.line + start))
        nodes.append(_joined(found))
        return concatenated(samples)

    def _integrate(self, fixed: Array, floors: Array) -> tuple[Lines, Sample, Nodes | None]:
        level = len(fixed)
        centres, scales = self._expected(fixed)[:, level].T, self._scales[:, level]
        nodes: list[Nodes | None] = []

        def integrand(line: Array, at: Array) -> Sample:
            room = np.hypot(scales, at[:, None] - centres[line]).min(1)
            sample = self._sample(np.vstack([fixed[:, line], at]), floors[line] - np.log(8 * room), nodes)
            if inner := nodes[-1]:
                nodes[-1] = inner._replace(line=inner.line + len(lines.at))
            return sample

        def locate(line: Array, at: Array) -> Array:
            known = np.vstack([fixed[:, line], at])
            return self._basis @ (known if len(known) == self._target.size else self._expected(known)[0])

        lines = Lines(integrand, floors, self._tolerance, scales.min(), self._integer[level])
        lines.add(*self._survey(fixed, centres, scales))
        lines.extend(centres[:, 0])
        if (pieces := self._pieces[level]) and not lines.integer:
            self._cut(lines, pieces, locate, centres[:, 0], scales.min())
        lines.refine(self._most_panels, self._target.affordable)
        totals = lines.totals()
        self.strided |= bool(lines.integer and lines.skips_integers())
        if self._reader and level == self._target.size - 1:
            totals = totals._replace(features=self._reader(lines, locate))
        if not (found := _joined(nodes)):
            return lines, totals, None
        line, log_weights = lines.line[found.line], found.log_weights + lines.log_weights()[found.line]
        kept = log_weights > floors[line] - 12
        return lines, totals, Nodes(line[kept], found.points[:, kept], log_weights[kept])

    def _cut(self, lines: Lines, pieces: Function, locate: Locator, centres: Array, scale: float) -> None:
        """Adds both sides of each jump or kink. On a line with no mass yet, they may be those of a small window."""
        line, lower, upper = lines.promising_gaps()
        lost = np.flatnonzero((lines.rough_logs() == -np.inf) | (self._target.size == 1))
        wide = centres[lost, None] + scale * _CROSSING_SURVEY
        line = np.append(line, np.repeat(lost, wide.shape[1] - 1))
        survey = np.linspace(np.append(lower, wide[:, :-1]), np.append(upper, wide[:, 1:]), 5, axis=1)
        line, pairs = crossings(lambda *where: pieces(locate(*where)), line, survey, self._tolerance * scale / 100)
        if len(line):
            lines.add(np.repeat(line, 2), pairs.ravel())
            if len(lost):  # the mass may begin past the end of the survey
                lines.extend(centres)

    def _expected(self, fixed: Array) -> Array:
        """(modes, coordinates, lines): the centre of each mode's Gaussian, given the first coordinates."""
        known = len(fixed)
        if not known:
            return self._centres[:, :, None]
        whitened = np.linalg.inv(self._roots[:, :known, :known]) @ (fixed - self._centres[:, :known, None])
        lean = self._roots[:, :, :known]
        # Followed far along a logarithmic axis, a straight line would only lead to an overflow.
        shifts = np.where(self._logarithmic[:, None], lean @ whitened.clip(-_STRAIGHT, _STRAIGHT), lean @ whitened)
        expected = self._centres[:, :, None] + shifts
        expected[:, :known] = fixed
        return expected

    def _survey(self, fixed: Array, centres: Array, scales: Array) -> tuple[Array, Array]:
        """Lines and ascending places on them. Where modes compete, the one that asks for finer steps has its way."""
        level = len(fixed)
        listed = self._layout.listed.get(self._axes[level])
        if listed is not None:
            return np.repeat(np.arange(len(centres)), len(listed)), np.tile(listed, len(centres))
        at = centres[:, :, None] + scales[:, None] * _SURVEY
        if len(scales) > 1:
            steps = np.hypot(scales[:, None, None, None], at - centres.T[:, :, None, None]).min(0)
            at = np.where(steps > 0.9 * scales[:, None] * np.hypot(1, _SURVEY), at, np.nan)
        at = at.reshape(len(at), -1)
        if level and self._seeds is not None:
            near = _nearest(self._seeds[: level + 1], fixed)
            middle = near[:, _NEIGHBOURS // 2, None]
            expected = (np.abs(middle - centres) < 5 * scales).any(1, keepdims=True)
            wide = np.diff(near) > (near[:, -1:] - near[:, :1]) / 4  # a valley may lie in such a gap
            sown = (near[:, :-1], near[:, 1:], (near[:, :-1] + near[:, 1:]) / 2)
            at = np.hstack([at, np.where(expected, np.nan, middle), *(np.where(wide, x, np.nan) for x in sown)])
        at = np.sort(np.round(at) if self._integer[level] else at)
        distinct = np.diff(at, prepend=-np.inf) > 0
        distinct[:, 1] = True  # a line has two ends, even where doubles cannot tell them apart
        return np.nonzero(distinct)[0], at[distinct]


def axes_in_order(target: Target, first: int | None = None) -> Array:
    """A basis of the axes themselves: `first`, then those that move in steps, then the rest."""
    order = sorted(range(target.size), key=lambda axis: (axis != first, not target.stepped[axis]))
    return np.eye(target.size)[:, order]


def _nearest(seeds: Array, fixed: Array) -> Array:
    """For each line, the ascending last coordinates of the seeds whose others are nearest to it, in rank."""
    distances = np.zeros((fixed.shape[1], seeds.shape[1]), np.int32)
    for own, at in zip(seeds, fixed, strict=False):
        ranked = np.sort(own)
        distances += np.abs(
            ranked.searchsorted(at).astype(np.int32)[:, None] - ranked.searchsorted(own).astype(np.int32)
        )
    return np.sort(seeds[-1][np.argpartition(distances, _NEIGHBOURS, axis=1)[:, :_NEIGHBOURS]])


def _joined(parts: list[Nodes | None]) -> Nodes | None:
    kept = [part for part in parts if part]
    return concatenated(kept, axis=-1) if kept else None
