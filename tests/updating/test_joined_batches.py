"""Batches of joined tables give what one fit gives, however the tables come together."""

import numpy as np
import pandas as pd
import pytest

import bayesc

RNG = np.random.default_rng(0)
NAMES = np.array(list("ABCDEF"))
TEAMS = pd.DataFrame({"team": NAMES[::-1], "rating": [0.3, -1, 2, 0.5, 1, -0.7]})
HOME = np.r_[0, 1, 0, 1, RNG.integers(0, 5, 26)]  # F plays only away
AWAY = np.r_[1, 0, 1, 0, (HOME[4:] + RNG.integers(1, 6, 26)) % 6]
GAMES = pd.DataFrame({"home": NAMES[HOME], "away": NAMES[AWAY], "y": RNG.normal(size=30)})
SALES = pd.DataFrame({"team": NAMES[HOME], "x": RNG.normal(size=30), "y": RNG.normal(size=30)})
VISITS = pd.DataFrame({"team": NAMES[AWAY[:20]], "x": RNG.normal(size=20), "z": RNG.normal(size=20)})

LEAGUES = [
    "skill[home] ~ Normal(rating, 1); y ~ Normal(skill[home] - skill[away], 1)",
    "b ~ Normal(0, 1); y ~ Normal(b * (rating[home] - rating[away]), 1)",
    "b ~ Normal(0, 1); skill[home] ~ Normal(b * rating, 1); y ~ Normal(skill[home] - skill[away] + rating[away], 1)",
    "b ~ Normal(0, 1); y ~ Normal(b * (rating[home] - mean(rating)) - rating[away], 1)",
    "skill[home] ~ Normal(rating - mean(rating), 1); y ~ Normal(skill[home] - skill[away], 1)",
    "b ~ Normal(0, 1); skill[home] = b * rating; y ~ Normal(skill[home] - skill[away], 1)",
    'levels home = ["F", "E", "D", "C", "B", "A"]; skill[home] ~ Normal(rating, 1); y ~ Normal(skill[home], 1)',
]
TWO_OUTCOMES = "y ~ Normal(a[team] + b * x, 1); z ~ Normal(a[team] - x, 2); b ~ Normal(0, 1)"


def assert_same(found, expected):
    assert found.log_evidence == pytest.approx(expected.log_evidence, abs=1e-8)
    for name in (quantity.name for quantity in expected.graph.having("parameter")):
        assert found.labels(name) == expected.labels(name)
        np.testing.assert_allclose(found[name].mean(), expected[name].mean(), atol=1e-8)
    assert " @ " not in found.summary()


def through_files(posterior, batches, path):
    for batch in batches:
        posterior.save(path)
        posterior = bayesc.restore(path).update(batch)
    return posterior


@pytest.mark.parametrize("first", [4, 6, 20])
@pytest.mark.parametrize("spec", LEAGUES)
def test_a_league_week_by_week(spec, first, tmp_path):
    model, weeks = bayesc.compile(spec), [GAMES[first:25], GAMES.iloc[25].to_dict(), [GAMES[26:], TEAMS]]
    assert_same(through_files(model.fit([GAMES[:first], TEAMS]), weeks, tmp_path / "s"), model.fit([GAMES, TEAMS]))


def test_headers_that_are_not_spelt_as_the_spec_spells_them(tmp_path):
    model = bayesc.compile("skill[home] ~ Normal(0, 1); y ~ Normal(skill[home] - skill[away], 1)")
    games = GAMES.rename(columns=str.title)
    assert_same(through_files(model.fit(games[:20]), [games[20:25], GAMES[25:]], tmp_path / "s"), model.fit(GAMES))


def test_new_ratings_serve_only_the_rows_that_follow():
    later = TEAMS.assign(rating=TEAMS.rating * 2)
    posterior = bayesc.compile(LEAGUES[1]).fit([GAMES[:10], TEAMS]).update([GAMES[10:20], later]).update(GAMES[20:])
    rating = TEAMS.set_index("team").rating
    gap = (GAMES.home.map(rating) - GAMES.away.map(rating)) * np.where(GAMES.index < 10, 1, 2)
    assert posterior["b"].mean() == pytest.approx(gap @ GAMES.y / (1 + gap @ gap))


def test_a_level_cannot_change_its_prior():
    posterior = bayesc.compile(LEAGUES[0]).fit([GAMES[:20], TEAMS])
    with pytest.raises(bayesc.BayesError, match="rating"):
        posterior.update([GAMES[20:], TEAMS.assign(rating=TEAMS.rating * 2)])


@pytest.mark.parametrize(
    "batches",
    [
        [[SALES[:9], VISITS[:5]], [SALES[9:12], VISITS[5:]], [SALES[12:]]],
        [[SALES[:4], VISITS[:9]], [VISITS[9:]], [SALES[4:]]],
        [[SALES[:9]], [VISITS[:3]], [SALES[9:], VISITS[3:]]],
        [[VISITS[:9]], [SALES[:20], VISITS[9:]], [SALES[20:]]],
        [[SALES[:9]], [SALES[9:], VISITS[:5]], [VISITS[5:]]],
    ],
)
@pytest.mark.parametrize("prior", ["0", "rating"])
def test_two_tables_of_outcomes_that_share_columns(prior, batches, tmp_path):
    model, teams = bayesc.compile(f"a[team] ~ Normal({prior}, 1); {TWO_OUTCOMES}"), [TEAMS] * (prior != "0")
    found = through_files(model.fit([*batches[0], *teams]), batches[1:], tmp_path / "s")
    assert_same(found, model.fit([SALES, VISITS, *teams]))


@pytest.mark.parametrize(
    "spec",
    [
        "a[team] ~ Normal(0, 1); y ~ Normal(a[team], 1); total = a @ rating",
        "share ~ Dirichlet(1); team ~ Categorical(share); total = share @ rating",
    ],
)
def test_a_sum_over_the_levels_takes_in_those_of_a_later_batch(spec, tmp_path):
    model = bayesc.compile(spec)
    found = through_files(model.fit([SALES[:4], TEAMS]), [SALES[4:]], tmp_path / "s")
    assert_same(found, model.fit([SALES, TEAMS]))
    means = found["a" if "a" in found else "share"].mean()
    assert found.expect("total") == pytest.approx(means @ TEAMS.set_index("team").rating[list("ABCDE")])


@pytest.mark.parametrize(
    ("statement", "prior_mean"),
    [
        ("a[team] ~ Normal(rating[team] - mean(rating), 1)", 0.3 - TEAMS.rating.mean()),
        ("a[team] ~ Normal(rating + budget, 1)", 5.3),
        ("a[team] ~ Normal(rating + wealth, 1)", 20.3),
        ("b ~ Normal(0, 1); c[team] ~ Normal(0, 1); a[team] = c[team] + rating + b * (rating - 0.3)", 0.3),
    ],
)
def test_a_declared_level_with_no_row_takes_its_values_from_any_table(statement, prior_mean, tmp_path):
    model = bayesc.compile(f"levels team = {NAMES.tolist()}; {statement}; y ~ Normal(a[team], 1)".replace("'", '"'))
    tables = [TEAMS.assign(region=list("nssnns"))]
    tables += [{"team": NAMES, "budget": np.arange(6)}] * ("budget" in statement)
    tables += [{"region": ["s", "n"], "wealth": [10, 20]}] * ("wealth" in statement)
    whole = model.fit([SALES, *tables])
    assert whole["a[F]"].mean() == pytest.approx(prior_mean)
    assert_same(through_files(model.fit([SALES[:9], *tables]), [SALES[9:20], SALES[20:]], tmp_path / "s"), whole)


def test_partitions_are_joined_one_by_one():
    dask, frames = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")
    model = bayesc.compile("a[team] ~ Normal(rating, 1); y ~ Normal(a[team], 1); total = a @ rating")
    rows = SALES.sort_values("team", ignore_index=True)
    with dask.config.set(scheduler="synchronous"):
        found = model.fit([frames.from_pandas(rows[:20], npartitions=3), TEAMS])
        assert len(found.dataset["y"].values) < 20
        found = found.update(frames.from_pandas(rows[20:], npartitions=2))
    assert found.expect("total") == pytest.approx(model.fit([rows, TEAMS]).expect("total"))


def test_a_predictor_that_is_missing_only_in_a_later_batch(tmp_path):
    model = bayesc.compile("m ~ Normal(0, 3); x ~ Normal(m, 1); observe x; y ~ Normal(2 * x, 1)")
    rows = SALES.assign(x=SALES.x.mask(SALES.index == 27))
    assert_same(through_files(model.fit(rows[:15]), [rows[15:25], rows[25:]], tmp_path / "s"), model.fit(rows))
