"""A model that is unchanged by swapping labels is answered over every labelling."""

import itertools
import math

import numpy as np
import pytest
from scipy import special, stats

import bayesc

CENTRES = np.array([-20.0, 0.0, 30.0, 45.0, 60.0, 80.0, 100.0, 120.0])


def clusters(parts):
    rng = np.random.default_rng(0)
    return [rng.normal(centre, 1, 10 + 4 * k) for k, centre in enumerate(CENTRES[:parts])]


def evidence(groups):
    """The clusters are so far apart that only the ways to name them count."""
    sizes = np.array([len(y) for y in groups])
    shares = special.gammaln(1 + sizes).sum() + special.gammaln(len(sizes)) - special.gammaln((1 + sizes).sum())
    places = sum(stats.multivariate_normal(cov=np.eye(len(y)) + 50**2).logpdf(y) for y in groups)
    return shares + places + math.log(math.factorial(len(groups)))


def mixture(means, weights="w"):
    return f"y ~ Mixture({weights}, [{', '.join(f'Normal({mean}, 1)' for mean in means)}])"


NAMED = "a ~ Normal(0, 50); b ~ Normal(0, 50); "
MODELS = {
    "a share and its complement": (2, NAMED + "w ~ Beta(1, 1); " + mixture("ab", "[w, 1 - w]")),
    "three names": (3, NAMED + "c ~ Normal(0, 50); w ~ Dirichlet([1, 1, 1]); " + mixture("abc")),
    "a vector": (
        4,
        "m ~ Normal(0, 50, size=4); a = m[0]; w ~ Dirichlet([1, 1, 1, 1]); " + mixture(f"m[{k}]" for k in range(4)),
    ),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("seed", [1, 2])
def test_every_labelling_is_covered(name, seed):
    parts, spec = MODELS[name]
    groups = clusters(parts)
    post = bayesc.compile(spec).fit({"y": np.concatenate(groups)}, seed=seed, method="mcmc")
    if post.problems:  # chains may settle in a poor local mode, which no relabelling mends
        assert parts > 3 and "Ordered" in " ".join(post.problems)
        return
    assert post.log_evidence == pytest.approx(evidence(groups), abs=0.1)
    assert post["a"].mean() == pytest.approx(CENTRES[:parts].mean(), abs=0.1 * CENTRES[:parts].std())


def test_the_grid_covers_both_labellings():
    groups = clusters(2)
    post = bayesc.compile(MODELS["a share and its complement"][1]).fit({"y": np.concatenate(groups)})
    assert post.results[0].method == "grid"
    assert post.log_evidence == pytest.approx(evidence(groups), abs=1e-3)


def test_log_odds_change_sign_with_the_labels():
    spec = NAMED + "s ~ HalfNormal(2); h ~ Normal(0, 2); g ~ Normal(0, 2); w = logistic(h + g * x)\n"
    spec += "y ~ Mixture([w, 1 - w], [Normal(a, s), Normal(b, s)])"
    y = np.concatenate(clusters(2))
    post = bayesc.compile(spec).fit({"y": y, "x": np.linspace(-1, 1, len(y))}, seed=1, chains=1)
    assert post.results[0]._review.labellings.count == 2
    assert post.prob("g * (a - b) > 0") > 0.99
    assert post.prob("g > 0") == pytest.approx(0.5, abs=0.04)


def test_too_many_labellings_are_reported(monkeypatch):
    monkeypatch.setattr("bayesc.engines.mcmc.labellings.MOST_LABELLINGS", 5)
    post = bayesc.compile(MODELS["three names"][1]).fit({"y": np.concatenate(clusters(3))}, seed=1)
    assert "Ordered" in post.problems[0]


def test_parts_with_different_priors_keep_their_labels():
    spec = "m ~ Normal([-20, 0], 3); s ~ HalfNormal(2, size=2)\n"
    spec += "y ~ Mixture([0.5, 0.5], [Normal(m[0], s[0]), Normal(m[1], s[1])])"
    post = bayesc.compile(spec).fit({"y": np.concatenate(clusters(2))}, seed=1)
    assert post["m"].mean() == pytest.approx([-20, 0], abs=1)


def test_swaps_of_a_transition_matrix_are_found():
    """Rows and columns move together."""
    spec = """
    moves ~ Dirichlet([1, 1, 1], size=3); m ~ Normal(0, 50, size=3)
    y ~ StudentT(4, m @ moves @ m + sum(moves[0] * moves[0] + moves[1] * moves[1] + moves[2] * moves[2]), 1)
    """
    from bayesc.engines.mcmc.labellings import LabelSearch
    from bayesc.plan import plan

    (part,) = plan(bayesc.compile(spec).fit({"y": [1.0]}, draws=8, chains=1, seed=1).graph)
    rng = np.random.default_rng(0)
    draws = {
        "moves": np.moveaxis(rng.dirichlet([1, 1, 1], (40, 3)), 0, -1),
        "m": rng.normal([[0], [5], [9]], 1, (3, 40)),
    }
    assert LabelSearch(part).among(draws, 1).count == 6


def search_in(spec, data):
    from bayesc.engines.mcmc.labellings import LabelSearch
    from bayesc.model import elaborate
    from bayesc.plan import plan

    (part,) = plan(elaborate(bayesc.compile(f"{spec}; observe y = {data}").program, {}))
    return LabelSearch(part.for_sampler or part)


@pytest.mark.parametrize("parts", [13, 30])
def test_swaps_among_many_parts_are_reported_unless_the_priors_differ(parts):
    from bayesc.engines.mcmc.labellings import TooManyLabellings

    rng, rest = np.random.default_rng(0), f"w ~ Dirichlet({[1] * parts}); " + mixture(f"m[{k}]" for k in range(parts))
    alike, ordered = (
        search_in(f"m ~ Normal({centres}, 50, size={parts}); {rest}", [1, 20]) for centres in (0, [*range(parts)])
    )
    shares, noise = rng.dirichlet(np.ones(parts), 100).T, rng.normal(size=(parts, 100))
    apart = {"w": shares, "m": noise + 10 * np.arange(parts)[:, None]}
    assert alike.among({"w": shares, "m": noise}, 1) is None  # these draws cover the labellings
    assert ordered.among(apart, 1) is None
    with pytest.raises(TooManyLabellings, match="w, m"):
        alike.among(apart, 1)


STICKS = mixture(["m[0]", "m[1]", "m[2]"], "[v[0], (1 - v[0]) * v[1], (1 - v[0]) * (1 - v[1])]")


@pytest.mark.parametrize("seed", range(4))
def test_stick_breaking_weighs_each_labelling_by_its_own_mass(seed):
    groups = clusters(3)
    places = sum(stats.multivariate_normal(cov=np.eye(len(y)) + 50**2).logpdf(y) for y in groups)
    orders = np.array(list(itertools.permutations(range(3))))
    first, second, third = np.array([len(y) for y in groups])[orders].T
    masses = special.betaln(1 + first, 4 + second + third) + special.betaln(1 + second, 4 + third) + 2 * math.log(4)
    spec = "m ~ Normal(0, 50, size=3); v ~ Beta(1, 4, size=2); " + STICKS
    post = bayesc.compile(spec).fit({"y": np.concatenate(groups)}, seed=seed)
    if post.problems:
        assert "Ordered" in " ".join(post.problems)
        return
    assert post.log_evidence == pytest.approx(places + special.logsumexp(masses), abs=0.05)
    assert post["m"].mean() == pytest.approx(
        special.softmax(masses) @ np.array([y.mean() for y in groups])[orders], abs=2
    )


NO_PERMUTATION = {
    "sticks": "t ~ HalfNormal(50); m ~ Normal(0, t, size=3); v ~ Beta(1, [2, 1]); " + STICKS,
    "a centre and a gap": "t ~ HalfNormal(50); c ~ Normal(0, 50); d ~ Normal(0, t); w ~ Beta(1, 1); "
    + mixture(["c - d", "c + d"], "[w, 1 - w]"),
    "among many effects": "t ~ HalfNormal(1); u[row] ~ Normal(0, t); m ~ Normal(0, 50, size=2); w ~ Beta(2, 3); "
    + mixture(["m[0]", "m[1]"], "[w, 1 - w]")
    + "; k ~ Poisson(exp(u[row] + m[0] * m[1] / 1000))",
}


@pytest.mark.parametrize("name", NO_PERMUTATION)
def test_a_chain_in_one_labelling_is_reported(name):
    rng = np.random.default_rng(1)
    y = rng.normal(np.repeat(CENTRES[:3] if name == "sticks" else [-20, 0], 36), 1)
    data = {"y": y} | ({"row": np.arange(72), "k": rng.poisson(2, 72)} if "effects" in name else {})
    post = bayesc.compile(NO_PERMUTATION[name]).fit(data, seed=1, chains=1)
    assert "Ordered" in " ".join(post.problems)


@pytest.mark.parametrize(
    ("spec", "curved", "alike"),
    [
        ("a ~ Normal(0, 1, size=2); y ~ Bernoulli(logit=a[0] + a[1] * [1, 2])", "", []),
        ("s ~ HalfCauchy(1); a ~ Normal(0, s, size=2); y ~ Poisson(exp(a))", "s", []),
        ("a ~ Normal(0, 1); b ~ Normal(0, 1); y ~ Poisson(exp((a - b)^2))", "ab", []),
        ("a ~ Normal(0, 1); b ~ Normal(0, 1); x = [1, 2]; y ~ Cauchy(exp(a * x) + 2 * exp(b * x), 1)", "ab", [2]),
        ("r ~ LogNormal(0, 1); w ~ Beta(1, 1); y ~ Mixture([w, 1 - w], [Point(0), Poisson(r)])", "rw", []),
        ("m ~ Normal(0, 9, size=3); v ~ Beta(1, 2, size=2); " + STICKS, "mv", [3]),
        ("m ~ Ordered(Normal(0, 9), size=3); v ~ Beta(1, 2, size=2); " + STICKS, "mv", []),
    ],
)
def test_the_form_of_a_density_says_where_labellings_can_be(spec, curved, alike):
    search = search_in(spec, [1, 0])
    assert (search.curved, search.alike) == (set(curved), alike)
