"""The top of a log likelihood to full precision, with what is known of the ground around it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesc.codegen import Compiled
from bayesc.expr import Array, Node

_DIFFERENCE = 1e-4  # in standard deviations
_FLAT = 1e-7  # the least curvature of a direction that counts, against that of the axes
_ARRIVED = 1e-10
_LENGTHS = np.array([1, 3, 0.3, 0.1, 0.01, 1e-3, 1e-5])
_MOST_STEPS = 200


class Summit(NamedTuple):
    point: Array
    root: Array  # root @ root.T is the inverse of the curvature, across the directions that are not flat
    flat: Array  # a column for each direction in which the height does not change
    onward: Array  # Newton's next step, which has vanished unless the top is at infinity
    steps: Array  # for finite differences along each axis
    runs_away: bool
    smooth: bool  # the slope has vanished, as it does not at a kink or a wall


@np.errstate(all="ignore")
def climb(height: Node, unknowns: Sequence[Node], starts: Array) -> Summit:
    """Newton's method from the highest of the starts, which are rows, and whose spread sets the scale."""
    surface = Compiled(height, unknowns)
    heights = np.nan_to_num(surface(starts)[0], nan=-np.inf)
    point, top = starts[heights.argmax()], heights.max()
    spread = np.maximum(starts.std(axis=0), 1e-9 * np.abs(point)) + 1e-300
    scales, size, arrived = spread, len(point), 0
    for _ in range(_MOST_STEPS):
        steps = _DIFFERENCE * np.minimum(scales, np.maximum(spread, 1))
        slopes = np.nan_to_num(
            surface(point + np.concatenate([np.zeros((1, size)), np.diag(steps), -np.diag(steps)]))[1]
        )
        curvature = (slopes[1 + size :] - slopes[1 : 1 + size]) / (2 * steps[:, None])
        bends = np.abs(np.diagonal(curvature))
        scales = np.where(bends > 0, bends**-0.5, spread)
        sizes, directions = np.linalg.eigh(scales * (curvature + curvature.T) / 2 * scales[:, None])
        firm = np.abs(sizes) > _FLAT
        root = scales[:, None] * directions[:, firm] / np.sqrt(np.abs(sizes[firm]))
        onward = root @ (root.T @ slopes[0])
        arrived += slopes[0] @ onward < _ARRIVED
        if arrived == 2:
            break
        # So close to the top the heights differ by rounding alone, and Newton's step is taken on trust.
        tried = point + _LENGTHS[: 1 if slopes[0] @ onward < 1e-4 else None, None] * onward
        heights = np.nan_to_num(surface(tried)[0], nan=-np.inf)
        if not heights.max() > top - 1e-9 * (1 + abs(top)):
            break
        point, top = tried[heights.argmax()], heights.max()
    flat = np.minimum(scales, spread)[:, None] * directions[:, sizes <= _FLAT]
    smooth = slopes[0] @ onward < 1e-6 and np.linalg.norm(slopes[0] @ flat) < 1e-4
    return Summit(point, root, flat, onward, steps, bool((np.abs(onward) > 1e-3 * spread).any()), bool(smooth))
