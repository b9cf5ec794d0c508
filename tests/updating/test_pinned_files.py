"""Saved files open with the numbers that they gave.

Those of format 1 were written by 0.1.0 with rows that are now read otherwise, and their answers are that release's.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import bayesc
from bayesc.plan import plan
from bayesc.plan.rules import gaussian

HERE = Path(__file__).parent
ANSWERS = json.loads((HERE / "format_1_rows_answers.json").read_text())


@pytest.mark.parametrize("name", ANSWERS)
def test_rows_of_format_1_are_read_as_they_were(name, tmp_path):
    answer = ANSWERS[name]
    bayesc.restore(HERE / "format_1_rows" / f"{name}.json").save(tmp_path / "again.json")
    posterior = bayesc.restore(tmp_path / "again.json")
    assert posterior.log_evidence == pytest.approx(answer["log_evidence"], abs=1e-5)
    assert {key: posterior[key].mean() for key in answer["means"]} == pytest.approx(answer["means"], abs=1e-5)
    if "batch" in answer:
        assert posterior.update(answer["batch"]).log_evidence == pytest.approx(answer["updated"], abs=1e-5)


def test_format_2_with_declared_levels_and_a_lookup():
    """Fitted to 1 and 0 cases in Hull, which has 2 people, and to 20 in Leeds, which has 30. Ayr has 7."""
    posterior = bayesc.restore(HERE / "format_2" / "towns.json").update({"town": "Ayr", "cases": 6})
    assert posterior.labels("rate") == ["rate[Leeds]", "rate[Hull]", "rate[Ayr]"]
    np.testing.assert_allclose(posterior["rate"].mean(), [21 / 31, 2 / 5, 7 / 8])


def test_format_2_with_a_table_that_two_columns_look_up():
    """Fitted to A-B, A-B, B-A and A-C, with the ratings 1, 2 and 4. The batch has a new team, whose rating is 8."""
    posterior = bayesc.restore(HERE / "format_2" / "league.json").update({"home": "C", "away": "D", "y": -3})
    games = np.array([[1, -1, 0, 0], [1, -1, 0, 0], [-1, 1, 0, 0], [1, 0, -1, 0], [0, 0, 1, -1]])
    margins = stats.multivariate_normal(1.5 * games @ [1, 2, 4, 8], games @ games.T + np.eye(5))
    assert posterior.log_evidence == pytest.approx(margins.logpdf([-1, 0.5, 2, -4, -3]))


def test_draws_of_a_series_are_kept_where_it_would_now_be_integrated_out(tmp_path, monkeypatch):
    model = bayesc.compile("""
        s[id] ~ HalfNormal(1)
        x[id, first] ~ Normal(0, 1); x[id, t] ~ Normal(x[id, t - 1], s[id])
        y ~ Normal(x[id, t], 0.5)
    """)
    rows = {"id": np.repeat(range(9), 12), "t": np.tile(range(12), 9), "y": np.sin(np.arange(108))}
    saved = model.fit(rows, seed=1, draws=50)
    saved.save(tmp_path / "panel.json")
    monkeypatch.setattr(gaussian, "_LONG", 1)
    monkeypatch.setattr(gaussian, "_MANY_LEFT", 1)
    restored = bayesc.restore(tmp_path / "panel.json")
    assert plan(restored.graph)[0].for_sampler is None
    assert restored.log_evidence == saved.log_evidence
    np.testing.assert_allclose(restored["x"].mean(), saved["x"].mean(), rtol=1e-12)


def test_a_fit_on_the_grid_reopens_there_though_a_new_one_would_be_sampled(tmp_path, monkeypatch):
    saved = bayesc.compile("m ~ Normal(0, 1); y ~ Laplace(m, 1)").fit({"y": [0.3, 1.1, 2.0]})
    saved.save(tmp_path / "grid.json")
    monkeypatch.setattr("bayesc.fit.stages._is_slow_to_nest", lambda part: True)
    restored = bayesc.restore(tmp_path / "grid.json")
    assert (restored.method, restored["m"].mean()) == ("grid", saved["m"].mean())
