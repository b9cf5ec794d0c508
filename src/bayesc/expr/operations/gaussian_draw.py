"""A draw of a large Gaussian vector, whose covariance is never written out."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from bayesc.expr.node import Node
from bayesc.expr.operations.record import Operation

if TYPE_CHECKING:
    from bayesc.expr.sparse import SparseAffine


class GaussianDraw(Operation, ABC):
    """Its last argument is an unknown of standard Normals, in which it is affine, and which nothing else reads.

    Queries ask it about linear combinations of its elements, whose offsets it leaves out.
    """

    @abstractmethod
    def moments(self, node: Node, combinations: "SparseAffine") -> tuple[Node, Node] | None:
        """The mean and the variance of each, given the other arguments; None if draws would be the quicker."""

    def is_large(self, node: Node) -> bool:
        """Whether sampling its elements would cost far more than integrating them out."""
        return True

    def covariance_root(self, node: Node, combinations: "SparseAffine") -> Node | None:
        """Of a few combinations: a lower triangle that, times its transpose, is their covariance."""
        return None
