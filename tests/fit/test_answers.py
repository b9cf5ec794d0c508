import numpy as np

import bayesc
from bayesc.report import text


def test_an_abridged_table_is_that_of_the_whole_answer():
    rng = np.random.default_rng(0)
    model = bayesc.Model("a[g] ~ StudentT(5, 0, 1)\ns ~ HalfNormal(1)\ny ~ Normal(a[g], s)")
    posterior = model.fit({"g": np.arange(160) % 40, "y": rng.normal(size=160)}, seed=1)
    abridged = posterior.summary()
    assert "30 more" in abridged and "greatest R-hat" in abridged
    assert abridged == text.render(posterior.to_dict())
