"""Lines with bands, overlaid elements and the model's graph, read back from their artists."""

import numpy as np
import pytest
from scipy import stats

import bayesc

X, Y = np.array([1.0, 2.0, 3.0, 4.0, 6.0]), np.array([1.2, 1.9, 3.3, 4.4, 5.1])
LINE = "a ~ Normal(0, 5); b ~ Normal(0, 5); mu = a + b * x; y ~ Normal(mu, 1)"
WALK = "m[first] ~ Normal(0, 5); m[x] ~ Normal(m[x - 1], 1); y ~ Normal(m[x], 1)"
SCHOOLS = "mu ~ Normal(0, 5); tau ~ HalfCauchy(5); t[x] ~ Normal(mu, tau); y ~ Normal(t[x], 1)"


def fit(spec, data=None, **options):
    return bayesc.compile(spec).fit({"x": X, "y": Y} if data is None else data, seed=1, **options)


def lines(axes):
    return {line.get_label(): line.get_data() for line in axes.lines}


def test_elements_share_one_axis():
    post = fit("p[arm] ~ Beta(1, 1); k ~ Binomial(1000, p[arm])", {"arm": ["A", "B"], "k": [6, 13]})
    for names in (None, ["p[A]", "p[B]"]):
        (axes,) = post.plot(names=names).axes
        for arm, k in (("A", 6), ("B", 13)):
            x, y = lines(axes)[arm]
            assert y == pytest.approx(stats.beta.pdf(x, 1 + k, 1001 - k), abs=1e-6)


def test_no_false_likelihood_and_no_density_for_a_constant():
    post = fit("p ~ Beta(2, 2); k ~ Binomial(20, p); odds = p / (1 - p); three ~ Point(3)", {"k": 14})
    panels = {axes.get_title("left"): axes for axes in post.plot().axes}
    assert "likelihood" in lines(panels["p"])
    assert lines(panels["odds"]).keys() == {"prior", "posterior"}
    assert not panels["three"].lines
    assert panels["three"].texts[0].get_text() == "always 3"


@pytest.mark.parametrize("names", [None, "mu"])
def test_a_fitted_line(names):
    (axes,) = fit(LINE).plot(names=names).axes
    design = np.c_[np.ones(5), X]
    covariance = np.linalg.inv(design.T @ design + np.eye(2) / 25)
    x, median = lines(axes)["median"]
    assert median == pytest.approx(np.c_[np.ones(len(x)), x] @ covariance @ design.T @ Y, abs=0.05)
    band = axes.collections[0].get_paths()[0].vertices
    assert np.ptp(band[band[:, 0] == 1, 1]) == pytest.approx(2 * 1.96 * np.sqrt(covariance.sum()), rel=0.06)
    if names is None:
        np.testing.assert_equal(lines(axes)["observed"], (X, Y))


def test_a_series_with_a_gap_and_its_forecast():
    post = fit(WALK, {"x": X[::-1], "y": Y[::-1]}, ahead=4)
    (axes,) = post.plot().axes
    drawn = lines(axes)
    assert list(drawn["median"][0]) == [1, 2, 3, 4, 5, 6]
    assert drawn["median"][1] == pytest.approx(post["m"].mean())
    assert list(drawn["predicted"][0]) == [7, 8, 9, 10]
    np.testing.assert_equal(drawn["observed"], (X[::-1], Y[::-1]))


def test_data_go_only_with_what_is_on_their_scale():
    spec = "f[x] ~ GaussianProcess(0, ExpQuad(1, 2)); y ~ Normal(2 * f[x], 1)"
    outcome, process = fit(spec).plot().axes
    assert "observed" not in lines(process)
    assert lines(outcome)["median"][1] == pytest.approx(2 * lines(process)["median"][1], abs=0.06)


def test_a_survival_curve():
    data = {"t": [2, 3, 5, 7], "alive": [0, 1, 0, 1]}
    (axes,) = fit("r ~ Gamma(1, 1); t ~ Censored(Exponential(r), right=alive)", data).plot().axes
    t, median = lines(axes)["median"]
    assert median == pytest.approx(np.exp(-t * stats.gamma.median(3, scale=1 / 18)), abs=0.015)
    assert axes.lines[1].get_ydata() == pytest.approx([1, 0.75, 0.75, 0.375, 0.375])


def test_a_derived_curve_is_drawn_against_its_sequence():
    post = fit("r ~ Gamma(1, 1); y ~ Exponential(r); s = exp(-r * seq(0, 20, 5))", {"y": Y})
    t, median = lines(post.plot().axes[0])["median"]
    assert list(t) == [0, 5, 10, 15, 20]
    assert median == pytest.approx(np.exp(-t * stats.gamma.median(6, scale=1 / (1 + Y.sum()))))


def test_numbered_groups_make_a_line_only_when_asked():
    post = fit("t[x] ~ Normal(0, 5); y ~ Normal(t[x], 1)")
    assert "median" not in lines(post.plot().axes[0])
    assert list(lines(post.plot("curve", "t").axes[0])["median"][0]) == list(X)
    with pytest.raises(bayesc.BayesError, match="nothing in this model"):
        post.plot("curve")


def test_the_graph_marks_what_is_integrated_out(tmp_path):
    (axes,) = fit(SCHOOLS).plot("graph").axes
    kinds = {text.get_text().split()[0]: text.get_gid() for text in axes.texts}
    assert kinds == {
        "mu": "integrated out",
        "t[x]": "integrated out",
        "tau": "on a grid",
        "y": "observed",
        "x": "given",
    }
    assert len(axes.patches) == 4
    bayesc.compile(SCHOOLS).explain(plot=tmp_path / "graph.svg")
    assert "integrated out" in (tmp_path / "graph.svg").read_text(encoding="utf-8")
