"""Declares what is not observed: random variables and derived quantities."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from bayesc.data import Column
from bayesc.errors import SpecError
from bayesc.expr import Array, Interval, interval, ops
from bayesc.families import Law, Mixture, Plain, Point
from bayesc.model.domains import check_finite
from bayesc.model.expressions.evaluator import MOST_ELEMENTS, Evaluator
from bayesc.model.expressions.groups import by_group
from bayesc.model.graph import Axis, Quantity
from bayesc.model.levels import match_by_position
from bayesc.model.spec.distributions import Distribution
from bayesc.model.spec.signatures import is_call
from bayesc.model.statements import laws
from bayesc.model.statements.categories import categories_of
from bayesc.model.statements.row_selection import kept
from bayesc.model.statements.sizes import size_of
from bayesc.model.values import Axes, Item, Value, describe, is_keyed, plain_axes, shape_of
from bayesc.syntax import Statement, Tree, quoted

Role = Literal["parameter", "prediction"]


def named(name: str, item: Item) -> Item:
    """A list of numbers takes the name that it is given, by which a formula then shows it."""
    if isinstance(item, Value) and item.node.op == "data" and not item.node.attr:
        return item._replace(node=ops.data(name, item.node.value))
    return item


def defined(scope: Evaluator, statement: Statement) -> Item:
    if not statement.groups:
        return named(statement.name, scope.item(statement.body))
    with scope.grouped(statement) as group:
        item = scope.item(statement.body)
        value = by_group(scope, scope.numbers(item, statement.body), statement.body)
    axes = value.axes
    if not (axes and is_keyed(axes[0])):
        _refuse_whole_sum(scope, statement)
    if axes and (axes[0].length != group.axis.length or axes[0].labels not in (None, group.axis.labels)):
        cause = f"{statement.name} has {describe((group.axis,))}, but {statement.body.text} has {describe(axes)}"
        raise SpecError(cause, statement.body.span, "index each grouped variable by its columns")
    if axes:
        match_by_position(scope.inputs, value, 0, group.axis, statement.body)
    axes = (group.axis, *axes[1:])
    return value._replace(node=ops.broadcast(value.node, shape_of(axes)), axes=axes)


def _refuse_whole_sum(scope: Evaluator, statement: Statement) -> None:
    """Of a definition over groups that gives them all one value."""
    program, columns = scope.inputs.program, statement.columns
    own = statement.body.names()
    behind = (program.variables.get(name) for name in program.behind_definitions(own))
    for body in [statement.body, *(one.first.body for one in behind if one and not one.random)]:
        own_rows = body.walk(lambda tree: not is_call(tree, "predicted"))
        for call in (tree for tree in body.walk() if is_call(tree, "sum", "mean") and not tree.keywords):
            if call not in own_rows or any(map(is_keyed, scope.item(call.args[0]).axes)):
                by = quoted(columns[0]) if len(columns) == 1 else f"[{', '.join(map(quoted, columns))}]"
                raise SpecError(
                    f"{statement.name} would be the same for every {' and '.join(columns)}, "
                    f"since {call.text} runs over them all",
                    call.span,
                    f"write {call.value}({call.args[0].text}, by={by}); for one overall value, drop the brackets "
                    f"after {statement.name}",
                )


def derived(scope: Evaluator, name: str, item: Item, tree: Tree) -> Quantity:
    """A name or an expression, as it is reported."""
    value = scope.numbers(item, tree)
    check_finite(scope.inputs, [value.node], tree)
    role: Literal["derived", "query"] = "derived" if value.node.unknowns or value.node.settled else "query"
    return Quantity(name, role, value.node, value.axes, tree.span)


class Drafted(NamedTuple):
    law: Law
    axes: Axes
    levels: Sequence[str] | None = None  # the label that each of its values stands for


def new_unknown(scope: Evaluator, name: str, role: Role, statement: Statement, like: Drafted, **how: Any) -> Quantity:
    """Makes it known to the scope. `how` says how it is printed."""
    law, axes, levels = like
    scope.count += math.prod(shape_of(axes))
    check_count(scope.count, statement)
    scope.laws[name], scope.ranges[name] = law, range_of(law, scope.ranges)
    if role == "prediction":
        scope.predictions.add(name)
    return Quantity(name, role, ops.unknown(name, shape_of(axes)), axes, statement.span, law, levels, **how)


class Unknown:
    """A random variable with no data, while its shape is being settled."""

    def __init__(
        self,
        scope: Evaluator,
        facts: Evaluator,
        statement: Statement,
        distribution: Distribution,
        categories: Axis | None = None,
        like: Axes | None = None,
    ) -> None:
        """`like` are the axes of the data that it is a prediction of, which stand in for its groups and size."""
        self.scope, self.statement, self.distribution = scope, statement, distribution
        with scope.grouped(statement if like is None else None) as group:
            self.draft = draft = laws.draft(scope, facts, distribution, categories)
            if draft.vector and not distribution.rank and not scope.inputs.symbolic:
                data = facts.names.get(statement.name)
                vector = categories_of(scope.inputs, statement.target, data, draft.vector, draft.written)
                self.draft = draft._replace(vector=vector)
            size = distribution.options.get("size")
            if like is None:
                like = (*((group.axis,) if group else ()), *plain_axes(size_of(facts, size) if size else ()))
                if categories:
                    like += (categories,) * scope.inputs.program.ranks.get(statement.name, 0)
            check_count(math.prod(shape_of(like)), statement)
            frame = Value(ops.broadcast(ops.ZERO, shape_of(like)), like)
            nodes, self.axes = scope.aligned(
                [frame, *draft.values], [statement.target, *draft.trees], [0, *draft.ranks]
            )
        self.nodes = nodes[1:]
        if like and shape_of(self.axes) != shape_of(like):
            cause = f"{statement.name} has {describe(like)}, but its arguments have {describe(self.axes)}"
            raise SpecError(cause, statement.body.span, "give size= the whole shape, as in size=[4, 3]")

    def keep(self, rows: Array, axis: Axis | None = None) -> None:
        """Just these rows, which keep their numbers unless `axis` labels them."""
        if not rows.all():
            keep = np.broadcast_to(rows, shape_of(self.axes))
            self.nodes, chosen = kept(self.scope.inputs, self.nodes, self.draft.ranks, keep)
            rest = self.axes[1:] if len(chosen) * math.prod(keep.shape[1:]) == keep.sum() else ()
            self.axes = (Axis(len(chosen), list(map(str, chosen.tolist())), rows=True), *rest)
        if axis:
            self.axes = (axis, *self.axes[1:])

    def drop_single_row(self) -> None:
        """A prior's arguments from a table of one row are constants."""
        if self.axes == (Axis(1, rows=True),):
            pairs = zip(self.nodes, self.draft.ranks, strict=True)
            self.nodes = [ops.reshape(node, node.shape[node.ndim - rank :]) for node, rank in pairs]
            self.axes = ()

    def drafted(self) -> Drafted:
        name, vector, rank = self.statement.name, self.draft.vector, self.distribution.rank
        if rank and not (vector or self.axes):
            cause = f"{self.distribution.name} is not told how many elements {name} has"
            raise SpecError(cause, self.statement.body.span, "give size=, as in size=3")
        # With no vector among the arguments, the last axis is that of one value.
        axes = self.axes + ((vector,) * rank if vector else self.axes[-1:] * (rank - 1))
        law = laws.build(self.scope, self.distribution, iter(self.nodes))
        levels = vector.labels if vector and not rank else None
        if levels and isinstance(law, Plain) and (numbers := Column.of(name, list(levels))).numeric:
            return Drafted(_on_numbers(law, numbers.numbers()), axes)
        return Drafted(law, axes, levels)

    def declare(self, name: str, role: Role, shown: str | None = None) -> Quantity:
        drafted = self.drafted()
        if role == "prediction" and drafted.law.name == "Density":
            from bayesc.families.laws.density import no_predictions

            raise no_predictions(self.statement.name, self.statement.span)
        if role == "prediction" and not drafted.law.proper:
            raise SpecError(
                f"{name} has an improper distribution, and no observed variable depends on it",
                self.statement.span,
                "use it in the distribution of an observed variable, or give it a proper prior",
            )
        return new_unknown(self.scope, name, role, self.statement, drafted, shown=shown)


def _on_numbers(law: Plain, numbers: Array) -> Law:
    """A Categorical whose labels are numbers, as the faces of a die are, takes those numbers as its values."""
    if (numbers == np.arange(len(numbers))).all():
        return law
    chances = law.family.chances(ops, *law.args) if law.family.chances else law.args[0]
    return Mixture.from_call([Point(float(number)) for number in numbers], {"weights": chances})


def check_count(count: int, statement: Statement) -> None:
    if count > MOST_ELEMENTS:
        cause = f"{statement.name} is too large: it takes the model past the limit of 10 million unknowns"
        raise SpecError(cause, statement.span, "use a smaller size, or fewer groups")


def range_of(law: Law, ranges: dict[str, Interval]) -> Interval:
    domain = law.domain
    if isinstance(law, Plain) and (not law.family.bounds or law.family.periodic):
        return domain.lower, domain.upper
    lower, upper = law.bounds()
    return max(domain.lower, interval(lower, ranges)[0]), min(domain.upper, interval(upper, ranges)[1])
