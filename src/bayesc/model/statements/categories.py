"""Which category each value of a Categorical outcome stands for."""

from collections.abc import Sequence

from bayesc.data import Reading
from bayesc.data.cells import is_number
from bayesc.data.labels import in_order
from bayesc.errors import DataError, listed
from bayesc.model.graph import Axis
from bayesc.model.inputs import Inputs
from bayesc.model.levels import Levels, declaration, is_ordered, match_by_position, whole_numbers
from bayesc.model.values import Item, Value
from bayesc.syntax import Tree, quoted


def levels_of_outcomes(inputs: Inputs, outcomes: Sequence[tuple[Tree, Item | None]]) -> Levels | None:
    """The levels of some outcomes that share their categories, from their data and from what is declared."""
    found = [levels for name, data in outcomes if (levels := _levels(inputs, name, data))]
    if not found:
        return None
    shared = next(filter(is_ordered, found), found[0])
    if not shared.ordered and len(found) > 1:
        shared = Levels(in_order(list(set().union(*found))), shared.name, False, shared.column)
    if not shared.ordered:
        inputs.settle_levels(shared, Reading(levels=tuple(shared)))
    inputs.shared_levels.update({name.value: shared for name, _ in outcomes})
    return shared


def _levels(inputs: Inputs, name: Tree, data: Item | None) -> Levels | None:
    if data is None:
        for other in inputs.program.aliases(name.value):
            if other in inputs.declared:
                return Levels(inputs.declared[other].levels or (), other, True)
        return None
    cells = inputs.as_cells(data, name)
    if (column := cells.column) is None:
        return None
    column.refuse_doubtful_na()
    labels, given = column.labels().levels, column.given
    if given.levels and not given.ordered:  # those of the whole column, of which these rows are a part
        labels = in_order(list({*labels, *given.levels}))
    return Levels(labels, cells.name or name.value, given.ordered, column)


def labelled(inputs: Inputs, concentration: Value, levels: Levels, tree: Tree) -> Value:
    """A Dirichlet's vector of concentrations, with the levels of its outcomes on its last axis."""
    count = concentration.axes[-1].length
    if not levels.ordered and _are_numbers(levels):
        outcome = next(name for name, shared in inputs.shared_levels.items() if shared is levels)
        if (base := _base(inputs, outcome, levels, count)) is None:
            return concentration  # the outcome refuses this, unless the Dirichlet runs over something else
        levels = _counted(levels, base, count)
    elif len(levels) != count:
        raise _miscounted(levels, count, tree)
    axis = _axis(inputs, levels)
    match_by_position(inputs, concentration, -1, axis, tree)
    return concentration._replace(axes=(*concentration.axes[:-1], axis)) if axis.labels else concentration


def categories_of(
    inputs: Inputs, name: Tree, data: Item | None, vector: Axis, written: Sequence[tuple[Value, Tree]]
) -> Axis:
    """What the `written` probabilities of an outcome run over. It has no labels where the outcome counts from 0."""
    levels = inputs.shared_levels.get(name.value) or _levels(inputs, name, data)
    if not levels:
        return vector
    count = vector.length
    if not levels.ordered and _are_numbers(levels) and (vector.labels is None or is_ordered(vector.labels)):
        base = _base(inputs, name.value, levels, count)
        if base is not None and (source := inputs.program.only_source(name.value)):
            inputs.settle(source, Reading(base=base))
        if base is not None:
            levels = _counted(levels, base, count)
    if vector.labels is None:
        if not levels.ordered and _are_numbers(levels):
            raise _ambiguous(levels, count, name)
        if len(levels) != count:
            raise _miscounted(levels, count, name)
        vector = _axis(inputs, levels)
        for value, tree in written:
            match_by_position(inputs, value, -1, vector, tree)
    inputs.shared_levels[name.value] = levels
    return vector


def _base(inputs: Inputs, outcome: str, levels: Levels, count: int) -> int | None:
    """The code of the first of `count` categories, where the codes that occur allow just one."""
    program = inputs.program
    source = inputs.dataset.get(program.only_source(outcome) or "")
    if source is not None and source.given.base is not None:
        return source.given.base
    names = program.behind_definitions(program.variables[outcome].source or [outcome])
    written = inputs.dataset.keys().isdisjoint(names)
    used = [level for level in levels if level not in inputs.unused_codes.get(outcome, ())]
    base = _base_of_codes(levels, count, written)
    return _base_of_codes(used, count, written) if base is None else base


def _base_of_codes(codes: Sequence[str], count: int, written: bool) -> int | None:
    if not (numbers := whole_numbers(codes)):
        return None
    low, high = min(numbers), max(numbers)
    if 0 <= low <= high < count and (low == 0 or written):
        return 0
    if low >= 1 and high == count and not written:
        return 1
    return low if len(set(numbers)) == count == high - low + 1 else None


def _are_numbers(levels: Levels) -> bool:
    return all(map(is_number, levels))


def _counted(levels: Levels, base: int, count: int) -> Levels:
    spelling = dict(zip(whole_numbers(levels) or (), levels, strict=False)) if base else {}
    labels = [spelling.get(code, str(code)) for code in range(base, base + count)]
    return Levels(labels, levels.name, True, levels.column)


def _axis(inputs: Inputs, levels: Levels) -> Axis:
    """Codes from 0 need no labels, unless a table has a row for each and could be matched to them by position."""
    predictors = [column for name, column in inputs.dataset.items() if name not in inputs.program.uses]
    tables = [
        one for one in predictors if one.shape == (len(levels),) and one.origin.headers and one is not levels.column
    ]
    return Axis(len(levels), levels if tables or levels != list(map(str, range(len(levels)))) else None)


def _place(levels: Levels) -> str:
    return levels.column.place() if levels.column and levels.column.origin.name != "the spec" else levels.name


def _ambiguous(levels: Levels, count: int, name: Tree) -> DataError:
    cause, start = f"{_place(levels)}: its values are {listed(levels)}", f"levels {quoted(levels.name)} = "
    if (numbers := whole_numbers(levels)) and min(numbers) > 0 and max(numbers) < count:
        cause += f", so the {count} categories could be numbered from 0 or from 1"
        fix = f"write {start}seq(0, {count - 1}) or {start}seq(1, {count})"
    else:
        cause += f", which do not number {count} categories from 0 or from 1"
        example = declaration(levels.name, levels) if len(levels) == count else f"{start}[...]"
        fix = f"correct them, or give the value of each category in order: {example}"
    return DataError(cause, name.span, fix)


def _miscounted(levels: Levels, count: int, tree: Tree) -> DataError:
    cause = f"{_place(levels)}: it has {len(levels)} level{'s' * (len(levels) > 1)} ({listed(levels)})"
    fix = "give one value for each level"
    if not levels.ordered:
        fix = f"correct them, or name all {count} in order: levels {quoted(levels.name)} = [...]"
    return DataError(f"{cause}, but there are {count} categories", tree.span, fix)
