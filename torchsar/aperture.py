"""The order of pulses along the aperture, whatever order they were stored in."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray


def order(antennas: NDArray) -> NDArray:
    """`[items, pulses]` indices that walk each `[legs, pulses, 3]` track without doubling back.

    The stored order is kept unless sorting, along the chord or round the track's bend, gives a
    shorter walk. That covers lines, arcs and circles; a spiral must be stored in order.
    """
    track = _joined(antennas)
    items, pulses, _ = track.shape
    stored = np.tile(np.arange(pulses), (items, 1))
    steps = np.diff(track, axis=1)
    if (np.einsum("ipx,ipx->ip", steps[:, 1:], steps[:, :-1]) >= 0).all():
        return stored

    centred = track - track.mean(1, keepdims=True)
    principal = np.linalg.eigh(centred.swapaxes(1, 2) @ centred)[1][..., -2:]
    across, along = np.moveaxis(centred @ principal, -1, 0)
    angles = np.arctan2(across, along)
    around = np.argsort(angles, kind="stable")
    sorted_angles = np.take_along_axis(angles, around, 1)
    gaps = np.diff(sorted_angles, append=sorted_angles[:, :1] + 2 * np.pi)
    around = np.take_along_axis(around, (stored + gaps.argmax(1)[:, None] + 1) % pulses, 1)

    walks = np.stack([stored, np.argsort(along, kind="stable"), around])
    lengths = np.stack([arc(antennas, walk)[:, -1] for walk in walks])
    lengths[0] *= 1 - 1e-9  # a tie goes to the stored order
    return walks[lengths.argmin(0), np.arange(items)]


def arc(antennas: NDArray, walk: NDArray) -> NDArray:
    """`[items, pulses]`: the distance flown up to each pulse of `walk`, by both ends together."""
    return arc_length(np.take_along_axis(_joined(antennas), walk[..., None], 1))


def arc_length(curve: NDArray) -> NDArray:
    """The running length of `[..., points, dimensions]` polylines, from zero."""
    steps = np.diff(curve, axis=-2, prepend=curve[..., :1, :])
    return np.sqrt(np.einsum("...x,...x->...", steps, steps)).cumsum(-1)


def _joined(antennas: NDArray) -> NDArray:
    return np.concatenate(list(antennas.swapaxes(0, 1)), -1)
