"""Which of torch's tracers and transforms are watching a call, and so which route it must take."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def transformed() -> bool:
    """Whether forward mode or a `torch.func` transform is active. Torch has no public test."""
    return forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()


def wants_op(signal: Tensor) -> bool:
    """Whether a graph is being recorded that a custom op can serve.

    Under forward mode such an op gives zeros, so every transform takes the eager route. So does an
    XLA tensor, whose own tracing does not work inside an op.
    """
    recording = torch.compiler.is_compiling() or torch.jit.is_tracing()
    return recording and not transformed() and signal.device.type != "xla"


def wants_function(*tensors: Tensor | None) -> bool:
    """Whether an eager call needs its `autograd.Function`, which is slow for small inputs."""
    learned = any(tensor is not None and tensor.requires_grad for tensor in tensors)
    return (learned and torch.is_grad_enabled()) or transformed()


def requires_grad(tensor: Tensor) -> bool:
    """`tensor.requires_grad`, seen through `vmap`, which hides it."""
    if tensor.requires_grad or torch.compiler.is_compiling():
        return tensor.requires_grad
    inner = torch.func.debug_unwrap(tensor, recurse=False)
    return inner is not tensor and requires_grad(inner)


def eager(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """`torch.compiler.disable`, without the seconds that importing the compiler takes."""
    disabled = torch._disable_dynamo(function)

    @functools.wraps(function)
    def wrapper(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        return (disabled if "torch._dynamo" in sys.modules else function)(*args, **kwargs)

    return wrapper
