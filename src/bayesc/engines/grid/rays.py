"""The density along straight lines from a mode, out to where only its tails are left."""

from functools import cache
from itertools import product

import numpy as np

from bayesc.engines.grid.target import Target
from bayesc.expr import Array
from bayesc.numerics.optimise import Mode

_NEAR = np.array([3.0, 5.0, 7.5])  # in standard deviations
_FALLEN = 1500  # a fall of the log density that no width makes up for, twice the range of doubles
DOUBT = 100  # a fall that an estimate of the log density cannot show by its error alone
_NARROW = 0.05  # an sd of a logarithm, up to which some 70 terms of a polynomial span the near points
_SPANNING = 15  # points on each of 20 rays, which make a batch that repays those terms
_BRIDGE = np.array([0.25, 0.5, 0.75])  # shares of the way, in logarithms, from the near points to the far ones
# In units: standard deviations, but no less than 1, and on a logarithmic axis no more unless they are very large.
FAR = np.array([9, 13, 17, 22, 32, 64, 128, 256, 2**11, 2**15, 2**20, 2**28, 2**36, 2**44], float)


class Rays:
    """Along each axis, along the ridge as each axis grows, and toward each corner."""

    def __init__(self, target: Target, mode: Mode) -> None:
        covariance = mode.root @ mode.root.T
        self.mode, self.centre, self.sds = mode, mode.point, np.sqrt(covariance.diagonal())
        self.units = np.maximum(np.where(target.logarithmic & (self.sds < 5), 1, self.sds), 1)
        signs = _signs(target.size)
        slopes = covariance / self.sds / self.sds[:, None]
        self.directions = np.concatenate([signs, slopes, -slopes], 1) if target.size > 1 else signs
        # A ray along a ridge must keep its direction, so it has one unit for all the axes.
        ratios = self.units / self.sds
        stretch = ratios[:, None].repeat(self.directions.shape[1], axis=1)
        if target.size > 1:
            stretch[:, signs.shape[1] :] = np.concatenate([ratios, ratios])
        stretch = stretch[:, :, None]
        near = _NEAR * np.minimum(stretch, 1)
        bridge = near[..., -1:] * (stretch * FAR[0] / near[..., -1:]) ** _BRIDGE
        reach = np.concatenate([near, bridge, stretch * FAR], 2)
        self.offsets = (self.sds[:, None] * self.directions)[:, :, None] * reach  # (axes, rays, points)
        points = self.centre[:, None, None] + self.offsets
        points[target.integer] = np.round(points[target.integer])
        self.points = points.reshape(target.size, -1)
        may_span = target.expensive and target.interpolated and target.size == 3 and not target.estimated
        if may_span and is_narrow(target, mode):
            # The lattice will need a polynomial here. If it is fitted now, it serves the near points as well.
            offsets = self.offsets[:, :, len(_NEAR) - 1, None] * np.linspace(0, 1, _SPANNING)
            target.log_density(self.centre[:, None] + offsets.reshape(target.size, -1))
        if target.expensive and target.proper_hyperpriors:
            self.log = _until_fallen(target, points, mode)
        else:
            self.log = target.log_density(self.points).reshape(points.shape[1:])


def is_narrow(target: Target, mode: Mode) -> bool:
    return bool(mode.converged and target.logarithmic.all() and np.square(mode.root).sum(1).max() < _NARROW**2)


def screened(target: Target, mode: Mode, points: Array, doubt: float) -> Array:
    """The log density; or its estimate, where that lies more than `doubt` below the mode's."""
    if not target.estimated:
        return target.log_density(points)
    logs = target.estimated.log_density(np.column_stack([points, mode.point]))
    logs = logs[:-1] - logs[-1] + mode.log_density
    if (high := ~(logs < mode.log_density - doubt)).any():
        logs[high] = target.log_density(points[:, high])
    return logs


def _until_fallen(target: Target, points: Array, mode: Mode) -> Array:
    """Outward along all the rays together. Past a point that has fallen for good, the density is taken as 0.

    An estimate serves to say how far a narrow hill reaches, but never for the points that judge a tail.
    """
    log = np.full(points.shape[1:], -np.inf)
    near, far = len(_NEAR), len(_NEAR) + len(_BRIDGE)
    doubt = -np.inf if is_narrow(target, mode) else _FALLEN
    log[:, :near] = screened(target, mode, points[..., :near].reshape(len(points), -1), doubt).reshape(-1, near)
    for k in range(near, points.shape[2]):
        if not (alive := log[:, k - 1] > mode.log_density - _FALLEN).any():
            break
        if k < far + 2:
            log[alive, k] = screened(target, mode, points[:, alive, k], DOUBT if k < far else _FALLEN)
        else:
            log[alive, k] = target.log_density(points[:, alive, k])
    return log


@cache
def _signs(size: int) -> Array:
    """The axes, forward and back, and then the corners."""
    corners = np.array(list(product([-1.0, 1.0], repeat=size))).T
    return np.hstack([np.eye(size), -np.eye(size), *([corners] if size > 1 else [])])
