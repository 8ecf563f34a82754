"""Cuts through a peak, between the pixels of a band-limited image."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from torchsar.scene import Array

LOBES = 10  # a cut runs this many times as far as the first null, each way
_STEPS = 64  # of a cut, from the peak to the first null


@dataclass(frozen=True)
class Cut:
    """A line through a response's peak. A measure that the image is too small to show is NaN.

    Attributes:
        width: between the half-power points.
        peak_sidelobe_db: the highest power beyond the first nulls, over the peak's.
        integrated_sidelobe_db: the energy from the first nulls out to ten times as far, over the
            energy between them.
        offsets, decibels: the curve, from the peak.
    """

    name: str
    width: float
    peak_sidelobe_db: float
    integrated_sidelobe_db: float
    offsets: Array = field(repr=False)
    decibels: Array = field(repr=False)


class Chip:
    """The pixels about a peak, interpolated as a band-limited signal."""

    def __init__(self, image: Tensor, start: Array, radius: int) -> None:
        box = box_about(start, radius)
        self.corner = np.array([part.start for part in box])
        values = image[box].cpu().numpy().astype(complex)
        if not np.isfinite(values).all():
            raise ValueError("image has NaN or infinity about the point")
        self.peak = (start - self.corner).astype(float)
        # A backprojected image keeps its carrier, so its spectrum may lie anywhere in the band.
        for axis in range(2):
            ramp = _carrier(np.moveaxis(values, axis, 0), np.roll(start - self.corner, axis))
            values = values * np.expand_dims(
                np.exp(-1j * ramp * np.arange(values.shape[axis])), 1 - axis
            )
        self.values = values
        for span in (1, 1 / 8, 1 / 64, 1 / 512):
            rows, columns = self.peak[:, None] + np.linspace(-span, span, 17)
            heights = self.lattice(rows, columns)
            i, j = np.unravel_index(heights.argmax(), heights.shape)
            self.peak, self.magnitude = np.array([rows[i], columns[j]]), float(heights[i, j])

    def lattice(self, rows: Array, columns: Array) -> Array:
        return np.abs(self._weights(rows, 0) @ self.values @ self._weights(columns, 1).T)

    def line(self, direction: Array, offsets: Array) -> tuple[Array, Array]:
        """The offsets from the peak that lie in the chip, and the powers there over the peak's."""
        places = self.peak + offsets[:, None] * direction
        inside = ((places > -0.25) & (places < np.array(self.values.shape) - 0.75)).all(1)
        rows, columns = (self._weights(places[inside, axis], axis) for axis in range(2))
        return offsets[inside], np.abs((rows @ self.values * columns).sum(1) / self.magnitude) ** 2

    def first_null(self, direction: Array) -> float:
        """Pixels to the first minimum past half power, on the side where it is farther."""
        offsets = np.linspace(0, max(self.values.shape) / 2, 400)
        sides = (self.line(sign * direction, offsets) for sign in (-1, 1))
        return max(float(places[_null(powers)]) for places, powers in sides) or 1.0

    def cut(self, name: str, direction: Array, length: float) -> Cut:
        """The cut along `direction`, a move in pixels whose length is `length`."""
        step = self.first_null(direction) / _STEPS
        most = (LOBES + 1) * _STEPS
        offsets, powers = self.line(direction, step * np.arange(-most, most + 1))
        middle = int(np.abs(offsets).argmin())
        width, main, lobes = 0.0, 1.0, []
        for side in (powers[middle::-1], powers[middle:]):
            null, below = _null(side), int((side < 0.5).argmax())
            width += (
                np.interp(0.5, side[[below, below - 1]], [below, below - 1]) if below else np.nan
            )
            main += side[1 : null + 1].sum()
            lobes.append(side[null + 1 : LOBES * null + 1])
        rest = np.concatenate(lobes)
        peak, total = (rest.max(), rest.sum() / main) if len(rest) else (np.nan, np.nan)
        levels = (10 * math.log10(ratio) for ratio in (peak, total))
        curve = offsets * length, decibels(np.sqrt(powers))
        return Cut(name, float(width * step * length), next(levels), next(levels), *curve)

    def _weights(self, places: Array, axis: int) -> Array:
        return np.sinc(places[:, None] - np.arange(self.values.shape[axis]))


def _null(powers: Array) -> int:
    """The first minimum under half power of a curve that starts at its peak, or else its end."""
    rising = (np.diff(powers) > 0) & (powers[:-1] < 0.5)
    return int(rising.argmax()) if rising.any() else len(powers) - 1


def _carrier(values: Array, peak: Array) -> float:
    """Radians per row at the centre of the spectrum."""
    steps = values[1:] * values[:-1].conj()
    if abs(steps.sum()) > 0.05 * np.vdot(values, values).real or not len(steps):
        return float(np.angle(steps.sum()))
    # A spectrum that fills the band has no centre, but the main lobe still shows the carrier.
    beside = steps[max(peak[0] - 1, 0) : peak[0] + 1, peak[1]]
    return float(np.angle(beside[np.abs(beside).argmax()]))


def box_about(middle: Array, radius: int) -> tuple[slice, ...]:
    return tuple(slice(max(k - radius, 0), k + radius + 1) for k in middle.tolist())


def decibels(ratio: Array) -> Array:
    return 20 * np.log10(np.maximum(ratio, 1e-10))
