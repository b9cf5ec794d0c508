"""Effects on a map, against the pseudo-inverse of its Laplacian."""

import numpy as np
import pytest
from scipy import stats

import bayesc
from bayesc.errors import BayesError
from bayesc.expr import ops
from bayesc.families.laws.icar import ICAR, Neighbours

# Two parts and the island G. D has no row, and one pair is listed twice.
EDGES = "one,other\nA,B\nB,C\nC,A\nC,D\nE,F\nB,A\n"
ROWS = "area,y\nA,1\nB,2.5\nC,-1\nE,0.5\nF,3\nG,1\nA,0\n"
PAIRS = np.array([[0, 1], [1, 2], [0, 2], [2, 3], [4, 5]])
DIFFERENCES = np.eye(7)[PAIRS[:, 0]] - np.eye(7)[PAIRS[:, 1]]
COVARIANCE = 4 * np.linalg.pinv(DIFFERENCES.T @ DIFFERENCES)
SPEC = "mu ~ Normal(0, 3); u[area] ~ ICAR(2, edges=[one, other]); y ~ Normal(mu + u[area], 1)"


@pytest.fixture
def fit(tmp_path):
    def fitted(spec=SPEC, rows=ROWS, edges=EDGES, **options):
        (tmp_path / "rows.csv").write_text(rows)
        (tmp_path / "edges.csv").write_text(edges)
        return bayesc.compile(spec).fit([tmp_path / "rows.csv", tmp_path / "edges.csv"], seed=1, **options)

    return fitted


def test_the_density_the_draws_and_the_coordinates():
    law, rng = ICAR(ops.number(2), Neighbours(PAIRS, "ABCDEFG")), np.random.default_rng(0)
    draws, zero_sums = law.draw({}, (7,), 20_000, rng), law.domain.structure
    assert np.cov(draws) == pytest.approx(COVARIANCE, abs=0.08)
    x = draws[:, 0]
    expected = stats.multivariate_normal(cov=COVARIANCE, allow_singular=True).logpdf(x)
    assert law.log_density(ops.as_node(x)).value == pytest.approx(expected)
    assert zero_sums.holds(x)
    assert not zero_sums.holds(x + 1)
    z = zero_sums.to_line(x, None, None)
    assert (z.shape, z @ z) == ((4,), pytest.approx(x @ x))
    assert zero_sums.from_line(ops.as_node(z), 7, None, None).value.value == pytest.approx(x)


@pytest.mark.parametrize("method", ["auto", "mcmc"])
def test_a_gaussian_outcome(fit, method):
    post, y = fit(method=method, predict={"area": ["D"]}), [1, 2.5, -1, 0.5, 3, 1, 0]
    design = np.eye(7)[[0, 1, 2, 4, 5, 6, 0]]
    seen = 9 + design @ COVARIANCE @ design.T + np.eye(7)
    gain, error = COVARIANCE @ design.T @ np.linalg.inv(seen), 1e-7 if method == "auto" else 0.1
    assert post.labels("u") == [f"u[{area}]" for area in "ABCDEFG"]
    assert post["u"].mean() == pytest.approx(gain @ y, abs=error)
    assert post["u"].sd() ** 2 == pytest.approx(np.diag(COVARIANCE - gain @ design @ COVARIANCE), abs=2 * error)
    assert post.log_evidence == pytest.approx(stats.multivariate_normal(cov=seen).logpdf(y), abs=error)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"edges": EDGES + "E,E\n"}, "E is listed as its own neighbour"),
        ({"edges": EDGES + "g,E\n"}, "differs only in case"),
        ({"edges": EDGES + "G,\n"}, "missing"),
        ({"spec": SPEC.replace("[one, other]", "one")}, "names two columns"),
        ({"spec": SPEC.replace("ICAR(2", "ICAR([1, 2]")}, "is one number"),
        ({"predict": {"area": ["Z"]}}, "not on the map"),
    ],
)
def test_refusals(fit, change, words):
    with pytest.raises(BayesError, match=words):
        fit(**change)
