"""Every kernel in plain torch, for any device: the specification of the native ones.

A kernel reads `source` and writes `target`. With `adjoint` it applies the conjugate transpose, so
the two swap shapes, and it adds to `target`. `stages` describes the tables.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from torchsar import beam
from torchsar.geometry import LIGHT_SPEED

_ELEMENTS = 1 << 21  # in the largest temporary


def pad(
    source: Tensor, target: Tensor, gain: Tensor | None, weights: Tensor, adjoint: bool
) -> None:
    """Weight each pulse and zero-pad it, with sample `count // 2` first and wrapping round."""
    count, length = len(weights), (source if adjoint else target).shape[-1]
    slots = (torch.arange(count, device=source.device) - count // 2) % length
    scale = weights if gain is None else gain[..., None].to(weights.dtype) * weights
    if adjoint:
        target += source[..., slots] * scale
    else:
        target.zero_()[..., slots] = source * scale


def cut(
    source: Tensor,
    target: Tensor,
    parent: Tensor,
    center: Tensor,
    phase: Tensor,
    taper: Tensor,
    adjoint: bool,
) -> None:
    """Take the bins about `center` from the parent's profile in FFT order; taper and turn them."""
    count, (_, _, pulses, period) = len(taper), (target if adjoint else source).shape
    offsets = (torch.arange(count, device=source.device) + count // 2) % count - count // 2
    pulse = torch.arange(pulses, device=source.device)[:, None]
    index = parent[:, None, None], pulse, (center[..., None] + offsets) % period
    scale = _phasor(phase, source)[..., None] * taper
    if adjoint:
        _add_at(target, index, source * scale.conj())
    else:
        target.copy_(source[:, *index] * scale)


def decimate(
    source: Tensor,
    target: Tensor,
    gain: Tensor | None,
    parent: Tensor,
    phase: Tensor,
    slope: Tensor,
    order: Tensor,
    first: Tensor,
    weights: Tensor,
    adjoint: bool,
) -> None:
    """Turn each pulse by a ramp along frequency, and add it to `taps` of each child's pulses."""
    children, (pulses, taps) = source if adjoint else target.zero_(), weights.shape
    columns, starts = torch.arange(source.shape[-1], device=source.device), first.tolist()
    run = max(1, min(4 * taps, _ELEMENTS // children[:, :, 0].numel()))
    for start in range(0, pulses, run):
        part = slice(start, start + run)
        low, high = starts[start], starts[part][-1] + taps
        slots = first[part, None] - low + torch.arange(taps, device=source.device)
        matrix = weights.new_zeros(len(slots), high - low).scatter_(1, slots, weights[part])
        ramp = _phasor(phase[:, part, None] + slope[:, part, None] * columns, source)
        rows = parent[:, None], order[part]
        if gain is not None:
            ramp *= gain[rows][..., None]
        if adjoint:
            _add_at(target, rows, matrix.to(source.dtype) @ source[:, :, low:high] * ramp.conj())
        else:
            target[:, :, low:high] += matrix.T.to(source.dtype) @ (source[:, *rows] * ramp)


def backproject(source: Tensor, target: Tensor, *tables_and_adjoint: Tensor) -> None:
    """Add to each pixel its node's profiles, read at its range and turned by the carrier.

    Rows of `band` past its first two describe a beam, which weights each pulse at each pixel.
    """
    *tables, adjoint = tables_and_adjoint
    for read in _reads(
        target if adjoint else source, (source if adjoint else target).shape[2], *tables
    ):
        if adjoint:
            _add_at(target, read.bins, source[:, *read.pixels, None, None] * read.weights.conj())
        else:
            target[:, *read.pixels] += (source[:, *read.bins] * read.weights).sum((-2, -1))


def backproject_gradient(
    profiles: Tensor,
    image: Tensor,
    antennas: Tensor,
    reference: Tensor,
    points: Tensor | None,
    *tables: Tensor,
) -> None:
    """Add the derivatives of `Re <image, backprojection>`, given the profiles of `k samples`."""
    for read in _reads(profiles, image.shape[2], *tables):
        slopes = 1j * (profiles[:, *read.bins] * read.weights).sum(-1)
        pulls = (image[:, *read.pixels, None].conj() * slopes).real.sum(0).double()
        forces = pulls[:, None, None] * read.looks / read.looks.shape[1]
        reference.index_add_(0, read.node, -pulls)
        antennas.index_add_(0, read.node, -forces)
        if points is not None:
            points[read.pixels] += forces.sum((1, 3))


def rotate(source: Tensor, target: Tensor, phase: Tensor, slope: Tensor) -> None:
    """Turn each row by `phase` at its centre column, and by `slope` more with each column."""
    count = source.shape[-1]
    columns = torch.arange(count, device=source.device) - count // 2
    run = max(1, _ELEMENTS // count)
    for start in range(0, len(source), run):
        rows = slice(start, start + run)
        target[rows] = source[rows] * _phasor(
            phase[rows, None] + slope[rows, None] * columns, source
        )


def resample(
    source: Tensor,
    target: Tensor,
    along: Tensor,
    place: Tensor,
    ramp: Tensor | None,
    gain: Tensor | None,
    weights: Tensor | None,
    kernel: Tensor,
    adjoint: bool,
) -> None:
    """Read each row's weighted cells at `place[0] + place[1] along`, and scale and turn the values.

    Taps wrap round the row's ends, but a position outside the row reads nothing.
    """
    layers, nodes, rows, cells = (target if adjoint else source).shape
    node, row = (torch.arange(size, device=source.device) for size in (nodes, rows))
    run = max(1, _ELEMENTS // (layers * nodes * along.shape[-1] * len(kernel)))
    for part in (slice(start, start + run) for start in range(0, rows, run)):
        position = place[:, 0, part, None] + place[:, 1, part, None] * along[:, part]
        inside = (position >= 0) & (position < cells)
        index, taps = _bump(position.where(inside, 0), kernel)
        scale = inside.to(kernel.dtype)
        if gain is not None:
            scale *= gain[:, part, None]
        if ramp is not None:
            turns = ramp[:, 0, part, None] + ramp[:, 1, part, None] * along[:, part]
            scale = scale * _phasor(turns, source)
        if weights is not None:
            taps *= weights[index % cells]
        where = node[:, None, None, None], row[part, None, None], index % cells
        if adjoint:
            _add_at(target, where, (source[:, :, part] * scale.conj())[..., None] * taps)
        else:
            target[:, :, part] = (source[:, *where] * taps).sum(-1) * scale


def sample(source: Tensor, target: Tensor, *tables_and_adjoint: Tensor) -> None:
    """Add to each pixel its node's raster, read at its apparent position, turned and scaled.

    A raster's spectrum lies about its middle, so the signs of its cells alternate.
    """
    tiles, probes, mix, frame, field, shear, kernel, gain, *_, adjoint = tables_and_adjoint
    rasters, image = (target, source) if adjoint else (source, target)
    sizes, margin = mix.new_tensor(rasters.shape[2:]), len(kernel) // 2 + 2
    most = max(1, _ELEMENTS // (len(rasters) * len(kernel) ** 2))
    for node, item, i, j in _pixels(tiles, shear, image.shape[2], most):
        offsets = _points(frame, field, item, i, j)[:, None, :, None] - probes[item]
        ranges = offsets.square().sum(2).sqrt().mean(1)
        apparent = (mix[node, :, :-1] * ranges[:, None]).sum(-1) + mix[node, :, -1]
        position, turns = apparent[:, :2], apparent[:, 2]
        inside = ((position >= margin) & (position < sizes - margin)).all(1)
        index, taps = _bump(position[inside], kernel)
        taps *= 1 - 2 * (index % 2)
        square = (2 * position[inside, 0] / sizes[0] - 1).to(gain.dtype) ** 2
        scale = _phasor(turns[inside], source) * _polynomial(gain, square)
        weights = (scale[:, None] * taps[:, 0])[:, :, None] * taps[:, 1, None]
        cells = node[inside, None, None], index[:, 0, :, None], index[:, 1, None]
        pixels = item[inside], i[inside], j[inside]
        if adjoint:
            _add_at(rasters, cells, image[:, *pixels, None, None] * weights.conj())
        else:
            image[:, *pixels] += (rasters[:, *cells] * weights).sum((-2, -1))


def _bump(position: Tensor, kernel: Tensor) -> tuple[Tensor, Tensor]:
    """The `[..., taps]` cells about each position, and their weights: see csrc/common/bump.h."""
    half = len(kernel) // 2
    index = position.floor().long()[..., None] + torch.arange(1 - half, 1 + half).to(kernel.device)
    y = 1 - ((index - position[..., None]).to(kernel.dtype) / half) ** 2
    return index, y * _polynomial(kernel, y)


def _polynomial(coefficients: Tensor, x: Tensor) -> Tensor:
    total = torch.zeros_like(x)
    for coefficient in coefficients.flip(0):
        total = torch.addcmul(coefficient, total, x)
    return total


class _Read(NamedTuple):
    """How some pixels read their node's profiles."""

    node: Tensor  # [pixels]
    pixels: tuple[Tensor, Tensor, Tensor]  # item, row and column
    bins: tuple[Tensor, Tensor, Tensor]  # node, pulse and bin, broadcasting to the weights
    weights: Tensor  # [pixels, pulses, taps]
    looks: Tensor  # [pixels, legs, 3, pulses]: unit vectors from the antennas


def _reads(profiles: Tensor, rows: int, *tables: Tensor) -> Iterator[_Read]:
    tiles, reference, antennas, band, frame, field, shear, kernel = tables[:8]
    (layers, _, pulses, period), (taps, cells, terms) = profiles.shape, kernel.shape
    device = profiles.device
    most = max(1, _ELEMENTS // (layers * pulses * taps))
    for node, item, i, j in _pixels(tiles, shear, rows, most):
        offsets = _points(frame, field, item, i, j)[:, None, :, None] - antennas[item]
        lengths = offsets.square().sum(2, keepdim=True).sqrt()
        delay = 2 / LIGHT_SPEED * (lengths.mean((1, 2)) - reference[node])

        position = (delay * band[item, 1] * period + 1 - taps / 2) * cells
        cell = position.floor().long()
        fraction = (position - cell - 0.5).to(kernel.dtype)[..., None]
        weights = kernel[..., -1].T[cell % cells]
        for term in reversed(range(terms - 1)):
            weights = weights * fraction + kernel[..., term].T[cell % cells]
        bins = (cell[..., None] // cells + torch.arange(taps, device=device)) % period
        looks, scale = offsets / lengths.clamp(min=1e-30), _phasor(delay * band[item, 0], profiles)
        if band.shape[1] > 2:
            off = (band[item, 2:5] * looks[:, 0]).sum(1) - band[item, 5]
            scale *= beam.weight(off, band[item, 6], band[item, 7])
        yield _Read(
            node,
            (item, i, j),
            (node[:, None, None], torch.arange(pulses, device=device)[:, None], bins),
            weights * scale[..., None],
            looks,
        )


def _points(frame: Tensor, field: Tensor | None, item: Tensor, i: Tensor, j: Tensor) -> Tensor:
    coordinates = torch.stack([i, j, torch.zeros_like(i)], -1).double()
    if field is not None:
        coordinates[:, 3 - field.shape[-1] :] = field[item, i, j]
    return frame[item, 0] + (coordinates[..., None] * frame[item, 1:]).sum(1)


def _pixels(tiles: Tensor, shear: Tensor, rows: int, most: int) -> Iterator[tuple[Tensor, ...]]:
    """The node, item, row and column of every pixel of the tiles, `most` at a time."""
    item, top, bottom, left, right = tiles.T
    sizes = (bottom - top) * (right - left)
    ends = sizes.cumsum(0)
    total = int(ends[-1])
    for start in range(0, total, most):
        flat = torch.arange(start, min(start + most, total), device=tiles.device)
        node = torch.searchsorted(ends, flat, right=True)
        within, width = flat - (ends - sizes)[node], (right - left)[node]
        j = left[node] + within % width
        i = top[node] + within // width + shear[j]
        inside = (i >= 0) & (i < rows)
        yield node[inside], item[node][inside], i[inside], j[inside]


def _phasor(turns: Tensor, like: Tensor) -> Tensor:
    """`exp(2j pi turns)`, with whole turns dropped before it is narrowed to the dtype of `like`."""
    angle = (2 * math.pi * (turns - turns.round())).to(like.dtype.to_real())
    return torch.complex(angle.cos(), angle.sin())


def _add_at(target: Tensor, index: tuple[Tensor, ...], values: Tensor) -> None:
    """`target[:, *index] += values`, where indices may repeat."""
    layer = torch.arange(len(target), device=target.device).view(
        -1, *[1] * max(i.ndim for i in index)
    )
    target.index_put_((layer, *index), values, accumulate=True)
