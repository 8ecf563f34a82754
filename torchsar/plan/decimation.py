"""Designs a decimation: the level that keeps only the pulses that each child tile needs.

Within a tile, a pixel's phase relative to the centre's varies slowly along the aperture, so it can
be interpolated from a subset of the real pulses. The level applies that interpolation's transpose.
No track is fitted, so gaps and uneven timing need no special case. A rough track is not
band-limited, though, so every design's error is measured on the real pulses.

`cycles` is the two-sided bandwidth of that phase history times the aperture's length.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from torchsar import beam
from torchsar.geometry import LIGHT_SPEED
from torchsar.plan.costs import Number
from torchsar.plan.tiles import Hulls
from torchsar.scene import Array, Pulses

DENSE = 0  # in place of a number of taps: every pulse adds to every kept one
MOST_DENSE = 128  # kept pulses
LEAST_BUDGET = 1e-7  # below this, float64 cannot solve for the weights
HALF_ERROR = 3.5e-4  # of rounding both the weights and the samples to float16
WORTHWHILE = 0.85  # the largest share of its pulses that a level may keep

_PROBE_TILES, _PROBES = 8, 6
_CORNERS = np.array([[-1.0, -1], [-1, 1], [1, -1], [1, 1]])


@dataclass(frozen=True)
class Filter:
    kept: Array  # indices of the pulses that stay
    first: Array  # [pulses]
    weights: Array  # [pulses, taps]
    error: float
    gain: float  # by which it scales the errors of later stages

    def passed(self, power: Array) -> Array:
        """The kept pulses' shares of the signal's energy, from those of all the pulses."""
        slots = self.first[:, None] + np.arange(self.weights.shape[1])
        return _shares(np.bincount(slots.ravel(), (power[:, None] * self.weights**2).ravel()))


def floored(energy: Array) -> Array:
    """Shares of this energy. A window may stress some pulses, but the rest must be right too."""
    return _shares(np.maximum(_shares(energy), 0.5 / len(energy)))


def _shares(values: Array) -> Array:
    return values / max(values.sum(), 1e-300)


def density(cycles: Number, taps: int, budget: float) -> tuple[Array, Array]:
    """Kept pulses per cycle, and over how many of their spacings they crowd towards each end.

    Both laws were fitted to designs whose error at the band's edge is twice the budget.
    """
    cycles = np.maximum(cycles, 0.05)
    if taps != DENSE:
        spare = 2 * np.log(0.3 / budget) / (np.pi * taps)
        return np.full_like(cycles, 1 / max(1 - spare, 0.1)), np.full_like(cycles, 0.4 * taps)
    extra = np.maximum((20 * np.log10(0.5 / budget) + 13) / 42.9 * np.log(2.8 * cycles + 6), 2.5)
    ratio = np.minimum(1 + 0.3 * extra / cycles, 1.4)
    return ratio, (cycles + extra - 1.5) ** 2 / (ratio * cycles) - ratio * cycles


def kept_count(cycles: Number, taps: int, budget: float) -> Array:
    ratio, crowd = density(cycles, taps, budget)
    span = ratio * np.maximum(cycles, 0.05)
    return np.sqrt(span * (span + crowd)) + 1.5


def design(
    pulses: Pulses,
    arc: Array,
    power: Array,
    hulls: Hulls,
    taps: int,
    budget: float,
    extra: float,
    droop: float,
) -> Filter | None:
    """A filter that meets the budget, or None if that takes nearly every pulse.

    Args:
        pulses: in aperture order.
        arc: their positions along the aperture, from 0 to 1.
        power: their shares of the signal's energy.
        extra: the cycles that the track's sway and the beam's edges are expected to add.
        droop: of the beam's weight.
    """
    cycles, corners = _bandwidths(pulses, arc, hulls)
    probes = _probe_histories(pulses, hulls, cycles, corners, droop)
    return fit(arc, power, probes, float(cycles.max()) + extra, taps, budget)


def fit(
    arc: Array, power: Array, probes: Array, cycles: float, taps: int, budget: float
) -> Filter | None:
    """The same for any axis, whose `[samples, probes]` signals should have about these cycles."""
    if not (total := power @ (probes**2).sum(1)) > 0:
        return None
    assumed, least = max(cycles, 0.05), np.inf
    for attempt in range(12):
        kept = _choose_pulses(arc * assumed, *map(float, density(assumed, taps, budget)))
        if len(kept) > WORTHWHILE * len(arc):
            break
        width = min(len(kept), taps or MOST_DENSE)
        first, weights = _interpolation(arc * assumed, kept, width, budget)
        residual = _interpolate(probes[kept], first, weights) - probes
        error = float(np.sqrt(power @ (residual**2).sum(1) / total))
        if error <= budget:
            return Filter(kept, first, weights, error, float(np.sqrt(power @ (weights**2).sum(1))))
        if attempt >= 2 and error > 0.8 * least:
            break  # the track is rough, and more bandwidth will not help
        least = min(least, error)
        assumed += (0.4 + 0.015 * assumed) * np.log(2 * error / budget) * 1.3**attempt
    return None


def widest(pulses: Pulses, arc: Array, hulls: Hulls) -> float:
    """The cycles of the tile that has the most, on a smooth track."""
    return float(_bandwidths(pulses, arc, hulls)[0].max())


def _bandwidths(pulses: Pulses, arc: Array, hulls: Hulls) -> tuple[Array, Array]:
    """Each tile's cycles, and the signs of the edges that lead to its fastest corner."""
    marks = np.linspace(0, 1, int(np.clip(20_000 // len(hulls.item), 9, 65)))
    some = np.unique(np.searchsorted(arc, np.minimum(marks, arc[-1])))
    if len(some) < 2:
        return np.zeros(len(hulls.item)), np.ones(hulls.edges.shape[:2])
    few = pulses.select(some)
    rate, steps = few.top_rate[hulls.item, None], np.diff(arc[some])
    # Near the antenna, the tile's corners differ from what its centre's look would predict.
    places = hulls.center[:, None] + np.vstack([_CORNERS, [0, 0]]) @ hulls.edges[:, :2]
    ranges = few.ranges(places, hulls.item)
    flat = np.diff((ranges[:, :4] - ranges[:, 4:]) * rate) / steps
    relief = np.diff(hulls.edges[:, 2:] @ few.looks(hulls.center, hulls.item) * rate) / steps
    total = (np.abs(flat) + np.abs(relief).sum(1, keepdims=True)).reshape(len(flat), -1)
    tile, (corner, mark) = np.arange(len(flat)), np.divmod(total.argmax(1), len(steps))
    signs = np.where(relief[tile, :, mark] * flat[tile, corner, mark, None] < 0, -1.0, 1.0)
    return 2 * total.max(1), np.hstack([_CORNERS[corner], signs])


def _probe_histories(
    pulses: Pulses, hulls: Hulls, cycles: Array, corners: Array, droop: float
) -> Array:
    """`[pulses, 2 probes]`: the cosines and sines that the filter must interpolate.

    They come from the fastest tiles and from others. In each, one probe sits at the fastest corner
    and the highest frequency, one at any corner, and the rest anywhere in the tile and the band.
    A narrow tile has as large a share of them on its border as of its pixels.
    """
    rng = np.random.default_rng(0)
    # Each item of a batch has its own track, so each is probed.
    ranked = np.argsort(-cycles)
    worst = np.union1d(
        ranked[: _PROBE_TILES // 2], ranked[np.unique(hulls.item[ranked], return_index=True)[1]]
    )
    others = _PROBE_TILES // 2 if pulses.beam is None else 2 * _PROBE_TILES
    tiles = np.append(worst, rng.integers(len(cycles), size=others))
    item = hulls.item[tiles]
    places = rng.uniform(-1, 1, (len(tiles), _PROBES, hulls.edges.shape[1]))
    places[:, 0], places[:, 1] = corners[tiles], np.sign(places[:, 1])
    outer = (np.arange(_PROBES)[:, None] + 0.5) / _PROBES < hulls.outer
    places[..., :2] = np.where(outer, np.sign(places[..., :2]), places[..., :2])
    points = hulls.center[tiles, None] + places @ hulls.edges[tiles]
    ranges = pulses.ranges(points, item) - pulses.ranges(hulls.center[tiles], item)[:, None]

    samples = rng.uniform(-0.5, 0.5, (len(tiles), _PROBES, 1)) * pulses.count
    samples[:, 0] = np.sign(pulses.carrier * pulses.step)[item, :1] * (pulses.count // 2)
    frequencies = pulses.carrier[item, None] + samples * pulses.step[item, None]
    angles = 4 * np.pi / LIGHT_SPEED * frequencies * ranges
    waves = np.stack([np.cos(angles), np.sin(angles)])
    if pulses.beam is not None:
        waves *= beam.weight(pulses.off_beam(points, item), pulses.beam[item, 4:], droop)
    return np.ascontiguousarray(waves.reshape(-1, len(pulses)).T)


def _choose_pulses(position: Array, ratio: float, crowd: float) -> Array:
    """Evenly spread pulses that crowd towards both ends of every stretch between wide gaps."""
    x = position * ratio  # in spacings of the kept pulses
    starts = np.append(0, np.flatnonzero(np.diff(x) > 1.5) + 1)
    stops = np.append(starts[1:], len(x))
    stretch = np.arange(len(starts)).repeat(stops - starts)
    before, after = x - x[starts][stretch], x[stops - 1][stretch] - x
    warped = np.sqrt(before * (before + crowd)) - np.sqrt(after * (after + crowd))

    # Each stretch gets a whole number of spacings, so that both of its ends are kept.
    spans = warped[stops - 1]
    spacings = np.ceil(spans)
    marks = (warped / np.maximum(spans, 1e-300)[stretch] + 1) / 2 * spacings[stretch]
    marks += (np.cumsum(spacings + 1) - spacings - 1)[stretch]
    wanted = np.arange(np.rint(marks[-1]) + 1)
    return np.unique(np.rint(np.interp(wanted, marks, np.arange(len(x))))).astype(np.int64)


def _interpolation(position: Array, kept: Array, taps: int, budget: float) -> tuple[Array, Array]:
    """The least-squares weights for a flat spectrum of unit width, from the nearest kept pulses."""
    nodes = position[kept]
    first = np.clip(np.searchsorted(nodes, position) - taps // 2, 0, len(nodes) - taps)
    runs, windows = _runs(first), np.lib.stride_tricks.sliding_window_view(nodes, taps)
    ridge = max((budget / 10) ** 2, 1e-14) * np.eye(taps)
    grams, start = np.sinc(windows[:, :, None] - windows[:, None]) + ridge, first[runs[:, 0]]
    targets = np.sinc(windows[start, :, None] - position[runs][:, None])
    weights = np.empty((len(first), taps))
    weights[runs] = np.linalg.solve(grams[start], targets).swapaxes(1, 2)
    return first, weights


def _interpolate(values: Array, first: Array, weights: Array) -> Array:
    runs, result = _runs(first), np.empty((len(first), values.shape[1]))
    result[runs] = weights[runs] @ values[first[runs[:, :1]] + np.arange(weights.shape[1])]
    return result


def _runs(first: Array) -> Array:
    """The pulses in rows that share their kept ones. A short row repeats its last pulse."""
    starts = np.searchsorted(first, first)
    length = -(-len(first) // (first[-1] + 1))
    leaders = np.flatnonzero((np.arange(len(first)) - starts) % length == 0)
    return np.minimum(
        leaders[:, None] + np.arange(length), np.append(leaders[1:], len(first))[:, None] - 1
    )
