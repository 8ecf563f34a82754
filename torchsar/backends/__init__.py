"""The one table from a back end's name to its kernels."""

from __future__ import annotations

import importlib
import importlib.util
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import torch
from torch import Tensor

from torchsar import memory
from torchsar.backends import native, plain
from torchsar.products import kernels as products
from torchsar.products.arithmetic import MATRIX_DEVICES

Kernel = Callable[..., None]

_KERNELS = (
    "pad", "cut", "decimate", "backproject", "backproject_gradient", "rotate", "resample", "sample",
)  # fmt: skip
_LARGE, _PLAIN_BATCH = 1 << 24, 1 << 25


@dataclass(frozen=True)
class Backend:
    """Kernels with the signatures and meanings of those in `plain`."""

    name: str
    pad: Kernel
    cut: Kernel
    decimate: Kernel
    backproject: Kernel
    backproject_gradient: Kernel
    rotate: Kernel
    resample: Kernel
    sample: Kernel
    batch_bytes: Callable[[torch.device], int]  # how much signal one call should take
    half: bool = False  # whether `decimate` is faster with float16 weights
    polar: bool = False  # whether polar format is known to be the faster last stage where it fits
    huge_pages: bool = False
    products: bool = False  # whether formers run as `torchsar.products`, and not on these kernels

    @classmethod
    def of(
        cls, name: str, source: Any, batch_bytes: Callable[[torch.device], int], **traits: Any
    ) -> Backend:
        """From a module of functions, or a namespace of torch ops."""
        found = {kernel: getattr(source, kernel) for kernel in _KERNELS}
        kernels = {kernel: getattr(op, "default", op) for kernel, op in found.items()}
        return cls(name, batch_bytes=batch_bytes, **kernels, **traits)

    def allocate(self, shape: tuple[int, ...], like: Tensor, *, zeros: bool) -> Tensor:
        """A new tensor with the dtype and device of `like`."""
        tensor = like.new_empty(shape)
        if self.huge_pages and tensor.nbytes >= _LARGE:
            torch.ops.torchsar.use_huge_pages(tensor)
        return tensor.zero_() if zeros else tensor


def cache_batch(device: torch.device) -> int:
    # Asking torch also makes OpenMP obey it in a new thread.
    return torch.get_num_threads() << 21


def gpu_batch(device: torch.device) -> int:
    return (
        min(memory.device_budget(device) // 48, 1 << 29) if device.type == "cuda" else _PLAIN_BATCH
    )


def _cpp() -> Backend | str:
    if not native.load():
        return "was not built: reinstall torchsar from source with g++ on the PATH"
    memory.keep_heap()
    return Backend.of("cpp", torch.ops.torchsar, cache_batch, polar=True, huge_pages=True)


def _cuda() -> Backend | str:
    if not torch.cuda.is_available():
        return "needs an NVIDIA GPU, and torch sees none"
    if not native.load_cuda():
        return "was not built: reinstall torchsar from source with nvcc installed"
    return Backend.of("cuda", torch.ops.torchsar, gpu_batch)


def _triton() -> Backend | str:
    if importlib.util.find_spec("triton") is None:
        return "needs the triton package, 3.6 or newer"
    if not (torch.cuda.is_available() or _kind("triton") == "cpu"):
        return "needs a GPU, and torch sees none"
    return Backend.of(
        "triton", importlib.import_module("torchsar.backends.triton"), gpu_batch, half=True
    )


def _matmul() -> Backend:
    def batch_bytes(device: torch.device) -> int:
        return 1 << 23 if device.type == "cpu" else 1 << 29

    return replace(Backend.of("matmul", plain, batch_bytes, products=True), rotate=products.rotate)


# Fastest first: the kind of device that each runs on, and what makes it or says why it cannot.
_TABLE: dict[str, tuple[str | None, Callable[[], Backend | str]]] = {
    "cpp": ("cpu", cache(_cpp)),
    "cuda": ("cuda", cache(_cuda)),
    "triton": ("cuda", cache(_triton)),
    "torch": (None, cache(lambda: Backend.of("torch", plain, lambda _: _PLAIN_BATCH, polar=True))),
    "matmul": (None, cache(_matmul)),
}


def _kind(name: str) -> str | None:
    interpreted = name == "triton" and os.environ.get("TRITON_INTERPRET") == "1"
    return "cpu" if interpreted else _TABLE[name][0]


def check(name: str) -> str:
    if name == "auto":
        return name
    if not isinstance(name, str) or name not in _TABLE:
        choices = ", ".join(map(repr, ["auto", *_TABLE]))
        raise ValueError(f"backend {name!r} is unknown. Choose from {choices}")
    if isinstance(found := _TABLE[name][1](), str):
        raise ValueError(f"backend {name!r} {found}. Use backend='auto'")
    return name


def precise(device: torch.device) -> torch.device:
    """Where float64 belongs, for signals on this device."""
    return torch.device("cpu") if device.type in MATRIX_DEVICES else device


def workplace(name: str, source: torch.device, home: torch.device) -> torch.device:
    """The device that computes for an input on `source`, when the former was moved to `home`.

    That is the input's own, unless it is on the host and the former belongs on a GPU.
    """
    kind = _kind(name) if name != "auto" else None
    if source.type != "cpu" or kind == "cpu":
        return source
    if home.type == "cuda":
        return home
    return torch.device("cuda", torch.cuda.current_device()) if kind == "cuda" else source


def choose(name: str, device: torch.device) -> Backend:
    if name == "auto" and device.type in MATRIX_DEVICES:
        name = "matmul"
    for entry, (_, make) in _TABLE.items():
        if (
            name in ("auto", entry)
            and _kind(entry) in (None, device.type)
            and isinstance(found := make(), Backend)
        ):
            return found
    raise ValueError(
        f"backend {check(name)!r} cannot run on {device}: move the input, or use backend='auto'"
    )
