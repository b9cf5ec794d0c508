"""What a rule is: a module of this package with some of the functions of `Rule`."""

from collections.abc import Iterable, Sequence
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple, Protocol

from bayesc.conjugacy.separate import Piece, split
from bayesc.expr import Node, ops
from bayesc.families import Law
from bayesc.plan.part import Conditional, Derivation, Factor, Free
from bayesc.plan.problem import Problem


class Match(NamedTuple):
    """What takes the place of all the factors that hold some unknowns."""

    rule: str  # its name in `explain`
    log_masses: list[Node]  # their elements add up to the log of the integral
    conditionals: list[Conditional]  # in the order in which they are drawn
    definitions: dict[Node, Node]  # of the unknowns that are functions of the conditionals' variables
    rest: list[Factor]  # what the factors held beside the unknowns
    derivation: Derivation = Derivation()


class Rewrite(NamedTuple):
    """An unknown as a function of new ones, which take its place."""

    value: Node
    priors: dict[Node, Law]
    rest: Sequence[Factor] = ()  # what else its prior said


class Matcher(Protocol):
    def candidates(self, problem: Problem) -> list[list[str]]:
        """The sets of unknowns to try, in order. No two share a name."""

    def match(self, problem: Problem, names: list[str]) -> Match | None:
        """For one such set. `obstacles` finds the term in the way of an unknown that no rule takes."""


class Rule(Matcher, Protocol):
    """A rule has those of these functions that it needs. None of them changes the problem."""

    def for_sampler(self, problem: Problem) -> list[list[str]]:
        """The sets that are worth integrating out when NUTS samples what is left."""

    def for_grid(self, problem: Problem) -> list[list[str]]:
        """The sets that are worth it only because a grid could then take what is left."""

    def rewritten(self, free: Free) -> Rewrite | None:
        """For an unknown that is left, if no engine could take it as it stands. Planning then starts afresh."""


def rules_with(function: str) -> list[Rule]:
    return modules_with(function, "bayesc.plan.rules")


def take_apart(factors: Iterable[Factor], names: frozenset[str]) -> tuple[list[Piece], list[Factor]]:
    """The pieces that hold the unknowns, and what else the factors hold."""
    pieces = [(factor, piece) for factor in factors for piece in split(factor.node, names)]
    rest = [Factor(piece.node, factor.sources) for factor, piece in pieces if piece.function is ops.ONE]
    return [piece for _, piece in pieces if piece.function is not ops.ONE], rest


@cache
def modules_with(function: str, package: str) -> list[Any]:
    """The modules of a package that define the function, in the order of their names."""
    from pkgutil import iter_modules

    modules = [import_module(f"{package}.{one.name}") for one in iter_modules(import_module(package).__path__)]
    return [module for module in modules if hasattr(module, function)]
