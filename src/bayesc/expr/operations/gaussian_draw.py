"""A draw of a large Gaussian vector, whose covariance is never written out."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from bayesc.expr.node import Node, find
from bayesc.expr.operations.record import OPERATIONS, Operation

if TYPE_CHECKING:
    from bayesc.expr.sparse import SparseAffine


class GaussianDraw(Operation):
    """Its last argument is an unknown of standard Normals, in which it is affine, and which nothing else reads.

    Queries ask it about linear combinations of its elements, whose offsets it leaves out.
    """

    def moments(self, node: Node, combinations: "SparseAffine") -> tuple[Node, Node] | None:
        """The mean and the variance of each, given the other arguments; None if draws would be the quicker."""
        return None

    def is_large(self, node: Node) -> bool:
        """Whether sampling its elements would cost far more than integrating them out."""
        return True

    def covariance_root(self, node: Node, combinations: "SparseAffine") -> Node | None:
        """Of a few combinations: a lower triangle that, times its transpose, is their covariance."""
        return None


def draws_in(roots: Iterable[Node]) -> list[tuple[GaussianDraw, Node]]:
    """Each with its record."""
    records = {op: record for op, record in OPERATIONS.items() if isinstance(record, GaussianDraw)}
    return [(records[node.op], node) for node in find(roots, *records)]
