"""What a reader returns."""

from __future__ import annotations

from dataclasses import dataclass

from torch import Tensor

from torchsar.checks import Values
from torchsar.geometry import Geometry


@dataclass(frozen=True, eq=False, repr=False)
class Collection:
    """A phase history in a local frame, ready for any former. Indexing it selects pulses."""

    samples: Tensor  # [pulses, frequencies]
    geometry: Geometry

    def __getitem__(self, pulses: slice | Values) -> Collection:
        return Collection(
            self.samples[self.geometry._indices(pulses)], self.geometry.select(pulses)
        )

    def __repr__(self) -> str:
        return f"Collection({self.geometry}, {self.samples.dtype})"
