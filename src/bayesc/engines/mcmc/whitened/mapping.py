"""The map from z to a field, as compiled loops. They see function pointers and a matrix, never a model.

The field is x = centre + T (shift + w), where T T' is the inverse of the approximate precision, and both T and the
shift depend on the hyperparameters. w is z with a skew given to each element. A log weight is the exact log density of
the hyperparameters and z, less that of a standard Normal z. It would not depend on z if the approximation were exact.

Where parts of the field sum to 0, w is projected onto the directions that keep the sums. The rest of w stays Normal.

A process's values are tied to its Normals by multipliers. Eliminating both leaves the precision of the Normals, and the
solve then gives the values, so all that sets them apart is that they get no noise.

Each step of a sparse factor or solve waits for an index or for the step before, so `FEW` points are mapped at once, in
the lanes of one vector. No lane's result depends on another's.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from bayesc.engines.mcmc.whitened.crossing import Remedy
from bayesc.expr import Array
from bayesc.numerics.jit import loop
from bayesc.numerics.lanes import FEW, any_lane, below, few, log, sqrt, where
from bayesc.numerics.lanes import load_few as load
from bayesc.numerics.lanes import store_few as store
from bayesc.numerics.loop_source import inlined
from bayesc.numerics.primitives import address_of, call
from bayesc.numerics.sparse_loops import Shape, eliminate, solve_lower, solve_upper

KNEE = 3.0  # w = z + offset + skew sqrt(KNEE^2 + z^2): a parabola with straight tails, which rises if |skew| < 1
LOG_VOLUME, LEAST_PIVOT = range(2)  # the rows of a frame's numbers
LOG_WEIGHT, LOG_DENSITY, _ALONG_NORMALS = range(3)  # and of a site's


class Layout(NamedTuple):
    """The field's elements are in the order of the factor."""

    shape: Shape  # of the factor, none of which goes to LAPACK
    targets: Array
    slots: Array  # of each cell: a place in the factor, or after it in the gradient at the centre
    coefficients: Array
    cells: Array
    centre: Array
    skews: Array  # an offset and a skew for each element, or for none
    remedy: Remedy  # for what the factor leaves out
    sums: Array  # orthonormal rows, each of which is 0 on the field
    idle: Array  # elements whose z nothing depends on: those that are always 0, and the tied ones
    tied: tuple[int, int]  # the range of the processes' values and multipliers, which follow from the other elements
    axes: Array  # each axis of the density's point that belongs to the field, with its element
    elements: Array
    folded: Array  # (2, count): an axis, and a second element of which it gets a multiple
    multiples: Array
    hyperparameter_axes: Array
    factors: Array  # (3, count): of each coefficient, among the values of the nodes
    nodes: int  # the addresses of two compiled functions
    density: int


class Frame(NamedTuple):
    """The map at one value of the hyperparameters for each lane. The others are views of `rows`."""

    rows: Array
    hyperparameters: Array
    factor: Array  # and after it the shift
    scales: Array
    normals: Array  # orthonormal: the directions of w that would change the sums
    numbers: Array


class Site(NamedTuple):
    """What a z was mapped to."""

    points: Array  # a row for each lane
    gradients: Array
    numbers: Array


class Scratch(NamedTuple):
    x: Array
    coefficients: Array
    nodes: Array  # the point of that function, and their values
    workspace: Array
    node_workspace: Array


def dot(a: Array, b: Array) -> Array:
    """In four sums, which do not wait for each other."""
    first = second = third = fourth = few(0.0)
    for k in range(len(b) // 4):
        first = first + load(a, 4 * k) * load(b, 4 * k)
        second = second + load(a, 4 * k + 1) * load(b, 4 * k + 1)
        third = third + load(a, 4 * k + 2) * load(b, 4 * k + 2)
        fourth = fourth + load(a, 4 * k + 3) * load(b, 4 * k + 3)
    for i in range(len(b) // 4 * 4, len(b)):
        first = first + load(a, i) * load(b, i)
    return first + second + third + fourth


def add(target: Array, multiple: Array | float, source: Array) -> None:
    for i in range(len(target)):
        store(target, i, load(target, i) + multiple * load(source, i))


def copy(target: Array, source: Array) -> None:
    for i in range(len(target)):
        store(target, i, load(source, i))


def _clear(target: Array) -> None:
    for i in range(len(target)):
        store(target, i, 0.0)


@inlined
def _multiplied(product: Array, logs: Array, factor: Array) -> tuple[Array, Array]:
    """A product is moved into a sum of logarithms only when it nears the end of its range."""
    product = product * factor
    far = below(product, 1e-100) + below(1e100, product)
    if any_lane(far):
        return where(far, 1.0, product), logs + log(where(far, product, 1.0))
    return product, logs


def _stretch(remedy: Remedy, x: Array) -> None:
    for k in range(len(remedy.stretch)):
        add(x, remedy.stretch[k] * dot(remedy.directions[k], x), remedy.directions[k])


def _shear(remedy: Remedy, transposed: int, x: Array) -> None:
    for k in range(len(remedy.multiples)):
        target, source = remedy.pairs[k, transposed], remedy.pairs[k, 1 - transposed]
        store(x, target, load(x, target) - np.float64(remedy.multiples[k]) * load(x, source))


def _factor(layout: Layout, frame: Frame) -> None:
    """To L D L', with the scales D^-1/2."""
    starts, factor, scales = layout.shape[0], frame.factor, frame.scales
    for j in range(len(scales)):
        store(scales, j, load(factor, starts[j]))
    eliminate(load, store, layout.shape, layout.targets, factor)
    volume, log_volume, loss = few(1.0), few(0.0), few(1.0)
    for j in range(len(scales)):
        inverse = 1.0 / load(factor, starts[j])
        if layout.tied[0] <= j < layout.tied[1]:
            store(scales, j, 0.0)
            continue
        shrinkage, scale = load(scales, j) * inverse, sqrt(inverse)
        loss = where(below(loss, shrinkage), shrinkage, loss)
        volume, log_volume = _multiplied(volume, log_volume, scale)
        store(scales, j, scale)
    store(frame.numbers, LOG_VOLUME, log_volume + log(volume))
    store(frame.numbers, LEAST_PIVOT, 1.0 / loss)


def _to_white(layout: Layout, frame: Frame, x: Array) -> None:
    """Multiplies by the transpose of T, in place."""
    solve_lower(load, store, layout.shape, frame.factor, x)
    for i in range(len(x)):
        store(x, i, load(x, i) * load(frame.scales, i))
    _shear(layout.remedy, 1, x)
    _stretch(layout.remedy, x)


def prepare(layout: Layout, frame: Frame, scratch: Scratch) -> None:
    """For the frame's hyperparameters. Where rounding leaves no factor, the log volume is not finite."""
    factor, coefficients, places = frame.factor, scratch.coefficients, layout.factors
    point, values = scratch.nodes[0], scratch.nodes[1]
    for lane in range(FEW):
        for k in range(len(frame.hyperparameters)):
            point[k] = frame.hyperparameters[k, lane]
        call(layout.nodes, address_of(point), address_of(values), address_of(scratch.node_workspace))
        for k in range(len(coefficients)):
            coefficients[k, lane] = values[places[0, k]] * values[places[1, k]] * values[places[2, k]]
    _clear(factor)
    for k in range(len(layout.cells)):
        slot = layout.slots[k]
        store(factor, slot, load(factor, slot) + layout.cells[k] * load(coefficients, layout.coefficients[k]))
    _factor(layout, frame)
    _to_white(layout, frame, factor[len(layout.shape[1]) :])
    volume, log_volume = few(1.0), load(frame.numbers, LOG_VOLUME)
    for k in range(len(layout.sums)):
        normal = frame.normals[k]
        copy(normal, layout.sums[k])
        _to_white(layout, frame, normal)
        for j in range(k):
            add(normal, -1.0 * dot(frame.normals[j], normal), frame.normals[j])
        inverse = 1.0 / sqrt(dot(normal, normal))
        for i in range(len(normal)):
            store(normal, i, inverse * load(normal, i))
        volume, log_volume = _multiplied(volume, log_volume, inverse)
    for stretch in layout.remedy.stretch:
        volume, log_volume = _multiplied(volume, log_volume, few(1 + stretch))
    store(frame.numbers, LOG_VOLUME, log_volume + log(volume))


def _skew(skews: Array, z: Array, w: Array) -> Array:
    """It returns the log Jacobian."""
    product, logs = few(1.0), few(0.0)
    for i in range(len(skews)):
        own = load(z, i)
        root = sqrt(KNEE**2 + own * own)
        store(w, i, own + skews[i, 0] + skews[i, 1] * root)
        product, logs = _multiplied(product, logs, 1.0 + skews[i, 1] * own / root)
    copy(w[len(skews) :], z[len(skews) :])
    return logs + log(product)


def visit(layout: Layout, frame: Frame, z: Array, site: Site, scratch: Scratch, live: int) -> None:
    """Fills in the site for the first `live` lanes, and leaves the field in the scratch."""
    x, shift = scratch.x, frame.factor[len(layout.shape[1]) :]
    log_volume, squares = load(frame.numbers, LOG_VOLUME) + _skew(layout.skews, z, x), dot(z, z)
    for i in layout.idle:
        squares = squares - load(z, i) * load(z, i)
    for k in range(len(frame.normals)):
        along = dot(frame.normals[k], x)
        squares = squares - along * along
        store(site.numbers, _ALONG_NORMALS + k, along)
        add(x, -1.0 * (along + dot(frame.normals[k], shift)), frame.normals[k])
    store(site.numbers, LOG_WEIGHT, log_volume + 0.5 * squares)
    add(x, 1.0, shift)
    _stretch(layout.remedy, x)
    _shear(layout.remedy, 0, x)
    for i in range(len(x)):
        store(x, i, load(x, i) * load(frame.scales, i))
    solve_upper(load, store, layout.shape, frame.factor, x)
    add(x, 1.0, layout.centre)
    for k in range(len(layout.axes)):
        axis, element = layout.axes[k], layout.elements[k]
        for lane in range(FEW):
            site.points[lane, axis] = x[element, lane]
    for lane in range(live):
        point, log_weight = site.points[lane], site.numbers[LOG_WEIGHT, lane]
        for k in range(len(layout.multiples)):
            point[layout.folded[0, k]] += layout.multiples[k] * x[layout.folded[1, k], lane]
        for k in range(len(frame.hyperparameters)):
            point[layout.hyperparameter_axes[k]] = frame.hyperparameters[k, lane]
        log_density = -np.inf
        if abs(log_weight) < np.inf:
            gradient = address_of(site.gradients[lane])
            log_density = call(layout.density, address_of(point), gradient, address_of(scratch.workspace))
        site.numbers[LOG_DENSITY, lane] = log_density
        site.numbers[LOG_WEIGHT, lane] = log_weight + log_density if abs(log_density) < np.inf else -np.inf


def find_force(layout: Layout, frame: Frame, z: Array, site: Site, force: Array) -> None:
    """The gradient of the log weight by the z that was mapped to the site."""
    _clear(force)
    for k in range(len(layout.axes)):
        axis, element = layout.axes[k], layout.elements[k]
        for lane in range(FEW):
            force[element, lane] = site.gradients[lane, axis]
    for k in range(len(layout.multiples)):
        axis, element = layout.folded[0, k], layout.folded[1, k]
        for lane in range(FEW):
            force[element, lane] += layout.multiples[k] * site.gradients[lane, axis]
    _to_white(layout, frame, force)
    for k in range(len(frame.normals)):
        add(force, -1.0 * (dot(frame.normals[k], force) + load(site.numbers, _ALONG_NORMALS + k)), frame.normals[k])
    for i in range(len(layout.skews)):
        own, skew = load(z, i), layout.skews[i, 1]
        square = KNEE**2 + own * own
        root = sqrt(square)
        rise = root + skew * own
        store(force, i, (load(force, i) * (rise * rise * root) + skew * KNEE**2) / (square * rise))
    add(force, 1.0, z)
    for i in layout.idle:
        store(force, i, 0.0)


@partial(loop, reorder=False)
def weigh(
    layout: Layout,
    room: tuple[Frame, Site, Scratch, Array],
    inputs: tuple[Array, Array],
    outputs: tuple[Array, Array, Array],
) -> None:
    """From rows of hyperparameters, and as many or one of z: log weights, and fields and forces if they have rows."""
    (frame, site, scratch, z), (hyperparameters, zs), (log_weights, fields, forces) = room, inputs, outputs
    for first in range(0, len(log_weights), FEW):
        live = min(FEW, len(log_weights) - first)
        for lane in range(FEW):
            row = first + lane % live
            into_lane(frame.hyperparameters, lane, hyperparameters[row])
            into_lane(z, lane, zs[row % len(zs)])
        prepare(layout, frame, scratch)
        visit(layout, frame, z, site, scratch, live)
        for lane in range(live):
            log_weights[first + lane] = site.numbers[LOG_WEIGHT, lane]
            if len(fields):
                out_of_lane(scratch.x, lane, fields[first + lane])
        if len(forces):
            find_force(layout, frame, z, site, scratch.x)
            for lane in range(live):
                out_of_lane(scratch.x, lane, forces[first + lane])


def into_lane(rows: Array, lane: int, values: Array) -> None:
    for i in range(len(values)):
        rows[i, lane] = values[i]


def out_of_lane(rows: Array, lane: int, values: Array) -> None:
    for i in range(len(values)):
        values[i] = rows[i, lane]
