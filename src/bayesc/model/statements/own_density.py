"""Evaluates the expression of a `Density`, in which a variable's name stands for its own value."""

from bayesc.errors import SpecError
from bayesc.expr import Node, find, ops
from bayesc.model.expressions.evaluator import Evaluator
from bayesc.model.spec.distributions import Distribution
from bayesc.model.spec.program import Program
from bayesc.model.spec.signatures import runs_down
from bayesc.model.statements.sizes import size_of
from bayesc.model.values import Axes, Value, plain_axes, shape_of
from bayesc.syntax import Tree


def log_density(scope: Evaluator, facts: Evaluator, part: Distribution, tree: Tree) -> Value:
    """That of an outcome is of one value. That of an unknown vector may be of each element, or of the whole."""
    name = scope.inputs.program.statement_of(part).name
    axes = () if name in scope.observed else _axes(scope, facts, part)
    symbol, before = ops.data(name, None, shape_of(axes)), scope.names.get(name)
    absent = scope.absent.pop(name, None)
    try:
        if not axes:
            _refuse_reductions(name, tree)
        scope.names[name] = Value(symbol, axes)
        value = scope.value(tree)
    finally:
        scope.names.pop(name, None)
        scope.names.update({name: before} if before else {})
        scope.absent.update({name: absent} if absent else {})
    if axes and not value.axes:  # of the whole, which its elements share equally
        return Value(ops.broadcast(value.node / symbol.size, symbol.shape), axes)
    return value


def symbol_in(log: Node, program: Program, part: Distribution) -> Node:
    name = program.statement_of(part).name
    return next((node for node in find([log], "data") if node.attr == name), ops.data(name, None, ()))


def _axes(scope: Evaluator, facts: Evaluator, part: Distribution) -> Axes:
    size = part.options.get("size")
    return (*([scope.group.axis] if scope.group else []), *plain_axes(size_of(facts, size) if size else ()))


def _refuse_reductions(name: str, tree: Tree) -> None:
    """Of one value, a sum would quietly be that value."""
    for call in tree.walk():
        if runs_down(call) and name in call.names():
            raise SpecError(
                f"in its own Density {name} is one value, so {call.text} has no meaning",
                call.span,
                f"write the log density of one value of {name}; those of all its values are added",
            )
