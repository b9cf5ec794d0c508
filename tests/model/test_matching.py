"""Codes that index a vector, the levels of each variable, and rows that only look like a header."""

import pytest

import bayesc
from bayesc import DataError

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
