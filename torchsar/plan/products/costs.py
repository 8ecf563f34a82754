"""The work of each stage of matrix products, and the time that it implies. Arguments may be arrays.

Nothing here was fitted to a TPU. Peak rates and bandwidths are those that Google Cloud's pages for
each chip give. The rate of phasors is a guess, from its vector unit's width.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from torchsar.plan.costs import Number
from torchsar.products.records import Work


class Chip(NamedTuple):
    operations: float  # of bfloat16 products, per second
    phasors: float
    bytes: float


V5E, V6E = Chip(197e12, 1e11, 819e9), Chip(918e12 / 4, 2e11, 1638e9)
_PAIR = 8  # bytes of a complex number
_UNIT = 128  # the side of a v5e's matrix unit. A v6e's is 256, and is then a quarter full.
_BLOCK_OUTPUTS = 32  # of a typical banded filter


def seconds(work: Work, passes: int, chip: Chip = V5E) -> Number:
    """As if nothing overlapped, and each unit ran at its peak."""
    busy = passes * work.padded / chip.operations + work.phasors / chip.phasors
    return busy + work.bytes / chip.bytes


def split(children: Number, before: Number, after: Number, widths: Number) -> Work:
    """The last three are pairs, for pulses and for frequencies. A width is the multiplications for
    each input of a filter, or zero for no filter."""
    samples, halfway = children * before[0] * before[1], children * before[0] * after[1]
    operations = 4 * (samples * widths[1] + halfway * widths[0])
    moved = samples + 2 * halfway * np.logical_and(*widths) + children * after[0] * after[1]
    return Work(operations, operations * _UNIT / _BLOCK_OUTPUTS, samples, _PAIR * moved)


def last(tiles: Number, samples: Number, rows: Number, columns: Number, terms: Number) -> Work:
    """A separable stage of this many terms, or a direct one for none."""
    pairs, sides = tiles * samples * rows * columns, tiles * samples * (terms * rows + columns)
    ends = tiles * (samples + rows * columns)
    padded = 2 * tiles * _filled(2 * terms * rows) * _filled(samples) * _filled(2 * columns)
    moved = _PAIR * (ends + (terms > 0) * sides)
    return Work(8 * terms * pairs, padded, np.where(terms > 0, sides, pairs), moved)


def _filled(side: Number) -> Number:
    return np.ceil(side / _UNIT) * _UNIT
