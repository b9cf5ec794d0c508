"""Names, roles, axes and domains: from a spec's tree to a checked graph.

program = check(syntax.parse(text))              # once for a spec
dataset = data.bind(program.wants, ["ads.csv"])
graph = elaborate(program, dataset)              # once for each fit
graph.quantities["ctr"].keys(), graph.observations, graph.read("ctr['B'] > 0.1")
"""

from bayesc.model.elaboration import Mode, elaborate
from bayesc.model.graph import (
    SYMBOLIC_LEVELS,
    SYMBOLIC_ROWS,
    SYMBOLIC_WIDTH,
    Axis,
    Graph,
    Observation,
    Quantity,
    Summary,
)
from bayesc.model.program import Program, check

__all__ = [
    "SYMBOLIC_LEVELS",
    "SYMBOLIC_ROWS",
    "SYMBOLIC_WIDTH",
    "Axis",
    "Graph",
    "Mode",
    "Observation",
    "Program",
    "Quantity",
    "Summary",
    "check",
    "elaborate",
]
