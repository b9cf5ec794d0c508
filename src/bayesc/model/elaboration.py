"""A program and its data to a graph: decides each variable's role, and takes the statements in order."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from bayesc import syntax
from bayesc.data import Column
from bayesc.data.meeting import unaliased
from bayesc.errors import DataError, SpecError
from bayesc.expr import Array
from bayesc.model.facts import Facts, Mode
from bayesc.model.graph import Axis, Graph, Observation, Quantity, missing_warning
from bayesc.model.inputs import Absent, Inputs
from bayesc.model.misspellings import refuse_misspelt
from bayesc.model.predictions import about_predictions, after_forecast, observed_too_late, read_at_new_rows
from bayesc.model.scope import Scope
from bayesc.model.spec import joined
from bayesc.model.spec.calls import check_calls
from bayesc.model.spec.declared import Variable
from bayesc.model.statements import observations, variables
from bayesc.model.statements.categories import levels_of_outcomes
from bayesc.model.statements.row_selection import refuse_overlap, rows_meeting, unused_codes
from bayesc.model.statements.summaries import summarised
from bayesc.model.values import Axes, Cells, Item, Value
from bayesc.syntax import Tree, quoted


class Elaboration(Facts):
    """`facts` knows only data. `scope` also knows the unknowns, and in it an outcome may be a prediction."""

    def __init__(self, inputs: Inputs, mode: Mode, constants: Mapping[str, Column]) -> None:
        super().__init__(inputs, mode, constants)
        self.scope = Scope(inputs)
        self.late = after_forecast(self.program)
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

    def declare_time(self) -> None:
        from bayesc.model.series.declaring import Series
        from bayesc.model.series.timeline import Timeline

        if (timeline := Timeline(self.inputs, self.outcomes)).times:
            self.series = Series(self, timeline)
            self.facts, self.scope = self.series.facts, self.series.scope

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
        parameters = program.needed_by(self.outcomes) if self.outcomes else program.variables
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

    def _unobserved(self, variable: Variable, role: variables.Role) -> None:
        name, (statement, distribution) = variable.name, variable.laws[0]
        if variable.fixed_law:
            like = variables.Drafted(variable.fixed_law, ())
            self.scope.names[name] = self.add(variables.new_unknown(self.scope, name, role, statement, like))
            return
        self.refuse_observing(variable)
        categories = self.categories(variable) if name in self.program.categories else None
        unknown = variables.Unknown(self.scope, self.facts, statement, distribution, categories)
        if role == "parameter":
            unknown.drop_single_row()
            if unknown.axes and unknown.axes[0].rows:
                self.inputs.reduced.update(self.inputs.dataset.keys() & self.program.columns_of(name))
        self.scope.names[name] = self.add(quantity := unknown.declare(name, role))
        variable.fixed_law = quantity.law if variable.is_fixed else None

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
                found.append((outcome.first.target, item))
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

    def name_of_gaps(self, name: str) -> str:
        """Formulas must tell them from the values that were seen. The summary prints them under the variable's name."""
        return self.unused(f"missing {name}")

    def read(self, text: str) -> Quantity:
        tree = syntax.written_out(syntax.parse_expression(text), self.program.spec)
        check_calls(tree)
        tree, columns, definitions = joined.query_as_joined(self.program, self.inputs.dataset, self.lookups, tree)
        self.inputs.dataset = {**self.inputs.dataset, **columns} if columns else self.inputs.dataset
        for statement in (one for one in definitions if one.name not in self.scope.names):
            self.scope.names[statement.name] = variables.defined(self.scope, statement)
        found = variables.derived(self.scope, text, self.scope.item(tree), tree)
        is_certain = tree.kind == "call" and found.node.op == "query" and found.node.args[0].settled
        if is_certain and self.scope.at_new_rows and (later := about_predictions(tree, self.outcomes)):
            return variables.derived(self.scope, text, self.scope.item(later), tree)
        return found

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
