"""Emitted Python and SQL give what `fit` gives."""

import math
import sqlite3

import numpy as np
import pytest

import bayesc

RNG = np.random.default_rng(3)
ROWS = 40
TABLE = {
    "y": RNG.normal(3, 2, ROWS),
    "far": RNG.normal(1e9, 1, ROWS),
    "x": RNG.normal(0, 1, ROWS),
    "t": RNG.gamma(2, 1, ROWS),
    "k": RNG.integers(0, 6, ROWS),
    "m": RNG.integers(6, 12, ROWS),
    "flag": RNG.integers(0, 2, ROWS),
    "c": RNG.integers(0, 3, ROWS),
    "g": RNG.choice(["A", "B", "it's"], ROWS),
    "h": RNG.choice(["u", "v"], ROWS),
    'odd "name"; --': RNG.integers(0, 6, ROWS),
    "lambda": RNG.gamma(2, 1, ROWS),
}
ARRAYS = {
    "X": RNG.normal(size=(ROWS, 3)),
    "Y": RNG.normal(size=(ROWS, 2)),
    "counts": RNG.multinomial(9, [1 / 3] * 3, 5),
}
CONSTANTS = {"a0": 2.5, "b0": 1.5}

BOTH = [
    "p ~ Beta(2, 2); k ~ Binomial(m, p)",
    "p ~ Beta(a0, b0); k ~ Binomial(20, p)",
    "p ~ Jeffreys(); flag ~ Bernoulli(p)",
    "p[g] ~ Beta(1, 1); k ~ Binomial(m, p[g])",
    "p[g, h] ~ Beta(1, 1); flag ~ Bernoulli(p[g, h])",
    "r ~ Gamma(2, 1); k ~ Poisson(r * t)",
    "r ~ Gamma(2, 1); k ~ Poisson(r, weight=m)",
    "r ~ Gamma(2, 1); k ~ Poisson(r); t ~ Exponential(r)",
    "r ~ Gamma(2, 1); t ~ Censored(Exponential(r), right=flag)",
    "r ~ Gamma(2, 1); t ~ Weibull(1.5, rate=r)",
    'np ~ Gamma(2, 1); `odd "name"; --` ~ Poisson(np * lambda)',
    "top ~ Pareto(2, 1); t ~ Uniform(0, top)",
    "p ~ Truncated(Beta(2, 2), lower=0.2); k ~ Binomial(m, p)",
    "mu ~ Normal(0, 10); y ~ Normal(mu, t)",
    "mu[g] ~ Normal(1, 3); y ~ Normal(mu[g], 2)",
    "v ~ InverseGamma(3, 2); mu ~ Normal(1, var=v / 3); y ~ Normal(mu, var=v)",
    "v ~ Jeffreys(); mu ~ Flat(); far ~ Normal(mu, var=v)",
    "v[g] ~ InverseGamma(3, 2); mu[g] ~ Normal(1, var=v[g] / 3); y ~ Normal(mu[g], var=v[g])",
    "a ~ VonMises(0.2, 1.5); x ~ VonMises(a, 4)",
]
PYTHON_ONLY = [
    "p ~ Mixture([0.4, 0.6], [Beta(10, 40), Beta(40, 10)]); k ~ Binomial(m, p)",
    "a ~ Normal(0, 5); b ~ Normal(1, 2); y ~ Normal(a + b * x, 0.8)",
    "v ~ InverseGamma(3, 2); b ~ Normal(0, var=10 * v, size=3); y ~ Normal(X @ b, var=v)",
    "mu ~ MvNormal([0, 1], [[4, -1], [-1, 3]]); Y ~ MvNormal(mu, [[1, 0.6], [0.6, 2]])",
]
WHOLE = [
    ("p ~ Dirichlet([1, 2, 3]); c ~ Categorical(p)", "alpha", np.bincount(TABLE["c"]) + np.arange(1, 4)),
    ("p ~ Dirichlet(1); g ~ Categorical(p)", "alpha", 1 + np.unique(TABLE["g"], return_counts=True)[1]),
    ("p ~ Dirichlet([1, 2, 3]); counts ~ Multinomial(9, p)", "alpha", ARRAYS["counts"].sum(0) + np.arange(1, 4)),
    (
        "p ~ InverseWishart(4, [[1, 0], [0, 1]]); Y ~ MvNormal([0, 0], p)",
        "scale",
        np.eye(2) + ARRAYS["Y"].T @ ARRAYS["Y"],
    ),
]


def wanted(model):
    return {want.name: value for want in model.program.wants if (value := DATA.get(want.name)) is not None}


DATA = TABLE | ARRAYS | CONSTANTS


def in_python(model, data):
    scope = {}
    exec(model.emit("python"), scope)
    return scope["posterior"](data)


def in_sql(model, table):
    connection = sqlite3.connect(":memory:")
    for name, function in {"ln": math.log, "sqrt": math.sqrt, "power": pow, "atan2": math.atan2}.items():
        connection.create_function(name, -1, function)  # SQLite may be built without them
    for function in (math.sin, math.cos):
        connection.create_function(function.__name__, 1, function)
    names = ['"' + name.replace('"', '""') + '"' for name in table]
    connection.execute(f"CREATE TABLE data ({', '.join(names)})")
    rows = zip(*(np.asarray(column).tolist() for column in table.values()), strict=True)
    connection.executemany(f"INSERT INTO data VALUES ({', '.join('?' * len(names))})", rows)
    cursor = connection.execute(model.emit("sql"), CONSTANTS)
    return dict(zip((column[0] for column in cursor.description), zip(*cursor, strict=True), strict=True))


def flat(name, value):
    if not isinstance(value, dict | list):
        return {name: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, item in items for k, v in flat(name if key == "params" else f"{name}_{key}", item).items()}


def fitted(model, data):
    """Each parameter of each posterior, with a list over the elements."""
    found = {}
    for key, entry in model.fit(data).to_dict()["variables"].items():
        for name, value in flat(key.partition("[")[0], {k: entry[k] for k in ("family", "params")}).items():
            found.setdefault(name, []).append(value)
    return found


def assert_same(emitted, expected):
    for name, values in expected.items():
        got = np.broadcast_to(emitted[name], len(values)).tolist()
        assert got == (pytest.approx(values, rel=1e-9) if isinstance(values[0], float | int) else values), name


@pytest.mark.parametrize("spec", BOTH + PYTHON_ONLY)
def test_python_gives_what_fit_gives(spec):
    model = bayesc.compile(spec)
    result = in_python(model, wanted(model))
    emitted = {name: value for key, entry in result.items() for name, value in flat(key, entry).items()}
    assert_same(emitted, fitted(model, wanted(model)))


@pytest.mark.parametrize("spec", BOTH)
def test_sql_gives_what_fit_gives(spec):
    model = bayesc.compile(spec)
    assert_same(in_sql(model, TABLE), fitted(model, wanted(model)))


@pytest.mark.parametrize(("spec", "key", "expected"), WHOLE)
def test_a_simplex_or_a_matrix_comes_whole(spec, key, expected):
    model = bayesc.compile(spec)
    assert in_python(model, wanted(model))["p"]["params"][key] == pytest.approx(expected)
    if "Categorical" in spec:
        assert in_sql(model, TABLE)["p_alpha"] == pytest.approx(expected)


def test_a_regression_comes_with_its_correlations():
    model = bayesc.compile("a ~ Normal(0, 5); b ~ Normal(1, 2); y ~ Normal(a + b * t, 0.8)")
    design = np.column_stack([np.ones(ROWS), TABLE["t"]])
    covariance = np.linalg.inv(design.T @ design / 0.64 + np.diag([1 / 25, 1 / 4]))
    sds = np.sqrt(np.diag(covariance))
    assert in_python(model, TABLE)["correlation(a, b)"] == pytest.approx(covariance / np.outer(sds, sds))


def test_rows_with_no_outcome_are_left_out_and_a_number_serves_for_a_column():
    model = bayesc.compile("r ~ Gamma(2, 1); k ~ Poisson(r * t)")
    assert in_python(model, {"k": [3, np.nan, 4], "t": 2})["r"]["params"] == {"shape": 9, "rate": 5}
    assert in_sql(model, {"k": [3, None, 4], "t": [2, 2, 2]})["r_rate"] == (5,)
    both = bayesc.compile("r ~ Gamma(2, 1); k ~ Poisson(r); t ~ Exponential(r)")
    assert in_sql(both, {"k": [3, None, 4], "t": [None, 2, 0.5]})["r_rate"] == (5.5,)
    assert in_python(both, {"k": [3, 4], "t": [2, 0.5, 1]})["r"]["params"] == {"shape": 12, "rate": 6.5}


def test_a_mean_of_a_column_takes_in_the_rows_with_no_outcome():
    model = bayesc.compile("b ~ Normal(0, 1); y ~ Normal(b * (x - mean(x)) / sd(x), 1)")
    x, y = np.array([1, 2, 3, 9]), np.array([1, 2, 4, np.nan])
    z = ((x - x.mean()) / x.std(ddof=1))[:3]
    scope, database = {}, sqlite3.connect(":memory:")
    exec(model.emit("python"), scope)
    database.execute("CREATE TABLE data (x, y)")
    database.executemany("INSERT INTO data VALUES (?, ?)", zip(x.tolist(), y.tolist(), strict=True))
    means = [
        scope["posterior"]({"x": x, "y": y})["b"]["params"]["mu"],
        database.execute(model.emit("sql")).fetchone()[1],
    ]
    assert means == pytest.approx([z @ y[:3] / (1 + z @ z)] * 2)


def test_data_in_the_spec_become_an_argument():
    model = bayesc.compile("p ~ Beta(2, 2); k ~ Binomial(20, p); observe k = 14")
    assert in_python(model, {"k": 3})["p"]["params"] == {"alpha": 5, "beta": 19}


@pytest.mark.parametrize(
    ("spec", "to", "message"),
    [
        ("r ~ Beta(2, 3); k ~ Poisson(r)", "python", "r is not conjugate"),
        ("a ~ Normal(0, 5); b ~ Normal(1, 2); y ~ Normal(a + b * x, 1)", "sql", "--to python"),
        ("p ~ Beta(1, 1); flag ~ Bernoulli(p) if x > 0", "sql", "condition"),
        ("mu ~ MvNormal(m0, S0); Y ~ MvNormal(mu, V)", "python", "length of"),
        ("p ~ Beta(1, 1)", "python", "no update"),
        ("p ~ Beta(1, 1); flag ~ Bernoulli(p)", "fortran", "python or sql"),
    ],
)
def test_what_cannot_be_written_is_refused(spec, to, message):
    with pytest.raises(bayesc.MethodError, match=message):
        bayesc.compile(spec).emit(to)
