"""Seeded nonsense: whatever the text and the data, the answer is a graph or a BayesError."""

import random
import re

import numpy as np
import pytest

from bayesc import data, model, syntax
from bayesc.errors import BayesError
from bayesc.expr import ops

nan = float("nan")
DATA = {
    "x": [0.5, -1.0, 2.0, 0.0, 1.5],
    "t": [1.0, 2.0, nan, 0.5, 3.0],
    "k": [0, 2, 1, 1, 0],
    "f": [0, 1, 1, 0, 1],
    "y": [1.0, nan, 3.0, 2.0, 1.0],
    "g": ["a", "b", "a", "c", "b"],
    "h": ["u", "v", None, "u", "u"],
    "u": [1.0, 2.0, 1.0, 4.0, 2.0],
    "X": [[1, 0], [1, 2], [1, nan], [0, 1], [2, 2]],
    "c": 2,
}
PRIORS = (
    "m ~ Normal(0, 1); s ~ Gamma(2, 1); a[g] ~ Normal(m * u, s); b ~ Normal(0, 1, size=2); z ~ Bernoulli(0.5)\n"
    "w ~ Dirichlet([1, 1, 1]); S ~ Wishart(3, [[1, 0], [0, 1]]); v[g, f] ~ Beta(1, 1); B[g] ~ Normal(0, 1, size=2)\n"
)
ATOMS = [
    *DATA,
    *"msabzwSvB",
    "a[g]",
    "v[g, f]",
    "B[g]",
    "0",
    "1",
    "2",
    "0.5",
    "-1",
    "1e308",
    '"a"',
    "[1, 2]",
    "[0.5, 0.5]",
]
FORMS = [
    *(f"(_ {sign} _)" for sign in ("+", "-", "*", "/", "^", "@", "<", "==", "!=", "and", "or")),
    *(f"{name}(_)" for name in ("exp", "log", "sqrt", "gamma", "log10", "softmax", "sum", "mean", "sd", "max", "len")),
    *("_[_]", "_[_]", "_[_, _]", "_[_ > _]", "[_, _]", "[_]", "(not _)", "(-_)", "where(_, _, _)", "min(_, _)"),
]
LAWS = [
    *("Normal(_, 1)", "Normal(_, _)", "Poisson(_)", "Binomial(_, _)", "Uniform(_, _)", "Bernoulli(logit=_)"),
    *("Categorical(_)", "Categorical(w)", "Dirichlet(_)", "Multinomial(_, _)", "MvNormal(_, _)", "MvNormal(_, S)"),
    *("Normal(m, 1, size=_)", "Normal(m, 1, weight=_)", "Flat(lower=_)", "Point(_)", "Wishart(_, _)", "Jeffreys()"),
    *("Truncated(Normal(_, 1), lower=_)", "Censored(Exponential(s), right=_)", "Censored(Normal(m, s), upper=_)"),
    *("Mixture(_, [Normal(_, 1), Point(_)])", "Mixture([0.5, 0.5], [Poisson(_), Poisson(s)])"),
]
STATEMENTS = [
    *(
        "d = _",
        "d[g] = _",
        "d[g, f] = _",
        "d[h] = _",
        "d = P(_ > _)",
        "d = E(_ | _)",
        "d = Q(_, _)",
        "d = P(E(_ | z) > _)",
    ),
    *("p ~ $", "p[g] ~ $", "p[k] ~ $", "p ~ $; o ~ Normal(p, 1); observe o = x"),
    *("o ~ $; observe o = _", "o ~ $; observe o = y", "o ~ $; observe o = k", "o ~ $ if _ > _; observe o = _"),
    *("o ~ $ if _; o ~ $ if not f; observe o = _", "o ~ $; observe o = summary(n=_, mean=_, sd=1)"),
    *("p ~ Dirichlet(1); o ~ Categorical(p); observe o = _; n ~ Categorical(p); d = P(n == _)",),
]


def expression(rng, depth):
    if depth == 0 or rng.random() < 0.45:
        return rng.choice(ATOMS)
    return re.sub("_", lambda _: expression(rng, depth - 1), rng.choice(FORMS))


def random_spec(rng):
    statement = re.sub(r"\$", lambda _: rng.choice(LAWS), rng.choice(STATEMENTS))
    return PRIORS + "r ~ Normal(a[g], 1); observe r = x\n" + re.sub("_", lambda _: expression(rng, 2), statement)


def garbled(rng, text):
    tokens = re.findall(r"\w+|\s+|.", text)
    for _ in range(rng.randint(1, 3)):
        other = rng.choice([*tokens, *"()[],|~=\n;#`\"'\\.−²\0\ud800", "if", "observe", ""])
        at = rng.randrange(len(tokens))
        tokens[at : at + rng.randint(0, 1)] = [other]
    return "".join(tokens)


def survive(rng, text):
    """Whether it gave a graph, whose nodes must then have the shapes that their axes say."""
    try:
        program = model.check(syntax.parse(text))
        dataset = data.bind(program.wants, [DATA])
        changes = rng.choice([{}, {}, {"mode": "prior"}, {"mode": "start"}, {"predict": None}, {"sample": True}])
        if "predict" in changes:
            new = {name: values[:2] for name, values in DATA.items() if name != "c" and rng.random() < 0.9}
            changes = {"predict": data.bind(program.wants, [new | {"g": ["new", "a"]}])}
        if "sample" in changes:
            program, dataset = model.check(syntax.parse(re.sub(r"observe \w+ = [^;\n]*", "", text))), {}
        graph = model.elaborate(program, dataset, **changes)
    except BayesError as error:
        assert error.cause in str(error)
        return False
    for quantity in graph.quantities.values():
        assert quantity.node.shape == tuple(axis.length for axis in quantity.axes)
        assert len(quantity.keys()) == int(quantity.node.size)  # with no data, a length has a trial size
        if quantity.law:
            assert ops.joint_shape(quantity.law.shape, quantity.node.shape) == quantity.node.shape
    for found in graph.observations:
        assert graph.symbolic or np.isfinite(found.value.value).all()
        assert found.law.log_density(found.value).size * found.value.size > 0
    return True


@pytest.mark.parametrize("seed", range(4))
def test_random_statements(seed):
    rng = random.Random(seed)
    assert sum(survive(rng, random_spec(rng)) for _ in range(150)) > 10


@pytest.mark.parametrize("seed", range(2))
def test_garbled_text(seed):
    rng = random.Random(seed)
    assert sum(not survive(rng, garbled(rng, random_spec(rng))) for _ in range(200)) > 100
