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
        self.discrete = all(each.discrete for _, each in self.present())
        self.integer = all(each.integer for _, each in self.present())

    def present(self) -> list[tuple[Array, Marginal]]:
        return [(weight, each) for weight, each in zip(self.weights, self.components, strict=True) if weight.any()]

    def log_density_at(self, x: Array) -> Array:
        alike = [(weight, each) for weight, each in self.present() if each.discrete == self.discrete]
        return _log_sum(alike or self.present(), lambda each: each.log_density_at(x))

    def log_tail_at(self, x: Array, upper: bool) -> Array:
        return np.minimum(_log_sum(self.present(), lambda each: each.log_tail_at(x, upper)), 0.0)

    def tail_at(self, x: Array, upper: bool) -> Array:
        return np.minimum(sum(weight * each.tail_at(x, upper) for weight, each in self.present()), 1.0)

    def ends(self) -> tuple[Array, Array]:
        ends = [[np.where(weight > 0, end, np.nan) for end in each.ends()] for weight, each in self.present()]
        return reduce(np.fmin, (lower for lower, _ in ends)), reduce(np.fmax, (upper for _, upper in ends))

    def split_atoms(self) -> tuple[Array, Marginal, Marginal] | None:
        atoms, rest = [], []
        for weight, each in self.present():
            if parts := each.split_atoms():
                atoms.append((weight * parts[0], parts[1]))
                rest.append((weight * (1 - parts[0]), parts[2]))
            else:
                (atoms if each.discrete else rest).append((weight, each))
        if not atoms or not rest:
            return None
        return np.sum([weight for weight, _ in atoms], axis=0), _of_pairs(atoms), _of_pairs(rest)

    def moments_in_doubt(self) -> bool:
        return super().moments_in_doubt() or any(each.moments_in_doubt() for _, each in self.present())

    def _moments(self) -> tuple[Array, Array]:
        means, sds = zip(*(each.mean_and_sd() for each in self.components), strict=True)
        return moments.of_mixture(np.array(means), np.array(sds), self.weights)

    def rough_quantile(self, p: Array, upper: bool) -> tuple[Array, Array]:
        guesses = [(weight, *each.rough_quantile(p, upper)) for weight, each in self.present()]
        start, scale = (np.asarray(sum(guess[0] * guess[i] for guess in guesses)) for i in (1, 2))
        return start, scale

    def quadrature_rule(self) -> tuple[Array, Array]:
        rules = [(weight, *each.quadrature_rule()) for weight, each in self.present()]
        return np.concatenate([x for _, x, _ in rules]), np.concatenate([weight * w for weight, _, w in rules])

    def landmarks(self) -> Array:
        points = []
        for _, each in self.present():
            lower, upper = (self.spread(end)[None] for end in each.ends())
            points += [each.landmarks(), np.nextafter(lower, np.inf), np.nextafter(upper, -np.inf)]
        found = np.concatenate(points)
        return np.where(np.abs(found) < 1e308, found, np.nan)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        luck, drawn = rng.random((count, *self.shape)), np.zeros((count, *self.shape))
        for weight, each in self.present():
            drawn = np.where((luck >= 0) & (weight > 0), each.sample(count, rng), drawn)
            luck -= weight
        return drawn

    def family_entries(self) -> Sequence[dict[str, Any]]:
        weights = self.weights.reshape(len(self.weights), -1).T.tolist()
        parts = zip(*(each.family_entries() for each in self.components), strict=True)
        return [
            {"family": "Mixture", "params": {"weights": shares, "components": list(names)}} if all(names) else {}
            for shares, names in zip(weights, parts, strict=True)
        ]

    def _narrow(self, index: Array) -> None:
        self.weights = np.array([self.pick(weight, index) for weight in self.weights])
        self.components = [each.take(index) for each in self.components]


def _of_pairs(pairs: Sequence[tuple[Array, Marginal]]) -> Marginal:
    if len(pairs) == 1:
        return pairs[0][1]
    return Mixture(np.stack([weight for weight, _ in pairs], axis=-1), [each for _, each in pairs])


def _log_sum(pairs: Iterable[tuple[Array, Marginal]], log: Callable[[Marginal], Array]) -> Array:
    return reduce(np.logaddexp, (np.where(weight > 0, np.log(weight) + log(each), -np.inf) for weight, each in pairs))
