"""Gaussian processes in whole models, against Gaussian conditioning and quadrature."""

import numpy as np
import pytest
from scipy import special, stats

import bayesc
from bayesc.errors import BayesError
from bayesc.expr import ops

RNG = np.random.default_rng(3)
X = RNG.permutation([0.5, 1, 1, 2.5, 3, 4, 4, 4, 6, 7.5, 9, 10])
G, Y = RNG.choice(["a", "b"], len(X)), np.sin(X) + RNG.normal(0, 0.3, len(X))
NEW = {"x": np.array([5, 4, 30.0]), "g": np.array(["a", "b", "c"])}
EVERY_X, EVERY_G = np.append(X, NEW["x"]), np.append(G, NEW["g"])
APART, SAME = np.abs(np.subtract.outer(EVERY_X, EVERY_X)), np.equal.outer(EVERY_G, EVERY_G)
SMOOTH, ROUGH = np.exp(-(APART**2) / 8), 0.25 * np.exp(-APART / 3)


def fit(spec, data, **options):
    return bayesc.compile(spec).fit(data, seed=1, threads=1, **options)


def conditioned(covariance, y, noise):
    """The mean and the covariance at every row, and the log evidence."""
    seen = covariance[: len(y), : len(y)] + noise**2 * np.eye(len(y))
    gain = np.linalg.solve(seen, covariance[: len(y)]).T
    return gain @ y, covariance - gain @ covariance[: len(y)], stats.multivariate_normal(cov=seen).logpdf(y)


F, BY = "f[x] ~ GaussianProcess(0, ExpQuad(1, 2))", "h[g, x] ~ GaussianProcess({}, Matern12(0.5, 3), by=g)"
EXACT = {
    "plain": (F, "f[x]", SMOOTH),
    "line": ("b ~ Normal(0, 2); " + F.replace("0,", "b * x,"), "f[x]", SMOOTH + 4 * np.outer(EVERY_X, EVERY_X)),
    "slope": (F, "(x - 4) * f[x]", SMOOTH * np.outer(EVERY_X - 4, EVERY_X - 4)),
    "effects": (F + "; u[g] ~ Normal(0, 2)", "f[x] + u[g]", SMOOTH + 4 * SAME),
    "by": (BY.format(0), "h[g, x]", ROUGH * SAME),
    "two": (f"{F}; {BY.format(0)}", "f[x] + h[g, x]", SMOOTH + ROUGH * SAME),
    "nested": (f"{F}; {BY.format('f[x]')}", "h[g, x]", SMOOTH + ROUGH * SAME),
    "kernels": (
        "f[x] ~ GaussianProcess(0, (ExpQuad(1, 2) + White(2)) * Matern12(length=3, sigma=0.5))",
        "f[x]",
        (SMOOTH + 4 * (APART == 0)) * ROUGH,
    ),
}


@pytest.mark.parametrize("name", EXACT)
def test_known_kernels_are_exact(name):
    laws, signal, covariance = EXACT[name]
    columns = ["x", "g"] if "[g" in laws else ["x"]
    data = {"y": Y} | {key: {"x": X, "g": G}[key] for key in columns}
    post = fit(f"{laws}; y ~ Normal({signal}, 0.3)", data, predict={key: NEW[key] for key in columns})
    mean, spread, evidence = conditioned(covariance, Y, 0.3)
    assert (post.method, post.log_evidence) == ("exact", pytest.approx(evidence))
    assert post["y"].mean() == pytest.approx(mean[-3:], abs=1e-6)
    assert post["y"].sd() == pytest.approx(np.sqrt(spread.diagonal()[-3:] + 0.09), abs=1e-6)


def test_the_prior_density():
    post = fit("f[x] ~ GaussianProcess(1, Matern12(0.5, 3)); y ~ Normal(f[x], 1)", {"x": X, "y": Y})
    law, first = post.fit.graph.quantities["f"].law, np.unique(X, return_index=True)[1]
    expected = stats.multivariate_normal(np.ones(len(first)), ROUGH[np.ix_(first, first)]).logpdf(Y[first])
    assert law.log_density(ops.as_node(Y[first])).value == pytest.approx(expected)


def test_points_are_joint_in_queries_and_draws():
    post = fit(f"{F}; y ~ Normal(f[x], 0.3); p = P(f[3] > f[2.5] - 0.3)", {"x": X, "y": Y})
    mean, spread, _ = conditioned(SMOOTH, Y, 0.3)
    contrast = (EVERY_X == 3) * 1.0 - (EVERY_X == 2.5)
    rise = stats.norm(contrast @ mean, np.sqrt(contrast @ spread @ contrast))
    assert post.query("p") == pytest.approx(rise.sf(-0.3), abs=1e-7)
    assert np.diff(post.sample(4000)["f"])[:, 2].std() == pytest.approx(rise.std(), rel=0.05)


@pytest.mark.parametrize("name", EXACT)
def test_a_combination_of_fitted_and_new_points(name):
    spec, mean, covariance = EXACT[name]
    spec += f"; y ~ Normal({mean}, 0.3); d = predicted(sum(sign * ({mean})))"
    signs = np.array([1, -2, 0.5])
    post = fit(spec, {"x": X, "y": Y, "g": G}, predict=NEW | {"sign": signs})
    centre, spread, _ = conditioned(covariance, Y, 0.3)
    assert post["d"].method == "exact"
    assert post["d"].mean() == pytest.approx(signs @ centre[-3:], abs=1e-6)
    assert post["d"].sd() == pytest.approx(np.sqrt(signs @ spread[-3:, -3:] @ signs), abs=1e-6)


def test_functions_of_several_points():
    post = fit(f"{F}; y ~ Normal(f[x], 0.3)", {"x": X, "y": Y})
    mean, spread, _ = conditioned(SMOOTH, Y, 0.3)
    first = np.unique(X, return_index=True)[1]
    mean, spread = mean[first], spread[np.ix_(first, first)]
    gaps = np.eye(len(first)) - np.eye(len(first))[3]
    assert post.expect("(f - f[3])^2") == pytest.approx((gaps @ mean) ** 2 + np.diag(gaps @ spread @ gaps.T), abs=1e-7)
    assert post.expect("f[2.5] * f[3]") == pytest.approx(mean[2] * mean[3] + spread[2, 3], abs=1e-7)
    dependent = "(f[2.5] - f[3]) * (2 * f[3] - 2 * f[2.5])"
    assert post.expect(dependent) == pytest.approx(-2 * post.expect("(f[2.5] - f[3])^2"), abs=1e-7)


@pytest.mark.parametrize("kernel", ["ExpQuad", "Matern12"])
def test_a_difference_in_a_long_process_of_unknown_length(kernel):
    x = np.arange(150) / 5
    y = np.sin(x) + np.random.default_rng(0).normal(0, 0.3, len(x))
    spec = f"l ~ LogNormal(0.5, 0.3); f[x] ~ GaussianProcess(0, {kernel}(1, l)); y ~ Normal(f[x], 0.3); d = f[3] - f[4]"
    found, contrast = fit(spec, {"x": x, "y": y})["d"], (x == 3) * 1.0 - (x == 4)
    logs, apart, rows = np.linspace(-1, 2.5, 50), np.abs(np.subtract.outer(x, x)), []
    for length in np.exp(logs):
        covariance = np.exp(-((apart / length) ** 2) / 2 if kernel == "ExpQuad" else -apart / length)
        mean, spread, evidence = conditioned(covariance, y, 0.3)
        rows.append((contrast @ mean, contrast @ spread @ contrast, evidence))
    means, variances, evidences = np.transpose(rows)
    weights = special.softmax(evidences + stats.norm.logpdf(logs, 0.5, 0.3))
    assert found.mean() == pytest.approx(weights @ means, abs=2e-5)
    assert found.sd() ** 2 == pytest.approx(weights @ (variances + (means - weights @ means) ** 2), rel=2e-4)


@pytest.mark.parametrize("method", ["grid", "mcmc"])
def test_an_unknown_length(method):
    spec = "l ~ LogNormal(0.5, 0.5); f[x] ~ GaussianProcess(0, ExpQuad(1, l)); y ~ Normal(f[x], 0.3)"
    post = fit(spec, {"x": X, "y": Y}, method=method, predict={"x": NEW["x"]})
    logs = np.linspace(-2.5, 3.5, 61)
    means, _, evidences = zip(
        *(conditioned(np.exp(-(APART**2) / 2 / np.exp(2 * t)), Y, 0.3) for t in logs), strict=True
    )
    weights, error = special.softmax(evidences + stats.norm(0.5, 0.5).logpdf(logs)), 1e-4 if method == "grid" else 0.05
    assert post["l"].mean() == pytest.approx(weights @ np.exp(logs), abs=error)
    assert post["y"].mean() == pytest.approx((weights @ means)[-3:], abs=2 * error)


def test_more_unknowns_than_a_grid_takes():
    spec = "t ~ LogNormal(0, 0.3, size=4); m ~ Normal(0, 1); y ~ Normal(f[x], 0.3 * t[3])\n"
    post = fit(spec + "f[x] ~ GaussianProcess(m, ExpQuad(t[0], 2 * t[1]) + White(0.3 * t[2]))", {"x": X, "y": Y})
    t, apart = np.random.default_rng(0).lognormal(0, 0.3, (4, 10_000, 1, 1)), APART[:-3, :-3]
    seen = (
        1 + t[0] ** 2 * np.exp(-(apart**2) / 8 / t[1] ** 2) + 0.09 * (t[2] ** 2 * (apart == 0) + t[3] ** 2 * np.eye(12))
    )
    weights = special.softmax(-0.5 * (np.linalg.slogdet(seen)[1] + np.linalg.inv(seen) @ Y @ Y))
    assert post["t"].mean() == pytest.approx(t[..., 0, 0] @ weights, abs=0.03)


def test_counts_over_a_process():
    counts, root = np.round(np.exp(Y)), np.linalg.cholesky(SMOOTH + 1e-12 * np.eye(len(SMOOTH)))
    post = fit(f"{F}; k ~ Poisson(log_rate=f[x])", {"x": X, "k": counts}, predict={"x": NEW["x"]})
    rates = np.exp(np.random.default_rng(0).normal(size=(100_000, len(root))) @ root.T)
    weights = special.softmax(np.log(rates[:, :-3]) @ counts - rates[:, :-3].sum(1))
    assert post["k"].mean() == pytest.approx(weights @ rates[:, -3:], rel=0.12)


def test_a_long_matern_process_needs_no_matrix():
    x = np.arange(6000) / 10
    spec = "f[x] ~ GaussianProcess(0, Matern52(1, 0.5)); y ~ Normal(f[x], 0.3)"
    long, short = (fit(spec, {"x": x[:n], "y": np.sin(x[:n])}, predict={"x": [-0.2, 0.3]})["y"] for n in (6000, 90))
    assert (*long.mean(), *long.sd()) == pytest.approx((*short.mean(), *short.sd()))


def test_a_point_is_a_number_however_a_file_spells_it(tmp_path):
    (tmp_path / "rows.csv").write_text("x,y\n2.50,1\n2.5,2\n1e1,3\n")
    assert fit(f"{F}; y ~ Normal(f[x], 1)", tmp_path / "rows.csv").labels("f") == ["f[2.5]", "f[10]"]


@pytest.mark.parametrize(
    ("law", "words"),
    [
        ("f[x] ~ GaussianProcess(0, RBF(1, 2))", "did you mean ExpQuad"),
        ("f[x] ~ GaussianProcess(0, 2 * ExpQuad(1, 2))", "2 is not a kernel"),
        ("f[x] ~ GaussianProcess(0, ExpQuad(1))", "takes sigma and length"),
        ("f[x] ~ GaussianProcess(0, ExpQuad(1, -2))", "must be a positive number"),
        ("f[x] ~ GaussianProcess(0, ExpQuad(1, x))", "same at all the points"),
        ("f[x] ~ GaussianProcess(0, White(1), by=g)", "by= names a column"),
        ("f[g, x] ~ GaussianProcess(0, White(1))", "add by=g"),
        ("z = x; f[z, x] ~ GaussianProcess(0, Periodic(1, 1, 1))", "one column only"),
        ("f ~ GaussianProcess(0, White(1))", "needs the column"),
        ("k = White(1); f[x] ~ GaussianProcess(0, White(1))", "is a kernel"),
    ],
)
def test_refusals(law, words):
    with pytest.raises(BayesError, match=words):
        fit(f"{law}; y ~ Normal(sum(f), 1)", {"x": X, "g": G, "y": Y})


def test_too_many_points_for_a_matrix():
    with pytest.raises(BayesError, match="past the limit"):
        fit(f"{F}; y ~ Normal(f[x], 1)", {"x": np.arange(5001), "y": np.zeros(5001)})
