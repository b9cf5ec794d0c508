"""What the data alone settle, before any law is built: levels, defined names, and which variables are observed."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal, TypeAlias

from bayesc.data import Column
from bayesc.errors import DataError
from bayesc.expr import ops
from bayesc.model.expressions.evaluator import Evaluator
from bayesc.model.graph import Axis
from bayesc.model.inputs import Absent, Inputs
from bayesc.model.scope import Scope
from bayesc.model.spec.declared import Variable
from bayesc.model.spec.ordering import declared_levels
from bayesc.model.statements import variables
from bayesc.model.values import Cells, Item, Value

if TYPE_CHECKING:
    from bayesc.model.series.declaring import Series

Mode: TypeAlias = Literal["posterior", "prior", "start", "part"]


class Facts:
    def __init__(self, inputs: Inputs, mode: Mode, constants: Mapping[str, Column]) -> None:
        self.inputs, self.program, self.mode, self.constants = inputs, inputs.program, mode, constants
        self.facts = Scope(inputs)
        self.series: Series | None = None  # in a spec with time
        self.outcomes: dict[str, Item | None] = {}  # the data of each; None for a summary, or when there are none

    def declare_levels(self) -> None:
        program = self.program
        for name, statement in program.levels.items():
            facts = Scope(self.inputs)
            needed = program.behind(statement.body.names())
            try:
                for variable in (variable for variable in program.order if variable.name in needed):
                    facts.names[variable.name] = self.define(facts, variable)
                self.inputs.declare(name, declared_levels(facts, statement))
                if program.timing and name in needed:  # they are the steps that occur, so later rows may add to them
                    self.inputs.readings.pop(name, None)
            except Absent:
                if self.inputs.dataset.keys() - self.constants.keys():
                    raise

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
                    tree = observe.body if observe else variable.first.target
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
        cells = self.inputs.as_cells(item, variable.first.target)
        self.inputs.labels(cells)
        return cells if isinstance(item, Cells) else item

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

    def _row_counts(self) -> set[int]:
        """The lengths that mean "one for each data row", and not the length of some other vector."""
        columns = [column for column in self.inputs.dataset.values() if column.shape and column.origin.tabular]
        outcomes = [item.axes[0].length for item in self.outcomes.values() if item and item.axes]
        return {*outcomes, *(column.shape[0] for column in columns)}
