"""Vectors and categories meet the levels of a column in a known order, or are refused. Answers come from counting."""

import numpy as np
import pytest

import bayesc
from bayesc.data import Reading
from bayesc.errors import BayesError
from bayesc.model import elaborate

GENES = "t ~ Beta(1, 1); y ~ Categorical([t^2, 2 * t * (1 - t), (1 - t)^2])"
ARMS = {"g": ["B", "A", "A", "B"], "k": [1, 9, 2, 3]}
COUNTS = "; k ~ Binomial(10, p[g])"
GAMES = {"home": ["Ash", "Birch", "Ash", "Birch"], "away": ["Birch", "Ash", "Alder", "Alder"], "y": [4, -1, 7, 2]}


def means(text, data=None, **options):
    posterior = bayesc.compile(text).fit(data, **options)
    return {key: entry["mean"] for key, entry in posterior.to_dict()["variables"].items()}


def graph_of(text, data):
    model = bayesc.compile(text)
    return elaborate(model.program, model.bind(data))


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("seq(1, 4)", [1, 2, 3, 4]),
        ("seq(0, 0.3, 0.1)", [0, 0.1, 0.2, 0.3]),
        ("seq(0, 1, 0.3)", [0, 0.3, 0.6, 0.9]),
        ("seq(0.2, -0.2, -0.1)", [0.2, 0.1, 0, -0.1, -0.2]),
        ("seq(0, 1, 1 / 3)", [0, 1 / 3, 2 / 3, 1]),
        ("seq(5, 5)", [5]),
    ],
)
def test_seq_includes_both_ends(call, expected):
    assert graph_of("y ~ Normal(0, 1)", {"y": [1]}).read(call).node.value.tolist() == expected


@pytest.mark.parametrize(
    ("codes", "first"), [([0, 0, 1], 0), ([0, 2], 0), ([2, 3, 3], 1), ([1, 3], 1), ([7, 8, 9, 9], 7), ([-1, 0, 1], -1)]
)
def test_codes_count_from_where_the_data_allow(codes, first):
    failures = sum(code - first for code in codes)
    assert means(GENES, {"y": codes})["t"] == pytest.approx(1 - (1 + failures) / (2 + 2 * len(codes)))
    assert graph_of(GENES, {"y": codes}).readings == {"y": Reading(base=first)}


def test_a_value_in_the_spec_counts_from_zero():
    assert means(GENES + "; observe y = 1")["t"] == pytest.approx(0.5)
    assert means(GENES + "; observe y = [1, 2]")["t"] == pytest.approx(1 / 3)


@pytest.mark.parametrize("source", ["y", "stars"])
def test_a_coding_that_a_column_comes_with_is_kept(source):
    model = bayesc.compile(GENES + "; observe y = stars + 0" * (source == "stars"))
    readings = elaborate(model.program, model.bind({source: [1, 3]})).readings
    part = {source: model.bind({source: [1, 2]})[source].under(readings[source])}
    assert elaborate(model.program, part).observations[0].value.value.tolist() == [0, 1]


def test_a_prediction_takes_the_codes_of_the_data():
    text = "q ~ Beta(1, 1); y ~ Categorical([q * x, q * (1 - x), 1 - q])"
    found = means(text, {"x": [0.5, 0.5], "y": [2, 3]}, predict={"x": [1.0]})
    assert found["y[0]"] == pytest.approx(0.5 * 1 + 0.5 * 3)


@pytest.mark.parametrize(
    "prior",
    [
        "p[g] ~ Beta([1, 50, 7], 1)",
        "p[g] ~ Beta(a, 1); a = [1, 50, 7]",
        "p[g] ~ Beta(a[g], 1); a = [1, 50, 7]",
        "p[g] ~ Beta(2 * a[g], 1); a[g] = [0.5, 25, 3.5]",
        'p[g] ~ Beta(1 + 49 * (g == "A") + 6 * (g == "C"), 1)',
    ],
)
def test_a_list_follows_the_declared_order_and_a_level_needs_no_row(prior):
    found = means('levels g = ["B", "A", "C"]; ' + prior + COUNTS, ARMS)
    assert list(found) == ["p[B]", "p[A]", "p[C]"]
    assert list(found.values()) == pytest.approx([5 / 22, 61 / 71, 7 / 8])


def test_a_level_with_no_row_has_its_own_number():
    found = means("levels g = [1, 2, 10]; p[g] ~ Beta(g, 1)" + COUNTS, {"g": [2, 1], "k": [3, 4]})
    assert found == pytest.approx({"p[1]": 5 / 12, "p[2]": 5 / 13, "p[10]": 10 / 11})


def test_a_set_vector_goes_by_level_although_it_is_as_long_as_the_table(tmp_path):
    (rows := tmp_path / "rows.csv").write_text("g,k\n2,1\n1,9\n")
    assert means("p[g] ~ Beta(a, 1)" + COUNTS, rows, set={"a": [1, 50]}) == pytest.approx(
        {"p[1]": 10 / 12, "p[2]": 51 / 61}
    )


def test_levels_may_be_computed_and_may_order_what_is_computed():
    text = "levels y = seq(1, top); top = 4; observe y = stars + 1; share ~ Dirichlet(1); y ~ Categorical(share)"
    assert means(text, {"stars": [0, 1, 1]}) == pytest.approx(
        {"share[1]": 2 / 7, "share[2]": 3 / 7, "share[3]": 1 / 7, "share[4]": 1 / 7}
    )


def test_declared_numbers_take_in_other_spellings():
    found = means("levels g = [1, 0.5]; p[g] ~ Beta(1, 1)" + COUNTS, {"g": ["0.50", "01"], "k": [3, 4]})
    assert found == pytest.approx({"p[1]": 5 / 12, "p[0.5]": 4 / 12})


def test_levels_is_not_reserved():
    assert means("levels ~ Gamma(2, 1); k ~ Poisson(levels)", {"k": [4]}) == pytest.approx({"levels": 3})
    assert list(means('levels levels = ["b", "a"]; p[levels] ~ Beta(1, 1); observe k = 1; k ~ Bernoulli(p["a"])')) == [
        "p[b]",
        "p[a]",
    ]


SPECS = [
    "p[g] ~ Beta([1, 50, 7], 1)" + COUNTS,
    "p[g] ~ Beta([2, 2, 2], 1)" + COUNTS,
    "p[g] ~ Beta(1, 1); total = p @ [1, 2, 3]" + COUNTS,
    "p[g] ~ Beta(1, 1); total = sum(p * seq(1, 3))" + COUNTS,
    "p[g] ~ Beta(1, 1); total = sum(p[[1, 0, 1] > 0])" + COUNTS,
    "p[g] ~ Beta(1, 1); w[g] = [1, 2, 3]; total = p @ w" + COUNTS,
    "p[g] ~ Beta(1, 1); total = [[1, 2, 3], [0, 1, 0]] @ p" + COUNTS,
    "r ~ Gamma(1, 1); w = [1, 2, 3]; k ~ Poisson(r * w[g])",
    "share ~ Dirichlet([1, 10, 100]); g ~ Categorical(share)",
    "share ~ Dirichlet([2, 2, 2]); g ~ Categorical(share)",
    "share ~ Dirichlet(1); g ~ Categorical(share); total = share @ [1, 2, 3]",
    "share ~ Dirichlet(1); g ~ Categorical(share); observe c = [5, 0, 1]; c ~ Multinomial(6, share)",
    "h = 1 * (k > 4); share[h] ~ Dirichlet(1); g ~ Categorical(share[h]); total = sum([k, k, 2 * k] @ share[h])",
    GENES.replace("y ~", "g ~"),
]


@pytest.mark.parametrize("text", SPECS)
def test_renaming_levels_changes_no_answer(text):
    """With the order declared the answer is the same under any names. Without it, the same or a refusal."""
    random = np.random.default_rng(3)
    codes, counts = np.array([0, 1, 2, 2, 1, 2, 2]), random.integers(0, 10, 7)

    def answer(names, declared):
        order = random.permutation(len(codes))
        data = {"g": np.array(names)[codes[order]].tolist(), "k": counts[order]}
        found = means(f"levels g = {names}; " * declared + text, data)
        for position, name in enumerate(names):
            found = {key.replace(f"{name}]", f"#{position}]"): value for key, value in found.items()}
        return found

    expected, refused = answer(["a", "b", "c"], True), "2, 2, 2" not in text
    for names in (["c", "a", "b"], ["b", "c", "a"]):
        assert answer(names, True) == pytest.approx(expected)
        if refused:
            with pytest.raises(BayesError, match="levels g = "):
                answer(names, False)
        else:
            assert answer(names, False) == pytest.approx(expected)


@pytest.mark.parametrize("skill", ["skill[home] ~ Normal(0, 5)", "z[home] ~ Normal(0, 1); skill[home] = 5 * z[home]"])
def test_a_variable_has_the_levels_of_every_column_that_indexes_it(skill):
    text = skill + "; y ~ Normal(skill[home] - skill[away], 3)"
    teams = np.array(["Alder", "Ash", "Birch"])
    design = (np.array(GAMES["home"])[:, None] == teams) * 1.0 - (np.array(GAMES["away"])[:, None] == teams)
    expected = np.linalg.solve(design.T @ design / 9 + np.eye(3) / 25, design.T @ GAMES["y"] / 9)
    found = means(text, GAMES, predict={"home": ["Alder"], "away": ["Elm"]})
    assert [found[f"skill[{team}]"] for team in teams] == pytest.approx(expected)
    assert found["y[0]"] == pytest.approx(expected[0])
    assert graph_of(text, GAMES).warnings == ("a level that only away has, and not home: Alder",)


def test_pairs_of_labels_never_share_a_key():
    data = {"g": ["a,b", "a"], "h": ["c", "b,c"], "k": [1, 9]}
    found = means('p[g, h] ~ Beta(1, 1); k ~ Binomial(10, p[g, h]); one = 1 * p["a", "b,c"]', data)
    assert found == pytest.approx({'p["a,b",c]': 2 / 12, 'p[a,"b,c"]': 10 / 12, "one": 10 / 12})


@pytest.mark.parametrize("origin", ["x[0]", "x[len(x) - 3]", "first", "x @ x / 14"])
def test_a_fixed_position_means_the_fitted_rows(origin):
    text = f"b ~ Flat(); first = x[0]; y ~ Normal(b * (x - {origin}), 1)"
    found = means(text, {"x": [1, 2, 3], "y": [0, 2, 4]}, predict={"x": [10, 20, 30]})
    assert [found[f"y[{row}]"] for row in range(3)] == pytest.approx([18, 38, 58])


@pytest.mark.parametrize(
    ("text", "label", "cause"),
    [
        ("p[g] ~ Beta(1, 1)" + COUNTS, "a", "only in case or spacing"),
        ('r ~ Gamma(1, 1); k ~ Poisson(r * (1 + (g == "A")))', "C", "neither the fit nor the spec knows 'C'"),
        ('r ~ Gamma(1, 1); top = "A"; w = g != top; k ~ Poisson(r * (1 + w))', "C", "neither the fit nor the spec"),
        ('levels g = ["A", "B"]; p[g] ~ Beta([1, 2], 1)' + COUNTS, "C", "not one of its levels"),
    ],
)
def test_a_new_row_may_not_pass_for_another_level(text, label, cause):
    with pytest.raises(BayesError, match=cause):
        means(text, ARMS, predict={"g": ["B", label]})


@pytest.mark.parametrize(
    ("written", "expected"), [("w", None), ("[w]", [[1, 2], [30, 40]]), ("(w)[seq(0, 1)]", [[1, 20], [3, 40]])]
)
def test_equal_lengths_do_not_decide_between_rows_and_columns(written, expected):
    graph = graph_of("m ~ Normal(0, 1); y ~ Normal(m + X @ w, 1)", {"X": [[1, 2], [3, 4]], "w": [1, 10], "y": [0, 0]})
    if expected:
        assert graph.read(f"X * {written}").node.value.tolist() == expected
    else:
        with pytest.raises(BayesError, match="one for each row or one for each column"):
            graph.read(f"X * {written}")


@pytest.mark.parametrize(("declared", "labels"), [('levels y = ["a", "b", "c"]; ', "cab"), ("", "201")])
def test_a_column_of_a_frequency_table_is_matched_to_categories_by_label(declared, labels, tmp_path):
    (table := tmp_path / "table.csv").write_text("y,n,cost\n{},1,100\n{},3,1\n{},0,10\n".format(*labels))
    text = declared + "share ~ Dirichlet([1, 1, 1]); y ~ Categorical(share, weight=n); "
    with pytest.raises(BayesError, match="need not be in the order"):
        means(text + "total = share @ cost", table)
    assert means(text + "v[y] = cost; total = share @ v", table)["total"] == pytest.approx((4 + 10 + 200) / 7)


def test_a_vector_is_not_handed_on_to_new_levels():
    with pytest.raises(BayesError, match="'3' is not one of its levels"):
        means("p[g] ~ Beta([1, 50], 1)" + COUNTS, {"g": [1, 2], "k": [1, 2]}, predict={"g": [3, 4]})


@pytest.mark.parametrize("element", ["u[g][1]", "u[g, 1]"])
def test_an_element_of_each_groups_vector_has_one_value_for_the_group(element):
    text = f"u[g] ~ MvNormal([0, 5], [[1, 0], [0, 1]]); z[g] = {element}; k ~ Normal(z[g], 1)"
    found = means('levels g = ["B", "A", "C"]; ' + text, ARMS)
    assert [found[f"z[{level}]"] for level in "BAC"] == pytest.approx([(5 + 1 + 3) / 3, (5 + 9 + 2) / 3, 5])
