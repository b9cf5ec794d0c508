"""The one interface to a distribution, whether it came from a family, a grid or draws."""

from __future__ import annotations

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from bayesc.errors import BayesError, checked_number
from bayesc.expr import Array, Shape
from bayesc.marginals import entries, highest, moments, quantiles
from bayesc.marginals.intervals import Intervals

_SHORT = 2000  # elements, which are copied sooner than a broadcast view is made
quietly = np.errstate(all="ignore")  # infinities and underflow are ordinary values here


class Marginal(ABC):
    """An array of one-dimensional distributions. Arguments broadcast against `shape`, as in SciPy.

    An infinite moment is `inf` and an undefined one `nan`. A single number comes back as a plain float.
    A kind of marginal supplies the abstract methods, and any other that it can do better.
    """

    shape: Shape
    method: str = "exact"  # exact, grid or mcmc
    discrete: bool = False
    labels: Sequence[str] | None = None  # of the elements, in C order
    integer = False  # every value is an integer
    unimodal = False  # as a rule: the HDI checks it
    faintest_tail = 0.0  # within a tail of less mass, the density is not taken to rise again
    made_by: tuple[Callable[..., Any], tuple[Any, ...]] | None = None  # a call that gives it again, and can be pickled
    _known_moments: tuple[Array, Array] | None = None
    _cut_short: list[bool]  # of each sum for its moments so far. Its copies and its parts share the list

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return self.made_by or super().__reduce_ex__(protocol)

    def __copy__(self) -> Self:
        """Copies are made in order to be changed, so the call that made this one does not give them."""
        other = object.__new__(type(self))
        other.__dict__.update(self.__dict__, made_by=None)
        return other

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Its arrays never change, so they are shared."""
        other = copy.copy(self)
        other.made_by = self.made_by
        return other

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def label(self) -> Any:
        """The distribution as a spec would write it, or None if it has no name; for an array, a list of those."""
        spelt = [entries.spell(name) for name in self.family_entries()]
        return spelt if self.shape else spelt[0]

    def log_density(self, x: ArrayLike) -> Any:
        """Of a discrete distribution, the log probability; of a partly discrete one, that of its continuous part."""
        return self._evaluate(self.log_density_at, x)

    def density(self, x: ArrayLike) -> Any:
        return self._evaluate(lambda x: np.exp(self.log_density_at(x)), x)

    def atom(self, x: ArrayLike) -> Any:
        """The probability of exactly `x`."""
        return self._evaluate(self.atom_at, x)

    def cdf(self, x: ArrayLike) -> Any:
        return self._evaluate(self.tail_at, x, False)

    def sf(self, x: ArrayLike) -> Any:
        return self._evaluate(self.tail_at, x, True)

    def log_cdf(self, x: ArrayLike) -> Any:
        return self._evaluate(self.log_tail_at, x, False)

    def log_sf(self, x: ArrayLike) -> Any:
        return self._evaluate(self.log_tail_at, x, True)

    def quantile(self, p: ArrayLike) -> Any:
        """The least value whose CDF reaches `p`."""
        return self._evaluate(self.quantile_at, _probabilities(p), False)

    def isf(self, p: ArrayLike) -> Any:
        """The value with `p` above it, to full precision for a tiny `p`."""
        return self._evaluate(self.quantile_at, _probabilities(p), True)

    @quietly
    def support(self) -> tuple[Any, Any]:
        lower, upper = self.ends()
        return self._plain(lower), self._plain(upper)

    def mean(self) -> Any:
        return self._plain(self.mean_and_sd()[0])

    def sd(self) -> Any:
        return self._plain(self.mean_and_sd()[1])

    def median(self) -> Any:
        return self.quantile(0.5)

    @quietly
    def mode(self) -> Any:
        return self._plain(self.flattened().modes().reshape(self.shape))

    def eti(self, level: float = 0.95) -> tuple[Any, Any]:
        """The ends of the interval that leaves equal tails."""
        tail = (1 - _checked(level)) / 2
        return self.quantile(tail), self.isf(tail)

    @quietly
    def hdi(self, level: float = 0.95) -> Any:
        """Ascending (lower, upper) pairs for one distribution; for an array, one such list for each, in C order."""
        found = self.flattened().hdi_pieces(np.full(self.size, _checked(level)))
        each = found.grouped(list(zip(found.lower.tolist(), found.upper.tolist(), strict=True)), self.size)
        return each if self.shape else each[0]

    @quietly
    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Independent draws, in the first axis."""
        return self.sample(count, rng)

    @quietly
    def summaries(self, level: float = 0.95) -> list[dict[str, Any]]:
        """For each element in C order, its entry of `run --json` but for `role`, in plain Python values."""
        return self.flattened().summary_entries(_checked(level)) if self.size else []

    def to_scipy(self) -> Any:
        """A frozen `scipy.stats` distribution."""
        from bayesc.marginals.frozen import freeze

        return freeze(self)

    def with_moments(self, mean: ArrayLike, sd: ArrayLike) -> Marginal:
        changed = self.__copy__()
        changed._known_moments = self._as_moments(mean, sd)
        return changed

    def with_excess(self, mean: Array, sd: Array) -> Marginal:
        """With what far tails add to each mean and sd: 0, an infinity or nan."""
        return self.with_moments(self.mean() + mean, self.sd() + sd) if np.any(sd) else self

    def with_doubt(self) -> Marginal:
        changed = copy.copy(self)
        changed._cut_short = [True]
        return changed

    def moments_in_doubt(self) -> bool:
        """Whether a mean or an sd that it has given is a sum whose terms had not died away."""
        return any(getattr(self, "_cut_short", ()))

    def with_method(self, method: str) -> Marginal:
        changed = copy.copy(self)
        changed.method = method
        return changed

    def reshape(self, shape: Shape) -> Marginal:
        return self._part(np.arange(self.size).reshape(shape))

    def broadcast_to(self, shape: Shape) -> Marginal:
        if shape == self.shape:
            return self
        return self.take(np.broadcast_to(np.arange(self.size).reshape(self.shape), shape))

    def __getitem__(self, index: Any) -> Marginal:
        """The elements at a NumPy index, or the one with a label."""
        if isinstance(index, str):
            if index not in (self.labels or ()):
                raise BayesError(f"no element has the label {index!r}", fix="use one of `.labels`")
            return self._part(np.asarray((self.labels or ()).index(index)))
        if isinstance(index, int | np.integer) and len(self.shape) == 1:
            return self._part(np.asarray(range(self.size)[index]))
        return self._part(np.asarray(np.arange(self.size).reshape(self.shape)[index]))

    def _part(self, index: Array) -> Marginal:
        part = self.take(index)
        if self.made_by and part is not self:
            part = copy.copy(part)  # `take` may give a marginal that others hold
            part.made_by = Marginal._part, (self, index)
        return part

    def __repr__(self) -> str:
        if self.shape:
            return f"<{self.method} marginals of shape {self.shape}>"
        return self.label or f"<{self.method} marginal with mean {self.mean():.6g} and sd {self.sd():.6g}>"

    # What each kind supplies, for the rest of the compiler. These take and give arrays that broadcast against `shape`,
    # check nothing, and leave NumPy's warnings to the caller.

    @abstractmethod
    def log_density_at(self, x: Array) -> Array: ...

    @abstractmethod
    def ends(self) -> tuple[Array, Array]: ...

    @abstractmethod
    def _narrow(self, index: Array) -> None:
        """Keeps, in a fresh copy that still has the old `shape`, the elements at these flat positions."""

    def tail_at(self, x: Array, upper: bool) -> Array:
        """The probability above `x` if `upper`, and otherwise that at or below it. A kind gives this or its log."""
        return np.exp(self.log_tail_at(x, upper))

    def log_tail_at(self, x: Array, upper: bool) -> Array:
        return np.log(self.tail_at(x, upper))

    def atom_at(self, x: Array) -> Array:
        if parts := self.split_atoms():
            return parts[0] * parts[1].atom_at(x)
        return np.exp(self.log_density_at(x)) if self.discrete else np.zeros(np.broadcast_shapes(x.shape, self.shape))

    def split_atoms(self) -> tuple[Array, Marginal, Marginal] | None:
        """For a partly discrete distribution: the mass of its atoms, their distribution, and that of the rest."""
        return None

    def quantile_at(self, p: Array, upper: bool) -> Array:
        return quantiles.invert(self, p, upper)

    def rough_quantile(self, p: Array, upper: bool) -> tuple[Array, Array]:
        """A rough quantile to start a search from, and the scale of the distribution."""
        return quantiles.from_moments(self, p, upper)

    def quadrature_rule(self) -> tuple[Array, Array]:
        """Values and weights, in a new first axis, that integrate a smooth function against the distribution."""
        return quantiles.rule(self)

    def _moments(self) -> tuple[Array, Array]:
        return moments.of_rule(*self.quadrature_rule())

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return self.quantile_at(rng.random((count, *self.shape)), False)

    def family_entries(self) -> Sequence[dict[str, Any]]:
        """For each element, its `family` and `params` if it has any."""
        return [{}] * self.size

    def smoothed(self) -> Marginal:
        return Smoothed(self)

    # These are asked only of a marginal with one axis.

    def landmarks(self) -> Array:
        """Points, in a new first axis, so close that they show every turn of the density."""
        return quantiles.ladder(self)

    def modes(self) -> Array:
        return highest.mode(self)

    def hdi_pieces(self, level: Array, tails: Array | None = None) -> Intervals:
        """`tails` are the ends of the equal-tailed intervals, if they are at hand."""
        return highest.region(self, level, tails)

    def positions(self, level: float) -> tuple[Array, Array, Intervals]:
        """The ETI's ends with the median between them, in a new first axis; the mode; and the HDI."""
        points = self.quantile_at(np.array([[(1 - level) / 2], [0.5], [(1 + level) / 2]]), False)
        return points, self.modes(), self.hdi_pieces(np.full(self.size, level), points[::2])

    def summary_entries(self, level: float) -> list[dict[str, Any]]:
        return entries.entries(self, level)

    def least_mixed(self) -> Array:
        """Positions among which are the elements with the worst of a sampler's diagnostics."""
        return np.arange(self.size)

    # What the kinds share.

    def take(self, index: Array) -> Marginal:
        taken = self.__copy__()
        taken._narrow(index)
        if self._known_moments is not None:
            taken._known_moments = self.pick(self._known_moments[0], index), self.pick(self._known_moments[1], index)
        taken.shape, taken.labels = index.shape, None
        return taken

    def take_rows(self, index: Array) -> Marginal:
        """As `take`, of whole rows along the last axis."""
        return self.take(index[..., None] * self.shape[-1] + np.arange(self.shape[-1]))

    def flattened(self) -> Marginal:
        return self if len(self.shape) == 1 else self.take(np.arange(self.size))

    def among(self, index: Array) -> Marginal:
        """As `take`, for evaluation only: a single distribution broadcasts, and need not be repeated."""
        return self if self.shape in ((), (1,)) else self.take(index)

    def pick(self, values: Array, index: Array) -> Array:
        """The entries at flat positions of an array that broadcasts to `shape`."""
        full = self.spread(values, None)
        return np.asarray(full.reshape(-1)[index] if full.flags.c_contiguous else full.flat[index])

    def spread(self, values: ArrayLike, dtype: type | None = float) -> Array:
        array = np.asarray(values, dtype=dtype)
        if array.shape == self.shape:
            return array
        return np.broadcast_to(array, self.shape) if self.size > _SHORT else np.full(self.shape, array)

    def _summed_moments(self) -> tuple[Array, Array]:
        """By its own rule, for a kind whose tails may be heavy and that keeps a list `_cut_short`."""
        x, weights = self.quadrature_rule()
        found = moments.overruled(*moments.of_rule(x, weights), *moments.far_tails(self)[0])
        self._cut_short.append(moments.is_cut_short(self, x, x, weights, *found))
        return found

    def mean_and_sd(self) -> tuple[Array, Array]:
        if self._known_moments is None:
            with np.errstate(all="ignore"):
                self._known_moments = self._as_moments(*self._moments())
        return self._known_moments

    def _as_moments(self, mean: ArrayLike, sd: ArrayLike) -> tuple[Array, Array]:
        finite = np.isfinite(mean)
        return self.spread(mean), self.spread(sd if finite.all() else np.where(finite, sd, np.nan))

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
        self._rows = self.pick(self._rows, index)


class Smoothed(Marginal):
    """Integers too many to list, each spread over the unit around it so that they can be searched as a curve."""

    def __init__(self, base: Marginal) -> None:
        self.base, self.shape = base, base.shape

    def log_density_at(self, x: Array) -> Array:
        x = np.clip(x, *self.base.ends())
        left, right = self.base.log_density_at(np.floor(x)), self.base.log_density_at(np.ceil(x))
        return np.where(left == right, left, left + (x - np.floor(x)) * (right - left))

    def tail_at(self, x: Array, upper: bool) -> Array:
        nearest = np.round(x)
        return self.base.tail_at(nearest, upper) + (1 if upper else -1) * (nearest + 0.5 - x) * self.base.atom_at(
            nearest
        )

    def quantile_at(self, p: Array, upper: bool) -> Array:
        return self.base.quantile_at(p, upper)

    def landmarks(self) -> Array:
        return self.base.landmarks()

    def ends(self) -> tuple[Array, Array]:
        lower, upper = self.base.ends()
        return lower - 0.5, upper + 0.5

    def _narrow(self, index: Array) -> None:
        self.base = self.base.take(index)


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
