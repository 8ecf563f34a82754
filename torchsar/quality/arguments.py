"""The checks that the measures share."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from torchsar import checks
from torchsar.checks import Values
from torchsar.grid import Grid
from torchsar.signals import as_image

Size = int | Sequence[int]


def single(image: Values) -> Tensor:
    """One image with no batch and no gradient."""
    pixels = as_image(image, "image").detach()
    if pixels.ndim != 2:
        raise ValueError(
            f"image must be [rows, columns], not {list(pixels.shape)}: pick one from a batch"
        )
    return pixels


def pair(image: Values, reference: Values) -> tuple[Tensor, Tensor]:
    """Two images of one size and dtype, on the first one's device. Their batches broadcast."""
    first, second = as_image(image, "image"), as_image(reference, "reference")
    checks.ends_with(second, "reference", *first.shape[-2:])
    checks.broadcast(image=first.shape[:-2], reference=second.shape[:-2])
    dtype = torch.promote_types(first.dtype, second.dtype)
    return first.to(dtype), second.to(first.device, dtype)


def sides(size: Size, name: str) -> tuple[int, int]:
    both = size if isinstance(size, Sequence) else (size, size)
    if len(both) != 2:
        raise ValueError(f"{name} must be one number of pixels or (rows, columns), not {size!r}")
    return checks.count(both[0], name), checks.count(both[1], name)


def check_grid(grid: Grid, shape: Sequence[int]) -> None:
    checks.instance(grid, "grid", Grid)
    if tuple(shape) != grid.shape:
        raise ValueError(f"image is {list(shape)}, but grid is {list(grid.shape)}")


def steps(grid: Grid | None, shape: Sequence[int]) -> Tensor:
    """`[2, 3]` on the CPU: the move from one row to the next, and from one column to the next.

    With no grid, or with one of free points, lengths are pixels.
    """
    if grid is not None:
        check_grid(grid, shape)
        if grid.batch_shape:
            raise ValueError(f"grid must be one grid, not a batch of {list(grid.batch_shape)}")
        if grid.free_points is None:
            return grid._frame()[1:3].detach().cpu()
    return torch.eye(2, 3, dtype=torch.float64, device="cpu")
