"""The transitions on a whitened field, as compiled loops. They see function pointers and a matrix, never a model.

The field is x = centre + T (shift + z), where T T' is the inverse of the approximate precision, and both T and the
shift depend on the hyperparameters. A log weight is the exact log density of the hyperparameters and z, less that of a
standard Normal z. It would not depend on z if the approximation were exact.

Where parts of the field sum to 0, z is projected onto the directions that keep the sums. The rest of z stays Normal.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesc.engines.mcmc.trajectory import DIVERGENT
from bayesc.engines.mcmc.whitened.proposal import TAIL, Proposal
from bayesc.expr import Array
from bayesc.numerics.jit import loop
from bayesc.numerics.primitives import address_of, borrow, call, give_back

STATISTICS = ("lp", "acceptance_rate", "step_size", "n_steps", "diverging", "log_weight", "accepted", "least_pivot")
MOST_STEPS = 64
_SHORTEST, _LONGEST = 0.5 * math.pi, 0.68 * math.pi  # turns: just past a quarter circle makes up for refusals
# Kicks of tan(step) are exact to first order for a quadratic log weight. That suits the other terms only so far.
_STRONGEST, _LONG = 1.2, 1.2
_ANTITHETIC, _LOCAL = -0.6, 0.8  # correlations of an offer with what is held; the second leaves a heavy weight
_CAUTIOUS = 0.1  # the share of trajectories with shorter steps, which reach where the density is more curved


class Layout(NamedTuple):
    """The field's elements are in the order of the factor."""

    starts: Array
    indices: Array
    updates: Array  # where each product of the elimination goes, in turn
    sweeps: Array  # (2, 3, count): for each solve, the entries of the triangle with their targets and sources
    slots: Array  # of each cell: a place in the factor, or after it in the gradient at the centre
    coefficients: Array
    cells: Array
    centre: Array
    directions: Array  # as in a `Metric`: what the factor leaves unwhitened
    stretch: Array
    sums: Array  # orthonormal rows, each of which is 0 on the field
    zeros: Array  # elements that are always 0, so that nothing depends on their z
    axes: Array  # each axis of the density's point that belongs to the field, with its element
    elements: Array
    folded: Array  # (2, count): an axis, and a second element of which it gets a multiple
    multiples: Array
    hyperparameter_axes: Array
    factors: Array  # (3, count): of each coefficient, among the values of the nodes
    nodes: int  # the addresses of two compiled functions
    density: int


class Frame(NamedTuple):
    """The map from z at one value of the hyperparameters, and the point that z was last mapped to."""

    factor: Array  # and after it the shift
    scales: Array
    normals: Array  # orthonormal rows: the directions of z that would change the sums
    numbers: Array
    point: Array
    gradient: Array
    nodes: Array  # the point of that function, and their values
    coefficients: Array
    workspace: Array
    node_workspace: Array


_LOG_VOLUME, _LEAST_PIVOT, _LOG_DENSITY = range(3)


def _call(function: int, point: Array, gradient: Array, workspace: Array) -> float:
    return call(function, address_of(point), address_of(gradient), address_of(workspace))


def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


def _add(target: Array, multiple: float, source: Array) -> None:
    for i in range(len(target)):
        target[i] += multiple * source[i]


def _copy(target: Array, source: Array) -> None:
    for i in range(len(target)):
        target[i] = source[i]


def _stretch(layout: Layout, x: Array) -> None:
    for k in range(len(layout.stretch)):
        _add(x, layout.stretch[k] * _dot(layout.directions[k], x), layout.directions[k])


def _project(normals: Array, count: int, x: Array) -> None:
    for k in range(count):
        _add(x, -_dot(normals[k], x), normals[k])


def _eliminate(layout: Layout, factor: Array) -> None:
    """As `sparse_loops.eliminate`. For thousands of factors of one pattern, it pays to list the places."""
    starts, updates, k = layout.starts, layout.updates, np.uint64(0)
    for j in range(len(starts) - 1):
        first, end, one = np.uint64(starts[j]), np.uint64(starts[j + 1]), np.uint64(1)
        inverse = 1 / factor[first]
        for p in range(first + one, end):
            ratio = factor[p] * inverse
            for q in range(p, end):
                factor[updates[k]] -= ratio * factor[q]
                k += one
            factor[p] = ratio


def _sweep(sweep: Array, factor: Array, x: Array) -> None:
    """A solve with the unit triangle or its transpose, in one loop, since short columns defeat branch prediction."""
    for k in range(sweep.shape[1]):
        x[sweep[1, k]] -= factor[sweep[0, k]] * x[sweep[2, k]]


def _to_white(layout: Layout, frame: Frame, x: Array) -> None:
    """Multiplies by the transpose of T, in place."""
    _sweep(layout.sweeps[0], frame.factor, x)
    for i in range(len(x)):
        x[i] *= frame.scales[i]
    _stretch(layout, x)


def _prepare(layout: Layout, frame: Frame, hyperparameters: Array) -> bool:
    """False if rounding leaves the precision with no factor."""
    factor, scales, starts = frame.factor, frame.scales, layout.starts
    values, coefficients, places = frame.nodes[1], frame.coefficients, layout.factors
    _copy(frame.nodes[0, : len(hyperparameters)], hyperparameters)
    _call(layout.nodes, frame.nodes[0], values, frame.node_workspace)
    for k in range(len(coefficients)):
        coefficients[k] = values[places[0, k]] * values[places[1, k]] * values[places[2, k]]
    for i in range(len(factor)):
        factor[i] = 0.0
    for k in range(len(layout.cells)):
        factor[layout.slots[k]] += layout.cells[k] * coefficients[layout.coefficients[k]]
    for i in range(len(scales)):
        scales[i] = factor[starts[i]]
    _eliminate(layout, factor)
    log_volume, volume, least = 0.0, 1.0, 1.0
    for i in range(len(scales)):
        pivot = factor[starts[i]]
        if not 0 < pivot < np.inf:
            return False
        if pivot < least * scales[i]:
            least = pivot / scales[i]
        scales[i] = 1 / math.sqrt(pivot)
        volume *= scales[i]
        if not 1e-100 < volume < 1e100:  # so that few logarithms are taken
            log_volume, volume = log_volume + math.log(volume), 1.0
    _to_white(layout, frame, factor[len(layout.indices) :])
    for k in range(len(layout.sums)):
        normal = frame.normals[k]
        _copy(normal, layout.sums[k])
        _to_white(layout, frame, normal)
        _project(frame.normals, k, normal)
        length = math.sqrt(_dot(normal, normal))
        _add(normal, 1 / length - 1, normal)
        log_volume -= math.log(length)
    for k in range(len(layout.stretch)):
        log_volume += math.log1p(layout.stretch[k])
    frame.numbers[_LOG_VOLUME], frame.numbers[_LEAST_PIVOT] = log_volume + math.log(volume), least
    for k in range(len(hyperparameters)):
        frame.point[layout.hyperparameter_axes[k]] = hyperparameters[k]
    return True


def _log_weight(layout: Layout, frame: Frame, z: Array, x: Array) -> float:
    """It leaves the field in `x`, and the point, its log density and its gradient in the frame."""
    _copy(x, frame.factor[len(layout.indices) :])
    _add(x, 1.0, z)
    _project(frame.normals, len(frame.normals), x)
    _stretch(layout, x)
    for i in range(len(x)):
        x[i] *= frame.scales[i]
    _sweep(layout.sweeps[1], frame.factor, x)
    _add(x, 1.0, layout.centre)
    point, squares = frame.point, _dot(z, z)
    for k in range(len(layout.axes)):
        point[layout.axes[k]] = x[layout.elements[k]]
    for k in range(len(layout.multiples)):
        point[layout.folded[0, k]] += layout.multiples[k] * x[layout.folded[1, k]]
    for k in range(len(frame.normals)):
        squares -= _dot(frame.normals[k], z) ** 2
    for i in layout.zeros:
        squares -= z[i] ** 2
    log_density = _call(layout.density, point, frame.gradient, frame.workspace)
    frame.numbers[_LOG_DENSITY] = log_density
    return log_density + frame.numbers[_LOG_VOLUME] + 0.5 * squares if log_density < np.inf else -np.inf


def _force(layout: Layout, frame: Frame, z: Array, force: Array) -> None:
    """The gradient of the log weight, at the z that was last mapped."""
    for i in range(len(force)):
        force[i] = 0.0
    for k in range(len(layout.axes)):
        force[layout.elements[k]] = frame.gradient[layout.axes[k]]
    for k in range(len(layout.multiples)):
        force[layout.folded[1, k]] += layout.multiples[k] * frame.gradient[layout.folded[0, k]]
    _to_white(layout, frame, force)
    _add(force, 1.0, z)
    _project(frame.normals, len(frame.normals), force)
    for i in layout.zeros:
        force[i] = 0.0


def _trajectory(
    layout: Layout, frame: Frame, z: Array, momentum: Array, step: float, steps: int, scratch: Array
) -> float:
    """Split Hamiltonian Monte Carlo: the standard Normal turns z exactly, and only the log weight needs kicks.

    It returns the log weight at the end.
    """
    cosine, sine, log_weight = math.cos(step), math.sin(step), -np.inf
    kick = step * min(math.tan(step) / step, _STRONGEST) if step < _LONG else step
    for k in range(steps + 1):
        _force(layout, frame, z, scratch)
        _add(momentum, kick if 0 < k < steps else kick / 2, scratch)
        if k < steps:
            for i in range(len(z)):
                z[i], momentum[i] = cosine * z[i] + sine * momentum[i], cosine * momentum[i] - sine * z[i]
            log_weight = _log_weight(layout, frame, z, scratch)
            if log_weight == -np.inf:
                break
    return log_weight


@loop
def weigh(layout: Layout, frame: Frame, hyperparameters: Array, z: Array, log_weights: Array, fields: Array) -> None:
    """The log weight and the field for each row of hyperparameters. One row of `z` or `fields` may serve them all."""
    for k in range(len(log_weights)):
        log_weights[k] = -np.inf
        if _prepare(layout, frame, hyperparameters[k]):
            log_weights[k] = _log_weight(layout, frame, z[k % len(z)], fields[k % len(fields)])


@loop
def place(proposal: Proposal, u: Array, hyperparameters: Array) -> float:
    """Fills in the hyperparameters. It returns their log density, but for the constant of the root and the Normal."""
    log_density = 0.0
    _copy(hyperparameters, proposal.centre)
    for k in range(len(u)):
        slope, growth = proposal.slopes[k, int(u[k] > 0)], proposal.growths[k, int(u[k] > 0)] * abs(u[k])
        beyond = max(abs(u[k]) - TAIL, 0.0)
        log_density -= 0.5 * u[k] ** 2 + math.log(slope + 2 * growth + 3 * beyond**2)
        warped = u[k] * (slope + growth) + math.copysign(beyond**3, u[k])
        for i in range(len(u)):
            hyperparameters[i] += proposal.root[i, k] * warped
    return log_density


@loop
def advance(
    layout: Layout,
    frames: tuple[Frame, Frame],
    proposal: Proposal,
    state: tuple[Array, Array],
    offers: int,
    share: float,
    step: float,
    goal: float,
    rng: np.random.Generator,
    outputs: tuple[Array, Array, Array],
    stop: Array,
) -> float:
    """Each transition makes some `offers` to move a `share` of the hyperparameters with z held still, and then moves z.

    The `state`, which is changed in place, is the proposal's coordinates and z. `outputs` are the draws, their
    statistics, and a count of them. A `goal` above 0 is the acceptance rate that the step, which is returned, is tuned
    toward.
    """
    (frame, spare), (u, z), (draws, statistics, done) = frames, state, outputs
    moved, momentum, scratch = borrow(z.shape), borrow(z.shape), borrow(z.shape)
    offer, hyperparameters = borrow(u.shape), borrow(u.shape)
    log_proposal = place(proposal, u, hyperparameters)
    log_weight = _log_weight(layout, frame, z, scratch) if _prepare(layout, frame, hyperparameters) else -np.inf
    for draw in range(len(draws)):
        if stop[0]:
            break
        accepted = 0
        for k in range(offers):
            # Such an offer is reversible under the proposal, so only the importance ratio decides.
            correlation = _LOCAL if rng.random() < _CAUTIOUS else _ANTITHETIC if k == 0 else 0.0
            for i in range(len(u)):
                fresh = correlation * u[i] + math.sqrt(1 - correlation**2) * rng.standard_normal()
                offer[i] = fresh if rng.random() < share else u[i]
            log_offer = place(proposal, offer, hyperparameters)
            offered = _log_weight(layout, spare, z, scratch) if _prepare(layout, spare, hyperparameters) else -np.inf
            if offered - log_offer + rng.standard_exponential() > log_weight - log_proposal:
                frame, spare, log_proposal, log_weight, accepted = spare, frame, log_offer, offered, accepted + 1
                _copy(u, offer)

        for i in range(len(z)):
            moved[i], momentum[i] = z[i], rng.standard_normal()
        turn = _SHORTEST + (_LONGEST - _SHORTEST) * rng.random()
        steps = max(1, int(turn / step * (2.5 if rng.random() < _CAUTIOUS else 1) + rng.random()))
        start = 0.5 * (_dot(z, z) + _dot(momentum, momentum)) - log_weight
        # The spare frame keeps the point, in case the move is refused.
        _copy(spare.point, frame.point)
        _copy(spare.gradient, frame.gradient)
        log_density = frame.numbers[_LOG_DENSITY]
        reached = _trajectory(layout, frame, moved, momentum, turn / steps, steps, scratch)
        error = 0.5 * (_dot(moved, moved) + _dot(momentum, momentum)) - reached - start
        chance = math.exp(-max(error, 0.0)) if error < np.inf else 0.0
        if rng.random() < chance:
            _copy(z, moved)
            log_weight, log_density = reached, frame.numbers[_LOG_DENSITY]
        else:
            _copy(frame.point, spare.point)
            _copy(frame.gradient, spare.gradient)
            frame.numbers[_LOG_DENSITY] = log_density

        _copy(draws[draw], frame.point)
        done[0] += 1
        record = (
            log_density, chance, turn / steps, float(steps), 0.0 if error < DIVERGENT else 1.0,
            log_weight - log_proposal, accepted / offers if offers else 1.0, frame.numbers[_LEAST_PIVOT],
        )  # fmt: skip
        for i in range(len(record)):
            statistics[draw, i] = record[i]
        if goal > 0:
            step *= math.exp((chance - goal) * 2 / (4 + draw))
            step = min(max(step, _LONGEST / MOST_STEPS), _LONGEST)
    for array in (moved, momentum, scratch, offer, hyperparameters):
        give_back(array)
    return step
