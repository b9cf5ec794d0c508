"""All that a spec means without data: what each name is, what it depends on, and which names data may give."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property, partial
from typing import Literal

from bayesc.data import Reading, Want
from bayesc.data.meeting import Meeting
from bayesc.data.reading import UNSETTLED
from bayesc.data.wants import names_wanted
from bayesc.errors import SpecError, listed, meant
from bayesc.model.spec.cycles import in_order
from bayesc.model.spec.declarations import Declarations
from bayesc.model.spec.declared import Variable
from bayesc.model.spec.distributions import Distribution
from bayesc.model.spec.indexes import indexing_columns, with_own_levels_only
from bayesc.model.spec.ordering import check_levels, written_levels
from bayesc.model.spec.timing import EDGES, Timing, lags_of, start_name
from bayesc.model.spec.widths import widths
from bayesc.reach import reached
from bayesc.syntax import Spec, Statement, Tree, quoted, written_out


class Program(Declarations):
    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self._columns: dict[str, tuple[str, ...]] = {}
        self.timing = self._timing(self._started)
        self.order = in_order(self.variables, self.variables, self._needs_before)
        self._check_uses()
        random = [variable for variable in self.order if variable.random]
        self.parents = self.needed_by(variable.name for variable in random)
        self.leaves = [variable.name for variable in random if self._is_leaf(variable.name, random)]
        # What must be known before any law is built, in the order in which it can be.
        self.data_order = in_order(
            self.variables, [name for v in random for name in (*v.reads, v.name)], self._data_needs
        )
        for statement in self.levels.values():
            check_levels(self, statement)
        self.free = [name for name in self.mentions if name not in self.variables]
        self.group_columns = {column for variable in self.order for column in variable.first.columns}
        self.categories, self.ranks = widths(self.variables, random)
        self.indexes = indexing_columns(self)
        self.own_levels_only = with_own_levels_only(self)
        self.coordinates = self._coordinates(random)
        self.wants = self._wants(random)
        self.as_labels = {want.name for want in self.wants if want.labels}
        self.wanted = set(names_wanted(self.wants))

    def _timing(self, started: dict[str, str]) -> Timing | None:
        lagging = any(lags_of(statement) for statement in self.spec.statements if statement.groups)
        if not (started or lagging):
            return None
        timing = Timing(self.variables, started)
        in_order(self.variables, self.variables, lambda v: timing.present[v.name])  # refuses a cycle within a step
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
        later = self.needed_by(v.name for v in random if v.name not in loop)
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

        def needs(name: str) -> Iterable[str]:
            variable = self.variables.get(name)
            return variable.needs if variable and (enter is None or enter(variable)) else ()

        return reached(names, needs)

    def needed_by(self, variables: Iterable[str]) -> dict[str, None]:
        """All that lies behind these variables, which are among it only if one of them needs them."""
        return self.behind(need for name in variables for need in self.variables[name].needs)

    def behind_definitions(self, names: Iterable[str]) -> dict[str, None]:
        """These names and all that they are computed from. A random variable's own needs are left out."""
        return self.behind(names, lambda variable: not variable.random)

    def can_compute(self, names: Iterable[str], given: Collection[str] = ()) -> bool:
        """Whether they follow from the spec's definitions and the `given` data alone."""
        needed = self.behind_definitions(names)
        return all(name in given or (name in self.variables and not self.variables[name].random) for name in needed)

    def columns_of(self, name: str) -> tuple[str, ...]:
        """The names that the statements of an observed variable could take from data, leaving out those of priors."""
        if name not in self._columns:
            variable = self.variables[name]
            found = self.behind_definitions([name, *variable.source, *variable.reads, *variable.needs])
            self._columns[name] = tuple(found)
        return self._columns[name]

    def aliases(self, name: str) -> list[str]:
        """The name, and those that it merely stands for, as in `observe y = rating`."""
        found = [name]
        while variable := self.variables.get(found[-1]):
            statement = variable.observe if variable.random else None if variable.first.groups else variable.first
            if statement is None or statement.body.name in ("", *found):
                break
            found.append(statement.body.value)
        return found

    def definition(self, tree: Tree) -> Tree:
        """The expression that a defined name stands for, through any other names. Anything else stands for itself."""
        while (variable := self.variables.get(tree.name)) and not variable.random:
            tree = variable.first.body
        return tree

    def is_mask(self, index: Tree) -> bool:
        return self.definition(index).kind in ("comparison", "and", "or", "not")

    def statement_of(self, distribution: Distribution) -> Statement:
        return next(statement for variable in self.order for statement, law in variable.laws if law is distribution)

    def is_computed(self, name: str) -> bool:
        """Whether its values are not simply the data of its own name."""
        variable = self.variables.get(name)
        if variable is None or not variable.random:
            return variable is not None
        return bool(variable.observe and variable.observe.body.name != name)

    def only_source(self, outcome: str) -> str | None:
        """The column that keeps the coding of a Categorical outcome: one that no other such outcome is made from."""
        if self.aliases(outcome)[1:] or not self.is_computed(outcome):
            return self.aliases(outcome)[-1]
        own, others = self._sources(outcome), [v for v in self.order if v.has_family("Categorical")]
        shared = {name for other in others if other.name != outcome for name in self._sources(other.name)}
        return next((name for name in own if name not in shared), None)

    def _sources(self, name: str) -> list[str]:
        variable = self.variables[name]
        found = self.behind_definitions(variable.source or [name])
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
            groups = set(by.names()) if by else set()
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
    return meant(name, known[:2000], f"choose from {listed(known, 12)}" if known else "there is none to choose")
