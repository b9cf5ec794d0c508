"""What the compiler knows of an operation.

A record is a subclass of `Operation` under `@operation(name)`, and must give `forward` or `step`. Each default says
that nothing is known, which costs an exact route or some time, and never a right answer.
"""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from bayesc.expr.node import EVERYTHING, Array, Interval, Node, Shape, intern
from bayesc.expr.operations.batch import Batch
from bayesc.expr.shapes import offsets, positions, reshape

Step: TypeAlias = tuple[Callable[..., Array], Sequence[Node]]  # a function, and the nodes whose values it takes
Terms: TypeAlias = Callable[[int], list[Node]]  # given an argument's position, the elements that are read of it

RELATIVE_STEP = 6e-6  # of a central difference: the cube root of the precision


class Link(NamedTuple):
    """Elements in numbered groups. One of the result reads those of the arguments that are in its own group."""

    result: Array  # each array of group numbers broadcasts to the shape of its node
    arguments: dict[int, Array]  # by position
    groups: int


def link_to_all(*arguments: int) -> Link:
    only_group = np.zeros((), np.intp)
    return Link(only_group, dict.fromkeys(arguments, only_group), 1)


class Operation:
    moves = False  # it only puts the elements of its operands in other places, whatever their values
    keeps_values = False  # each element of the result is one of an operand
    keeps_integers = False
    countable = False  # its values are integers, or halves of them where its operands tie
    degree: float | None = None  # scaling the operands by c > 0 scales the result by c to this power
    indexed = False  # its last argument holds positions
    expensive = True  # a settled result is worth keeping
    spec_name: str | None = None  # the function that a spec calls for it, by which formulas show it
    builder: Callable[..., Node] | None = None  # of its arguments alone, where that simplifies them or finds the shape

    def operands(self, node: Node) -> Sequence[Node]:
        """The arguments that hold values."""
        return node.args[:-1] if self.indexed else node.args

    def rebuild(self, node: Node, args: Sequence[Node]) -> Node:
        """The same operation on other arguments."""
        return self.builder(*args) if self.builder else intern(node.op, tuple(args), node.shape, node.attr)

    def forward(self, node: Node, *arrays: Array) -> Array:
        """The value at one point. Every array is of doubles, and `shapes.integers` gives a settled index."""
        step, args = self.step(node)
        return step(*(array[..., None] for array in arrays[: len(args)]))[..., 0]

    def step(self, node: Node) -> Step:
        """For a batch of points, in the last axis of each array. That axis is 1 long where a value is shared."""

        def point_by_point(*arrays: Array) -> Array:
            count = max(array.shape[-1] for array in arrays)
            points = ([array[..., k % array.shape[-1]] for array in arrays] for k in range(count))
            return np.stack([self.forward(node, *point) for point in points], axis=-1)

        return point_by_point, node.args

    def cost(self, node: Node, args: Sequence[Node]) -> tuple[int, int]:
        """For each point, the elements of the step's largest array, and any further work in the same units."""
        return max(node.size, 1, *(arg.size for arg in args if not arg.settled)), 0

    def interpolates(self, node: Node) -> bool:
        """Whether a large batch of close points costs far less than `cost` says."""
        return False

    def together(self, node: Node) -> int:
        """How many points take no longer than one."""
        return 1

    def focus(self, node: Node, weights: Array, *arrays: Array) -> None:
        """If it interpolates, it hears its arguments at a posterior's nodes, so as to be accurate where the mass is."""

    def estimate(self, node: Node) -> Node | None:
        """For a term of a log density, a smooth and far cheaper one that is within some tens of it, to search with."""
        return None

    def reverse(self, node: Node, adjoint: Array, result: Array, *arrays: Array) -> Sequence[Array | None]:
        """Each argument's share of the adjoint at one point, or None for no share. By default, central differences."""
        shares: list[Array | None] = [None] * len(arrays)
        for i in (i for i, operand in enumerate(self.operands(node)) if not operand.settled):
            shares[i] = share = np.empty(arrays[i].shape)
            for j, x in enumerate(arrays[i].flat):
                ends, step = [], RELATIVE_STEP * (abs(x) or 1)
                for end in (x + step, x - step):
                    moved = arrays[i].copy()
                    moved.flat[j] = end
                    ends.append(self.forward(node, *arrays[:i], moved, *arrays[i + 1 :]))
                share.flat[j] = np.vdot(adjoint, ends[0] - ends[1]) / (2 * step)
        return shares

    def expanded(self, node: Node) -> Node | None:
        """The same in other operations, which compiled code takes in place of calling `forward` and `reverse`."""
        return None

    def bounds(self, node: Node, operands: list[Interval]) -> Interval:
        return EVERYTHING

    def linear_in(self, node: Node, varying: Collection[int]) -> Sequence[int] | None:
        """Positions of arguments, the `varying` ones among them, in which it is jointly linear."""
        return None

    def coefficients(self, node: Node, args: list[Node], linear: Sequence[int]) -> Node | None:
        """Its affine form: the operation on arguments of which the `linear` ones have one more last axis."""
        return None

    def reads(self, node: Node) -> list[Link]:
        """Which elements of the arguments each element of the result may read. It may name too many."""
        return [link_to_all(*range(len(node.args)))]

    def rows_from(self, node: Node) -> Sequence[int] | None:
        """Positions of the arguments whose rows become its own, one for one. The others serve every row."""
        return None

    def combine(self, node: Node, terms: Terms) -> Node | None:
        """One element as an element-wise formula in those that it `reads`."""
        return None

    def batched(self, node: Node, batch: Batch) -> Node | None:
        """With a new first axis."""
        return None

    def switch(self, node: Node) -> Node | None:
        """A test whose answers change where the result has a kink."""
        return None

    def spell(self, node: Node, texts: list[str]) -> str | None:
        """How a message shows it, given its arguments' texts; None for the spelling in `expr/text.py`."""
        return self.spec_name and f"{self.spec_name}({', '.join(texts)})"


class Move(Operation):
    """Its step must work on arrays of any type: what it reads is found by running it on positions."""

    moves = keeps_values = keeps_integers = True
    degree, expensive = 1, False

    def bounds(self, node: Node, operands: list[Interval]) -> Interval:
        return min(low for low, _ in operands), max(high for _, high in operands)

    def linear_in(self, node: Node, varying: Collection[int]) -> Sequence[int] | None:
        count = len(self.operands(node))
        return range(count) if max(varying) < count else None

    def origins(self, node: Node) -> Array:
        """Where each element stands among those of the operands, flattened and laid end to end."""
        operands = self.operands(node)
        return self.forward(
            node, *(positions(x.shape) + at for x, at in zip(operands, offsets(operands), strict=False))
        )

    def reads(self, node: Node) -> list[Link]:
        return [Link(self.origins(node), {0: positions(node.args[0].shape)}, node.args[0].size)]


class Stacked(Operation):
    """It works on the last `ranks` axes of each argument, and broadcasts over those before them."""

    ranks: tuple[int, ...] = (2,)

    def reads(self, node: Node) -> list[Link]:
        stacks = [positions(arg.shape[: arg.ndim - rank]) for arg, rank in zip(node.args, self.ranks, strict=True)]
        own = node.ndim - max(stack.ndim for stack in stacks)
        return [
            Link(stack.reshape(stack.shape + (1,) * own), {i: stack.reshape(stack.shape + (1,) * rank)}, stack.size)
            for i, (stack, rank) in enumerate(zip(stacks, self.ranks, strict=True))
        ]

    def stack_shapes(self, node: Node) -> list[Shape]:
        return [arg.shape for arg in node.args]

    def batched(self, node: Node, batch: Batch) -> Node | None:
        shapes = self.stack_shapes(node)
        outer = max(0, *(len(shape) - rank for shape, rank in zip(shapes, self.ranks, strict=True)))
        stacks = [
            reshape(batch.full(arg), (batch.count, *(1,) * (outer + rank - len(shape)), *shape))
            for arg, shape, rank in zip(node.args, shapes, self.ranks, strict=True)
        ]
        shape = (batch.count, *node.shape)
        return reshape(rebuild(node, stacks, shape), shape)


OPERATIONS: dict[str, Operation] = {}
_OPAQUE = Operation()
# Machine code for a step that would loop in Python, or None for a node that it cannot take. A later stage enters it.
COMPILED_STEPS: dict[str, Callable[[Node], Callable[..., Array] | None]] = {}


def operation(*names: str) -> Callable[[type[Operation]], type[Operation]]:
    """Makes a class the record of these operations, from when its file is imported."""

    def enter(record: type[Operation]) -> type[Operation]:
        if record.forward is Operation.forward and record.step is Operation.step:
            raise TypeError(f"{record.__name__} needs a forward or a step")
        if taken := OPERATIONS.keys() & names:
            raise TypeError(f"{min(taken)} has a record already")
        OPERATIONS.update(dict.fromkeys(names, record()))
        return record

    return enter


def record_of(node: Node) -> Operation:
    return OPERATIONS.get(node.op, _OPAQUE)


def rebuild(node: Node, args: Sequence[Node], shape: Shape | None = None) -> Node:
    """The same operation on other arguments, which may give it another `shape`."""
    pattern = node if shape is None else Node(node.op, node.args, shape, node.attr)
    return OPERATIONS.get(node.op, _OPAQUE).rebuild(pattern, args)


def on_operands(node: Node, operands: Sequence[Node]) -> Node:
    """The same operation on other values, at the same index if it has one."""
    return rebuild(node, [*operands, *node.args[len(operands) :]])


def product_bounds(x: Interval, y: Interval) -> Interval:
    corners = [a * b if a and b else 0.0 for a in x for b in y]
    return min(corners), max(corners)
