"""Spellings that must reach a closed form, in one batch or in several, with few rows or with many."""

import numpy as np
import pytest
from scipy import special, stats

import bayesc


@pytest.mark.parametrize("rows", [12, 90])
@pytest.mark.parametrize(("arguments", "side"), [("a[g], 1", lambda x: x), ("1, a[g]", lambda x: 1 - x)])
def test_a_beta_shape_is_conjugate_in_groups(arguments, side, rows):
    g, x = np.arange(rows) % 3, np.random.default_rng(0).random(rows)
    post = bayesc.compile(f"a[g] ~ Gamma(2, 1); x ~ Beta({arguments})").fit({"g": g, "x": x})
    assert post.method == "exact"
    np.testing.assert_allclose(post["a"].mean(), (2 + rows / 3) / (1 - np.bincount(g, np.log(side(x)))))


@pytest.mark.parametrize("rows", [10, 200])
@pytest.mark.parametrize(
    ("positive", "plain"),
    [
        ("lam ~ Gamma(2, 1)", "Exponential(lam)"),
        ("v ~ InverseGamma(3, 2); lam ~ Normal(0, var=4 * v)", "LogNormal(lam, var=v)"),
        ("lam ~ Normal(0, 1)", "Normal(lam, 2)"),
        ("lam ~ Gamma(2, 1)", "Truncated(Poisson(lam), lower=1)"),
    ],
)
def test_a_hurdle_is_a_coin_and_a_fit_of_the_other_rows(positive, plain, rows):
    y = np.random.default_rng(0).poisson(1.2, rows).astype(float)
    model = bayesc.compile(f"p ~ Beta(1, 1); {positive}; y ~ Mixture([p, 1 - p], [Point(0), {plain}])")
    alone, zeros = bayesc.compile(f"{positive}; y ~ {plain}").fit({"y": y[y > 0]}), (y == 0).sum()
    for post in (model.fit({"y": y}), model.fit({"y": y[:4]}).update({"y": y[4:]})):
        assert post.method == alone.method
        assert post["p"].mean() == pytest.approx((1 + zeros) / (2 + rows))
        assert post["lam"].mean() == pytest.approx(alone["lam"].mean(), abs=1e-4)
        evidence = alone.log_evidence + special.betaln(1 + zeros, 1 + rows - zeros)
        assert post.log_evidence == pytest.approx(evidence, abs=1e-4)


def test_parts_that_overlap_stay_a_mixture():
    post = bayesc.compile("p ~ Beta(1, 1); y ~ Mixture([p, 1 - p], [Point(0), Poisson(1)])").fit({"y": [0, 2]})
    assert post.log_evidence == pytest.approx(np.log((1 / 6 + np.exp(-1) / 3) * np.exp(-1) / 2), abs=1e-4)


def test_a_value_between_the_parts_of_a_hurdle_is_impossible():
    with pytest.raises(bayesc.BayesError):
        bayesc.compile("p ~ Beta(1, 1); y ~ Mixture([p, 1 - p], [Point(0), Uniform(1, 2)])").fit({"y": [0, 0.5]})


@pytest.mark.parametrize("rows", [30, 33, 120])
@pytest.mark.parametrize("mean", ["[1, x] @ u[g]", "[2, 2 * x] @ (u[g] + 1) / 2 - 1 - x"])
def test_a_list_times_a_group_vector(mean, rows):
    rng = np.random.default_rng(0)
    data = {"g": np.arange(rows) % 3, "x": rng.normal(size=rows), "y": rng.normal(size=rows)}
    design = (np.eye(3)[data["g"]][:, :, None] * np.c_[np.ones(rows), data["x"]][:, None]).reshape(rows, 6)
    model = bayesc.compile(f"u[g] ~ Normal(0, 1, size=2); y ~ Normal({mean}, 1)")
    first, last = ({name: column[cut] for name, column in data.items()} for cut in (slice(20), slice(20, None)))
    for post in (model.fit(data), model.fit(first).update(last)):
        wanted = np.linalg.solve(np.eye(6) + design.T @ design, design.T @ data["y"])
        np.testing.assert_allclose(post["u"].mean().ravel(), wanted)
        evidence = stats.multivariate_normal.logpdf(data["y"], cov=np.eye(rows) + design @ design.T)
        assert post.log_evidence == pytest.approx(evidence)
