"""Pictures of complex images."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from torchsar import checks
from torchsar.checks import Values
from torchsar.grid import Grid
from torchsar.scene import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PIXELS = 2048  # on a side


def show(
    image: Values,
    grid: Grid | None = None,
    *,
    ax: Axes | None = None,
    dynamic_range: float | None = None,
    title: str | None = None,
) -> Axes:
    """Draw an image's magnitude in dB below its peak, with axis 0 to the right and axis 1 up.

    A large image is shrunk by keeping each block's brightest pixel, so points do not vanish.

    Args:
        image: `[rows, columns]`, on any device.
        grid: labels the axes in metres.
        ax: the default is a new figure.
        dynamic_range: dB from the peak to black. By default the stretch suits the clutter.
    """
    pixels = torch.from_numpy(image) if _shareable(image) else checks.as_tensor(image, "image")
    if pixels.ndim != 2 or not pixels.numel():
        raise ValueError(
            f"image must be [rows, columns], not {list(pixels.shape)}: pick one from a batch"
        )
    if grid is not None:
        checks.instance(grid, "grid", Grid)
        if pixels.shape != grid.shape:
            raise ValueError(f"image is {list(pixels.shape)}, but grid is {list(grid.shape)}")
    if dynamic_range is not None and not dynamic_range > 0:
        raise ValueError(f"dynamic_range must be a positive number of dB, not {dynamic_range}")
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(7.5, 6), layout="constrained")[1]

    decibels = _decibels(pixels.detach())
    low, high = _stretch(decibels) if dynamic_range is None else (-dynamic_range, 0.0)
    (left, right, across), (bottom, top, up) = (_axis(grid, k, pixels.shape[k]) for k in range(2))
    drawn = ax.imshow(
        decibels.T, "gray", vmin=low, vmax=high, origin="lower", extent=(left, right, bottom, top)
    )
    ax.set(xlabel=across, ylabel=up)
    if title is not None:
        ax.set_title(title, parse_math=False)
    ax.figure.colorbar(drawn, ax=ax, label="dB below the peak", shrink=0.8)
    return ax


def _shareable(image: object) -> bool:
    """Whether torch can read the array in place, which saves copying a large image."""
    return isinstance(image, np.ndarray) and image.dtype.isnative and image.flags.carray


def _decibels(image: Tensor) -> Array:
    block = [-(-size // _MOST_PIXELS) for size in image.shape]
    bands = (band.abs().double()[None] for band in image.split(64 * block[0]))
    peaks = (
        torch.cat([torch.max_pool2d(band, block, ceil_mode=True)[0] for band in bands])
        .cpu()
        .numpy()
    )
    highest = peaks[np.isfinite(peaks)].max(initial=0) or 1
    return 20 * np.log10(np.maximum(peaks / highest, 1e-10))


def _stretch(decibels: Array) -> tuple[float, float]:
    """White a little under the brightest points, and black a little under the clutter."""
    finite = decibels[np.isfinite(decibels)]
    median, bright = np.percentile(finite, [50, 99.9]) if finite.size else (0, 0)
    high = max(bright, -25)
    return float(np.clip(median - 8, high - 50, high - 20)), float(high)


def _axis(grid: Grid | None, axis: int, size: int) -> tuple[float, float, str]:
    """The two outer edges along an axis, and its label."""
    if grid is None or grid.free_points is not None or grid.spacing.ndim > 1:
        return -0.5, size - 0.5, ("row", "column")[axis]
    step, origin, label = grid.spacing[axis].item(), 0.0, f"axis {axis} from the centre (m)"
    if grid.axes.ndim == 2 and grid.center.ndim == 1:
        for k, name in enumerate("xyz"):
            if abs(abs(sign := grid.axes[axis, k].item()) - 1) < 1e-9:
                step, origin, label = sign * step, grid.center[k].item(), f"{name} (m)"
    return origin - (size // 2 + 0.5) * step, origin + (size - size // 2 - 0.5) * step, label
