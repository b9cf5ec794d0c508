"""Tails for a family that gives only its density, as a plugin's may."""

from __future__ import annotations

from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np
from scipy import integrate

from bayesc.errors import MethodError
from bayesc.expr import Array, numeric
from bayesc.families.nodes import opaque
from bayesc.families.tails import Tails

if TYPE_CHECKING:
    from bayesc.families.family import Family
from bayesc.numerics.peaks import summit


@cache
def tails_by_quadrature(family: Family) -> Tails:
    if family.support.rank or any(domain.rank for domain in family.arguments.values()):
        raise MethodError(f"{family.name} does not say how to draw from it", fix="give the family a `draw` function")

    def log_cdf(x: Array, *args: Array) -> Array:
        return _log_tail(family, True, x, *args)

    def log_sf(x: Array, *args: Array) -> Array:
        return _log_tail(family, False, x, *args)

    return Tails(family, opaque(log_cdf), opaque(log_sf), None)


def _log_tail(family: Family, below: bool, x: Array, *args: Array) -> Array:
    """Integrates away from the mode, so that the mass lies at one end, where the nodes crowd."""
    lower, upper = family.limits(numeric, *args)
    left = x < _mode(family, lower, upper, args)
    start, end = np.where(left, lower, x + family.support.discrete), np.where(left, x, upper)
    density = partial(family.log_density, numeric)
    if family.support.discrete:
        way, first = np.where(left, -1.0, 1.0), np.where(left, end, start)
        steps = np.maximum(end - start, 0)
        terms = integrate.nsum(
            lambda k, way, first, *args: density(first + way * k, *args), 0, steps, args=(way, first, *args), log=True
        )
        tail = terms.sum
    else:
        tail = integrate.tanhsinh(density, start, end, args=args, log=True, minlevel=4).integral.real
    return np.where(left == below, tail, numeric.log1mexp(np.minimum(tail, 0)))


def _mode(family: Family, lower: Array, upper: Array, args: tuple[Array, ...]) -> Array:
    if family.mode:
        return family.mode(*args)
    shape = np.broadcast(lower, upper, *args).shape
    low, high, *columns = (np.broadcast_to(each, shape).ravel() for each in (lower, upper, *args))
    low, high = (np.arcsinh(np.clip(end, -1e100, 1e100)) for end in (low, high))

    def log_density(t: Array, at: Array) -> Array:
        x = np.round(np.sinh(t)) if family.support.discrete else np.sinh(t)
        return family.log_density(numeric, x, *(column[at] for column in columns))

    start = np.clip(0.0, low, high)  # where the search closes in while every density that it tries is 0
    return np.sinh(summit(log_density, low, start, high, np.full(len(low), -np.inf))[0]).reshape(shape)
