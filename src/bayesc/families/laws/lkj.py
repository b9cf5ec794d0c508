"""Correlation matrices whose density is a power of their determinant (Lewandowski, Kurowicka and Joe, 2009)."""

from math import lgamma

import numpy as np

from bayesc.errors import SpecError
from bayesc.expr import Array, Node, Operand, numeric, ops
from bayesc.families.domains import POSITIVE
from bayesc.families.domains.correlation import CORRELATION
from bayesc.families.laws.law import Drawing, Form, Law
from bayesc.families.nodes import node


class LKJ(Law):
    """The partial correlations are independent. Those of column `j` are Betas, stretched over -1 to 1."""

    name, domain = "LKJ", CORRELATION
    form = Form("LKJ(eta, size=K)", {"eta": POSITIVE}, required=1, rank=2)

    def __init__(self, eta: Operand) -> None:
        self.eta = node(eta)

    def log_density(self, x: Node) -> Node:
        length = x.shape[-1]
        if length < 2 or self.eta.shape not in ((), (1,)):
            raise SpecError("LKJ takes one number, and a size of 2 or more", fix="write LKJ(2, size=3)")
        eta = ops.reshape(self.eta, ())
        shapes = {count: eta + (count - 1) / 2 for count in range(1, length)}  # `count` partial correlations have each
        constants = (count * (lgamma(0.5) + ops.lgamma(a) - ops.lgamma(a + 0.5)) for count, a in shapes.items())
        return (eta - 1) * ops.logdet(x) - ops.add(*constants)

    def draw_between(self, drawing: Drawing, lower: Node, upper: Node) -> Array:
        length = drawing.value_shape[-1]
        shapes = drawing.array(self.eta)[..., None, None] + np.maximum(length - 2 - np.arange(length), 0) / 2
        partials = np.tril(2 * drawing.rng.beta(shapes, shapes, (*drawing.size, length, length)) - 1, -1)
        left = np.cumprod(np.sqrt(1 - partials**2), axis=-1)
        factor = (partials + np.eye(length)) * np.concatenate([np.ones_like(left[..., :1]), left[..., :-1]], axis=-1)
        return np.where(np.eye(length), 1.0, factor @ numeric.transpose(factor))
