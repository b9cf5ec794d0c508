"""Repairs the Cholesky factor of normal equations whose heavy rows leave some directions to the light ones.

Crossed effects under little noise are so: the data fix only their sums, and the priors fix the rest. The pivot of such
a direction is the difference of two large numbers. The rows still hold its digits, so it is taken again from them.
"""

from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from bayesc.numerics.arrays import Array
from bayesc.numerics.cholesky import Factor, Pattern

_SAFE_SHARE = 1e-3  # of its diagonal entry; if every pivot keeps so much, none is examined
_MOST_GROWTH = 1e7  # of rounding in a pivot, which leaves it nine digits
_LIFT = 1e-14  # of the diagonal: more than rounding can take from it
_UNCORRELATED = 1e-5  # the log determinant's error is about the square of this
_MOST_ENTRIES = 50_000_000  # of the rows times the directions
_PROBES, _ROUNDS = 4, 3


def doubtful(factor: Factor, diagonal: Array) -> Array:
    """The columns whose pivots have lost digits, found by solving for random errors of the size of the rounding."""
    if (factor.pivots > _SAFE_SHARE * diagonal).all():
        return np.zeros(0, np.intp)
    errors = np.sqrt(diagonal)[:, None] * np.random.default_rng(0).standard_normal((len(diagonal), _PROBES))
    return np.flatnonzero(~(np.square(factor.solve_lower(errors[factor.pattern.ranks])).mean(1) < _MOST_GROWTH))


def repaired_factor(pattern: Pattern, values: Array, rows: Any) -> Factor | None:
    """Of the matrix `values`, which is rows' rows. Their columns are in the order of elimination."""
    diagonal = values[pattern.starts[:-1]]
    values[pattern.starts[:-1]] *= 1 + _LIFT
    try:
        factor = pattern.factor_in_place(values)
    except np.linalg.LinAlgError:
        return None
    columns = doubtful(factor, diagonal)
    if len(columns) * rows.shape[0] > _MOST_ENTRIES:
        return None
    for _ in range(_ROUNDS):
        directions = np.zeros((pattern.size, len(columns)))
        directions[columns, np.arange(len(columns))] = 1
        directions = factor.solve_unit_upper(directions)[pattern.order]
        root = np.asarray(np.linalg.qr(rows @ directions, mode="r"))
        orthogonal = solve_triangular(root / root.diagonal()[:, None], directions.T, trans="T", check_finite=False)
        if not np.isfinite(orthogonal).all():
            return None
        _absorb(pattern, values, columns, orthogonal)
        values[pattern.starts[columns]] = root.diagonal() ** 2
        factor = Factor(pattern, values)
        if (np.abs(np.triu(root, 1)) < _UNCORRELATED * np.abs(root.diagonal())).all():
            return factor
    return None


def _absorb(pattern: Pattern, values: Array, columns: Array, directions: Array) -> None:
    """Changes these columns of the unit triangle as little as it can, so that its inverse has these rows."""
    for k, j in enumerate(columns[:-1].tolist()):
        below = slice(pattern.starts[j] + 1, pattern.starts[j + 1])
        later = directions[k + 1 :, pattern.indices[below]]
        if (reaching := later.any(1)).any():
            wanted = -directions[k + 1 :, j] - later @ values[below]
            values[below] += np.linalg.lstsq(later[reaching], wanted[reaching], rcond=1e-9)[0]
