"""Predictions of the outcomes at new rows, where levels that the fit never saw are drawn from their prior."""

from collections.abc import Mapping

import numpy as np

from bayesc.data import Column
from bayesc.data.reading import UNSETTLED
from bayesc.errors import DataError
from bayesc.expr import ops
from bayesc.model.elaboration import Elaboration
from bayesc.model.graph import Axis
from bayesc.model.inputs import Absent, Inputs
from bayesc.model.new_rows import read_as_fitted
from bayesc.model.spec.declared import Variable
from bayesc.model.statements import variables
from bayesc.model.statements.imputation import with_predictions
from bayesc.model.values import Item, Value


def forecast(fit: Elaboration, rows: Mapping[str, Column]) -> None:
    """Adds the predictions to `fit`."""
    program = fit.program
    if fit.inputs.symbolic:
        raise DataError("there are rows to predict at, but no data to fit", fix="give the data with --data")
    targets = [name for name in fit.outcomes if not rows.keys().isdisjoint(program.columns_of(name))]
    if not targets:
        wanted = {column: None for found in fit.observations for column in found.columns}
        cause = f"the rows to predict at give {', '.join(rows) or 'nothing'}, which no observed variable uses"
        raise DataError(cause, fix=f"give the predictors among {', '.join(wanted) or 'the data'}")
    _Forecast(fit, read_as_fitted(fit, rows, targets), targets).extend()


class _Forecast(Elaboration):
    def __init__(self, fit: Elaboration, rows: Mapping[str, Column], targets: list[str]) -> None:
        self.fit, self.rows, self.targets = fit, rows, targets
        self.fitted_lengths = {item.axes[0].length for item in map(fit.outcomes.get, targets) if item and item.axes}
        constant = {name: column for name, column in fit.inputs.dataset.items() if not self._is_by_row(name, column)}
        super().__init__(Inputs(fit.program, {**constant, **rows}, lenient=True), "prior", fit.constants)
        self.quantities, self.warnings = fit.quantities, fit.warnings
        self.imputed = fit.imputed

    def _is_by_row(self, name: str, column: Column) -> bool:
        if column.given.per_level or self.fit.inputs.readings.get(name, UNSETTLED).per_level:
            return False
        return name in self.fit.outcomes or (bool(column.shape) and column.shape[0] in self.fitted_lengths)

    def declare_levels(self) -> None:
        self.inputs.shared_levels.update(self.fit.inputs.shared_levels)
        for name, reading in self.fit.inputs.declared.items():
            self.inputs.declare(name, reading)

    def learn_facts(self) -> None:
        for new, old in ((self.scope, self.fit.scope), (self.facts, self.fit.facts)):
            new.laws, new.ranges, new.predictions, new.observed = old.laws, old.ranges, old.predictions, old.observed
            new.reductions, new.count = dict(old.reductions), old.count
        super().learn_facts()

    def extend(self) -> None:
        needed = self.program.behind(self.targets)
        for variable in self.program.order:
            if variable.name in self.targets:
                self._predict(variable)
            elif variable.name in needed:
                try:
                    self.scope.names[variable.name] = self._carry(variable)
                except Absent as fault:
                    self.scope.absent[variable.name] = fault

    def _predict(self, variable: Variable) -> None:
        name, rank = variable.name, variable.laws[0][1].rank
        columns = [self.rows[column] for column in self.program.columns_of(name) if column in self.rows]
        lengths = [c.shape[0] for c in columns if len(c.shape) > rank or (c.shape and c is not self.rows.get(name))]
        fitted = self.fit.outcomes[name]
        inner = fitted.axes[1 : len(fitted.axes) - rank] if fitted else ()
        one_value = fitted is not None and rank and len(fitted.axes) == rank
        try:
            self.predict(variable, (Axis(lengths[0], rows=True), *inner) if lengths and not one_value else ())
        except Absent as fault:
            missing = fault.span.excerpt if fault.span else name
            cause = f"to predict {name}, the new rows need {missing}"
            raise DataError(cause, fault.span, "add that column to the rows to predict at") from None
        if name in self.scope.names:
            self.fit.scope.names[name] = self.scope.names[name]  # a later query of the outcome asks of these
        if name in self.facts.names:  # what depends on it takes its new data, where there are any
            self.scope.names[name] = with_predictions(self, variable, self.facts.names[name])

    def _carry(self, variable: Variable) -> Item:
        """What a name of the fit stands for at the new rows."""
        name, statement = variable.name, variable.first
        old = self.fit.scope.names.get(name)
        if name in self.fit.outcomes and name not in self.facts.names and old and self._has_fitted_rows(old):
            raise Absent(f"the new rows do not give {name}", statement.name_span)
        if old is None or name in self.fit.outcomes:
            return self.facts.names.get(name) or self.fit.scope.item(variables.name_of(statement))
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
            labels = self.scope.grouping(statement).axis.labels or ()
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
        axis = Axis(known.length + len(added), [*(known.labels or ()), *added], known.columns)
        both = old._replace(node=ops.concatenate([old.node, node]), axes=(axis, *old.axes[1:]))
        self.fit.scope.names[variable.name] = both
        return both
