"""The linear FM pulse."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from torchsar.raw.arguments import check_sample_rate, number
from torchsar.signals import turn


@dataclass(frozen=True)
class Chirp:
    """`exp(j pi rate (t - duration / 2)^2)` from `t = 0` until `duration`, on a carrier.

    Args:
        center_frequency: the carrier, in hertz, which the sweep passes halfway through.
        rate: in hertz a second. It is negative for a falling sweep.
        duration: in seconds.
    """

    center_frequency: float
    rate: float
    duration: float

    def __post_init__(self) -> None:
        for name in ("center_frequency", "rate", "duration"):
            value = number(getattr(self, name), name, signed=name == "rate")
            object.__setattr__(self, name, value)
        if self.bandwidth >= 2 * self.center_frequency:
            raise ValueError(
                f"a sweep of {self.bandwidth:.4g} Hz about {self.center_frequency:.4g} Hz passes "
                "zero: give center_frequency in Hz, rate in Hz a second and duration in seconds"
            )

    @property
    def bandwidth(self) -> float:
        return abs(self.rate) * self.duration

    def lasts(self, times: Tensor) -> Tensor:
        """Whether the pulse is on, that many seconds after it began."""
        early = 1e-9 * self.duration  # so that rounding cannot move a sample across an edge
        return (times >= -early) & (times < self.duration - early)

    def turns(self, times: Tensor) -> Tensor:
        """The sweep's phase at baseband, in cycles."""
        return self.rate / 2 * (times - self.duration / 2) ** 2

    def replica(self, sample_rate: float) -> Tensor:
        """The pulse at baseband, in complex128."""
        sample_rate = number(sample_rate, "sample_rate")
        check_sample_rate(sample_rate, self.bandwidth)
        count = math.ceil(self.duration * sample_rate * (1 - 1e-9))
        return phasor(self.turns(torch.arange(count, dtype=torch.float64) / sample_rate))


def phasor(turns: Tensor) -> Tensor:
    """`exp(2j pi turns)`."""
    return turn(math.tau * turns)
