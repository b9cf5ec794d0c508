"""Leave-one-out cross-validation: how well the other rows predict each row."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from bayesc.errors import DataError
from bayesc.expr import Array
from bayesc.fit.draws import draws_of, generator
from bayesc.fit.fitted import Fitted
from bayesc.report.numbers import counted
from bayesc.report.tables import PrintedTable
from bayesc.workbench.findings import Findings
from bayesc.workbench.observed import rows_of
from bayesc.workbench.row_scores import DRAWS, RowScores

_FEWEST_DRAWS = 400  # among very many rows each sways little, and few draws serve
_NUMBERS_DRAWN = 50_000_000
_NUMBERS_KEPT = 1 << 25  # 256 MB of draws; or as many as a sampler holds already
_MOST_ERROR, _MOST_SHARE_OF_SE = 1.0, 0.25  # the draws may move the total by a nat, or by this much of its own error
_MOST_REFITS = {"exact": 1000, "grid": 200, "mcmc": 20}


@dataclass(repr=False, eq=False)
class LeaveOneOut(Findings):
    pointwise: Array  # each row's log density given all the others
    counts: Array  # how often it counts
    places: Array  # a number for its outcome and its row of the table, however `if` has split the statements
    method: str
    refits: int
    _problems: Sequence[str]

    def __post_init__(self) -> None:
        self.elpd, self.se = total_and_error(self.pointwise, self.counts)
        self.figures = {"elpd": self.elpd, "se": self.se, "method": self.method, "refits": self.refits}

    def _fields(self) -> dict[str, Any]:
        return self.figures

    def _sections(self) -> list[str | PrintedTable]:
        error = f" ± {self.se:.2f}" if self.se > 0 else ""
        return [f"leave-one-out log density {self.elpd:.2f}{error} ({self.method})"]


@np.errstate(all="ignore")
def total_and_error(pointwise: Array, counts: Array) -> tuple[float, float]:
    rows, total = counts.sum(), counts @ pointwise
    spread = counts @ (pointwise - total / rows) ** 2
    return float(total), math.sqrt(rows * spread / (rows - 1)) if rows > 1 else math.nan


def leave_one_out(posterior: Fitted) -> LeaveOneOut:
    """Exact for a closed form. Otherwise by importance sampling, with a refit for each row at which that is unsafe."""
    observations = rows_of(posterior, "leave-one-out")
    for observation in observations:
        if observation.feeds_back:
            cause = f"no row of {observation.name} can be left out: its value is also read at later steps"
            raise DataError(cause, observation.span, "compare by the evidence alone, with --scores evidence")
        if observation.summary:
            cause = f"no row of {observation.name} can be left out: only their summary is known"
            raise DataError(cause, observation.span, "give the rows themselves")
    # The total's variance is about the number of unknowns over the number of draws.
    unknowns, rng = sum(one.node.size for one in posterior.graph.having("parameter")), generator(posterior)
    wanted = min(max(_NUMBERS_DRAWN // sum(one.value.size for one in observations), _FEWEST_DRAWS, unknowns), DRAWS)
    room = max(_NUMBERS_KEPT, sum(x.size for result in posterior.results for x in result.values.values()))
    draws = cache(lambda count: draws_of(posterior, count, rng, room))
    sets = [RowScores(posterior, position, draws, wanted) for position in range(len(observations))]
    for rows in sets:
        if rows.sampled and rows.unsafe.any() and posterior.method != "mcmc":
            rows.look_again(rng)
    unsafe = sum(int(rows.unsafe.sum()) for rows in sets)
    problems, refits = [], unsafe if unsafe <= _MOST_REFITS[posterior.method] else 0
    if unsafe > refits:
        problems.append(f"leave-one-out is unreliable: {counted(unsafe, 'row')} each sway the posterior too much")
    for rows in sets:
        for kind in np.flatnonzero(rows.unsafe).tolist() if refits else ():
            rows.scores[kind], rows.variances[kind] = rows.by_refit(kind, problems), 0
    pointwise = np.concatenate([rows.scores[rows.kinds] for rows in sets])
    counts = np.concatenate([rows.weights / rows.removed for rows in sets])
    error = math.sqrt(counts @ np.concatenate([rows.variances[rows.kinds] for rows in sets]))
    if not problems and error > max(_MOST_ERROR, _MOST_SHARE_OF_SE * total_and_error(pointwise, counts)[1]):
        problems.append(f"leave-one-out is unreliable: with other draws its total would differ by about {error:.1f}")
    names = sorted({one.name for one in observations})
    places = np.concatenate([names.index(rows.observation.name) * 2**40 + rows.places for rows in sets])
    method = "psis" if posterior.method == "mcmc" or any(rows.sampled for rows in sets) else posterior.method
    return LeaveOneOut(pointwise, counts, places, method, refits, list(dict.fromkeys(problems)))
