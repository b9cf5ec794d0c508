import numpy as np
import pytest

import bayesc

MODEL = bayesc.compile("u[area] ~ ICAR(1, edges=[a, b]); y ~ Normal(u[area], 0.5)")
EDGES = {"a": ["p", "q"], "b": ["q", "s"]}
FIRST, LATER = {"area": ["p", "q"], "y": [2.3, 3.1]}, {"area": ["p", "q", "s"], "y": [2.6, 4.5, 2.9]}


@pytest.mark.parametrize("batch", [LATER, [LATER, EDGES]])
def test_the_edges_of_a_map_are_no_rows(batch, tmp_path):
    MODEL.fit([FIRST, EDGES]).save(tmp_path / "state.json")
    prior, at = np.linalg.pinv([[1, -1, 0], [-1, 2, -1], [0, -1, 1]]), [0, 1, 0, 1, 2]
    expected = prior[:, at] @ np.linalg.solve(prior[np.ix_(at, at)] + np.eye(5) / 4, FIRST["y"] + LATER["y"])
    assert bayesc.restore(tmp_path / "state.json").update(batch)["u"].mean() == pytest.approx(expected)


def test_a_batch_cannot_redraw_the_map():
    with pytest.raises(bayesc.DataError, match="differs from what the earlier data gave"):
        MODEL.fit([FIRST, EDGES]).update([LATER, {"a": ["p", "p"], "b": ["q", "s"]}])
