"""Several modes, plateaus, atoms, extreme scales, and the elements of vectors and matrices."""

import subprocess
import sys

import mpmath
import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

from bayesc import families, marginals
from bayesc.errors import BayesError
from bayesc.marginals import Draws, Mixture, Monotone, Point, Transformed, stack, truncated
from bayesc.marginals.curve import refined


def family(name, *arguments):
    return marginals.of_family(families.named(name), arguments)


def from_grid(nodes, logs):
    return marginals.Curve(*refined(nodes, logs, 12))[0]


def flat(intervals):
    return list(np.ravel(intervals))


def brute_hdi(pdf, lower, upper, level):
    x = np.linspace(lower, upper, 800_001)[1:-1]
    ranked = np.sort(density := pdf(x))[::-1]
    inside = density >= ranked[np.searchsorted(ranked.cumsum(), level * ranked.sum())]
    return list(np.append(x, upper)[np.flatnonzero(np.diff(inside, prepend=False, append=False))])


def two_normals(x):
    return 0.7 * stats.norm.pdf(x, 0, 1) + 0.3 * stats.norm.pdf(x, 30, 2)


def draws_of_two_normals():
    rng = np.random.default_rng(2)
    return np.where(rng.random((4, 5000)) < 0.7, rng.normal(0, 1, (4, 5000)), rng.normal(30, 2, (4, 5000)))


NODES = np.concatenate([np.linspace(-7, 7, 25), np.linspace(8, 44, 37)])
TWO_MODES = {
    "mixture": (lambda: Mixture([0.7, 0.3], [family("Normal", 0, 1), family("Normal", 30, 2)]), 1e-4),
    "compound": (lambda: marginals.Compound(family("Normal", [0, 30], [1, 2]), [0.7, 0.3]), 2e-3),
    "grid": (lambda: from_grid(NODES, np.log(two_normals(NODES))), 2e-3),
    "adaptive": (lambda: marginals.from_log_density(lambda x: np.log(two_normals(x)), near=[-1, 1, 28, 32]), 1e-4),
    "draws": (lambda: Draws(draws_of_two_normals()), 0.2),
}


@pytest.mark.parametrize(("build", "tolerance"), TWO_MODES.values(), ids=TWO_MODES)
def test_two_distant_modes(build, tolerance):
    (entry,) = build().summaries(0.95)
    assert flat(entry["hdi"]) == pytest.approx(brute_hdi(two_normals, -10, 50, 0.95), abs=tolerance)
    assert entry["mode"] == pytest.approx(0, abs=tolerance)


def test_random_mixtures_have_the_hdi_that_brute_force_finds():
    rng = np.random.default_rng(5)
    weights, mu, sigma = rng.dirichlet(np.ones(4), 6), rng.normal(0, 4, (6, 4)), rng.lognormal(-0.5, 0.8, (6, 4))
    mu[0] = 1.5
    found = Mixture(weights, [family("Normal", mu[:, k], sigma[:, k]) for k in range(4)]).hdi(0.8)
    for w, m, s, hdi in zip(weights, mu, sigma, found, strict=True):
        expected = brute_hdi(
            lambda x, w=w, m=m, s=s: (w / s) @ np.exp(-(((x - m[:, None]) / s[:, None]) ** 2) / 2), -40, 40, 0.8
        )
        assert flat(hdi) == pytest.approx(expected, abs=3e-4)


@pytest.mark.parametrize(("alpha", "beta"), [(0.5, 0.8), (0.3, 0.3), (0.9, 0.6)])
def test_a_u_shape_has_two_intervals_that_touch_the_ends(alpha, beta):
    (zero, a), (b, one) = family("Beta", alpha, beta).hdi(0.9)
    reference = stats.beta(alpha, beta)
    assert (zero, one) == (0, 1)
    assert reference.pdf(a) == pytest.approx(reference.pdf(b), rel=1e-9)
    assert reference.cdf(b) - reference.cdf(a) == pytest.approx(0.1, rel=1e-8)


def test_a_plateau_is_cut_at_the_right_mass():
    assert flat(family("Uniform", 2, 4).hdi(0.9)) == pytest.approx([2.1, 3.9])
    assert flat(from_grid(np.linspace(2, 4, 9), np.zeros(9)).hdi(0.9)) == pytest.approx([2.1, 3.9], abs=1e-3)
    steps = Mixture([0.5, 0.5], [family("Uniform", 0, 1), family("Uniform", 0.01, 0.1)])
    ((lower, upper),) = steps.hdi(0.9)
    assert lower <= 0.01
    assert steps.cdf(upper) - steps.cdf(lower) == pytest.approx(0.9, abs=1e-6)


def test_a_tiny_shape():
    gamma = family("Gamma", 0.001, 3.001)
    for marginal in (gamma, Mixture([0.5, 0.5], [gamma, gamma])):
        (entry,) = marginal.summaries(0.95)
        assert entry["median"] == pytest.approx(special.gammaincinv(0.001, 0.5) / 3.001, rel=1e-7, abs=0)
        assert flat(entry["hdi"]) == pytest.approx([0, special.gammaincinv(0.001, 0.95) / 3.001], rel=1e-5, abs=0)
        assert entry["mode"] == 0


def test_a_truncation_141_sd_out():
    marginal = truncated(family("Normal", -100, 0.5**0.5), 0)
    with mpmath.workdps(40):
        z = 100 * mpmath.sqrt(2)
        hazard = mpmath.npdf(z) / mpmath.ncdf(-z)
        mean, sd = (hazard - z) / mpmath.sqrt(2), mpmath.sqrt((1 + z * hazard - hazard**2) / 2)
    assert (marginal.mean(), marginal.sd()) == pytest.approx((float(mean), float(sd)), rel=1e-9)
    assert flat(marginal.hdi()) == pytest.approx([0, marginal.quantile(0.95)])
    assert marginal.mode() == 0


def test_a_truncated_mixture():
    marginal = truncated(TWO_MODES["mixture"][0](), 0.5, 31)
    mass, first = (integrate.quad(lambda x, k=k: x**k * two_normals(x), 0.5, 31, epsrel=1e-12)[0] for k in (0, 1))
    assert marginal.mean() == pytest.approx(first / mass, rel=1e-9)
    assert flat(marginal.hdi()) == pytest.approx(brute_hdi(two_normals, 0.5, 31, 0.95), abs=1e-4)
    assert marginal.cdf(marginal.median()) == pytest.approx(0.5)


def test_spike_and_slab():
    marginal, slab = Mixture([0.3, 0.7], [Point(0.5), family("Beta", 37, 15)]), stats.beta(37, 15)
    assert marginal.atom([0.5, 0.6]) == pytest.approx([0.3, 0])
    assert marginal.quantile([0.1, 0.3, 0.65]) == pytest.approx([0.5, 0.5, slab.median()], rel=1e-11)
    assert marginal.mode() == 0.5
    assert flat(marginal.hdi(0.93)) == pytest.approx([0.5, 0.5, *flat(family("Beta", 37, 15).hdi(0.9))])
    assert marginal.hdi(0.2) == [(0.5, 0.5)]
    assert marginal.label == "Mixture([0.3, 0.7], [Point(0.5), Beta(37, 15)])"
    assert len(Mixture([0.3, 0.7], [Point(0.7), family("Beta", 37, 15)]).hdi()) == 1
    assert truncated(marginal, upper=0.5).atom(0.5) == pytest.approx(0.3 / (0.3 + 0.7 * slab.cdf(0.5)))
    falling = Transformed(marginal, Monotone(lambda x: -np.log(x), lambda y: np.exp(-y), lambda x: -np.log(x)))
    assert falling.atom(np.log(2)) == pytest.approx(0.3)
    assert falling.cdf(np.log(2)) == pytest.approx(0.3 + 0.7 * slab.sf(0.5))


def test_draws_with_an_atom():
    hinge = Draws(np.maximum(np.random.default_rng(0).normal(size=(4, 4000)), 0), lower=0)
    assert hinge.mode() == 0
    assert flat(hinge.hdi()) == pytest.approx([0, 1.645], abs=0.06)


@pytest.mark.parametrize("count", [1, 2, 3, 8, 13, 30, 100])
@pytest.mark.parametrize("spread", [0, 1])
def test_few_or_identical_draws(count, spread):
    draws = 3 + spread * np.random.default_rng(count).normal(size=(2, 1, count))
    for row, entry in zip(draws, Draws(draws).summaries(0.9), strict=True):
        assert row.min() <= entry["hdi"][0][0] <= entry["mode"] <= entry["hdi"][-1][1] <= row.max()


def test_draws_carry_extra_entries_and_overruled_moments():
    draws = np.random.default_rng(0).normal(size=(3, 2, 200))
    marginal = Draws(draws, extra=lambda: {"sampler": "nuts", "r_hat": np.array([1.0, 1.5, np.nan])})
    last, middle = marginal.with_moments([0, np.inf, 2], [1, 1, np.inf])[[2, 1]].summaries()
    assert (middle["mean"], middle["sd"], middle["r_hat"], middle["sampler"]) == ("inf", None, 1.5, "nuts")
    assert (last["mean"], last["sd"], last["r_hat"]) == (2, "inf", None)


def test_counts_too_many_to_list():
    ((lower, upper),) = family("Poisson", 1e9).hdi()
    assert stats.poisson.cdf(upper, 1e9) - stats.poisson.cdf(lower - 1, 1e9) == pytest.approx(0.95, abs=1e-5)
    assert (lower + upper) / 2 == pytest.approx(1e9, abs=3)
    assert flat(family("Geometric", 1e-6).hdi()) == pytest.approx([1, stats.geom.ppf(0.95, 1e-6)], abs=1)
    assert family("DiscreteUniform", 1, 100).hdi(0.9) == [(6, 95)]


EXP = Monotone(np.exp, np.log, np.asarray)


@pytest.mark.parametrize(
    ("base", "mean", "sd"),
    [
        (("StudentT", 1000, 0, 0.01), np.inf, np.nan),
        (("Gamma", 2, 1.5), 9, np.inf),
        (("Gamma", 2, 1), np.inf, np.nan),
        (("Gamma", 2, 4), 16 / 9, np.sqrt(4 - (16 / 9) ** 2)),
        (("Normal", 0, 3), np.exp(4.5), np.sqrt(np.expm1(9)) * np.exp(4.5)),
        (("Poisson", 2), np.exp(2 * (np.e - 1)), np.sqrt(np.exp(2 * np.expm1(2)) - np.exp(4 * (np.e - 1)))),
    ],
)
def test_moments_of_an_exponential(base, mean, sd):
    marginal = Transformed(family(*base), EXP)
    assert (marginal.mean(), marginal.sd()) == pytest.approx((mean, sd), rel=1e-8, nan_ok=True)


@pytest.mark.parametrize("shape", [0.001, 0.01, 2])
def test_moments_of_a_logarithm_count_what_underflows(shape):
    marginal = Transformed(family("Gamma", shape, 1), Monotone(np.log, np.exp, lambda x: -np.log(x)))
    expected = special.digamma(shape), special.polygamma(1, shape) ** 0.5
    assert (marginal.mean(), marginal.sd()) == pytest.approx(expected, rel=1e-9)


def test_a_map_with_a_constant_for_each_element():
    scaling = Monotone(np.multiply, np.divide, lambda x, c: np.log(np.abs(c)) + 0 * x, (np.array([2.0, -3.0]),))
    marginal = Transformed(family("Gamma", 3, 1), scaling)
    assert marginal.quantile(0.1) == pytest.approx([2 * stats.gamma.ppf(0.1, 3), -3 * stats.gamma.isf(0.1, 3)])
    assert marginal.mode() == pytest.approx([4, -6])
    assert marginal[1].support() == (-np.inf, 0)


SCALE = np.array([[2, 0.9, -0.1], [0.9, 0.5, 0], [-0.1, 0, 1]])


@pytest.mark.parametrize(("name", "reference"), [("Wishart", stats.wishart), ("InverseWishart", stats.invwishart)])
def test_elements_of_a_matrix(name, reference):
    marginal, draws = family(name, 9, SCALE), reference(9, SCALE).rvs(40_000, random_state=1)
    assert marginal.mean() == pytest.approx(reference(9, SCALE).mean(), rel=1e-12)
    for p in (0.05, 0.5, 0.9):
        assert (draws < marginal.quantile(p)).mean(axis=0) == pytest.approx(np.full((3, 3), p), abs=0.01)
    entries = marginal.summaries()
    assert ["family" in entry for entry in entries] == list(np.eye(3).ravel())
    assert {entry["method"] for entry in entries} == {"exact"}
    ((lower, upper),) = entries[1]["hdi"]
    assert marginal[0, 1].density(lower) == pytest.approx(marginal[1, 0].density(upper), rel=1e-8)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Beta", lambda t, c: [3 + c * np.exp(t), 40 * np.exp(t) + 0 * c]),
        ("Beta", lambda t, c: [0.3 * c * np.exp(t), 1.7 + 0 * c * t]),
        ("Gamma", lambda t, c: [c + np.exp(t), 5 * np.exp(t / 2)[None]]),
        ("InverseGamma", lambda t, c: [c + 0.5, np.exp(t)[None]]),
        ("Normal", lambda t, c: [1e9 + c * t / 5, np.exp(t)[None]]),
        ("Normal", lambda t, c: [c + 0 * t, np.exp(4 * t)[None]]),
        ("StudentT", lambda t, c: [c + 0.5, t[None], np.exp(t / 3)[None]]),
        ("Pareto", lambda t, c: [c + np.exp(t), np.full((1, 1), 2.0)]),
    ],
)
def test_a_sketched_compound_agrees_with_the_exact_one(name, arguments):
    t, c = np.linspace(-2.4, 2.4, 201), np.linspace(1, 9, 10)[:, None]
    given = family(name, *arguments(t, c)), stats.norm.pdf(t, 0, 0.4)
    rough, exact = (marginals.Compound(*given, rough=flag).summaries() for flag in (True, False))
    for found, expected in zip(rough, exact, strict=True):
        unit = (expected["eti"][1] - expected["eti"][0]) / 4
        for key in ("median", "eti", "mode", "hdi"):
            assert flat(found[key]) == pytest.approx(flat(expected[key]), abs=1e-3 * unit, rel=0), key


def test_a_compound_with_a_pole_away_from_its_mean():
    """As a state has at its observation, if the noise may be nil."""
    noise = np.exp(np.linspace(-14, 1.5, 300))
    weights = noise * stats.halfnorm.pdf(noise) / (noise @ stats.halfnorm.pdf(noise))
    centres, spreads = 2 / (1 + noise**2), noise / np.hypot(1, noise)
    (entry,) = marginals.Compound(family("Normal", centres, spreads), weights).summaries()
    ((lower, upper),) = entry["hdi"]
    assert stats.norm.cdf(entry["median"], centres, spreads) @ weights == pytest.approx(0.5, abs=1e-4)
    below, through = stats.norm.cdf([[lower], [upper]], centres, spreads) @ weights
    assert through - below == pytest.approx(0.95, abs=1e-4)
    at_lower, at_upper = stats.norm.pdf([[lower], [upper]], centres, spreads) @ weights
    assert at_lower == pytest.approx(at_upper, rel=2e-3)


def test_a_comb_of_light_narrow_nodes_is_smoothed_over():
    centres = np.linspace(-6, 6, 12_001)
    spreads = np.where(np.arange(len(centres)) % 20, 1, 1e-4)
    weights = stats.norm.pdf(centres) * np.where(spreads == 1, 1, 0.05)
    comb = marginals.Compound(family("Normal", centres, spreads), weights)
    (entry,) = comb.summaries()
    assert flat(entry["hdi"]) == pytest.approx(entry["eti"], abs=2e-3)
    assert entry["eti"] == pytest.approx(comb.eti(), abs=1e-3)
    assert entry["mode"] == pytest.approx(0, abs=0.02)


def test_a_compound_of_truncations():
    t = np.array([1.0, 4.0])
    marginal = marginals.Compound(truncated(family("Normal", t, 1), 0), [0.25, 0.75])
    (entry,) = marginal.summaries()
    assert entry["mean"] == pytest.approx(stats.truncnorm.mean(-t, np.inf, t) @ [0.25, 0.75])
    median = optimize.brentq(lambda x: stats.truncnorm.cdf(x, -t, np.inf, t) @ [0.25, 0.75] - 0.5, 0, 9)
    assert entry["median"] == pytest.approx(median, abs=1e-3)


def test_a_family_with_only_a_density():
    bare = families.Family(
        "Bare",
        lambda m, x, a: (a - 1) * m.log(x) - x - m.lgamma(a),
        support=families.POSITIVE,
        arguments={"a": families.POSITIVE},
    )
    (found,), (expected,) = (each.summaries() for each in (marginals.of_family(bare, [3]), family("Gamma", 3, 1)))
    for key in ("mean", "sd", "median", "mode", "eti", "hdi"):
        assert flat(found[key]) == pytest.approx(flat(expected[key]), rel=1e-7), key


@pytest.mark.parametrize(("sigma", "in_doubt"), [(1, False), (18, True)])
def test_a_family_with_only_a_density_says_when_its_moments_are_cut_short(sigma, in_doubt):
    bare = families.Family(
        "Bare",
        lambda m, x, s: -m.log(x * s) - (m.log(x) / s) ** 2 / 2 - np.log(2 * np.pi) / 2,
        support=families.POSITIVE,
        arguments={"s": families.POSITIVE},
    )
    marginal = marginals.of_family(bare, [sigma])
    (entry,) = marginal.summaries()
    log_sd = sigma**2 + np.log(-np.expm1(-(sigma**2))) / 2
    assert (np.log(entry["sd"]) != pytest.approx(log_sd, abs=1e-6)) == marginal.moments_in_doubt() == in_doubt


def test_weighted_points():
    x = np.linspace(-6, 6, 401)
    marginal = marginals.from_points(x, stats.norm.pdf(x))
    assert (marginal.sd(), *marginal.eti(), *marginal.hdi()[0]) == pytest.approx(
        (1, -1.96, 1.96, -1.96, 1.96), abs=0.01
    )


@pytest.mark.parametrize(
    ("law", "label"),
    [
        (lambda: families.GAMMA(38, 13), "Gamma(38, rate=13)"),
        (lambda: families.NORMAL(20.1, var=4), "Normal(20.1, sigma=2)"),
        (lambda: families.NEGATIVE_BINOMIAL(r=3, p=0.25), "NegativeBinomial(r=3, p=0.25)"),
        (lambda: families.CATEGORICAL(np.array([0.25, 0.75])), "Categorical([0.25, 0.75])"),
        (lambda: families.Truncated(families.BETA(2, 3), upper=0.5), "Truncated(Beta(2, 3), upper=0.5)"),
        (lambda: families.Flat(1, 3), "Uniform(1, 3)"),
    ],
)
def test_labels(law, label):
    assert marginals.of_law(law(), ()).label == label


def test_to_scipy():
    assert family("Gamma", 3, 2).to_scipy().dist.name == "gamma"
    frozen = truncated(family("Normal", 0, 1), 0).to_scipy()
    assert (frozen.mean(), frozen.ppf(0.3), frozen.logpdf(1)) == pytest.approx(
        (stats.halfnorm.mean(), stats.halfnorm.ppf(0.3), stats.halfnorm.logpdf(1))
    )
    assert truncated(family("Poisson", 2), 1).to_scipy().pmf(2) == pytest.approx(
        stats.poisson.pmf(2, 2) / -np.expm1(-2)
    )


def test_a_stack_keeps_each_elements_kind():
    both = stack([family("Poisson", [2, 3]), from_grid(NODES, -(NODES**2) / 2)])[[2, 0]]
    assert [(entry["method"], entry.get("family")) for entry in both.summaries()] == [
        ("grid", None),
        ("exact", "Poisson"),
    ]
    assert both.atom(2) == pytest.approx([0, stats.poisson.pmf(2, 2)])
    assert [entry["sd"] for entry in both.with_moments([0, 2], [np.inf, 5]).summaries()] == ["inf", 5]


def test_bad_requests_are_refused():
    with pytest.raises(BayesError, match="between 0 and 1"):
        family("Beta", 2, 2).hdi(95)
    with pytest.raises(BayesError, match="label"):
        family("Beta", [2, 3], 2)["A"]
    with pytest.raises(BayesError, match="improper"):
        marginals.of_law(families.Flat(), ())


def test_summaries_import_no_heavy_part_of_scipy():
    script = (
        "import sys; from bayesc import families, marginals as m; b = m.of_family(families.BETA, [3, 4]);"
        "m.truncated(m.Mixture([1, 1], [b, b]), 0.2).summaries();"
        "assert not {'scipy.stats', 'scipy.optimize', 'scipy.integrate'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_a_chain_that_sticks_makes_no_modes():
    rng = np.random.default_rng(0)
    draws = rng.normal(size=80_000)
    for start in range(0, 8000, 1000):
        draws[start : start + rng.integers(50, 700)] = rng.normal(-1.9, 0.1)
    ((lower, upper),) = Draws(draws.reshape(4, -1), -np.inf, np.inf, False, {}).hdi()
    assert np.mean((lower <= draws) & (draws <= upper)) == pytest.approx(0.95, abs=0.01)


def test_repeated_elements_are_summarised_as_each_alone_is():
    alpha, beta = np.random.default_rng(0).choice([0.5, 1, 4], (2, 300))  # Beta(0.5, 0.5) has two intervals
    whole = family("Beta", alpha, beta)
    for found, (k, expected) in zip(whole.summaries()[:40], enumerate(whole[:40].summaries()), strict=True):
        for key in ("median", "eti", "mode", "hdi"):
            assert flat(found[key]) == pytest.approx(flat(expected[key]), abs=1e-9), (k, key)


@pytest.mark.parametrize("level", [0.5, 0.95, 0.999])
@pytest.mark.parametrize("shape", [0.6, 1, 1.3, 3, 40])
def test_the_hdi_of_a_curve_with_one_peak(shape, level):
    u = np.linspace(np.log(stats.gamma.ppf(1e-12, shape)), np.log(stats.gamma.isf(1e-12, shape)), 1500)
    curve = marginals.Curve(u[None], (shape * u - np.exp(u))[None], marginals.link(0, np.inf))
    expected = flat(family("Gamma", shape, 1).hdi(level))
    assert flat(curve.summaries(level)[0]["hdi"]) == pytest.approx(expected, abs=3e-4 * shape**0.5)


@pytest.mark.parametrize("sign", [1, -1])
def test_draws_with_an_atom_at_infinity_keep_it_apart_in_the_hdi(sign):
    finite = stats.norm.ppf((np.arange(3000) + 0.5) / 3000)
    hdi = Draws(sign * np.append(finite, np.full(1000, np.inf))[None]).hdi(0.95)
    end = stats.norm.isf(0.025 / 0.75)
    assert np.array(hdi[::sign]) == pytest.approx(np.array([[-end, end], [sign * np.inf] * 2]), abs=0.03)
