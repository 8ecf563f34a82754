"""Means over blocks of `looks` pixels. Rows and columns that fill no block are dropped."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from torchsar import checks
from torchsar.checks import Values
from torchsar.grid import Grid
from torchsar.quality import arguments
from torchsar.quality.arguments import Size
from torchsar.signals import as_image, power


def multilook(image: Values, looks: Size) -> Tensor:
    """The mean power of each block, which trades resolution for less speckle.

    `show` takes amplitudes, so draw the square root of this on `multilook_grid`.
    """
    return _means(power(as_image(image, "image")), looks)


def interferogram(image: Values, reference: Values, looks: Size = 1) -> Tensor:
    """The mean of `image * conj(reference)` over each block.

    Two passes formed on one grid are already registered, and free of the fringes of the grid's own
    surface. What is left is `4 pi / wavelength` times how much more the range to a scatterer
    exceeds that to its pixel in the reference's pass than in the image's.
    """
    first, second = arguments.pair(image, reference)
    if not first.is_complex():
        raise TypeError("an interferogram needs complex images, not magnitudes")
    return _means(first * second.conj(), looks)


def multilook_grid(grid: Grid, looks: Size) -> Grid:
    """The grid whose pixels lie at the centres of the blocks."""
    checks.instance(grid, "grid", Grid)
    block, shape = _blocks(grid.shape, looks)
    if grid.free_points is not None:
        return Grid.from_points(_means(grid.free_points.movedim(-1, 0), looks).movedim(0, -1))
    sides = zip(block, shape, grid.shape, strict=True)
    moves = grid.spacing.new_tensor(
        [n * (new // 2 + 0.5) - 0.5 - old // 2 for n, new, old in sides]
    )
    return Grid(
        shape,
        grid.spacing * grid.spacing.new_tensor(block),
        center=grid.center + ((moves * grid.spacing)[..., None] * grid.axes).sum(-2),
        axes=grid.axes,
        heights=None if grid.heights is None else _means(grid.heights, looks),
    )


def _blocks(shape: Sequence[int], looks: Size) -> tuple[tuple[int, int], tuple[int, int]]:
    """A block's sides, and how many blocks fit."""
    down, across = arguments.sides(looks, "looks")
    if down > shape[0] or across > shape[1]:
        raise ValueError(f"looks of {down} x {across} do not fit in {shape[0]} x {shape[1]} pixels")
    return (down, across), (shape[0] // down, shape[1] // across)


def _means(values: Tensor, looks: Size) -> Tensor:
    (down, across), (rows, columns) = _blocks(values.shape[-2:], looks)
    whole = values[..., : rows * down, : columns * across]
    return (
        torch.mean(whole.unflatten(-2, (rows, down)), -2).unflatten(-1, (columns, across)).mean(-1)
    )
