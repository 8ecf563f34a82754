"""A former's call as one custom op, which is all that `torch.compile` sees of it.

Planning and the walk of the tree happen inside the op, so a graph does not grow with the image.
"""

from __future__ import annotations

import secrets
import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from torchsar import linear
from torchsar.linear import Call, MaybeTensor
from torchsar.operators import Settings
from torchsar.scene import Scene

# A graph cannot hold a Python object, so the ops find a former's settings or plans by a number.
_REGISTRY: weakref.WeakValueDictionary[int, Call | Settings] = weakref.WeakValueDictionary()


def register(owner: Call | Settings) -> Tensor:
    """A handle for `form`, which keeps `owner` alive. As a tensor, it lets formers share a graph.

    It is random, so that a graph loaded in another process can never find some other former.
    """
    number = secrets.randbits(63)
    _REGISTRY[number] = owner
    handle = torch.tensor(number, device="cpu")
    vars(handle.untyped_storage())["owner"] = owner
    return handle


def _call(handle: Tensor, count: int, shape: Sequence[int]) -> Call:
    owner = _REGISTRY.get(int(handle))
    if owner is None:
        raise RuntimeError(
            "this graph's former is not in this process: pickle the model, and compile it here"
        )
    return owner if isinstance(owner, Call) else Call(owner, count, (shape[0], shape[1]))


_SCENE = "Tensor antennas, Tensor band, Tensor reference, Tensor frame, Tensor? field"
_SIZES = "Tensor handle, SymInt count, SymInt[] shape"


@torch.library.custom_op(
    "torchsar::form",
    mutates_args=(),
    schema=f"(Tensor signal, {_SCENE}, bool adjoint, {_SIZES}) -> Tensor",
)
def form(*args: Any) -> Tensor:
    signal, *scene, adjoint, handle, count, shape = args
    return _call(handle, count, shape).run(signal, scene, adjoint)


@torch.library.custom_op(
    "torchsar::form_gradient",
    mutates_args=(),
    schema=f"(Tensor samples, Tensor image, {_SCENE}, bool for_grid, {_SIZES}) -> Tensor[]",
)
def form_gradient(*args: Any) -> list[Tensor]:
    samples, image, *scene, for_grid, handle, count, shape = args
    return _call(handle, count, shape).gradient(samples, image, scene, for_grid)


@form.register_fake
def _(*args: Any) -> Tensor:
    signal, *scene, adjoint, _, count, shape = args
    return linear.blank(signal, Scene(*scene), count, shape, adjoint)


@form_gradient.register_fake
def _(*args: Any) -> list[Tensor]:
    return [part.new_empty(part.shape) for part in args[2:7] if part is not None]


def _form_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    linear.save(ctx, inputs[0], inputs[1:6], inputs[6])
    ctx.sizes = inputs[7:]


def _form_backward(ctx: Any, grad: Tensor) -> tuple[MaybeTensor, ...]:
    found = linear.backward_pass(
        ctx,
        grad,
        lambda *args: form(*args, *ctx.sizes),
        lambda *args: form_gradient(*args, *ctx.sizes),
    )
    return *found, None, None, None, None


form.register_autograd(_form_backward, setup_context=_form_context)
