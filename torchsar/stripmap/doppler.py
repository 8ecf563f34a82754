"""The Doppler spectrum: where its centre is, and whether the pulse rate can hold it.

A scatterer at an angle ahead of broadside closes by `spacing sin(angle)` from pulse to pulse. The
phase of that step is precise, but repeats every half wavelength. Its range at each Doppler,
`closest / cos(angle)`, is coarse but does not repeat, and so picks among those repeats.
"""

from __future__ import annotations

import math

import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.nn.functional import pad

from torchsar import checks, memory, sampling
from torchsar.geometry import Geometry
from torchsar.raw.arguments import number
from torchsar.raw.chirp import phasor
from torchsar.signals import power
from torchsar.stripmap.line import Line

_LOOKS = 32
_LEAST_SCORE, _LEAST_LEAD = 6.0, 3.0  # deviations of chance: above it, and above the next best


def estimate_squint(samples: Tensor, geometry: Geometry, *, guess: float | None = None) -> Tensor:
    """The angle `[...]` of the beam's centre from broadside, in radians. It is positive ahead.

    A scatterer that only part of the beam has crossed pulls the estimate towards that part.

    Args:
        samples: `[..., pulses, frequencies]`.
        guess: a squint that is right to half a pulse rate of Doppler. Without it the scene must
            have contrast in range, or the estimate is refused.
    """
    line = Line.fit(geometry)
    checks.signal(samples, "samples")
    checks.ends_with(samples, "samples", line.num_pulses, len(line.wavenumbers))
    if guess is not None and abs(number(guess, "guess", signed=True, zero=True)) > math.pi / 2:
        raise ValueError(f"guess must be in radians, within pi / 2, not {guess}")
    memory.require(8 * samples.nbytes, samples.device, "estimating the squint")
    shift = line.reference_range[line.num_pulses // 2] - line.reference_range
    aligned = line.realign(line.rising(samples.detach()), shift)
    found = [_squint(item, line, guess) for item in aligned.reshape(-1, *samples.shape[-2:])]
    return torch.tensor(found, dtype=torch.float64, device="cpu").view(samples.shape[:-2])


def estimate_doppler_centroid(
    samples: Tensor, geometry: Geometry, pulse_rate: float, *, guess: float | None = None
) -> Tensor:
    """`2 speed sin(squint) / wavelength` in hertz, as is `guess`. See `estimate_squint`."""
    line = Line.fit(geometry)
    ahead = 2 * line.spacing * number(pulse_rate, "pulse_rate") / line.wavelength
    if guess is not None:
        if abs(number(guess, "guess", signed=True, zero=True)) > ahead:
            raise ValueError(f"guess is {guess} Hz, but no Doppler here exceeds {ahead:.6g} Hz")
        guess = math.asin(guess / ahead)
    return ahead * estimate_squint(samples, geometry, guess=guess).sin()


def warn_of_ghosts(line: Line, squint: float, beamwidth: float, near: float, far: float) -> None:
    """Warn if the pulse rate is below the Doppler bandwidth, for ranges from `near` to `far`."""
    period = line.wavelength / (2 * line.spacing)  # in the sine of the angle
    share = period / (2 * math.cos(squint) * math.sin(beamwidth / 2))
    apart = period / math.cos(squint) ** 2
    if message := sampling.ghost_warning(share, apart * near, apart * far, line.spacing):
        checks.warn(message)


def _squint(samples: Tensor, line: Line, guess: float | None) -> float:
    largest = torch.view_as_real(samples.resolve_conj()).abs().max()
    if not 0 < largest < math.inf:
        raise ValueError("samples must be finite, and not all zero, to have a Doppler centroid")
    samples = samples / largest  # so that powers of powers stay in range
    steps = (samples[1:] * samples[:-1].conj()).sum(0).cpu()
    if guess is not None:
        return math.asin(_refine(math.sin(guess), steps, line))

    # A triangle's transform is never negative, so a wide band cannot turn this phase over.
    taper = 1 - torch.linspace(-1, 1, len(steps) + 2, device="cpu")[1:-1].abs()
    turns = (steps * taper).sum().angle().item() / (2 * math.pi)
    return math.asin(_refine(_resolve(samples, line, turns), steps, line))


def _refine(sine: float, steps: Tensor, line: Line) -> float:
    """The nearest sine that explains each frequency's phase step from pulse to pulse."""
    advance = line.wavenumbers * (line.spacing / (2 * math.pi))  # turns, per unit of sine
    for _ in range(2):  # the second pass sees the band's phases aligned
        left = (steps * phasor(-sine * advance)).sum().angle()
        sine += float(left / (2 * math.pi * advance.mean()))
    return min(max(sine, -1.0), 1.0)


def _resolve(samples: Tensor, line: Line, turns: float) -> float:
    """The sine, of those that step by `turns` a pulse, whose migration best aligns the looks."""
    period = line.wavelength / (2 * line.spacing)
    sines = (torch.arange(-math.ceil(1 / period), 1 / period + 1, device="cpu") + turns).double()
    sines = period * sines[period * sines.abs() < 1]
    if len(sines) < 2:  # pulses so close that no Doppler is aliased
        return turns * period
    profiles, offsets, step = _looks(samples, line, turns)
    count, look = profiles.shape[1], torch.arange(_LOOKS, device="cpu")
    shifted = pad(profiles, (count, count)).unfold(1, count, 1)

    def alignments(shifts: Tensor) -> Tensor:
        """The energy that the looks share, for each row of `[trials, looks]` shifts."""
        moved = (shifted[look, row] for row in shifts.clamp(-count, count) + count)
        return torch.stack(
            [rows.sum(0).norm() ** 2 - rows.norm(dim=1).square().sum() for rows in moved]
        )

    logs = (1 - (sines[:, None] + offsets * period) ** 2).clamp(min=1e-12).log() / 2
    shifts = ((logs[:, _LOOKS // 2, None] - logs) / step).round().long()
    scores, seeded = alignments(shifts), torch.Generator().manual_seed(0)
    chance = torch.randint(count // 4 + 1, (32, _LOOKS), generator=seeded, device="cpu")
    (best, second), noise = scores.topk(2).values, alignments(chance).std()
    clear = best > _LEAST_SCORE * noise and best - second > _LEAST_LEAD * noise + best / 100
    # Looks that barely overlap would favour the lesser migration.
    if not clear or shifts[scores.argmax()].abs().max() > count / 4:
        raise ValueError(
            "the scene has too little contrast or depth to show its range migration, so the "
            "Doppler centroid is known only up to a multiple of the pulse rate: give a guess"
        )
    return sines[scores.argmax()].item()


def _looks(samples: Tensor, line: Line, turns: float) -> tuple[Tensor, Tensor, float]:
    """Power `[looks, cells]` by Doppler and the logarithm of range, in which migration is a shift.

    Also each look's Doppler from the centroid, in pulse rates, and the step between cells.
    """
    each, size = -(-len(samples) // _LOOKS), next_fast_len(2 * samples.shape[1], real=True)
    bins = each * _LOOKS
    center = turns * bins
    first = round(center) - bins // 2
    profiles = torch.fft.ifft(torch.fft.fft(samples, bins, 0).roll(-first, 0), size, norm="ortho")
    looks = power(profiles).view(_LOOKS, each, size).mean(1).cpu()
    # Broad shapes, and the ends of the swath, belong to the range gate and do not migrate.
    sharpen = torch.arange(size // 2 + 1, device="cpu").sqrt()
    detail = torch.fft.irfft(torch.fft.rfft(looks) * sharpen, 8 * size)
    depth = 2 * math.pi / line.wavenumber_step
    reference = line.reference_range[line.num_pulses // 2].item()
    far = max(reference + depth / 2, depth) - depth / 32
    near, step = max(far - depth * 15 / 16, far / 16), depth / (2 * size * far)
    ranges = torch.arange(
        math.log(near), math.log(far), step, dtype=torch.float64, device="cpu"
    ).exp()
    cells = ((ranges - reference) / depth * 8 * size).round().long() % (8 * size)
    middles = first - center + (each - 1) / 2 + each * torch.arange(_LOOKS).to(ranges)
    return detail[:, cells] / detail.abs().max(), middles / bins, step
