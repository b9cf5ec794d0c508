"""A length that only data would give is a symbol, and a number in a spec is that number."""

import json
import subprocess
import sys

import pytest

import bayesc

SPECS = [
    "v[g] ~ InverseGamma(3, 2); mu[g] ~ Normal(1, var=v[g] / 3); y ~ Normal(mu[g], var=v[g])",
    "v ~ InverseGamma(3, 2); mu[g, h] ~ Normal(1, var=v / 3); y ~ Normal(mu[g, h], var=v)",
    "t ~ Gamma(1, 1); mu[g] ~ Normal(0, precision=t); y ~ Normal(mu[g] - mean(mu), 1)",
    "b ~ Normal(0, 1); y ~ Normal(b * (x - mean(x)) / sd(x), len(x))",
    "p ~ Jeffreys(); z ~ Categorical(p)",
    "p[g] ~ Dirichlet(a); z ~ Multinomial(m, p[g])",
    "v ~ InverseGamma(a, b); w ~ Normal(0, var=v, size=K); y ~ Normal(X @ w, var=v)",
    "v ~ InverseGamma(a, b); w ~ MvNormal(m, v * V); y ~ MvNormal(X @ w, v * C)",
    "v ~ InverseGamma(a, b); mu[g] ~ MvNormal(m, v * P); y ~ MvNormal(mu[g], v * V)",
    "v ~ InverseGamma(3, 2); a[g] ~ Normal(0, var=v); b ~ Normal(0, var=v); y ~ Normal(a[g] + b * x, var=v)",
    "S ~ InverseWishart(nu, P); mu ~ MvNormal(m, S / k); y ~ MvNormal(mu, S)",
    "S ~ Jeffreys(); mu ~ Flat(); y ~ MvNormal(mu, S)",
]
DERIVE = """
texts = [str(bayesc.lookup(name)) for name in ("MvNormal", "Multinomial")]
for model in map(bayesc.compile, specs):
    texts += [str(model.fit()), str(model.explain())]
    try:
        texts.append(model.emit())
    except bayesc.MethodError as refusal:
        texts.append(str(refusal))
"""
OTHER_TRIAL_SIZES = f"""
import json, sys
from bayesc.expr import Dimension

sizes, new = {{"n": 131, "width": 29}}, Dimension.__new__
Dimension.__new__ = lambda cls, size, formula: new(cls, sizes.get(formula, size), formula)
import bayesc.model.symbols

bayesc.model.symbols._TRIAL_LEVELS = 89
assert int(bayesc.model.graph.ROWS) == 131
specs = sys.argv[1:]
{DERIVE}
print(json.dumps(texts))
"""


def test_no_derivation_depends_on_the_trial_sizes():
    other = subprocess.run([sys.executable, "-c", OTHER_TRIAL_SIZES, *SPECS], capture_output=True, check=True)
    scope = {"bayesc": bayesc, "specs": SPECS}
    exec(DERIVE, scope)
    assert "\n".join(json.loads(other.stdout)).splitlines() == "\n".join(scope["texts"]).splitlines()


@pytest.mark.parametrize("count", [23, 24, 97, 100, 101, 120])
def test_a_list_has_its_own_length(count):
    scope = {}
    exec(bayesc.compile(f"p ~ Dirichlet({[1] * count}); y ~ Categorical(p)").emit(), scope)
    alpha = scope["posterior"]({"y": [0, 1, 1, 5]})["p"]["params"]["alpha"]
    assert alpha.tolist() == [2, 3, 1, 1, 1, 2] + [1] * (count - 6)


@pytest.mark.parametrize("factor", [23, 24, 120])
def test_a_constant_is_that_number(factor):
    spec = f"lam ~ Gamma(2, 1); y ~ Poisson({factor} * lam); p ~ Dirichlet(a); z ~ Multinomial(m, p)"
    assert f"rate={factor} * n + 1)" in str(bayesc.compile(spec).fit())
