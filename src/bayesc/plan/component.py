"""Decides, for parameters that are tied together, what is integrated out and what is left to an engine."""

from collections.abc import Set
from dataclasses import replace

from bayesc.expr import Node, ops, substitute
from bayesc.families import Truncated
from bayesc.plan import densities, elements
from bayesc.plan.collapse import Collapse
from bayesc.plan.part import GRID_DIMENSIONS, Part, Step
from bayesc.plan.problem import Problem
from bayesc.plan.rules import kernel
from bayesc.plan.rules.interface import rules_with
from bayesc.plan.rules.obstacles import obstacle
from bayesc.plan.tabulation import tabulated


class Component:
    def __init__(self, problem: Problem, families: dict[str, str], has_evidence: bool, sampled: Set[str]) -> None:
        self.problem, self.families, self.has_evidence, self.sampled = problem, families, has_evidence, sampled
        self.definitions: dict[Node, Node] = {}

    def parts(self, collapsing: bool = True) -> list[Part]:
        collapse = self._best() if collapsing else Collapse(self.problem, self.families)
        if self._rewrite_what_is_left(collapse):
            return self.parts(collapsing)
        left = collapse.problem
        misses = [obstacle(name, self.problem, left) for name in left.free] if collapsing else []
        if left.dimension > 1 and (apart := self._by_element(collapsing, (*collapse.steps, *misses))):
            return apart
        if left.dimension > GRID_DIMENSIONS and (within_reach := self._for_grid(collapse)):
            collapse, known = within_reach, {step.names[0]: step for step in misses}
            misses = [known.get(x) or obstacle(x, self.problem, self.problem) for x in collapse.problem.free]
        part = replace(self._finished(collapse), steps=(*collapse.steps, *misses))
        if not part.free:
            return [part]
        return [tabulated(replace(part, for_sampler=self._for_sampler(collapse.steps)))]

    def _fresh(self) -> Collapse:
        """Processes go first, since a block that took their means would hide their rows."""
        collapse = Collapse(self.problem, self.families)
        if "GaussianProcess" in self.families.values():
            from bayesc.plan.rules import process

            collapse.take(process, process.candidates(collapse.problem))
        return collapse

    def _best(self) -> Collapse:
        first = self._fresh().run()
        if first.problem.dimension <= GRID_DIMENSIONS or not first.steps:
            kept = _truncated_parents(first) if first.problem.free else set()
            room = GRID_DIMENSIONS - first.problem.dimension
            fits = kept and sum(self.problem.free[name].dimension for name in kept) <= room
            return self._fresh().run(kept=kept) if fits else first
        # A Gaussian block can tie together unknowns that were each conjugate before it went.
        if all(step.rule == "chain" for step in first.steps):
            return first
        probe = self._fresh()
        left = [names for names in kernel.candidates(probe.problem) if first.problem.free.keys() & names]
        if not any(kernel.match(probe.problem, names) for names in left):
            return first
        return min(first, self._fresh().run(blocks_first=False), key=lambda collapse: collapse.problem.dimension)

    def _for_grid(self, best: Collapse) -> Collapse | None:
        """Integrating out labels' probabilities ties the labels together, so the sampler's collapse may do better."""
        rules = rules_with("for_grid")
        if self.definitions or not any(rule.for_grid(best.problem) for rule in rules):
            return None
        for collapse in (best, self._paying(frozenset())):
            for rule in rules:
                collapse.take(rule, [x for x in rule.for_grid(collapse.problem) if not collapse.is_read_later(x)])
            if collapse.problem.dimension <= GRID_DIMENSIONS:
                return collapse
        return None

    def _for_sampler(self, steps: list[Step]) -> Part | None:
        """None if each of the steps taken pays under NUTS too."""
        paying = {tuple(names) for rule in rules_with("for_sampler") for names in rule.for_sampler(self.problem)}
        if all(step.names in paying and self.sampled.isdisjoint(step.names) for step in steps):
            return None
        collapse = self._paying(self.sampled)
        return replace(self._finished(collapse), steps=tuple(collapse.steps))

    def _paying(self, kept: Set[str]) -> Collapse:
        collapse = self._fresh()
        for rule in rules_with("for_sampler"):
            collapse.take(rule, [names for names in rule.for_sampler(collapse.problem) if kept.isdisjoint(names)])
        return self._paying(kept) if self._rewrite_what_is_left(collapse) else collapse

    def _by_element(self, collapsing: bool, steps: tuple[Step, ...]) -> list[Part] | None:
        """A part for each element, and a last one that puts the vectors together again."""
        problems = elements.by_element(self.problem)
        if problems is None:
            return None
        variables = [free.node for free in self.problem.free.values()]
        parts: list[Part] = []
        for position, problem in enumerate(problems):
            families = {elements.element_of(x, position).attr: self.families[x.attr] for x in variables}
            (part,) = Component(problem, self.families | families, self.has_evidence, self.sampled).parts(collapsing)
            if part.dimension > GRID_DIMENSIONS:
                return None
            parts.append(replace(part, steps=() if parts else steps))
        vectors = {}
        for x in variables:
            own = [elements.element_of(x, position) for position in range(x.size)]
            found = [part.definitions.get(one.attr, one) for part, one in zip(parts, own, strict=True)]
            vectors[x] = ops.reshape(ops.stack(found), x.shape)
        constant = ops.add(*(ops.total(factor.node) for factor in self.problem.factors if not factor.node.unknowns))
        return [*parts, Part((), constant, definitions=self._named(vectors), escapes=tuple(self.problem.escapes))]

    def _rewrite_what_is_left(self, collapse: Collapse) -> bool:
        """Whether any rule changed the problem."""
        before = len(self.definitions)
        for name in collapse.problem.free:
            free = self.problem.free[name]
            if new := next(filter(None, (rule.rewritten(free) for rule in rules_with("rewritten"))), None):
                densities.rewrite(self.problem, free.node, new)
                earlier = {x: substitute(value, {free.node: new.value}) for x, value in self.definitions.items()}
                self.definitions = earlier | {free.node: new.value}
                self.families |= {node.attr: law.name for node, law in new.priors.items()}
        return len(self.definitions) > before

    def _finished(self, collapse: Collapse) -> Part:
        part = collapse.part()
        written = {name: free.node for name, free in self.problem.free.items()}  # a prediction may be defined too
        defined = {written.get(name, ops.unknown(name, node.shape)): node for name, node in part.definitions.items()}
        return replace(part, definitions=self._named(defined), proper_prior=self.has_evidence)

    def _named(self, defined: dict[Node, Node]) -> dict[str, Node]:
        earlier = {variable: substitute(node, defined) for variable, node in self.definitions.items()}
        return {variable.attr: node for variable, node in (defined | earlier).items()}


def _truncated_parents(collapse: Collapse) -> set[str]:
    """Better left on the grid: their children's laws have no closed form once they are integrated out."""
    found, parents = set[str](), set[str]()
    for step in collapse.steps:
        if any(isinstance(one.law, Truncated) for one in step.laws):
            found |= parents.intersection(step.names)
        parents.update(*(factor.node.unknowns for factor in step.factors))
    return found
