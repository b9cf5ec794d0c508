"""A part's density, and functions of its unknowns, at points of the unconstrained scale; and the cost of it all."""

from collections.abc import Callable
from copy import copy
from typing import TypeAlias

import numpy as np

from bayesc.errors import MethodError
from bayesc.expr import Array, Node, Program, evaluate, ops, record_of, substitute, walk
from bayesc.expr.program import program_of
from bayesc.expr.solve import signature, switches
from bayesc.plan.parameters.unconstrain import Change, unconstrain
from bayesc.plan.part import Part

Function: TypeAlias = Callable[[Array], Array]  # from (axes, points) to (elements, points)

# Work is counted in array elements computed, each of which takes a nanosecond or two.
_WORK = 2e9
_WORK_PER_POINT = 500  # of the grid's own
_FEWEST_POINTS = 4000  # so few that no sampler would be quicker, however expensive each is
_USUAL_POINTS, _WORTH_COMPILING, _GAIN_BY_COMPILING = 1000, 1e8, 6
_GAIN_BY_INTERPOLATING = 10  # at the least
_EXPENSIVE = 1e6  # a cost of a millisecond or more a point, as of a large factorisation
_FEW_ARGUMENTS = 8  # numbers, past which no operation interpolates
_LOG_OF_LARGEST_SHAPE = 29
_MOST_TESTS = (500, 32, 8)  # whose crossings are worth finding: for kinks, by the number of axes; for jumps, the first


class NotConverged(MethodError):
    """The grid cannot reach its accuracy."""

    def __init__(self, reason: str, *_: object) -> None:
        super().__init__(reason, fix="use the method mcmc")


class Target:
    """Points have one row for each scalar unknown. `patience` multiplies the work that one task may take."""

    def __init__(self, part: Part, patience: float = 1) -> None:
        self.tell: Callable[[float], None] | None = None  # hears what share of a task's allowance is spent
        self.proper_prior = part.proper_prior
        self.scale = scale = unconstrain(part)
        self.changes = [change for change in scale.changes for _ in range(change.unknown.size)]  # by axis
        self.size = len(self.changes)
        self.integer = np.array([change.free.domain.discrete for change in self.changes])
        self.logarithmic = ~np.concatenate([_linear_axes(change) for change in scale.changes])
        density = scale.log_density
        for change in scale.changes:
            if change.free.domain.discrete:
                inside = ops.logical_and(change.lower <= change.unknown, change.unknown <= change.upper)
                density = ops.where(ops.reduce("min", inside), density, -np.inf)
        program = Program([density])
        self._density: Function = lambda points: program(scale.split(points))[0]
        self.cost = program.cost
        self._uncompiled: Node | None = density
        self.expect(_USUAL_POINTS)
        # Past its ceiling an axis is given density 0, as a difference of log-gammas would be all rounding there.
        nodes = [node for node in walk([density], lambda node: not node.settled) if not node.settled]
        fragile = {name for node in nodes if node.op == "lgamma" for name in node.unknowns}
        self.ceilings = np.array([_ceiling(change, fragile) for change in self.changes])
        self._has_ceiling = min(self.ceilings) < np.inf
        tests = switches(density)
        self.tests = self.continuous(tests)  # where the density may jump or have a kink
        self.jumps = tests and switches(density, kinks=False)
        alone = {name for test in self.jumps if len(test.unknowns) == 1 and test.size > 1 for name in test.unknowns}
        self.stepped = self.integer | [change.unknown.attr in alone for change in self.changes]  # as a change point is
        self.interpolated = [node for node in nodes if record_of(node).interpolates(node)]
        self.together = max((record_of(node).together(node) for node in self.interpolated), default=1)
        self.expensive = self.cost * self.together > _EXPENSIVE
        self.proper_hyperpriors = self.proper_prior or all(free.prior.proper for free in part.free)
        self.allowed = patience * max(
            _WORK, _FEWEST_POINTS * self.cost * (_GAIN_BY_INTERPOLATING if self.interpolated else 1)
        )
        self.begin()
        self.is_estimate = False
        self.estimated = self._estimated(density, nodes) if self.expensive else None

    def _estimated(self, density: Node, nodes: list[Node]) -> "Target | None":
        """With a cheap estimate of each expensive term that has one."""
        estimates = {node: estimate for node in nodes if (estimate := record_of(node).estimate(node)) is not None}
        if not estimates:
            return None
        program, twin = Program([substitute(density, estimates)]), copy(self)
        twin._density = lambda points: program(self.scale.split(points))[0]
        twin._uncompiled, twin.estimated, twin.is_estimate = None, None, True
        return twin

    def focus(self, points: Array, weights: Array) -> None:
        """Tells the operations that interpolate where the posterior's mass is thought to lie."""
        for node in self.interpolated:
            if all(arg.settled or arg.size <= _FEW_ARGUMENTS for arg in node.args):
                record_of(node).focus(node, weights, *Program(node.args)(self.scale.split(points)))

    def expect(self, points: float) -> None:
        """Compiles the density, if so many points repay that."""
        if self._uncompiled is None or not points * self.cost >= _WORTH_COMPILING:
            return
        from bayesc import codegen

        density, self._uncompiled = self._uncompiled, None
        if codegen.is_native(density):
            compiled = codegen.without_gradient(density, self.scale.unknowns)
            self.cost = cost = self.cost // _GAIN_BY_COMPILING
            self._density = lambda points: np.concatenate([compiled(some) for some in _in_turns(points.T, cost)])

    def begin(self, most_points: float = np.inf) -> None:
        """Starts a new task, with its whole allowance of work."""
        self._work, self._points, self._most_points = 0.0, 0.0, most_points

    def affordable(self, points: float = 0) -> bool:
        work = self._work + points * (self.cost + _WORK_PER_POINT)
        return work < self.allowed and self._points + points < self._most_points

    def log_density(self, points: Array) -> Array:
        """Charged to the present task."""
        self.charge(points.shape[1])
        return self.evaluate(points)

    def charge(self, points: float) -> None:
        self._points += points
        self.expect(self._points)
        self._work += points * (self.cost + _WORK_PER_POINT)
        if self.tell:
            self.tell(self._work / self.allowed)
        if self._work > 2 * self.allowed or self._points > 2 * self._most_points:
            raise NotConverged("the grid would need too many points")

    def evaluate(self, points: Array) -> Array:
        values = self._density(points)
        usable = values < np.inf
        if self._has_ceiling or len(values) != points.shape[1]:
            usable = usable & (self.ceilings[:, None] > points).all(0)
        return np.where(usable, values, -np.inf)

    def unconstrained(self, node: Node) -> Node:
        """An expression of the free unknowns, as one of the grid's coordinates."""
        return substitute(node, self.scale.natural)

    def function(self, node: Node) -> Function:
        """For an expression of the grid's coordinates."""
        program = program_of(node)

        def computed(points: Array) -> Array:
            self._work += points.shape[1] * program.cost
            values = program(self.scale.split(points))[0].reshape(node.size, -1)
            return values if values.shape[1] == points.shape[1] else np.repeat(values, points.shape[1], axis=1)

        return computed

    def continuous(self, tests: list[Node]) -> list[Node]:
        """Those of the tests whose answer can change along a continuous axis."""
        names = {change.unknown.attr for change in self.changes if not change.free.domain.discrete}
        return [test for test in tests if test.unknowns & names]

    def pieces(self, tests: list[Node], axes: Array) -> Function | None:
        """Numbers the regions in which neither these tests nor the density's own change their answers along `axes`."""
        names = {change.unknown.attr for change, moves in zip(self.changes, axes, strict=True) if moves}
        few = [test for test in self.tests if test.size <= _MOST_TESTS[0 if test in self.jumps else self.size - 1]]
        crossed = [test for test in (*tests, *few) if test.unknowns & names]
        return self.function(signature(crossed)) if crossed else None

    def name(self, axis: int) -> str:
        return self.changes[axis].free.name


def _in_turns(points: Array, cost: int) -> list[Array]:
    """Machine code cannot be interrupted, so it gets a fraction of a second's work at a time."""
    return np.split(points, range(step := 8 * (1 + int(1e7) // cost), len(points), step))


def _linear_axes(change: Change) -> Array:
    """Those in the unknown's own units, as the first of an ordered vector is while its gaps are logarithms."""
    z = change.unknown
    if change.value is z or not change.free.domain.rank or change.value.unknowns != z.unknowns:
        return np.full(z.size, change.value is z)
    steps = np.eye(z.size).reshape(*z.shape, z.size)
    below, middle, above = (evaluate(change.value, {z.attr: k * steps}).reshape(-1, z.size) for k in (0, 1, 2))
    return np.asarray(np.isclose(below + above, 2 * middle, rtol=1e-12).all(0))


def _ceiling(change: Change, fragile: set[str]) -> float:
    if change.upper is not ops.INFINITY:
        return np.inf
    if change.free.domain.discrete:
        return np.exp(_LOG_OF_LARGEST_SHAPE) if change.unknown.attr in fragile else 2.0**53
    return _LOG_OF_LARGEST_SHAPE if change.value is not change.unknown and change.unknown.attr in fragile else np.inf
