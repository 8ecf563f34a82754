"""Allocation, and the refusal of jobs that cannot fit."""

from __future__ import annotations

import math

import numpy as np
import psutil
import torch
from torch import Tensor

_ALWAYS_FITS = 1 << 28
_HUGE_PAGES = 1 << 25


class TooLargeError(MemoryError, ValueError):
    """A job needs more memory than is free. Nothing was allocated for it."""


def describe(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.3g} MB"


def require(size: int, device: torch.device, what: str) -> None:
    if size < _ALWAYS_FITS or device.type not in ("cpu", "cuda"):
        return
    if device.type == "cpu":
        free = psutil.virtual_memory().available
    else:
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        free = torch.cuda.mem_get_info(device)[0] + cached
    if size > free:
        raise TooLargeError(
            f"{what} needs {describe(size)} of memory, but {describe(free)} is free on {device}: "
            "use a smaller grid or batch, or form the image in parts"
        )


def allocate(shape: tuple[int, ...], like: Tensor, *, zeros: bool) -> Tensor:
    """A new tensor with the dtype and device of `like`."""
    if like.is_cpu and math.prod(shape) * like.itemsize >= _HUGE_PAGES:
        # NumPy asks for huge pages and torch does not. Small pages fault slower than a stage runs.
        dtype = np.complex64 if like.dtype == torch.complex64 else np.complex128
        return torch.from_numpy(np.zeros(shape, dtype) if zeros else np.empty(shape, dtype))
    return like.new_zeros(shape) if zeros else like.new_empty(shape)
