"""Deterministic quadrature, and summation, over up to three unknowns: `solve(part, options)`.

It raises `NotConverged` when a sampler should take over, and `ImproperError` when the posterior is no distribution.
"""

import numpy as np

from bayesc.engines.grid.posterior import Posterior
from bayesc.engines.grid.result import GridResult
from bayesc.engines.grid.target import NotConverged, Target
from bayesc.engines.result import Options, Result
from bayesc.plan.part import Part

_PATIENCE_WHEN_FORCED = 20


@np.errstate(all="ignore")
def solve(part: Part, options: Options, lattice_only: bool = False) -> Result:
    with options.stage("integrating (at most)") as tell:  # a grid knows only how much work it may take
        target = Target(part, _PATIENCE_WHEN_FORCED if options.method == "grid" else 1)
        target.tell = tell
        result = GridResult(part, Posterior(target, lattice_only), may_draw=options.method != "grid")
    target.tell = None
    return result
