"""The value of a settled sum whose terms may cancel, as the log-gammas of a billion trials do."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from bayesc.expr.node import Array, Node, walk
from bayesc.expr.operations.record import record_of

_SAFE_MAGNITUDE = 1e8  # terms below it leave an error of about 3e-8
_MOST_ELEMENTS = 50_000
_DIGITS = 50
_EXACT_OPS = frozenset(
    {"add", "mul", "weigh", "div", "pow", "log", "log1p", "lgamma", "lpoch", "logaddexp"}
    | {"sum", "broadcast", "reshape", "take", "segment_sum"}
)


def precise_value(root: Node) -> float:
    """In doubles; and again in many digits if large terms met and there are not too many of them."""
    nodes = list(walk([root], lambda node: node.op in _EXACT_OPS))
    if sum(node.size for node in nodes) > _MOST_ELEMENTS:
        return float(root.value)
    value, terms = float(root.value), [node for node in nodes if node.op in ("lgamma", "lpoch", "weigh")]
    if not np.isfinite(value) or all(np.abs(term.value).max(initial=0) < _SAFE_MAGNITUDE for term in terms):
        return value

    import mpmath

    with mpmath.workdps(_DIGITS), np.errstate(all="ignore"):
        values: dict[Node, Array] = {}
        for node in nodes:
            values[node] = np.asarray(
                _compute(mpmath, node, [values[arg] for arg in node.args if arg in values]), object
            )
        exact = complex(values[root].item())
    return exact.real if np.isfinite(exact) and not exact.imag else value


def _compute(mp: Any, node: Node, args: list[Array]) -> Any:
    op = node.op
    if op not in _EXACT_OPS:
        return np.frompyfunc(lambda x: mp.mpf(float(x)), 1, 1)(node.value)
    if op in ("add", "mul"):
        return reduce(np.add if op == "add" else np.multiply, args)
    if op == "sum" or record_of(node).moves:
        return record_of(node).forward(node, *args)
    if op == "segment_sum":
        totals = np.full(node.size, mp.mpf(0), object)
        np.add.at(totals, node.args[1].value.astype(np.intp).ravel(), args[0].ravel())
        return totals.reshape(node.shape)

    def log_gamma(x: Any) -> Any:
        return mp.loggamma(x) if x > 0 else mp.inf

    elementwise: dict[str, Callable[..., Any]] = {
        "weigh": lambda weight, x: weight * x if weight else weight,
        "div": lambda x, y: x / y if y else mp.nan,
        "pow": lambda x, y: x**y if x or y >= 0 else mp.inf,
        "log": mp.log,
        "log1p": mp.log1p,
        "lgamma": log_gamma,
        "lpoch": lambda a, k: log_gamma(a + k) - log_gamma(a),
        "logaddexp": lambda x, y: mp.log(mp.exp(x) + mp.exp(y)),
    }
    return np.frompyfunc(elementwise[op], len(args), 1)(*args)
