"""Markov chain Monte Carlo: `sample(part, options)` gives a `Sampled`, which is a `Result`.

Independence Metropolis serves where a pilot shows that it can, and the No-U-Turn sampler everywhere else. Only the
second is a compiled loop, and a small density needs no compiling at all.
"""

from bayesc.engines.mcmc.result import Sampled
from bayesc.engines.mcmc.sampling import sample
