"""The last fraction of a radian, as a weighted mean with its noise filtered out.

Once a history is nearly constant, its imaginary part over its mean is the phase error plus
clutter, and its real part is clutter alone. So each scatterer shows how far it can be trusted at
each rate of change: a neighbour ten cells away spoils it at ten cycles, and only there.
"""

from __future__ import annotations

import math

import torch
from scipy.fft import next_fast_len
from torch import Tensor

from torchsar.autofocus.coarse import latest
from torchsar.autofocus.job import modes
from torchsar.signals import power, turn

_MOST_MODES = 80
_SPECKLE = 10.0  # the power, over its surroundings, that the brightest speckle reaches


class Refiner:
    """Estimates over one aperture, whose `along` and `live` are as in `Aperture`."""

    def __init__(self, along: Tensor, live: Tensor) -> None:
        self.along, self.live, self.held = along, live, latest(live)
        self.count = live.sum(1).clamp(min=1)[:, None]
        gaps = along.gather(1, self.held).diff()
        between = gaps.where(gaps > 0, math.nan)
        self.usual = between.nanmedian(1, keepdim=True)[0].nan_to_num(1.0)  # between pulses
        self.gaps = gaps / self.usual
        self.modes = modes(along, live, min(_MOST_MODES, max(2, along.shape[1] // 2)))
        self.line = (along - self.mean(along)) * live
        self.slope = self.line / (self.line.square().sum(1, keepdim=True) + 1e-30)

    def mean(self, values: Tensor) -> Tensor:
        return (values * self.live).sum(1, keepdim=True) / self.count

    def tilt(self, phase: Tensor) -> Tensor:
        """`[items, 1]`: the cells by which this phase shifts the image."""
        return (phase * self.slope).sum(1, keepdim=True) / math.tau

    def doppler(self, histories: Tensor) -> Tensor:
        """`[items, lines]`: the cells from each line's centre to its peak, if under half of one."""
        weights = torch.stack([self.live / self.count, self.slope], 1).to(histories.dtype)
        mean, slope = (weights @ histories).unbind(1)
        tangent = (slope * mean.conj()).imag / (power(mean) + 1e-30)
        return (tangent / 2).atan() / math.pi

    def refine(self, histories: Tensor, phase: Tensor) -> Tensor:
        """A better phase than the one already removed from `[items, pulses, lines]` histories."""
        mean = histories.sum(1, keepdim=True) / self.count[..., None]
        ratios = histories * (mean.conj() / (power(mean) + 1e-30))
        parts = torch.cat([ratios.real - self.live[..., None].float(), ratios.imag], 2)

        # Slow changes are measured in modes, which respect ends and gaps, and the rest by an FFT.
        basis = self.modes.float()
        slow = basis.mT @ parts
        size = next_fast_len(phase.shape[1], real=True)
        fast = torch.fft.rfft(parts - basis @ slow, size, dim=1)
        phase = self.unwrapped(phase)
        own_slow = (phase[:, None] @ self.modes)[:, 0]
        own_fast = torch.fft.rfft((phase - self._curve(own_slow)) * self.live, size)

        # Speckle that was picked for its brightness would vote for leaving the phase as it is.
        clutter = slow[:, 2:].square().mean(1).unflatten(-1, (2, -1))[:, 0] * 2 / self.count
        trust = (1 - _SPECKLE * clutter).clamp(min=0.05)[:, None] * (power(mean) > 0)
        slow = _filtered(slow[:, 2:], own_slow[:, 2:], trust)
        rest = torch.fft.irfft(_filtered(fast, own_fast, trust), size)[:, : phase.shape[1]]
        rest = rest - self._curve((rest[:, None] @ self.modes)[:, 0])
        return (self._curve(torch.nn.functional.pad(slow, (2, 0))) + rest).gather(1, self.held)

    def without_ripple(self, phase: Tensor, least: float) -> Tensor:
        """The phase less what is faster than its strong modes, if that is under `least` rad rms."""
        weights = (phase[:, None] @ self.modes)[:, 0]
        index = torch.arange(weights.shape[1], device=phase.device)
        strong = _local(weights.square() / self.count, 1) > (least / 2) ** 2
        band = 1.25 * (index * strong).amax(1, keepdim=True) + 8  # with room for their tail
        smooth = self._curve(weights * (index <= band)).gather(1, self.held)
        faint = self.rms(phase - smooth)[:, None] < least
        return smooth.where(faint & (band < index[-1]), phase)

    def rms(self, phase: Tensor) -> Tensor:
        return (phase * self.live).norm(dim=1) / self.count[:, 0].sqrt()

    def unwrapped(self, phase: Tensor) -> Tensor:
        """The phase with whole turns added, so that each step is the one its neighbours suggest."""
        phase = phase.gather(1, self.held)
        steps, gaps = phase.diff(), self.gaps
        nearby = turn(steps) * ((gaps - 1).abs() < 0.5)
        mean = torch.view_as_complex(_local(torch.view_as_real(nearby), 4))
        local = (gaps < 8) & (mean.abs() > 0.3)
        slope = mean.angle().where(local, nearby.sum(1, keepdim=True).angle())
        slips = ((steps - slope * gaps) / math.tau).round().cumsum(1)
        return phase - math.tau * torch.nn.functional.pad(slips, (1, 0))

    def _curve(self, weights: Tensor) -> Tensor:
        return (self.modes @ weights[..., None])[..., 0]


def _filtered(parts: Tensor, own: Tensor, trust: Tensor) -> Tensor:
    """The Wiener estimate of each coefficient of the whole phase error.

    Args:
        parts: `[items, coefficients, 2 lines]`, of the real parts and then the imaginary ones.
        own: `[items, coefficients]`, of the phase already removed.
    """
    square = power if parts.is_complex() else torch.square
    real, imaginary = parts.chunk(2, -1)

    def mean(values: Tensor, weights: Tensor) -> Tensor:
        return torch.linalg.vecdot(weights.to(values.dtype), values) / (weights.sum(-1) + 1e-30)

    clutter = _local(square(real), 4) + 1e-8
    spread = square(imaginary - mean(imaginary, trust / clutter)[..., None])
    clutter = (clutter + _local(spread, 4)) / 2
    weights, floor = trust / clutter, clutter.median(1, keepdim=True)[0]
    # Rows of like scatterers disturb most lines at the same rate, and that does not average out.
    # A mean of roots ignores the few lines that have a neighbour by chance.
    shared = mean((clutter - 4 * floor).clamp(min=0).sqrt(), trust / floor).square() / 4
    noise = torch.maximum(1 / weights.sum(-1), shared)
    whole = own + mean(imaginary, weights)
    signal_to_noise = _local(square(whole), 3) / noise
    return whole * (1 - (2 / signal_to_noise).square()).clamp(min=0)


def _local(values: Tensor, reach: int) -> Tensor:
    """The mean over `reach` places each way along dimension 1."""
    columns = values.reshape(*values.shape[:2], 1, -1).movedim(-1, 1)  # channels last, so quick
    means = torch.nn.functional.avg_pool2d(
        columns, (2 * reach + 1, 1), 1, (reach, 0), count_include_pad=False
    )
    return means.movedim(1, -1).reshape(values.shape)
