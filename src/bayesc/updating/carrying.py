"""The filtered state of a series, read from one fit and written as the prior of the next."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from bayesc import families
from bayesc.expr import Array, Node, Program, ops
from bayesc.families import Flat, Law, Plain
from bayesc.families.laws.stepwise import Stepwise, Stretch
from bayesc.fit.stages import Fit
from bayesc.marginals.parametric import Parametric
from bayesc.model.graph import Graph, Observation, Quantity
from bayesc.model.series.steps import StepLabels

_MOST_ELEMENTS = 64  # a covariance is read from the variances of all the pairs
# An error of rounding, 1e-16, is divided by the least eigenvalue of the correlations, or by the least chance.
_LEAST = 1e-7


class GaussianState(NamedTuple):
    """The joint law of the unknowns that have no steps, and of those last steps of each series that lags will read."""

    reaches: Mapping[str, int]
    mean: Array
    whitener: Array  # triangular; it takes the state, less its mean, to independent standard Normals

    @classmethod
    def of(cls, fit: Fit, reaches: Mapping[str, int]) -> Self | None:
        parameters = fit.graph.having("parameter")
        if any(one.law is None or one.law.domain != families.REAL for one in parameters):
            return None
        state = _state(parameters, reaches, 0)
        if state is None or state.size > _MOST_ELEMENTS:
            return None
        units = np.eye(state.size)
        if not (moments := _normal(fit, state, units)):
            return None
        mean, sd = moments
        correlation, (i, j) = np.eye(state.size), np.triu_indices(state.size, 1)
        if len(i):
            if not (moments := _normal(fit, state, (units[i] + units[j]) / sd)):
                return None
            correlation[i, j] = correlation[j, i] = moments[1] ** 2 / 2 - 1
        if not np.linalg.eigvalsh(correlation)[0] > _LEAST:
            return None
        return cls(reaches, mean, np.linalg.inv(np.linalg.cholesky(correlation)) / sd)

    def as_prior(self, graph: Graph, new: int) -> tuple[Graph, float] | None:
        """The graph in which this is all that is known before its last `new` steps, and a constant of its density."""
        quantities, parameters = dict(graph.quantities), graph.having("parameter")
        state = _state(parameters, self.reaches, new)
        if state is None or state.size != self.mean.size:
            return None
        for one in parameters:
            old = one.node.size - new
            unread = old - self.reaches.get(one.shown or one.name, 0)
            stretches = [Stretch(np.arange(unread), families.NORMAL(0, 1)), Stretch(np.arange(unread, old), Flat())]
            quantities[one.name] = replace(one, law=_continued(one, stretches, old) if has_steps(one) else Flat())
        law = families.NORMAL(ops.matmul(ops.as_node(self.whitener), state - self.mean), 1)
        carried = Observation("the earlier steps", law, ops.as_node(np.zeros(state.size)), parameters[0].span)
        constant = float(np.log(np.diag(self.whitener)).sum())
        return replace(graph, quantities=quantities, observations=(*graph.observations, carried)), constant


class ChainState(NamedTuple):
    """The chance of each state of a discrete chain, at its last step."""

    chances: Array

    @classmethod
    def of(cls, fit: Fit, reaches: Mapping[str, int]) -> Self | None:
        chain, *others = fit.graph.having("parameter")
        if others or not isinstance(chain.law, Stepwise) or reaches.get(chain.shown or chain.name) != 1:
            return None
        law = chain.law.stretches[-1].law
        if not isinstance(law, Plain) or law.family not in (families.CATEGORICAL, families.BERNOULLI):
            return None
        count = 2 if law.family is families.BERNOULLI else law.args[0].shape[-1]
        last = fit.joint.marginal(ops.take(chain.node, np.array([chain.node.size - 1])))
        return cls(np.ravel(last.density(np.arange(count)[:, None]))) if last.method == "exact" else None

    def as_prior(self, graph: Graph, new: int) -> tuple[Graph, float] | None:
        chain, *others = graph.having("parameter")
        if others or not isinstance(chain.law, Stepwise):
            return None
        law = chain.law.stretches[-1].law
        if self.chances.min() < _LEAST and self._least_move(chain, law) < _LEAST:
            return None  # a state that rounding has lost could be revived by later data
        is_flag = isinstance(law, Plain) and law.family is families.BERNOULLI
        start = families.BERNOULLI(min(self.chances[1], 1.0)) if is_flag else families.CATEGORICAL(self.chances)
        old = chain.node.size - new
        chain = replace(chain, law=_continued(chain, [Stretch(np.arange(old), start)], old))
        return replace(graph, quantities=graph.quantities | {chain.name: chain}), 0.0

    def _least_move(self, chain: Quantity, law: Law) -> float:
        count, to = len(self.chances), ops.unknown("`next`")
        before, after = np.indices((count, count), float).reshape(2, -1)
        values = {chain.name: np.tile(before, (chain.node.size, 1)), to.attr: after}
        with np.errstate(divide="ignore"):
            return float(np.exp(Program([law.log_density(to)])(values)[0].min()))


def has_steps(quantity: Quantity) -> bool:
    return bool(quantity.axes) and isinstance(quantity.axes[0].labels, StepLabels)


def _state(parameters: list[Quantity], reaches: Mapping[str, int], new: int) -> Node | None:
    """The earlier elements that the last `new` steps, or any after them, can read."""
    found = []
    for one in parameters:
        if not has_steps(one):
            found.append(ops.take(one.node, np.arange(one.node.size)))
        elif one.node.ndim > 1:
            return None
        elif reach := reaches.get(one.shown or one.name):
            found.append(ops.take(one.node, np.arange(-reach, 0) + one.node.size - new))
    return ops.concatenate(found) if found else None


def _normal(fit: Fit, state: Node, combinations: Array) -> tuple[Array, Array] | None:
    """The means and standard deviations of some sums of its elements, if they are Normal."""
    marginal = fit.joint.marginal(ops.matmul(ops.as_node(combinations), state))
    is_normal = isinstance(marginal, Parametric) and marginal.family is families.NORMAL
    return (marginal.mean(), marginal.sd()) if is_normal else None


def _continued(series: Quantity, beginning: list[Stretch], old: int) -> Stepwise:
    """The series' own law after its first `old` steps, and another for those."""
    assert series.law
    whole = Stretch(np.arange(series.node.size), series.law)
    positions, law = series.law.stretches[-1] if isinstance(series.law, Stepwise) else whole
    new = np.flatnonzero(positions >= old)
    law = law.map_ranked(lambda node, rank: ops.subscript(node, new) if node.ndim > rank else node)
    stretches = [*(one for one in beginning if len(one.positions)), Stretch(positions[new], law)]
    return Stepwise(stretches, series.node.shape)
