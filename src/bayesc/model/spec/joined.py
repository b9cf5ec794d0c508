"""What the other stages ask about joined tables. With one table, none of it costs an import."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from bayesc.data import Column
from bayesc.data.meeting import has_aliases, row_aliases, unaliased
from bayesc.model.spec.program import Program, meetings
from bayesc.syntax import Statement, Tree


def rows_apart(program: Program, given: Collection[str]) -> list[str]:
    """The columns that an outcome reads on other rows than those that the spec's own names stand for."""
    return row_aliases(meetings(program), given) if has_aliases(given) else []


def as_joined(program: Program, given: Collection[str]) -> Program:
    """The spec in which each statement reads its columns on its own rows."""
    if not has_aliases(given):
        return program
    from bayesc.model.spec.renaming import reading_aliases

    return Program(program.spec._replace(statements=reading_aliases(program, given)))


def new_rows_as_joined(program: Program, given: Collection[str], rows: Mapping[str, Column]) -> Mapping[str, Column]:
    """New rows are one table for all the outcomes, and reductions keep their fitted values."""
    if not (has_aliases(given) or has_aliases(rows)):
        return rows
    apart = {name: rows.get(name) or rows.get(unaliased(name)) for name in rows_apart(program, given)}
    own = {name: column for name, column in rows.items() if name == unaliased(name)}
    return own | {name: column for name, column in apart.items() if column}


def query_as_joined(
    program: Program, dataset: Mapping[str, Column], lookups: Sequence[Any], tree: Tree
) -> tuple[Tree, dict[str, Column], list[Statement]]:
    """A later query reads what the spec would. That may take further columns, and definitions that read those."""
    if not (lookups or has_aliases(dataset) or any(column.looked_up for column in dataset.values())):
        return tree, {}, []
    from bayesc.model.spec.renaming import query_reading_aliases

    return query_reading_aliases(program, dataset, lookups, tree)
