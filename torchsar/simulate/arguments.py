"""The checks that the simulators of point targets share."""

from __future__ import annotations

import torch
from torch import Tensor

from torchsar import checks
from torchsar.checks import Values


def per_target(amplitudes: Values, targets: int) -> Tensor:
    gains = checks.as_tensor(amplitudes, "amplitudes")
    if gains.ndim and gains.shape[-1] not in (1, targets):
        raise ValueError(
            f"amplitudes must have shape [..., {targets}], one per point, not {list(gains.shape)}"
        )
    return gains


def check_dtype(dtype: torch.dtype) -> None:
    if dtype not in (torch.complex64, torch.complex128):
        raise TypeError(f"dtype must be torch.complex64 or torch.complex128, not {dtype}")
