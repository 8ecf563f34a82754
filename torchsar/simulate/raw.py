"""Raw echoes as a receiver records them, summed directly in float64: `torchsar.raw` undoes these.

The antenna stands still during each pulse, and no range loss is applied.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from torchsar import checks, memory
from torchsar.checks import Values
from torchsar.geometry import LIGHT_SPEED
from torchsar.raw.arguments import check_sample_rate, number, range_per_pulse
from torchsar.raw.chirp import Chirp, phasor
from torchsar.simulate.arguments import check_dtype, per_target

_ELEMENTS = 1 << 18  # in a temporary

# Two-way gains, of the angle from the beam's centre in beamwidths.
_PATTERNS: dict[str, Callable[[Tensor], Tensor]] = {
    "uniform": lambda x: (x.abs() <= 0.5).double(),
    "sinc": lambda x: torch.sinc(0.88589 * x) ** 2,
    "hann": lambda x: torch.cos(math.pi * x.clamp(-0.5, 0.5)) ** 2,
}


@dataclass(frozen=True)
class Antenna:
    """A beam that keeps its angle to the direction of flight, and is wide in elevation.

    Args:
        beamwidth: along track, in radians.
        squint: of the beam's centre from broadside. It is positive ahead.
        pattern: "uniform" is one within the beamwidth and zero outside. "hann" falls smoothly to
            zero at the same edges. "sinc" is a real aperture's, 3 dB down there each way.
    """

    beamwidth: float
    squint: float = 0.0
    pattern: str = "uniform"

    def __post_init__(self) -> None:
        number(self.beamwidth, "beamwidth")
        if abs(number(self.squint, "squint", signed=True, zero=True)) > math.pi / 2:
            raise ValueError(f"squint must be in radians, within pi / 2, not {self.squint}")
        if self.pattern not in _PATTERNS:
            raise ValueError(f"pattern must be one of {list(_PATTERNS)}, not {self.pattern!r}")

    def gain(self, positions: Values, points: Values) -> Tensor:
        """The two-way amplitude `[..., pulses, targets]` of `[..., targets, 3]` points."""
        track, targets = _scene(positions, points)
        flight = torch.gradient(track, dim=-2)[0] if track.shape[-2] > 1 else 0 * track
        speed = flight.norm(dim=-1, keepdim=True)
        if (values := checks.readable(speed)) is not None and not values.all():
            raise ValueError("positions must keep moving: the beam points across their direction")
        sight = targets[..., None, :, :] - track[..., None, :]
        sine = (sight * (flight / speed)[..., None, :]).sum(-1) / sight.norm(dim=-1)
        return _PATTERNS[self.pattern]((sine.clamp(-1, 1).asin() - self.squint) / self.beamwidth)


def chirp_echoes(
    positions: Values,
    points: Values,
    amplitudes: Values = 1.0,
    *,
    chirp: Chirp,
    sample_rate: float,
    near_range: Values,
    num_samples: int,
    antenna: Antenna | None = None,
    receiver_positions: Values | None = None,
    dtype: torch.dtype = torch.complex64,
) -> Tensor:
    """The `[..., pulses, num_samples]` baseband echoes that `raw.from_chirp` takes.

    Args:
        positions: `[..., pulses, 3]`.
        points: `[..., targets, 3]`, or `[3]` for one.
        amplitudes: `[..., targets]`, real or complex, or one number for all.
        near_range: of a scatterer whose echo begins at sample 0. A number, or `[..., pulses]`.
        antenna: by default every pulse illuminates every point.
    """
    checks.instance(chirp, "chirp", Chirp)
    check_sample_rate(number(sample_rate, "sample_rate"), chirp.bandwidth)
    ranges, gains = _paths(positions, points, amplitudes, antenna, receiver_positions)
    near = range_per_pulse(near_range, "near_range", ranges[..., :1], chirp.center_frequency)
    gains = gains * phasor(ranges * (-2 * chirp.center_frequency / LIGHT_SPEED))
    times = _times(num_samples, sample_rate, ranges)
    return _sum(chirp, times, ranges - near[..., None], gains, dtype)


def dechirped_echoes(
    positions: Values,
    points: Values,
    amplitudes: Values = 1.0,
    *,
    chirp: Chirp,
    sample_rate: float,
    num_samples: int,
    reference_range: Values = 0.0,
    delay: float = 0.0,
    antenna: Antenna | None = None,
    receiver_positions: Values | None = None,
    dtype: torch.dtype = torch.complex64,
) -> Tensor:
    """The FMCW or stretch echoes that `raw.from_dechirped` takes. A single mixer gives `.real`.

    `reference_range` and `delay` are as there, and the rest is as for `chirp_echoes`.
    """
    checks.instance(chirp, "chirp", Chirp)
    ranges, gains = _paths(positions, points, amplitudes, antenna, receiver_positions)
    carrier = chirp.center_frequency
    reference = range_per_pulse(reference_range, "reference_range", ranges[..., :1], carrier)
    beyond = ranges - reference[..., None]
    start = number(delay, "delay", signed=True, zero=True)
    times = start + _times(num_samples, sample_rate, ranges)
    gains = gains * phasor(beyond * (-2 * carrier / LIGHT_SPEED))
    return _sum(chirp, times, beyond, gains, dtype) * phasor(-chirp.turns(times)).to(dtype)


def _scene(positions: Values, points: Values) -> tuple[Tensor, Tensor]:
    track = checks.ends_with(checks.real(positions, "positions"), "positions", "pulses", 3)
    targets = checks.ends_with(checks.real(points, "points", track.device), "points", 3)
    checks.broadcast(positions=track.shape[:-2], points=targets.shape[:-2])
    return track, targets[None] if targets.ndim == 1 else targets


def _paths(
    positions: Values,
    points: Values,
    amplitudes: Values,
    antenna: Antenna | None,
    receiver_positions: Values | None,
) -> tuple[Tensor, Tensor]:
    """Each target's range and complex gain, which broadcast to `[..., pulses, targets]`."""
    track, targets = _scene(positions, points)
    ends = [track]
    if receiver_positions is not None:
        receiver = checks.real(receiver_positions, "receiver_positions", track.device)
        ends.append(torch.atleast_2d(checks.ends_with(receiver, "receiver_positions", 3)))
        checks.broadcast(positions=track.shape[:-1], receiver_positions=ends[1].shape[:-1])
    legs = [(targets[..., None, :, :] - end[..., None, :]).norm(dim=-1) for end in ends]
    gains = per_target(amplitudes, targets.shape[-2]).to(track.device, torch.complex128)
    checks.broadcast(scene=legs[0].shape[:-2], amplitudes=gains.shape[:-1])
    gains = torch.atleast_1d(gains)[..., None, :]
    if antenna is not None:
        checks.instance(antenna, "antenna", Antenna)
        gains = gains * antenna.gain(track, targets)
    return (legs[0] + legs[-1]) / 2, gains


def _times(count: int, sample_rate: float, like: Tensor) -> Tensor:
    memory.require(64 * checks.count(count, "num_samples"), like.device, "an echo of this length")
    return torch.arange(count).to(like) / number(sample_rate, "sample_rate")


def _sum(chirp: Chirp, times: Tensor, beyond: Tensor, gains: Tensor, dtype: torch.dtype) -> Tensor:
    """The sum of pulses that each begin `2 beyond / c` after time zero."""
    check_dtype(dtype)
    delays, gains = torch.broadcast_tensors(beyond * (2 / LIGHT_SPEED), gains)
    (*shape, targets), count = delays.shape, len(times)
    rows = math.prod(shape)
    memory.require(2 * rows * count * dtype.itemsize, delays.device, "these echoes")
    group = max(1, min(targets, _ELEMENTS // count))
    run = max(1, _ELEMENTS // (group * count))
    blocks = []
    for late, gain in zip(
        *(part.reshape(rows, targets).split(run) for part in (delays, gains)), strict=True
    ):
        block = gain.new_zeros(len(gain), 1, count)
        for some in (slice(start, start + group) for start in range(0, targets, group)):
            since = times - late[:, some, None]
            block = block + gain[:, None, some] @ (phasor(chirp.turns(since)) * chirp.lasts(since))
        blocks.append(block.to(dtype))
    return torch.cat(blocks).view(*shape, count)
