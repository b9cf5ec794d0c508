"""The logit of a Beta, or the logarithm of a Gamma, even where the variable itself would round to its bound."""

from typing import cast

import numpy as np

from bayesc.expr import Array
from bayesc.marginals import quantiles
from bayesc.marginals.marginal import Marginal
from bayesc.marginals.parametric import Parametric
from bayesc.marginals.transform import Monotone, Transformed, link

_DEEPEST = -500.0  # the log of a distance from the bound; any closer, the CDF is a power of it to full precision


class OnLine(Marginal):
    """Each half of the line is read from the nearer bound: the upper half of a Beta from the mirrored Beta."""

    def __init__(self, law: Marginal) -> None:
        self.law, self.shape = cast(Parametric, law), law.shape

    def _half(self, upper: bool) -> tuple[Marginal, Array]:
        """The distribution, mirrored if `upper`, and the power by which its CDF leaves the bound."""
        law = self.law
        law = Parametric(law.family, law.arguments[::-1], law.shape) if upper else law
        forward, inverse, log_derivative, _ = link(0, 1 if self._mirrors else np.inf)
        return Transformed(law, Monotone(inverse, forward, lambda x: -log_derivative(inverse(x)))), law.arguments[0]

    @property
    def _mirrors(self) -> bool:
        return self.law.family.name == "Beta"

    def log_density_at(self, x: Array) -> Array:
        def of_half(z: Array, upper: bool) -> Array:
            half, power = self._half(upper)
            return half.log_density_at(np.maximum(z, _DEEPEST)) + power * np.minimum(z - _DEEPEST, 0)

        return np.where(x > 0, of_half(-x, True), of_half(x, False)) if self._mirrors else of_half(x, False)

    def log_tail_at(self, x: Array, upper: bool) -> Array:
        def of_half(z: Array, mirrored: bool) -> Array:
            (half, power), near = self._half(mirrored), np.maximum(z, _DEEPEST)
            below = half.log_tail_at(near, False) + power * np.minimum(z - _DEEPEST, 0)
            if upper == mirrored:
                return below
            return np.where(z < _DEEPEST, np.log(-np.expm1(below)), half.log_tail_at(near, True))

        return np.where(x > 0, of_half(-x, True), of_half(x, False)) if self._mirrors else of_half(x, False)

    def quantile_at(self, p: Array, upper: bool) -> Array:
        def of_half(mirrored: bool) -> Array:
            half, power = self._half(mirrored)
            depth = (np.log(p) if upper == mirrored else np.log1p(-p)) - half.log_tail_at(np.array(_DEEPEST), False)
            return np.where(depth < 0, _DEEPEST + depth / power, half.quantile_at(p, upper != mirrored))

        found = of_half(False)
        return np.where(found > 0, -of_half(True), found) if self._mirrors else found

    rough_quantile = quantiles.from_quartiles

    def ends(self) -> tuple[Array, Array]:
        return np.asarray(-np.inf), np.asarray(np.inf)

    def _narrow(self, index: Array) -> None:
        self.law = cast(Parametric, self.law.take(index))
