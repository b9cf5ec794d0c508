"""A family's distribution function and its inverse, to full relative precision in both tails."""

from __future__ import annotations

from math import inf
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import exprel, ndtri_exp

from bayesc.expr import Array, Node, numeric, ops
from bayesc.families.nodes import choose, interior, is_infinite, is_never, node, rounded_down
from bayesc.numerics.roots import least, root

if TYPE_CHECKING:
    from bayesc.families.family import Family, Formula

TIE = 1e-12  # a CDF within rounding of `p` has reached it


class Tails:
    """`cdf(x, *args)` is P(X <= x) and `sf(x, *args)` is P(X > x), for any `x`. Arrays broadcast."""

    def __init__(self, family: Family, log_cdf: Formula, log_sf: Formula, inverse: Formula | None) -> None:
        self._family = family
        self._log_cdf, self._log_sf, self._inverse = log_cdf, log_sf, inverse

    def log_cdf(self, x: ArrayLike, *args: ArrayLike) -> Array:
        return self._compute(self._log_cdf, -inf, 0.0, x, args)

    def log_sf(self, x: ArrayLike, *args: ArrayLike) -> Array:
        return self._compute(self._log_sf, 0.0, -inf, x, args)

    def cdf(self, x: ArrayLike, *args: ArrayLike) -> Array:
        return np.exp(self.log_cdf(x, *args))

    def sf(self, x: ArrayLike, *args: ArrayLike) -> Array:
        return np.exp(self.log_sf(x, *args))

    @np.errstate(all="ignore")
    def quantile(self, p: ArrayLike, *args: ArrayLike) -> Array:
        return self.invert(np.log(p), np.log1p(np.negative(p)), *args)

    @np.errstate(all="ignore")
    def isf(self, q: ArrayLike, *args: ArrayLike) -> Array:
        return self.invert(np.log1p(np.negative(q)), np.log(q), *args)

    @np.errstate(all="ignore")
    def invert(self, log_p: Array, log_q: Array, *args: ArrayLike) -> Array:
        """The least value with `p` at or below it and `q = 1 - p` above. Only the smaller need be precise."""
        arrays = [np.asarray(arg, float) for arg in args]
        lower, upper = self._family.limits(numeric, *arrays)
        x = np.asarray(np.nan)
        if self._inverse:
            near = np.minimum(log_p, log_q)
            far = np.log1p(-np.exp(near))
            left = log_p <= log_q
            x = self._inverse(np.where(left, near, far), np.where(left, far, near), *arrays)
        x = np.where(log_p == -inf, lower, np.where(log_q == -inf, upper, np.clip(x, lower, upper)))
        return self._search(x, log_p, log_q, arrays) if np.isnan(x).any() or not self._inverse else x

    @np.errstate(all="ignore")
    def quantile_between(self, p: ArrayLike, lower: ArrayLike, upper: ArrayLike, *args: ArrayLike) -> Array:
        """The quantile of the law truncated to these bounds, which are included, however far out they lie."""
        if self._family.support.discrete:
            lower, upper = np.ceil(lower), np.floor(upper)
        before = np.subtract(lower, 1) if self._family.support.discrete else lower
        log_p, log_q = np.log(p), np.log1p(np.negative(p))
        below = np.logaddexp(log_q + self.log_cdf(before, *args), log_p + self.log_cdf(upper, *args))
        above = np.logaddexp(log_q + self.log_sf(before, *args), log_p + self.log_sf(upper, *args))
        return np.clip(self.invert(below, above, *args), lower, upper)

    def traced_log_cdf(self, x: Node, *args: Node) -> Node:
        return self._trace(self._log_cdf, -inf, 0.0, x, args)

    def traced_log_sf(self, x: Node, *args: Node) -> Node:
        return self._trace(self._log_sf, 0.0, -inf, x, args)

    @np.errstate(all="ignore")
    def _compute(self, formula: Formula, below: float, above: float, x: ArrayLike, args: tuple) -> Array:
        arrays = [np.asarray(arg, float) for arg in args]
        lower, upper = self._family.limits(numeric, *arrays)
        discrete = self._family.support.discrete
        at = np.floor(x) if discrete else np.asarray(x, float)
        inside = np.minimum(formula(numeric, np.clip(at, lower, upper), *arrays), 0.0)
        return np.where(at < lower if discrete else at <= lower, below, np.where(at >= upper, above, inside))

    def _trace(self, formula: Formula, below: float, above: float, x: Node, args: tuple[Node, ...]) -> Node:
        """The bare formula, which a kernel can match, unless `x` may lie outside the support."""
        discrete = self._family.support.discrete
        lower, upper = map(node, self._family.limits(ops, *args))
        x = rounded_down(x) if discrete else x
        flags = ((lower, x < lower if discrete else x <= lower), (upper, x >= upper))
        under, over = (  # an unknown is finite, so it never meets an infinite end
            node(0) if is_never(flag) or (is_infinite(end) and not x.settled) else flag for end, flag in flags
        )
        inside = choose(under + over, interior(lower, upper, discrete), x)  # keeps the gradient finite
        result = formula(ops, inside, *args)
        for outside, value in ((under, below), (over, above)):
            result = (1 - outside) * result if value == 0 else choose(outside, value, result)
        return result

    def _search(self, known: Array, log_p: Array, log_q: Array, args: list[Array]) -> Array:
        """Fills in the values that are nan: counts by bisection, others by Newton's method on the log of a tail."""
        family = self._family
        ranks = [domain.rank for domain in family.arguments.values()]
        batches = [arg.shape[: arg.ndim - rank] for arg, rank in zip(args, ranks, strict=True)]
        shape = np.broadcast_shapes(known.shape, *batches)
        found = np.broadcast_to(known, shape).astype(float)
        wanted = np.isnan(found) & ~np.isnan(log_p + log_q)
        for arg, domain in zip(args, family.arguments.values(), strict=True):
            wanted &= ~np.isnan(arg).any(axis=tuple(range(-domain.rank, 0)))
        rows = [
            np.broadcast_to(arg, shape + arg.shape[len(batch) :])[wanted]
            for arg, batch in zip(args, batches, strict=True)
        ]
        left, target = (np.broadcast_to(each, shape)[wanted] for each in (log_p <= log_q, np.minimum(log_p, log_q)))
        lower, upper = (np.broadcast_to(end, left.shape) for end in family.limits(numeric, *rows))
        sign, end = np.where(left, 1.0, -1.0), np.where(left, lower, upper)

        def log_tail(x: Array, at: Array) -> Array:
            result = np.empty(len(at))
            for side, tail in ((left[at], self.log_cdf), (~left[at], self.log_sf)):
                if side.any():
                    result[side] = tail(x[side], *(row[at[side]] for row in rows))
            return result

        def reached(x: Array, at: Array) -> Array:
            return sign[at] * log_tail(x, at) >= sign[at] * target[at] - TIE

        def excess(x: Array, at: Array) -> tuple[Array, Array]:
            """Near a finite end a tail is a power, so the slope is bent to step in the log of the distance from it."""
            tail = log_tail(x, at)
            miss = sign[at] * (tail - target[at])
            slope = np.exp(family.log_density(numeric, x, *(row[at] for row in rows)) - tail)
            return miss, slope / exprel(miss / slope / (end[at] - x))

        mean = np.broadcast_to(family.mean(*rows) if family.mean else np.nan, left.shape)
        sd = np.sqrt(np.broadcast_to(family.variance(*rows) if family.variance else np.nan, left.shape))
        guess = mean + sign * ndtri_exp(target) * sd
        if family.support.discrete:
            found[wanted] = least(reached, lower, upper, guess, sd, integer=True)
        else:
            start = np.clip(np.where(np.isfinite(guess), guess, 0.0), lower, upper)
            x = root(excess, lower, upper, start, np.where((sd > 0) & (sd < inf), 1 / sd, 1.0), TIE)
            found[wanted] = np.where(np.abs(x) == np.finfo(float).max, x * inf, x)
        return found
