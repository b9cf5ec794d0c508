"""The spec as it reads the columns that a join has put on the rows of each meeting."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from bayesc.data import Column
from bayesc.data.joins.held import Lookup, at_levels
from bayesc.data.meeting import alias, unaliased
from bayesc.data.wants import loosely
from bayesc.errors import SpecError
from bayesc.model.spec.meetings import inner_meeting, label_of_tree, meetings_of, reach_of
from bayesc.model.spec.program import Program
from bayesc.model.spec.signatures import is_call
from bayesc.syntax import Statement, Tree, name_at


class JoinedQuery(NamedTuple):
    tree: Tree
    columns: dict[str, Column]  # the aliases that it needs beyond those of the spec
    definitions: list[Statement]  # of the names that it reads on other rows


def reading_aliases(program: Program, given: Collection[str]) -> tuple[Statement, ...]:
    """The statements of a spec, each reading the aliases that are `given` for its meetings."""
    try:
        return _Renaming(program, given).statements()
    except RecursionError:
        raise SpecError("this spec is nested too deeply to join its tables", fix="put the data in one table") from None


def query_reading_aliases(
    program: Program, dataset: Mapping[str, Column], lookups: Sequence[Lookup], root: Tree
) -> JoinedQuery:
    columns, over = dict[str, Column](), dict[str, str]()
    for tree in root.walk():
        if found := on_own_table(program, dataset, lookups, tree):
            columns |= {name: column for name, column in found[0].items() if name not in dataset}
            over |= {label_of_tree(tree): found[1]} if found[1] else {}
    renaming = _Renaming(program, {*dataset, *columns})
    renaming.over |= over
    root = renaming.renamed(root, "")
    aliased = {unaliased(name) for name in dataset if name != unaliased(name)}
    replaced = {name for lookup in lookups if lookup.replaced for name in lookup.columns}
    for tree in root.walk():
        kind, own = inner_meeting(program, tree) or (None, ())
        names = [name for name in reach_of(program, own).names if name in dataset]
        names = [name for name in names if name == unaliased(name)]
        looked_up = [name in replaced or dataset[name].looked_up for name in names]
        if (kind == "whole" and names and all(looked_up)) or (kind == "lookup" and aliased.intersection(names)):
            cause = f"{tree.text} needs the table of {names[0]}, and the fit has kept only what the spec read of it"
            raise SpecError(cause, tree.span, "give this quantity a name in the spec")
    return JoinedQuery(root, columns, list(renaming.copies.values()))


def on_own_table(
    program: Program, dataset: Mapping[str, Column], lookups: Sequence[Lookup], tree: Tree
) -> tuple[dict[str, Column], str | None] | None:
    """The aliases for a reduction over a table that was looked up, and among them its group, if it has one."""
    kind, own = inner_meeting(program, tree) or (None, ())
    reach = reach_of(program, own)
    names, label = [name for name in reach.names if name not in dataset or dataset[name].shape], label_of_tree(tree)
    for lookup in lookups if kind == "whole" else ():
        keys = [name for name, _ in lookup.key]
        if lookup.replaced or not lookup.columns.keys() >= set(names) or set(keys).issuperset(map(loosely, names)):
            continue
        over = min(reach.groups) if len(reach.groups) == 1 and not reach.indexes else ()
        if not over:
            return {alias(name, label): lookup.columns[name] for name in names}, None
        if [loosely(unaliased(name)) for name in over] == keys and over[0] in dataset:
            indexes = [*over, *(name for (name,) in program.indexes.get(over, ()) if name in dataset)]
            levels = list(dict.fromkeys(level for name in indexes for level in dataset[name].labels().levels))
            found = at_levels(lookup, dataset[over[0]], levels, names)
            aliases = [alias(name, label) for name in (over[0], *names)]
            return dict(zip(aliases, found, strict=True)), aliases[0]
    return None


class _Renaming:
    def __init__(self, program: Program, given: Collection[str]) -> None:
        self.program, self.given = program, given
        groups = {one.label: alias(one.over[0], one.label) for one in meetings_of(program) if one.over}
        self.over = {label: group for label, group in groups.items() if group in given}
        self.copies: dict[str, Statement] = {}  # of definitions, for the meetings that read them on other rows

    def statements(self) -> tuple[Statement, ...]:
        statements = [self._statement(statement, statement.name) for statement in self.program.spec.statements]
        statements += self.copies.values()
        statements += [
            self.program.levels[unaliased(name)]._replace(name=name)
            for name in sorted(_names_in(statements))
            if name in self.given and name != unaliased(name) and unaliased(name) in self.program.levels
        ]
        copied = {
            name for name in self.program.variables if any(one.startswith(alias(name, "")) for one in self.copies)
        }
        while unread := copied - _names_in(statements):
            statements = [statement for statement in statements if statement.name not in unread]
            copied -= unread
        return tuple(statements)

    def _statement(self, statement: Statement, label: str) -> Statement:
        if statement.kind not in ("random", "define", "observe"):
            return statement
        return statement._replace(
            groups=tuple(self.renamed(group, label) for group in statement.groups),
            body=self.renamed(statement.body, label),
            condition=statement.condition and self.renamed(statement.condition, label),
        )

    def renamed(self, tree: Tree, label: str) -> Tree:
        if tree.kind == "name":
            return self._named(tree, label)
        if is_call(tree, "predicted") or ((tree.kind, tree.value) == ("keyword", "by") and label in self.over):
            return tree
        kind, own = inner_meeting(self.program, tree) or (None, ())
        owner = self.program.variables.get(label)
        by_group = kind == "lookup" and owner and owner.first.columns == tuple(arg.value for arg in tree.args[1:])
        if by_group and own[0].kind == "name" and all(alias(arg.value, label) in self.given for arg in tree.args):
            return self.renamed(own[0], label)
        if kind == "lookup" and self._reads_alias(own[0], label_of_tree(tree)):
            return self.renamed(own[0], label_of_tree(tree))
        args = tuple(self.renamed(arg, label_of_tree(tree) if arg in own else label) for arg in tree.args)
        return tree if args == tree.args else Tree(tree.kind, tree.value, args, tree.span)

    def _named(self, tree: Tree, label: str) -> Tree:
        other, variable = alias(tree.value, label), self.program.variables.get(tree.value)
        if other in self.given and (group := self.over.get(label)):
            by_level, body = alias(other, group), name_at(other, tree.span)
            self.copies[by_level] = Statement(
                "define", by_level, (name_at(group, tree.span),), body, None, tree.span, tree.span
            )
            return name_at(by_level, tree.span)
        if other in self.given:
            return name_at(other, tree.span)
        if not variable or variable.random or variable.first.groups or not self._reads_alias(tree, label):
            return tree
        if other not in self.copies:
            self.copies[other] = self._statement(variable.first, label)._replace(name=other)
        return name_at(other, tree.span)

    def _reads_alias(self, tree: Tree, label: str) -> bool:
        return any(alias(name, label) in self.given for name in reach_of(self.program, [tree]).names)


def _names_in(statements: Iterable[Statement]) -> set[str]:
    return {name for statement in statements for root in statement.roots for name in root.names()}
