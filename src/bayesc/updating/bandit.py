"""One row at a time, in microseconds, for models in which a row changes the posterior of one element.

The planner derives the update of one element by one row, in symbols. A row is then a little arithmetic, and waits in a
list until something needs the whole fit. A row that is not plainly in order takes the usual road, to be judged there.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from operator import add, itemgetter, mul
from typing import Any, NamedTuple

import numpy as np

from bayesc import families
from bayesc.data import label_of
from bayesc.engines.result import Options
from bayesc.expr import FUNCTIONS, Array, Node, Program, ops, push_takes, substitute, walk
from bayesc.families import Domain, Family, Flat, Law, Plain
from bayesc.fit.compiled import Compiled
from bayesc.marginals.parametric import Parametric
from bayesc.model import Axis, Observation, Quantity
from bayesc.plan import condition
from bayesc.plan.part import Conditional
from bayesc.updating.condensing import condense, elaborated
from bayesc.updating.history import History
from bayesc.updating.joining import extended
from bayesc.updating.updatable import Updatable, Waiting, in_order

_MOST_WAITING, _MOST_NODES, _LARGEST = 4096, 60, 1e100
_OPERATORS: dict[str, Callable[[float, float], float]] = {"add": add, "mul": mul, "pow": math.pow}
_NUMBERS: tuple[Any, ...] = (int, float, np.integer, np.floating, np.bool_)

Row = dict[Any, Any]
Formula = Callable[[Row], float]  # of a row's values, and of the element's arguments under their positions


class Step(NamedTuple):
    """How one observed statement changes one element of its parameter."""

    parameter: str
    group: str | None
    checks: list[tuple[Formula, Domain]]
    arguments: list[tuple[Formula, Domain]]


class Rules(NamedTuple):
    steps: list[Step]
    names: frozenset[str]  # what a row must give
    constants: dict[str, float]  # what it may repeat
    levels: dict[str, Mapping[str, int]]
    families: dict[str, Family]
    derived: tuple[list[str], Program] | None


@dataclass(eq=False)
class Live:
    """A posterior `count` rows after `base`. It knows its parameters' arguments, and is fitted only if need be."""

    model: Compiled
    options: Options
    rules: Rules
    arguments: dict[str, Array]
    base: History
    waiting: Waiting = None
    count: int = 0

    @cached_property
    def history(self) -> History:
        rows, program = in_order(self.waiting), self.model.program
        columns = {name: [row[name] for row in rows] for name in self.rules.names}
        batch = self.model.bind(columns, readings=self.base.readings)
        history = extended(program, self.base, batch)._replace(updates=self.base.updates + self.count)
        return condense(program, history, elaborated(program, history)).history.aged()

    def after(self, data: Any) -> Live | None:
        """None unless the data are one row that the rules cover."""
        rules, arguments = self.rules, self.arguments.copy()
        if (row := _row(data, rules)) is None:
            return None
        for parameter, group, checks, formulas in rules.steps:
            table = arguments[parameter] = arguments[parameter].copy()
            element = table[:, rules.levels[group][row[group]]] if group else table
            known = row | dict(enumerate(element.tolist()))
            try:
                values = [_within(formula(known), domain) for formula, domain in (*checks, *formulas)]
            except (ArithmeticError, ValueError):
                return None
            element[:] = values[len(checks) :]
        if self.count == _MOST_WAITING or "history" in self.__dict__:
            return Live(self.model, self.options, rules, arguments, self.history, (row, None), 1)
        return Live(self.model, self.options, rules, arguments, self.base, (row, self.waiting), self.count + 1)

    def sample(self, count: int, seed: int | np.random.Generator | None) -> dict[str, Array]:
        rng, draws = seed if isinstance(seed, np.random.Generator) else np.random.default_rng(seed), {}
        for name, family in self.rules.families.items():
            table = self.arguments[name]
            draws[name] = family.draw(rng, (count, *table.shape[1:]), *table)  # type: ignore[misc]
        if self.rules.derived:
            names, program = self.rules.derived
            values = program({name: drawn.T for name, drawn in draws.items()})
            draws |= {name: np.moveaxis(value, -1, 0) for name, value in zip(names, values, strict=True)}
        return draws


def begin(posterior: Updatable, data: Any) -> Live | None:
    """The posterior after one row, if the model and the row allow this road."""
    if type(data) is not dict or any(_only(value) is None for value in data.values()):
        return None
    graph, history = posterior.graph, posterior.history
    parameters, derived = graph.having("parameter"), graph.having("derived")
    if posterior.method != "exact" or graph.reduced or graph.having("prediction") or not history.rows:
        return None
    if any(column.given.verbatim for column in history.dataset.values()):  # `label_of` would take 1.0 for 1
        return None
    if any(q.law is None or q.law.unknowns or q.law.domain.rank or q.node.ndim > 1 for q in parameters):
        return None
    if any(posterior.model.program.variables[quantity.name].query for quantity in derived):
        return None
    marginals = {quantity.name: posterior[quantity.name] for quantity in parameters}
    known = {name: one for name, one in marginals.items() if isinstance(one, Parametric) and one.family.draw}
    if len(known) < len(marginals):
        return None
    reading = [one for one in graph.observations if not history.rows.keys().isdisjoint(one.columns)]
    steps = [_step(posterior, observation, known) for observation in reading]
    read = {name for observation in reading for name in observation.columns}
    # Data in the spec might tie the elements of a parameter together.
    written = [graph.quantities[name] for one in graph.observations if one not in reading for name in one.law.unknowns]
    if not all(steps) or not read >= history.rows.keys() or len(written) > 1 or any(q.axes for q in written):
        return None
    scalars = {
        name: column for name, column in history.dataset.items() if name not in history.rows and not column.shape
    }
    rules = Rules(
        [step for step in steps if step],
        frozenset(history.rows),
        {name: float(column.numbers()) for name, column in scalars.items() if column.numeric},
        {s.group: _positions(graph.quantities[s.parameter].axes[0]) for s in steps if s and s.group},
        {name: one.family for name, one in known.items()},
        ([q.name for q in derived], Program([q.node for q in derived])) if derived else None,
    )
    tables = {name: np.array([np.broadcast_to(x, one.shape) for x in one.arguments]) for name, one in known.items()}
    return Live(posterior.model, posterior.options, rules, tables, history.aged()).after(data)


def _step(posterior: Updatable, observation: Observation, marginals: Mapping[str, Parametric]) -> Step | None:
    program, history, law = posterior.model.program, posterior.history, observation.law
    statements = program.variables[observation.name].laws
    if not isinstance(law, Plain) or law.domain.rank or len(law.unknowns) != 1 or observation.value.ndim > 1:
        return None
    if statements[0][0].condition or statements[0][1].options:
        return None
    parameter = posterior.graph.quantities[next(iter(law.unknowns))]
    symbols = _symbols(posterior, parameter, [push_takes(node) for node in (observation.value, *law.nodes())])
    if symbols is None or any(rowwise.rank for rowwise in history.rows.values()):
        return None

    def for_one_row(node: Node) -> Node:
        return ops.core(substitute(push_takes(node), symbols))

    law = law.map_ranked(lambda node, rank: for_one_row(node))
    value, family = for_one_row(observation.value), marginals[parameter.name].family
    element, outcome = ops.unknown(parameter.name), ops.unknown(f"{observation.name}.row")
    if any(node.shape for node in (value, *law.nodes())):
        return None
    data = {
        symbol: _sign(leaf) for leaf, symbol in symbols.items() if leaf.op == "data" and symbol.attr in law.unknowns
    }
    prior = family(*(ops.data(str(position), None) for position in range(len(family.arguments))))
    given = [*(Conditional(symbol, sign) for symbol, sign in data.items()), Conditional(outcome, law)]
    part = condition([Conditional(element, prior)], given)
    after = part.conditionals[0].law if part and not part.definitions and not part.warnings else None
    if not isinstance(after, Plain) or after.family is not family:
        return None
    checks = [(outcome, law.family.support), *((symbol, sign.domain) for symbol, sign in data.items())]
    checks += [(node, law.family.keywords[key]) for key, node in law.written.items()]
    checks += [(slack, families.NON_NEGATIVE) for slack in law.support_constraints(outcome)]
    checks += [(one.slack(ops, *law.args), families.POSITIVE) for one in law.family.conditions]
    checks = [(node, domain) for node, domain in checks if node.unknowns and parameter.name not in node.unknowns]
    formulas = [
        (_formula(substitute(node, {outcome: value})), domain)
        for node, domain in [*checks, *zip(after.args, family.arguments.values(), strict=True)]
    ]
    usable = [(formula, domain) for formula, domain in formulas if formula]
    group = next((leaf.args[1].attr for leaf in symbols if leaf.op == "take"), None)
    return Step(parameter.name, group, usable[: len(checks)], usable[len(checks) :]) if usable == formulas else None


def _symbols(posterior: Updatable, parameter: Quantity, roots: Sequence[Node]) -> dict[Node, Node] | None:
    """A single unknown for each column of numbers and for the row's own element; None if anything else has rows."""
    numeric = posterior.history.rows.keys() - posterior.model.program.as_labels
    symbols: dict[Node, Node] = {}
    for node in walk(roots, lambda node: node.op != "take"):
        if node.op == "take" and node.args[0] is parameter.node and _is_own_index(parameter, node.args[1], symbols):
            symbols[node] = ops.unknown(parameter.name)
        elif node.op == "data" and node.attr in numeric:
            symbols[node] = ops.unknown(node.attr)
        elif node.op == "take" or (node.shape and not node.args):
            return None
    return symbols


def _is_own_index(parameter: Quantity, index: Node, symbols: Mapping[Node, Node]) -> bool:
    """Whether it is the first index met, and a plain column: the parameter's group, or positions from 0."""
    axis, first = parameter.axes[0], all(node.op != "take" for node in symbols)
    return first and index.op == "data" and bool(index.attr) and (axis.columns == (index.attr,) or not axis.labels)


def _positions(axis: Axis) -> Mapping[str, int]:
    return axis.positions or {str(position): position for position in range(axis.length)}


def _sign(column: Node) -> Law:
    """A column that has been positive, such as an exposure, is taken to stay so."""
    return Flat(np.finfo(float).tiny) if (column.value > 0).all() else Flat()


def _formula(root: Node) -> Formula | None:
    """An expression of single numbers as nested functions, which take less time than a Program does to start."""
    done: dict[Node, Formula] = {}
    for node in walk([root], lambda node: not node.settled):
        parts = [] if node.settled else [done[arg] for arg in node.args]
        if node.settled and not node.shape:
            done[node] = partial(lambda value, known: value, float(node.value))
        elif node.op in ("unknown", "data") and not node.shape:
            done[node] = itemgetter(node.attr if node.op == "unknown" else int(node.attr))
        elif node.op in _OPERATORS:
            done[node] = reduce(partial(_joined, _OPERATORS[node.op]), parts)
        elif node.op in FUNCTIONS:
            done[node] = partial(_applied, FUNCTIONS[node.op].compute, parts)
        else:
            return None
    return done[root] if len(done) < _MOST_NODES else None


def _joined(operator: Callable[[float, float], float], left: Formula, right: Formula) -> Formula:
    return lambda known: operator(left(known), right(known))


def _applied(function: Callable[..., Array], parts: list[Formula], known: Row) -> float:
    with np.errstate(all="ignore"):
        return float(function(*[np.float64(part(known)) for part in parts]))


def _within(value: float, domain: Domain) -> float:
    lower, upper, lower_included, upper_included, kind, _ = domain
    inside = lower < value < upper or (value == lower and lower_included) or (value == upper and upper_included)
    if not inside or (kind == "integer" and value % 1):
        raise ValueError(value)
    return value


def _row(data: Any, rules: Rules) -> Row | None:
    if type(data) is not dict or not rules.names <= data.keys():
        return None
    row: Row = {}
    for name, given in data.items():
        value = given if type(given) in (str, int, float) else _only(given)
        if name in rules.levels:
            row[name] = label_of(value)
            if row[name] not in rules.levels[name]:
                return None
        elif (
            isinstance(value, _NUMBERS)
            and abs(value) < _LARGEST
            and (name in rules.names or rules.constants.get(name) == value)
        ):
            row[name] = float(value)
        else:
            return None
    return row


def _only(given: Any) -> Any:
    """The one number or label that is given, bare or in a list; None if there is no such."""
    if (type(given) is list and len(given) == 1) or (type(given) is np.ndarray and given.shape == (1,)):
        given = given[0]
    return given if isinstance(given, (str, *_NUMBERS)) else None
