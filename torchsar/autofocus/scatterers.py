"""Bright scatterers, and what each pulse saw of them.

A scatterer's *history* is the image's sum at its position before the pulses are added up. The
range to that very point is taken out, so a history is constant but for the phase error, whatever
the grid's orientation, the range or the second antenna.
"""

from __future__ import annotations

import math

import torch
from scipy.fft import next_fast_len
from torch import Tensor

from torchsar.autofocus.job import Job
from torchsar.geometry import LIGHT_SPEED
from torchsar.scene import pulse_tensors
from torchsar.signals import turn

_BLOCKS = 64  # along a side of the image, each of which offers its brightest pixel
_ELEMENTS = 1 << 18  # of range profiles at a time


class Aperture:
    """A job's pulses, sorted by the direction from which they see the grid's middle.

    Attributes:
        order: `[items, pulses]`, the stored pulse at each sorted place.
        along: `[items, pulses]`, from -1/2 to 1/2. A phase that is linear in it shifts the image.
        live: `[items, pulses]`, false for blank pulses.
        gains: `[items, pulses]` in stored order, which level the pulses' power.
    """

    def __init__(self, job: Job) -> None:
        self.job = job
        (self.middle, self.plane), looks = job.plane, job.sight
        mean = torch.nn.functional.normalize(looks.mean(1, keepdim=True), dim=-1)
        sideways = looks - (looks @ mean.mT) * mean
        across = (sideways @ torch.linalg.eigh(sideways.mT @ sideways)[1][..., -1:])[..., 0]
        across, self.order = across.sort(stable=True)
        self.along = (across - across[:, :1]) / (across[:, -1:] - across[:, :1] + 1e-300) - 0.5
        self.live = self.sorted(job.live)
        self.gains = self.stored(_levelling(self.sorted(job.strength), self.live))

        antennas, band, reference = pulse_tensors(job.geometry)
        stored = job.flat(antennas, 3) - self.middle[:, None]  # so that squares lose no digits
        self.antennas = stored.take_along_dim(self.order[:, None, :, None], 2)
        self.reference = self.sorted(job.flat(reference, 1))[..., None]
        self.rate, self.step_rate = (  # turns per metre of range
            self.sorted(part)[..., None] * (2 / LIGHT_SPEED)
            for part in job.flat(band, 2).unbind(1)[:2]
        )

    def sorted(self, stored: Tensor) -> Tensor:
        return stored.gather(1, self.order)

    def stored(self, ordered: Tensor) -> Tensor:
        index = self.order.view(*self.order.shape, *[1] * (ordered.ndim - 2)).expand_as(ordered)
        return torch.empty_like(ordered).scatter_(1, index, ordered)

    def distances(self, points: Tensor) -> Tensor:
        """`[items, legs, pulses, count]`, to `[items, count, 3]` points about the middle."""
        return torch.cdist(self.antennas, points[:, None], compute_mode="use_mm_for_euclid_dist")

    def offsets(self, points: Tensor) -> Tensor:
        """`[items, pulses, count]`: the range less the reference."""
        legs = self.distances(points)
        return (legs[:, 0] if legs.shape[1] == 1 else legs.mean(1)).sub_(self.reference)

    def sensitivity(self, points: Tensor) -> Tensor:
        """`[items, count, 2, 3]`: cells of range and of Doppler per metre that each point moves."""
        centred = self.along - self.along.mean(1, keepdim=True)
        slope = centred / (centred.square().sum(1, keepdim=True) + 1e-300)
        cells = self.step_rate[..., 0].abs() * self.job.geometry.num_frequencies
        rates = self.rate[..., 0].mean(1, keepdim=True)
        weights = torch.stack([cells / centred.shape[1], slope * rates], 1)  # [items, 2, pulses]
        # A look is (point - antenna) / distance, so its weighted sums are matrix products.
        ends = torch.nn.functional.pad(self.antennas, (0, 1), value=1.0)
        weighted = (weights.mT[:, None, :, :, None] * ends[..., None, :]).flatten(-2)
        inverse = self.distances(points).clamp_(min=1e-9).reciprocal_()
        sums = (inverse.mT @ weighted).mean(1).unflatten(-1, (2, 4))
        return points[:, :, None] * sums[..., 3:] - sums[..., :3]


def _levelling(strength: Tensor, live: Tensor) -> Tensor:
    """Gains that undo a taper and tame interference. Quick beats of the scene itself stay."""
    squares = torch.stack([strength.double().square(), live.double()], 1)
    reach = max(strength.shape[1] // 16, 4)
    total, count = torch.nn.functional.avg_pool1d(squares, 2 * reach + 1, 1, reach).unbind(1)
    level = torch.maximum((total / count).sqrt(), strength / 3)
    return torch.where(live, 1 / level, 0).to(strength.dtype)


def candidates(job: Job, brightness: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The positions and powers of up to `count` bright pixels, brightest first and well spread."""
    block = [min(size, max(4, size // _BLOCKS)) for size in brightness.shape[1:]]
    peaks, where = torch.nn.functional.max_pool2d(
        brightness[:, None], block, ceil_mode=True, return_indices=True
    )
    heights, best = peaks.flatten(1).topk(min(count, peaks[0].numel()))
    pixel, columns = where.flatten(1).gather(1, best), brightness.shape[2]
    return job.points(pixel // columns, pixel % columns), heights


class Scatterers:
    """Up to `count` distinct scatterers among the candidates, and their histories.

    Args:
        blurred: whether a scatterer may still be smeared along its whole line of equal range.
    """

    def __init__(
        self, aperture: Aperture, points: Tensor, heights: Tensor, count: int, *, blurred: bool
    ) -> None:
        self.aperture = aperture
        points = points - aperture.middle
        cells = aperture.sensitivity(points)
        distinct = _distinct(points, heights, cells, blurred)
        chosen = heights.where(distinct, 1e-12 * heights).topk(min(count, len(heights[0])))[1]
        self.points = points.take_along_dim(chosen[..., None], 1)
        in_plane = cells.take_along_dim(chosen[..., None, None], 1) @ aperture.plane[:, None].mT
        self._metres = torch.linalg.pinv(in_plane, rtol=1e-6).mT @ aperture.plane[:, None]
        self._early, self._envelope, self._late = _envelopes(aperture, self.points)
        if not blurred:  # more of a smear does no harm, but a far sidelobe's phase is curved
            self._envelope *= distinct.gather(1, chosen)[:, None]

    def shift(self, peaks: Tensor) -> None:
        """Move the points, within the grid's plane, to peaks at `[items, count]` Doppler cells."""
        self.points = self.points - peaks[..., None] * self._metres[:, :, 1]

    def histories(self, phase: Tensor) -> Tensor:
        """`[items, pulses, count]`, with a sorted `[items, pulses]` phase error removed."""
        return self._envelope * self._carrier(phase)

    def centre_in_range(self, phase: Tensor) -> None:
        """Move each point to the range of its peak. Its envelopes stay, so this is done once.

        Over a wide angle, a fraction of a range cell looks like a quadratic phase error. The phase
        cannot tell them apart, but the envelope can: the ratio below is exact for a sinc.
        """
        carrier = self._carrier(phase)
        early, late = ((part * carrier).sum(1).abs() for part in (self._early, self._late))
        outwards = self.aperture.step_rate[:, 0].sign()  # a falling band reverses the profile
        in_range = outwards * (late - early) / (late + early + 1e-30) / 2
        self.points = self.points + in_range[..., None] * self._metres[:, :, 0]

    def _carrier(self, phase: Tensor) -> Tensor:
        turns = self.aperture.offsets(self.points).mul_(self.aperture.rate)
        return turn(turns.sub_(phase[..., None] / math.tau).frac_().float().mul_(math.tau))


def _distinct(points: Tensor, heights: Tensor, cells: Tensor, blurred: bool) -> Tensor:
    """Which candidates are too bright to be a brighter one's sidelobe or smear."""
    cells = cells[:, :, :1] if blurred else cells
    own = (cells @ points[..., None]).float()  # [items, count, axes, 1]
    apart = (cells.flatten(1, 2) @ points.mT).float().unflatten(1, cells.shape[1:3]).sub_(own)
    skirts = apart.square_().add_(1).prod(2).reciprocal_().mul_(1.2 * heights[:, None])
    return skirts.tril_(-1).amax(-1) < heights


def _envelopes(aperture: Aperture, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each pulse's range profile half a cell before each point, at it, and half a cell after.

    Profiles are at baseband, where interpolating them errs in amplitude and not in phase.
    """
    job, count = aperture.job, aperture.job.geometry.num_frequencies
    length, half = next_fast_len(2 * count), count // 2
    places = aperture.stored(aperture.offsets(points).mul_(aperture.step_rate * length))
    floor = places.floor()
    t, below = places.sub_(floor).float().flatten(0, 1), floor.long().flatten(0, 1) % length
    gains = aperture.gains.flatten()[:, None]

    rows = job.flat(job.samples, 2).flatten(0, 1)
    run = min(len(rows), max(1, _ELEMENTS // length))
    padded = rows.new_zeros(run, length, dtype=torch.complex64)
    taps = padded.new_empty(4, *below.shape)
    wrapped = torch.arange(-1, length + 2, device=rows.device) % length
    columns = [wrapped[tap:][below] for tap in range(4)]
    for start in range(0, len(rows), run):
        some = slice(start, start + run)
        block = padded[: len(rows[some])]
        block[:, : count - half] = rows[some, half:] * gains[some]
        block[:, length - half :] = rows[some, :half] * gains[some]
        profiles = torch.fft.ifft(block, norm="forward")
        for tap, column in zip(taps, columns, strict=True):
            torch.gather(profiles, 1, column[some], out=tap[some])

    early, middle, late = torch.lerp(taps[:3], taps[1:], t.to(taps.dtype))
    bend = taps[0] - taps[1] - taps[2] + taps[3]
    envelope = middle.addcmul_(bend, 0.3 * t * (t - 1))  # a cubic's 1/4, raised to suit a sinc
    firsts = torch.arange(0, len(rows), places.shape[1], device=rows.device)[:, None]
    index = (firsts + aperture.order).flatten()
    early, envelope, late = (
        part.index_select(0, index).view(places.shape) for part in (early, envelope, late)
    )
    return early, envelope, late
