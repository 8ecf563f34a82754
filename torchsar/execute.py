"""Walks a plan's tree, forwards or backwards, on any back end.

The walk is depth first over batches of nodes, so memory stays bounded, the lower levels stay in
cache, and no call is long enough to delay Ctrl-C. Signals are `[layers, nodes, pulses,
frequencies]`, where layers are the batch items that share a geometry.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from torchsar import memory, progress
from torchsar.backends import Backend
from torchsar.geometry import LIGHT_SPEED
from torchsar.stages import Backproject, Compress, Decimate, Gate, Plan

_LAYER_BYTES = 1 << 26  # working memory up to which layers run together
_CPU_PAIRS, _GPU_PAIRS = 1 << 31, 1 << 38  # pixel-pulse pairs in one call: about a second
_SHARED_LAYERS = 8  # as kLayerGroup in csrc/cpu/backproject.h
_LARGEST_BATCH = 4  # of profiles, in the back end's batches
_CALL_PULSES = 512  # keeps float32 running sums short


def run(plans: Sequence[Plan], backend: Backend, signal: Tensor, adjoint: bool) -> Tensor:
    """`[layers, items, ...]` samples to images or, with `adjoint`, images to samples.

    There is one plan for all the items, or one for each.
    """
    layers, items = signal.shape[:2]
    shape = (layers, items, *(plans[0].samples if adjoint else plans[0].shape))
    each = max(_layer_bytes(plan, signal.itemsize) for plan in plans)
    batch = backend.batch_bytes(signal.device)
    # Layers that run together share the range arithmetic, but too many leave each call few pulses.
    profiles = plans[0].last.compress.length * min(plans[0].last.reference.shape[1], _CALL_PULSES)
    most = max(_SHARED_LAYERS, _LARGEST_BATCH * batch // (profiles * signal.itemsize))
    together = max(1, min(layers, most, max(_LAYER_BYTES, batch) // max(each, 1)))
    needed = math.prod(shape) * signal.itemsize + together * each
    memory.require(needed, signal.device, f"a result of shape {list(shape[2:])} x {layers * items}")

    result = backend.allocate(shape, signal, zeros=True)
    pair, roots = (result, signal) if adjoint else (signal, result), slice(0, items // len(plans))
    for item, plan in enumerate(plans):
        samples, image = pair if len(plans) == 1 else (part[:, item, None] for part in pair)
        image = image.mT if plan.transposed else image
        for group in _slices(0, layers, together):
            share = _length(group) / layers / len(plans)
            walk = _Walk(plan, backend, _rows(image, group), adjoint, share)
            walk.descend(0, roots, _rows(samples, group))
    return result


def gradient(
    plan: Plan, backend: Backend, samples: Tensor, image: Tensor, for_points: bool
) -> tuple[Tensor, Tensor, Tensor | None]:
    """The derivatives of `Re <image, run(samples)>`, for a plan with no levels.

    Returns:
        Those by the antennas `[items, legs, pulses, 3]`, by the reference ranges `[items, pulses]`
        and, if asked for, by the pixels' positions `[items, rows, columns, 3]`.
    """
    last, count = plan.last, samples.shape[-1]
    image = image.mT if plan.transposed else image
    antennas, reference = torch.zeros_like(last.antennas), torch.zeros_like(last.reference)
    memory.require(for_points * 24 * image[0].numel(), image.device, "the gradient for this grid")
    points = reference.new_zeros(*image.shape[1:], 3) if for_points else None
    n = torch.arange(count, device=samples.device) - count // 2
    walk = _Walk(plan, backend, image, adjoint=False, share=0.0)
    for nodes, pulses in walk.pieces(samples, last.compress, math.prod(plan.shape)):
        carrier, step = last.band[nodes, :, pulses, None].unbind(1)
        wavenumber = (4 * math.pi / LIGHT_SPEED * (carrier + n * step)).to(last.kernel.dtype)
        profiles = walk.compress(
            last.compress, samples[:, nodes, pulses] * wavenumber, nodes, pulses
        )
        outputs = antennas[nodes, ..., pulses], reference[nodes, pulses], points
        backend.backproject_gradient(profiles, image, *outputs, *_tables(last, nodes, pulses))
    if points is not None and plan.transposed:
        points = points.transpose(1, 2)
    return antennas.mT, reference, points


def working_memory(plan: Plan, backend: Backend, itemsize: int) -> int:
    """Bytes beyond the input and the output, for one layer."""
    batches = len(plan.levels) + 2 * _LARGEST_BATCH
    return _layer_bytes(plan, itemsize) + batches * backend.batch_bytes(plan.last.tiles.device)


def _layer_bytes(plan: Plan, itemsize: int) -> int:
    """The smallest batch of each level: all of a gate's children, or one decimated child."""
    total = 0
    for level in plan.levels:
        family = (
            -(-len(level.parent) // (len(level.first_child) - 1)) if isinstance(level, Gate) else 1
        )
        total += family * math.prod(level.shape) * itemsize
    return total


class _Walk:
    def __init__(self, plan: Plan, backend: Backend, image: Tensor, adjoint: bool, share: float):
        self.plan, self.backend, self.image, self.adjoint = plan, backend, image, adjoint
        self.rate = share / plan.cost
        sample_bytes = len(image) * image.itemsize  # over all layers
        self.batch = max(1, backend.batch_bytes(image.device) // sample_bytes)
        self.buffers: dict[int, Tensor] = {}

    def descend(self, depth: int, nodes: slice, signal: Tensor) -> None:
        """Form the nodes' pixels from `signal` or, in the adjoint, add their echo to it."""
        if depth == len(self.plan.levels):
            return self.backproject(self.plan.last, nodes, signal)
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

    def pieces(
        self, signal: Tensor, compress: Compress, pixels: int = 0
    ) -> Iterator[tuple[slice, slice]]:
        """The signal's nodes and pulses, in pieces whose profiles make one batch.

        `pixels` is the number in a tile, if the profiles are to be backprojected.
        """
        layers, nodes, pulses, _ = signal.shape
        # Where there are more pixels than bins, longer runs of pulses save passes over them.
        size = max(self.batch, min(4 * pixels, _LARGEST_BATCH * self.batch))
        rows = run = max(size // compress.length, 1)
        if pixels:
            pairs = _CPU_PAIRS if signal.is_cpu else _GPU_PAIRS
            rows = max(min(rows, pairs // (layers * pixels)), 1)
            run = min(rows, _CALL_PULSES)
        for group in _slices(0, nodes, max(1, rows // min(pulses, run))):
            for part in _slices(0, pulses, run):
                yield group, part

    def buffer(self, key: int, shape: tuple[int, ...], zeros: bool) -> Tensor:
        """Memory that is reused across batches, since fresh pages cost more than most stages."""
        size, held = math.prod(shape), self.buffers.get(key)
        if held is None or held.numel() < size:
            self.buffers[key] = self.backend.allocate(shape, self.image, zeros=zeros)
            return self.buffers[key]
        view = held.view(-1)[:size].view(shape)
        return view.zero_() if zeros else view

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
        for group, pulses in self.pieces(above, level.compress):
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
        for group, pulses in self.pieces(signal, last.compress, math.prod(last.tile)):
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
    )
    return _rows(last.tiles, nodes), _part(last.reference, nodes, pulses), antennas, band, *fixed


# Indexing a tensor costs microseconds, which small images notice: these two skip it when they can.
def _rows(tensor: Tensor, rows: slice) -> Tensor:
    return tensor if _length(rows) == tensor.shape[0] else tensor[rows]


def _part(table: Tensor | None, nodes: slice, pulses: slice) -> Tensor | None:
    if table is None or table.shape == (_length(nodes), _length(pulses)):
        return table
    return table[nodes, pulses]


def _slices(start: int, stop: int, most: int) -> list[slice]:
    """The fewest nearly equal slices of at most `most`."""
    total = stop - start
    parts = -(-total // most)
    return [
        slice(start + k * total // parts, start + (k + 1) * total // parts) for k in range(parts)
    ]


def _length(part: slice) -> int:
    return part.stop - part.start


def _shift(part: slice, by: int) -> slice:
    return slice(part.start + by, part.stop + by)
