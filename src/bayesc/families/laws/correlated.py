"""Jointly Normal elements whose variances come much cheaper than their covariances."""

from abc import abstractmethod
from math import inf

from bayesc.expr import Array, Node, ops
from bayesc.families.domains import VECTOR, Domain
from bayesc.families.laws.law import Law
from bayesc.families.laws.plain import Plain


class CorrelatedNormal(Law):
    @property
    def domain(self) -> Domain:
        return VECTOR

    def bounds(self) -> tuple[Node, Node]:
        return ops.number(-inf), ops.number(inf)

    @abstractmethod
    def elements(self) -> Plain:
        """The Normal law of each element by itself."""

    @abstractmethod
    def joint(self, chosen: Array | None = None) -> Plain | None:
        """All its elements, or the chosen ones, as an MvNormal; None if its covariance is too large to hold."""
