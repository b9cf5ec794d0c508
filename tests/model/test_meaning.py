"""What specs mean, against NumPy and against plainer specs for the same model."""

import math

import numpy as np
import pytest
from scipy import special, stats

import bayesc
from bayesc import data, model, syntax
from bayesc.errors import BayesError, DataError, SpecError
from bayesc.expr import evaluate

nan = math.nan
x = np.array([0.5, -1.0, 2.0, 4.0])
X = np.array([[1.0, 0.5], [1.0, -1.0], [0.0, 2.0], [3.0, 1.0]])
TABLE = {"x": x, "X": X, "i": [1, 0, 1, 1], "g": ["b", "a", "b", "c"], "h": [2, 10, 10, 2], "y": [1.0, 2.0, 0.5, 3.0]}
ADS = "ctr[g] ~ Beta(1, 1); i ~ Bernoulli(ctr[g])\n"


def graph_of(text, table=None, **changes):
    program = model.check(syntax.parse(text))
    if "predict" in changes:
        changes["predict"] = data.bind(program.wants, [changes["predict"]])
    return model.elaborate(program, data.bind(program.wants, [table] if table else []), **changes)


def at(node, **point):
    return evaluate(node, {name: np.asarray(value, float)[..., None] for name, value in point.items()})[..., 0]


def log_likelihood(graph, **point):
    total = 0.0
    for found in graph.observations:
        density = found.law.log_density(found.value)
        total += at(density if found.weight is None else found.weight * density, **point).sum()
    return total


def keys(graph):
    return [key for quantity in graph.quantities.values() for key in quantity.keys()]  # noqa: SIM118


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("2^3^2 - -2^2", 516),
        ("24 / 4 / 2 - 10 - 4", -11),
        ("(3 > 2 > 1) + 2 * (1 < 3 < 2) + 4 * (not 1 > 2) + 8 * (1 != 1 or 0)", 5),
        ("49 * x / 49 == x", np.ones(4)),
        ("[log10(1000) == 3, gamma(5) == 24]", [1, 1]),
        ("gamma(x + 0.25) + lgamma(3)", special.gamma(x + 0.25) + math.log(2)),
        ("logit(logistic(x)) + Phi(x) + log1p(abs(x))", x + special.ndtr(x) + np.log1p(abs(x))),
        ("[sum(x), prod(x), mean(x), sd(x), min(x), max(x), len(g)]", [5.5, -4, 1.375, x.std(ddof=1), -1, 4, 4]),
        ("max(x, 1) + min(x, 1, 0)", np.maximum(x, 1) + np.minimum(x, 0)),
        ("where(x > 0, log(x), 0)", np.log(np.where(x > 0, x, 1))),
        ("softmax(X)", special.softmax(X, axis=1)),
        ("2 * X @ [1, 2] / 4", X @ [1, 2] / 2),
        ("X * x", X * x[:, None]),
        ("X * [1, 2]", X * [1, 2]),
        ("[x, 1]", np.stack([x, np.ones(4)], axis=1)),
        ("[[1, 2], [3, x[0]]]", [[1, 2], [3, 0.5]]),
        ("x[x > 0]", x[x > 0]),
        ("X[X > 1]", X[X > 1]),
        ('x[g == "b"]', x[[0, 2]]),
        ('g[x > 0] != "c"', [1, 1, 0]),
        ('g == "a"', [0, 1, 0, 0]),
        ("x[i] + x[[3, 2, 1, 0]]", x[[1, 0, 1, 1]] + x[::-1]),
        ("X[2, 1] + X[3][0] + X[1]", 5 + X[1]),
        ("X[i]", X[[1, 0, 1, 1]]),
    ],
)
def test_expressions(expression, expected):
    graph = graph_of(f"m ~ Normal(0, 1); y ~ Normal(m, 1); z = {expression}", TABLE)
    np.testing.assert_allclose(graph.read("z").node.value, expected, rtol=1e-13)


def test_gamma_of_an_unknown_keeps_its_sign():
    node = graph_of("m ~ Normal(0, 1); z = gamma(m)").quantities["z"].node
    assert at(node, m=-0.5) == pytest.approx(special.gamma(-0.5))


def test_roles_whatever_the_order():
    lines = ["q = 2 * P(d > 0)", "next ~ Normal(m, 1)", "d = m + c", "c = 3", "fit = m * x", "y ~ Normal(fit, 1)"]
    for ordered in (lines, lines[::-1]):
        graph = graph_of("\n".join([*ordered, "m ~ Normal(0, 1)"]), TABLE)
        roles = {name: quantity.role for name, quantity in graph.quantities.items()}
        assert roles == {"m": "parameter", "d": "derived", "q": "query", "next": "prediction"}
        assert graph.roles == {"x": "predictor", "y": "outcome"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a[h] ~ Normal(0, 1); d = 2 * a", "a[2] a[10] d[2] d[10]"),
        ("a[g, h] ~ Normal(0, 1)", "a[a,10] a[b,2] a[b,10] a[c,2]"),
        ("a[h] ~ Normal([0, 5], 1, size=2)", "a[2,0] a[2,1] a[10,0] a[10,1]"),
        ("a[i] ~ Dirichlet(1); g ~ Categorical(a[i])", "a[0,a] a[0,b] a[0,c] a[1,a] a[1,b] a[1,c]"),
        ("levels h = [2, 10]; a ~ Dirichlet([1, 2]); h ~ Categorical(a)", "a[2] a[10]"),
        ("a ~ Dirichlet([1, 2, 3]); i ~ Categorical(a)", "a[0] a[1] a[2]"),
        ("a ~ Dirichlet(1); b ~ Dirichlet(5 * a); h ~ Categorical(b)", "a[2] a[10] b[2] b[10]"),
        ("a ~ Jeffreys(); g ~ Categorical(a)", "a[a] a[b] a[c]"),
        ("a ~ Flat(); S ~ Jeffreys(); X ~ MvNormal(a, S)", "a[0] a[1] S[0,0] S[0,1] S[1,0] S[1,1]"),
        ("a ~ Wishart(3, [[1, 0], [0, 1]])", "a[0,0] a[0,1] a[1,0] a[1,1]"),
    ],
)
def test_keys(text, expected):
    assert keys(graph_of(text + "; y ~ Normal(0, 1)", TABLE)) == expected.split()


def test_an_index_means_what_is_printed():
    graph = graph_of('a[h] ~ Normal(0, 1); b[g, h] ~ Normal(0, 1); y ~ Normal(a[h] + b[g, h], 1)', TABLE)  # fmt: skip
    point = {"a": [20, 100], "b": [1, 2, 3, 4]}
    assert at(graph.read('[a[10], a["2"], b["b", 10]]').node, **point).tolist() == [100, 20, 3]
    assert at(graph.observations[0].law.args[0], **point).tolist() == [22, 101, 103, 24]


def test_a_vector_of_data_follows_the_declared_order():
    graph = graph_of('levels g = ["c", "a", "b"]; a[g] ~ Normal(u, 1); y ~ Normal(a[g], 1)', TABLE | {"u": [1, 2, 7]})
    assert keys(graph) == ["a[c]", "a[a]", "a[b]"]
    assert graph.quantities["a"].law.args[0].value.tolist() == [1, 2, 7]
    assert not graph.warnings


def test_each_row_has_its_own_vector():
    graph = graph_of("B[h] ~ Normal(0, 1, size=2); y ~ Normal(X @ B[h] + 100 * B[h][1], 1)", TABLE)
    B = np.array([[1, 2], [3, 4], [3, 4], [1, 2]])
    assert at(graph.observations[0].law.args[0], B=B[:2]).tolist() == ((X * B).sum(axis=1) + 100 * B[:, 1]).tolist()


def test_a_statement_over_groups_takes_each_group_its_own():
    text = "s[state] ~ Normal(0, 1); a[g] ~ Normal(s[state] + u - mean(u), 1); d[g] = a * u; y ~ Normal(a[g], 1)"
    graph = graph_of(text, TABLE | {"u": [2, 1, 2, 7], "state": ["N", "S", "N", "N"]})
    assert at(graph.quantities["a"].law.args[0], s=[10, 20]).tolist() == [18, 9, 14]
    assert at(graph.quantities["d"].node, a=[1, 10, 100]).tolist() == [1, 20, 700]


@pytest.mark.parametrize(
    "law",
    [
        "Normal(a[g] + X @ b + b[i] * x, exp(x))",
        "Normal(sum(b) + B[g, 1] * x + X @ B[g], 1, weight=h)",
        "Mixture(softmax([0, b[0] * x]), [Normal(a[g], 1), Point(h)])",
        "Censored(Truncated(Normal(a[g], 1), lower=x - 5), right=i)",
    ],
)
def test_rows_left_out_are_as_if_they_were_never_there(law):
    text = f"a[g] ~ Normal(0, 1); b ~ Normal(0, 1, size=2); B[g] ~ Normal(0, 1, size=2); y ~ {law}"
    point = {"a": [0.1, 0.7, -0.4], "b": [0.3, -0.2], "B": [[1, 2], [3, 4], [5, 6]]}
    fewer = {name: np.delete(values, 2, axis=0) for name, values in TABLE.items()}
    expected = log_likelihood(graph_of(text, fewer), **point)
    holes = TABLE | {"y": [1, 2, nan, 3], "x": [0.5, -1, nan, 4], "g": ["b", "a", None, "c"]}
    for graph in (graph_of(text, holes), graph_of(text + " if y != 0.5", TABLE)):
        assert log_likelihood(graph, **point) == pytest.approx(expected)
        assert graph.observations[0].rows.tolist() == [0, 1, 3]
    assert graph_of(text, holes).warnings == ("1 row left out for y, whose value is missing there",)


@pytest.mark.parametrize(
    ("text", "table", "used"),
    [
        ("y ~ Normal(m, 1); observe y = log(y)", {"y": [1, nan, 4]}, [0, math.log(4)]),
        ("y ~ Normal(m, 1); observe y = z[z > 0]", {"z": [1, nan, -4, 2]}, [1, 2]),
        ("y ~ Normal(m, 1) if z > 0; observe y = log(z)", {"z": [0, 1]}, [0]),
        ("y ~ Normal(m, 1)", {"y": [[1, 2], [nan, 3]]}, [1, 2, 3]),
        ("y ~ Normal(m, 1, weight=w)", {"y": [1, math.inf], "w": [1, 0]}, [1]),
        ('y ~ Normal(m, 1) if g == "a"; y ~ Normal(m, 1) if g != "a"', TABLE, TABLE["y"]),
        ("y[g] ~ Normal(m, 1)", TABLE, TABLE["y"]),
        ("y ~ MvNormal(m, [[1, 0], [0, 1]]); observe y = [u, v]", {"u": [1, 2, 3], "v": [4, nan, 6]}, [1, 4, 2, 3, 6]),
    ],
)
def test_the_values_in_use(text, table, used):
    graph = graph_of(f"m ~ Normal(0, 1); {text}", table)
    assert log_likelihood(graph, m=0.3) == pytest.approx(stats.norm.logpdf(used, 0.3).sum())


def test_an_observed_variable_is_its_data_to_what_depends_on_it():
    graph = graph_of("r ~ Gamma(1, 1); h ~ Poisson(r); y ~ Gamma(h, r); observe h", TABLE)
    assert graph.observations[1].law.args[0].value.tolist() == TABLE["h"]


def test_a_column_of_one_label_may_lack_the_other():
    graph = graph_of('p ~ Beta(1, 1); d ~ Bernoulli(p); observe d = state == "dead"', {"state": ["alive"] * 3})
    assert graph.observations[0].value.value.tolist() == [0, 0, 0]
    assert graph.warnings == ('state is never "dead"',)


def test_a_predicted_die_takes_the_numbers_on_its_faces():
    law = graph_of("p ~ Dirichlet(1); h ~ Categorical(p); n ~ Categorical(p)", TABLE).quantities["n"].law
    assert set(law.draw({"p": np.full((2, 1), 0.5)}, (), 50, np.random.default_rng(0))) == {2, 10}


def test_a_query_is_given_predictions_and_events():
    text = ADS + 'n ~ Bernoulli(ctr["a"]); q = E(Q(ctr["a"] | n, ctr["b"] > 0.5, 0.9))'
    inner = graph_of(text, TABLE).quantities["q"].node.args[0]
    assert (inner.attr.kind, inner.attr.given, inner.args[2].attr) == ("Q", ("n",), 0.9)
    assert at(inner.args[1], ctr=[0, 0.6, 0]) == 1


def test_a_forecast_keeps_fitted_reductions_and_draws_new_levels():
    text = "m ~ Normal(0, 1); a[g] ~ Normal(m * u, 1); d[g] = a + u; y ~ Normal(d[g] + m * (x - mean(x)), 1)"
    graph = graph_of(text, TABLE | {"u": [2, 1, 2, 7]}, predict={"g": ["new", "c"], "u": [5, 7], "x": [10, 20]})
    new, y = graph.having("prediction")
    assert (new.keys(), y.keys()) == (["a[new]"], ["y[0]", "y[1]"])
    assert at(new.law.args[0], m=2).tolist() == [10]
    means = at(y.law.args[0], m=1, a=[0, 0, 30], **{new.name: [40]})
    assert means.tolist() == [45 + 10 - x.mean(), 37 + 20 - x.mean()]
    assert graph.read("predicted(y)[1]").node.unknowns == {"y"}
    assert graph.read("y[1]").node.settled


def test_a_forecast_needs_its_predictors():
    with pytest.raises(DataError, match="the new rows need x"):
        graph_of("a[g] ~ Normal(0, 1); y ~ Normal(a[g] * x, 1)", TABLE, predict={"g": ["a"] * 4})


def test_the_prior_and_the_start():
    prior, start = graph_of(ADS, TABLE, mode="prior"), graph_of(ADS, {"g": ["b", "a"]}, mode="start")
    assert [(q.role, q.node.shape) for q in prior.quantities.values()] == [("parameter", (3,)), ("prediction", (4,))]
    assert (keys(start), start.observations, prior.observations) == (["ctr[a]", "ctr[b]"], (), ())


def test_a_part_of_the_data_need_not_hold_every_level():
    text = ADS + 'lift = ctr["z"] - ctr["a"]'
    assert list(graph_of(text, TABLE, mode="part").quantities) == ["ctr"]
    with pytest.raises(SpecError, match="no level z"):
        graph_of(text, TABLE, mode="start")


def test_other_constants_and_priors():
    text = "a = 1; p ~ Beta(a, 2 * a); i ~ Bernoulli(p)"
    assert [arg.value for arg in graph_of(text, TABLE, constants={"a": 3}).quantities["p"].law.args] == [3, 6]
    laws = {"ctr": syntax.parse("ctr ~ Uniform(0, 0.5)").statements[0]}
    replaced = graph_of(ADS, TABLE, laws=laws).quantities["ctr"]
    assert (replaced.law.name, replaced.node.shape) == ("Uniform", (3,))
    with pytest.raises(SpecError, match="p is not a constant"):
        graph_of(text, TABLE, constants={"p": 0.5})


@pytest.mark.parametrize(
    ("text", "shapes"),
    [
        ("p ~ Beta(a, b); y ~ Binomial(n, p)", [(), (), ()]),
        ("m ~ Normal(a, b); y ~ Normal(m * x, s)", [(model.graph.ROWS,), (model.graph.ROWS,), ()]),
        ("p ~ Dirichlet([1, 2, 3]); y ~ Multinomial(n, p)", [(3,), (), (3,)]),
        ("v ~ InverseGamma(a, b); y ~ MvNormal([0, 0], V * v / k)", [(model.graph.ROWS, 2), (2,), (2, 2)]),
        ("m ~ MvNormal([0, 0], S); y ~ MvNormal(m, S)", [(model.graph.ROWS, 2), (2,), (2, 2)]),
    ],
)
def test_with_no_data_the_leaves_are_observed_in_symbols(text, shapes):
    graph = graph_of(text)
    (found,) = graph.observations
    assert graph.symbolic
    assert [node.shape for node in (found.value, *found.law.args)] == shapes


@pytest.mark.parametrize(
    ("mean", "reduced"),
    [("m * x + sum(b) + X @ b", set()), ("m * (x - mean(x))", {"x"}), ("m * x[0] + len(i)", {"x", "i"})],
)
def test_data_whose_rows_act_together(mean, reduced):
    assert graph_of(f"m ~ Normal(0, 1); b ~ Normal(0, 1, size=2); y ~ Normal({mean}, 1)", TABLE).reduced == reduced


def test_a_column_is_not_copied():
    program = model.check(syntax.parse("m ~ Normal(0, 1); x ~ Normal(m, 1)"))
    dataset = data.bind(program.wants, [TABLE])
    assert model.elaborate(program, dataset).observations[0].value.value is dataset["x"].numbers()


def test_depth_needs_no_recursion():
    chain = "".join(f"x{i + 1} = exp(-x{i})\n" for i in reversed(range(2000)))
    graph = graph_of(f"{chain}x0 ~ Normal(0, 1); z = {'exp(-1 * ' * 200}x0{')' * 200}")
    assert at(graph.quantities["x2000"].node, x0=1) == pytest.approx(special.lambertw(1).real)


def test_a_list_cannot_double_without_end():
    with pytest.raises(BayesError, match="limit of 8 axes"):
        graph_of("x0 ~ Normal(0, 1)\n" + "".join(f"x{i + 1} = [x{i}, x{i}]\n" for i in range(60)))


def test_a_summary_may_be_weighted_as_in_a_power_prior():
    spec = "m ~ Normal(0, 1); y ~ Normal(m, 2, weight=0.5); observe y = summary(n=24, mean=8, sd=3)"
    assert float(bayesc.compile(spec).fit()["m"].mean()) == pytest.approx(8 * 3 / (3 + 1))
