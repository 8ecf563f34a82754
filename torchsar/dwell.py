"""Fits a beam to the times at which it passes over some points, which is how CPHD states one."""

from __future__ import annotations

import numpy as np
from numpy.polynomial import Chebyshev, chebyshev
from numpy.typing import NDArray

TRACK_DEGREE = 5  # of the polynomial that smooths a track
_STEERING_DEGREE = 3


def fit(
    track: NDArray, times: NDArray, points: NDArray, center: NDArray, dwell: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """Each pulse's `[pulses, 3]` axis, and the sines of its leading and trailing edges about that.

    Each edge is a cone about the axis, which may yaw from the direction of flight. A point lies on
    the leading edge as its dwell starts, and on the trailing one as it ends.
    """
    path = [Chebyshev.fit(times, x, min(TRACK_DEGREE, len(times) - 1)) for x in track.T]

    def frame(when: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """The antenna, its direction of flight, and the normal of its slant plane."""
        antenna = np.stack([x(when) for x in path], -1)
        ahead = _unit(np.stack([x.deriv()(when) for x in path], -1))
        return antenna, ahead, _unit(np.cross(ahead, points.mean(0) - antenna))

    sides = np.repeat([1, -1], len(points))
    crossings = np.tile(center, 2) - sides * np.tile(dwell, 2) / 2
    antenna, ahead, normal = frame(crossings)
    looks = _unit(np.tile(points, (2, 1)) - antenna)
    low, high = crossings.min(), crossings.max()

    def basis(when: NDArray) -> NDArray:
        """Before the first crossing and after the last, the steering stands still."""
        return chebyshev.chebvander(
            (2 * (when - low) / (high - low) - 1).clip(-1, 1), _STEERING_DEGREE
        )

    # look . (ahead + yaw normal) = middle + side half
    terms = np.stack([np.ones(len(sides)), sides, -(looks * normal).sum(-1)], -1)
    scale = np.abs(terms).max(0)[:, None] + 1e-9
    system = (terms[..., None] / scale * basis(crossings)[:, None]).reshape(len(sides), -1)
    found = np.linalg.lstsq(system, (looks * ahead).sum(-1), 1e-6)[0]
    middle, half, yaw = found.reshape(3, -1) / scale @ basis(times).T
    _, ahead, normal = frame(times)
    length = np.hypot(1, yaw)
    return (
        ahead + yaw[:, None] * normal,
        (middle + abs(half)) / length,
        (middle - abs(half)) / length,
    )


def _unit(vectors: NDArray) -> NDArray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
