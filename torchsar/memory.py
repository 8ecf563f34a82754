"""The refusal of jobs that cannot fit."""

from __future__ import annotations

import psutil
import torch

_ALWAYS_FITS = 1 << 28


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
