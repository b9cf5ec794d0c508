"""A polynomial in place of an expensive smooth function of a few numbers, where a large batch of points repays it.

It is Newton's interpolation on Leja points, with terms added along whichever axes need them (Chkifa, Cohen and
Schwab 2014), and it is used only once it has matched the function at points of the batch.
"""

from collections.abc import Callable
from functools import cache
from typing import TypeAlias

import numpy as np
from scipy.linalg import solve_triangular

from bayesc.numerics.arrays import Array

Function: TypeAlias = Callable[[Array], Array]  # from (points, axes) to (points, outputs)

_HIGHEST_DEGREE = 40
_FEWEST_POINTS = 150  # of a batch
_SHARE, _MOST_TERMS = 0.4, 600  # of the batch, that may be spent on a polynomial
_WIDEST = 10.0  # in logarithms of weights, a function bends over distances of about pi
_CHECKS, _SLACK = 3, 10  # points at which it is tried, and by how many tolerances it may be off there


class Interpolated:
    """`tolerance` gives the error that each output may have, from the outputs at one point.

    The function takes as long for one point as for `together`.
    """

    def __init__(self, function: Function, tolerance: Callable[[Array], Array], together: int = 1) -> None:
        self._together = together
        self._function, self._tolerance, self._pieces = function, tolerance, list[_Polynomial]()

    def __call__(self, points: Array, outputs: Array) -> tuple[Array, Array]:
        """The chosen outputs, and which of the points were served."""
        found, served = np.empty((len(points), len(outputs))), np.zeros(len(points), bool)

        def serve(piece: _Polynomial) -> None:
            inside = ~served & (np.abs(points - piece.centre) <= piece.reach).all(1)
            if inside.any():
                found[inside], served[inside] = piece.basis(points[inside]) @ piece.coefficients[:, outputs], True

        for piece in self._pieces:
            serve(piece)
        for cluster in _clusters(points[~served & np.isfinite(points).all(1)]):
            if (piece := _Polynomial(cluster)).fit(self._function, self._tolerance, cluster, self._together):
                self._pieces.append(piece)
                serve(piece)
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

    def __init__(self, points: Array) -> None:
        low, high = points.min(0), points.max(0)
        self.centre, self.reach = (low + high) / 2, 0.55 * (high - low) + 1e-12 * (1 + np.abs(high))
        self.degrees, self.coefficients = np.zeros((0, len(low)), np.intp), np.zeros((0, 0))

    def basis(self, points: Array) -> Array:
        """(points, terms). Each term is 1 at its own node, 0 at those of lower degree, and nowhere larger than 1."""
        nodes, scales = _leja()
        top, terms = self.degrees.max(), np.ones((len(self.degrees), len(points)))
        for x, degrees in zip(((points - self.centre) / self.reach).T, self.degrees.T, strict=True):
            products = np.vstack([np.ones(len(x)), (x - nodes[:top, None]).cumprod(0)]) / scales[: top + 1, None]
            terms *= products[degrees]
        return terms.T

    def fit(self, function: Function, tolerance: Callable[[Array], Array], points: Array, together: int) -> bool:
        """At first a term is added only if all those just below it mattered; if that fails its check, if any did."""
        known: set[tuple[int, ...]] = set()
        large: set[tuple[int, ...]] = set()
        tried, truths, is_sparing = points[np.random.default_rng(0).choice(len(points), _CHECKS, False)], None, True
        fresh, allowed = [(0,) * len(self.centre)], np.zeros(0)
        while fresh:
            while len(fresh) < together and (more := _following(fresh, known | {*fresh})):
                fresh = sorted(fresh + more[: together - len(fresh)])
            if len(known) + len(fresh) > min(_SHARE * len(points), _MOST_TERMS) or np.max(fresh) > _HIGHEST_DEGREE:
                return False
            nodes = self.centre + self.reach * _leja()[0][np.array(fresh)]
            if not np.isfinite(values := function(nodes)).all():
                return False
            if not known:
                allowed, self.coefficients = tolerance(values[0]), values[:0]
            self.degrees = np.vstack([self.degrees, fresh])
            earlier, own = np.split(self.basis(nodes), [len(known)], axis=1)
            surpluses = solve_triangular(own, values - earlier @ self.coefficients, lower=True, unit_diagonal=True)
            self.coefficients = np.vstack([self.coefficients, surpluses])
            wanting = (np.abs(surpluses) > allowed).any(1) | (not known)
            known.update(fresh)
            large.update(wanted := [term for term, wants in zip(fresh, wanting, strict=True) if wants])
            fresh = [term for term in _following(wanted, large if is_sparing else known) if term not in known]
            if not fresh:
                truths = function(tried) if truths is None else truths
                errors = np.abs(self.basis(tried) @ self.coefficients - truths)
                if (errors <= (1 if is_sparing else _SLACK) * allowed).all():
                    return True
                fresh, is_sparing = _following(sorted(large), known), False
        return bool((errors <= _SLACK * allowed).all())


def _following(terms: list[tuple[int, ...]], known: set[tuple[int, ...]]) -> list[tuple[int, ...]]:
    """The terms of one more degree along an axis, of which all the lower ones are known."""

    def moved(term: tuple[int, ...], step: int) -> list[tuple[int, ...]]:
        return [(*term[:k], term[k] + step, *term[k + 1 :]) for k in range(len(term)) if term[k] + step >= 0]

    return sorted({one for term in terms for one in moved(term, 1) if known.issuperset(moved(one, -1))} - known)


@cache
def _leja() -> tuple[Array, Array]:
    """Points of [-1, 1], each as far from those before it as can be; and its product of distances from them."""
    line = np.sin(np.linspace(-np.pi / 2, np.pi / 2, 2001))
    nodes, scales, product = [0.0], [1.0], line.copy()
    for _ in range(_HIGHEST_DEGREE):
        best = np.abs(product).argmax()
        nodes.append(line[best])
        scales.append(product[best])
        product *= line - line[best]
    return np.array(nodes), np.array(scales)
