"""Complex numbers as two real planes, and matrix products of a chosen precision."""

from __future__ import annotations

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

MATRIX_DEVICES = ("xla", "tpu")
# The rms error of one product, by its bfloat16 passes. The tests measure these.
PRODUCT_ERRORS = {1: 2.4e-3, 3: 4.6e-6, 6: 1e-7}
_PIECES = {1: 1, 3: 2, 6: 3}


def planes(signal: Tensor) -> Tensor:
    return torch.stack([signal.real, signal.imag])  # torch_xla 2.9 misshapes `view_as_real`


def joined(signal: Tensor) -> Tensor:
    return signal[0] + 1j * signal[1]


def phasor(turns: Tensor) -> Tensor:
    angle = 2 * math.pi * (turns - turns.round())
    return torch.stack([angle.cos(), angle.sin()])


def multiply(a: Tensor, b: Tensor, conjugate: bool = False) -> Tensor:
    """`a b`, or `a` times the conjugate of `b`. Their planes broadcast."""
    sine = -b[1] if conjugate else b[1]
    return torch.stack([a[0] * b[0] - a[1] * sine, a[1] * b[0] + a[0] * sine])


def ramp_table(phase: NDArray, slope: NDArray, most: int) -> NDArray:
    """`[3, ...]` for the turns `phase + slope n`, with whole `n` up to `most` on either side.

    The slope is cut into a head whose products with `n` are exact in float32, and a small tail.
    """
    slope, lattice = slope - np.rint(slope), 2.0 ** (24 - max(most, 1).bit_length())
    head = np.rint(slope * lattice) / lattice
    return np.stack([phase - np.rint(phase), head, slope - head])


def ramp_error(most: int) -> float:
    """The radians, rms, that float32 costs `ramp`: nothing to speak of below 2^14 frequencies."""
    return 2.0**-24 * (6 + most * 2.0 ** (max(most, 1).bit_length() - 25))


def ramp(table: Tensor, n: Tensor) -> Tensor:
    phase, head, tail = table[..., None]
    whole = head * n
    return phasor(whole - whole.round() + (tail * n + phase))


def product(a: Tensor, b: Tensor, passes: int) -> Tensor:
    """`a @ b` from bfloat16 pieces of both, summed in float32.

    Every device multiplies such pieces exactly, whatever its own precision is set to. So a TPU
    takes `passes` passes, and a CPU shows its rounding. float64 is multiplied whole.
    """
    if a.dtype == torch.float64:
        return a @ b
    left, right = (_pieces(operand, _PIECES[passes]) for operand in (a, b))
    # The smallest terms come first, so that they round least.
    pairs = [(i, order - i) for order in reversed(range(len(left))) for i in range(order + 1)]
    total = left[pairs[0][0]] @ right[pairs[0][1]]
    for i, j in pairs[1:]:
        total = total + left[i] @ right[j]
    return total


def _pieces(values: Tensor, count: int) -> list[Tensor]:
    pieces = []
    for index in range(count):
        piece = values.bfloat16()
        if index < count - 1:
            _keep(piece)
        pieces.append(piece.float())
        if index < count - 1:
            values = values - pieces[-1]
    return pieces


def _keep(piece: Tensor) -> None:
    """XLA may drop a rounding as needless, which would leave the next piece empty."""
    if piece.device.type == "xla":
        from torch_xla.core.xla_model import optimization_barrier_

        optimization_barrier_([piece])


def end_graph(device: torch.device) -> None:
    """Have a lazy device run what it has traced, so that a loop compiles its body once."""
    if device.type == "xla":
        import torch_xla

        torch_xla.sync()
