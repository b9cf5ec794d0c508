"""Which integrals are infinite. No grid can show that, since every grid gives a number; the far tails can."""

import numpy as np

from bayesc.engines.grid.nested import Layout, Nested, axes_in_order
from bayesc.engines.grid.rays import FAR, Rays
from bayesc.engines.grid.target import Function, Target
from bayesc.expr import Array, Node
from bayesc.expr.solve import signature, switches
from bayesc.numerics.roots import crossings
from bayesc.numerics.tails import NEARNESS, Verdict, at_pole, falls_throughout, verdict

_FARTHEST_LOGARITHM = 2.0**20  # past this, rounding hides a slope
_DEEPEST = 1500  # below the mode and any level ray, a marginal density has fallen for good
_BEYOND_DOUBLES = 700
_ERROR = 0.02  # of a far log density that is itself an integral, or whose terms on a logarithmic axis may cancel
_HUGE = np.log(1e299)
_LOG_FAR = np.log(FAR)
_PROBES = FAR[[1, 2, 3, 5, 6, 7, 9, 11, 13]]


class Tails:
    """Each method takes functions that are never negative, and says which of them have infinite means."""

    def __init__(self, target: Target, layout: Layout, rays: Rays) -> None:
        self._target, self._rays = target, rays
        self._lowest = rays.mode.log_density  # of the places where a ray has levelled off
        self._layout = layout
        self._linear = (~target.logarithmic @ (rays.directions != 0))[:, None]  # by ray
        self._log_distances = np.where(self._linear, _LOG_FAR, FAR)

    def along_rays(self, log_sizes: Array | float = 0.0) -> Verdict:
        """Given the functions' logarithms at the rays' points. With several axes this is a sign, not a proof."""
        rays, target, linear = self._rays, self._target, self._linear
        far = slice(-len(FAR), None)
        sizes = (np.zeros(rays.log.size) + log_sizes).reshape(-1, *rays.log.shape)[..., far]
        if falls_throughout(self._log_distances, rays.log[:, far] + linear * _LOG_FAR + sizes, _ERROR):
            nothing = np.zeros(len(sizes), bool)
            return Verdict(nothing, nothing, np.full(len(sizes), len(FAR) - 1))
        offsets = np.abs(rays.offsets[..., far])
        usable = (offsets[target.logarithmic] <= _FARTHEST_LOGARITHM * rays.units.max()).all(0)
        mass = np.where(usable, rays.log[:, far], np.nan)
        found = _on_axis(FAR, linear, mass, sizes, error=np.where(linear, 0, _ERROR))
        level, last = found.suspect, found.last
        if not level.any():
            return found.of_any()
        if target.proper_prior:  # then a ray that ends so low has only crossed a valley
            level &= (
                np.take_along_axis(mass + sizes, last[..., None], -1)[..., 0] > rays.mode.log_density - _BEYOND_DOUBLES
            )
        if level.any() and target.jumps:
            pieces = target.function(signature(target.jumps))(rays.points).reshape(rays.log.shape)[:, far]
            each, following = np.arange(len(pieces)), np.minimum(last + 1, len(FAR) - 1)
            level &= (pieces[each, last] == pieces[each, following]) | (rays.log[each, following - len(FAR)] > -np.inf)
        if level.any():
            ends = rays.log[np.arange(len(rays.log)), last - len(FAR)]
            self._lowest = min(self._lowest, ends[level].min())
        return found.only(level).of_any()

    def swamped(self, log_sizes: Array) -> Array:
        """Whether, at some point of the rays, a function outweighs the density's fall by more than doubles can hold."""
        falls = self._rays.mode.log_density - self._rays.log.ravel()
        return np.asarray(((log_sizes > 1.001 * falls + _BEYOND_DOUBLES) & (log_sizes < np.inf)).any(1))

    def along_axis(self, axis: int, sizes: Function | None = None, width: int = 1) -> tuple[Verdict, bool]:
        """From the far marginal density of one axis; and whether that could be computed on both sides."""
        target, rays = self._target, self._rays
        at = rays.centre[axis] + rays.units[axis] * np.outer([-1, 1], _PROBES)
        basis = axes_in_order(target, axis)
        # Far from a mode, the lean of its Gaussian may mislead, so the search also begins straight across from it.
        layout = self._layout._replace(modes=[rays.mode, rays.mode._replace(root=np.diag(rays.sds))])
        nested = Nested(target, layout, basis, features=sizes, width=width, tolerance=1e-3, most_panels=60)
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
        log_means = np.where(usable, np.log(means), np.nan).reshape(-1, *at.shape)
        sides = _on_axis(_PROBES, ~target.logarithmic[axis], found.log.reshape(at.shape), log_means, _ERROR)
        level = ~fallen.reshape(at.shape)[[0, 1], sides.last]
        if target.jumps and not target.logarithmic[axis]:  # a tail that ends at a wall is no tail
            level &= ((found.log.reshape(at.shape) > -np.inf) | (at >= target.ceilings[axis])).all(1)
        return sides.only(level).of_any(), bool((exact | fallen).reshape(at.shape)[:, :2].all())

    def at_poles(self, node: Node, sizes: Function | None = None) -> Array:
        """From the places where something by which `node` divides passes through 0."""
        target, rays = self._target, self._rays
        tests = target.continuous(switches(node, poles=True))
        if not tests:
            return np.array([False])
        piece = target.function(signature(tests))
        directions = np.hstack([rays.directions * (~target.integer * unit)[:, None] for unit in (rays.sds, rays.units)])

        def locate(line: Array, at: Array) -> Array:
            return rays.centre[:, None] + directions[:, line] * at

        lines = np.arange(directions.shape[1])
        reach = np.tile(np.sinh(np.linspace(-0.01, 15, 61)), (len(lines), 1))
        line, pairs = crossings(lambda *where: piece(locate(*where)), lines, reach, 1e-15, most=200)
        if not len(line):
            return np.array([False])
        pole = pairs[:, :1, None]
        at = pole + np.outer([-1, 1], NEARNESS) * np.maximum(pole, 1)
        points = locate(np.repeat(line, at[0].size), at.ravel())
        density = target.log_density(points).reshape(-1, len(NEARNESS))
        log_sizes = np.log(sizes(points)).reshape(-1, *density.shape) if sizes else 0.0
        return np.atleast_1d(at_pole(density, log_sizes).infinite.any(-1))


def _on_axis(distances: Array, linear: Array, log_density: Array, log_sizes: Array, error: Array | float) -> Verdict:
    """A distance along a logarithmic axis is a logarithm already. A density of 0 far out may be only an underflow."""
    log_density, log_sizes = (np.where(each > -np.inf, each, np.nan) for each in (log_density, log_sizes))
    logs = np.log(distances)
    return verdict(np.where(linear, logs, distances), log_density + linear * logs, log_sizes, error)
