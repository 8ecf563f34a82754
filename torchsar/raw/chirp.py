"""The linear FM pulse, and the checks that every kind of raw echo shares."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from torchsar import checks
from torchsar.checks import Values
from torchsar.geometry import LIGHT_SPEED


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
    angle = 2 * math.pi * turns
    return torch.complex(angle.cos(), angle.sin())


def number(value: Any, name: str, *, signed: bool = False, zero: bool = False) -> float:
    """A finite constant, which must be positive unless it may be `signed` or `zero`."""
    if getattr(value, "ndim", None) == 0 and not getattr(value, "requires_grad", False):
        value = value.item()
    if not isinstance(value, Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be one constant real number, not {value!r}")
    if not math.isfinite(value) or (value < 0 and not signed) or (value == 0 and not zero):
        sign = [[" and positive", " and not negative"], [" and not zero", ""]][signed][zero]
        raise ValueError(f"{name} must be finite{sign}, not {value}")
    return float(value)


def check_sample_rate(sample_rate: float, bandwidth: float) -> None:
    if sample_rate < bandwidth * (1 - 1e-9):
        raise ValueError(
            f"a sample rate of {sample_rate / 1e6:.6g} MHz is below the pulse's bandwidth of "
            f"{bandwidth / 1e6:.6g} MHz, so the echoes are aliased and cannot be compressed. "
            "Check that both are in Hz. Echoes that were mixed with the sweep are dechirped data"
        )


def track_of(positions: Values, echoes: Tensor, name: str) -> Tensor:
    """The positions, once they are known to suit the echoes."""
    checks.ends_with(echoes, name, "pulses", "samples")
    track = checks.ends_with(
        checks.real(positions, "positions", keep=False), "positions", echoes.shape[-2], 3
    )
    checks.broadcast(**{name: echoes.shape[:-2], "positions": track.shape[:-2]})
    return track


def range_per_pulse(value: Values, name: str, track: Tensor, frequency: float) -> Tensor:
    """A range for each pulse, as `[..., pulses]` on the track's device."""
    ranges, pulses = checks.real(value, name, track.device), track.shape[-2]
    if ranges.ndim and ranges.shape[-1] not in (1, pulses):
        raise ValueError(
            f"{name} must be a number or broadcast to [..., {pulses}], a value per pulse, "
            f"but has shape {list(ranges.shape)}"
        )
    checks.broadcast(**{"positions": track.shape[:-2], name: ranges.shape[:-1]})
    checks.warn_if_coarse(value, name, LIGHT_SPEED / frequency)
    return ranges.expand(*ranges.shape[:-1], pulses)
