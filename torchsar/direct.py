"""The signal model taken literally, in float64, at chosen points.

It shares nothing with the plans or the kernels, so it can stand as the truth for them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from torchsar import checks
from torchsar.checks import Values
from torchsar.geometry import LIGHT_SPEED, Geometry
from torchsar.signals import flat, turn

if TYPE_CHECKING:
    from torchsar.grid import Grid

_ELEMENTS = 1 << 20  # in a temporary


def blocks(geometry: Geometry, items: int, points: int) -> Iterator[tuple[slice, list[slice]]]:
    """Runs of pulses, each with groups of points, that keep the temporaries of a sum small."""
    count = geometry.num_frequencies
    group = max(1, min(points, _ELEMENTS // (items * math.isqrt(count))))
    run = max(1, _ELEMENTS // (items * max(count, group * math.isqrt(count))))
    groups = [slice(start, start + group) for start in range(0, points, group)]
    for start in range(0, geometry.num_pulses, run):
        yield slice(start, start + run), groups


def echo(geometry: Geometry, paths: Tensor, gains: Tensor) -> Tensor:
    """The samples of targets at `[..., pulses, targets, 3]`, with `[..., targets]` gains."""
    coarse, fine = _phasors(geometry, paths)
    gains = gains[..., None, :]
    if geometry.beam_table is not None:
        gains = gains * geometry._lit(paths)
    product = coarse * gains[..., None, :] @ fine
    return product.flatten(-2)[..., : geometry.num_frequencies]


def terms(geometry: Geometry, samples: Tensor, points: Tensor) -> Tensor:
    """`[..., pulses, count]`: what each pulse adds to the image at `[..., count, 3]` points."""
    coarse, fine = _phasors(geometry, points[..., None, :, :])
    side = fine.shape[-1]
    square = torch.nn.functional.pad(samples, (0, side * side - samples.shape[-1]))
    return torch.linalg.vecdot(coarse, square.unflatten(-1, (side, side)) @ fine.mH, dim=-2)


def pixel_points(grid: Grid, batch: tuple[int, ...], i: Tensor, j: Tensor) -> Tensor:
    """`[items, count, 3]` positions of each item's own `[items, count]` pixels."""
    frame, field = flat(grid._frame(), 2, batch), grid._field()
    coordinates = torch.stack([i, j, torch.zeros_like(i)], -1).double()
    if field is not None:
        items = torch.arange(len(i), device=i.device)[:, None]
        coordinates[..., 3 - field.shape[-1] :] = flat(field, 3, batch)[items, i, j]
    return frame[:, :1] + coordinates @ frame[:, 1:]


def lighting(geometry: Geometry, point: Values) -> Geometry:
    """Those pulses of one geometry whose beam is on a `[3]` point."""
    lit = geometry.beam_weights(checks.as_tensor(point, "point")[None])[:, 0] >= 0.5
    if not lit.any():
        raise ValueError("the beam never lights this part of the grid")
    return geometry.select(lit)


def _phasors(geometry: Geometry, paths: Tensor) -> tuple[Tensor, Tensor]:
    """A unit target's echo at sample `a * side + b` is `coarse[..., a, t] * fine[..., t, b]`.

    So the sum over frequencies or targets is a matrix product, and needs few exponentials.
    """
    legs = [(end[..., None, :] - paths).norm(dim=-1) for end in geometry._ends()]
    offset = (legs[0] + legs[-1]) / 2 - geometry.reference_range[..., None]
    angle = -4 * math.pi / LIGHT_SPEED * offset  # [..., pulses, targets], per hertz
    side = math.isqrt(geometry.num_frequencies - 1) + 1
    n = torch.arange(side, device=paths.device) * geometry.frequency_step[..., None]
    coarse = (geometry.start_frequency[..., None] + side * n)[..., None] * angle[..., None, :]
    return turn(coarse), turn(angle[..., None] * n[..., None, :])
