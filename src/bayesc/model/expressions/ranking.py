"""Labels, dates and long integers as their places in one order, so that they compare as numbers."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bayesc.data import Column
from bayesc.data.cells import flag_of, is_number
from bayesc.data.dates import WRITE_ISO, Dates, NoDates, date_of, may_be_date, seconds_of_day
from bayesc.data.labels import WHOLE_LIMIT
from bayesc.errors import BayesError, DataError, SpecError, nearest
from bayesc.expr import ops
from bayesc.model.levels import declaration, folded, is_ordered
from bayesc.model.spec.program import choices
from bayesc.model.values import Cells, Item, Value
from bayesc.syntax import Tree

if TYPE_CHECKING:
    from bayesc.model.expressions.evaluator import Evaluator

Keys = list[list[Any]]  # for each operand, what each of its levels is sorted by

_INTEGER = r"[+-]?\d+"
_EQUALITIES = {"==", "!="}


class Operand(NamedTuple):
    tree: Tree
    value: Value
    column: Column | None  # None for a random label
    literal: bool  # it is text in the spec

    @property
    def levels(self) -> Sequence[str]:
        return self.value.levels or ()


def ranked_labels(scope: Evaluator, tree: Tree, items: list[Item]) -> list[Item]:
    operands = [_operand(scope, item, part) for item, part in zip(items, tree.args, strict=True)]
    ordering = not set(tree.value) <= _EQUALITIES
    keys = (_by_given_order(operands) if ordering else None) or _by_date(operands, ordering)
    if keys is None:
        keys = _by_size(operands) if ordering else _by_text(scope, operands)
    return _places(scope, [operand.value for operand in operands], keys)


def ranked_integers(scope: Evaluator, tree: Tree, items: list[Item]) -> list[Item]:
    """Operands that compare exactly, where two of them hold integers that a double cannot tell apart."""
    _refuse_two_orders(tree, items)
    written = [written_integer(scope, part) for part in tree.args]
    if any(isinstance(item, Value) and number is None for item, number in zip(items, written, strict=True)):
        return items
    columns = [item.column for item in items if isinstance(item, Cells)]
    long = sum(abs(number) >= WHOLE_LIMIT for number in written if number is not None)
    if long + len(columns) < 2 or None in columns or not all(column and column.numeric for column in columns):
        return items
    lengthy = [column for column in columns if column and _is_long(column)]
    if long + len(lengthy) < 2:
        return items
    if rounded := [column for column in lengthy if column.texts is None and column.values.dtype.kind == "f"]:
        if long and set(tree.value) <= _EQUALITIES:
            cause = f"{rounded[0].place()}: it holds doubles, which have lost the last digits of integers this long"
            raise DataError(cause, tree.span, "give the column as integers, or as text")
        return items
    values = [scope.inputs.labels(item) if isinstance(item, Cells) else item for item in items]
    keys = [
        _exact_levels(item.column) if isinstance(item, Cells) and item.column else [number]
        for item, number in zip(items, written, strict=True)
    ]
    return _places(scope, values, keys)


def _refuse_two_orders(tree: Tree, items: list[Item]) -> None:
    """Numbers whose levels were declared out of their order by size could be compared by either."""
    if set(tree.value) <= _EQUALITIES:
        return
    for item, part in zip(items, tree.args, strict=True):
        if not (isinstance(item, Cells) and item.column and item.column.given.ordered):
            continue
        sizes = [size for level in item.column.given.levels or () if (size := _number_of(level)) is not None]
        if sizes != sorted(sizes):
            cause = f"the levels of {part.text} are not in order of size, so this could follow either order"
            fix = (
                f'for theirs, compare it with a level in quotes, such as "{sizes[0]}"; for size, write 1 * {part.text}'
            )
            raise SpecError(cause, tree.span, fix)


def written_integer(scope: Evaluator, tree: Tree) -> int | None:
    """With all its digits, if the spec writes it here or as a name's definition."""
    variable = scope.inputs.program.variables.get(tree.name)
    body, value = variable.first.body if variable else tree, scope.names.get(tree.value) if variable else None
    if body.kind == "number" and isinstance(value, Value) and value.node is ops.number(body.value):  # so not varied
        tree = body
    digits = re.sub(r"[_\s()]", "", tree.text) if tree.kind == "number" else ""
    return int(Decimal(digits)) if re.fullmatch(_INTEGER, digits) else None


def _is_long(column: Column) -> bool:
    numbers = column.numbers()
    return bool(
        numbers.size and max(np.fmax.reduce(numbers, None), -float(np.fmin.reduce(numbers, None))) >= WHOLE_LIMIT
    )


def _exact_levels(column: Column) -> list[Decimal]:
    codes, levels = column.labels()
    doubles = np.zeros(len(levels) + 1)
    doubles[codes] = column.numbers()
    pairs = zip(levels, doubles.tolist(), strict=False)
    return [Decimal(level if re.fullmatch(_INTEGER, level) else double) for level, double in pairs]


def _places(scope: Evaluator, values: list[Value], keys: Keys) -> list[Item]:
    place = {key: i for i, key in enumerate(sorted({key for own in keys for key in own if key is not None}))}
    ranked: list[Item] = []
    for value, own in zip(values, keys, strict=True):
        ranks = [place.get(key, 0) for key in own]
        if len(ranks) == 1 and not value.axes and not scope.inputs.missing(value.node):
            ranked.append(Value(ops.number(ranks[0])))
        else:
            same = ranks == list(range(len(ranks)))
            ranked.append(Value(value.node if same else ops.take(np.array(ranks), value.node), value.axes))
    return ranked


def _operand(scope: Evaluator, item: Item, tree: Tree) -> Operand:
    if isinstance(item, Value):
        return Operand(tree, item, None, False)
    assert item.column is not None
    if item.name or item.column.shape:
        item.column.refuse_doubtful_na()
    return Operand(tree, scope.inputs.labels(item), item.column, not (item.name or item.column.shape))


def _keys(operands: Iterable[Operand], key: Callable[[str], Any]) -> Keys | None:
    """None if some label has no key. The empty one, of a column that is all gaps, needs none."""
    keys: Keys = []
    for operand in operands:
        keys.append([])
        for label in operand.levels:
            keys[-1].append(key(label) if label else None)
            if label and keys[-1][-1] is None:
                return None
    return keys


def _by_given_order(operands: list[Operand]) -> Keys | None:
    if any(operand.column and operand.column.given.verbatim for operand in operands):  # integers first, then text
        return _keys(operands, lambda label: (0, int(label), label) if label.isdecimal() else (1, 0, label))
    orders = [(operand, operand.levels) for operand in operands if operand.levels and is_ordered(operand.levels)]
    if not orders:
        return None
    first, order = max(orders, key=lambda pair: len(pair[1]))
    position = {level: i for i, level in enumerate(order)}
    for other, own in orders:
        if [level for level in order if level in set(own)] != list(own):
            cause = f"{first.tree.text} and {other.tree.text} have different levels, or the same in another order"
            raise SpecError(cause, other.tree.span, "give both the same levels")
    if (keys := _keys(operands, position.get)) is not None or (first.column and first.column.kind == "date"):
        return keys  # a date has its place though it is no level
    other, label = next((one, label) for one in operands for label in one.levels if label and label not in position)
    raise SpecError(f"{label} is no level of {first.tree.text}", other.tree.span, choices(label, order))


def _by_date(operands: list[Operand], ordering: bool) -> Keys | None:
    """A date in the spec has the order of day and month that the column has."""
    columns = [operand.column for operand in operands if operand.column and not operand.literal]
    texts = [column for column in columns if column.texts is not None]
    for column in texts:
        doubt = column.meaning.dates
        others = [label for operand in operands if operand.column is not column for label in operand.levels[:1]]
        against_a_date = any(date_of(label) and label not in column.labels().levels for label in others)
        if isinstance(doubt, NoDates) and doubt.resembles and (ordering or (against_a_date and "--dates" in doubt.fix)):
            raise column.not_dates()
    dated = [column for column in texts if isinstance(column.meaning.dates, Dates)]
    numbers = [column for column in columns if column.kind == "number" and column.labels().levels]
    if numbers and (dated or any(operand.literal and date_of(operand.levels[0]) for operand in operands)):
        raise numbers[0].not_dates()  # such as a spreadsheet's serial numbers
    if not (dated or (ordering and not columns)):
        return None
    order = next(filter(None, (column.form.dates for column in dated)), None)
    read = [dates.dates for column in dated if isinstance(dates := column.meaning.dates, Dates)]
    known = {date.label: date for dates in read for date in dates if date}
    keys = _keys(operands, lambda label: (date := known.get(label) or date_of(label, order)) and date.moment)
    if keys is None and dated:
        for operand in operands:
            if operand.literal and not date_of(operand.levels[0], order):
                cause = "is ambiguous, or is no date" if may_be_date(operand.levels[0]) else "is no date"
                raise SpecError(
                    f"{operand.tree.text} {cause}, and {dated[0].header} holds dates", operand.tree.span, WRITE_ISO
                )
    zoned = {key.tzinfo is not None for own in keys or () for key in own if key}
    if keys and len(zoned) > 1:  # beside a time with no zone, one with a zone counts by its own clock
        return [[key and key.replace(tzinfo=None) for key in own] for own in keys]
    return keys


def _by_size(operands: list[Operand]) -> Keys:
    for key in (_number_of, flag_of, seconds_of_day):
        if (keys := _keys(operands, key)) is not None:
            return keys
    raise _unordered(operands)


def _number_of(label: str) -> Decimal | None:
    return Decimal(label) if is_number(label) and "," not in label else None


def _unordered(operands: list[Operand]) -> BayesError:
    operand = next((operand for operand in operands if not operand.literal), operands[0])
    name = operand.tree.text
    fix = f"give the order, from least to greatest, as in {declaration(name, operand.levels)}; or compare with == or !="
    return SpecError(f"the labels of {name} have no order, so none is less than another", operand.tree.span, fix)


def _by_text(scope: Evaluator, operands: list[Operand]) -> Keys:
    for literal in operands if len(operands) == 2 and not scope.inputs.lenient else ():
        other = operands[literal is operands[0]]
        if literal.tree.kind == "string" and (other.value.axes or other.value.node.unknowns):
            _check_label(scope, literal, other)
    return [list(operand.levels) for operand in operands]


def _check_label(scope: Evaluator, literal: Operand, other: Operand) -> None:
    """A column of one label may just lack the other, as when no patient died; any other stranger is a slip."""
    label, levels = literal.levels[0], other.levels
    if label in levels or (other.column is not None and label in (other.column.given.levels or ())):
        return  # the second is for a part of the rows, such as one fit of `--by`
    cause = f"{other.tree.text} is never {literal.tree.text}"
    short, long = sorted(map(folded, (label, levels[0])), key=len)
    respelt = bool(short and long.startswith(short)) or (
        flag_of(label) is not None and flag_of(label) == flag_of(levels[0])
    )
    declared = other.column is not None and other.column.given.ordered
    if len(levels) > 1 or declared or respelt or nearest(label, levels):
        raise SpecError(cause, literal.tree.span, choices(label, levels))
    scope.inputs.warn(cause)
