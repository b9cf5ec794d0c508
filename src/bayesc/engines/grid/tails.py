"""Which integrals are infinite. No grid can show that, since every grid gives a number; the far tails can."""

import numpy as np

from bayesc.engines.grid.crossings import crossings, signature, switches
from bayesc.engines.grid.nested import Layout, Nested, axes_in_order
from bayesc.engines.grid.rays import FAR, Rays
from bayesc.engines.grid.target import Function, Target
from bayesc.expr import Array, Node, ops, walk

_FARTHEST_LOGARITHM = 2.0**20  # past this, rounding hides a slope
_DEEPEST = 1500  # below the mode and any level ray, a marginal density has fallen for good
_ALL_ROUNDING = 1e11
_HUGE = np.log(1e299)
_PROBES = FAR[[1, 2, 3, 5, 6, 7, 9, 11, 13]]


class Tails:
    """Each method takes functions that are never negative, and says which of them have infinite means."""

    def __init__(self, target: Target, layout: Layout, rays: Rays) -> None:
        self._target, self._rays = target, rays
        self._lowest = rays.mode.height  # of the places where a ray has levelled off
        # Far from a mode, the lean of its Gaussian may mislead, so the search also begins straight across from it.
        self._layout = layout._replace(modes=[rays.mode, rays.mode._replace(root=np.diag(rays.sds))])

    def along_rays(self, log_sizes: Array | float = 0.0) -> Array:
        """Given the functions' logarithms at the rays' points. With several axes this is a sign, not a proof."""
        rays, target = self._rays, self._target
        log = (rays.log.ravel() + log_sizes).reshape(-1, *rays.log.shape)[..., -len(FAR) :]
        offsets = np.abs(rays.offsets[..., -len(FAR) :])
        linear = (rays.directions[~target.logarithmic] != 0).any(0)
        usable = (offsets[target.logarithmic] <= _FARTHEST_LOGARITHM * rays.units.max()).all(0)
        level, last = _levels_off(np.where(usable, log, np.nan), linear[:, None])
        if level.any() and (walls := switches(target.density, kinks=False)):
            pieces = target.function(signature(walls))(rays.points).reshape(rays.log.shape)[:, -len(FAR) :]
            each, following = np.arange(len(pieces)), np.minimum(last + 1, len(FAR) - 1)
            level &= (pieces[each, last] == pieces[each, following]) | (rays.log[each, following - len(FAR)] > -np.inf)
        if level.any():
            ends = rays.log[np.arange(len(rays.log)), last - len(FAR)]
            self._lowest = min(self._lowest, ends[level].min())
        return level.any(1)

    def along_axis(self, axis: int, sizes: Function | None = None, width: int = 1) -> tuple[Array, bool]:
        """From the far marginal density of one axis; and whether that could be computed on both sides."""
        target, rays = self._target, self._rays
        at = rays.centre[axis] + rays.units[axis] * np.outer([-1, 1], _PROBES)
        basis = axes_in_order(target, axis)
        nested = Nested(target, self._layout, basis, features=sizes, width=width, tolerance=1e-3, most_panels=60)
        floor = self._lowest - _DEEPEST
        found = nested.across((np.round(at) if target.integer[axis] else at).ravel(), floor)
        fallen = found.log < floor + 10
        means = np.ones((1, at.size))
        if sizes:
            straight = np.where(np.arange(target.size)[:, None] == axis, at.ravel(), rays.centre[:, None])
            means = np.where(fallen, sizes(straight), found.features.T)
        exact = found.error < 0.03 * np.maximum(means.max(0), 1)
        usable = (exact | fallen) & (np.log(means) < _HUGE)
        if target.logarithmic[axis]:
            usable &= np.tile(_PROBES <= _FARTHEST_LOGARITHM, 2)
        log = np.where(usable, found.log + np.log(means), np.nan).reshape(-1, *at.shape)
        level, last = _levels_off(log, ~target.logarithmic[axis], _PROBES)
        level &= ~fallen.reshape(at.shape)[[0, 1], last]
        if switches(target.density, kinks=False):  # a tail that ends at a wall is no tail
            level &= (found.log.reshape(at.shape)[:, -1] > -np.inf) | target.logarithmic[axis]
        return level.any(1), bool((exact | fallen).reshape(at.shape)[:, :2].all())

    def at_poles(self, node: Node, log_sizes: Function) -> Array | bool:
        """From the places where something by which `node` divides passes through 0."""
        target, rays = self._target, self._rays
        tests = target.continuous(switches(node, poles=True))
        if not tests or all(ops.split_power(part)[1] > 0 for part in walk([node], lambda part: not part.settled)):
            return False
        piece = target.function(signature(tests))
        directions = np.where(target.integer[:, None], 0, rays.directions * rays.sds[:, None])
        reach = np.tile(np.sinh(np.linspace(-0.01, 21, 85)), (directions.shape[1], 1))

        def locate(line: Array, at: Array) -> Array:
            return rays.centre[:, None] + directions[:, line] * at

        line, pairs = crossings(lambda line, at: piece(locate(line, at)), np.arange(len(reach)), reach, 1e-13)
        line, pairs = line[:200], pairs[:200]
        if not len(line):
            return False
        nearness = np.array([1e-5, 1e-7])
        at = pairs[:, :1, None] + np.outer([-1, 1], nearness) * np.maximum(pairs[:, :1, None], 1)
        points = locate(np.repeat(line, 4), at.ravel())
        density = target.log_density(points).reshape(-1, 2)
        log = log_sizes(points).reshape(-1, len(density), 2) + np.log(nearness)
        # So far out, the density changes even across this little step, but not as a power of the distance.
        change = np.diff(density)[:, 0]
        change = np.where(density[:, 0] < density[:, 0].max().clip(self._layout.modes[0].height) - 100, 0, change)
        return ((np.diff(log)[..., 0] + change > -0.02) & np.isfinite(density).all(1)).any(1)


def _levels_off(log: Array, linear: Array, distances: Array = FAR) -> tuple[Array, Array]:
    """Whether an integrand fails to fall across its last three values that are numbers; and where the last is.

    On a linear axis it must fall faster than 1 / distance. On a logarithmic one, any fall is exponential.
    """
    log = log + linear * np.log(distances)
    rises = np.diff(log)
    usable = np.isfinite(rises)
    last = usable.shape[-1] - 1 - usable[..., ::-1].argmax(-1)
    slack = np.where(linear, 1e-3 * np.diff(np.log(distances)), 0.02 + 1e-5 * np.diff(distances))
    level = (rises > -slack) & usable & (log[..., 1:] > -_ALL_ROUNDING)
    return np.take_along_axis(level, np.maximum(last[..., None] - [0, 1], 0), -1).all(-1), last + 1
