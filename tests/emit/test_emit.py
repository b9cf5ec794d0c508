"""Emitted Python and SQL give what `fit` gives."""

import json
import math
import sqlite3
from functools import cache

import duckdb
import numpy as np
import pandas as pd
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
TABLE |= {
    "yes": TABLE["flag"] == 1,
    "big": 2_000_000_000 + TABLE["k"],
    "gaps": np.where(TABLE["g"] == "B", np.nan, TABLE["y"]),
    "some": np.where(TABLE["c"] == 0, np.nan, TABLE["k"]),
    "unneeded": np.where(TABLE["c"] == 0, np.nan, TABLE["t"]),
    "odd": np.array(["a", "A", "it's", "back\\", '"', "50%"])[TABLE["k"]],
    "size": np.array(["small", None, "large"])[TABLE["c"]],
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
    "mu ~ Normal(0, 10); t ~ Normal(mu, 1); observe t = log(t)",
    "mu ~ Normal(0, 10); z = gaps - x; d ~ Normal(mu, 1); observe d = z / 2",
    "p ~ Beta(1, 1); won ~ Bernoulli(p); observe won = x > 0 and k != 2",
    "r ~ Gamma(2, 1); count ~ Poisson(r); observe count = k",
    "r ~ Gamma(1e6, 3e7); k ~ Poisson(r * 1e6)",
    "a = 3; b = [1, 2]; p ~ Beta(a, sum(b)); k ~ Binomial(1e6, p)",
    "p ~ Beta(1, 1); yes ~ Bernoulli(p)",
    "r ~ Gamma(2, 1); big ~ Poisson(r * m * m / (k + 1), weight=k)",
    "r ~ Gamma(2, 1); some ~ Poisson(r * unneeded); t ~ Exponential(r * m)",
    "r ~ Gamma(2, 1); t ~ Exponential(r * unneeded, weight=c)",
    "top ~ Pareto(2, 1); t ~ Uniform(0, top, weight=t < 3)",
    "r[odd] ~ Gamma(2, 1); m ~ Poisson(r[odd]); t ~ Exponential(r[odd])",
    "v[g] ~ InverseGamma(3, 2); mu[g] ~ Normal(1, var=v[g] / 3); gaps ~ Normal(mu[g], var=v[g])",
    "b ~ Normal(0, 1); gaps ~ Normal(b * (x - mean(x)) / sd(x), 1)",
    'levels g = ["it\'s", "none", "B", "A"]; p[g] ~ Beta([1, 2, 3, 50], 1); flag ~ Bernoulli(p[g])',
    "K = 4; levels c = seq(0, K); mu[c] ~ Normal([5, 4, 3, 2, 1], 3); y ~ Normal(mu[c], 2)",
    'levels h = ["v", "u"]; p[h, g] ~ Beta(1, 1); flag ~ Bernoulli(p[h, g])',
    'levels h = ["v", "w", "u"]; v[h] ~ InverseGamma(3, 2); u[h] ~ Normal(1, var=v[h]); y ~ Normal(u[h], var=v[h])',
    'p[h] ~ Beta(1, 1); size ~ Bernoulli(p[h]); observe size = size == "large"',
    """levels h = ["u", "v"]; r ~ Gamma(2, 1); t ~ Censored(Exponential(r), right=h != "u" or g == "it's")""",
    "levels k = seq(0, 9); r ~ Gamma(2, 1); k ~ Poisson(r)",
]
PYTHON_ONLY = [
    "p ~ Mixture([0.4, 0.6], [Beta(10, 40), Beta(40, 10)]); k ~ Binomial(m, p)",
    "a ~ Normal(0, 5); b ~ Normal(1, 2); y ~ Normal(a + b * x, 0.8)",
    "a ~ Normal(0, 5); b ~ Normal(1, 2); gaps ~ Normal(a + b * x, 0.8, weight=c); t ~ Normal(a, 1)",
    "v ~ InverseGamma(3, 2); b ~ Normal(0, var=10 * v, size=3); y ~ Normal(X @ b, var=v)",
    "mu ~ MvNormal([0, 1], [[4, -1], [-1, 3]]); Y ~ MvNormal(mu, [[1, 0.6], [0.6, 2]])",
]
V = np.sum(TABLE["h"] == "v")
WHOLE = [
    ("p ~ Dirichlet([1, 2, 3]); c ~ Categorical(p)", "alpha", np.bincount(TABLE["c"]) + np.arange(1, 4)),
    (
        'levels size = ["small", "medium", "large"]; p ~ Dirichlet([1, 2, 3]); y ~ Categorical(p); observe y = size',
        "alpha",
        np.bincount(TABLE["c"]) * [1, 0, 1] + np.arange(1, 4),
    ),
    ('levels h = ["w", "v", "u"]; p ~ Dirichlet(1); h ~ Categorical(p)', "alpha", [1, 1 + V, 1 + ROWS - V]),
    ("p ~ Dirichlet(1); g ~ Categorical(p)", "alpha", 1 + np.unique(TABLE["g"], return_counts=True)[1]),
    ("p ~ Dirichlet([1, 2, 3]); counts ~ Multinomial(9, p)", "alpha", ARRAYS["counts"].sum(0) + np.arange(1, 4)),
    (
        "p ~ Dirichlet([1, 2, 3]); z ~ Multinomial(k + m + c, p); observe z = [k, m, c]",
        "alpha",
        [1 + TABLE["k"].sum(), 2 + TABLE["m"].sum(), 3 + TABLE["c"].sum()],
    ),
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


def rows_of(table):
    columns = [np.asarray(column, object).tolist() for column in table.values()]
    return [[None if cell != cell else cell for cell in row] for row in zip(*columns, strict=True)]


def on_sqlite(query, table, constants):
    connection = sqlite3.connect(":memory:")
    for name, function in {"ln": math.log, "sqrt": math.sqrt, "power": pow, "atan2": math.atan2}.items():
        connection.create_function(name, -1, or_null(function))  # SQLite may be built without them
    for function in (math.sin, math.cos):
        connection.create_function(function.__name__, 1, or_null(function))
    names = ['"' + name.replace('"', '""') + '"' for name in table]
    connection.execute(f"CREATE TABLE data ({', '.join(names)})")
    connection.executemany(f"INSERT INTO data VALUES ({', '.join('?' * len(names))})", rows_of(table))
    return connection.execute(query, constants)


def or_null(function):
    def call(*arguments):
        try:
            return function(*arguments)
        except (TypeError, ValueError):
            return None

    return call


@cache
def duck():
    return duckdb.connect(config={"threads": 1})


def on_duckdb(query, table, constants):
    duck().register("data", pd.DataFrame(table))
    return duck().execute(query, {name: value for name, value in constants.items() if f"${name}" in query})


DATABASES = {"sqlite": (on_sqlite, "sqlite"), "duckdb": (on_duckdb, "duckdb"), "standard": (on_sqlite, None)}
TARGETS = ["python", *DATABASES]


def in_sql(model, table, database="standard"):
    run, dialect = DATABASES[database]
    cursor = run(model.emit("sql", dialect=dialect), table, CONSTANTS)
    return dict(zip([column[0] for column in cursor.description], zip(*cursor.fetchall(), strict=True), strict=True))


def emitted(target, model, table):
    """As columns. An error in a query's result is raised."""
    if target == "python":
        found = {
            k: v for key, entry in in_python(model, table | CONSTANTS).items() for k, v in flat(key, entry).items()
        }
        return found
    found = in_sql(model, table, target)
    for name, (first, *_) in found.items():
        if name.endswith("_family") and first.startswith("error: "):
            assert all(set(found[other]) == {None} for other in found if other.endswith(("_rate", "_alpha", "_mu")))
            raise ValueError(first)
    return found


def flat(name, value):
    if not isinstance(value, dict | list):
        return {name: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, item in items for k, v in flat(name if key == "params" else f"{name}_{key}", item).items()}


@cache
def fitted(spec):
    """Each parameter of each posterior, with a list over the elements."""
    found, model = {}, bayesc.compile(spec)
    for key, entry in model.fit(wanted(model)).to_dict()["variables"].items():
        for name, value in flat(key.partition("[")[0], {k: entry[k] for k in ("family", "params")}).items():
            found.setdefault(name, []).append(value)
    return found


def assert_same(result, expected):
    for name, values in expected.items():
        got = np.broadcast_to(result[name], len(values)).tolist()
        assert got == (pytest.approx(values, rel=1e-9) if isinstance(values[0], float | int) else values), name


@pytest.mark.parametrize("spec", BOTH + PYTHON_ONLY)
def test_python_gives_what_fit_gives(spec):
    model = bayesc.compile(spec)
    assert_same(emitted("python", model, wanted(model)), fitted(spec))


@pytest.mark.parametrize("database", DATABASES)
@pytest.mark.parametrize("spec", BOTH)
def test_sql_gives_what_fit_gives(spec, database):
    model = bayesc.compile(spec)
    table = {name: column for name, column in wanted(model).items() if name in TABLE}
    assert_same(in_sql(model, table, database), fitted(spec))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("codes", "levels", "alpha"),
    [
        ([0, 1, 1], [0, 1, 2], [2, 4, 3]),
        ([3, 3, 2, np.nan], [1, 2, 3], [1, 3, 5]),
        ([7, 5, 6, 7], [5, 6, 7], [2, 3, 5]),
    ],
)
def test_codes_count_from_0_from_1_or_in_a_run(target, codes, levels, alpha):
    found = emitted(target, bayesc.compile("p ~ Dirichlet([1, 2, 3]); c ~ Categorical(p)"), {"c": codes})
    assert list(found["p_alpha"]) == alpha
    assert list(found["p_levels" if target == "python" else "c"]) == levels


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("spec", "table", "message"),
    [
        ("r ~ Gamma(2, 1); k ~ Poisson(r)", {"k": [1, -99]}, "k must be a non-negative whole"),
        ("r ~ Gamma(2, 1); k ~ Poisson(r)", {"k": [1, 2.5]}, "k must be a non-negative whole"),
        ("r ~ Gamma(2, 1); k ~ Poisson(r * t)", {"k": [1, 2], "t": [1, np.nan]}, "t must be"),
        ("r ~ Gamma(2, 1); k ~ Poisson(r * t)", {"k": [1, 2], "t": [1, -1]}, "t must be"),
        ("r ~ Gamma(2, 1); k ~ Poisson(r * t)", {"k": [1, 2], "t": [1, 0]}, "k must be 0 where t is"),
        ("r ~ Gamma(2, 1); k ~ Poisson(r, weight=w)", {"k": [1, 2], "w": [1, -1]}, "w must be"),
        ("r ~ Gamma(2, 1); k ~ Poisson(r, weight=w)", {"k": [1, 2], "w": [1, np.nan]}, "w must be"),
        ("p ~ Beta(1, 1); k ~ Binomial(m, p)", {"k": [1, 5], "m": [9, 4]}, "k must be at most m"),
        ("p ~ Beta(1, 1); y ~ Bernoulli(p)", {"y": [1, 2]}, "y must be"),
        ("p[g] ~ Beta(1, 1); y ~ Bernoulli(p[g])", {"y": [1, 0], "g": ["a", None]}, "g must not be missing"),
        ("r ~ Gamma(2, 1); t ~ Censored(Exponential(r), right=s)", {"t": [1, 2], "s": [1, 2]}, "0 or 1"),
        ("m ~ Normal(0, 1); y ~ Normal(m, s)", {"y": [1, 2], "s": [1, -1]}, "sigma must be"),
        ("m ~ Normal(0, 1); y ~ Normal(m, 1); observe y = log(y)", {"y": [1, -1]}, "y must be|logarithm"),
        ("b ~ Normal(0, 1); y ~ Normal(b * mean(x), 1)", {"y": [1, np.nan], "x": [1, np.nan]}, "every row"),
        ("p ~ Dirichlet([1, 2, 3]); c ~ Categorical(p)", {"c": [1, 2, 2]}, "declare its levels"),
        ("p ~ Dirichlet([1, 2, 3]); c ~ Categorical(p)", {"c": [0, 3]}, "declare its levels"),
        ("p ~ Dirichlet([1, 2]); c ~ Categorical(p)", {"c": ["a", "b"]}, "declare its levels|onvert|invalid input"),
        ("v ~ Jeffreys(); m ~ Flat(); y ~ Normal(m, var=v)", {"y": [1.5]}, "no proper posterior|division by zero"),
        ('levels g = ["a", "b"]; p[g] ~ Beta(1, 1); y ~ Bernoulli(p[g])', {"y": [1, 0], "g": ["a", "c"]}, "levels"),
        ("levels k = seq(1, 5); r ~ Gamma(2, 1); k ~ Poisson(r)", {"k": [1, 6]}, "levels"),
        ('p ~ Beta(1, 1); y ~ Bernoulli(p); observe y = s == "dead"', {"s": ["Dead", "Alive"]}, "is never"),
        ("m[g] ~ Flat(); y ~ Normal(m[g], 1)", {"y": [1, np.nan], "g": ["a", "b"]}, "no proper|division by zero"),
        ("a ~ VonMises(0, 1); y ~ VonMises(a, 4)", {"y": [10, 350]}, "radians"),
    ],
)
def test_data_that_fit_refuses_are_refused(target, spec, table, message):
    model = bayesc.compile(spec)
    with pytest.raises(bayesc.BayesError):
        model.fit(table)
    with pytest.raises(Exception, match=message):
        emitted(target, model, table)


@pytest.mark.parametrize("database", DATABASES)
def test_a_misspelt_column_is_an_error(database):
    with pytest.raises(Exception, match="falls"):
        in_sql(bayesc.compile("r ~ Gamma(2, 1); falls ~ Poisson(r)"), {"fals": [1, 2]}, database)


def test_a_table_of_text_is_read_as_its_numbers():
    model = bayesc.compile("r ~ Gamma(2, 1); k ~ Poisson(r)")
    assert emitted("sqlite", model, {"k": ["3", "", "4.0", "NA"]})["r_shape"] == (9,)
    for database in ("sqlite", "standard"):
        with pytest.raises(ValueError, match="k must be"):
            emitted(database, model, {"k": ["3", "1,200"]})


def test_two_spellings_of_a_label_are_merged_or_refused():
    model, table = bayesc.compile("p[g] ~ Beta(1, 1); y ~ Bernoulli(p[g])"), {"g": ["a", "a ", "1.0", "1"], "y": 1}
    assert emitted("python", model, table | {"y": [1] * 4})["p_alpha"].tolist() == [3, 3]
    for database in ("sqlite", "duckdb"):
        with pytest.raises(ValueError, match="two ways"):
            emitted(database, model, table | {"y": [1] * 4})


def test_python_reads_what_a_column_says_of_itself():
    model = bayesc.compile("r ~ Gamma(a, 1); k ~ Poisson(r)")
    assert in_python(model, {"a": 2, "k": np.ma.masked_equal([3, -9], -9)})["r"]["params"] == {"shape": 5, "rate": 2}
    with pytest.raises(ValueError, match="shape"):
        in_python(model, {"a": [1, 2], "k": [3, 4]})
    risk = pd.Series(pd.Categorical(["High", "High", "Low"], ["Low", "Medium", "High"], ordered=True))
    model = bayesc.compile("p ~ Dirichlet([1, 2, 3]); risk ~ Categorical(p)")
    assert in_python(model, {"risk": risk})["p"]["params"]["alpha"].tolist() == [2, 2, 5]


@pytest.mark.parametrize(("spec", "key", "expected"), WHOLE)
def test_a_simplex_or_a_matrix_comes_whole(spec, key, expected):
    model = bayesc.compile(spec)
    assert in_python(model, wanted(model))["p"]["params"][key] == pytest.approx(expected)


@pytest.mark.parametrize("database", DATABASES)
@pytest.mark.parametrize(("spec", "key", "expected"), [row for row in WHOLE if "Categorical" in row[0]])
def test_a_simplex_has_a_row_for_each_category(spec, key, expected, database):
    assert in_sql(bayesc.compile(spec), TABLE, database)[f"p_{key}"] == pytest.approx(expected)


@pytest.mark.parametrize("target", TARGETS)
def test_a_declared_label_stays_text(target):
    labels = ["'); DROP TABLE data; --", "back\\", "A", "a", "50% :x $x"]
    listed = ", ".join(map(json.dumps, labels))
    model = bayesc.compile(f"levels g = [{listed}]; r[g] ~ Gamma([1, 2, 3, 4, 5], 1); k ~ Poisson(r[g])")
    found = emitted(target, model, {"g": labels[::-1], "k": [50, 40, 30, 20, 10]})
    assert list(found["r_shape"]) == [11, 22, 33, 44, 55]
    assert list(found["r_levels" if target == "python" else "g"]) == labels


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
        ("m ~ Normal(0, 1); y ~ Normal(m, 1); observe y = y[y > 0]", "python", "without data"),
        ("m ~ Normal(0, 1); y ~ Normal(m, 1); observe y = sum(y)", "python", "from each row"),
        ("a[g] ~ Normal(0, 1); y ~ Normal(a[g] - mean(a), 1)", "python", "plain NumPy lacks"),
        ("p[g] ~ Beta([1, 50], 1); y ~ Bernoulli(p[g])", "python", "declare levels g"),
        ("m ~ Normal(0, 1); y ~ Normal(m * x, X)", "sql", "one column"),
    ],
)
def test_what_cannot_be_written_is_refused(spec, to, message):
    with pytest.raises(bayesc.BayesError, match=message):
        bayesc.compile(spec).emit(to)
