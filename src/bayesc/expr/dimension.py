"""A length that only data would give."""

import operator
from collections.abc import Callable
from typing import Any, Self

from bayesc.expr.node import Node, intern


def _arithmetic(operation: Callable[[Any, Any], Any], reflected: bool = False) -> Callable[..., Any]:
    """With an integer it gives another dimension, and with any other number a formula."""

    def method(self: "Dimension", other: Any) -> Any:
        if not isinstance(other, int | float):
            return NotImplemented
        left, right = (other, self) if reflected else (self, other)
        formula = operation(*(x.formula if isinstance(x, Dimension) else x for x in (left, right)))
        if formula is self.formula:  # as in np.arange, which divides by its step
            return self
        if not isinstance(other, int) or operation is operator.truediv:
            return formula
        size = operation(int(left), int(right))
        return size if formula.op == "number" else Dimension(size, formula)

    return method


class Dimension(int):
    """An entry of a shape that equals no number. In a formula it is a `length` node.

    The planner reads the values of an index, so to NumPy a dimension has a trial size, on which no result depends.
    """

    formula: Node

    def __new__(cls, trial_size: int, formula: Node | str) -> Self:
        self = super().__new__(cls, trial_size)
        self.formula = intern("length", (), (), formula) if isinstance(formula, str) else formula
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dimension) and other.formula is self.formula

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.formula)

    def __repr__(self) -> str:
        return repr(self.formula)

    def __neg__(self) -> int:
        return -1 * self

    __add__, __radd__ = _arithmetic(operator.add), _arithmetic(operator.add, reflected=True)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, reflected=True)
    __mul__, __rmul__ = _arithmetic(operator.mul), _arithmetic(operator.mul, reflected=True)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv), _arithmetic(operator.truediv, reflected=True)
