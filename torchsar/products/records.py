"""A plan of matrix products, as data.

All the tiles of a level have one size, so the image is put together by reshaping. A node keeps some
of the root's pulses and some of its frequencies, which `n` counts from the root's middle one.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor


class Work(NamedTuple):
    operations: float  # of the matrix products, for one pass: a multiply and an add count two
    padded: float  # the same, with each product's sides rounded up to those of a matrix unit
    phasors: float
    bytes: float  # of operands and results


@dataclass(frozen=True)
class Banded:
    """A real matrix whose block `b` takes the inputs from `start + b stride` on."""

    blocks: Tensor  # [blocks, inputs, outputs]
    start: int
    stride: int
    count: int  # of the outputs that are real


@dataclass(frozen=True)
class Split:
    """Re-references a node to each of its children, then filters its pulses and its frequencies."""

    factors: tuple[int, int]  # children down and across
    n: Tensor  # the parent's
    pulses: tuple[Banded, Banded] | None  # the filter, and its transpose
    frequencies: tuple[Banded, Banded] | None
    shape: tuple[int, int]  # a child's pulses and frequencies
    tile: tuple[int, int]
    tiles: int
    work: Work


@dataclass(frozen=True)
class Separable:
    """Tables of a last stage that turns pixel `(i, j)` by `rows(i) + columns(j) + i j twist`.

    `i` and `j` count from the tile's centre. Each coefficient is a line in `n`.
    """

    axes: Tensor  # [2 axes, 2 powers of i or j, 2, nodes, pulses]
    twist: Tensor  # [nodes]: the mean, which a phase per pixel applies
    excess: Tensor  # [2, nodes, pulses]: the rest of it, which a Taylor series applies


@dataclass(frozen=True)
class Direct:
    """Tables of a last stage that takes each pixel's own range, for any pixels and any beam."""

    offsets: Tensor  # [3, nodes, pixels], from the tile's centre
    turns: Tensor  # [nodes, pixels]: the carrier's, along the mean look
    looks: Tensor  # [legs, 4, nodes, pulses]: the unit look vector, then the range
    rates: Tensor  # [5, nodes, pulses] turns: per offset, less the mean; per metre; per n too
    beam: Tensor | None  # [7, nodes, pulses]: axis / range, axis . look, b, edge and droop


@dataclass(frozen=True)
class Branch:
    """The tables for some children of some nodes, which run as one batch."""

    ramp: Tensor  # [3, nodes, children, pulses], as `arithmetic.ramp_table` makes
    below: tuple[Branch, ...] | Separable | Direct


@dataclass(frozen=True)
class ProductPlan:
    shape: tuple[int, int]  # the image's, as the user sees it
    transposed: bool  # whether the stages' rows are the image's columns
    window: tuple[Tensor, Tensor] | None  # [items, pulses, 1] and [frequencies]
    levels: tuple[Split, ...]
    branches: tuple[Branch, ...]
    batches: int  # of the last stage
    operand: float  # the size of the largest in any batch
    n: Tensor  # the last stage's
    terms: int  # of a separable last stage's Taylor series, or 0 for a direct one
    last: Work
    passes: int  # of bfloat16, in each product
    error: float  # predicted, relative

    @property
    def work(self) -> Work:
        return Work(*map(sum, zip(self.last, *(level.work for level in self.levels), strict=True)))
