"""An integral over one variable, or over one grid, as a node in the unknowns that remain."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from bayesc.engines.result import Result
from bayesc.expr import (
    COMPARISONS,
    CONDITIONS,
    Array,
    Callback,
    Node,
    Program,
    ops,
    passes,
    substitute,
    walk,
    with_leaves,
)
from bayesc.expr.solve import breaks
from bayesc.families import Law, Plain
from bayesc.numerics.grouping import kinds_of_row
from bayesc.plan.part import Conditional
from bayesc.queries.integrate import cells, quadrature, zeros
from bayesc.queries.integrate.batches import Batch, as_function
from bayesc.queries.integrate.periods import periodic_in
from bayesc.queries.network import Intractable, Network, distribution

BUDGET = 2e7  # evaluations of an integrand, for one answer
_SEARCH_BUDGET = 3000  # variables in the subexpressions that are tried for a closed form: about 0.2 s
_SEARCH_FOR_A_TABLE = 75  # for each variable in it, as measured on sums of 7 to 23 products
FINE, ROUGH = 1e-9, 3e-6  # the error of a table of exact variables, and of one with a grid behind it
FLOOR = 1e-13  # an absolute error of no account in a probability
_FAILED = 1e-3  # a quadrature with a greater error than this has failed
_CHEAP = 20
_SLOW_TAILS = 100  # a CDF that is itself a series or a quadrature takes about so many times as long as a formula
_POINTS = {"cells": 1, "search": 100, "sum": 40, "quadrature": 130}  # roughly, for one integral

Estimator = Callable[[list[Array], int], tuple[Array, Array]]  # of columns of parameters, and their length


class Ledger:
    """What one answer has cost, and how far it can be trusted."""

    def __init__(self, budget: float = BUDGET, sampled: bool = False) -> None:
        self.left = budget
        self.searched, self._search_limit = 0, _SEARCH_BUDGET
        self.exact = True
        self.sampled = sampled  # inner queries come from draws
        self.blur = 0.0  # the error in the CDFs of the tables that have been used
        self.errors: dict[Node, Array] = {}  # of the estimates, which are data leaves

    def spend(self, work: float) -> None:
        self.left -= work
        if self.left < 0:
            raise Intractable

    def search(self, variables: int) -> None:
        """For one try at a closed form of a subexpression that holds so many variables."""
        self.searched += variables
        if self.searched > self._search_limit:
            raise Intractable

    def expect_tables(self, variables: int) -> None:
        """Decides before the first table whether all can be afforded, so that none is built in vain."""
        if self._search_limit == _SEARCH_BUDGET and self.searched + _SEARCH_FOR_A_TABLE * variables > _SEARCH_BUDGET:
            raise Intractable
        self._search_limit = 2 * _SEARCH_BUDGET

    @contextmanager
    def half_kept(self) -> Iterator[None]:
        """Holds back half of a whole budget, for the work that must follow."""
        kept = max(self.left - BUDGET / 2, 0) if self.left <= BUDGET else 0
        self.left -= kept
        try:
            yield
        finally:
            self.left += kept

    def note_table(self, node: Node, network: Network) -> None:
        self.exact, self.blur = False, max(self.blur, ROUGH if network.engines(node) else FINE)

    def estimate(self, value: Array, error: Array) -> Node:
        leaf = ops.data("", value)
        self.errors[leaf] = error
        return leaf


def propagated(node: Node, errors: dict[Node, Array]) -> tuple[Array, Array]:
    """The value of a settled node, and the error that it has from the errors of its leaves."""
    value, error = np.asarray(node.value, float), np.zeros(node.shape)
    for leaf in (leaf for leaf in walk([node]) if leaf in errors and np.any(errors[leaf])):
        moved = substitute(node, {leaf: ops.data("", leaf.value + errors[leaf])}).value
        with np.errstate(invalid="ignore"):
            error = error + np.where(np.isfinite(value), np.abs(moved - value), 0)
    return value, error


def has_failed(value: Array, error: Array) -> bool:
    return bool((error > _FAILED * np.maximum(np.abs(value), 1)).any())


class Integral:
    """An element-wise function of some parameters. `cost` is the work of one value."""

    def __init__(self, estimator: Estimator, cost: float, is_probability: bool, chunk: int) -> None:
        self._estimator, self.cost, self.is_probability, self._chunk = estimator, cost, is_probability, chunk

    def __call__(self, *parameters: Array) -> Array:
        return self.estimate(*parameters)[0]

    def estimate(self, *parameters: Array) -> Array:
        """Values and errors, in the first axis."""
        shape = np.broadcast_shapes(*(x.shape for x in parameters))
        columns = [np.ravel(np.broadcast_to(x, shape) if x.size > 1 else x).astype(float) for x in parameters]
        count = int(np.prod(shape))
        first, which = kinds_of_row(columns, count) if self.cost > _CHEAP else (np.arange(count),) * 2
        found = np.empty((2, len(first)))
        for start in range(0, len(first), self._chunk):
            rows = first[start : start + self._chunk]
            chunk = [column[rows] if len(column) > 1 else column for column in columns]
            with np.errstate(all="ignore"):
                found[:, start : start + self._chunk] = self._estimator(chunk, len(rows))
        return found[:, which].reshape(2, *shape)

    def of(self, parameters: Sequence[Node], ledger: Ledger) -> Node:
        if self.cost * max((node.size for node in parameters), default=1) > ledger.left:
            raise Intractable
        if all(node.settled for node in parameters):
            return ledger.estimate(*self.estimate(*(np.asarray(node.value) for node in parameters)))
        return ops.call(Callback("integral", self), *parameters)


def cost_of(*roots: Node) -> float:
    integrals = (node.attr.function for node in walk(roots, lambda node: not node.settled) if node.op == "call")
    return max(1, sum(integral.cost for integral in integrals if isinstance(integral, Integral)))


def is_costly(node: Node) -> bool:
    """Whether it holds a quadrature."""
    return cost_of(node) > _CHEAP


def is_probability(node: Node) -> bool:
    if node.op == "mul":
        return all(map(is_probability, node.args))
    return node.op in CONDITIONS or (node.op == "call" and getattr(node.attr.function, "is_probability", False))


class Template:
    """Element-wise expressions of some variables, with all else in them made a parameter."""

    def __init__(self, roots: Sequence[Node], names: frozenset[str]) -> None:
        self.parameters: dict[Node, Node] = {}  # each with the single number that stands for it

        def single(leaf: Node) -> Node:
            if names.isdisjoint(leaf.unknowns):
                return self.hold(leaf)
            if leaf.op == "take" and leaf.shape:
                return ops.take(leaf.args[0], self.hold(leaf.args[1]))
            return ops.unknown(leaf.attr) if leaf.op == "unknown" else leaf

        self.roots = with_leaves(roots, lambda node: passes(node) and not names.isdisjoint(node.unknowns), single)

    def hold(self, node: Node) -> Node:
        if node.op == "number":
            return node
        return self.parameters.setdefault(node, ops.unknown(f"\t{len(self.parameters)}"))


class Elimination:
    """The mean of `body` over one variable, given every other."""

    def __init__(self, body: Node, variable: Conditional, ledger: Ledger, floor: float) -> None:
        self._name, self._ledger = variable.node.attr, ledger
        template = Template([body], frozenset([self._name]))
        self._law: Law = variable.law.map(template.hold)
        self.parameters = list(template.parameters)
        self._x, self._stand_ins = ops.unknown(self._name), list(template.parameters.values())
        self._body, (lower, upper) = template.roots[0], variable.law.domain[:2]
        shares = [variable.node] if lower >= 0 and upper <= 1 else []
        self._is_probability = all(factor in shares or is_probability(factor) for factor in ops.factors_of(body))
        self._breaks = breaks(self._body, self._x)
        inner, self._is_costly = cost_of(self._body), is_costly(self._body)
        outside_comparisons = walk([self._body], lambda node: node.op not in COMPARISONS)
        self.way = "sum" if self._law.domain.discrete else "quadrature"
        if self._x not in outside_comparisons:
            if not self._breaks.unsolved:
                self.way = "cells"
            elif self.way == "quadrature" or self._is_costly:
                self.way = "search"
        self.cost = (_POINTS[self.way] + len(self._breaks.points) * (self.way == "cells")) * inner
        if isinstance(law := variable.law, Plain) and (law.family.periodic or not law.family.tails):
            self.cost += _POINTS[self.way] * _SLOW_TAILS * (self.way != "sum" and bool(law.unknowns))
        # Within nested integrals, the digits of a tiny probability cost too much.
        nested = self._is_costly or any(node.unknowns for node in self.parameters)
        self._floor = max(floor, FLOOR * nested, ledger.blur / 1e4) * self._is_probability

    def node(self) -> Node:
        self._ledger.exact &= self.way in ("cells", "search")
        self._functions = [self._counted(root) for root in (self._body, *self._breaks.unsolved)]
        self._points = Program(self._breaks.points)
        self._periodic = periodic_in(self._body, self._x, self._stand_ins)
        chunk = 1 << (15 if self.way == "cells" else 10)
        return Integral(self._estimate, self.cost, self._is_probability, chunk).of(self.parameters, self._ledger)

    def _estimate(self, columns: list[Array], count: int) -> tuple[Array, Array]:
        values = {node.attr: column for node, column in zip(self._stand_ins, columns, strict=True)}
        first, kind = kinds_of_row([values[name] for name in self._law.unknowns], count)

        def of_kinds(node: Node) -> Node:
            return ops.data("", np.broadcast_to(values[node.attr], count)[first]) if node.unknowns else node

        batch = Batch(distribution(self._law.map(of_kinds), first.shape), kind, columns)
        f, *unsolved = map(batch.integrand, self._functions)
        if self.way == "sum":
            return cells.add_up(batch, f, self._floor)
        points = np.array([np.broadcast_to(point, count) for point in self._points(values)]).reshape(-1, count).T
        poles, within = points[:, [self._breaks.points.index(pole) for pole in self._breaks.poles]], None
        points = np.concatenate([points, *(one.points(batch) for one in self._periodic)], axis=1)
        if unsolved:
            scan = zeros.scan_points(batch, points)
            points = np.concatenate(
                [points, *(zeros.search(batch, g, scan, self._is_costly) for g in unsolved)], axis=1
            )
            within = scan[:, 0], scan[:, -1]
        if self.way == "quadrature":
            return quadrature.integrate(batch, f, points, poles, self._floor, self._is_probability)
        self._ledger.spend(count * points.shape[1])  # a value of the CDF at each
        return cells.sum_cells(batch, f, points, within), np.full(count, 1e-15 * bool(unsolved))

    def _counted(self, root: Node) -> Callable[..., Array]:
        function, work = as_function(root, [self._x, *self._stand_ins]), max(1, Program([root]).cost / 30)

        def counted(x: Array, *parameters: Array) -> Array:
            self._ledger.spend(x.size * work)
            return function(x, *parameters)

        return counted


def over_grid(body: Node, result: Result, ledger: Ledger) -> Node:
    """The mean of `body` over an engine's free unknowns, given every other."""
    ledger.exact = False
    cost = cost_of(body) * len(result.weights)
    if body.unknowns <= result.values.keys():
        if cost_of(body) > 1 and cost * body.size > ledger.left:
            raise Intractable
        return ledger.estimate(*result.expectation(body))
    template = Template([body], frozenset(result.values))

    def counted(x: Array) -> Array:
        ledger.spend(x.size)
        return x

    def estimate(columns: list[Array], count: int) -> tuple[Array, Array]:
        held = (ops.data("", column if len(column) > 1 else column[0]) for column in columns)
        function = substitute(template.roots[0], dict(zip(template.parameters.values(), held, strict=True)))
        return result.expectation(ops.call(Callback("counted", counted), ops.broadcast(function, (count,))))

    return Integral(estimate, cost, is_probability(body), 256).of(list(template.parameters), ledger)
