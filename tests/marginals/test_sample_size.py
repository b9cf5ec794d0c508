"""The effective sample size of a mixture, against its definition by numerical derivatives."""

import numpy as np
import pytest
from scipy import special, stats

import bayesc
from bayesc import families
from bayesc.marginals.sample_size import effective_sample_size

ETA = np.linspace(-14, 14, 40001)
P, RATE = special.expit(ETA), np.exp(ETA)
CASES = {  # the parts, their density on the natural scale, and the information in one observation
    "Beta": ([(12, 36), (1, 1)], lambda a, b: stats.beta.logpdf(P, a, b) + np.log(P * (1 - P)), P * (1 - P)),
    "Gamma": ([(20, 10), (2, 0.5)], lambda a, b: stats.gamma.logpdf(RATE, a, scale=1 / b) + ETA, RATE),
    "Normal": ([(0, 0.2), (1, 1.5)], lambda m, s: stats.norm.logpdf(ETA, m, s), np.ones(len(ETA))),
}


def by_definition(name):
    parts, log_density, information = CASES[name]
    logs = special.logsumexp([log_density(*part) for part in parts], axis=0, b=np.array([[0.8], [0.2]]))
    return np.trapezoid(-np.gradient(np.gradient(logs, ETA), ETA) / information * np.exp(logs), ETA)


@pytest.mark.parametrize("name", CASES)
def test_mixtures(name):
    found = effective_sample_size(families.named(name), [0.8, 0.2], CASES[name][0])
    assert found == pytest.approx(by_definition(name), rel=1e-3)


def test_it_reaches_explain_and_elicit_and_a_posterior_prints_its_weights():
    model = bayesc.compile("p ~ Mixture([0.8, 0.2], [Beta(12, 36), Beta(1, 1)]); k ~ Binomial(20, p)")
    assert f"{by_definition('Beta'):.4g}" in repr(model.explain({"k": 9}))
    assert "p: Mixture([0.764551, 0.235449], [Beta(21, 47), Beta(10, 12)])" in model.fit({"k": 9}).summary()
    assert bayesc.priors.elicit("Beta", mean=0.3, ess=25).to_dict()["ess"] == pytest.approx(25)
