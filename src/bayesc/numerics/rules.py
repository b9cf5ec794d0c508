"""Fixed rules of quadrature: the sinh trapezoid, tanh-sinh (Takahasi and Mori), the Gauss rules, and Kronecker's."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesc.numerics.arrays import Array


class Rule(NamedTuple):
    """An integral is about the sum of the weights times the integrand at the nodes."""

    nodes: Array
    weights: Array


def sinh_trapezoid(steps: Array, step: Array | float, core: Array | float = 1.0) -> Rule:
    """For a hill near 0 on the real line, with any tails. `steps` are equally spaced, and `step` is that space.

    Within about `core` of 0 the nodes are `core * step` apart. Beyond it they spread out geometrically.
    """
    return Rule(core * np.sinh(steps), core * step * np.cosh(steps))


def sinh_trapezoid_between(lower: Array | float, upper: Array | float, count: int, core: Array | float = 1.0) -> Rule:
    """The same, with `count` nodes from `lower` to `upper`, in a new first axis."""
    steps, step = np.linspace(np.arcsinh(lower / core), np.arcsinh(upper / core), count, retstep=True)
    return sinh_trapezoid(steps, step, core)


def tanh_sinh(count: int, step: float = 1 / 8) -> Rule:
    """On (0, 1), where the integrand may be singular at either end. `nodes[::-1]` is `1 - nodes`, to all its digits."""
    logits, widths = sinh_trapezoid(step * (np.arange(count) - (count - 1) / 2), step, np.pi)
    nodes = special.expit(logits)
    return Rule(nodes, widths * nodes * nodes[::-1])


@cache
def gauss_legendre(count: int) -> Rule:
    """On (0, 1), for a smooth integrand."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return Rule((nodes + 1) / 2, weights / 2)


@cache
def gauss_hermite(count: int, dimensions: int = 1) -> Rule:
    """For the mean of a smooth function of standard Normals. The nodes are (count ** dimensions, dimensions)."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    index = np.indices((count,) * dimensions).reshape(dimensions, -1).T
    return Rule(nodes[index], (weights / weights.sum())[index].prod(axis=1))


def kronecker(count: int, start: Array) -> Array:
    """Points of equal weight that fill the unit cube evenly, in steps of the roots of the primes (Richtmyer)."""
    primes = [n for n in range(2, 8 * len(start)) if all(n % k for k in range(2, math.isqrt(n) + 1))]
    return (start + np.arange(count)[:, None] * np.sqrt(primes[: len(start)])) % 1
