"""The one interface to a distribution, whether it came from a family, a grid or draws."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesc.expr import Array, Shape


class Marginal(ABC):
    """An array of one-dimensional distributions. Arguments broadcast against `shape`, as in SciPy.

    An infinite moment is `inf` and an undefined one `nan`.
    """

    shape: Shape
    method: str  # exact, grid or mcmc
    discrete: bool

    @abstractmethod
    def log_density(self, x: ArrayLike) -> Array: ...

    @abstractmethod
    def cdf(self, x: ArrayLike) -> Array: ...

    @abstractmethod
    def sf(self, x: ArrayLike) -> Array: ...

    @abstractmethod
    def quantile(self, p: ArrayLike) -> Array: ...

    @abstractmethod
    def isf(self, p: ArrayLike) -> Array:
        """The value with `p` above it, to full precision for a tiny `p`."""

    @abstractmethod
    def support(self) -> tuple[Array, Array]: ...

    @abstractmethod
    def mean(self) -> Array: ...

    @abstractmethod
    def sd(self) -> Array: ...

    @abstractmethod
    def mode(self) -> Array: ...

    @abstractmethod
    def hdi(self, level: float = 0.95) -> Any:
        """Ascending (lower, upper) pairs for one distribution; for an array, one such list for each element."""

    @abstractmethod
    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Independent draws, in the first axis."""

    @abstractmethod
    def __getitem__(self, index: Any) -> "Marginal": ...

    @abstractmethod
    def summaries(self, level: float) -> list[dict[str, Any]]:
        """For each element in C order, its entry of `run --json` but for `role`, in plain Python values."""
