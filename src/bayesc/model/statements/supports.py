"""Checks that observed values lie in their supports."""

import math

import numpy as np

from bayesc.data import label_of
from bayesc.expr import Array, Node, ops, show
from bayesc.families import Censored, Law, Mixture, Plain, Wrapper
from bayesc.model.domains import first_outside, multiplier, refusal, shown_value
from bayesc.model.inputs import Inputs
from bayesc.model.spec.distributions import Distribution
from bayesc.model.spec.program import Program
from bayesc.syntax import Tree, quoted

FULL_TURN = 2 * math.pi + 1e-3  # 6.2832 is a full turn, rounded


def check_outcome(inputs: Inputs, law: Law, x: Node, name: str, tree: Tree) -> None:
    """Data of probability 0 whatever the unknowns are."""
    if _is_angle(law) and (beyond := np.abs(x.value) > FULL_TURN).any() and not _may_wrap(inputs, x):
        position = int(np.argmax(beyond))
        cause = f"{name} is {label_of(x.value.flat[position])}, which looks like degrees: {_title(law)} takes radians"
        fix = f"for degrees, write observe {quoted(name)} = {quoted(name)} * 0.0174532925; keep radians within 2 pi"
        raise refusal(inputs, x, position, cause, tree, fix)
    fault = _outside(law, x)
    if fault:
        position, words = fault
        shown = shown_value(x.value, position, law.domain)
        cause = f"{name} is {shown}" if law.domain.rank < 2 else f"{name} is outside its support"
        cause += f", but under {_title(law)} it must be {words}"
        raise refusal(inputs, x, position, cause, tree, "correct the data, or choose a distribution that allows them")


def written_directions(program: Program, part: Distribution) -> list[Tree]:
    """The mean direction of a periodic family, if it is given as it stands. One that is computed may be a phase."""
    trees = [one.tree for one in part.arguments if one.keyword == "mu"] if part.family and part.family.periodic else []
    return [tree for tree in trees if not _is_computed(program, tree)]


def _is_computed(program: Program, tree: Tree) -> bool:
    variable = program.variables.get(program.aliases(tree.value)[-1]) if tree.kind == "name" else None
    body = variable.first.body if variable else tree
    return any(one.kind in ("sum", "product", "power", "call") for one in body.walk())


def check_direction(inputs: Inputs, mu: Node, family: str, tree: Tree) -> None:
    if (beyond := np.abs(mu.value) > FULL_TURN).any():
        position = int(np.argmax(beyond))
        cause = f"{family}'s mu is {label_of(mu.value.flat[position])}, which looks like degrees: it takes radians"
        fix = f"write {tree.text} * 0.0174532925 for degrees, or 1 * {tree.text} for radians past a full turn"
        raise refusal(inputs, mu, position, cause, tree, fix)


def _may_wrap(inputs: Inputs, x: Node) -> bool:
    source = inputs.source_of(x)
    return bool(source and source.column.given.any_angle)


def _is_angle(law: Law) -> bool:
    if isinstance(law, Wrapper):
        return _is_angle(law.base)
    if isinstance(law, Mixture):
        return any(map(_is_angle, law.parts))
    return isinstance(law, Plain) and law.family.periodic


def _title(law: Law) -> str:
    return f"{law.name}({_title(law.base)})" if isinstance(law, Wrapper) else law.name


def _outside(law: Law, x: Node) -> tuple[int, str] | None:
    """The first value that the law rules out, and what a value must be."""
    if isinstance(law, Censored):
        return _outside_censored(law, x)
    values, domain = x.value, law.domain
    if (position := first_outside(values, domain)) is not None:
        return position, domain.words
    if isinstance(law, Mixture) and not domain.rank:
        allowed = ops.add(*(part.allows(x) for part in law.parts))
        return _first_false(allowed.value > 0, x, "a value that one of its parts allows") if allowed.settled else None
    if not isinstance(law, Plain) or (law.family.bounds and not law.family.periodic):
        for bound, holds, words in zip(law.bounds(), (np.greater_equal, np.less_equal), ("least", "most"), strict=True):
            if bound.settled and bound.shape and (fault := _first_false(holds(values, bound.value), x, words)):
                return fault[0], f"at {words} {label_of(np.broadcast_to(bound.value, x.shape).flat[fault[0]])}"
    if isinstance(law, Plain) and domain.discrete and (fault := _without_exposure(law, x)):
        return fault
    if isinstance(law, Plain) and law.family.total and (total := ops.as_node(law.family.total(ops, *law.args))).settled:
        totals = np.broadcast_to(total.value, x.shape[:-1])
        if (wrong := values.sum(axis=-1) != totals).any():
            return int(np.argmax(wrong)) * x.shape[-1], f"a vector that sums to {label_of(totals[wrong].flat[0])}"
    return None


def _without_exposure(law: Plain, x: Node) -> tuple[int, str] | None:
    """Where a multiplier is 0 the unknowns drop out, and a count may be impossible."""
    random = [argument for argument in law.written.values() if argument.unknowns]
    column = multiplier(random[0]) if len(random) == 1 and not law.domain.rank else None
    if column is None or column.value.all():
        return None
    density = law.substituted({random[0]: ops.ZERO}).log_density(x)
    if not density.settled:
        return None
    possible = (column.value != 0) | (density.value != -math.inf)
    return _first_false(possible, x, f"a value that can occur where {show(column)} is 0")


def _outside_censored(law: Censored, x: Node) -> tuple[int, str] | None:
    """A bound may lie on the edge of the support, where an exact value may not."""
    values, domain = x.value, law.base.domain
    fault = None
    if first_outside(values, domain) is not None:
        exact = law.cases(x).get("exact", ops.ZERO).value != 0
        closed = domain._replace(lower_included=True, upper_included=True)
        fault = _first_false(np.where(exact, domain.contains(values), closed.contains(values)), x, domain.words)
    if law.left is not None and not (domain.discrete or law.base.has_points):
        fault = fault or _first_false(
            (law.left.value == 0) | (values > domain.lower), x, "above its least value, if left-censored"
        )
    for bound, holds in zip(law.base.bounds(), (np.greater_equal, np.less_equal), strict=True):
        if bound.settled and bound.shape:
            fault = fault or _first_false(holds(values, bound.value), x, "within its bounds")
    if law.upper is not None:
        fault = fault or _first_false(values <= law.upper.value, x, "at most its upper bound")
    return fault


def _first_false(holds: Array, x: Node, words: str) -> tuple[int, str] | None:
    return None if holds.all() else (int(np.argmin(np.broadcast_to(holds, x.shape))), words)
