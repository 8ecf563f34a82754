"""The stages of a plan of matrix products. Each takes `adjoint` for its conjugate transpose."""

from __future__ import annotations

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchsar import beam
from torchsar.products import arithmetic
from torchsar.products.arithmetic import multiply, phasor, product
from torchsar.products.records import Banded, Direct, Separable, Split


def split(signal: Tensor, level: Split, table: Tensor, passes: int, adjoint: bool) -> Tensor:
    """Nodes to their children, which take their place along the nodes' dimension."""
    ramp = arithmetic.ramp(table, level.n)
    if not adjoint:
        signal = multiply(signal[:, :, :, None], ramp).flatten(2, 3)
    filters = [(level.frequencies, -1), (level.pulses, -2)]
    for pair, axis in filters[::-1] if adjoint else filters:
        if pair is not None:
            signal = banded(signal.movedim(axis, -1), pair[adjoint], passes).movedim(-1, axis)
    if adjoint:
        signal = multiply(signal.unflatten(2, table.shape[1:3]), ramp, conjugate=True).sum(3)
    return signal


def banded(signal: Tensor, matrix: Banded, passes: int) -> Tensor:
    """Apply the matrix along the last dimension."""
    (blocks, inputs, _), stride = matrix.blocks.shape, matrix.stride
    shifts = range(0, inputs, stride)
    length = shifts[-1] + blocks * stride
    rows = pad(signal.flatten(0, -2), (-matrix.start, length + matrix.start - signal.shape[-1]))
    # Overlapping windows are made from shifted copies, since unfolding would gather.
    parts = [
        rows[:, shift : shift + blocks * stride].unflatten(1, (blocks, stride))[
            ..., : inputs - shift
        ]
        for shift in shifts
    ]
    result = product(torch.cat(parts, -1).transpose(0, 1), matrix.blocks, passes)
    return result.transpose(0, 1).flatten(1)[:, : matrix.count].unflatten(0, signal.shape[:-1])


def separable(
    signal: Tensor,
    tables: Separable,
    n: Tensor,
    tile: tuple[int, int],
    terms: int,
    passes: int,
    adjoint: bool,
) -> Tensor:
    """Samples to tiles of pixels: one product of a table for the rows and one for the columns."""
    i, j = (torch.arange(size, dtype=n.dtype, device=n.device) - (size - 1) / 2 for size in tile)

    def line(pair: Tensor) -> Tensor:
        """`[nodes, 1, samples]`."""
        return (pair[0, ..., None] + pair[1, ..., None] * n).flatten(1)[:, None]

    down, across = (
        phasor(steps[:, None] * (line(axis[0]) + steps[:, None] * line(axis[1])))
        for steps, axis in zip((i, j), tables.axes, strict=True)
    )
    # Term m weights the samples by the excess to the m, and the pixels by (2j pi i j)^m / m!.
    area, excess = i[:, None] * j, line(tables.excess)
    weights, turns = [torch.ones_like(excess)], [phasor(tables.twist[:, None, None] * area)]
    for m in range(1, terms):
        weights.append(weights[-1] * excess)
        turns.append(torch.stack([-turns[-1][1], turns[-1][0]]) * (2 * math.pi / m * area))
    left = down[:, :, None] * torch.stack(weights, 1)  # [2, nodes, terms, rows, samples]
    turn = torch.stack(turns, 2)  # [2, nodes, terms, rows, columns]

    if adjoint:
        pixels = multiply(signal[:, :, :, None], turn, conjugate=True)
        sums = multiply(_complex_product(pixels, across, passes, True), left, conjugate=True)
        return sums.sum((3, 4)).unflatten(-1, (-1, len(n)))
    rows = multiply(signal.flatten(-2)[:, :, :, None, None], left)
    return multiply(_complex_product(rows, across.mT, passes, False), turn).sum(3)


def _complex_product(a: Tensor, b: Tensor, passes: int, conjugate: bool) -> Tensor:
    """`[2, layers, nodes, ..., k]` by `[2, nodes, k, m]`, as one real product for each node."""
    left, right = a.movedim(2, 0), b.movedim(0, 2).flatten(2)
    four = product(left.flatten(1, -2), right, passes).unflatten(1, left.shape[1:-1])
    by_real, by_imaginary = four.movedim(0, 2).chunk(2, -1)
    turned = torch.stack([-by_imaginary[1], by_imaginary[0]])
    return by_real - turned if conjugate else by_real + turned


def direct(
    signal: Tensor, tables: Direct, n: Tensor, tile: tuple[int, int], adjoint: bool
) -> Tensor:
    """Samples to tiles of pixels, with a phasor for every pair of them."""
    offsets, rates = tables.offsets[:, :, None], tables.rates[..., None]
    looks, distance = tables.looks[:, :3, ..., None], tables.looks[:, 3, ..., None]
    ahead = (looks * offsets).sum(1)  # [legs, nodes, pulses, pixels]
    aside = (offsets * offsets).sum(0) - ahead * ahead
    length = ((distance + ahead) ** 2 + aside).clamp(min=1e-30).sqrt()
    # The range is the distance, plus what lies ahead, plus this bend.
    level = distance + ahead
    bend = torch.where(level > 0, aside / (length + level), length - level)
    carrier = (rates[:3] * offsets).sum(0) + rates[3] * bend.mean(0) + tables.turns[:, None]
    slope = rates[4] * (ahead + bend).mean(0)
    waves = phasor(carrier[:, :, None] + slope[:, :, None] * n[:, None])
    if tables.beam is not None:
        light = tables.beam[..., None]
        shift = (light[:3] * offsets).sum(0)
        off = light[4] + shift - (light[3] + shift) * (ahead + bend)[0] / length[0]
        waves = waves * beam.weight(off, light[5], light[6])[:, :, None]
    if adjoint:
        return multiply(signal.flatten(-2)[:, :, :, None, None], waves, conjugate=True).sum(-1)
    return multiply(signal[..., None], waves).sum((3, 4)).unflatten(-1, tile)


def rotate(source: Tensor, target: Tensor, phase: Tensor, slope: Tensor) -> None:
    """As `backends.plain.rotate`. The turns are reduced on the host."""
    signal, count = arithmetic.planes(source), source.shape[-1]
    table = arithmetic.ramp_table(phase.numpy(force=True), slope.numpy(force=True), count // 2)
    n = torch.arange(count, dtype=signal.dtype, device=signal.device) - count // 2
    ramp = arithmetic.ramp(torch.from_numpy(table).to(signal.dtype).to(signal.device), n)
    target.copy_(arithmetic.joined(multiply(signal, ramp)))
