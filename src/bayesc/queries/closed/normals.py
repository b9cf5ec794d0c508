"""Expressions that are affine in Normal variables: their laws, and how few variables can stand for those."""

import numpy as np

from bayesc import families
from bayesc.expr import (
    Affine,
    Node,
    Program,
    affine,
    element_index,
    evaluate,
    ops,
    substitute,
    variable_of,
)
from bayesc.expr.reuse import reused
from bayesc.families import Law, Plain
from bayesc.plan.part import Conditional
from bayesc.plan.replay import replayed
from bayesc.queries.closed import blocks
from bayesc.queries.closed.scaling import spread_of
from bayesc.queries.closed.steady import without_steady_errors
from bayesc.queries.network import Intractable, Network, is_family

GAUSSIAN = ("Normal", "MvNormal", "GaussianProcess")
_MOST_NESTED = 4  # Normals in one compressed form; the integrals over more pass any budget


def is_standard(law: Law) -> bool:
    return is_family(law, "Normal") and tuple(map(ops.core, law.args)) == (ops.ZERO, ops.ONE)


def standardised(node: Node, network: Network) -> tuple[Node, Network]:
    """With each Normal or MvNormal variable written in terms of standard Normal ones, and each process centred."""
    definitions: dict[Node, Node] = {}
    variables = []
    for variable in network.conditionals(node):
        x, law = variable.node, variable.law.substituted(definitions)
        if is_family(law, "Normal", "MvNormal") and not is_standard(law):
            z = ops.unknown(f"{x.attr}\n", x.shape)
            mu, spread = law.args
            definitions[x] = mu + (spread * z if law.name == "Normal" else _correlated(spread, z))
            x, law = z, families.NORMAL(0, 1)
        elif blocks.is_process(law) and ops.core(law.mean) is not ops.ZERO:
            z = ops.unknown(f"{x.attr}\n", x.shape)
            definitions[x], x, law = law.mean + z, z, law.centred()
        variables.append(Conditional(x, law))
    return substitute(node, definitions) if definitions else node, network.holding(variables)


def _correlated(covariance: Node, z: Node) -> Node:
    scale, matrix = ops.split_scalar(covariance)
    root = ops.cholesky(matrix)
    if root.ndim == 2 and z.ndim == 1:
        return ops.sqrt(scale) * (root @ z)
    return ops.sqrt(scale) * ops.total_last(root * ops.reshape(z, (*z.shape[:-1], 1, z.shape[-1])))


def _standard_names(network: Network) -> set[str]:
    return {name for name, variable in network.variables.items() if is_standard(variable.law)}


def normal_law(node: Node, network: Network) -> tuple[Plain, Network] | None:
    """The law of each element given the variables that are not Normal, and a network that holds those."""
    variables = network.conditionals(node)
    if not any(variable.law.name in GAUSSIAN for variable in variables):
        return None
    shrunk = _with_scalar_covariance(node, network)
    node, inner = standardised(node, shrunk or network)
    names, set_aside = _standard_names(inner), ops.ZERO
    if blocks.blocks_in(node, inner):
        if shrunk or (found := blocks.without_blocks(node, inner)) is None:
            return None
        node, set_aside = found
    if not shrunk:
        node, of_errors = without_steady_errors(node, names)
        set_aside += of_errors
    form, variance = replayed(_with_variance, node, frozenset(names))
    if form is None or (not form.variables() and set_aside is ops.ZERO):
        return None
    if not names.isdisjoint(inner.ancestors(set_aside, *form.coefficients())):
        return None
    if variance is None or (shrunk and not _has_one_direction(form, node, inner)):
        return None
    return families.NORMAL(form.offset, ops.sqrt(variance + set_aside)), inner


def _with_variance(node: Node, names: frozenset[str]) -> tuple[Affine | None, Node | None]:
    form = affine(node, names)
    return form, form and _variance(form, node)


@reused
def _variance(form: Affine, node: Node) -> Node | None:
    """None where two mentions of a variable are one element in some places only: they may cancel there."""
    terms = [ops.total_last(ops.broadcast(matrix, (x.size,)) ** 2) for x, matrix in form.matrices.items()]
    merged: list[tuple[Node, np.ndarray, Node]] = []
    for leaf, slope in form.slopes.items():
        x, index = variable_of(leaf), element_index(leaf, node.shape)
        for position, (other, other_index, other_slope) in enumerate(merged):
            if other is x and (index == other_index).any():
                if (index != other_index).any():
                    return None
                merged[position] = x, index, slope + other_slope
                break
        else:
            merged.append((x, index, slope))
    for x, index, slope in merged:
        terms.append(slope**2)
        if x in form.matrices:
            terms.append(2 * slope * ops.pick(ops.broadcast(form.matrices[x], (x.size,)), index))
    return ops.add(*terms)


def _with_scalar_covariance(node: Node, network: Network) -> Network | None:
    """Seen along any one direction, an InverseWishart covariance is a fixed matrix times an InverseGamma number."""
    variables = network.conditionals(node)
    matrices = [variable for variable in variables if is_family(variable.law, "Wishart", "InverseWishart")]
    if len(matrices) != 1 or matrices[0].node.ndim != 2 or matrices[0].node.attr in node.unknowns:
        return None
    x, law = matrices[0].node, matrices[0].law
    assert isinstance(law, Plain)
    covariance = x if law.name == "InverseWishart" else ops.inv(x)
    for other in (variable.law for variable in variables if variable.node is not x):
        if is_family(other, "MvNormal"):
            scale, matrix = ops.split_scalar(other.args[1])
            if matrix is not covariance or x.attr in scale.unknowns | other.args[0].unknowns:
                return None
        elif x.attr in other.unknowns or is_family(other, "Normal"):
            return None
    (nu, scale), t = law.args, network.fresh(())
    value = scale * t if covariance is x else scale / t
    mixing = Conditional(t, families.INVERSE_GAMMA((nu - x.shape[0] + 1) / 2, 0.5))
    return network.holding(
        mixing if one.node is x else Conditional(one.node, one.law.substituted({x: value})) for one in variables
    )


def _has_one_direction(form: Affine, node: Node, network: Network) -> bool:
    """Whether each element weighs the coordinates of every Normal vector in the same proportions."""
    size = form.variables()[0].shape[-1]
    matrices = [form.matrix(x, node.shape) for x in form.variables()]
    found = Program(matrices)(network.pilot(*matrices, count=1))
    rows = np.concatenate([matrix.reshape(node.size, -1, size) for matrix in found], axis=1)
    singular = np.linalg.svd(rows, compute_uv=False)
    return bool((singular[:, 1:] <= 1e-12 * singular[:, :1]).all())


def compressed(node: Node, network: Network) -> tuple[Node, Network]:
    """An element-wise expression in fewer standard Normals: those that enter k affine forms can be replaced by k."""
    variables = network.conditionals(node)
    names = _standard_names(network.holding(variables))
    roots = [node, *(argument for variable in variables for argument in variable.law.nodes())]
    forms = blocks.affine_parts(roots, names, lambda form: names.isdisjoint(network.ancestors(*form.coefficients())))
    groups = [(parts, normals) for parts, normals in _entering_alike(forms).items() if len(normals) > 1]
    for parts, normals in groups:
        rows = _triangular([[forms[part].slopes.get(z, ops.ZERO) for z in normals] for part in parts], network)
        for part, row in zip(parts, rows, strict=True):
            forms[part].slopes.update(dict.fromkeys(normals, ops.ZERO) | dict(zip(normals, row, strict=False)))
    changed = {
        part: ops.add(forms[part].offset, *(slope * z for z, slope in forms[part].slopes.items()))
        for parts, _ in groups
        for part in parts
    }
    in_order = sorted(variables, key=lambda variable: variable.node.attr not in names)
    network = network.holding(Conditional(one.node, one.law.substituted(changed)) for one in in_order)
    return _studentised(substitute(node, changed), network)


def _entering_alike(forms: dict[Node, Affine]) -> dict[tuple[Node, ...], list[Node]]:
    """The Normals, by the forms that they enter; or all together, if that nests no more integrals."""
    normals = list(dict.fromkeys(z for form in forms.values() for z in form.slopes))
    alike: dict[tuple[Node, ...], list[Node]] = {}
    for z in normals:
        alike.setdefault(tuple(part for part, form in forms.items() if z in form.slopes), []).append(z)
    shared = sum(min(len(parts), len(group)) for parts, group in alike.items() if len(parts) > 1)
    depth = shared + any(len(parts) == 1 for parts in alike)
    return {tuple(forms): normals} if 1 < len(forms) <= depth else alike


def _studentised(node: Node, network: Network) -> tuple[Node, Network]:
    """Two Normals with a random variance that enters nowhere else are a StudentT, and another given the first."""
    variables = network.conditionals(node)
    if len(variables) != 3 or not all(is_standard(one.law) for one in variables[:2]):
        return node, network
    first, second, mixing = (one.node for one in variables)
    law, spread = variables[2].law, spread_of(variables[2])
    if spread is None or not isinstance(law, Plain):
        return node, network
    a, b = law.args
    rescaled = substitute(node, {first: first / spread, second: second / spread})
    if mixing.attr in rescaled.unknowns or network.hides(law):
        return node, network
    return rescaled, network.adding(
        Conditional(first, families.STUDENT_T(2 * a, 0, ops.sqrt(b / a))),
        Conditional(second, families.STUDENT_T(2 * a + 1, 0, ops.sqrt((2 * b + first**2) / (2 * a + 1)))),
    )


def _triangular(rows: list[list[Node]], network: Network) -> list[list[Node]]:
    """Shorter rows with the same inner products, by Gram-Schmidt."""
    units: list[list[Node]] = []
    shorter = []
    for row in rows:
        whole, short = ops.add(*(x * x for x in row)), []
        for unit in units:
            short.append(ops.add(*(x * u for x, u in zip(row, unit, strict=True))))
            row = [x - short[-1] * u for x, u in zip(row, unit, strict=True)]
        left = ops.add(*(x * x for x in row))
        is_new = evaluate(left > 1e-26 * whole, network.pilot(left, whole, count=4))
        if is_new.any():
            short.append(ops.sqrt(left))
            units.append([x / (short[-1] if is_new.all() else short[-1] + 1e-300) for x in row])
        if sum(x is not ops.ZERO for x in short) > _MOST_NESTED:
            raise Intractable
        shorter.append(short)
    return shorter
