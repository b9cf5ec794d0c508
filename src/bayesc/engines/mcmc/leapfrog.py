"""One step of Hamiltonian motion, for compiled loops.

It moves in whitened coordinates z, where x = centre + scale * (z + directions' (stretch * (directions z))).
A step that loses much energy is done again in shorter ones, as in WALNUTS (Bou-Rabee, Carpenter, Kleppe and Liu 2025).
Arrays are indexed in place throughout, since a view costs more than a small model's gradient.
"""

from typing import Any

import numpy as np

from bayesc.expr import Array
from bayesc.numerics.loop_source import inlined
from bayesc.numerics.primitives import address_of, call

DIVERGENT = 1000.0  # an error of energy
ROUGH = 3.0  # an error of energy in one step: several times what a tuned step has on a Normal
_SMOOTH, _UNCHANGED = 1.0, 0.1  # the error that a halved step must come within, and a change in it that is none
_HALVINGS_AT_A_WALL = 2  # a step that leaves the support may only have been too long

# A point has these rows. The points in use are three for the trajectory's two ends and the next step, then these.
X, GRADIENT, Z, FORCE, MOMENTUM = range(5)
OFFERED, CHOSEN, _RETURNING = range(3, 6)


@inlined
def _stretch(points: Array, at: int, source: int, target: int, directions: Array, stretch: Array) -> None:
    """Fills one row with another, stretched. Directions come in fours, so that one sum need not wait for another."""
    for i in range(points.shape[2]):
        points[at, target, i] = points[at, source, i]
    for k in range(0, len(stretch), 4):
        a = b = c = d = 0.0
        for i in range(points.shape[2]):
            x = points[at, source, i]
            a, b = a + directions[k, i] * x, b + directions[k + 1, i] * x
            c, d = c + directions[k + 2, i] * x, d + directions[k + 3, i] * x
        a, b, c, d = a * stretch[k], b * stretch[k + 1], c * stretch[k + 2], d * stretch[k + 3]
        for i in range(points.shape[2]):
            points[at, target, i] += (
                a * directions[k, i] + b * directions[k + 1, i] + c * directions[k + 2, i] + d * directions[k + 3, i]
            )


@inlined
def density_at(points: Array, at: int, density: tuple[int, int]) -> float:
    """The log density at a point's x. Its gradient is filled in."""
    address = address_of(points) + at * points.strides[0]
    return call(density[0], address, address + GRADIENT * points.strides[1], density[1])


@inlined
def evaluate(points: Array, at: int, density: tuple[int, int], metric: Any) -> float:
    """Fill in a point's x, gradient and force from its z, and return its log density."""
    centre, scale, directions, stretch = metric
    _stretch(points, at, Z, X, directions, stretch)
    for i in range(points.shape[2]):
        points[at, X, i] = centre[i] + scale[i] * points[at, X, i]
    log_density = density_at(points, at, density)
    for i in range(points.shape[2]):
        points[at, GRADIENT, i] *= scale[i]
    _stretch(points, at, GRADIENT, FORCE, directions, stretch)
    return log_density


@inlined
def leapfrog(points: Array, source: int, at: int, step: float, density: Any, metric: Any) -> tuple[float, float]:
    """One step from `source`, which is left as it is unless it is `at`. Returns the log density and the energy.

    With its drift shortened thus, a step up to 1 is an exact rotation on a standard Normal. Only what the metric leaves
    of the posterior's shape then costs energy, however many dimensions there are.
    """
    drift = step / (1 + min(step * step, 1.0) / 4)
    for i in range(points.shape[2]):
        momentum = points[source, MOMENTUM, i] + 0.5 * step * points[source, FORCE, i]
        points[at, Z, i], points[at, MOMENTUM, i] = points[source, Z, i] + drift * momentum, momentum
    log_density = evaluate(points, at, density, metric)
    squares = 0.0
    for i in range(points.shape[2]):
        points[at, MOMENTUM, i] += 0.5 * step * points[at, FORCE, i]
        squares += points[at, MOMENTUM, i] ** 2
    return log_density, 0.5 * squares - log_density


@inlined
def copy(points: Array, source: int, target: int, first: int, last: int) -> None:
    for row in range(first, last + 1):
        for i in range(points.shape[2]):
            points[target, row, i] = points[source, row, i]


def _in_pieces(
    points: Array, source: int, at: int, step: float, halvings: int, energy: float, density: Any, metric: Any
) -> tuple[float, float, int]:
    """One step from `source`, in equal pieces. Returns the log density, the error of energy and the pieces done."""
    copy(points, source, at, Z, MOMENTUM)
    log_density, reached, pieces = 0.0, energy, 0
    while pieces < 1 << halvings and abs(reached - energy) < np.inf:
        log_density, reached = leapfrog(points, at, at, step / (1 << halvings), density, metric)
        pieces += 1
    return log_density, reached - energy, pieces


@inlined
def _is_final(log_density: float, error: float, coarser_error: float, halvings: int) -> bool:
    """Whether halving ends here: the error is small, or it stays as it was, as across a jump, or the support ends."""
    at_wall = log_density == -np.inf and halvings >= _HALVINGS_AT_A_WALL
    return abs(error) < (_SMOOTH if halvings else ROUGH) or abs(error - coarser_error) < _UNCHANGED or at_wall


def refine(
    points: Array, source: int, at: int, step: float, most: int, energy: float, error: float, density: Any, metric: Any
) -> tuple[float, float, int, bool]:
    """Do a rough step again from `source`, where it had this `energy`, halving it up to `most` times.

    Returns the log density, the energy, the gradients spent, and whether the way back would be halved as often.
    Only then may the step be used, or the chain would not be reversible.
    """
    log_density, halvings, spent, final = 0.0, 0, 0, False
    while not final:
        halvings, coarser = halvings + 1, error
        log_density, error, pieces = _in_pieces(points, source, at, step, halvings, energy, density, metric)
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
