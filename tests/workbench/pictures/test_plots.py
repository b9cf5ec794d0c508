"""What the figures hold, read back from their artists."""

from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats

import bayesc
from bayesc.report import plots

ARMS = "p[arm] ~ Beta(1, 1); k ~ Binomial(10, p[arm])"
COUNTS = [3, 1, 5, 2, 4, 4, 0, 6]


def fit(spec, data=None, **options):
    return bayesc.compile(spec).fit(data, seed=1, **options)


@pytest.fixture(scope="module")
def coin():
    return fit("theta ~ Beta(2, 2); k ~ Binomial(20, theta)", {"k": 14})


def lines(axes):
    return {line.get_label(): line.get_data() for line in axes.lines}


def test_prior_likelihood_and_posterior(coin):
    (axes,) = coin.plot().axes
    for label, (alpha, beta) in {"prior": (2, 2), "likelihood": (15, 7), "posterior": (16, 8)}.items():
        x, y = (each[1:-1] for each in lines(axes)[label])
        assert y == pytest.approx(stats.beta.pdf(x, alpha, beta), abs=1e-3)
    shaded = axes.collections[0].get_paths()[0].vertices[:, 0]
    assert (shaded.min(), shaded.max()) == pytest.approx((0.48113068, 0.84464822))


def test_a_prior_with_a_random_argument_is_averaged_over_it():
    posterior = fit("v ~ InverseGamma(3, 3); mu ~ Normal(0, var=v); y ~ Normal(mu, var=v)", {"y": [1.0, 2.0]})
    x, y = lines(posterior.plot(names="mu").axes[0])["prior"]
    assert y == pytest.approx(stats.t.pdf(x, 6), rel=1e-3)


@pytest.mark.parametrize(
    "spec",
    [
        "t ~ Mixture([0.5, 0.5], [Point(0.5), Beta(1, 1)]); k ~ Binomial(50, t); observe k = 33",
        "lam ~ Gamma(0.001, 0.001); y ~ Poisson(lam); observe y = [0, 0, 0]",
        "m ~ Flat(); z ~ Normal(m, 1); observe z = [1e9, 1000000001]",
        "v ~ Jeffreys(); r ~ Normal(0, var=v); observe r = 2; next ~ Normal(0, var=v)",
        "N ~ DiscreteUniform(1, 600); c ~ Binomial(N, 0.1); observe c = 9",
        "p ~ Beta(0.5, 0.5); k ~ Binomial(0, p); observe k = 0; flag ~ Bernoulli(p); sure = 0 * p + 1",
        "s ~ Dirichlet([1, 2, 3]); c ~ Multinomial(9, s); observe c = [4, 4, 1]",
    ],
)
def test_awkward_posteriors_are_in_view(spec):
    posterior = fit(spec)
    for axes in posterior.plot().axes:
        lower, upper = axes.get_xlim()
        medians = posterior[axes.get_title("left")].median()
        assert not axes.axison or np.all((lower <= medians) & (medians <= upper))
        assert 0 < axes.get_ylim()[1] < np.inf


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("SVG", b"<?xml"), ("pdf", b"%PDF")])
def test_files(coin, tmp_path, suffix, start):
    coin.plot(path=tmp_path / f"coin.{suffix}")
    assert (tmp_path / f"coin.{suffix}").read_bytes().startswith(start)


def test_labels_stay_text():
    labels = ["$x_1$", r"$\nonsense$", "<b>&", "_hidden", r"a\$b"]
    posterior = fit(ARMS, {"arm": labels, "k": [1, 2, 3, 4, 5]})
    for figure in (posterior.plot("forest"), plots.overlay({"p": dict.fromkeys(labels, posterior["p"][0])})):
        texts = {node.text.strip() for node in ElementTree.fromstring(plots.svg(figure)).findall(".//{*}text")}
        assert texts >= set(labels)


def test_a_forest_of_many_is_sorted_with_its_labels():
    k = np.arange(30) % 11
    (axes,) = fit(ARMS, {"arm": np.arange(30), "k": k}).plot().axes
    medians, places = lines(axes)["median"]
    assert medians == pytest.approx(stats.beta.median(1 + k, 11 - k))
    assert (np.diff(medians[places.argsort()]) <= 0).all()
    assert dict(zip(axes.get_yticks(), (each.get_text() for each in axes.get_yticklabels()), strict=True))[0] == "10"


def test_a_forest_of_thousands_is_thinned():
    (axes,) = fit(ARMS, {"arm": np.arange(5000), "k": np.arange(5000) % 11}).plot("forest").axes
    assert "400 of 5,000" in axes.get_ylabel()


def test_batches_of_rows_and_of_updates():
    model = bayesc.compile("lam ~ Gamma(2, 1); y ~ Poisson(lam)")
    first = model.fit({"y": COUNTS[:4]})
    expected = stats.gamma.median([2 + sum(COUNTS[:4]), 2 + sum(COUNTS)], scale=[1 / 5, 1 / 9])
    by_rows = model.fit({"y": COUNTS}).plot("batches", batches=2)
    for figure in (by_rows, first.update({"y": COUNTS[4:]}).plot("batches", batches=[first])):
        assert [line.get_ydata()[0] for line in figure.axes[1].lines] == pytest.approx(expected)


def test_predictions_against_the_observed():
    (axes,) = fit("lam ~ Gamma(2, 1); y ~ Poisson(lam)", {"y": COUNTS}).plot("predictive").axes
    assert list(lines(axes)["observed"][1]) == COUNTS
    ends = np.array(axes.collections[0].get_segments())[:, :, 1]
    assert np.median(ends, axis=0) == pytest.approx(stats.nbinom.ppf([0.05, 0.95], 27, 0.9), abs=1)


def test_a_joint_plot_shows_the_correlation():
    posterior = fit("a ~ Normal(0, 1); b ~ Normal(0, 1); y ~ Normal(a + b, 1)", {"y": 1})
    (axes,) = posterior.plot("joint").axes
    assert float(axes.get_title("left").split()[1]) == pytest.approx(-0.5, abs=0.02)
    assert posterior.plot("joint", ["a + b", "b"]).axes[0].get_xlabel() == "a + b"


def test_traces_keep_each_chain_apart():
    posterior = fit("x ~ Cauchy(0, 1); y ~ Normal(x, 1)", {"y": [1, 2]}, method="mcmc", chains=3, draws=500)
    traces = [line.get_ydata() for line in posterior.plot("trace").axes[0].lines]
    assert np.array(traces) == pytest.approx(posterior["x"].draws)


def test_separate_fits_are_overlaid():
    groups = bayesc.compile("lam ~ Gamma(2, 1); y ~ Poisson(lam)").fit_by("g", {"g": list("aabb"), "y": COUNTS[:4]})
    x, y = lines(groups.plot().axes[0])["b"]
    assert y == pytest.approx(stats.gamma.pdf(x, 9, scale=1 / 3), abs=1e-9)


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"kind": "forrest"}, "did you mean forest"),
        ({"names": "thetta"}, "did you mean theta"),
        ({"path": "coin.bmp"}, r"\.png"),
        ({"path": "no/such/folder/coin.png"}, "cannot write"),
        ({"kind": "trace"}, "no chains"),
        ({"kind": "joint"}, "two numbers"),
        ({"kind": "batches"}, "no rows"),
        ({"kind": "batches", "batches": 2.5}, "posterior"),
        ({"kind": "predictive", "names": "theta"}, "choose among k"),
        ({"colour": "red"}, "no option colour"),
        ({"names": 3}, "names"),
    ],
)
def test_refusals(coin, request_, message):
    with pytest.raises(bayesc.BayesError, match=message):
        coin.plot(**request_)
