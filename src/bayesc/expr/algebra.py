"""Leaves and element-wise arithmetic, kept in one canonical and numerically stable form as they are built.

Sums and products are flat, with like terms collected. A `broadcast` floats outside of element-wise operations.
"""

import math
from collections.abc import Hashable, Sequence
from functools import lru_cache
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from bayesc.expr.dimension import Dimension
from bayesc.expr.functions import CONDITIONS, FUNCTIONS
from bayesc.expr.node import Node, Operand, Shape, intern
from bayesc.expr.reuse import reused

_NEVER_NEGATIVE = CONDITIONS | {"exp", "abs", "logistic", "softplus", "Phi"}
_ARRAYS = (np.ndarray, list)

Factors = tuple[Node, ...]


@lru_cache(maxsize=4096)
def number(value: float) -> Node:
    return intern("number", (), (), float(value) + 0.0)


ZERO, ONE, INFINITY = number(0.0), number(1.0), number(math.inf)


def data(name: str, values: ArrayLike | None, shape: Shape = ()) -> Node:
    """A named array; with no values, a symbol of that shape. Each call makes a distinct leaf."""
    if values is None:
        return Node("data", (), shape, name)
    held = np.asarray(values)
    return Node("data", (), shape or held.shape, name, held)


def unknown(name: str, shape: Shape = ()) -> Node:
    return intern("unknown", (), shape, name)


def as_node(x: Operand) -> Node:
    if isinstance(x, Node):
        return x
    if type(x) is int or type(x) is float:
        return number(x)
    if isinstance(x, Dimension):
        return x.formula
    return data("", x) if isinstance(x, _ARRAYS) and np.ndim(x) else number(float(x))


@lru_cache(maxsize=1024)
def joint_shape(first: Shape, second: Shape) -> Shape:
    joint = list(np.broadcast_shapes(first, second))
    for shape in (second, first):
        for axis in range(-len(shape), 0):
            if isinstance(shape[axis], Dimension):  # NumPy gives back plain integers
                joint[axis] = shape[axis]
    return tuple(joint)


def broadcast(x: Operand, shape: Shape) -> Node:
    if not isinstance(x, Node):
        x = as_node(x)
    return x if x.shape == shape else intern("broadcast", (core(x),), joint_shape(x.shape, shape))


def core(x: Node) -> Node:
    """The node without its broadcast."""
    return x.args[0] if x.op == "broadcast" else x


def _aligned(operands: tuple[Operand, ...]) -> tuple[list[Node], Shape]:
    nodes = []
    shape: Shape = ()
    for operand in operands:
        node = operand if operand.__class__ is Node else as_node(operand)
        if node.shape and node.shape != shape:
            shape = joint_shape(shape, node.shape) if shape else node.shape
        nodes.append(node.args[0] if node.op == "broadcast" else node)
    return nodes, shape


def raw(op: str, *args: Node, attr: Hashable = None) -> Node:
    """An element-wise node exactly as given."""
    shape: Shape = ()
    for arg in args:
        if arg.shape and arg.shape != shape:
            shape = joint_shape(shape, arg.shape) if shape else arg.shape
    return intern(op, args, shape, attr)


def apply(op: str, *operands: Operand, attr: Hashable = None) -> Node:
    """An element-wise function, with no rewriting but the folding of numbers."""
    nodes, shape = _aligned(operands)
    if op != "call" and nodes[0].op == "number" and all(node.op == "number" for node in nodes):
        return broadcast(_folded(op, *nodes), shape)
    return broadcast(raw(op, *nodes, attr=attr), shape)


@lru_cache(maxsize=1024)
def _folded(op: str, *numbers: Node) -> Node:
    with np.errstate(all="ignore"):
        return number(float(FUNCTIONS[op].compute(*(node.value for node in numbers))))


def split_number(x: Node) -> tuple[float, Node]:
    """`x` as a number times the rest."""
    if x.op == "number":
        return x.attr, ONE
    if x.op == "mul" and x.args[0].op == "number":
        return x.args[0].attr, x.args[1] if len(x.args) == 2 else raw("mul", *x.args[1:])
    return 1.0, x


def split_power(x: Node) -> tuple[Node, float]:
    """`x` as a base to a numeric power."""
    return (x.args[0], x.args[1].attr) if x.op == "pow" and x.args[1].op == "number" else (x, 1.0)


def terms_of(x: Node) -> tuple[Node, ...]:
    return x.args if x.op == "add" else (x,)


def factors_of(x: Node) -> tuple[Node, ...]:
    return x.args if x.op == "mul" else (x,)


def _scaled(scale: float, factors: Factors) -> Node:
    if scale != 1 or not factors:
        factors = (number(scale), *factors)
    return factors[0] if len(factors) == 1 else raw("mul", *factors)


@reused
def add(*operands: Operand) -> Node:
    nodes, shape = _aligned(operands)
    return _sum(_collected({(): 0.0}, 1.0, nodes), shape)


@reused
def subtract(left: Operand, right: Operand) -> Node:
    nodes, shape = _aligned((left, right))
    return _sum(_collected(_collected({(): 0.0}, 1.0, nodes[:1]), -1.0, nodes[1:]), shape)


def _sum(scales: dict[Factors, float], shape: Shape) -> Node:
    if len(scales) > 2:
        _pair_log_gammas(scales)
    terms = [_scaled(scale, factors) for factors, scale in scales.items() if scale] or [ZERO]
    if len(terms) == 2 and (constant := scales[()]):
        scale, cdf = split_number(terms[1])
        if scale == -constant and cdf.op in ("logistic", "Phi"):
            terms = [mul(constant, apply(cdf.op, -cdf.args[0]))]
    total = terms[0] if len(terms) == 1 else raw("add", *terms)
    return total if total.shape == shape else broadcast(total, shape)


def _collected(scales: dict[Factors, float], outer: float, terms: Sequence[Node]) -> dict[Factors, float]:
    """Adds `outer` times each term to `scales`, which has the number that multiplies each product."""
    for term in terms:
        scale, factors = outer, term.args if term.op == "mul" else (term,)
        if factors[0].op == "number":
            scale, factors = outer * factors[0].attr, factors[1:]
        # Only a power of two spreads over a sum without rounding, as in 0.1 * (x - 1e9).
        if len(factors) == 1 and factors[0].op == "add" and abs(math.frexp(scale)[0]) == 0.5:
            _collected(scales, scale, factors[0].args)
        else:
            scales[factors] = scales.get(factors, 0.0) + scale
    return scales


def _pair_log_gammas(scales: dict[Factors, float]) -> None:
    """Turns lgamma(a + k) - lgamma(a) into lpoch(a, k) where only `a` is unknown."""
    gammas = [key for key in scales if len(key) == 1 and key[0].op == "lgamma" and key[0].unknowns]
    for first, second in combinations(gammas, 2):
        if not scales[first] or scales[first] != -scales[second] or first[0].unknowns != second[0].unknowns:
            continue
        start, end = sorted((*first, *second), key=lambda node: (node.size, len(terms_of(node.args[0]))))
        step = end.args[0] - start.args[0]
        if not step.unknowns:
            paired = log(start.args[0]) if step is ONE else apply("lpoch", start.args[0], step)
            _collected(scales, scales[(end,)], [core(paired)])
            scales[first] = scales[second] = 0.0


@reused
def mul(*operands: Operand) -> Node:
    nodes, shape = _aligned(operands)
    scale = 1.0
    exponents: dict[Node, float] = {}
    factors, merged = [], False
    for node in nodes:
        for factor in node.args if node.op == "mul" else (node,):
            if factor.op == "number":
                scale *= factor.attr
            else:
                op, base, exponent = factor.op, factor, 1.0
                if op == "exp" or op == "pow":
                    base, exponent = _split_exponential(factor) if op == "exp" else split_power(factor)
                merged = merged or base in exponents
                exponents[base] = exponents.get(base, 0.0) + exponent
                factors.append(factor)
    if scale == 0:
        return broadcast(ZERO, shape)
    if merged:
        factors = [_raised(base, k) for base, k in exponents.items() if k]
        if any(factor.op == "mul" for factor in factors):  # as from sqrt(a * b) * sqrt(a * b)
            return broadcast(mul(scale, *factors), shape)
    if scale != 1 or not factors:
        factors.insert(0, number(scale))
    product = factors[0] if len(factors) == 1 else raw("mul", *factors)
    return product if product.shape == shape else broadcast(product, shape)


def _split_exponential(x: Node) -> tuple[Node, float]:
    """exp(k * u) as exp(u) to the power k, so that it can cancel another."""
    k, rest = split_number(x.args[0]) if x.unknowns else (1.0, x)
    return (x, k) if k == 1 else (raw("exp", rest), k)


def _raised(base: Node, k: float) -> Node:
    if k == 1:
        return base
    return (
        raw("exp", _scaled(k, factors_of(base.args[0])))
        if base.op == "exp" and base.unknowns
        else raw("pow", base, number(k))
    )


def div(numerator: Operand, denominator: Operand) -> Node:
    numerator, denominator = as_node(numerator), as_node(denominator)
    if numerator.settled and denominator.settled and denominator is not ONE:
        return apply("div", numerator, denominator)  # 49 / 49 is 1, and 49 * (1 / 49) is not
    return mul(numerator, power(denominator, -1))


def never_negative(x: Node) -> bool:
    """Whether the form of `x` alone shows it, wherever it is defined."""
    if x.op == "pow":
        return x.args[1].op == "number" and x.args[1].attr % 2 != 1
    return x.op in _NEVER_NEGATIVE or (x.settled and x.size == 1 and bool(x.value >= 0))


@reused
def power(base: Operand, exponent: Operand) -> Node:
    (x, y), shape = _aligned((base, exponent))
    if y is ZERO or y is ONE:
        result = ONE if y is ZERO else x
    elif x.op == "exp" and x.unknowns:
        result = exp(x.args[0] * y)
    elif y.op == "number" and x.op in ("pow", "mul"):
        result = _numeric_power(x, y.attr)
    else:
        result = apply("pow", x, y)
    return broadcast(result, shape)


def _numeric_power(x: Node, k: float) -> Node:
    integer = k % 1 == 0
    if x.op == "pow":
        base, inner = split_power(x)
        if base is x:
            return apply("pow", x, k)
        product = inner * k
        if abs(product - round(product, 9)) < 1e-15 * abs(product):  # so that (x^(1/49))^49 is x
            product = round(product, 9)
        return power(base if integer or inner % 2 else apply("abs", base), product)
    spread = [factor for factor in x.args if integer or never_negative(factor)]
    rest = [factor for factor in x.args if factor not in spread]
    return mul(*(power(factor, k) for factor in spread), (power if len(rest) == 1 else _plain_power)(mul(*rest), k))


def _plain_power(x: Operand, k: float) -> Node:
    return apply("pow", x, k)


@reused
def exp(operand: Operand) -> Node:
    (x,), shape = _aligned((operand,))
    powers, rest = [], []
    for term in terms_of(x):
        scale, inner = split_number(term)
        # A high power could overflow where its logarithm does not.
        if inner.op == "log" and x.unknowns and abs(scale) <= 4:
            powers.append(power(inner.args[0], scale))
        else:
            rest.append(term)
    return broadcast(mul(*powers, apply("exp", add(*rest))) if powers else apply("exp", x), shape)


@reused
def log(operand: Operand) -> Node:
    (x,), shape = _aligned((operand,))
    return broadcast(_log(x), shape)


def _log(x: Node) -> Node:
    if x.op == "exp":
        return x.args[0]
    if x.op == "logistic":
        return -apply("softplus", -x.args[0])
    if x.op == "Phi":
        return apply("log_Phi", x.args[0])
    if x.op == "pow" and x.unknowns:
        base, exponent = x.args
        if exponent.op == "number":
            return exponent * log(base if exponent.attr % 2 else apply("abs", base))
        if exponent.unknowns or never_negative(base):
            return weigh(exponent, log(base))
    if x.op == "mul" and x.unknowns:
        rest = [factor for factor in x.args if not never_negative(factor)]
        if len(rest) < len(x.args):
            return add(*(log(factor) for factor in x.args if factor not in rest), log(mul(*rest)))
    if x.op == "add" and x.args[0] is ONE:
        rest_of_sum = add(*x.args[1:])
        scale, inner = split_number(rest_of_sum)
        if inner.op == "exp" and abs(scale) == 1:
            return apply("softplus" if scale == 1 else "log1mexp", inner.args[0])
        return apply("log1p", rest_of_sum)
    return apply("log", x)


def weigh(weight: Operand, x: Operand) -> Node:
    """weight * x, and 0 where the weight is, even if x is infinite or undefined there."""
    (w, value), shape = _aligned((weight, x))
    if w is ZERO:
        return broadcast(ZERO, shape)
    finite = value.op == "number" and math.isfinite(value.attr)
    return broadcast(mul(w, value) if w.op == "number" or finite else raw("weigh", w, value), shape)
