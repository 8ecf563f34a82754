"""The model that the Fourier-domain formers share: one antenna, one band, and even steps."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from torchsar import checks
from torchsar.geometry import LIGHT_SPEED, Geometry
from torchsar.motion import bulk_motion_compensation

_CURE = "Use FactorizedBackprojection or ExactBackprojection, which take any geometry"
_MOST_PHASE = math.pi / 4  # two-way, of the antenna's distance from the line


@dataclass(frozen=True)
class Line:
    """The straight track nearest to a geometry, and its band. Tensors are float64, on the host."""

    start: Tensor  # [3], of pulse 0
    direction: Tensor  # [3]
    spacing: float
    departure: Tensor  # [pulses, 3], of the antenna from the line
    reference_range: Tensor  # [pulses]
    wavenumbers: Tensor  # [frequencies], 4 pi f / c, rising
    wavenumber_step: float
    falling: bool  # whether the samples hold the band in the opposite order

    @classmethod
    def fit(cls, geometry: Geometry) -> Line:
        checks.instance(geometry, "geometry", Geometry)
        geometry = geometry.detach().to("cpu")
        track, receiver = geometry.positions, geometry.receiver_positions
        if geometry.batch_shape:
            raise ValueError(f"geometry is a batch, but only the samples may be one. {_CURE}")
        if receiver is not None and not torch.equal(receiver, track):
            raise ValueError(f"geometry is bistatic, but the model has one antenna. {_CURE}")
        if min(geometry.num_pulses, geometry.num_frequencies) < 2:
            raise ValueError(f"a strip needs at least 2 pulses and 2 frequencies, not {geometry}")
        start, step = geometry.start_frequency.flatten(), geometry.frequency_step.flatten()
        if (start != start[0]).any() or (step != step[0]).any():
            raise ValueError(f"the frequencies change from pulse to pulse. {_CURE}")
        scale = 4 * math.pi / LIGHT_SPEED
        band = scale * (start[0] + step[0] * torch.arange(geometry.num_frequencies, device="cpu"))
        if band.min() <= 0:
            raise ValueError("the frequencies must be positive: give them with their carrier")

        index = torch.arange(len(track)).to(track) - (len(track) - 1) / 2
        middle = track.mean(0)
        stride = index @ (track - middle) / (index @ index)
        spacing = stride.norm().item()
        if spacing * band.max() < 1e-6:
            raise ValueError(f"the antenna does not move along a line. {_CURE}")
        return cls(
            start=middle + index[0] * stride,
            direction=stride / spacing,
            spacing=spacing,
            departure=track - middle - index[:, None] * stride,
            reference_range=geometry.reference_range,
            wavenumbers=band.sort().values,
            wavenumber_step=scale * step[0].abs().item(),
            falling=bool(step[0] < 0),
        )

    @property
    def num_pulses(self) -> int:
        return len(self.departure)

    @property
    def center_wavenumber(self) -> float:
        return self.wavenumbers[len(self.wavenumbers) // 2].item()

    @property
    def wavelength(self) -> float:
        return 4 * math.pi / self.center_wavenumber

    def rising(self, samples: Tensor) -> Tensor:
        """The samples in the order of `wavenumbers`, or back again."""
        return samples.flip(-1) if self.falling else samples

    def realign(self, samples: Tensor, shift: Tensor) -> Tensor:
        """Rising samples, with each pulse's reference range moved by `shift`."""
        if shift.abs().max() * self.center_wavenumber < 1e-6:
            return samples
        hertz = LIGHT_SPEED / (4 * math.pi)
        return bulk_motion_compensation(
            samples,
            shift,
            center_frequency=self.center_wavenumber * hertz,
            frequency_step=self.wavenumber_step * hertz,
        )

    def swing(self, points: Tensor, height: float) -> Tensor:
        """`[..., 3]` points turned about the line to that z, each staying on its own side."""
        side = torch.linalg.cross(self.direction.new_tensor([0, 0, 1]), self.direction)
        level = side.norm()
        if level < 1e-6:
            raise ValueError("the track is vertical, so turning about it changes no height")
        side, up = side / level, torch.linalg.cross(self.direction, side / level)
        feet = self.start + ((points - self.start) @ self.direction)[..., None] * self.direction
        radius, rise = (points - feet).norm(dim=-1), (height - feet[..., 2]) / level
        if (radius < rise.abs()).any():
            raise ValueError(
                f"the nearest pixels do not reach z = {height:g}, which is up to "
                f"{rise.abs().max():.6g} m from the track: give a swath that starts further out"
            )
        out = (radius**2 - rise**2).sqrt().copysign((points - feet) @ side)
        return feet + rise[..., None] * up + out[..., None] * side

    def require_straight(self, widest: float) -> None:
        """Refuse a track that would defocus scatterers up to `widest` radians from broadside."""
        along = self.departure @ self.direction
        across = (self.departure - along[:, None] * self.direction).norm(dim=-1)
        error = across + along.abs() * math.sin(widest)
        limit = _MOST_PHASE / self.wavenumbers[-1].item()
        if error.max() > limit:
            raise ValueError(
                f"the track departs from a straight, evenly sampled line by up to "
                f"{across.max():.3g} m across it and {along.abs().max():.3g} m along it, worst at "
                f"pulse {int(error.argmax())}. A range error above {limit:.3g} m, a sixteenth of a "
                f"wavelength, would defocus the image. {_CURE}"
            )
