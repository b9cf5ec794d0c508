import mpmath
import numpy as np
import pytest
from scipy import sparse

from bayesc.numerics.cholesky import analyse
from bayesc.numerics.normal_equations import products_of, solve


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("sds", [(1e6, 1, 1), (1e6, 1e6, 1e6), (1, 1e4, 1e8), (3e4, 1, 3e4)])
def test_crossed_sds_far_apart_lose_no_digits(sds, nested):
    rng, counts = np.random.default_rng(0), (12, 4, 8)
    levels = [np.r_[np.arange(count), rng.integers(count, size=60 - count)] for count in counts]
    levels[1] = levels[0] % 4 if nested else levels[1]
    design = np.hstack([np.eye(count)[level] for count, level in zip(counts, levels, strict=True)])
    scales = np.repeat(sds, counts).astype(float)
    y = design @ rng.normal(0, scales) + rng.normal(size=60)
    matrix, weights = np.block([[design, -y[:, None]], [np.eye(24, 25)]]), np.r_[np.ones(60), scales**-2]
    with mpmath.workdps(60):
        whole = mpmath.matrix(matrix).T * mpmath.diag(weights.tolist()) * mpmath.matrix(matrix)
        determinant = mpmath.det(whole[:24, :24])
        expected = [float(mpmath.log(determinant)), float(mpmath.det(whole) / determinant)]
    pattern = analyse(24, *np.nonzero(np.triu(design.T @ design)))
    rows = sparse.csr_array(matrix[:, np.append(pattern.order, 24)])
    totals, _, _ = solve(pattern, rows, weights, [(1, products_of(pattern, rows, weights))], may_repair=True)
    assert totals == pytest.approx(expected, abs=1e-6)
