"""Whether a spec's series can be continued from its last few steps alone."""

from collections.abc import Collection

from bayesc.model import Program
from bayesc.model.functions import ELEMENTWISE
from bayesc.model.spec.signatures import is_total
from bayesc.model.spec.timing import lag_in
from bayesc.syntax import Tree


def is_local(program: Program, time: str, columns: Collection[str], outcomes: Collection[str]) -> bool:
    """Whether each step reads only its own rows, constants, and lags of random series or of `columns`.

    So a few steps, taken by themselves, have the laws that they have in the whole. With `mean(x)`, `level[first]` or a
    computed recurrence they would not. Whatever is not known to be safe counts as unsafe.
    """
    assert program.timing
    variables = [program.variables[name] for name in program.behind(outcomes) if name in program.variables]
    changing = {*columns, *(one.name for one in variables if one.first.groups)}

    def varies(tree: Tree) -> bool:
        return not changing.isdisjoint(program.behind(tree.names()))

    def is_safe(tree: Tree, laws: Collection[Tree]) -> bool:
        if tree.kind == "call" and tree not in laws and tree.value not in ELEMENTWISE and varies(tree):
            return is_total(tree) and bool(lag_in(tree.args[0], [time]))
        if tree.kind == "product" and "@" in tree.value:
            return not varies(tree.args[-1]) and bool(lag_in(tree.args[0], [time]))
        if tree.kind != "index" or not varies(base := tree.args[0]):
            return True
        if base.kind != "name" or len(tree.args) != 2:
            return False
        if lag := lag_in(tree, [time]):
            variable = program.variables.get(base.value)
            return (variable is None or variable.random) and not any(map(varies, lag.offset.args[1:]))
        return (tree.args[1].kind, tree.args[1].value) == ("name", time)

    for variable in variables:
        if variable.observe or (variable.first.groups and variable.first.columns != (time,)):
            return False
        if not variable.random and variable.name in program.timing.starts:
            return False
        is_prior = variable.random and not variable.first.groups and variable.name not in outcomes
        if is_prior and varies(variable.first.body):
            return False
        laws = {part.tree for part in variable.parts()}
        roots = [root for one in variable.statements for root in (one.body, one.condition) if root]
        if not all(is_safe(tree, laws) for root in roots for tree in root.walk()):
            return False
    return not program.levels and time in columns
