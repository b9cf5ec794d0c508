"""Rewrites the rows of a format 1 file so that today's rules read them as the release that wrote it did.

It left out a vector with any cell missing and an interval with no lower end. It took an undefined upper end for an open
one, an open count for more than its lower end, and any number for radians. Later batches are read by today's rules.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np

from bayesc.data import Column, Dataset
from bayesc.data.meeting import alias
from bayesc.data.reading import Reading
from bayesc.errors import BayesError
from bayesc.expr import Array
from bayesc.model import Program
from bayesc.model.elaboration import Elaboration
from bayesc.model.inputs import Inputs
from bayesc.model.spec.declared import Variable
from bayesc.model.spec.distributions import Distribution
from bayesc.model.statements.supports import FULL_TURN
from bayesc.syntax import Tree
from bayesc.updating.history import History

Change = tuple[str, Array]  # a column's new numbers


def with_rows_as_released(program: Program, history: History, readable: History) -> History:
    """`readable` is the same history, with readings under which its labels can be compared."""
    try:
        rows = _Rows(program, history, readable)
    except BayesError:
        return history  # the fit will say what is wrong
    for variable in (one for one in program.order if one.random and not one.summary):
        with suppress(BayesError):  # it has no data, or has labels
            history = rows.rewritten(history, variable)
    return history


class _Rows:
    def __init__(self, program: Program, history: History, readable: History) -> None:
        self.program, self.history = program, history
        self.facts = Elaboration(Inputs(program, readable.columns, lenient=True), "start", {}).facts

    def rewritten(self, history: History, variable: Variable) -> History:
        source = variable.observe.body if variable.observe else variable.first.target
        values, columns = self._values(source), self._columns(source)
        changes = list(self._without_partial_vectors(values, columns))
        plain = None if self.program.is_computed(name := self.program.aliases(variable.name)[-1]) else name
        for part in variable.parts():
            if part.name == "Censored":
                changes += self._with_ends_as_released(part, values, columns, plain)
        dataset, rows = Dataset(history.dataset), dict(history.rows)
        if variable.has_family("VonMises") and (np.abs(values) > FULL_TURN).any():
            if plain in dataset:
                changes.append((str(plain), np.fmod(values, 2 * np.pi)))
            else:
                dataset |= {name: dataset[name].under(Reading(any_angle=True)) for name in columns}
        for name, numbers in changes:
            own = alias(name, variable.name) if self._is_shared(name, variable) else name
            dataset[own] = Column(name, dataset[name].origin, np.asarray(numbers))
            rows |= {own: rows[name]} if name in rows else {}
        return history._replace(dataset=dataset, rows=rows)

    def _values(self, tree: Tree) -> Array:
        node = self.facts.value(tree).node
        return np.asarray(node.value if node.settled else 0.0, float)

    def _columns(self, tree: Tree) -> list[str]:
        """Those behind an expression that have a value for each row."""
        names = self.program.behind_definitions(tree.names())
        return [name for name in names if name in self.history.rows and self.history.dataset[name].shape]

    def _is_shared(self, name: str, variable: Variable) -> bool:
        """Then the others keep the column as it is, and this variable gets one of its own."""
        others = (one for one in self.program.order if one.random and one is not variable)
        return any(name in self.program.columns_of(one.name) for one in others)

    def _emptied(self, columns: Iterable[str], rows: Array) -> Iterator[Change]:
        for name in columns if rows.any() else ():
            column = self.history.dataset[name]
            if column.numeric and column.shape[: rows.ndim] == rows.shape:
                yield name, np.where(rows.T, np.nan, column.numbers().T).T

    def _without_partial_vectors(self, values: Array, columns: list[str]) -> Iterator[Change]:
        if values.ndim > 1:
            gaps = np.isnan(values).reshape(len(values), -1)
            yield from self._emptied(columns, np.asarray(gaps.any(axis=1) & ~gaps.all(axis=1)))

    def _with_ends_as_released(
        self, censored: Distribution, lower: Array, columns: list[str], plain: str | None
    ) -> Iterator[Change]:
        trees = {one.keyword: one.tree for one in censored.arguments}
        if "upper" not in trees:
            return
        upper = np.broadcast_to(self._values(trees["upper"]), lower.shape)
        own = [name for name in self._columns(trees["upper"]) if name not in columns]
        yield from self._emptied(own, np.asarray(np.isnan(lower) | np.isnan(upper)))
        if plain in columns and any(one.family and one.family.support.discrete for one in censored.nested()):
            above = ~np.isfinite(upper) & (np.arange(len(lower)) >= self.history.rows[str(plain)].spent)
            for keyword, exact in (("right", 0), ("left", 0), ("event", 1)):
                above &= self._values(trees[keyword]) == exact if keyword in trees else True
            if above.any():
                yield str(plain), lower + above
