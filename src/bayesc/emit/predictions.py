"""Tells a spec's predictions from its outcomes, which `run` does by the columns that it is given."""

from collections.abc import Container

from bayesc.model import Program
from bayesc.model.spec.signatures import REDUCTIONS
from bayesc.reach import reached
from bayesc.syntax import Statement, Tree

_STRONG_WORDS = {"next", "future", "pred", "predicted", "prediction", "forecast"}
_WEAK_WORDS = {"new", "rep", "tilde"}


def predictions_of(program: Program) -> list[str]:
    """The leaves that look like predictions, if another variable is left to observe.

    A mistake cannot give a wrong number: the source refuses a table with a prediction's column, or with no outcome's.
    """
    asked = _asked_about(program)
    found = [name for name in program.leaves if name in asked or _is_named_as_prediction(name, program.leaves)]
    found = [name for name in found if not program.variables[name].observe]
    informed = program.behind(_outcomes(program, found))
    found = [name for name in found if name in asked or not _has_own_parameter(program, name, informed)]
    return found if any(map(program.has_random_parent, _outcomes(program, found))) else []


def _is_named_as_prediction(name: str, leaves: list[str]) -> bool:
    """`new_users` alone is a likely outcome, so a weaker word counts only beside an outcome's name, as in `y_new`."""
    words = name.lower().split("_")
    stem = "_".join(word for word in words if word not in _WEAK_WORDS)
    return not _STRONG_WORDS.isdisjoint(words) or any(stem == other.lower() != name.lower() for other in leaves)


def _has_own_parameter(program: Program, name: str, informed: Container[str]) -> bool:
    """One that only its data could inform, as `p_new` is beside `p_old`, shows an outcome whatever its name."""
    others = (program.variables.get(other) for other in program.behind([name]) if other != name)
    return any(
        one and one.random and one.name not in informed and not program.has_random_parent(one.name) for one in others
    )


def _asked_about(program: Program) -> set[str]:
    """The variables whose value a query reads, as `P(next_month > 6)` does."""
    reads = {one.name: one.first.body.names(_keeps_values) for one in program.order if not one.random}
    return set(reached((one.name for one in program.order if one.query), lambda name: reads.get(name, ())))


def without(program: Program, predictions: list[str]) -> tuple[Statement, ...]:
    """The statements that the other outcomes need."""
    needed = set(program.behind(_outcomes(program, predictions)))
    for name, statement in program.levels.items():
        if name in needed:
            needed.update(program.behind(statement.body.names()))
    return tuple(statement for statement in program.spec.statements if statement.name in needed)


def refusal(prediction: str) -> str:
    return f"{prediction} was emitted as a prediction; to use its column, add `observe {prediction}` and emit again"


def _outcomes(program: Program, predictions: list[str]) -> list[str]:
    leaves = set(program.leaves).difference(predictions)
    return [variable.name for variable in program.order if variable.observe or variable.name in leaves]


def _keeps_values(tree: Tree) -> bool:
    """`mean(y)` is rather a summary of data."""
    return not (tree.kind == "call" and tree.value in REDUCTIONS and len(tree.positional) == 1)
