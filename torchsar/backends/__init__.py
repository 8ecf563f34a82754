"""The one table from a back end's name to its kernels. Nothing else knows about devices."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from torchsar.backends import native, plain

Kernel = Callable[..., None]

_LARGE = 1 << 24


@dataclass(frozen=True)
class Backend:
    """Kernels with the signatures and meanings of those in `plain`."""

    name: str
    devices: tuple[str, ...] | None  # None for any
    batch_bytes: Callable[[], int]  # how much signal one call should take
    pad: Kernel
    cut: Kernel
    decimate: Kernel
    backproject: Kernel
    backproject_gradient: Kernel
    rotate: Kernel
    prepare: Kernel = lambda tensor: None  # readies a large new tensor

    def allocate(self, shape: tuple[int, ...], like: Tensor, *, zeros: bool) -> Tensor:
        """A new tensor with the dtype and device of `like`."""
        tensor = like.new_empty(shape)
        if tensor.nbytes >= _LARGE:
            self.prepare(tensor)
        return tensor.zero_() if zeros else tensor


_KERNELS = ("pad", "cut", "decimate", "backproject", "backproject_gradient", "rotate")
_PLANNED = ("cuda", "triton", "matmul")


@cache
def _table() -> dict[str, Backend]:
    """Fastest first."""
    table = {}
    if native.load():
        ops = [getattr(torch.ops.torchsar, name).default for name in (*_KERNELS, "use_huge_pages")]
        table["cpp"] = Backend("cpp", ("cpu",), native.batch_bytes, *ops)
    functions = [getattr(plain, name) for name in _KERNELS]
    return table | {"torch": Backend("torch", None, lambda: 1 << 25, *functions)}


def check(name: str) -> str:
    if name != "auto" and (not isinstance(name, str) or name not in _table()):
        reason = "is not in this release" if name in _PLANNED else "is unknown"
        if name == "cpp":
            reason = "was not built: reinstall torchsar from source with g++ on the PATH"
        choices = ", ".join(map(repr, ["auto", *_table()]))
        raise ValueError(f"backend {name!r} {reason}. Choose from {choices}")
    return name


def choose(name: str, device: torch.device) -> Backend:
    for backend in _table().values():
        if name in ("auto", backend.name) and device.type in (backend.devices or (device.type,)):
            return backend
    raise ValueError(
        f"backend {check(name)!r} cannot run on {device}: move the input, or use backend='auto'"
    )
