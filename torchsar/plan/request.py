"""What the planner is asked for, and the same for a part of it."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace

import numpy as np
import torch

from torchsar.backends import Backend
from torchsar.scene import Array, Pixels, Pulses
from torchsar.windows import Weights


@dataclass(frozen=True)
class Request:
    pulses: Pulses
    pixels: Pixels
    window: Weights
    tolerance: float
    dtype: torch.dtype
    device: torch.device
    backend: Backend

    @property
    def epsilon(self) -> float:
        return torch.finfo(self.dtype).eps

    @property
    def energy(self) -> Array:
        """Each pulse's, under the window."""
        gain = self.window.pulses
        return np.ones(len(self.pulses)) if gain is None else (gain**2).mean(0)

    def select(self, pulses: slice | Array) -> Request:
        """The request for some of the pulses, under the whole aperture's window."""
        gain = None if self.window.pulses is None else self.window.pulses[:, pulses]
        chosen = self.pulses.select(np.arange(len(self.pulses))[pulses])
        return replace(self, pulses=chosen, window=replace(self.window, pulses=gain))

    def crop(self, rows: slice, columns: slice) -> Request:
        return replace(self, pixels=self.pixels.crop(rows, columns))

    def item(self, index: int) -> Request:
        """The request for one item of the batch: the first dimension of every table."""
        parts = {}
        for name in ("pulses", "pixels", "window"):
            part = getattr(self, name)
            tables = {field.name: getattr(part, field.name) for field in fields(part)}
            rows = {n: t[index : index + 1] for n, t in tables.items() if getattr(t, "ndim", 0) > 1}
            parts[name] = replace(part, **rows)
        return replace(self, **parts)
