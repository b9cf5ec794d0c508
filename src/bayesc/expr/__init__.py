"""The expression graph: `ops` builds nodes, `Program` evaluates them, and the rest analyses them."""

from bayesc.expr import numeric, operators, ops
from bayesc.expr.dependence import bottlenecks, passes
from bayesc.expr.dimension import Dimension
from bayesc.expr.functions import COMPARISONS, CONDITIONS, ELEMENTWISE, FUNCTIONS
from bayesc.expr.intervals import interval
from bayesc.expr.linear import Affine, affine, variable_of
from bayesc.expr.node import Array, Callback, Interval, Node, Operand, Query, Shape, find, walk
from bayesc.expr.operations.record import Move, record_of
from bayesc.expr.precise import precise_value
from bayesc.expr.program import Program, evaluate
from bayesc.expr.rewrite import (
    derivative,
    element_index,
    elements_of,
    for_each,
    gather,
    leaves,
    partials,
    push_takes,
    rewritten,
    substitute,
    substitute_all,
    with_leaves,
)
from bayesc.expr.shapes import values_of
from bayesc.expr.text import show
