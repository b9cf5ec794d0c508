"""What a domain of vectors or matrices supplies, when bounds on each element do not describe it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from bayesc.expr import Array, Node


class Image(NamedTuple):
    """What coordinates on the real line are mapped to."""

    value: Node
    log_jacobian: Node  # one number, for all the values
    shortcuts: Sequence[tuple[Callable[[Node], Node], Node]] = ()  # functions of the value, better had from `z`


class Structure(ABC):
    """One value fills the last axis or two of an array. A subclass of a structure must be a subset of it."""

    words: str  # completes "it must be ..."
    prior: str  # a distribution on it, to suggest
    fix = "correct the value"
    shares = False  # the elements are probabilities that sum to 1
    saturates = False  # its map rounds to the edge of the domain soon, so a grid resolves an element slowly
    emitted_test: str | None = None  # the helper of `emit` that does the work of `holds`
    key: Hashable = None  # tells apart two structures of one class, if they hold data

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Structure) and (type(self), self.key) == (type(other), other.key)

    def __hash__(self) -> int:
        return hash((type(self), self.key))

    @abstractmethod
    def holds(self, x: Array) -> Array:
        """For each value, whose elements are finite, whether it has the structure."""

    @abstractmethod
    def trial(self, elements: Array) -> Array:
        """Values of the same shape as these arbitrary elements, and of about their size."""

    @abstractmethod
    def dimension(self, length: int) -> int:
        """How many coordinates stand for a vector, or a square matrix, of this length."""

    @abstractmethod
    def from_line(self, z: Node, length: int, lower: Node, upper: Node) -> Image:
        """`z` has each value's coordinates in its last axis. The Jacobian is for the measure that densities use."""

    @abstractmethod
    def to_line(self, x: Array, lower: Array, upper: Array) -> Array:
        """The inverse of `from_line`."""

    def slacks(self, argument: Node) -> list[Node]:
        """What keeps a computed argument in the domain: no element may be negative."""
        return []
