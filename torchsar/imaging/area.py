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
_ARC, _MOST_ARCS = 0.25, 24  # radians of aperture that share their walls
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

    def shrunk(self, pulses: Pulses, which: tuple[int, int] = (1, 1)) -> Area:
        """The area, with these sides cut down together until it has no aliases."""

        def scaled(scale: float) -> Area:
            return replace(self, sides=self.sides * np.where(which, scale, 1))

        if self.unaliased(pulses):
            return self
        return scaled(_SPARE * sampling.largest(lambda scale: scaled(scale).unaliased(pulses)))

    def moved(self, center: Array, walls: Array, pulses: Pulses) -> Area:
        """The area about another centre, with as much of its sides as stays within the walls."""
        slack, rates = walls[:, 3] - walls[:, :3] @ center, np.abs(walls[:, :3] @ self.axes.T) / 2
        lengths = self.sides[0] * np.geomspace(1, 1e-3, 500)
        widths = (slack - np.outer(lengths, rates[:, 0])) / np.maximum(rates[:, 1], 1e-12)
        sides = np.column_stack([lengths, widths.min(1).clip(0, self.sides[1])])
        # Walls are flat, and lines of equal range are not.
        best = Area(center, self.axes, sides[sides.prod(1).argmax()]).shrunk(pulses)
        if not best.sides.all():
            raise ValueError("the centre lies at the collection's edge: move it, or give extent")
        return best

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
    lit = np.ptp(_lit_stretch(pulses, acquisition, whole))
    strip = replace(whole, sides=np.minimum(whole.sides, [lit, np.inf]))
    # Where the swath bends away from a rectangle, its ends get a warning and its middle is kept.
    least = LIGHT_SPEED / (4 * np.abs(pulses.step).max())  # half of the range window
    width = max(strip.shrunk(pulses, (0, 1)).sides[1], min(least, strip.sides[1]))
    return replace(strip, sides=np.array([strip.sides[0], width]))


def _lit_stretch(pulses: Pulses, acquisition: Acquisition, area: Area) -> tuple[float, float]:
    """Where the beam's light begins and ends, along the area's first axis."""
    assert pulses.beam is not None
    half_width = 1 / np.linalg.norm(pulses.beam[0, :3], axis=0).min()  # as a sine
    reach = half_width * pulses.nearest(area.center[None]).min()
    followed = acquisition.reference_points @ area.axes[0]
    return followed.min() - reach, followed.max() + reach


def room(
    pulses: Pulses, seen: Pulses, acquisition: Acquisition, scene: Area, point: Array
) -> Array:
    """The walls, as of `Area.walls`, at which aliases begin. The scene always lies within them.

    They bound the range window at places along the aperture, `seen`, that sees `point`, and either
    Doppler or the length of a strip.
    """
    sights, along = looks.directions(seen, point), scene.axes[0]
    steps = np.diff(sights, axis=0)
    arcs = min(int(np.linalg.norm(steps, axis=1).sum() / _ARC) + 1, _MOST_ARCS)
    places = np.linspace(0, len(steps), arcs + 1).round().astype(int)
    outwards, few = sights[places], seen.select(seen.order[0, places])
    if pulses.beam is None:
        parts = [part for part in np.array_split(steps, arcs) if len(part)]
        # The median passes over gaps.
        ahead = np.reshape([np.median(part, axis=0) for part in parts], (-1, 3))
        ahead *= few.top_rate.max()
        first, last = ahead @ scene.center - _SPARE / 2, ahead @ scene.center + _SPARE / 2
    else:  # a point that moves is lit by other pulses, at the same squint
        outwards -= np.outer(outwards @ along, along)
        outwards /= (outwards**2).sum(1, keepdims=True)
        ahead = along[None]
        first, last = np.array(_lit_stretch(pulses, acquisition, scene))[:, None]

    half = LIGHT_SPEED / (4 * np.abs(few.step[0]))
    middles = outwards @ point - (few.ranges(point[None])[0] - few.reference[0])
    offsets = scene.points() @ outwards.T - middles
    if (offsets > -0.1 * half).all() and (offsets > half).any():
        middles += half  # the window starts at the reference range, as in FMCW radars
    normals = np.vstack([outwards, ahead, -outwards, -ahead])
    limits = np.concatenate([middles + _SPARE * half, last, _SPARE * half - middles, -first])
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
    place = int((pulses.order[0] == nearest).argmax())
    near = replace(pulses.select(pulses.order[0, max(place - 8, 0) : place + 9]), beam=None)
    # The other side of the track has the same ranges and Dopplers.
    reach = np.linalg.norm((pulses.antennas[0, :, nearest] - reference)[:, :2], axis=-1).max()
    if acquisition.footprint is not None:  # and a swath can be far wider than the beam
        farthest = np.linalg.norm(acquisition.footprint - reference, axis=-1).max()
        reach = min(reach, _BEYOND * farthest)
    pair = np.stack([reference, point])[None]
    ranges = near.ranges(pair)[0]
    offset = np.abs(ranges[1] - [ranges[0], near.reference[0]]) * np.abs(near.step[0])
    doppler = sampling.aliasing(near, pair)[1]
    return distances[nearest] <= reach and offset.min() <= LIGHT_SPEED / 4 and doppler <= 0.5
