"""The graph of a model, with what the planner made of each unknown."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from bayesc.data import Dataset
from bayesc.errors import MethodError
from bayesc.fit.compiled import Compiled
from bayesc.fit.fitted import Fitted
from bayesc.fit.stages import method_for
from bayesc.model import Graph, Program, elaborate
from bayesc.model.spec.declared import Variable
from bayesc.model.spec.timing import start_name
from bayesc.plan import plan
from bayesc.plan.part import Part
from bayesc.report import files, plots
from bayesc.report.plots.diagram import Vertex, diagram

_MOST_VERTICES = 150  # beyond which no label could be read
_KINDS = {"exact": "closed form", "grid": "on a grid", "mcmc": "sampled"}


def of_posterior(posterior: Fitted, names: list[str]) -> Figure:
    """As it was solved: a sampler may have taken more of the unknowns than the plan left."""
    solved = [(part, result.method if result else method_for(part)) for part, result in posterior.fit.solved]
    return _drawn(posterior.model.program, posterior.graph, solved)


def save(model: Compiled, dataset: Dataset, path: files.File) -> None:
    """As it would be solved."""
    files.picture_format(path)
    graph = elaborate(model.program, dataset)
    plots.save(_drawn(model.program, graph, [(part, method_for(part)) for part in plan(graph)]), path)


def _drawn(program: Program, graph: Graph, solved: Sequence[tuple[Part, str]]) -> Figure:
    kinds = {one.name: "predicted" for one in graph.having("prediction")}
    for part, method in solved:
        gone = [name for step in part.steps if step.rule for name in step.names]
        left = [name for step in part.steps if not step.rule for name in step.names]
        kinds |= dict.fromkeys([*left, *part.definitions], _KINDS[method])
        gone += [one.node.attr for one in part.conditionals]
        kinds |= dict.fromkeys(gone, "integrated out" if part.free else _KINDS["exact"])
        kinds |= {free.name: _KINDS[method] for free in part.free}
    kinds |= {one.name: "observed" for one in graph.observations}

    vertices: dict[str, Vertex] = {}
    for variable in _with_starts_first(program):
        name, columns = variable.name, variable.first.columns
        needs = [one for one in variable.needs if one in program.mentions and one not in columns]
        needs += [start_name(name)] if start_name(name) in vertices else []
        for free in (one for one in needs if one in program.free):
            vertices.setdefault(free, Vertex(free, "", "given", ()))
        kind = kinds.get(name) or kinds.get(name.partition("[")[0], "predicted") if variable.random else "computed"
        label = f"{name}[{', '.join(columns)}]" if columns and not name.endswith("]") else name
        # A series may read later ones, but only through a lag. Those are named, so that every arrow points down.
        lagged = [one for one in needs if one not in vertices]
        note = "; ".join(filter(None, [_families(variable), f"lags of {', '.join(lagged)}" if lagged else ""]))
        vertices[name] = Vertex(label, note, kind, [one for one in needs if one in vertices])
    if len(vertices) > _MOST_VERTICES:
        cause = f"the graph has {len(vertices):,} names, and at most {_MOST_VERTICES} are drawn"
        raise MethodError(cause, fix="write similar statements as one, over a column of groups")
    return diagram(vertices)


def _with_starts_first(program: Program) -> list[Variable]:
    names = (name for variable in program.order for name in (start_name(variable.name), variable.name))
    return [program.variables[name] for name in dict.fromkeys(names) if name in program.variables]


def _families(variable: Variable) -> str:
    return " ".join(dict.fromkeys(part.kind for part in variable.parts()))
