"""The one interface to a distribution, whether it came from a family, a grid or draws."""

from __future__ import annotations

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesc.errors import BayesError, checked_number
from bayesc.expr import Array, Shape
from bayesc.marginals import entries, highest, moments, quantiles
from bayesc.marginals.intervals import Intervals

quietly = np.errstate(all="ignore")  # infinities and underflow are ordinary values here


class Marginal(ABC):
    """An array of one-dimensional distributions. Arguments broadcast against `shape`, as in SciPy.

    An infinite moment is `inf` and an undefined one `nan`. A single number comes back as a plain float.
    A kind of marginal supplies the abstract methods, and any other private one that it can do better.
    """

    shape: Shape
    method: str = "exact"  # exact, grid or mcmc
    discrete: bool = False
    labels: Sequence[str] | None = None  # of the elements, in C order
    _whole = False  # every value is an integer
    _one_peak = False  # as a rule: the HDI checks it
    _faintest = 0.0  # within a tail of less mass, the density is not taken to rise again
    _known_moments: tuple[Array, Array] | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def label(self) -> Any:
        """The distribution as a spec would write it, or None if it has no name; for an array, a list of those."""
        spelt = [entries.spell(name) for name in self._names()]
        return spelt if self.shape else spelt[0]

    def log_density(self, x: ArrayLike) -> Any:
        """Of a discrete distribution, the log probability; of a partly discrete one, that of its continuous part."""
        return self._evaluate(self._log_density, x)

    def density(self, x: ArrayLike) -> Any:
        return self._evaluate(lambda x: np.exp(self._log_density(x)), x)

    def atom(self, x: ArrayLike) -> Any:
        """The probability of exactly `x`."""
        return self._evaluate(self._atom, x)

    def cdf(self, x: ArrayLike) -> Any:
        return self._evaluate(self._tail, x, False)

    def sf(self, x: ArrayLike) -> Any:
        return self._evaluate(self._tail, x, True)

    def log_cdf(self, x: ArrayLike) -> Any:
        return self._evaluate(self._log_tail, x, False)

    def log_sf(self, x: ArrayLike) -> Any:
        return self._evaluate(self._log_tail, x, True)

    def quantile(self, p: ArrayLike) -> Any:
        """The least value whose CDF reaches `p`."""
        return self._evaluate(self._quantile, _probabilities(p), False)

    def isf(self, p: ArrayLike) -> Any:
        """The value with `p` above it, to full precision for a tiny `p`."""
        return self._evaluate(self._quantile, _probabilities(p), True)

    @quietly
    def support(self) -> tuple[Any, Any]:
        lower, upper = self._support()
        return self._plain(lower), self._plain(upper)

    def mean(self) -> Any:
        return self._plain(self._mean_and_sd()[0])

    def sd(self) -> Any:
        return self._plain(self._mean_and_sd()[1])

    def median(self) -> Any:
        return self.quantile(0.5)

    @quietly
    def mode(self) -> Any:
        return self._plain(self._flat()._mode().reshape(self.shape))

    def eti(self, level: float = 0.95) -> tuple[Any, Any]:
        """The ends of the interval that leaves equal tails."""
        tail = (1 - _checked(level)) / 2
        return self.quantile(tail), self.isf(tail)

    @quietly
    def hdi(self, level: float = 0.95) -> Any:
        """Ascending (lower, upper) pairs for one distribution; for an array, one such list for each, in C order."""
        found = self._flat()._hdi(np.full(self.size, _checked(level)))
        each = found.grouped(list(zip(found.lower.tolist(), found.upper.tolist(), strict=True)), self.size)
        return each if self.shape else each[0]

    @quietly
    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Independent draws, in the first axis."""
        return self._draw(count, rng)

    @quietly
    def summaries(self, level: float = 0.95) -> list[dict[str, Any]]:
        """For each element in C order, its entry of `run --json` but for `role`, in plain Python values."""
        return self._flat()._entries(_checked(level)) if self.size else []

    def to_scipy(self) -> Any:
        """A frozen `scipy.stats` distribution."""
        from bayesc.marginals.frozen import freeze

        return freeze(self)

    def with_moments(self, mean: ArrayLike, sd: ArrayLike) -> Marginal:
        changed = copy.copy(self)
        changed._known_moments = self._spread(mean), self._spread(sd)
        return changed

    def with_method(self, method: str) -> Marginal:
        changed = copy.copy(self)
        changed.method = method
        return changed

    def reshape(self, shape: Shape) -> Marginal:
        return self._take(np.arange(self.size).reshape(shape))

    def broadcast_to(self, shape: Shape) -> Marginal:
        if shape == self.shape:
            return self
        return self._take(np.broadcast_to(np.arange(self.size).reshape(self.shape), shape))

    def __getitem__(self, index: Any) -> Marginal:
        """The elements at a NumPy index, or the one with a label."""
        if isinstance(index, str):
            if index not in (self.labels or ()):
                raise BayesError(f"no element has the label {index!r}", fix="use one of `.labels`")
            return self._take(np.asarray((self.labels or ()).index(index)))
        if isinstance(index, int | np.integer) and len(self.shape) == 1:
            return self._take(np.asarray(range(self.size)[index]))
        return self._take(np.asarray(np.arange(self.size).reshape(self.shape)[index]))

    def __repr__(self) -> str:
        if self.shape:
            return f"<{self.method} marginals of shape {self.shape}>"
        return self.label or f"<{self.method} marginal with mean {self.mean():.6g} and sd {self.sd():.6g}>"

    # What each kind supplies. Points and probabilities are arrays that broadcast against `shape`.

    @abstractmethod
    def _log_density(self, x: Array) -> Array: ...

    @abstractmethod
    def _tail(self, x: Array, upper: bool) -> Array:
        """The probability above `x` if `upper`, and otherwise that at or below it."""

    @abstractmethod
    def _support(self) -> tuple[Array, Array]: ...

    @abstractmethod
    def _narrow(self, index: Array) -> None:
        """Keeps, in a fresh copy that still has the old `shape`, the elements at these flat positions."""

    def _log_tail(self, x: Array, upper: bool) -> Array:
        return np.log(self._tail(x, upper))

    def _atom(self, x: Array) -> Array:
        if parts := self._split():
            return parts[0] * parts[1]._atom(x)
        return np.exp(self._log_density(x)) if self.discrete else np.zeros(np.broadcast_shapes(x.shape, self.shape))

    def _split(self) -> tuple[Array, Marginal, Marginal] | None:
        """For a partly discrete distribution: the mass of its atoms, their distribution, and that of the rest."""
        return None

    def _quantile(self, p: Array, upper: bool) -> Array:
        return quantiles.invert(self, p, upper)

    def _guess(self, p: Array, upper: bool) -> tuple[Array, Array]:
        """A rough quantile to start a search from, and the scale of the distribution."""
        return quantiles.from_moments(self, p, upper)

    def _rule(self) -> tuple[Array, Array]:
        """Values and weights, in a new first axis, that integrate a smooth function against the distribution."""
        return quantiles.rule(self)

    def _moments(self) -> tuple[Array, Array]:
        return moments.of_rule(*self._rule())

    def _draw(self, count: int, rng: np.random.Generator) -> Array:
        return self._quantile(rng.random((count, *self.shape)), False)

    def _names(self) -> Sequence[dict[str, Any]]:
        """For each element, its `family` and `params` if it has any."""
        return [{}] * self.size

    # These are asked only of a marginal with one axis.

    def _landmarks(self) -> Array:
        """Points, in a new first axis, so close that they show every turn of the density."""
        return quantiles.ladder(self)

    def _mode(self) -> Array:
        return highest.mode(self)

    def _hdi(self, level: Array, tails: Array | None = None) -> Intervals:
        """`tails` are the ends of the equal-tailed intervals, if they are at hand."""
        return highest.region(self, level, tails)

    def _positions(self, level: float) -> tuple[Array, Array, Intervals]:
        """The ETI's ends with the median between them, in a new first axis; the mode; and the HDI."""
        points = self._quantile(np.array([[(1 - level) / 2], [0.5], [(1 + level) / 2]]), False)
        return points, self._mode(), self._hdi(np.full(self.size, level), points[::2])

    def _entries(self, level: float) -> list[dict[str, Any]]:
        return entries.entries(self, level)

    # What the kinds share.

    def _take(self, index: Array) -> Marginal:
        taken = copy.copy(self)
        taken._narrow(index)
        if self._known_moments is not None:
            taken._known_moments = self._pick(self._known_moments[0], index), self._pick(self._known_moments[1], index)
        taken.shape, taken.labels = index.shape, None
        return taken

    def _take_rows(self, index: Array) -> Marginal:
        """As `_take`, of whole rows along the last axis."""
        return self._take(index[..., None] * self.shape[-1] + np.arange(self.shape[-1]))

    def _flat(self) -> Marginal:
        return self if len(self.shape) == 1 else self._take(np.arange(self.size))

    def _among(self, index: Array) -> Marginal:
        """As `_take`, for evaluation only: a single distribution broadcasts, and need not be repeated."""
        return self if self.shape in ((), (1,)) else self._take(index)

    def _pick(self, values: Array, index: Array) -> Array:
        """The entries at flat positions of an array that broadcasts to `shape`."""
        full = self._spread(values, None)
        return np.asarray(full.reshape(-1)[index] if full.flags.c_contiguous else full.flat[index])

    def _spread(self, values: ArrayLike, dtype: type | None = float) -> Array:
        array = np.asarray(values, dtype=dtype)
        return array if array.shape == self.shape else np.broadcast_to(array, self.shape)

    def _mean_and_sd(self) -> tuple[Array, Array]:
        if self._known_moments is None:
            with np.errstate(all="ignore"):
                self._known_moments = self._moments()
        mean, sd = self._known_moments
        return self._spread(mean), self._spread(np.where(np.isfinite(mean), sd, np.nan))

    @quietly
    def _evaluate(self, function: Callable[..., Array], x: ArrayLike, *more: bool) -> Any:
        return self._plain(function(_numbers(x), *more))

    def _plain(self, values: Array) -> Any:
        shape = np.shape(values)
        if shape[len(shape) - len(self.shape) :] != self.shape:
            return np.broadcast_to(values, np.broadcast_shapes(shape, self.shape))
        return values if shape else float(values)


class Rowwise(Marginal):
    """A marginal that keeps a row of numbers for each element. A selection of its elements shares those rows."""

    _rows: Array

    def _number(self, shape: Shape) -> None:
        self.shape = shape
        self._rows = np.arange(self.size).reshape(shape)

    def _narrow(self, index: Array) -> None:
        self._rows = self._pick(self._rows, index)


def _numbers(x: ArrayLike) -> Array:
    try:
        return np.asarray(x, dtype=float)
    except (TypeError, ValueError):
        raise BayesError(f"{x!r} is not a number", fix="give a number, or an array of them") from None


def _probabilities(p: ArrayLike) -> Array:
    p = _numbers(p)
    if (outside := np.abs(p - 0.5) > 0.5).any():
        raise BayesError(f"a probability must lie between 0 and 1, not {p[outside][0]:g}", fix="write 0.95 for 95%")
    return p


def _checked(level: float) -> float:
    if not 0 < checked_number(level, "an interval's level") < 1:
        raise BayesError(f"an interval's level must lie between 0 and 1, not {level}", fix="write 0.95 for 95%")
    return level


def least_exact(methods: Iterable[str]) -> str:
    return max(methods, key=("exact", "grid", "mcmc").index, default="exact")
