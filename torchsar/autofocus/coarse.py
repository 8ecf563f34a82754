"""The classic phase gradient iteration, which finds errors of any size to a fraction of a radian.

Each history's spectrum is a line of the image through its scatterer. A step centres every line on
its peak, keeps a window of it, and integrates the phase gradient that the lines share.
"""

from __future__ import annotations

import cmath
import math

import torch
from scipy.fft import next_fast_len
from torch import Tensor

from torchsar.signals import power, turn

_NARROWEST = 5.0  # cells each side of a peak
_SHRINK = 0.55
_SLOW = 12.0  # cycles across the aperture
# A fast phase can merge a row of like scatterers into one, which is sharper and wrong. So it must
# raise the lines' sharpness by this factor, where a slow one need only raise it.
_CLEAR_GAIN = 3.0
_SPECKLE_CONTRAST = 3.0  # 2 on average, and more in a line that was picked for its peak


def search(histories: Tensor, along: Tensor, live: Tensor, widest: float) -> tuple[Tensor, Tensor]:
    """Sweep windows from `widest` cells down, keeping each step that sharpens the lines.

    No one width suits both a faint scatterer and a long smear, so the data choose among them.

    Args:
        histories: `[items, pulses, lines]`.
        along, live: as in `Aperture`.

    Returns:
        The `[items, pulses]` phase error, and each line's peak once it is removed, in cells.
    """
    lines = _Lines(histories, along, torch.zeros_like(along))
    if widest >= along.shape[1] / 4:
        lines.attempt(_unwindowed(histories, live), margin=_CLEAR_GAIN)
    width = min(widest, along.shape[1] / 2)
    while True:
        lines.attempt(lines.estimate(width, _SLOW))
        if width > 2 * _SLOW:
            lines.attempt(lines.estimate(width, math.inf), margin=_CLEAR_GAIN)
        if width <= _NARROWEST:
            lines.centre(2 * width)
            return lines.phase, lines.peaks[..., 0] / lines.bins_per_cell
        width *= _SHRINK


def focus(histories: Tensor, along: Tensor, phase: Tensor) -> Tensor:
    """`[items]`: the lines' summed log contrast once `phase` is removed.

    Each line has one vote, and one of mere speckle has none. An error in the pulses is in every
    line, so removing it wins the vote. A phase that flatters one odd object loses it.
    """
    lines = _Lines(histories, along, phase).power
    contrast = lines.square().mean(2) / (lines.mean(2).square() + 1e-30)
    return contrast.clamp(min=_SPECKLE_CONTRAST).log().sum(1)


class _Lines:
    """The spectra of histories, under the best phase so far."""

    def __init__(self, histories: Tensor, along: Tensor, phase: Tensor) -> None:
        items, pulses, count = histories.shape
        self.histories, self.along = histories.mT.contiguous(), along
        # Pulses go to the nearest slot of an even lattice, so gaps and uneven steps stay in place.
        self.slots = ((along + 0.5) * (pulses - 1)).round().long()[:, None].expand(-1, count, -1)
        self.length = next_fast_len(3 * pulses // 2, real=True)
        self.bins_per_cell = self.length / (pulses - 1)
        self.peaks = self.slots.new_zeros(items, count, 1)
        self.phase = phase
        self.spectra, self.power, self.sharpness = self._transform(self.phase)

    def attempt(self, update: Tensor, margin: float = 1.0) -> None:
        """Add `update` to the phase of those items whose lines it sharpens."""
        phase = self.phase + update
        spectra, powers, sharpness = self._transform(phase)
        worse = (sharpness <= margin * self.sharpness).nonzero()[:, 0]
        if len(worse) == len(phase):
            return
        if len(worse):
            phase[worse], spectra[worse] = self.phase[worse], self.spectra[worse]
            powers[worse], sharpness[worse] = self.power[worse], self.sharpness[worse]
        self.phase, self.spectra, self.power, self.sharpness = phase, spectra, powers, sharpness

    def centre(self, width: float) -> Tensor:
        """Move each peak to the brightest bin within `width` cells, and return those offsets."""
        reach = min(round(width * self.bins_per_cell), (self.length - 1) // 2)
        offsets = torch.arange(-reach, reach + 1, device=self.peaks.device)
        self.peaks += self._around(self.power, offsets).max(-1, keepdim=True)[1] - reach
        return offsets

    def estimate(self, width: float, cycles: float) -> Tensor:
        """The phase that windows of `width` cells share, smoothed to about `cycles`."""
        offsets = self.centre(width)
        size = next_fast_len(min(2 * len(offsets), self.length), real=True)
        smooth = torch.fft.ifft(self._around(self.spectra, offsets), size)
        steps = (smooth[..., 1:] * smooth[..., :-1].conj()).sum(1)
        if width > cycles:
            rates = torch.fft.fftfreq(size, self.bins_per_cell / size, device=steps.device)
            low_pass = (-((rates / cycles) ** 2)).exp()
            steps = torch.fft.ifft(torch.fft.fft(steps, size) * low_pass)[:, :-1]
        # The window starts at its lowest bin, which turns every step by the same angle.
        angles = (steps * cmath.rect(1, -math.tau * (len(offsets) // 2) / size)).angle()
        curve = torch.nn.functional.pad(angles.double().cumsum(-1), (1, 1))
        place = (self.along + 0.5) * (size / self.bins_per_cell)
        below = place.long()
        return torch.lerp(curve.gather(1, below), curve.gather(1, below + 1), place - below)

    def _around(self, lines: Tensor, offsets: Tensor) -> Tensor:
        return lines.gather(-1, (self.peaks + offsets) % self.length)

    def _transform(self, phase: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        turned = self.histories * turn(-phase).to(self.histories.dtype)[:, None]
        lattice = turned.new_zeros(*turned.shape[:2], self.length)
        spectra = torch.fft.fft(lattice.scatter_add_(2, self.slots, turned), norm="forward")
        powers = power(spectra)
        return spectra, powers, torch.linalg.vector_norm(powers, dim=(1, 2))


def _unwindowed(histories: Tensor, live: Tensor) -> Tensor:
    """The phase from neighbouring pulses alone, which follows an error that jumps at every one.

    The steps of a line are those of the error, turned by the line's Doppler: a matrix of rank one.
    """
    held = histories.take_along_dim(latest(live)[..., None], 1)
    steps = histories[:, 1:] * held[:, :-1].conj()
    shared = steps.take_along_dim(power(steps).sum(1, keepdim=True).argmax(2, keepdim=True), 2)
    for _ in range(3):
        shared = steps @ (steps.mH @ shared.sgn())
    shared = shared[..., 0].sgn()
    angles = (shared * shared.sum(1, keepdim=True).conj()).angle() * live[:, 1:]
    return torch.nn.functional.pad(angles.double().cumsum(-1), (1, 0))


def latest(live: Tensor) -> Tensor:
    """For each pulse, the nearest live one that is not after it, or else the first live one."""
    index = torch.arange(live.shape[1], device=live.device)
    return torch.where(live, index, live.byte().argmax(1, keepdim=True)).cummax(1)[0]
