"""Runs a schedule: each of its parts, on as many layers at a time as suit the back end."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from torchsar import memory
from torchsar.backends import Backend
from torchsar.memory import slices
from torchsar.products import walk as products
from torchsar.products.records import ProductPlan
from torchsar.stages import (
    Gate,
    Part,
    Plan,
    Polar,
    Schedule,
)
from torchsar.walk import CALL_PULSES, LARGEST_BATCH, Buffers, Walk

_LAYER_BYTES = 1 << 26  # working memory up to which layers run together
_SHARED_LAYERS = 8  # as kLayerGroup in csrc/cpu/backproject.h


def run(
    schedule: Schedule | ProductPlan, backend: Backend, signal: Tensor, adjoint: bool
) -> Tensor:
    """`[layers, items, ...]` samples to images or, with `adjoint`, images to samples."""
    if isinstance(schedule, ProductPlan):
        return products.run(schedule, signal, adjoint)
    layers, items = signal.shape[:2]
    shape = (layers, items, *(schedule.samples if adjoint else schedule.shape))
    batch, size = backend.batch_bytes(signal.device), signal.itemsize
    together = [_layers_together(part.plan, layers, batch, size) for part in schedule.parts]
    working = (
        n * _layer_bytes(part.plan, size) for n, part in zip(together, schedule.parts, strict=True)
    )
    needed = math.prod(shape) * size + max(working, default=0)
    memory.require(needed, signal.device, f"a result of shape {list(shape[2:])} x {layers * items}")

    result = backend.allocate(shape, signal, zeros=True)
    whole, buffers = (result, signal) if adjoint else (signal, result), Buffers(backend, signal)
    runs = zip(schedule.parts, together, strict=True)
    for part, group in ((part, group) for part, n in runs for group in slices(0, layers, n)):
        pair = whole if group.stop - group.start == layers else [tensor[group] for tensor in whole]
        samples, image = _share(part, *pair)
        scattered = part.pulses if isinstance(part.pulses, Tensor) else None
        taken = samples if scattered is None else samples.index_select(2, scattered)
        rate = len(image) / layers / schedule.cost
        Walk(part.plan, buffers, image, adjoint, rate).descend(0, slice(0, image.shape[1]), taken)
        if adjoint and scattered is not None:
            samples.index_copy_(2, scattered, taken)
    return result


def gradient(
    schedule: Schedule,
    backend: Backend,
    samples: Tensor,
    image: Tensor,
    for_points: bool,
    legs: int,
) -> tuple[Tensor, Tensor, Tensor | None]:
    """The derivatives of `Re <image, run(samples)>`, for plans with no levels.

    Returns:
        Those by the antennas `[items, legs, pulses, 3]`, by the reference ranges `[items, pulses]`
        and, if asked for, by the pixels' positions `[items, rows, columns, 3]`.
    """
    _, items, pulses, _ = samples.shape
    reference = samples.new_zeros(items, pulses, dtype=torch.float64)
    antennas, buffers = reference.new_zeros(items, legs, 3, pulses), Buffers(backend, samples)
    memory.require(for_points * 24 * image[0].numel(), image.device, "the gradient for this grid")
    points = reference.new_zeros(*image.shape[1:], 3) if for_points else None
    for part in schedule.parts:
        run = slice(None) if part.pulses is None else part.pulses
        pixels = _share(part, samples, image)[1]
        where = None if points is None else _pixels(part, points.movedim(-1, 0)).movedim(0, -1)
        found = Walk(part.plan, buffers, pixels, False, 0.0).differentiate(
            samples[:, :, run], where
        )
        antennas[..., run] += found[0]
        reference[:, run] += found[1]
    return antennas.mT, reference, points


def working_memory(plan: Plan, backend: Backend, itemsize: int) -> int:
    """Bytes beyond the input and the output, for one layer."""
    batches = len(plan.levels) + 2 * LARGEST_BATCH
    return _layer_bytes(plan, itemsize) + batches * backend.batch_bytes(plan.last.tiles.device)


def _share(part: Part, samples: Tensor, image: Tensor) -> tuple[Tensor, Tensor]:
    """Views of a part's samples, unless its pulses are scattered, and of its pixels."""
    if part.items is not None:
        samples = samples[:, part.items]
    if isinstance(part.pulses, slice):
        samples = samples[:, :, part.pulses]
    return samples, _pixels(part, image)


def _pixels(part: Part, image: Tensor) -> Tensor:
    if part.items is not None:
        image = image[:, part.items]
    if part.rows is not None:
        image = image[:, :, part.rows, part.columns]
    return image.mT if part.plan.transposed else image


def _layers_together(plan: Plan, layers: int, batch: int, itemsize: int) -> int:
    """Layers that run together share the range arithmetic, but too many leave each call little."""
    last = plan.last
    if isinstance(last, Polar):
        call = math.prod(last.size)
    else:
        call = last.compress.length * min(last.reference.shape[1], CALL_PULSES)
    most = max(_SHARED_LAYERS, LARGEST_BATCH * batch // (call * itemsize))
    return max(
        1, min(layers, most, max(_LAYER_BYTES, batch) // max(_layer_bytes(plan, itemsize), 1))
    )


def _layer_bytes(plan: Plan, itemsize: int) -> int:
    """The smallest batch of each level: all of a gate's children, or one decimated child."""
    total = 3 * math.prod(plan.last.size) * itemsize if isinstance(plan.last, Polar) else 0
    for level in plan.levels:
        family = (
            -(-len(level.parent) // (len(level.first_child) - 1)) if isinstance(level, Gate) else 1
        )
        total += family * math.prod(level.shape) * itemsize
    return total
