"""Expressions of a large Gaussian block, in terms of the few Normal numbers that they need of it."""

from collections.abc import Callable, Set
from typing import TYPE_CHECKING, Any, NamedTuple, TypeGuard

import numpy as np

from bayesc import families
from bayesc.expr import Affine, Node, affine, ops, push_takes, substitute, walk
from bayesc.expr.operations.gaussian_draw import GaussianDraw, draws_in
from bayesc.expr.sparse import Entries, SparseAffine, sparse_affine
from bayesc.families import Law
from bayesc.plan.part import Conditional
from bayesc.queries.network import Network

if TYPE_CHECKING:
    from bayesc.families.laws.gaussian_process import ProcessValues

_MOST_COMBINATIONS = 6  # no quadrature takes more


class Block(NamedTuple):
    """A large Gaussian vector, which is a `GaussianDraw` or a centred process. Its `owner` knows its covariance."""

    draw: Node
    noise: Node  # the variable that makes it random
    owner: Any


def blocks_in(node: Node, network: Network) -> list[Block]:
    """Those that are random in the network, in the node and in the laws behind it."""
    variables = network.conditionals(node)
    draws = draws_in([node, *(part for one in variables for part in one.law.nodes())])
    processes = [Block(one.node, one.node, one.law) for one in variables if is_process(one.law)]
    return [*(Block(x, x.args[-1], record) for record, x in draws if network.law(x.args[-1])), *processes]


def is_process(law: Law) -> "TypeGuard[ProcessValues]":
    """It is known by its name, so that only a model with one loads its class."""
    return law.name == "GaussianProcess"


def without_blocks(node: Node, network: Network) -> tuple[Node, Node] | None:
    """An expression that is affine in blocks: with their means in place of them, and the variance that they add."""
    variances = []
    for draw, _, owner in blocks_in(node, network):
        stand_in = ops.unknown("\tblock", draw.shape)
        form = sparse_affine(substitute(node, {draw: stand_in}), [stand_in])
        if form is None or not form.terms:
            return None
        # A factor that all share stays in the open, for a closed form to find.
        scale = form.terms[0].scale if len({term.scale for term in form.terms}) == 1 else ops.ONE
        form = form._replace(terms=[term._replace(scale=term.scale / scale) for term in form.terms])
        if (moments := owner.moments(draw, form) or _through_few_elements(draw, owner, form)) is None:
            return None
        mean, variance = (ops.reshape(x, node.shape) for x in moments)
        is_centred = mean.settled and not mean.value.any()
        node = substitute(node, {draw: ops.broadcast(0, draw.shape)}) + (ops.ZERO if is_centred else scale * mean)
        variances.append(scale**2 * variance)
    return node, ops.add(*variances)


def _through_few_elements(draw: Node, owner: GaussianDraw, form: SparseAffine) -> tuple[Node, Node] | None:
    """The moments of many combinations of the same few elements, as the steps of a seasonal forecast are."""
    read, columns = np.unique(form.columns, return_inverse=True)
    count, few = form.offset.size, len(read)
    elements = SparseAffine(
        ops.broadcast(0, (few,)), [Entries(np.arange(few), read, ops.ONE, ops.data("", np.ones(few)))]
    )
    if few >= count or not (moments := owner.moments(draw, elements)):
        return None
    if (root := owner.covariance_root(draw, elements)) is None:
        return None
    matrix = ops.segment_sum(form.coefficients, form.rows * few + columns, (count, few))
    return matrix @ moments[0], ops.total_last((matrix @ root) ** 2)


def with_small_blocks(node: Node, network: Network) -> tuple[Node, Network]:
    """Where an expression reads few linear combinations of a block, with a standard Normal for each in place of it."""

    def is_known(form: Affine) -> bool:
        return not any(map(network.hides, [*form.slopes.values(), *form.matrices.values()]))

    for draw, noise, owner in blocks_in(node, network):
        stand_in = ops.unknown("\tblock", draw.shape)
        variables = [one for one in network.conditionals(node) if one.node is not noise]
        if any(noise.attr in one.law.unknowns for one in variables):
            continue
        written = push_takes(substitute(node, {draw: stand_in}))
        parts = affine_parts([written], stand_in.unknowns, is_known)
        if not 0 < (count := sum(part.size for part in parts)) <= min(_MOST_COMBINATIONS, draw.size):
            continue
        form = sparse_affine(ops.concatenate([ops.reshape(part, (part.size,)) for part in parts]), [stand_in])
        if form is None or not form.terms or not (moments := owner.moments(draw, form)):
            continue
        if (root := owner.covariance_root(draw, form)) is None:
            continue
        normals = [ops.unknown(f"{noise.attr}\n\n{k}") for k in range(count)]
        values = [
            ops.add(ops.take(moments[0], i), *(ops.take(root, i * count + k) * normals[k] for k in range(i + 1)))
            for i in range(count)
        ]
        replacements = {}
        for part in parts:
            own, values = values[: part.size], values[part.size :]
            rest = substitute(part, {stand_in: ops.broadcast(0, draw.shape)})
            replacements[part] = rest + (ops.reshape(ops.stack(own), part.shape) if part.shape else own[0])
        node = substitute(written, replacements)
        network = network.holding([*variables, *(Conditional(z, families.NORMAL(0, 1)) for z in normals)])
    return node, network


def affine_parts(roots: list[Node], names: Set[str], serves: Callable[[Affine], bool]) -> dict[Node, Affine]:
    """The largest parts that are affine in these unknowns, in a form that serves."""
    forms: dict[Node, Affine] = {}

    def is_curved(part: Node) -> bool:
        if names.isdisjoint(part.unknowns):
            return False
        if (form := affine(part, names)) and serves(form):
            forms[part] = form
        return part not in forms

    for part in walk(roots, is_curved):
        if part.op == "unknown":
            is_curved(part)
    return forms
