"""A plan as data: one frozen record of tables per stage. See docs/algorithm.md.

A node is a tile with its own small phase history, which obeys the same equation as the root.
Each level turns nodes into their children, and the last stage turns nodes into pixels.
"""

from __future__ import annotations

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Compress:
    """Range compression: weight each pulse, pad it to `length`, and take the inverse FFT."""

    length: int
    weights: Tensor  # [frequencies]
    gain: Tensor | None  # [nodes, pulses]


@dataclass(frozen=True)
class Level:
    parent: Tensor  # [children], sorted
    first_child: list[int]  # of each parent, then the number of children
    shape: tuple[int, int]  # a child's pulses and frequencies
    tile: tuple[int, int]  # the largest child's rows and columns
    error: float
    cost: float  # predicted seconds on one core


@dataclass(frozen=True)
class Gate(Level):
    """Splits range: cuts a strip out of each pulse's profile and transforms it back."""

    compress: Compress
    center: Tensor  # [children, pulses], in bins
    phase: Tensor  # [children, pulses], in turns
    taper: Tensor  # [frequencies], in FFT order


@dataclass(frozen=True)
class Decimate(Level):
    """Splits azimuth: re-references the pulses to each child, and filters them down to a subset."""

    gain: Tensor | None  # [parents, pulses]
    phase: Tensor  # [children, pulses in aperture order]: turns at the first frequency
    slope: Tensor  # likewise: turns per frequency
    order: Tensor  # [pulses]
    first: Tensor  # [pulses]: the first kept pulse that each adds to
    weights: Tensor  # [pulses, taps]; in float16, they ask for reduced precision


@dataclass(frozen=True)
class Backproject:
    """Sums each node's range profiles into the pixels of its tile."""

    compress: Compress
    tiles: Tensor  # [nodes, 5]: item, then start and stop of rows and of columns
    reference: Tensor  # [nodes, pulses]
    antennas: Tensor  # [items, legs, 3, pulses]
    band: Tensor  # [items, 2, pulses]
    frame: Tensor  # [items, 4, 3]
    field: Tensor | None  # [items, rows, columns, 1 or 3]
    shear: Tensor  # [columns]: added to a tile's rows
    kernel: Tensor  # [taps, cells, terms]: the interpolator's polynomials
    block_rows: int
    phase_error: float
    tile: tuple[int, int]
    error: float
    cost: float


@dataclass(frozen=True)
class Plan:
    samples: tuple[int, int]  # pulses and frequencies
    shape: tuple[int, int]  # the image's, as the user sees it
    transposed: bool  # whether the stages' rows are the image's columns
    levels: tuple[Gate | Decimate, ...]
    last: Backproject
    error: float  # predicted, relative

    @property
    def cost(self) -> float:
        return self.last.cost + sum(level.cost for level in self.levels)
