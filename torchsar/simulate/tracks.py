"""Antenna tracks about a scene at the origin, as `[..., pulses, 3]` float64 positions.

With a heading of zero the platform flies along x and looks along y, and z is up. A heading turns
all of that anticlockwise about z. Lengths are metres and angles radians; any may be a batch.
"""

from __future__ import annotations

import math

import torch
from torch import Generator, Tensor

from torchsar import checks
from torchsar.checks import Values
from torchsar.simulate.faults import smooth_noise

EARTH_RADIUS = 6_371e3


def straight_track(
    pulses: int,
    length: Values,
    *,
    ground_range: Values = 8e3,
    altitude: Values = 5e3,
    squint: Values = 0.0,
    heading: Values = 0.0,
) -> Tensor:
    """Level flight that passes `ground_range` from the scene. A positive squint looks ahead."""
    along, (span, side, height, ahead, turn) = _parameters(
        pulses,
        length=length,
        ground_range=ground_range,
        altitude=altitude,
        squint=squint,
        heading=heading,
    )
    if (values := checks.readable(ahead)) is not None and (values.abs() >= math.pi / 2).any():
        raise ValueError(f"squint must be in radians, within pi / 2, not {squint!r}")
    return _turned(along * span - side * ahead.tan(), -side, height, turn)


def circular_track(
    pulses: int,
    angle: Values = 2 * math.pi,
    *,
    ground_range: Values = 7e3,
    altitude: Values = 7e3,
    heading: Values = 0.0,
) -> Tensor:
    """An arc of `angle` round the scene. `heading` is that at the arc's middle."""
    along, (arc, radius, height, turn) = _parameters(
        pulses, angle=angle, ground_range=ground_range, altitude=altitude, heading=heading
    )
    return _turned(radius * (along * arc).sin(), -radius * (along * arc).cos(), height, turn)


def orbital_track(
    pulses: int,
    length: Values,
    *,
    ground_range: Values = 450e3,
    altitude: Values = 570e3,
    heading: Values = 0.0,
) -> Tensor:
    """A stretch of a circular orbit over a still, spherical Earth, seen broadside."""
    along, (span, side, height, turn) = _parameters(
        pulses, length=length, ground_range=ground_range, altitude=altitude, heading=heading
    )
    radius, tilt = EARTH_RADIUS + height, side / EARTH_RADIUS
    x, rest = radius * (along * span / radius).sin(), radius * (along * span / radius).cos()
    return _turned(x, -rest * tilt.sin(), rest * tilt.cos() - EARTH_RADIUS, turn)


def sway(
    track: Values, rms: Values, *, cycles: float = 4.0, generator: Generator | None = None
) -> Tensor:
    """The track, wandering by `rms` in each of x, y and z, about `cycles` times on its way."""
    positions = checks.ends_with(checks.real(track, "track"), "track", "pulses", 3)
    size = checks.real(rms, "rms", positions.device)
    batch = checks.broadcast(track=positions.shape[:-2], rms=size.shape)
    shape = (*batch, 3, positions.shape[-2])
    return positions + smooth_noise(shape, size[..., None], cycles=cycles, generator=generator).mT


def _parameters(pulses: int, **given: Values) -> tuple[Tensor, list[Tensor]]:
    """Each pulse's place between -1/2 and 1/2, and the parameters as `[..., 1]` tensors."""
    devices = [value.device for value in given.values() if isinstance(value, Tensor)]
    device = next((d for d in devices if d.type != "cpu"), None)
    values = {name: checks.real(value, name, device) for name, value in given.items()}
    checks.broadcast(**{name: value.shape for name, value in values.items()})
    index = torch.arange(checks.count(pulses, "pulses"), dtype=torch.float64, device=device)
    return (index + 0.5) / pulses - 0.5, [value[..., None] for value in values.values()]


def _turned(x: Tensor, y: Tensor, z: Tensor, heading: Tensor) -> Tensor:
    cos, sin = heading.cos(), heading.sin()
    return torch.stack(torch.broadcast_tensors(x * cos - y * sin, x * sin + y * cos, z), -1)
