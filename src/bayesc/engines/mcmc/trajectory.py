"""The No-U-Turn sampler's transitions, as a compiled loop. It sees a function pointer and a metric, never a model.

It moves in whitened coordinates z, where x = centre + scale * (z + directions' (stretch * (directions z))).
A step that loses much energy is done again in shorter ones, as in WALNUTS (Bou-Rabee, Carpenter, Kleppe and Liu 2025).
Arrays are indexed in place throughout, since a view costs more than a small model's gradient.
"""

import math
from typing import Any

import numpy as np

from bayesc.expr import Array
from bayesc.numerics.jit import loop
from bayesc.numerics.loop_source import inlined
from bayesc.numerics.primitives import address_of, call

DEEPEST = 10
DIVERGENT = 1000.0  # an error of energy
STATISTICS = ("lp", "energy", "acceptance_rate", "step_size", "n_steps", "tree_depth", "diverging")
_ROUGH = 3.0  # an error of energy in one step: several times what a tuned step has on a Normal
_SMOOTH, _UNCHANGED = 1.0, 0.1  # the error that a halved step must come within, and a change in it that is none
_HALVINGS_AT_A_WALL = 2  # a step that leaves the support may only have been too long

# A point has these rows. The points in use are the trajectory's two ends (0 and 1) and then those named here.
_X, _GRADIENT, _Z, _FORCE, _MOMENTUM = range(5)
_OFFERED, _CHOSEN, _BEFORE, _RETURNING = range(2, 6)
# A subtree is kept as the sum of its momenta, its first momentum and its last.
_SUM, _FIRST, _LAST = range(3)


@inlined
def _stretch(points: Array, at: int, source: int, target: int, directions: Array, stretch: Array) -> None:
    for k in range(len(stretch)):
        along = 0.0
        for i in range(points.shape[2]):
            along += directions[k, i] * points[at, source, i]
        along *= stretch[k]
        for i in range(points.shape[2]):
            points[at, target, i] += along * directions[k, i]


@inlined
def _evaluate(points: Array, at: int, density: tuple[int, int], metric: Any) -> float:
    """Fill in a point's x, gradient and force from its z, and return its log density."""
    centre, scale, directions, stretch = metric
    size = len(centre)
    for i in range(size):
        points[at, _X, i] = points[at, _Z, i]
    _stretch(points, at, _Z, _X, directions, stretch)
    for i in range(size):
        points[at, _X, i] = centre[i] + scale[i] * points[at, _X, i]
    address = address_of(points) + at * points.strides[0]
    log_density = call(density[0], address, address + _GRADIENT * points.strides[1], density[1])
    for i in range(size):
        points[at, _FORCE, i] = scale[i] * points[at, _GRADIENT, i]
    _stretch(points, at, _FORCE, _FORCE, directions, stretch)  # in place, as the directions are orthogonal
    return log_density


@inlined
def _leapfrog(points: Array, at: int, step: float, density: tuple[int, int], metric: Any) -> tuple[float, float]:
    """Advance one end, and return its log density and energy."""
    for i in range(points.shape[2]):
        points[at, _MOMENTUM, i] += 0.5 * step * points[at, _FORCE, i]
        points[at, _Z, i] += step * points[at, _MOMENTUM, i]
    log_density = _evaluate(points, at, density, metric)
    squares = 0.0
    for i in range(points.shape[2]):
        points[at, _MOMENTUM, i] += 0.5 * step * points[at, _FORCE, i]
        squares += points[at, _MOMENTUM, i] ** 2
    return log_density, 0.5 * squares - log_density


@inlined
def _copy(points: Array, source: int, target: int, first: int, last: int) -> None:
    for row in range(first, last + 1):
        for i in range(points.shape[2]):
            points[target, row, i] = points[source, row, i]


def _in_pieces(
    points: Array, source: int, at: int, step: float, halvings: int, energy: float, density: Any, metric: Any
) -> tuple[float, float, int]:
    """One step from `source`, in equal pieces. Returns the log density, the error of energy and the pieces done."""
    _copy(points, source, at, _Z, _MOMENTUM)
    log_density, reached, pieces = 0.0, energy, 0
    while pieces < 1 << halvings and abs(reached - energy) < np.inf:
        log_density, reached = _leapfrog(points, at, step / (1 << halvings), density, metric)
        pieces += 1
    return log_density, reached - energy, pieces


@inlined
def _is_final(log_density: float, error: float, coarser_error: float, halvings: int) -> bool:
    """Whether halving ends here: the error is small, or it stays as it was, as across a jump, or the support ends."""
    at_wall = log_density == -np.inf and halvings >= _HALVINGS_AT_A_WALL
    return abs(error) < (_SMOOTH if halvings else _ROUGH) or abs(error - coarser_error) < _UNCHANGED or at_wall


def _refine(
    points: Array, at: int, step: float, most: int, energy: float, error: float, density: Any, metric: Any
) -> tuple[float, float, int, bool]:
    """Do a rough step again from `_BEFORE`, where it had this `energy`, halving it up to `most` times.

    Returns the log density, the energy, the gradients spent, and whether the way back would be halved as often.
    Only then may the step be used, or the chain would not be reversible.
    """
    log_density, halvings, spent, final = 0.0, 0, 0, False
    while not final:
        halvings, coarser = halvings + 1, error
        log_density, error, pieces = _in_pieces(points, _BEFORE, at, step, halvings, energy, density, metric)
        spent += pieces
        final = halvings == most or _is_final(log_density, error, coarser, halvings)
    if not abs(error) < DIVERGENT:
        return log_density, energy + error, spent, True  # it ends the trajectory anyway
    coarser = np.nan
    for fewer in range(halvings):
        back, missed, pieces = _in_pieces(points, at, _RETURNING, -step, fewer, energy + error, density, metric)
        spent += pieces
        if _is_final(back, missed, coarser, fewer):
            return log_density, energy + error, spent, False
        coarser = missed
    return log_density, energy + error, spent, halvings == most or _is_final(0.0, -error, coarser, halvings)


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
    rng: np.random.Generator,
    draws: Array,
    statistics: Array,
    done: Array,
    stop: Array,
    points: Array,
    trees: Array,
    energies: Array,
) -> None:
    """Fill `draws` and `statistics`, starting from `z`.

    `density` holds the addresses of the function and its workspace. A `goal` above 0 is the acceptance rate that the
    step is tuned toward, and a rough step may have so many `halvings`. One transition in `stride` is kept, with the
    gradients and divergences of them all. `done[0]` counts the transitions, and a set `stop[0]` ends them.
    """
    size = len(z)
    for i in range(size):
        points[_CHOSEN, _Z, i] = z[i]
    chosen = _evaluate(points, _CHOSEN, density, metric)
    reversals, last_miss = 0, 0.0
    gradients, divergences = 0, 0
    for transition in range(len(draws) * stride):
        start = -chosen
        for i in range(size):
            momentum = rng.standard_normal()
            points[_CHOSEN, _MOMENTUM, i] = trees[0, _SUM, i] = trees[0, _FIRST, i] = trees[0, _LAST, i] = momentum
            start += 0.5 * momentum**2
        for side in range(2):
            _copy(points, _CHOSEN, side, _Z, _MOMENTUM)
            energies[side] = start
        weight, accepted, steps, depth, side = 1.0, 0.0, 0, 0, 0
        offered, offered_energy, chosen_energy = chosen, start, start
        ended = False
        while depth < deepest and not ended:
            if rng.random() < 0.5:
                side = 1 - side
                for i in range(size):
                    trees[0, _FIRST, i], trees[0, _LAST, i] = trees[0, _LAST, i], trees[0, _FIRST, i]
            top, new_weight = 0, 0.0
            for leaf in range(1 << depth):
                if stop[0]:
                    return
                signed, reversible = step if side else -step, True
                _copy(points, side, _BEFORE, _Z, _MOMENTUM)
                log_density, energy = _leapfrog(points, side, signed, density, metric)
                steps += 1
                if abs(energy) < np.inf:  # the step is tuned by how it does unhalved
                    accepted += math.exp(min(start - energy, 0.0))
                error = energy - energies[side]
                if halvings and not abs(error) < _ROUGH:
                    log_density, energy, spent, reversible = _refine(
                        points, side, signed, halvings, energies[side], error, density, metric
                    )
                    gradients += spent
                energies[side] = energy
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
                    _copy(points, side, _OFFERED, _X, _FORCE)
                    offered, offered_energy = log_density, energy
                top += 1
                for row in range(3):
                    for i in range(size):
                        trees[top, row, i] = points[side, _MOMENTUM, i]
                while leaf & 1 and not ended:  # each trailing 1 of its number completes a subtree
                    ended = _merge(trees, top)
                    top, leaf = top - 1, leaf >> 1
                if ended:
                    break
            if ended:
                break
            if rng.random() * weight < new_weight:
                _copy(points, _OFFERED, _CHOSEN, _X, _FORCE)
                chosen, chosen_energy = offered, offered_energy
            weight += new_weight
            depth += 1
            ended = _merge(trees, 1)

        gradients += steps
        if (transition + 1) % stride == 0:
            draw = transition // stride
            for i in range(size):
                draws[draw, i] = points[_CHOSEN, _X, i]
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


def advance(density: tuple[int, int], metric: Any, z: Array, *others: Any) -> None:
    """`_advance`, with its scratch arrays."""
    _advance(density, metric, z, *others, np.zeros((6, 5, len(z))), np.zeros((DEEPEST + 2, 3, len(z))), np.zeros(2))
