"""Finite mixtures of marginals of any kind."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesc.expr import Array
from bayesc.marginals import moments
from bayesc.marginals.marginal import Marginal, least_exact, quietly


class Mixture(Marginal):
    """The weights have the components in their last axis. A component of weight 0 counts for nothing."""

    @quietly
    def __init__(self, weights: ArrayLike, components: Sequence[Marginal]) -> None:
        shares = np.asarray(weights, dtype=float)
        self.shape = np.broadcast_shapes(shares.shape[:-1], *(each.shape for each in components))
        total = shares.sum(axis=-1, keepdims=True)
        shares = np.where(total > 0, shares / total, 1 / len(components))
        self.weights = np.moveaxis(np.broadcast_to(shares, (*self.shape, len(components))), -1, 0)
        self.components = [each.broadcast_to(self.shape) for each in components]
        self.method = least_exact(each.method for each in components)
        self.discrete = all(each.discrete for _, each in self._present())
        self._whole = all(each._whole for _, each in self._present())

    def _present(self) -> list[tuple[Array, Marginal]]:
        return [(weight, each) for weight, each in zip(self.weights, self.components, strict=True) if weight.any()]

    def _log_density(self, x: Array) -> Array:
        alike = [(weight, each) for weight, each in self._present() if each.discrete == self.discrete]
        return _log_sum(alike or self._present(), lambda each: each._log_density(x))

    def _log_tail(self, x: Array, upper: bool) -> Array:
        return np.minimum(_log_sum(self._present(), lambda each: each._log_tail(x, upper)), 0.0)

    def _tail(self, x: Array, upper: bool) -> Array:
        return np.minimum(sum(weight * each._tail(x, upper) for weight, each in self._present()), 1.0)

    def _support(self) -> tuple[Array, Array]:
        ends = [[np.where(weight > 0, end, np.nan) for end in each._support()] for weight, each in self._present()]
        return reduce(np.fmin, (lower for lower, _ in ends)), reduce(np.fmax, (upper for _, upper in ends))

    def _split(self) -> tuple[Array, Marginal, Marginal] | None:
        atoms, rest = [], []
        for weight, each in self._present():
            if parts := each._split():
                atoms.append((weight * parts[0], parts[1]))
                rest.append((weight * (1 - parts[0]), parts[2]))
            else:
                (atoms if each.discrete else rest).append((weight, each))
        if not atoms or not rest:
            return None
        return np.sum([weight for weight, _ in atoms], axis=0), _of_pairs(atoms), _of_pairs(rest)

    def _moments(self) -> tuple[Array, Array]:
        means, sds = zip(*(each._mean_and_sd() for each in self.components), strict=True)
        return moments.of_mixture(np.array(means), np.array(sds), self.weights)

    def _guess(self, p: Array, upper: bool) -> tuple[Array, Array]:
        guesses = [(weight, *each._guess(p, upper)) for weight, each in self._present()]
        start, scale = (np.asarray(sum(guess[0] * guess[i] for guess in guesses)) for i in (1, 2))
        return start, scale

    def _rule(self) -> tuple[Array, Array]:
        rules = [(weight, *each._rule()) for weight, each in self._present()]
        return np.concatenate([x for _, x, _ in rules]), np.concatenate([weight * w for weight, _, w in rules])

    def _landmarks(self) -> Array:
        points = []
        for _, each in self._present():
            lower, upper = (self._spread(end)[None] for end in each._support())
            points += [each._landmarks(), np.nextafter(lower, np.inf), np.nextafter(upper, -np.inf)]
        found = np.concatenate(points)
        return np.where(np.abs(found) < 1e308, found, np.nan)

    def _draw(self, count: int, rng: np.random.Generator) -> Array:
        luck, drawn = rng.random((count, *self.shape)), np.zeros((count, *self.shape))
        for weight, each in self._present():
            drawn = np.where((luck >= 0) & (weight > 0), each._draw(count, rng), drawn)
            luck -= weight
        return drawn

    def _names(self) -> Sequence[dict[str, Any]]:
        weights = self.weights.reshape(len(self.weights), -1).T.tolist()
        parts = zip(*(each._names() for each in self.components), strict=True)
        return [
            {"family": "Mixture", "params": {"weights": shares, "components": list(names)}} if all(names) else {}
            for shares, names in zip(weights, parts, strict=True)
        ]

    def _narrow(self, index: Array) -> None:
        self.weights = np.array([self._pick(weight, index) for weight in self.weights])
        self.components = [each._take(index) for each in self.components]


def _of_pairs(pairs: Sequence[tuple[Array, Marginal]]) -> Marginal:
    if len(pairs) == 1:
        return pairs[0][1]
    return Mixture(np.stack([weight for weight, _ in pairs], axis=-1), [each for _, each in pairs])


def _log_sum(pairs: Iterable[tuple[Array, Marginal]], log: Callable[[Marginal], Array]) -> Array:
    return reduce(np.logaddexp, (np.where(weight > 0, np.log(weight) + log(each), -np.inf) for weight, each in pairs))
