"""How far an image lies from a reference."""

from __future__ import annotations

import torch
from torch import Tensor

from torchsar import checks
from torchsar.checks import Values
from torchsar.grid import Grid
from torchsar.quality import arguments
from torchsar.signals import power

_ELEMENTS = 1 << 18  # of an image at a time, since sums are taken in float64


def error_db(image: Values, reference: Values, *, fit_gain: bool = False) -> Tensor:
    """The energy of `image - reference` over that of `reference`, in dB, for each image of a batch.

    Args:
        fit_gain: first scale the image by the complex number that fits best. That forgives another
            program's scale and phase. Formers need no such help.
    """
    first, second = arguments.pair(image, reference)
    gain = _gain(first, second) if fit_gain else 1
    sums = [_energies(a, b, gain).sum((-2, -1)) for a, b in _bands(first, second)]
    return _decibels(*torch.stack(sums).sum(0))


def error_by_ring(
    image: Values,
    reference: Values,
    grid: Grid | None = None,
    *,
    rings: int = 8,
    fit_gain: bool = False,
) -> tuple[Tensor, Tensor]:
    """`error_db` within rings of equal width, from the centre pixel out to the corners.

    It shows an approximation that fails away from the centre. One gain is fitted for all rings.

    Returns:
        Each ring's outer radius, in metres if there is a grid and else in pixels, and the
        `[..., rings]` errors. A ring that holds no pixel has NaN.
    """
    first, second = arguments.pair(image, reference)
    rings, shape = checks.count(rings, "rings"), first.shape[-2:]
    down, across = arguments.steps(grid, shape).to(first.device)
    i, j = (torch.arange(size, device=first.device) - size // 2 for size in shape)

    def radii(rows: Tensor, columns: Tensor) -> Tensor:
        mixed = torch.outer(rows * (2 * down @ across), columns.double())
        return (mixed + (rows**2 * (down @ down))[:, None] + columns**2 * (across @ across)).sqrt()

    width = radii(i[[0, -1]], j[[0, -1]]).max().clamp(min=1e-300) / rings
    gain = _gain(first, second) if fit_gain else 1
    batch = checks.broadcast(image=first.shape[:-2], reference=second.shape[:-2])
    sums = torch.zeros(2, *batch, rings, dtype=torch.float64, device=first.device)
    bands = _bands(first, second)
    for (a, b), rows in zip(bands, i.split(bands[0][0].shape[-2]), strict=True):
        ring = (radii(rows, j) / width).long().clamp(0, rings - 1).flatten()
        sums = sums.index_add(-1, ring, _energies(a, b, gain).flatten(-2))
    filled = sums.sum(0) > 0
    edges = width * torch.arange(1, rings + 1, device=first.device)
    return edges, _decibels(*sums).where(filled, torch.nan)


def _bands(first: Tensor, second: Tensor) -> list[tuple[Tensor, Tensor]]:
    rows = max(1, _ELEMENTS * first.shape[-2] // max(first.numel(), second.numel(), 1))
    return list(zip(first.split(rows, -2), second.split(rows, -2), strict=True))


def _wide(image: Tensor) -> Tensor:
    return image.to(torch.promote_types(image.dtype, torch.float64))


def _gain(first: Tensor, second: Tensor) -> Tensor:
    cross, energy = torch.zeros(2, device=first.device)
    for a, b in _bands(first, second):
        wide = _wide(a)
        cross = cross + (wide.conj() * b).sum((-2, -1), keepdim=True)
        energy = energy + power(wide).sum((-2, -1), keepdim=True)
    return cross / energy.where(energy > 0, 1)


def _energies(first: Tensor, second: Tensor, gain: Tensor | int) -> Tensor:
    """The powers of the difference and of the reference, stacked."""
    truth = _wide(second)
    return torch.stack(torch.broadcast_tensors(power(_wide(first) * gain - truth), power(truth)))


def _decibels(difference: Tensor, reference: Tensor) -> Tensor:
    return 10 * (difference / reference.where(difference != 0, 1)).log10()
