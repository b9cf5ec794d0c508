"""Answers in symbols, `explain` and `lookup`, as a user sees them."""

import json
import re
import shutil
import subprocess

import numpy as np
import pytest

import bayesc
from bayesc import syntax
from bayesc.cli import execute

COIN = "theta ~ Beta(2, 2); k ~ Binomial(20, theta)"
NIG = "v ~ InverseGamma(a, b); mu ~ Normal(m, var=v / k); y ~ Normal(mu, sqrt(v))"
REGRESSION = "v ~ InverseGamma(3, 2); a ~ Normal(0, var=v); b ~ Normal(1, var=4 * v); y ~ Normal(a + b * x, var=v)"
GROUPS = "m ~ Normal(0, 5); tau ~ HalfCauchy(5); t[g] ~ Normal(m, tau); y ~ Normal(t[g], se)"
ODD = r"`a_b & c%$ #{x}\~^` ~ Beta(1, 1); θ1 ~ Gamma(1, 1); `中é` ~ Bernoulli(`a_b & c%$ #{x}\~^`); y_2 ~ Poisson(θ1)"
Y, X = np.array([0.4, 1.3, 0.9, 2.1, 3.3]), np.array([-1.0, 0.5, 0.2, 1.5, 2.5])


@pytest.mark.parametrize(
    ("spec", "line"),
    [
        (COIN, "theta | k ~ Beta(k + 2, 22 - k)"),
        ("lam ~ Gamma(a, b); y ~ Poisson(lam)", "lam | y ~ Gamma(a + sum(y), rate=b + n)"),
        ("lam ~ Gamma(a, b); y ~ Poisson(lam * t)", "lam | y ~ Gamma(a + sum(y), rate=b + sum(t))"),
        ("lam ~ Gamma(a, n); y ~ Poisson(lam)", "rate=n + len(y))"),
        (
            "lam ~ Gamma(a, b); y ~ Poisson(lam); w ~ Exponential(lam)",
            "Gamma(a + sum(y) + len(w), rate=b + len(y) + sum(w))",
        ),
        ("lam ~ Jeffreys(); y ~ Poisson(lam)", "Gamma(sum(y) + 0.5, rate=n)"),
        ("r ~ Gamma(a, b); t ~ Censored(Exponential(r), right=c)", "Gamma(a + n - sum(c), rate=b + sum(t))"),
        ("p[arm] ~ Beta(1, 1); y ~ Bernoulli(p[arm])", "p[arm] | y ~ Beta(sum(y) + 1, n + 1 - sum(y))"),
        ("p ~ Dirichlet([1, 2, 3]); c ~ Multinomial(N, p)", "p | c ~ Dirichlet([1, 2, 3] + c)"),
        ("t ~ Pareto(a, m); y ~ Uniform(0, t)", "Pareto(a + n, minimum=max(m, max(y)))"),
        ("p ~ Truncated(Beta(2, 2), lower=0.6); k ~ Binomial(20, p)", "Truncated(Beta(k + 2, 22 - k), lower=0.6)"),
        ("s ~ Flat(lower=0); y ~ Normal(0, s)", "s^2 | y ~ InverseGamma(n / 2 - 0.5, scale=sum(y^2) / 2)"),
        ("v ~ Jeffreys(); mu ~ Flat(); y ~ Normal(mu, var=v)", "mu | y ~ StudentT(n - 1, mu=mean(y), sigma=sqrt("),
        (
            "v ~ InverseGamma(3, 2); mu ~ Normal(0, 1); y ~ Normal(mu, var=v)",
            "v | mu, y ~ InverseGamma(n / 2 + 3, scale=",
        ),
        ("v ~ InverseGamma(a, b); y ~ MvNormal(m, v * V)", "InverseGamma(a + n * len(m) / 2"),
        ("b ~ Flat(); y ~ Normal(b * (x - mean(x)), 1)", "sigma=1 / sqrt(sum((x - mean(x))^2))"),
        ("p ~ Uniform(0, 100); k ~ Binomial(n, p / 100)", "p / 100 | k ~ Beta(k + 1, n + 1 - k)"),
        ("mu ~ Flat(); y ~ Normal(mu, s)", "Normal(mean(y), sigma=s / sqrt(n))"),
        ("lam ~ Beta(2, 3); y ~ Poisson(lam)", "the term -lam"),
        ("`my p` ~ Beta(1, 1); `k (all)` ~ Binomial(9, `my p`)", "Beta(`k (all)` + 1, 10 - `k (all)`)"),
    ],
)
def test_with_no_data_the_answer_is_a_formula(spec, line):
    assert line in str(bayesc.compile(spec).fit().summary())


@pytest.mark.parametrize(
    ("spec", "data"),
    [
        (NIG, {"a": 3, "b": 2, "m": 1, "k": 0.5, "y": Y}),
        ("mu ~ Normal(m, s); y ~ Normal(2 * mu + 1, sigma)", {"m": 1, "s": 3, "sigma": 0.7, "y": Y}),
        ("t ~ Gamma(3, 2); mu ~ Normal(1, precision=t / 3); y ~ LogNormal(mu, precision=t)", {"y": Y}),
        ("h ~ VonMises(m, 2); y ~ VonMises(h, k)", {"m": 0.3, "k": 4, "y": Y}),
        (REGRESSION, {"x": X, "y": Y}),
    ],
)
def test_the_formulas_give_the_numbers_of_a_fit(spec, data, formula):
    model = bayesc.compile(spec)
    numbers, symbols = model.fit(data).to_dict()["variables"], {"n": len(Y), **data}
    for name, entry in model.fit().to_dict()["variables"].items():
        for definition in entry.get("where", ()):
            symbol, _, text = definition.partition(" = ")
            symbols[symbol] = np.array(formula(text, **symbols))
        assert all(syntax.parse_expression(text) for text in entry["params"].values())
        assert entry["family"] == numbers[name]["family"]
        assert {key: formula(text, **symbols) for key, text in entry["params"].items()} == pytest.approx(
            numbers[name]["params"]
        )


@pytest.mark.parametrize(
    "spec",
    [
        NIG,
        REGRESSION,
        GROUPS,
        "L ~ Wishart(nu, W); y ~ MvNormal(m, precision=L)",
        *(
            f"v ~ InverseGamma(a, c); b ~ MvNormal(m0, v * S0); y ~ {law}"
            for law in ("Normal(X @ b, var=v)", "MvNormal(X @ b, v * V)", "Bernoulli(logit=X @ b)")
        ),
    ],
)
def test_no_stand_in_length_shows(spec):
    model = bayesc.compile(spec)
    assert not re.search(r"\b(101|97|23|22|12|50\.5|11\.5)\b", f"{model.explain()} {model.fit().summary()}")


def test_the_coin_is_set_out_as_in_a_textbook():
    lines = [line.split() for line in str(bayesc.compile(COIN).explain({"k": 14})).splitlines()]
    for line in [
        "p(theta) ∝ theta * (1 - theta)",
        "p(k | theta) ∝ theta^k * (1 - theta)^(20 - k)",
        "kernel p(theta | k) ∝ theta^(k + 1) * (1 - theta)^(21 - k)",
        "posterior theta | k ~ Beta(k + 2, 22 - k)",
        "in numbers theta ~ Beta(16, 8)",
        "method: exact",
    ]:
        assert line.split() in lines


@pytest.mark.parametrize(
    ("spec", "data", "name", "prior", "share"),
    [
        (COIN, {"k": 14}, "theta", 4, 20 / 24),
        ("r ~ Gamma(2, 3); y ~ Poisson(r * t)", {"y": [1, 2], "t": [4, 5]}, "r", 3, 9 / 12),
        ("r ~ Gamma(2, 3); y ~ Exponential(r)", {"y": Y}, "r", 2, 5 / 7),
        ("mu ~ Normal(0, 2); y ~ Normal(mu, 4)", {"y": Y}, "mu", 4, 5 / 9),
        ("mu ~ Normal(0, 2); y ~ Normal(mu, 4); observe y = summary(n=12, mean=1)", None, "mu", 4, 12 / 16),
        ("v ~ InverseGamma(3, 2); y ~ Normal(0, var=v)", {"y": Y}, "v", 6, 5 / 11),
        (NIG, {"a": 3, "b": 2, "m": 1, "k": 0.5, "y": Y}, "mu", 0.5, 5 / 5.5),
        ("p ~ Dirichlet(2); y ~ Categorical(p)", {"y": list("abca")}, "p", 6, 4 / 10),
        ("p[g] ~ Beta(1, 2); y ~ Bernoulli(p[g])", {"y": [1, 0, 1], "g": list("aab")}, "p", 3, [2 / 5, 1 / 4]),
    ],
)
def test_the_prior_is_weighed_against_the_data(spec, data, name, prior, share):
    facts = bayesc.compile(spec).explain(data).to_dict()["variables"][name]
    assert facts["prior_sample_size"] == pytest.approx(prior)
    assert facts["data_weight"] == pytest.approx(share)


@pytest.mark.parametrize(
    ("spec", "phrases"),
    [
        ("lam ~ Beta(2, 3); y ~ Poisson(lam)", ["offending term -lam", "nearest conjugate lam ~ Gamma(4, rate=10)"]),
        ("s ~ InverseGamma(3, 4); y ~ Normal(0, sigma=s)", ["nearest conjugate s^2 ~ InverseGamma("]),
        ("a ~ Gamma(2, 1); y ~ Gamma(a, 2)", ["lgamma(a)", "no prior for a is conjugate"]),
        ("a ~ Normal(0, 1); y ~ Poisson(exp(a))", ["nearest conjugate exp(a) ~ Gamma("]),
        ("v ~ InverseGamma(3, 2); mu ~ Normal(0, 1); y ~ Normal(mu, var=v)", ["conjugate given mu, but not jointly"]),
        (GROUPS, ["integrated out: m, t by the Normal kernel", "left: tau", "method: grid"]),
        ("b ~ Normal(0, 1, size=5); y ~ Bernoulli(logit=X @ b)", ["method: mcmc"]),
    ],
)
def test_a_miss_names_its_term_and_what_would_serve(spec, phrases):
    text = " ".join(str(bayesc.compile(spec).explain()).split())
    assert [phrase for phrase in phrases if phrase not in text] == []


def test_the_weights_of_a_mixture_in_symbols_are_those_of_a_fit(formula):
    model = bayesc.compile("p ~ Mixture([0.2, 0.8], [Beta(2, 8), Beta(a, 3)]); k ~ Binomial(20, p)")
    symbols, numbers = (model.fit(data).to_dict()["variables"]["p"]["params"] for data in (None, {"k": 9, "a": 5}))
    assert [formula(text, k=9, a=5) for text in symbols["weights"]] == pytest.approx(numbers["weights"])


def test_a_value_in_the_data_can_decide_the_rule():
    model = bayesc.compile("r ~ Gamma(2, 1); y ~ Censored(Exponential(r), left=c)")
    assert "r ~ Gamma(4, rate=4)" in str(model.explain({"y": [1, 2], "c": [0, 0]}))
    assert model.explain({"y": [1, 2], "c": [0, 1]}).facts["method"] == "grid"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_and_names_stay_text(tmp_path):
    documents = [bayesc.compile(spec).explain() for spec in (ODD, NIG, REGRESSION, GROUPS)]
    whole = bayesc.lookup("MvNormal")
    whole.sections += [section for document in documents for section in document.sections]
    (tmp_path / "all.tex").write_text(whole.to_latex(), encoding="utf-8")
    command = ["pdflatex", "-draftmode", "-halt-on-error", "-interaction=nonstopmode", "all.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert r"\text{a\_b \& c\%\$ \#\{x\}\textbackslash{}" in whole.to_latex()


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("poisson", "Poisson"),
        ("Gaussian", "Normal"),
        ("inverse-gamma", "InverseGamma"),
        ("negative binomial", "NegativeBinomial"),
    ],
)
def test_lookup_takes_names_as_people_type_them(typed, name):
    assert bayesc.lookup(typed).facts["likelihood"] == name


def test_lookup_gives_all_that_is_known_of_a_pair():
    text = " ".join(str(bayesc.lookup("Poisson")).split())
    for phrase in [
        "Gamma(shape0 + sum(y), rate=rate0 + n)",
        "NegativeBinomial(r=shape0",
        "log evidence",
        "rate0 acts as n",
    ]:
        assert phrase in text
    assert "p(rate) ∝ 1 / sqrt(rate)" in text


@pytest.mark.parametrize(
    ("likelihood", "prior", "verdict", "why"),
    [
        ("Poisson", "gamma", True, "Gamma kernel"),
        ("uniform", "pareto", True, "max(y)"),
        ("exponential", "chi-squared", True, "nu0 / 2 + n"),
        ("Normal", "normal-inverse-gamma", True, "kappa0 + n"),
        ("mvnormal", "NormalWishart", True, "Wishart(nu0 + n"),
        ("Normal", "flat", True, "mean(y)"),
        ("Poisson", "Normal-Gamma", False, "none of them"),
        ("Poisson", "Beta", False, "offending term"),
        ("Poisson", "Normal", False, "non-negative"),
        ("Normal", "Wishart", False, "no argument"),
    ],
)
def test_lookup_with_a_prior_says_yes_or_no_and_why(likelihood, prior, verdict, why):
    found = bayesc.lookup(likelihood, prior)
    assert found.facts["conjugate"] is verdict
    assert why in str(found)


def test_the_commands(capsys):
    assert execute(["explain", "-e", COIN, "--set", "k=14", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["variables"]["theta"]["posterior"]["params"]["alpha"] == "k + 2"
    assert execute(["lookup", "binomial", "--latex"]) == 0
    assert capsys.readouterr().out.startswith(r"\documentclass")
    assert execute(["emit", "-e", COIN, "--to", "sql"]) == 0
    assert "SELECT" in capsys.readouterr().out
    assert execute(["lookup", "poison"]) == 2
    assert "did you mean Poisson?" in capsys.readouterr().err


def test_labels_that_are_summed_out_leave_their_probabilities_to_the_grid():
    model = bayesc.compile(
        "psi ~ Beta(1, 1); p ~ Beta(1, 1); z[site] ~ Bernoulli(psi); seen ~ Binomial(3, z[site] * p)"
    )
    for found in (model.explain(), model.explain({"site": list("abcdef"), "seen": [0, 1, 0, 2, 0, 3]})):
        assert "z: summed out" in str(found) and "left: psi, p;" in str(found)
        assert {facts["method"] for facts in found.to_dict()["variables"].values()} == {"grid"}


def test_an_element_of_each_groups_vector_keeps_its_place():
    model = bayesc.compile("b[g] ~ Normal(0, 1, size=2); y ~ Logistic(b[g][0] + b[g][1] * x, 1)")
    assert "b[g, 0] + b[g, 1] * x" in str(model.explain({"g": [1, 1, 2], "x": [0, 1, 2], "y": [1, 2, 3]}))
