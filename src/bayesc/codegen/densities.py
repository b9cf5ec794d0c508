"""A log density as a program of a point, which is its unknowns flattened and laid end to end."""

from collections.abc import Mapping, Sequence

import numpy as np

from bayesc.codegen.adjoint import differentiate
from bayesc.codegen.elementary import expand
from bayesc.codegen.loops import Layouts, Module, aligned_zeros
from bayesc.codegen.lowering import lower
from bayesc.codegen.machine import Loaded
from bayesc.codegen.rows import economise
from bayesc.codegen.tape import Tape, Value, reachable
from bayesc.expr import Array, Node

_ABREAST = 4  # points that share one pass over the rows
_EXPENSIVE = 2e5  # instructions for one point, from which that repays a second compilation


class Compiled:
    """With its gradient. The `settings` are unknowns too, but stay as they are `set` between calls.

    `in_bulk` says that `log_densities` will be asked for thousands of points.
    """

    def __init__(
        self, log_density: Node, unknowns: Sequence[Node], settings: Sequence[Node] = (), in_bulk: bool = False
    ) -> None:
        self._settings = {node: aligned_zeros(node.size) for node in settings}
        tape, point, root = _traced(log_density, unknowns, self._settings)
        root, gradient = expand(tape, [root, differentiate(tape, root, point)])
        layouts: Layouts = {}
        self.code = Loaded(Module(point, root, gradient, layouts))
        self._abreast = Abreast(tape, point, root, layouts) if in_bulk and self.code.cost > _EXPENSIVE else None
        tape.close()

    def set(self, setting: Node, values: Array) -> None:
        self._settings[setting][:] = np.ravel(values)

    def __call__(self, points: Array) -> tuple[Array, Array]:
        """The log density and its gradient at each row of `points`. Other threads run meanwhile."""
        return self.code(points)

    def log_densities(self, points: Array) -> Array:
        return self._abreast(points) if self._abreast else self.code(points)[0]


class Abreast:
    """The log density alone, at several points in each pass. The program leaves them where a gradient would go."""

    def __init__(self, tape: Tape, point: Value, root: Value, layouts: Layouts) -> None:
        size, log_densities = point.length, []
        points = tape.make("point", (), _ABREAST * size)
        for k in range(_ABREAST):
            copies = {point: tape.stored(tape.pick(points, range(k * size, (k + 1) * size)), size)}
            for value in reachable([root]):
                args = tuple(copies.get(arg, arg) for arg in value.args)
                if args != value.args:
                    copies[value] = tape.make(value.op, args, value.length, value.attr)
            log_densities.append((copies.get(root, root), k))
        self._code = Loaded(Module(points, tape.literal(0), tape.place(log_densities, points.length), layouts))

    def __call__(self, points: Array) -> Array:
        groups = np.resize(points, (-(-len(points) // _ABREAST), _ABREAST * points.shape[1]))
        return self._code(groups)[1][:, :_ABREAST].ravel()[: len(points)]


def without_gradient(log_density: Node, unknowns: Sequence[Node]) -> Abreast:
    tape, point, root = _traced(log_density, unknowns, {})
    log_densities = Abreast(tape, point, expand(tape, [root])[0], {})
    tape.close()
    return log_densities


def _traced(log_density: Node, unknowns: Sequence[Node], settings: Mapping[Node, Array]) -> tuple[Tape, Value, Value]:
    """The tape, and on it the point and the log density."""
    tape = Tape()
    offsets = np.cumsum([0, *(unknown.size for unknown in unknowns)]).tolist()
    point = tape.make("point", (), offsets[-1])
    inputs = {unknown: (point, offset) for unknown, offset in zip(unknowns, offsets, strict=False)}
    inputs |= {node: (Value(tape, "setting", (), node.size, array), 0) for node, array in settings.items()}
    return tape, point, economise(tape, lower(tape, log_density, inputs))
