"""A prior that takes a computed argument out of its domain leaves no evidence."""

import pytest

import bayesc
from bayesc.priors import compare

EDGE = "e ~ Normal(0, {}); k ~ Binomial(20, 0.5 + e)"


# The prior probabilities outside are 0.62, 5.5e-6, 5.7e-7 and 2.8e-8.
@pytest.mark.parametrize(("sd", "has_evidence"), [(1, False), (0.11, False), (0.1, True), (0.09, True)])
def test_the_limit_is_one_in_a_million(sd, has_evidence):
    assert (bayesc.compile(EDGE.format(sd)).fit({"k": 15}).log_evidence is not None) == has_evidence


@pytest.mark.parametrize(("mean", "has_evidence"), [(5, False), (11, False), (16, True)])
def test_the_row_nearest_the_edge_decides(mean, has_evidence):
    """At x = 2 the rate has an sd of 2.56, so it is negative with probability 0.03, 9e-6 or 2e-10."""
    spec = f"a ~ Normal({mean}, 1.6); b ~ Normal(0, 1); y ~ Poisson(a + b * x)"
    assert (bayesc.compile(spec).fit({"x": [0, 1, 2], "y": [9, 8, 7]}).log_evidence is not None) == has_evidence


def test_an_argument_that_only_seems_to_leave_keeps_its_evidence():
    spec = "c ~ Normal(0, 1); gap ~ HalfNormal(1); y ~ Categorical([Phi(c), Phi(c + gap) - Phi(c), 1 - Phi(c + gap)])"
    assert bayesc.compile(spec).fit({"y": [0, 1, 2]}).log_evidence < 0


def test_compare_says_why():
    models = {"edge": bayesc.compile(EDGE.format(1)), "beta": bayesc.compile("p ~ Beta(1, 1); k ~ Binomial(20, p)")}
    found = compare(models, {"k": [15, 12]})
    assert [row["log_evidence"] is None for row in found.models] == [True, False]
    assert all("bayes_factor" not in row and "loo" in row for row in found.models)
    assert "leave its domain" in found.warnings[0]
    with pytest.raises(bayesc.BayesError, match="leave its domain"):
        compare(models, {"k": [15, 12]}, scores="evidence")
