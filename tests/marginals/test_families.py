"""The mode and the HDI of every built-in family, over random arguments, by what defines them."""

import numpy as np
import pytest

from bayesc import families, marginals

COUNT = 30
SCALARS = [name for name in families.built_in() if not families.named(name).support.rank]


def random_marginals(family):
    rng, arguments = np.random.default_rng(0), []
    for name, domain in family.arguments.items():
        if name == "cuts":
            arguments.append(np.sort(rng.normal(3, 3, (9 * COUNT, 4))))
        elif name == "xi":  # far beyond these, a double cannot tell a quantile from the end of the support
            arguments.append(rng.uniform(-0.9, 2, 9 * COUNT))
        elif domain.rank:
            arguments.append(rng.dirichlet(np.ones(5), 9 * COUNT))
        elif domain.discrete:
            arguments.append(rng.integers(1, 60, 9 * COUNT))
        elif domain.upper == 1:
            arguments.append(rng.uniform(0.02, 0.98, 9 * COUNT))
        else:
            arguments.append(np.exp(rng.uniform(-1.2, 4, 9 * COUNT)))
    valid = np.ones(9 * COUNT, dtype=bool)
    for condition in family.conditions:
        valid &= condition.slack(np, *arguments) > 0
    return marginals.of_family(family, [each[valid][:COUNT] for each in arguments])


@pytest.mark.parametrize("name", SCALARS)
def test_the_hdi_holds_the_level_and_the_highest_densities(name):
    marginal = random_marginals(families.named(name))
    probes = marginal.quantile(np.linspace(0.01, 0.99, 25)[:, None])
    heights, peaks = marginal.log_density(probes), marginal.log_density(marginal.mode())
    for i, hdi in enumerate(marginal.hdi(0.9)):
        one, (lower, upper) = marginal[i], np.transpose(hdi)
        mass = (one.cdf(upper) - one.cdf(lower) + one.atom(lower)).sum()
        if marginal.discrete:
            assert 0.9 - 1e-4 <= mass <= 0.9 + 1e-4 + one.atom([lower, upper]).min()
        else:
            assert mass == pytest.approx(0.9, abs=1e-7)
        inside = ((probes[:, i, None] >= lower) & (probes[:, i, None] <= upper)).any(axis=1)
        assert heights[inside, i].min() >= heights[~inside, i].max(initial=-np.inf) - 1e-7
        assert peaks[i] >= heights[:, i].max() - 1e-9 or one.mode() in one.support()
