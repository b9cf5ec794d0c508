"""A model with no data at all: its leaves are taken as observed, and each free name is a symbol."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from bayesc.data import Column, Reading, label_of
from bayesc.data.reading import UNSETTLED
from bayesc.expr import Array, Dimension, Node, ops
from bayesc.model.elaboration import Elaboration
from bayesc.model.expressions.evaluator import Evaluator
from bayesc.model.graph import ROWS, WIDTH, Axis
from bayesc.model.inputs import NOT_CONSTANTS, Absent, Grouping, Inputs, Source
from bayesc.model.spec.declared import Variable
from bayesc.model.spec.program import Program
from bayesc.model.statements import laws
from bayesc.model.values import Axes, Cells, Item, Value, shape_of
from bayesc.syntax import Tree

_ROWS = (Axis(ROWS, rows=True),)
_TRIAL_LEVELS = 100


def in_symbols(plain: Elaboration, sample: bool) -> Elaboration:
    """`plain` itself where there is only a prior, as no leaf depends on anything random, or a fault to report."""
    program = plain.program
    leaves = [program.variables[name] for name in program.leaves if program.has_random_parent(name)]
    outcomes = list(dict.fromkeys([*leaves, *(variable for variable in program.order if variable.observe)]))
    if any(is_misspelt(program, variable) for variable in outcomes):
        return plain
    return _InSymbols(plain, outcomes, sample) if outcomes else plain


def is_misspelt(program: Program, variable: Variable) -> bool:
    """Whether its `observe` was meant to hold data, as in [1, NA, 3], so that a formula would hide the fault."""
    if variable.observe is None:
        return False
    others = [name for name in program.behind_definitions(variable.source) if name != variable.name]
    if any(name in program.parents and name in program.downstream for name in others):
        return True
    items = variable.observe.body.args if variable.observe.body.kind == "list" else ()
    names = [item.value for item in items if item.kind == "name"]
    written = any(item.kind in ("number", "string") for item in items) or len(set(names)) < len(names)
    return written or any(name in program.free and name.lower() in NOT_CONSTANTS for name in others)


class LabelTest(str):
    """Names the symbol that is 1 on each row where a column has a label."""

    def __new__(cls, column: str, label: str) -> Self:
        return super().__new__(cls, f'({column} == "{label}")')

    def __init__(self, column: str, label: str) -> None:
        self.column, self.label = column, label


def _trial_column(name: str, reading: Reading = UNSETTLED) -> Column:
    """Labels for the planner to read, of which no result shows more than the declared levels."""
    levels = np.array(reading.levels or range(_TRIAL_LEVELS))
    return Column.of(name, levels[np.arange(ROWS) % len(levels)]).under(reading)


class _Symbols(Inputs):
    symbolic = True

    def __init__(self, plain: Inputs, columns: set[str], sample: bool) -> None:
        super().__init__(plain.program, plain.dataset, lenient=True)
        self.columns, self.sample = columns, sample
        self._symbols: dict[str, Value] = {}
        self._groups = {name: _trial_column(name) for name in plain.program.group_columns}

    def declare(self, name: str, reading: Reading) -> None:
        super().declare(name, reading)
        self.readings[self.program.aliases(name)[-1]] = reading
        if name in self._groups:
            self._groups[name] = _trial_column(name, reading)

    def _level_count(self, name: str) -> int:
        return len(self._groups[name].given.levels or ()) or Dimension(_TRIAL_LEVELS, f"levels({name})")

    def cells(self, tree: Tree) -> Cells:
        name = tree.value
        variable = self.program.variables.get(name)
        if name in self.dataset or (variable and name not in self.columns):
            return super().cells(tree)
        return Cells(name, self._groups.get(name), _ROWS if name in self.columns or name in self._groups else ())

    def numbers(self, cells: Cells, tree: Tree, axes: Axes | None = None) -> Value:
        if cells.column is not None and cells.name not in self._groups:
            return super().numbers(cells, tree)
        return self.symbol(cells.name, axes or cells.axes)

    def leaf(self, name: str, values: Array, source: Source | None) -> Node:
        if source is None or source.column not in self._groups.values():
            return super().leaf(name, values, source)
        node = ops.data(name, values, (ROWS if source.rows is None else self._level_count(name),))
        self.sources[node] = source
        return node

    def combined(self, columns: list[Value]) -> Value:
        """Several columns group the rows as one does."""
        name = ", ".join(column.node.attr for column in columns)
        if name not in self._groups:
            self._groups[name] = _trial_column(name)
        return self.labels(Cells(name, self._groups[name], _ROWS))

    def grouping(self, columns: Sequence[Cells], trees: Sequence[Tree]) -> Grouping:
        axis, codes = super().grouping(columns, trees)
        return Grouping(replace(axis, length=self._level_count(codes.node.attr)), codes)

    def compared_with_label(self, tree: Tree, items: Sequence[Item]) -> Value:
        """As in status == "dead". Only emitted source has a use for it."""
        labels = [part.value for part in tree.args if part.kind == "string"]
        columns = [item.name for item in items if isinstance(item, Cells) and item.name and item.axes == _ROWS]
        if not (self.sample and columns and tree.value in (["=="], ["!="])):
            raise self.needs_data(tree)
        test = self.symbol(LabelTest(columns[0], label_of(labels[0])), _ROWS).node
        return Value(test if tree.value == ["=="] else 1 - test, _ROWS, condition=True)

    def symbol(self, name: str, axes: Axes) -> Value:
        """Its first use settles its shape."""
        if name not in self._symbols:
            self._symbols[name] = Value(ops.data(name, None, shape_of(axes)), axes)
        return self._symbols[name]


class _InSymbols(Elaboration):
    def __init__(self, plain: Elaboration, outcomes: list[Variable], sample: bool) -> None:
        program = plain.program
        self._samples = {variable for variable in outcomes if sample or _is_sample(program, variable)}
        self._symbols = _Symbols(plain.inputs, _columns(program, outcomes, self._samples, sample), sample)
        super().__init__(self._symbols, "posterior", plain.constants)
        self.outcomes = dict.fromkeys(variable.name for variable in outcomes)
        for variable in outcomes:
            self.warnings += [
                f"the data of {variable.name} are its rows where {statement.condition.text}"
                for statement, _ in variable.laws
                if statement.condition
            ]

    def define(self, scope: Evaluator, variable: Variable) -> Item:
        """What no distribution needs is left out if it would need data: it has no closed form to show."""
        program = self.program
        if variable.name not in program.parents and scope is self.scope:
            for name in program.behind_definitions(variable.needs):
                other = program.variables.get(name)
                if other is None or other.first.groups or name in self.outcomes or name in program.categories:
                    raise self.inputs.needs_data(variable.first.body)
        return super().define(scope, variable)

    def observe(self, variable: Variable) -> None:
        """A later leaf that picks a level, as a prediction does, is left out: only data have levels."""
        try:
            super().observe(variable)
        except Absent as fault:
            if not self.observations or variable.observe:
                raise
            self.scope.absent[variable.name] = fault
            self.warnings.append(f"{variable.name} is left out: {fault.cause}")

    def categories(self, variable: Variable) -> Axis:
        return Axis(WIDTH)

    def data_of(self, variable: Variable) -> Item:
        distribution = variable.laws[0][1]
        draft = laws.draft(self.scope, self.facts, distribution)
        _, axes = self.scope.aligned(draft.values, draft.trees, draft.ranks)
        vector = (draft.vector,) * distribution.rank if draft.vector else ()
        name = variable.name
        if (
            self._symbols.sample and variable.observe
        ):  # emitted source computes the outcome, where a formula only names it
            data = self.facts.names.get(name)
            if data is None:
                raise self.facts.absent[name]
            if isinstance(data, Value):
                return data
            name = data.name
        return self._symbols.symbol(name, (*(axes or _ROWS * (variable in self._samples)), *vector))


def _is_sample(program: Program, variable: Variable) -> bool:
    grouped = not program.group_columns.isdisjoint(program.columns_of(variable.name))
    return grouped or not variable.has_family("Binomial", "Multinomial")


def _columns(program: Program, outcomes: list[Variable], samples: set[Variable], every: bool) -> set[str]:
    """The names that stand for a column: those of a sample that meet an unknown in arithmetic, and no prior."""
    found = {variable.name for variable in samples}
    for variable in samples:
        reads = program.behind_definitions(variable.reads | variable.source if every else variable.reads)
        found.update(name for name in reads if name not in program.variables)
        whole = every or variable.has_family("Binomial", "Multinomial")
        for argument in [argument for part in variable.parts() for argument in part.arguments]:
            names = argument.tree.names()
            rank = argument.domain.rank
            if (whole and not rank) or (rank < 2 and not program.downstream.isdisjoint(names)):
                behind = program.behind_definitions(names)
                found.update(name for name in behind if name not in program.variables)
    observed = set(outcomes)
    priors = [name for v in program.order if v.random and v not in observed for name in (*v.needs, *v.reads)]
    return found - (program.behind_definitions(priors).keys() & set(program.free))
