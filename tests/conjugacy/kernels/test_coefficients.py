"""For every listed pair, sympy proves that the density is the matcher's coefficients times the basis, and no more.

The arguments and two rows of data are symbols, and vectors have two elements.
"""

import re
from functools import cache, reduce
from pathlib import Path

import numpy as np
import pytest
import sympy

from bayesc import families
from bayesc.conjugacy.kernels import matching
from bayesc.conjugacy.kernels.registry import fitting
from bayesc.conjugacy.separate import split
from bayesc.conjugacy.squares import affine_squares
from bayesc.conjugacy.symbolic.symbols import TO_SYMPY
from bayesc.expr import ELEMENTWISE, ops, push_takes

SPECS = re.findall(r"^`(.* ~ .*)`$", (Path(__file__).parents[3] / "docs" / "pairs.md").read_text("utf-8"), re.M)


def each_matrix(function, matrices):
    found = [function(sympy.Matrix(matrices[index])) for index in np.ndindex(matrices.shape[:-2])]
    return np.reshape(found, matrices.shape[:-2] + np.shape(found[0]))


def inverse(matrices):
    return each_matrix(lambda matrix: np.array(matrix.adjugate() / matrix.det()), matrices)


def segment_sum(node, values, index):
    totals = np.zeros(node.size, object)
    np.add.at(totals, np.broadcast_to(index.astype(int), values.shape), values)
    return totals.reshape(node.shape)


STRUCTURAL = {
    "broadcast": lambda node, x: x,
    "reshape": lambda node, x: x.reshape(node.shape),
    "transpose": lambda node, x: x.mT,
    "sum": lambda node, x: x.sum(node.attr),
    "take": lambda node, x, index: x.ravel()[index.astype(int)],
    "segment_sum": segment_sum,
    "matmul": lambda node, x, y: x @ y,
    "inv": lambda node, x: inverse(x),
    "logdet": lambda node, x: each_matrix(lambda matrix: sympy.log(matrix.det()), x),
    "mahalanobis": lambda node, x, cov: (x[..., :, None] * inverse(cov) * x[..., None, :]).sum((-2, -1)),
}


@cache
def in_sympy(node):
    """An array of sympy's expressions. Every matrix but X is symmetric."""
    if node.settled:
        found = np.frompyfunc(lambda value: sympy.Rational(float(value)), 1, 1)(node.value)
    elif not node.args:
        symmetric = node.shape[-2:] == (2, 2) and node.attr != "X" and not (node.attr == "y" and node.ndim == 2)
        indices = [(*i[:-2], *sorted(i[-2:])) if symmetric else i for i in np.ndindex(node.shape)]
        found = np.reshape([sympy.Symbol(f"{node.attr}{i}", real=True) for i in indices], node.shape)
    elif node.op in ELEMENTWISE:
        function = TO_SYMPY.get(node.op) or sympy.Function(node.op)
        found = np.frompyfunc(lambda *args: function(*args), len(node.args), 1)(*map(in_sympy, node.args))
    else:
        found = STRUCTURAL[node.op](node, *map(in_sympy, node.args))
    return np.broadcast_to(np.asarray(found, object), node.shape)


def log_densities(spec):
    """Of each statement, and the unknowns with their supports."""
    scope, logs, unknowns = {"sqrt": ops.sqrt}, [], {}
    ranks = {"X": 2, "V": 2, "C": 1}
    for name, text in (statement.split(" ~ ") for statement in spec.split("; ")):
        if text.startswith("Flat"):
            scope[name] = ops.unknown(name)
            unknowns[scope[name]] = families.POSITIVE if "lower" in text else families.REAL
            continue
        family = families.named(text.partition("(")[0])
        ranks |= {key + "0" * (name != "y"): domain.rank for key, domain in family.keywords.items()}
        symbols = {word: ops.data(word, None, (2,) * ranks.get(word, 0)) for word in re.findall(r"\w+", text)}
        law, shape = eval(text, symbols | scope | {family.name: family}), (2,) * family.support.rank
        if name != "y":
            x = scope[name] = ops.unknown(name, shape)
            unknowns[x] = family.support
        else:
            x = ops.data("y", np.array([0, 1, 1])) if family.name == "Categorical" else ops.data("y", None, (2, *shape))
        logs.append(push_takes(law.log_density(x)))
    return logs, unknowns


def as_matched(logs, x, support):
    """The terms that hold x, put together again from what the matcher found."""
    pieces = [piece for log in logs for piece in split(log, x.unknowns) if piece.function is not ops.ONE]
    linear = [piece for piece in pieces if piece.function is x]
    if squares := affine_squares([piece for piece in pieces if piece not in linear], x.unknowns):
        nodes = [piece.node for piece in linear]
        for square, form in squares:
            matrix = form.matrix(x, square.residual.shape)
            residual = form.offset + ops.total_last(matrix * ops.reshape(x, (x.size,)))
            distance = residual**2 if square.covariance is None else ops.mahalanobis(residual, square.covariance)
            nodes.append(ops.broadcast(-square.weight * distance / 2, square.shape))
        return nodes
    terms = matching.terms(pieces, x, {x.attr: support[:2]})
    kernel = next(fitting(terms, lambda kernel: kernel.covers(support, support[:2])))
    return [
        c * function for c, function in zip(matching.coefficients(terms, kernel, x), kernel.basis(ops, x), strict=True)
    ]


def differ_by_a_constant(first, second, x):
    totals = [reduce(sympy.Add, (in_sympy(node).sum() for node in nodes)) for nodes in (first, second)]
    gradient = [(totals[0] - totals[1]).diff(symbol) for symbol in set(in_sympy(x).flat)]
    return all(sympy.together(sympy.expand_trig(one)).as_numer_denom()[0].expand() == 0 for one in gradient)


@pytest.mark.parametrize("spec", SPECS)
def test_the_coefficients_are_proved(spec):
    logs, unknowns = log_densities(spec)
    for x, support in unknowns.items():
        assert differ_by_a_constant(logs, as_matched(logs, x, support), x)


def test_a_wrong_coefficient_is_caught():
    logs, unknowns = log_densities("rate ~ Gamma(shape0, rate0); y ~ Poisson(rate)")
    ((x, support),) = unknowns.items()
    assert not differ_by_a_constant(logs, [*as_matched(logs, x, support), ops.log(x) / 1000], x)
