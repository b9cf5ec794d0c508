"""For every pair that `lookup` lists, its formulas give prior * likelihood = posterior * evidence, against SciPy."""

import re
import zlib
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import bayesc
from bayesc import families
from bayesc.derive import manual

PAGE = Path(__file__).parents[2] / "docs" / "pairs.md"


def draw(law, rng):
    x = law.rvs(random_state=rng)
    return x[0] if np.ndim(x) == 2 and len(x) == 1 else x


def inside(domain, name, rng):
    if domain.rank == 2:
        return stats.wishart.rvs(5, np.eye(2) / 5, random_state=rng)
    if domain.discrete or name == "r":
        return int(rng.integers(2, 9))
    return rng.uniform(-2, 2, (2,) * domain.rank)[()] if domain.lower < 0 else rng.uniform(2, 5, (2,) * domain.rank)[()]


@cache
def listed():
    return {pair["spec"]: pair for pair in bayesc.lookup().to_dict()["pairs"]}


def specs_on_the_page():
    return re.findall(r"^`(.* ~ .*)`$", PAGE.read_text(encoding="utf-8"), re.M)


def test_the_page_of_pairs_is_current():
    """To renew it: python -m bayesc.derive.manual > docs/pairs.md"""
    assert PAGE.read_text(encoding="utf-8") == manual.page()
    assert specs_on_the_page() == list(listed())


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("spec", specs_on_the_page())
def test_bayes_rule_holds_for_each_listed_pair(spec, seed, formula, log_density):
    pair, rng = listed()[spec], np.random.default_rng([seed, zlib.crc32(spec.encode())])
    family, model = families.named(pair["family"]), bayesc.compile(spec)
    domains = {"kappa0": families.POSITIVE, **family.keywords}
    for prior in reversed(pair["priors"].values()):
        if not prior.startswith("Flat"):
            domains |= {f"{key}0": domain for key, domain in families.named(prior.partition("(")[0]).arguments.items()}
    domains |= {"V": families.POSITIVE_DEFINITE, "C": families.MV_NORMAL.arguments["mu"]}
    known = {name: inside(domains[name], name, rng) for name in model.program.free if name != "X"}
    if "X" in model.program.free:
        known["X"] = rng.normal(size=(2 if family.support.rank else 6, 2))

    def from_prior():
        point = {}
        for name, prior in pair["priors"].items():
            point[name] = 1.5 if prior.startswith("Flat") else draw(formula(prior, **known, **point), rng)
        return point

    truth, one = from_prior(), family.name in ("Binomial", "Multinomial")
    by_row = "X" in known and not family.support.rank  # then one draw holds all the rows
    rows = np.array([draw(formula(pair["likelihood"], **known, **truth), rng) for _ in range(1 if one else 6)])
    rows = rows[0] if by_row else rows
    y = rows[0] if one else rows
    evidence = model.fit({name: np.asarray(x).tolist() for name, x in (known | {"y": y}).items()}).log_evidence
    symbols = {"n": len(rows), **known, "y": y}
    for definition in pair["where"]:
        name, _, text = definition.partition(" = ")
        symbols[name] = formula(text, **symbols)

    def law_of(entry, **point):
        if entry["family"] == "Mixture":
            weights = [formula(text, **symbols) for text in entry["params"]["weights"]]
            parts = [law_of(part) for part in entry["params"]["components"]]
            return SimpleNamespace(logpdf=lambda x: np.log(np.dot(weights, [part.pdf(x) for part in parts])))
        if entry["family"] == "Truncated":
            return formula("Truncated")(law_of(entry["params"]["base"]), formula(entry["params"]["lower"]))
        return formula(entry["family"])(
            **{key: formula(text, **symbols, **point) for key, text in entry["params"].items()}
        )

    evidences = []
    for _ in range(3):
        point, posterior = {}, 0
        for name, entry in pair["posterior"].items():
            law = law_of(entry, **point)
            point[name] = draw(law, rng)
            posterior += log_density(law, point[name])
            if name.endswith("^2"):
                root = point[name.removesuffix("^2")] = np.sqrt(point.pop(name))
                posterior += np.log(2 * root)
        prior = sum(log_density(formula(text, **known, **point), point[name]) for name, text in pair["priors"].items())
        likelihood = formula(pair["likelihood"], **known, **point)
        evidences.append(prior + sum(log_density(likelihood, row) for row in ([rows] if by_row else rows)) - posterior)
    assert evidences == pytest.approx([evidences[0] if "Flat" in spec else evidence] * 3, abs=1e-8)
    if pair["log_evidence"]:
        assert formula(pair["log_evidence"], **symbols) == pytest.approx(evidence, abs=1e-8)

    if pair["predictive"]:  # the evidence of a single row
        if family.name == "Categorical":  # a lone 1 does not show whether the categories count from 0
            model = bayesc.compile(f"{spec}; levels y = seq(0, 1)")
        first = model.fit({name: np.asarray(x).tolist() for name, x in (known | {"y": rows[:1]}).items()})
        assert log_density(law_of(pair["predictive"]), rows[0]) == pytest.approx(first.log_evidence, abs=1e-8)
