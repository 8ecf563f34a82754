"""What a collection resolves, and how far its image extends before it repeats."""

from __future__ import annotations

import numpy as np

from torchsar.geometry import LIGHT_SPEED
from torchsar.scene import Array, Pixels, Pulses

_PAIRS = 15  # of neighbouring pulses, spread along the aperture


def resolution(pulses: Pulses, center: Array, axes: Array) -> Array:
    """The finest detail along each axis at `center`, in metres: one over the spectrum's width."""
    looks = axes @ pulses.looks(np.tile(center, (len(pulses.carrier), 1)))
    half = pulses.count / 2 * pulses.step
    edges = [looks * (2 / LIGHT_SPEED * (pulses.carrier + side))[:, None] for side in (-half, half)]
    width = np.ptp(np.concatenate(edges, -1), axis=-1).max(0)
    if not width.any():
        raise ValueError("this geometry resolves nothing in the grid's plane: give spacing")
    return 1 / np.where(width > 1e-6 * width.max(), width, width.max())


def aliasing(pulses: Pulses, points: Array) -> tuple[float, float]:
    """How many unambiguous extents `[items, n, 3]` points span, in range and in azimuth."""
    items, total = np.arange(len(points))[:, None], len(pulses)
    firsts = np.linspace(0, max(total - 2, 0), _PAIRS).round().astype(int)
    chosen = pulses.order[:, np.concatenate([firsts, np.minimum(firsts + 1, total - 1)])]
    antennas = np.take_along_axis(pulses.antennas, chosen[:, None, :, None], 2)
    carrier, step = pulses.carrier[items, chosen], pulses.step[items, chosen]
    pairs = Pulses(antennas, carrier, step, pulses.count, pulses.reference[items, chosen])
    ranges = pairs.ranges(points)

    # The range window lies about the reference range or, as in FMCW radars, starts at it.
    offsets = (ranges - pairs.reference[:, None]) * (2 / LIGHT_SPEED * np.abs(step))[:, None]
    near, far = offsets.min((1, 2)), offsets.max((1, 2))
    in_range = np.where(near >= 0, far, 2 * np.maximum(far, -near)).max()
    # The median passes over dropped pulses.
    doppler = (
        np.ptp(ranges[..., _PAIRS:] - ranges[..., :_PAIRS], axis=1) * pairs.top_rate[:, :_PAIRS]
    )
    return float(in_range) if pulses.count > 1 else 0.0, float(np.median(doppler, axis=1).max())


def alias_warning(pulses: Pulses, pixels: Pixels) -> str | None:
    """What to tell the user about a grid that reaches past an unambiguous extent, if it does."""
    points = pixels.points(*pixels.landmarks())
    in_range, in_azimuth = aliasing(pulses, points)
    if max(in_range, in_azimuth) <= 1:
        return None
    which = " and ".join(n for n, r in (("range", in_range), ("azimuth", in_azimuth)) if r > 1)
    size = np.linalg.norm(pixels.lattice[0, 1:], axis=-1) * (np.array(pixels.shape) - 1)
    free = size * _free_fraction(pulses, points)
    if free.any():
        cure = "About {:.4g} x {:.4g} m of its {:.4g} x {:.4g} m is free".format(*free, *size)
    else:
        window = LIGHT_SPEED / 2 / np.abs(pulses.step).max()
        cure = f"Its centre lies outside the {window:.4g} m about the reference range that is free"
    return (
        f"the grid reaches past the unambiguous {which} extent, so the image will show aliases. "
        f"{cure} of them; Grid.fit(geometry) proposes a grid"
    )


def unaliased_extent(pulses: Pulses, center: Array, axes: Array) -> Array:
    """The sides, in metres, of a large rectangle about `center` that is free of aliases."""
    steps = np.stack(np.meshgrid([-0.5, 0, 0.5], [-0.5, 0, 0.5]), -1).reshape(-1, 2)

    def free(size: Array) -> float:
        points = np.tile(center + steps * size @ axes, (len(pulses.carrier), 1, 1))
        return _free_fraction(pulses, points)

    # Each axis alone gives the rectangle's proportions. It never grows wider than the range.
    limit = pulses.nearest(np.tile(center, (len(pulses.carrier), 1))).min()
    size = np.array([limit * free(limit * alone) for alone in np.eye(2)])
    size *= 0.98 * free(size)
    if not size.all():
        raise ValueError(
            "center lies outside the unambiguous range about the reference: move it, or give extent"
        )
    return size


def _free_fraction(pulses: Pulses, points: Array) -> float:
    """The largest scale, up to 1, of the landmarks about their middle one that has no aliases."""
    center = points[:, points.shape[1] // 2, None]
    low, high = 0.0, 1.0
    for _ in range(40):
        scale = (low + high) / 2
        fits = max(aliasing(pulses, center + scale * (points - center))) <= 1
        low, high = (scale, high) if fits else (low, scale)
        if high - low < 2e-3 * low:
            break
    return low
