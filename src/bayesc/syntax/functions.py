"""A spec's own functions. Each call is replaced by the function's body, so no later stage knows of them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from bayesc.errors import Span, SpecError
from bayesc.reach import Cycle, in_order
from bayesc.syntax.tree import Function, Statement, Tree

MOST_TERMS = 200_000  # that calls may add to one spec: about a second's work for the later stages

_Arguments = Mapping[str, tuple[Tree, Any]]  # each as it was written, with the arguments that were in force there


def functions_of(definitions: Iterable[Tree]) -> dict[str, Function]:
    found: dict[str, Function] = {}
    for tree in definitions:
        (name, *arguments), body = tree.args[0].args, tree.args[1]
        names = tuple(one.value for one in arguments)
        if first := found.get(name.value):
            cause = f"the function {name.value} is defined twice: here and on line {first.span.line}"
            raise SpecError(cause, name.span, "remove one, or rename it")
        if len(set(names)) < len(names):
            raise SpecError(f"{name.value} has two arguments of one name", tree.args[0].span, "rename one")
        _refuse_lookalike(name, names, body)
        found[name.value] = Function(names, body, name.span)

    def calls(name: str) -> list[str]:
        return [tree.value for tree in found[name].body.walk() if tree.kind == "call" and tree.value in found]

    try:
        in_order(found, calls)
    except Cycle as cycle:
        names = (*cycle.args, cycle.args[0])
        raise SpecError(
            f"the function {names[0]} calls itself: {' -> '.join(names[:20])}",
            found[names[0]].span,
            "write a closed form; for a value that depends on its last, declare a series: x[t] = f(x[t - 1])",
        ) from None
    return found


def _refuse_lookalike(name: Tree, arguments: tuple[str, ...], body: Tree) -> None:
    """BUGS and textbooks write logit(p) = a + b * x to define p."""
    inverse = {"logit": "logistic({})", "log": "exp({})", "probit": "Phi({})", "cloglog": "1 - exp(-exp({}))"}
    used = set(body.names())
    if name.value == "levels" and used.isdisjoint(arguments):
        raise SpecError("this is not how levels are declared", name.span, 'write levels risk = ["Low", "High"]')
    if name.value in inverse and len(arguments) == 1 and arguments[0] not in used:
        fix = f"write {arguments[0]} = {inverse[name.value].format(body.text)}"
        raise SpecError(f"this would define a function {name.value}, and not {arguments[0]}", name.span, fix)


class Inliner:
    def __init__(self, functions: Mapping[str, Function]) -> None:
        self.functions, self.room = functions, MOST_TERMS

    def statement(self, statement: Statement) -> Statement:
        condition = statement.condition and self.tree(statement.condition)
        return statement._replace(body=self.tree(statement.body), condition=condition)

    def tree(self, root: Tree) -> Tree:
        """Every use of an argument gets its own copy, as if the body had been typed out."""
        done: list[Tree] = []
        # A tree, the arguments in force, the span of the call that it stands for, and whether its own args are done.
        pending: list[tuple[Tree, _Arguments | None, Span | None, bool]] = [(root, None, None, False)]
        while pending:
            tree, arguments, span, ready = pending.pop()
            if ready:
                first = len(done) - len(tree.args)
                done[first:] = [Tree(tree.kind, tree.value, tuple(done[first:]), span or tree.span)]
                continue
            self.room -= arguments is not None
            if self.room < 0:
                cause = f"with its functions written out, this passes the limit of {MOST_TERMS:,} terms"
                raise SpecError(cause, root.span, "give names to the inner calls, so that each is computed once")
            if arguments and tree.name in arguments:
                argument, outer = arguments[tree.value]
                pending.append((argument, outer or {}, None, False))
            elif tree.kind == "call" and (function := self.functions.get(tree.value)):
                given = {name: (argument, arguments) for name, argument in _bound(tree, function).items()}
                pending.append((function.body, given, (span or tree.span) if function.body.args else None, False))
            else:
                pending.append((tree, arguments, span, True))
                pending += [(arg, arguments, None, False) for arg in reversed(tree.args)]
        return done[0]


def _bound(call: Tree, function: Function) -> dict[str, Tree]:
    if (given := call.bound(function.arguments)) is None:
        usage = f"{call.value}({', '.join(function.arguments)})"
        cause = f"{call.text} does not give each argument of {usage} once"
        raise SpecError(cause, call.span, f"write {usage}, as on line {function.span.line}")
    return given
