"""The quick rule for one smooth hill: the trapezoid rule on a product of axes, each stretched by a sinh.

Its error falls exponentially with the step. The lattices of every other node show how large it is.
"""

import math
from functools import cache, cached_property, lru_cache, reduce
from itertools import product

import numpy as np

from bayesc.engines.grid.guess import WORTH_GUESSING, Guess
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
_ROUGH_TOLERANCES = (3e-7, 3e-7, 2e-5)  # at a kink or a wall it is not: these are what a nested rule would reach
_WIDENING = (1.8, 10.0)  # the least and the most, of a reach that has left mass outside
_SLOWEST_FALL = 1000  # layers of nodes, in which what lies beyond a face is taken to die away
_LEAST_WIDTH = 0.35  # of an axis with the others fixed, beside its whole width; below that the lattice is sheared


class Lattice:
    """A point is `centre + basis @ w`, where coordinate k of w runs over `axes[k]`.

    An `inner` lattice has the same steps and nearer ends, so its nodes need not be evaluated again.
    """

    def __init__(
        self,
        target: Target,
        centre: Array,
        basis: Array,
        steps: Array,
        ends: Array,
        guess: Guess | None = None,
        inner: "Lattice | None" = None,
    ) -> None:
        self.centre, self.basis, self.steps, self.ends, self.guess = centre, basis, steps, ends, guess
        size, spacings = len(centre), (steps / _CORE).tolist()
        even = [(np.arange(low, high + 1) + _OFFSETS[k]) * spacings[k] for k, (low, high) in enumerate(ends.tolist())]
        self.axes, self.widths = zip(*map(sinh_trapezoid, even, spacings, [_CORE] * size), strict=True)
        self.shape = tuple(map(len, even))
        points = centre
        for k, w in enumerate(self.axes):
            points = points[..., None] + (basis[:, k, None] * w).reshape(size, *(1,) * k, -1)
        self.points = points.reshape(size, -1)
        volumes = reduce(np.multiply.outer, self.widths)
        if guess:
            self.log = guess.log_density(self.points, volumes.ravel()).reshape(self.shape)
        elif inner:
            margins = np.abs(ends - inner.ends).astype(int)
            self.log = np.pad(inner.log, margins, constant_values=np.nan)
            fresh = np.isnan(self.log)
            self.log[fresh] = target.log_density(self.points.compress(fresh.ravel(), 1))
        else:
            self.log = target.log_density(self.points).reshape(self.shape)
        top = self.log.max()
        masses = np.exp(self.log - top) * volumes
        total = masses.sum()
        masses /= total
        self.weights = masses.ravel()
        self.log_mass = float(top + np.log(total) + np.log(basis.diagonal()).sum())  # in some order, it is triangular
        self.wider: Lattice | None = None  # for functions that grow too fast for this one, once any has asked
        self.rough = False  # a kink or a wall passes through the mass
        if target.tests:
            pieces = target.function(signature(target.tests))(self.points)[0]
            self.rough = self.weights @ (pieces != pieces[self.weights.argmax()]) > 1e-9 or self._meets_wall()
        # A coordinate shows a ripple whose phase hides it from the plain sum.
        factors = [np.concatenate([signs := _alternating(len(w)), signs * w / 2]) for w in self.axes]
        self.ripples = np.abs(_contracted(masses, factors).take(_ripple_places(size)))
        self.margins = [np.add.reduce(masses, tuple(k for k in range(size) if k != axis)) for axis in range(size)]
        self.edges = np.array([(margin[0], margin[-1]) for margin in self.margins])
        self.error = float(max(self.ripples[0]) * (1 if self.rough else 0.01) + self.edges.sum())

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

    def means(self, values: Array) -> tuple[Array, Array]:
        """Of smooth functions, given as (functions, nodes); and their errors."""
        values = np.where(self.weights > 0, values, 0)
        means = values @ self.weights
        terms = (values - means[:, None]) * self.weights
        ripples = ripples_of(terms.reshape(-1, *self.shape))
        whole, edges, inner = (np.abs(terms) @ self._layers).T
        beyond = edges * np.clip(edges / np.maximum(inner - edges, 1e-300), 2, _SLOWEST_FALL)  # as a geometric series
        gain = 1 if self.rough else np.minimum(np.maximum(10 * ripples / (whole + 1e-300), 0.01), 1)
        return means, gain * ripples + beyond

    @cached_property
    def _layers(self) -> Array:
        """(nodes, 3): 1, the number of faces on which the node lies, and the number that it lies next to."""
        counts = np.zeros((3, *self.shape))
        counts[0] = 1
        for axis, length in enumerate(self.shape):
            counts[1].swapaxes(0, axis)[:: length - 1] += 1
            counts[2].swapaxes(0, axis)[1 :: length - 3] += 1
        return counts.reshape(3, -1).T


def ripples_of(terms: Array) -> Array:
    """For each in the first axis, the greatest of its sums whose sign alternates along some of the other axes."""
    sums = _contracted(terms, [_alternating(length) for length in terms.shape[1:]])
    return np.abs(sums.reshape(-1, len(terms))[1:]).max(0)


def _contracted(values: Array, factors: list[Array]) -> Array:
    """Each of the last axes is summed against the rows of its factor. Those become the first axes, in order."""
    for factor in reversed(factors):
        values = factor @ values.reshape(-1, factor.shape[1]).T
    return values


def fit(target: Target, rays: Rays, first: int = 0) -> Lattice | None:
    """A lattice that has converged, if there is one of a fair size. Its coordinate `first` is that axis alone."""
    size, mode = target.size, rays.mode
    basis, steps = _frame(mode, rays.sds, first)
    steps *= _BOLDER if size > 1 and target.cost > _EXPENSIVE else 1
    reach = _reach(rays, mode, basis, _DEPTHS[size - 1])
    previous, guess, inner = np.inf, None, None
    for _ in range(6):
        ends = np.ceil(_CORE * np.arcsinh(reach / _CORE) / steps[:, None]) * [-1, 1]
        count = _count(ends)
        target.expect(min(count, _MOST_NODES[size - 1]))
        if not count <= _MOST_NODES[size - 1] or not target.affordable(count * (guess.share if guess else 1)):
            return None
        if target.interpolated and target.cost > WORTH_GUESSING and previous == np.inf and not first:
            guess = Guess(target, mode, basis, reach / np.sqrt(2 * _DEPTHS[size - 1]))
        lattice = Lattice(target, mode.point, basis, steps, ends, guess, inner)
        unclosed = lattice.edges > _EDGE_SHARES[size - 1]
        ripples, tolerance = lattice.ripples.max(0), _ROUGH_TOLERANCES[size - 1] if lattice.rough else _TOLERANCE
        if not unclosed.any() and (ripples < tolerance).all():
            return lattice
        if not ripples.max() < min(0.1, previous / 4):  # it is not converging as it would on a smooth hill
            return None
        previous = np.inf if unclosed.any() else ripples.max()
        inner = lattice if ripples.max() < tolerance else None
        shortfalls = math.log(_EDGE_SHARES[size - 1]) / np.log(lattice.edges)
        reach = reach * np.where(unclosed, np.clip(shortfalls**2, *_WIDENING), 1)
        worst = (ripples * _sets_of_axes(size)).max(1)
        steps = steps * np.where(worst < tolerance, 1, np.clip(0.85 * np.log(worst) / np.log(tolerance), 0.4, 0.8))
    return None


def respaced(target: Target, grid: Lattice, factors: Array, widening: float = 1.0) -> Lattice | None:
    """With each step multiplied, and the reach by about `widening`; None if that would take too many nodes."""
    more = _CORE * math.log(widening) / grid.steps[:, None]
    ends = np.ceil((np.abs(grid.ends) + more) / factors[:, None]) * [-1, 1]
    count = _count(ends)
    fits = count <= _MOST_NODES[target.size - 1] and target.affordable(count * (grid.guess.share if grid.guess else 1))
    return Lattice(target, grid.centre, grid.basis, grid.steps * factors, ends, grid.guess) if fits else None


def _count(ends: Array) -> float:
    return math.prod(high - low + 1 for low, high in ends.tolist())


def _frame(mode: Mode, sds: Array, first: int) -> tuple[Array, Array]:
    """The basis, and the steps along it."""
    size = len(sds)
    if size == 1:
        return sds[None], np.array(_STEPS[:1])
    widths = np.square(np.linalg.inv(mode.root / sds[:, None])).sum(0) ** -0.5
    if widths.min() > _LEAST_WIDTH:
        return np.diag(sds), _STEPS[size - 1] * np.minimum(1, 1.3 * widths)
    order = np.roll(np.arange(size), -first)
    triangle = np.linalg.qr(mode.root[order].T).R.T
    basis = np.empty((size, size))
    basis[np.ix_(order, order)] = triangle * np.sign(triangle.diagonal())
    return basis, np.full(size, _STEPS[size - 1])


def _reach(rays: Rays, mode: Mode, basis: Array, depth: float) -> Array:
    """(coordinates, 2): how far back and forward the rays go before the density has fallen by `depth`."""
    falls = np.log(np.minimum(np.maximum((mode.log_density - rays.log) / depth, 1e-3 / depth), 1e300))
    count, length = falls.shape
    last = ((falls[:, :-1] < 0) * np.arange(length - 1)).argmax(1) + np.arange(0, count * length, length)
    pair = np.array([last, last + 1])
    before, after = falls.take(pair)
    share = np.minimum(np.maximum(before / (before - after - 1e-9), 0), 1)
    near, far = rays.offsets.reshape(len(basis), -1).take(pair, 1).swapaxes(0, 1)
    ends = near * np.fmax(far / near, 0) ** share
    ends = np.linalg.solve(basis, ends) if len(basis) > 1 else ends / basis
    reach = np.array([(max(-min(row), 3), max(*row, 3)) for row in ends.tolist()])
    # A slow tail is slower still off the rays, and costs few nodes.
    return reach * np.minimum(np.maximum(reach / 7, 1), 1.25)


@lru_cache(maxsize=256)
def _alternating(length: int) -> Array:
    signs = np.ones((2, length))
    signs[1, 1::2] = -1
    return signs


@cache
def _ripple_places(size: int) -> Array:
    """For 1 and for each coordinate, where its ripples stand among the sums against four factors on every axis."""
    doubled = 2 * np.eye(size + 1, size, -1, dtype=int)[:, :, None]
    return 4 ** np.arange(size)[::-1] @ (doubled + _sets_of_axes(size))


@cache
def _sets_of_axes(size: int) -> Array:
    """(axes, sets): whether each axis alternates, in the order of `Lattice.ripples`."""
    return np.array(list(product([0, 1], repeat=size))[1:]).T
