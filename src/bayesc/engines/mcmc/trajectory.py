"""The No-U-Turn sampler's transitions, as a compiled loop. It sees a function pointer and a metric, never a model."""

import math
from typing import Any

import numpy as np

from bayesc.codegen.assembly import LANES
from bayesc.codegen.loops import aligned_zeros
from bayesc.engines.mcmc.leapfrog import (
    CHOSEN,
    DIVERGENT,
    FORCE,
    MOMENTUM,
    OFFERED,
    ROUGH,
    X,
    Z,
    copy,
    evaluate,
    leapfrog,
    refine,
)
from bayesc.engines.mcmc.metric import Metric
from bayesc.engines.mcmc.swaps import Swaps, swap
from bayesc.expr import Array
from bayesc.numerics.jit import loop
from bayesc.numerics.loop_source import inlined

DEEPEST = 10
STATISTICS = ("lp", "energy", "acceptance_rate", "step_size", "n_steps", "tree_depth", "diverging")


# A subtree is kept as the sum of its momenta, its first momentum and its last.
_SUM, _FIRST, _LAST = range(3)


@inlined
def _merge(trees: Array, top: int) -> bool:
    """Join the top subtree to the one below. Has the whole turned back, or either half with its neighbouring point?"""
    a = b = c = d = e = f = 0.0
    for i in range(trees.shape[2]):
        old, start, before = trees[top - 1, _SUM, i], trees[top - 1, _FIRST, i], trees[top - 1, _LAST, i]
        new, after, end = trees[top, _SUM, i], trees[top, _FIRST, i], trees[top, _LAST, i]
        a, b = a + (old + new) * start, b + (old + new) * end
        c, d = c + (old + after) * start, d + (old + after) * after
        e, f = e + (new + before) * before, f + (new + before) * end
    for i in range(trees.shape[2]):
        trees[top - 1, _SUM, i] += trees[top, _SUM, i]
        trees[top - 1, _LAST, i] = trees[top, _LAST, i]
    return min(a, b, c, d, e, f) <= 0


@loop
def _advance(
    density: tuple[int, int],
    metric: Any,
    z: Array,
    step: float,
    goal: float,
    deepest: int,
    halvings: int,
    stride: int,
    swaps: Swaps,
    rng: np.random.Generator,
    draws: Array,
    statistics: Array,
    done: Array,
    stop: Array,
    points: Array,
    trees: Array,
) -> None:
    """Fill `draws` and `statistics`, starting from `z`.

    `density` holds the addresses of the function and its workspace. A `goal` above 0 is the acceptance rate that the
    step is tuned toward, and a rough step may have so many `halvings`. One transition in `stride` is kept, with the
    gradients and divergences of them all. `done[0]` counts the transitions, and a set `stop[0]` ends them.
    """
    size = len(z)
    for i in range(size):
        points[CHOSEN, Z, i] = z[i]
    chosen = evaluate(points, CHOSEN, density, metric)
    reversals, last_miss = 0, 0.0
    gradients, divergences = 0, 0
    for transition in range(len(draws) * stride):
        start = -chosen
        for i in range(size):
            momentum = rng.standard_normal()
            points[CHOSEN, MOMENTUM, i] = trees[0, _SUM, i] = trees[0, _FIRST, i] = trees[0, _LAST, i] = momentum
            start += 0.5 * momentum**2
        near, far, spare = 0, 1, 2  # the end that grows, the other, and where the next step goes
        for end in (near, far):
            copy(points, CHOSEN, end, Z, MOMENTUM)
        near_energy = far_energy = start
        weight, accepted, steps, depth, side = 1.0, 0.0, 0, 0, 0
        offered, offered_energy, chosen_energy = chosen, start, start
        ended = False
        while depth < deepest and not ended:
            if rng.random() < 0.5:
                side, near, far, near_energy, far_energy = 1 - side, far, near, far_energy, near_energy
                for i in range(size):
                    trees[0, _FIRST, i], trees[0, _LAST, i] = trees[0, _LAST, i], trees[0, _FIRST, i]
            top, new_weight = 0, 0.0
            for leaf in range(1 << depth):
                if stop[0]:
                    return
                signed, reversible = step if side else -step, True
                near, spare = spare, near
                log_density, energy = leapfrog(points, spare, near, signed, density, metric)
                steps += 1
                if abs(energy) < np.inf:  # the step is tuned by how it does unhalved
                    accepted += math.exp(min(start - energy, 0.0))
                error = energy - near_energy
                if halvings and not abs(error) < ROUGH:
                    log_density, energy, spent, reversible = refine(
                        points, spare, near, signed, halvings, near_energy, error, density, metric
                    )
                    gradients += spent
                near_energy = energy
                if not abs(energy - start) < (np.inf if energy < start else DIVERGENT):
                    # A step out of the support ends the trajectory, but is no failure of the integrator.
                    divergences += log_density != -np.inf
                    ended = True
                if ended or not reversible:
                    ended = True
                    break
                leaf_weight = math.exp(min(start - energy, 600.0))
                new_weight += leaf_weight
                if leaf == 0 or rng.random() * new_weight < leaf_weight:
                    copy(points, near, OFFERED, X, FORCE)
                    offered, offered_energy = log_density, energy
                top += 1
                for i in range(points.shape[2]):
                    trees[top, _SUM, i] = trees[top, _FIRST, i] = trees[top, _LAST, i] = points[near, MOMENTUM, i]
                while leaf & 1 and not ended:  # each trailing 1 of its number completes a subtree
                    ended = _merge(trees, top)
                    top, leaf = top - 1, leaf >> 1
                if ended:
                    break
            if ended:
                break
            if rng.random() * weight < new_weight:
                copy(points, OFFERED, CHOSEN, X, FORCE)
                chosen, chosen_energy = offered, offered_energy
            weight += new_weight
            depth += 1
            ended = _merge(trees, 1)

        gradients += steps + swaps.tries
        if swaps.tries:
            landed = swap(points, chosen, swaps, density, metric, rng)
            chosen, chosen_energy = landed, chosen_energy + chosen - landed
        if (transition + 1) % stride == 0:
            draw = transition // stride
            for i in range(size):
                draws[draw, i] = points[CHOSEN, X, i]
            record = (chosen, chosen_energy, accepted / steps, step, 1.0 * gradients, 1.0 * depth, 1.0 * divergences)
            for i in range(len(record)):
                statistics[draw, i] = record[i]
            gradients = divergences = 0
        done[0] += 1
        if goal > 0:
            # Kesten's rule: the gain falls only as the miss changes sign, so a step of the wrong order is soon left.
            miss = accepted / steps - goal
            reversals += miss * last_miss < 0
            step, last_miss = step * math.exp(miss * 3.0 / (2 + reversals)), miss


def advance(density: tuple[int, int], metric: Metric, z: Array, *others: Any) -> None:
    """`_advance`, with its scratch arrays. Rows are padded with zeros to whole cache lines, and directions to fours."""
    size, rank = len(z), len(metric.stretch)
    width, height = -(-size // LANES) * LANES, -(-rank // 4) * 4
    centre, scale, directions, stretch = *aligned_zeros(2, width), aligned_zeros(height, width), np.zeros(height)
    centre[:size], scale[:size], directions[:rank, :size], stretch[:rank] = metric
    scratch = aligned_zeros(6, 5, width), aligned_zeros(DEEPEST + 2, 3, width)
    _advance(density, (centre, scale, directions, stretch), z, *others, *scratch)
