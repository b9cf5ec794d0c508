"""Splits a part into a latent Gaussian field and the few hyperparameters that shape it.

Given the hyperparameters, the log density is a sum of squares that are affine in the field, of linear terms, and of
row-by-row functions of affine predictors, such as the log likelihood of counts.
"""

from collections.abc import Set
from dataclasses import replace
from typing import NamedTuple

from bayesc.conjugacy.separate import Piece, split
from bayesc.conjugacy.squares import Square, square_of
from bayesc.expr import Node, Shape, derivative, ops, passes, push_takes, substitute, walk
from bayesc.expr.sparse import SparseAffine, sparse_affine
from bayesc.families.domains import REAL
from bayesc.plan.gaussian.coordinates import WIDEST, uncorrelated
from bayesc.plan.parameters.coloured import Coloured, with_values
from bayesc.plan.parameters.standardise import zero_sums
from bayesc.plan.parameters.unconstrain import Change, Unconstrained, unconstrain
from bayesc.plan.part import Part

MOST_HYPERPARAMETERS = 16  # past this, moves with no gradient are too slow
# Setting up takes some 20 times the memory of the data. One batch that so many rows pin down suits NUTS, which takes 3.
_MANY_ROWS, _ROWS_TO_A_LATENT = 200_000, 50
_WIDEST = 40  # entries to a row. Setting up grows as their square, and a gradient for NUTS only as their number
_REGRESSION = 50  # dimensions up to which a model with no effects is left to independence Metropolis
_PRODUCTS = frozenset({"mul", "weigh", "div", "pow", "matmul", "mahalanobis"})


class Weighted(NamedTuple):
    """An affine form of the field, with a weight for each row."""

    weight: Node
    form: SparseAffine


class Predictor(NamedTuple):
    """An affine form that enters the density through some other function. `symbol` stands for its value."""

    symbol: Node
    value: Node
    form: SparseAffine
    log_density: Node  # of the symbols and the hyperparameters, as are its derivatives
    score: Node
    curvature: Node


class LatentField(NamedTuple):
    """The unknowns are on the real line, but a vector that sums to 0 keeps all its elements."""

    part: Part  # with the values of any processes among its unknowns
    processes: list[Coloured]
    scale: Unconstrained
    latents: list[Change]
    hyperparameters: list[Change]
    squares: list[Weighted]  # each adds -weight * form^2 / 2
    linear: list[Weighted]  # each adds weight * form
    predictors: list[Predictor]
    frozen: frozenset[str]  # hyperparameters, such as a dispersion, that the predictors' functions hold


class _NotAField(Exception):
    pass


def latent_field(part: Part) -> LatentField | None:
    """None unless the density has that form, with few hyperparameters."""
    part, processes = with_values(part)
    most = max(_MANY_ROWS, _ROWS_TO_A_LATENT * part.dimension)
    nodes = walk([part.log_density], lambda node: not node.settled)
    batches = sum(free.node.size > 1 and bool(free.prior.unknowns) for free in part.free)
    has_effects = processes or any(free.prior.unknowns or zero_sums(free) for free in part.free)
    if not has_effects and part.dimension <= _REGRESSION:
        return None
    if batches < 2 and any(node.unknowns and node.size > most for node in nodes):
        return None
    relaxed = tuple(replace(free, domain=REAL) if zero_sums(free) else free for free in part.free)
    scale = unconstrain(replace(part, free=relaxed))
    density = push_takes(scale.log_density)
    processes = [
        one._replace(factor=one.factor._replace(values=substitute(one.factor.values, scale.natural)))
        for one in processes
    ]
    names = _field_names(scale, density, {name for one in processes for name in one.factor.values.unknowns})
    latents = [change for change in scale.changes if change.unknown.attr in names]
    others = [change for change in scale.changes if change.unknown.attr not in names]
    if not latents or sum(change.unknown.size for change in others) > MOST_HYPERPARAMETERS:
        return None
    if any(scale.natural[x].attr not in names for one in processes for x in (one.values, one.normals)):
        return None
    if any(zero_sums(free) and scale.natural[free.node].unknowns.isdisjoint(names) for free in part.free):
        return None
    try:
        terms = _Terms([change.unknown for change in latents], split(density, names))
    except _NotAField:
        return None
    if not terms.squares or any(_is_dense(predictor.form) for predictor in terms.predictors):
        return None
    # A prior with no square in it, such as a Laplace, could not follow its scale.
    in_priors = {name for change in latents for name in change.free.prior.unknowns}
    if any(change.free.name in in_priors and change.unknown.attr in terms.frozen for change in others):
        return None
    return LatentField(
        part, processes, scale, latents, others, terms.squares, terms.linear, terms.predictors, terms.frozen
    )


def _is_dense(form: SparseAffine) -> bool:
    return sum(len(term.rows) for term in form.terms) > _WIDEST * form.offset.size


def _has_few_coordinates(square: Square, names: Set[str]) -> bool:
    """Whether any covariance is small, and free of the field."""
    covariance = square.covariance
    return covariance is None or (covariance.shape[-1] <= WIDEST and names.isdisjoint(covariance.unknowns))


def _field_names(scale: Unconstrained, density: Node, in_kernels: Set[str]) -> frozenset[str]:
    """From the largest down, the real unknowns and the effects that are never multiplied by one chosen before."""
    products = [
        [arg.unknowns for arg in node.args if arg.unknowns]
        for node in walk([density], lambda node: bool(node.unknowns))
        if node.op in _PRODUCTS
    ]
    pairs = {(a, b) for factors in products for k, a in enumerate(factors) for b in factors[:k]}
    names: set[str] = set()
    for change in sorted(scale.changes, key=lambda change: -change.unknown.size):
        name, free = change.unknown.attr, change.free
        is_effect = bool(free.prior.unknowns) and change.unknown.size > 1 and not free.domain.structure
        multiplied = any((name in a and names & b) or (name in b and names & a) for a, b in pairs)
        if (change.value is change.unknown or is_effect) and not multiplied and name not in in_kernels:
            names.add(name)
    return frozenset(names)


class _Terms:
    """The pieces of a density, sorted by how they hold the field."""

    def __init__(self, variables: list[Node], pieces: list[Piece]) -> None:
        self._variables, self._names = variables, frozenset(x.attr for x in variables)
        self._forms: dict[Node, SparseAffine | None] = {}
        self._symbols: dict[Node, Node] = {}  # of each predictor
        self.squares: list[Weighted] = []
        straight, curved = [], []
        for piece in (piece for piece in pieces if piece.function.unknowns):
            if self._form(piece.function, piece.shape):
                straight.append(piece)
            elif squares := self._as_squares(piece):
                self.squares += squares
            else:
                curved.append(self._in_symbols(piece))
        in_functions = {name for function in curved for name in function.unknowns}
        self.frozen = frozenset(in_functions - {symbol.attr for symbol in self._symbols.values()})
        # A linear term that holds a frozen hyperparameter may all but cancel a curved one, so they go together.
        curved += [self._in_symbols(piece) for piece in straight if piece.coefficient.unknowns & self.frozen]
        self.linear = [
            Weighted(ops.broadcast(piece.coefficient, piece.shape), self._known_form(piece.function, piece.shape))
            for piece in straight
            if not piece.coefficient.unknowns & self.frozen
        ]
        self.predictors = [self._predictor(value, symbol, curved) for value, symbol in self._symbols.items()]

    def _form(self, node: Node, shape: Shape) -> SparseAffine | None:
        node = ops.broadcast(node, shape)
        if node not in self._forms:
            self._forms[node] = sparse_affine(node, self._variables)
        return self._forms[node]

    def _known_form(self, node: Node, shape: Shape) -> SparseAffine:
        form = self._form(node, shape)
        assert form is not None
        return form

    def _as_squares(self, piece: Piece) -> list[Weighted]:
        """None unless the piece is Gaussian."""
        square = square_of(piece)
        if square is None or square.scale is not ops.ONE or not _has_few_coordinates(square, self._names):
            return []
        squares = uncorrelated(square)
        if not all(self._form(one.residual, one.shape) for one in squares):
            return []
        return [Weighted(ops.broadcast(x.weight, x.shape), self._known_form(x.residual, x.shape)) for x in squares]

    def _in_symbols(self, piece: Piece) -> Node:
        return piece._replace(function=self._with_symbols(piece.function, piece.shape, {})).node

    def _with_symbols(self, node: Node, shape: Shape, done: dict[Node, Node]) -> Node:
        """With a symbol for each largest affine expression of the field, less its offset and any fixed multiple."""
        if node in done or node.unknowns.isdisjoint(self._names):
            return done.get(node, node)
        varying = [arg for arg in node.args if arg.unknowns & self._names]
        is_multiple = node.op == "mul" and all(arg.settled or arg in varying for arg in node.args)
        if node.op == "add":
            terms = [arg for arg in varying if self._form(arg, shape)]
            others = [self._with_symbols(arg, shape, done) for arg in node.args if arg not in terms]
            done[node] = ops.add(*others, self._symbol(terms, shape)) if terms else ops.add(*others)
        elif not is_multiple and self._form(node, shape):
            done[node] = self._symbol([node], shape)
        elif node.op == "mul" and not is_multiple and (root := self._root_of(node, shape)) is not None:
            done[node] = ops.mul(*(arg for arg in node.args if arg.settled)) * self._symbol([root], shape) ** 2
        elif passes(node):
            done[node] = ops.rebuild(node, [self._with_symbols(arg, shape, done) for arg in node.args])
        else:
            raise _NotAField
        return done[node]

    def _root_of(self, product: Node, shape: Shape) -> Node | None:
        """For r^2 / s^2, as in a Student-t, r / s: its parabola then follows the scale."""
        scales = [arg for arg in product.args if not arg.settled and arg.unknowns.isdisjoint(self._names)]
        varying = [ops.split_power(arg) for arg in product.args if arg.unknowns & self._names]
        if len(varying) > 1 or varying[0][1] != 2 or not self._form(varying[0][0], shape):
            return None
        return varying[0][0] * ops.mul(*scales) ** 0.5

    def _symbol(self, terms: list[Node], shape: Shape) -> Node:
        """For their sum. A sum and its negative share one symbol, since only a symbol's own curvature is measured."""
        multiple = ops.split_number(terms[0])[0]
        value = ops.broadcast(ops.add(*(term / multiple for term in terms)), shape)
        return multiple * self._symbols.setdefault(value, ops.unknown(f"`predictor {len(self._symbols)}`", shape))

    def _predictor(self, value: Node, symbol: Node, curved: list[Node]) -> Predictor:
        log_density = ops.add(*(function for function in curved if symbol.attr in function.unknowns))
        score = derivative(log_density, symbol)
        form = self._known_form(value, value.shape)
        return Predictor(symbol, value, form, log_density, score, -derivative(score, symbol))
