"""A joint density in the making: the unknowns that are left, and the factors whose sum is its logarithm."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from bayesc.expr import Array, Interval, Node, interval, ops, substitute
from bayesc.plan.part import Escape, Factor, Free


class Problem:
    def __init__(self, ranges: dict[str, Interval] | None = None) -> None:
        self.free: dict[str, Free] = {}
        self.factors: dict[Factor, None] = {}  # an ordered set
        self.ranges = ranges or {}  # bounds on every element of each unknown, free or not
        self.warnings: list[str] = []
        self.escapes: list[Escape] = []
        self._holding: dict[str, dict[Factor, None]] = {}

    def declare(self, free: Free) -> None:
        self.free[free.name] = free
        lower, upper = interval(free.lower, self.ranges)[0], interval(free.upper, self.ranges)[1]
        self.ranges[free.name] = (max(lower, free.domain.lower), min(upper, free.domain.upper))

    def narrow(self, name: str, lower: Node, upper: Node) -> None:
        self.declare(replace(self.free[name], lower=lower, upper=upper))

    def add(self, factor: Factor) -> None:
        if ops.core(factor.node) is not ops.ZERO:
            self.factors[factor] = None
            for name in factor.node.unknowns:
                self._holding.setdefault(name, {})[factor] = None

    def remove(self, factor: Factor) -> None:
        del self.factors[factor]
        for name in factor.node.unknowns:
            del self._holding[name][factor]

    def write_in(self, variable: Node, value: Node) -> None:
        """Drops the variable's prior, and puts the value in its place in every other factor."""
        for factor in self.holding([variable.attr]):
            self.remove(factor)
            if not (factor.is_prior and factor.sources == (variable.attr,)):
                self.add(Factor(substitute(factor.node, {variable: value}), factor.sources, factor.is_prior))

    def holding(self, names: Iterable[str]) -> list[Factor]:
        return list({factor: None for name in names for factor in self._holding.get(name, ())})

    def copy(self) -> "Problem":
        other = Problem(dict(self.ranges))
        other.free, other.factors, other.warnings = dict(self.free), dict(self.factors), self.warnings
        other.escapes = self.escapes
        other._holding = {name: dict(factors) for name, factors in self._holding.items()}
        return other

    @property
    def dimension(self) -> int:
        return sum(free.dimension for free in self.free.values())

    def probes(self, variables: Iterable[Node], count: int) -> dict[str, Array]:
        """Points spread over the unknowns' supports and over many scales, the same on every call."""
        rng, points = np.random.default_rng(0), {}
        for variable in variables:
            name, shape = variable.attr, (*variable.shape, count)
            lower, upper = self.ranges.get(name, (-np.inf, np.inf))
            size = np.exp(rng.normal(0, 3 if count > 1 else 0.1, shape))
            if np.isfinite(lower) and np.isfinite(upper):
                x = lower + (upper - lower) * size / (1 + size)
            elif np.isfinite(lower) or np.isfinite(upper):
                x = lower + size if np.isfinite(lower) else upper - size
            else:
                x = size * rng.choice([-1, 1], shape)
            if name in self.free:
                x = np.moveaxis(self.free[name].domain.trial(np.moveaxis(x, -1, 0)), 0, -1)
            points[name] = x
        return points
