"""Weighted least squares by the Cholesky factor of the rows' products, with the rows kept for what squaring loses."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayesc.numerics.arrays import Array
from bayesc.numerics.cholesky import Pattern
from bayesc.numerics.stiff import doubtful, repaired_factor

_REFINEMENTS = 3


class Products(NamedTuple):
    """Of some weighted rows. Their columns are in the order of elimination, with the offsets last."""

    matrix: Any
    places: Array  # where the factor holds each of the values
    values: Array
    crossed: Array  # of each column with the offsets


def products_of(pattern: Pattern, rows: Any, weights: Array) -> Products:
    matrix = sparse.csr_array(rows.T @ (sparse.diags_array(weights) @ rows))
    upper = sparse.triu(matrix, format="coo")
    i, j, inside = upper.row, upper.col, upper.col < pattern.size
    places = pattern.locate(pattern.order[i[inside]], pattern.order[j[inside]])
    crossed = np.bincount(i[~inside], upper.data[~inside], pattern.size + 1)[:-1]
    return Products(matrix, places, upper.data[inside], crossed)


def solve(
    pattern: Pattern, rows: Any, weights: Array, terms: list[tuple[float, Products]], may_repair: bool
) -> tuple[Array, Array, Array] | None:
    """The log determinant and the least sum of squares, the factor, and the right side for its unit triangle.

    The rows' products are the sum of the `terms`. None if too few digits are left.
    """

    def precision() -> Array:
        values = np.zeros(len(pattern.indices))
        for scale, products in terms:
            values[products.places] += scale * products.values
        return values

    values, pull = precision(), -sum(scale * products.crossed for scale, products in terms)
    diagonal = values[pattern.starts[:-1]]
    try:
        factor = pattern.factor_in_place(values)
        is_stiff = len(doubtful(factor, diagonal)) > 0
    except np.linalg.LinAlgError:
        is_stiff = True
    if is_stiff:
        weighted = sparse.diags_array(np.sqrt(weights)) @ rows[:, :-1] if may_repair else None
        if weighted is None or (repaired := repaired_factor(pattern, precision(), weighted)) is None:
            return None
        factor = repaired
    sides = np.zeros(pattern.size)
    for refinement in range(1 + _REFINEMENTS * is_stiff):
        sides += factor.solve_lower(np.asarray(pull)[pattern.ranks]) / np.sqrt(factor.pivots)
        residuals = rows @ np.append(factor.solve_unit_upper(sides.copy())[pattern.order], 1)
        if is_stiff and refinement < _REFINEMENTS:
            pull = -(weights * residuals @ rows)[:-1]
    return np.array([factor.log_determinant, weights @ residuals**2]), factor.values, sides
