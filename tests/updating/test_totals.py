import polars as pl
import pytest

import bayesc

RATES = "p[g] ~ Beta(1, 1); k ~ Binomial(10, p[g]); "
ROWS = {"k": [5, 5], "g": ["x", "y"]}
CENSUS = {"region": ["a", "a", "b"], "N": [1, 2, 3], "cell": ["x", "y", "x"]}


@pytest.mark.parametrize("name", ["z", "z[region]"])
def test_a_table_with_no_outcome_counts_once(name, tmp_path):
    post = bayesc.compile(f"{RATES}{name} = sum(N * p[cell], by=region)").fit([ROWS, CENSUS])
    post.update([ROWS, CENSUS]).save(tmp_path / "state.json")
    assert bayesc.restore(tmp_path / "state.json").update([ROWS, CENSUS])["z"].mean() == pytest.approx([1.5, 1.5])
    with pytest.raises(bayesc.DataError, match="differs from what the earlier data gave"):
        post.update([ROWS, CENSUS | {"N": [1, 2, 4]}])


@pytest.mark.parametrize(
    ("total", "table", "expected"),
    [
        ("sum(N * p[g], by=region)", dict, [2, 2.5]),
        ("sum(N * p[g])", pl.DataFrame, 4.5),
        ('p["x"] * sum(N)', pl.DataFrame, 4.5),
        ('p["x"] * sum(k, by=region)', dict, [7.5, 7.5]),
    ],
)
def test_a_column_that_only_a_total_reads_grows_with_the_outcome(total, table, expected, tmp_path):
    first, later = (table(ROWS | {"N": counts, "region": ["a", "b"]}) for counts in ([1, 2], [2, 1]))
    bayesc.compile(f"{RATES}z = {total}").fit(first).update(first).save(tmp_path / "state.json")
    assert bayesc.restore(tmp_path / "state.json").update(later)["z"].mean() == pytest.approx(expected)


def test_a_plain_vector_as_long_as_the_rows_stays_whole():
    model = bayesc.compile("m ~ Normal(0, 1); y ~ Normal(m, 1); z = m * sum(cost)")
    post = model.fit({"y": [1, 1], "cost": [1, 2]}).update({"y": [1, 1], "cost": [1, 2]})
    assert post["z"].mean() == pytest.approx(0.8 * 3)
