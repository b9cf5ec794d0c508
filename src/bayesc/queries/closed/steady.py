"""The variance that a forecast has from its own errors, with no matrix of a row and a column for each step.

Where every step follows the same rule, an error has the same effect `k` steps later whenever it comes. One impulse
response then stands for all the coefficients.
"""

from collections.abc import Set

import numpy as np

from bayesc.expr import Array, Node, ops, substitute, walk
from bayesc.expr.linear import affine
from bayesc.expr.operations.orders import cumsum
from bayesc.expr.sparse import sparse_affine

_FEW_STEPS = 50  # a shorter forecast's matrix is cheap
_POLYNOMIAL = ("add", "mul", "take", "scan", "broadcast", "reshape", "concatenate")


def without_steady_errors(node: Node, standard: Set[str]) -> tuple[Node, Node]:
    """The node with zeros for each such vector of standard Normal errors, and the variance that they add."""
    parts, variances = walk([node], lambda x: x.op != "scan" and not standard.isdisjoint(x.unknowns)), []
    scans = [x for x in parts if x.op == "scan" and x.shape[0] > _FEW_STEPS and not standard.isdisjoint(x.unknowns)]
    zeros = {}
    for scan in scans:
        stand_in = ops.unknown("\tscan", scan.shape)
        outside = substitute(node, {scan: stand_in})
        form = sparse_affine(outside, [stand_in])
        if form is None or not form.terms or np.bincount(form.rows).max() > 1:  # two steps would covary
            continue
        step, state = np.divmod(form.columns, scan.shape[1])
        by_state = ops.take(scan, ops.positions(scan.shape).T)
        own_errors = standard & scan.unknowns - outside.unknowns
        for z in (x for x in walk([scan]) if x.op == "unknown" and x.attr in own_errors):
            if z.shape == (scan.shape[0] - 1,) and (response := _steady_response(by_state, z)) is not None:
                own = ops.take(cumsum(response**2), state * scan.shape[0] + step) * form.coefficients**2
                variances.append(ops.reshape(ops.segment_sum(own, form.rows, (node.size,)), node.shape))
                zeros[z] = ops.broadcast(0, z.shape)
    return substitute(node, zeros) if zeros else node, ops.add(*variances)


def _steady_response(series: Node, z: Node) -> Node | None:
    """Of each row of `series` to the first error, if a later one has the same effect later."""
    impulse, noise = 1.0 * (np.arange(z.size) == 0), np.random.default_rng(0).normal(size=z.size)
    response, echo = (_response(series, z, errors) for errors in (impulse, noise))
    return response if response is not None and echo is not None and _is_convolution(echo, response, noise) else None


def _response(node: Node, z: Node, errors: Array) -> Node | None:
    """What these errors add to the node, if it is affine in them."""
    size = ops.unknown("\tsize")
    form = affine(substitute(node, {z: size * ops.data("", errors)}), size.unknowns)
    return form and ops.reshape(form.matrix(size, node.shape), node.shape)


@np.errstate(all="ignore")
def _is_convolution(echo: Node, response: Node, noise: Array) -> bool:
    """Both must be polynomials in some single numbers. Those agree everywhere if they do at a random point."""
    rng, point = np.random.default_rng(1), {}
    for part in walk([echo, response], lambda part: bool(part.unknowns and part.shape)):
        if part.unknowns and not part.shape:
            point[part] = ops.number(rng.uniform(0.1, 0.2))  # small, so that no series explodes
        elif part.unknowns and (part.op not in _POLYNOMIAL or (part.op == "take" and part.args[1].unknowns)):
            return False
    found, weights = (substitute(x, point).value for x in (echo, response))
    gap = np.abs(found - [np.convolve(row, noise)[: len(row)] for row in weights])
    return bool((gap <= 1e-10 * np.sqrt(np.cumsum(weights**2, axis=1))).all() and np.isfinite(found).all())
