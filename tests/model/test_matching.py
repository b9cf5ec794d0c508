"""Where data could be matched to a model by position or by a guess, they are matched by name or refused."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import bayesc
from bayesc import DataError
from bayesc.cli import execute

EXPOSED = bayesc.compile("w = [1, 10, 100]; r ~ Gamma(1, 1); k ~ Poisson(r * w[g])")
LEAGUE = """
skill[home] ~ Normal(0, 5)
boost[home] ~ Normal(crowd, 1)
margin ~ Normal(boost[home] + skill[home] - skill[away], 3)
"""


def codes(*values):
    return {"g": list(values), "k": [1] * len(values)}


def test_codes_that_could_count_from_either_end_are_refused():
    with pytest.raises(DataError, match="from 0 or from 1"):
        EXPOSED.fit(codes(1, 2))


def test_the_first_code_of_an_index_holds_for_later_rows():
    assert EXPOSED.fit(codes(0, 2)).update(codes(1))["r"].mean() == pytest.approx(4 / 112)
    from_one = EXPOSED.fit(codes(3, 1, 2))
    assert from_one.update(codes(1))["r"].mean() == pytest.approx(5 / 113)
    with pytest.raises(DataError, match="index 0 is out of range"):
        from_one.update(codes(0))
    assert EXPOSED.fit_by("site", codes(3, 1, 2) | {"site": ["a", "a", "b"]})["b"]["r"].mean() == pytest.approx(2 / 11)


def test_unknowns_that_print_from_zero_are_not_indexed_from_one():
    with pytest.raises(DataError, match=r"b\[g - 1\]"):
        bayesc.compile("b ~ Gamma(1, 1, size=2); k ~ Poisson(b[g])").fit(codes(1, 2))


def test_a_variable_gains_only_the_levels_that_index_it():
    games = {"home": ["B", "C"], "away": ["A", "B"], "margin": [4, 1], "crowd": [1, 2]}
    post = bayesc.compile(LEAGUE).fit(games)
    assert post.labels("skill") == ["skill[A]", "skill[B]", "skill[C]"]
    assert post.labels("boost") == ["boost[B]", "boost[C]"]
    assert post["boost[C]"].mean() == pytest.approx(
        2 + 15 / 2975
    )  # the residuals 3 and -1 under [[60, -25], [-25, 60]]
    summed = bayesc.compile(LEAGUE.replace("crowd", "0") + "both = skill + boost").fit(games)
    assert len(summed.labels("both")) == 3


def test_a_long_integer_names_its_own_level():
    model = bayesc.compile("p[g] ~ Beta(1, 1); k ~ Bernoulli(p[g])")
    post = model.fit({"g": ["9007199254740992", "9007199254740993"], "k": [0, 1]})
    assert post.expect("p[9007199254740993]") == pytest.approx(2 / 3)


@pytest.mark.parametrize("spec", ["h ~ VonMises(180, 2)", "south = -180; h ~ VonMises(south, 2)"])
def test_a_mean_direction_in_degrees_is_refused(spec):
    with pytest.raises(bayesc.BayesError, match="degrees"):
        bayesc.compile(f"{spec}; y ~ VonMises(h, 8)").fit({"y": [3.0]})


def test_a_computed_phase_may_pass_a_full_turn():
    model = bayesc.compile("phase = 2 * t; k ~ Gamma(2, 1); y ~ VonMises(phase, k)")
    far, near = (model.fit({"t": [t], "y": [1.0]})["k"].mean() for t in (0.4 + 31.41592653589793, 0.4))
    assert far == pytest.approx(near)


@pytest.mark.parametrize("content", ["id,val\n1,y\n2,n\n3,y\n", "axis,val\nx,1\ny,2\nz,3\n", "a,b\nY,N\nN,N\nN,Y\n"])
def test_a_row_of_data_is_no_header(tmp_path, content):
    (tmp_path / "t.csv").write_text(content)
    with pytest.raises(DataError, match="none of the names"):
        bayesc.compile("p ~ Beta(1, 1); y ~ Bernoulli(p)").fit(tmp_path / "t.csv")


def test_bare_words_before_a_column_of_numbers_are_row_names(tmp_path):
    (tmp_path / "t.txt").write_text("k n\nMazda 1 10\nFiat 3 10\n")
    assert bayesc.compile("p ~ Beta(1, 1); k ~ Binomial(n, p)").fit(tmp_path / "t.txt")["p"].label == "Beta(5, 17)"


SLOPE = bayesc.compile("b ~ Normal(0, 10); y ~ Normal(b * x, 1)")


def test_series_go_together_by_their_index():
    x, y = pd.Series([1, 2, 3], list("abc")), pd.Series([6, 4, 2], list("cba"))
    assert SLOPE.fit({"x": x, "y": y})["b"].mean() == pytest.approx(28 / 14.01)
    assert SLOPE.fit(set={"x": x, "y": y})["b"].mean() == pytest.approx(28 / 14.01)
    with pytest.raises(DataError, match="by position or by their pandas index"):
        SLOPE.fit({"x": pd.Series([1, 2, 3]), "y": pd.Series([6, 4, 2], [2, 1, 0])})
    filtered = {"x": pd.Series([1, 2, 3], [0, 2, 4]), "y": pd.Series([2, 4, 6], [1, 3, 5])}
    assert SLOPE.fit(filtered)["b"].mean() == pytest.approx(28 / 14.01)


def test_a_series_that_names_the_levels_in_another_order_is_refused():
    model = bayesc.compile("p[g] ~ Beta(a0, 1); k ~ Bernoulli(p[g])")
    with pytest.raises(DataError, match="the index of a0"):
        model.fit(pd.DataFrame(codes(1, 2)), set={"a0": pd.Series([50, 1], [2, 1])})


def test_the_columns_of_a_matrix_are_matched_by_name(tmp_path):
    model = bayesc.compile("b ~ Normal(0, 10, size=2); y ~ Normal(X @ b, 0.01)")
    rows = {"X": pd.DataFrame({"u": [1, 0, 1], "v": [0, 1, 1]}), "y": [1, 10, 11]}
    swapped = pd.DataFrame({"v": [1], "u": [0]})
    assert model.fit(rows, predict={"X": swapped})["y[0]"].mean() == pytest.approx(10, abs=1e-3)
    model.fit(rows).save(tmp_path / "s.json")
    later = bayesc.restore(tmp_path / "s.json").update({"X": swapped, "y": [10]})
    assert later["b"].mean() == pytest.approx([1, 10], abs=1e-3)
    with pytest.raises(DataError, match="its columns are v, w"):
        later.update({"X": swapped.rename(columns={"u": "w"}), "y": [10]})


def test_new_rows_may_give_nothing_but_their_level():
    model = bayesc.compile("r ~ Gamma(1, 1); k ~ Poisson(r * (1 + (g == 2)))")
    assert model.fit_by("g", codes(1, 2), predict={"g": [2]})["2"]["k[0]"].mean() == pytest.approx(4 / 3)


def test_bounds_on_codes_from_one_are_refused():
    with pytest.raises(bayesc.SpecError, match="could be a code of g"):
        bayesc.compile("t ~ Beta(1, 1); g ~ Truncated(Categorical([t / 2, t / 2, 1 - t]), lower=2)").fit({"g": [3]})


def test_classical_estimates_beside_a_category_that_never_occurs():
    post = bayesc.compile("s ~ Dirichlet([1, 1, 1]); y ~ Categorical(s)").fit({"y": [0, 1, 1, 0, 1]}, seed=1)
    found = bayesc.priors.classical(post).estimates
    assert (found["s[0]"]["estimate"], found["s[0]"]["se"]) == pytest.approx((0.4, (0.24 / 5) ** 0.5), abs=1e-4)
    assert (found["s[2]"]["estimate"], found["s[2]"]["note"]) == (0, "on a boundary")


def test_every_output_names_the_sheet(tmp_path, capsys):
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet("May", 0)):
        sheet.append(["y"])
        sheet.append([1])
    book.save(tmp_path / "t.xlsx")
    for command in (["explain"], ["run", "--csv"]):
        assert execute([*command, "-e", "p ~ Beta(1, 1); y ~ Bernoulli(p)", "--data", str(tmp_path / "t.xlsx")]) == 0
        assert "sheet: May" in "".join(capsys.readouterr())


def test_a_title_above_one_column_of_flags_is_no_header(tmp_path):
    (tmp_path / "t.csv").write_text("Survey\ny\nyes\nno\n")
    assert bayesc.compile("p ~ Beta(1, 1); y ~ Bernoulli(p)").fit(tmp_path / "t.csv")["p"].label == "Beta(2, 2)"


def test_a_short_form_of_the_only_label_is_a_slip():
    with pytest.raises(bayesc.SpecError, match="is never"):
        bayesc.compile('p ~ Beta(1, 1); y ~ Bernoulli(p); observe y = sex == "male"').fit({"sex": ["M", "M"]})


@pytest.mark.parametrize("first", [0, 1])
def test_a_code_for_no_answer_may_be_left_out(first):
    model = bayesc.compile("t ~ Beta(1, 1); y ~ Categorical([t^2, 2 * t * (1 - t), (1 - t)^2]) if y < 9")
    post = model.fit({"y": [first, first, first + 2, 9]})
    assert post["t"].label == "Beta(5, 3)"
    assert post.update({"y": [9, first + 1]})["t"].label == "Beta(6, 4)"


def test_a_batch_spells_a_flag_that_groups_as_before():
    post = bayesc.compile("r[g] ~ Gamma(1, 1); k ~ Poisson(r[g])").fit(codes("true", "false"))
    assert len(post.update(codes(True)).labels("r")) == 2
    with pytest.raises(DataError, match="only in case"):
        post.update(codes("TRUE"))


@pytest.mark.parametrize(
    ("name", "saved", "batch", "updated"),
    [
        ("direction", -5.236745972754, {"y": [0.1]}, -7.737434045181),
        ("index", -8.040226349176, {"g": [1], "k": [4]}, -15.399561228845),
    ],
)
def test_format_1_keeps_its_angles_and_indexes(name, saved, batch, updated):
    """The numbers are those of the release that wrote the files."""
    post = bayesc.restore(Path(__file__).with_name("format_1") / f"{name}.json")
    assert (post.log_evidence, post.update(batch).log_evidence) == pytest.approx((saved, updated))


@pytest.mark.parametrize("difference", ["s[a] - s[b]", "-s[b] + s[a]"])
def test_a_zero_in_one_column_settles_all_that_index_a_vector(difference):
    a, b, y = [0, 1, 2, 0], [1, 2, 3, 3], np.array([1.0, -0.5, 2.0, 0.3])
    post = bayesc.compile(f"s ~ Normal(0, 1, size=4); y ~ Normal({difference}, 1)").fit({"a": a, "b": b, "y": y})
    design = np.eye(4)[a] - np.eye(4)[b]
    np.testing.assert_allclose(post["s"].mean(), np.linalg.solve(design.T @ design + np.eye(4), design.T @ y))
