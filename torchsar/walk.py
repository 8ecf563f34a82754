"""Walks a plan's tree, forwards or backwards, on any back end.

The walk is depth first over batches of nodes, so memory stays bounded, the lower levels stay in
cache, and no call is long enough to delay Ctrl-C. Signals are `[layers, nodes, pulses,
frequencies]`, where layers are the batch items that share a geometry.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterator

import torch
from torch import Tensor

from torchsar import progress
from torchsar.backends import Backend
from torchsar.geometry import LIGHT_SPEED
from torchsar.memory import slices
from torchsar.stages import (
    Backproject,
    Compress,
    Decimate,
    Gate,
    Plan,
    Polar,
    Resampling,
)

LARGEST_BATCH = 4  # of profiles, in the back end's batches
CALL_PULSES = 512  # keeps float32 running sums short
_CPU_PAIRS, _GPU_PAIRS = 1 << 31, 1 << 38  # pixel-pulse pairs in one call: about a second
_SAMPLED_ROWS = 32  # in a block of polar format's pixels


class Buffers:
    """Memory that is reused across batches, since fresh pages cost more than most stages."""

    def __init__(self, backend: Backend, like: Tensor) -> None:
        self.backend, self.like = backend, like
        self.held: dict[int, Tensor] = {}

    def __call__(self, key: int, shape: tuple[int, ...], zeros: bool) -> Tensor:
        size, held = math.prod(shape), self.held.get(key)
        if held is None or held.numel() < size:
            self.held[key] = self.backend.allocate(shape, self.like, zeros=zeros)
            return self.held[key]
        view = held.view(-1)[:size].view(shape)
        return view.zero_() if zeros else view


class Walk:
    """`rate` is the share of the whole call that a predicted second of this walk stands for."""

    def __init__(self, plan: Plan, buffers: Buffers, image: Tensor, adjoint: bool, rate: float):
        self.plan, self.buffer, self.image, self.adjoint = plan, buffers, image, adjoint
        self.backend, self.rate = buffers.backend, rate
        sample_bytes = len(image) * image.itemsize  # over all layers
        self.batch = max(1, self.backend.batch_bytes(image.device) // sample_bytes)

    def descend(self, depth: int, nodes: slice, signal: Tensor) -> None:
        """Form the nodes' pixels from `signal` or, in the adjoint, add their echo to it."""
        if depth == len(self.plan.levels):
            if isinstance(last := self.plan.last, Polar):
                return self.polar(last, nodes, signal)
            return self.backproject(last, nodes, signal)
        level = self.plan.levels[depth]
        for parents, children in self.families(level, nodes):
            above = signal[:, _shift(parents, -nodes.start)]
            below = self.buffer(depth, (len(signal), _length(children), *level.shape), self.adjoint)
            if self.adjoint:
                self.descend(depth + 1, children, below)
            if isinstance(level, Gate):
                self.gate(level, parents, children, above, below)
            else:
                self.decimate(level, parents, children, above, below)
            progress.advance(self.rate * level.cost * _length(children) / len(level.parent))
            if not self.adjoint:
                self.descend(depth + 1, children, below)

    def families(self, level: Gate | Decimate, nodes: slice) -> Iterator[tuple[slice, slice]]:
        """Batches of children with their parents. A gate's siblings share a transform."""
        first, most = level.first_child, max(1, self.batch // math.prod(level.shape))
        start = first[nodes.start]
        while start < first[nodes.stop]:
            parent = bisect_right(first, start) - 1
            stop = min(start + most, first[nodes.stop])
            end = bisect_right(first, stop) - 1  # the parents that would be finished
            if end > parent or isinstance(level, Gate):
                stop = first[max(end, parent + 1)]
            yield slice(parent, max(end, parent + 1)), slice(start, stop)
            start = stop

    def pieces(self, signal: Tensor, length: int, pixels: int = 0) -> Iterator[tuple[slice, slice]]:
        """The signal's nodes and pulses, in pieces that make one batch at `length` bins a pulse.

        `pixels` is the number in a tile, if the profiles are to be backprojected.
        """
        layers, nodes, pulses, _ = signal.shape
        # Where there are more pixels than bins, longer runs of pulses save passes over them.
        size = max(self.batch, min(4 * pixels, LARGEST_BATCH * self.batch))
        rows = run = max(size // length, 1)
        if pixels:
            pairs = _CPU_PAIRS if signal.is_cpu else _GPU_PAIRS
            rows = max(min(rows, pairs // (layers * pixels)), 1)
            run = min(rows, CALL_PULSES)
        for group in slices(0, nodes, max(1, rows // min(pulses, run))):
            for part in slices(0, pulses, run):
                yield group, part

    def compress(self, stage: Compress, spectra: Tensor, nodes: slice, pulses: slice) -> Tensor:
        """The range profiles of `spectra`, or in the adjoint, zeros to collect them in."""
        padded = self.buffer(-1, (*spectra.shape[:3], stage.length), self.adjoint)
        if self.adjoint:
            return padded
        self.backend.pad(spectra, padded, _part(stage.gain, nodes, pulses), stage.weights, False)
        return torch.fft.ifft(padded, norm="forward")

    def expand(
        self, stage: Compress, profiles: Tensor, spectra: Tensor, nodes: slice, pulses: slice
    ) -> None:
        """The adjoint of `compress`, added to `spectra`."""
        gain = _part(stage.gain, nodes, pulses)
        self.backend.pad(torch.fft.fft(profiles), spectra, gain, stage.weights, True)

    def gate(
        self, level: Gate, parents: slice, children: slice, above: Tensor, below: Tensor
    ) -> None:
        bins = max(level.compress.length, _length(children) * level.shape[1] // _length(parents))
        for group, pulses in self.pieces(above, bins):
            nodes = _shift(group, parents.start)
            family = slice(level.first_child[nodes.start], level.first_child[nodes.stop])
            spectra, strips = (
                above[:, group, pulses],
                below[:, _shift(family, -children.start), pulses],
            )
            parent = level.parent[family] - nodes.start
            tables = parent, level.center[family, pulses], level.phase[family, pulses], level.taper
            profiles = self.compress(level.compress, spectra, nodes, pulses)
            if self.adjoint:
                self.backend.cut(torch.fft.ifft(strips, norm="forward"), profiles, *tables, True)
                self.expand(level.compress, profiles, spectra, nodes, pulses)
            else:
                cut = self.buffer(-2, strips.shape, zeros=False)
                self.backend.cut(profiles, cut, *tables, False)
                del profiles
                strips.copy_(torch.fft.fft(cut))

    def decimate(
        self, level: Decimate, parents: slice, children: slice, above: Tensor, below: Tensor
    ) -> None:
        self.backend.decimate(
            *((below, above) if self.adjoint else (above, below)),
            None if level.gain is None else level.gain[parents],
            level.parent[children] - parents.start,
            level.phase[children],
            level.slope[children],
            level.order,
            level.first,
            level.weights,
            self.adjoint,
        )

    def backproject(self, last: Backproject, nodes: slice, signal: Tensor) -> None:
        for group, pulses in self.pieces(signal, last.compress.length, math.prod(last.tile)):
            chosen = _shift(group, nodes.start)
            whole = (_length(group), _length(pulses)) == signal.shape[1:3]
            spectra = signal if whole else signal[:, group, pulses]
            profiles = self.compress(last.compress, spectra, chosen, pulses)
            if self.adjoint:
                self.backend.backproject(self.image, profiles, *_tables(last, chosen, pulses), True)
                self.expand(last.compress, profiles, spectra, chosen, pulses)
            else:
                self.backend.backproject(
                    profiles, self.image, *_tables(last, chosen, pulses), False
                )
            del profiles
            done = _length(group) * _length(pulses) / last.reference.numel()
            progress.advance(self.rate * last.cost * done)

    def differentiate(self, samples: Tensor, points: Tensor | None) -> tuple[Tensor, Tensor]:
        """The gradients for the antennas and the reference. That for `points` is added there."""
        last, count = self.plan.last, samples.shape[-1]
        assert isinstance(last, Backproject)
        antennas, reference = torch.zeros_like(last.antennas), torch.zeros_like(last.reference)
        n = torch.arange(count, device=samples.device) - count // 2
        pixels = math.prod(self.image.shape[2:])
        for nodes, pulses in self.pieces(samples, last.compress.length, pixels):
            carrier, step = last.band[nodes, :2, pulses, None].unbind(1)
            wavenumber = (4 * math.pi / LIGHT_SPEED * (carrier + n * step)).to(last.kernel.dtype)
            spectra = samples[:, nodes, pulses] * wavenumber
            profiles = self.compress(last.compress, spectra, nodes, pulses)
            outputs = antennas[nodes, ..., pulses], reference[nodes, pulses], points
            self.backend.backproject_gradient(
                profiles, self.image, *outputs, *_tables(last, nodes, pulses)
            )
        return antennas, reference

    def polar(self, last: Polar, nodes: slice, signal: Tensor) -> None:
        layers, _, pulses, _ = signal.shape
        for group in slices(0, _length(nodes), max(1, self.batch // math.prod(last.size))):
            chosen, strips = _shift(group, nodes.start), signal[:, group]
            columns = self.buffer(-2, (layers, _length(group), last.cells[1], pulses), zeros=False)
            padded = self.buffer(-1, (layers, _length(group), *last.size), zeros=True)
            tables = (
                *(last.tiles[chosen], last.probes, last.mix[chosen], last.frame, last.field),
                *(last.shear, last.kernel, last.gain, *last.tile, _SAMPLED_ROWS),
            )
            if self.adjoint:
                self.backend.sample(self.image, padded, *tables, True)
                rectangle = _middle(torch.fft.fft2(padded), last.cells)
                self.resample(rectangle.mT, columns, last.azimuth, last.kernel, chosen, False)
                self.resample(columns.mT, strips, last.ranges, last.kernel, chosen, True)
            else:
                rectangle = _middle(padded, last.cells)
                self.resample(strips, columns.mT, last.ranges, last.kernel, chosen, False)
                self.resample(columns, rectangle.mT, last.azimuth, last.kernel, chosen, True)
                self.backend.sample(
                    torch.fft.ifft2(padded, norm="forward"), self.image, *tables, False
                )
            progress.advance(self.rate * last.cost * _length(group) / len(last.tiles))

    def resample(
        self,
        source: Tensor,
        target: Tensor,
        stage: Resampling,
        kernel: Tensor,
        nodes: slice,
        spread: bool,
    ) -> None:
        ramp = None if stage.ramp is None else stage.ramp[nodes]
        tables = stage.along[nodes], stage.place[nodes], ramp, stage.gain[nodes], stage.weights
        self.backend.resample(source, target, *tables, kernel, spread)


def _middle(padded: Tensor, cells: tuple[int, int]) -> Tensor:
    top, left = (
        size // 2 - count // 2 for size, count in zip(padded.shape[2:], cells, strict=True)
    )
    return padded[:, :, top : top + cells[0], left : left + cells[1]]


def _tables(last: Backproject, nodes: slice, pulses: slice) -> tuple[object, ...]:
    antennas, band = last.antennas, last.band
    if _length(pulses) < band.shape[-1]:
        antennas, band = antennas[..., pulses], band[..., pulses]
    fixed = (
        last.frame,
        last.field,
        last.shear,
        last.kernel,
        *last.tile,
        last.block_rows,
        last.phase_error,
        last.overhang,
    )
    return _rows(last.tiles, nodes), _part(last.reference, nodes, pulses), antennas, band, *fixed


# Indexing a tensor costs microseconds, which small images notice: these two skip it when they can.
def _rows(tensor: Tensor, rows: slice) -> Tensor:
    return tensor if _length(rows) == tensor.shape[0] else tensor[rows]


def _part(table: Tensor | None, nodes: slice, pulses: slice) -> Tensor | None:
    if table is None or table.shape == (_length(nodes), _length(pulses)):
        return table
    return table[nodes, pulses]


def _length(part: slice) -> int:
    return part.stop - part.start


def _shift(part: slice, by: int) -> slice:
    return slice(part.start + by, part.stop + by)
