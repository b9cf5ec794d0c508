"""The marginals of a posterior's quantities: without draws where that can be done, and each worked out once."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from bayesc import marginals
from bayesc.engines.result import Options, Result
from bayesc.errors import MethodError
from bayesc.expr import Array, Node, gather, ops, record_of, walk
from bayesc.expr.operations.gaussian_draw import GaussianDraw
from bayesc.expr.poles import divisors
from bayesc.families import NORMAL
from bayesc.marginals import Marginal
from bayesc.marginals.marginal import quietly
from bayesc.plan.part import Conditional
from bayesc.queries.by_draws import sampling
from bayesc.queries.integrate.integrals import Ledger
from bayesc.queries.moments.moment_checks import excess_moments, may_blow_up
from bayesc.queries.network import Intractable, Network, distribution, is_family
from bayesc.queries.undefined import complaint

_MOST_TABLED_STEPS = 64  # which take a few seconds
_DRAWN_TOGETHER = 1000  # elements
_MIXED, _SHORT = 200, 20  # elements of a variable: few enough to find unasked, and for a table to show them all


class MarginalCache:
    """`resolve` writes an expression in the network's variables, and `complain` is told what is wrong with one.

    `undefined` gives the probability that each element has no value, where that counts.
    The `light` parameters are known to have every moment.
    """

    def __init__(
        self,
        network: Network,
        definitions: Mapping[Node, Node],
        light: set[Node],
        options: Options,
        resolve: Callable[[Node, Ledger], Node],
        complain: Callable[[Node, str], None],
        undefined: Callable[[Node], Array],
    ) -> None:
        self._network, self._definitions, self._options = network, definitions, options
        self._resolve, self._complain, self._undefined = resolve, complain, undefined
        # Named coefficients on a grid are the elements of one vector, which is quicker to take whole.
        picks = {x: root.args[0] for x, root in definitions.items() if root.op == "take" and not x.shape}
        named = Counter(picks.values())
        self._vectors = {
            x: whole for x, whole in picks.items() if named[whole] == whole.size and network.engines(whole)
        }
        self._light = light | (named.keys() - {whole for x, whole in picks.items() if x not in light})
        self._undrawn: dict[Node, Marginal | None] = {}
        self._drawn: dict[Node, Marginal] = {}
        self._mixed: set[Result] = set()  # whose variables have been tried together
        self._within: dict[Node, tuple[Marginal, int]] = {}  # the short ones' marginal, and the start of each in it
        self._summaries: dict[tuple[Marginal, float], list[dict[str, Any]]] = {}  # of the marginals that are shared

    def of(self, node: Node) -> Marginal:
        if not self.without_draws(node) and node not in self._drawn:
            self._drawn[node] = self._by_draws(node)
        return self.without_draws(node) or self._drawn[node]

    def has(self, node: Node) -> bool:
        return self._undrawn.get(node) is not None

    def summaries(self, node: Node, level: float) -> list[dict[str, Any]]:
        vector = self._vectors.get(node, node)
        own = self.without_draws(vector) if vector is not node or node.size <= _SHORT else None
        if own and (vector is not node or node in self._within):
            whole, start = self._within.get(vector, (own, 0))
            if (whole, level) not in self._summaries:
                self._summaries[whole, level] = self.entries(whole, vector, level)
            start += 0 if vector is node else self._position(node)
            shared = self._summaries[whole, level][start : start + node.size]
            return [entry | {"eti": [*entry["eti"]], "hdi": [[*ends] for ends in entry["hdi"]]} for entry in shared]
        return [entry for at, block in self._blocks(node) for entry in self.entries(block, node, level, at)]

    def with_least_mixed(self, node: Node, level: float, positions: Array) -> dict[int, dict[str, Any]]:
        """The summaries at these flat positions, and of the elements that have the worst diagnostics."""
        found: dict[int, dict[str, Any]] = {}
        for at, block in self._blocks(node):
            block = block.flattened()
            chosen = np.union1d(np.flatnonzero(np.isin(at, positions)), block.least_mixed())
            found.update(zip(at[chosen].tolist(), self.entries(block[chosen], node, level, at[chosen]), strict=True))
        return found

    def _blocks(self, node: Node) -> Iterator[tuple[Array, Marginal]]:
        """Flat positions and their marginal. A long array that needs draws comes in parts, which are not kept."""
        positions = np.arange(node.size)
        if node.size <= _DRAWN_TOGETHER or node in self._drawn or self.without_draws(node):
            yield positions, self.of(node)
        else:
            for block in np.array_split(positions, -(-node.size // _DRAWN_TOGETHER)):
                yield block, self._by_draws(node, block)

    def entries(self, marginal: Marginal, node: Node, level: float, at: Array | None = None) -> list[dict[str, Any]]:
        """The summaries of the node's marginal, or of that of its elements `at` some positions, with `bulk_` values."""
        entries = marginal.summaries(level)
        lacking = [i for i, entry in enumerate(entries) if entry["sd"] in ("inf", None) and entry["median"] is not None]
        if lacking:
            from bayesc.queries.moments.bulk import bulk_moments

            some, network = self._elements(node, np.array(lacking) if at is None else at[lacking])
            moments = bulk_moments(marginal.reshape((marginal.size,))[np.array(lacking)], some, network)
            for i, bulk in zip(lacking, moments.T.tolist(), strict=True):
                for key, value in zip(("mean", "sd"), bulk, strict=True):
                    if np.isfinite(value) and not isinstance(entries[i][key], float):
                        entries[i][f"bulk_{key}"] = value
        return entries

    def in_doubt(self) -> list[Node]:
        """Those that have given a finite mean, and a moment that was a sum cut short or may be infinite."""
        found = self._undrawn.items()
        return [node for node, one in found if one and one.moments_in_doubt() and np.isfinite(one.mean()).any()]

    def _elements(self, node: Node, positions: Array | None) -> tuple[Node, Network]:
        whole = self._resolved(node, Ledger(np.inf))
        if positions is not None:
            whole = gather(whole, positions) if whole.shape else ops.broadcast(whole, positions.shape)
        return _narrowed(whole, self._network)

    def _position(self, coefficient: Node) -> int:
        return int(self._definitions[coefficient].args[1].value)

    def _resolved(self, node: Node, ledger: Ledger) -> Node:
        if node.op == "unknown" or node in self._vectors.values():
            return self._definitions.get(node, node)
        return self._resolve(node, ledger)

    def without_draws(self, node: Node) -> Marginal | None:
        """None if only draws will do."""
        if node not in self._undrawn:
            whole = self.without_draws(self._vectors[node]) if node in self._vectors else None
            self._undrawn[node] = whole[self._position(node)] if whole else self._integrated(node)
        return self._undrawn[node]

    @quietly
    def _integrated(self, node: Node) -> Marginal | None:
        if node not in self._vectors.values() and self._undefined(node).any():
            return None
        if node.op == "take" and node.args[1].settled and (whole := self._of_short_series(node.args[0])):
            return whole.take(node.args[1].value.astype(np.intp))
        ledger, network = Ledger(), self._network
        resolved = self._resolved(node, ledger)
        results, is_sampled = network.engines(resolved), sampling.is_sampled(network, resolved)
        in_block = node in self._definitions or node in self._vectors.values()
        if in_block and not is_sampled and len(results) == 1 and results[0] not in self._mixed:
            with suppress(Intractable, MethodError):
                self._mix_together(results[0])
            if node in self._undrawn:
                return self._undrawn[node]
        unseen = not in_block and may_blow_up(resolved, network)
        if is_sampled and len(results) == 1 and (found := self._of_block(resolved, results[0])):
            return found
        found = None
        if is_sampled and unseen and excess_moments(resolved, network).sd.any():
            return None
        if results and not is_sampled and sampling.outruns_grid(network, resolved):
            return None
        if not is_sampled and len(results) == 1 and not network.hides(resolved) and _is_long_recurrence(resolved):
            return None
        with suppress(Intractable, MethodError):
            if len(results) == 1 and not network.hides(resolved):
                found = results[0].marginal(resolved)
            elif (law := network.law(resolved)) and not law.unknowns and not ledger.sampled:
                found = distribution(law, resolved.shape)  # the usual closed form, which needs no integrator
            elif not ledger.sampled and not is_sampled:
                from bayesc.queries.distributions import Distributions

                found = Distributions(ledger, node in self._light).of(resolved, network)
            elif law and law.name == "MarkovChain" and len(results) == 1 and not network.hides(law):
                from bayesc.queries.by_draws.states import averaged_states

                found = averaged_states(law, results[0], self._options.chains)  # type: ignore[arg-type]
        if not found or in_block or (resolved.op == "unknown" and not unseen):
            return found
        # An infinite mean may prove undefined, and a mixture over a grid's nodes does not show a pole beyond them.
        if np.isinf(mean := found.mean()).any() or (results and network.hides(resolved) and divisors(node)):
            return excess_moments(resolved, network, engines=True).added_to(found)
        is_settled = not unseen or is_sampled or np.isnan(mean).all()  # no tail changes an undefined mean
        return found if is_settled else excess_moments(resolved, network).added_to(found)

    def _mix_together(self, result: Result) -> None:
        """The variables of a Gaussian block on a grid share nearly all their arithmetic, and its fixed costs."""
        from bayesc.queries.closed.laws import law_of
        from bayesc.queries.on_grid import over_nodes

        self._mixed.add(result)
        variables = (self._vectors.get(x, x) for x in self._definitions if x.attr in result.part.definitions)
        roots = {x: self._definitions.get(x, x) for x in sorted(variables, key=lambda x: x.size) if x.size <= _MIXED}
        network, arguments = self._network, []
        for x, root in roots.items() if len(roots) > 1 else ():
            law = law_of(root, network)
            if not is_family(law, "Normal") or network.hides(law) or network.engines(law) != [result]:
                return
            arguments.append([ops.reshape(ops.broadcast(argument, x.shape), (x.size,)) for argument in law.args])
        joined = arguments and NORMAL(*map(ops.concatenate, zip(*arguments, strict=True)))
        whole = joined and over_nodes(joined, joined.shape, result, self._light.issuperset(roots))
        if whole and np.isfinite(whole.sd()).all():
            short = whole.take(np.arange(sum(x.size for x in roots if x.size <= _SHORT)))
            for x, start in zip(roots, ops.offsets(list(roots)), strict=False):
                self._undrawn[x] = whole.take(start + ops.positions(x.shape))
                self._within |= {x: (short, start)} if x.size <= _SHORT else {}

    def _of_short_series(self, variable: Node) -> Marginal | None:
        """All the elements of a sparse block's variable, if they take hardly longer than one."""
        root = self._definitions.get(variable, variable)
        is_of_block = root.op == "take" and isinstance(record_of(root.args[0]), GaussianDraw)
        return self.without_draws(variable) if is_of_block and variable.size <= _DRAWN_TOGETHER else None

    def _of_block(self, node: Node, sampled: Result) -> Marginal | None:
        """Elements of a sparse Gaussian block, which is averaged once for all its variables."""
        if not (node.op == "take" and node.args[1].settled and isinstance(record_of(node.args[0]), GaussianDraw)):
            return None
        draw, index = node.args
        if draw not in self._undrawn:
            from bayesc.queries.by_draws.blocks import averaged_block

            self._undrawn[draw] = averaged_block(draw, self._network, sampled)
        whole = self._undrawn[draw]
        return whole and whole.take(index.value.astype(np.intp))

    @quietly
    def _by_draws(self, node: Node, positions: Array | None = None) -> Marginal:
        some, network = self._elements(node, positions)
        draws = self._beside_samplers.get(node) if node.op == "unknown" and positions is None else None
        draws = sampling.sampled([some], network, self._options)[0] if draws is None else draws
        known = np.broadcast_to(self._undefined(node), node.shape)
        known, drawn = known if positions is None else known.flat[positions], np.isnan(draws).mean(axis=(-2, -1))
        if (drawn > 0).any() and not known.any():
            self._complain(node, complaint(drawn))
        undefined = (known > 0) | (drawn > 0)
        if undefined.all():
            return marginals.Point(np.full(some.shape, np.nan))
        if undefined.any():
            draws = np.where(undefined[..., None, None], draws[~undefined][0], draws)  # which are then left out
        excess = excess_moments(some, network, engines=bool(divisors(node)), solved=node in self._definitions)
        marginal, doubt = sampling.marginal_by_draws(some, draws, network, excess)
        if doubt:
            self._complain(node, doubt)
        if undefined.any():
            index = np.where(undefined, some.size, ops.positions(some.shape))
            return marginals.stack([marginal, marginals.Point(np.nan)])[index]
        return marginal if doubt else _with_grid_moments(marginal, some, network)

    @cached_property
    def _beside_samplers(self) -> dict[Node, Array]:
        """Draws of the Gaussian blocks of sampled parts, whose variables share nearly all their arithmetic."""
        network = self._network
        roots = {
            node: root
            for node, root in self._definitions.items()
            if node.size <= _DRAWN_TOGETHER and network.hides(root) and sampling.is_sampled(network, root)
        }
        draws = sampling.sampled(list(roots.values()), network, self._options) if roots else []
        return dict(zip(roots, draws, strict=True))


def _is_long_recurrence(node: Node) -> bool:
    """A grid would run all its steps again for each element's table, which takes the square of their number."""
    return node.size > _MOST_TABLED_STEPS and any(x.op == "scan" for x in walk([node], lambda x: not x.settled))


def _with_grid_moments(drawn: Marginal, node: Node, network: Network) -> Marginal:
    """A Normal that is too narrow at each node of a grid to make a smooth mixture still has exact moments there."""
    results = network.engines(node)
    if len(results) != 1 or results[0].method != "grid" or not np.isfinite(drawn.sd()).all():
        return drawn
    from bayesc.queries.closed.laws import law_of
    from bayesc.queries.on_grid import with_exact_moments

    with suppress(Intractable, MethodError):
        if not network.hides(node) and _is_long_recurrence(node):
            mean = results[0].expectation(node)[0]
            return drawn.with_moments(mean, np.sqrt(results[0].expectation((node - mean) ** 2)[0]))
        if is_family(law := law_of(node, network), "Normal") and law.unknowns and not network.hides(law):
            return with_exact_moments(drawn, law, results[0])
    return drawn


def _narrowed(node: Node, network: Network) -> tuple[Node, Network]:
    """Some elements of a variable as a variable of their own, so that the others need not be drawn."""
    from bayesc.queries.closed.laws import gathered

    if node.op != "take" or not node.args[1].settled or not (law := network.law(node.args[0])) or law.domain.rank:
        return node, network
    (whole, index), some = node.args, network.fresh(node.shape)
    return some, network.adding(Conditional(some, gathered(law, whole.shape, index)))
