"""Averages over simulated studies, in batches."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from bayesc.expr import Array
from bayesc.workbench.design.analysis import Analysis
from bayesc.workbench.design.averages import Averages
from bayesc.workbench.design.importance import Importance
from bayesc.workbench.design.study import Values
from bayesc.workbench.design.truth import Truth

SIMULATIONS = 10_000  # a standard error of at most 0.005 on a probability
_BATCH = 250
_NUMBERS_AT_ONCE = 1 << 22


def simulated(looks: Sequence[Analysis], truth: Truth, count: int) -> Averages:
    """`truth` is that of the last look. Each batch has its own stream, so the threads change no answer."""
    options = looks[0].study.protocol.options
    size = sum(one.node.size for one in looks[-1].study.statistics)
    batch = max(1, min(_BATCH, _NUMBERS_AT_ONCE // size))
    sizes = [min(batch, count - start) for start in range(0, count, batch)]
    pilot, *streams = map(np.random.default_rng, np.random.SeedSequence(options.seed).spawn(len(sizes) + 1))
    samplers = [Importance.of(one, data) for one, data in zip(looks, _drawn(looks, truth, 8, pilot), strict=True)]

    def run(size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        live, ended, columns = np.arange(size), np.zeros(size, np.intp), []
        for k, data in enumerate(_drawn(looks, truth, size, rng)):
            data = {name: x[..., live] for name, x in data.items()}
            answers = sampler.answers(data, rng) if (sampler := samplers[k]) else looks[k].answers(data)
            outputs = looks[k].study.outputs_at(answers, data)
            stops = (outputs[-1] != 0) | (k == len(looks) - 1)
            columns.append(outputs[:, stops])
            ended[live[stops]], live = k, live[~stops]
            if not len(live):
                break
        return np.hstack(columns), ended

    threaded = all(samplers) and len(looks) == 1  # the others build nodes, which only one thread at a time may do
    found = []
    with ThreadPoolExecutor(options.threads or os.cpu_count() or 1) as pool:
        for one in (pool.map if threaded else map)(run, sizes, streams):
            found.append(one)
            if options.progress:
                options.progress("simulated studies", sum(sizes[: len(found)]), count)
    outputs, ended = (np.concatenate(part, axis=-1) for part in zip(*found, strict=True))
    with np.errstate(invalid="ignore"):
        means, errors = outputs.mean(axis=1), outputs.std(axis=1, ddof=1) / np.sqrt(count)
    decisions = looks[0].study.decisions
    errors[decisions] = np.maximum(errors[decisions], 1 / count)  # no event at all rules out no small chance
    return Averages("mcmc", means, errors, np.bincount(ended, minlength=len(looks)) / count, simulations=count)


def _drawn(looks: Sequence[Analysis], truth: Truth, count: int, rng: np.random.Generator) -> list[Values]:
    """The statistics at each look, of the same studies."""
    final = looks[-1].study.statistics
    drawn = truth.network.draw([one.node for one in final], count, rng, {})
    if len(looks) == 1:
        return [{one.node.attr: drawn[one.node.attr] for one in final}]
    found: list[Values] = [{} for _ in looks]
    for statistics in zip(*(look.study.statistics for look in looks), strict=True):
        total, amount = np.zeros(count), 0.0
        for data, one in zip(found, statistics, strict=True):
            if one.total is None:
                whole = drawn[one.node.attr]
                data[one.node.attr] = whole[: one.node.shape[0]] if one.node.shape else whole
                continue
            if one.total.amount > amount:
                total = total + truth.law(one.total.law(one.total.amount - amount)).draw(drawn, (), count, rng)
            data[one.node.attr], amount = total, one.total.amount
    return found
