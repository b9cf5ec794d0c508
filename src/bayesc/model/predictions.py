"""What a fit is asked to predict: steps ahead, and the statements that hold `predicted` and follow the forecast."""

from collections.abc import Collection

from bayesc.data import Dataset
from bayesc.errors import SpecError
from bayesc.model.spec.declared import Variable
from bayesc.model.spec.program import Program
from bayesc.model.spec.signatures import is_call, reduces_rows
from bayesc.syntax import Tree


class Ahead(Dataset):
    """A request for the next steps of every series. Their rows are made once the fit has settled the steps."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count


def predicted_in(variable: Variable) -> list[Tree]:
    statements = filter(None, [*variable.statements, variable.observe])
    return [tree for statement in statements for tree in statement.walk() if is_call(tree, "predicted")]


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
    return program.behind(name for call in calls for name in call.names())


def about_predictions(query: Tree, outcomes: Collection[str]) -> Tree | None:
    """A query of outcomes that would be certain at the fitted rows, as one of their predictions; or None.

    A reduction or a fixed position always means the fitted rows, so the chance of one is refused as idle.
    """
    body, *rest = query.args
    if not any(name in outcomes for name in body.names()):
        return None
    if not any(tree.kind == "index" or reduces_rows(tree) for tree in body.walk()):
        return Tree(query.kind, query.value, (Tree("call", "predicted", (body,), body.span), *rest), query.span)
    if query.value == "P":
        cause = f"{body.text} is about the fitted rows, where it is already known"
        raise SpecError(cause, body.span, f"for the new rows, write predicted({body.text})")
    return None


def observed_too_late(name: str, call: Tree) -> SpecError:
    cause = f"{name} is observed, but depends on {call.text}, which is known only after the fit"
    return SpecError(cause, call.span, "write the expression itself, without predicted")
