"""A family of single numbers, with arrays for arguments."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from bayesc.expr import Array, Shape, numeric
from bayesc.families import NORMAL, Family, Tails
from bayesc.marginals import entries, quantiles
from bayesc.marginals.intervals import Intervals
from bayesc.marginals.marginal import Marginal
from bayesc.numerics.grouping import kinds_of_row

_MANY = 16  # counts, from which one table serves sooner than a search for each quantile
_REPEATING = 200  # elements, from which it pays to look for repeats


class Parametric(Marginal):
    """What the family has no formula for, as a plugin's may not, is found from its density."""

    def __init__(self, family: Family, arguments: Sequence[ArrayLike], shape: Shape | None = None) -> None:
        self.family, self.arguments = family, tuple(np.asarray(each, dtype=float) for each in arguments)
        self.shape = batch_shape(family, self.arguments) if shape is None else shape
        self.discrete = self.integer = family.support.discrete
        self.unimodal = family.mode is not None and not self.discrete
        self._cut_short = []

    @property
    def tails(self) -> Tails:
        return self.family.tails_or_quadrature

    def to_scipy(self) -> Any:
        from scipy import stats

        if not self.family.to_scipy:
            return super().to_scipy()
        return self.family.to_scipy(stats, *(each[()] for each in self._full_arguments()))

    def log_density_at(self, x: Array) -> Array:
        lower, upper = self.ends()
        inside = (x >= lower) & (x <= upper) & np.isfinite(x)
        if self.discrete:
            inside &= x == np.floor(x)
            x = np.where(inside, x, np.clip(0.0, lower, upper))  # it may be used as an index
        return np.where(inside, np.fmax(self.family.log_density(numeric, x, *self.arguments), -np.inf), -np.inf)

    def tail_at(self, x: Array, upper: bool) -> Array:
        if self.family is NORMAL:  # the commonest by far in a mixture, and several times quicker so
            mu, sigma = self.arguments
            return self._everywhere(np.asarray(ndtr((mu - x if upper else x - mu) / sigma)))
        return super().tail_at(x, upper)

    def log_tail_at(self, x: Array, upper: bool) -> Array:
        return self._everywhere((self.tails.log_sf if upper else self.tails.log_cdf)(x, *self.arguments))

    def quantile_at(self, p: Array, upper: bool) -> Array:
        return self._everywhere((self.tails.isf if upper else self.tails.quantile)(p, *self.arguments))

    def _everywhere(self, values: Array) -> Array:
        """Arguments that all elements share leave a result that is smaller than `shape`."""
        if values.shape[values.ndim - len(self.shape) :] == self.shape:
            return values
        return np.broadcast_to(values, np.broadcast_shapes(values.shape, self.shape))

    rough_quantile = quantiles.from_quartiles

    def ends(self) -> tuple[Array, Array]:
        lower, upper = self.family.limits(numeric, *self.arguments)
        return np.asarray(lower, dtype=float), np.asarray(upper, dtype=float)

    def _moments(self) -> tuple[Array, Array]:
        if self.family is NORMAL:  # a mixture may hold millions, which need no copy
            return self.arguments[0], self.arguments[1]
        if self.family.mean and self.family.variance:
            return self.family.mean(*self.arguments), np.sqrt(self.family.variance(*self.arguments))
        return self._summed_moments()

    def modes(self) -> Array:
        return self.spread(self.family.mode(*self.arguments)) if self.family.mode else super().modes()

    def landmarks(self) -> Array:
        if not self.family.mode:
            return super().landmarks()
        tails = np.array(
            [1e-4, 0.03, 0.3] if self.discrete else [1e-12, 1e-6, 1e-3, 0.01, 0.04, 0.1, 0.17, 0.25, 0.35, 0.45]
        )
        return np.concatenate([quantiles.both_tails(self, tails), self.modes()[None]])

    def positions(self, level: float) -> tuple[Array, Array, Intervals]:
        if self.size >= _REPEATING and not any(rank for _, rank in self.ranked_arguments()):
            firsts, kinds = kinds_of_row(self._full_arguments(), self.size)
            if 4 * len(firsts) < 3 * self.size:  # as groups of counts have few distinct posteriors
                points, mode, region = self.take(firsts).positions(level)
                return points[:, kinds], mode[kinds], region.of_elements(kinds)
        if not self.discrete or self.size < _MANY:
            return super().positions(level)
        from bayesc.marginals import stand_ins

        points, _, region = stand_ins.positions(self, stand_ins.tabulated(self), level)
        return points, self.modes(), region

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        if not self.family.draw:
            return super().sample(count, rng)
        return np.asarray(self.family.draw(rng, (count, *self.shape), *self.arguments), dtype=float)

    def family_entries(self) -> Sequence[dict[str, Any]]:
        rows = (each.reshape(self.size, *each.shape[len(self.shape) :]) for each in self._full_arguments())
        return entries.names(self.family.name, dict(zip(self.family.arguments, rows, strict=True)))

    def _full_arguments(self) -> list[Array]:
        return [
            np.broadcast_to(each, shape)
            if (shape := self.shape + each.shape[each.ndim - rank :]) != each.shape
            else each
            for each, rank in self.ranked_arguments()
        ]

    def ranked_arguments(self) -> list[tuple[Array, int]]:
        return [
            (each, domain.rank) for each, domain in zip(self.arguments, self.family.arguments.values(), strict=True)
        ]

    def _narrow(self, index: Array) -> None:
        def narrowed(argument: Array, rank: int) -> Array:
            batch, value = argument.shape[: argument.ndim - rank], argument.shape[argument.ndim - rank :]
            if not rank:
                return argument.reshape(()) if argument.size == 1 else self.pick(argument, index)
            rows = argument.reshape(-1, *value)
            return rows[0] if len(rows) == 1 else rows[self.pick(np.arange(len(rows)).reshape(batch), index)]

        self.arguments = tuple(narrowed(*each) for each in self.ranked_arguments())

    def take_rows(self, index: Array) -> Marginal:
        if len(self.shape) != 2 or any(rank for _, rank in self.ranked_arguments()):
            return super().take_rows(index)
        rows = [each if each.ndim < 2 else each[index if len(each) > 1 else 0] for each in self.arguments]
        return Parametric(self.family, rows, (*index.shape, self.shape[-1]))


def batch_shape(family: Family, arguments: Sequence[Array]) -> Shape:
    ranks = (domain.rank for domain in family.arguments.values())
    return np.broadcast_shapes(*(each.shape[: each.ndim - rank] for each, rank in zip(arguments, ranks, strict=True)))
