"""What `run` asks of data, as conditions for emitted source to test."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from bayesc.expr import Node, ops, walk
from bayesc.families import FLAG, NON_NEGATIVE, POSITIVE, REAL, UNIT, Censored, Domain, Law, Mixture, Plain, Truncated
from bayesc.families.domains import SUM_TOLERANCE
from bayesc.notation.text import is_endless

_ZERO = Domain(0, 0, lower_included=True, upper_included=True)
_RADIANS = REAL.within(-2 * math.pi, 2 * math.pi)

Text = Callable[[Node], str]


class Check(NamedTuple):
    """Each element of `node` must be finite and lie in `domain`."""

    node: Node
    domain: Domain
    message: str

    def comparisons(self) -> list[tuple[str, float]]:
        """The sign and the number for each finite end of the domain."""
        domain = self.domain
        if domain.lower == domain.upper:
            return [("==", domain.lower)]
        lower = (">=" if domain.lower_included else ">", domain.lower)
        upper = ("<=" if domain.upper_included else "<", domain.upper)
        return [end for end in (lower, upper) if math.isfinite(end[1])]


def needed(checks: Iterable[Check]) -> list[Check]:
    """Each once, but for those that the spec alone decides, or the unknowns, or another check."""
    found = [check._replace(node=ops.core(check.node)) for check in checks]
    found = [check for check in found if not (check.node.settled or check.node.unknowns)]
    narrowed = {check.node for check in found if check.domain != REAL}
    kept: dict[tuple[Node, Domain], Check] = {}
    for check in found:
        if check.domain != REAL or check.node not in narrowed:
            kept.setdefault((check.node, check.domain), check)
    return list(kept.values())


def within(node: Node, domain: Domain, text: Text) -> Check:
    return Check(node, domain, f"{text(node)} must be {domain.words}")


def finite(root: Node, text: Text) -> Iterator[Check]:
    """Of the data in an expression, and of each largest part that is computed from data alone."""
    symbols = [node for node in walk([root]) if node.op == "data"]
    parts = walk([root], lambda node: bool(node.unknowns))
    return (within(node, REAL, text) for node in (*symbols, *parts) if not (node.settled or node.unknowns))


def of_arguments(law: Law, text: Text) -> Iterator[Check]:
    if isinstance(law, Plain):
        for key, node in law.written.items():
            yield from finite(node, text)
            domain = law.family.keywords[key]
            yield Check(node, domain, f"{law.name}'s {key} must be {domain.words}")
            if domain.lower == 0 and not domain.rank and node.unknowns:
                yield within(_multiplier(node), NON_NEGATIVE if domain.lower_included else POSITIVE, text)
        for condition in law.family.conditions:
            slack = ops.as_node(condition.slack(ops, *law.args))
            yield Check(slack, POSITIVE if condition.strict else NON_NEGATIVE, f"{law.name}'s {condition.words}")
    elif isinstance(law, Mixture):
        yield from (Check(weight, UNIT, "Mixture's weights must be from 0 to 1") for weight in law.weights)
        yield Check(ops.add(*law.weights), Domain(1 - SUM_TOLERANCE, 1 + SUM_TOLERANCE), "weights must sum to 1")
        for part in law.parts:
            yield from of_arguments(part, text)
    elif isinstance(law, Censored):
        yield from of_arguments(law.base, text)
        for flag in (law.right, law.left):
            if flag is not None:
                yield from finite(flag, text)
                yield Check(flag, FLAG, "a flag of Censored must be 0 or 1")
        if law.upper is not None:
            yield from finite(law.upper, text)
    else:
        if isinstance(law, Truncated):
            yield from of_arguments(law.base, text)
        lower, upper = law.bounds()
        yield from (check for end in (lower, upper) for check in finite(end, text))
        if not (is_endless(lower) or is_endless(upper)):
            yield Check(upper - lower, NON_NEGATIVE, f"{law.name}'s bounds leave it no values")


def of_outcome(law: Law, y: Node, text: Text) -> Iterator[Check]:
    if isinstance(law, Censored):  # a censored value may lie on the edge of the support
        closed = law.base.domain._replace(lower_included=True, upper_included=True)
        yield within(y, closed, text)
        if law.right is not None and math.isfinite(closed.lower):
            y = ops.where(law.right * ops.equal(y, closed.lower), min(closed.lower + 1, closed.upper), y)
            yield Check(y, law.base.domain, f"an exact value must be {law.base.domain.words}")
            return
        law = law.base
    yield within(y, law.domain, text)
    if isinstance(law, Plain) and law.family.periodic:
        yield Check(y, _RADIANS, f"{text(y)} must be in radians")
        return
    lower, upper = law.bounds()
    if not (is_endless(lower) or lower is ops.number(law.domain.lower)):
        yield Check(y - lower, NON_NEGATIVE, f"{text(y)} must be at least {text(lower)}")
    if not (is_endless(upper) or upper is ops.number(law.domain.upper)):
        yield Check(upper - y, NON_NEGATIVE, f"{text(y)} must be at most {text(upper)}")
    if isinstance(law, Plain) and law.family.total:
        total = ops.as_node(law.family.total(ops, *law.args))
        yield Check(ops.total_last(y) - total, _ZERO, f"each row of {text(y)} must sum to {text(total)}")
    if isinstance(law, Plain) and law.domain.discrete and not law.domain.rank:
        for exposure in (x for node in law.written.values() if node.unknowns and not (x := _multiplier(node)).settled):
            yield Check(
                ops.where(ops.equal(exposure, 0), y, 0), _ZERO, f"{text(y)} must be 0 where {text(exposure)} is"
            )


def _multiplier(node: Node) -> Node:
    """The data that multiply the unknowns, as an exposure does."""
    return ops.mul(*(factor for factor in ops.factors_of(ops.core(node)) if not (factor.unknowns or factor.settled)))
