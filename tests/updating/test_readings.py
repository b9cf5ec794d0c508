"""What the first rows settle holds for later batches, and what all the rows settle holds for each fit of `--by`."""

import numpy as np
import pandas as pd
import pytest

import bayesc

RATES = "p[g] ~ Beta(1, 1); y ~ Bernoulli(p[g])"
VECTOR = "p[g] ~ Beta(a0, 1); k ~ Binomial(10, p[g])"
SITES = pd.DataFrame({"site": list("nnss"), "g": [1, 2, 2, 3], "k": [1, 2, 3, 4], "c": list("xyyz")})


@pytest.fixture
def reopened(tmp_path):
    def save_and_restore(posterior):
        posterior.save(tmp_path / "state.json", force=True)
        return bayesc.restore(tmp_path / "state.json")

    return save_and_restore


def test_a_vector_is_no_column_though_each_level_has_one_row(reopened):
    model, vector = bayesc.compile(VECTOR), {"a0": [1, 50]}
    fitted = model.fit(pd.DataFrame({"g": [2, 1], "k": [1, 9]}), set=vector)
    np.testing.assert_allclose(reopened(fitted).update({"g": 1, "k": 5})["p"].mean(), [15 / 22, 51 / 61])
    started = model.start(pd.DataFrame({"g": [2, 1]}), set=vector)
    np.testing.assert_allclose(reopened(started).update({"g": 1, "k": 5})["p"].mean(), [6 / 12, 50 / 51])


def test_a_vector_from_a_table_of_its_own_stays_with_the_levels(reopened):
    tables = [pd.DataFrame({"g": [2, 1, 1, 2], "k": [1, 9, 2, 3]}), pd.DataFrame({"a0": [1, 50]})]
    np.testing.assert_allclose(reopened(bayesc.compile(VECTOR).fit(tables))["p"].mean(), [12 / 22, 54 / 71])


def test_a_type_orders_the_levels_only_in_the_first_rows(reopened):
    def typed(values, order):
        return pd.DataFrame({"y": pd.Categorical(values, order, ordered=True)})

    first = bayesc.compile("s ~ Dirichlet([1, 2, 9]); y ~ Categorical(s)").fit(typed(["L", "H"], ["L", "M", "H"]))
    later = reopened(first).update(typed(["M"], ["H", "M", "L"])).update({"y": "L"})
    np.testing.assert_allclose(later["s"].mean(), np.array([3, 3, 10]) / 16)
    coded = bayesc.compile("s ~ Dirichlet([1, 2, 9]); y ~ Categorical(s)").fit({"y": [1, 3]})
    np.testing.assert_allclose(coded.update(typed([2], [3, 2, 1]))["s"].mean(), np.array([2, 3, 10]) / 15)


@pytest.mark.parametrize(
    ("spec", "first", "batch", "options", "message"),
    [
        (RATES, {"g": ["New York"] * 2, "y": [1, 0]}, {"g": "newyork", "y": 1}, {}, "case or spacing"),
        (RATES, {"g": ["25/02/2026"] * 2, "y": [1, 0]}, {"g": ["02/25/2026"], "y": [1]}, {}, "day first"),
        (RATES, {"g": ["25/02/2026"] * 2, "y": [1, 0]}, {"g": ["02/03/2026"], "y": [1]}, {"dates": "mdy"}, "day first"),
        ("s ~ Dirichlet([1, 2, 9]); y ~ Categorical(s)", {"y": [0, 1, 1]}, {"y": [3]}, {}, "is 3"),
        ("p ~ Beta(1, 1); k ~ Binomial(n, p)", {"n": 20, "k": 5}, {"tries": [90], "k": [5]}, {}, "--set n=20"),
        (VECTOR, {"g": ["a", "b"], "a0": [1, 2], "k": [1, 2]}, {"g": "c", "k": 1}, {}, "new level c, but no a0"),
    ],
)
def test_a_batch_that_does_not_fit_the_first_reading(spec, first, batch, options, message, reopened):
    with pytest.raises(bayesc.BayesError, match=message):
        reopened(bayesc.compile(spec).fit(first)).update(batch, **options)


def test_an_unused_column_that_was_always_there_is_no_sign_of_renaming(reopened):
    first = bayesc.compile("p ~ Beta(1, 1); k ~ Binomial(n, p)").fit({"k": [5], "Note": ["a"]}, set={"n": 20})
    assert reopened(first).update({"k": [7], "note": ["b"]})["p"].mean() == pytest.approx(13 / 42)


def test_a_new_level_is_looked_up_in_the_saved_table(reopened):
    tables = [pd.DataFrame({"g": list("aab"), "y": [1, 2, 3]}), pd.DataFrame({"g": list("cab"), "u": [8, 1, 2]})]
    first = bayesc.compile("a[g] ~ Normal(u, 1); y ~ Normal(a[g], 1)").fit(tables)
    assert reopened(first).update({"g": "c", "y": 0})["a[c]"].mean() == pytest.approx(4)


def test_a_missing_value_is_named_by_its_row_among_the_batches():
    model = bayesc.compile("b[g] ~ Normal(0, 3); x ~ Normal(0, 1); observe x; y ~ Normal(b[g] + 2 * x, 1)")
    rows = {"g": ["a", "b"], "x": [1, None], "y": [1, 2]}
    found = model.start({"g": ["a", "b"]}).update(rows)
    assert found["x[1]"].mean() == pytest.approx(model.fit(rows)["x[1]"].mean())


def test_a_list_is_matched_once_for_every_site():
    fits = bayesc.compile("p[g] ~ Beta([1, 50, 7], 1); k ~ Binomial(10, p[g])").fit_by("site", SITES)
    np.testing.assert_allclose(fits["s"]["p"].mean(), [1 / 2, 53 / 61, 11 / 18])


def test_sites_may_not_each_have_their_own_coding():
    with pytest.raises(bayesc.BayesError, match="2 categories"):
        bayesc.compile("s ~ Dirichlet([1, 9]); g ~ Categorical(s)").fit_by("site", SITES)


def test_a_site_may_lack_a_label_that_the_spec_names():
    fits = bayesc.compile('b ~ Normal(0, 1); k ~ Normal(b * (c == "x"), 1)').fit_by("site", SITES)
    assert [fit["b"].mean() for fit in fits.values()] == pytest.approx([0.5, 0])


def test_a_new_row_goes_to_the_fit_of_its_site():
    model = bayesc.compile("b ~ Normal(0, 1); k ~ Normal(b * g, 1)")
    fits = model.fit_by("site", SITES, predict={"site": ["s", "s"], "g": [7, 14]})
    assert list(fits["n"]) == ["b"]
    np.testing.assert_allclose(fits["s"]["k"].mean(), [9, 18])
    assert all("k" in list(fit) for fit in model.fit_by("site", SITES, predict={"g": [7]}).values())
    with pytest.raises(bayesc.DataError, match="row 2: no fit was made where site is N"):
        model.fit_by("site", SITES, predict={"site": ["n", "N"], "g": [1, 1]})
