"""Series against a joint Normal that is written out by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesc
from bayesc import priors
from bayesc.errors import BayesError

WALK = "level[first] ~ Normal(0, 5); level[t] ~ Normal(level[t - 1], 1); y ~ Normal(level[t], 0.5)\n"
AR = "c ~ Normal(0, 2); y[t] ~ Normal(c + 0.6 * y[t - 1], 1)\n"
LAGGED = "b ~ Normal(0, 1); y[t] ~ Normal(b * x[t - 1], 1)\n"
ROWS = {"t": [1, 2, 3, 4, 5, 6], "y": [1.0, 2, 1.5, 3, 2.5, 4], "x": [0.5, 0.1, 0.7, 0.2, 0.9, 0.4]}
GAP = {"t": [1, 2, 4, 5], "y": [1.0, 2, 3, 2.5], "x": [0.5, 0.1, 0.2, 0.9]}


def fit(spec, data, **options):
    return bayesc.compile(spec).fit(data, seed=1, **options)


def moments(posterior, key):
    return pytest.approx((float(posterior[key].mean()), float(posterior[key].sd())), abs=1e-8)


class Joint:
    """Each variable is a row of weights on a constant and on independent standard Normals."""

    def __init__(self):
        self.basis = iter(np.eye(80))
        self.one = next(self.basis)

    def normal(self, mean, sd):
        return (mean * self.one if np.isscalar(mean) else mean) + sd * next(self.basis)

    def observe(self, rows, values):
        rows = np.array(rows)
        self.seen, self.errors = rows[:, 1:], values - rows[:, 0]
        self.covariance = self.seen @ self.seen.T
        return pytest.approx(stats.multivariate_normal(cov=self.covariance).logpdf(self.errors))

    def given(self, row):
        gain = np.linalg.solve(self.covariance, self.seen @ row[1:])
        return row[0] + gain @ self.errors, np.sqrt(max(row[1:] @ row[1:] - gain @ self.seen @ row[1:], 0))

    def walk(self, start, count):
        levels = [start]
        while len(levels) < count:
            levels.append(self.normal(levels[-1], 1))
        return levels


@pytest.mark.parametrize("seed", range(4))
def test_a_walk_with_shuffled_shared_and_absent_steps_and_a_joint_forecast(seed):
    rng, joint = np.random.default_rng(seed), Joint()
    t = rng.permutation([0, 1, 9, *rng.integers(0, 10, 12)])
    y, level = rng.normal(size=len(t)), joint.walk(joint.normal(0, 5), 13)
    evidence = joint.observe([joint.normal(level[i], 0.5) for i in t], y)
    posterior = fit(WALK + "total = predicted(sum(y)); now = level[last]", {"t": t - 3, "y": y}, ahead=3)
    assert (posterior.method, posterior.log_evidence) == ("exact", evidence)
    assert all(moments(posterior, f"level[{i - 3}]") == joint.given(level[i]) for i in range(13))
    assert moments(posterior, "now") == joint.given(level[9])
    assert moments(posterior, "total") == joint.given(sum(joint.normal(x, 0.5) for x in level[10:]))


def test_a_start_that_is_defined():
    joint = Joint()
    level = joint.walk(2 * joint.one, 6)
    evidence = joint.observe([joint.normal(x, 0.5) for x in level], ROWS["y"])
    posterior = fit(WALK.replace("~ Normal(0, 5)", "= 2"), ROWS)
    assert posterior.log_evidence == evidence and list(posterior) == ["level"]
    assert [moments(posterior, f"level[{i}]") for i in (1, 4)] == [(2, 0), joint.given(level[3])]


def test_series_that_read_each_other_and_a_start_that_reads_its_own_step():
    spec = """a[first] ~ Normal(x[first], 1); a[t] ~ Normal(b[t - 2], 1)
    b[first] = a[first]; b[t] = 0.5 * b[t - 1] - a[t]; y ~ Normal(a[t] + x[first], 1)"""
    joint, a, b = Joint(), [], []
    for i in range(8):
        a.append(joint.normal(ROWS["x"][i] if i < 2 else b[i - 2], 1))
        b.append(0.5 * b[-1] - a[i] if i else a[0])
    y = [joint.normal(x + 0.5 * joint.one, 1) for x in a]
    evidence, posterior = joint.observe(y[:6], ROWS["y"]), fit(spec, ROWS, ahead=2)
    assert posterior.log_evidence == evidence
    assert [moments(posterior, key) for key in ("b[5]", "y[8]")] == [joint.given(b[4]), joint.given(y[7])]


def test_an_autoregression_has_an_unknown_at_a_gap_and_feeds_its_forecast():
    joint = Joint()
    c, y = joint.normal(0, 2), [joint.one]
    for _ in range(7):
        y.append(joint.normal(c + 0.6 * y[-1], 1))
    evidence = joint.observe([y[1], y[3], y[4]], GAP["y"][1:])
    posterior = fit(AR + "total = predicted(sum(y))", GAP, predict={"t": [8, 6]})
    assert posterior.log_evidence == evidence
    assert [moments(posterior, key) for key in ("y[3]", "y[8]")] == [joint.given(y[2]), joint.given(y[7])]
    assert moments(posterior, "total") == joint.given(y[5] + y[7])


def test_an_observed_series_begins_where_it_is_first_seen():
    later = {name: values[1:] for name, values in ROWS.items()}
    assert fit(AR, {**ROWS, "y": [None, *later["y"]]}).log_evidence == pytest.approx(fit(AR, later).log_evidence)


def test_moving_average_errors_need_not_be_declared_over_the_steps():
    spec = "mu ~ Normal(0, 2); e = y - m[t]; m[first] = mu; m[t] = mu + 0.4 * e[t - 1]; y ~ Normal(m[t], 1)"
    joint = Joint()
    mu, errors = joint.normal(0, 2), [0, *(joint.normal(0, 1) for _ in range(7))]
    y = [mu + errors[i + 1] + 0.4 * errors[i] for i in range(7)]
    evidence, posterior = joint.observe([y[0], y[1], y[3], y[4]], GAP["y"]), fit(spec, GAP, ahead=2)
    assert posterior.log_evidence == evidence and moments(posterior, "y[6]") == joint.given(y[5])


def test_a_panel_is_its_series_apart_and_a_new_one_begins_from_first():
    panel = WALK.replace("[first]", "[id, first]").replace("[t", "[id, t")
    rows = {"id": list("aaaaaabbbb"), "t": ROWS["t"] + [t + 4 for t in GAP["t"]], "y": ROWS["y"] + GAP["y"]}
    posterior = fit(panel, rows, predict={"id": ["b", "c", "c"], "t": [10, 2, 3]})
    alone = fit(WALK, GAP, ahead=1)
    assert posterior.log_evidence == pytest.approx(fit(WALK, ROWS).log_evidence + alone.log_evidence)
    assert moments(posterior, "y[b,10]") == (alone["y[6]"].mean(), alone["y[6]"].sd())
    assert moments(posterior, "level[c,3]") == (0, np.sqrt(26))
    assert fit(panel, rows, ahead=1).labels("y") == ["y[a,7]", "y[b,10]"]


def test_a_wide_ragged_panel_is_forecast_as_by_a_kalman_filter():
    rng = np.random.default_rng(4)
    series = [rng.normal(size=length).cumsum() for length in rng.integers(3, 12, 150)]
    rows = pd.DataFrame(
        [(k, t, y) for k, own in enumerate(series) for t, y in enumerate(own)], columns=["id", "t", "y"]
    )
    spec = """level[id, first] ~ Normal(0, 5); slope[id, first] ~ Normal(0, 1)
        level[id, t] ~ Normal(level[id, t - 1] + slope[id, t - 1], 1)
        slope[id, t] ~ Normal(0.8 * slope[id, t - 1], 0.3)
        y ~ Normal(level[id, t], 0.5)"""
    posterior, move = fit(spec, rows, ahead=5), np.array([[1, 1], [0, 0.8]])
    for k in (0, 77, 149):
        mean, covariance = np.zeros(2), np.diag([25.0, 1])
        for y in [*series[k], None, None, None, None]:
            if y is not None:
                gain = covariance[0] / (covariance[0, 0] + 0.25)
                mean, covariance = mean + gain * (y - mean[0]), covariance - np.outer(gain, covariance[0])
            mean, covariance = move @ mean, move @ covariance @ move.T + np.diag([1, 0.09])
        assert moments(posterior, f"y[{k},{len(series[k]) + 4}]") == (mean[0], np.sqrt(covariance[0, 0] + 0.25))


def test_a_lagged_column_crosses_from_the_fitted_rows_to_the_new():
    posterior = fit(LAGGED, ROWS, predict={"t": [8, 7], "x": [5, 10]})
    x, y = np.array(ROWS["x"][:-1]), np.array(ROWS["y"][1:])
    assert posterior["y"].mean() == pytest.approx(x @ y / (1 + x @ x) * np.array([10, 0.4]))


def test_a_reduction_of_lags_stays_within_its_step():
    spec = "b ~ Normal(0, 1); y[t] ~ Normal(b * {}, 1)"
    written = fit(spec.format("((x + x[t - 1] + x[t - 2]) / 3 - mean(x))"), ROWS)
    assert fit(spec.format("(mean(x[t - seq(0, 2)]) - mean(x))"), ROWS).log_evidence == pytest.approx(
        written.log_evidence
    )


def test_a_step_with_no_row_has_its_time_and_the_values_of_a_table_keyed_by_it():
    spec = WALK.replace("level[t - 1]", "level[t - 1] + x")
    outcome = pd.DataFrame({"t": GAP["t"], "y": GAP["y"]})
    table = pd.DataFrame({"t": [1, 2, 3, 4, 5], "x": [0, 0, 1, 1, 1]})
    whole = fit(spec, table.merge(outcome, how="left")).log_evidence
    assert fit(spec + "x = t >= 3", outcome).log_evidence == pytest.approx(whole)
    assert fit(spec, [outcome, table]).log_evidence == pytest.approx(whole)


def test_what_runs_over_all_the_rows_means_the_same_within_a_step():
    spec, rows = WALK.replace("level[t - 1]", "level[t - 1] + u"), {**ROWS, "t": [1, 1, 2, 3, 3, 4]}
    means = pd.Series(rows["x"]).groupby(rows["t"]).transform("mean")
    grouped = fit(spec + "u[t] = mean(x, by=t)", rows).log_evidence
    assert grouped == pytest.approx(fit(spec, {**rows, "u": means}).log_evidence)
    running = fit(spec.replace("+ u", "+ cumsum(t)"), ROWS).log_evidence
    assert running == pytest.approx(fit(spec, {**ROWS, "u": np.cumsum(ROWS["t"])}).log_evidence)


def test_declared_steps_after_the_data_are_the_forecast():
    spec = AR + "total = predicted(sum(y));"
    plain = fit(spec, ROWS, ahead=3)["total"]
    assert moments(fit(spec + "levels t = seq(1, 9)", ROWS, ahead=3), "total") == (plain.mean(), plain.sd())


def test_states_of_any_name_index_a_plain_matrix():
    spec = 'levels s = ["sun", "rain"]; m = [[0.9, 0.1], [0.4, 0.6]]; s[t] ~ Categorical(m[s[t - 1]])'
    posterior = fit(spec, {"t": [1, 2, 3, 4], "s": ["sun", "rain", None, "sun"]}, ahead=1)
    assert posterior.log_evidence == pytest.approx(np.log(0.1 * (0.4 * 0.9 + 0.6 * 0.4)))
    assert posterior["s[5]"].mean() == pytest.approx(0.1)


def test_a_long_forecast_of_counts_is_joint():
    spec = "k[t] ~ Poisson(2 + 0.5 * k[t - 1]); total = predicted(sum(k))"
    total = fit(spec, {"t": [1, 2], "k": [1, 4]}, ahead=10)["total"]
    carried = np.cumsum(0.5 ** np.arange(10))  # of each step's error, whose variance is the mean, 4
    assert (total.mean(), total.sd()) == pytest.approx((40, np.sqrt(4 * carried @ carried)), rel=0.01)


@pytest.mark.parametrize(
    ("times", "step", "following"),
    [
        (["2023-03-31", "2023-06-30", "2023-12-31"], "quarter", "2024-03-31"),
        (["2023-11-30", "2023-12-30", "2024-01-30"], "month", "2024-02-29"),
        (["2023-10", "2023-11", "2023-12"], "month", "2024-01"),
        (["2020-07-01", "2021-07-01", "2023-07-01"], "year", "2024-07-01"),
        (["2024-01-01", "2024-01-08", "2024-01-22"], "week", "2024-01-29"),
        (["2024-02-25", "2024-02-26", "2024-02-28"], "day", "2024-02-29"),
    ],
)
def test_the_step_is_the_longest_that_fits(times, step, following):
    posterior = fit(WALK, {"t": times, "y": [1, 2, 3]}, ahead=1)
    assert posterior.labels("y") == [f"y[{following}]"] and f"a {step} apart" in posterior.summary()


def test_the_dates_that_occur_grow_with_new_rows():
    spec, rows = WALK + "levels t = sort(t)", {"t": ["2024-01-08", "2024-01-02", "2024-01-02"], "y": [1, 2, 3]}
    plain = fit(WALK, {"t": [2, 1, 1], "y": rows["y"]}, ahead=1)
    assert fit(spec, rows, predict={"t": ["2024-02-01"]})["y[2024-02-01]"].sd() == pytest.approx(plain["y[3]"].sd())
    updated = fit(spec, rows).update({"t": ["2024-02-01"], "y": [4]})
    assert updated.log_evidence == pytest.approx(plain.update({"t": [3], "y": [4]}).log_evidence)


@pytest.mark.parametrize("spec", [WALK, AR, LAGGED])
def test_updates_and_a_dask_frame_equal_one_fit(spec, tmp_path):
    table, model = pd.DataFrame(ROWS), bayesc.compile(spec)
    model.fit(table[:3]).save(tmp_path / "state.json")
    whole = pytest.approx(model.fit(table).log_evidence)
    assert bayesc.restore(tmp_path / "state.json").update(table[3:5]).update(table[5:]).log_evidence == whole
    dask = pytest.importorskip("dask.dataframe")
    assert model.fit(dask.from_pandas(table, npartitions=3)).log_evidence == whole
    assert model.fit(table[:2]).update(dask.from_pandas(table[2:], npartitions=4)).log_evidence == whole


def test_the_first_fit_settles_the_step(tmp_path):
    fit(WALK, {"t": ["2024-01-01", "2024-01-08"], "y": [1, 2]}).save(tmp_path / "state.json")
    with pytest.raises(BayesError, match="whose step is a week"):
        bayesc.restore(tmp_path / "state.json").update({"t": ["2024-01-09"], "y": [1]})


def test_the_prior_needs_only_declared_steps():
    before = priors.prior(bayesc.compile(WALK + "levels t = seq(1, 30)"))
    assert moments(before, "level[30]") == (0, np.sqrt(25 + 29))


def test_an_element_of_a_long_panel_is_found_by_its_key():
    days = np.datetime64("2024-01-01") + np.arange(120) % 60
    rows = {"id": ["a,1"] * 60 + ["b"] * 60, "t": days, "y": np.arange(120.0)}
    posterior = fit(WALK.replace("[first]", "[id, first]").replace("[t", "[id, t"), rows, ahead=1)
    keys = posterior.labels("level")
    assert [posterior.element(keys[i])[1] for i in (0, 30, 90)] == [0, 30, 90]
    assert posterior.element("level[b,2024-03-01]")[0].name == "level_new" and not posterior.element("level[b,last]")


def test_a_long_series_prints_its_ends():
    text = fit(WALK, {"t": np.arange(50), "y": np.zeros(50)}).summary()
    assert "level[49]" in text and "40 more" in text and "level[25]" not in text


@pytest.mark.parametrize(
    ("spec", "data", "options", "message"),
    [
        (WALK, {"t": [202311, 202312, 202401], "y": [1, 2, 3]}, {}, "most steps would have no row"),
        (WALK, {"t": [2000, 2002, 2006], "y": [1, 2, 3]}, {}, "every gap is a multiple of 2"),
        (WALK, {"t": [0.5, 1, 1.5], "y": [1, 2, 3]}, {}, "0.5 is no step"),
        (WALK, {"t": ["a", "b"], "y": [1, 2]}, {}, "neither integers nor dates"),
        (WALK, {"t": [1, None], "y": [1, 2]}, {}, "the step is missing"),
        (WALK, ROWS, {"predict": {"t": [0]}}, "before the first step"),
        (WALK, ROWS, {"ahead": 0}, "ahead is 0"),
        (WALK, None, {}, "needs its steps"),
        (WALK + "z = level[9]", ROWS, {}, "no step 9"),
        (WALK.replace("level[first] ~ Normal(0, 5);", ""), ROWS, {}, "has no start"),
        (WALK.replace("level[t - 1]", "level[t - 1] + level[last]"), ROWS, {}, "cycle"),
        (WALK.replace("level[t - 1]", "0"), ROWS, {}, "would serve at no step"),
        (WALK.replace("level[t], 0.5", "level[t] + x[t - 1], 0.5"), ROWS, {}, "could be a lag"),
        ("a[t] ~ Normal(x[t - 1], 1); y ~ Normal(a[t], 1)", ROWS, {}, "could be a lag"),
        (AR.replace("t - 1", "t + 1"), ROWS, {}, "only reach back"),
        (AR.replace("y[t - 1]", "sum(y[t - seq(0, 1)])"), ROWS, {}, "cycle"),
        (AR, {"t": [1, 2, 2], "y": [1, 2, 3]}, {}, "several values at t 2"),
        (LAGGED, GAP, {}, "x is needed at t 3"),
        (LAGGED, {"t": [1, 1, 2], "x": [1, 2, 3], "y": [1, 2, 3]}, {}, "differs between the rows of t 1"),
        (LAGGED, ROWS, {"ahead": 2}, "--predict"),
    ],
)
def test_refusals(spec, data, options, message):
    with pytest.raises(BayesError, match=message):
        fit(spec, data, **options)


def test_what_takes_rows_as_exchangeable_refuses():
    with pytest.raises(BayesError, match="depend on each other"):
        bayesc.compile(LAGGED).emit()
    with pytest.raises(BayesError, match="read at later steps"):
        priors.leave_one_out(fit(AR, ROWS))
