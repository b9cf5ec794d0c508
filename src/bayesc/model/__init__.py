"""Names, roles, axes and domains: from a spec's tree to a checked graph.

A spec is checked once, and elaborated for each fit:

    program = check(syntax.parse(text))
    graph = elaborate(program, data.bind(program.wants, ["ads.csv"]))
    graph.quantities["ctr"].keys(), graph.observations, graph.read("ctr['B'] > 0.1")
"""

from bayesc.model.building import elaborate
from bayesc.model.graph import Axis, Graph, Observation, Quantity, missing_warning
from bayesc.model.predictions import Ahead
from bayesc.model.spec.program import Program, check
