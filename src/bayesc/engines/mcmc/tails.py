"""Infinite mass and infinite moments. Draws always give a number; the density far out along each axis tells more."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesc.engines.mcmc.target import Differentiable, Target
from bayesc.engines.mcmc.workers import Workers
from bayesc.engines.result import Options
from bayesc.expr import Array, Node, Program
from bayesc.numerics.tails import verdict
from bayesc.plan.part import Part

_MOST_AXES = 500
_MOST_NUMBERS = 3e7  # axes times unknowns, in a closer look: a few seconds
_LOGARITHMIC, _LINEAR = np.array([40.0, 80.0, 120.0]), np.array([1e4, 1e6, 1e8])  # distances, in sds of at least 1
_SQUARABLE, _VAGUE = 2.5, 10  # sds of a logarithm: past the first a far square overflows, and past the second it must
_GROWING = 1.01  # the least ratio of a value, between two distances, that is more than a drift
_ORDERS = np.array([1, 2, 2.05])  # without the last, most of a variance lies in a tail of probability below 1e-6
_STEEP = 3000  # a fall of log mass that no growth within the range of a double makes up for, at those orders
_MOST_DIAGONAL_AXES, _FARTHEST_DRAWS = 50, 8
_RIDGE_REACH = 100  # times the range of the draws
_OUTLYING = 5  # interquartile ranges, which is 6.7 sds of a Normal


class Rays(NamedTuple):
    """Three far points each way along each axis, from the middle of the draws; and along some diagonals."""

    names: list[str]  # the unknown that each ray follows
    log_distance: Array  # (ray, point)
    log_mass: Array  # likewise
    values: dict[str, Array]

    @staticmethod
    def around(target: Target, points: Array, axes: Array | None = None) -> "Rays":
        """By default along as many axes as can be held at once, those of the shortest unknowns first."""
        scale, sample = target.scale, points[:: len(points) // 200 + 1]
        if axes is None:
            axes = np.argsort(scale.sizes[scale.owners], kind="stable")[: _axes_at_once(target)]
        linear = np.repeat([change.value is change.unknown for change in scale.changes], scale.sizes)
        sds = np.maximum(sample.std(0), 1)
        units = np.where(linear | (sds >= _VAGUE), sds, np.minimum(sds, _SQUARABLE))
        along_axes = np.zeros((len(axes), 2, target.size))
        along_axes[np.arange(len(axes)), :, axes] = np.outer(units[axes], [-1, 1])
        directions = np.vstack([along_axes.reshape(-1, target.size), *_diagonals(points, axes[linear[axes]])])
        return Rays.along(target, sample.mean(0), directions, np.count_nonzero(directions[:, linear], axis=1))

    @staticmethod
    def along(target: Target, centre: Array, directions: Array, linear: Array) -> "Rays":
        """For each direction, `linear` counts the axes that it moves; or is 0, if its distances are logarithms."""
        names = [target.scale.changes[owner].free.name for owner in target.scale.owners[np.abs(directions).argmax(1)]]
        multiples = np.where(linear[:, None], _LINEAR, _LOGARITHMIC)
        far = (centre + multiples[..., None] * directions[:, None]).reshape(-1, target.size)
        reach = multiples * np.abs(directions).max(1, keepdims=True)
        # The mass in a slice whose width keeps step with the spacing of the points.
        log_mass = target.log_density(far).reshape(-1, 3) + linear[:, None] * np.log(reach)
        return Rays(names, np.where(linear[:, None], np.log(reach), reach), log_mass, target.natural(far))

    def improprieties(self) -> list[str]:
        """A problem for each unknown along which the mass does not fall away."""
        suspect = np.flatnonzero(verdict(self.log_distance, self.log_mass).suspect)
        return [
            f"the posterior may be improper: its density does not fall away toward an end of the range of {name}; "
            "give that a proper prior"
            for name in dict.fromkeys(self.names[ray] for ray in suspect)
        ]

    def moments(self, values: Array) -> tuple[Array, Array, Array]:
        """For a quantity with these values at the far points: what to add to its mean and its sd, and what is in doubt.

        What is added is 0, an infinity or nan.
        """
        with np.errstate(all="ignore"):
            fall = self.log_mass[:, 1] - self.log_mass[:, 2]
            slack = self.log_distance[:, 2] - self.log_distance[:, 1] + 1e-9 * np.abs(self.log_mass[:, 2])
            rays = np.flatnonzero(fall < _STEEP + slack)
            values = values.reshape(*values.shape[:-1], -1, 3)[..., rays, :]
            moving = np.nonzero(values[..., 1] != values[..., 0])  # most elements stay put along most rays
            sizes = np.abs(values[moving])
            grows = (sizes[:, 1:] > _GROWING * sizes[:, :-1]).all(1)
            if not grows.any():
                return np.zeros(values.shape[:-2]), np.zeros(values.shape[:-2]), np.zeros(values.shape[:-2], bool)
            at, logs = tuple(index[grows] for index in moving), np.log(sizes[grows])
            found = verdict(self.log_distance[rays[at[-1]]], self.log_mass[rays[at[-1]]], _ORDERS[:, None, None] * logs)
            verdicts = *found.infinite[:2], found.suspect[2]
            infinities = np.where(verdicts[0], np.copysign(np.inf, values[at][:, -1]), 0)
        shape = values.shape[:-2]
        elements = np.arange(math.prod(shape)).reshape(*shape, 1)[(*at[:-1], 0 * at[-1])]
        mean, first, second, beyond = (
            np.bincount(elements, x, math.prod(shape)).reshape(shape) for x in (infinities, *verdicts)
        )
        sd = np.where(first, np.nan, np.where(second, np.inf, 0))
        return mean, sd, (beyond > 0) & (sd == 0)


class CloserLook:
    """For a quantity whose largest draws look heavy-tailed. It needs only the draws, so a saved fit has it too."""

    def __init__(self, part: Part, values: dict[str, Array], node: Node) -> None:
        self._target = target = Target(part, Workers(Options(threads=1)))
        self._values, self._program = values, Program([node])
        count = next(iter(values.values())).shape[-1]
        self._usual = usual = self._points(np.arange(0, count, count // 200 + 1))
        axes = target.scale.axes_of([x.unknown for x in target.scale.changes if x.free.name in node.unknowns])
        self._whole = len(axes) * max(target.size, node.size) <= _MOST_NUMBERS
        self._axes = axes if self._whole else axes[:0]
        self._reads = np.zeros((node.size, 0), bool)  # whether each element moves along each of those axes
        self.mean, self.sd, self.in_doubt = np.zeros(node.shape), np.zeros(node.shape), np.zeros(node.shape, bool)
        centre = self._at(target.natural(usual.mean(0, keepdims=True)))
        for start in range(0, len(self._axes), step := _axes_at_once(target)):
            rays = Rays.around(target, usual, some := axes[start : start + step])
            mean, sd, in_doubt = rays.moments(far := self._at(rays.values))
            self.mean, self.sd, self.in_doubt = self.mean + mean, self.sd + sd, self.in_doubt | in_doubt
            moved = ~np.isclose(far[..., : 6 * len(some)], centre, rtol=1e-9, atol=0)
            self._reads = np.hstack([self._reads, moved.reshape(node.size, len(some), 6).any(-1)])

    def _points(self, draws: Array) -> Array:
        chosen = {name: values[..., draws] for name, values in self._values.items()}
        return self._target.scale.inverted(chosen, np.ones((self._target.size, len(draws)))).T

    def _at(self, values: dict[str, Array]) -> Array:
        return self._program(values)[0]

    def levels_off(self, draws: Array, heavy: Array) -> bool:
        """Whether each heavy element has a finite variance beyond its farthest draw, as a rare slab has."""
        if not self._whole:
            return False
        target, elements, centre = self._target, np.flatnonzero(heavy), self._usual.mean(0)
        rows = draws.reshape(heavy.size, -1)
        for some in np.array_split(elements, -(-len(elements) // _axes_at_once(target))):
            farthest = np.abs(rows[some] - np.median(rows[some, ::16], axis=1, keepdims=True)).argmax(1)
            way = np.zeros((len(some), target.size))
            way[:, self._axes] = (self._points(farthest) - centre)[:, self._axes] * self._reads[some]
            way /= np.abs(way / np.maximum(self._usual.std(0), 1)).max(1, keepdims=True)
            rays = Rays.along(target, centre, way, np.zeros(len(some)))
            sizes = np.abs(self._at(rays.values)).reshape(heavy.size, len(some), 3)[some, np.arange(len(some))]
            found = verdict(_LOGARITHMIC, rays.log_mass, _ORDERS[-1] * np.log(sizes))
            if found.suspect.any() or not np.isfinite(sizes).all():
                return False
        return True


def _axes_at_once(target: Target) -> int:
    return min(_MOST_AXES, 1_000_000 // target.size + 8)


def has_endless_ridge(target: Target, points: Array) -> bool:
    """Whether the density stays level along a line, in the unknowns that have improper priors.

    The line is the direction in which the gradients at `points[chain, draw]` vary least.
    """
    improper = np.array([not change.free.prior.proper for change in target.scale.changes])[target.scale.owners]
    if not (isinstance(target, Differentiable) and 0 < improper.sum() <= _MOST_AXES):
        return False
    flat = points.reshape(-1, target.size)
    some = flat[:: max(1, len(flat) // (2 * _MOST_AXES))]
    log_densities, gradients = target.with_gradient(some)
    gradients = gradients[:, improper] - gradients[:, improper].mean(0)
    if not np.isfinite(gradients).all():
        return False
    units = np.where(gradients.any(0), gradients.std(0), 1)
    line = np.zeros(target.size)
    line[improper] = np.linalg.svd(gradients / units, full_matrices=False)[2][-1] / units
    reach = np.ptp(some @ line) / (line @ line) * line
    far = target.log_density(some[-1] + np.outer([-_RIDGE_REACH, _RIDGE_REACH], reach))
    return bool(reach.any() and far.max() > log_densities[-1] - 1)


def _diagonals(points: Array, axes: Array) -> Iterator[Array]:
    """Toward the farthest draws, each along the two or three axes on which it is farthest.

    Where a sum of predictors separates a regression's outcomes, the density is heavy only within a cone of such axes.
    """
    if not 1 < len(axes) <= _MOST_DIAGONAL_AXES:
        return
    draws = points.T[axes]
    sample = np.sort(draws[:, :: len(points) // 200 + 1])
    low, middle, high = (sample[:, k * sample.shape[1] // 4, None] for k in (1, 2, 3))
    unit = np.maximum(high - low, 1e-300)
    outlying = np.flatnonzero(((draws < middle - _OUTLYING * unit) | (draws > middle + _OUTLYING * unit)).any(0))
    for row in outlying[np.argsort(-(np.abs(draws[:, outlying] - middle) / unit).max(0))[:_FARTHEST_DRAWS]]:
        for count in range(2, min(len(axes), 3) + 1):
            direction, moving = np.zeros(points.shape[1]), axes[np.argsort(-np.abs(draws[:, row]))[:count]]
            direction[moving] = points[row, moving]
            yield direction
