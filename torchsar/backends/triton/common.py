"""What the Triton kernels share."""

from contextlib import nullcontext
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

Result = Any  # of a function in a kernel: nothing, a block of numbers, or a tuple of them

MOST_REGISTERS = 255  # left to itself, ptxas settles for fewer and spills


def strided(tensor: Tensor | None) -> tuple[Tensor | None, tuple[int, ...]]:
    """A tensor as two kernel arguments."""
    if tensor is None:
        return None, (0,)
    view = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    return view, view.stride()


def launch(kernel: Any, programs: int, *arguments: Any, **constants: Any) -> None:
    """Run on the current stream of the first argument's device."""
    first = arguments[0]
    with torch.cuda.device(first.device) if first.is_cuda else nullcontext():
        kernel[(programs,)](*arguments, **constants, maxnreg=MOST_REGISTERS)


@triton.jit
def take(index: tl.tensor, base: tl.tensor) -> Result:
    """A flat index's fastest digit, and the rest of it."""
    return index % base, index // base


@triton.jit
def modulo(value: tl.tensor, period: tl.tensor) -> Result:
    rest = value % period
    return tl.where(rest < 0, rest + period, rest)


@triton.jit
def wrap(turns: tl.tensor) -> Result:
    return turns - tl.floor(turns + 0.5)


@triton.jit
def load_complex(pointer: tl.tensor, mask: tl.tensor) -> Result:
    return tl.load(pointer, mask, 0.0), tl.load(pointer + 1, mask, 0.0)


@triton.jit
def put_complex(
    pointer: tl.tensor, re: tl.tensor, im: tl.tensor, mask: tl.tensor, ADD: tl.constexpr
) -> Result:
    """Store or add, where no other thread writes."""
    if ADD:
        old_re, old_im = load_complex(pointer, mask)
        re, im = re + old_re, im + old_im
    tl.store(pointer, re, mask)
    tl.store(pointer + 1, im, mask)


@triton.jit
def add_complex_atomically(
    pointer: tl.tensor, re: tl.tensor, im: tl.tensor, mask: tl.tensor
) -> Result:
    tl.atomic_add(pointer, re, mask, sem="relaxed")
    tl.atomic_add(pointer + 1, im, mask, sem="relaxed")


@triton.jit
def multiply(re: tl.tensor, im: tl.tensor, cos: tl.tensor, sin: tl.tensor) -> Result:
    return re * cos - im * sin, re * sin + im * cos


@triton.jit
def phasor(turns: tl.tensor) -> Result:
    """The cosine and sine, by the series of csrc/common/phase.h: `tl.cos` is a library call."""
    halves = tl.floor(2 * turns + 0.5)
    x = (2 * turns - halves) * 3.141592653589793
    cos, sinc = tl.zeros_like(x) + 1, tl.zeros_like(x) + 1
    TERMS: tl.constexpr = 6 if turns.dtype == tl.float32 else 10
    for k in tl.static_range(TERMS, 0, -1):
        cos = 1 - x * x * cos * (1 / ((2 * k - 1) * 2 * k))
        sinc = 1 - x * x * sinc * (1 / ((2 * k + 1) * 2 * k))
    sign = 1 - 2 * (halves - 2 * tl.floor(halves / 2))
    return sign * cos, sign * sinc * x


@triton.jit
def ramp(start: tl.tensor, step: tl.tensor, columns: tl.tensor, REAL: tl.constexpr) -> Result:
    """The phasors of `start + columns step` turns, for a few hundred columns.

    Float32 counts 2^-32 turns in an integer, which wraps by itself: no float64 per sample.
    """
    if tl.float32 == REAL:
        fixed_start = tl.floor(wrap(start) * 4294967296.0 + 0.5).to(tl.int64).to(tl.int32)
        fixed_step = tl.floor(wrap(step) * 4294967296.0 + 0.5).to(tl.int64).to(tl.int32)
        turns = (fixed_start + columns * fixed_step).to(tl.float32) * (1 / 4294967296.0)
    else:
        turns = wrap(start) + columns * wrap(step)
    return phasor(turns)
