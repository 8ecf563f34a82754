"""The gate that readers apply to each block of pulses: it keeps only the ranges of one grid.

It is the planner's gate with one child. Where the pulses' frequencies jitter, it also reads every
pulse's strip on one frequency axis, without which no former could factorize them.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from torchsar import backends
from torchsar.geometry import LIGHT_SPEED, Geometry
from torchsar.grid import Grid
from torchsar.io import looks
from torchsar.plan import gating
from torchsar.plan.tiles import Hulls
from torchsar.scene import Array, Pixels, Pulses

_SHARE = 0.1  # of the tolerance, which a former's reserve has room for
_MARGIN = 12  # range cells beyond the grid, which a window's response reaches into
_WORTHWHILE = 0.8  # of a pulse's samples: the most that a gate keeps, unless it must resample
# A block should stay in cache, but have pulses enough to repay the planning of a long FFT. Past
# 32 MB, every temporary would be fresh pages.
_BLOCK_BYTES, _FFT_PULSES, _MOST_BYTES = 1 << 22, 16, 24 << 20
_SMOOTH_DEGREE = 5
_LARGEST_HOP = 0.125  # of the band. Carriers further apart are no jitter, and keep their own axes.
_LARGEST_STRETCH = 4.0  # radians. Beyond it the series for unequal steps loses float32's digits.


@dataclass(frozen=True)
class Gate:
    """Turns `[pulses, count]` spectra into the shorter ones that `geometry` describes."""

    geometry: Geometry
    strips: gating.Strips
    slope: Array | None = None  # [pulses]: turns per range bin, which move a carrier to the axis's
    stretch: Array | None = None  # [pulses]: the axis's step over the pulse's own, less one
    terms: int = 0  # of the series in `stretch`

    @classmethod
    def design(cls, geometry: Geometry, grid: Grid, tolerance: float) -> Gate | None:
        """The gate for a grid, or None where one would gain nothing."""
        pulses, budget = looks.pulses_of(geometry), _SHARE * tolerance
        (hulls, cells), root = _hull(looks.pixels_of(geometry, grid), pulses), np.zeros(1, int)
        if cells > 2 * pulses.count:
            return None  # the grid is full of aliases
        strips = gating.design(pulses, hulls, root, budget, None)
        carrier, step = np.median(pulses.carrier), np.median(pulses.step)
        stretch = step / pulses.step[0] - 1
        room = math.ceil(np.abs(pulses.carrier - carrier).max() / abs(step) + 1)
        angle = np.pi / 2 * np.abs(stretch).max() * strips.children.count
        can_resample = room <= _LARGEST_HOP * pulses.count and angle < _LARGEST_STRETCH
        if not (can_resample and _jitter(pulses, strips) > budget):
            if strips.children.count > _WORTHWHILE * pulses.count:
                return None
            return cls(_geometry(geometry, strips.children), strips)

        strips = gating.design(
            replace(pulses, count=pulses.count + 2 * room), hulls, root, budget, None
        )
        count = strips.children.count
        axis = replace(strips.children, carrier=carrier, step=step * strips.length / count)
        slope = (pulses.carrier[0] - carrier) / (strips.length * pulses.step[0])
        terms = next(n for n in range(40) if angle ** (n + 1) / math.factorial(n + 1) < budget)
        return cls(_geometry(geometry, axis), strips, slope, stretch, terms)

    @property
    def run(self) -> int:
        """How many pulses to apply it to at a time."""
        each = 8 * self.strips.length
        return max(_BLOCK_BYTES // each, min(_FFT_PULSES, _MOST_BYTES // each), 1)

    def apply(self, spectra: Tensor, pulses: slice, gain: Array, turns: Array) -> Tensor:
        """Gate a block of pulses, and multiply each by `gain exp(j 2 pi turns)` on the way."""
        backend, strips = backends.choose("auto", spectra.device), self.strips
        if self.stretch is not None:
            gain = gain * (1 + self.stretch[pulses])
        padded = spectra.new_empty(1, 1, len(spectra), strips.length)
        weights = torch.ones(spectra.shape[1], dtype=torch.float32, device="cpu")
        backend.pad(spectra[None, None], padded, _table(gain[None], np.float64), weights, False)
        profiles = torch.fft.ifft(padded, norm="forward")
        cut = spectra.new_empty(1, 1, len(spectra), len(strips.taper))
        backend.cut(
            profiles,
            cut,
            _table([0], np.int64),
            _table(strips.center[:, pulses], np.int64),
            _table(strips.phase[:, pulses] + turns, np.float64),
            _table(strips.taper, np.float32),
            False,
        )
        if self.slope is None or self.stretch is None:
            return torch.fft.fft(cut[0, 0])
        return _resampled(backend, cut[0, 0], self.slope[pulses], self.stretch[pulses], self.terms)


def _resampled(
    backend: backends.Backend, strips: Tensor, slope: Array, stretch: Array, terms: int
) -> Tensor:
    """The spectra of strips, read at shifted and slightly stretched frequencies.

    The shift is a ramp along range. The stretch adds the phase `-2 pi stretch k m / count` to bin
    `m` of frequency `k`, which is small, so each term of its series is one more FFT.
    """
    count = strips.shape[1]
    half = count // 2
    # In FFT order a strip is two ramps, one from bin 0 and one from bin -half.
    phase = slope[:, None] * (half // 2 - np.array([0, half]))
    term = torch.empty_like(strips)
    ramp = _table(phase.ravel(), np.float64), _table(slope.repeat(2), np.float64)
    backend.rotate(strips.view(-1, half), term.view(-1, half), *ramp)

    frequency = _table(np.arange(-half, half) / half, np.float32)
    rate = _table(-0.5j * np.pi * count * stretch[:, None], np.complex64) * frequency.roll(half)
    spectra = torch.fft.fft(term)
    for n in range(1, terms + 1):
        spectra.addcmul_(torch.fft.fft(term.mul_(rate)), frequency**n / math.factorial(n))
    return spectra


def _hull(pixels: Pixels, pulses: Pulses) -> tuple[Hulls, float]:
    """A box about the pixels, with a margin in range, and its depth in range cells."""
    center, edges = looks.box(pixels)
    cell = LIGHT_SPEED / (2 * pulses.count * np.abs(pulses.step).max())
    sights = looks.directions(pulses, center)
    edges = np.vstack([edges, _MARGIN * cell * sights[len(pulses) // 2]])
    hulls = Hulls(np.zeros(1, int), center[None], edges[None], outer=np.zeros(2))
    return hulls, 2 * np.abs(sights @ edges.T).sum(1).max() / cell


def _jitter(pulses: Pulses, strips: gating.Strips) -> float:
    """The radians, at the strip's ends, by which the frequencies stray from a smooth drift."""
    if len(pulses) <= 2 * _SMOOTH_DEGREE:
        return 0.0
    antenna = pulses.antennas[0, np.ptp(pulses.antennas[0], axis=1).max(-1).argmax()]
    along = (antenna - antenna.mean(0)) @ (antenna[-1] - antenna[0])
    basis = np.polynomial.legendre.legvander(along / (np.abs(along).max() or 1), _SMOOTH_DEGREE)
    band = np.stack([pulses.carrier[0], pulses.count / 2 * pulses.step[0]], -1)
    band -= band[0]
    stray = np.abs(band - basis @ np.linalg.lstsq(basis, band)[0]).sum(-1).max()
    return np.pi * stray / np.abs(strips.children.step).min()


def _geometry(geometry: Geometry, gated: Pulses) -> Geometry:
    return geometry._replace(
        start_frequency=torch.tensor(np.squeeze(gated.carrier - gated.count // 2 * gated.step)),
        frequency_step=torch.tensor(np.squeeze(gated.step)),
        num_frequencies=gated.count,
        reference_range=torch.tensor(gated.reference[0]),
    )


def _table(values: Array | list[int], dtype: type) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(values, dtype))
