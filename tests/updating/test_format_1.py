"""Files that the first release wrote give the numbers that it gave. They must never be written again.

That release's own `restore` shuffled the vector of `data_vector_by_level` and of `two_tables` among the levels. Their
answers are those of its fit to the rows.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import bayesc
from bayesc.plan.statistics.keys import feature_order, matching_key

FILES = Path(__file__).with_name("format_1")
ANSWERS = json.loads(Path(__file__).with_name("format_1_answers.json").read_text())


def assert_moments(posterior, expected):
    """`expected` has the mean and the standard deviation of each element, by its key."""
    found = {}
    for quantity in (*posterior.graph.having("parameter"), *posterior.graph.having("derived")):
        marginal = posterior[quantity.name]
        found |= zip(quantity.keys(), np.c_[np.ravel(marginal.mean()), np.ravel(marginal.sd())], strict=True)
    assert list(found) == list(expected)
    tolerance = {"exact": 1e-9, "grid": 1e-5, "mcmc": 0.1}[posterior.method]
    np.testing.assert_allclose(list(found.values()), list(expected.values()), rtol=tolerance)


@pytest.mark.parametrize("name", ANSWERS)
def test_a_released_file_opens_prints_and_updates(name, tmp_path):
    answers, posterior = ANSWERS[name], bayesc.restore(FILES / f"{name}.json")
    assert_moments(posterior, answers["saved"])
    assert next(iter(answers["saved"])) in posterior.summary()
    posterior.save(tmp_path / "again.json")
    later = bayesc.restore(tmp_path / "again.json").update(answers["batch"])
    assert_moments(later, answers["updated"])
    if answers["log_evidence"] is not None:
        assert later.log_evidence == pytest.approx(answers["log_evidence"], abs=1e-5)


@pytest.mark.parametrize("name", ["squares", "squares_by_group", "squares_of_matrix"])
def test_statistics_outlast_another_order_of_terms(name):
    """Writing the mean backwards does to the graph what a new canonical order would."""
    from bayesc.fit.stages import checked_options
    from bayesc.updating import learning, state

    saved = state.read(FILES / f"{name}.json")
    mean = saved.spec.rpartition("Normal(")[2].rpartition(",")[0]
    model = bayesc.compile(saved.spec.replace(mean, " + ".join(reversed(mean.split(" + ")))))
    later = learning.solved(model, saved.history, checked_options()).update(ANSWERS[name]["batch"])
    assert_moments(later, ANSWERS[name]["updated"])


@pytest.mark.parametrize(
    ("saved", "key", "same"),
    [
        ("log(a + b * c)", "log(c * b + a)", True),
        ("exp(-a * b / c / d)", "exp(-b * a / d / c)", True),
        ("log(a - b)", "log(b - a)", False),
        ("a / b", "b / a", False),
        ("a * (b + c)", "a * b + c", False),
        ("(a < b) * c", "c * (b < a)", False),
        ("A @ B", "B @ A", False),
        ("log(p[x + y])", "log(p[y + x])", False),
        ("squares of (a, b, 1) by 1 / s / t", "squares of (b, a, 1) by 1 / t / s", True),
        ("squares of (a, b, 1) by s", "squares of (a, s, 1) by b", False),
    ],
)
def test_keys_match_only_if_they_mean_the_same(saved, key, same):
    assert matching_key(saved, ["other", key]) == (key if same else None)


def test_features_are_found_wherever_they_stood():
    assert feature_order("squares of (a, max(b, c), d * e, 1) by 1", "squares of (e * d, a, max(b, c), 1) by 1") == [
        2, 0, 1, 3,
    ]  # fmt: skip
