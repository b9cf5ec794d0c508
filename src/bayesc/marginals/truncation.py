"""A marginal confined to an interval. All is in logarithms, as the mass that is kept may underflow."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesc.expr import Array, numeric
from bayesc.marginals.entries import plain
from bayesc.marginals.marginal import Marginal, quietly
from bayesc.marginals.mixture import Mixture
from bayesc.marginals.parametric import Parametric
from bayesc.marginals.table import ProbabilityTable


@quietly
def truncated(base: Marginal, lower: ArrayLike = -np.inf, upper: ArrayLike = np.inf) -> Marginal:
    """Both bounds are included."""
    lower, upper = np.asarray(lower, dtype=float), np.asarray(upper, dtype=float)
    base = base.broadcast_to(np.broadcast_shapes(base.shape, lower.shape, upper.shape))
    if parts := base.split_atoms():
        shares, pieces = (parts[0], 1 - parts[0]), parts[1:]
        logs = np.stack([np.log(w) + log_mass(each, lower, upper) for w, each in zip(shares, pieces, strict=True)], -1)
        return Mixture(np.exp(logs - logs.max(-1, keepdims=True)), [truncated(each, lower, upper) for each in pieces])
    if base.discrete and not base.integer:
        values, masses = base.quadrature_rule()
        kept = np.where((values >= lower) & (values <= upper), masses, 0.0)
        return ProbabilityTable(np.moveaxis(values, 0, -1), np.moveaxis(kept, 0, -1)).with_method(base.method)
    return Truncated(base, lower, upper)


def log_mass(marginal: Marginal, lower: Array, upper: Array) -> Array:
    """The log probability from `lower` to `upper`, both included."""
    return _log_between(marginal, _before(marginal, lower), upper)


class Truncated(Marginal):
    def __init__(self, base: Marginal, lower: Array, upper: Array) -> None:
        self.base, self.lower, self.upper, self.shape = base, lower, upper, base.shape
        self._cut_short = []
        self.method, self.discrete, self.integer, self.unimodal = (
            base.method,
            base.discrete,
            base.integer,
            base.unimodal,
        )
        self.log_kept = log_mass(base, lower, upper)

    def log_density_at(self, x: Array) -> Array:
        return np.where((x >= self.lower) & (x <= self.upper), self.base.log_density_at(x) - self.log_kept, -np.inf)

    def log_tail_at(self, x: Array, upper: bool) -> Array:
        start = _before(self.base, self.lower)
        x = np.clip(x, start, self.upper)
        part = _log_between(self.base, x, self.upper) if upper else _log_between(self.base, start, x)
        return np.minimum(part - self.log_kept, 0.0)

    def quantile_at(self, p: Array, upper: bool) -> Array:
        if not isinstance(self.base, Parametric):
            return super().quantile_at(p, upper)
        # In either tail of the base, the answer's mass is a weighted mean of the bounds' masses.
        shares = (np.log1p(-p), np.log(p))[:: -1 if upper else 1]
        ends = _before(self.base, self.lower), self.upper
        below, above = (
            np.logaddexp(*(share + self.base.log_tail_at(end, side) for share, end in zip(shares, ends, strict=True)))
            for side in (False, True)
        )
        return np.clip(self.base.tails.invert(below, above, *self.base.arguments), *self.ends())

    def rough_quantile(self, p: Array, upper: bool) -> tuple[Array, Array]:
        return self.base.rough_quantile(p, upper)

    def ends(self) -> tuple[Array, Array]:
        lower, upper = (np.ceil(self.lower), np.floor(self.upper)) if self.integer else (self.lower, self.upper)
        least, most = self.base.ends()
        return np.maximum(lower, least), np.minimum(upper, most)

    def quadrature_rule(self) -> tuple[Array, Array]:
        if not isinstance(self.base, Mixture):
            return super().quadrature_rule()
        # Between distant modes the quantile function all but jumps, so each component is integrated by itself.
        rules = [
            (np.log(weight) - self.log_kept, Truncated(each, self.lower, self.upper))
            for weight, each in self.base.present()
        ]
        found = [(np.exp(share + each.log_kept), *each.quadrature_rule()) for share, each in rules]
        return np.concatenate([x for _, x, _ in found]), np.concatenate([share * w for share, _, w in found])

    def _moments(self) -> tuple[Array, Array]:
        return super()._moments() if np.isfinite(self.base.mean_and_sd()[1]).all() else self._summed_moments()

    def landmarks(self) -> Array:
        return np.concatenate([super().landmarks(), np.clip(self.base.landmarks(), *self.ends())])

    def modes(self) -> Array:
        if not self.unimodal:
            return super().modes()
        lower, upper = map(self.spread, self.ends())
        candidates = np.stack([np.clip(self.base.modes(), lower, upper), lower, upper])
        return candidates[self.log_density_at(candidates).argmax(axis=0), np.arange(self.size)]

    def family_entries(self) -> Sequence[dict[str, Any]]:
        lower, upper = (
            plain(self.spread(np.where(np.isinf(end), np.nan, end)).ravel()) for end in (self.lower, self.upper)
        )
        return [
            {"family": "Truncated", "params": {"base": name, "lower": low, "upper": high}} if name else {}
            for name, low, high in zip(self.base.family_entries(), lower, upper, strict=True)
        ]

    def _narrow(self, index: Array) -> None:
        self.base = self.base.take(index)
        self.lower, self.upper, self.log_kept = (
            self.pick(each, index) for each in (self.lower, self.upper, self.log_kept)
        )


def _before(marginal: Marginal, lower: Array) -> Array:
    """The greatest value that an included lower bound leaves out."""
    if marginal.integer:
        return np.ceil(lower) - 1
    return np.nextafter(lower, -np.inf) if marginal.discrete else lower


def _log_between(marginal: Marginal, start: Array, end: Array) -> Array:
    """Above `start` and up to `end`: the difference is taken within the smaller tail, where no digit is lost."""
    below_end, above_start = marginal.log_tail_at(end, False), marginal.log_tail_at(start, True)
    on_left = below_end < above_start
    whole = np.minimum(below_end, above_start)
    cut = np.where(on_left, marginal.log_tail_at(start, False), marginal.log_tail_at(end, True))
    return np.where(cut < whole, whole + numeric.log1mexp(cut - whole), -np.inf)
