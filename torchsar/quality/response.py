"""A point target's position, width and sidelobes, measured between the pixels."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from torchsar import checks, direct
from torchsar.checks import Values
from torchsar.geometry import Geometry
from torchsar.grid import Grid
from torchsar.quality import arguments
from torchsar.scene import Array, Pulses, pulse_tensors
from torchsar.signals import as_image, power

_LOBES = 10  # a cut runs this many times as far as the first null, each way
_STEPS = 64  # of a cut, from the peak to the first null
_SEARCH = 8  # pixels each way from `near`
_LEAST_RADIUS, _MOST_RADIUS = 48, 512  # pixels of the chip, each way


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


@dataclass(frozen=True, repr=False)
class PointResponse:
    """Lengths are in `unit`: "m" on a regular grid, and otherwise "pixels".

    Attributes:
        pixel: the peak's fractional row and column.
        position: its x, y and z, if there is a grid.
        magnitude: the image's, at the peak.
        cuts: along the image's two axes, or along range and azimuth.
        surroundings: dB about the peak, on a square of `2 reach` a side along the image's axes.
    """

    pixel: tuple[float, float]
    position: tuple[float, float, float] | None
    magnitude: float
    cuts: tuple[Cut, Cut]
    unit: str
    surroundings: Array
    reach: tuple[float, float]

    @property
    def width(self) -> tuple[float, float]:
        return self.cuts[0].width, self.cuts[1].width

    @property
    def peak_sidelobe_db(self) -> tuple[float, float]:
        return self.cuts[0].peak_sidelobe_db, self.cuts[1].peak_sidelobe_db

    @property
    def integrated_sidelobe_db(self) -> tuple[float, float]:
        return self.cuts[0].integrated_sidelobe_db, self.cuts[1].integrated_sidelobe_db

    def __repr__(self) -> str:
        head = "peak of {:.5g} at pixel ({:.2f}, {:.2f})".format(self.magnitude, *self.pixel)
        if self.position is not None:
            head += ", at ({:z.3f}, {:z.3f}, {:z.3f}) m".format(*self.position)
        rows = (
            f"  {cut.name}: width {cut.width:.4g} {self.unit}, peak sidelobe "
            f"{cut.peak_sidelobe_db:.2f} dB, integrated {cut.integrated_sidelobe_db:.2f} dB"
            for cut in self.cuts
        )
        return "\n".join([head, *rows])


def point_response(
    image: Values,
    grid: Grid | None = None,
    *,
    near: Values | None = None,
    geometry: Geometry | None = None,
) -> PointResponse:
    """Measure the brightest point of a complex `[rows, columns]` image that samples its resolution.

    An unweighted response is 0.886 of a cell wide, with sidelobes of -13.26 dB at their peak and
    -10.16 dB integrated.

    Args:
        near: take the brightest point within 8 pixels of this `(x, y, z)` instead. With no grid, it
            is `(row, column)`.
        geometry: cut along range and azimuth, where the sidelobes lie, and not along the grid's
            axes. Give it for a squinted collection or a turned grid.
    """
    pixels = as_image(image, "image").detach()
    if pixels.ndim != 2:
        raise ValueError(
            f"image must be [rows, columns], not {list(pixels.shape)}: pick one from a batch"
        )
    steps = arguments.steps(grid, pixels.shape).numpy()
    in_metres = grid is not None and grid.free_points is None
    if geometry is not None and not in_metres:
        raise ValueError("geometry needs the image's grid too, and a regular one")
    start = _brightest(pixels, None if near is None else _nearest(grid, near))

    radius = _LEAST_RADIUS
    while True:
        chip = _Chip(pixels, start, radius)
        nulls = np.array([chip.first_null(axis) for axis in np.eye(2)])
        if radius >= min(1.3 * _LOBES * nulls.max(), _MOST_RADIUS, max(pixels.shape)):
            break
        radius *= 2

    pixel = chip.corner + chip.peak
    position = None if grid is None else _position(grid, pixel)
    names, directions = ("axis 0", "axis 1"), np.eye(2)
    if geometry is not None and position is not None:
        names, directions = ("range", "azimuth"), _ridges(geometry, np.array(position), steps)
    first, second = (
        chip.cut(name, direction, float(np.linalg.norm(direction @ steps)))
        for name, direction in zip(names, directions, strict=True)
    )
    reach = np.minimum(0.6 * _LOBES * nulls, radius)
    lines = chip.peak[:, None] + reach[:, None] * np.linspace(-1, 1, 161)
    return PointResponse(
        pixel=tuple(pixel.tolist()),
        position=position,
        magnitude=chip.magnitude,
        cuts=(first, second),
        unit="m" if in_metres else "pixels",
        surroundings=_decibels(chip.lattice(*lines) / chip.magnitude),
        reach=tuple((reach * np.linalg.norm(steps, axis=1)).tolist()),
    )


class _Chip:
    """The pixels about a peak, interpolated as a band-limited signal."""

    def __init__(self, image: Tensor, start: Array, radius: int) -> None:
        box = _box(start, radius)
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
        most = (_LOBES + 1) * _STEPS
        offsets, powers = self.line(direction, step * np.arange(-most, most + 1))
        middle = int(np.abs(offsets).argmin())
        width, main, lobes = 0.0, 1.0, []
        for side in (powers[middle::-1], powers[middle:]):
            null, below = _null(side), int((side < 0.5).argmax())
            width += (
                np.interp(0.5, side[[below, below - 1]], [below, below - 1]) if below else np.nan
            )
            main += side[1 : null + 1].sum()
            lobes.append(side[null + 1 : _LOBES * null + 1])
        rest = np.concatenate(lobes)
        peak, total = (rest.max(), rest.sum() / main) if len(rest) else (np.nan, np.nan)
        levels = (10 * math.log10(ratio) for ratio in (peak, total))
        curve = offsets * length, _decibels(np.sqrt(powers))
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


def _box(middle: Array, radius: int) -> tuple[slice, ...]:
    return tuple(slice(max(k - radius, 0), k + radius + 1) for k in middle.tolist())


def _brightest(image: Tensor, near: Array | None) -> Array:
    corner = np.zeros(2, int)
    if near is not None:
        if (near < 0).any() or (near >= image.shape).any():
            raise ValueError(f"near lies outside the image, at pixel {near.tolist()}")
        box = _box(near, _SEARCH)
        corner, image = np.array([part.start for part in box]), image[box]
    peaks = [band.abs().nan_to_num(0).max(1) for band in image.split(256)]
    heights, columns = (torch.cat(parts) for parts in zip(*peaks, strict=True))
    if not heights.any():
        raise ValueError("image is blank, so it has no point to measure")
    return corner + np.array([row := int(heights.argmax()), int(columns[row])])


def _nearest(grid: Grid | None, near: Values) -> Array:
    place = checks.real(near, "near").detach().cpu()
    if place.shape != ((2,) if grid is None else (3,)):
        raise ValueError(f"near must be {'(row, column)' if grid is None else '(x, y, z)'}")
    if grid is None:
        return place.round().long().numpy()
    grid = grid.detach().to("cpu")
    if grid.free_points is not None:
        index = int(power(grid.free_points - place).sum(-1).argmin())
        return np.array(divmod(index, grid.shape[1]))
    frame = grid._frame()  # heights raise pixels along z, so z then says nothing of the pixel
    spans = frame[1:3] if grid.heights is None else frame[1:]
    return (torch.linalg.pinv(spans.T) @ (place - frame[0]))[:2].round().long().numpy()


def _position(grid: Grid, pixel: Array) -> tuple[float, float, float]:
    """A fractional pixel's position, between those of its four neighbours."""
    last = np.array(grid.shape) - 1
    first = np.clip(np.floor(pixel), 0, np.maximum(last - 1, 0)).astype(int)
    corners = np.minimum(first + np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), last)
    i, j = torch.from_numpy(corners.T[:, None]).to(grid.center.device)
    u, v = pixel - first
    weights = np.outer([1 - u, u], [1 - v, v]).ravel()
    return tuple((weights @ direct.pixel_points(grid, (), i, j)[0].numpy(force=True)).tolist())


def _ridges(geometry: Geometry, position: Array, steps: Array) -> Array:
    """Unit moves in pixels that keep the Doppler, and that keep the range."""
    checks.instance(geometry, "geometry", Geometry)
    if geometry.batch_shape:
        raise ValueError(f"geometry must be one, not a batch of {list(geometry.batch_shape)}")
    pulses = Pulses.of(
        *pulse_tensors(direct.lighting(geometry, position)), geometry.num_frequencies, ()
    )
    looks = steps @ pulses.looks(position[None])[0][:, pulses.order[0]]
    normals = np.stack([looks[:, -1] - looks[:, 0], looks.mean(1)])
    if abs(np.linalg.det(normals)) <= 1e-9 * np.square(looks).max():
        raise ValueError("this geometry has no range and azimuth in the grid's plane: leave it out")
    ridges = np.linalg.inv(normals).T[::-1]
    return ridges / np.linalg.norm(ridges, axis=1, keepdims=True)


def _decibels(ratio: Array) -> Array:
    return 20 * np.log10(np.maximum(ratio, 1e-10))
