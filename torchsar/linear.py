"""The one autograd rule, and how it reaches `torch.func`.

A former is linear in its signal, so its backward pass is the same map with the direction flipped,
to any order, and saves no signal. Gradients for the scene come from a kernel of their own.

Eager calls go through `autograd.Function`, which has forward mode and `vmap`. Dynamo refuses a
custom `jvp`, so compiled calls go through `torchsar.compiled`, which shares this backward pass.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from torchsar import checks, tracing
from torchsar.operators import Operator, Settings
from torchsar.scene import RANKS, Scene

MaybeTensor = Tensor | None


class Call:
    """A scene's sizes, and its operator once the scene's plain tensors have been seen.

    A former keeps one for its constant scene. Otherwise one lives from a forward pass to its
    backward pass, which then reuses the plan.
    """

    def __init__(
        self, settings: Settings, count: int, shape: tuple[int, int], *, kept: bool = False
    ):
        self.settings, self.count, self.shape, self.kept = settings, count, shape, kept
        self.operator: Operator | None = None

    def bind(self, scene: Sequence[MaybeTensor]) -> Operator:
        if self.operator is None:
            plain = Scene._make(scene).map(Tensor.detach)
            self.operator = Operator(self.settings, plain, self.count, self.shape, kept=self.kept)
        return self.operator

    def run(self, signal: Tensor, scene: Sequence[MaybeTensor], adjoint: bool) -> Tensor:
        if signal.is_meta or not signal.numel() or not all(p is None or p.numel() for p in scene):
            return blank(signal, Scene._make(scene), self.count, self.shape, adjoint)
        return self.bind(scene).run(signal, adjoint)

    def gradient(
        self, samples: Tensor, image: Tensor, scene: Sequence[MaybeTensor], for_grid: bool
    ) -> list[Tensor]:
        if samples.is_meta or not samples.numel() or not image.numel():
            return [part.new_zeros(part.shape) for part in scene if part is not None]
        return [
            part for part in self.bind(scene).gradient(samples, image, for_grid) if part is not None
        ]


def blank(signal: Tensor, scene: Scene, count: int, shape: Sequence[int], adjoint: bool) -> Tensor:
    batch = checks.broadcast(input=signal.shape[:-2], scene=scene.batch_shape)
    return signal.new_empty(*batch, *((scene.reference.shape[-1], count) if adjoint else shape))


def save(ctx: Any, signal: Tensor, scene: Sequence[MaybeTensor], adjoint: bool) -> None:
    learned = any(part is not None and part.requires_grad for part in scene)
    ctx.save_for_backward(signal if learned else None, *scene)
    ctx.adjoint, ctx.shape = adjoint, signal.shape


def backward_pass(
    ctx: Any,
    grad: Tensor,
    linear: Callable[..., Tensor],
    derivative: Callable[..., Sequence[Tensor]],
) -> list[MaybeTensor]:
    """The gradients for the signal and the five tensors of the scene."""
    signal, *scene = ctx.saved_tensors
    for_signal, *for_scene = ctx.needs_input_grad[:6]
    if for_scene[1]:
        raise NotImplementedError(
            "start_frequency and frequency_step have no gradient: detach them"
        )
    grads: list[MaybeTensor] = [None] * 6
    if for_signal:
        grads[0] = linear(grad, *scene, not ctx.adjoint).sum_to_size(ctx.shape)
    if any(for_scene):
        samples, image = (grad, signal) if ctx.adjoint else (signal, grad)
        for index, part in enumerate(derivative(samples, image, *scene, any(for_scene[3:]))):
            grads[1 + index] = part if for_scene[index] else None
    return grads


def batch_first(
    size: int,
    tensors: Sequence[MaybeTensor],
    dims: Sequence[int | None],
    ranks: Sequence[int],
    every: bool,
) -> list[MaybeTensor]:
    """Move `vmap`'s dimension in front of all batch dimensions. `every` gives it to each tensor."""
    parts = list(zip(tensors, dims, ranks, strict=True))
    depth = max(t.ndim - rank - (dim is not None) for t, dim, rank in parts if t is not None)
    moved: list[MaybeTensor] = []
    for tensor, dim, rank in parts:
        if tensor is not None and (every or dim is not None):
            tensor = tensor.expand(size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)
            tensor = tensor[(slice(None), *[None] * (depth + rank + 1 - tensor.ndim))]
        moved.append(tensor)
    return moved


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(*args: Any) -> Tensor:
        signal, *scene, adjoint, call = args
        return call.run(signal, scene, adjoint)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        signal, *scene, adjoint, ctx.call = inputs
        save(ctx, signal, scene, adjoint)
        ctx.save_for_forward(*scene)
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[MaybeTensor, ...]:
        if grads[0] is None:
            return (None,) * 8
        found = backward_pass(
            ctx,
            grads[0],
            lambda *args: _Linear.apply(*args, ctx.call),
            lambda *args: _Derivative.apply(*args, ctx.call),
        )
        return *found, None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        if any(tangent is not None for tangent in tangents[1:]):
            raise NotImplementedError(
                "forward-mode derivatives exist for the signal, not for a geometry or a grid: "
                "use backward() or torch.func.grad for those"
            )
        return _Linear.apply(tangents[0], *ctx.saved_tensors, ctx.adjoint, ctx.call)

    @staticmethod
    def vmap(info: Any, in_dims: tuple[int | None, ...], *args: Any) -> tuple[Tensor, int]:
        *tensors, adjoint, call = args
        if any(dim is not None for dim in in_dims[1:]):
            call = Call(call.settings, call.count, call.shape)
        moved = batch_first(info.batch_size, tensors, in_dims[:6], (2, *RANKS), every=False)
        return _Linear.apply(*moved, adjoint, call), 0


class _Derivative(torch.autograd.Function):
    @staticmethod
    def forward(*args: Any) -> tuple[Tensor, ...]:
        samples, image, *scene, for_grid, call = args
        return tuple(call.gradient(samples, image, scene, for_grid))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        raise NotImplementedError(
            "gradients for a geometry or a grid are first order: they have no derivative"
        )

    jvp = backward

    @staticmethod
    def vmap(info: Any, in_dims: tuple[int | None, ...], *args: Any) -> tuple[Any, int]:
        *tensors, for_grid, call = args
        moved = batch_first(info.batch_size, tensors, in_dims[:7], (2, 2, *RANKS), every=True)
        found = _Derivative.apply(*moved, for_grid, Call(call.settings, call.count, call.shape))
        shapes = [
            [size for axis, size in enumerate(tensor.shape) if axis != dim]
            for tensor, dim in zip(tensors[2:], in_dims[2:7], strict=True)
            if tensor is not None
        ]
        return tuple(part.reshape(-1, *shape) for part, shape in zip(found, shapes, strict=True)), 0


@tracing.eager
def apply(signal: Tensor, scene: Scene, adjoint: bool, call: Call) -> Tensor:
    if tracing.wants_function(signal, *scene):
        return _Linear.apply(signal, *scene, adjoint, call)
    return call.run(signal, scene, adjoint)
