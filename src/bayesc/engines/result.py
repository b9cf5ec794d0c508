"""What an engine knows about the free unknowns of a part, whichever way it found it out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesc.expr import Array, Node
from bayesc.marginals import Marginal
from bayesc.plan.part import Part

UNDERFLOW = "is infinite at draws where {0} underflows to 0: rely on its median, or give the log of {0} the prior"


@dataclass(frozen=True)
class Options:
    method: str = "auto"
    level: float = 0.95
    seed: int | None = None
    draws: int | None = None  # for each chain; None lets the sampler decide
    chains: int = 4
    threads: int | None = None
    progress: Callable[[str, int, int], None] | None = None  # called with a task, the work done and its total

    @contextmanager
    def stage(self, task: str) -> Iterator[Callable[[float], None]]:
        """Gives a function to tell the share that is done. However the stage ends, `progress` hears that it has."""
        progress = self.progress
        if not progress:
            yield lambda share: None
            return
        try:
            progress(task, 0, 1000)
            yield lambda share: progress(task, min(int(1000 * share), 999), 1000)
        finally:
            progress(task, 1000, 1000)


class Recording(NamedTuple):
    """All that a sampler's result holds beside its part."""

    sampler: str
    span: int | None  # how many values of a count were summed out; None if the part was sampled as it was planned
    values: dict[str, Array]
    statistics: dict[str, Array]
    problems: list[str]
    evidence: tuple[float, float]  # its logarithm, and the error of that
    ray_names: list[str]  # these four describe the tails
    ray_log_distance: Array
    ray_log_mass: Array
    ray_values: dict[str, Array]


class Mixed(NamedTuple):
    parts: Marginal  # with the points in the last axis
    weights: Array
    points: dict[str, Array]


class Result(ABC):
    """Weighted points from the posterior of `part.free`: the nodes of a grid, or the draws of a sampler."""

    method: str
    part: Part  # the one that was solved: a sampler may have taken `for_sampler`
    values: dict[str, Array]  # by unknown, with the points in the last axis; a sampler's run chain by chain
    weights: Array  # sum to 1
    log_evidence: float
    log_evidence_error: float
    problems: list[str]  # accuracy checks that failed, in words for the user; may grow as marginals are asked for

    @property
    def factors_to_summarise(self) -> int:
        """About how many a large block or a process will take for its elements."""
        return len(self.weights)

    @abstractmethod
    def marginal(self, node: Node) -> Marginal:
        """The distribution of an expression of the free unknowns."""

    @abstractmethod
    def expectation(self, function: Node) -> tuple[Array, Array]:
        """The mean of an expression of the free unknowns, which may jump (a comparison does), and its error."""

    def mixture(self, components: Callable[[dict[str, Array]], Marginal]) -> Mixed | None:
        """A law's components, at points chosen to suit it; None if no points are close enough."""
        return Mixed(components(self.values), self.weights, self.values)

    @abstractmethod
    def draw(self, count: int, rng: np.random.Generator) -> dict[str, Array]:
        """Joint draws of the free unknowns, in the last axis."""
