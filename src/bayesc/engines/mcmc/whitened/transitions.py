"""The transitions on a whitened field, as a compiled loop that moves a few chains in step, one in each lane."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from bayesc.engines.mcmc.trajectory import DIVERGENT
from bayesc.engines.mcmc.whitened.mapping import (
    LEAST_PIVOT,
    LOG_DENSITY,
    LOG_WEIGHT,
    Frame,
    Layout,
    Scratch,
    Site,
    copy,
    dot,
    find_force,
    into_lane,
    out_of_lane,
    prepare,
    visit,
)
from bayesc.engines.mcmc.whitened.proposal import Proposal, place
from bayesc.expr import Array
from bayesc.numerics.jit import loop
from bayesc.numerics.lanes import FEW, where
from bayesc.numerics.lanes import load_few as load
from bayesc.numerics.lanes import store_few as store

STATISTICS = ("lp", "acceptance_rate", "step_size", "n_steps", "diverging", "log_weight", "accepted", "least_pivot")
MOST_STEPS = 64
_SHORTEST, _LONGEST = 0.5 * math.pi, 0.68 * math.pi  # turns: just past a quarter circle makes up for refusals
# Kicks of tan(step) are exact to first order for a quadratic log weight. That suits the other terms only so far.
_STRONGEST, _LONG = 1.2, 1.2
# Correlations with what is held, of the first offer and the later ones. Several can keep a draw antithetic as a whole,
# but a pilot measures spread better if they leave it independent.
_PLAIN, _SEVERAL = (-0.6, 0.0), (-0.8, 0.5)
_LOCAL = 0.8  # that of an offer which can leave a heavy weight
_CAUTIOUS = 0.1  # the share of trajectories with shorter steps, which reach where the density is more curved
TALLIES = 6  # rows of a room, with a number for each lane
_TAKEN, _LOG_PROPOSAL, _LOG_OFFER, _ACCEPTED, _ENERGY, _NEW_ENERGY = range(TALLIES)


class Room(NamedTuple):
    """The memory of one run. The first of each pair is held, and the second is tried."""

    frames: tuple[Frame, Frame]
    sites: tuple[Site, Site]
    z: tuple[Array, Array]
    momentum: Array
    scratch: Scratch
    offers: Array  # a row of the proposal's coordinates for each lane
    tallies: Array


class Tuning(NamedTuple):
    """Each transition makes some `offers` to move a `share` of the hyperparameters with z held still, then moves z."""

    proposal: Proposal
    offers: int
    share: float
    step: float
    goal: float  # if above 0, the acceptance rate that the step is tuned toward


def _blend(held: Array, tried: Array, taken: Array) -> None:
    for i in range(len(held)):
        store(held, i, where(taken, load(tried, i), load(held, i)))


def _take_sites(held: Site, tried: Site, tallies: Array, live: int) -> None:
    _blend(held.numbers, tried.numbers, load(tallies, _TAKEN))
    for lane in range(live):
        if tallies[_TAKEN, lane]:
            for i in range(held.points.shape[1]):
                held.points[lane, i], held.gradients[lane, i] = tried.points[lane, i], tried.gradients[lane, i]


def _offer(
    layout: Layout, room: Room, spare: Frame, tuning: Tuning, u: Array, rngs: tuple[np.random.Generator, ...], k: int
) -> int:
    """One move of the hyperparameters, which leaves its frames in `spare`. It returns how many chains took it."""
    (held, tried), tallies, count = room.sites, room.tallies, 0
    usual = (_SEVERAL if tuning.offers > 1 and tuning.goal == 0 else _PLAIN)[min(k, 1)]
    for lane in range(len(u)):
        rng, offer = rngs[lane], room.offers[lane]
        # Such an offer is reversible under the proposal, so only the importance ratio decides.
        correlation = _LOCAL if rng.random() < _CAUTIOUS else usual
        for i in range(len(offer)):
            fresh = correlation * u[lane, i] + math.sqrt(1 - correlation**2) * rng.standard_normal()
            offer[i] = fresh if rng.random() < tuning.share else u[lane, i]
        tallies[_LOG_OFFER, lane] = place(tuning.proposal, offer, spare.hyperparameters, lane)
    prepare(layout, spare, room.scratch)
    visit(layout, spare, room.z[0], tried, room.scratch, len(u))
    for lane in range(len(u)):
        offered = tried.numbers[LOG_WEIGHT, lane] - tallies[_LOG_OFFER, lane] + rngs[lane].standard_exponential()
        tallies[_TAKEN, lane] = offered > held.numbers[LOG_WEIGHT, lane] - tallies[_LOG_PROPOSAL, lane]
        if tallies[_TAKEN, lane]:
            tallies[_LOG_PROPOSAL, lane], count = tallies[_LOG_OFFER, lane], count + 1
            tallies[_ACCEPTED, lane] += 1
            for i in range(u.shape[1]):
                u[lane, i] = room.offers[lane, i]
    _take_sites(held, tried, tallies, len(u))
    return count


def _trajectory(layout: Layout, room: Room, frame: Frame, step: float, steps: int, live: int) -> None:
    """Split Hamiltonian Monte Carlo: the standard Normal turns z exactly, and only the log weight needs kicks."""
    (held, tried), z, momentum, force = room.sites, room.z[1], room.momentum, room.scratch.x
    cosine, sine = math.cos(step), math.sin(step)
    kick = step * min(math.tan(step) / step, _STRONGEST) if step < _LONG else step
    copy(z, room.z[0])
    store(room.tallies, _ENERGY, 0.5 * (dot(z, z) + dot(momentum, momentum)) - load(held.numbers, LOG_WEIGHT))
    find_force(layout, frame, z, held, force)
    for k in range(steps):
        for i in range(len(z)):
            position, speed = load(z, i), load(momentum, i) + (kick if k else kick / 2) * load(force, i)
            store(z, i, cosine * position + sine * speed)
            store(momentum, i, cosine * speed - sine * position)
        visit(layout, frame, z, tried, room.scratch, live)
        find_force(layout, frame, z, tried, force)
    for i in range(len(z)):
        store(momentum, i, load(momentum, i) + kick / 2 * load(force, i))
    store(room.tallies, _NEW_ENERGY, 0.5 * (dot(z, z) + dot(momentum, momentum)) - load(tried.numbers, LOG_WEIGHT))


@partial(loop, reorder=False)
def advance(
    layout: Layout,
    room: Room,
    tuning: Tuning,
    state: tuple[Array, Array],
    rngs: tuple[np.random.Generator, ...],
    uniforms: Array,
    first: int,
    outputs: tuple[Array, Array, Array],
    stop: Array,
) -> float:
    """Makes a transition for each row of three `uniforms`, which set its steps for all the chains. It returns the step.

    The `state`, which is changed in place, is the proposal's coordinates and z of up to `FEW` chains from `first`.
    `outputs` are the draws and their statistics, by (axis, chain, draw), and a count of them.
    """
    (frame, spare), (held, tried), (u, z), (draws, statistics, done) = room.frames, room.sites, state, outputs
    tallies, step, live = room.tallies, tuning.step, len(u)
    for lane in range(FEW):
        tallies[_LOG_PROPOSAL, lane] = place(tuning.proposal, u[lane % live], frame.hyperparameters, lane)
        into_lane(room.z[0], lane, z[lane % live])
    copy(spare.hyperparameters, frame.hyperparameters)
    prepare(layout, frame, room.scratch)
    visit(layout, frame, room.z[0], held, room.scratch, live)
    for draw in range(len(uniforms)):
        if stop[0]:
            break
        store(tallies, _ACCEPTED, 0.0)
        for k in range(tuning.offers):
            count = _offer(layout, room, spare, tuning, u, rngs, k)
            if count == live:
                frame, spare = spare, frame
            elif count:
                _blend(frame.rows, spare.rows, load(tallies, _TAKEN))

        for lane in range(live):
            rng = rngs[lane]
            for i in range(len(room.momentum)):
                room.momentum[i, lane] = rng.standard_normal()
        turn = _SHORTEST + (_LONGEST - _SHORTEST) * uniforms[draw, 0]
        steps = max(1, int(turn / step * (2.5 if uniforms[draw, 1] < _CAUTIOUS else 1) + uniforms[draw, 2]))
        _trajectory(layout, room, frame, turn / steps, steps, live)
        errors, mean_chance = tallies[_NEW_ENERGY], 0.0
        for lane in range(live):
            errors[lane] -= tallies[_ENERGY, lane]
            tallies[_TAKEN, lane] = rngs[lane].standard_exponential() > errors[lane]
        _blend(room.z[0], room.z[1], load(tallies, _TAKEN))
        _take_sites(held, tried, tallies, live)

        for i in range(len(draws)):
            for lane in range(live):
                draws[i, first + lane, draw] = held.points[lane, i]
        for lane in range(live):
            chance = math.exp(-max(errors[lane], 0.0)) if errors[lane] < np.inf else 0.0
            record = (
                held.numbers[LOG_DENSITY, lane], chance, turn / steps, float(steps),
                0.0 if errors[lane] < DIVERGENT else 1.0, held.numbers[LOG_WEIGHT, lane] - tallies[_LOG_PROPOSAL, lane],
                tallies[_ACCEPTED, lane] / tuning.offers if tuning.offers else 1.0, frame.numbers[LEAST_PIVOT, lane],
            )  # fmt: skip
            for i in range(len(record)):
                statistics[i, first + lane, draw] = record[i]
            mean_chance += chance / live
        done[0] += live
        if tuning.goal > 0:
            step *= math.exp((mean_chance - tuning.goal) * 6 / (6 + draw))
            step = min(max(step, _LONGEST / MOST_STEPS), _LONGEST)
    for lane in range(live):
        out_of_lane(room.z[0], lane, z[lane])
    return step
