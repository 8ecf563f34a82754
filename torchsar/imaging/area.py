"""The ground that a collection shows: its declared scene, less whatever would be aliased."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from torchsar import sampling
from torchsar.geometry import LIGHT_SPEED
from torchsar.grid import Grid
from torchsar.io import Acquisition, looks
from torchsar.scene import Array, Pulses

_MARKS = 7  # along each side
_LATTICE = np.indices((_MARKS, _MARKS)).reshape(2, -1).T / (_MARKS - 1) - 0.5
_BEYOND = 3  # times as far as the declared scene's corners, past which nothing is lit
_SPARE = 0.98  # of the largest side that has no aliases


@dataclass(frozen=True)
class Area:
    """A rectangle."""

    center: Array  # [3]
    axes: Array  # [2, 3]
    sides: Array  # [2] metres

    def points(self) -> Array:
        return self.center + _LATTICE * self.sides @ self.axes

    def grid(self) -> Grid:
        spacing = self.sides / (_MARKS - 1)
        return Grid((_MARKS, _MARKS), spacing, center=self.center, axes=self.axes)

    def unaliased(self, pulses: Pulses) -> bool:
        return max(sampling.aliasing(pulses, self.points()[None])) <= 1

    def moved(self, center: Array, walls: Array) -> Area:
        """The area about another centre, with as much of its sides as stays within the walls."""
        slack, rates = walls[:, 3] - walls[:, :3] @ center, np.abs(walls[:, :3] @ self.axes.T) / 2
        lengths = self.sides[0] * np.geomspace(1, 1e-3, 500)
        widths = (slack - np.outer(lengths, rates[:, 0])) / np.maximum(rates[:, 1], 1e-12)
        sides = np.column_stack([lengths, widths.min(1).clip(0, self.sides[1])])
        if not (best := sides[sides.prod(1).argmax()]).all():
            raise ValueError("the centre lies at the collection's edge: move it, or give extent")
        return Area(center, self.axes, best)

    def walls(self, seen: Pulses | None = None) -> Array:
        """`[4, 4]`: a point `x` is outside the area where `wall[:3] @ x > wall[3]`.

        Given the pulses that see it, walls lean as layover does, and so hold what appears in it.
        """
        normals = np.vstack([self.axes, -self.axes])
        feet = self.center + normals * np.tile(self.sides, 2)[:, None] / 2
        if seen is not None:
            layover = looks.slide(seen, feet + looks.UP, looks.UP, self.center[2]) - feet
            normals[:, 2] = (normals * layover).sum(1)
        return np.column_stack([normals, (normals * feet).sum(1)])


def declared(pulses: Pulses, acquisition: Acquisition, center: Array, axes: Array) -> Area:
    """The footprint, cut down where the pulses could not tell its edges apart."""
    if (footprint := acquisition.footprint) is None:
        return Area(center, axes, sampling.unaliased_extent(pulses, center, axes))
    whole = Area(center, axes, np.ptp(footprint @ axes.T, axis=0))
    if pulses.beam is not None:
        return _strip(pulses, acquisition, whole)
    if whole.unaliased(pulses):
        return whole
    free = sampling.unaliased_extent(pulses, center, axes)
    return replace(whole, sides=np.minimum(whole.sides, free))


def _strip(pulses: Pulses, acquisition: Acquisition, whole: Area) -> Area:
    """As far as the beam went, which keeps Doppler aliases apart, and as wide as range allows."""
    assert pulses.beam is not None
    half_width = 1 / np.linalg.norm(pulses.beam[0, :3], axis=0).min()  # as a sine
    lit = 2 * half_width * pulses.nearest(whole.center[None]).min()
    length = min(whole.sides[0], lit + np.ptp(acquisition.reference_points @ whole.axes[0]))
    if (strip := replace(whole, sides=np.array([length, whole.sides[1]]))).unaliased(pulses):
        return strip

    def fits(scale: float) -> bool:
        return replace(strip, sides=strip.sides * (1, scale)).unaliased(pulses)

    # Where the swath bends away from a rectangle, its ends get a warning and its middle is kept.
    least = LIGHT_SPEED / (4 * np.abs(pulses.step).max())  # half of the range window
    scale = min(max(_SPARE * sampling.largest(fits), least / strip.sides[1]), 1)
    return replace(strip, sides=strip.sides * (1, scale))


def room(pulses: Pulses, acquisition: Acquisition, scene: Area, point: Array) -> Array:
    """The walls, as of `Area.walls`, at which aliases begin. The scene always lies within them.

    Two pairs bound the range window at the ends of the aperture that sees `point`. The third bounds
    Doppler, or else the length of a strip.
    """
    seen = acquisition.seeing(pulses, point[None])
    ends = seen[pulses.select(seen).order[0, [0, -1]]]
    pair, along = pulses.select(ends), scene.axes[0]
    sights = looks.directions(pulses.select(seen), point)
    ranges = pair.ranges(np.vstack([acquisition.reference_points[ends], point])[None])[0]
    offsets, half = ranges[2] - ranges.diagonal(), LIGHT_SPEED / (4 * np.abs(pair.step[0]))
    outwards = sights[[0, -1]]
    if pulses.beam is None:
        steps = np.diff(sights, axis=0) * pair.top_rate.max()  # the median passes over gaps
        ahead, reach = np.median(steps, axis=0), 0.5
    else:  # a point that moves is lit by other pulses, at the same squint
        outwards -= np.outer(outwards @ along, along)
        outwards /= (outwards**2).sum(1, keepdims=True)
        ahead, reach = along, 0.0
    normals = np.vstack([outwards, ahead])
    middles = np.append(outwards @ point - offsets, ahead @ scene.center)
    normals = np.vstack([normals, -normals])
    limits = np.append(middles, -middles) + _SPARE * np.tile([*half, reach], 2)
    return np.column_stack([normals, np.maximum(limits, (scene.points() @ normals.T).max(0))])


def middle(pulses: Pulses, acquisition: Acquisition) -> Array:
    """The footprint's middle, unless the pulses that are at hand cannot see it."""
    followed = acquisition.reference_points[len(pulses) // 2]
    if acquisition.footprint is None:
        return followed
    point, size = acquisition.footprint.mean(0), np.ptp(acquisition.footprint, axis=0).max()
    if np.linalg.norm(point) < 0.01 * size:
        point = np.zeros(3)  # so that the reference point falls on a pixel
    if acquisition.moving:
        along = acquisition.ground_axes(pulses, followed)[0]
        (first, last), (start, stop) = (
            np.sort(points @ along)[[0, -1]]
            for points in (acquisition.footprint, acquisition.reference_points)
        )
        shift = (max(first, start) + min(last, stop)) / 2 - point @ along
        if abs(shift) > 0.01 * size:
            place = acquisition.frame.to_geodetic(point + along * shift).numpy()
            point = on_ground(acquisition, place[:2])
    return point if inside(pulses, acquisition, point) else followed


def on_ground(acquisition: Acquisition, place: Array) -> Array:
    """A latitude and longitude as a local point, at its own height or else at the scene's.

    Along a strip, that is the height of the nearest reference point.
    """
    frame = acquisition.frame
    known = acquisition.reference_points if acquisition.moving else np.zeros((1, 3))
    distances = np.linalg.norm(known - frame.from_geodetic([*place[:2], 0]).numpy(), axis=-1)
    height = frame.to_geodetic(known[distances.argmin()])[2].item()
    return frame.from_geodetic(np.append(place, height)[:3]).numpy()


def inside(pulses: Pulses, acquisition: Acquisition, point: Array) -> bool:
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
