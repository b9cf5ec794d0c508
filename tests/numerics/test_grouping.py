import numpy as np
import pytest

from bayesc.numerics.grouping import kinds_of_row, runs_of, tally


@pytest.mark.parametrize("width", [1, 3, 9])
def test_kinds_of_row_are_numpys_distinct_rows(width):
    rng = np.random.default_rng(width)
    rows = rng.choice([0.0, 0.5, -3.0], (40, width))[rng.integers(40, size=500)]
    firsts, kinds = kinds_of_row([*rows.T, np.ones(1)], len(rows))
    assert sorted(firsts) == sorted(np.unique(rows, axis=0, return_index=True)[1])
    assert (rows[firsts[kinds]] == rows).all()


def test_rows_that_differ_are_never_one_kind():
    rows = np.array([[1e300, 0, 0, 0, 1], [1e300, 0, 0, 0, 2], [np.inf, 0, 0, 0, 2], [-np.inf, 0, 0, 0, 2]])
    assert len(kinds_of_row(list(rows.T), 4)[0]) == 4


@pytest.mark.parametrize("spread", [5, 10**12])
def test_tally_is_numpys_inverse(spread):
    values = np.random.default_rng(0).integers(-spread, spread, 300)
    assert all(map(np.array_equal, tally(values)[::-1], np.unique(values, return_inverse=True)))


def test_runs_may_be_empty():
    assert np.array(runs_of(np.array([2, 0, 3]))).tolist() == [[0, 0, 2, 2, 2], [0, 1, 0, 1, 2]]
