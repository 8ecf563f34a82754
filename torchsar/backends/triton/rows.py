"""The single passes: pad and cut, which stand on either side of the FFT, and rotate."""

import triton
import triton.language as tl
from torch import Tensor

from torchsar.backends.triton import common
from torchsar.backends.triton.common import (
    Result,
    add_complex_atomically,
    load_complex,
    modulo,
    multiply,
    phasor,
    put_complex,
    ramp,
    strided,
    take,
    wrap,
)

_WIDTH = 256  # columns in a program


def pad(
    source: Tensor, target: Tensor, gain: Tensor | None, weights: Tensor, adjoint: bool
) -> None:
    spectrum, padded = (target, source) if adjoint else (source, target)
    arrays = *strided(spectrum), *strided(padded), *strided(gain), weights
    common.launch(
        _pad,
        _programs(padded),
        *arrays,
        len(weights),
        *padded.shape[1:],
        ADJOINT=adjoint,
        WIDTH=_WIDTH,
    )


def cut(
    source: Tensor,
    target: Tensor,
    parent: Tensor,
    center: Tensor,
    phase: Tensor,
    taper: Tensor,
    adjoint: bool,
) -> None:
    profiles, strips = (target, source) if adjoint else (source, target)
    arrays = *strided(profiles), *strided(strips), parent, *strided(center), *strided(phase), taper
    common.launch(
        _cut,
        _programs(strips),
        *arrays,
        profiles.shape[-1],
        *strips.shape[1:],
        ADJOINT=adjoint,
        WIDTH=_WIDTH,
    )


def rotate(source: Tensor, target: Tensor, phase: Tensor, slope: Tensor) -> None:
    arrays = *strided(source), *strided(target), phase.contiguous(), slope.contiguous()
    common.launch(_rotate, _programs(source), *arrays, source.shape[-1], WIDTH=_WIDTH)


def _programs(signal: Tensor) -> int:
    return signal.numel() // signal.shape[-1] * triton.cdiv(signal.shape[-1], _WIDTH)


@triton.jit
def _place(nodes: tl.tensor, pulses: tl.tensor, length: tl.tensor, WIDTH: tl.constexpr) -> Result:
    """This program's layer, node, pulse and columns."""
    stretch, rest = take(tl.program_id(0).to(tl.int64), (length + WIDTH - 1) // WIDTH)
    pulse, rest = take(rest, pulses)
    node, layer = take(rest, nodes)
    return layer, node, pulse, stretch * WIDTH + tl.arange(0, WIDTH)


@triton.jit
def _pad(
    spectrum: tl.tensor,
    s: tl.tuple,
    padded: tl.tensor,
    d: tl.tuple,
    gain: tl.tensor,
    g: tl.tuple,
    weights: tl.tensor,
    count: tl.tensor,
    nodes: tl.tensor,
    pulses: tl.tensor,
    length: tl.tensor,
    ADJOINT: tl.constexpr,
    WIDTH: tl.constexpr,
) -> Result:
    layer, node, p, slot = _place(nodes, pulses, length, WIDTH)
    n = tl.where(slot + count // 2 < length, slot + count // 2, slot + count // 2 - length)
    used = (slot < length) & (n < count)
    scale = tl.load(weights + n, used, 0.0)
    if gain is not None:
        scale *= tl.load(gain + node * g[0] + p).to(scale.dtype)
    sample = spectrum + layer * s[0] + node * s[1] + p * s[2] + 2 * n
    place = padded + layer * d[0] + node * d[1] + p * d[2] + 2 * slot
    if ADJOINT:
        re, im = load_complex(place, used)
        put_complex(sample, re * scale, im * scale, used, True)
    else:
        re, im = load_complex(sample, used)
        put_complex(place, re * scale, im * scale, slot < length, False)


@triton.jit
def _cut(
    profiles: tl.tensor,
    s: tl.tuple,
    strips: tl.tensor,
    d: tl.tuple,
    parent: tl.tensor,
    center: tl.tensor,
    c: tl.tuple,
    phase: tl.tensor,
    h: tl.tuple,
    taper: tl.tensor,
    period: tl.tensor,
    children: tl.tensor,
    pulses: tl.tensor,
    count: tl.tensor,
    ADJOINT: tl.constexpr,
    WIDTH: tl.constexpr,
) -> Result:
    layer, child, p, slot = _place(children, pulses, count, WIDTH)
    used = slot < count
    scale = tl.load(taper + slot, used, 0.0)
    cos, sin = phasor(wrap(tl.load(phase + child * h[0] + p)).to(scale.dtype))
    middle = modulo(tl.load(center + child * c[0] + p), period).to(tl.int32)
    offset = tl.where(slot < count - count // 2, slot, slot - count).to(tl.int32)
    row = profiles + layer * s[0] + tl.load(parent + child) * s[1] + p * s[2]
    bins = row + 2 * modulo(middle + offset, period)
    place = strips + layer * d[0] + child * d[1] + p * d[2] + 2 * slot
    if ADJOINT:  # siblings overlap in their parent's profile
        re, im = load_complex(place, used)
        re, im = multiply(re, im, scale * cos, -scale * sin)
        add_complex_atomically(bins, re, im, used)
    else:
        re, im = load_complex(bins, used)
        re, im = multiply(re, im, scale * cos, scale * sin)
        put_complex(place, re, im, used, False)


@triton.jit
def _rotate(
    source: tl.tensor,
    s: tl.tuple,
    target: tl.tensor,
    d: tl.tuple,
    phase: tl.tensor,
    slope: tl.tensor,
    count: tl.tensor,
    WIDTH: tl.constexpr,
) -> Result:
    stretch, row = take(tl.program_id(0).to(tl.int64), (count + WIDTH - 1) // WIDTH)
    n = stretch * WIDTH + tl.arange(0, WIDTH)
    re, im = load_complex(source + row * s[0] + 2 * n, n < count)
    step = wrap(tl.load(slope + row))
    start = wrap(tl.load(phase + row)) + (stretch * WIDTH - count // 2) * step
    cos, sin = ramp(start, step, tl.arange(0, WIDTH), re.dtype)
    re, im = multiply(re, im, cos, sin)
    put_complex(target + row * d[0] + 2 * n, re, im, n < count, False)
