"""What a batch may give and leave out, and what it may not."""

import numpy as np
import pytest

import bayesc
from bayesc.data.formats import stream
from bayesc.updating import streaming

COIN = "p ~ Beta(2, 2); k ~ Binomial(n, p)"

# spec, the batches, and the same data at once
EQUAL = {
    "single values": (COIN, [{"n": 20, "k": 14}, {"n": 60, "k": 5}], {"n": [20, 60], "k": [14, 5]}),
    "a constant stays": (COIN, [{"n": 20, "k": 14}, {"k": [5, 1]}, {"k": 2}], {"n": 20, "k": [14, 5, 1, 2]}),
    "a constant turns into a column": (
        "p ~ Normal(0, 1); y ~ Normal(p, s)",
        [{"y": [1, 2], "s": 2}, {"y": [3]}, {"y": [4, 5], "s": 1}],
        {"y": [1, 2, 3, 4, 5], "s": [2, 2, 2, 1, 1]},
    ),
    "a prior's data stay": (
        "p ~ Dirichlet(a); y ~ Categorical(p)",
        [{"a": [1, 2, 3], "y": [0, 1, 2]}, {"y": [2, 2, 1]}],
        {"a": [1, 2, 3], "y": [0, 1, 2, 2, 2, 1]},
    ),
    "a level keeps its prior": (
        "p[g] ~ Beta(a, 1); y ~ Bernoulli(p[g])",
        [{"g": ["a", "b", "a"], "a": [2, 5, 2], "y": [1, 0, 1]}, {"g": ["b"], "y": [1]}, {"g": "c", "a": 9, "y": 1}],
        {"g": ["a", "b", "a", "b", "c"], "a": [2, 5, 2, 5, 9], "y": [1, 0, 1, 1, 1]},
    ),
    "a level's prior comes with its first row": (
        "p[g] ~ Beta(a, 1); y ~ Bernoulli(p[g])",
        [{"g": "a", "a": 2, "y": 1}, {"g": "a", "a": 2, "y": 0}, {"g": "b", "a": 5, "y": 1}],
        {"g": ["a", "a", "b"], "a": [2, 2, 5], "y": [1, 0, 1]},
    ),
    "one outcome of two": (
        "p ~ Gamma(1, 1); y ~ Poisson(p * t); z ~ Exponential(p)",
        [{"y": [1, 2], "t": [1, 2]}, {"z": [0.5, 2, 1]}, {"y": [4], "t": [3]}],
        {"y": [1, 2, 4], "t": [1, 2, 3], "z": [0.5, 2, 1]},
    ),
    "one vector": (
        "p ~ Dirichlet([1, 1, 1]); y ~ Multinomial(n, p)",
        [{"n": 6, "y": [1, 2, 3]}, {"n": 3, "y": [1, 1, 1]}, {"n": [3, 2], "y": [[0, 2, 1], [2, 0, 0]]}],
        {"n": [6, 3, 3, 2], "y": [[1, 2, 3], [1, 1, 1], [0, 2, 1], [2, 0, 0]]},
    ),
    "a covariance with as many rows as the data": (
        "p ~ MvNormal([0, 0], [[9, 0], [0, 9]]); y ~ MvNormal(p, S)",
        [{"S": [[2, 1], [1, 2]], "y": [[1, 2], [3, 4]]}, {"y": [[0, 0], [1, 5]]}],
        {"S": [[2, 1], [1, 2]], "y": [[1, 2], [3, 4], [0, 0], [1, 5]]},
    ),
    "a matrix that is square for a while": (
        "p ~ Normal(0, 1, size=2); y ~ Normal(X @ p, 1)",
        [{"X": [[1, 2], [1, 3]], "y": [1, 2]}, {"X": [[1, 5]], "y": [4]}, {"X": [1, 9], "y": 3}],
        {"X": [[1, 2], [1, 3], [1, 5], [1, 9]], "y": [1, 2, 4, 3]},
    ),
    "numbers and text as levels": (
        "p[g] ~ Beta(1, 1); y ~ Bernoulli(p[g])",
        [{"g": [1.0, 2.0, 2.0], "y": [1, 0, 1]}, {"g": ["10", "1"], "y": ["yes", "no"]}],
        {"g": [1, 2, 2, 10, 1], "y": [1, 0, 1, 1, 0]},
    ),
}


@pytest.mark.parametrize("name", EQUAL)
def test_batches_equal_one_fit(name):
    spec, (first, *others), whole = EQUAL[name]
    model = bayesc.compile(spec)
    post, expected = model.fit(first), model.fit(whole)
    for batch in others:
        post = post.update(batch)
    assert (post.labels("p"), post.warnings) == (expected.labels("p"), [])
    np.testing.assert_allclose(post["p"].mean(), expected["p"].mean(), rtol=1e-12)
    assert post.log_evidence == pytest.approx(expected.log_evidence, abs=1e-10)


@pytest.mark.parametrize(
    "spec",
    [
        "p ~ Normal(0, 1); y ~ Bernoulli(logit=p * dose)",
        "levels dose = seq(0, 2); p ~ Normal(0, 1, size=3); y ~ Normal(p[dose], 1)",
        "p ~ Gamma(2, 1); y ~ Truncated(Exponential(p), upper=dose + 1)",
        "p ~ Gamma(1, 1); q ~ Gamma(1, 1); y ~ Poisson(where(dose > 1, p, q))",
    ],
)
def test_statistics_that_needed_one_number_outlive_its_change(spec, tmp_path):
    model = bayesc.compile(spec)
    post = model.fit({"dose": 1, "y": [1, 0, 1]})
    for batch in ({"dose": 1, "y": 1}, {"dose": 2, "y": [0, 0]}, {"dose": [1, 2], "y": [1, 1]}):
        post.save(tmp_path / "state.json")
        post = bayesc.restore(tmp_path / "state.json").update(batch)
    whole = model.fit({"dose": [1, 1, 1, 1, 2, 2, 1, 2], "y": [1, 0, 1, 1, 0, 0, 1, 1]})
    assert post.log_evidence == pytest.approx(whole.log_evidence, abs=1e-7)
    np.testing.assert_allclose(post["p"].mean(), whole["p"].mean(), atol=1e-6)


@pytest.mark.parametrize(("dtype", "scale"), [(np.uint8, 1), (np.int32, 1), (np.uint64, 1), (np.int64, 2**30)])
def test_many_counts_are_summed_exactly(dtype, scale):
    rng = np.random.default_rng(0)
    g, k = rng.integers(1, 4, 300_000), rng.integers(0, 200, 300_000) * scale
    post = bayesc.compile("r[g] ~ Gamma(1, 1); k ~ Poisson(r[g])").fit({"g": g, "k": k.astype(dtype)})
    expected = [(1 + int(k[g == level].sum())) / (1 + (g == level).sum()) for level in (1, 2, 3)]
    np.testing.assert_allclose(post["r"].mean(), expected, rtol=1e-14)


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ({"n": [5, 5], "k": [1, 9]}, "column k, row 2: k is 9"),
        ({"k": 5}, "gives k but not n"),
        ({"n": [5, 5, 5], "k": [1, 2]}, "does not fit"),
        ({"n": 5}, "observes nothing"),
        ({"n": 5, "k": 1, "a": 3}, "differs from what the earlier data gave"),
        (None, "observes nothing"),
    ],
)
def test_a_bad_batch_changes_nothing(batch, message):
    post = bayesc.compile("p ~ Beta(a, 2); k ~ Binomial(n, p)").fit({"a": 2, "n": [20, 4], "k": [14, 1]})
    with pytest.raises(bayesc.DataError, match=message):
        post.update(batch)
    assert post.update({"n": 2, "k": 1})["p"].mean() == pytest.approx(18 / 30)


@pytest.mark.parametrize("rows", [10, 200_000])
def test_the_callers_array_may_be_reused(rows):
    buffer = np.ones(rows, int)
    post = bayesc.compile("p ~ Beta(1, 1); y ~ Bernoulli(p)").fit({"y": buffer})
    buffer[:] = 0
    assert post.update({"y": buffer})["p"].mean() == pytest.approx(0.5)


@pytest.mark.parametrize(("offset", "tolerance"), [(0, 1e-11), (1e6, 1e-7)])
def test_many_rows_against_least_squares(offset, tolerance):
    rng = np.random.default_rng(0)
    X = np.c_[np.ones(300_000), offset + rng.normal(size=(300_000, 2))]
    y, s = X @ [1, 2, 3] + rng.normal(size=len(X)), 1 + rng.random(len(X))
    post = bayesc.compile("b ~ Flat(size=3); y ~ Normal(X @ b, s)").fit({"X": X, "y": y, "s": s})
    slopes = np.linalg.lstsq((X - [0, offset, offset]) / s[:, None], y / s)[0][1:]
    np.testing.assert_allclose(post["b"].mean()[1:], slopes, rtol=tolerance)


def test_rows_that_are_gone_cannot_be_asked_about():
    post = bayesc.compile("b ~ Normal(0, 1); y ~ Normal(b * x, 1)").fit({"x": [1, 2, 3], "y": [1, 2, 3]})
    with pytest.raises(bayesc.BayesError, match="only their statistics"):
        post.update({"x": [1, 2], "y": [1, 1]}).prob("b > mean(y)")


def test_a_sampled_model_updates_too():
    model = bayesc.compile("m ~ Normal(0, 1); a[g] ~ Normal(m, 1); y ~ Bernoulli(logit=a[g])")
    g, y = [1, 2, 3, 4] * 10 + [5] * 5, [1, 0, 1, 1, 0] * 9
    post = model.fit({"g": g[:30], "y": y[:30]}, seed=1, draws=300).update({"g": g[30:], "y": y[30:]}, draws=2000)
    whole = model.fit({"g": g, "y": y}, seed=2, draws=2000)
    assert post.method == "mcmc"
    np.testing.assert_allclose(post["a"].mean(), whole["a"].mean(), atol=0.08)


@pytest.fixture
def large(tmp_path, monkeypatch):
    """Writes a file that counts as larger than memory."""
    monkeypatch.setattr("bayesc.data.dataset.MOST_HELD", 10)
    monkeypatch.setattr(streaming, "room", lambda: 0)
    for size in ("SMALL", "_HEAD", "_BLOCK"):
        monkeypatch.setattr(stream, size, 400)

    def write(text):
        (tmp_path / "large.csv").write_text(text)
        return tmp_path / "large.csv"

    return write


def test_a_level_that_the_spec_names_may_come_late_in_a_file(large):
    model = bayesc.compile("p[g] ~ Beta(1, 1); y ~ Bernoulli(p[g]); lift = p['b'] - p['a']")
    post = model.fit(large("g,y\n" + "a,1\n" * 398 + "b,0\nb,\n" * 198))
    assert post.expect("lift") == pytest.approx(1 / 200 - 399 / 400)
    assert "198 rows" in post.warnings[0]


def test_a_fault_among_tallied_rows_is_placed(large):
    with pytest.raises(bayesc.DataError, match="column k, row 502: k is 7"):
        bayesc.compile(COIN).fit(large("n,k\n" + "5,1\n" * 500 + "5,7\n" + "5,1\n" * 500))


def test_a_model_that_needs_every_row_says_so(large):
    with pytest.raises(bayesc.DataError, match="needs every row"):
        bayesc.compile("m ~ Normal(0, 1); y ~ Cauchy(m, 1)").fit(large("y\n" + "1\n" * 900))


def test_a_large_array_with_no_statistics_may_be_reused_too():
    y = np.random.default_rng(0).logistic(2, 1, 140_000)
    post = bayesc.compile("m ~ Normal(0, 5); y ~ Logistic(m, 1)").fit({"y": y})
    y[:] = 0
    assert post.update({"y": [2.0]})["m"].mean() == pytest.approx(2, abs=0.02)
