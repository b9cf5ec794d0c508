"""Covariance functions of the distance between two points."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from operator import add, mul
from typing import Any, NamedTuple, TypeAlias

from bayesc.numerics.arrays import Array

Arguments: TypeAlias = Sequence[Any] | Array  # nodes or arrays, in the order of the kernel's text

_LEAST_LOG = -150.0  # of a correlation: smaller ones make subnormal numbers in a factorisation, which are slow


def _decay(m: Any, exponent: Any) -> Any:
    return m.exp(m.maximum(exponent, _LEAST_LOG))


def _matern(m: Any, scaled: Any, order: int) -> Any:
    u = m.minimum(scaled * math.sqrt(2 * order - 1), -_LEAST_LOG)
    return m.exp(-u) * (1 if order == 1 else 1 + u if order == 2 else 1 + u * (1 + u / 3))


class Shape(NamedTuple):
    """`correlation(m, distance, ...)` takes the arguments after `sigma`, with NumPy or `expr.ops` as `m`."""

    arguments: tuple[str, ...]
    correlation: Callable[..., Any]
    states: int = 0  # of its state-space form on a line, if it has one


SHAPES = {
    "ExpQuad": Shape(("sigma", "length"), lambda m, d, length: _decay(m, d * d * (-0.5 / length**2))),
    "Matern12": Shape(("sigma", "length"), lambda m, d, length: _matern(m, d / length, 1), 1),
    "Matern32": Shape(("sigma", "length"), lambda m, d, length: _matern(m, d / length, 2), 2),
    "Matern52": Shape(("sigma", "length"), lambda m, d, length: _matern(m, d / length, 3), 3),
    "Periodic": Shape(
        ("sigma", "length", "period"),
        lambda m, d, length, period: _decay(m, m.sin(d * (math.pi / period)) ** 2 * (-2 / length**2)),
    ),
    "White": Shape(("sigma",), lambda m, d: m.equal(d, 0), 1),
}


class Factor(NamedTuple):
    name: str
    first: int  # where its arguments start among those of the whole kernel

    def own(self, arguments: Arguments) -> Arguments:
        return arguments[self.first : self.first + len(SHAPES[self.name].arguments)]


class Kernel(NamedTuple):
    """A sum of products."""

    terms: tuple[tuple[Factor, ...], ...]

    def covariance(self, m: Any, distance: Any, arguments: Arguments) -> Any:
        factors = dict.fromkeys(factor for term in self.terms for factor in term)
        correlations = {one: SHAPES[one.name].correlation(m, distance, *one.own(arguments)[1:]) for one in factors}
        products = (reduce(mul, map(correlations.get, term), _variance(term, arguments)) for term in self.terms)
        return reduce(add, products)

    def variance(self, arguments: Arguments) -> Any:
        return reduce(add, (_variance(term, arguments) for term in self.terms))

    def spell(self, arguments: Sequence[str]) -> str:
        products = ((f"{one.name}({', '.join(one.own(arguments))})" for one in term) for term in self.terms)
        return " + ".join(map(" * ".join, products))

    @property
    def amplitudes(self) -> list[int]:
        """The places of the arguments that scale the whole kernel."""
        return [one.first for one in self.terms[0] if all(one in term for term in self.terms)]

    @property
    def is_smooth(self) -> bool:
        """Whether it has every derivative, so that its eigenvalues fall fast."""
        return not any(SHAPES[factor.name].states for term in self.terms for factor in term)

    @property
    def is_markov(self) -> bool:
        """Whether, on a line, it has a state-space form."""
        return all(len(term) == 1 and SHAPES[term[0].name].states for term in self.terms)


def _variance(term: Sequence[Factor], arguments: Arguments) -> Any:
    return reduce(mul, (arguments[factor.first] ** 2 for factor in term))
