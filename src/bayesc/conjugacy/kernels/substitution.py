"""Changes of variable under which a density becomes a kernel: x / 100, exp(x) or x^2 for x.

The density's own terms suggest each change. A numerical screen drops the hopeless ones, so that a model with no closed
form never waits for sympy; the kernel check alone decides on the rest.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bayesc.conjugacy.kernels.registry import kernels
from bayesc.conjugacy.kernels.table import Kernel
from bayesc.conjugacy.separate import Piece, split
from bayesc.expr import (
    Array,
    Interval,
    Node,
    derivative,
    evaluate,
    leaves,
    ops,
    push_takes,
    substitute,
    variable_of,
    walk,
)
from bayesc.expr.reuse import reused
from bayesc.expr.solve import undone
from bayesc.families import Math

_X = ops.unknown("x")
_MOST_NODES = 20
_SHARES = np.linspace(0.1, 0.9, 7)


class Change(NamedTuple):
    inverse: Node  # the unknown as a function of the new variable, for which _X stands
    ends: Interval  # of the new variable

    def outer(self, m: Math, inner: Node) -> Node:
        return substitute(self.inverse, {_X: inner})

    def pieces(self, pieces: Sequence[Piece], variable: Node) -> list[Piece]:
        """The density of the new variable, which takes over the name of the old."""
        old = {variable: self.outer(ops, variable)}
        logs = [push_takes(substitute(piece.node, old)) for piece in pieces]
        logs.append(ops.broadcast(substitute(self.log_jacobian(), {_X: variable}), variable.shape))
        return [piece for log in logs for piece in split(log, variable.unknowns)]

    def log_jacobian(self) -> Node:
        jacobian = derivative(self.inverse, _X)
        return ops.log(jacobian if evaluate(jacobian, {"x": _points(self.ends)}).min() > 0 else -jacobian)


def changes(pieces: Sequence[Piece], variable: Node, ends: Interval) -> Iterator[Change]:
    """Each that maps the unknown's range `ends` onto the support of a kernel that seems to hold all of the pieces."""
    functions = []
    for piece in pieces:
        if piece.function.unknowns != variable.unknowns or (function := _of_x(piece.function, variable)) is None:
            return
        functions.append(function)
    for inner in dict.fromkeys(inner for function in functions for inner in _suggested(function, ends)):
        change = _change(inner, ends)
        if change and _seems_to_fit(*change, _kernels_on(change.ends[0] > 0, change.ends[1]), *functions):
            yield change


@reused
def _of_x(function: Node, variable: Node) -> Node | None:
    """With _X for its one mention of the unknown, if it is small and holds no data."""
    if not (function.literal or variable.shape):
        return None
    mention, *others = leaves(function)
    if others or variable_of(mention) is not variable:
        return None
    nodes = list(walk([function := substitute(function, {mention: _X})]))
    return None if len(nodes) > _MOST_NODES or any(node.op == "data" or node.shape for node in nodes) else function


def _suggested(function: Node, ends: Interval) -> Iterator[Node]:
    if function.op in ("log", "log1p") and np.isfinite(ends).all():
        yield (_X - ends[0]) / (ends[1] - ends[0])
    if function.op == "log":
        yield 1 / _X  # a power of x below a bound is one of 1 / x above it
    elif function.op == "log1p":
        yield from (-function.args[0], function.args[0])
    elif function.op == "softplus":  # the odds, which keep their digits where a probability would round to 1
        rises = evaluate(derivative(function.args[0], _X), {"x": np.ones(1)}).min() > 0
        yield ops.exp(function.args[0] if rises else -function.args[0])
    elif function.op == "log1mexp":
        yield ops.exp(function.args[0])
    elif function.op in ("exp", "pow"):
        yield function


@reused
@np.errstate(all="ignore")
def _change(inner: Node, ends: Interval) -> Change | None:
    inverse = undone(inner, _X, _X)
    if inner is _X or inverse is None:
        return None
    low, high = sorted(float(f"{end:.15g}") + 0.0 for end in evaluate(inner, {"x": np.array(ends)}))
    if not 0 <= low < high:
        return None
    # A function that turns within the range, as x^2 may, does not come back to the range's ends.
    back = np.sort(evaluate(inverse, {"x": np.array([low, high])}))
    return Change(inverse, (low, high)) if np.allclose(back, ends, 1e-12, 1e-12) else None


def _points(ends: Interval) -> Array:
    low, high = ends
    return low + (_SHARES * (high - low) if high < np.inf else (low or 1) * _SHARES / (1 - _SHARES))


@reused
@np.errstate(all="ignore")
def _seems_to_fit(inverse: Node, ends: Interval, candidates: frozenset[Kernel], *functions: Node) -> bool:
    change, points = Change(inverse, ends), _points(ends)
    old = evaluate(change.inverse, {"x": points})
    columns = [evaluate(function, {"x": old}) for function in functions] + [
        evaluate(change.log_jacobian(), {"x": points})
    ]
    values = np.transpose(np.broadcast_arrays(*columns))
    for kernel in candidates if np.isfinite(values).all() else ():
        basis = np.transpose([points**0, *(evaluate(function, {"x": points}) for function in kernel.basis(ops, _X))])
        if np.allclose(basis @ np.linalg.lstsq(basis, values, rcond=None)[0], values, 1e-9, 1e-9):
            return True
    return False


def _kernels_on(from_a_bound: bool, upper: float) -> frozenset[Kernel]:
    plain = [kernel for kernel in kernels() if not (kernel.inner or kernel.support.rank)]
    return frozenset(k for k in plain if k.support[:2] == (0, upper) and k.starts_at_bound == from_a_bound)
