"""A geometry and a grid in the plain forms that the rest of the package works on.

`Scene` holds tensors, so gradients and batches flow through it. `Pulses` and `Pixels` hold the
same values in NumPy for planning, with the batch flattened into one dimension of *items*.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchsar import aperture, checks
from torchsar.geometry import LIGHT_SPEED, Geometry

if TYPE_CHECKING:
    from torchsar.grid import Grid

Array = NDArray
EVERY = slice(None)


class Scene(NamedTuple):
    antennas: Tensor  # [..., legs, pulses, 3]
    band: Tensor  # [..., 2 or 7, pulses]: the frequency of sample `count // 2`, the step, any beam
    reference: Tensor  # [..., pulses]
    frame: Tensor  # [..., 4, 3], as `Grid._frame` describes
    field: Tensor | None  # [..., rows, columns, 1 or 3]

    @classmethod
    def of(cls, geometry: Geometry, grid: Grid) -> Scene:
        return cls(*pulse_tensors(geometry), grid._frame(), grid._field())

    def map(self, change: Callable[[Tensor], Tensor]) -> Scene:
        parts: list[Any] = [None if part is None else change(part) for part in self]
        return Scene(*parts)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        shapes = [() if t is None else t.shape[:-rank] for t, rank in zip(self, RANKS, strict=True)]
        return checks.broadcast(
            geometry=checks.broadcast(antennas=shapes[0], band=shapes[1], reference=shapes[2]),
            grid=checks.broadcast(frame=shapes[3], field=shapes[4]),
        )


RANKS = (3, 2, 1, 2, 3)  # of each tensor of a `Scene`, less its batch


def pulse_tensors(geometry: Geometry) -> tuple[Tensor, Tensor, Tensor]:
    """The first three fields of a `Scene`."""
    step = geometry.frequency_step
    carrier = geometry.start_frequency + geometry.num_frequencies // 2 * step
    beam = () if geometry.beam_table is None else geometry.beam_table.unbind(-2)
    band = torch.broadcast_tensors(carrier, step, *beam, step.new_empty(geometry.num_pulses))[:-1]
    antennas = torch.stack(torch.broadcast_tensors(*geometry._ends()), -3)
    return antennas, torch.stack(band, -2), geometry.reference_range


def _flat(tensor: Tensor, rank: int, batch: tuple[int, ...]) -> Array:
    core = tensor.shape[-rank:]
    return tensor.detach().cpu().expand(*batch, *core).reshape(math.prod(batch), *core).numpy()


@dataclass(frozen=True)
class Pulses:
    antennas: Array  # [items, legs, pulses, 3]
    carrier: Array  # [items, pulses]
    step: Array  # [items, pulses]
    count: int  # frequencies
    reference: Array  # [nodes, pulses]. At the root of a plan, the nodes are the items.
    beam: Array | None = None  # [items, 5, pulses], as `Beam.table` describes

    @classmethod
    def of(
        cls, antennas: Tensor, band: Tensor, reference: Tensor, count: int, batch: tuple[int, ...]
    ) -> Pulses:
        rows = _flat(band, 2, batch)
        carrier, step, beam = rows[:, 0], rows[:, 1], rows[:, 2:] if rows.shape[1] > 2 else None
        ends = _flat(antennas, 3, batch)
        pulses = cls(ends, carrier, step, count, _flat(reference, 1, batch), beam)
        # Values built under a compiler, or changed by an optimizer, have not been checked.
        if not all(np.isfinite(a).all() for a in (pulses.antennas, carrier, pulses.reference)):
            raise ValueError("geometry must be finite, but has NaN or infinity")
        return pulses

    def __len__(self) -> int:
        return self.antennas.shape[2]

    @cached_property
    def order(self) -> Array:
        """`[items, pulses]`: the pulses in their order along the aperture."""
        return aperture.order(self.antennas)

    @cached_property
    def top_rate(self) -> Array:
        """`[items, pulses]`: turns of phase per metre of range at the band's highest frequency."""
        return 2 / LIGHT_SPEED * (np.abs(self.carrier) + self.count // 2 * np.abs(self.step))

    def select(self, pulses: Array) -> Pulses:
        return replace(
            self,
            antennas=self.antennas[:, :, pulses],
            carrier=self.carrier[:, pulses],
            step=self.step[:, pulses],
            reference=self.reference[:, pulses],
            beam=None if self.beam is None else self.beam[:, :, pulses],
        )

    def spread(self, count: int) -> Array:
        """Up to `count` pulses, spread evenly along the first item's aperture."""
        return self.order[
            0, np.linspace(0, len(self) - 1, min(count, len(self))).round().astype(int)
        ]

    def ranges(self, points: Array, items: Array | slice = EVERY) -> Array:
        """`R` for `[n, ..., 3]` points as `[n, ..., pulses]`. Row `i` belongs to `items[i]`."""
        return self._offsets(points, items)[1].mean(1)

    def looks(self, points: Array, items: Array | slice = EVERY) -> Array:
        """The gradient of `R` at the same points, as `[n, ..., 3, pulses]`."""
        offsets, lengths = self._offsets(points, items)
        return (offsets / np.maximum(lengths, 1e-30)[..., None, :]).mean(1)

    def nearest(self, points: Array, items: Array | slice = EVERY) -> Array:
        """The shorter leg of `R`."""
        return self._offsets(points, items)[1].min(1)

    def off_beam(self, points: Array, items: Array | slice = EVERY) -> Array:
        """`b` of `torchsar.beam` for `[n, count, 3]` points, as `[n, count, pulses]`."""
        assert self.beam is not None
        (offsets, lengths), beam = self._offsets(points, items), self.beam[items, None]
        ahead = (offsets[:, 0] * beam[:, :, :3]).sum(2) / np.maximum(lengths[:, 0], 1e-30)
        return ahead - beam[:, :, 3]

    def _offsets(self, points: Array, items: Array | slice) -> tuple[Array, Array]:
        antennas = np.ascontiguousarray(self.antennas.swapaxes(2, 3))
        if len(antennas) > 1:
            antennas = antennas[items]
        antennas = np.expand_dims(antennas, tuple(range(2, points.ndim)))
        offsets = points[:, None, ..., None] - antennas
        return offsets, np.sqrt(np.einsum("...xp,...xp->...p", offsets, offsets))


@dataclass(frozen=True)
class Pixels:
    shape: tuple[int, int]
    frame: Array  # [items, 4, 3]
    field: Array | None  # [items, rows, columns, 1 or 3]

    @classmethod
    def of(cls, scene: Scene, shape: tuple[int, int]) -> Pixels:
        batch = scene.batch_shape
        field = None if scene.field is None else _flat(scene.field, 3, batch)
        pixels = cls(shape, _flat(scene.frame, 2, batch), field)
        if not np.isfinite(pixels.frame).all() or not (field is None or np.isfinite(field.sum())):
            raise ValueError("grid must be finite, but has NaN or infinity")
        return pixels

    @property
    def free(self) -> bool:
        return self.field is not None and self.field.shape[-1] == 3

    def transposed(self) -> Pixels:
        frame = self.frame if self.free else self.frame[:, [0, 2, 1, 3]]
        return Pixels(
            self.shape[::-1], frame, None if self.field is None else self.field.swapaxes(1, 2)
        )

    def crop(self, rows: slice, columns: slice) -> Pixels:
        frame = self.frame.copy()
        if not self.free:
            frame[:, 0] += rows.start * frame[:, 1] + columns.start * frame[:, 2]
        shape = rows.stop - rows.start, columns.stop - columns.start
        return Pixels(shape, frame, None if self.field is None else self.field[:, rows, columns])

    def bounds(self) -> tuple[Array, Array]:
        """`[items, 3]`: the least and the greatest of the coordinates that weight the frame."""
        low, high = np.zeros((2, len(self.frame), 3))
        high[:, :2] = np.array(self.shape) - 1
        if self.field is not None:
            given = slice(3 - self.field.shape[-1], 3)
            low[:, given], high[:, given] = self.field.min((1, 2)), self.field.max((1, 2))
        return low, high

    def points(self, i: Array, j: Array) -> Array:
        """`[items, len(i), 3]` positions."""
        coordinates = np.zeros((len(self.frame), len(i), 3))
        coordinates[..., 0], coordinates[..., 1] = i, j
        if self.field is not None:
            coordinates[..., 3 - self.field.shape[-1] :] = self.field[:, i, j]
        return self.frame[:, :1] + coordinates @ self.frame[:, 1:]

    def landmarks(self, side: int = 3) -> tuple[Array, Array]:
        """The indices of `side` x `side` pixels that span the grid, row by row."""
        i, j = (
            (np.arange(side) * (size - 1) / (side - 1)).round().astype(int) for size in self.shape
        )
        return i.repeat(side), np.tile(j, side)

    @cached_property
    def lattice(self) -> Array:
        """`[items, 3, 3]`: an origin, a row's step and a column's. Free points get a fit."""
        if not self.free:
            return self.frame[:, :3]
        i, j = self.landmarks(9)
        return np.linalg.pinv(np.stack([np.ones(len(i)), i, j], -1)) @ self.points(i, j)

    @cached_property
    def plane(self) -> Array:
        """`[items, 2, 3]`: orthonormal axes of the lattice."""
        return np.linalg.qr(self.lattice[:, 1:].swapaxes(1, 2))[0].swapaxes(1, 2)
