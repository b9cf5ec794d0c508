"""The statements that hold `predicted`, which are taken after the forecast."""

from bayesc.errors import SpecError
from bayesc.model.spec.declared import Variable
from bayesc.model.spec.program import Program
from bayesc.model.spec.signatures import is_call
from bayesc.syntax import Tree


def predicted_in(variable: Variable) -> list[Tree]:
    statements = [*(statement for statement, _ in variable.laws), variable.first, variable.observe]
    roots = [root for one in statements if one for root in (one.body, one.condition) if root]
    return [tree for root in roots for tree in root.walk() if is_call(tree, "predicted")]


def after_forecast(program: Program) -> dict[str, Tree]:
    """The names that depend on a `predicted`, each with one such call."""
    found: dict[str, Tree] = {}
    for variable in program.order if "predicted" in program.spec.text else ():
        inherited = [found[name] for name in variable.needs if name in found]
        if calls := predicted_in(variable) + inherited:
            found[variable.name] = calls[0]
    return found


def read_at_new_rows(program: Program) -> dict[str, None]:
    """The names that stand inside a `predicted`, and those behind them."""
    calls = [call for name in after_forecast(program) for call in predicted_in(program.variables[name])]
    return program.behind(tree.value for call in calls for tree in call.walk() if tree.kind == "name")


def observed_too_late(name: str, call: Tree) -> SpecError:
    cause = f"{name} is observed, but depends on {call.text}, which is known only after the fit"
    return SpecError(cause, call.span, "write the expression itself, without predicted")
