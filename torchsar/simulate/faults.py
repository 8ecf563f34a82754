"""What degrades a real collection. Each function returns the degraded value and what it did."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Generator, Tensor

from torchsar import checks
from torchsar.checks import Values
from torchsar.geometry import Geometry
from torchsar.simulate.draw import draw


def smooth_noise(
    shape: Sequence[int],
    rms: Values = 1.0,
    *,
    cycles: float = 4.0,
    generator: Generator | None = None,
) -> Tensor:
    """Random float64 curves along the last dimension, on the device of `rms`.

    Each has no mean and no linear trend, which would only turn or shift an image, and has exactly
    the given rms. `rms` broadcasts to `shape[:-1]`. `cycles` sets how often a curve wanders;
    `math.inf` makes it white.
    """
    if not cycles > 0:
        raise ValueError(f"cycles must be positive, not {cycles}")
    if not isinstance(shape, Sequence) or not shape:
        raise TypeError(f"shape must be a sequence such as (pulses,), not {shape!r}")
    size, count = checks.real(rms, "rms"), checks.count(shape[-1], "shape[-1]")
    shape = (*checks.broadcast(shape=shape[:-1], rms=size.shape), 2 * count)
    white = draw(torch.randn, shape, torch.float64, size.device, generator)
    # The curve is half of a periodic one, so that its ends need not meet.
    rates = torch.arange(count + 1, device=size.device) / (2 * max(cycles, 0.5))
    curve = torch.fft.irfft(torch.fft.rfft(white) * torch.exp(-(rates**2) / 2))[..., :count]
    line = torch.arange(count, dtype=torch.float64, device=size.device) - (count - 1) / 2
    line = line / line.norm().clamp(min=1e-9)
    curve = curve - curve.mean(-1, keepdim=True) - (curve @ line)[..., None] * line
    return curve * size[..., None] / curve.square().mean(-1, keepdim=True).sqrt().clamp(min=1e-6)


def add_noise(
    samples: Tensor, snr_db: Values, *, generator: Generator | None = None
) -> tuple[Tensor, Tensor]:
    """Add white thermal noise, `snr_db` below each item's mean power per sample.

    Returns:
        The noisy samples, and the noise.
    """
    ratio = _per_item(samples, snr_db, "snr_db")
    power = samples.detach().abs().square().mean((-2, -1)) * 10 ** (-ratio / 10)
    noise = draw(
        torch.randn, (*power.shape, *samples.shape[-2:]), samples.dtype, samples.device, generator
    )
    noise *= power.sqrt()[..., None, None]
    return samples + noise, noise


def add_phase_errors(
    samples: Tensor, rms: Values, *, cycles: float = 4.0, generator: Generator | None = None
) -> tuple[Tensor, Tensor]:
    """Turn each pulse by `smooth_noise` of `rms` radians.

    Returns:
        The samples times `exp(j phase)`, and the `[..., pulses]` phase.
    """
    size = _per_item(samples, rms, "rms")
    phase = smooth_noise(samples.shape[:-1], size, cycles=cycles, generator=generator)
    return samples * torch.exp(1j * phase).to(samples.dtype)[..., None], phase


def add_position_errors(
    geometry: Geometry, rms: Values, *, cycles: float = 4.0, generator: Generator | None = None
) -> tuple[Geometry, Tensor]:
    """Move the track by `smooth_noise` of `rms` metres in each of x, y and z.

    Simulate with the moved geometry and form with the original, as a faulty navigator would.

    Returns:
        `geometry.shifted(offset)`, and the `[..., pulses, 3]` offset.
    """
    checks.instance(geometry, "geometry", Geometry)
    size = checks.real(rms, "rms", geometry.positions.device)[..., None]
    shape = (*geometry.batch_shape, 3, geometry.num_pulses)
    offset = smooth_noise(shape, size, cycles=cycles, generator=generator).mT
    return geometry.shifted(offset), offset


def drop_pulses(
    samples: Tensor, fraction: Values, *, generator: Generator | None = None
) -> tuple[Tensor, Tensor]:
    """Zero a random `fraction` of each item's pulses, to the nearest pulse.

    Returns:
        The samples, and a `[..., pulses]` mask of the pulses that were kept.
    """
    share = _per_item(samples, fraction, "fraction")
    if ((share < 0) | (share > 1)).any():
        raise ValueError("fraction must lie between 0 and 1")
    pulses = samples.shape[-2]
    shape = (*checks.broadcast(samples=samples.shape[:-2], fraction=share.shape), pulses)
    ranks = draw(torch.rand, shape, torch.float64, samples.device, generator).argsort(-1)
    kept = ranks >= (share * pulses).round()[..., None]
    return torch.where(kept[..., None], samples, 0), kept


def _per_item(samples: Tensor, value: Values, name: str) -> Tensor:
    checks.signal(samples, "samples")
    checks.ends_with(samples, "samples", "pulses", "frequencies")
    tensor = checks.real(value, name, samples.device)
    checks.broadcast(**{"samples": samples.shape[:-2], name: tensor.shape})
    return tensor
