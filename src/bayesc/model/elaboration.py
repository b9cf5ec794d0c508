"""A program and its data to a graph: decides each variable's role, and takes the statements in order."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from bayesc import syntax
from bayesc.data import Column
from bayesc.data.meeting import unaliased
from bayesc.errors import DataError, SpecError
from bayesc.expr import Array, ops
from bayesc.model.expressions.evaluator import Evaluator
from bayesc.model.graph import Axis, Graph, Observation, Quantity, missing_warning
from bayesc.model.inputs import Absent, Inputs
from bayesc.model.misspellings import refuse_misspelt
from bayesc.model.predictions import after_forecast, observed_too_late, read_at_new_rows
from bayesc.model.scope import Scope
from bayesc.model.spec import joined
from bayesc.model.spec.calls import check_calls
from bayesc.model.spec.declared import Variable
from bayesc.model.spec.ordering import declared_levels
from bayesc.model.statements import observations, variables
from bayesc.model.statements.categories import levels_of_outcomes
from bayesc.model.statements.row_selection import refuse_overlap, rows_meeting, unused_codes
from bayesc.model.statements.summaries import summarised
from bayesc.model.values import Axes, Cells, Item, Value
from bayesc.syntax import Tree, quoted

if TYPE_CHECKING:
    from bayesc.model.series.declaring import Series

Mode: TypeAlias = Literal["posterior", "prior", "start", "part"]


class Elaboration:
    """`facts` knows only data. `scope` also knows the unknowns, and in it an outcome may be a prediction."""

    def __init__(self, inputs: Inputs, mode: Mode, constants: Mapping[str, Column]) -> None:
        self.inputs, self.program, self.mode, self.constants = inputs, inputs.program, mode, constants
        self.facts, self.scope = Scope(inputs), Scope(inputs)
        self.series: Series | None = None  # in a spec with time
        self.late = after_forecast(self.program)
        self.outcomes: dict[str, Item | None] = {}  # the data of each; None for a summary, or when there are none
        self.quantities: dict[str, Quantity] = {}
        self.observations: list[Observation] = []
        self.missing: dict[str, Array] = {}
        self.imputed: set[str] = set()  # the observed variables whose gaps are unknowns
        self.condensed = False
        self.lookups: Sequence[Any] = ()  # the tables that were joined to the rows, for later queries
        self.warnings = inputs.warnings
        self.declare_levels()
        if self.program.timing:
            self.declare_time()
        self.learn_facts()

    def declare_levels(self) -> None:
        program = self.program
        for name, statement in program.levels.items():
            facts = Scope(self.inputs)
            needed = program.behind(tree.value for tree in statement.body.walk() if tree.kind == "name")
            try:
                for variable in (variable for variable in program.order if variable.name in needed):
                    facts.names[variable.name] = self.define(facts, variable)
                self.inputs.declare(name, declared_levels(facts, statement))
                if program.timing and name in needed:  # they are the steps that occur, so later rows may add to them
                    self.inputs.readings.pop(name, None)
            except Absent:
                if self.inputs.dataset.keys() - self.constants.keys():
                    raise

    def declare_time(self) -> None:
        from bayesc.model.series.declaring import Series
        from bayesc.model.series.timeline import Timeline

        if (timeline := Timeline(self.inputs, self.outcomes)).times:
            self.series = Series(self, timeline)
            self.facts, self.scope = self.series.facts, self.series.scope

    def learn_facts(self) -> None:
        for variable in self.program.data_order:
            name, observe = variable.name, variable.observe
            try:
                if not variable.random and self.series and name in self.series.timeline.columns:
                    self.facts.names[name] = self.series.fact(variable)
                elif not variable.random:
                    self.facts.names[name] = self.define(self.facts, variable)
                elif call := variable.summary:
                    self.outcomes[name] = None
                    cause = f"only a summary of {name} is known, so nothing can use its values"
                    self.facts.absent[name] = Absent(cause, call.span, "give the rows themselves")
                elif observe or name in self.inputs.dataset:
                    tree = observe.body if observe else observations.name_of(variable.first)
                    self.outcomes[name] = self.facts.names[name] = self._in_declared_order(
                        variable, variables.named(name, self.facts.item(tree))
                    )
            except Absent as fault:
                self.facts.absent[name] = fault

    def define(self, scope: Evaluator, variable: Variable) -> Item:
        if variable.name not in self.constants:
            return self._in_declared_order(variable, variables.defined(scope, variable.first))
        values = self.constants[variable.name].numbers()
        return Value(ops.data(variable.name, values), tuple(map(Axis, values.shape)))

    def _in_declared_order(self, variable: Variable, item: Item) -> Item:
        """Checks computed values against their levels. Labels take that order; numbers stay numbers."""
        if variable.name not in self.inputs.declared or self.inputs.symbolic:
            return item
        cells = self.inputs.as_cells(item, observations.name_of(variable.first))
        self.inputs.labels(cells)
        return cells if isinstance(item, Cells) else item

    def run(self) -> None:
        program, scope = self.program, self.scope
        self._settle_outcomes()
        if self.mode != "prior" and any(item is not None for item in self.outcomes.values()):
            dataset = self.inputs.dataset
            refuse_misspelt(program, dataset, {one.origin.name: one.origin.headers for one in dataset.values()})
        scope.observed.update(self.outcomes)
        for name, data in self.outcomes.items():
            if data and self.mode != "prior" and program.variables[name].has_family("Categorical"):
                with suppress(Absent):
                    self.inputs.unused_codes[name] = unused_codes(self.facts, program.variables[name], data)
        needs = [name for outcome in self.outcomes for name in program.variables[outcome].needs]
        parameters = program.behind(needs) if self.outcomes else program.variables
        for variable in program.order:
            name = variable.name
            if self.mode == "part" and name not in parameters and name not in self.outcomes:
                continue
            if call := self.late.get(name):
                if self.outcomes.get(name) is not None:
                    raise observed_too_late(name, call)
                scope.absent[name] = Absent(f"{name} needs rows to predict at", call.span, "give them with --predict")
            elif self.series and self.series.takes(variable):
                self.series.declare(variable, needed=name in parameters)
            elif not variable.random:
                self._derive(variable)
            elif name not in self.outcomes:
                self._unobserved(variable, "parameter" if name in parameters else "prediction")
            elif self.mode == "prior":
                self._prior_predictive(variable)
            else:
                self.observe(variable)
        if self.mode == "posterior" and self.outcomes and not self.observations and not self._weighted():
            cause = f"the data observe nothing: no row of {', '.join(self.outcomes)} is in use"
            raise DataError("; ".join([cause, *self.warnings]), fix="give at least one value that the spec can use")

    def _weighted(self) -> bool:
        """A weight of 0 is a fair way to ask for the prior."""
        return any("weight" in law.options for name in self.outcomes for _, law in self.program.variables[name].laws)

    def _settle_outcomes(self) -> None:
        program = self.program
        pending = [
            variable.name for variable in program.order if variable.observe and variable.name not in self.outcomes
        ]
        if self.mode != "posterior":
            leaves = [] if self.outcomes else [name for name in program.leaves if program.has_random_parent(name)]
            self.outcomes.update(dict.fromkeys([*pending, *leaves]))
        elif pending:
            raise self.facts.absent[pending[0]]
        elif not self.outcomes and self.inputs.dataset.keys() - self.constants.keys():
            given, wanted = ", ".join(self.inputs.dataset), " or ".join(program.leaves[:12])
            raise DataError(
                f"the data observe nothing: they give {given}, but not {wanted}",
                program.variables[program.leaves[0]].first.span,
                f"give {wanted} as a column, with --set or with `observe`; `bayesc prior` shows the prior",
            )

    def _derive(self, variable: Variable) -> None:
        scope, name, statement = self.scope, variable.name, variable.first
        try:
            item = scope.names[name] = self.define(scope, variable)
        except Absent as fault:
            if not self.inputs.lenient and name not in read_at_new_rows(self.program):
                raise
            scope.absent[name] = fault
            return
        if isinstance(item, Cells) or item.node.settled or not (item.node.unknowns or variable.query):
            return
        by_row = item.axes and item.axes[0].rows and item.axes[0].length in self._row_counts()
        if not by_row or (variable.query and not item.node.unknowns):
            self.quantities[name] = variables.derived(scope, name, item, statement.body)

    def _row_counts(self) -> set[int]:
        """The lengths that mean "one for each data row", and not the length of some other vector."""
        columns = [column for column in self.inputs.dataset.values() if column.shape and column.origin.tabular]
        outcomes = [item.axes[0].length for item in self.outcomes.values() if item and item.axes]
        return {*outcomes, *(column.shape[0] for column in columns)}

    def refuse_observing(self, variable: Variable) -> None:
        name, (statement, distribution) = variable.name, variable.laws[0]
        weight = distribution.options.get("weight")
        for what, tree in (("`if`", statement.condition), ("weight=", weight), ("Censored", distribution.tree)):
            if tree and (what != "Censored" or distribution.name == what):
                raise SpecError(
                    f"{what} is only for an observed variable, and no data give {name}",
                    tree.span,
                    f"remove it, or give the data: as a column {name}, with --set, or as observe {quoted(name)} = ...",
                )

    def _unobserved(self, variable: Variable, role: Literal["parameter", "prediction"]) -> None:
        name, (statement, distribution) = variable.name, variable.laws[0]
        self.refuse_observing(variable)
        categories = self.categories(variable) if name in self.program.categories else None
        unknown = variables.Unknown(self.scope, self.facts, statement, distribution, categories)
        if role == "parameter":
            unknown.drop_single_row()
            if unknown.axes and unknown.axes[0].rows:
                self.inputs.reduced.update(self.inputs.dataset.keys() & self.program.columns_of(name))
        self.scope.names[name] = self.add(unknown.declare(name, role))

    def add(self, quantity: Quantity) -> Value:
        self.quantities[quantity.name] = quantity
        if quantity.levels:
            order = ", ".join(f"{i} for {label}" for i, label in enumerate(quantity.levels[:6]))
            more = ", ..." * (len(quantity.levels) > 6)
            name = quantity.shown or quantity.name
            self.warnings.append(f"{name} takes labels, and is summarised by their places: {order}{more}")
        return Value(quantity.node, quantity.axes, levels=quantity.levels)

    def categories(self, variable: Variable) -> Axis | None:
        """The levels, or just the length, that the data of its outcomes give to a vector or a matrix."""
        found: list[tuple[Tree, Item | None]] = []
        for outcome in self.program.categories[variable.name]:
            item = self.outcomes.get(outcome.name)
            if outcome.has_family("Categorical"):
                found.append((observations.name_of(outcome.first), item))
            elif item and item.axes:
                return Axis(item.axes[-1].length, item.axes[-1].labels)
        levels = levels_of_outcomes(self.inputs, found)
        return Axis(len(levels), levels) if levels else None

    def data_of(self, variable: Variable) -> Item | None:
        return self.outcomes[variable.name]

    def observe(self, variable: Variable) -> None:
        scope, name, data = self.scope, variable.name, self.data_of(variable)
        if data is None:
            scope.absent[name] = self.facts.absent.get(name) or Absent(f"no data give {name}", variable.first.span)
            if call := variable.summary:
                self.observations.append(summarised(scope, self.facts, *variable.laws[0], call))
            return
        scope.names[name], made = data, []
        by_level = data.axes and data.axes[0].columns  # else its rows are its cases, whatever groups it is written with
        for statement, distribution in variable.laws:
            with scope.grouped(statement if by_level else None):
                observed = observations.Observed(scope, self.facts, statement, distribution, data)
            made.append(observed)
            if len(absent := observed.missing):
                self.missing[name] = np.union1d(self.missing[name], absent) if name in self.missing else absent
            elif statement.condition and not (observed.found or self.inputs.lenient):
                self.warnings.append(f"no row of {name} meets the condition {statement.condition.text}")
        found = [observation for observed in made for observation in observed.found]
        if len(made) > 1 and not self.inputs.symbolic:
            refuse_overlap(found, data)
        self.observations += found
        if name in self.program.parents and any(len(observed.missing) or observed.incomplete for observed in made):
            from bayesc.model.statements.imputation import impute

            scope.names[name] = impute(self, variable, data, made)
        if name in self.missing and name not in self.imputed:
            self.warnings.append(missing_warning(name, len(self.missing[name]), any(one.ragged for one in found)))

    def _prior_predictive(self, variable: Variable) -> None:
        data = self.outcomes[variable.name]
        axes = data.axes[: max(0, len(data.axes) - variable.laws[0][1].rank)] if data else None
        self.predict(variable, axes)

    def predict(self, variable: Variable, axes: Axes | None) -> None:
        """Predictions of an outcome, with these axes or else with those of its arguments."""
        for statement, distribution in variable.laws:
            unknown = variables.Unknown(self.scope, self.facts, statement, distribution.uncensored, None, axes)
            try:
                holds = rows_meeting(self.facts, statement, unknown.axes) if unknown.axes else None
            except Absent:  # a condition on the outcome itself, or on data that are yet to come
                if len(variable.laws) > 1 and unknown.axes:
                    raise
                holds = None
            if holds is not None and not holds.any():
                continue
            if holds is not None:
                unknown.keep(holds)
            shown = f"{variable.name}_new" if variable.name in self.imputed else variable.name
            name = self.unused(shown)
            value = self.add(unknown.declare(name, "prediction", shown if unknown.axes else None))
            self.scope.observed.add(name)
            self.scope.names.setdefault(variable.name, value)

    def unused(self, name: str) -> str:
        """The name, or a like one that no quantity has."""
        count, candidate = 1, name
        while candidate in self.quantities or (count > 1 and candidate in self.program.variables):
            count += 1
            candidate = f"{name}_{count}"
        return candidate

    def read(self, text: str) -> Quantity:
        tree = syntax.written_out(syntax.parse_expression(text), self.program.spec)
        check_calls(tree)
        tree, columns, definitions = joined.query_as_joined(self.program, self.inputs.dataset, self.lookups, tree)
        self.inputs.dataset = {**self.inputs.dataset, **columns} if columns else self.inputs.dataset
        for statement in (one for one in definitions if one.name not in self.scope.names):
            self.scope.names[statement.name] = variables.defined(self.scope, statement)
        item = self.scope.item(tree)
        return variables.derived(self.scope, text, item, tree)

    def graph(self) -> Graph:
        inputs, uses = self.inputs, self.program.uses
        roles = {
            name: "outcome" if name in self.outcomes else uses.get(name, "predictor" if column.shape else "constant")
            for name, column in inputs.dataset.items()
            if name == unaliased(name)
        }
        return Graph(
            self.quantities,
            tuple(self.observations),
            self.read,
            roles,
            tuple(self.warnings),
            inputs.symbolic,
            frozenset(inputs.reduced & inputs.dataset.keys()),
            self.missing,
            inputs.readings,
            self.series.timeline.described() if self.series else (),
            self.series.chronology if self.series else None,
        )
