"""The elements of random vectors and matrices."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from bayesc import families
from bayesc.errors import PluginError
from bayesc.expr import Array
from bayesc.families import Domain, Family
from bayesc.marginals.compounds import Compound
from bayesc.marginals.marginal import Marginal
from bayesc.marginals.parametric import Parametric, batch_shape
from bayesc.marginals.stacked import stack

DRAWS = 40_000  # for elements with no closed form: a mean is then good to 0.005 sd


def elements(family: Family, arguments: Sequence[Array]) -> Marginal:
    if not family.elements or (family.support.rank == 2 and family.name not in ("Wishart", "InverseWishart")):
        return _by_draws(family, arguments)
    own = Parametric(*family.elements(*arguments))
    if family.support.rank == 1:
        return own
    shape, (row, column) = (*own.shape, own.shape[-1]), np.triu_indices(own.shape[-1], 1)
    if not len(row):
        return own.reshape(shape)
    assert family.mean and family.variance
    mean, variance = (
        np.broadcast_to(moment(*arguments), shape)[..., row, column] for moment in (family.mean, family.variance)
    )
    nu, scale = arguments
    others = _off_diagonal(family.name == "InverseWishart", nu, np.broadcast_to(scale, shape), own[..., row])
    index, steps = np.empty(shape, dtype=np.intp), np.arange(shape[-1])
    index[..., steps, steps] = np.arange(own.size).reshape(own.shape)
    index[..., row, column] = index[..., column, row] = own.size + np.arange(others.size).reshape(others.shape)
    return stack([own, others.with_moments(mean, np.sqrt(variance)).with_method("exact")]).take(index)


def _off_diagonal(inverse: bool, nu: Array, scale: Array, diagonal: Marginal) -> Marginal:
    """Given the diagonal element of its row, each is a Normal or a Student t."""
    row, column = np.triu_indices(scale.shape[-1], 1)
    first, cross, second = (scale[..., i, j, None] for i, j in ((row, row), (row, column), (column, column)))
    slope, residual = cross / first, second - cross**2 / first

    # The closer the correlation is to 1, the narrower each node's distribution, and the more nodes it takes.
    step = np.clip(0.3 * np.sqrt(residual / second).min(), 0.004, 0.2)
    scores = np.arange(step / 2, 8.5, step)
    tails = special.ndtr(-scores).reshape(-1, *(1,) * len(diagonal.shape))
    given = np.moveaxis(np.concatenate([diagonal.quantile_at(tails, side) for side in (False, True)]), 0, -1)
    if inverse:
        freedom = nu[..., None, None] - scale.shape[-1] + 2
        parts = Parametric(
            families.named("StudentT"), [freedom, given * slope, given * np.sqrt(residual / first / freedom)]
        )
    else:
        parts = Parametric(families.named("Normal"), [given * slope, np.sqrt(given * residual)])
    found = Compound(parts, np.tile(np.exp(-(scores**2) / 2), 2), rough=False)
    found.unimodal = True
    return found


def _by_draws(family: Family, arguments: Sequence[Array]) -> Marginal:
    if not family.draw:
        raise PluginError(f"{family.name} says nothing of its elements", fix="give the family `elements` or `draw`")
    draws = family.draw(np.random.default_rng(0), (DRAWS, *batch_shape(family, arguments)), *arguments)
    return from_draws(np.moveaxis(draws, 0, -1), family.support)


def from_draws(draws: Array, domain: Domain) -> Marginal:
    """Independent ones, in the last axis."""
    from bayesc.marginals.draws import Draws, if_independent

    chain = draws[..., None, :]
    return Draws(chain, domain.lower, domain.upper, domain.discrete, {"sampler": "direct", **if_independent(chain)})
