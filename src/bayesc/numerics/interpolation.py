"""A polynomial in place of an expensive smooth function of a few numbers, where a large batch of points repays it.

It is Newton's interpolation on Leja points, with terms added along whichever axes need them (Chkifa, Cohen and
Schwab 2014), and it is used only once it has matched the function at points of the batch.
"""

from collections.abc import Callable
from functools import cache
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import solve_triangular

from bayesc.numerics.arrays import Array

Function: TypeAlias = Callable[[Array], Array]  # from (points, axes) to (points, outputs)
Term: TypeAlias = tuple[int, ...]  # its degree along each axis

TOLERANCE = 1e-6  # of a log density, where a grid accepts 1e-4
MOMENT_TOLERANCE = 1e-5  # of a mean in sds, and of a log variance, which is twice that of an sd

_HIGHEST_DEGREE = 40
_FEWEST_POINTS = 150  # of a batch
_SHARE, _MOST_TERMS = 0.4, 600  # of the batch, that may be spent on a polynomial
_WIDEST = 10.0  # in logarithms of weights, a function bends over distances of about pi
_CHECKS, _SLACKS = 3, (3, 5, 10)  # points at which it is tried, and by how many tolerances it may be off there in turn
_MARGIN = 1.1  # of a box, over its points
_CAUTION = 2.0  # by which the terms may fall more slowly than they have so far
_SAMPLED = 1000  # points that stand for a posterior
_AVERAGING = 6  # by which errors may be larger in the mean square, as they change sign and an average is far better
_LOOSEST = 2e5  # tolerances, by which a polynomial may be off even where a posterior has no mass


class Mass(NamedTuple):
    """The nodes of a posterior, in rows, and the weights by which errors at them count."""

    points: Array
    weights: Array


class Interpolated:
    """`tolerance` gives the error that each output may have, from the outputs at one point.

    The function takes as long for one point as for `together`. If the results are only to be averaged over a `mass`,
    the error is a root mean square over it, which takes far fewer terms than a bound that holds at its edges.
    """

    def __init__(
        self, function: Function, tolerance: Callable[[Array], Array], together: int = 1, mass: Mass | None = None
    ) -> None:
        self._together, self._mass = together, mass
        self._function, self._tolerance, self._pieces = function, tolerance, list[_Polynomial]()
        self._failures: list[tuple[float, float]] = []  # terms and volume; a sampler's batches are all much the same

    def focus(self, mass: Mass) -> None:
        """Forgets what was fitted to an earlier mass."""
        self._mass, self._pieces = mass, [piece for piece in self._pieces if piece.sample is None]

    def __call__(self, points: Array, outputs: Array | slice, most: float = _MOST_TERMS) -> tuple[Array, Array]:
        """The chosen outputs at the points that are served, and which those are. A new polynomial for just these
        points may have `most` terms."""
        found, served = np.empty((len(points), 0)), np.zeros(len(points), bool)

        def serve(piece: _Polynomial) -> None:
            nonlocal found
            inside = ~served & (np.abs(points - piece.centre) <= piece.reach).all(1)
            if inside.all():
                found = piece.basis(points) @ piece.coefficients[:, outputs]
            elif inside.any():
                values = piece.basis(points[inside]) @ piece.coefficients[:, outputs]
                found = found if found.size else np.zeros((len(points), values.shape[1]))
                found[inside] = values
            served[inside] = True

        def add(piece: _Polynomial, terms: float) -> None:
            if piece.fit(self._function, self._tolerance, self._together, min(terms, _MOST_TERMS)):
                self._pieces.append(piece)
                serve(piece)

        for piece in self._pieces:
            serve(piece)
        if self._mass and np.count_nonzero(~served) >= _SHARE * _FEWEST_POINTS:
            mass, self._mass = self._mass, None
            if np.ptp(mass.points, axis=0).max() <= _WIDEST:
                add(_Polynomial(*mass), _SHARE * len(mass.points))
        for cluster in _clusters(points[~served & np.isfinite(points).all(1)]) if most else ():
            terms, volume = min(_SHARE * len(cluster), most), np.ptp(cluster, axis=0).prod()
            if not any(terms < 2 * tried and volume > failed / 8 for tried, failed in self._failures):
                pieces = len(self._pieces)
                add(_Polynomial(cluster), terms)
                self._failures += [(terms, volume)] * (len(self._pieces) == pieces)
        return found, served


def _clusters(points: Array) -> list[Array]:
    if len(points) < _FEWEST_POINTS:
        return []
    low, high = points.min(0), points.max(0)
    if (high - low)[axis := np.argmax(high - low)] <= _WIDEST:
        return [points]
    below = points[:, axis] < (low + high)[axis] / 2
    return _clusters(points[below]) + _clusters(points[~below])


class _Polynomial:
    """On a box a little larger than the points' own, since the next batch is often much the same."""

    def __init__(self, points: Array, weights: Array | None = None) -> None:
        low, high = points.min(0), points.max(0)
        self.centre, self.reach = (low + high) / 2, _MARGIN / 2 * (high - low) + 1e-12 * (1 + np.abs(high))
        self.degrees, self.coefficients = np.zeros((0, len(low)), np.intp), np.zeros((0, 0))
        self._rules, self.sample, rng = [_even_leja()] * len(low), None, np.random.default_rng(0)
        if weights is not None:
            points = self.sample = points[rng.choice(len(points), _SAMPLED, p=weights)]
            self._rules = [_leja(_bell(x)) for x in ((points - self.centre) / self.reach).T]
        self._tried = points[rng.choice(len(points), _CHECKS, False)]

    def basis(self, points: Array, degrees: Array | None = None) -> Array:
        """(points, terms). Each term is 1 at its own node, and 0 at those of lower degree."""
        degrees = self.degrees if degrees is None else degrees
        terms = np.ones((len(degrees), len(points)))
        for x, own, (nodes, scales) in zip(
            ((points - self.centre) / self.reach).T, degrees.T, self._rules, strict=True
        ):
            top = own.max()
            products = np.vstack([np.ones(len(x)), (x - nodes[:top, None]).cumprod(0)]) / scales[: top + 1, None]
            terms *= products[own]
        return terms.T

    def fit(self, function: Function, tolerance: Callable[[Array], Array], together: int, most: float) -> bool:
        """A term is added if those below it say that it will matter; after each failed check, on less of a sign."""
        sizes: dict[Term, float] = {}  # in tolerances
        frontier: dict[Term, tuple[float, ...]] = {}
        truths, failures, fresh, allowed = None, 0, [(0,) * len(self.centre)], np.zeros(0)
        while True:
            while len(fresh) < together and (more := _following(fresh, {*sizes, *fresh})):
                fresh = sorted(fresh + more[: together - len(fresh)])
            if len(sizes) + len(fresh) > most or np.max(fresh) > _HIGHEST_DEGREE:
                return False
            places = [nodes[own] for (nodes, _), own in zip(self._rules, np.transpose(fresh), strict=True)]
            nodes = self.centre + self.reach * np.column_stack(places)
            if not np.isfinite(values := function(nodes)).all():
                return False
            if not sizes:
                allowed, self.coefficients = (
                    tolerance(values[0]) * (1 if self.sample is None else _AVERAGING),
                    values[:0],
                )
            sizes.update(zip(fresh, (np.abs(self._extend(fresh, nodes, values)) / allowed).max(1), strict=True))
            sizes[(0,) * len(self.centre)] = np.inf
            frontier |= {term: _expected(term, sizes) for term in _following(fresh, set(sizes))}
            while not (
                fresh := sorted(term for term, size in frontier.items() if size[failures] > 1 and term not in sizes)
            ):
                truths = function(self._tried) if truths is None else truths
                error = (np.abs(self.basis(self._tried) @ self.coefficients - truths) / allowed).max()
                if error <= _SLACKS[failures]:
                    return True
                if (failures := failures + 1) == len(_SLACKS):
                    return False

    def _extend(self, fresh: list[Term], nodes: Array, values: Array) -> Array:
        """Adds the terms, and gives the size of each in each output."""
        earlier, own = np.split(self.basis(nodes, degrees := np.vstack([self.degrees, fresh])), [-len(fresh)], axis=1)
        surpluses = solve_triangular(own, values - earlier @ self.coefficients, lower=True, unit_diagonal=True)
        self.degrees, self.coefficients = degrees, np.vstack([self.coefficients, surpluses])
        if self.sample is None:
            return surpluses  # no term is larger than 1 in the box
        ends = self.centre + self.reach / _MARGIN * np.array(list(product([-1, 1], repeat=len(self.centre))))
        spread, largest = (np.abs(self.basis(at, np.array(fresh))) for at in (self.sample, ends))
        return surpluses * np.maximum(np.sqrt(np.square(spread).mean(0)), largest.max(0) / _LOOSEST)[:, None]


def _moved(term: Term, step: int) -> list[Term]:
    return [(*term[:k], term[k] + step, *term[k + 1 :]) for k in range(len(term)) if term[k] + step >= 0]


def _following(terms: list[Term], known: set[Term]) -> list[Term]:
    """The terms of one more degree along an axis, of which all the lower ones are known."""
    return sorted({one for term in terms for one in _moved(term, 1) if known.issuperset(_moved(one, -1))} - known)


def _expected(term: Term, sizes: dict[Term, float]) -> tuple[float, ...]:
    """Its size if those below it go on falling as they have; and then two guesses that are more cautious."""
    below, trends = [sizes[one] for one in _moved(term, -1)], []
    for axis in (axis for axis, degree in enumerate(term) if degree > 1):
        earlier, last = (sizes[(*term[:axis], term[axis] - back, *term[axis + 1 :])] for back in (2, 1))
        trends.append(last * (_CAUTION * last / earlier if last < earlier < np.inf else 1))
    return min(*below, max(trends, default=np.inf)), min(below), max(below)


_LINE = np.sin(np.linspace(-np.pi / 2, np.pi / 2, 2001))


def _leja(weights: Array) -> tuple[Array, Array]:
    """Points of [-1, 1], each as far from those before it as can be; and its product of distances from them."""
    nodes, scales, distances = [], [], np.ones(len(_LINE))
    for _ in range(_HIGHEST_DEGREE + 1):
        best = np.abs(distances * weights).argmax()
        nodes.append(_LINE[best])
        scales.append(distances[best])
        distances *= _LINE - _LINE[best]
    return np.array(nodes), np.array(scales)


@cache
def _even_leja() -> tuple[Array, Array]:
    return _leja(1 + 1e-12 * (_LINE == 0))


def _bell(sample: Array) -> Array:
    """The root of a density that is as wide as the sample on each side of its median (Narayan and Jakeman 2014)."""
    low, middle, high = np.quantile(sample, [0.0228, 0.5, 0.9772])
    return np.exp(-(((_LINE - middle) / (np.where(middle > _LINE, middle - low, high - middle) + 1e-2)) ** 2))
