import numpy as np
import pytest

from bayesc.numerics.diagnostics import diagnose, diagnose_all, sorted_rows

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    "row",
    [
        RNG.normal(size=1000),
        1e9 + 1e-5 * RNG.normal(size=1000),  # they differ only in the bits that carry positions
        RNG.integers(-2, 3, 1000) * 1.0,
        np.append(RNG.normal(size=997), [np.inf, -np.inf, np.inf]),
        np.append(np.inf, RNG.normal(size=999)),
        np.append(RNG.normal(size=999), np.nan),
        5e-324 * RNG.integers(-900, 900, 1000),
    ],
)
def test_sorting_keeps_every_value_and_its_position(row):
    rows = np.stack([RNG.normal(size=len(row)), row])
    ordered, order = sorted_rows(rows)
    np.testing.assert_array_equal(ordered, np.sort(rows))
    np.testing.assert_array_equal(np.sort(order).ravel(), np.arange(rows.size))
    np.testing.assert_array_equal(rows.take(order), ordered)


def test_constant_and_repeated_elements_are_diagnosed_as_if_alone():
    a, b = np.random.default_rng(0).normal(size=(2, 4 * 51)).cumsum(1)
    draws = {"matrix": np.array([[np.ones_like(a), a], [a, np.ones_like(a)]]), "number": b}
    for name, found in diagnose_all(draws, 4).items():
        alone = diagnose(draws[name].reshape(*draws[name].shape[:-1], 4, -1))
        assert np.array(found) == pytest.approx(np.array(alone))
