"""Which step of the ladder serves which unknown: `plan(graph)` gives the independent parts of a posterior."""

from bayesc.plan.planner import GRID_DIMENSIONS, condition, plan

__all__ = ["GRID_DIMENSIONS", "condition", "plan"]
