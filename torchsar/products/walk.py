"""Walks a plan of matrix products, forwards or backwards.

Where a level runs in several batches, all have the same shapes and differ only in their tables. So
a lazy device compiles each level once, however many tiles there are.
"""

from __future__ import annotations

import math
from contextlib import nullcontext

import torch
from torch import Tensor
from torch.amp import is_autocast_available
from torch.nn.functional import pad

from torchsar import memory, progress
from torchsar.products import arithmetic, kernels
from torchsar.products.records import Branch, Direct, ProductPlan, Separable

_EAGER_LAYERS = 8  # that run together, on a device that holds every intermediate
_COPIES = 6  # of the largest operand, that such a device then holds at once


def run(plan: ProductPlan, signal: Tensor, adjoint: bool) -> Tensor:
    """`[layers, items, ...]` samples to images or, with `adjoint`, images to samples."""
    kind = signal.device.type
    groups = [signal] if kind in arithmetic.MATRIX_DEVICES else signal.split(_EAGER_LAYERS)
    needed = _COPIES * len(groups[0]) * plan.operand * signal.itemsize
    memory.require(int(needed), signal.device, "this plan of matrix products")
    walk = _Walk(plan, 1 / len(groups) / plan.batches)
    with torch.autocast(kind, enabled=False) if is_autocast_available(kind) else nullcontext():
        results = [
            (walk.project if adjoint else walk.form)(arithmetic.planes(part)) for part in groups
        ]
    return arithmetic.joined(torch.cat(results, 1)).contiguous()


class _Walk:
    def __init__(self, plan: ProductPlan, share: float) -> None:
        self.plan, self.share = plan, share
        self.shape = plan.shape[::-1] if plan.transposed else plan.shape

    def form(self, samples: Tensor) -> Tensor:
        image = self.descend(0, self.plan.branches, self.weigh(samples))
        image = image[..., : self.shape[0], : self.shape[1]]
        return image.mT if self.plan.transposed else image

    def project(self, image: Tensor) -> Tensor:
        top = self.plan.levels[0]
        rows, columns = (n * size for n, size in zip(top.factors, top.tile, strict=True))
        image = image.mT if self.plan.transposed else image
        padded = pad(image, (0, columns - self.shape[1], 0, rows - self.shape[0]))
        return self.weigh(self.ascend(0, self.plan.branches, padded))

    def weigh(self, samples: Tensor) -> Tensor:
        return samples if self.plan.window is None else samples * math.prod(self.plan.window)

    def descend(
        self, depth: int, below: tuple[Branch, ...] | Separable | Direct, signal: Tensor
    ) -> Tensor:
        """The nodes' tiles of pixels, from their samples."""
        if not isinstance(below, tuple):
            return self.finish(below, signal, adjoint=False)
        level, nodes, tiles = self.plan.levels[depth], signal.shape[2], []
        self.pause(below, signal)
        for branch in below:
            children = kernels.split(signal, level, branch.ramp, self.plan.passes, False)
            tiles.append(self.descend(depth + 1, branch.below, children).unflatten(2, (nodes, -1)))
            del children
            self.pause(below, signal)
        mosaic = torch.cat(tiles, 3).unflatten(3, level.factors)
        return mosaic.transpose(4, 5).flatten(5).flatten(3, 4)

    def ascend(
        self, depth: int, below: tuple[Branch, ...] | Separable | Direct, image: Tensor
    ) -> Tensor:
        """The nodes' samples, from their tiles of pixels."""
        if not isinstance(below, tuple):
            return self.finish(below, image, adjoint=True)
        level = self.plan.levels[depth]
        mosaic = image.unflatten(4, (-1, level.tile[1])).unflatten(3, (-1, level.tile[0]))
        tiles = [
            part.flatten(2, 3).clone()
            for part in mosaic.transpose(4, 5).flatten(3, 4).chunk(len(below), 3)
        ]
        self.pause(below, image)
        total = None
        for branch, part in zip(below, tiles, strict=True):
            echo = self.ascend(depth + 1, branch.below, part)
            echo = kernels.split(echo, level, branch.ramp, self.plan.passes, True)
            total = echo if total is None else total + echo
            del echo
            self.pause(below, image)
        assert total is not None
        return total

    def finish(self, tables: Separable | Direct, signal: Tensor, adjoint: bool) -> Tensor:
        plan, tile = self.plan, self.plan.levels[-1].tile
        progress.advance(self.share)
        if isinstance(tables, Direct):
            return kernels.direct(signal, tables, plan.n, tile, adjoint)
        return kernels.separable(signal, tables, plan.n, tile, plan.terms, plan.passes, adjoint)

    def pause(self, branches: tuple[Branch, ...], like: Tensor) -> None:
        if len(branches) > 1:
            arithmetic.end_graph(like.device)
