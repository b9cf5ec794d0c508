"""One pass over the statements: which variables they declare, and which names each one mentions."""

from bayesc.data.labels import WHOLE_LIMIT
from bayesc.errors import Span, SpecError, nearest
from bayesc.model.spec.calls import check_calls, check_functions
from bayesc.model.spec.declared import Variable
from bayesc.model.spec.distributions import read_distribution
from bayesc.model.spec.signatures import SIGNATURES, grouping_trees
from bayesc.model.spec.timing import with_starts_apart
from bayesc.syntax import Spec, Statement, Tree, quoted


class Declarations:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.variables: dict[str, Variable] = {}
        self.mentions: dict[str, Span] = {}  # where each name is first used
        self.uses: dict[str, str] = {}  # for a name used as more than a predictor: group, outcome, weight...
        self.levels: dict[str, Statement] = {}  # the `levels` statement of each name that has one
        self._labelled: set[str] = set()
        statements, self._started = with_starts_apart(spec.statements)
        for statement in sorted(statements, key=lambda statement: statement.kind == "observe"):
            self._declare(statement)
        check_functions(spec)
        if not any(variable.random for variable in self.variables.values()):
            raise SpecError(f"{spec.source} has no random variable", fix="declare one, as in theta ~ Beta(2, 2)")

    def _declare(self, statement: Statement) -> None:
        variable = self.variables.get(statement.name)
        if statement.kind == "observe":
            self._observe(statement, variable)
            return
        if statement.kind == "levels":
            self._declare_levels(statement)
            return
        if variable is None:
            variable = self.variables[statement.name] = Variable(statement)
        elif not (statement.condition and variable.first.condition):
            raise _defined_twice(variable.first, statement)
        for group in statement.groups:
            self._mention(group, variable, variable.needs, "group")
            self._labelled.add(group.value)
        if statement.kind == "define":
            self._mention(statement.body, variable, variable.needs)
            return
        distribution = read_distribution(statement.body)
        variable.laws.append((statement, distribution))
        for part in distribution.nested():
            for argument in part.arguments:
                if argument.keyword == "edges":
                    self._labelled.update(argument.tree.names())
                if part.name == "Censored":
                    self._mention(argument.tree, variable, variable.reads, "censoring")
                else:
                    self._mention(argument.tree, variable, variable.needs)
        if distribution.name == "Density":  # in which its name stands for its value
            bounds = [argument.tree for argument in distribution.arguments if argument.keyword != "log"]
            if not any(variable.name in bound.names() for bound in bounds):
                variable.needs.pop(variable.name, None)
        for key, option in distribution.options.items():
            self._mention(option, variable, variable.reads, key)
        if statement.condition:
            self._mention(statement.condition, variable, variable.reads, "condition")

    def _declare_levels(self, statement: Statement) -> None:
        if first := self.levels.get(statement.name):
            cause = f"the levels of {statement.name} are declared twice: here and on line {first.span.line}"
            raise SpecError(cause, statement.name_span, "list them all in one statement")
        self.levels[statement.name] = statement
        if statement.body.name:
            self._labelled.add(statement.body.name)
        for tree in statement.body.walk():
            if tree.kind == "name":
                self.mentions.setdefault(tree.value, tree.span)

    def _observe(self, statement: Statement, variable: Variable | None) -> None:
        name, span = statement.name, statement.name_span
        if variable is None or not variable.random:
            random = [name for name, variable in self.variables.items() if variable.random]
            close = None if variable else nearest(name, random)
            fix = f"did you mean {close}?" if close else f"give it a distribution: {quoted(name)} ~ ..."
            raise SpecError(f"{name} is observed, but it is not a random variable", span, fix)
        if variable.observe:
            cause = f"{name} is observed twice: here and on line {variable.observe.span.line}"
            raise SpecError(cause, span, "give all of its data in one list")
        variable.observe = statement
        self._mention(statement.body, variable, variable.source, "outcome")

    def _mention(self, root: Tree, variable: Variable, names: dict[str, None], use: str | None = None) -> None:
        if root.kind == "number":
            return
        for tree in check_calls(root, observing=use == "outcome"):
            if tree.kind == "call":
                variable.query = tree
                continue
            names[tree.value] = None
            self.mentions.setdefault(tree.value, tree.span)
            if use and (use in ("outcome", "group") or tree.value not in self.uses):
                self.uses[tree.value] = use
        for tree in root.walk():
            if tree.kind == "call" and tree.value in SIGNATURES:
                for column in (one.value for one in grouping_trees(tree) if one.kind == "name"):
                    self._labelled.add(column)
                    self.uses.setdefault(column, "group")
            elif tree.kind in ("index", "comparison"):
                operands = tree.args[tree.kind == "index" :]
                # A double cannot tell long integers apart, so those are compared by their text.
                numeric = any(operand.kind == "number" and abs(operand.value) < WHOLE_LIMIT for operand in operands)
                if not numeric or tree.kind == "index":
                    self._labelled.update(operand.value for operand in operands if operand.kind == "name")


def _defined_twice(first: Statement, second: Statement) -> SpecError:
    name = first.name
    if first.kind != second.kind:
        constant = first if first.kind == "define" else second
        return SpecError(
            f"{name} is a random variable, so it cannot also be defined with =",
            constant.span,
            f"to give its data, write observe {quoted(name)} = {constant.body.text}",
        )
    cause = f"{name} is defined twice: here and on line {first.span.line}"
    fix = "remove one, or rename it" + "; to split an outcome's rows, give each an `if`" * (first.kind == "random")
    return SpecError(cause, second.name_span, fix)
