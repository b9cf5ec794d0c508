"""Which step of the ladder serves which unknown: `plan(graph)` gives the independent parts of a posterior."""

from bayesc.plan.part import GRID_DIMENSIONS
from bayesc.plan.planner import condition, law_given_the_rest, plan, prior_law
