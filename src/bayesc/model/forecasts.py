"""Predictions of the outcomes at new rows, where levels that the fit never saw are drawn from their prior."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from bayesc.data import Column
from bayesc.data.reading import UNSETTLED
from bayesc.errors import DataError, SpecError
from bayesc.expr import ops
from bayesc.model.domains import check_finite
from bayesc.model.elaboration import Elaboration
from bayesc.model.expressions.evaluator import Evaluator
from bayesc.model.expressions.groups import grouping
from bayesc.model.graph import Axis, Quantity
from bayesc.model.inputs import Absent, Inputs
from bayesc.model.new_rows import read_as_fitted
from bayesc.model.predictions import Ahead, read_at_new_rows
from bayesc.model.spec.declared import Variable
from bayesc.model.spec.signatures import is_call, reduces_rows
from bayesc.model.statements import variables
from bayesc.model.statements.imputation import with_predictions
from bayesc.model.values import Cells, Item, Value
from bayesc.syntax import Statement, Tree

if TYPE_CHECKING:
    from bayesc.model.series.continuing import Continued


def forecast(fit: Elaboration, rows: Mapping[str, Column]) -> None:
    """Adds the predictions to `fit`."""
    program = fit.program
    if fit.inputs.symbolic:
        raise DataError("there are rows to predict at, but no data to fit", fix="give the data with --data")
    if isinstance(rows, Ahead):
        from bayesc.model.series.continuing import rows_ahead

        try:
            forecast(fit, rows_ahead(fit.series, rows.count))
        except DataError as fault:
            if not fault.cause.startswith(("to predict", "at the rows to predict at")):
                raise
            raise DataError(fault.cause, fault.span, "give the later steps with that column, by --predict") from None
        return
    asked = read_at_new_rows(program)
    targets = [name for name in fit.outcomes if name in asked or not rows.keys().isdisjoint(program.columns_of(name))]
    if not (targets or fit.late):
        wanted = {column: None for found in fit.observations for column in found.columns}
        cause = f"the rows to predict at give {', '.join(rows) or 'nothing'}, which no observed variable uses"
        raise DataError(cause, fix=f"give the predictors among {', '.join(wanted) or 'the data'}")
    later = _Forecast(fit, read_as_fitted(fit, rows, [*targets, *asked]), targets)
    later.extend()
    for name in fit.late:
        later.take_late(program.variables[name])
        if later.continued and name in fit.quantities:
            later.continued.label(program.variables[name], [name])


def _in_row_order(parts: list[Quantity], count: int) -> Value:
    """The predictions of an outcome, of which each `if` has made some. Rows that none chose are left out."""
    first = parts[0]
    if len(parts) == 1 or not all(part.axes and part.axes[0].rows and part.axes[0].labels for part in parts):
        return Value(first.node, first.axes, levels=first.levels)
    rows = np.array([int(label) for part in parts for label in part.axes[0].labels or ()])
    node = ops.subscript(ops.concatenate([part.node for part in parts]), np.argsort(rows))
    labels = None if len(rows) == count else list(map(str, np.sort(rows).tolist()))
    return Value(node, (Axis(len(rows), labels, rows=True), *first.axes[1:]), levels=first.levels)


class _Forecast(Elaboration):
    def __init__(self, fit: Elaboration, rows: Mapping[str, Column], targets: list[str]) -> None:
        self.fit, self.rows, self.targets = fit, rows, targets
        self.continued: Continued | None = None
        fitted = map(fit.outcomes.get, targets or fit.outcomes)
        self.fitted_lengths = {item.axes[0].length for item in fitted if item and item.axes}
        constant = {name: column for name, column in fit.inputs.dataset.items() if not self._is_by_row(name, column)}
        super().__init__(Inputs(fit.program, {**constant, **rows}, lenient=True), "prior", fit.constants)
        self.quantities, self.warnings = fit.quantities, fit.warnings
        self.imputed, self.asked = fit.imputed, read_at_new_rows(self.program)
        self.carried: set[str] = set()
        self.drawn: dict[str, Item] = {}  # the prediction of each outcome, whatever data the new rows have for it
        fit.scope.at_new_rows, self.scope.at_new_rows = self._at_new_rows, self._at_new_rows

    def _is_by_row(self, name: str, column: Column) -> bool:
        if column.given.per_level or self.fit.inputs.readings.get(name, UNSETTLED).per_level:
            return False
        return name in self.fit.outcomes or (bool(column.shape) and column.shape[0] in self.fitted_lengths)

    def declare_levels(self) -> None:
        self.inputs.shared_levels.update(self.fit.inputs.shared_levels)
        for name, reading in self.fit.inputs.declared.items():
            if self.fit.series:
                from bayesc.model.series.continuing import with_later_levels

                reading = with_later_levels(self.fit.series, name, reading, self.rows)
            self.inputs.declare(name, reading)

    def declare_time(self) -> None:
        from bayesc.model.series.continuing import Continued

        if self.fit.series:
            self.series = self.continued = Continued(self, self.fit.series)
            self.facts, self.scope = self.series.facts, self.series.scope

    def learn_facts(self) -> None:
        for new, old in ((self.scope, self.fit.scope), (self.facts, self.fit.facts)):
            new.laws, new.ranges, new.predictions, new.observed = old.laws, old.ranges, old.predictions, old.observed
            new.reductions, new.count, new.fitted = dict(old.reductions), old.count, old
        super().learn_facts()

    def define(self, scope: Evaluator, variable: Variable) -> Item:
        if self.continued and variable.name in self.rows and variable.name in self.program.group_columns:
            return self.inputs.cells(variable.first.target)  # the steps ahead, of a computed time column
        return super().define(scope, variable)

    def extend(self) -> None:
        self._bring(self.targets)
        if self.continued:  # the series that no outcome needs go on too, as far as the new rows allow
            others = self.continued.timeline.columns.keys() - self.fit.outcomes.keys() - self.late.keys()
            for variable in (one for one in self.program.order if one.name in others and not one.query):
                with suppress(DataError):
                    self._bring([variable.name])

    def _bring(self, names: Iterable[str]) -> None:
        """Gives these names, and those behind them, their meaning at the new rows."""
        needed = self.program.behind(names).keys() - self.carried
        for variable in (variable for variable in self.program.order if variable.name in needed):
            name = variable.name
            self.carried.add(name)
            try:
                if self.continued and self.continued.takes(variable) and name not in self.late:
                    self._continue(self.continued, variable)
                elif name in self.targets and self.continued:
                    with self.continued.at_new_rows(variable):
                        self._predict(variable)
                elif name in self.targets:
                    self._predict(variable)
                elif name in self.late:
                    self.scope.names[name] = self.fit.scope.item(variable.first.target)
                else:
                    self.scope.names[name] = self._carry(variable)
            except Absent as fault:
                self.scope.absent[name] = fault

    def _continue(self, series: Continued, variable: Variable) -> None:
        targets = [one.name for one in series.members(variable) if one.name in self.targets]
        try:
            series.declare(variable)
        except Absent as fault:
            if not targets:
                raise
            self._refuse_lacking(targets[0], fault)

    def _refuse_lacking(self, name: str, fault: Absent) -> NoReturn:
        missing = fault.span.excerpt if fault.span else name
        cause = f"to predict {name}, the new rows need {missing}"
        if self.late and name not in self.asked:  # the rows are there for `predicted`, as a census is
            self.warnings.append(f"{name} is not predicted, as the new rows lack {missing}")
            raise fault
        raise DataError(cause, fault.span, "add that column to the rows to predict at") from None

    def take_late(self, variable: Variable) -> None:
        """A statement that depends on `predicted`. It is reported even if it has a value for each new row."""
        scope, name, statement = self.fit.scope, variable.name, variable.first
        del scope.absent[name]
        if variable.random:
            self.fit._unobserved(variable, "prediction")
            return
        if statement.groups and is_call(statement.body, "predicted"):
            item = self._at_new_rows(statement.body.args[0], statement)
        else:
            item = scope.item(statement.body)
        if statement.groups and item.axes and item.axes[0].rows:
            cause = f"{name} is declared over {' and '.join(statement.columns)}, but has a value for each row"
            raise SpecError(cause, statement.body.span, "put all of its right side inside predicted(...)")
        if statement.groups and not (item.axes and item.axes[0].columns == statement.columns):
            item = self.fit.define(scope, variable)
        scope.names[name] = item
        if isinstance(item, Value) and not item.node.settled:
            self.quantities[name] = variables.derived(scope, name, item, statement.body)

    def _at_new_rows(self, tree: Tree, statement: Statement | None = None) -> Item:
        """What `predicted(tree)` stands for; with a statement, for each of its levels among the new rows."""
        scope = self.scope
        if scope.reduces_new_rows:
            return scope.item(tree)
        self._bring(tree.names())
        names = scope.names
        scope.names, scope.reduces_new_rows = names | self.drawn, True
        try:
            item = variables.defined(scope, statement._replace(body=tree)) if statement else scope.item(tree)
        except Absent as fault:
            cause = f"at the rows to predict at, {fault.cause}"
            raise DataError(cause, fault.span, "add that column to those rows") from None
        finally:
            scope.names, scope.reduces_new_rows = names, False
        if isinstance(item, Cells):
            numeric = item.column is None or item.column.numeric
            item = scope.numbers(item, tree) if numeric else self.inputs.labels(item)
        check_finite(self.inputs, [item.node], tree)
        return item

    def _predict(self, variable: Variable) -> None:
        name, rank = variable.name, variable.laws[0][1].rank
        columns = [self.rows[column] for column in self.program.columns_of(name) if column in self.rows]
        lengths = [c.shape[0] for c in columns if len(c.shape) > rank or (c.shape and c is not self.rows.get(name))]
        fitted = self.fit.outcomes[name]
        if not columns:  # only `predicted` asks for it, and each new row has its own
            lengths = [column.shape[0] for column in self.rows.values() if column.shape]
        inner = fitted.axes[1 : len(fitted.axes) - rank] if fitted else ()
        one_value = fitted is not None and rank and len(fitted.axes) == rank
        earlier = set(self.quantities)
        try:
            self.predict(variable, (Axis(lengths[0], rows=True), *inner) if lengths and not one_value else ())
        except Absent as fault:
            self._refuse_lacking(name, fault)
        if parts := [one for key, one in self.quantities.items() if key not in earlier]:
            self.scope.names[name] = self.drawn[name] = _in_row_order(parts, lengths[0] if lengths else 1)
        if name in self.facts.names and name in self.program.parents:  # its children take its new data, if any
            self.scope.names[name] = with_predictions(self, variable, self.facts.names[name])

    def _carry(self, variable: Variable) -> Item:
        """What a name of the fit stands for at the new rows."""
        name, statement = variable.name, variable.first
        old = self.fit.scope.names.get(name)
        if name in self.fit.outcomes and name not in self.facts.names and old and self._has_fitted_rows(old):
            raise Absent(f"the new rows do not give {name}", statement.name_span)
        if old is None and not variable.random and not statement.groups:  # it reads a column that only new rows have
            for tree in filter(reduces_rows, statement.body.walk()):
                try:
                    self.scope.reductions[tree] = self.fit.scope.value(tree)
                except Absent as fault:
                    cause = f"in a name's own definition {tree.text} runs over the fitted rows, where {fault.cause}"
                    raise DataError(cause, tree.span, "for the new rows, write it inside predicted(...)") from None
            return self.define(self.scope, variable)
        if old is None or name in self.fit.outcomes:
            return self.facts.names.get(name) or self.fit.scope.item(statement.target)
        if statement.groups and isinstance(old, Value):
            return self._with_new_levels(variable, old) if self.rows.keys() & self.program.columns_of(name) else old
        if not variable.random:
            return self.define(self.scope, variable)
        if not self._has_fitted_rows(old):
            return old
        unknown = variables.Unknown(self.scope, self.facts, *variable.laws[0])  # each new row has its own
        return self.add(unknown.declare(self.unused(f"{name}_new"), "prediction"))

    def _has_fitted_rows(self, item: Item) -> bool:
        return bool(item.axes) and item.axes[0].rows and item.axes[0].length in self.fitted_lengths

    def _with_new_levels(self, variable: Variable, old: Value) -> Value:
        statement, known = variable.first, old.axes[0]
        try:
            labels = grouping(self.scope, statement).axis.labels or ()
        except Absent:
            return old
        fresh = np.array([label not in known.positions for label in labels])
        if not fresh.any():
            return old
        added = [label for label, new in zip(labels, fresh, strict=True) if new]
        if variable.random:
            unknown = variables.Unknown(self.scope, self.facts, *variable.laws[0], old.axes[-1])
            unknown.keep(fresh, Axis(len(added), added, known.columns))
            node = self.add(unknown.declare(self.unused(f"{variable.name}_new"), "prediction", variable.name)).node
        else:
            whole = self.scope.numbers(variables.defined(self.scope, statement), statement.body)
            node = self.inputs.select(whole.node, np.flatnonzero(fresh))
        return old._replace(node=ops.concatenate([old.node, node]), axes=(known.extended(added), *old.axes[1:]))
