"""Solves computed series that read their own earlier steps."""

from collections.abc import Mapping

from bayesc.expr import Node


def solved(formulas: Mapping[Node, Node]) -> Mapping[Node, Node]:
    """Each key is an unknown that stands for a whole series, and its formula gathers from the keys."""
    from bayesc.expr.recurrences import solve_recurrences

    return solve_recurrences(formulas)
