"""Chooses the pixels of an image: where they lie, which way they face and how fine they are."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace

import numpy as np
import torch
from torch import Tensor

from torchsar import checks, sampling
from torchsar.checks import Values
from torchsar.geometry import LIGHT_SPEED, Geometry
from torchsar.grid import Grid
from torchsar.io import Acquisition, Frame, looks
from torchsar.scene import Array, Pulses

PLANES = ("ground", "slant")
OVERSAMPLING = 1.25

_CORNERS = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])  # anticlockwise
_SQUARE = 1.7  # the most that one axis's pixels are refined, to match the other's
_BEYOND = 3  # times as far as the declared scene's corners, past which nothing is lit
_CLEAR_ROWS = 256


@dataclass(frozen=True)
class Wishes:
    """The arguments of `form_image` that shape a grid."""

    center: Values | None = None
    extent: Values | None = None
    spacing: Values | None = None
    plane: str = "ground"
    north_up: bool = False

    def __post_init__(self) -> None:
        if self.plane not in PLANES:
            raise ValueError(f"plane must be one of {PLANES}, not {self.plane!r}")
        spacing = checks.real(1 if self.spacing is None else self.spacing, "spacing")
        if spacing.shape not in ((), (2,)) or not (spacing > 0).all():
            raise ValueError(f"spacing must be one or two positive lengths, not {self.spacing!r}")
        if self.north_up and self.plane == "slant":
            raise ValueError("a north-up grid lies on the ground: it cannot be in the slant plane")

    def given(self) -> list[str]:
        values = [
            name for name in ("center", "extent", "spacing") if getattr(self, name) is not None
        ]
        return values + ["plane"] * (self.plane != "ground") + ["north_up"] * bool(self.north_up)


@dataclass(frozen=True)
class Choice:
    grid: Grid
    outline: Array | None = None  # [4, 2] metres along the axes, outside which lie only aliases

    def clear_outside(self, pixels: Tensor) -> None:
        if self.outline is None:
            return
        spacing = self.grid.spacing.tolist()
        x, y = ((np.arange(n) - n // 2) * d for n, d in zip(self.grid.shape, spacing, strict=True))
        low, high = np.full_like(x, -np.inf), np.full_like(x, np.inf)
        for (x0, y0), (x1, y1) in zip(self.outline, np.roll(self.outline, -1, 0), strict=True):
            if abs(x1 - x0) > spacing[0]:
                edge = y0 + (x - x0) * (y1 - y0) / (x1 - x0)
                low, high = (
                    (np.maximum(low, edge), high) if x1 > x0 else (low, np.minimum(high, edge))
                )
        for start in range(0, len(x), _CLEAR_ROWS):
            rows = slice(start, start + _CLEAR_ROWS)
            outside = torch.from_numpy((y < low[rows, None]) | (y > high[rows, None]))
            pixels[rows].masked_fill_(outside.to(pixels.device), 0)


def choose(geometry: Geometry, acquisition: Acquisition | None, wishes: Wishes) -> Choice:
    center, extent, spacing, plane, north_up = (getattr(wishes, f.name) for f in fields(wishes))
    pulses = looks.pulses_of(geometry)
    if acquisition is None:
        point = np.zeros(3) if center is None else np.append(_place(center), 0.0)[:3]
        axes = looks.slant_axes(pulses, point) if plane == "slant" else None
        return Choice(Grid.fit(geometry, center=point, axes=axes, extent=extent, spacing=spacing))

    if center is None:
        point = _default_center(pulses, acquisition)
    else:
        point = _on_ground(acquisition, _place(center))
        _require_inside(pulses, acquisition, point)
    typical = _best_lit(pulses, acquisition, point)
    seen = pulses.select(acquisition.seeing(pulses, typical[None]))
    axes = ground = looks.ground_axes(seen, typical)
    if plane == "slant":
        axes = looks.slant_axes(seen, typical)
    elif north_up:
        axes = acquisition.frame.compass(point)
    if spacing is None:
        spacing = sampling.resolution(seen, typical, axes) / OVERSAMPLING
        if north_up:
            spacing = np.maximum(spacing.min(), spacing / _SQUARE)

    outline = None
    if extent is None:
        if pulses.beam is not None and acquisition.footprint is None:
            sides = sampling.unaliased_extent(pulses, point, ground)
        else:
            sides = _default_extent(seen, acquisition, typical, ground)
        corners = _CORNERS * sides @ ground @ axes.T
        extent = np.ptp(corners, axis=0)
        # A beam may light no corner of the box about a turned strip, and yet much that is aliased.
        turned = north_up and pulses.beam is not None
        if turned or (
            axes is not ground and not _unaliased(seen, point + _CORNERS * extent @ axes)
        ):
            outline = corners
    grid = Grid.fit(geometry, center=point, axes=axes, extent=extent, spacing=spacing)
    return Choice(grid, outline)


def adopt(geometry: Geometry, acquisition: Acquisition | None, grid: Grid) -> Choice:
    """A grid that was given whole, once it is known to lie in the collection."""
    checks.instance(grid, "grid", Grid)
    pixels = looks.pixels_of(geometry, grid)
    if acquisition is not None:
        middle = pixels.points(*pixels.landmarks())[0, 4]
        _require_inside(looks.pulses_of(geometry), acquisition, middle)
    return Choice(grid)


def transplanted(grid: Grid, source: Frame | None, target: Frame | None) -> Grid:
    """A grid of another frame, in this one."""
    if source is None or target is None:
        raise ValueError("like needs an image and a collection that are both located on the Earth")
    if np.allclose(source.origin, target.origin, rtol=0, atol=1e-7):
        return grid
    if grid.heights is not None or grid.free_points is not None:
        return Grid.from_points(target.to_local(source.to_ecef(grid.points())))
    axes = grid.axes.numpy(force=True) @ source.axes @ target.axes.T
    center = target.to_local(source.to_ecef(grid.center))
    return Grid(grid.shape, grid.spacing, center=center, axes=axes)


def _best_lit(pulses: Pulses, acquisition: Acquisition, point: Array) -> Array:
    """The point or, if missing pulses cut its aperture short, one along the strip that has more."""
    if pulses.beam is None:
        return point
    followed = acquisition.reference_points[pulses.spread(15)]
    nearest = followed[np.linalg.norm(followed - point, axis=-1).argmin()]
    ahead = looks.unit(pulses.beam[0, :3].mean(1) * (1, 1, 0))
    points = np.vstack([point, followed + point - nearest - (point - nearest) @ ahead * ahead])
    counts = (np.abs(pulses.off_beam(points[None])[0]) <= 1).sum(1)
    return point if counts[0] > 0.95 * counts.max() else points[counts.argmax()]


def _on_ground(acquisition: Acquisition, place: Array) -> Array:
    """A latitude and longitude as a local point, at its own height or else at the scene's.

    Along a strip, that is the height of the nearest reference point.
    """
    frame = acquisition.frame
    known = acquisition.reference_points if acquisition.moving else np.zeros((1, 3))
    distances = np.linalg.norm(known - frame.from_geodetic([*place[:2], 0]).numpy(), axis=-1)
    height = frame.to_geodetic(known[distances.argmin()])[2].item()
    return frame.from_geodetic(np.append(place, height)[:3]).numpy()


def _require_inside(pulses: Pulses, acquisition: Acquisition, point: Array) -> None:
    if not _inside(pulses, acquisition, point):
        middle = acquisition.reference_points[len(pulses) // 2]
        here, there = acquisition.frame.to_geodetic(np.stack([point, middle])).tolist()
        raise ValueError(
            f"the centre ({here[0]:.5f}, {here[1]:.5f}) lies outside the collection, "
            f"{np.linalg.norm(point - middle) / 1e3:,.2f} km from its middle at latitude "
            f"{there[0]:.5f}, longitude {there[1]:.5f}"
        )


def _inside(pulses: Pulses, acquisition: Acquisition, point: Array) -> bool:
    """Whether a point lies in the same range and Doppler zone as the nearest reference point."""
    distances = np.linalg.norm(acquisition.reference_points - point, axis=-1)
    nearest = int(distances.argmin()) if acquisition.moving else len(pulses) // 2
    reference = acquisition.reference_points[nearest]
    near = pulses.select(np.arange(max(nearest - 8, 0), min(nearest + 9, len(pulses))))
    near = replace(near, beam=None)
    # The other side of the track has the same ranges and Dopplers.
    reach = np.linalg.norm((pulses.antennas[0, :, nearest] - reference)[:, :2], axis=-1).max()
    if acquisition.footprint is not None:  # and a swath can be far wider than the beam
        farthest = np.linalg.norm(acquisition.footprint - reference, axis=-1).max()
        reach = min(reach, _BEYOND * farthest)
    pair = np.stack([reference, point])[None]
    offset = np.ptp(near.ranges(pair)[0], axis=0) * np.abs(near.step[0])
    doppler = sampling.aliasing(near, pair)[1]
    return distances[nearest] <= reach and offset.min() <= LIGHT_SPEED / 4 and doppler <= 0.5


def _place(center: Values) -> Array:
    place = checks.real(center, "center").numpy(force=True)
    if place.shape not in ((2,), (3,)):
        raise ValueError(f"center must be two numbers, or three with a height, not {center!r}")
    return place


def _default_center(pulses: Pulses, acquisition: Acquisition) -> Array:
    """The footprint's middle, unless the pulses that are at hand cannot see it."""
    followed = acquisition.reference_points[len(pulses) // 2]
    if acquisition.footprint is None:
        return followed
    middle, size = acquisition.footprint.mean(0), np.ptp(acquisition.footprint, axis=0).max()
    if np.linalg.norm(middle) < 0.01 * size:
        middle = np.zeros(3)  # so that the reference point falls on a pixel
    if acquisition.moving:
        ends = acquisition.reference_points[pulses.order[0, [0, -1]]] * (1, 1, 0)
        travel = ends[1] - ends[0]  # which is not across the look, if the beam is squinted
        along = looks.unit(travel) if travel.any() else looks.ground_axes(pulses, followed)[0]
        (first, last), (start, stop) = (
            np.sort(points @ along)[[0, -1]]
            for points in (acquisition.footprint, acquisition.reference_points)
        )
        shift = (max(first, start) + min(last, stop)) / 2 - middle @ along
        if abs(shift) > 0.01 * size:
            place = acquisition.frame.to_geodetic(middle + along * shift).numpy()
            middle = _on_ground(acquisition, place[:2])
    return middle if _inside(pulses, acquisition, middle) else followed


def _default_extent(pulses: Pulses, acquisition: Acquisition, point: Array, axes: Array) -> Array:
    """The footprint's sides, cut down where the pulses could not tell its edges apart."""
    size = None if acquisition.footprint is None else np.ptp(acquisition.footprint @ axes.T, axis=0)
    if size is not None and _unaliased(replace(pulses, beam=None), point + _CORNERS * size @ axes):
        return size
    free = sampling.unaliased_extent(replace(pulses, beam=None), point, axes)
    if pulses.beam is not None:  # it keeps Doppler aliases apart, wherever it goes
        free[0] += np.ptp(acquisition.reference_points @ axes[0])
        if size is not None and _unaliased(pulses, point + _CORNERS * size * (0, 1) @ axes):
            free[1] = size[1]
    return free if size is None else np.minimum(size, free)


def _unaliased(pulses: Pulses, corners: Array) -> bool:
    return max(sampling.aliasing(pulses, corners[None])) <= 1
