"""A vector of effects for each group, against Gaussian conditioning on the whole covariance."""

import numpy as np
import pytest
from scipy import stats

import bayesc
from bayesc.plan.gaussian import columns

GROUPS, SD = 8, np.array([2, 0.5, 1])
CORR = np.array([[1, 0.6, -0.3], [0.6, 1, 0.1], [-0.3, 0.1, 1]])
LINE = "y ~ Normal(u[g, 0] + u[g, 1] * x + u[g, 2] * z, 0.7)"
PRIOR = f"u[g] ~ MvNormal(m, sd={SD.tolist()}, corr={CORR.tolist()})"
SPECS = {
    "by element": (f"{PRIOR}; {LINE}", CORR),
    "by product": (f"{PRIOR}; y ~ Normal(sum([1, x, z] * u[g], axis=1), 0.7)", CORR),
    "independent": (f"u[g] ~ Normal(m, {SD.tolist()}, size=3); {LINE}", np.eye(3)),
}


@pytest.mark.parametrize("rows", [20, 90])
@pytest.mark.parametrize("case", SPECS)
def test_it_is_exact(case, rows, monkeypatch):
    (spec, corr), rng, blocks = SPECS[case], np.random.default_rng(rows), []
    by_columns = columns.by_columns
    monkeypatch.setattr(columns, "by_columns", lambda *args: blocks.append(by_columns(*args)) or blocks[-1])
    g, (x, z, y) = rng.permutation(rows) % GROUPS, rng.normal(size=(3, rows))
    post = bayesc.compile(f"m ~ Normal(0, 3, size=3); {spec}").fit({"g": g, "x": x, "z": z, "y": y})

    prior = np.kron(np.eye(GROUPS), SD[:, None] * corr * SD) + np.kron(np.ones((GROUPS, GROUPS)), 9 * np.eye(3))
    design = (np.eye(GROUPS)[g, :, None] * np.stack([np.ones(rows), x, z], 1)[:, None]).reshape(rows, -1)
    spread = design @ prior @ design.T + 0.49 * np.eye(rows)
    gain = prior @ design.T @ np.linalg.inv(spread)
    assert post.method == "exact"
    assert post.log_evidence == pytest.approx(stats.multivariate_normal(cov=spread).logpdf(y))
    assert post["u"].mean().ravel() == pytest.approx(gain @ y)
    assert post["u"].sd().ravel() == pytest.approx(np.sqrt(np.diag(prior - gain @ design @ prior)))
    assert any(blocks) or (case, rows) == ("by product", 20)
