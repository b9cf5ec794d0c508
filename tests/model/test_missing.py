"""Missing values, against sums and integrals written out with SciPy."""

import itertools
from math import inf, nan

import numpy as np
import pytest
from scipy import integrate, special, stats

import bayesc
from bayesc import priors
from bayesc.errors import DataError


def fit(spec, data, **options):
    return bayesc.compile(spec).fit(data, seed=1, **options)


def means(post):
    return {key: entry["mean"] for key, entry in post.to_dict()["variables"].items()}


def evidence(joint, lower, upper):
    return np.log(integrate.quad(joint, lower, upper, epsabs=0, epsrel=1e-9)[0])


def with_gaps(values, rng, share=0.3):
    return np.where(rng.random(np.shape(values)) < share, nan, values)


@pytest.mark.parametrize(("below", "above"), [(nan, nan), (-inf, inf)])
@pytest.mark.parametrize("family", ["Poisson", "Exponential"])
def test_an_empty_or_infinite_end_is_open(family, below, above):
    def joint(rate):
        if family == "Poisson":
            law = stats.poisson(rate)
            return stats.gamma.pdf(rate, 2) * law.cdf(1) * (law.cdf(3) - law.cdf(1)) * law.sf(3) * law.pmf(2)
        law = stats.expon(scale=1 / rate)
        return stats.gamma.pdf(rate, 2) * law.cdf(1) * (law.cdf(3) - law.cdf(2)) * law.sf(4) * law.pdf(2)

    data = {"lo": [below, 2, 4, 2, below], "hi": [1, 3, above, 2, above]}
    post = fit(f"r ~ Gamma(2, 1); lo ~ Censored({family}(r), upper=hi)", data)
    assert post.log_evidence == pytest.approx(evidence(joint, 0, 40), abs=1e-5)
    assert post.warnings == ["1 row left out for lo, whose value is missing there"]


def test_an_undefined_end_is_not_open():
    with pytest.raises(DataError, match=r"row 2.*undefined"):
        fit("m ~ Normal(0, 1); lo ~ Censored(Normal(m, 1), upper=log(hi))", {"lo": [0, 0], "hi": [3, -3]})


COV = np.array([[1, 0.5, 0.2], [0.5, 2, -0.3], [0.2, -0.3, 1.5]])
ROWS = np.array([[1, 2, 0.5], [nan, 1, 2], [0.3, nan, nan], [nan, nan, nan], [nan, 0, 1]])
COLUMNS = dict(zip("uvw", ROWS.T, strict=True))


def gaussian(m, x, seen):
    return stats.multivariate_normal.pdf(x[seen], np.full(seen.sum(), m), COV[np.ix_(seen, seen)])


def student(m, x, seen):
    return stats.multivariate_t.pdf(x[seen], np.full(seen.sum(), m), COV[np.ix_(seen, seen)], 4)


@pytest.mark.parametrize(
    ("law", "density"),
    [
        (f"MvNormal(m, {COV.tolist()})", gaussian),
        (f"MvNormal(m, precision={np.linalg.inv(COV).round(12).tolist()})", gaussian),
        (f"MvStudentT(4, m, {COV.tolist()})", student),
        (
            f"Mixture([0.5, 0.5], [MvNormal(m, {COV.tolist()}), MvStudentT(4, m, {COV.tolist()})])",
            lambda *row: (gaussian(*row) + student(*row)) / 2,
        ),
        ("Normal(m, 1)", lambda m, x, seen: stats.norm.pdf(x[seen], m).prod()),
    ],
)
def test_a_vector_counts_by_the_cells_that_it_shows(law, density):
    def joint(m):
        return stats.norm.pdf(m) * np.prod([density(m, x, ~np.isnan(x)) for x in ROWS if not np.isnan(x).all()])

    post = fit(f"m ~ Normal(0, 1); y ~ {law}; observe y = [u, v, w]", COLUMNS)
    assert post.log_evidence == pytest.approx(evidence(joint, -8, 8), abs=1e-5)


@pytest.mark.parametrize(
    ("law", "data", "likelihood"),
    [
        ("Multinomial(9, [p, (1 - p) / 2, (1 - p) / 2])", [4, nan, nan], lambda p: stats.binom.pmf(4, 9, p)),
        (
            "Multinomial(9, [p, (1 - p) / 2, (1 - p) / 2])",
            [4, nan, 3],
            lambda p: stats.multinomial.pmf([4, 2, 3], 9, [p, (1 - p) / 2, (1 - p) / 2]),
        ),
        (
            "Multinomial(u + v + w, [p, (1 - p) / 2, (1 - p) / 2])",
            [4, nan, 3],
            lambda p: stats.binom.pmf(4, 7, 2 * p / (1 + p)),
        ),
        ("DirichletMultinomial(9, [p, 1, 2])", [4, nan, nan], lambda p: stats.betabinom.pmf(4, 9, p, 3)),
        ("Dirichlet([p, 1, 2])", [0.2, nan, nan], lambda p: stats.beta.pdf(0.2, p, 3)),
    ],
)
def test_counts_and_shares_pool_their_missing_cells(law, data, likelihood):
    columns = {name: [value] for name, value in zip("uvw", data, strict=True)}
    post = fit(f"p ~ Beta(1, 1); y ~ {law}; observe y = [u, v, w]", columns)
    assert post.log_evidence == pytest.approx(evidence(likelihood, 0, 1), abs=1e-5)


def test_a_matrix_with_a_gap_is_refused():
    with pytest.raises(DataError, match="some cells of S are missing"):
        fit("v ~ Gamma(2, 1); S ~ Wishart(3, v * [[1, 0], [0, 1]])", {"S": [[[1, nan], [nan, 1]]]})


def test_mean_and_sd_skip_the_gaps_of_an_outcome_only():
    spec = "m ~ Normal(0, 1); z ~ Normal(m * x, 1); observe z = (y - mean(y)) / sd(y)"
    gapped, whole = {"x": [1, 2, 3, 4], "y": [3, 5, nan, 9]}, {"x": [1, 2, 4], "y": [3, 5, 9]}
    assert fit(spec, gapped).log_evidence == pytest.approx(fit(spec, whole).log_evidence)
    with pytest.raises(DataError, match="column x, row 2"):
        fit("m ~ Normal(0, 1); y ~ Normal(m * mean(x), 1)", {"x": [1, nan], "y": [1, 2]})


@pytest.mark.parametrize("seed", range(4))
def test_missing_gaussian_predictors_are_integrated_out(seed):
    rng = np.random.default_rng(seed)
    table = np.column_stack([with_gaps(rng.normal(size=(12, 2)), rng), rng.normal(size=12)])
    spec = "a ~ Normal(0, 2); x ~ Normal(0, 1); w ~ Normal(0, 1); y ~ Normal(a + 2 * x - w, 1); observe x; observe w"
    post = fit(spec, dict(zip("xwy", table.T, strict=True)))
    cov = np.kron(np.eye(12), [[1, 0, 2], [0, 1, -1], [2, -1, 6]]) + np.kron(np.ones((12, 12)), np.diag([0, 0, 4]))
    seen = ~np.isnan(table.ravel())
    values, known = table.ravel()[seen], cov[np.ix_(seen, seen)]
    keys = [f"{'xw'[column]}[{row}]" for row, column in np.argwhere(np.isnan(table))]
    assert post.method == "exact"
    assert post.log_evidence == pytest.approx(stats.multivariate_normal.logpdf(values, cov=known))
    assert [means(post)[key] for key in keys] == pytest.approx(
        cov[np.ix_(~seen, seen)] @ np.linalg.solve(known, values)
    )


def test_two_missing_predictors_under_unknown_slopes():
    x, w, y = np.array([1, nan, nan, 0.5]), np.array([nan, nan, 1, 2]), np.array([1, 2, -1, 0.5])
    spec = "b ~ Normal(0, 1); x ~ Normal(0, 1); w ~ Normal(0, 1); y ~ Normal(b * x + b * w, 1); observe x; observe w"

    def joint(b):
        mean, gaps = b * np.nansum([x, w], axis=0), np.isnan([x, w]).sum(axis=0)
        return stats.norm.pdf([b, 1, 0.5, 1, 2]).prod() * stats.norm.pdf(y, mean, np.sqrt(1 + b * b * gaps)).prod()

    assert fit(spec, {"x": x, "w": w, "y": y}).log_evidence == pytest.approx(evidence(joint, -8, 8), abs=1e-5)


def test_missing_cells_of_a_vector_of_predictors():
    spec = f"x ~ MvNormal(0, {COV.tolist()}); observe x = [u, v, w]; y ~ Normal(x @ [1, 2, 3], 1)"
    y, loadings = np.array([1, 2, 3, 4, 5]), np.vstack([np.eye(3), [1, 2, 3]])
    cov, found = loadings @ COV @ loadings.T + np.diag([0, 0, 0, 1]), means(fit(spec, COLUMNS | {"y": y}))
    for row, values in enumerate(np.column_stack([ROWS, y])):
        seen = ~np.isnan(values)
        expected = cov[np.ix_(~seen, seen)] @ np.linalg.solve(cov[np.ix_(seen, seen)], values[seen])
        assert [found[f"x[{row},{cell}]"] for cell in np.flatnonzero(~seen)] == pytest.approx(expected)


def test_a_missing_exposure_is_conjugate():
    post = fit("t ~ Gamma(2, 1); k ~ Poisson(3 * t); observe t", {"t": [1, nan, 2, nan], "k": [3, 4, 5, 0]})
    assert post.method == "exact"
    assert means(post) == pytest.approx({"t[1]": 6 / 4, "t[3]": 2 / 4})


@pytest.mark.parametrize(
    ("law", "term", "written", "shown"),
    [
        ("Bernoulli(q)", "2 * z", [0, 1], [0, 1]),
        ("Bernoulli(q)", '2 * (z == "yes")', ["no", "yes"], [0, 1]),
        ("Categorical([1 - q, q])", "2 * (z - 1)", [1, 2], [1, 2]),
    ],
)
def test_missing_flags_and_categories_are_summed_out(law, term, written, shown):
    flags, y = [None, 1, 0, 0, None, 1, None], np.array([1.4, 2.3, -0.4, 0.6, 0.2, 1.7, 1.0])
    fillings = np.array(list(itertools.product(*([0, 1] if flag is None else [flag] for flag in flags))))
    ones = fillings.sum(axis=1)
    weights = special.beta(1 + ones, 8 - ones) * stats.norm.pdf(y, 2 * fillings).prod(axis=1)
    column = [None if flag is None else written[flag] for flag in flags]
    post = fit(f"q ~ Beta(1, 1); z ~ {law}; y ~ Normal({term}, 1); observe z", {"z": column, "y": y})
    expected = np.array(shown)[fillings].T @ weights / weights.sum()
    assert [means(post)[f"z[{row}]"] for row in (0, 4, 6)] == pytest.approx(expected[[0, 4, 6]], abs=0.03)
    assert post.log_evidence == pytest.approx(np.log(weights.sum()), abs=0.03)


def test_hundreds_of_gaps_in_two_flags_are_summed_row_by_row():
    rng = np.random.default_rng(0)
    z, w = rng.integers(2, size=(2, 400))
    data = {"z": with_gaps(z, rng), "w": with_gaps(w, rng), "y": rng.normal(2 * z - w)}
    spec = "b ~ Normal(0, 5); z ~ Bernoulli(0.5); w ~ Bernoulli(0.5); y ~ Normal(b * z - w, 1); observe z; observe w"
    b = np.linspace(1, 3, 401)
    rows = sum(
        (data["z"] != 1 - i) * (data["w"] != 1 - j) * stats.norm.pdf(data["y"], b[:, None] * i - j) / 4
        for i, j in itertools.product((0, 1), repeat=2)
    )
    expected = b @ special.softmax(np.log(rows).sum(axis=1) + stats.norm.logpdf(b, 0, 5))
    assert fit(spec, data)["b"].mean() == pytest.approx(expected, abs=0.01)


def test_a_weighted_row_has_no_one_unknown():
    with pytest.raises(DataError, match=r"row 2.*has a weight"):
        fit("x ~ Normal(0, 1, weight=n); y ~ Normal(x, 1); observe x", {"x": [1, nan], "y": [1, 2], "n": [2, 5]})


@pytest.mark.parametrize(
    "statement",
    [
        "y ~ Normal(where(t == 1, b * log(d), 0), 1)",
        "y ~ Normal(b * where(t == 0, 1, where(d > 1, d, 0)), 1)",
        "y ~ Normal(b * d[0], 1)",
        "y ~ Normal(b, 1) if t == 1 and d > 1",
        "y ~ Normal(b * (t == 0 or d > 1), 1)",
        "z ~ Normal(b, 1); observe z = where(t == 1, d, y)",
    ],
)
def test_a_gap_that_nothing_uses_is_no_fault(statement):
    spec, table = f"b ~ Normal(0, 1); {statement}", {"t": [1, 0, 1], "y": [1, 2, 3]}
    gapped, whole = (fit(spec, table | {"d": [0.5, middle, 2]}) for middle in (nan, 77))
    assert gapped.log_evidence == pytest.approx(whole.log_evidence)
    assert not gapped.warnings


def test_a_gap_in_the_branch_that_is_taken_is_a_fault():
    with pytest.raises(DataError, match="column d, row 3"):
        fit("b ~ Normal(0, 1); y ~ Normal(where(t, b * d, 0), 1)", {"t": [1, 0, 1], "d": [1, nan, nan], "y": [1, 2, 3]})


TWO_OUTCOMES = "p ~ Beta(1, 1); clicked ~ Bernoulli(p); bought ~ Bernoulli(p)"


@pytest.mark.parametrize("header", ["bougth", "bough", "bought_", "Bought (y/n)"])
def test_a_misspelt_outcome_is_refused(header):
    with pytest.raises(DataError, match="no data give bought"):
        fit(TWO_OUTCOMES, {"clicked": [1, 0], header: [1, 1]})


def test_a_prediction_may_stand_beside_an_unlike_column():
    assert means(fit(TWO_OUTCOMES, {"clicked": [1, 0], "budget": [1, 1]}))["bought"] == pytest.approx(0.5)


@pytest.mark.parametrize("law", ["VonMises(m, 8)", "Mixture([0.5, 0.5], [VonMises(m, 8), VonMises(0, 1)])"])
def test_degrees_are_refused(law):
    with pytest.raises(DataError, match=r"row 2.*degrees"):
        fit(f"m ~ VonMises(0, 1); y ~ {law}", {"y": [6.2832, -350]})


def test_a_group_takes_its_value_from_any_row_that_has_it():
    spec, table = "b ~ Normal(0, 1); a[g] ~ Normal(b * u, 1); y ~ Normal(a[g], 1)", {"g": [*"aab"], "y": [1, 2, 3]}
    gapped, whole = (fit(spec, table | {"u": [first, 4, 2]}) for first in (nan, 4))
    assert gapped.log_evidence == pytest.approx(whole.log_evidence)
    with pytest.raises(DataError, match="column u, row 3"):
        fit(spec, table | {"u": [4, 4, nan]})


def test_the_mean_of_a_missing_cell_may_be_missing():
    spec = "b ~ Normal(0, 1); y ~ MvNormal(b * [s, t], [[1, 0.5], [0.5, 1]]); observe y = [u, v]"
    gapped, whole = (fit(spec, {"u": [1, nan], "v": [2, 3], "s": [1, last], "t": [2, 1]}) for last in (nan, 50))
    assert gapped.log_evidence == pytest.approx(whole.log_evidence)


PREDICTOR = "mu ~ Normal(0, 10); x ~ Normal(mu, 1); y ~ Normal(2 * x + t, 0.5); observe x"
GAPPED = {"x": [1.2, nan, 2.5], "y": [2.1, 5.3, 5.2], "t": [0, 0, 0]}


def test_a_gap_in_a_new_row_is_drawn_from_its_law():
    fitted, found = means(fit(PREDICTOR, GAPPED)), means(fit(PREDICTOR, GAPPED, predict={"x": [7, nan], "t": [0, 1]}))
    assert found["x[1]"] == pytest.approx(fitted["x[1]"])
    assert [found["y[0]"], found["y[1]"]] == pytest.approx([14, 2 * fitted["mu"] + 1], abs=0.05)


def test_new_rows_do_not_borrow_the_fitted_predictor():
    with pytest.raises(DataError, match="the new rows need x"):
        fit(PREDICTOR, GAPPED, predict={"t": [0, 1, 2]})


def saved(post, folder):
    post.save(folder / "state.json")
    return bayesc.restore(folder / "state.json")


@pytest.mark.parametrize("law", [f"MvNormal(m, {COV.tolist()})", "Normal(m * t, 1)"])
def test_vectors_with_gaps_may_come_in_batches(law, tmp_path):
    rng = np.random.default_rng(0)
    table = dict(zip("uvw", with_gaps(rng.normal(size=(3, 300)), rng), strict=True)) | {"t": rng.normal(size=300)}
    spec = f"m ~ Normal(0, 1); y ~ {law}; observe y = [u, v, w]"
    first, second = ({name: column[rows] for name, column in table.items()} for rows in np.split(np.arange(300), [170]))
    assert saved(fit(spec, first), tmp_path).update(second).log_evidence == pytest.approx(fit(spec, table).log_evidence)


def test_rows_count_on_through_batches(tmp_path):
    post = saved(fit(PREDICTOR, GAPPED), tmp_path).update(GAPPED)
    assert post.labels("missing x") == ["x[1]", "x[4]"]
    assert means(post) == pytest.approx(means(fit(PREDICTOR, {name: 2 * values for name, values in GAPPED.items()})))


def test_a_misspelt_outcome_of_a_batch_is_refused():
    with pytest.raises(DataError, match="no data give bought"):
        fit(TWO_OUTCOMES, {"clicked": [1, 0], "bought": [1, 1]}).update({"clicked": [1], "bougth": [1]})


def test_a_check_pools_each_cell_over_the_rows_that_show_it():
    found = priors.check(fit(f"m ~ Normal(0, 1); y ~ MvNormal(m, {COV.tolist()}); observe y = [u, v, w]", COLUMNS))
    observed = [found.statistics[f"y[{cell}]"]["mean"]["observed"] for cell in range(3)]
    assert observed == pytest.approx(np.nanmean(ROWS, axis=0))


def test_the_known_values_of_a_predictor_with_gaps_are_still_checked():
    with pytest.raises(DataError, match=r"row 3.*at most 4"):
        fit("n ~ Poisson(10); k ~ Binomial(n, 0.5); observe n", {"n": [9, nan, 4], "k": [5, 9, 6]})
    with pytest.raises(DataError, match=r"column p, row 1"):
        fit("p ~ Normal(0.5, 0.1); k ~ Binomial(5, p); observe p", {"p": [1.2, nan], "k": [5, 2]})


def test_a_flag_with_gaps_is_a_condition():
    post = fit("z ~ Bernoulli(0.5); y ~ Normal(2 * (not z), 1); observe z", {"z": [0, nan], "y": [2, 0]})
    assert post["z[1]"].mean() == pytest.approx(special.expit(2))
