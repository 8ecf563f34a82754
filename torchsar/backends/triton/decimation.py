"""Decimation with its ramp, as block-banded products on tensor cores.

Float32 weights take three TF32 passes, since one would miss the tolerance. The planner gives
float16 weights where the tolerance allows, and those take a single pass with float32 sums.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchsar.backends.triton import common
from torchsar.backends.triton.common import (
    Result,
    load_complex,
    multiply,
    put_complex,
    ramp,
    strided,
    take,
)

_BLOCK = {"KEPT": 16, "PULSES": 16, "WIDTH": 64}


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
    parents, children = (target, source) if adjoint else (source, target)
    layers, nodes, rows, columns = target.shape
    (pulses, taps), kept = weights.shape, children.shape[2]
    groups = triton.cdiv(rows, _BLOCK["PULSES" if adjoint else "KEPT"])
    if adjoint:  # each parent's children
        bounds = torch.searchsorted(parent, torch.arange(nodes + 1, device=parent.device))
    else:  # the pulses that add to each group of kept ones
        starts = torch.arange(0, kept, _BLOCK["KEPT"], device=first.device)
        bounds = torch.searchsorted(
            first, torch.stack([starts - taps + 1, starts + _BLOCK["KEPT"]], 1)
        )
    common.launch(
        _adjoint if adjoint else _forward,
        layers * nodes * groups * triton.cdiv(columns, _BLOCK["WIDTH"]),
        *strided(parents), *strided(children), *strided(gain), parent, bounds,
        *(table.contiguous() for table in (phase, slope, order, first, weights)),
        nodes, pulses, kept, columns, taps,
        **_BLOCK,
    )  # fmt: skip


@triton.jit
def _product(weights: tl.tensor, values: tl.tensor) -> Result:
    if weights.dtype == tl.float16:
        # Each column is scaled to its own largest value, so float16 neither overflows nor starves.
        largest = tl.max(tl.abs(values), 0, keep_dims=True)
        scale = tl.where(largest > 0, largest, 1.0)
        product = tl.dot(weights, (values / scale).to(tl.float16)) * scale
    elif weights.dtype == tl.float32:
        product = tl.dot(weights, values, input_precision="tf32x3")
    else:
        product = tl.sum(weights[:, :, None] * values[None, :, :], 1)
    return product


@triton.jit
def _weights(
    weights: tl.tensor,
    first: tl.tensor,
    pulse: tl.tensor,
    row: tl.tensor,
    pulses: tl.tensor,
    taps: tl.tensor,
) -> Result:
    """The band's entries for pulses and kept rows that broadcast together."""
    tap = row - tl.load(first + pulse, pulse < pulses, 0)
    return tl.load(weights + pulse * taps + tap, (pulse < pulses) & (tap >= 0) & (tap < taps), 0.0)


@triton.jit
def _ramps(
    phase: tl.tensor,
    slope: tl.tensor,
    entry: tl.tensor,
    used: tl.tensor,
    start: tl.tensor,
    WIDTH: tl.constexpr,
    REAL: tl.constexpr,
) -> Result:
    step = tl.load(slope + entry, used, 0.0)
    turns = tl.load(phase + entry, used, 0.0) + start * step
    return ramp(turns, step, tl.arange(0, WIDTH)[None, :], REAL)


@triton.jit
def _forward(
    parents: tl.tensor,
    s: tl.tuple,
    children: tl.tensor,
    d: tl.tuple,
    gain: tl.tensor,
    g: tl.tuple,
    parent: tl.tensor,
    bounds: tl.tensor,
    phase: tl.tensor,
    slope: tl.tensor,
    order: tl.tensor,
    first: tl.tensor,
    weights: tl.tensor,
    nodes: tl.tensor,
    pulses: tl.tensor,
    kept: tl.tensor,
    columns: tl.tensor,
    taps: tl.tensor,
    KEPT: tl.constexpr,
    PULSES: tl.constexpr,
    WIDTH: tl.constexpr,
) -> Result:
    REAL: tl.constexpr = parents.dtype.element_ty
    child, rest = take(tl.program_id(0).to(tl.int64), nodes)  # siblings share a cached parent
    group, rest = take(rest, (kept + KEPT - 1) // KEPT)
    panel, layer = take(rest, (columns + WIDTH - 1) // WIDTH)
    node = tl.load(parent + child)
    row = group * KEPT + tl.arange(0, KEPT)[:, None]
    column = panel * WIDTH + tl.arange(0, WIDTH)[None, :]

    sum_re, sum_im = tl.zeros((KEPT, WIDTH), REAL), tl.zeros((KEPT, WIDTH), REAL)
    begin, end = tl.load(bounds + 2 * group), tl.load(bounds + 2 * group + 1)
    while begin < end:
        pulse = begin + tl.arange(0, PULSES)
        used = pulse[:, None] < end
        stored = tl.load(order + pulse[:, None], used, 0)
        samples = parents + layer * s[0] + node * s[1] + stored * s[2] + 2 * column
        re, im = load_complex(samples, used & (column < columns))
        cos, sin = _ramps(
            phase, slope, child * pulses + pulse[:, None], used, panel * WIDTH, WIDTH, REAL
        )
        re, im = multiply(re, im, cos, sin)
        if gain is not None:
            scale = tl.load(gain + node * g[0] + stored).to(REAL)
            re, im = re * scale, im * scale
        matrix = _weights(weights, first, pulse[None, :], row, pulses, taps)
        sum_re += _product(matrix, re)
        sum_im += _product(matrix, im)
        begin += PULSES
    place = children + layer * d[0] + child * d[1] + row * d[2] + 2 * column
    put_complex(place, sum_re, sum_im, (row < kept) & (column < columns), False)


@triton.jit
def _adjoint(
    parents: tl.tensor,
    s: tl.tuple,
    children: tl.tensor,
    d: tl.tuple,
    gain: tl.tensor,
    g: tl.tuple,
    parent: tl.tensor,
    bounds: tl.tensor,
    phase: tl.tensor,
    slope: tl.tensor,
    order: tl.tensor,
    first: tl.tensor,
    weights: tl.tensor,
    nodes: tl.tensor,
    pulses: tl.tensor,
    kept: tl.tensor,
    columns: tl.tensor,
    taps: tl.tensor,
    KEPT: tl.constexpr,
    PULSES: tl.constexpr,
    WIDTH: tl.constexpr,
) -> Result:
    REAL: tl.constexpr = parents.dtype.element_ty
    group, rest = take(tl.program_id(0).to(tl.int64), (pulses + PULSES - 1) // PULSES)
    panel, rest = take(rest, (columns + WIDTH - 1) // WIDTH)
    node, layer = take(rest, nodes)
    pulse = group * PULSES + tl.arange(0, PULSES)[:, None]
    column, used = panel * WIDTH + tl.arange(0, WIDTH)[None, :], pulse < pulses
    end = tl.load(first + tl.minimum(group * PULSES + PULSES, pulses) - 1) + taps

    total_re, total_im = tl.zeros((PULSES, WIDTH), REAL), tl.zeros((PULSES, WIDTH), REAL)
    child, end_child = tl.load(bounds + node), tl.load(bounds + node + 1)
    while child < end_child:
        sum_re, sum_im = tl.zeros((PULSES, WIDTH), REAL), tl.zeros((PULSES, WIDTH), REAL)
        begin = tl.load(first + group * PULSES)
        while begin < end:
            row = begin + tl.arange(0, KEPT)
            samples = children + layer * d[0] + child * d[1] + row[:, None] * d[2] + 2 * column
            re, im = load_complex(samples, (row[:, None] < end) & (column < columns))
            matrix = _weights(weights, first, pulse, row[None, :], pulses, taps)
            sum_re += _product(matrix, re)
            sum_im += _product(matrix, im)
            begin += KEPT
        cos, sin = _ramps(phase, slope, child * pulses + pulse, used, panel * WIDTH, WIDTH, REAL)
        sum_re, sum_im = multiply(sum_re, sum_im, cos, -sin)
        total_re, total_im = total_re + sum_re, total_im + sum_im
        child += 1
    stored = tl.load(order + pulse, used, 0)
    if gain is not None:
        scale = tl.load(gain + node * g[0] + stored).to(REAL)
        total_re, total_im = total_re * scale, total_im * scale
    place = parents + layer * s[0] + node * s[1] + stored * s[2] + 2 * column
    put_complex(place, total_re, total_im, used & (column < columns), True)
