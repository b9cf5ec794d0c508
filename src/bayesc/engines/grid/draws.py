"""Joint draws. Nodes drawn by weight have the right moments but stand in rows, so they are spread out."""

import numpy as np

from bayesc.engines.grid.posterior import Posterior
from bayesc.expr import Array

_STRIDES = (0.6, 0.15, 0.6, 2.0, 0.03)  # of successive Metropolis steps, in standard deviations
_MOST_WORK = 1e8  # of one step
_WIDER_THAN_MODE = 3  # its sds, between quartiles that a Gaussian has 1.35 apart
_BLUR = 0.27  # standard deviations, a little over half a step of a lattice


def draw_points(posterior: Posterior, count: int, rng: np.random.Generator) -> Array:
    target = posterior.target
    points = posterior.points[:, rng.choice(len(posterior.weights), count, p=posterior.weights)]
    if target.integer.all() and not posterior.strided:
        return points
    if posterior.lattice and target.cost > max(_MOST_WORK / count, 1000):
        return _blurred(posterior, points, rng)
    root = posterior.layout.modes[0].root * np.where(target.integer, posterior.strided * 30, 1)
    steps = [stride * root @ rng.standard_normal(points.shape) for stride in _STRIDES]
    spreads = np.ptp(np.quantile(points, [0.25, 0.75], axis=1), axis=0)[:, None] * ~target.integer[:, None]
    # In the mouth of a funnel, nodes are many of the mode's sds apart.
    if not posterior.lattice or (spreads[:, 0] > _WIDER_THAN_MODE * posterior.rays.sds).any():
        steps += [spreads * rng.lognormal(-0.5, 1.5, count) * rng.standard_normal(points.shape) for _ in _STRIDES]
    log = target.evaluate(points)
    for step in steps:
        moved = points + step
        moved[target.integer] = np.round(moved[target.integer])
        there = target.evaluate(moved)
        taken = there - log > -rng.standard_exponential(count)
        points, log = np.where(taken, moved, points), np.where(taken, there, log)
    return points


def _blurred(posterior: Posterior, points: Array, rng: np.random.Generator) -> Array:
    """For a density too expensive to evaluate so often: noise is added, and its covariance taken back by shrinking."""
    mean = posterior.points @ posterior.weights
    root = np.linalg.qr((posterior.points.T - mean) * np.sqrt(posterior.weights)[:, None]).R.T
    noise = root @ rng.standard_normal(points.shape)
    return mean[:, None] + np.sqrt(1 - _BLUR**2) * (points - mean[:, None]) + _BLUR * noise
