"""Laws that are no family work by every route. One is written here, with its domain, and needs just one entry."""

import math

import numpy as np
import pytest
from scipy import linalg, stats

import bayesc
from bayesc import families
from bayesc.errors import SpecError
from bayesc.expr import ops
from bayesc.families import POSITIVE, Domain, Law
from bayesc.families.domains import Image, Structure
from bayesc.families.laws import law as home
from bayesc.families.laws.law import Form


class ZeroSums(Structure):
    """The elements of each part sum to 0, so one that is alone is 0."""

    words, prior = "a vector whose parts sum to 0", "Centred"

    def __init__(self, parts):
        self.key = tuple(parts)
        self.basis = linalg.null_space(np.equal.outer(np.unique(parts), parts).astype(float)).round(15)

    def holds(self, x):
        return np.isclose(x, self.trial(x)).all(axis=-1)

    def trial(self, elements):
        return elements @ self.basis @ self.basis.T

    def dimension(self, length):
        return self.basis.shape[1]

    def from_line(self, z, length, lower, upper):
        return Image(z @ ops.as_node(self.basis.T), ops.ZERO)

    def to_line(self, x, lower, upper):
        return x @ self.basis


class Centred(Law):
    name = "Centred"
    form = Form("Centred(sigma, parts)", {"sigma": POSITIVE, "within": families.COUNT_VECTOR}, required=2, rank=1)

    def __init__(self, sigma, within):
        self.sigma, self.within = sigma, within

    @property
    def domain(self):
        return Domain(kind=ZeroSums(self.within.value), rank=1)

    def bounds(self):
        return ops.as_node(-np.inf), ops.as_node(np.inf)

    def log_density(self, x):
        free = self.domain.dimension(x.shape[-1:])
        return -ops.total_last(x**2) / (2 * self.sigma**2) - free * ops.log(self.sigma * math.sqrt(2 * math.pi))


@pytest.fixture(autouse=True)
def entries(monkeypatch):
    monkeypatch.setitem(families.WRAPPERS, "Centred", "law")
    monkeypatch.setattr(home, "Centred", Centred, raising=False)


@pytest.fixture(params=["grid", "independence", "nuts"])
def route(request, monkeypatch):
    if request.param == "nuts":
        monkeypatch.setattr("bayesc.engines.mcmc.sampling.fit_proposal", lambda *arguments: None)
    return {"method": "grid" if request.param == "grid" else "mcmc"}


def fit(spec, data=None, **options):
    return bayesc.compile(spec).fit(data or {}, seed=1, **options)


def near(expected, route):
    return pytest.approx(expected, abs=2e-3 if route["method"] == "grid" else 0.06)


def test_a_rising_vector(route):
    post = fit("c ~ Ordered(Normal(0, 1), size=2); y ~ Normal(c[0] + c[1], 1)", {"y": [1.5]}, **route)
    gap = 2 / math.sqrt(math.pi)  # its mean; it is independent of the sum, whose posterior mean is 1
    assert post["c"].mean() == near([(1 - gap) / 2, (1 + gap) / 2], route)
    assert "c[1]" in str(post)


def test_a_matrix_with_a_fixed_diagonal(route):
    y = [[0.3, 0.5], [-1.2, -0.7], [0.9, 1.4]]
    post = fit(f"R ~ LKJ(2, size=2); y ~ MvNormal([0, 0], R); observe y = {y}", **route)
    r = np.linspace(-0.999, 0.999, 400)
    weights = (1 - r**2) * [stats.multivariate_normal([0, 0], [[1, one], [one, 1]]).pdf(y).prod() for one in r]
    mean = np.average(r, weights=weights)
    assert post["R"].mean() == near(np.array([[1, mean], [mean, 1]]), route)
    assert "R[0,1]" in str(post)
    assert not post.warnings


def test_a_domain_with_data_in_it(route):
    post = fit("u ~ Centred(1, [0, 0, 1]); y ~ Normal(u, 1); observe y = [2, -1, 5]", **route)
    assert post["u"].mean() == near([0.75, -0.75, 0], route)
    assert post["u"].sd() == near([0.5, 0.5, 0], route)
    assert "u[2]" in str(post)
    assert not post.warnings


def test_with_no_data_the_summaries_are_the_laws_own():
    post = fit("c ~ Ordered(Normal(0, 1), size=2); k ~ Shifted(Poisson(3), by=2); t ~ Shifted(Gamma(2, 1), by=-1)")
    assert post["c"].mean() == pytest.approx(np.array([-1, 1]) / math.sqrt(math.pi), abs=0.02)
    assert (post["k"].mean(), post["k"].cdf(4)) == pytest.approx((5, stats.poisson(3).cdf(2)))
    assert post["t"].quantile(0.3) == pytest.approx(stats.gamma(2, loc=-1).ppf(0.3))


def test_a_wrapped_likelihood_is_conjugate_and_is_written_out():
    model = bayesc.compile("r ~ Gamma(2, 1); y ~ Shifted(Exponential(r), by=1); z ~ Shifted(Exponential(r), by=1)")
    post = model.fit({"y": [2, 4]})
    assert (post.method, post["r"].mean()) == ("exact", pytest.approx(4 / 5))
    assert post["z"].cdf(3) == pytest.approx(stats.lomax(4, scale=5).cdf(2), abs=1e-3)
    assert "Shifted(Exponential(rate=r), by=1)" in str(model.explain())


def test_what_does_not_fit_the_form_is_refused():
    for spec, words in [("c ~ Ordered(Normal(0, 1))", "how many elements"), ("c ~ Shifted(Normal(0, 1))", "missing")]:
        with pytest.raises(SpecError, match=words):
            fit(spec)
