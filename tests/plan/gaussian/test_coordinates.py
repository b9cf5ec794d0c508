"""Correlated effects, against Gaussian conditioning on the whole covariance."""

import numpy as np
import pytest
from scipy import stats

import bayesc
from bayesc.errors import ImproperError
from bayesc.expr import Program, walk

GROUPS = 7
SPEC = """
tau ~ HalfNormal(2, size={k}); R ~ LKJ(2, size={k}); s ~ HalfNormal(1)
m ~ Normal(0, 3, size={k}); c ~ Normal(1, 2)
u[g] ~ MvNormal(m, sd=tau, corr=R)
y ~ Normal({line} + c * w, s)
"""
LINES = {2: "u[g, 0] + u[g, 1] * x", 3: "u[g, 0] + u[g, 1] * x + u[g, 2] * x^2"}


def rows(layout):
    rng = np.random.default_rng(5)
    g, x = np.arange(84) % GROUPS, np.arange(84) // GROUPS / 6 - 1
    if layout == "unbalanced":  # with a group of one row, which cannot tell its slope
        g, x = np.append(rng.integers(GROUPS - 1, size=83), GROUPS - 1), rng.normal(size=84)
    if layout == "mixed":
        x = np.where(g < 2, rng.normal(size=84), x)
    w, effects = rng.normal(size=84), rng.normal(size=(3, GROUPS))[:, g]
    return {"g": g, "x": x, "w": w, "y": effects[0] + effects[1] * x + effects[2] * x**2 + w + rng.normal(0, 0.3, 84)}


def conditioned(data, tau, corr, s):
    """The log mass of the data, and the mean and the covariance of u and then c."""
    k, count = len(tau), len(data["y"])
    prior = np.diag(np.append(np.zeros(GROUPS * k), 4.0))
    prior[:-1, :-1] = np.kron(np.eye(GROUPS), tau[:, None] * corr * tau) + np.tile(9 * np.eye(k), (GROUPS, GROUPS))
    own = np.eye(GROUPS)[data["g"], :, None] * np.vander(data["x"], k, increasing=True)[:, None]
    design, centre = np.column_stack([own.reshape(count, -1), data["w"]]), np.eye(len(prior))[-1]
    spread = design @ prior @ design.T + s**2 * np.eye(count)
    gain = np.linalg.solve(spread, design @ prior).T
    mass = stats.multivariate_normal.logpdf(data["y"], design @ centre, spread)
    return mass, centre + gain @ (data["y"] - design @ centre), prior - gain @ design @ prior


@pytest.mark.parametrize("layout", ["balanced", "unbalanced", "mixed"])
@pytest.mark.parametrize("k", LINES)
def test_the_integral_and_the_law_are_exact(k, layout):
    data = rows(layout)
    (part,) = bayesc.compile(SPEC.format(k=k, line=LINES[k])).fit(data, seed=1, draws=8).fit.planned
    (draw,) = (node for node in walk([part.definitions["u"]]) if node.op == "block_draw")
    gaps = []
    for scale, correlation, s in [(1.0, 0.5, 0.4), (1e-7, -0.3, 2.0), (5.0, 0.9, 0.1)]:
        tau, corr = scale * np.array([1, 0.4, 2])[:k], correlation + (1 - correlation) * np.eye(k)
        at = {"tau": tau[:, None], "R": corr[..., None], "s": np.array([s])}
        mass, mean, covariance = conditioned(data, tau, corr, s)
        priors = -(tau @ tau) / 8 - s**2 / 2 + np.linalg.slogdet(corr)[1]
        (density,) = Program([part.log_density])(at)
        gaps.append(density.item() - mass - priors)

        noise = {draw.args[1].attr: np.eye(draw.size, draw.size + 1)}
        u, c = Program([part.definitions["u"], part.definitions["c"]])(at | noise)
        drawn = np.vstack([u.reshape(GROUPS * k, -1), c])
        root = drawn[:, :-1] - drawn[:, -1:]
        assert drawn[:, -1] == pytest.approx(mean, abs=1e-6)
        assert root @ root.T == pytest.approx(covariance, abs=1e-6)
    assert np.ptp(gaps) < 1e-5


def test_the_effects_are_the_mixture_over_all_the_draws():
    data = rows("unbalanced")
    post = bayesc.compile(SPEC.format(k=3, line=LINES[3])).fit(data, seed=2)
    values = post.results[0].values
    laws = [
        conditioned(data, *(values[name][..., i] for name in ("tau", "R", "s")))[1:]
        for i in range(0, len(values["s"]), 8)
    ]
    means, variances = np.array([(mean, np.diag(covariance)) for mean, covariance in laws])[..., :-1].swapaxes(0, 1)
    sd = np.sqrt(means.var(0) + variances.mean(0))
    assert (np.abs(post["u"].mean().ravel() - means.mean(0)) < 0.08 * sd).all()
    assert post["u"].sd().ravel() == pytest.approx(sd, rel=0.06)


def test_a_direction_that_flat_priors_leave_open_is_refused():
    spec = SPEC.format(k=2, line=LINES[2] + " + d * w").replace("c ~ Normal(1, 2)", "c ~ Flat(); d ~ Flat()")
    with pytest.raises(ImproperError):
        bayesc.compile(spec).fit(rows("balanced"))


SD, CORR = np.array([2, 0.5, 1]), np.array([[1, 0.6, -0.3], [0.6, 1, 0.1], [-0.3, 0.1, 1]])
LINE = "y ~ Normal(u[g, 0] + u[g, 1] * x + u[g, 2] * z, 0.7)"
PRIOR = f"u[g] ~ MvNormal(m, sd={SD.tolist()}, corr={CORR.tolist()})"
KNOWN = {
    "by element": (f"{PRIOR}; {LINE}", CORR),
    "by product": (f"{PRIOR}; y ~ Normal(sum([1, x, z] * u[g], axis=1), 0.7)", CORR),
    "independent": (f"u[g] ~ Normal(m, {SD.tolist()}, size=3); {LINE}", np.eye(3)),
}


@pytest.mark.parametrize("count", [20, 90])
@pytest.mark.parametrize("case", KNOWN)
def test_a_known_covariance_is_exact(case, count):
    (spec, corr), rng = KNOWN[case], np.random.default_rng(count)
    g, (x, z, y) = rng.permutation(count) % GROUPS, rng.normal(size=(3, count))
    post = bayesc.compile(f"m ~ Normal(0, 3, size=3); {spec}").fit({"g": g, "x": x, "z": z, "y": y})

    prior = np.kron(np.eye(GROUPS), SD[:, None] * corr * SD) + np.kron(np.ones((GROUPS, GROUPS)), 9 * np.eye(3))
    design = (np.eye(GROUPS)[g, :, None] * np.stack([np.ones(count), x, z], 1)[:, None]).reshape(count, -1)
    spread = design @ prior @ design.T + 0.49 * np.eye(count)
    gain = prior @ design.T @ np.linalg.inv(spread)
    assert post.method == "exact"
    assert post.log_evidence == pytest.approx(stats.multivariate_normal(cov=spread).logpdf(y))
    assert post["u"].mean().ravel() == pytest.approx(gain @ y)
    assert post["u"].sd().ravel() == pytest.approx(np.sqrt(np.diag(prior - gain @ design @ prior)))
