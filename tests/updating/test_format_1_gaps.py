"""Files of the first release whose rows are now read otherwise still open, with the numbers that it gave."""

from math import nan
from pathlib import Path

import pytest

import bayesc

FILES = Path(__file__).with_name("format_1_gaps")


@pytest.mark.parametrize(
    ("name", "saved", "batch", "updated"),
    [
        ("degrees", -93.774358138682, {"y": [0.1]}, -97.891294679052),
        ("open", -65.178408353192, {"lo": [1], "hi": [1]}, -66.605010912254),
        ("vector", -172.750082822939, {"u": [1], "v": [1]}, -174.972833741808),
        ("both_missing", -165.361649841178, {"x": [1, nan], "y": [1, nan]}, -167.627959753227),
    ],
)
def test_the_evidence_is_as_it_was(name, saved, batch, updated):
    posterior = bayesc.restore(FILES / f"{name}.json")
    assert posterior.log_evidence == pytest.approx(saved, abs=1e-9)
    assert posterior.update(batch).log_evidence == pytest.approx(updated, abs=1e-9)
