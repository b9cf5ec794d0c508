"""Every rule through the one interface."""

import sys

import numpy as np
import pytest
from scipy import special, stats

import bayesc
from bayesc.expr import evaluate, ops
from bayesc.model import elaborate
from bayesc.plan import densities, gaussian, plan, rules
from bayesc.plan.problem import Problem
from bayesc.plan.rules.interface import Match, modules_with, rules_with

Y = np.array([0.5, 2.0, 1.25])

# For each rule: a spec that it integrates out, the log evidence of Y, and a spec that it must leave.
RULES = {
    "chain": (
        "t = [1, 2, 3]; a[first] ~ Bernoulli(0.5); a[t] ~ Bernoulli(a[t - 1]); y ~ Normal(a[t], 1)",
        special.logsumexp(stats.norm.logpdf(Y, [[0], [1]]).sum(1), b=0.5),
        "t = seq(1, 12); a[first] ~ Bernoulli(0.5); a[t] ~ Bernoulli(a[t - 1]); y ~ Normal(sum(a), 1)",
    ),
    "gaussian": (
        "a ~ Normal(0, 1); b ~ Normal(a, 1); y ~ Normal(b, 1)",
        stats.multivariate_normal.logpdf(Y, cov=np.eye(3) + 2),
        "a ~ Normal(0, 1); y ~ Logistic(a, 1)",
    ),
    "kernel": (
        "a ~ Gamma(2, 1); y ~ Exponential(a)",
        special.gammaln(5) - 5 * np.log(1 + Y.sum()),
        "a ~ Gamma(2, 1); y ~ Exponential(a + 1)",
    ),
    "labels": (
        "a ~ Bernoulli(0.5, size=4); y ~ Normal(a[[0, 1, 2]], 1)",
        special.logsumexp(stats.norm.logpdf(Y, [[0], [1]]), axis=0, b=0.5).sum(),
        "a ~ Bernoulli(0.5, size=40); y ~ Normal(sum(a), 1)",
    ),
    "process": (
        "x = [0, 1, 1]; a[x] ~ GaussianProcess(0, Matern12(1, 1)); y ~ Normal(a[x], 1)",
        stats.multivariate_normal.logpdf(Y, cov=np.eye(3) + np.exp(-np.array([[0, 1, 1], [1, 0, 0], [1, 0, 0]]))),
        "x = [0, 1, 1]; a[x] ~ GaussianProcess(0, Matern12(1, 1)); y ~ Logistic(a[x], 1)",
    ),
}


def graph_of(spec):
    model = bayesc.compile(f"{spec}; observe y = {Y.tolist()}")
    return elaborate(model.program, {})


def problem_of(spec):
    graph, problem = graph_of(spec), Problem()
    densities.add_priors(problem, [(one.node, one.law, None) for one in graph.having("parameter")])
    densities.add_observation(problem, *graph.observations)
    return problem


@pytest.mark.parametrize("rule", rules_with("match"), ids=lambda rule: rule.__name__)
def test_a_rule_gives_the_log_mass_or_misses(rule):
    fits, log_evidence, misses = RULES[rule.__name__.rpartition(".")[2]]
    problem = problem_of(fits)
    proposed, factors = getattr(rule, "candidates", None) or rule.for_grid, list(problem.factors)
    match = rule.match(problem, *proposed(problem))
    assert isinstance(match, Match) and list(problem.factors) == factors
    nodes = [*match.log_masses, *(factor.node for factor in match.rest)]
    assert evaluate(ops.add(*map(ops.total, nodes)), {}) == pytest.approx(log_evidence)
    assert rule.match(problem_of(misses), ["a"]) is None


# For each rule that rewrites an unknown: a prior, and the mean and the covariance that it must keep.
REWRITES = {
    "spikes": ("a ~ Mixture([0.5, 0.5], [Point(0), Normal(2, 1)], size=2); y ~ Logistic(a[0], 1)", 1, 1.5 * np.eye(2)),
    "whitening": (RULES["process"][2], 0, np.exp(np.eye(2) - 1)),
}


@pytest.mark.parametrize("rule", rules_with("rewritten"), ids=lambda rule: rule.__name__)
def test_a_rewritten_unknown_keeps_its_law(rule):
    spec, mean, covariance = REWRITES[rule.__name__.rpartition(".")[2]]
    new, rng = rule.rewritten(problem_of(spec).free["a"]), np.random.default_rng(0)
    draws = evaluate(new.value, {x.attr: law.draw({}, x.shape, 20_000, rng) for x, law in new.priors.items()})
    assert draws.mean(1) == pytest.approx(mean, abs=0.04)
    assert np.cov(draws) == pytest.approx(covariance, abs=0.06)
    assert rule.rewritten(problem_of(RULES["kernel"][0]).free["a"]) is None


@pytest.fixture
def add_module(tmp_path, monkeypatch):
    def add(package, source):
        (tmp_path / "trial.py").write_text(source)
        monkeypatch.setattr(package, "__path__", [*package.__path__, str(tmp_path)])
        modules_with.cache_clear()

    yield add
    modules_with.cache_clear()
    for package in (rules, gaussian):
        sys.modules.pop(f"{package.__name__}.trial", None)


COIN_RULE = """
from bayesc import families
from bayesc.expr import ops, substitute
from bayesc.plan.part import Conditional, Derivation
from bayesc.plan.rules.interface import Match

def candidates(problem):
    return [[name] for name, free in problem.free.items() if free.prior.name == "Bernoulli"]

for_sampler = candidates

def match(problem, names):
    z = problem.free[names[0]].node
    density = ops.add(*(ops.total(factor.node) for factor in problem.holding(names)))
    no, yes = (substitute(density, {z: ops.number(value)}) for value in (0, 1))
    law = families.BERNOULLI(ops.logistic(yes - no))
    return Match("coin", [ops.logaddexp(no, yes)], [Conditional(z, law)], {}, [], Derivation((("both sides", None),)))
"""


def test_a_rule_is_one_file(add_module):
    add_module(rules, COIN_RULE)
    model = bayesc.compile("z ~ Bernoulli(0.5); y ~ Logistic(z, 1)")
    post, odds = model.fit({"y": Y}), np.exp((stats.logistic.logpdf(Y, 1) - stats.logistic.logpdf(Y)).sum())
    assert (post.method, post["z"].mean()) == ("exact", pytest.approx(odds / (1 + odds)))
    assert "both sides" in str(model.explain({"y": Y}))


def test_the_gaussian_back_end_with_the_least_work_is_chosen(add_module):
    add_module(gaussian, "work = lambda *_: 0\ndef integrate_block(*_): raise LookupError('chosen')")
    model, rng = bayesc.compile("b ~ Normal(0, 1, size=size); y ~ Normal(X @ b, 1)"), np.random.default_rng(0)
    assert model.fit({"size": 2, "X": rng.normal(size=(3, 2)), "y": Y}).method == "exact"
    with pytest.raises(LookupError, match="chosen"):
        model.fit({"size": 150, "X": rng.normal(size=(200, 150)), "y": rng.normal(size=200)})


def test_the_sampler_gets_a_variant_only_where_it_differs():
    (block,) = plan(graph_of("s ~ HalfNormal(1); a ~ Normal(0, s, size=3); y ~ Normal(a, 1)"))
    (layer,) = plan(graph_of("s ~ LogNormal(0, 1); a ~ Gamma(s, 1, size=3); y ~ Exponential(a)"))
    assert (block.dimension, block.for_sampler.dimension, layer.dimension, layer.for_sampler) == (1, 4, 1, None)
