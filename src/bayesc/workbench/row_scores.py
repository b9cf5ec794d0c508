"""The density of each row of one observation given all the other rows, by the best means at hand."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special

from bayesc.errors import ImproperError
from bayesc.expr import Array, Node, Program, element_index, gather, leaves, ops, substitute, variable_of, walk
from bayesc.expr.stable import stabilised
from bayesc.families import Plain
from bayesc.fit.draws import draws_of, generator
from bayesc.fit.fitted import Fitted
from bayesc.fit.stages import Fit, fit_graph
from bayesc.model import Graph
from bayesc.numerics.grouping import kinds_of_row, turns_of
from bayesc.plan import law_given_the_rest, plan
from bayesc.plan.densities import row_density
from bayesc.workbench.observed import check_normalised
from bayesc.workbench.psis import by_importance

Drawn = tuple[dict[str, Array], int]

DRAWS, _PROBES = 8000, 5
_CELLS, _CACHED_CELLS = 1 << 21, 1 << 18
_MOST_WORK = 5e8  # elements computed to leave every row out of a closed form
_UNSAFE_SHAPE = 0.7
# Effective draws behind a mean of likelihoods. Its log has an error of about their inverse root, which understates
# the truth when they are few, as the draws that matter most are then the ones not yet seen.
_ENOUGH_DRAWS, _FEWEST_DRAWS = 400, 50
_FEWEST_SHARED = 50  # draws of what the groups share: the sum of all scores varies with it by only a nat or two
_MOST_ERROR = 0.5  # of one row's score, in nats
_FEW_ROWS = {"exact": 500, "grid": 40, "mcmc": 0}  # so few that each is refitted


class RowScores:
    """The rows of one observation. Those with the same likelihood are of one kind, and are scored once.

    `draws` gives up to so many joint draws, and `wanted` is the number for importance sampling.
    """

    def __init__(self, posterior: Fitted, position: int, draws: Callable[[int], Drawn], wanted: int) -> None:
        self.posterior, self.position, self._draws, self._wanted = posterior, position, draws, wanted
        self.observation = observation = posterior.graph.observations[position]
        check_normalised(observation, "rows")
        self.density = stabilised(row_density(replace(observation, weight=None)))
        self._weights = ops.unknown("`weights`", self.density.shape)
        self.all_weights = observation.weights().ravel()
        used = np.flatnonzero(self.all_weights)
        self.weights, rows = self.all_weights[used], observation.rows
        self.places = rows[used] if rows is not None and len(rows) == len(self.all_weights) else used
        self.removed = np.minimum(self.weights, 1)  # of a row that counts many times, one count is left out
        marks = np.column_stack([self._marks()[used], self.removed])
        first, self.kinds = kinds_of_row(list(marks.T), len(marks))
        self.examples, self.steps = used[first], self.removed[first]
        self.variances = np.zeros(len(first))  # of the scores that come from draws
        exact = self._in_closed_form() if posterior.method == "exact" else None
        few = len(first) * len(posterior.graph.observations) <= _FEW_ROWS[posterior.method]
        self.sampled = exact is None and not few
        if self.sampled:
            self.scores, self.unsafe = self._by_importance()
        else:
            self.scores = np.zeros(len(first)) if exact is None else exact
            self.unsafe = np.full(len(first), exact is None)

    def _marks(self) -> Array:
        """What tells rows apart: their data, and their densities at a few draws, which differ with their unknowns."""
        density, observation = self.density, self.observation
        inputs = walk([density, observation.value, *observation.law.nodes()], lambda node: not node.settled)
        data = [node.value for node in inputs if node.settled and node.shape[: density.ndim] == density.shape]
        probes = _at(density, self._draws(_PROBES)[0])
        return np.column_stack([probes, *(array.reshape(density.size, -1) for array in data)])

    def _with_weights(self, weights: Node) -> Graph:
        graph, changed = self.posterior.graph, replace(self.observation, weight=weights, densities=None)
        if weights.unknowns:
            changed = replace(changed, densities=(row_density(changed),))
        observations = list(graph.observations)
        observations[self.position] = changed
        return replace(graph, observations=tuple(observations))

    def _without(self, kinds: Array) -> Array:
        """The weights with one row of each of these kinds left out in turn, in the last axis."""
        weights = np.repeat(self.all_weights[:, None], len(kinds), axis=1)
        weights[self.examples[kinds], np.arange(len(kinds))] -= self.steps[kinds]
        return weights.reshape(*self.density.shape, len(kinds))

    def _is_regular(self) -> bool:
        """Whether the posterior without a row is proper, and has the same support."""
        bounds = self.observation.law.support_constraints(self.observation.value)
        improper = any(one.law and not one.law.proper for one in self.posterior.graph.quantities.values())
        return not improper and not any(slack.unknowns for slack in bounds)

    def _in_closed_form(self) -> Array | None:
        """Plans once with the weights as unknowns, and then leaves rows out in batches."""
        if not self._is_regular():
            return None
        scores = self._group_by_group(exactly=True)
        if np.isfinite(scores).all():
            return scores
        return self._by_evidence() if len(self.examples) * self.density.size <= _MOST_WORK else None

    def _grouped_unknown(self) -> Node | None:
        """The one mention in a row of the largest array that is integrated out."""
        mentions = [leaf for leaf in leaves(self.density) if leaf.unknowns]
        if not mentions or self.observation.law.domain.rank:
            return None
        mention = max(mentions, key=lambda leaf: variable_of(leaf).size)
        x, parameters = variable_of(mention), self.posterior.graph.having("parameter")
        if not x.shape or not any(one.node is x and isinstance(one.law, Plain) for one in parameters):
            return None
        elsewhere = [leaf.unknowns for leaf in mentions if leaf is not mention]
        elsewhere += [frozenset(free.name for free in part.free) for part in self.posterior.fit.planned]
        return None if any(x.attr in names for names in elsewhere) else mention

    def _group_by_group(self, exactly: bool = False) -> Array:
        """Where each row bears on one of many independent unknowns, a row can be left out of every group at once.

        By Bayes' rule at any value x of its unknown, p(row | rest) = p(row | x) p(x | rest) / p(x | all). That holds
        at each draw of the other parameters, which one row sways so little that few draws serve. Rows that cannot be
        scored so get nan.
        """
        scores = np.full(len(self.examples), np.nan)
        if (mention := self._grouped_unknown()) is None:
            return scores
        x, groups = variable_of(mention), element_index(mention, self.density.shape).ravel()[self.examples]
        turns = turns_of(groups)
        work = (turns.max() + 1) * self.density.size
        if work * (1 if exactly else _FEWEST_SHARED) > _MOST_WORK:
            return scores
        law = law_given_the_rest(x, self._with_weights(self._weights))
        if not law or law.domain.rank or law.domain.discrete:
            return scores
        shared = (law.unknowns | self.density.unknowns) - self._weights.unknowns - x.unknowns
        if exactly and shared:
            return scores
        wanted = int(np.clip(4 * _CELLS // work, _FEWEST_SHARED, self._wanted))
        values, count = self._draws(wanted if shared else _PROBES)
        at = {name: values[name] for name in shared}
        inside = law.domain.lower + 1e-200, np.nextafter(law.domain.upper, -np.inf)  # a draw may round to a bound
        at[x.attr] = values[x.attr].mean(axis=-1, keepdims=True).clip(*inside)
        program = Program([law.log_density(x)])

        def log_posterior(kinds: Array) -> Array:
            left = self.all_weights.copy()
            left[self.examples[kinds]] -= self.steps[kinds]
            return program(at | {self._weights.attr: left.reshape(*self.density.shape, 1)})[0].reshape(x.size, -1)

        with_all, likelihoods = log_posterior(turns[:0]), _at(self.density, at)
        for turn in range(turns.max() + 1):
            kinds = np.flatnonzero(turns == turn)
            logs = self.steps[kinds, None] * likelihoods[self.examples[kinds]]
            logs = logs + (log_posterior(kinds) - with_all)[groups[kinds]]
            found, shapes, self.variances[kinds] = by_importance(logs)
            # Few draws cannot judge a tail, so they are trusted only with weights that have none.
            safe = shapes <= _UNSAFE_SHAPE if count >= _ENOUGH_DRAWS else np.ptp(logs, axis=-1) < 1
            scores[kinds] = np.where(safe & np.isfinite(logs).all(axis=-1), found, np.nan)
        return scores

    def _by_evidence(self) -> Array | None:
        weights = self._weights
        count, parts = len(self.examples), plan(self._with_weights(weights))
        program = Program([ops.add(*(part.log_density for part in parts))])
        if any(part.free for part in parts) or count * program.cost > _MOST_WORK:
            return None
        batches = np.array_split(np.arange(count), min(count, count * self.density.size // _CELLS + 1))
        less = [np.broadcast_to(program({weights.attr: self._without(kinds)})[0], len(kinds)) for kinds in batches]
        (whole,) = program({weights.attr: self.all_weights.reshape(*self.density.shape, 1)})
        scores = whole - np.concatenate(less)
        return scores if np.isfinite(scores).all() else None

    def _by_importance(self) -> tuple[Array, Array]:
        scores = self._group_by_group() if self._is_regular() else np.full(len(self.examples), np.nan)
        left, shapes = np.flatnonzero(np.isnan(scores)), np.zeros(len(scores))
        if len(left):
            values, count = self._draws(self._wanted)
            for kinds in np.array_split(left, len(left) * count // _CACHED_CELLS + 1):
                scores[kinds], shapes[kinds], self.variances[kinds] = by_importance(self._logs(kinds, values))
        return scores, ~(shapes <= _UNSAFE_SHAPE)

    def _logs(self, kinds: Array, values: dict[str, Array]) -> Array:
        density, values = gather(self.density, ops.as_node(self.examples[kinds])), dict(values)
        picked: dict[Node, Node] = {}
        for leaf in leaves(density):  # a program would pass over all the groups' draws to pick these few
            if leaf.op == "take" and (x := variable_of(leaf)).op == "unknown" and leaf.args[1].settled:
                picked[leaf] = own = ops.unknown(f"`picked {len(picked)}`", leaf.shape)
                values[own.attr] = values[x.attr].reshape(x.size, -1)[element_index(leaf, leaf.shape)]
        return self.steps[kinds, None] * _at(substitute(density, picked), values)

    def look_again(self, rng: np.random.Generator) -> None:
        """Few draws judge a tail roughly, and a round of further draws costs about as much as one row's refit."""
        kinds, count = np.flatnonzero(self.unsafe), self._draws(self._wanted)[1]
        rounds = range(math.ceil(DRAWS / 2 / count))
        if 1 < len(rounds) < len(kinds) <= 16 * _CELLS / DRAWS:
            logs = np.hstack([self._logs(kinds, draws_of(self.posterior, count, rng)[0]) for _ in rounds])
            self.scores[kinds], shapes, self.variances[kinds] = by_importance(logs)
            self.unsafe[kinds] = ~(shapes <= _UNSAFE_SHAPE)

    def by_refit(self, kind: int, problems: list[str]) -> float:
        posterior, weights = self.posterior, self._without(np.array([kind]))[..., 0]
        try:
            less = fit_graph(self._with_weights(ops.data("weight", weights)), posterior.options)
        except ImproperError:  # the other rows leave an improper prior improper, and it predicts nothing
            return -math.inf
        problems += less.problems
        if not any(result.method == "mcmc" for result in (*less.results, *posterior.results)):
            return posterior.fit.log_mass - less.log_mass
        return self._by_sampled_refit(kind, less, problems)

    def _by_sampled_refit(self, kind: int, less: Fit, problems: list[str]) -> float:
        """The row's mean likelihood over the refit's draws; or, if few of them come near it, a ratio of evidences."""
        whole = self.posterior.fit
        logs = self._logs(np.array([kind]), less.joint.draw(DRAWS, generator(self.posterior)))
        total = special.logsumexp(logs)
        mean = float(total - math.log(logs.size))
        effective = math.exp(2 * total - special.logsumexp(2 * logs)) if math.isfinite(total) else 0.0
        if effective >= _ENOUGH_DRAWS:
            return mean
        ratio, error = whole.log_mass - less.log_mass, math.hypot(whole.log_mass_error, less.log_mass_error)
        if effective >= _FEWEST_DRAWS and not error < effective**-0.5:
            return mean
        if math.isfinite(ratio) and error <= _MOST_ERROR:
            return ratio
        text = f"leave-one-out is unreliable: a row of {self.observation.name} lies far from what the others predict"
        problems.append(text)
        return ratio if math.isfinite(ratio) else mean


def _at(density: Node, values: dict[str, Array]) -> Array:
    """A row for each element, and a column for each draw."""
    return Program([density])(values)[0].reshape(density.size, -1)
