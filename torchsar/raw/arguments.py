"""The checks that every kind of raw echo shares."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

from torch import Tensor

from torchsar import checks
from torchsar.checks import Values
from torchsar.geometry import LIGHT_SPEED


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
