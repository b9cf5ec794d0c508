"""The other columns that index a grouped variable, as `home` and `away` do in `skill[home] - skill[away]`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from bayesc.model.spec.declared import Variable
from bayesc.model.spec.signatures import REDUCTIONS, is_call
from bayesc.reach import reached
from bayesc.syntax import Statement, Tree

if TYPE_CHECKING:
    from bayesc.model.spec.program import Program

Names = tuple[str, ...]


def indexing_columns(program: Program) -> dict[Names, list[Names]]:
    """For the columns that some variable is declared over, the other columns that stand in their place as an index."""
    found: dict[Names, list[Names]] = {}
    for statement in program.spec.statements if program.group_columns else ():
        for _, own, names in _indexed_by_others(program, statement):
            if names not in found.setdefault(own, []):
                found[own].append(names)
    return found


def with_own_levels_only(program: Program) -> set[str]:
    """The grouped variables that no other column indexes, though one indexes another variable over their columns.

    Those that meet such a variable level by level have to share its levels, and are not among them.
    """
    candidates = {one.name for one in program.order if _aliased(program, one.first.columns) in program.indexes}
    indexed: set[str] = set()
    together: list[set[str]] = []
    for statement in program.spec.statements if candidates else ():
        trees = list(statement.body.walk())
        picked = [tree.args[0] for tree in trees if tree.kind == "index" and not statement.groups]
        bare = [tree.value for tree in trees if tree.kind == "name" and not any(tree is one for one in picked)]
        names = {statement.name, *program.behind(bare, lambda one: not one.first.groups)}
        together.append(names & candidates)
        indexed.update(variable.name for variable, _, _ in _indexed_by_others(program, statement))
    while more := {name for names in together if names & indexed for name in names} - indexed:
        indexed |= more
    return candidates - indexed


def _indexed_by_others(program: Program, statement: Statement) -> Iterator[tuple[Variable, Names, Names]]:
    """Each grouped variable that is indexed by other columns, with its own columns and those. Edges index a map."""
    root = statement.body
    if statement.kind == "random" and root.value == "ICAR" and len(statement.columns) == 1:
        own = _aliased(program, statement.columns)
        for name in _aliased(program, [one.value for one in root.keywords["edges"].args if one.kind == "name"]):
            if (name,) != own:
                yield program.variables[statement.name], own, (name,)
    for tree in (tree for tree in root.walk() if tree.kind == "index"):
        base, *indexes = tree.args
        for variable in _grouped_in(program, base) if indexes[0].kind == "name" else ():
            own = _aliased(program, variable.first.columns)
            names = _aliased(program, [one.value for one in indexes[: len(own)] if one.kind == "name"])
            if len(names) == len(own) and names != own:
                yield variable, own, names


def _aliased(program: Program, names: Sequence[str]) -> Names:
    return tuple(program.aliases(name)[-1] for name in names)


def _grouped_in(program: Program, root: Tree) -> list[Variable]:
    """The variables whose levels the first axis of an expression can run over."""

    def within(tree: Tree) -> list[Variable]:
        return [program.variables[name] for name in tree.names(_keeps_axes) if name in program.variables]

    found = reached(within(root), lambda one: () if one.random or one.first.groups else within(one.first.body))
    return [variable for variable in found if variable.first.groups]


def _keeps_axes(tree: Tree) -> bool:
    reduces = is_call(tree, *REDUCTIONS) or (tree.kind == "product" and "@" in tree.value)
    return not reduces and tree.kind != "index"
