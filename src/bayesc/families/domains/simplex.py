"""Probabilities that sum to 1, with the isometric log-ratio transform (Egozcue and others, 2003)."""

import math

import numpy as np

from bayesc.expr import Array, Node, evaluate, find, ops
from bayesc.families.domains.domain import Domain
from bayesc.families.domains.structure import Image, Structure

SUM_TOLERANCE = 1e-6  # lets 1/3 be written as 0.3333333


class Simplex(Structure):
    words = "a vector of probabilities that sum to 1"
    prior = "Dirichlet"
    fix = "nothing is normalised for you: write w / sum(w)"
    shares = True

    def holds(self, x: Array) -> Array:
        return np.asarray(np.abs(x.sum(axis=-1) - 1) <= SUM_TOLERANCE)

    def trial(self, elements: Array) -> Array:
        return elements / elements.sum(axis=-1, keepdims=True)

    def dimension(self, length: int) -> int:
        return length - 1

    def from_line(self, z: Node, length: int, lower: Node, upper: Node) -> Image:
        """The softmax of a vector that sums to 0, in an orthonormal basis that favours no element."""
        rows, root = z.shape[:-1], math.sqrt(length)
        total = ops.reshape(ops.total_last(z), (*rows, 1))
        centred = ops.concatenate([z - total / (length + root), -total / root], -1)
        logs = centred - ops.reshape(ops.reduce("logsumexp", centred, -1), (*rows, 1))
        return Image(ops.exp(logs), ops.total(logs) + math.prod(rows) * math.log(root))

    def to_line(self, x: Array, lower: Array, upper: Array) -> Array:
        centred = np.log(x) - np.log(x).mean(-1, keepdims=True)
        return centred[..., :-1] - centred[..., -1:] / (math.sqrt(x.shape[-1]) + 1)

    def slacks(self, argument: Node) -> list[Node]:
        return [] if _sums_to_one(argument) else [SUM_TOLERANCE - ops.abs(ops.total_last(argument) - 1)]


SIMPLEX = Domain(0, 1, lower_included=True, upper_included=True, kind=Simplex(), rank=1)


def _sums_to_one(probabilities: Node) -> bool:
    """Whether that is so by construction: a random simplex, some of its rows or a known table's, or a softmax."""
    if probabilities.op == "take" and probabilities.args[0].settled:
        return _picks_valid_rows(*probabilities.args)
    while probabilities.op in ("take", "broadcast", "reshape"):
        probabilities = probabilities.args[0]
    if probabilities.op == "unknown":
        return True
    logs = ops.log(probabilities)
    return logs.op == "add" and any(_is_normaliser(-term, logs - term) for term in logs.args)


def _picks_valid_rows(table: Node, index: Node) -> bool:
    """An index is tried at 0 and at 1 for each of its unknowns, which shows whether it runs along the rows."""
    if table.shape[-1:] != index.shape[-1:] or find([index], "data", "length"):
        return False
    tried = evaluate(index, {x.attr: np.tile([0, 1], (*x.shape, 1)) for x in find([index], "unknown")})
    starts, length = tried[..., :1, :], table.shape[-1]
    along_rows = (starts % length == 0) & (tried == starts + np.arange(length)[:, None])
    return bool(along_rows.all() and SIMPLEX.contains(table.value).all())


def _is_normaliser(term: Node, logits: Node) -> bool:
    while term.op in ("broadcast", "reshape"):
        term = term.args[0]
    return term.op == "logsumexp" and term.args[0] is logits
