"""Jointly Normal elements whose variances come much cheaper than their covariances."""

from abc import abstractmethod
from math import inf

from bayesc.expr import Array, Node, ops
from bayesc.families.domains import VECTOR, Domain
from bayesc.families.laws.law import Law


class CorrelatedNormal(Law):
    @property
    def domain(self) -> Domain:
        return VECTOR

    def bounds(self) -> tuple[Node, Node]:
        return ops.number(-inf), ops.number(inf)

    @abstractmethod
    def elements(self) -> tuple[Node, Node]:
        """The mean and the sd of each element."""

    @abstractmethod
    def joint(self, chosen: Array | None = None) -> tuple[Node, Node] | None:
        """The mean and the covariance of all its elements, or of the chosen ones; None if that is too large to hold."""
