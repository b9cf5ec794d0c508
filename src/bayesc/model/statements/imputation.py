"""Makes an unknown of each missing value of an observed variable on which other variables depend."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from bayesc.data import Column
from bayesc.data.cells import opposite_flag
from bayesc.errors import DataError
from bayesc.expr import Array, ops
from bayesc.families import Law
from bayesc.model.expressions.gaps import gaps_by_row, missing_cells, without_unused_gaps
from bayesc.model.expressions.indexing import by_label
from bayesc.model.graph import Axis, Quantity
from bayesc.model.inputs import Completed
from bayesc.model.spec.declared import Variable
from bayesc.model.statements import partial, variables
from bayesc.model.statements.observations import Observed
from bayesc.model.statements.variables import Drafted, Role
from bayesc.model.values import Axes, Cells, Item, Value

if TYPE_CHECKING:
    from bayesc.model.elaboration import Elaboration


Filling = tuple[Quantity, Array]  # unknowns, and a mask of the cells that they stand for, in the same order


def impute(work: Elaboration, variable: Variable, data: Item, statements: list[Observed]) -> Item:
    """The data with an unknown in each gap. A gap that no statement gives a law stays one."""
    role: Role = "parameter" if variable.name in work.program.needed_by(work.outcomes) else "prediction"
    wanted = _rows_in_use(work, variable, data) if work.inputs.lenient or work.condensed else True
    fillings = [
        filling
        for observed in statements
        for declare in (_whole_values, _single_cells)
        for filling in declare(work, observed, wanted, role)
    ]
    if not fillings:
        return data
    work.imputed.add(variable.name)
    return _completed(work, variable, data, statements[0].outcome, fillings)


def with_predictions(work: Elaboration, variable: Variable, data: Item) -> Item:
    """New rows of an observed variable, with its predictions in those that lack it altogether."""
    inputs, name, predicted = work.inputs, variable.first.target, work.scope.names.get(variable.name)
    if not (variable.name in work.program.parents and isinstance(predicted, Value) and len(variable.laws) == 1):
        return data
    known = inputs.labels(data) if isinstance(data, Cells) and predicted.levels else work.scope.numbers(data, name)
    gaps = missing_cells(inputs, known.node)
    if gaps is None or predicted.node.shape != gaps.shape or variable.first.condition:
        return data
    if rank := variable.laws[0][1].rank:  # the other cells of a vector would have to be conditioned on
        gaps = np.broadcast_to(gaps.all(axis=tuple(range(-rank, 0)), keepdims=True), gaps.shape)
    if predicted.levels:
        known = by_label(work.scope, Axis(len(predicted.levels), predicted.levels), [data], [name], name.text)
    flags = ops.data(f"{variable.name} is missing", gaps.astype(np.int8))
    node = ops.where(flags, predicted.node, without_unused_gaps(inputs, known.node, ~gaps))
    inputs.completed[node] = Completed(data, known.node)
    fitted = work.scope.laws[predicted.node.attr]
    return Value(node, known.axes, levels=predicted.levels or _words_for_flag(data, fitted))


def _completed(work: Elaboration, variable: Variable, data: Item, positions: Value, fillings: list[Filling]) -> Value:
    """`positions` are the data as their law reads them, which serve where the unknowns take labels."""
    inputs, first = work.inputs, fillings[0][0]
    known = positions if first.levels else work.scope.numbers(data, variable.first.target)
    cells = [mask.reshape(known.node.shape) for _, mask in fillings]
    node = without_unused_gaps(inputs, known.node, ~np.logical_or.reduce(cells))
    for (quantity, _), mask in zip(fillings, cells, strict=True):
        places = np.maximum(np.cumsum(mask) - 1, 0).reshape(mask.shape)
        flags = ops.data(f"{variable.name} is missing", mask.astype(np.int8))
        node = ops.where(flags, ops.take(quantity.node, ops.data("", places)), node)
    inputs.completed[node] = Completed(data, known.node)
    return Value(node, known.axes, levels=first.levels or _words_for_flag(data, first.law))


def _words_for_flag(data: Item, law: Law | None) -> list[str] | None:
    """A flag that is written `no` and `yes` can still be compared with those words, and index by them."""
    if not (isinstance(data, Cells) and data.column and law and law.name == "Bernoulli"):
        return None
    words = list(data.column.labels().levels)
    numbers = Column.of(data.name, words).numbers().tolist()
    if len(set(numbers)) != len(words) or not {*numbers} <= {0, 1} or any(word[0].isdigit() for word in words):
        return None
    if len(words) == 1 and (other := opposite_flag(words[0])):
        words.append(other)
    return None if len(words) < 2 else words if numbers[0] == 0 else words[::-1]


def _rows_in_use(work: Elaboration, variable: Variable, data: Item) -> Array | bool:
    """Rows that only name levels, ahead of further batches, observe nothing and need no unknown."""
    if not data.axes:
        return True
    used = np.zeros(data.axes[0].length, bool)
    for name, other in work.outcomes.items():
        if name == variable.name or variable.name not in work.program.behind([name]):
            continue
        if other is None or not other.axes or other.axes[0].length != len(used):
            return True
        used |= ~gaps_by_row(work.inputs, other, wholly=True)
    return used


def _whole_values(work: Elaboration, observed: Observed, wanted: Array | bool, role: Role) -> Iterator[Filling]:
    statement, distribution, outcome = observed.statement, observed.distribution, observed.outcome
    axes = outcome.axes[: len(outcome.axes) - distribution.rank]
    mask = np.zeros([axis.length for axis in axes], bool)
    mask.flat[observed.missing] = True
    mask = np.asarray((mask.T & wanted).T)
    if observed.weight is not None:
        mask = _unweighted(work, observed, mask)
    if not mask.any():
        return
    unknown = variables.Unknown(work.scope, work.facts, statement, distribution.uncensored, None, axes)
    if not distribution.rank:
        unknown.draft = unknown.draft._replace(vector=observed.categories)
    if axes:
        unknown.keep(mask)
        unknown.axes = _axes_of(mask, axes, unknown.axes)
    quantity = unknown.declare(work.name_of_gaps(statement.name), role, statement.name)
    work.add(quantity)
    yield quantity, np.broadcast_to(mask.reshape(mask.shape + (1,) * distribution.rank), outcome.node.shape)


def _axes_of(mask: Array, axes: Axes, kept: Axes) -> Axes:
    """Each unknown is printed by the place of its gap."""
    places = np.argwhere(mask if len(kept) < len(axes) else mask.reshape(len(mask), -1)[:, 0]).tolist()
    labels = [",".join(map(Axis.label, axes, place)) for place in places]
    return (Axis(len(labels), labels, rows=True), *kept[1:])


def _unweighted(work: Elaboration, observed: Observed, mask: Array) -> Array:
    """A row of weight 0 is not in use. One that counts many times would need as many unknowns."""
    assert observed.weight is not None
    weights = np.broadcast_to(observed.weight.value, mask.shape)
    if (weighted := mask & (weights != 0) & (weights != 1)).any():
        name = observed.statement.name
        place = work.inputs.place(observed.outcome.node, int(np.argmax(weighted))) or name
        raise DataError(
            f"{place}: {name} is missing in a row that has a weight, so no one unknown can stand for it",
            observed.statement.span,
            "give each case a row of its own, or remove the row",
        )
    return np.asarray(mask & (weights != 0))


def _single_cells(work: Elaboration, observed: Observed, wanted: Array | bool, role: Role) -> Iterator[Filling]:
    """Of the vectors that were seen in part."""
    scope, statement, outcome = work.scope, observed.statement, observed.outcome
    for rows, seen, whole_law, x in observed.incomplete:
        if (law := partial.conditional(whole_law, x, seen)) is None or len(outcome.axes) > 2:
            continue
        mask = np.zeros((outcome.node.size // len(seen), len(seen)), bool)
        mask[rows] = ~seen
        if observed.weight is not None:
            _unweighted(work, observed, np.reshape(mask.any(axis=1), outcome.node.shape[:-1]))
        places = [rows, np.flatnonzero(~seen)][-len(outcome.axes) :]
        axes = tuple(
            Axis(len(chosen), list(map(axis.label, chosen.tolist())), rows=axis.rows)
            for axis, chosen in zip(outcome.axes, places, strict=True)
        )
        name = work.name_of_gaps(statement.name)
        quantity = variables.new_unknown(scope, name, role, statement, Drafted(law, axes), shown=statement.name)
        work.add(quantity)
        yield quantity, mask
