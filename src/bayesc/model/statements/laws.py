"""Evaluates a distribution's arguments, and builds its law once the rows in use are known."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from bayesc.data.cells import is_number
from bayesc.errors import BayesError, SpecError
from bayesc.expr import Dimension, Node, ops
from bayesc.families import INTEGER, Law, Plain, wrapper
from bayesc.model.domains import check_argument, check_finite, check_order, unknown_behind
from bayesc.model.expressions.evaluator import Evaluator
from bayesc.model.graph import WIDTH, Axis
from bayesc.model.levels import Levels, match_by_position
from bayesc.model.spec.distributions import Distribution
from bayesc.model.statements.categories import labelled
from bayesc.model.statements.supports import check_direction, written_directions
from bayesc.model.values import Axes, Cells, Value, describe, joined
from bayesc.syntax import Tree

FIELDS = ("ICAR", "GaussianProcess")


class Draft(NamedTuple):
    """The arguments of a distribution and of its parts, in the order of `nested`."""

    values: list[Value]
    trees: list[Tree]
    ranks: list[int]
    vector: Axis | None  # what its vector and matrix arguments run over
    written: Sequence[tuple[Value, Tree]] = ()  # those arguments


def draft(scope: Evaluator, facts: Evaluator, distribution: Distribution, categories: Axis | None = None) -> Draft:
    """`categories` are those that data give to a Dirichlet."""
    if any(part.name in FIELDS for part in distribution.nested()):
        from bayesc.model.statements.fields import check_place

        check_place(scope, distribution)
        return Draft([], [], [], None)  # `build` reads the arguments, which are not taken level by level
    values: list[Value] = []
    trees, ranks = [], []
    vectors: list[int] = []
    cuts: dict[int, Value] = {}  # the classes between them stand in, while the vectors are matched
    for part in distribution.nested():
        for argument in part.arguments:
            tree, rank = argument.tree, argument.domain.rank
            owner = facts if part.name == "Censored" else scope
            if rank and scope.inputs.symbolic:
                _shape_symbol(scope, tree, (_likely_vector(scope, part, tree, [values[i] for i in vectors]),) * rank)
            if part.name == "Density" and argument.keyword == "log":
                from bayesc.model.statements.own_density import log_density

                value = log_density(scope, facts, part, tree)
            else:
                value = owner.value(tree)
            if rank and part.family and part.family.ordinal:
                cuts[len(values)] = value
                value = _classes(scope, Draft([value], [tree], [rank], None), part)
            if rank and part.name == "Dirichlet":
                value = _concentration(scope, value, categories, tree)
            if rank and part.name != "Mixture":
                vectors.append(len(values))
            elif rank and value.node.shape[-1:] != (len(part.parts),):
                cause = f"Mixture's weights have {describe(value.axes)}, and its parts number {len(part.parts)}"
                raise SpecError(cause, tree.span, "give one weight for each part, as in [w, 1 - w]")
            elif rank and value.axes[-1].labels:  # the list of parts is matched to the weights' levels
                match_by_position(scope.inputs, _places(len(part.parts)), 0, value.axes[-1], part.tree)
            elif argument.keyword == "sigma" and argument.positional and part.family:
                _refuse_variance(scope, part, tree, value.node)
            values.append(value)
            trees.append(tree)
            ranks.append(rank)
    if distribution.name == "Ordered" and scope.group and "size" not in distribution.options:
        _check_order_of_levels(scope, scope.group.axis, distribution.tree)
    found = Draft(values, trees, ranks, None)
    if not vectors:
        return found
    vector = _common_vector(scope, found, vectors, distribution)
    for i in vectors if vector.labels else ():
        for dimension in range(-ranks[i], 0):
            match_by_position(scope.inputs, values[i], dimension, vector, trees[i])
    written = [(values[i], distribution.tree if i in cuts else trees[i]) for i in vectors]
    return Draft([cuts.get(i, value) for i, value in enumerate(values)], trees, ranks, vector, written)


def _check_order_of_levels(scope: Evaluator, axis: Axis, tree: Tree) -> None:
    """An effect that rises from level to level needs their order: that of numbers, or one that was given."""
    if axis.labels and not all(map(is_number, axis.labels)):
        match_by_position(scope.inputs, _places(axis.length), 0, axis, tree)


def _places(count: int) -> Value:
    """Like any list that is written out, they can meet only levels that have an order."""
    return Value(ops.data("", np.arange(count)), (Axis(count),))


def _classes(scope: Evaluator, cuts: Draft, part: Distribution) -> Value:
    return _places(int(_common_vector(scope, cuts, [0], part).length) + 1)


def _likely_vector(scope: Evaluator, part: Distribution, tree: Tree, earlier: list[Value]) -> Axis:
    """What a symbol runs over, where a vector or a matrix is wanted."""
    if part.parts:
        return Axis(len(part.parts))
    mapped = any(one.kind == "product" and one.value == ["@"] for one in tree.walk())
    square = any(law.domain.rank == 2 for law in scope.laws.values())
    length = Dimension(int(WIDTH), "outcome") if mapped and not square else WIDTH  # X @ b need not be as long as b
    return next((value.axes[-1] for value in earlier if value.axes), Axis(length))


def _shape_symbol(scope: Evaluator, tree: Tree, axes: Axes) -> None:
    """If nothing else gives an argument these axes, one of its symbols must: by custom, the one with a capital."""
    parts = tree.walk()
    for matrix, vector in (part.args for part in parts if part.kind == "product" and part.value == ["@"]):
        inner = scope.item(vector).axes
        if matrix.kind == "name" and len(axes) == len(inner) == 1:  # it makes this vector, and not one value a row
            scope.numbers(scope.item(matrix), matrix, (*axes, *inner))
    names = [(part, scope.item(part)) for part in parts if part.kind == "name"]
    symbols = [(part, item) for part, item in names if isinstance(item, Cells) and item.column is None]
    shaped = any(isinstance(item, Value) and item.axes for _, item in names)
    if symbols and not shaped and not any(part.kind in ("list", "numbers") for part in parts):
        part, item = max(reversed(symbols), key=lambda pair: pair[0].value[0].isupper())
        scope.numbers(item, part, axes)


def _concentration(scope: Evaluator, value: Value, categories: Axis | None, tree: Tree) -> Value:
    if not value.axes:
        if categories is None:
            raise SpecError(
                "Dirichlet is given one number, and no data say how many categories there are",
                tree.span,
                f"give one for each category, as in Dirichlet([{tree.text}, {tree.text}, {tree.text}])",
            )
        return Value(ops.broadcast(value.node, (categories.length,)), (categories,))
    if categories and isinstance(categories.labels, Levels) and not value.axes[-1].labels:
        return labelled(scope.inputs, value, categories.labels, tree)
    return value


def _common_vector(scope: Evaluator, found: Draft, vectors: list[int], distribution: Distribution) -> Axis:
    values, trees, ranks = found.values, found.trees, found.ranks
    axes: Axes = ()
    for i in sorted(vectors, key=lambda i: -ranks[i]):
        node, own, tree = values[i].node, values[i].axes, trees[i]
        if not own and axes:  # one mean for every element
            values[i] = Value(ops.broadcast(node, (axes[0].length,)), axes)
            continue
        if len(own) < ranks[i] or own[-1].length != own[-ranks[i]].length or not own[-1].length:
            wanted = "a square matrix, such as [[1, 0], [0, 1]]" if ranks[i] == 2 else "a vector, such as [0.2, 0.8]"
            raise SpecError(f"{tree.text} has {describe(own)}, where {distribution.name} needs {wanted}", tree.span)
        if len(own) == ranks[i] and own[0].rows:
            scope.inputs.reduce(node)
            if scope.group and node.unknowns and own[0].length == scope.group.codes.node.size:
                raise SpecError(f"{tree.text} is one number for each group, where a vector is needed", tree.span)
        last = own[-1] if own[-1].labels else Axis(own[-1].length)
        if axes and axes[0].length != last.length:
            cause = f"{tree.text} runs over {last.length} elements, but the other argument over {axes[0].length}"
            raise SpecError(cause, tree.span, "give them the same length")
        axes = joined(axes, (last,), (trees[vectors[0]], tree)) if axes else (last,)
    if axes[0].length < 2 and distribution.name == "Dirichlet":
        raise SpecError("a Dirichlet needs at least two categories, and has one", trees[0].span, "list them all")
    return axes[0]


def _refuse_variance(scope: Evaluator, part: Distribution, tree: Tree, node: Node) -> None:
    """Textbooks write N(0, 10^2), and put an InverseGamma prior on that second argument."""
    random = [factor for factor in ops.factors_of(node) if factor.unknowns]
    name = unknown_behind(random[0]) if len(random) == 1 else None
    if name and isinstance(prior := scope.laws[name], Plain) and prior.family.variance_prior:
        reason = f"{tree.text} reads as a variance, since {name} has the prior {prior.name}"
    elif _is_a_square(scope, tree):
        reason = f"{tree.text} reads as a variance"
    else:
        return
    has_var = part.family is not None and "var" in part.family.keywords
    as_variance = f"var={tree.text}" if has_var else f"sqrt({tree.text})"
    meaning = "standard deviation" if has_var else "scale"
    raise SpecError(
        f"{part.name}'s positional argument is a {meaning}, but {reason}",
        tree.span,
        f"write {as_variance} if it is the variance, or sigma={tree.text} if it is the {meaning}",
    )


def _is_a_square(scope: Evaluator, tree: Tree) -> bool:
    while (tree := scope.inputs.program.definition(tree)).kind == "product" and set(tree.value) == {"/"}:
        tree = tree.args[0]
    return tree.kind == "power" and tree.args[1].kind == "number" and tree.args[1].value == 2


def build(scope: Evaluator, part: Distribution, nodes: Iterator[Node]) -> Law:
    """The law, checked, from the nodes of a draft."""
    if part.name in FIELDS:
        from bayesc.model.statements.fields import law_of

        return law_of(scope, part)
    given = {argument.keyword: next(nodes) for argument in part.arguments}
    try:
        _check_arguments(scope, part, given.values())
    except SpecError as fault:
        raise _if_swapped(scope, part, given, fault) from None
    if part.family:
        law = Plain(part.family, (), given)
        for condition in part.family.conditions:
            slack = ops.as_node(condition.slack(ops, *law.args))
            check_order(scope.inputs, slack, condition.strict, f"{part.name}'s {condition.words}", part.tree)
        return law
    parts = [build(scope, inner, nodes) for inner in part.parts]
    if part.name == "Density":
        from bayesc.model.statements.own_density import symbol_in

        given["value"] = symbol_in(given["log"], scope.inputs.program, part)
    elif part.name == "Shifted" and parts[0].domain.discrete and given["by"].unknowns:
        check_argument(scope, given["by"], INTEGER, f"the shift of {parts[0].name}", part.arguments[0].tree)
    try:
        wrapped = wrapper(part.name).from_call(parts, given)
    except SpecError as fault:
        raise SpecError(fault.cause, part.tree.span, fault.fix) from None
    for requirement in wrapped.requirements():
        check_order(scope.inputs, *requirement, part.tree)
    return wrapped


def _check_arguments(scope: Evaluator, part: Distribution, nodes: Iterable[Node]) -> None:
    directions = written_directions(scope.inputs.program, part)
    for argument, node in zip(part.arguments, nodes, strict=True):
        if argument.tree in directions and node.settled:
            check_direction(scope.inputs, node, part.name, argument.tree)
        if part.family or argument.keyword not in ("lower", "upper"):
            log_odds = argument.keyword == "logit" and not argument.domain.rank and node.unknowns  # may be infinite
            check_finite(scope.inputs, [ops.logistic(node) if log_odds else node], argument.tree)
            check_argument(scope, node, argument.domain, f"{part.name}'s {argument.keyword}", argument.tree)
        elif part.name != "Censored":  # a bound may be infinite, and a censoring bound empty
            check_finite(scope.inputs, [ops.atan(node) if node.settled and node.shape else node], argument.tree)


def _if_swapped(scope: Evaluator, part: Distribution, given: dict[str, Node], fault: SpecError) -> SpecError:
    """BUGS puts the probability before the count."""
    kinds = [(argument.domain.discrete, argument.domain.rank, argument.positional) for argument in part.arguments]
    if kinds == [(True, 0, True), (False, 0, True)]:
        with suppress(BayesError):
            _check_arguments(scope, part, reversed(given.values()))
            swapped = ", ".join(argument.tree.text for argument in reversed(part.arguments))
            return SpecError(fault.cause, fault.span, f"the order is {', '.join(given)}: write {part.name}({swapped})")
    return fault
