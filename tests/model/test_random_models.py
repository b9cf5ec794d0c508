"""Seeded well-formed models, through the whole pipeline: each gives an answer or a BayesError."""

import json
import random
import re

import pytest

import bayesc

# For each kind of number: priors on it, constants, and ways to compute one from others. `$kind` is a hole to fill.
PRIORS = {
    "real": [
        *("Normal($real, $positive)", "Normal(0, var=$positive)", "StudentT(4, $real, 2)", "Cauchy(0, 1)", "Flat()"),
        *("Laplace($real, 1)", "Logistic(0, $positive)", "Gumbel(0, 1)", "Uniform(-3, 3)", "VonMises(0, 2)"),
        "Mixture([0.5, 0.5], [Point(0), Normal(0, 2)])",
        "Mixture([0.3, 0.7], [Normal(-1, 1), Normal(2, $positive)])",
    ],
    "positive": [
        *("Gamma($positive, $positive)", "InverseGamma(3, $positive)", "Exponential($positive)", "HalfNormal(2)"),
        *("HalfCauchy(1)", "LogNormal($real, 1)", "Weibull(2, $positive)", "Pareto(3, 0.5)", "ChiSquared(3)"),
        *("Truncated(Normal($real, 1), lower=0)", "Uniform(0, 10)", "Flat(lower=0)", "Jeffreys()", "Lomax(3, 2)"),
    ],
    "unit": ["Beta($positive, $positive)", "Beta(mean=$unit, kappa=4)", "Uniform(0, 1)", "Jeffreys()",
             "Truncated(Beta(2, 2), lower=0.2)", "Mixture([0.5, 0.5], [Point(0.5), Beta(1, 1)])"],
    "count": ["Poisson($positive)", "DiscreteUniform(0, 20)", "Binomial(12, $unit)", "Bernoulli($unit)"],
}  # fmt: skip
CONSTANTS = {"real": ["0", "1.5", "-2"], "positive": ["1", "2", "0.5"], "unit": ["0.3", "0.5"], "count": ["6", "10"]}
FORMS = {
    "real": ["($real + $real)", "($real * $real)", "log($positive)", "(2 * $real - 1)", "logit($unit)", "$count"],
    "positive": ["exp($real)", "($positive * $positive)", "(1 / $positive)", "sqrt($positive)", "(1 + $count)"],
    "unit": ["logistic($real)", "(1 - $unit)", "($unit * $unit)", "Phi($real)", "exp(-$positive)"],
    "count": ["(5 + $count)"],
}
BY_ROW = {"real": ["($real + $real * x)", "where(f, $real, $real)"], "positive": ["($positive * t)"]}
OUTCOMES = {
    "y": [
        *("Normal($real, sigma=$positive)", "Normal($real, var=$positive)", "Normal($real, precision=$positive)"),
        *("StudentT(4, $real, $positive)", "Laplace($real, $positive)", "Cauchy($real, 1)"),
        *("Censored(Normal($real, sigma=$positive), left=f)", "Truncated(Normal($real, 1), lower=-2)"),
        "Mixture([0.4, 0.6], [Normal($real, 1), Normal($real, 2)])",
    ],
    "w": [
        *("Exponential($positive)", "Gamma($positive, $positive)", "Weibull($positive, $positive)"),
        *("LogNormal($real, sigma=$positive)", "Uniform(0, $positive)", "Pareto($positive, 0.1)"),
        *("Censored(Exponential($positive), right=f)", "Censored(Weibull(2, $positive), upper=w + t)"),
    ],
    "k": [
        *("Poisson($positive)", "Poisson(log_rate=$real)", "Binomial(10, $unit)", "Binomial(5 + $count, $unit)"),
        *("NegativeBinomial(r=$positive, p=$unit)", "NegativeBinomial(mu=$positive, phi=$positive)"),
        *("BetaBinomial(10, $positive, $positive)", "Mixture([0.2, 0.8], [Point(0), Poisson($positive)])"),
    ],
    "f": ["Bernoulli($unit)", "Bernoulli(logit=$real)"],
}
QUESTIONS = [
    *("d = $real", "d = $positive", "q = P($real > 0.5)", "q = E($positive)", "q = Q($real, 0.9)"),
    *("q = E($real | $positive > 1)", "q = P($unit > $unit)", "n ~ Normal($real, sigma=$positive)"),
    *("n ~ Poisson($positive); q = P(n > 2)", "n ~ Binomial(5, $unit); q = P(E($unit | n) > 0.5)"),
]
DATA = {
    "y": [0.3, -1.1, 2.4, 0.9, 1.6, 0.2],
    "w": [0.4, 2.2, 0.9, 1.3, 0.2, 0.7],
    "k": [0, 3, 1, 4, 2, 0],
    "f": [0, 1, 0, 0, 1, 0],
    "x": [-1.0, 0.5, 2.0, 0.0, 1.0, -0.5],
    "t": [1.0, 2.0, 0.5, 3.0, 1.5, 1.0],
    "g": ["a", "b", "c", "a", "b", "a"],
}


def random_model(seed, most_unknowns):
    rng = random.Random(seed)
    names = {kind: [] for kind in PRIORS}

    def fill(text, where, depth=1):
        def hole(found):
            kind = found[1]
            known = [name for name in names[kind] if where != "prior" or "[" not in name]
            forms = FORMS[kind] + BY_ROW.get(kind, []) * 2 * (where == "row")
            if depth and rng.random() < (0.15 if known else 0.6):
                return fill(rng.choice(forms), where, depth - 1)
            chosen = rng.choice(known or CONSTANTS[kind])
            return chosen.replace("[g]", '["a"]') if where == "question" else chosen

        return re.sub(r"\$(\w+)", hole, text)

    lines = []
    for number in range(rng.randint(1, most_unknowns)):
        kind = rng.choice(["real", "real", "positive", "positive", "positive", "unit", "unit", "count"])
        name = f"p{number}" + "[g]" * (kind != "count" and rng.random() < 0.2)
        lines.append(f"{name} ~ {fill(rng.choice(PRIORS[kind]), 'prior')}")
        names[kind].append(name)
    outcomes = rng.sample(list(OUTCOMES), rng.choice([1, 1, 2]))
    for name in outcomes:
        laws = (fill(rng.choice(OUTCOMES[name]), "row") for _ in range(20))
        law = next((law for law in laws if f"p{number}" in law), None) or fill(OUTCOMES[name][0], "row")
        law = law[:-1] + ", weight=t)" if rng.random() < 0.1 else law
        lines += [f"{name} ~ {law}{' if x > -0.7' * (rng.random() < 0.1)}", f"observe {name}"]
    return "\n".join([*lines, fill(rng.choice(QUESTIONS), "question")])


def answer(spec):
    """None for a refusal."""
    try:
        result = bayesc.compile(spec).fit(DATA, seed=1).to_dict()
    except bayesc.BayesError:
        return None
    json.dumps(result, allow_nan=False)
    for summary in result["variables"].values():
        low, median, high = (float(x) for x in (summary["eti"][0], summary["median"], summary["eti"][1]))
        assert low <= median <= high
    return result


@pytest.mark.parametrize("first", [0, 10, 20])
def test_most_random_models_are_answered(first):
    assert sum(answer(random_model(seed, 1)) is not None for seed in range(first, first + 10)) >= 5
