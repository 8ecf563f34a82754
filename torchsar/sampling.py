"""What a collection resolves, and how far its image extends before it repeats."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from torchsar.geometry import LIGHT_SPEED
from torchsar.scene import Array, Pixels, Pulses

_PAIRS = 15  # of neighbouring pulses, spread along the aperture
_BEAM_PULSES = 2000  # at which a moving beam is tested


def resolution(pulses: Pulses, center: Array, axes: Array) -> Array:
    """The finest detail along each axis at `center`, in metres: one over the spectrum's width."""
    looks = axes @ pulses.looks(np.tile(center, (len(pulses.carrier), 1)))
    half = pulses.count / 2 * pulses.step
    if pulses.beam is not None:
        lit = np.abs(pulses.off_beam(np.tile(center, (len(looks), 1, 1)))) <= 1
        if not lit.any(-1).all():
            raise ValueError("the beam never lights center: move it, or give spacing")
        looks = np.where(lit, looks, np.nan)
    edges = [looks * (2 / LIGHT_SPEED * (pulses.carrier + side))[:, None] for side in (-half, half)]
    spectrum = np.concatenate(edges, -1)
    width = (np.nanmax(spectrum, -1) - np.nanmin(spectrum, -1)).max(0)
    if not width.any():
        raise ValueError("this geometry resolves nothing in the grid's plane: give spacing")
    return 1 / np.where(width > 1e-6 * width.max(), width, width.max())


def aliasing(pulses: Pulses, points: Array) -> tuple[float, float]:
    """How many unambiguous extents `[items, n, 3]` points span, in range and in azimuth."""
    if pulses.beam is not None:
        return _lit_range(pulses, points), 0.0  # the beam, not the grid, decides the second
    items, total = np.arange(len(points))[:, None], len(pulses)
    firsts = np.linspace(0, max(total - 2, 0), _PAIRS).round().astype(int)
    chosen = pulses.order[:, np.concatenate([firsts, np.minimum(firsts + 1, total - 1)])]
    antennas = np.take_along_axis(pulses.antennas, chosen[:, None, :, None], 2)
    carrier, step = pulses.carrier[items, chosen], pulses.step[items, chosen]
    pairs = Pulses(antennas, carrier, step, pulses.count, pulses.reference[items, chosen])
    ranges = pairs.ranges(points)

    # The median passes over dropped pulses.
    doppler = (
        np.ptp(ranges[..., _PAIRS:] - ranges[..., :_PAIRS], axis=1) * pairs.top_rate[:, :_PAIRS]
    )
    return _in_range(pairs, ranges, True), float(np.median(doppler, axis=1).max())


def _lit_range(pulses: Pulses, points: Array) -> float:
    some = pulses.select(pulses.spread(_BEAM_PULSES))
    return _in_range(some, some.ranges(points), np.abs(some.off_beam(points)) <= 1)


def _in_range(pulses: Pulses, ranges: Array, lit: Array | bool) -> float:
    # The range window lies about the reference range or, as in FMCW radars, starts at it.
    offsets = (ranges - pulses.reference[:, None]) * (2 / LIGHT_SPEED * np.abs(pulses.step))[
        :, None
    ]
    near, far = offsets.min((1, 2), initial=0, where=lit), offsets.max((1, 2), initial=0, where=lit)
    return float(np.where(near >= 0, far, 2 * np.maximum(far, -near)).max() * (pulses.count > 1))


def ghost_warning(share: float, near: float, far: float, spacing: float) -> str | None:
    """What to say of a pulse rate that is this share of a beam's Doppler bandwidth, if anything.

    `near` and `far` are the distances along track over which Doppler changes by the pulse rate.
    """
    if share >= 0.999:
        return None
    return (
        f"the pulse rate is {share:.3g} of the Doppler bandwidth, so ghosts will appear "
        f"{near:.4g} m before and after each target along track at the near range, and {far:.4g} m "
        f"at the far range. Pulses are {spacing:.4g} m apart, and this beam needs "
        f"{share * spacing:.4g} m or less"
    )


def _beam_ghosts(pulses: Pulses, points: Array) -> str | None:
    if pulses.beam is None or len(pulses) < 2:
        return None
    ordered = pulses.select(pulses.order[0])
    assert ordered.beam is not None
    axes = ordered.beam[:, :3, 1:].swapaxes(1, 2)
    half = 1 / np.linalg.norm(axes, axis=-1)  # of the beam's width, as a sine
    # The median passes over dropped pulses.
    steps = np.abs((np.diff(ordered.antennas, axis=2).mean(1) * axes).sum(-1)) * half
    turns = max(float(np.median(steps * 2 / LIGHT_SPEED * np.abs(ordered.carrier[:, 1:]))), 1e-30)
    distances = pulses.nearest(points).min(-1) / turns
    share = 1 / (2 * float(np.median(half)) * turns)
    return ghost_warning(share, distances.min(), distances.max(), float(np.median(steps)))


def alias_warning(pulses: Pulses, pixels: Pixels) -> str | None:
    """What to tell the user about a grid that reaches past an unambiguous extent, if it does."""
    points = pixels.points(*pixels.landmarks(3 if pulses.beam is None else 7))
    in_range, in_azimuth = aliasing(pulses, points)
    if max(in_range, in_azimuth) <= 1:
        return _beam_ghosts(pulses, points)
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
    """The sides, in metres, of a large rectangle about `center` that is free of aliases.

    Under a moving beam, all of it is also lit for as long as its centre.
    """
    steps = np.stack(np.meshgrid([-0.5, 0, 0.5], [-0.5, 0, 0.5]), -1).reshape(-1, 2)

    def free(size: Array) -> float:
        points = np.tile(center + steps * size @ axes, (len(pulses.carrier), 1, 1))
        return _free_fraction(pulses, points, lit=pulses.beam is not None)

    # Each axis alone gives the rectangle's proportions. It never grows wider than the range.
    limit = pulses.nearest(np.tile(center, (len(pulses.carrier), 1))).min()
    limits = np.full(2, limit)
    if pulses.beam is not None:  # but a strip may be longer than that
        limits = np.maximum(limit, np.ptp(pulses.antennas[0, 0] @ axes.T, axis=0))
    size = np.array(
        [limit * free(limit * alone) for limit, alone in zip(limits, np.eye(2), strict=True)]
    )
    size *= 0.98 * free(size)
    if not size.all():
        raise ValueError(
            "center lies outside the unambiguous range about the reference: move it, or give extent"
        )
    return size


def _free_fraction(pulses: Pulses, points: Array, lit: bool = False) -> float:
    """The largest scale, up to 1, of the landmarks about their middle one that has no aliases."""
    center = points[:, points.shape[1] // 2, None]

    def fits(scale: float) -> bool:
        scaled = center + scale * (points - center)
        return max(aliasing(pulses, scaled)) <= 1 and (not lit or _evenly_lit(pulses, scaled))

    return largest(fits)


def largest(fits: Callable[[float], bool]) -> float:
    """The largest scale from 0 to 1 that fits, by bisection."""
    low, high = 0.0, 1.0
    for _ in range(40):
        scale = (low + high) / 2
        low, high = (scale, high) if fits(scale) else (low, scale)
        if high - low < 2e-3 * low:
            break
    return low


def _evenly_lit(pulses: Pulses, points: Array) -> bool:
    """Whether as much of the beam passes over every landmark as over the middle one, or else, as
    when the beam all but stares, the same pulses light it."""
    offsets = pulses.select(pulses.spread(_BEAM_PULSES)).off_beam(points)
    passed = np.ptp(offsets.clip(-1, 1), axis=-1)
    middle, lit = slice(points.shape[1] // 2, points.shape[1] // 2 + 1), np.abs(offsets) <= 1
    shared = (lit & lit[:, middle]).sum(-1)
    return bool(((passed >= 0.98 * passed[:, middle]) | (shared > 0.98 * shared[:, middle])).all())
