import subprocess
import sys

import numpy as np
import pytest

from bayesc.numerics.cholesky import analyse

RNG = np.random.default_rng(0)
STEPS, CELLS = np.arange(200), np.arange(900).reshape(30, 30)
EDGES = {
    "by degree": (np.r_[STEPS[:60] % 3, 0, 0, 1], np.r_[3 + STEPS[:60] // 3, 1, 2, 2]),
    "banded": (STEPS[:30], np.roll(STEPS[:30], 1)),  # a ring fills in any order
    "banded with a border": (np.r_[STEPS[1:], STEPS[3:], STEPS], np.r_[STEPS[:-1], STEPS[:-3], [200] * 200]),
    "Schur": (RNG.integers(500, size=5000), 500 + RNG.integers(100, size=5000)),
    "minimum degree": (np.r_[CELLS[1:].flat, CELLS[:, 1:].flat], np.r_[CELLS[:-1].flat, CELLS[:, :-1].flat]),
}


@pytest.mark.parametrize("method", EDGES)
def test_against_dense_algebra(method):
    one, other = EDGES[method]
    size, weights = max(one.max(), other.max()) + 1, RNG.random(len(one))
    rows, columns = np.r_[one, one, other, :size], np.r_[other, one, other, :size]
    values = np.r_[-weights, weights, weights, np.full(size, 0.1)]
    matrix = np.zeros((size, size))
    np.add.at(matrix, (rows, columns), values)
    matrix += matrix.T - np.diag(matrix.diagonal())
    pattern = analyse(size, rows, columns)
    assert method in pattern.method
    factor, inverse, b = pattern.factor(values), np.linalg.inv(matrix), RNG.normal(size=(size, 3))
    assert factor.log_determinant == pytest.approx(np.linalg.slogdet(matrix)[1])
    assert np.allclose(factor.solve_upper(factor.solve_lower(b)), inverse @ b)
    assert np.allclose(factor.solve_lower(b[:, 0]) @ factor.solve_lower(b[:, 1]), b[:, 0] @ inverse @ b[:, 1])
    root = factor.solve_upper(np.eye(size))
    assert np.allclose(root @ root.T, inverse)
    assert np.allclose(factor.inverse[pattern.places], inverse[rows, columns])
    with pytest.raises(np.linalg.LinAlgError):
        pattern.factor(-values)


def test_a_small_factor_needs_no_lapack():
    script = (
        "import sys, numpy as np; from bayesc.numerics.cholesky import analyse;"
        "analyse(3, np.r_[0, 1, 2, 0, 0], np.r_[0, 1, 2, 1, 2]); print('scipy.linalg' in sys.modules)"
    )
    for _ in range(2):  # the first may compile, and numba imports it
        imported = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert imported.strip() == "False"
