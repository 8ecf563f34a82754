"""A quick look: coarse pixels, and only the pulses and the band that they can show."""

from __future__ import annotations

import numpy as np

from torchsar import checks
from torchsar.grid import Grid
from torchsar.imaging.grids import OVERSAMPLING
from torchsar.imaging.source import History, collected
from torchsar.io import looks

_LEAST = 8  # pulses or frequencies
_WHOLE = 0.95  # a share that is not worth cutting down to


def coarsened(grid: Grid, size: int) -> Grid:
    """The same area with at most `size` pixels on its longer side, and none finer than before."""
    sides = np.array(grid.shape) * grid.spacing.numpy()
    spacing = np.maximum(sides.max() / checks.count(size, "size"), grid.spacing.numpy())
    shape = np.maximum(sides / spacing + 1e-9, 1).astype(int)
    return Grid(shape.tolist(), spacing, center=grid.center, axes=grid.axes)


def reduced(history: History, grid: Grid) -> History:
    """The middle of the aperture and of the band: as much of each as the grid's pixels sample.

    A moving beam is narrowed instead, since each pulse lights its own part of the scene.
    """
    center, axes, spacing = grid.center.numpy(), grid.axes.numpy(), grid.spacing.numpy()
    pulses = looks.pulses_of(collected(history))
    rates = looks.directions(pulses, center) @ axes.T * pulses.top_rate.mean()
    aperture = np.ptp(rates, axis=0)
    if pulses.beam is not None:  # its table's axis is one over its half width
        ahead = pulses.beam[0, :3, len(pulses) // 2]
        aperture = 2 * np.abs(axes @ ahead) / (ahead @ ahead) * pulses.top_rate.mean()
    bandwidth = pulses.count * float(np.abs(pulses.step).mean())
    # [aperture or band, axis]: what each adds to the spectrum's width, over what pixels can hold.
    loads = np.stack(
        [
            aperture,
            np.abs(rates[len(rates) // 2]) * bandwidth / np.abs(pulses.carrier).mean(),
        ]
    ) * (OVERSAMPLING * spacing)
    shares = 1 / np.maximum(loads.max(1), 1)
    shares /= max((shares @ loads).max(), 1)

    if pulses.beam is not None and shares[0] < _WHOLE:
        history = history.narrowed(shares[0])
    elif shares[0] < _WHOLE:
        count = min(max(round(shares[0] * len(pulses)), _LEAST), len(pulses))
        first = (len(pulses) - count) // 2
        history = history[np.sort(pulses.order[0, first : first + count])]
    if shares[1] < _WHOLE:
        middle, half = np.median(pulses.carrier), max(shares[1], _LEAST / pulses.count) / 2
        history = history.subband(middle - half * bandwidth, middle + half * bandwidth)
    return history
