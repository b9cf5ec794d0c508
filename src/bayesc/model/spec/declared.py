"""A name that statements define, before any data."""

from bayesc.families import Law
from bayesc.model.spec.distributions import Distribution
from bayesc.model.spec.signatures import is_call
from bayesc.syntax import Statement, Tree


class Variable:
    """A name that statements define. Several may, if each has a condition."""

    def __init__(self, statement: Statement) -> None:
        self.name, self.first, self.random = statement.name, statement, statement.kind == "random"
        self.laws: list[tuple[Statement, Distribution]] = []
        self.observe: Statement | None = None
        self.needs: dict[str, None] = {}  # the names in its definition or in its distribution's arguments
        self.reads: dict[str, None] = {}  # those that must be data: in a condition, a weight or a censoring flag
        self.source: dict[str, None] = {}  # those in its `observe`
        self.query: Tree | None = None  # one that it holds, itself or through other names
        self.fixed_law: Law | None = None  # that of a family with numbers for arguments, once a fit has built it

    @property
    def statements(self) -> list[Statement]:
        """Those that define it, or give it a distribution."""
        return [statement for statement, _ in self.laws] or [self.first]

    @property
    def summary(self) -> Tree | None:
        """The call that gives published statistics in place of its data."""
        body = self.observe.body if self.observe else None
        return body if body and is_call(body, "summary") else None

    @property
    def is_fixed(self) -> bool:
        """Whether it is one number, whose law no data can change."""
        (statement, law), *_ = self.laws
        numbers = all(one.tree.kind == "number" and not one.domain.rank for one in law.arguments)
        return bool(numbers and law.family and not (statement.groups or law.options))

    def has_family(self, *names: str) -> bool:
        return any(part.kind in names for part in self.parts())

    def parts(self) -> list[Distribution]:
        """Its distributions, and those that they wrap."""
        return [part for _, distribution in self.laws for part in distribution.nested()]
