"""Awkward posteriors against brute force: the joint density, written with SciPy, on a dense grid placed by hand."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy import signal, special
from scipy import stats as st

import bayesc
from bayesc.engines.grid import target

OUTLIERS = np.array([28, 26, 33, 24, 34, -44, 27, 16, 40, -2, 29, 22.0])
DOSE, DEAD = np.array([-0.86, -0.3, -0.05, 0.73]), np.array([0, 1, 3, 5])


class Axis(NamedTuple):
    at: np.ndarray
    widths: np.ndarray


def cells(edges):
    return Axis((edges[1:] + edges[:-1]) / 2, np.diff(edges))


def even(lower, upper, count=1200):
    return cells(np.linspace(lower, upper, count + 1))


def logs(lower, upper, count=1200):
    edges = np.linspace(np.log(lower), np.log(upper), count + 1)
    return Axis(np.exp(cells(edges).at), np.exp(cells(edges).at) * np.diff(edges))


def spread(centre, scale, reach, count=1200):
    u = even(-np.arcsinh(reach), np.arcsinh(reach), count)
    return Axis(centre + scale * np.sinh(u.at), scale * np.cosh(u.at) * u.widths)


def whole(lower, upper):
    return Axis(np.arange(lower, upper + 1.0), None)


def rows(log_density, data):
    return sum(log_density(value) for value in data)


CASES = {
    "narrow and far": (
        "x ~ Cauchy(0, 1); y ~ StudentT(30, x, 0.001); observe y = [-7000.001, -6999.998, -7000.0005]",
        lambda x: st.cauchy.logpdf(x) + rows(lambda y: st.t.logpdf(y, 30, x, 1e-3), [-7000.001, -6999.998, -7000.0005]),
        {"x": even(-7000.02, -6999.98, 20000)},
    ),
    "four narrow modes": (
        "x ~ Normal(1, 5); y ~ Normal((x^2 - 20)^2, 1); observe y = 121",
        lambda x: st.norm.logpdf(x, 1, 5) + st.norm.logpdf(121, (x**2 - 20) ** 2),
        {"x": even(-7, 7, 400000)},
    ),
    "a spike on each datum": (
        "x ~ Normal(0, 50); y ~ Cauchy(x, 0.001); observe y = [-31.7, 2.2, 58.4]",
        lambda x: st.norm.logpdf(x, 0, 50) + rows(lambda y: st.cauchy.logpdf(y, x, 1e-3), [-31.7, 2.2, 58.4]),
        {"x": cells(np.sort(np.concatenate([spread(y, 1e-3, 4e5, 40000).at for y in (-31.7, 2.2, 58.4)])))},
    ),
    "a narrow part of a mixture prior": (
        "x ~ Mixture([0.97, 0.03], [Normal(0, 3), Normal(1.7, 0.002)]); y ~ StudentT(4, x, 1); observe y = [1, 2.5]",
        lambda x: (
            np.log(0.97 * st.norm.pdf(x, 0, 3) + 0.03 * st.norm.pdf(x, 1.7, 0.002))
            + rows(lambda y: st.t.logpdf(y, 4, x), [1, 2.5])
        ),
        {"x": spread(1.7, 0.002, 1e4, 40000)},
    ),
    "a mirror mode of little weight, on a slope": (
        "x ~ Normal(3, 1); y ~ StudentT(9, x^2, 0.3); observe y = 4",
        lambda x: st.norm.logpdf(x, 3, 1) + st.t.logpdf(4, 9, x**2, 0.3),
        {"x": even(-6, 9, 60000)},
    ),
    "a continuous change point": (
        "x ~ Uniform(0, 6); s ~ Gamma(3, 2); y ~ Cauchy(where([1, 2, 3, 4, 5] < x, 0, 2), s)\n"
        "observe y = [0.1, -0.4, 1.1, 2.2, 1.7]",
        lambda x, s: (
            st.gamma.logpdf(s, 3, scale=0.5)
            - np.log(6)
            + sum(st.cauchy.logpdf(y, 2.0 * (i >= x), s) for i, y in enumerate([0.1, -0.4, 1.1, 2.2, 1.7], 1))
        ),
        {"x": even(0, 6), "s": logs(1e-3, 30)},
    ),
    "kinks": (
        "x ~ Laplace(20, 5); y ~ Laplace(x, 6); observe y = " + str(OUTLIERS.tolist()),
        lambda x: st.laplace.logpdf(x, 20, 5) + rows(lambda y: st.laplace.logpdf(y, x, 6), OUTLIERS),
        {"x": even(-10, 60, 70000)},
    ),
    "steps": (
        "x ~ Uniform(0, 6); t = [1, 2, 3, 4, 5]; y ~ Normal(where(t < x, 1, -1), 1.5); observe y = [1, 2, -1, 0.5, -2]",
        lambda x: (
            -np.log(6)
            + rows(lambda ty: st.norm.logpdf(ty[1], np.where(ty[0] < x, 1, -1), 1.5), enumerate([1, 2, -1, 0.5, -2], 1))
        ),
        {"x": even(0, 6, 60000)},
    ),
    "a hole in the support": (
        "x ~ Normal(0.3, 2); y ~ Poisson(x^2 - 1); observe y = 0",
        lambda x: st.norm.logpdf(x, 0.3, 2) + np.where(x**2 > 1, 1 - x**2, -np.inf),
        {"x": even(-8, 8, 160000)},
    ),
    "a small window behind a function": (
        "x ~ Normal(0, 3); y ~ Uniform(exp(x) - 0.5, exp(x) + 0.5); observe y = [731.001, 731.999]",
        lambda x: st.norm.logpdf(x, 0, 3),
        {"x": even(np.log(731.499), np.log(731.501))},
    ),
    "an angle astride the seam": (
        "x ~ VonMises(0, 0.5); y ~ VonMises(x, 4); z ~ Cauchy(x, 30); observe y = [3, -3.1, 2.9]; observe z = 1",
        lambda x: (
            st.vonmises.logpdf(x, 0.5)
            + rows(lambda y: st.vonmises.logpdf(y, 4, x), [3, -3.1, 2.9])
            + st.cauchy.logpdf(1, x, 30)
        ),
        {"x": even(-np.pi, np.pi, 40000)},
    ),
    "an unbounded count": (
        "n ~ Geometric(0.002); k ~ Binomial(n, 0.03); observe k = [12, 17]",
        lambda n: st.geom.logpmf(n, 0.002) + rows(lambda k: st.binom.logpmf(k, n, 0.03), [12, 17]),
        {"n": whole(17, 3000)},
    ),
    "a count of millions": (
        "n ~ DiscreteUniform(1, 1e9); k ~ Poisson(n / 1e5); observe k = 5",
        lambda n: -np.log(1e9) + st.poisson.logpmf(5, n / 1e5),
        {"n": whole(1, 4e6)},
    ),
    "a count with a rate": (
        "n ~ Poisson(100); x ~ Normal(0, 1); k ~ Binomial(n, logit=x); observe k = [37, 40, 33]",
        lambda n, x: (
            st.poisson.logpmf(n, 100)
            + st.norm.logpdf(x)
            + rows(lambda k: st.binom.logpmf(k, n, special.expit(x)), [37, 40, 33])
        ),
        {"n": whole(40, 190), "x": even(-2.5, 2.5, 2000)},
    ),
    "two counts": (
        "a ~ Poisson(30); b ~ DiscreteUniform(1, 500); y ~ Normal(a * b, 40); observe y = 3000",
        lambda a, b: st.poisson.logpmf(a, 30) - np.log(500) + st.norm.logpdf(3000, a * b, 40),
        {"a": whole(0, 90), "b": whole(1, 500)},
    ),
    "flat priors, skewed": (
        f"a ~ Flat(); b ~ Flat(); k ~ Binomial(5, logit=a + b * {DOSE.tolist()}); observe k = {DEAD.tolist()}",
        lambda a, b: rows(lambda row: st.binom.logpmf(row[1], 5, special.expit(a + b * row[0])), np.c_[DOSE, DEAD]),
        {"a": spread(1, 2, 10), "b": spread(8, 8, 14)},
    ),
    "a banana": (
        "a ~ StudentT(9, 0, 1); b ~ StudentT(9, 0, 3); y ~ Normal(b - a^2, 0.05); observe y = 0",
        lambda a, b: st.t.logpdf(a, 9) + st.t.logpdf(b, 9, 0, 3) + st.norm.logpdf(0, b - a**2, 0.05),
        {"a": even(-5.5, 5.5, 2000), "b": spread(0, 1, 31, 3000)},
    ),
    "a ring": (
        "a ~ Normal(0.5, 3); b ~ Normal(1, 3); y ~ Normal(a^2 + b^2, 0.2); observe y = 9",
        lambda a, b: st.norm.logpdf(a, 0.5, 3) + st.norm.logpdf(b, 1, 3) + st.norm.logpdf(9, a**2 + b**2, 0.2),
        {"a": even(-3.3, 3.3, 2000), "b": even(-3.3, 3.3, 2000)},
    ),
    "a hyperbola with two branches": (
        "a ~ StudentT(30, 0.5, 2); b ~ StudentT(30, 0, 2); y ~ Normal(a * b, 0.2); observe y = 4",
        lambda a, b: st.t.logpdf(a, 30, 0.5, 2) + st.t.logpdf(b, 30, 0, 2) + st.norm.logpdf(4, a * b, 0.2),
        {"a": spread(0, 0.4, 40, 2000), "b": spread(0, 0.4, 40, 2000)},
    ),
    "switched labels": (
        "a ~ Normal(0, 10); b ~ Normal(1, 10); y ~ Mixture([0.5, 0.5], [Normal(a, 1), Normal(b, 1)])\n"
        "observe y = [-6, -5, -5.5, -4, 7, 8, 6.5]",
        lambda a, b: (
            st.norm.logpdf(a, 0, 10)
            + st.norm.logpdf(b, 1, 10)
            + rows(lambda y: np.log(st.norm.pdf(y, a) / 2 + st.norm.pdf(y, b) / 2), [-6, -5, -5.5, -4, 7, 8, 6.5])
        ),
        {"a": even(-10, 12), "b": even(-10, 12)},
    ),
    "kinks in two dimensions": (
        "m ~ Normal(25, 20); s ~ HalfNormal(10); y ~ Laplace(m, s); observe y = " + str(OUTLIERS.tolist()),
        lambda m, s: (
            st.norm.logpdf(m, 25, 20)
            + st.halfnorm.logpdf(s, 0, 10)
            + rows(lambda y: st.laplace.logpdf(y, m, s), OUTLIERS)
        ),
        {"m": even(-20, 70, 4500), "s": logs(2, 70, 500)},
    ),
    "a slanting wall": (
        "a ~ Normal(0, 1); b ~ Normal(0, 1); k ~ Poisson(a + b); observe k = 0",
        lambda a, b: st.norm.logpdf(a) + st.norm.logpdf(b) - (a + b) + np.log(np.sign(np.round(a + b, 9)) / 2 + 0.5),
        {"a": even(-7, 7, 2000), "b": even(-7, 7, 2000)},
    ),
    "a bound that moves": (
        "a ~ Gamma(3, 1); b ~ Uniform(0, a); y ~ Normal(b, 0.5); observe y = 2",
        lambda a, b: (
            st.gamma.logpdf(a, 3)
            - np.log(a)
            + st.norm.logpdf(2, b, 0.5)
            + np.log(np.sign(np.round(a - b, 9)) / 2 + 0.5)
        ),
        {"a": even(0, 20, 4000), "b": even(0, 5, 1000)},
    ),
    "a funnel": (
        "s ~ LogNormal(0, 1); x ~ StudentT(6, 0, s); y ~ Logistic(x, 1); observe y = 2",
        lambda s, x: st.lognorm.logpdf(s, 1) + st.t.logpdf(x, 6, 0, s) + st.logistic.logpdf(2, x),
        {"s": logs(1e-3, 3e3), "x": spread(0, 1e-3, 3e4, 2400)},
    ),
}


def assert_matches(marginal, axis, masses):
    mean = masses @ axis.at
    sd = np.sqrt(masses @ (axis.at - mean) ** 2)
    assert marginal.mean() == pytest.approx(mean, abs=1e-4 * sd)
    assert marginal.sd() == pytest.approx(sd, rel=1e-4)
    for p in (0.025, 0.4, 0.975):
        if axis.widths is None:
            assert abs(marginal.quantile(p) - axis.at[np.searchsorted(masses.cumsum(), p)]) <= 1e-4 * sd
        else:
            expected = np.interp(p, masses.cumsum(), axis.at + axis.widths / 2)
            assert marginal.quantile(p) == pytest.approx(expected, abs=1e-3 * sd)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_agrees_with_brute_force(case, compiled, monkeypatch):
    if compiled:
        monkeypatch.setattr(target, "_WORTH_COMPILING", 0)
    spec, log_joint, axes = CASES[case]
    posterior = bayesc.compile(spec).fit(method="grid")
    with np.errstate(all="ignore"):
        masses = np.exp(log_joint(*np.ix_(*(axis.at for axis in axes.values()))))
    for widths in np.ix_(*(np.ones(len(axis.at)) if axis.widths is None else axis.widths for axis in axes.values())):
        masses = masses * widths
    if posterior.log_evidence is not None:
        assert posterior.log_evidence == pytest.approx(np.log(masses.sum()), abs=1e-4)
    for position, (name, axis) in enumerate(axes.items()):
        others = tuple(other for other in range(len(axes)) if other != position)
        assert_matches(posterior[name], axis, masses.sum(others) / masses.sum())
    assert not posterior.problems


def test_mass_that_begins_past_the_survey():
    """Near one end of `low`, every first guess at `width` lies behind a wall."""
    spec = "low ~ Normal(0, 3); width ~ Gamma(2, 0.3); y ~ Uniform(low, low + width); observe y = [2.3, 1.1, 4]"
    posterior, low = bayesc.compile(spec).fit(), even(-25, 1.1, 50000)
    masses = st.norm.pdf(low.at, 0, 3) * 0.09 * special.expn(2, 0.3 * (4 - low.at)) / (4 - low.at) * low.widths
    assert (posterior.method, posterior.log_evidence) == ("grid", pytest.approx(np.log(masses.sum()), abs=1e-5))
    assert_matches(posterior["low"], low, masses / masses.sum())


def test_a_change_in_the_mean_of_many_rows():
    """Given the change point and the noise, each side's mean integrates out by formula."""
    count, s = 2000, even(0.85, 1.15, 300)
    y = np.random.default_rng(0).normal(np.where(np.arange(count) < 1200, 0, 0.3))
    spec = "t ~ DiscreteUniform(1, 1999); m ~ Normal(0, 10, size=2); s ~ HalfNormal(3)\n"
    posterior = bayesc.compile(spec + "y ~ Normal(where(i < t, m[0], m[1]), s)").fit({"i": np.arange(count), "y": y})
    t, sums, variance = whole(1, count - 1), y.cumsum()[:-1, None], s.at**2
    log = st.halfnorm.logpdf(s.at, scale=3) - count / 2 * np.log(2 * np.pi * variance) - y @ y / 2 / variance
    for length, total in ((t.at[:, None], sums), (count - t.at[:, None], y.sum() - sums)):
        log = log + total**2 / 2 / variance / (length + variance / 100) - np.log1p(100 * length / variance) / 2
    assert posterior.log_evidence == pytest.approx(special.logsumexp(log) + np.log(s.widths[0] / 1999), abs=1e-5)
    assert_matches(posterior["t"], t, special.softmax(log).sum(1))
    assert_matches(posterior["s"], s, special.softmax(log).sum(0))


def test_a_funnel_in_three_dimensions_is_sampled_without_the_nested_rule(monkeypatch):
    monkeypatch.setattr("bayesc.engines.grid.posterior.Nested", None)
    model = bayesc.compile("t ~ HalfNormal(1); a[g] ~ Normal(0, t); k ~ Binomial(20, logit=a[g])")
    post = model.fit({"g": ["a", "b"], "k": [12, 7]}, seed=1)
    t, z = even(0, 6, 600).at, even(-8, 8, 800).at
    first, second = (st.binom.pmf(k, 20, special.expit(np.outer(t, z))) @ st.norm.pdf(z) for k in (12, 7))
    masses = st.norm.pdf(t) * first * second
    assert post.method == "mcmc" and not post.problems
    assert post["t"].mean() == pytest.approx(masses @ t / masses.sum(), abs=0.04)


def test_a_robust_line_is_sampled_without_the_nested_rule(monkeypatch):
    monkeypatch.setattr("bayesc.engines.grid.posterior.Nested", None)
    x = np.linspace(-1, 1, 21)
    y = 1 + 2 * x + np.random.default_rng(3).laplace(size=21)
    model = bayesc.compile("a ~ Normal(0, 5); b ~ Normal(0, 5); s ~ HalfNormal(3); y ~ Laplace(a + b * x, s)")
    post, line = model.fit({"x": x, "y": y}, seed=1), even(-3, 6, 300).at
    misses = np.abs(y - line[:, None, None] - line[:, None] * x).sum(2)
    likelihood = sum(np.exp(-misses / s) * s**-21 * st.norm.pdf(s, 0, 3) for s in even(0.2, 5, 60).at)
    masses = st.norm.pdf(line, 0, 5) @ likelihood * st.norm.pdf(line, 0, 5)
    assert post["b"].mean() == pytest.approx(masses @ line / masses.sum(), abs=0.03) and not post.problems


def test_the_guards_of_nested_effects_are_no_kinks(monkeypatch):
    monkeypatch.setattr("bayesc.engines.grid.lattice.signature", None)
    rng, cask = np.random.default_rng(2), np.arange(60) // 2
    y = rng.normal(size=10)[cask // 3] + rng.normal(size=30)[cask] + rng.normal(0, 0.5, 60)
    model = bayesc.compile("""
        a ~ HalfNormal(3); b ~ HalfNormal(3); s ~ HalfNormal(2); m ~ Normal(0, 9)
        u[batch] ~ Normal(0, a); v[cask] ~ Normal(0, b); y ~ Normal(m + u[batch] + v[cask], s)
    """)
    assert model.fit({"batch": cask // 3, "cask": cask, "y": y}).method == "grid"


def test_a_monotone_function_of_three_axes_is_read_from_the_lattice(monkeypatch):
    monkeypatch.setattr("bayesc.engines.grid.pushforward.Nested", None)
    spec = """a ~ Normal(0, 1); b ~ Normal(0, 1); c ~ Normal(0, 1); y ~ Normal(a + b + c, 1); observe y = 2
        r = exp((a - b) / 3) * exp(c / 2)"""
    (entry,), row = bayesc.compile(spec).fit(method="grid")["r"].summaries(), np.array([1 / 3, -1 / 3, 1 / 2])
    sd = np.sqrt(row @ np.linalg.inv(np.eye(3) + 1) @ row)
    exact = st.lognorm(sd, scale=np.exp(row.sum() / 2))
    assert [entry["median"], *entry["eti"]] == pytest.approx(exact.ppf([0.5, 0.025, 0.975]), abs=1e-4)
    assert entry["mode"] == pytest.approx(exact.median() * np.exp(-(sd**2)), abs=2e-3)
    ((lower, upper),) = entry["hdi"]
    assert exact.cdf(upper) - exact.cdf(lower) == pytest.approx(0.95, abs=1e-5)
    assert exact.pdf(lower) == pytest.approx(exact.pdf(upper), rel=1e-3)


def test_draws_in_the_mouth_of_a_funnel_do_not_stand_in_rows():
    spec = "v ~ Normal(0, 3); x ~ StudentT(5, 0, exp(v / 2)); y ~ StudentT(4, x, 5); observe y = 1"
    x = bayesc.compile(spec).fit(method="grid").sample(40_000, seed=1)["x"]
    counts, _ = np.histogram(np.abs(x), np.linspace(4, 8, 41))
    assert np.std(np.diff(counts)) < 1.5 * np.sqrt(2 * counts.mean())  # as between Poisson counts


def test_a_long_series_that_no_lattice_fits_is_sampled_without_the_nested_rule(monkeypatch):
    monkeypatch.setattr("bayesc.engines.grid.posterior.Nested", None)
    monkeypatch.setattr("bayesc.engines.grid.lattice.fit", lambda *_: None)
    rng = np.random.default_rng(1)
    y = signal.lfilter([1], [1, -0.9], rng.normal(0, 0.5, 800)) + rng.normal(0, 0.5, 800)
    post = bayesc.compile("""
        phi ~ Uniform(-1, 1); s ~ HalfNormal(1); e ~ HalfNormal(1)
        x[first] ~ Normal(0, 1); x[t] ~ Normal(phi * x[t - 1], s); y ~ Normal(x[t], e)
    """).fit({"t": np.arange(800), "y": y}, seed=1)
    assert post.method == "mcmc" and not post.problems
    assert [post[name].mean() for name in ("phi", "s", "e")] == pytest.approx([0.9, 0.5, 0.5], abs=0.08)
