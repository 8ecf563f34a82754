"""How much memory there is, and the refusal of jobs that cannot fit."""

from __future__ import annotations

from functools import cache

import psutil
import torch

HEAP_BLOCK = 31 << 20
_ALWAYS_FITS = 1 << 28


class TooLargeError(MemoryError, ValueError):
    """A job needs more memory than is free. Nothing was allocated for it."""


def describe(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.3g} MB"


def free_bytes(device: torch.device) -> int:
    if device.type == "cpu":
        return psutil.virtual_memory().available
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


@cache
def device_budget(device: torch.device) -> int:
    """What was free when torchsar first used the device. It stays fixed, so that calls repeat."""
    return free_bytes(device)


def require(size: int, device: torch.device, what: str) -> None:
    if size < _ALWAYS_FITS or device.type not in ("cpu", "cuda"):
        return
    if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
        return  # a graph cannot ask, and its warm-up call already has
    free = free_bytes(device)
    if size > free:
        raise TooLargeError(
            f"{what} needs {describe(size)} of memory, but {describe(free)} is free on {device}: "
            "use a smaller grid or batch, or form the image in parts"
        )


def keep_heap() -> None:
    """Stop glibc from handing a small job's working memory back to the system after every call.

    It keeps twice the largest block freed so far, up to `HEAP_BLOCK` (see mallopt(3)). Fresh pages
    would add half to such a job's time.
    """
    bytes(HEAP_BLOCK)  # never touched, and freed at once


def slices(start: int, stop: int, most: int) -> list[slice]:
    """The fewest nearly equal slices of at most `most`."""
    total = stop - start
    parts = -(-total // most)
    return [
        slice(start + k * total // parts, start + (k + 1) * total // parts) for k in range(parts)
    ]
