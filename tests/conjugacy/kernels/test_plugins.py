"""Rules are proved, families are checked, and an installed plugin is found."""

import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hatchling.builders.wheel import WheelBuilder
from scipy import integrate, stats

import bayesc
from bayesc import Kernel, families
from bayesc.conjugacy.kernels import proof, registry
from bayesc.conjugacy.kernels import table as kernels
from bayesc.families import COUNT, OPEN_UNIT, POSITIVE, REAL, Family

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "examples" / "nakagami"
Y = np.array([0.4, -1.3, 0.9, 2.1])


@pytest.mark.parametrize("kernel", kernels.BUILT_IN, ids=lambda kernel: kernel.name)
def test_each_built_in_rule_is_proved(kernel):
    assert proof.prove(kernel) is None


def test_each_built_in_family_passes_the_check():
    assert [proof.prove(families.named(name)) for name in families.built_in()] == [None] * len(families.built_in())


def gamma_basis(m, x):
    return m.log(x), -x


UNNORMALISED = Family(
    "Twice", lambda m, x, rate: m.log(2 * rate) - rate * x, support=POSITIVE, arguments={"rate": POSITIVE}
)
FALSE = [
    (Kernel("Off", gamma_basis, POSITIVE, lambda k, t: families.GAMMA(k, t)), r"log\(x\) has the coefficient"),
    (Kernel("Swap", gamma_basis, POSITIVE, lambda k, t: families.GAMMA(k + 1, 1 / t)), "-x has the coefficient"),
    (Kernel("Other", gamma_basis, POSITIVE, lambda k, t: families.INVERSE_GAMMA(-k - 1, t)), "term -c2 / x"),
    (Kernel("Cut", gamma_basis, OPEN_UNIT, lambda k, t: families.GAMMA(k + 1, t)), "Bayes' rule fails"),
    (Kernel("Wide", lambda m, x: (-x,), REAL, lambda t: families.EXPONENTIAL(t)), "support"),
    (Kernel("Mass", lambda m, x: (-x,), POSITIVE, lambda t: UNNORMALISED(t)), "Bayes' rule fails"),
    (Kernel("Twin", lambda m, x: (x, -x), POSITIVE, lambda a, b: families.EXPONENTIAL(b - a)), "alike"),
    (Kernel("Counts", lambda m, x: (x,), COUNT, lambda k: families.POISSON(k)), "discrete"),
    (Kernel("Raises", lambda m, x: (m.nonsense(x),), POSITIVE, families.EXPONENTIAL), "AttributeError"),
    (Kernel("Gamma", gamma_basis, POSITIVE, lambda k, t: families.GAMMA(k + 1, t)), "already taken"),
    (UNNORMALISED, "total of 2"),
    (
        Family("Short", lambda m, x, r: x * m.log(r) - m.lgamma(x + 1), support=COUNT, arguments={"r": POSITIVE}),
        "not 1",
    ),
    (Family("Normal", families.NORMAL.log_density, support=REAL, arguments=families.NORMAL.arguments), "already taken"),
    ("Gamma", "cannot register"),
]


@pytest.mark.parametrize(("item", "message"), FALSE, ids=[getattr(item, "name", "text") for item, _ in FALSE])
def test_what_is_false_is_refused_with_the_reason(item, message):
    before = dict(registry.added), families.names()
    with pytest.raises(bayesc.PluginError, match=message):
        bayesc.register(item)
    assert (registry.added, families.names()) == before


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs a script beside the example's installed wheel, and a plugin that cannot be imported."""
    site = tmp_path_factory.mktemp("site")
    (wheel,) = WheelBuilder(str(EXAMPLE)).build(directory=str(tmp_path_factory.mktemp("dist")), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(site)
    broken = site / "broken-1.dist-info"
    broken.mkdir()
    (broken / "METADATA").write_text("Metadata-Version: 2.1\nName: broken\nVersion: 1\n")
    (broken / "entry_points.txt").write_text("[bayesc.plugins]\na_broken_one = no_such_module:PLUGIN\n")

    def run(script):
        lines = ["import json, sys, bayesc", f"data = {{'y': {Y.tolist()}}}", script, "print(json.dumps(found))"]
        command, environment = [sys.executable, "-c", "\n".join(lines)], os.environ | {"PYTHONPATH": str(site)}
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout), done.stderr

    return run


def test_an_installed_plugin_serves_every_step_and_a_broken_one_is_named(python):
    found, errors = python("""
fit = lambda spec, **options: bayesc.compile(spec).fit(data, **options).to_dict()
model = "x ~ Nakagami(2, 3); y ~ Normal(0, 1 / x)"
found = [fit(model), fit(model, method="grid"), fit("x ~ Rayleigh(1); y ~ Normal(0, 1 / x)")]
data = {"y": [0.5, 1.5]}
found += [fit("w ~ Jeffreys(); y ~ Nakagami(2, w)"), bayesc.lookup("nakagami").to_dict()]
""")
    exact, grid, rayleigh, jeffreys, table = found
    prior = stats.nakagami(2, scale=3**0.5)
    evidence = integrate.quad(lambda x: prior.pdf(x) * stats.norm.pdf(Y, 0, 1 / x).prod(), 0, np.inf, epsabs=0)[0]
    assert (exact["method"], exact["variables"]["x"]["family"]) == ("exact", "Nakagami")
    assert exact["variables"]["x"]["params"] == pytest.approx({"shape": 4, "spread": 4 / (2 / 3 + Y @ Y / 2)})
    assert exact["log_evidence"] == pytest.approx(np.log(evidence))
    assert grid["variables"]["x"]["mean"] == pytest.approx(exact["variables"]["x"]["mean"], rel=1e-4)
    assert rayleigh["variables"]["x"]["family"] == "Nakagami"
    assert jeffreys["variables"]["w"]["params"] == pytest.approx({"shape": 4, "scale": 5})
    assert [pair["posterior"]["spread"]["family"] for pair in table["pairs"]] == ["InverseGamma"]
    assert errors.count("a_broken_one") == 1
    assert "no_such_module" in errors


def test_a_plugin_costs_an_ordinary_run_nothing_and_is_proved_once(python):
    script = """
bayesc.compile({!r}).fit(data).log_evidence
found = [name for name in ("bayesc_nakagami", "sympy", "scipy.integrate") if name in sys.modules]
"""
    assert python(script.format("v ~ InverseGamma(2, 3); y ~ Normal(0, var=v)")) == ([], "")
    for _ in range(2):
        found, _ = python(script.format("x ~ Nakagami(2, 3); y ~ Normal(0, 1 / x)"))
    assert found == ["bayesc_nakagami"]


def test_the_manual_shows_the_example_in_under_forty_lines():
    blocks = re.findall(r"^```(?:python|toml)\n(.*?)^```", (ROOT / "docs" / "plugins.md").read_text(), re.S | re.M)
    shown = [blocks[0], blocks[-1]]
    assert shown == [(EXAMPLE / name).read_text() for name in ("bayesc_nakagami.py", "pyproject.toml")]
    assert "".join(shown).count("\n") < 40
