"""Several discrete series, or several steps of one, as the digits of the states of a single chain.

A term that reaches back `length` steps reads just two neighbouring blocks of that many, so the blocks are a chain.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bayesc.expr import Array, Node, ops

MOST_STATES = 24  # every move between two states is written out in the code


class Joined(NamedTuple):
    chain: Node
    values: range
    definitions: dict[Node, Node]  # each series, in terms of the chain
    pinned: Node  # a log density that holds at 0 the digits before a series begins


def count_of(ranges: Mapping[Node, range], length: int) -> int:
    return math.prod(len(values) ** length for values in ranges.values())


def joined(ranges: Mapping[Node, range], length: int) -> Joined:
    """The series take these `ranges` of values, and end at the same step."""
    if len(ranges) == length == 1:
        ((z, values),) = ranges.items()
        return Joined(z, values, {}, ops.ZERO)
    blocks = -(-max(z.size for z in ranges) // length)
    chain = ops.unknown(f"{'.'.join(z.attr for z in ranges)}.joined", (blocks,))
    definitions, pinned, place = {}, [], 1
    for z, values in ranges.items():
        slots, unused = np.arange(blocks * length), blocks * length - z.size
        definitions[z] = _digits(chain, slots[unused:], length, place, len(values)) + values[0]
        if unused:
            pinned.append(
                ops.total(ops.where(_digits(chain, slots[:unused], length, place, len(values)) > 0, -np.inf, 0))
            )
        place *= len(values) ** length
    return Joined(chain, range(place), definitions, ops.add(*pinned))


def _digits(chain: Node, slots: Array, length: int, place: int, base: int) -> Node:
    """A block's first slot is the digit of value `place`."""
    states = chain if len(slots) == chain.size and length == 1 else ops.take(chain, slots // length)
    table = np.arange(place * base**length)[:, None] // (place * base ** np.arange(length)) % base
    return ops.take(np.resize(table, (MOST_STATES, length)).astype(float), states * length + slots % length)
