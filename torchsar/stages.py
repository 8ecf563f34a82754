"""A plan as data: one frozen record of tables per stage. See docs/algorithm.md.

A node is a tile with its own small phase history, which obeys the same equation as the root.
Each level turns nodes into their children, and the last stage turns nodes into pixels.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from torch import Tensor

Algorithm = Literal["exact", "factorized", "polar"]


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
class LastStage:
    tiles: Tensor  # [nodes, 5]: item, then start and stop of rows and of columns
    frame: Tensor  # [items, 4, 3]
    field: Tensor | None  # [items, rows, columns, 1 or 3]
    shear: Tensor  # [columns]: added to a tile's rows
    tile: tuple[int, int]
    error: float
    cost: float


@dataclass(frozen=True)
class Backproject(LastStage):
    """Sums each node's range profiles into the pixels of its tile."""

    compress: Compress
    reference: Tensor  # [nodes, pulses]
    antennas: Tensor  # [items, legs, 3, pulses]
    band: Tensor  # [items, 2 or 8, pulses]: carrier and step, then a beam's table and its droop
    kernel: Tensor  # [taps, cells, terms]: the interpolator's polynomials
    block_rows: int
    phase_error: float  # rms radians that the range arithmetic may cost
    overhang: float  # how far past its cell a polynomial may be read, as a share of the cell


@dataclass(frozen=True)
class Resampling:
    """The tables of the `resample` kernel."""

    along: Tensor  # [nodes, rows, points]
    place: Tensor  # [nodes, 2, rows]
    gain: Tensor  # [nodes, rows]
    ramp: Tensor | None = None  # [nodes, 2, rows]
    weights: Tensor | None = None  # [cells]


@dataclass(frozen=True)
class Polar(LastStage):
    """Resamples each node onto a rectangle of wavenumbers, transforms it, and reads it at the
    apparent position of each pixel. It follows a gate, which undoes the interpolator's droop."""

    ranges: Resampling  # reads each pulse at the rectangle's columns
    azimuth: Resampling  # spreads each column over the rectangle's rows
    cells: tuple[int, int]  # the rectangle's rows and columns
    size: tuple[int, int]  # and the transform's
    probes: Tensor  # [items, legs, 3, 3]: the antennas of three pulses
    mix: Tensor  # [nodes, 3, 4]: a pixel's row, column and turns, from its ranges to them
    kernel: Tensor  # [taps]: the coefficients of `torchsar.bump`
    gain: Tensor  # a polynomial that undoes the spreading's droop


@dataclass(frozen=True)
class Plan:
    """One tree."""

    transposed: bool  # whether the stages' rows are the image's columns
    levels: tuple[Gate | Decimate, ...]
    last: Backproject | Polar
    error: float  # predicted, relative

    @cached_property
    def cost(self) -> float:
        return self.last.cost + sum(level.cost for level in self.levels)


@dataclass(frozen=True)
class Part:
    """A tree, and the share of the sum that it adds. None stands for all."""

    plan: Plan
    items: slice | None = None
    pulses: slice | Tensor | None = None
    rows: slice | None = None
    columns: slice | None = None


@dataclass(frozen=True)
class Schedule:
    samples: tuple[int, int]  # pulses and frequencies
    shape: tuple[int, int]  # the image's
    parts: tuple[Part, ...]

    @cached_property
    def cost(self) -> float:
        return sum(part.plan.cost for part in self.parts)
