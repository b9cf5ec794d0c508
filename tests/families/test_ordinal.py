"""Ordinal outcomes and their cut points, against quadrature and mpmath."""

import mpmath
import numpy as np
import pytest
from scipy import special, stats

import bayesc
from bayesc import families
from bayesc.codegen import Compiled
from bayesc.expr import ops

CUTS = [-1, 0.5, 2]
LINKS = {"OrderedLogistic": lambda z: 1 / (1 + mpmath.exp(-z)), "OrderedProbit": mpmath.ncdf}


@pytest.mark.parametrize("eta", [-45, 0.75, 45])
@pytest.mark.parametrize("name", LINKS)
def test_the_density_and_its_gradient_far_out(name, eta):
    def expected(at):
        ends = [0, *(LINKS[name](cut - at) for cut in CUTS), 1]
        return sum((k + 1) * mpmath.log(ends[k + 1] - ends[k]) for k in range(4))

    t = ops.unknown("t")
    density = families.named(name)(t, CUTS).log_density(ops.as_node(np.arange(4.0)))
    value, gradient = Compiled(ops.total(density * np.arange(1.0, 5)), [t])(np.array([[float(eta)]]))
    with mpmath.workdps(600):
        at, step = mpmath.mpf(eta), mpmath.mpf(1e-20)
        wanted = [float(expected(at)), float((expected(at + step) - expected(at)) / step)]
    assert [value[0], gradient[0, 0]] == pytest.approx(wanted, rel=1e-9)


def test_stars_keep_their_numbers_in_a_prediction():
    spec = f"levels stars = seq(1, 4); a ~ Normal(0, 1); stars ~ OrderedProbit(a * x, {CUTS})"
    post = bayesc.compile(spec).fit({"x": [1, 1, 1], "stars": [2, 3, 3]}, predict={"x": [1]})
    a = np.linspace(-6, 6, 601)
    chances = np.diff(special.ndtr(np.r_[-np.inf, CUTS, np.inf] - a[:, None]))
    weights = stats.norm.pdf(a) * chances[:, 1] * chances[:, 2] ** 2
    assert post["stars"].mean() == pytest.approx([np.average(chances @ [1, 2, 3, 4], weights=weights)], abs=1e-4)
    assert post.log_evidence == pytest.approx(np.log(weights.sum() * 0.02))


def test_a_chance_of_a_class_is_integrated():
    post = bayesc.compile("a ~ Normal(1, 1); k ~ OrderedProbit(a, [0, 2]); top = P(k == 2); y ~ Normal(0, 1)").fit(
        {"y": [0]}
    )
    assert post["top"].mean() == pytest.approx(special.ndtr(-(0.5**0.5)), abs=1e-6)


def test_different_laws_in_order_have_no_evidence():
    post = bayesc.compile("c ~ Ordered(Normal([1, 0], 1), size=2); y ~ Normal(c[0] + c[1], 1)").fit({"y": [1]})
    gap = stats.truncnorm(0.5**0.5, np.inf, -1, 2**0.5).mean()
    assert post["c"].mean() == pytest.approx([(1 - gap) / 2, (1 + gap) / 2], abs=1e-4)
    assert post.log_evidence is None


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("a ~ Normal(0, 1); label ~ OrderedLogistic(a, [0, 1])", "levels label"),
        ("a ~ Normal(0, 1); k ~ OrderedLogistic(a, [0, 1, 2, 3])", "from 0 or from 1"),
        ("a ~ Normal(0, 1); k ~ OrderedLogistic(a, [1, 0])", "increase"),
        ("c ~ Normal(0, 1, size=2); k ~ OrderedLogistic(0, c)", "Ordered\\(Normal"),
        ("m[label] ~ Ordered(Normal(0, 1)); k ~ Normal(m[label], 1)", "levels label"),
        ("m ~ Ordered(Poisson(3), size=2); k ~ Normal(m[0], 1)", "continuous"),
    ],
)
def test_what_would_be_a_guess_is_refused(spec, words):
    with pytest.raises(bayesc.BayesError, match=words):
        bayesc.compile(spec).fit({"label": ["Low", "High", "Mid"], "k": [1, 3, 2]})
