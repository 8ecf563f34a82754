"""Reads a channel's samples in blocks, as complex64 spectra with the sign of the sum."""

from __future__ import annotations

from io import FileIO

import numpy as np
import torch
from torch import Tensor

from torchsar.io.cphd.layout import Channel, Layout
from torchsar.plan import costs
from torchsar.scene import Array


def spectrum_length(layout: Layout, channel: Channel) -> int:
    """How many frequencies a vector has, once it is in the FX domain."""
    return channel.samples if layout.domain == "FX" else int(costs.fft_size(channel.samples))


class Signal:
    """An open channel. It reads with plain calls: a memory map would count as memory in use."""

    def __init__(self, stream: FileIO, layout: Layout, channel: Channel, conjugate: bool) -> None:
        self.stream, self.layout, self.channel, self.conjugate = stream, layout, channel, conjugate
        self.buffer = np.empty(0, layout.component)
        self.spoiled = 0  # vectors whose samples were not finite

    def read(self, rows: Array, columns: slice, out: Tensor) -> None:
        """Fill `out` with some frequencies of some vectors."""
        if self.layout.domain == "FX":
            return self._convert(rows, columns, out)
        samples, length = self.channel.samples, spectrum_length(self.layout, self.channel)
        echoes = out.new_zeros(len(rows), length)
        self._convert(rows, slice(0, samples), echoes[:, :samples])
        spectra = torch.fft.fft(echoes.roll(-(samples // 2), 1))
        out.copy_(torch.fft.fftshift(spectra, 1)[:, columns])

    def _convert(self, rows: Array, columns: slice, out: Tensor) -> None:
        parts = torch.view_as_real(out).flatten(1)
        np.copyto(parts.numpy(), self._stored(rows, columns))
        if self.layout.format == "CF8" and not parts.sum().isfinite():
            spoiled = ~parts.isfinite().all(1)
            out[spoiled] = 0
            self.spoiled += int(spoiled.sum())
        if self.conjugate:
            out.conj_physical_()

    def _stored(self, rows: Array, columns: slice) -> Array:
        """`[rows, 2 columns]` components, as the file holds them."""
        first, count, width = columns.start, columns.stop - columns.start, self.channel.samples
        whole = 2 * count > width and (np.diff(rows) == 1).all()
        shape = len(rows), 2 * (width if whole else count)
        if self.buffer.size < shape[0] * shape[1]:
            self.buffer = np.empty(shape[0] * shape[1], self.layout.component)
        stored = self.buffer[: shape[0] * shape[1]].reshape(shape)
        if whole:
            self._fill(stored, int(rows[0]) * width)
            return stored[:, 2 * first : 2 * (first + count)]
        for row, target in zip(rows.tolist(), stored, strict=True):
            self._fill(target, row * width + first)
        return stored

    def _fill(self, target: Array, sample: int) -> None:
        start = self.layout.signal.offset + self.channel.signal_offset
        self.stream.seek(start + 2 * sample * target.itemsize)
        left = target.reshape(-1).view(np.uint8).data
        while len(left):
            if not (count := self.stream.readinto(left)):
                raise ValueError("it was truncated while it was being read")
            left = left[count:]
