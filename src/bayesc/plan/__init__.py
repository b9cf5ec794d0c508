"""Which step of the ladder serves which unknown: `plan(graph)` gives the independent parts of a posterior."""

from bayesc.plan.planner import condition, plan, prior_law
from bayesc.plan.section import GRID_DIMENSIONS

__all__ = ["GRID_DIMENSIONS", "condition", "plan", "prior_law"]
