"""Which names of a spec go together row by row."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal, NamedTuple

from bayesc.data.meeting import Meeting
from bayesc.model.spec.declared import Variable
from bayesc.model.spec.signatures import grouping_trees, is_call, reduces_rows
from bayesc.syntax import Tree

if TYPE_CHECKING:
    from bayesc.model.spec.program import Program

_APART = ("size", "edges")  # keywords whose columns are no rows of their statement

Kind = Literal["outcome", "groups", "lookup", "whole"]


class Reach(NamedTuple):
    """What some expressions read row by row."""

    names: dict[str, str]  # each with the variable through which it is read, if that has no groups and is random
    indexes: dict[str, None]
    variables: set[str]
    groups: set[tuple[str, ...]]  # the columns of the grouped variables that stand there with no index
    inner: list[tuple[Tree, Kind, tuple[Tree, ...]]]  # the meetings within, each with its expressions


def meetings_of(program: Program) -> list[Meeting]:
    """Each comes after those that settle its rows."""
    found: dict[str, Meeting] = {}
    reached: set[str] = set()

    def add(label: str, kind: Kind, roots: Iterable[Tree], anchors: Iterable[str] = ()) -> None:
        pending: list[tuple[Meeting, Iterable[Tree]]] = [(Meeting(label, kind, (), tuple(anchors)), roots)]
        while pending:
            meeting, trees = pending.pop()
            reach = reach_of(program, trees, meeting.label)
            reached.update(reach.variables)
            indexes = [*reach.indexes, *(meeting.anchors if meeting.kind == "groups" else ())]
            latent = tuple((name, variable) for name, variable in reach.names.items() if variable)
            key = meeting.label if meeting.kind != "lookup" else f"{meeting.label} in {meeting.inside}"
            if key in found:
                continue
            over = min(reach.groups) if meeting.kind == "whole" and len(reach.groups) == 1 and not indexes else ()
            groups = meeting.anchors if meeting.kind == "groups" else over
            indexing = () if meeting.label in program.own_levels_only else program.indexes.get(groups, ())
            others = tuple(name for names in indexing for name in names)
            found[key] = meeting._replace(
                names=tuple(reach.names), indexes=(*indexes, *over), latent=latent, others=others, over=over
            )
            for tree, inner_kind, parts in reach.inner:
                by = tuple(arg.value for arg in tree.args[1:]) if inner_kind == "lookup" else ()
                plain = tree.args[0].value in program.free and program.group_columns.issuperset(by) if by else False
                pending.append(
                    (Meeting(label_of_tree(tree), inner_kind, (), by, inside=meeting.label, plain=plain), parts)
                )

    observable = [one for one in program.order if one.observe or one.name in program.wanted]
    for variable in observable:
        source = variable.observe.body if variable.observe else variable.first.target
        anchors = reach_of(program, [source], variable.name).names
        add(variable.name, "outcome", [source, *_trees(variable)], anchors)
    for variable in reversed(program.order):
        if variable.name not in found and variable.first.groups:
            add(variable.name, "groups", _trees(variable), variable.first.columns)
        elif variable.name not in found and variable.name not in reached:
            add(variable.name, "whole", _trees(variable))
    return list(found.values())


def _trees(variable: Variable) -> list[Tree]:
    return [tree for one in variable.statements for tree in one.roots]


def reach_of(program: Program, roots: Iterable[Tree], owner: str = "") -> Reach:
    reach, wanted = Reach({}, {}, set(), set(), []), program.wanted
    stack = [(tree, "") for tree in reversed(list(roots))]
    while stack:
        tree, through = stack.pop()
        rest: Iterable[Tree] = tree.args
        if tree.kind == "name":
            name, variable = tree.value, program.variables.get(tree.value)
            computed = variable and variable.observe and variable.observe.body.value != name and name != owner
            if variable is None or (name in wanted and not computed) or name == owner:
                reach.names[name] = reach.names.get(name) or through
            elif name not in reach.variables and (variable.observe or not variable.first.groups):
                reach.variables.add(name)
                reach.groups.update(_category_columns(program, name))
                rest = [variable.observe.body] if variable.observe else _trees(variable)
                through = through or (name if variable.random else "")
            elif name in wanted:
                reach.names[name] = through
            elif variable.first.groups:
                reach.groups.add(variable.first.columns)
        elif _follows_steps(program, tree):  # its columns are read on the rows that name the steps
            pass
        elif is_call(tree, "predicted"):  # the new rows are one table
            rest = ()
        elif inner := inner_meeting(program, tree):
            reach.inner.append((tree, *inner))
            rest = [arg for arg in tree.args if arg not in inner[1]]
            if tree.kind == "call" and reach.names:  # these rows look their group's value up
                rest = grouping_trees(tree)
        elif tree.kind == "index" and tree.args[0].kind == "name" and tree.args[0].value not in wanted:
            rest = tree.args[1:]  # a grouped variable, which the index puts on these rows
        if tree.kind == "index":
            reach.indexes.update({arg.value: None for arg in tree.args[1:] if arg.kind == "name"})
        stack += [(arg, through) for arg in reversed(list(rest))]
    return reach


def _follows_steps(program: Program, tree: Tree) -> bool:
    """Whether it is a lag of a column, or a reduction of a vector of lags."""
    if not program.timing or not (tree.kind == "index" or reduces_rows(tree)):
        return False
    lags = [lag for own in program.timing.lags.values() for lag in own]
    if tree.kind != "index":
        return not {lag.tree for lag in lags}.isdisjoint(tree.walk())
    variable = program.variables.get(tree.args[0].name)
    return any(lag.tree is tree for lag in lags) and not (variable and variable.first.groups)


def _category_columns(program: Program, name: str) -> list[tuple[str, ...]]:
    """The probabilities of a Categorical outcome run over the levels of its column, as a grouped variable does."""
    outcomes = [one for one in program.categories.get(name, ()) if one.has_family("Categorical")]
    sources = [program.aliases(one.name)[-1] for one in outcomes]
    return [(source,) for source in sources[:1] if not program.is_computed(source)]


def inner_meeting(program: Program, tree: Tree) -> tuple[Kind, tuple[Tree, ...]] | None:
    """The meeting that a tree begins, if it does, and those of its arguments that are in it."""
    if reduces_rows(tree) or (tree.kind == "keyword" and tree.value in _APART):
        return "whole", tree.args
    if tree.kind != "index":
        return None
    base, *indexes = tree.args
    if len(indexes) == 1 and program.is_mask(indexes[0]):
        return "whole", tree.args
    variable = program.variables.get(base.name)
    if base.kind == "index" or (variable and variable.first.groups):
        return None
    by_columns = all(index.kind == "name" and index.value not in program.variables for index in indexes)
    return "lookup" if by_columns and not (variable and variable.random) else "whole", (base,)


def label_of_tree(tree: Tree) -> str:
    """Its text; and, within a function of the spec's own, that of the arguments which were put into it."""
    start, end = tree.span.start, tree.span.end
    put = [one for one in tree.walk() if not (one.args or start <= one.span.start < end)]
    return " ".join(" of ".join(one.span.excerpt for one in (tree, *put)).split())
