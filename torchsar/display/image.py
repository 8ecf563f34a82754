"""Pictures of complex images."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from torchsar import checks
from torchsar.checks import Values
from torchsar.grid import Grid
from torchsar.quality import arguments
from torchsar.scene import Array
from torchsar.signals import power

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PIXELS = 2048  # on a side
_ELEMENTS = 1 << 17  # of the image at a time, which stay in the cache
_BLANK = 1e-20  # of the peak's power, at which zeros are drawn


def show(
    image: Values,
    grid: Grid | None = None,
    *,
    ax: Axes | None = None,
    dynamic_range: float | None = None,
    title: str | None = None,
) -> Axes:
    """Draw an image's magnitude in dB below its peak, with axis 0 to the right and axis 1 up.

    Wherever pixels must share a dot, the brightest is drawn, so points do not vanish. NaN is blue.

    Args:
        image: `[rows, columns]`, on any device.
        grid: labels the axes in metres.
        ax: the default is a new figure.
        dynamic_range: dB from the peak to black. By default the stretch suits the clutter.
    """
    from matplotlib import axes, colormaps

    from torchsar.display.peaks import PeakImage

    pixels = arguments.single(image)
    if grid is not None:
        arguments.check_grid(grid, pixels.shape)
    if dynamic_range is not None and not dynamic_range > 0:
        raise ValueError(f"dynamic_range must be a positive number of dB, not {dynamic_range}")
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(7.5, 6), layout="constrained")[1]
    checks.instance(ax, "ax", axes.Axes)

    block = [-(-size // _MOST_PIXELS) for size in pixels.shape]
    decibels = _decibels(pixels, block)
    (left, wide, across), (bottom, tall, up) = (_axis(grid, k, pixels.shape[k]) for k in range(2))
    right, top = np.array([left, bottom]) + np.array([wide, tall]) * block * decibels.shape
    shades = colormaps["gray"].with_extremes(bad="steelblue")
    drawn = PeakImage(
        ax, cmap=shades, interpolation="nearest", interpolation_stage="data", origin="lower"
    )
    drawn.set_data(decibels.T)
    drawn.set_clim(_stretch(decibels) if dynamic_range is None else (-dynamic_range, 0.0))
    drawn.set_extent((left, right, bottom, top))
    drawn.set_clip_path(ax.patch)
    ax.add_image(drawn)
    ax.set(xlabel=across, ylabel=up, aspect="equal")
    ax.spines[:].set_zorder(-1)  # or the frame would hide the outermost dots
    if title is not None:
        ax.set_title(title, parse_math=False)
    ax.figure.colorbar(drawn, ax=ax, label="dB below the peak", shrink=0.8)
    return ax


def _decibels(image: Tensor, block: list[int]) -> Array:
    """The brightest pixel of each block, in dB below the brightest of all."""
    levels = _peak_powers(image, block, image.dtype)
    if not 1e-20 < np.fmax.reduce(levels, None) < np.inf:  # the squares may have left float32
        levels = _peak_powers(image, block, torch.promote_types(image.dtype, torch.float64))
    highest = levels[np.isfinite(levels)].max(initial=0) or 1
    return 10 * np.log10(np.maximum(levels / highest, _BLANK))


def _peak_powers(image: Tensor, block: list[int], dtype: torch.dtype) -> Array:
    peaks = []
    for band in image.split(block[0] * max(1, _ELEMENTS // (block[0] * image.shape[1]))):
        powers = power(band.to(dtype))  # much quicker than a magnitude
        if len(band) % block[0]:
            powers = torch.nn.functional.pad(powers, (0, 0, 0, -len(band) % block[0]))
        tallest = powers.unflatten(0, (-1, block[0])).amax(1)
        peaks.append(torch.max_pool1d(tallest, block[1], ceil_mode=True))
    return torch.cat(peaks).cpu().numpy()


def _stretch(decibels: Array) -> tuple[float, float]:
    """White a little under the brightest points, and the clutter a dark grey."""
    some = decibels[::2, ::2] if min(decibels.shape) > 512 else decibels
    finite = some[np.isfinite(some)]
    if (lit := finite > 10 * np.log10(_BLANK) + 1).sum() > finite.size / 20:
        finite = finite[lit]  # a margin that no beam reached is not clutter
    median, bright = np.percentile(finite, [50, 99.9]) if finite.size else (0, 0)
    high = min(max(bright, median + 16, -25), 0)
    return float(np.clip(median - 8, high - 50, high - 20)), float(high)


def _axis(grid: Grid | None, axis: int, size: int) -> tuple[float, float, str]:
    """The first pixel's outer edge along an axis, the step between pixels, and the label."""
    if grid is None or grid.free_points is not None or grid.spacing.ndim > 1:
        return -0.5, 1.0, ("row", "column")[axis]
    step, origin, label = grid.spacing[axis].item(), 0.0, f"axis {axis} from the centre (m)"
    if grid.axes.ndim == 2 and grid.center.ndim == 1:
        for k, name in enumerate("xyz"):
            sign, skew = grid.axes[[axis, 1 - axis], k].tolist()
            if abs(abs(sign) - 1) < 1e-9 and abs(skew) < 1e-9:
                step, origin, label = sign * step, grid.center[k].item(), f"{name} (m)"
    return origin - (size // 2 + 0.5) * step, step, label
