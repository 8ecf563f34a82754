"""Polar format's resampler on its own, for any positions, as a differentiable function."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from torchsar import backends, tracing
from torchsar.bump import Bump


def resample(signal: Tensor, positions: Tensor, bump: Bump) -> Tensor:
    """Read each row of `[..., rows, cells]` at its float64 `[rows, points]` positions, in cells.

    Taps wrap round a row's ends, but a position outside `[0, cells)` reads zero. The signal may
    have any strides, and the result's rows are contiguous. It is quickest when neighbouring rows
    have nearly the same positions, and when `signal.mT` and `positions.mT` are contiguous.

    The rows' transform must lie about its zero, within `bump.occupancy` of its period, and must
    have been multiplied by `bump.weights`. `torchsar.bump.choose` gives a bump for an error.
    """
    kernel = torch.tensor(bump.coefficients, dtype=signal.real.dtype, device=signal.device)
    return _route(signal, positions, kernel, signal.shape[-1], False)


def _route(*args: Any) -> Tensor:
    return _op(*args) if tracing.wants_op() else _eager(*args)


@tracing.eager
def _eager(*args: Any) -> Tensor:
    return (_Resample.apply if tracing.wants_function(args[0]) else _run)(*args)


def _blank(signal: Tensor, positions: Tensor, kernel: Tensor, cells: int, adjoint: bool) -> Tensor:
    return signal.new_empty(*signal.shape[:-1], cells if adjoint else positions.shape[-1])


def _run(signal: Tensor, positions: Tensor, kernel: Tensor, cells: int, adjoint: bool) -> Tensor:
    backend, (*batch, rows, count) = backends.choose("auto", signal.device), signal.shape
    shape = (math.prod(batch), 1, rows, cells if adjoint else positions.shape[-1])
    result = backend.allocate(shape, signal, zeros=adjoint)
    if result.numel() and not signal.is_meta:
        source = signal.resolve_conj().resolve_neg().reshape(-1, 1, rows, count)
        place = torch.arange(2.0, dtype=positions.dtype, device=signal.device)[:, None]
        tables = positions[None], place.expand(1, 2, rows), None, None, None, kernel
        backend.resample(source, result, *tables, adjoint)
    return result.view(*batch, *shape[2:]).detach()


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.tables, ctx.adjoint = inputs[1:4], inputs[4]


class _Resample(torch.autograd.Function):
    """The eager route, as in `torchsar.linear`."""

    setup_context = staticmethod(_save)

    @staticmethod
    def forward(*args: Any) -> Tensor:
        return _run(*args)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Tensor | None, ...]:
        return _Resample.apply(grads[0], *ctx.tables, not ctx.adjoint), None, None, None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        return _Resample.apply(tangents[0], *ctx.tables, ctx.adjoint)

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], *args: Any) -> tuple[Tensor, int]:
        return _Resample.apply(args[0].movedim(in_dims[0], 0), *args[1:]), 0


_op = torch.library.custom_op("torchsar::interpolate", _run, mutates_args=())
_op.register_fake(_blank)
_op.register_autograd(
    lambda ctx, grad: (_op(grad, *ctx.tables, not ctx.adjoint), None, None, None, None),
    setup_context=_save,
)
