"""Phase gradient autofocus for any geometry."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from torchsar.autofocus import coarse
from torchsar.autofocus.fine import Refiner
from torchsar.autofocus.job import Job
from torchsar.autofocus.scatterers import Aperture, Scatterers, candidates
from torchsar.geometry import Geometry
from torchsar.grid import Grid
from torchsar.nn import Former
from torchsar.signals import power

_MOST_ROUNDS = 4
_SETTLED = 0.25  # rad rms of change in a round
_LEAST_PULSES = 8
_WIDEST_DEGREES = 120


@torch.no_grad()
def phase_gradient(
    former: Former,
    samples: Tensor,
    geometry: Geometry | None = None,
    grid: Grid | None = None,
    *,
    ripple: float = 0.1,
) -> Tensor:
    """The phase error of each pulse, found from the bright scatterers on the former's grid.

    Remove it with `remove_phase`, which multiplies by `exp(-j phase)`. It has no mean and no term
    that would only shift the image. Where it would not sharpen the image, it is zero. It usually
    takes two or three images, and never more than five.

    Args:
        former: its grid may have any orientation, and may be a part of the scene.
        samples: `[..., pulses, frequencies]`. Pulses may be unsorted, missing or zero.
        geometry, grid: as for a call of the former.
        ripple: an error much faster than the main one is left in if it is under this many radians
            rms. The default costs a peak up to 0.04 dB. Zero removes all that can be measured.

    Returns:
        `[..., pulses]`, in radians, real and of the samples' precision. It has no gradient.
    """
    if not 0 <= ripple < math.inf:
        raise ValueError(f"ripple must be zero or a positive number of radians, not {ripple}")
    job = Job.of(former, samples, geometry, grid)
    best = torch.zeros_like(job.strength, dtype=torch.float64)
    if not len(best) or best.shape[1] < _LEAST_PULSES:
        return job.unflat(best).to(job.strength.dtype)
    if reason := unsuited(job):
        raise ValueError(reason)
    aperture = Aperture(job)
    refiner = Refiner(aperture.along, aperture.live)
    pixels = math.prod(job.grid.shape)
    count = min(max(pixels // (8 * best.shape[1]), 64), 512, max(math.isqrt(pixels) // 2, 16))
    scale = 1 / (job.strength.double().sum(1) * math.sqrt(samples.shape[-1])).clamp(min=1e-30)

    def survey(phase: Tensor | None) -> tuple[tuple[Tensor, Tensor], Tensor, Tensor]:
        """An image's bright pixels, its sum of squared powers, and that sum's spread in speckle."""
        image = job.image(None if phase is None else aperture.stored(phase))
        brightness = power(image.mul_(scale.to(job.strength.dtype)[:, None, None])).float()
        sharpness = torch.linalg.vector_norm(brightness, dim=2).double().square().sum(1)
        chance = 2 * brightness.mean((1, 2)).double().square() * math.sqrt(pixels)
        return candidates(job, brightness, 4 * count), sharpness, chance

    bright, sharpness, chance = survey(None)
    phase, bar, done = best, sharpness + 6 * chance, torch.zeros_like(chance, dtype=torch.bool)
    for index in range(_MOST_ROUNDS):
        # Rounds come in pairs: one finds the error, and the next polishes it on sharp scatterers.
        blurred = index % 2 == 0
        scatterers = Scatterers(aperture, *bright, count, blurred=blurred)
        if index == 0:
            jury = scatterers.histories(phase)
            votes = coarse.focus(jury, aperture.along, phase)
        before = phase
        phase = refiner.without_ripple(_estimate(scatterers, refiner, phase, blurred), ripple)
        settled = (refiner.rms(phase - before) < _SETTLED) & (not blurred)
        proven = settled & (sharpness >= bar)  # a small polish of a success needs no new image
        if not (done | proven).all():
            bright, measured, _ = survey(phase)
            sharpness = sharpness.where(proven, measured)
        keep = (sharpness >= bar) & (coarse.focus(jury, aperture.along, phase) > votes) & ~done
        best, bar = phase.where(keep[:, None], best), sharpness.where(keep, bar)
        done |= settled
        if done.all():
            break
    return job.unflat(aperture.stored(best)).to(job.strength.dtype)


def unsuited(job: Job) -> str | None:
    """Why the method cannot work, unless every pulse sees the whole grid, and from one side."""
    if job.geometry.beam_table is not None:
        return (
            "phase_gradient needs every pulse to light the whole grid, but this beam moves: take "
            "a chip's own pulses with geometry.select(pulses).with_beam(None), or use fit_phase"
        )
    looks = job.sight @ job.plane[1].mT
    cosines = torch.cosine_similarity(looks, looks.mean(1, keepdim=True), dim=-1)
    if (cosines < math.cos(math.radians(_WIDEST_DEGREES / 2))).any():
        return (
            f"the aperture spans over {_WIDEST_DEGREES} degrees, too many for phase_gradient: "
            "focus parts of it with geometry.select, or use fit_phase"
        )
    return None


def _estimate(scatterers: Scatterers, refiner: Refiner, phase: Tensor, blurred: bool) -> Tensor:
    """One round on one choice of scatterers. Phases are sorted along the aperture."""
    widest = 0.49 / refiner.usual.min().item() if blurred else 8.0  # short of a scatterer's aliases
    update, peaks = coarse.search(scatterers.histories(phase), refiner.along, refiner.live, widest)
    phase = refiner.unwrapped(phase + update)
    tilt = refiner.tilt(phase)
    phase = phase - math.tau * tilt * refiner.line - refiner.mean(phase)
    if blurred:
        return phase
    scatterers.shift(peaks + tilt)
    scatterers.centre_in_range(phase)
    for _ in range(2):
        scatterers.shift(refiner.doppler(scatterers.histories(phase)))
        phase = refiner.refine(scatterers.histories(phase), phase)
    return phase
