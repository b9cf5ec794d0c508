"""What a hover says of a name, in Markdown. The posterior is that of `explain` with no data."""

import multiprocessing
import os
import re
import threading
from functools import lru_cache
from itertools import dropwhile
from typing import NamedTuple

from bayesc import syntax
from bayesc.derive.document import Document, Section
from bayesc.editor.assistance import usages
from bayesc.editor.outline import Outline, Symbol
from bayesc.errors import BayesError
from bayesc.fit.explain import of_graph
from bayesc.model import Program, elaborate
from bayesc.model.inputs import Absent

_BEFORE_THE_RESULT = ("prior", "that is", "likelihood", "kernel", "")
_LONGEST_QUOTE = 1000


class Description(NamedTuple):
    role: str
    detail: str = ""


def at_once(outline: Outline, symbol: Symbol) -> str | None:
    """For all but the variables that the spec defines, which need `of_submodel`."""
    if symbol.kind == "variable":
        if outline.definitions(symbol):
            return None
        role = "the constant 3.14159..., unless data give it" if symbol.name == "pi" else "data"
        return _block(f"{symbol.name}: {role}") + "\n\nNo statement defines it."
    found = usages(outline, symbol.function or symbol.name)
    if symbol.kind == "argument":
        values = next((words for usage in found for name, words in usage.arguments if name == symbol.name), "")
        return _block(f"{symbol.name}: an argument of {symbol.function}{f'; {values}' * bool(values)}")
    if not found:
        return ""
    return _block("\n".join(usage.text for usage in found), "bayes") + "\n\n" + _block(found[0].description)


def of_variable(outline: Outline, symbol: Symbol, known: dict[str, Description] | str) -> str:
    """`known` is what `of_submodel` gave, or the reason for having nothing."""
    statements = "\n".join(outline.text_of(passage) for passage, _ in outline.definitions(symbol))
    quote = _block(statements[:_LONGEST_QUOTE] + "..." * (len(statements) > _LONGEST_QUOTE), "bayes")
    if isinstance(known, str):
        return f"{quote}\n\n{_block(known)}"
    role, detail = known.get(symbol.name, Description("a variable"))
    return "\n\n".join([f"**{role}**", quote, *[_block(detail)] * bool(detail)])


@lru_cache(maxsize=512)
def of_submodel(text: str) -> dict[str, Description] | str:
    """Of each variable in some statements that make a model on their own; or why nothing can be said."""
    try:
        spec = syntax.parse(text)
        if not any(statement.kind == "random" for statement in spec.statements):
            return {statement.name: Description("constant") for statement in spec.statements}
        program = Program(spec)
    except BayesError as fault:
        return f"its model has a fault: {fault.cause}"
    roles, observed = _roles(program)
    try:
        graph = elaborate(program, {})
        details = _posteriors(of_graph(graph))
    except BayesError as fault:
        reason = "its posterior needs data" if isinstance(fault, Absent) else "its model has a fault"
        details = dict.fromkeys(roles, f"{reason}: {fault.cause}")
    else:
        observed = [name for name in observed if any(one.name == name for one in graph.observations)]
        note = f"\n\nwith {', '.join(observed[:12])}{', ...' * (len(observed) > 12)} taken as observed"
        details = {name: detail + note * bool(observed) for name, detail in details.items()}
    return {name: Description(role, details.get(name, "") * (role == "parameter")) for name, role in roles.items()}


def end_with_parent() -> None:
    """For the process that runs `of_submodel`, which would outlive a server that its editor has killed."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(0)

    threading.Thread(target=watch, daemon=True).start()


def _roles(program: Program) -> tuple[dict[str, str], list[str]]:
    """With the variables that only the data can show to be observed or not."""
    roles, assumed = {}, []
    for name, variable in program.variables.items():
        if not variable.random:
            roles[name] = "query" if variable.query else "derived" if name in program.downstream else "constant"
        elif variable.observe:
            roles[name] = "observed"
        elif name in program.leaves:
            roles[name] = "observed if data give it, and else a prediction"
            assumed.append(name)
        else:
            roles[name] = "parameter"
    return roles, assumed


def _posteriors(explanation: Document) -> dict[str, str]:
    """Each unknown's section of the derivation, from its result on."""
    found = {}
    for name, place in explanation.places.items():
        title, lines = explanation.sections[place]
        result = list(dropwhile(lambda line: line.words in _BEFORE_THE_RESULT or not line.text, lines))
        shown = Section(title, result or [line for line in lines if not line.text])
        found[name] = str(Document([shown], {}))
    return found


def _block(text: str, language: str = "text") -> str:
    """The user's text stays text, whatever backticks it holds."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text}\n{fence}"
