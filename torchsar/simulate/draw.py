"""Random numbers from a generator on any device, delivered to another."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
from torch import Generator, Tensor

from torchsar import checks


def draw(
    sampler: Callable[..., Tensor],
    shape: Sequence[int],
    dtype: torch.dtype,
    device: torch.device | str,
    generator: Generator | None,
) -> Tensor:
    """`sampler` is `torch.rand` or `torch.randn`."""
    if generator is not None:
        checks.instance(generator, "generator", Generator)
    source = device if generator is None else generator.device
    return sampler(tuple(shape), dtype=dtype, device=source, generator=generator).to(device)
