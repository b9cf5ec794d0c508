"""A table over a change point holds what the sums that it replaces would give."""

import numpy as np
import pytest
from scipy import special, stats

import bayesc
from bayesc.expr import evaluate
from bayesc.plan import component

RNG = np.random.default_rng(0)
DATA = {"day": RNG.integers(30, size=300), "k": RNG.poisson(3, 300), "y": 1e6 + RNG.normal(size=300)}
MODELS = [
    "r ~ Gamma(2, 1, size=2); k ~ Poisson(where({}, r[0], r[1]))",
    "m ~ Normal(1e6, 9, size=2); s ~ HalfNormal(2); y ~ Normal(where({}, m[0], m[1] + day), s)",
]


@pytest.mark.parametrize("test", ["day < t", "day <= t", "day > t", "day >= t", "abs(day - t) < 4"])
@pytest.mark.parametrize("model", MODELS)
def test_every_value_is_kept(model, test, monkeypatch):
    def density():
        (part,) = bayesc.compile("t ~ DiscreteUniform(-2, 32); " + model.format(test)).fit(DATA).fit.planned
        return part.log_density

    tabulated, at = density(), {"t": np.arange(-2.0, 33), "s": np.array([1.3])}
    monkeypatch.setattr(component, "tabulated", lambda part: part)
    assert repr(density()) != repr(tabulated)
    np.testing.assert_allclose(evaluate(tabulated, at), evaluate(density(), at), rtol=1e-8)


def test_a_change_in_mean_and_variance_is_conjugate_on_each_side():
    y, day = RNG.normal(size=40) * np.repeat([1, 3], 20), np.arange(40)
    spec = """t ~ DiscreteUniform(1, 39); v ~ InverseGamma(3, 2); w ~ InverseGamma(3, 2)
        a ~ Normal(0, var=v); b ~ Normal(0, var=w); y ~ Normal(where(day < t, a, b), var=where(day < t, v, w))"""
    post = bayesc.compile(spec).fit({"y": y, "day": day})

    def side(y):
        return stats.multivariate_t.logpdf(y, shape=(np.eye(len(y)) + 1) * 2 / 3, df=6)

    assert [part.dimension for part in post.fit.planned] == [1]
    assert post.log_evidence == pytest.approx(special.logsumexp([side(y[:t]) + side(y[t:]) for t in day[1:]], b=1 / 39))
