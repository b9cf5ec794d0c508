"""The data whose rows a derived quantity or a query takes together, as in `sum(N * p[g], by=region)`."""

from functools import lru_cache

from bayesc.model import Program
from bayesc.model.spec.signatures import is_call, reduces_rows


@lru_cache(maxsize=64)
def totalled(program: Program) -> dict[str, bool]:
    """With whether `by=` shows each to be a column. Any other may be a plain vector, as in `sum(cost * share)`."""
    found: dict[str, bool] = {}
    for variable in program.order:
        if variable.random or variable.name in program.parents:
            continue
        for call in variable.first.body.walk():
            if reduces_rows(call) or is_call(call, "rank", "cumsum"):
                names = call.names()
                for name in program.behind_definitions(names):
                    found[name] = found.get(name, False) or "by" in call.keywords
    return found
