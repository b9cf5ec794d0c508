"""Solves a sum of Matérn processes on a line in linear time, by its state-space form (Hartikainen and Särkkä 2010)."""

import math
from functools import partialmethod

import numpy as np
from scipy.linalg import block_diag

from bayesc.numerics.arrays import Array
from bayesc.numerics.processes import filter_loops as loops
from bayesc.numerics.processes.evidence import Evidence
from bayesc.numerics.processes.kernels import SHAPES, Kernel

# By the number of states, which are the process and its derivatives in units of the decay length: their covariance,
# and the nilpotent part of the drift.
_STATIONARY = {1: [[1.0]], 2: [[1.0, 0], [0, 1]], 3: [[1, 0, -1 / 3], [0, 1 / 3, 0], [-1 / 3, 0, 1]]}
_NILPOTENT = {1: [[0.0]], 2: [[1.0, 1], [-1, -1]], 3: [[1.0, 1, 0], [0, 1, 1], [-1, -3, -2]]}
_AT_ONCE = 1e300  # the rate at which white noise forgets


class Markov:
    """A stack of groups with equally many points, in rising order. Arrays are laid out as those of `Dense`."""

    def __init__(self, kernel: Kernel, points: Array) -> None:
        self.kernel, self.gaps = kernel, np.diff(points[..., 0], prepend=points[:, :1, 0])
        self.orders = [SHAPES[factor.name].states for (factor,) in kernel.terms]
        self.reads = tuple(float(state == 0) for order in self.orders for state in range(order))
        nilpotent = block_diag(*(_NILPOTENT[order] for order in self.orders))
        self.powers = np.array([np.eye(len(nilpotent)), nilpotent, nilpotent @ nilpotent / 2])
        self.stationary = block_diag(*(_STATIONARY[order] for order in self.orders))

    def _run(self, task: int, seen: Evidence) -> tuple[Array, Array]:
        arguments = seen.arguments.swapaxes(0, 1)
        own = [factor.own(arguments) for (factor,) in self.kernel.terms]
        rates = [
            math.sqrt(2 * order - 1) / given[1] if len(given) > 1 else np.full(given[0].shape, _AT_ONCE)
            for given, order in zip(own, self.orders, strict=True)
        ]
        state_rates, variances = (
            np.repeat(np.stack(one, -1), self.orders, -1) for one in (rates, [given[0] ** 2 for given in own])
        )
        stationary, scales = variances[..., None] * self.stationary, seen.scale[:, None] * np.ones(len(self.gaps))
        if task in (loops.COLOUR, loops.COLOUR_TRANSPOSED):
            scales = scales / self.kernel.variance(arguments)
        results = np.empty((seen.case_count, *seen.values.shape[1:]))
        logs = np.empty(results.shape[:2])
        given = (state_rates, stationary, scales, seen.weights, np.array(seen.values, order="C"))
        for case, group in np.ndindex(logs.shape):
            rate, prior, scale, weights, values = (array[case % len(array), group] for array in given)
            model = self.reads, self.powers, np.array(rate), np.array(prior), self.gaps[group]
            logs[case, group] = loops.run(task, *model, scale * weights, values, results[case, group])
        return (results[..., 0] if task == loops.VARIANCES else results), logs

    whiten = partialmethod(_run, loops.WHITEN)
    smooth = partialmethod(_run, loops.SMOOTH)
    variances = partialmethod(_run, loops.VARIANCES)
    colour = partialmethod(_run, loops.COLOUR)
    colour_transposed = partialmethod(_run, loops.COLOUR_TRANSPOSED)
