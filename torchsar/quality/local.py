"""Maps that compare two images over a sliding box of `size` pixels.

Each has the images' own shape. At the edges, the box holds only the pixels that exist.
"""

from __future__ import annotations

import torch
from torch import Tensor

from torchsar.checks import Values
from torchsar.quality import arguments
from torchsar.quality.arguments import Size
from torchsar.signals import power


def coherence(image: Values, reference: Values, size: Size = 5) -> Tensor:
    """`|sum a conj(b)| / sqrt(sum |a|^2 sum |b|^2)`, from 0 to 1. It is 0 where either is blank.

    Unrelated speckle gives about `0.89 / sqrt(n)` in a box of `n` resolution cells, not zero.
    """
    a, b = (part / _peak(part) for part in arguments.pair(image, reference))
    scale = _root(_box(power(a), size)) * _root(_box(power(b), size))
    return (_box(a * b.conj(), size).abs() / scale).clamp(max=1)


def amplitude_ratio(image: Values, reference: Values, size: Size = 5) -> Tensor:
    """`sqrt(sum |a|^2 / sum |b|^2)`. It is infinite or NaN where the reference is blank."""
    a, b = arguments.pair(image, reference)
    return _amplitude(a, size) / _amplitude(b, size)


def phase_difference(image: Values, reference: Values, size: Size = 5) -> Tensor:
    """The angle of `sum a conj(b)`, in radians: how far the image leads the reference."""
    a, b = (part / _peak(part) for part in arguments.pair(image, reference))
    return _box(a * b.conj(), size).angle()


def _amplitude(image: Tensor, size: Size) -> Tensor:
    return _box(power(image / (peak := _peak(image))), size).sqrt() * peak


def _peak(image: Tensor) -> Tensor:
    """About each image's largest finite value, over which its squares stay in the dtype's range."""
    parts = torch.view_as_real(image.detach()).flatten(-2) if image.is_complex() else image.detach()
    peak = parts.nan_to_num(0, 0, 0).abs_().amax((-2, -1), keepdim=True)
    return peak.where(peak > 0, 1)


def _root(energy: Tensor) -> Tensor:
    return energy.where(energy != 0, 1).sqrt()


def _box(values: Tensor, size: Size) -> Tensor:
    # A running sum would be quicker for a large box, but would lose dark pixels after bright ones.
    rows, columns = arguments.sides(size, "size")
    margins = (columns // 2, (columns - 1) // 2, rows // 2, (rows - 1) // 2)
    padded = torch.nn.functional.pad(values, margins)
    for axis, side in ((-2, rows), (-1, columns)):
        total = padded.narrow(axis, 0, values.shape[axis]).clone()
        for shift in range(1, side):
            total += padded.narrow(axis, shift, values.shape[axis])
        padded = total
    return padded
