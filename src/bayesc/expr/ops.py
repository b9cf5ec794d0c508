"""Every way to build a node. Pass this module as a density's `m` to trace it into the graph."""

# fmt: off
from bayesc.expr.algebra import (  # noqa: I001
    INFINITY, ONE, ZERO, add, apply, as_node, broadcast, core, data, div, exp, factors_of, joint_shape, log, mul,
    number, power, split_number, split_power, subtract, terms_of, unknown, weigh,
)
from bayesc.expr.operations.elementwise import (
    Phi, abs, atan, atan2, bessel_ratio, build, call, cos, digamma, equal, expm1, floor, less, less_equal, lgamma,
    log1mexp, log1p, log_i0, log_Phi, logaddexp, logical_and, logical_not, logical_or, logistic, logit, lpoch, maximum,
    minimum, probit, sign, sin, softplus, sqrt, trigamma, where, xlog1py, xlogy,
)
from bayesc.expr.operations.factorisations import cholesky, inv, logdet, mahalanobis, triangle
from bayesc.expr.operations.matmul import matmul
from bayesc.expr.operations.moves import concatenate, stack, transpose
from bayesc.expr.operations.query import query
from bayesc.expr.operations.record import on_operands, rebuild
from bayesc.expr.operations.reductions import REDUCTIONS, reduce, softmax, total, total_last, total_to, trace_product
from bayesc.expr.operations.segment_sum import segment_sum
from bayesc.expr.operations.take import assembled, pick, subscript, take
from bayesc.expr.shapes import offsets, positions, read_from, reshape, split_scalar, split_unknown_scalar
