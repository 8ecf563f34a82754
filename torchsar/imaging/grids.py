"""Chooses the pixels of an image: where they lie, which way they face and how fine they are."""

from __future__ import annotations

from dataclasses import dataclass, fields
from itertools import product

import numpy as np
import torch
from torch import Tensor

from torchsar import checks, sampling
from torchsar.checks import Values
from torchsar.geometry import Geometry
from torchsar.grid import Grid
from torchsar.imaging import area
from torchsar.imaging.area import Area
from torchsar.io import Acquisition, Frame, looks
from torchsar.scene import Array, Pulses

PLANES = ("ground", "slant")
OVERSAMPLING = 1.25

_SQUARE = 1.7  # the most that one axis's pixels are refined, to match the other's
_CLEAR_ROWS = 256
_NOTABLE = 0.01  # of a scene, lost to its terrain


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
    """A grid, and the `Area.walls` beyond which its pixels may hold aliases."""

    grid: Grid
    kept: Area | None = None  # the level ground that is shown, if there are walls
    outline: Array | None = None  # the walls of that ground
    room: Array | None = None  # those of the ranges and Dopplers at hand, for pixels on terrain

    def clear_outside(self, pixels: Tensor) -> None:
        if self.outline is not None:
            self._clear(pixels, self._cutting(self.outline))
        if self.room is not None and len(walls := self._cutting(self.room)):
            before = pixels.count_nonzero().item()
            self._clear(pixels, walls)
            if (lost := before - pixels.count_nonzero().item()) > _NOTABLE * before:
                checks.warn(
                    f"the terrain carries {lost / before:.0%} of the scene past the unambiguous "
                    "extent, so those pixels are zero"
                )

    def _cutting(self, walls: Array) -> Array:
        """Those of the walls that reach into the box about the pixels."""
        origin, *steps = self.grid._frame().numpy(force=True)
        heights = self.grid.heights
        relief = [0] if heights is None else [extreme.item() for extreme in heights.aminmax()]
        corners = origin + np.array([*product(*((0, n) for n in self.grid.shape), relief)]) @ steps
        return walls[(corners @ walls[:, :3].T).max(0) > walls[:, 3]]

    def _clear(self, pixels: Tensor, walls: Array) -> None:
        origin, *steps = self.grid._frame().numpy(force=True)
        rows, columns = (torch.arange(size, device=pixels.device) for size in self.grid.shape)
        heights = self.grid.heights
        for wall in walls:
            down, across, up = (steps @ wall[:3]).tolist()
            left = float(wall[3] - wall[:3] @ origin) - down * rows[:, None]
            for start in range(0, len(rows), _CLEAR_ROWS):
                some, reach = slice(start, start + _CLEAR_ROWS), across * columns
                if heights is not None and up:
                    reach = reach + up * heights[some].to(reach)
                if reach.max() > left[some].min():
                    pixels[..., some, :].masked_fill_(reach > left[some], 0)


def choose(
    geometry: Geometry, acquisition: Acquisition | None, wishes: Wishes, *, draped: bool = False
) -> Choice:
    """A flat grid. Say if it will be `draped` on terrain, which can carry pixels among aliases."""
    center, extent, spacing, plane, north_up = (getattr(wishes, f.name) for f in fields(wishes))
    pulses = looks.pulses_of(geometry)
    if acquisition is None:
        point = np.zeros(3) if center is None else np.append(_place(center), 0.0)[:3]
        axes = looks.slant_axes(pulses, point) if plane == "slant" else None
        return Choice(Grid.fit(geometry, center=point, axes=axes, extent=extent, spacing=spacing))

    point = middle = area.middle(pulses, acquisition)
    if center is not None:
        point = area.on_ground(acquisition, _place(center))
        _require_inside(pulses, acquisition, point)
    typical = _best_lit(pulses, acquisition, point)
    seen = pulses.select(acquisition.seeing(pulses, typical[None]))
    axes = ground = acquisition.ground_axes(pulses, typical)
    if plane == "slant":
        axes = looks.slant_axes(seen, typical, None if pulses.beam is None else ground[0])
    elif north_up:
        axes = acquisition.frame.compass(point)
    if spacing is None:
        spacing = sampling.resolution(seen, typical, axes) / OVERSAMPLING
        if north_up:
            spacing = np.maximum(spacing.min(), spacing / _SQUARE)
    if extent is not None:
        return Choice(Grid.fit(geometry, center=point, axes=axes, extent=extent, spacing=spacing))

    judges = seen if pulses.beam is None else pulses
    scene = area.declared(judges, acquisition, middle, ground)
    room = area.room(pulses, seen, acquisition, scene, typical)
    kept = scene if center is None else scene.moved(point, room, judges)
    box = Area(point, axes, np.ptp(kept.points() @ axes.T, axis=0))
    grid = Grid.fit(geometry, center=point, axes=axes, extent=box.sides, spacing=spacing)
    # A turned box may have no aliases of its own pixels, and yet show those of the ground that it
    # leaves out, or lie mostly beside a strip.
    unsure = north_up and (center is not None or pulses.beam is not None)
    if not (draped or unsure) and (axes is ground or box.unaliased(seen)):
        return Choice(grid)
    outline = None if axes is ground else kept.walls(seen if plane == "slant" else None)
    return Choice(grid, kept, outline, room if draped else None)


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


def _require_inside(pulses: Pulses, acquisition: Acquisition, point: Array) -> None:
    if not area.inside(pulses, acquisition, point):
        middle = acquisition.reference_points[len(pulses) // 2]
        here, there = acquisition.frame.to_geodetic(np.stack([point, middle])).tolist()
        raise ValueError(
            f"the centre ({here[0]:.5f}, {here[1]:.5f}) lies outside the collection, "
            f"{np.linalg.norm(point - middle) / 1e3:,.2f} km from its middle at latitude "
            f"{there[0]:.5f}, longitude {there[1]:.5f}"
        )


def _place(center: Values) -> Array:
    place = checks.real(center, "center").numpy(force=True)
    if place.shape not in ((2,), (3,)):
        raise ValueError(f"center must be two numbers, or three with a height, not {center!r}")
    return place
