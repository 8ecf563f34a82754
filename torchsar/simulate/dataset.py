"""An endless supply of training chips."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Generator, Tensor
from torch.utils.data import Dataset

from torchsar import checks
from torchsar.geometry import LIGHT_SPEED, Geometry
from torchsar.grid import Grid
from torchsar.nn import ExactBackprojection
from torchsar.simulate import echoes, faults, tracks

_CARRIER = 9.6e9
_OVERSAMPLING = 1.5  # pixels per resolution cell, so the chip fits unaliased at any heading
_FIELDS, _POINTS = 12, 6


class Chip(NamedTuple):
    samples: Tensor  # the degraded phase history
    degraded: Tensor  # its image
    clean: Tensor  # the image of the same scene with no faults


class ChipDataset(Dataset[Any]):
    """Speckled fields with bright points, each seen at X band from a track of its own.

    Item `i` is a `Chip`, and depends on `seed` and `i` alone, whichever worker makes it. Images
    have a mean power of about one, and `former(chip.samples, geometry)` is `chip.degraded`.

    Args:
        length: the number of items.
        size: of the image and of the phase history, on each side.
        spacing: of the pixels, in metres. The resolution is 1.5 times that.
        snr_db: of the thermal noise, per sample.
        phase_rms: of a smooth phase error per pulse, in radians.
        position_rms: of a smooth error in the known track, in metres.
        dropped: the fraction of pulses that are zeroed.
        with_geometry: yield `(chip, geometry)`, for a model that forms images itself.
    """

    def __init__(
        self,
        length: int,
        size: int = 128,
        *,
        spacing: float = 0.2,
        snr_db: float = 10.0,
        phase_rms: float = 1.0,
        position_rms: float = 0.0,
        dropped: float = 0.0,
        seed: int = 0,
        with_geometry: bool = False,
    ) -> None:
        self.length, self.size = checks.count(length, "length"), checks.count(size, "size")
        self.spacing, self.seed, self.with_geometry = spacing, seed, with_geometry
        self.snr_db, self.phase_rms, self.position_rms = snr_db, phase_rms, position_rms
        self.dropped = dropped
        self.former = ExactBackprojection(
            Grid((size, size), spacing), tolerance=1e-3, window="taylor"
        )
        self._projector = ExactBackprojection(self.former.grid, tolerance=1e-3)

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> Any:
        if not -self.length <= index < self.length:
            raise IndexError(f"index {index} is out of range for {self.length} chips")
        generator = self._generator(index % self.length)
        chip, geometry = self._make((), generator)
        return (chip, geometry) if self.with_geometry else chip

    def sample(self, count: int, generator: Generator | None = None) -> tuple[Chip, Geometry]:
        """A batch of fresh chips with their geometry, made at once on the generator's device."""
        return self._make((checks.count(count, "count"),), generator)

    def _generator(self, index: int) -> Generator:
        state = np.random.SeedSequence([self.seed % 2**64, int(index)]).generate_state(1, np.uint64)
        return Generator().manual_seed(int(state[0]))

    def _make(self, batch: tuple[int, ...], generator: Generator | None) -> tuple[Chip, Geometry]:
        geometry = self._geometry(batch, generator)
        scene = echoes.speckle(self._reflectivity(batch, generator), generator=generator)
        # The Taylor window has a mean power of 0.45 in each direction.
        scene = scene / (0.45 * _OVERSAMPLING * self.size**2)
        samples = ideal = self._projector.project(scene, geometry)
        if self.position_rms:
            true, _ = faults.add_position_errors(geometry, self.position_rms, generator=generator)
            samples = self._projector.project(scene, true)
        samples, _ = faults.add_phase_errors(samples, self.phase_rms, generator=generator)
        samples, _ = faults.add_noise(samples, self.snr_db, generator=generator)
        samples, _ = faults.drop_pulses(samples, self.dropped, generator=generator)
        degraded, clean = self.former(torch.stack([samples, ideal]), geometry)
        return Chip(samples, degraded.clone(), clean.clone()), geometry

    def _geometry(self, batch: tuple[int, ...], generator: Generator | None) -> Geometry:
        u = _uniform((3, *batch), generator).double()
        distance, elevation = 8e3 + 6e3 * u[0], math.radians(25) + math.radians(25) * u[1]
        resolution = _OVERSAMPLING * abs(self.spacing)
        band = (LIGHT_SPEED / (2 * resolution * elevation.cos()))[..., None]
        track = tracks.straight_track(
            self.size,
            distance * LIGHT_SPEED / (2 * _CARRIER * resolution),
            ground_range=distance * elevation.cos(),
            altitude=distance * elevation.sin(),
            heading=2 * math.pi * u[2],
        )
        track = tracks.sway(track, 0.1, cycles=2, generator=generator)
        return Geometry(track, _CARRIER - band / 2, band / self.size, self.size)

    def _reflectivity(self, batch: tuple[int, ...], generator: Generator | None) -> Tensor:
        """Fields that span 20 dB, each round a random seed, and points 25 to 30 dB above them."""
        seeds = _uniform((*batch, _FIELDS, 3), generator)
        axis = torch.linspace(0, 1, self.size, device=seeds.device)
        rows, columns = ((axis - seeds[..., k, None]).square() for k in range(2))
        nearest = (rows[..., None] + columns[..., None, :]).min(-3).indices.flatten(-2)
        power = 10 ** (2 * seeds[..., 2].gather(-1, nearest))
        power = power / power.mean(-1, keepdim=True)
        where, strength = _uniform((2, *batch, _POINTS), generator)
        pixels = (where * self.size**2).long().clamp(max=self.size**2 - 1)
        power = power.scatter(-1, pixels, 10 ** (2.5 + strength / 2))
        return (power / power.mean(-1, keepdim=True)).unflatten(-1, (self.size, self.size))


def _uniform(shape: Sequence[int], generator: Generator | None) -> Tensor:
    return torch.rand(shape, generator=generator, device=generator.device if generator else None)
