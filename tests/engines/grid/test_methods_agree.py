"""Random small models, solved by every method that applies."""

import numpy as np
import pytest

import bayesc


def draw_from(rng, templates):
    """One of the templates, with a random number from 0.5 to 4 in each pair of braces."""
    return templates[rng.integers(len(templates))].format(*rng.uniform(0.5, 4, 6).round(2))


def conjugate_model(rng):
    spec = draw_from(
        rng,
        [
            "a ~ Beta({}, {}); k ~ Binomial(9, a)",
            "a ~ Gamma({}, {}); k ~ Poisson({} * a)",
            "a ~ Beta(2 + {}, {}); k ~ NegativeBinomial(r={}, p=a)",
            "a ~ Gamma({}, {}); size ~ Weibull({}, rate=a)",
            "a ~ InverseGamma(2 + {}, {}); b ~ Normal({}, var=a * {}); y ~ Normal(b, var=a)",
            "a ~ Normal({}, {}); b ~ Normal(0, {}); y ~ Normal(a + b * x, {})",
        ],
    )
    return spec, ["a", "b"] if "b ~" in spec else ["a"]


def other_model(rng):
    place = draw_from(rng, ["Normal(0, {})", "StudentT(3 + {}, 0, {})", "Laplace({}, {})", "Uniform(-{}, 2 + {})"])
    scale = draw_from(rng, ["HalfNormal({})", "LogNormal(0, {} / 4)", "Gamma(1 + {}, {})", "Weibull(1 + {}, {})"])
    outcome = draw_from(
        rng,
        [
            "y ~ StudentT(2 + {}, a, b)",
            "y ~ Gumbel(a * x, b)",
            "k ~ NegativeBinomial(mu=exp(a / {}), phi=b)",
            "size ~ Weibull(b, exp(a / {}))",
            "u ~ Normal(a, b, size=6); y ~ Normal(u, {})",
        ],
    )
    return f"a ~ {place}; b ~ {scale}; {outcome}", ["a", "b"]


def fitted(spec, rng):
    data = {"k": rng.integers(0, 9, 6), "size": rng.gamma(3, 0.5, 6), "y": rng.normal(1, 2, 6), "x": rng.normal(size=6)}
    used = {name: values for name, values in data.items() if f"{name} ~" in spec or f"* {name}," in spec}
    return lambda method: bayesc.compile(spec).fit(used, method=method, seed=1)


def assert_draws_agree(sampled, reference, names):
    summaries = sampled.to_dict()["variables"]
    for name in names:
        assert summaries[name]["mean"] == pytest.approx(reference[name].mean(), abs=5 * summaries[name]["mcse"])
        assert reference[name].cdf(sampled[name].quantile([0.1, 0.9])) == pytest.approx([0.1, 0.9], abs=0.035)


@pytest.mark.parametrize("seed", range(16))
def test_a_closed_form_is_found_again(seed):
    rng = np.random.default_rng(seed)
    spec, names = conjugate_model(rng)
    fit = fitted(spec, rng)
    exact, grid = fit("exact"), fit("grid")
    assert (exact.method, grid.method) == ("exact", "grid")
    assert grid.log_evidence == pytest.approx(exact.log_evidence, abs=1e-5)
    for name in names:
        sd, p = exact[name].sd(), [0.025, 0.5, 0.975]
        assert [grid[name].mean(), grid[name].sd()] == pytest.approx([exact[name].mean(), sd], abs=1e-4 * sd)
        assert grid[name].quantile(p) == pytest.approx(exact[name].quantile(p), abs=1e-3 * sd)
        assert np.array(grid[name].hdi()) == pytest.approx(np.array(exact[name].hdi()), abs=2e-3 * sd)
    assert_draws_agree(fit("mcmc"), exact, names)


@pytest.mark.parametrize("seed", range(16))
def test_the_sampler_confirms_the_grid(seed):
    rng = np.random.default_rng(seed)
    spec, names = other_model(rng)
    fit = fitted(spec, rng)
    grid = fit("auto")
    assert grid.method == "grid"
    assert_draws_agree(fit("mcmc"), grid, names)
    assert not grid.problems
