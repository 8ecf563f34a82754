"""Designs a gate: the level that keeps only the range bins of each child tile.

The spectrum is padded by a guard band, so that the taper's own spectrum has room to spread.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from torchsar.bump import Bump
from torchsar.geometry import LIGHT_SPEED
from torchsar.plan import costs
from torchsar.plan.costs import Number
from torchsar.plan.tiles import Hulls
from torchsar.scene import Array, Pulses

# At the worst pixel, the error is under this times exp(-beta), for a Kaiser taper of that beta.
_WORST_ERROR = 0.25


@dataclass(frozen=True)
class Strips:
    length: int  # of the parent's padded spectrum
    center: Array  # [children, pulses]
    phase: Array  # [children, pulses]
    taper: Array
    children: Pulses
    error: float
    reach: float  # in bins, from one edge of the tile to the far end of the taper


def sizes(
    count: Number, cells: Number, budget: float, guard: Number, occupancy: float = 1.0
) -> tuple[Array, Array]:
    """The padded length and the strip's, for a child that spans `cells` of `count` range bins.

    `guard` scales the padding that makes the strip shortest. The taper fills `occupancy` of it.
    """
    edge = 2 * _beta(budget) / np.pi  # the taper's bins, times the guard's share of the length
    length = costs.fft_size(count * (1 + np.minimum(guard * np.sqrt(2 * edge / (cells + 2)), 1)))
    taper = cells * length / count + 2 * edge / (1 - count / length) + 3
    return length, costs.fft_size((taper + 2 * (occupancy < 1)) / occupancy)


def design(pulses: Pulses, hulls: Hulls, parent: Array, budget: float, bump: Bump | None) -> Strips:
    """With a `bump`, the strips are made ready for it to read between their frequencies."""
    occupancy = 1.0 if bump is None else bump.occupancy
    near, far = range_bounds(pulses, hulls)
    step, reference = pulses.step[hulls.item], pulses.reference[parent]
    cells = ((far - near) * np.abs(step)).max() * 2 / LIGHT_SPEED * pulses.count
    lengths, strips = sizes(pulses.count, cells, budget, np.geomspace(0.4, 1.5, 12), occupancy)
    # A strip's samples are paid for several times over in the levels below.
    cost = (
        costs.gate(len(pulses.reference), len(parent), 1, lengths, strips)
        + 12 * len(parent) * strips
    )
    length, strip = int(lengths[cost.argmin()]), int(strips[cost.argmin()])

    metres_per_bin = LIGHT_SPEED / (2 * length * step)
    center = np.rint(((near + far) / 2 - reference) / metres_per_bin)
    turns = center * (pulses.carrier[hulls.item] / (length * step))
    width, cells = int(strip * occupancy / 2) * 2, cells * length / pulses.count
    fall = int((width - 1 - cells) / 2)
    if bump is not None:  # every bin of the taper then costs cells of the polar rectangle
        fall = min(fall, int(2 * _beta(budget) / np.pi / (1 - pulses.count / length)) + 1)
        width = min(width, 2 * (fall + int(cells / 2) + 2))
    beta = min(np.pi / 2 * fall * (1 - pulses.count / length), 30)
    children = replace(
        pulses,
        step=pulses.step * (length / strip),
        count=strip,
        reference=reference + center * metres_per_bin,
    )
    taper, error = _taper(strip, width, fall, beta), _WORST_ERROR * np.exp(-beta)
    if bump is not None:
        taper *= np.fft.ifftshift(bump.weights(strip, strip))
    phase, reach = turns - np.rint(turns), (width + cells + 1) / 2
    return Strips(length, center.astype(np.int64), phase, taper, children, error, reach)


def _beta(budget: float) -> float:
    return max(float(np.log(_WORST_ERROR / budget)), 2.5)


def range_bounds(pulses: Pulses, hulls: Hulls) -> tuple[Array, Array]:
    """`[tiles, pulses]` bounds on `R`. It is convex, so it lies just above its tangent plane."""
    middle = pulses.ranges(hulls.center, hulls.item)
    linear = np.abs(hulls.edges @ pulses.looks(hulls.center, hulls.item)).sum(1)
    radius = np.sqrt(np.abs(hulls.edges @ hulls.edges.swapaxes(1, 2)).sum((1, 2)))[:, None]
    bend = radius**2 / (2 * np.maximum(pulses.nearest(hulls.center, hulls.item), 1e-9))
    return middle - linear, middle + np.minimum(linear + bend, radius)


def _taper(strip: int, width: int, fall: int, beta: float) -> Array:
    """One over the child, falling as a Kaiser window's running sum, in FFT order.

    It carries the transform's scale too, and the signs that put the lowest frequency first.
    """
    rise = np.i0(beta * np.sqrt(1 - ((2 * np.arange(fall) + 1) / fall - 1) ** 2)).cumsum()
    bins = np.fft.ifftshift(np.arange(strip) - strip // 2)
    from_edge = (width // 2 - np.abs(bins)).clip(0, fall)
    return np.append(0, rise / rise[-1])[from_edge] * (-1.0) ** bins / strip
