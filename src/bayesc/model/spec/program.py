"""All that a spec means without data: what each name is, what it depends on, and which names data may give."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property, partial
from typing import Literal

from bayesc.data import Reading, Want
from bayesc.data.labels import WHOLE_LIMIT
from bayesc.data.meeting import Meeting
from bayesc.data.reading import UNSETTLED
from bayesc.errors import Span, SpecError, nearest
from bayesc.model.spec.calls import check_calls
from bayesc.model.spec.declared import Variable
from bayesc.model.spec.distributions import read_distribution
from bayesc.model.spec.ordering import check_levels, written_levels
from bayesc.model.spec.signatures import SIGNATURES, grouping_trees
from bayesc.model.spec.timing import EDGES, Timing, lags_of, reached, start_name, with_starts_apart
from bayesc.model.spec.widths import widths
from bayesc.model.unions import indexing_columns, with_own_levels_only
from bayesc.syntax import Spec, Statement, Tree, quoted, written_out


class Program:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.variables: dict[str, Variable] = {}
        self.mentions: dict[str, Span] = {}  # where each name is first used
        self.uses: dict[str, str] = {}  # for a name used as more than a predictor: group, outcome, weight...
        self.levels: dict[str, Statement] = {}  # the `levels` statement of each name that has one
        self._labelled: set[str] = set()
        self._columns: dict[str, tuple[str, ...]] = {}
        statements, started = with_starts_apart(spec.statements)
        for statement in sorted(statements, key=lambda statement: statement.kind == "observe"):
            self._declare(statement)
        if not any(variable.random for variable in self.variables.values()):
            raise SpecError(f"{spec.source} has no random variable", fix="declare one, as in theta ~ Beta(2, 2)")
        self.timing = self._timing(started)
        self.order = self._sorted(self.variables, self._needs_before)
        self._check_uses()
        random = [variable for variable in self.order if variable.random]
        self.parents = self.behind(name for variable in random for name in variable.needs)
        self.leaves = [variable.name for variable in random if self._is_leaf(variable.name, random)]
        # What must be known before any law is built, in the order in which it can be.
        self.data_order = self._sorted([name for v in random for name in (*v.reads, v.name)], self._data_needs)
        for statement in self.levels.values():
            check_levels(self, statement)
        self.free = [name for name in self.mentions if name not in self.variables]
        self.group_columns = {column for variable in self.order for column in variable.first.columns}
        self.categories, self.ranks = widths(self.variables, random)
        self.indexes = indexing_columns(self)
        self.own_levels_only = with_own_levels_only(self)
        self.coordinates = self._coordinates(random)
        self.wants = self._wants(random)

    def _timing(self, started: dict[str, str]) -> Timing | None:
        lagging = any(lags_of(statement) for statement in self.spec.statements if statement.groups)
        if not (started or lagging):
            return None
        timing = Timing(self.variables, started)
        self._sorted(self.variables, lambda variable: timing.present[variable.name])  # refuses a cycle within a step
        for edge in EDGES:
            if not any(edge in (*v.needs, *v.reads, *v.source) for v in self.variables.values()):
                self.mentions.pop(edge, None)
        return timing

    def _needs_before(self, variable: Variable) -> Iterable[str]:
        return self.timing.needs_before(variable) if self.timing else variable.needs

    def _data_needs(self, variable: Variable) -> Iterable[str]:
        """In its own `observe`, a variable's name means the data of that name."""
        if variable.random:
            return [name for name in variable.source if name != variable.name]
        return self._needs_before(variable)

    def _is_leaf(self, name: str, random: list[Variable]) -> bool:
        if not self.timing or name not in self.timing.loops:
            return name not in self.parents
        loop = self.timing.loops[name]
        later = self.behind(other for v in random if v.name not in loop for other in v.needs)
        return name not in later and name not in self._parents_within_a_step and not name.endswith("[first]")

    @cached_property
    def _parents_within_a_step(self) -> Collection[str]:
        """A dependence through a lag does not stop a column from observing its variable."""
        if not self.timing:
            return self.parents
        present = self.timing.present
        return reached((name for v in self.order if v.random for name in present[v.name]), lambda n: present.get(n, ()))

    def behind(self, names: Iterable[str], enter: Callable[[Variable], bool] | None = None) -> dict[str, None]:
        """These names and all that they need, looking behind only the variables that pass `enter`."""
        found = dict.fromkeys(names)
        pending = list(found)
        while pending:
            variable = self.variables.get(pending.pop())
            if variable and (enter is None or enter(variable)):
                pending += [name for name in variable.needs if name not in found]
                found.update(variable.needs)
        return found

    def columns_of(self, name: str) -> tuple[str, ...]:
        """The names that the statements of an observed variable could take from data, leaving out those of priors."""
        if name not in self._columns:
            variable = self.variables[name]
            found = self.behind([name, *variable.source, *variable.reads, *variable.needs], lambda v: not v.random)
            self._columns[name] = tuple(found)
        return self._columns[name]

    def aliases(self, name: str) -> list[str]:
        """The name, and those that it merely stands for, as in `observe y = rating`."""
        found = [name]
        while variable := self.variables.get(found[-1]):
            statement = variable.observe if variable.random else None if variable.first.groups else variable.first
            if statement is None or statement.body.kind != "name" or statement.body.value in found:
                break
            found.append(statement.body.value)
        return found

    def is_computed(self, name: str) -> bool:
        """Whether its values are not simply the data of its own name."""
        variable = self.variables.get(name)
        if variable is None or not variable.random:
            return variable is not None
        return bool(variable.observe and (variable.observe.body.kind, variable.observe.body.value) != ("name", name))

    def only_source(self, outcome: str) -> str | None:
        """The column that keeps the coding of a Categorical outcome: one that no other such outcome is made from."""
        if self.aliases(outcome)[1:] or not self.is_computed(outcome):
            return self.aliases(outcome)[-1]
        own, others = self._sources(outcome), [v for v in self.order if v.has_family("Categorical")]
        shared = {name for other in others if other.name != outcome for name in self._sources(other.name)}
        return next((name for name in own if name not in shared), None)

    def _sources(self, name: str) -> list[str]:
        variable = self.variables[name]
        found = self.behind(variable.source or [name], lambda other: not other.random)
        return [one for one in found if one not in self.variables or self.variables[one].random]

    def has_random_parent(self, name: str) -> bool:
        return not self.downstream.isdisjoint(self.variables[name].needs)

    @cached_property
    def constants(self) -> list[str]:
        """The defined names that depend on nothing random."""
        return [name for name in self.variables if name not in self.downstream]

    @cached_property
    def downstream(self) -> set[str]:
        """The random variables, and the names derived from them."""
        found: set[str] = set()
        for variable in self.order:
            if variable.random or not found.isdisjoint(self._needs_before(variable)):
                found.update(self.timing.loops.get(variable.name, ()) if self.timing else ())
                found.add(variable.name)
        return found

    def replacing(self, laws: Mapping[str, Statement]) -> "Program":
        """The same spec with other distributions for some of its random variables."""
        random = [name for name, variable in self.variables.items() if variable.random]
        for name, statement in laws.items():
            if statement.kind != "random":
                raise SpecError("this is no prior", statement.span, f"write {quoted(name)} ~ Distribution(...)")
            if (start_name(name) if self._is_start(statement) else name) not in random:
                raise SpecError(f"the spec has no random variable {name}", statement.name_span, choices(name, random))
        replaced = {
            name: law._replace(
                groups=law.groups or self.variables[name].first.groups, body=written_out(law.body, self.spec)
            )
            for name, law in laws.items()
        }
        statements = [
            law
            if (law := replaced.get(s.name)) and s.kind == "random" and self._is_start(s) == self._is_start(law)
            else s
            for s in self.spec.statements
        ]
        return Program(self.spec._replace(statements=tuple(statements)))

    def _is_start(self, statement: Statement) -> bool:
        return "first" in statement.columns and start_name(statement.name) in self.variables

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
                    self._labelled.update(tree.value for tree in argument.tree.walk() if tree.kind == "name")
                if part.name == "Censored":
                    self._mention(argument.tree, variable, variable.reads, "censoring")
                else:
                    self._mention(argument.tree, variable, variable.needs)
        if distribution.name == "Density":  # in which its name stands for its value
            bounds = [argument.tree for argument in distribution.arguments if argument.keyword != "log"]
            if not any(tree.value == variable.name for bound in bounds for tree in bound.walk() if tree.kind == "name"):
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
        self._labelled.update(name.value for name in (statement.body,) if name.kind == "name")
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

    def _sorted(self, names: Iterable[str], needs: Callable[[Variable], Iterable[str]]) -> list[Variable]:
        """The variables among `names` and behind them, each after those that it needs; else in the order given."""
        done: dict[str, Variable] = {}
        path = {"": iter(names)}
        last = ""
        while path:
            name = next(path[last], None)
            if name is None:
                del path[last]
                if last:
                    done[last] = self.variables[last]
                    last = next(reversed(path))
            elif name in path:
                raise _cycle([self.variables[member] for member in list(path)[list(path).index(name) :]])
            elif name in self.variables and name not in done:
                path[name], last = iter(needs(self.variables[name])), name
        return list(done.values())

    def _check_uses(self) -> None:
        for variable in self.order:
            for name in variable.needs:
                variable.query = variable.query or (self.variables[name].query if name in self.variables else None)
        for variable in self.order:
            others = [self.variables[name] for name in (*variable.reads, *variable.source) if name in self.variables]
            query = next(filter(None, [other.query for other in (variable, *others)]), None)
            if variable.random and query:
                raise SpecError(
                    f"{variable.name} depends on the query {query.text}, which is known only after the fit",
                    variable.first.span,
                    "use the random quantity itself, without P, E or Q",
                )
            if len(set(columns := variable.first.columns)) < len(columns):
                raise SpecError(f"{variable.name} is grouped by one column twice", variable.first.span, "name it once")

    def _wants(self, random: list[Variable]) -> list[Want]:
        categorical = [name for v in random if v.has_family("Categorical") for name in v.source or [v.name]]
        labelled = self.labelled = self.behind(
            [*self._labelled, *self.levels, *categorical],
            lambda v: not v.random and v.first.body.kind in ("name", "index"),
        )
        wants = [
            Want(
                name,
                "data",
                name in labelled and name not in self.coordinates,
                self.mentions[name],
                self.written_reading(name),
            )
            for name in self.free
        ]
        for variable in random:
            name = variable.name
            if (not variable.observe or name in variable.source) and not name.endswith("[first]"):
                is_parent = name in self._parents_within_a_step and not variable.observe
                kind: Literal["leaf", "parent"] = "parent" if is_parent else "leaf"
                wants.append(Want(name, kind, name in labelled, variable.first.name_span, self.written_reading(name)))
        of_spec = partial(meetings, self)
        return [want._replace(meetings=of_spec) for want in wants]

    def _coordinates(self, random: list[Variable]) -> set[str]:
        """The columns that hold the points of a process. They are read as numbers, so that 2.50 is 2.5."""
        found: set[str] = set()
        for statement in (variable.first for variable in random if variable.has_family("GaussianProcess")):
            by = statement.body.keywords.get("by")
            groups = {tree.value for tree in by.walk() if tree.kind == "name"} if by else set()
            own = tuple(self.aliases(column)[-1] for column in statement.columns)
            for names in (own, *self.indexes.get(own, ())):
                found.update(
                    name for name, column in zip(names, statement.columns, strict=True) if column not in groups
                )
        return found - self.levels.keys()

    def written_reading(self, column: str) -> Reading:
        """What a `levels` statement says of a column, if that is known before any data."""
        for name, statement in self.levels.items():
            if self.aliases(name)[-1] == column and not self.is_computed(column):
                return written_levels(statement) or UNSETTLED
        return UNSETTLED


def check(spec: Spec) -> Program:
    return Program(spec)


def meetings(program: Program) -> list[Meeting]:
    """With one table, nothing asks for these, so they cost no import."""
    from bayesc.model.spec.meetings import meetings_of

    return meetings_of(program)


def choices(name: str, known: Iterable[str]) -> str:
    """The fix for a name or a label that is not among those known."""
    known = list(known)
    close = nearest(name, known[:2000])
    listed = ", ".join(other[:60] for other in known[:12]) + (f" and {len(known) - 12} more" if known[12:] else "")
    return f"did you mean {close}?" if close else f"choose from {listed}" if known else "there is none to choose"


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


def _cycle(members: list[Variable]) -> SpecError:
    names = [member.name for member in members]
    chain = " -> ".join([*names[:20], *["..."] * (len(names) > 20), names[0]])
    fix = "break one link"
    if len(members) == 1 and members[0].random:
        fix += "; to use its own data, as in Multinomial(sum(v), p), name them v and write observe y = v"
    elif sum(member.random for member in members) > 1:
        fix += "; for a prior that uses an outcome's column y, rename the outcome: z ~ ... with observe z = y"
    return SpecError(f"{names[0]} depends on itself, in a cycle: {chain}", members[0].first.span, fix)
