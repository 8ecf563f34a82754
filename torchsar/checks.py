"""Turns what users pass into checked values. Every error names the argument and the cure."""

from __future__ import annotations

import inspect
import math
import operator
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

Values = Tensor | ArrayLike


class SamplingWarning(UserWarning):
    """The sum is computed as asked, but the geometry or the grid is probably a mistake."""


def warn(message: str, category: type[Warning] = SamplingWarning) -> None:
    """Issue a warning from the nearest line outside torchsar and torch."""
    ours = (str(Path(__file__).parent), str(Path(torch.__file__).parent))
    frame, level = inspect.currentframe(), 1
    while frame and any(Path(frame.f_code.co_filename).is_relative_to(root) for root in ours):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def as_tensor(value: Values, name: str) -> Tensor:
    """`value` as a tensor of its own dtype. Python's numbers keep their float64."""
    # Tuples of types, not unions: torch 2.9's compiler cannot trace those.
    if isinstance(value, Tensor):
        return value
    if isinstance(value, (int, float)) and not isinstance(value, bool):
        return torch.tensor(value, dtype=torch.float64, device="cpu")
    try:
        if isinstance(value, (list, tuple)) and any(isinstance(part, Tensor) for part in value):
            parts = [as_tensor(part, name) for part in value]
            return torch.stack(parts)  # keeps their gradients
        if isinstance(value, (list, tuple)) and torch.compiler.is_compiling():
            return torch.tensor(value, dtype=torch.float64)  # NumPy, traced, would give 32 bits
        array = np.asarray(value)
        if not torch.compiler.is_compiling():
            array = np.array(array, array.dtype.newbyteorder("="), order="C")
        return torch.from_numpy(array)
    except (TypeError, ValueError, RuntimeError) as error:
        raise TypeError(
            f"{name} must be a tensor, an array or an even sequence of numbers, "
            f"not this {type(value).__name__}"
        ) from error


def readable(tensor: Tensor) -> Tensor | None:
    """The tensor's plain values, or None while it has none: on meta, or being compiled."""
    if torch.compiler.is_compiling() or tensor.is_meta:
        return None
    return torch.func.debug_unwrap(tensor).detach()


def real(
    value: Values, name: str, device: torch.device | None = None, *, keep: bool = True
) -> Tensor:
    """A finite float64 tensor. One to `keep` is a copy, unless it follows a learned value."""
    tensor = as_tensor(value, name)
    if tensor.is_complex() or tensor.dtype == torch.bool:
        raise TypeError(f"{name} must hold real numbers, not {tensor.dtype}")
    copy = keep and tensor is value and not tensor.requires_grad
    tensor = tensor.to(device=device).to(torch.float64, copy=copy)
    values = readable(tensor)
    if values is not None and not math.isfinite(values.sum()) and not values.isfinite().all():
        where = (~values.isfinite()).nonzero()[0].tolist()
        raise ValueError(
            f"{name} must be finite, but has NaN or infinity{f' at {where}' if where else ''}: "
            "drop or fill those entries"
        )
    return tensor


def warn_if_coarse(value: Values, name: str, wavelength: float) -> bool:
    """Warn of lengths whose dtype has already rounded away their phase."""
    values = readable(as_tensor(value, name))
    if values is None or not values.is_floating_point() or values.dtype == torch.float64:
        return False
    spacing = torch.finfo(values.dtype).eps * (values.abs().max().item() if values.numel() else 0)
    if spacing > wavelength / 16:
        warn(
            f"{name} came as {values.dtype}, which rounds to about {spacing:.2g} m here: too "
            f"coarse for a wavelength of {wavelength:.2g} m. Use float64 from the start"
        )
    return spacing > wavelength / 16


def nonzero(tensor: Tensor, name: str) -> Tensor:
    values = readable(tensor)
    if values is not None and not values.all():
        raise ValueError(f"{name} must not be zero: give the distance between neighbouring samples")
    return tensor


def count(value: Any, name: str) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be a whole number, not {value!r}") from None
    if number < 1:
        raise ValueError(f"{name} must be at least 1, not {number}")
    return number


def ends_with(tensor: Tensor, name: str, *sizes: int | str) -> Tensor:
    """Check the last dimensions. A string stands for any size but zero."""
    shape = tensor.shape[max(tensor.ndim - len(sizes), 0) :]
    if len(shape) < len(sizes) or any(
        got == 0 if isinstance(size, str) else got != size
        for got, size in zip(shape, sizes, strict=True)
    ):
        wanted = ", ".join(map(str, sizes))
        raise ValueError(f"{name} must have shape [..., {wanted}], not {list(tensor.shape)}")
    return tensor


def broadcast(**shapes: Sequence[int]) -> tuple[int, ...]:
    """The common batch shape of the named arguments."""
    common: list[int] = []
    for shape in shapes.values():
        common = [1] * (len(shape) - len(common)) + common
        for axis, size in enumerate(shape, len(common) - len(shape)):
            if common[axis] == 1:
                common[axis] = size
            elif size not in (1, common[axis]):
                listed = ", ".join(f"{name} {list(s)}" for name, s in shapes.items() if s)
                raise ValueError(f"batch dimensions must broadcast, but they are: {listed}")
    return tuple(common)


def signal(value: Any, name: str) -> None:
    if not isinstance(value, Tensor):
        raise TypeError(
            f"{name} must be a tensor, not a {type(value).__name__}: use torch.as_tensor"
        )
    if value.dtype not in (torch.complex64, torch.complex128):
        raise TypeError(
            f"{name} must be complex64 or complex128, not {value.dtype}: use .to(torch.complex64), "
            "or torch.view_as_complex for (real, imaginary) pairs"
        )


def instance(value: Any, name: str, kind: type) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be a {kind.__name__}, not a {type(value).__name__}")


def per_pulse(value: Values, name: str, track: Tensor) -> Tensor:
    tensor = real(value, name, track.device)
    if tensor.ndim and tensor.shape[-1] not in (1, track.shape[-2]):
        raise ValueError(
            f"{name} must broadcast to [..., {track.shape[-2]}], a value per pulse, but has shape "
            f"{list(tensor.shape)}. A value per batch item has shape [batch, 1]"
        )
    return tensor
