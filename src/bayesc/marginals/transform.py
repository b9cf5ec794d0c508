"""Monotone functions of a marginal."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesc.expr import Array, numeric
from bayesc.marginals import moments, quantiles
from bayesc.marginals.intervals import Intervals
from bayesc.marginals.marginal import Marginal, quietly
from bayesc.marginals.parametric import Parametric
from bayesc.marginals.quantiles import TAILS, in_front


class Monotone(NamedTuple):
    """A function that rises or falls, its inverse, and the log of its absolute derivative at its own argument.

    Each takes an array, and is also given `arguments`: arrays of constants that may differ from element to element.
    """

    forward: Callable[..., Array]
    inverse: Callable[..., Array]
    log_derivative: Callable[..., Array]
    arguments: tuple[Array, ...] = ()


IDENTITY = Monotone(np.asarray, np.asarray, np.zeros_like)


def link(lower: float, upper: float) -> Monotone:
    """The usual rising map from the real line onto an interval."""
    if lower == -np.inf and upper == np.inf:
        return IDENTITY
    if upper == np.inf:
        return Monotone(lambda u: lower + np.exp(u), lambda x: np.log(x - lower), np.asarray)
    if lower == -np.inf:
        return Monotone(lambda u: upper - np.exp(-u), lambda x: -np.log(upper - x), np.negative)
    return Monotone(
        lambda u: lower + (upper - lower) * special.expit(u),
        lambda x: np.log(x - lower) - np.log(upper - x),
        lambda u: np.log(upper - lower) + u - 2 * numeric.softplus(u),
    )


class Transformed(Marginal):
    @quietly
    def __init__(self, base: Marginal, function: Monotone) -> None:
        self.shape = np.broadcast_shapes(base.shape, *map(np.shape, function.arguments))
        self.base, self.function = base.broadcast_to(self.shape), function
        self.method, self.discrete = base.method, base.discrete
        self._cut_short = []
        rough = [self.base.rough_quantile(np.array(0.2), side)[0] for side in (False, True)]
        ends = [self.spread(end) for end in self.base.ends()]
        self._rising = np.ones(self.shape, dtype=bool)
        self._ends: tuple[Array, Array] | None = None
        for low, high in (np.clip(rough, *ends), ends):  # whichever pair the function can tell apart
            change = self._forward(high) - self._forward(low)
            self._rising = np.where(np.abs(change) > 0, change > 0, self._rising)
            if (np.abs(change) > 0).all():
                break

    def _forward(self, x: Array) -> Array:
        return self.function.forward(x, *self.function.arguments)

    def _log_derivative(self, x: Array) -> Array:
        return self.function.log_derivative(x, *self.function.arguments)

    def _back(self, y: Array) -> Array:
        """The inverse, which is infinite beyond the range, and exact at an atom in spite of rounding."""
        lowest, highest = self.ends()
        x = self.function.inverse(np.clip(y, lowest, highest), *self.function.arguments)
        under, over = (y < lowest) | (y == -np.inf), (y > highest) | (y == np.inf)
        x = np.where(under | over, np.where(over == self._rising, np.inf, -np.inf), x)
        atoms = self.base if self.discrete else parts[1] if (parts := self.base.split_atoms()) else None
        if atoms is None:
            return x
        near = np.round(x) if atoms.integer else atoms.quantile_at(atoms.tail_at(x + 1e-12 * np.abs(x), False), False)
        return np.where(np.abs(self._forward(near) - y) <= 1e-14 * np.abs(y), near, x)

    def log_density_at(self, y: Array) -> Array:
        x = self._back(y)
        density = self.base.log_density_at(x)
        return density if self.discrete else np.fmax(density - self._log_derivative(x), -np.inf)

    def _by_direction(self, find: Callable[[bool], Array]) -> Array:
        """`find(falling)` for each element, computing only the directions that occur."""
        if self._rising.all() or not self._rising.any():
            return find(not self._rising.any())
        return np.where(self._rising, find(False), find(True))

    def log_tail_at(self, y: Array, upper: bool) -> Array:
        x = self._back(y)
        return self._by_direction(
            lambda falling: self.base.log_tail_at(np.nextafter(x, -np.inf) if falling else x, upper != falling)
        )

    def quantile_at(self, p: Array, upper: bool) -> Array:
        # A falling function turns the least value that reaches p into the greatest, unless the tie is broken.
        nudge = (1e-10 if upper else -1e-10) * np.minimum(p, 1 - p) * self.discrete
        x = self._by_direction(lambda falling: self.base.quantile_at(p + falling * nudge, upper != falling))
        return np.where(np.isnan(y := self._forward(x)) & np.isinf(x), self._limit(x), y)

    def _limit(self, x: Array) -> Array:
        return self._forward(np.clip(x, -1e150, 1e150))

    rough_quantile = quantiles.from_quartiles

    def ends(self) -> tuple[Array, Array]:
        self._ends = self._ends or self._mapped_ends()  # every density and tail asks for them
        return self._ends

    def _mapped_ends(self) -> tuple[Array, Array]:
        first, last = (np.where(np.isnan(y := self._forward(end)), self._limit(end), y) for end in self.base.ends())
        first = np.where(np.isnan(first), np.where(self._rising, -np.inf, np.inf), first)
        last = np.where(np.isnan(last), np.where(self._rising, np.inf, -np.inf), last)
        # At a pole the sign of zero decides the sign of the infinity, which must follow the direction instead.
        lowest, highest = np.where(self._rising, first, last), np.where(self._rising, last, first)
        return np.where(np.isinf(lowest), -np.inf, lowest), np.where(np.isinf(highest), np.inf, highest)

    def split_atoms(self) -> tuple[Array, Marginal, Marginal] | None:
        parts = self.base.split_atoms()
        return parts and (parts[0], Transformed(parts[1], self.function), Transformed(parts[2], self.function))

    def quadrature_rule(self) -> tuple[Array, Array]:
        values, weights = self.base.quadrature_rule()
        return self._forward(values), weights

    def _moments(self) -> tuple[Array, Array]:
        x, weights = self.base.quadrature_rule()
        values, (infinite, growth) = self._forward(x), moments.far_tails(self.base, self._log_derivative)
        if isinstance(self.base, Parametric) and not self.discrete:
            for step, end, power in zip((1, -1), self.base.ends(), growth, strict=True):
                values = self._continued(values[::step], x[::step], end, power, -step)[::step]
        below, above = np.where(self._rising, infinite, infinite[::-1])
        if self.discrete:  # an atom may lie on a pole
            below = below | ((values == -np.inf) & (weights > 1e-25)).any(axis=0)
            above = above | ((values == np.inf) & (weights > 1e-25)).any(axis=0)
        found = moments.overruled(*moments.of_rule(values, weights), below, above)
        self._cut_short.append(self.method == "exact" and moments.is_cut_short(self.base, x, values, weights, *found))
        return found

    def _continued(self, values: Array, x: Array, end: Array, power: Array, outward: int) -> Array:
        """The rule's values, from one end on. Where doubles cannot tell `x` from `end`, the power law stands in."""
        blurred = np.abs(x - end) < np.maximum(1e-9 * np.abs(end), 1e-300)
        tails = np.concatenate([TAILS, 1 - TAILS[::-1]])
        anchor = np.minimum(blurred.sum(axis=0), len(tails) - 1)
        at, value = (np.take_along_axis(each, anchor[None], 0) for each in (x, values))
        depth = np.log(tails[anchor] / in_front(tails, self))
        slope = np.exp(self._log_derivative(at) + np.log(tails[anchor]) - self.base.log_density_at(at))
        further = value + np.where(self._rising, outward, -outward) * slope * depth * special.exprel(power * depth)
        return np.where(blurred & np.isfinite(further) & np.isfinite(end), further, values)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return self._forward(self.base.sample(count, rng))

    def landmarks(self) -> Array:
        far = self.base.quantile_at(in_front(np.array([1e-200, 1e-80, 1e-30]), self), False)
        return self._forward(np.concatenate([self.base.landmarks(), far]))

    def modes(self) -> Array:
        return self._forward(self.base.modes()) if self.discrete else super().modes()

    def hdi_pieces(self, level: Array, tails: Array | None = None) -> Intervals:
        if not self.discrete:
            return super().hdi_pieces(level, tails)
        found = self.base.hdi_pieces(level)
        arguments = [self.pick(each, found.owner) for each in self.function.arguments]
        ends = np.sort(self.function.forward(np.array(found[1:]), *arguments), axis=0)
        return Intervals.joined([(np.arange(self.size), Intervals(found.owner, *ends))])

    def _narrow(self, index: Array) -> None:
        self.base, self._rising, self._ends = self.base.take(index), self.pick(self._rising, index), None
        self.function = self.function._replace(arguments=tuple(self.pick(a, index) for a in self.function.arguments))
