"""The moving beam of a stripmap or sliding-spotlight file.

The dwell polynomials state it, but not always truly: those of Capella's header move at 10.9 km/s,
over ground that passes at 7 km/s. So they are used only where they follow the reference point.
"""

from __future__ import annotations

import numpy as np
from numpy.polynomial import Chebyshev

from torchsar.beam import Beam
from torchsar.geometry import LIGHT_SPEED
from torchsar.io.acquisition import Dwell
from torchsar.io.cphd.vectors import Vectors
from torchsar.io.looks import unit
from torchsar.scene import Array

_UNALIASED = 0.95  # the share of the pulse rate that a beam's Doppler band may fill
_AGREEMENT = 0.05  # of a dwell, by which its centre may miss the reference point's passing
_LEAST_TRAVEL = 0.25  # of the beam's width. A beam that moves less is a spotlight.
_LEAST_VECTORS = 8


def beam(
    vectors: Vectors, dwell: Dwell | None, footprint: Array | None
) -> tuple[Array, str] | None:
    """Each vector's width, squint and axis as `[vectors, 5]`, and where they came from."""
    times, track, points = vectors.times, vectors.antennas[:, 0], vectors.points
    speed = np.linalg.norm(vectors.velocities[:, 0], axis=-1)
    if len(times) < _LEAST_VECTORS or not (np.ptp(times) > 0 and speed.all()):
        return None
    # The platform may sway, and the reference point may move in steps, but a beam does neither.
    course = [Chebyshev.fit(times, part, 2)(times) for part in vectors.velocities[:, 0].T]
    axis, middle = unit(np.stack(course, -1)), len(times) // 2
    sine = Chebyshev.fit(times, (unit(points - track) * axis).sum(-1), 5)(times)
    squint = np.arcsin(sine.clip(-1, 1))
    step = np.median(np.diff(np.sort(times))) * np.linalg.norm(vectors.velocities.mean(1)[middle])
    widest = (
        _UNALIASED * LIGHT_SPEED / (2 * step * vectors.band[middle].mean() * np.cos(squint[middle]))
    )
    # How far the beam has moved over the middle vector's reference point, in radians.
    passed = np.arcsin((unit(points[middle] - track) * axis).sum(-1)) - squint
    if not np.ptp(passed) > 0:
        return None

    width, source = np.full(len(times), widest), "the reference point and the pulse rate"
    if dwell is not None:
        center, duration = dwell.times(points)
        # A dwell as long as the collection says nothing of the beam's width.
        if duration.min() > 0 and duration[middle] < 0.9 * np.ptp(times):
            width = np.full(len(times), duration[middle] * np.ptp(passed) / np.ptp(times))
            source = "the reference point and its dwell time"
            if (np.abs(center - times) <= _AGREEMENT * duration).all():
                ground = _swath(points, footprint, axis[middle])
                fitted = Beam.from_dwell(track, times, ground, *dwell.times(ground))
                width, squint, axis = map(np.asarray, (fitted.width, fitted.squint, fitted.axis))
                source = "the dwell polynomials"
    if np.ptp(passed) < _LEAST_TRAVEL * min(width.max(), widest):
        return None
    if width.max() > widest:
        source += ", narrowed to the pulse rate"
    width = np.minimum(width, np.minimum(widest, np.pi - 2 * np.abs(squint)))
    return np.column_stack([width, squint, axis]), f"moving beam: from {source}"


def unpacked(table: Array) -> Beam | None:
    return Beam(table[:, 0], table[:, 1], axis=table[:, 2:]) if table.size else None


def _swath(points: Array, footprint: Array | None, ahead: Array) -> Array:
    """Points along the reference point's path, and to both sides as far as the scene reaches."""
    path = points[np.linspace(0, len(points) - 1, 15).round().astype(int)]
    across = unit(np.cross(ahead, (0.0, 0.0, 1.0)))
    half = 0.0 if footprint is None else np.ptp(footprint @ across) / 2
    return (path[:, None] + np.linspace(-half, half, 5)[:, None] * across).reshape(-1, 3)
