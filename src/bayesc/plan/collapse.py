"""Integrates out whatever is conjugate given the rest, again and again. A closed form is this, run to the end."""

from collections.abc import Iterable, Mapping, Set
from contextlib import suppress

from bayesc.errors import ImproperError
from bayesc.expr import Node, ops, substitute
from bayesc.plan.part import Conditional, Factor, Part, Step
from bayesc.plan.problem import Problem
from bayesc.plan.rules import gaussian, kernel
from bayesc.plan.rules.interface import Match, Miss, Rule, modules_with
from bayesc.plan.rules.obstacles import as_shown


def all_rules() -> list[Rule]:
    return modules_with("match", "bayesc.plan.rules")


class Collapse:
    """A problem, and the record of what has been integrated out of it."""

    def __init__(self, problem: Problem, families: Mapping[str, str]) -> None:
        self._written, self.problem, self.steps = problem, problem.copy(), list[Step]()
        self._families = families  # of each variable, for the titles of steps
        self._matches: list[Match] = []
        self._misses: dict[tuple[object, ...], Miss] = {}
        self._last_tried: dict[str, tuple[Rule, list[str]]] = {}

    def run(self, blocks_first: bool = True, kept: Set[str] = frozenset()) -> "Collapse":
        """The other rules are imported and tried only once the two matchers take no more."""
        matchers: list[Rule] = [gaussian, kernel] if blocks_first else [kernel, gaussian]

        def take_by(rules: Iterable[Rule]) -> bool:
            before = len(self.steps)
            for rule in rules:
                self.take(rule, filter(kept.isdisjoint, rule.candidates(self.problem)))
            return len(self.steps) > before

        while self.problem.free and (take_by(matchers) or take_by(r for r in all_rules() if r not in matchers)):
            self._last_tried.clear()
        return self

    def take(self, rule: Rule, candidates: Iterable[list[str]]) -> None:
        for names in candidates:
            self._last_tried |= dict.fromkeys(names, (rule, names))
            if isinstance(found := self._match(rule, self.problem, names), Match):
                self._replace(names, found)

    def obstacle(self, name: str) -> Step:
        """From the model as written if it has one; else the unknown was conjugate only until others went."""
        rule, names = self._last_tried.get(name, (kernel, [name]))
        for problem in (self._written, self.problem):
            factors = tuple(sorted(problem.holding([name]), key=lambda factor: name not in factor.sources))
            with suppress(ImproperError):  # the engine that serves it says so
                if isinstance(found := self._match(rule, problem, names), Miss) and (misfits := found.misfits()):
                    factor, piece = misfits[0]
                    return Step((name,), obstacle=as_shown(piece), source=factor.sources[0], factors=factors)
        return Step((name,), factors=factors)

    def _match(self, rule: Rule, problem: Problem, names: list[str]) -> Match | Miss:
        question = (rule, *names, *problem.holding(names))
        found = self._misses.get(question) or rule.match(problem, names)
        if isinstance(found, Miss):
            self._misses[question] = found
        return found

    def _replace(self, names: list[str], match: Match) -> None:
        factors = tuple(self.problem.holding(names))
        sources = dict.fromkeys(source for factor in factors for source in factor.sources)
        children = [source for source in sources if source not in names]
        for factor in factors:
            self.problem.remove(factor)
        for factor in [*match.rest, *(Factor(node, (*children, *names)) for node in match.log_masses)]:
            self.problem.add(factor)
        for name in names:
            del self.problem.free[name]
        priors, likelihoods = (dict.fromkeys(self._families[name] for name in group) for group in (names, children))
        title = f"{'/'.join(priors)}-{'/'.join(likelihoods)}".rstrip("-")
        laws = tuple(match.conditionals)
        self.steps.append(
            Step(tuple(names), match.rule, title, factors=factors, laws=laws, derivation=match.derivation)
        )
        self._matches.append(match)

    def part(self) -> Part:
        """What is left; then what was integrated out, in the order in which it can be drawn."""
        conditionals: list[Conditional] = []
        definitions: dict[Node, Node] = {}

        def resolved(node: Node) -> Node:
            return substitute(node, definitions) if node.unknowns and definitions else node

        for match in reversed(self._matches):
            conditionals += [Conditional(c.node, c.law.map(resolved)) if definitions else c for c in match.conditionals]
            definitions |= {variable: resolved(node) for variable, node in match.definitions.items()}
        return Part(
            tuple(self.problem.free.values()),
            ops.add(*(ops.total(factor.node) for factor in self.problem.factors)),
            tuple(conditionals),
            {variable.attr: node for variable, node in definitions.items()},
            warnings=tuple(dict.fromkeys(self.problem.warnings)),
            escapes=tuple(self.problem.escapes),
        )
