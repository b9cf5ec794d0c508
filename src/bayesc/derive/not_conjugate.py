"""Why an unknown is not conjugate, and which prior would be."""

from collections.abc import Iterator
from typing import Any

from bayesc.derive.conjugates import Conjugate, conjugates, with_moments_of
from bayesc.derive.document import Line
from bayesc.derive.writer import Writer
from bayesc.errors import listed
from bayesc.expr import Node, ops
from bayesc.families import Law, Plain
from bayesc.model.graph import Graph
from bayesc.plan.part import Step


def sides(step: Step) -> tuple[list[Node], list[Node]]:
    """The log factors of the step's own priors, and the others."""
    own = [factor for factor in step.factors if set(factor.sources) <= set(step.names)]
    return [factor.node for factor in own], [factor.node for factor in step.factors if factor not in own]


def miss(write: Writer, graph: Graph, step: Step, facts: dict[str, Any]) -> list[Line]:
    """`graph` has the data's values. What is found goes into `facts` too."""
    posteriors, (name,), lines = write.posteriors, step.names, []
    formal, quantity = posteriors.formal, graph.quantities[name]
    domain = formal.prior(name).domain
    if domain.discrete:
        return [Line("it takes whole values, so its posterior is found by summing over them, and needs no rule")]
    if step.obstacle is not None:
        term = posteriors.formula(step.obstacle)
        facts |= {"obstacle": posteriors.text.or_ellipsis(term), "source": step.source}
        lines += write.formula("offending term", term)
        lines.append(Line(f"it comes from the log density of {step.source}, and fits no kernel with the rest"))
    if (law := posteriors.written(formal.conditional(name))) and law.unknowns:
        lines.append(Line(f"it is conjugate given {listed(sorted(law.unknowns))}, but not jointly:"))
        return lines + write.law("conditional", name, law, formal.given(step, law.unknowns))
    nearest = next(conjugates(sides(step)[1], quantity.node, domain), None)
    facts["nearest_prior"] = nearest and nearest.family.name
    if nearest is None:
        return [*lines, Line(f"no prior for {name} is conjugate to this likelihood"), *_by_argument(write, name)]
    on_itself = not (nearest.kernel and nearest.kernel.inner)
    matched = with_moments_of(quantity.law, nearest.family) if quantity.law and on_itself else None
    lines += _suggestion(write, quantity.node, nearest, matched)
    return lines + [Line("it has the mean and the variance of the prior as written")] * bool(matched)


def _by_argument(write: Writer, name: str) -> Iterator[Line]:
    """The prior that would serve if the argument that holds the unknown were itself the unknown."""
    blank = ops.unknown("argument")
    for one in write.posteriors.graph.observations:
        if isinstance(law := one.law, Plain) and law.unknowns == {name}:
            for argument, domain in zip(law.args, law.family.arguments.values(), strict=True):
                if argument.unknowns and not argument.shape and argument.op != "unknown":
                    alone = law.family(*(blank if other is argument else other for other in law.args))
                    if alone.unknowns == blank.unknowns and (
                        found := next(conjugates([alone.log_density(one.value)], blank, domain), None)
                    ):
                        yield from _suggestion(write, argument, found)


def _suggestion(write: Writer, subject: Node, found: Conjugate, matched: Law | None = None) -> list[Line]:
    blanks = [ops.data(f"{key}0", None, (1,) * domain.rank) for key, domain in found.family.arguments.items()]
    subject = found.kernel.inner(ops, subject) if found.kernel and found.kernel.inner else subject
    return write.law("nearest conjugate", subject, matched or found.family(*blanks))
