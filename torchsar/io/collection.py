"""What a reader of phase history returns."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from torchsar import aperture, checks
from torchsar.checks import Values
from torchsar.geometry import Geometry
from torchsar.grid import Grid
from torchsar.io.acquisition import Acquisition, Labels, infer_mode
from torchsar.io.frame import Frame
from torchsar.io.gate import Gate
from torchsar.io.looks import pulses_of, unit
from torchsar.scene import Array, Pulses
from torchsar.windows import Window, WindowSpec

_SPACE = 100e3  # metres of altitude
_ORBITAL_SPEED, _AIRCRAFT_SPEED = 7600.0, 100.0


@dataclass(frozen=True, eq=False, repr=False)
class Collection:
    """A phase history in a local frame, ready for any former. Indexing it selects pulses."""

    samples: Tensor  # [pulses, frequencies]
    geometry: Geometry
    acquisition: Acquisition | None = None
    ungated: Geometry | None = None  # as collected, if a gate has since widened the band
    served: Grid | None = None  # the pixels whose ranges that gate kept

    @property
    def frame(self) -> Frame | None:
        """The tie to WGS 84, if the collection has one."""
        return None if self.acquisition is None else self.acquisition.frame

    @property
    def times(self) -> Array | None:
        return None if self.acquisition is None else self.acquisition.times

    def __len__(self) -> int:
        return self.geometry.num_pulses

    def __getitem__(self, pulses: slice | Values) -> Collection:
        kept = self.geometry._indices(pulses)
        return Collection(
            self.samples[kept],
            self.geometry.select(kept),
            self.acquisition and self.acquisition.select(kept.numpy()),
            self.ungated and self.ungated.select(kept),
            self.served,
        )

    def subband(self, low: float, high: float) -> Collection:
        """The columns that lie between two frequencies, in Hz."""
        columns, geometry = _narrowed(self.geometry, low, high)
        ungated = self.ungated and _narrowed(self.ungated, low, high)[1]
        return replace(self, samples=self.samples[:, columns], geometry=geometry, ungated=ungated)

    def narrowed(self, share: float) -> Collection:
        """The collection under this share of its beam's width."""

        def narrow(geometry: Geometry) -> Geometry:
            if (table := geometry.beam_table) is None:
                return geometry
            return geometry._replace(beam_table=torch.cat([table[:4] / share, table[4:]]))

        return replace(
            self, geometry=narrow(self.geometry), ungated=self.ungated and narrow(self.ungated)
        )

    def windowed(self, window: WindowSpec) -> tuple[Tensor, WindowSpec]:
        """The samples and the `window` argument with which a former applies this window.

        After a gate these span the collected band, where the name alone would span its guards too.
        """
        if self.ungated is None or window is None:
            return self.samples, window
        before, after = pulses_of(self.ungated), pulses_of(self.geometry)
        (shape := Window.parse(window)).check(len(before), before.count)
        weights = shape.weights(before)
        shift = np.median((after.carrier - before.carrier) / before.step) + before.count // 2
        columns = (np.arange(after.count) - after.count // 2) * np.median(after.step / before.step)
        across = np.interp(columns + shift, np.arange(before.count), weights.frequencies)
        if weights.pulses is not None:
            return self.samples, (weights.pulses[0], across)
        # Only a name tapers a moving beam, so the samples make up the difference.
        ratio = torch.from_numpy(across / shape.weights(after).frequencies)
        return self.samples * ratio.to(self.samples.real), window

    def steadied(self, grid: Grid, tolerance: float = 1e-4) -> Collection:
        """The collection, gated onto one frequency axis if jitter would stop it factorizing."""
        samples = self.samples
        checks.signal(samples, "samples")
        plain = samples.is_cpu and samples.dtype == torch.complex64 and not samples.requires_grad
        single = samples.shape == (len(self), self.geometry.num_frequencies)
        if self.ungated is not None or not (plain and single):
            return self
        if (gate := Gate.design(self.geometry, grid, tolerance)) is None or gate.slope is None:
            return self
        gated = samples.new_empty(len(self), gate.geometry.num_frequencies)
        for start in range(0, len(self), gate.run):
            block = samples[part := slice(start, start + gate.run)].resolve_conj().contiguous()
            gated[part] = gate.apply(block, part, np.ones(len(block)), np.zeros(len(block)))
        return Collection(gated, gate.geometry, self.acquisition, self.geometry, grid)

    def located(
        self,
        latitude: float,
        longitude: float,
        height: float = 0.0,
        *,
        times: Values | None = None,
        labels: Labels | None = None,
    ) -> Collection:
        """This collection with its origin on the Earth, x east and y north, as the writers need.

        Args:
            times: `[pulses]` seconds. By default the platform flies at 100 m/s, or 7.6 km/s from
                100 km up.
        """
        pulses = pulses_of(self.geometry)
        if times is None:
            ends = pulses.antennas[0]
            speed = _ORBITAL_SPEED if ends[..., 2].max() > _SPACE else _AIRCRAFT_SPEED
            times = 1 + aperture.arc_length(ends).max(0) / speed
        seconds = checks.real(times, "times").numpy(force=True)
        if seconds.shape != (len(self),):
            raise ValueError(f"times must have shape [{len(self)}], not {list(seconds.shape)}")
        frame, points = Frame.at(latitude, longitude, height), _beam_middles(pulses)
        mode = infer_mode(points, "STRIPMAP")
        path = None if self.acquisition is None else self.acquisition.path  # never overwritten
        acquisition = Acquisition(frame, seconds, points, labels or Labels(), mode, path=path)
        return replace(self, acquisition=acquisition)

    def __repr__(self) -> str:
        lines = [f"Collection({self.geometry}, {self.samples.dtype})"]
        if self.acquisition is not None:
            lines += self.acquisition.describe(self.geometry)
        if self.ungated is not None:
            lines.append(f"gated from {self.ungated.num_frequencies} frequencies")
        return "\n  ".join(lines)


def _beam_middles(pulses: Pulses) -> Array:
    """`[pulses, 3]`: where the beam crosses the level line through the origin, along the track."""
    points = np.zeros((len(pulses), 3))
    if pulses.beam is None:
        return points
    table, along = pulses.beam[0].T, unit(pulses.beam[0, :3].mean(1) * (1, 1, 0))
    for _ in range(8):  # Newton's method, on the offset from the beam's middle
        sights = points - pulses.antennas[0, 0]
        ranges = np.linalg.norm(sights, axis=-1)
        ahead = (table[:, :3] * sights).sum(-1) / ranges
        slope = (table[:, :3] @ along - ahead * (sights @ along) / ranges) / ranges
        slope[np.abs(slope) < 1e-12] = np.inf  # a track that turns may look along the line
        points -= ((ahead - table[:, 3]) / slope)[:, None] * along
    return points


def _narrowed(geometry: Geometry, low: float, high: float) -> tuple[slice, Geometry]:
    start, step = geometry.start_frequency, geometry.frequency_step
    ends = sorted((edge - start.median().item()) / step.median().item() for edge in (low, high))
    count = geometry.num_frequencies
    first, stop = math.ceil(max(ends[0], 0)), math.floor(min(ends[1], count - 1)) + 1
    if not (low < high and first < stop):
        raise ValueError(f"no sample of {geometry} lies between {low:.6g} and {high:.6g} Hz")
    narrow = geometry._replace(start_frequency=start + first * step, num_frequencies=stop - first)
    return slice(first, stop), narrow
