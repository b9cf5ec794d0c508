"""What both samplers offer to the loop that decides how long they work."""

from abc import ABC, abstractmethod

import numpy as np

from bayesc.engines.mcmc.labellings import Labellings
from bayesc.engines.mcmc.target import Target
from bayesc.expr import Array

_COUNTS = ("n_steps", "diverging")


class Chains(ABC):
    name: str
    points: Array  # (chain, draw, axis)
    statistics: dict[str, Array]  # (chain, draw) each, under ArviZ's names
    leaps = False  # from one mode to another, at any step
    thins = False  # `_advance` heeds `stride`
    work = 0.0  # instructions so far
    stride = 1  # transitions for each draw that is kept

    def __init__(self, target: Target, count: int, rng: np.random.Generator) -> None:
        self.target, self.count, self.rng = target, count, rng
        self.forget()

    def forget(self) -> None:
        self.points, self.statistics, self.stride = np.empty((self.count, 0, self.target.size)), {}, 1

    def thin(self, factor: int) -> None:
        """Keep one draw in so many, from the first to the last. Each carries the counts of those before it."""
        length = self.points.shape[1]
        kept = np.arange((length - 1) % factor, length, factor)
        firsts = np.append(0, kept[:-1] + 1)
        self.points, self.stride = self.points[:, kept], self.stride * factor
        self.statistics = {
            name: np.add.reduceat(values, firsts, axis=1) if name in _COUNTS else values[:, kept]
            for name, values in self.statistics.items()
        }

    @property
    def transitions(self) -> int:
        return self.count * self.points.shape[1] * self.stride

    def extend(self, draws: int) -> None:
        """Add that many draws to each chain."""
        points, statistics = self._advance(draws)
        if self.statistics:
            points = np.concatenate([self.points, points], 1)
            statistics = {name: np.hstack([self.statistics[name], new]) for name, new in statistics.items()}
        self.points, self.statistics = points, statistics

    @property
    def divergences(self) -> int:
        return int(np.sum(self.statistics.get("diverging", 0)))

    @abstractmethod
    def _advance(self, draws: int) -> tuple[Array, dict[str, Array]]: ...

    @abstractmethod
    def log_evidence(self, labellings: Labellings | None = None) -> tuple[float, float]:
        """With its standard error. It counts all the `labellings`, whichever of them the chains have visited."""


class Direct(Chains):
    """For a part with nothing left once its discrete unknowns are summed out: they are all drawn exactly, later."""

    name = "direct"

    def _advance(self, draws: int) -> tuple[Array, dict[str, Array]]:
        return np.empty((self.count, draws, 0)), {"lp": np.full((self.count, draws), self.log_evidence()[0])}

    def log_evidence(self, labellings: Labellings | None = None) -> tuple[float, float]:
        return float(self.target.part.log_density.value), 0.0
