"""Range migration, or omega-k: the Stolt mapping, by polar format's resampler.

Each row of the spectrum is a Fourier sum over unevenly spaced radial wavenumbers. The samples are
spread onto even ones, transformed, and divided by the interpolator's response. Spreading, unlike
reading between the samples, is as accurate at the band's sharp edges as it is inside.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.fft import fft, ifft

from torchsar import backends
from torchsar.bump import design
from torchsar.stripmap.former import StripFormer

_TAPS, _OCCUPANCY = 8, 0.76  # an error of -91 dB


class RangeMigration(StripFormer):
    """Stripmap focusing for any bandwidth, beam, squint and swath.

    See `StripFormer` for the arguments.
    """

    def _stage(self, kx: Tensor, like: Tensor) -> _Stolt:
        strip, bump = self._strip, design(_TAPS, _OCCUPANCY)
        k, columns = strip.line.wavenumbers, strip.shape[1]
        cells = next_fast_len(max(math.ceil(columns / bump.occupancy), 2 * bump.taps), real=True)
        # What lies below the least wavenumber is outside the beam, and has no weight.
        least = k[0].item() * math.cos(strip.beamwidth / 2)
        turns = (strip.radial(kx, k) - least).clamp(min=0) * (strip.pitch / (2 * math.pi))
        finish = strip.after(kx, least * strip.offsets / (2 * math.pi))
        finish *= torch.from_numpy(bump.weights(columns, cells))
        positions = (turns * cells).to(like.device)
        kernel = torch.tensor(bump.coefficients, dtype=like.real.dtype, device=like.device)
        return _Stolt(kernel, cells, strip.before(kx).to(like), positions, finish.to(like))


@dataclass(frozen=True)
class _Stolt:
    kernel: Tensor
    cells: int
    focus: Tensor
    positions: Tensor
    finish: Tensor

    def forward(self, spectrum: Tensor) -> Tensor:
        even = self._resample(spectrum * self.focus, spread=True)
        profiles, (near, far) = ifft(even, norm="forward"), self._halves()
        return torch.cat([profiles[..., near], profiles[..., far]], -1).mul_(self.finish)

    def adjoint(self, focused: Tensor) -> Tensor:
        profiles, (near, far) = focused.new_zeros(*focused.shape[:-1], self.cells), self._halves()
        weighted = focused * self.finish.conj()
        profiles[..., near], profiles[..., far] = weighted.tensor_split(
            [self.cells - near.start], -1
        )
        return self._resample(fft(profiles), spread=False).mul_(self.focus.conj())

    def _resample(self, signal: Tensor, spread: bool) -> Tensor:
        backend, (items, rows, _) = backends.choose("auto", signal.device), signal.shape
        count = self.cells if spread else self.positions.shape[-1]
        result = backend.allocate((items, 1, rows, count), signal, zeros=spread)
        as_given = torch.arange(2).to(self.positions)[:, None].expand(1, 2, rows)
        tables = self.positions[None], as_given, None, None, None, self.kernel
        backend.resample(signal[:, None], result, *tables, spread)
        return result[:, 0]

    def _halves(self) -> tuple[slice, slice]:
        """Where a transform puts the columns before the middle one, and the rest."""
        columns = self.finish.shape[-1]
        return slice(self.cells - columns // 2, self.cells), slice(columns - columns // 2)
