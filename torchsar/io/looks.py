"""How a collection sees a point: its look directions, and the points that it cannot tell apart."""

from __future__ import annotations

import numpy as np

from torchsar.geometry import Geometry
from torchsar.grid import Grid
from torchsar.scene import Array, Pixels, Pulses, Scene, pulse_tensors

UP = np.array([0.0, 0.0, 1.0])


def pulses_of(geometry: Geometry) -> Pulses:
    if geometry.batch_shape:
        raise ValueError("a collection has one geometry, not a batch: pick one")
    return Pulses.of(*pulse_tensors(geometry), geometry.num_frequencies, ())


def pixels_of(geometry: Geometry, grid: Grid) -> Pixels:
    if grid.batch_shape:
        raise ValueError("a collection is formed on one grid, not a batch: pick one")
    return Pixels.of(Scene.of(geometry, grid), grid.shape)


def box(pixels: Pixels) -> tuple[Array, Array]:
    """The centre and the three half edges of a box that holds the pixels."""
    (low,), (high,), frame = *pixels.bounds(), pixels.frame[0]
    return frame[0] + (low + high) / 2 @ frame[1:], (high - low)[:, None] / 2 * frame[1:]


def nearest_in(pixels: Pixels, points: Array) -> Array:
    """`[n, 3]` points, each moved into the pixels' box by the shortest way."""
    center, edges = box(pixels)
    return center + ((points - center) @ np.linalg.pinv(edges)).clip(-1, 1) @ edges


def unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def directions(pulses: Pulses, point: Array) -> Array:
    """`[pulses, 3]`: the gradient of range at a point, in the order of the aperture."""
    return pulses.looks(point[None])[0].T[pulses.order[0]]


def ground_axes(pulses: Pulses, point: Array) -> Array:
    """Cross-range and ground range, with z up. Range points away from the radar."""
    away = directions(pulses, point)[len(pulses) // 2] * (1, 1, 0)
    away = unit(away) if away.any() else np.array([0.0, 1.0, 0.0])
    return np.stack([np.cross(away, UP), away])


def slant_axes(pulses: Pulses, point: Array, along: Array | None = None) -> Array:
    """Cross-range and range in the plane that the look direction sweeps, seen from above.

    They turn within that plane to put the first one `along` a strip.
    """
    normal = np.cross(*directions(_pair(pulses), point))
    if not normal.any():
        raise ValueError("these pulses sweep no slant plane: use the ground plane")
    normal = unit(normal) * np.copysign(1, normal[2])
    away = directions(pulses, point)[len(pulses) // 2] if along is None else np.cross(normal, along)
    away = unit(away - (away @ normal) * normal)
    return np.stack([np.cross(away, normal), away])


def slide(pulses: Pulses, points: Array, normal: Array, level: Array | float) -> Array:
    """`[n, 3]` points, moved at constant range and Doppler onto the plane `normal . x = level`."""
    pair, moved = _pair(pulses), points
    ranges = pair.ranges(points[None])[0]
    for _ in range(6):  # Newton's method, which starts within a small angle of its answer
        gradients = pair.looks(moved[None])[0].swapaxes(1, 2)
        system = np.concatenate([gradients, np.broadcast_to(normal, (len(moved), 1, 3))], 1)
        misses = np.column_stack([ranges - pair.ranges(moved[None])[0], level - moved @ normal])
        moved = moved + np.linalg.solve(system, misses[..., None])[..., 0]
    return moved


def _pair(pulses: Pulses) -> Pulses:
    """Two pulses about the aperture's middle, whose ranges stand for range and Doppler there."""
    offset = (len(pulses) - 1) * 7 // 16
    return pulses.select(pulses.order[0, [offset, -1 - offset]])
