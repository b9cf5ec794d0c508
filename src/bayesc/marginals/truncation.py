"""A marginal confined to an interval. All is in logarithms, as the mass that is kept may underflow."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesc.expr import Array, numeric
from bayesc.marginals import moments
from bayesc.marginals.entries import plain
from bayesc.marginals.marginal import Marginal, quietly
from bayesc.marginals.mixture import Mixture
from bayesc.marginals.parametric import Parametric
from bayesc.marginals.table import Table


@quietly
def truncated(base: Marginal, lower: ArrayLike = -np.inf, upper: ArrayLike = np.inf) -> Marginal:
    """Both bounds are included."""
    lower, upper = np.asarray(lower, dtype=float), np.asarray(upper, dtype=float)
    base = base.broadcast_to(np.broadcast_shapes(base.shape, lower.shape, upper.shape))
    if parts := base._split():
        shares, pieces = (parts[0], 1 - parts[0]), parts[1:]
        logs = np.stack([np.log(w) + log_mass(each, lower, upper) for w, each in zip(shares, pieces, strict=True)], -1)
        return Mixture(np.exp(logs - logs.max(-1, keepdims=True)), [truncated(each, lower, upper) for each in pieces])
    if base.discrete and not base._whole:
        values, masses = base._rule()
        kept = np.where((values >= lower) & (values <= upper), masses, 0.0)
        return Table(np.moveaxis(values, 0, -1), np.moveaxis(kept, 0, -1)).with_method(base.method)
    return Truncated(base, lower, upper)


def log_mass(marginal: Marginal, lower: Array, upper: Array) -> Array:
    """The log probability from `lower` to `upper`, both included."""
    return _log_between(marginal, _before(marginal, lower), upper)


class Truncated(Marginal):
    def __init__(self, base: Marginal, lower: Array, upper: Array) -> None:
        self.base, self.lower, self.upper, self.shape = base, lower, upper, base.shape
        self.method, self.discrete, self._whole, self._one_peak = (
            base.method,
            base.discrete,
            base._whole,
            base._one_peak,
        )
        self._log_kept = log_mass(base, lower, upper)

    def _log_density(self, x: Array) -> Array:
        return np.where((x >= self.lower) & (x <= self.upper), self.base._log_density(x) - self._log_kept, -np.inf)

    def _log_tail(self, x: Array, upper: bool) -> Array:
        start = _before(self.base, self.lower)
        x = np.clip(x, start, self.upper)
        part = _log_between(self.base, x, self.upper) if upper else _log_between(self.base, start, x)
        return np.minimum(part - self._log_kept, 0.0)

    def _tail(self, x: Array, upper: bool) -> Array:
        return np.exp(self._log_tail(x, upper))

    def _quantile(self, p: Array, upper: bool) -> Array:
        if not isinstance(self.base, Parametric):
            return super()._quantile(p, upper)
        # In either tail of the base, the answer's mass is a weighted mean of the bounds' masses.
        shares = (np.log1p(-p), np.log(p))[:: -1 if upper else 1]
        ends = _before(self.base, self.lower), self.upper
        below, above = (
            np.logaddexp(*(share + self.base._log_tail(end, side) for share, end in zip(shares, ends, strict=True)))
            for side in (False, True)
        )
        return np.clip(self.base.tails.invert(below, above, *self.base.arguments), *self._support())

    def _guess(self, p: Array, upper: bool) -> tuple[Array, Array]:
        return self.base._guess(p, upper)

    def _support(self) -> tuple[Array, Array]:
        lower, upper = (np.ceil(self.lower), np.floor(self.upper)) if self._whole else (self.lower, self.upper)
        least, most = self.base._support()
        return np.maximum(lower, least), np.minimum(upper, most)

    def _rule(self) -> tuple[Array, Array]:
        if not isinstance(self.base, Mixture):
            return super()._rule()
        # Between distant modes the quantile function all but jumps, so each component is integrated by itself.
        rules = [
            (np.log(weight) - self._log_kept, Truncated(each, self.lower, self.upper))
            for weight, each in self.base._present()
        ]
        found = [(np.exp(share + each._log_kept), *each._rule()) for share, each in rules]
        return np.concatenate([x for _, x, _ in found]), np.concatenate([share * w for share, _, w in found])

    def _moments(self) -> tuple[Array, Array]:
        found = super()._moments()
        if np.isfinite(self.base._mean_and_sd()[1]).all():
            return found
        return moments.overruled(*found, *moments.growth(self))

    def _landmarks(self) -> Array:
        return np.concatenate([super()._landmarks(), np.clip(self.base._landmarks(), *self._support())])

    def _mode(self) -> Array:
        if not self._one_peak:
            return super()._mode()
        lower, upper = map(self._spread, self._support())
        candidates = np.stack([np.clip(self.base._mode(), lower, upper), lower, upper])
        return candidates[self._log_density(candidates).argmax(axis=0), np.arange(self.size)]

    def _names(self) -> Sequence[dict[str, Any]]:
        lower, upper = (
            plain(self._spread(np.where(np.isinf(end), np.nan, end)).ravel()) for end in (self.lower, self.upper)
        )
        return [
            {"family": "Truncated", "params": {"base": name, "lower": low, "upper": high}} if name else {}
            for name, low, high in zip(self.base._names(), lower, upper, strict=True)
        ]

    def _narrow(self, index: Array) -> None:
        self.base = self.base._take(index)
        self.lower, self.upper, self._log_kept = (
            self._pick(each, index) for each in (self.lower, self.upper, self._log_kept)
        )


def _before(marginal: Marginal, lower: Array) -> Array:
    """The greatest value that an included lower bound leaves out."""
    if marginal._whole:
        return np.ceil(lower) - 1
    return np.nextafter(lower, -np.inf) if marginal.discrete else lower


def _log_between(marginal: Marginal, start: Array, end: Array) -> Array:
    """Above `start` and up to `end`: the difference is taken within the smaller tail, where no digit is lost."""
    below_end, above_start = marginal._log_tail(end, False), marginal._log_tail(start, True)
    on_left = below_end < above_start
    whole = np.minimum(below_end, above_start)
    cut = np.where(on_left, marginal._log_tail(start, False), marginal._log_tail(end, True))
    return np.where(cut < whole, whole + numeric.log1mexp(cut - whole), -np.inf)
