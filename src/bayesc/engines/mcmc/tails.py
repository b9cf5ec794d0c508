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
_ORDERS = (1, 2, 2.05)  # without the last moment, most of a variance lies in a tail of probability below 1e-6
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
        changes, owners = target.scale.changes, target.scale.owners
        if axes is None:
            axes = np.argsort(np.bincount(owners)[owners], kind="stable")[: _axes_at_once(target)]
        names = [changes[owner].free.name for owner in owners[axes] for _ in range(2)]
        linear = np.array([change.value is change.unknown for change in changes])[owners[axes], None, None]
        sample = points[:: len(points) // 200 + 1]
        sds = np.maximum(sample.std(0)[axes], 1)[:, None, None]
        reach = np.where(linear, _LINEAR * sds, _LOGARITHMIC * np.where(sds < _VAGUE, np.minimum(sds, _SQUARABLE), sds))
        far = np.tile(sample.mean(0), (len(axes), 2, 3, 1))
        far[np.arange(len(axes)), :, :, axes] += reach * np.array([[-1], [1]])
        far = far.reshape(-1, target.size)
        # The mass in a slice whose width keeps step with the spacing of the points.
        log_width = np.broadcast_to(linear * np.log(reach), (len(axes), 2, 3)).reshape(-1, 3)
        log_distance = np.where(linear, np.log(reach), reach).repeat(2, axis=1).reshape(-1, 3)
        for moving, point in _diagonals(points, axes[linear.ravel()]):
            further = np.tile(sample.mean(0), (3, 1))
            further[:, moving] = point[moving] * _LINEAR[:, None]
            far, log_width = np.vstack([far, further]), np.vstack([log_width, len(moving) * np.log(_LINEAR)])
            log_distance = np.vstack([log_distance, np.log(_LINEAR)])
            names.append(changes[owners[moving[0]]].free.name)
        log_mass = target.log_density(far).reshape(-1, 3) + log_width
        return Rays(names, log_distance, log_mass, target.natural(far))

    def open_ended(self) -> list[str]:
        """The unknowns along which the mass does not fall away."""
        suspect = verdict(self.log_distance, self.log_mass).suspect
        return list(dict.fromkeys(self.names[ray] for ray in np.flatnonzero(suspect)))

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
            found = [verdict(self.log_distance[rays[at[-1]]], self.log_mass[rays[at[-1]]], k * logs) for k in _ORDERS]
            verdicts = np.array([found[0].infinite, found[1].infinite, found[2].suspect])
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
        read = [change.free.name in node.unknowns for change in target.scale.changes]
        axes = np.flatnonzero(np.array(read)[target.scale.owners])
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
            far = (centre + way[:, None] * _LOGARITHMIC[:, None]).reshape(-1, target.size)
            sizes = np.abs(self._at(target.natural(far))).reshape(heavy.size, len(some), 3)[some, np.arange(len(some))]
            found = verdict(_LOGARITHMIC, target.log_density(far).reshape(-1, 3), _ORDERS[-1] * np.log(sizes))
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


def _diagonals(points: Array, axes: Array) -> Iterator[tuple[Array, Array]]:
    """The farthest draws, each with the two or three axes along which it is farthest.

    Where a sum of predictors separates a regression's outcomes, the density is heavy only within a cone of such axes.
    """
    if not 1 < len(axes) <= _MOST_DIAGONAL_AXES:
        return
    low, middle, high = np.quantile(points[:: len(points) // 200 + 1, axes], [0.25, 0.5, 0.75], axis=0)
    distances = np.abs(points[:, axes] - middle) / np.maximum(high - low, 1e-300)
    for row in np.argsort(-distances.max(axis=1))[:_FARTHEST_DRAWS]:
        if distances[row].max() > _OUTLYING:
            for count in range(2, min(len(axes), 3) + 1):
                yield axes[np.argsort(-np.abs(points[row, axes]))[:count]], points[row]
