"""Integrates out whatever is conjugate given the rest, again and again. A closed form is this, run to the end."""

from collections.abc import Iterable, Mapping, Set

from bayesc.expr import Node, ops, substitute
from bayesc.plan.part import SUM, Conditional, Factor, Part, Step
from bayesc.plan.problem import Problem
from bayesc.plan.rules import gaussian, kernel
from bayesc.plan.rules.interface import Match, Matcher, rules_with


class Collapse:
    """A problem, and the record of what has been integrated out of it."""

    def __init__(self, problem: Problem, families: Mapping[str, str]) -> None:
        self.problem, self.steps = problem.copy(), list[Step]()
        self._families = families  # of each variable, for the titles of steps
        self._matches: list[Match] = []
        self._tried: set[tuple[object, ...]] = set()
        if any(free.is_chain for free in problem.free.values()):
            from bayesc.plan.rules import chain

            # No engine can take a chain, and integrating out its probabilities would tie all its steps together.
            self.take(chain, chain.candidates(self.problem))

    def run(self, blocks_first: bool = True, kept: Set[str] = frozenset()) -> "Collapse":
        """The other rules are imported and tried only once the two matchers take no more."""
        matchers: list[Matcher] = [gaussian, kernel] if blocks_first else [kernel, gaussian]

        def take_by(rules: Iterable[Matcher]) -> bool:
            before = len(self.steps)
            for rule in rules:
                self.take(rule, filter(kept.isdisjoint, rule.candidates(self.problem)))
            return len(self.steps) > before

        while self.problem.free and (
            take_by(matchers) or take_by(rule for rule in rules_with("candidates") if rule not in matchers)
        ):
            pass
        return self

    def take(self, rule: Matcher, candidates: Iterable[list[str]]) -> None:
        for names in candidates:
            if (question := (rule, *names, *self.problem.holding(names))) in self._tried:
                continue
            self._tried.add(question)
            if found := rule.match(self.problem, names):
                self._replace(names, found)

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
        title = f"by {match.derivation.algorithm}" if match.derivation.algorithm else title
        title, laws = ("summed out", ()) if match.rule == SUM else (title, tuple(match.conditionals))
        self.steps.append(
            Step(tuple(names), match.rule, title, factors=factors, laws=laws, derivation=match.derivation)
        )
        self._matches.append(match)

    def is_read_later(self, names: Iterable[str]) -> bool:
        """Whether what has been integrated out may need draws of these unknowns."""
        laws = (one.law for match in self._matches for one in match.conditionals)
        return any(match.definitions for match in self._matches) or any(law.unknowns & {*names} for law in laws)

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
            {variable.attr: node for variable, node in definitions.items() if variable.op == "unknown"},
            recurrences={scan: node for scan, node in definitions.items() if scan.op == "scan"},
            warnings=tuple(dict.fromkeys(self.problem.warnings)),
            escapes=tuple(self.problem.escapes),
        )
