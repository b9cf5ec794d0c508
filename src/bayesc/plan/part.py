"""What the planner hands to the engines and the queries."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from bayesc.conjugacy.kernels.table import Kernel
from bayesc.errors import Span
from bayesc.expr import Interval, Node, interval
from bayesc.expr.operations.gaussian_draw import GaussianDraw, draws_in
from bayesc.families import Domain, Law

GRID_DIMENSIONS = 3
SUM = "sum"  # the rule that adds up a discrete unknown's values, and has no formulas to show


class Factor:
    """The sum of a node's elements. `sources` are the variables from whose densities it came."""

    def __init__(self, node: Node, sources: tuple[str, ...], is_prior: bool = False) -> None:
        self.node, self.sources, self.is_prior = node, sources, is_prior  # is_prior: its source's whole density


@dataclass(frozen=True)
class Free:
    """An unknown that is left to an engine."""

    node: Node
    domain: Domain
    lower: Node  # the prior's bounds, tightened by the data; may be infinite, or depend on earlier unknowns
    upper: Node
    prior: Law  # its arguments depend on earlier unknowns of the model, which may have been integrated out

    @property
    def name(self) -> str:
        return str(self.node.attr)

    @property
    def is_chain(self) -> bool:
        """Whether it is a discrete series whose steps depend on each other."""
        return self.domain.discrete and self.name in self.prior.unknowns

    @property
    def dimension(self) -> int:
        """How many of its elements can vary on their own."""
        return self.domain.dimension(self.node.shape)


@dataclass(frozen=True)
class Conditional:
    """The posterior of `node` given the unknowns in its law's arguments. Its elements are independent given them."""

    node: Node
    law: Law


class Derivation(NamedTuple):
    """What a rule tells `explain`, beside its laws."""

    lines: tuple[tuple[str, Node | None], ...] = ()  # words, and the formula that follows them
    kernel: Kernel | None = None
    subject: Node | None = None  # what has the law, where that is a function of the unknown: s^2, or pct / 100
    algorithm: str = ""  # the name of one whose result is no formula: `lines` are then all that is shown


@dataclass(frozen=True)
class Step:
    """One decision, for `explain`: `names` were integrated out by `rule`, or else `obstacle` fits no kernel."""

    names: tuple[str, ...]
    rule: str | None = None
    title: str = ""  # the prior's and the likelihoods' families, as in "Beta-Binomial"
    obstacle: Node | None = None
    source: str = ""  # the variable in whose density the obstacle stands
    factors: tuple[Factor, ...] = ()  # all that held the names
    laws: tuple[Conditional, ...] = ()  # what a rule made of them, before any definition is written in
    derivation: Derivation = field(default_factory=Derivation)

    @property
    def means(self) -> str:
        return self.derivation.algorithm or (f"the {self.rule} kernel" if self.laws else "a sum")

    @property
    def reason(self) -> str:
        names = ", ".join(self.names)
        if self.rule:
            return f"{names}: integrated out by {self.means}"
        where = f" in the density of {self.source}" if self.source else ""
        term = f": the term {self.obstacle!r}{where} fits no kernel with the rest" if self.obstacle is not None else ""
        return f"{names} is not conjugate{term}"


@dataclass(frozen=True)
class Escape:
    """An argument of the distribution of `name` leaves its domain where `slack` is negative."""

    name: str
    span: Span | None
    slack: Node
    certain: bool  # that it can; otherwise it has only not been proved to stay


@dataclass(frozen=True)
class Part:
    """Parameters that are independent of all the others. With nothing free, it is a closed form.

    The posterior is a program: draw `free` from `log_density`, then each conditional in turn, then compute the
    definitions. A Gaussian block's variables are definitions, affine in hidden standard Normal conditionals.
    """

    free: tuple[Free, ...]
    log_density: Node  # of the data and the free unknowns on their own scale, with every constant: one number
    conditionals: tuple[Conditional, ...] = ()
    definitions: dict[str, Node] = field(default_factory=dict)  # in terms of free and conditional unknowns alone
    steps: tuple[Step, ...] = ()
    proper_prior: bool = True
    warnings: tuple[str, ...] = ()
    escapes: tuple[Escape, ...] = ()
    for_sampler: Part | None = None  # collapsed only where that pays under NUTS; None if that is this part
    recurrences: dict[Node, Node] = field(default_factory=dict)  # scans that the definitions give with no loop

    @property
    def dimension(self) -> int:
        return sum(free.dimension for free in self.free)

    def ranges(self) -> dict[str, Interval]:
        """Bounds on every element of each free unknown."""
        ranges: dict[str, Interval] = {}
        for free in self.free:
            ranges[free.name] = interval(free.lower, ranges)[0], interval(free.upper, ranges)[1]
        return ranges

    def blocks(self) -> list[tuple[GaussianDraw, Node]]:
        """The draws of the sparse or grouped Gaussian blocks that are integrated out, each with its record."""
        return draws_in(self.definitions.values())

    @property
    def is_hierarchy(self) -> bool:
        """Whether the prior of some free unknown reads the others, and not for its bounds."""
        names = {free.name for free in self.free}
        fixed = (free for free in self.free if free.lower.settled and free.upper.settled)
        return any(free.prior.unknowns & names for free in fixed)
