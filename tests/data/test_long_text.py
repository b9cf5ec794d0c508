import numpy as np
import polars as pl
import pytest

from bayesc.data.series import from_polars


@pytest.mark.parametrize("odd", ["b", "rare", None])
@pytest.mark.parametrize("row", [0, 1])
def test_a_level_is_found_whether_or_not_the_sample_holds_it(odd, row):
    texts = ["c", "a", "b"] * 50_000
    texts[row] = odd
    codes, levels, *_ = from_polars(pl.Series(texts))
    assert np.array(levels)[codes].tolist() == [text or "" for text in texts]
    assert levels[:3] == ["a", "b", "c"]
