import numpy as np
import pytest

import bayesc

SLOPES = """
typical     ~ Normal([250, 0], [100, 50])
spread      ~ {prior}([50, 20])
R           ~ LKJ(2, size=2)
sigma       ~ HalfNormal(50)
line[group] ~ MvNormal(typical, sd=spread, corr=R)
y           ~ Normal(line[group, 0] + line[group, 1] * day, sigma)
late[group] = line[group, 0] + 9 * line[group, 1]
"""


@pytest.mark.parametrize("prior", ["HalfNormal", "HalfCauchy"])
def test_the_pivots_of_correlated_effects_are_no_poles(prior):
    rng, (group, day) = np.random.default_rng(0), np.divmod(np.arange(180), 10)
    y = rng.normal(250, 25, 18)[group] + rng.normal(10, 6, 18)[group] * day + rng.normal(0, 25, 180)
    model = bayesc.compile(SLOPES.format(prior=prior))
    for seed in range(4):
        post = model.fit({"group": group, "day": day, "y": y}, seed=seed)
        assert all(np.isfinite(post[name].sd()).all() for name in ("typical", "line", "late"))
        assert not post.problems
