"""Chirp scaling: range migration removed by transforms and products alone.

In each row of the spectrum, the radial wavenumber is nearly a line, `offset + scale (k - center)`.
So the row's image is its range profile stretched by `scale`. Four chirps stretch it exactly:

1. In frequency, `exp(-j (k - center)^2 / (2 rate))` spreads every scatterer into a short chirp.
2. In range, `exp(j rate (scale - 1) r^2 / 2)` moves each chirp's centre in proportion to its range.
3. In frequency, the matched filter of `rate scale` compresses it again.
4. In range, `exp(-j rate scale (scale - 1) r^2 / 2)` removes the phase that is left.

The samples are already compressed, so the rate is free, and the chirp is made as short as the spare
bandwidth allows. The middle range is focused exactly. Elsewhere the line's misfit remains.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.fft import fft, ifft

from torchsar.raw.chirp import phasor
from torchsar.stripmap.former import StripFormer
from torchsar.stripmap.strip import Strip, across

_MOST_MISFIT = 0.35  # radians of quadratic phase at the band's edge: 0.26 dB on the first sidelobe
_SPARE_USED = 0.5  # the share of the spare band that step 2 may fill
_SHORTEST, _GUARD = 8, 4  # pixels in half a chirp, at least, and pixels for its tails


class ChirpScaling(StripFormer):
    """Stripmap focusing with no interpolation. It suits narrow bands and small squints.

    The default swath leaves out the ends of the samples' range, where the chirps would wrap round.
    A swath too deep for the method is refused. See `StripFormer` for the arguments.
    """

    def _adapt(self, strip: Strip, chosen: bool) -> Strip:
        _, scale, curvature = _fit(strip, strip.kx())
        stretch, change = scale.max().item(), (scale - 1).abs().max().item()
        spare = 1 - stretch * len(strip.line.wavenumbers) / strip.cells
        if spare < 0.02:
            raise ValueError(
                f"chirp scaling stretches the band by up to {stretch:.3g} times here, and needs "
                "room beyond that: raise oversampling, or use RangeMigration"
            )
        # Half a chirp is `growth` times the furthest offset long. Both must fit in half a period.
        growth = stretch * change / (_SPARE_USED * spare)
        room = strip.period / 2 - _GUARD * strip.pitch
        unwrapped = min(room / (stretch + growth), (room - _SHORTEST * strip.pitch) / stretch)
        if not chosen and unwrapped > strip.pitch:
            strip = strip.narrowed(unwrapped)
        furthest = strip.offsets.abs().max().item()
        focused = (_MOST_MISFIT / curvature.max()).item()
        if furthest > min(unwrapped, focused):
            cause = "defocus" if focused < unwrapped else "wrap round"
            raise ValueError(
                f"chirp scaling would {cause} at the ends of this swath, which is "
                f"{2 * furthest:.5g} m deep. With this band, beam and squint it can form "
                f"{2 * max(min(unwrapped, focused) - strip.pitch, 0):.5g} m: give such a swath, "
                "or use RangeMigration or backprojection"
            )
        self._rate = math.pi / strip.pitch / max(growth * furthest, _SHORTEST * strip.pitch)
        return strip

    def _stage(self, kx: Tensor, like: Tensor) -> _Scaling:
        strip, line, cells = self._strip, self._strip.line, self._strip.cells
        offset, scale, _ = _fit(strip, kx)
        rate, center, count = self._rate, cells // 2, len(line.wavenumbers)
        index = torch.arange(cells, dtype=torch.float64, device="cpu")
        r, baseband = (index - center) * strip.pitch, line.wavenumbers - line.center_wavenumber
        padded = ((index + center) % cells - center) * line.wavenumber_step
        # The linear terms put the middle range at `center`, and the middle frequency at zero.
        spread = -(baseband**2) / (4 * math.pi * rate) - index[:count] * center / cells
        move = rate * (scale - 1) * r**2 / (4 * math.pi) - count // 2 * (index - center) / cells
        left = offset * strip.offsets - rate * scale * (scale - 1) * strip.offsets**2 / 2
        tables = (
            strip.before(kx, spread),
            phasor(move),
            phasor(padded**2 / (4 * math.pi * rate * scale)) / (cells * scale.sqrt()),
            strip.after(kx, left / (2 * math.pi)),
        )
        first = center - strip.shape[1] // 2
        return _Scaling(slice(first, first + strip.shape[1]), *(t.to(like) for t in tables))


@dataclass(frozen=True)
class _Scaling:
    columns: slice
    spread: Tensor
    move: Tensor
    compress: Tensor
    finish: Tensor

    def forward(self, spectrum: Tensor) -> Tensor:
        chirps = ifft(spectrum * self.spread, self.move.shape[-1], norm="forward")
        profiles = ifft(fft(chirps.mul_(self.move)).mul_(self.compress), norm="forward")
        return profiles[..., self.columns].mul_(self.finish)

    def adjoint(self, focused: Tensor) -> Tensor:
        profiles = focused.new_zeros(*focused.shape[:-1], self.move.shape[-1])
        profiles[..., self.columns] = focused * self.finish.conj()
        chirps = ifft(fft(profiles).mul_(self.compress.conj()), norm="forward")
        spectrum = fft(chirps.mul_(self.move.conj()))
        return spectrum[..., : self.spread.shape[-1]].mul_(self.spread.conj())


def _fit(strip: Strip, kx: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's offset and scale, and the phase per metre that curvature puts on its band's edge.

    The line is fitted over the part of the band that the beam holds.
    """
    low, high = strip.lit(kx)
    k, cosine = (low + high) / 2, math.cos(strip.squint)
    ky = across(kx, k)
    scale, curvature = cosine * k / ky, cosine * (kx * (high - low)) ** 2 / (8 * ky**3)
    offset = strip.radial(kx, k) - curvature / 3 - scale * (k - strip.line.center_wavenumber)
    return offset, scale, curvature
