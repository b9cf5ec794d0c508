"""What `explain` says: for each unknown its rule and derivation, or why none applies, and the method that will run."""

from collections.abc import Callable, Sequence
from typing import Any

from bayesc.derive import numeric_lines
from bayesc.derive.document import Document, Line, Section
from bayesc.derive.not_conjugate import miss, sides
from bayesc.derive.posteriors import Posteriors, relative_weights
from bayesc.derive.symbolic import described
from bayesc.derive.writer import Writer
from bayesc.errors import listed
from bayesc.expr import Node
from bayesc.families import Derived, Jeffreys, Mixture, Plain
from bayesc.model.graph import Graph
from bayesc.plan.part import Part, Step
from bayesc.plan.rules.kernel import is_mixed

_MOST_SECTIONS = 40
_METHODS = {
    "exact": "nothing is left, so the answer is in closed form",
    "grid": "an adaptive grid integrates over what is left",
    "mcmc": "MCMC samples what is left",
}


def explanation(graph: Graph, parts: Sequence[Part], method_for: Callable[[Part], str]) -> Document:
    """`parts` are the plan that a fit would follow."""
    explainer, sections, places = _Explainer(graph), list[Section](), dict[str, int]()
    for part in parts:
        for step in part.steps:
            if names := [name for name in step.names if name in graph.quantities]:
                for name in names:
                    explainer.facts[name] = {"rule": step.rule, "title": step.title, "method": method_for(part)}
                places |= dict.fromkeys(names, len(sections))
                sections.append(explainer.section(part, step, names, len(sections) < _MOST_SECTIONS))
    for name in (quantity.name for quantity in graph.having("parameter") if quantity.name not in explainer.facts):
        explainer.facts[name] = {"rule": None, "title": "prior", "method": "exact"}
        places[name] = len(sections)
        sections.append(Section(f"{name}: no data bear on it", explainer.write.statements("prior", [name])))
    method = max(map(method_for, parts), key=list(_METHODS).index, default="exact")
    plan = [line for part in parts if part.steps for line in _plan(part, method_for(part))]
    if predictions := [quantity.name for quantity in graph.having("prediction")]:
        plan.append(Line(f"predicted: {listed(predictions)}"))
    sections.append(Section(f"method: {method}", plan or [Line("no parameter has anything to learn from the data")]))
    return Document(sections, {"method": method, "conjugate": method == "exact", "variables": explainer.facts}, places)


def _plan(part: Part, method: str) -> list[Line]:
    done = [f"{listed(step.names)} by {step.means}" for step in part.steps if step.rule]
    left = listed([name for step in part.steps if not step.rule for name in step.names])
    lines = [Line(f"integrated out: {'; then '.join(done)}")] if done else []
    summed = method == "grid" and all(free.domain.discrete for free in part.free)
    how = "a sum runs over the values of what is left" if summed else _METHODS[method]
    return [*lines, Line(f"left: {left}; {how}" if left else how)]


def _children(step: Step) -> list[str]:
    return list(dict.fromkeys(name for factor in step.factors for name in factor.sources if name not in step.names))


class _Explainer:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.posteriors = graph, Posteriors(graph)
        self.write, self.formal = Writer(self.posteriors), self.posteriors.formal
        self.facts: dict[str, dict[str, Any]] = {}

    def section(self, part: Part, step: Step, names: list[str], in_full: bool) -> Section:
        """The derivation is that of the model in symbols, unless the data's own values decide which rule applies."""
        if found := self._around_algorithm(part, step, names):
            return found
        given = " given the rest" if part.free else ""
        verdict = f"conjugate{given} by the {step.rule} kernel ({step.title})" if step.rule else "not conjugate"
        title = f"{listed(names)}: {step.title if step.rule and not step.laws else verdict}"
        if not in_full:
            return Section(title, [] if step.rule else [Line(step.reason)])
        twin = self.posteriors.steps.get(names[0])
        twin = twin if twin and (twin.names, twin.rule) == (step.names, step.rule) else None
        lines = self._factors(twin, names, _children(step))
        if not step.rule:
            return Section(title, lines + miss(self.write, self.graph, twin or step, self.facts[names[0]]))
        lines += self._update(twin, names) if twin and twin.laws else []
        told = {words for words, _ in twin.derivation.lines} if twin else set()  # the data's size may decide more
        lines += [Line(words) for words, formula in step.derivation.lines if formula is None and words not in told]
        if not (self.graph.symbolic or part.free):
            lines += numeric_lines.posteriors(self.write, part, [self.graph.quantities[name] for name in names])
        if twin and len(names) == 1:
            lines += numeric_lines.weights(self.write, names[0], self.facts[names[0]])
        return Section(title, lines)

    def _around_algorithm(self, part: Part, step: Step, names: list[str]) -> Section | None:
        """For what an algorithm integrates out, and for the unknowns that it takes as given."""
        for other in (other for other in part.steps if other.derivation.algorithm):
            if other is step:
                verdict, said = f"integrated out by {step.means}", self._derivation(step)
            elif not step.rule and any(names[0] in factor.node.unknowns for factor in other.factors):
                text = f"with {listed(other.names)} integrated out by {other.means}, no kernel fits the density"
                verdict, said = "not conjugate", [Line(text)]
            else:
                continue
            return Section(f"{listed(names)}: {verdict}", self._factors(None, names, _children(step)) + said)
        return None

    def _factors(self, step: Step | None, names: list[str], children: list[str]) -> list[Line]:
        """The prior and the likelihood, each as written and then as a function of the unknowns."""
        write, lines = self.write, self.write.statements("prior", names)
        if step is None:
            return lines + write.statements("likelihood", children)
        priors, (own, others) = {name: self.formal.prior(name) for name in names}, sides(step)
        for name, law in priors.items():
            if isinstance(self.graph.quantities[name].law, Jeffreys) and not isinstance(law, Derived):
                lines += write.law("that is", name, law)
        if not any(map(is_mixed, priors.values())):
            lines += write.density("", names, (), own, names)
        left = frozenset().union(*(log.unknowns for log in others))
        gone = [name for name in children if self.facts.get(name, {}).get("rule") and name not in left]
        kept = [name for name in children if name not in gone]
        lines += write.statements("likelihood", kept)
        lines += [Line(f"with {listed(gone)} integrated out as above:")] * bool(gone)
        return lines + write.density("", kept, names, others, names)

    def _update(self, step: Step, names: list[str]) -> list[Line]:
        posteriors, write, given = self.posteriors, self.write, self.formal.given
        if isinstance(mixture := step.laws[0].law, Mixture):
            return self._mixture(step, mixture)
        lines = write.density("kernel", names, given(step, set()), self._collected(step), names)
        laws = {name: law for name in names[:_MOST_SECTIONS] if (law := posteriors.best(name, closed=False))}
        lines += self._derivation(step)
        for i, (name, law) in enumerate(laws.items()):
            words = "" if i else "posterior" if name in posteriors.in_turn else "each given the rest"
            lines += write.law(words, posteriors.subjects.get(name, name), law, given(step, law.unknowns))
            self.facts[name]["posterior"] = described(law, posteriors.text)
        lines += [Line(f"and {len(names) - _MOST_SECTIONS:,} more")] * (len(names) > _MOST_SECTIONS)
        lines += write.where(*laws.values())
        if grouped := [name for name in laws if any(axis.columns for axis in self.graph.quantities[name].axes)]:
            lines.append(Line(f"for each level of {listed(grouped)}, sums and counts run over its own rows"))
        for name, law in laws.items():
            if law.unknowns and (closed := posteriors.best(name)) and not closed.unknowns:
                lines += write.law("marginal", name, closed, given(step, set()))
        return lines + numeric_lines.statistics(write, list(laws.values()))

    def _derivation(self, step: Step) -> list[Line]:
        lines = []
        for words, formula in step.derivation.lines:
            lines += [Line(words)] if formula is None else self.write.formula(words, formula)
        return lines

    def _mixture(self, step: Step, mixture: Mixture) -> list[Line]:
        posteriors, write, (name,) = self.posteriors, self.write, step.names
        lines = self._derivation(step)
        parts = [part.map(posteriors.formula) for part in mixture.parts]
        for i, (weight, part) in enumerate(zip(relative_weights(mixture), parts, strict=True), 1):
            lines += write.law(f"component {i}", name, part, self.formal.given(step, part.unknowns))
            lines += write.formula("  relative weight", posteriors.formula(weight))
        if law := posteriors.written(mixture):
            self.facts[name]["posterior"] = described(law, posteriors.text)
        return lines + numeric_lines.statistics(write, parts)

    def _collected(self, step: Step) -> list[Node]:
        """The log factors. The squares of one Normal variable are multiplied out, which shows its precision."""
        x, law = step.laws[0].node, step.laws[0].law
        if not (isinstance(law, Plain) and law.name == "Normal" and step.names == (x.attr,)):
            return [factor.node for factor in step.factors]
        mean, precision = map(self.posteriors.formula, (law.args[0], law.args[1] ** -2))
        return [-precision * x**2 / 2, precision * mean * x]
