"""Designs polar format as a last stage. See docs/algorithm.md.

Over a small enough tile, a pixel's range history is `reference(p) + u(p) . w(x)`, where `u` is the
look vector in the tile's plane. The tile is then a two-dimensional Fourier sum over the wavenumbers
`2 f u(p) / c`, read at each pixel's apparent position `w`. What that model leaves out is measured.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np

from torchsar.bump import Bump
from torchsar.geometry import LIGHT_SPEED
from torchsar.plan import costs
from torchsar.plan.costs import Number
from torchsar.plan.tiles import Hulls
from torchsar.scene import Array, Pulses

# Gauss's rule over the aperture: three ranges fit a pixel's position as well as all of them would.
_PROBES, _PROBE_WEIGHTS = (1 + np.array([-1, 0, 1]) * 0.6**0.5) / 2, np.array([5, 8, 5]) / 18
_SQUARE = np.array(list(product([-1, 0, 1], repeat=2)))
_LEAST_COSINE = 0.4  # of a look's angle from the middle one
_MOST_RANGES = 1 << 21  # to measure the error at


@dataclass(frozen=True)
class Model:
    """The first axis of `u` and `w` is across the middle look, and the second along it."""

    probes: Array  # [3] pulses
    looks: Array  # [tiles, 2, pulses]: u
    reference: Array  # [tiles, pulses]
    solve: Array  # [tiles, 2, 3]: w, from the probes' ranges less their reference
    extent: Array  # [tiles, 2]: of w, which lies evenly about zero
    error: Array  # [tiles]


@dataclass(frozen=True)
class Rasters:
    """The tables of `stages.Polar`."""

    cells: tuple[int, int]
    size: tuple[int, int]
    ranges: dict[str, Array]
    azimuth: dict[str, Array]
    mix: Array


def fit(pulses: Pulses, hulls: Hulls, plane: Array, arc: Array, power: Array) -> Model:
    """Each tile's model, and its error.

    Args:
        plane: `[items, 2, 3]` orthonormal axes of the grid.
        arc: each pulse's position along the aperture, from 0 to 1.
        power: its share of the signal's energy.
    """
    item, edges = hulls.item, hulls.edges
    probes = np.abs(arc - _PROBES[:, None]).argmin(1)
    looks = _aligned(plane[item] @ pulses.looks(hulls.center, item), probes)
    root = np.sqrt(_PROBE_WEIGHTS)
    solve = np.linalg.pinv((looks[..., probes] * root).swapaxes(1, 2), 1e-10) * root
    # The tile's mean range, not its centre's, halves the largest error.
    corners = _SQUARE[[0, 2, 6, 8]] / 3**0.5
    reference = pulses.ranges(hulls.center[:, None] + corners @ edges[:, :2], item).mean(1)

    relief = list(product([-1, 1], repeat=edges.shape[1] - 2))
    places = np.array([[*place, *height] for place in _SQUARE for height in relief])
    stride = -(-len(item) * len(places) * len(pulses) // _MOST_RANGES)
    some = np.concatenate([probes, np.arange(0, len(pulses), min(stride, len(pulses) // 24 + 1))])
    offsets = pulses.select(some).ranges(hulls.center[:, None] + places @ edges, item)
    offsets -= reference[:, None, some]
    apparent = offsets[..., :3] @ solve.swapaxes(1, 2)
    turns = (offsets - apparent @ looks[..., some]) * pulses.top_rate[:, some][item, None]
    share = power[some[3:]] / power[some[3:]].sum()
    worst = 2 * np.pi * np.sqrt(turns[..., 3:] ** 2 @ share).max(1)

    # The error is a quadratic over the tile, whose rms is under half its peak. That does not hold
    # where most pixels lie on the tile's border.
    error = worst * (1 if hulls.outer.max() > 0.25 else 0.5)
    error[~(looks[:, 1].min(1) > _LEAST_COSINE * looks[:, 1].max(1))] = np.inf
    low, high = apparent.min(1), apparent.max(1)
    reference += ((low + high)[:, None] / 2 @ looks)[:, 0]
    return Model(probes, looks, reference, solve, 1.01 * (high - low), error)


def _aligned(looks: Array, probes: Array) -> Array:
    """`[tiles, 2, pulses]` looks, turned and sheared until the second part changes least."""
    x, y = looks.swapaxes(0, 1)
    angle = np.arctan2(y[:, probes].sum(1), x[:, probes].sum(1))[:, None]
    across, along = y * np.cos(angle) - x * np.sin(angle), x * np.cos(angle) + y * np.sin(angle)
    centred = across - across.mean(1, keepdims=True)
    slope = (centred * along).sum(1) / ((centred**2).sum(1) + 1e-20)
    return np.stack([across, along - slope.clip(-2, 2)[:, None] * across], 1)


def wavenumbers(pulses: Pulses, item: Array, looks: Array) -> tuple[Array, Array]:
    """The middle and the width of each tile's spectrum, as `[tiles, 2]` in turns per metre."""
    half = pulses.count / 2 * pulses.step
    band = 2 / LIGHT_SPEED * np.stack([pulses.carrier - half, pulses.carrier + half], 1)[item]
    radial = _limits(band * looks[:, 1:])
    slopes = _limits(looks[:, :1] / np.maximum(looks[:, 1:], 1e-30))
    limits = np.stack([_limits(radial[:, :, None] * slopes[:, None]), radial], 1)
    return limits.mean(-1), np.diff(limits)[..., 0]


def _limits(values: Array) -> Array:
    return np.stack([values.min((1, 2)), values.max((1, 2))], -1)


def sizes(cycles: Number, bump: Bump, filled: Number) -> tuple[Array, Array]:
    """The cells along one axis, and their padded length.

    Args:
        cycles: the spectrum's width times the image's period.
        filled: the share of that period which the tile takes. The rest must hold the taps.
    """
    cells, margins = np.ceil(cycles) + 2, bump.taps + 5
    return cells, costs.fft_size(np.maximum(cells / bump.occupancy, margins / (1 - filled)))


def design(model: Model, strips: Pulses, item: Array, reach: float, bump: Bump) -> Rasters:
    """The rectangle that holds every tile's wavenumbers, and the way to it.

    Args:
        strips: the pulses of each tile, after its gate.
        reach: the bins that must lie between a strip and its aliases.
    """
    radial, carrier, step = model.looks[:, 1], strips.carrier[item], strips.step[item]
    middle, width = wavenumbers(strips, item, model.looks)
    # A period under one cycle would gain nothing, and would magnify the rounding of the ranges.
    extent = np.maximum(model.extent.max(0), 1 / (width.max(0) + 1e-9))
    unaliased = reach * LIGHT_SPEED / 2 / (strips.count * np.abs(step) * radial).min()
    period = np.array([extent[0] / bump.occupancy, max(unaliased, extent[1] / 0.93)])
    cycles = width.max(0) * period + [bump.taps, 0]
    cells, size = (part.astype(int).tolist() for part in sizes(cycles, bump, extent / period))
    steps = [np.arange(count) - count // 2 for count in cells]
    # Alternating signs put the tile in the middle of its transform.
    weights = [
        bump.weights(n, length) * (-1.0) ** k
        for n, length, k in zip(cells, size, steps, strict=True)
    ]

    # Each pulse is read at the frequencies where its wavenumber along the look meets a column.
    hertz = LIGHT_SPEED / 2 / radial
    wavenumber, shift = middle[:, 1:], (model.reference - strips.reference) / radial
    ranges = {
        "along": steps[1].astype(float)[None, None],
        "place": np.stack(
            [strips.count // 2 + (wavenumber * hertz - carrier) / step, hertz / (period[1] * step)],
            1,
        ),
        "ramp": np.stack([wavenumber * shift % 1, shift / period[1]], 1),
        "gain": hertz / (period[1] * np.abs(step)),
    }
    # Each column is then spread over the rows, from the pulses' true angles.
    scale = (wavenumber + steps[1] / period[1]) * period[0]
    start = np.broadcast_to(cells[0] // 2 - middle[:, :1] * period[0], scale.shape)
    azimuth = {
        "along": (model.looks[:, 0] / radial)[:, None],
        "place": np.stack([start, scale], 1),
        "gain": weights[1][None],
        "weights": weights[0],
    }

    mix = np.concatenate([model.solve * (size / period)[:, None], middle[:, None] @ model.solve], 1)
    origin = np.append(size, 0) / 2 - (mix * model.reference[:, None, model.probes]).sum(-1)
    mix = np.concatenate([mix, origin[..., None]], -1)
    return Rasters((cells[0], cells[1]), (size[0], size[1]), ranges, azimuth, mix)
