"""Loads the C++ and CUDA ops of csrc/. Nothing is compiled here."""

from __future__ import annotations

import importlib.util
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

_SIMD = ("portable", "avx2", "avx512")


@cache
def load() -> bool:
    """Register the ops with torch, if they were built."""
    spec = importlib.util.find_spec("torchsar._C")
    if spec is None or spec.origin is None:
        warnings.warn(
            "torchsar's C++ kernels are not built here, so it will be slow. In a clone, install "
            "with `pip install -e .`",
            RuntimeWarning,
            stacklevel=1,
        )
        return False
    torch.ops.load_library(spec.origin)
    return True


@cache
def load_cuda() -> bool:
    """Add the CUDA kernels to the ops, if they were built."""
    spec = importlib.util.find_spec("torchsar._cuda")
    if spec is None or not load():
        return False
    torch.ops.load_library(spec.origin)
    return True


def simd_levels() -> tuple[str, ...]:
    """The instruction sets that this machine can run. The last is the one in use."""
    return _SIMD[: torch.ops.torchsar.simd_levels()] if load() else ()


@contextmanager
def simd_level(name: str) -> Iterator[None]:
    """Run the kernels of a narrower instruction set, in every thread: for tests and benchmarks."""
    previous = torch.ops.torchsar.select_simd(simd_levels().index(name))
    try:
        yield
    finally:
        torch.ops.torchsar.select_simd(previous)
