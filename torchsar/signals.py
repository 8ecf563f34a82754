"""Small steps on tensors that the analysis tools share."""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor

from torchsar import checks
from torchsar.checks import Values


def turn(angle: Tensor) -> Tensor:
    """`exp(j angle)`. Torch vectorizes this form, and not the complex exponential."""
    return torch.complex(angle.cos(), angle.sin())


def power(signal: Tensor) -> Tensor:
    """The squared magnitude, with no root taken, so that its gradient is finite at zero."""
    if not signal.is_complex():
        return signal.square()
    return torch.addcmul(signal.real.square(), signal.imag, signal.imag)


def flat(tensor: Tensor, rank: int, batch: tuple[int, ...]) -> Tensor:
    """A tensor whose last `rank` dimensions are not batch, as `[items, ...]`."""
    core = tensor.shape[tensor.ndim - rank :]
    return tensor.expand(*batch, *core).reshape(math.prod(batch), *core)


def as_image(value: Values, name: str) -> Tensor:
    """A real or complex `[..., rows, columns]` tensor. A large array is read in place."""
    shareable = isinstance(value, np.ndarray) and value.dtype.isnative and value.flags.carray
    image = torch.from_numpy(value) if shareable else checks.as_tensor(value, name)
    checks.ends_with(image, name, "rows", "columns")
    return image.to(torch.promote_types(image.dtype, torch.float32)).resolve_conj()
