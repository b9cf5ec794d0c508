"""The modes of a density with a gradient, by BFGS from many starts at once: differences alone would cost far more."""

import numpy as np

from bayesc.engines.mcmc.target import Differentiable
from bayesc.expr import Array
from bayesc.numerics.optimise import Mode

_ITERATIONS = 300
_CLOSE = 1e-3  # the rise in log density that is still expected


def climb(target: Differentiable, starts: Array) -> list[Mode]:
    """The distinct ends of the searches, highest first."""
    points, heights, inverses, arrived = _search(target, starts)
    modes: list[Mode] = []
    for k in np.argsort(-heights):
        if all(np.sum(np.linalg.solve(mode.root, points[k] - mode.point) ** 2) > 1 for mode in modes):
            mode = _polish(target, points[k], inverses[k]) if arrived[k] else None
            if not mode or all(np.sum(np.linalg.solve(m.root, mode.point - m.point) ** 2) > 1 for m in modes):
                modes.append(mode or Mode(points[k], heights[k], 1e-3 * np.eye(target.size), False))
    return modes


def _search(target: Differentiable, starts: Array) -> tuple[Array, Array, Array, Array]:
    points, (heights, slopes) = starts.copy(), target.slopes(starts)
    eye = np.eye(target.size)
    inverses = eye / (1 + np.linalg.norm(slopes, axis=1))[:, None, None]
    lengths, arrived = np.ones(len(points)), np.zeros(len(points), bool)
    for iteration in range(_ITERATIONS):
        moves = (inverses @ slopes[:, :, None])[:, :, 0]
        gains = np.vecdot(moves, slopes)
        arrived |= (gains < _CLOSE) & (iteration > 4)
        going = np.flatnonzero(~arrived & (lengths > 1e-12))
        if not len(going):
            break
        s = moves[going] * lengths[going, None]
        new_heights, new_slopes = target.slopes(points[going] + s)
        y = slopes[going] - new_slopes
        bend, expected = np.vecdot(s, y), (lengths * gains)[going]
        better = (new_heights > heights[going] + 1e-4 * expected) & np.isfinite(new_heights + bend)
        # Where the ground hardly bends, the next step is made longer, but only by so much.
        y += np.maximum(0.1 - bend / expected, 0)[:, None] * slopes[going]
        lengths[going] = np.where(better, 1, lengths[going] * 0.25)
        k, s, y = going[better], s[better], y[better]
        points[k], heights[k], slopes[k] = points[k] + s, new_heights[better], new_slopes[better]
        scaled = (s / np.vecdot(s, y)[:, None])[:, :, None]
        projector = eye - scaled * y[:, None]
        inverses[k] = projector @ inverses[k] @ projector.mT + scaled * s[:, None]
    return points, heights, inverses, arrived


def _polish(target: Differentiable, point: Array, covariance: Array) -> Mode | None:
    """Newton's steps, with the curvature from differences of gradients; None if this is no peak."""
    try:
        root = np.linalg.cholesky(covariance)
        for _ in range(8):
            heights, slopes = target.slopes(np.vstack([point, point + 1e-3 * root.T]))
            curvature = (slopes[0] - slopes[1:]) @ root / 1e-3
            root = root @ np.linalg.inv(np.linalg.cholesky((curvature + curvature.T) / 2)).T
            step = slopes[0] @ root
            point = point + root @ step
            if step @ step < 0.05:
                return Mode(point, float(heights[0] + step @ step / 2), root, True)
    except np.linalg.LinAlgError:
        pass
    return None
