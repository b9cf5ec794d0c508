"""Deterministic quadrature, and summation, over up to three unknowns: `solve(part, options)`.

It raises `NotConverged` when a sampler should take over, and `ImproperError` when the posterior is no distribution.
"""

from contextlib import nullcontext

import numpy as np

from bayesc.engines.grid.posterior import Posterior
from bayesc.engines.grid.result import GridResult
from bayesc.engines.grid.target import NotConverged, Target
from bayesc.engines.result import Options, Result
from bayesc.numerics import effort
from bayesc.plan.part import Part

_PATIENCE_WHEN_FORCED = 20
_FACTORS, _FACTORS_WITH_ESTIMATE = 150, 13  # for each axis, that a large block or a process usually takes


@np.errstate(all="ignore")
def solve(part: Part, options: Options, lattice_only: bool = False) -> Result:
    with options.stage("integrating (at most)") as tell:  # as a rule, a grid knows only how much work it may take
        target = Target(part, _PATIENCE_WHEN_FORCED if options.method == "grid" else 1)
        factors = target.size * (_FACTORS_WITH_ESTIMATE if target.estimated else _FACTORS)
        is_counted = target.interpolated and target.expensive
        target.tell = None if is_counted else tell
        with effort.counted(tell, factors) if is_counted else nullcontext():
            result = GridResult(part, Posterior(target, lattice_only), may_draw=options.method != "grid")
    target.tell = None
    return result
