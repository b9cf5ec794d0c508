"""Any marginal as a SciPy distribution."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from scipy import stats

from bayesc.errors import BayesError

if TYPE_CHECKING:
    from bayesc.marginals.marginal import Marginal


def freeze(marginal: Marginal) -> Any:
    if marginal.shape:
        raise BayesError("SciPy has no array of distributions of this kind", fix="take one element: `[0].to_scipy()`")
    if marginal.split_atoms() or (marginal.discrete and not marginal.integer):
        raise BayesError(
            "SciPy has no distribution with atoms that are not all of it, or not whole numbers",
            fix="use this marginal's own `cdf`, `quantile` and `draw`",
        )
    methods = {
        "_cdf": marginal.cdf,
        "_sf": marginal.sf,
        "_ppf": marginal.quantile,
        "_isf": marginal.isf,
        "_pmf" if marginal.discrete else "_pdf": marginal.density,
        "_logpmf" if marginal.discrete else "_logpdf": marginal.log_density,
    }
    members: dict[str, Any] = {name: _as_method(method) for name, method in methods.items()}
    members["_stats"] = lambda self: (marginal.mean(), marginal.sd() ** 2, None, None)
    lower, upper = marginal.support()
    kind = type("posterior", (stats.rv_discrete if marginal.discrete else stats.rv_continuous,), members)
    return kind(a=lower, b=upper, name="posterior")()


def _as_method(function: Any) -> Any:
    return lambda self, x: function(x)
