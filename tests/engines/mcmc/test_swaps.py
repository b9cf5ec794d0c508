"""Swaps between predictors that compete for one effect."""

import numpy as np
import pytest
from scipy import stats

import bayesc

SPEC = """lam ~ HalfCauchy(1, size=8); z ~ Normal(0, 1, size=8); b = 3 * z * lam / (lam + 1000)
y ~ Logistic(X @ b, 0.3); first = P(b[0] > 1); second = P(b[1] < -1)"""


def test_rivals_of_opposite_signs_share_an_effect_in_the_right_proportion(only_nuts):
    rng = np.random.default_rng(0)
    log_lam, z = rng.uniform(-6, 16, (2, 400_000)), rng.normal(size=(2, 400_000))
    b = 3 * z / (1 + 1000 * np.exp(-log_lam))
    weights = stats.logistic.pdf(3, b[0] - 0.6 * b[1], 0.3) / np.cosh(log_lam).prod(0)

    posterior = bayesc.compile(SPEC).fit({"X": np.array([[1, -0.6, 0, 0, 0, 0, 0, 0]]), "y": [3.0]}, seed=1)
    swaps, found = posterior.results[0]._review.chains._swaps, posterior.to_dict()["queries"]
    assert {0, 1} in [{i[0], j[0]} for i, j in zip(swaps.first, swaps.second, strict=True)]
    assert found["first"]["value"] == pytest.approx(np.average(b[0] > 1, weights=weights), abs=0.05)
    assert found["second"]["value"] == pytest.approx(np.average(b[1] < -1, weights=weights), abs=0.05)
