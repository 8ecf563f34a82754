"""Shares a tolerance out among the stages. Their errors are independent, so they add in power."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import torch

from torchsar.scene import Pixels, Pulses

_RESERVE = 10 ** (-2 / 20)
_ROUNDING = {torch.complex64: 1.2e-6, torch.complex128: 1e-11}  # of transforms and long sums
LEAST_TOLERANCE = 1e-10


@dataclass(frozen=True)
class Budget:
    total: float  # for the stages' approximations
    floor: float  # what rounding takes
    per_level: float  # what it takes more in each level

    @classmethod
    def of(cls, tolerance: float, dtype: torch.dtype, pulses: Pulses, pixels: Pixels) -> Budget:
        corners = pixels.points(*pixels.landmarks(2))
        far = max(np.abs(part).max() for part in (pulses.antennas, corners, pulses.reference))
        phase = 2 * np.pi * float(pulses.top_rate.max() * far) * 2.0**-53
        floor = math.hypot(_ROUNDING[dtype], 1.5 * phase)
        least = 1.15 * floor / _RESERVE
        if not tolerance >= least:
            cure = f"float64 cannot place a point {far:.3g} m away more finely at this wavelength"
            if dtype == torch.complex64 and _ROUNDING[dtype] > 1.5 * phase:
                cure = "complex128 samples go further"
            raise ValueError(
                f"tolerance {tolerance:.3g} is out of reach in {dtype}: loosen it to "
                f"{least * 1.05:.2g} or more ({cure})"
            )
        return cls(math.sqrt((_RESERVE * tolerance) ** 2 - floor**2), floor, floor / 2)

    @property
    def phase(self) -> float:
        """For the last stage's range arithmetic, whose quick methods need about 6e-5."""
        return min(0.7 * self.total, max(0.3 * self.total, 6e-5), 2e-3)

    def level(self, levels: int, spent: float = 0.0) -> float:
        """An equal share, among `levels` still to come, of what the levels have not spent."""
        power = 0.62 * (self.total**2 - self.phase**2) - spent**2
        return math.sqrt(max(power / levels - self.per_level**2, 0))

    def read(self, spent: float) -> float:
        """For the interpolator: all that is left."""
        return math.sqrt(max(self.total**2 - self.phase**2 - spent**2, 0))

    def polar(self, spent: float) -> tuple[float, float]:
        """In place of `phase` and `read`: for polar format's model, and for each of the four times
        that it interpolates."""
        left = math.sqrt(max(self.total**2 - spent**2, 0))
        return 0.8 * left, 0.3 * left
