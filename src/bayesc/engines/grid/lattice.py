"""The quick rule for one smooth hill: the trapezoid rule on a product of axes, each stretched by a sinh.

Its error falls exponentially with the step. The lattices of every other node show how large it is.
"""

from functools import cache, reduce
from itertools import product

import numpy as np

from bayesc.engines.grid.rays import Rays
from bayesc.engines.grid.target import Target
from bayesc.expr import Array
from bayesc.expr.solve import signature
from bayesc.numerics.optimise import Mode
from bayesc.numerics.rules import sinh_trapezoid

_CORE = 3.0  # within about this many standard deviations, steps are even
_STEPS = (0.12, 0.44, 0.46)  # in standard deviations, by the number of axes
_EXPENSIVE, _BOLDER = 15_000, 1.3  # an expensive density has many rows, and so is likely to be close to a Gaussian
_OFFSETS = (0.137, 0.411, -0.293)  # of a step, as a mode at 0 may be where an expression has a pole
_DEPTHS = (30.0, 21.0, 19.0)  # by which the log density has fallen at the edge
_EDGE_SHARES = (1e-11, 2e-8, 1e-7)
_MOST_NODES = (1500, 30_000, 700_000)
_TOLERANCE = 2e-4  # between sub-lattices, of which the error of the whole is about the square
_ROUGH_TOLERANCE = 3e-7  # at a kink or a wall it is not
_LEAST_WIDTH = 0.35  # of an axis with the others fixed, beside its whole width; below that the lattice is sheared


class Lattice:
    """A point is `centre + basis @ w`, where coordinate k of w runs over `axes[k]`."""

    def __init__(self, target: Target, centre: Array, basis: Array, steps: Array, ends: Array) -> None:
        self.centre, self.basis, self.steps, self.ends = centre, basis, steps, ends
        even = [steps[k] * (np.arange(low, high + 1) + _OFFSETS[k]) / _CORE for k, (low, high) in enumerate(ends)]
        rules = [sinh_trapezoid(u, step / _CORE, _CORE) for u, step in zip(even, steps, strict=True)]
        self.axes, self.widths = zip(*rules, strict=True)
        self.shape = tuple(map(len, even))
        grids = np.array(np.meshgrid(*self.axes, indexing="ij", copy=False))
        self.points = centre[:, None] + basis @ grids.reshape(len(centre), -1)
        self.log = target.log_density(self.points).reshape(self.shape)
        top = self.log.max()
        masses = np.exp(self.log - top) * reduce(np.multiply.outer, self.widths)
        total = masses.sum()
        self.weights = (masses / total).ravel()
        self.log_mass = float(top + np.log(total) + np.linalg.slogdet(basis)[1])
        self.rough = False  # a kink or a wall passes through the mass
        if target.tests:
            pieces = target.function(signature(target.tests))(self.points)[0]
            self.rough = self.weights @ (pieces != pieces[self.weights.argmax()]) > 1e-9 or self._meets_wall()
        # A coordinate shows a ripple whose phase hides it from the plain sum.
        self.ripples = self._ripples(np.vstack([np.ones(self.weights.shape), *grids.reshape(len(centre), -1) / 2]))
        self.margins = [self.margin(self.weights, axis) for axis in range(len(centre))]
        ripple = self.ripples[0].max()
        self.error = float(ripple * (1 if self.rough else 0.01) + sum(m[0] + m[-1] for m in self.margins))

    def _meets_wall(self) -> bool:
        dead, weights = self.log == -np.inf, self.weights.reshape(self.shape)
        return any((weights * np.roll(dead, step, axis)).sum() > 1e-9 for axis in range(dead.ndim) for step in (-1, 1))

    def resolves(self, mode: Mode) -> bool:
        """Whether the place where another search ended lies among nodes that are close enough to see it."""
        inverse = np.linalg.inv(self.basis)
        at, widths = (
            inverse @ (mode.point - self.centre),
            1 / np.linalg.norm(np.linalg.inv(inverse @ mode.root), axis=0),
        )
        gaps = [np.interp(*place, np.inf, np.inf) for place in zip(at, self.axes, self.widths, strict=True)]
        return bool((gaps < 2 * widths).all())

    def margin(self, values: Array, axis: int) -> Array:
        others = tuple(other for other in range(len(self.shape)) if other != axis)
        return values.reshape(self.shape).sum(others)

    def means(self, values: Array) -> tuple[Array, Array]:
        """Of smooth functions, given as (functions, nodes); and their errors."""
        values = np.where(self.weights > 0, values, 0)
        means = values @ self.weights
        centred = values - means[:, None]
        ripples = self._ripples(centred).max(1)
        sizes = np.abs(centred) * self.weights
        shaped = sizes.reshape(-1, *self.shape)
        edges = sum(shaped.take([0, -1], axis).reshape(len(means), -1).sum(1) for axis in range(1, shaped.ndim))
        gain = 1 if self.rough else np.clip(10 * ripples / (sizes.sum(1) + 1e-300), 0.01, 1)
        return means, gain * ripples + 2 * edges

    def _ripples(self, values: Array) -> Array:
        """For each function, its sum with the sign alternating along each set of axes."""
        sums = (values * self.weights).reshape(-1, *self.shape)
        for length in reversed(self.shape):
            sums = np.moveaxis(sums @ _alternating(length), -1, 1)
        return np.abs(sums.reshape(len(values), -1)[:, 1:])


def fit(target: Target, rays: Rays, first: int = 0) -> Lattice | None:
    """A lattice that has converged, if there is one of a fair size. Its coordinate `first` is that axis alone."""
    size, mode = target.size, rays.mode
    basis, steps = _frame(mode, rays.sds, first)
    steps *= _BOLDER if size > 1 and target.cost > _EXPENSIVE else 1
    reach = _reach(rays, mode, basis, _DEPTHS[size - 1])
    previous = np.inf
    for _ in range(6):
        ends = np.ceil(_CORE * np.arcsinh(reach / _CORE) / steps[:, None]) * [-1, 1]
        count = np.prod(np.diff(ends) + 1)
        target.expect(min(count, _MOST_NODES[size - 1]))
        if not count <= _MOST_NODES[size - 1] or not target.affordable(count):
            return None
        lattice = Lattice(target, mode.point, basis, steps, ends)
        unclosed = np.array([margin[[0, -1]] for margin in lattice.margins]) > _EDGE_SHARES[size - 1]
        ripples, tolerance = lattice.ripples.max(0), _ROUGH_TOLERANCE if lattice.rough else _TOLERANCE
        if not unclosed.any() and (ripples < tolerance).all():
            return lattice
        if not ripples.max() < min(0.1, previous / 4):  # it is not converging as it would on a smooth hill
            return None
        previous = np.inf if unclosed.any() else ripples.max()
        reach = np.where(unclosed, 1.8 * reach, reach)
        worst = (ripples * _sets_of_axes(size)).max(1)
        steps = steps * np.where(worst < tolerance, 1, np.clip(0.85 * np.log(worst) / np.log(tolerance), 0.4, 0.8))
    return None


def respaced(target: Target, grid: Lattice, factors: Array) -> Lattice | None:
    """Over the same region, with each step multiplied; None if that would take too many nodes."""
    ends = np.ceil(np.abs(grid.ends) / factors[:, None]) * [-1, 1]
    count = np.prod(np.diff(ends) + 1)
    fits = count <= _MOST_NODES[target.size - 1] and target.affordable(count)
    return Lattice(target, grid.centre, grid.basis, grid.steps * factors, ends) if fits else None


def _frame(mode: Mode, sds: Array, first: int) -> tuple[Array, Array]:
    """The basis, and the steps along it."""
    size = len(sds)
    widths = 1 / np.linalg.norm(np.linalg.inv(mode.root / sds[:, None]), axis=0)
    if widths.min() > _LEAST_WIDTH:
        return np.diag(sds), _STEPS[size - 1] * np.minimum(1, 1.3 * widths)
    order = np.roll(np.arange(size), -first)
    triangle = np.linalg.qr(mode.root[order].T).R.T
    basis = np.empty((size, size))
    basis[np.ix_(order, order)] = triangle * np.sign(triangle.diagonal())
    return basis, np.full(size, _STEPS[size - 1])


def _reach(rays: Rays, mode: Mode, basis: Array, depth: float) -> Array:
    """(coordinates, 2): how far back and forward the rays go before the density has fallen by `depth`."""
    falls = np.log(np.clip(mode.log_density - rays.log, 1e-3, 1e300))
    each = np.arange(len(falls))
    within = falls[:, :-1] < np.log(depth)
    last = np.where(within.any(1), within.shape[1] - 1 - within[:, ::-1].argmax(1), 0)
    share = np.clip((np.log(depth) - falls[each, last]) / (falls[each, last + 1] - falls[each, last] + 1e-9), 0, 1)
    near, far = rays.offsets[:, each, last], rays.offsets[:, each, last + 1]
    ends = np.linalg.solve(basis, np.sign(near) * np.abs(near) ** (1 - share) * np.abs(far) ** share)
    reach = np.maximum(np.column_stack([-ends.min(1), ends.max(1)]), 3)
    return reach * np.clip(reach / 7, 1, 1.25)  # a slow tail is slower still off the rays, and costs few nodes


@cache
def _alternating(length: int) -> Array:
    return np.column_stack([np.ones(length), (-1.0) ** np.arange(length)])


@cache
def _sets_of_axes(size: int) -> Array:
    """(axes, sets): whether each axis alternates, in the order of `Lattice.ripples`."""
    return np.array(list(product([0, 1], repeat=size))[1:]).T
