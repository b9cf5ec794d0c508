"""The Gaussian block against the dense formulas: y is Normal with the covariance Z Σ Z' + s² I."""

import numpy as np
import pytest
from scipy import special, stats

import bayesc
from bayesc.expr import evaluate
from bayesc.model import elaborate
from bayesc.plan import plan


def table(rows):
    rng = np.random.default_rng(rows)
    g = np.arange(rows) % 6
    columns = {"g": g, "h": rng.permutation(np.arange(rows) % 4), "district": g // 2, "x": rng.normal(size=rows)}
    columns |= {"half": g // 4, "W": np.random.default_rng(0).normal(size=(rows, 15))}
    return columns | {"X": rng.normal(size=(rows, 3)), "w": rng.uniform(0.5, 2, rows), "y": rng.normal(1, 2, rows)}


def test_a_latent_for_each_row_leaves_nothing_of_its_rows():
    """A predictor measured with error: given the slope and the noise, each pair (x, y) is Normal."""
    x, y = np.random.default_rng(0).normal(size=(2, 7))
    model = bayesc.compile("""
        true[row] ~ Normal(0, 1); x ~ Normal(true[row], 0.3); a ~ Normal(0, 5); b ~ Cauchy(0, 1); s ~ HalfNormal(2)
        y ~ Normal(a + b * true[row], s)""")
    (part,) = plan(elaborate(model.program, model.bind({"row": np.arange(7), "x": x, "y": y})))
    b, s = 0.4, 1.3
    covariance = np.kron([[1.09, b], [b, b**2 + s**2]], np.eye(7)) + np.kron([[0, 0], [0, 25]], np.ones((7, 7)))
    expected = stats.multivariate_normal.logpdf([*x, *y], cov=covariance)
    expected += stats.cauchy.logpdf(b) + stats.halfnorm.logpdf(s, scale=2)
    assert evaluate(part.log_density, {"b": np.array([b]), "s": np.array([s])}) == pytest.approx(expected)


def hot(codes):
    return np.eye(codes.max() + 1)[codes]


# Each row: the priors and the mean; then the design of each independent effect with its prior sd, given t.
MODELS = {
    "intercepts": (
        "mu ~ Normal(0, 3); a[g] ~ Normal(mu, t); m = a[g]",
        lambda d, t: [(np.ones((len(d["y"]), 1)), 3), (hot(d["g"]), t)],
    ),
    "non-centred": (
        "mu ~ Normal(0, 3); z[g] ~ Normal(0, 1); a[g] = mu + t * z[g]; m = a[g]",
        lambda d, t: [(np.ones((len(d["y"]), 1)), 3), (hot(d["g"]), t)],
    ),
    "slopes": (
        "a[g] ~ Normal(0, t); b[g] ~ Normal(0, 0.7); c ~ Normal(0, 2, size=3); m = a[g] + b[g] * x + X @ c",
        lambda d, t: [(hot(d["g"]), t), (hot(d["g"]) * d["x"][:, None], 0.7), (d["X"], 2)],
    ),
    "crossed": (
        "a[g] ~ Normal(0, t); b[h] ~ Normal(0, 1.5); c ~ Normal(0, 2); m = a[g] + b[h] + c * x",
        lambda d, t: [(hot(d["g"]), t), (hot(d["h"]), 1.5), (d["x"][:, None], 2)],
    ),
    "nested thrice": (
        "a[g] ~ Normal(0, t); b[district] ~ Normal(0, 1.5); c[half] ~ Normal(0, 2); m = a[g] + b[district] - c[half]",
        lambda d, t: [(hot(d["g"]), t), (hot(d["district"]), 1.5), (-hot(d["half"]), 2)],
    ),
    "wide": (
        "b ~ Normal(0, t, size=15); m = W @ b",
        lambda d, t: [(d["W"], t)],
    ),
    "nested thrice, with slopes": (
        "c[half] ~ Normal(0, 2); b[district] ~ Normal(c[half], 1.5); a[g] ~ Normal(0, t); d[district] ~ Normal(0, t)\n"
        "e ~ Normal(0, 2, size=3); m = a[g] + b[district] + d[district] * x + X @ e",
        lambda d, t: [
            *[(hot(d["g"]), t), (hot(d["district"]), 1.5), (hot(d["half"]), 2), (d["X"], 2)],
            (hot(d["district"]) * d["x"][:, None], t),
        ],
    ),
    "nested and crossed": (
        "mu ~ Normal(0, 3); a[g] ~ Normal(0, t); b[district] ~ Normal(mu, 1); c[h] ~ Normal(0, 2)\n"
        "m = a[g] + b[district] + c[h]",
        lambda d, t: [(np.ones((len(d["y"]), 1)), 3), (hot(d["g"]), t), (hot(d["district"]), 1), (hot(d["h"]), 2)],
    ),
    "nested": (
        "b[district] ~ Normal(0, 1.5); a[g] ~ Normal(b[district], t); m = a[g]",
        lambda d, t: [(hot(d["g"]), t), (hot(d["district"]), 1.5)],
    ),
    "unknown design": (
        "a ~ Normal(0, 2); b ~ Normal(0, 3); m = a + b * t^x",
        lambda d, t: [(np.ones((len(d["y"]), 1)), 2), (t ** d["x"][:, None], 3)],
    ),
    "a list in a product": (
        "a ~ Normal(0, t); m = X @ [a, 2 * a, 0]",
        lambda d, t: [(d["X"] @ [[1], [2], [0]], t)],
    ),
    "correlated prior": (
        "c ~ MvNormal([0, 0, 0], t * [[2, 1, 0], [1, 2, 0], [0, 0, 1]]); m = X @ c",
        lambda d, t: [(d["X"] @ np.linalg.cholesky([[2, 1, 0], [1, 2, 0], [0, 0, 1]]), t**0.5)],
    ),
}


@pytest.mark.parametrize("rows", [12, 200])
@pytest.mark.parametrize("name", MODELS)
def test_collapsed_density_is_the_dense_marginal(name, rows):
    spec, effects = MODELS[name]
    data = table(rows)
    model = bayesc.compile(f"t ~ Gamma(3, 2); s ~ Gamma(4, 2); {spec}; y ~ Normal(m, s * w)")
    wanted_names = {want.name for want in model.program.wants}
    (part,) = plan(elaborate(model.program, model.bind({k: v for k, v in data.items() if k in wanted_names})))
    assert {free.name for free in part.free} == {"t", "s"}
    for t, s in [(0.8, 1.7), (1e-6, 2.0), (1e-40, 1.5), (30.0, 0.9)]:
        covariance = sum(sd**2 * design @ design.T for design, sd in effects(data, t)) + np.diag((s * data["w"]) ** 2)
        if np.linalg.cond(covariance) < 1e9:
            wanted = stats.multivariate_normal.logpdf(data["y"], cov=covariance)
            wanted += stats.gamma.logpdf(t, 3, scale=0.5) + stats.gamma.logpdf(s, 4, scale=0.5)
            found = evaluate(part.log_density, {"t": np.array([t]), "s": np.array([s])})[0]
            assert found == pytest.approx(wanted, abs=1e-6)


@pytest.mark.parametrize("rows", [12, 200])
@pytest.mark.parametrize(
    ("name", "columns"),
    [("slopes", ["g", "x", "X"]), ("nested thrice", ["g", "district", "half"])],
)
def test_known_scales_give_the_dense_posterior(rows, name, columns):
    data = table(rows)
    post = bayesc.compile(f"{MODELS[name][0]}; t = 0.8; y ~ Normal(m, w)").fit({k: data[k] for k in [*columns, *"wy"]})
    effects = MODELS[name][1](data, 0.8)
    design = np.hstack([columns for columns, _ in effects]) / data["w"][:, None]
    prior = np.concatenate([np.full(columns.shape[1], sd**-2.0) for columns, sd in effects])
    covariance = np.linalg.inv(design.T @ design + np.diag(prior))
    assert post.method == "exact"
    means, sds = (np.concatenate([getattr(post[name], moment)() for name in "abc"]) for moment in ("mean", "sd"))
    np.testing.assert_allclose(means, covariance @ design.T @ (data["y"] / data["w"]), rtol=1e-9)
    np.testing.assert_allclose(sds, np.sqrt(np.diag(covariance)), rtol=1e-9)


def test_a_variance_for_each_group_is_normal_inverse_gamma():
    data = table(60)
    spec = "v[g] ~ InverseGamma(3, 2); mu[g] ~ Normal(1, var=v[g] / 4); y ~ Normal(mu[g], var=v[g])"
    post = bayesc.compile(spec).fit({"g": data["g"], "y": data["y"]})
    shape = 2 / 3 * (np.eye(10) + 1 / 4)
    wanted = sum(stats.multivariate_t.logpdf(data["y"][data["g"] == g], np.ones(10), shape, df=6) for g in range(6))
    assert post.method == "exact"
    assert post.log_evidence == pytest.approx(wanted, abs=1e-9)


@pytest.mark.parametrize("rows", [12, 200])
@pytest.mark.parametrize("scale", ["s = 1", "s ~ HalfNormal(1)"])
@pytest.mark.parametrize("effects", ["b ~ Flat(); m = a * x + b * x / 3", "b[g] ~ Flat(); m = a + b[g] + 0 * x"])
def test_flat_priors_on_a_direction_that_the_data_leave_open_are_refused(effects, scale, rows):
    data = {name: values for name, values in table(rows).items() if name in "xy" or f"[{name}]" in effects}
    with pytest.raises(bayesc.ImproperError, match="improper"):
        bayesc.compile(f"a ~ Flat(); {effects}; {scale}; y ~ Normal(m, s)").fit(data)


def test_a_covariance_for_each_group_adds_up_like_separate_fits():
    data = table(60)
    spec = "S{g} ~ InverseWishart(5, [[2, 1, 0], [1, 2, 0], [0, 0, 1]]); X ~ MvNormal([0, 0, 0], S{g})"
    grouped = bayesc.compile(spec.format(g="[g]")).fit({"g": data["g"], "X": data["X"]})
    scale = np.array([[2, 1, 0], [1, 2, 0], [0, 0, 1]])
    wanted = [(scale + rows.T @ rows) / (15 - 4) for rows in (data["X"][data["g"] == g] for g in range(6))]
    np.testing.assert_allclose(grouped["S"].mean(), wanted)


def test_known_correlations_under_one_unknown_variance_stay_conjugate():
    y, shape = table(40)["X"][:, :2], np.array([[2.0, 1], [1, 2]])
    spec = "v ~ InverseGamma(3, 2); mu ~ MvNormal([0, 0], v * [[1, 0], [0, 1]]); y ~ MvNormal(mu, v * [[2, 1], [1, 2]])"
    post = bayesc.compile(spec).fit({"y": y})
    joint = np.kron(np.eye(40), shape) + np.kron(np.ones((40, 40)), np.eye(2))
    assert post.method == "exact"
    assert post.log_evidence == pytest.approx(stats.multivariate_t.logpdf(y.ravel(), shape=joint * 2 / 3, df=6))


@pytest.mark.parametrize("rows", [12, 200])
@pytest.mark.parametrize(
    "coefficients", ["B ~ MvNormal([1, 0], 2 * S, size=3); m = X @ B", "B[g] ~ MvNormal([1, 0], 2 * S); m = B[g]"]
)
def test_multivariate_regression_is_exact(coefficients, rows):
    data, scale = table(rows), np.array([[3.0, 1], [1, 2]])
    Y, name = data["W"][:, :2], "X" if "X" in coefficients else "g"
    design = data["X"] if name == "X" else hot(data["g"])
    spec = f"S ~ InverseWishart(5, [[3, 1], [1, 2]]); {coefficients}; Y ~ MvNormal(m, S)"
    post = bayesc.compile(spec).fit({"Y": Y, name: data[name]})
    start = np.tile([1, 0], (design.shape[1], 1))
    among = np.eye(rows) + 2 * design @ design.T
    after = scale + (Y - design @ start).T @ np.linalg.solve(among, Y - design @ start)
    evidence = special.multigammaln((5 + rows) / 2, 2) - special.multigammaln(2.5, 2) - rows * np.log(np.pi)
    evidence += np.linalg.slogdet([scale, after])[1] @ [2.5, -(5 + rows) / 2] - np.linalg.slogdet(among)[1]
    spread = np.linalg.inv(design.T @ design + np.eye(design.shape[1]) / 2)
    assert (post.method, post.log_evidence) == ("exact", pytest.approx(evidence, abs=1e-8))
    np.testing.assert_allclose(post["B"].mean(), spread @ (design.T @ Y + start / 2), rtol=1e-9)
    np.testing.assert_allclose(post["B"].sd() ** 2, np.outer(np.diag(spread), np.diag(after) / (rows + 2)), rtol=1e-9)
