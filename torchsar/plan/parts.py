"""Cuts a request that one tree would serve badly: by look angle, or by what a beam lights."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from torchsar.scene import Array, Pixels, Pulses

_JUMP = 50  # usual steps
_SIDE = 5  # points along each side of a patch, at which the beam is tested
_SLACK = 1.6  # a patch may take this many times the pulses that light one of its pixels
_LEAST_PAIRS = 2e6  # of pixels and pulses: a patch this small is not worth cutting


def sweep(pulses: Pulses, pixels: Pixels) -> Array:
    """The angle that the look direction has turned through in the grid's plane, by each pulse of
    the first item's aperture."""
    middle = pixels.points(*(index[4:5] for index in pixels.landmarks()))[:, 0]
    looks = pixels.plane @ pulses.looks(middle)[..., pulses.order[0]]
    angles = np.unwrap(np.arctan2(looks[:, 1], looks[:, 0]))
    # The running extremes pass over a rough track's jitter.
    return (np.maximum.accumulate(angles, 1) - np.minimum.accumulate(angles, 1)).max(0)


def stretches(pulses: Pulses, angles: Array, count: int) -> list[Array]:
    """The sorted pulses of up to `count` sub-apertures, which sweep equal angles."""
    cuts = np.searchsorted(angles, np.arange(1, count) * angles[-1] / count)
    return [np.sort(part) for part in np.split(pulses.order[0], cuts) if len(part)]


def passes(pulses: Pulses) -> list[Array]:
    """The pulses in runs, cut wherever the stored track jumps a long way. Joined passes see the
    same angles twice, so together they are too rough to decimate."""
    steps = np.linalg.norm(np.diff(pulses.antennas[0], axis=1), axis=-1).sum(0)
    jumps = np.flatnonzero(steps > _JUMP * np.median(steps)) + 1 if len(steps) else steps
    return np.split(np.arange(len(pulses)), jumps if len(jumps) * _JUMP <= len(pulses) else [])


def patches(pulses: Pulses, pixels: Pixels) -> Iterator[tuple[slice, slice, Array]]:
    """Rectangles of the grid that the beam reaches, each with the pulses that may light it."""
    whole = [slice(0, size) for size in pixels.shape]
    waiting = [(whole, *lit(pulses, pixels, np.arange(len(pulses))))]
    while waiting:
        box, run, typical = waiting.pop()
        sizes = [part.stop - part.start for part in box]
        if len(run) > _SLACK * typical and sizes[0] * sizes[1] * len(run) > _LEAST_PAIRS:
            options = [
                [(half, *lit(pulses, pixels.crop(*half), run)) for half in _halves(box, axis)]
                for axis in range(2)
                if sizes[axis] >= 32
            ]
            totals = [sum(len(half[1]) for half in option) for option in options]
            if totals and min(totals) < 1.9 * len(run):
                waiting += options[int(np.argmin(totals))][::-1]
                continue
        if len(run):
            yield box[0], box[1], run


def _halves(box: list[slice], axis: int) -> list[list[slice]]:
    start, stop = box[axis].start, box[axis].stop
    middle = start + (stop - start + 16) // 32 * 16  # whole blocks of pixels
    halves = slice(start, middle), slice(middle, stop)
    return [[half if k == axis else box[k] for k in range(2)] for half in halves]


def lit(pulses: Pulses, pixels: Pixels, run: Array) -> tuple[Array, float]:
    """Those of `run` that may light a pixel, and how many of them light a typical one."""
    low, high = pixels.bounds()
    steps = [np.linspace(0, 1, _SIDE if (high > low)[:, k].any() else 1) for k in range(3)]
    if not pixels.free:
        steps[2] = np.unique(steps[2].round())
    places = np.stack(np.meshgrid(*steps), -1).reshape(-1, 3)
    points = (
        pixels.frame[:, :1] + (low[:, None] + places * (high - low)[:, None]) @ pixels.frame[:, 1:]
    )
    some = pulses.select(run)
    assert some.beam is not None
    offsets, reach = some.off_beam(points), 1 + some.beam[:, 4]

    # Between those points, the look direction bends by no more than this.
    gaps = (high - low) / np.maximum([len(step) - 1 for step in steps], 1)
    radius = (gaps * np.linalg.norm(pixels.frame[:, 1:], axis=-1)).sum(1)[:, None] / 2
    angle = radius / np.maximum(some.nearest(points).min(1) - radius, 1e-9)
    reach = reach + 0.6 * np.linalg.norm(some.beam[:, :3], axis=1) * angle**2
    reached = ((offsets.min(1) < reach) & (offsets.max(1) > -reach)).any(0)
    return run[reached], float((np.abs(offsets) < 1 + some.beam[:, None, 4]).sum(-1).max())
