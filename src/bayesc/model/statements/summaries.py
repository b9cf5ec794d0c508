"""An outcome that is known only by published statistics."""

import math

from bayesc.errors import SpecError
from bayesc.expr import ops
from bayesc.families import COUNT, NON_NEGATIVE, REAL
from bayesc.model.domains import check_argument, check_finite, first_outside, refusal
from bayesc.model.expressions.evaluator import Evaluator
from bayesc.model.graph import Observation, Summary
from bayesc.model.spec.distributions import Distribution
from bayesc.model.statements import laws
from bayesc.model.statements.observations import checked_weight, columns_in_use
from bayesc.model.values import shape_of
from bayesc.syntax import Statement, Tree


def summarised(scope: Evaluator, facts: Evaluator, statement: Statement, part: Distribution, call: Tree) -> Observation:
    """`observe y = summary(...)`. Whether the statistics suffice for the law is the planner's to say."""
    found = {}
    for key, tree in call.keywords.items():
        node = facts.value(tree).node
        check_finite(scope.inputs, [node], tree)
        if node.size != 1 or not node.settled:
            raise SpecError(
                f"summary's {key} must be one known number", tree.span, "write one statement for each study"
            )
        domain = {"n": COUNT._replace(lower=1), "mean": REAL, "sd": NON_NEGATIVE}[key]
        check_argument(scope, node, domain, f"summary's {key}", tree)
        found[key] = float(node.value.item())
    draft = laws.draft(scope, facts, part)
    nodes, axes = scope.aligned(draft.values, draft.trees, draft.ranks)
    option = part.options.get("weight")
    weight = checked_weight(scope, facts.value(option).node, option) if option else None
    alike = not (statement.condition or "size" in part.options or (weight is not None and weight.shape))
    if not alike or part.family is None or part.rank or math.prod(shape_of(axes)) != 1:
        cause = f"a summary stands for rows that are alike under one plain family, which {statement.name}'s are not"
        raise SpecError(cause, call.span, "give the rows themselves")
    law = laws.build(scope, part, iter(nodes))
    value = ops.data(statement.name, [found["mean"]])
    domain = law.domain._replace(kind="real")
    if first_outside(value.value, domain) is not None:
        cause = f"a mean of {part.name} values must be {domain.words}"
        raise refusal(scope.inputs, value, 0, cause, call.keywords["mean"], "give the mean of one row's value")
    summary = Summary(found["n"], found["mean"], found.get("sd"))
    columns = columns_in_use(scope.inputs, statement.target)
    return Observation(statement.name, law, value, statement.span, weight, None, columns, summary)
