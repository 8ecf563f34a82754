"""Bulk motion compensation: moving each pulse's reference range."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from torchsar import backends, checks, tracing
from torchsar.checks import Values
from torchsar.geometry import LIGHT_SPEED
from torchsar.linear import batch_first


def bulk_motion_compensation(
    samples: Tensor,
    reference_range: Values,
    *,
    center_frequency: Values,
    frequency_step: Values,
    sign: int = -1,
    initial_reference_range: Values | None = None,
) -> Tensor:
    """Multiply by `exp(-j sign 4 pi f_n dR / c)`, in one pass with the phase built in float64.

    `f_n = center_frequency + (n - N // 2) frequency_step`, and `dR` is `reference_range` less
    `initial_reference_range`. It is differentiable in the samples, the ranges and the frequencies.

    Args:
        samples: `[..., pulses, N]`, complex.
        reference_range: `[..., pulses]`, in metres.
        center_frequency, frequency_step: numbers in hertz, or a value per pulse.
        sign: of a scatterer's phase in the samples. That of the formers is -1.
        initial_reference_range: what the samples are referenced to now. The default is zero.
    """
    checks.signal(samples, "samples")
    checks.ends_with(samples, "samples", "pulses", "frequencies")
    if not isinstance(sign, (int, float)) or isinstance(sign, bool) or sign not in (-1, 1):
        raise ValueError(f"sign must be +1 or -1, not {sign!r}")

    def per_pulse(value: Values, name: str, *, each: bool = False) -> Any:
        if isinstance(value, float) and not each and 0 < abs(value) < math.inf:
            return value  # checking a number as a tensor would cost as much as a small pass
        tensor, rows = (
            checks.real(value, name, backends.precise(samples.device), keep=False),
            samples.shape[:-1],
        )
        fits = all(
            got in (1, size) for got, size in zip(tensor.shape[::-1], rows[::-1], strict=False)
        )
        if not fits or tensor.ndim > len(rows) or (each and tensor.shape[-1:] != rows[-1:]):
            raise ValueError(
                f"{name} must have a value per pulse, {list(rows)} for these samples, "
                f"not shape {list(tensor.shape)}"
            )
        return checks.nonzero(tensor, name) if name == "frequency_step" else tensor

    move = per_pulse(reference_range, "reference_range", each=True)
    if initial_reference_range is not None:
        move = move - per_pulse(initial_reference_range, "initial_reference_range")
    delay = move * (-2 * sign / LIGHT_SPEED)
    phase = delay * per_pulse(center_frequency, "center_frequency")
    slope = delay * per_pulse(frequency_step, "frequency_step")
    return (_ramp_op if tracing.wants_op(samples) else _eager_ramp)(samples, phase, slope)


@tracing.eager
def _eager_ramp(*tensors: Tensor) -> Tensor:
    return (_Ramp.apply if tracing.wants_function(*tensors) else _ramp)(*tensors)


def _ramp(samples: Tensor, phase: Tensor, slope: Tensor) -> Tensor:
    """`samples` times `exp(2j pi (phase + (n - N // 2) slope))`. The turns are per row."""
    backend = backends.choose("auto", samples.device)
    result = backend.allocate(tuple(samples.shape), samples, zeros=False)
    if result.numel() and not samples.is_meta:
        count, rows = samples.shape[-1], samples.shape[:-1]
        source = samples.resolve_conj().resolve_neg().contiguous().view(-1, count)
        turns = (part.resolve_neg().expand(rows).reshape(-1) for part in (phase, slope))
        backend.rotate(source, result.view(-1, count), *turns)
    return result


def _columns(samples: Tensor) -> Tensor:
    count, device = samples.shape[-1], backends.precise(samples.device)
    return torch.arange(count, dtype=torch.float64, device=device) - count // 2


def _save(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    samples, phase, slope = inputs
    ctx.save_for_backward(
        samples if phase.requires_grad or slope.requires_grad else None, phase, slope
    )


def _backward(ctx: Any, grad: Tensor, ramp: Callable[..., Tensor]) -> tuple[Tensor | None, ...]:
    samples, phase, slope = ctx.saved_tensors
    back = ramp(grad, -phase, -slope)
    if samples is None:
        return back, None, None
    pull = (back * samples.conj()).imag.to(phase.device).double() * (2 * math.pi)
    return (
        back,
        pull.sum(-1).sum_to_size(phase.shape),
        (pull @ _columns(pull)).sum_to_size(slope.shape),
    )


class _Ramp(torch.autograd.Function):
    """The eager route, as in `torchsar.linear`."""

    @staticmethod
    def forward(*args: Any) -> Tensor:
        return _ramp(*args)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        _save(ctx, inputs, output)
        ctx.save_for_forward(*inputs)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Tensor | None, ...]:
        return _backward(ctx, grads[0], _Ramp.apply)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        samples, phase, slope = ctx.saved_tensors
        turns = tangents[1][..., None] + tangents[2][..., None] * _columns(samples)
        change = tangents[0] + samples * (2j * math.pi * turns).to(samples)
        return _Ramp.apply(change, phase, slope)

    @staticmethod
    def vmap(info: Any, in_dims: tuple[int | None, ...], *args: Tensor) -> tuple[Tensor, int]:
        return _Ramp.apply(*batch_first(info.batch_size, args, in_dims, (1, 0, 0), every=True)), 0


_ramp_op = torch.library.custom_op("torchsar::ramp", _ramp, mutates_args=())
_ramp_op.register_fake(lambda samples, phase, slope: samples.new_empty(samples.shape))
_ramp_op.register_autograd(lambda ctx, grad: _backward(ctx, grad, _ramp_op), setup_context=_save)
