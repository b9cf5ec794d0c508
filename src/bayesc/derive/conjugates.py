"""Which priors are conjugate to a likelihood: those whose kernels hold all of its terms."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bayesc import families
from bayesc.conjugacy.kernels import matching
from bayesc.conjugacy.kernels.registry import fitting
from bayesc.conjugacy.kernels.table import Kernel
from bayesc.conjugacy.separate import split
from bayesc.conjugacy.squares import affine_squares
from bayesc.expr import Node, ops
from bayesc.families import Domain, Family, Law, Plain
from bayesc.numerics.residuals import least_squares


class Conjugate(NamedTuple):
    family: Family
    kernel: Kernel | None = None  # None for the Gaussian one


def conjugates(logs: Sequence[Node], variable: Node, domain: Domain) -> Iterator[Conjugate]:
    """For a variable in `domain`, whose likelihood has these log factors. Those on just that domain come first."""
    pieces = [piece for log in logs for piece in split(log, variable.unknowns) if piece.function is not ops.ONE]
    if domain.discrete or not pieces:
        return
    if affine_squares(pieces, variable.unknowns):
        yield Conjugate(families.MV_NORMAL if domain.rank else families.NORMAL)
        return
    terms = matching.terms(pieces, variable, {variable.attr: domain[:2]})
    wide = fitting(terms, lambda kernel: kernel.covers(domain, domain[:2]))
    for kernel in sorted(wide, key=lambda kernel: kernel.support[:2] != domain[:2]):
        blanks = [ops.unknown("", function.shape) for function in kernel.basis(ops, variable)]
        yield Conjugate(kernel.posterior(*blanks, *[ops.ONE] * kernel.starts_at_bound).family, kernel)


@np.errstate(all="ignore")
def with_moments_of(prior: Law, family: Family) -> Plain | None:
    """The member of a family with two arguments that has the prior's mean and variance, to three digits."""
    if not (isinstance(prior, Plain) and all(arg.settled and not arg.shape for arg in prior.args)):
        return None
    if not (prior.family.mean and prior.family.variance and family.mean and family.variance):
        return None
    mean, variance = (float(f(*(arg.value for arg in prior.args))) for f in (prior.family.mean, prior.family.variance))
    if len(family.arguments) != 2 or not np.isfinite(mean + variance):
        return None
    positive, means, variances = [d.lower == 0 for d in family.arguments.values()], family.mean, family.variance

    def arguments(point: np.ndarray) -> np.ndarray:
        return np.where(positive, np.exp(point), point)

    def gaps(points: np.ndarray) -> np.ndarray:
        args = np.moveaxis(arguments(points), -1, 0)
        return np.stack([(means(*args) - mean) / variance**0.5, np.log(variances(*args) / variance)], axis=-1)

    best = least_squares(gaps, np.full((1, 2), 1.5), evaluations=200)
    return family(*(float(f"{x:.3g}") for x in arguments(best))) if np.abs(gaps(best)).max() < 1e-5 else None
