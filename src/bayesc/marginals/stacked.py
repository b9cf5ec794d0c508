"""Unlike marginals as one array."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesc.expr import Array, Shape
from bayesc.marginals.intervals import Intervals
from bayesc.marginals.marginal import Marginal, Rowwise, least_exact


def stack(marginals: Sequence[Marginal], shape: Shape | None = None) -> Marginal:
    """The elements of each, in C order, end to end. Index the result to put them in another order."""
    shape = (sum(each.size for each in marginals),) if shape is None else shape
    return marginals[0].reshape(shape) if len(marginals) == 1 else Stacked(marginals, shape)


class Stacked(Rowwise):
    def __init__(self, parts: Sequence[Marginal], shape: Shape) -> None:
        self._number(shape)
        self._parts, self._starts = parts, np.cumsum([0, *(each.size for each in parts)])
        self.method = least_exact(each.method for each in parts)
        self.discrete, self.integer = all(each.discrete for each in parts), all(each.integer for each in parts)

    def _groups(self, rows: Array) -> Iterator[tuple[Array, Marginal]]:
        """For each part in use, the flat positions in `rows` that it serves, and its elements there."""
        rows = rows.ravel()
        part = np.searchsorted(self._starts, rows, "right") - 1
        order = part.argsort(kind="stable")
        for members in np.split(order, np.flatnonzero(np.diff(part[order])) + 1) if len(rows) else ():
            number = part[members[0]]
            yield members, self._parts[number].take(rows[members] - self._starts[number])

    def _each(self, x: Array, function: Callable[[Marginal, Array], Array]) -> Array:
        shape = np.broadcast_shapes(x.shape, self.shape)
        rows = np.broadcast_to(self._rows, shape[len(shape) - len(self.shape) :])
        x = np.broadcast_to(x, shape).reshape(-1, rows.size)
        found = np.empty(x.shape)
        for members, part in self._groups(rows):
            found[:, members] = function(part, x[:, members])
        return found.reshape(shape)

    def _gathered(self, function: Callable[[Marginal], Sequence[Array] | Array], fill: float = np.nan) -> Array:
        """Some numbers for each element, in a new first axis; `fill` stands in where a part has fewer."""
        results = [(members, function(part)) for members, part in self._groups(self._rows)]
        found = np.full((max(len(rows) for _, rows in results), self.size), fill)
        for members, rows in results:
            found[: len(rows), members] = [np.broadcast_to(row, members.shape) for row in rows]
        return found.reshape(-1, *self.shape)

    def _listed(self, function: Callable[[Marginal], Sequence[dict[str, Any]]]) -> list[dict[str, Any]]:
        found: list[dict[str, Any]] = [{}] * self.size
        for members, part in self._groups(self._rows):
            for position, entry in zip(members.tolist(), function(part), strict=True):
                found[position] = entry
        return found

    def log_density_at(self, x: Array) -> Array:
        return self._each(x, lambda part, x: part.log_density_at(x))

    def atom_at(self, x: Array) -> Array:
        return self._each(x, lambda part, x: part.atom_at(x))

    def tail_at(self, x: Array, upper: bool) -> Array:
        return self._each(x, lambda part, x: part.tail_at(x, upper))

    def log_tail_at(self, x: Array, upper: bool) -> Array:
        return self._each(x, lambda part, x: part.log_tail_at(x, upper))

    def quantile_at(self, p: Array, upper: bool) -> Array:
        return self._each(p, lambda part, p: part.quantile_at(p, upper))

    def ends(self) -> tuple[Array, Array]:
        lower, upper = self._gathered(lambda part: part.ends())
        return lower, upper

    def moments_in_doubt(self) -> bool:
        return super().moments_in_doubt() or any(part.moments_in_doubt() for part in self._parts)

    def _moments(self) -> tuple[Array, Array]:
        mean, sd = self._gathered(lambda part: part.mean_and_sd())
        return mean, sd

    def quadrature_rule(self) -> tuple[Array, Array]:
        return self._gathered(lambda part: part.quadrature_rule()[0], 0.0), self._gathered(
            lambda part: part.quadrature_rule()[1], 0.0
        )

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return self._each(np.empty((count, *self.shape)), lambda part, _: part.sample(count, rng))

    def landmarks(self) -> Array:
        return self._gathered(lambda part: part.landmarks())

    def modes(self) -> Array:
        return self._gathered(lambda part: [part.modes()])[0]

    def hdi_pieces(self, level: Array, tails: Array | None = None) -> Intervals:
        return Intervals.joined(
            (members, part.hdi_pieces(level[members])) for members, part in self._groups(self._rows)
        )

    def family_entries(self) -> Sequence[dict[str, Any]]:
        return self._listed(lambda part: part.family_entries())

    def summary_entries(self, level: float) -> list[dict[str, Any]]:
        return self._listed(lambda part: part.summary_entries(level))

    def take(self, index: Array) -> Marginal:
        rows = self.pick(self._rows, index)
        first, last = np.searchsorted(self._starts, [rows.min(initial=self._starts[-1]), rows.max(initial=0)], "right")
        if first != last:
            return super().take(index)
        return self._parts[first - 1].take(np.asarray(rows - self._starts[first - 1]))

    def with_moments(self, mean: ArrayLike, sd: ArrayLike) -> Marginal:
        mean, sd, groups = self.spread(mean).ravel(), self.spread(sd).ravel(), list(self._groups(self._rows))
        parts = [part.with_moments(mean[members], sd[members]) for members, part in groups]
        return stack(parts).take(np.concatenate([members for members, _ in groups]).argsort().reshape(self.shape))

    def with_method(self, method: str) -> Marginal:
        parts = [each.with_method(method) for each in self._parts]
        return stack(parts).take(self._rows)
