"""Pairing keys: long columns by their hashes, dates that one table settles, and a key that one table names."""

import numpy as np
import polars as pl
import pytest

import bayesc
from bayesc.data.hashing import HashTable
from bayesc.data.joins.keys import GivenKeys

RATE = bayesc.compile("r ~ Gamma(1, 1); k ~ Poisson(r * e)")


@pytest.mark.parametrize("step", [1, 2**32, 1_000_003, -7])
def test_a_hash_table_finds_what_it_holds_and_nothing_else(step):
    rng = np.random.default_rng(1)
    keys, at = rng.permutation(50_000) * step, rng.integers(0, 50_000, 300_000)
    for kind in (pl.Int64, pl.String):
        known = pl.Series(keys).cast(kind)
        table = HashTable([known])
        assert (table.find([known.gather(at)]) == at).all()
        assert all(table.find([pl.Series([keys[0], (50_000 + i) * step]).cast(kind)]) is None for i in range(200))
        assert HashTable([pl.concat([known, known[77:78]])]).find([known]) is None


def test_long_keys_pair_only_as_they_are_written():
    numbers, at = pl.Series([7, 10**12, -3]), np.arange(140_000) % 3
    texts = numbers.cast(pl.String)
    for own, theirs in [([texts], [numbers]), ([numbers], [texts]), ([texts, numbers], [texts, numbers])]:
        assert (GivenKeys(theirs).pair([one.gather(at) for one in own]).rows == at).all()
    assert GivenKeys([numbers]).pair([texts.replace("7", "007").gather(at)]) is None
    assert GivenKeys([texts.replace("7", "007")]).pair([numbers.gather(at)]) is None


def test_dates_take_their_order_from_the_table_that_settles_it():
    rows = {"day": ["05/03/2026", "02/04/2026"], "k": [1, 2]}
    days = {"day": ["25/03/2026", "02/04/2026", "05/03/2026"], "e": [100, 10, 1]}
    assert RATE.fit([rows, days])["r"].mean() == pytest.approx(4 / 12)
    with pytest.raises(bayesc.BayesError, match="--dates"):
        RATE.fit([rows, days | {"day": ["2026-03-25", "2026-04-02", "2026-03-05"]}])


def test_a_key_that_only_the_table_of_groups_has():
    model = bayesc.compile("r[c] ~ Gamma(1, 1); k ~ Poisson(r[c] * e)")
    tables = [{"c": ["a", "b", "a"], "k": [1, 2, 3]}, {"n": ["a", "b"], "m": ["b", "a"], "e": [1, 10]}]
    assert model.fit(tables, key="m")["r[a]"].mean() == pytest.approx(5 / 21)
    assert model.fit(tables, key="n")["r[a]"].mean() == pytest.approx(5 / 3)


def test_times_in_two_zones_match_as_moments():
    rows = {"at": ["2013-11-03T05:00:00Z", "2013-11-03T06:00:00Z", "2013-11-03T06:00:00Z"], "k": [1, 2, 3]}
    hours = {"at": ["2013-11-03T01:00:00-05:00", "2013-11-03T01:00:00-04:00"], "e": [10, 1]}
    assert RATE.fit([rows, hours])["r"].mean() == pytest.approx(7 / 22)
    with pytest.raises(bayesc.BayesError, match="more than once"):
        RATE.fit([rows, {"at": [*hours["at"], "2013-11-03T07:00:00+01:00"], "e": [10, 1, 5]}])


def test_a_likeness_does_not_hide_the_other_ways_to_mend_a_key():
    with pytest.raises(bayesc.BayesError, match=r"did you mean N542US.*remove the row"):
        RATE.fit([{"tail": ["N426US"], "k": [1]}, {"tail": ["N542US", "X"], "e": [1, 2]}])
