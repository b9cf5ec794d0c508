"""Functions, reductions by group, orders, splines and `predicted`, against polars, SciPy and algebra."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import interpolate, special, stats

import bayesc
from bayesc.model import functions
from bayesc.model.spec.signatures import SIGNATURES

RNG = np.random.default_rng(4)
ROWS = pl.DataFrame(
    {
        "g": RNG.choice(["north", "east, far", "south"], 30),
        "h": RNG.integers(1, 3, 30),
        "x": RNG.integers(1, 9, 30) / 2,
        "y": RNG.normal(size=30),
    }
)
X, Y = ROWS["x"].to_numpy(), ROWS["y"].to_numpy()
PLAIN = "m ~ Normal(0, 1); y ~ Normal(m, 1); used = E(len(x, by=[g, h])); "
REDUCERS = {"sum": np.sum, "prod": np.prod, "mean": np.mean, "len": len, "min": np.min, "max": np.max}
REDUCERS |= {"sd": lambda x: np.std(x, ddof=1), "logsumexp": special.logsumexp}


@pytest.fixture(scope="module")
def plain():
    return bayesc.compile(PLAIN + "scaled(v) = (v - mean(v)) / unit; unit = 2").fit(ROWS)


def within(function, *columns, of=X):
    """For each row, what the function gives on its group."""
    found = np.empty(len(of))
    for _, part in ROWS.with_row_index().group_by(columns):
        found[part["index"]] = function(of[part["index"]])
    return found


@pytest.mark.parametrize("name", REDUCERS)
@pytest.mark.parametrize("by", [["g"], ["g", "h"]])
def test_each_row_gets_its_groups_value(plain, name, by):
    found = plain.expect(f"y + {name}(x, by=[{', '.join(by)}])")
    np.testing.assert_allclose(found, Y + within(REDUCERS[name], *by))


@pytest.mark.parametrize("name", REDUCERS)
def test_along_an_axis(plain, name):
    matrix = np.array([[1.0, 5, 2], [4, 3, 9]])
    for axis in (0, 1):
        found = plain.expect(f"{name}({matrix.tolist()}, axis={axis})")
        np.testing.assert_allclose(found, np.apply_along_axis(REDUCERS[name], axis, matrix))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("rank(x)", stats.rankdata(X)),
        ("rank(x, by=g)", within(stats.rankdata, "g")),
        ("cumsum(x, by=[g, h])", within(np.cumsum, "g", "h")),
        ("sort(x)", np.sort(X)),
        ("mean(x, by=g) - mean(x, by=h)", within(np.mean, "g") - within(np.mean, "h")),
        ("scaled(v=x) + scaled(y)", (X - X.mean() + Y - Y.mean()) / 2),
        ("-x % 3 + round(x) + ceil(x) + tan(pi * y)", -X % 3 + np.round(X) + np.ceil(X) + np.tan(np.pi * Y)),
        ("log(sf(Normal(0, 1), 50))", stats.norm.logsf(50)),
        ("quantile(Shifted(Poisson(1000 * x), by=1), 0.4)", 1 + stats.poisson.ppf(0.4, 1000 * X)),
        ("sf(Poisson(3), x)", stats.poisson.sf(X, 3)),
        ("density(Gamma(2, x), y)", stats.gamma.pdf(Y, 2, scale=1 / X)),
        ("quantile(Truncated(Normal(x, 1), lower=2), 0.3)", stats.truncnorm.ppf(0.3, 2 - X, np.inf, X)),
        ("quantile(Mixture([0.3, 0.7], [Point(0), Exponential(1)]), [0.2, 0.65])", [0, np.log(2)]),
        ("sf(Mixture([0.3, 0.7], [Point(0), Exponential(1)]), 0)", 0.7),
    ],
)
def test_values(plain, text, expected):
    np.testing.assert_allclose(plain.expect(text), expected, rtol=1e-9)


def test_a_distribution_function_is_undefined_outside_its_domain():
    post = bayesc.compile("m ~ Normal(2, 1); below = E(cdf(Normal(0, m - 2), 1))").fit()
    assert np.isnan(post.query("below")) and "undefined with a probability of about 0.5" in post.problems[0]


def test_a_whole_sum_of_deviations_under_a_grouped_name():
    text = PLAIN + "part[g] = E(sum(x, by=g) / sum((x - mean(x, by=g))^2))"
    total = bayesc.compile(text).fit(ROWS).query("part").sum()
    assert total == pytest.approx(X.sum() / np.sum((X - within(np.mean, "g")) ** 2))


def test_a_spline_is_scipys(plain):
    knots = np.pad(np.quantile(Y, np.linspace(0, 1, 4)), 3, mode="edge")
    expected = interpolate.BSpline.design_matrix(Y, knots, 3).toarray()
    np.testing.assert_allclose(plain.expect("spline(y, size=6)"), expected)
    np.testing.assert_allclose(plain.expect("sum(spline(max(y, 0.5), size=7), axis=1)"), 1)


def test_an_argument_does_not_capture_a_name_of_an_inner_function():
    post = bayesc.compile("f(a) = a * k; g(k) = f(k + 1); k = 10; m ~ Normal(g(2), 1)").fit()
    assert post["m"].mean() == 30


def test_a_function_keeps_conjugacy():
    post = bayesc.compile("mean_of(r, t) = r * t; r ~ Gamma(2, 1); k ~ Poisson(mean_of(r, 3))").fit({"k": [4, 1]})
    assert post["r"].label == "Gamma(7, rate=7)"


def test_calls_that_double_are_refused():
    chain = "".join(f"f{i + 1}(x) = f{i}(f{i}(x));" for i in range(40))
    with pytest.raises(bayesc.SpecError, match="limit of 200,000"):
        bayesc.compile(chain + "f0(x) = x * x; m ~ Normal(f40(1), 1)")


def test_levels_of_a_variable_count_once():
    post = bayesc.compile("a[g, h] ~ Normal(0, 1); y ~ Normal(a[g, h], 1); t[g] = mean(a, by=g)").fit(ROWS)
    cells = ROWS.group_by("g", "h").agg(mean=pl.col("y").sum() / (pl.len() + 1))
    np.testing.assert_allclose(post["t"].mean(), cells.group_by("g").agg(pl.mean("mean")).sort("g")["mean"])
    assert post["t"].method == "exact"


def test_ranks_of_independent_arms_are_integrated():
    """Exponential clocks ring in an order whose chance is a product of shares."""
    text = "t ~ Exponential([1, 2, 4]); second = P(rank(t) == 2)"
    post = bayesc.compile(text).fit()
    rates = np.array([1, 2, 4])
    expected = [sum(b / 7 * a / (7 - b) for b in rates if b != a) for a in rates]
    np.testing.assert_allclose(post.query("second"), expected, atol=1e-8)
    np.testing.assert_allclose(post["rank(t)"].mean()[0], 1 + 2 / 3 + 4 / 5, atol=1e-8)


def test_the_best_of_each_group_is_integrated():
    rates = {"g": list("aaaaaabb"), "h": list("uvwxyzuv"), "r": [1, 2, 3, 4, 5, 5, 1, 3]}
    text = "t[g, h] ~ Exponential(r); y ~ Normal(m, 1); m ~ Normal(0, 1); observe y = 0"
    found = bayesc.compile(text).fit(rates).prob("t == min(t, by=g)")
    np.testing.assert_allclose(found, [0.05, 0.1, 0.15, 0.2, 0.25, 0.25, 0.25, 0.75], atol=1e-8)


def test_every_crossing_of_a_wave_counts():
    post = bayesc.compile("u ~ Normal(0, 30)").fit()
    assert post.prob("sin(u) > 0.9") == pytest.approx(np.arccos(0.9) / np.pi, abs=1e-9)
    assert post.prob("u % 7 < 0.01") == pytest.approx(0.01 / 7, abs=1e-9)
    on_grid = bayesc.compile("u ~ StudentT(30, 0, 300); y ~ Cauchy(u / 30, 1)").fit({"y": [0, 1, -1]}, seed=1)
    assert on_grid.prob("sin(u) > 0.9") == pytest.approx(np.arccos(0.9) / np.pi, abs=0.003)


def test_predicted_reads_the_new_rows_and_a_definition_the_fitted():
    text = "b ~ Normal(0, 1); c = x - mean(x); y ~ Normal(b * c, 1); due = N * y; t[g] = predicted(sum(due, by=g))"
    new = {"g": ["west", "north", "west"], "x": [1, 2, 6], "N": [3, 1, 2], "y": [9, 9, 9]}
    post = bayesc.compile(text).fit(ROWS, predict=new)
    b, weights = post["b"], np.array([2 - X.mean(), 3 + 12 - 5 * X.mean()])
    assert post.labels("t") == ["t[north]", "t[west]"] and post["t"].method == "exact"
    np.testing.assert_allclose(post["t"].mean(), weights * b.mean())
    np.testing.assert_allclose(post["t"].sd() ** 2, (weights * b.sd()) ** 2 + [1, 13])
    assert post.expect("sum(y)") == pytest.approx(Y.sum())
    assert post.expect("predicted(mean(x))") == 3
    assert bayesc.compile(text).fit(ROWS).warnings == ["left out, for want of rows to predict at: t"]


def test_predicted_joins_the_parts_of_an_outcome():
    text = "m ~ Normal(0, 1); y ~ Normal(m, 1) if h == 1; y ~ Normal(m + 10, 1) if h == 2; each = predicted(y)"
    post = bayesc.compile(text).fit(ROWS, predict={"h": [2, 1, 2]})
    np.testing.assert_allclose(post["each"].mean(), post["m"].mean() + np.array([10, 0, 10]))


@pytest.mark.parametrize(
    ("predictor", "new", "message"),
    [
        ("cumsum(x)", ROWS, "no value at a new row"),
        ("mean(x, by=g)", {"g": ["west"], "x": [1]}, "no level west"),
        ("sum(spline(x, size=4), axis=1)", {"x": [99]}, "beyond the spline's fitted range"),
    ],
)
def test_what_new_rows_cannot_have(predictor, new, message):
    with pytest.raises(bayesc.BayesError, match=message):
        bayesc.compile(f"b ~ Normal(0, 1); y ~ Normal(b * {predictor}, 1)").fit(ROWS, predict=new)


@pytest.mark.parametrize("predictor", ["(x - mean(x, by=g))", "cumsum(x, by=g)", "rank(x)", "sin(pi * x / 7)"])
def test_an_update_is_one_fit(predictor):
    model = bayesc.compile(f"b ~ Normal(0, 1); y ~ Normal(b * {predictor}, 1)")
    assert model.fit(ROWS[:20]).update(ROWS[20:])["b"].mean() == pytest.approx(model.fit(ROWS)["b"].mean())


def test_a_reduction_of_another_table_is_looked_up_by_label():
    census = pl.DataFrame({"g": ["south", "north", "east, far"] * 2, "income": [1, 2, 3, 5, 8, 13]})
    income = ROWS["g"].replace_strict({"south": 3, "north": 5, "east, far": 8}).to_numpy()
    post = bayesc.compile("b ~ Normal(0, 1); y ~ Normal(b * mean(income, by=g), 1)").fit([ROWS, census])
    assert post["b"].mean() == pytest.approx(income @ Y / (income @ income + 1))


def test_format_1_keeps_a_whole_sum_under_a_grouped_name():
    """The numbers are those of the release that wrote the file."""
    post = bayesc.restore(Path(__file__).with_name("format_1") / "whole_sum.json")
    np.testing.assert_allclose(
        [post["overall"].mean(), post["plain"].mean()], [[0.36887255] * 2, [0.35018382] * 2], 1e-7
    )


def test_every_function_has_a_signature_and_is_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs" / "expressions.md").read_text(encoding="utf-8")
    assert functions.ELEMENTWISE.keys() <= SIGNATURES.keys()
    assert [name for name in SIGNATURES if name not in manual] == ["summary"]


def test_the_sd_of_a_level_with_one_unknown_names_that_level():
    model = bayesc.compile("a[g, h] ~ Normal(0, 1); y ~ Normal(a[g, h], 1); spread = sd(a, by=g)")
    with pytest.raises(bayesc.BayesError, match="undefined for west"):
        model.fit({"g": ["east", "east", "west"], "h": [1, 2, 1], "y": [1, 2, 3]})
