"""A point target's position, width and sidelobes, measured between the pixels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from torchsar import checks, direct
from torchsar.checks import Values
from torchsar.geometry import Geometry
from torchsar.grid import Grid
from torchsar.quality import arguments
from torchsar.quality.cuts import LOBES, Chip, Cut, box_about, decibels
from torchsar.scene import Array, Pulses, pulse_tensors
from torchsar.signals import power

_SEARCH = 8  # pixels each way from `near`
_LEAST_RADIUS, _MOST_RADIUS = 48, 512  # pixels of the chip, each way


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
    pixels = arguments.single(image)
    steps = arguments.steps(grid, pixels.shape).numpy()
    in_metres = grid is not None and grid.free_points is None
    if geometry is not None and not in_metres:
        raise ValueError("geometry needs the image's grid too, and a regular one")
    start = _brightest(pixels, None if near is None else _nearest(grid, near))
    if not pixels.is_complex() and (pixels >= 0).all():
        raise ValueError(
            "image looks like a magnitude, which cannot be interpolated: give the complex image"
        )

    radius = _LEAST_RADIUS
    while True:
        chip = Chip(pixels, start, radius)
        nulls = np.array([chip.first_null(axis) for axis in np.eye(2)])
        if radius >= min(1.3 * LOBES * nulls.max(), _MOST_RADIUS, max(pixels.shape)):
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
    reach = np.minimum(0.6 * LOBES * nulls, radius)
    lines = chip.peak[:, None] + reach[:, None] * np.linspace(-1, 1, 161)
    return PointResponse(
        pixel=tuple(pixel.tolist()),
        position=position,
        magnitude=chip.magnitude,
        cuts=(first, second),
        unit="m" if in_metres else "pixels",
        surroundings=decibels(chip.lattice(*lines) / chip.magnitude),
        reach=tuple((reach * np.linalg.norm(steps, axis=1)).tolist()),
    )


def _brightest(image: Tensor, near: Array | None) -> Array:
    corner = np.zeros(2, int)
    if near is not None:
        if (near < 0).any() or (near >= image.shape).any():
            raise ValueError(f"near lies outside the image, at pixel {near.tolist()}")
        box = box_about(near, _SEARCH)
        corner, image = np.array([part.start for part in box]), image[box]
    peaks = [band.abs().nan_to_num(0).max(1) for band in image.split(256)]
    heights, columns = (torch.cat(parts) for parts in zip(*peaks, strict=True))
    if not heights.any():
        state = "NaN" if image.isnan().any() else "blank"
        raise ValueError(f"image is {state}, so it has no point to measure")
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
