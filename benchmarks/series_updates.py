"""The CPU time of an update by one step, with its last state and evidence, after 1,000 and after 100,000 steps.

The goal is a ratio under 1.5. The first update also reads the state from the fit, and is shown apart.

python benchmarks/series_updates.py
"""

import statistics
import time

import numpy as np

import bayesc

SPECS = {
    "level": "s[first] ~ Normal(0, 3); s[t] ~ Normal(s[t - 1], 0.5); y ~ Normal(s[t], 1)",
    "season": """s[first] ~ Normal(0, 3); s[t] ~ Normal(s[t - 1], 0.5)
        q[first] ~ Normal(0, 3); q[t] ~ Normal(-sum(q[t - seq(1, 3)]), 0.2); y ~ Normal(s[t] + q[t], 1)""",
    "chain": """moves = [[0.9, 0.1], [0.2, 0.8]]; mu = [-1, 1]
        s[first] ~ Categorical([0.5, 0.5]); s[t] ~ Categorical(moves[s[t - 1]]); y ~ Normal(mu[s[t]], 1)""",
}
UPDATES = 30


def milliseconds(spec, steps):
    """Of the first update, of a later one, and of the whole fit that the updates spared."""
    y = np.random.default_rng(0).normal(size=steps + UPDATES)
    model, marks = bayesc.compile(spec), []
    posterior = model.fit({"t": np.arange(steps), "y": y[:steps]})
    marks.append(time.process_time())
    for t in range(steps, len(y)):
        posterior = posterior.update({"t": t, "y": y[t]})
        found = posterior["s[last]"].mean(), posterior.log_evidence
        marks.append(time.process_time())
    whole = model.fit({"t": np.arange(len(y)), "y": y})
    assert np.allclose(found, (whole["s[last]"].mean(), whole.log_evidence), rtol=1e-9)
    first, *later, refit = 1000 * np.diff([*marks, time.process_time()])
    return first, statistics.median(later), refit


if __name__ == "__main__":
    for name, spec in SPECS.items():
        short, long = (milliseconds(spec, steps) for steps in (1000, 100_000))
        for steps, (first, later, refit) in (("1,000", short), ("100,000", long)):
            print(f"{name:7} {steps:>8} steps: first {first:6.1f} ms, later {later:5.1f} ms, a refit {refit:6.1f} ms")
        print(f"{name:7} ratio {long[1] / short[1]:.2f}")
