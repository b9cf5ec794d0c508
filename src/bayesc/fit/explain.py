"""The derivation of a model's posterior."""

from __future__ import annotations

from bayesc.data import Dataset
from bayesc.data.column import sheets_of
from bayesc.derive.document import Document, Line, Section
from bayesc.derive.explanation import explanation
from bayesc.fit.compiled import Compiled
from bayesc.fit.stages import method_for
from bayesc.model import Graph, elaborate
from bayesc.plan import plan


def explain(model: Compiled, dataset: Dataset) -> Document:
    document = of_graph(elaborate(model.program, dataset))
    if (timing := model.program.timing) and timing.starts:  # a computed start or step has no law to show it
        pairs = [(start, model.program.variables[name]) for name, start in timing.starts.items()]
        statements = [one for pair in pairs for variable in pair for one in variable.statements]
        document.sections.insert(
            -1, Section("series", [Line(" ".join(one.span.excerpt.split())) for one in statements])
        )
    if not (sheets := sheets_of(dataset)):
        return document
    read = Section("data", [Line(f"sheet: {', '.join(sheets)}")])
    return Document([*document.sections, read], document.facts | {"sheets": sheets})


def of_graph(graph: Graph, method: str = "auto") -> Document:
    return explanation(graph, plan(graph), lambda part: method_for(part, method))
