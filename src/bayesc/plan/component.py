"""Decides, for parameters that are tied together, what is integrated out and what is left to an engine."""

from collections.abc import Set
from contextlib import suppress
from dataclasses import replace

from bayesc.errors import MethodError
from bayesc.expr import Node, ops, substitute
from bayesc.families import Truncated
from bayesc.plan import densities, elements, spikes
from bayesc.plan.collapse import Collapse, all_rules
from bayesc.plan.part import GRID_DIMENSIONS, Free, Part, Step
from bayesc.plan.problem import Problem
from bayesc.plan.rules import kernel
from bayesc.plan.rules.interface import Match
from bayesc.plan.rules.obstacles import obstacle
from bayesc.plan.tabulation import tabulated


class Component:
    def __init__(self, problem: Problem, families: dict[str, str], has_evidence: bool) -> None:
        self.problem, self.families, self.has_evidence = problem, families, has_evidence
        self.definitions: dict[Node, Node] = {}

    def parts(self, collapsing: bool = True) -> list[Part]:
        if "GaussianProcess" in self.families.values():
            from bayesc.plan.processes import whiten

            self.definitions |= whiten(self.problem, collapsing)
            self.families |= {name: "Normal" for name in self.problem.free if name not in self.families}
        collapse = self._best() if collapsing else self._fresh()
        if self._separate_spikes(collapse):
            return self.parts(collapsing)
        left = collapse.problem
        misses = (
            [obstacle(name, collapse.misses.get(name), self.problem, left) for name in left.free] if collapsing else []
        )
        steps = (*collapse.steps, *misses)
        if left.dimension > 1 and (apart := self._by_element(collapsing, steps)):
            return apart
        part = replace(self._finished(collapse), steps=steps)
        if not part.free:
            return [part]
        part = replace(part, for_sampler=self._for_sampler(collapse.steps), keeping=self._keeping)
        return [tabulated(_with_labels_summed(part, self.problem))]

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
        if not any(isinstance(kernel.match(probe.problem, names), Match) for names in left):
            return first
        return min(first, self._fresh().run(blocks_first=False), key=lambda collapse: collapse.problem.dimension)

    def _for_sampler(self, steps: list[Step]) -> Part | None:
        """None if each of the steps taken pays under NUTS too."""
        paying = {tuple(names) for rule in all_rules() for names in rule.for_sampler(self.problem)}
        return None if all(step.names in paying for step in steps) else self._keeping(frozenset())

    def _keeping(self, kept: Set[str]) -> Part:
        while True:
            collapse = self._fresh()
            for rule in all_rules():
                collapse.take(rule, [names for names in rule.for_sampler(collapse.problem) if kept.isdisjoint(names)])
            if not self._separate_spikes(collapse):
                return replace(self._finished(collapse), steps=tuple(collapse.steps))

    def _by_element(self, collapsing: bool, steps: tuple[Step, ...]) -> list[Part] | None:
        """A part for each element, and a last one that puts the vectors together again."""
        problems = elements.by_element(self.problem)
        if problems is None:
            return None
        variables = [free.node for free in self.problem.free.values()]
        parts: list[Part] = []
        for position, problem in enumerate(problems):
            families = {elements.element_of(x, position).attr: self.families[x.attr] for x in variables}
            (part,) = Component(problem, self.families | families, self.has_evidence).parts(collapsing)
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

    def _separate_spikes(self, collapse: Collapse) -> bool:
        spiked = [self.problem.free[name] for name, free in collapse.problem.free.items() if spikes.has_spikes(free)]
        for free in spiked:
            self.definitions[free.node], priors = spikes.separate_spikes(self.problem, free)
            densities.add_priors(self.problem, [(node, law, None) for node, law in priors.items()])
            self.families |= {node.attr: law.name for node, law in priors.items()}
        return bool(spiked)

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


def _with_labels_summed(part: Part, written: Problem) -> Part:
    """With its vectors of discrete unknowns summed out, if that brings the part within reach of a grid."""

    def is_labels(free: Free) -> bool:
        return free.domain.discrete and free.node.size > 1

    if part.dimension <= GRID_DIMENSIONS or not any(map(is_labels, part.free)):
        return part
    from bayesc.plan.labels import sum_out

    # Integrating out the labels' probabilities ties the labels together, so the less collapsed part may do better.
    for candidate in filter(None, (part, part.for_sampler)):
        names = tuple(free.name for free in candidate.free if is_labels(free))
        mixed = any(one.law.unknowns & set(names) for one in candidate.conditionals) or candidate.definitions
        if not mixed and sum(free.dimension for free in candidate.free if not is_labels(free)) <= GRID_DIMENSIONS:
            with suppress(MethodError):
                summed, steps = sum_out(candidate, is_labels), [step for step in candidate.steps if step.rule]
                steps.append(Step(names, "sum", "summed out", factors=tuple(written.holding(names))))
                misses = {step.names[0]: step for step in part.steps if not step.rule}
                steps += [misses.get(x.name) or obstacle(x.name, None, written, written) for x in summed.free]
                return replace(summed, steps=tuple(steps))
    return part
