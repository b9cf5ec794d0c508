import numpy as np
import pytest
from scipy import stats

import bayesc
from bayesc.expr import walk

STEPS = 40
Y = np.random.default_rng(0).normal(size=STEPS).cumsum()
SLOPE = "slope[first] ~ Normal(0.2, 1); slope[t] ~ Normal(slope[t - 1], 0.3); "


def simulated(step, start, noise):
    """The slope and the level, from standard Normal noise: one for each slope, and one more for the start."""
    slope, level = 0.2 + np.append(noise[0], 0.3 * noise[1:STEPS]).cumsum(), [start(noise[-1])]
    for t in range(1, STEPS):
        level.append(step(level, slope, t))
    return np.concatenate([slope, level])


ROWS = {
    "level[first] ~ Normal(1, 5); level[t] = level[t - 1] + slope[t]": (
        lambda level, slope, t: level[-1] + slope[t],
        lambda z: 1 + 5 * z,
    ),
    "level[first] = 2; level[t] = 0.1 + 0.9 * level[t - 1] - 3 * slope[t - 1]": (
        lambda level, slope, t: 0.1 + 0.9 * level[-1] - 3 * slope[t - 1],
        lambda z: 2,
    ),
    "level[first] ~ Normal(0, 1); level[t] = level[t - 1] + slope[t] + slope[t - 1]": (  # which stays dense
        lambda level, slope, t: level[-1] + slope[t] + slope[t - 1],
        lambda z: z,
    ),
}


@pytest.mark.parametrize("lines", ROWS)
def test_against_dense_algebra(lines):
    mean = simulated(*ROWS[lines], np.zeros(STEPS + 1))
    root = np.array([simulated(*ROWS[lines], z) - mean for z in np.eye(STEPS + 1)]).T
    across = root @ root[STEPS:].T
    outcome = across[STEPS:] + 0.25 * np.eye(STEPS)
    gain = np.linalg.solve(outcome, across.T).T
    posterior = bayesc.compile(f"{SLOPE}{lines}; y ~ Normal(level[t], 0.5)").fit({"t": np.arange(STEPS), "y": Y})
    assert posterior.log_evidence == pytest.approx(stats.multivariate_normal.logpdf(Y, mean[STEPS:], outcome))
    assert np.allclose([*posterior["slope"].mean(), *posterior["level"].mean()], mean + gain @ (Y - mean[STEPS:]))
    variances = (root @ root.T - gain @ across.T).diagonal()
    assert np.allclose(np.square([*posterior["slope"].sd(), *posterior["level"].sd()]), variances)


def test_scaled_innovations_give_the_walk_itself():
    common, data = (
        "tau ~ HalfNormal(1); level[first] ~ Normal(0, 5); y ~ Normal(level[t], 0.5)",
        {"t": np.arange(STEPS), "y": Y},
    )
    steps = ["z[t] ~ Normal(0, 1); level[t] = level[t - 1] + tau * z[t]", "level[t] ~ Normal(level[t - 1], tau)"]
    computed, latent = (bayesc.compile(f"{common}; {line}").fit(data) for line in steps)
    assert computed.log_evidence == pytest.approx(latent.log_evidence, abs=1e-4)
    for name in ("tau", "level"):
        assert np.allclose(computed[name].sd(), latent[name].sd(), rtol=1e-3)


def test_no_node_grows_with_the_square_of_the_steps():
    lines = "x[first] = 0; x[t] = x[t - 1] + level[t]; level[first] ~ Flat(); level[t] = level[t - 1] + slope[t]"
    y = np.random.default_rng(1).normal(size=20_000)
    posterior = bayesc.compile(f"{SLOPE}{lines}; y ~ Normal(x[t], 1)").fit({"t": np.arange(len(y)), "y": y})
    part = posterior.fit.solved[0][0]
    assert posterior.method == "exact" and len(part.recurrences) == 2
    assert max(node.size for node in walk([part.log_density, *part.definitions.values()])) < 5 * len(y)
    assert 0 < posterior["x[last]"].sd() < 1


def test_a_matrix_multiplies_each_step_s_vector():
    spec = "A = [[0.9, 0.3], [0, 0.8]]; B = [[0.9, 0], [0.3, 0.8]]; v[first] ~ Normal(0, 1, size=2); "
    spec += "v[t] ~ Normal({}, 0.3); y ~ Normal({}, 1)"
    for count in (3, 12):  # of which the first has as many later steps as the matrix has columns
        data = {"t": np.arange(count), "y": Y[:count]}
        forms = [("A @ v[t - 1]", "[1, 0.5] @ v[t]"), ("v[t - 1] @ B", "v[t] @ [1, 0.5]")]
        left, right = (bayesc.compile(spec.format(*form)).fit(data) for form in forms)
        assert left.log_evidence == pytest.approx(right.log_evidence) and np.allclose(
            left["v"].mean(), right["v"].mean()
        )


def test_explain_shows_a_computed_start():
    spec = "x[first] = 7; x[t] ~ Normal(x[t - 1], 2); y ~ Normal(x[t], 1)"
    text = str(bayesc.compile(spec).explain({"t": np.arange(STEPS), "y": Y}))
    assert "series\n  x[first] = 7\n  x[t] ~ Normal(x[t - 1], 2)\n" in text
