"""Where an image's pixels lie."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from torchsar import checks, sampling
from torchsar.checks import Values
from torchsar.geometry import Geometry
from torchsar.scene import Pulses, pulse_tensors
from torchsar.value import Value


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Grid(Value):
    """A lattice of pixels, in metres. Pixel `(i, j)` lies at

        center + (i - shape[0] // 2) spacing[0] axes[0] + (j - shape[1] // 2) spacing[1] axes[1]

    raised along z by `heights[i, j]`.

    Args:
        shape: rows and columns.
        spacing: along each axis, or one number for both.
        center: `[..., 3]`.
        axes: `[..., 2, 3]` unit vectors. The default is x and y.
        heights: `[..., rows, columns]`.
    """

    shape: tuple[int, int]
    spacing: Tensor
    center: Tensor
    axes: Tensor
    heights: Tensor | None
    free_points: Tensor | None

    def __init__(
        self,
        shape: Sequence[int],
        spacing: Values,
        *,
        center: Values = (0.0, 0.0, 0.0),
        axes: Values | None = None,
        heights: Values | None = None,
    ) -> None:
        if not hasattr(shape, "__len__") or len(shape) != 2:
            raise ValueError(f"shape must be (rows, columns), not {shape!r}")
        rows, columns = checks.count(shape[0], "shape[0]"), checks.count(shape[1], "shape[1]")
        relief = None
        if heights is not None:
            relief = checks.ends_with(checks.real(heights, "heights"), "heights", rows, columns)
        middle = checks.real(center, "center", None if relief is None else relief.device)
        steps = checks.nonzero(checks.real(spacing, "spacing", middle.device), "spacing")
        self._set(
            shape=(rows, columns),
            spacing=checks.ends_with(steps if steps.ndim else steps.expand(2), "spacing", 2),
            center=checks.ends_with(middle, "center", 3),
            axes=_axes(axes, middle.device),
            heights=relief,
            free_points=None,
        )
        self.batch_shape  # noqa: B018 (raises unless the batches broadcast)

    @classmethod
    def from_points(cls, points: Values) -> Grid:
        """A grid of any `[..., rows, columns, 3]` points. Its spacing and axes mean nothing."""
        free = checks.ends_with(checks.real(points, "points"), "points", "rows", "columns", 3)
        checks.warn_if_coarse(points, "points", wavelength=0.03)  # X band stands in for any
        lattice = cls(free.shape[-3:-1], 1.0, center=free.new_zeros(3))
        return lattice._replace(free_points=free)

    @classmethod
    def fit(
        cls,
        geometry: Geometry,
        *,
        center: Values = (0.0, 0.0, 0.0),
        axes: Values | None = None,
        extent: Values | None = None,
        spacing: Values | None = None,
        oversampling: float = 1.25,
    ) -> Grid:
        """A grid that samples the resolution well, and is as large as it can be with no aliases.

        Args:
            geometry: for a batch, the grid suits every item.
            center, axes: as for `Grid`, with no batch.
            extent: the size along each axis in metres, in place of the largest unaliased one.
            spacing: in place of the resolution divided by `oversampling`.
        """
        checks.instance(geometry, "geometry", Geometry)
        if not 0 < oversampling < float("inf"):
            raise ValueError(f"oversampling must be positive, not {oversampling}")
        given = cls((1, 1), 1.0 if spacing is None else spacing, center=center, axes=axes)
        if given.batch_shape:
            raise ValueError("Grid.fit makes one grid: give center, axes and spacing with no batch")
        pulses = Pulses.of(*pulse_tensors(geometry), geometry.num_frequencies, geometry.batch_shape)
        plane = given.center.numpy(force=True), given.axes.numpy(force=True)
        steps = given.spacing.detach().cpu()
        if spacing is None:
            steps = torch.from_numpy(sampling.resolution(pulses, *plane)) / oversampling
        if extent is None:
            size = torch.from_numpy(sampling.unaliased_extent(pulses, *plane))
        else:
            size = checks.real(extent, "extent").cpu()
            if size.shape not in ((), (2,)) or not (size > 0).all():
                raise ValueError(f"extent must be one or two positive lengths, not {extent!r}")
        shape = (size / steps.abs() + 1e-9).clamp(1, 2**62).long().tolist()
        return cls(shape, steps, center=center, axes=axes)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        field = self._field()
        return checks.broadcast(
            spacing=self.spacing.shape[:-1],
            center=self.center.shape[:-1],
            axes=self.axes.shape[:-2],
            heights=() if field is None else field.shape[:-3],
        )

    def points(self) -> Tensor:
        """Every pixel's position, as `[..., rows, columns, 3]`."""
        if self.free_points is not None:
            return self.free_points
        origin, down, across, up = self._frame()[..., None, None, :].unbind(-4)
        i, j = (torch.arange(size, device=origin.device)[:, None] for size in self.shape)
        points = origin + i[:, None] * down + j * across
        return points if self.heights is None else points + self.heights[..., None] * up

    def crop(self, rows: slice, columns: slice) -> Grid:
        """The grid of `image[..., rows, columns]`, for slices with no step."""
        spans = [range(size)[part] for size, part in zip(self.shape, (rows, columns), strict=True)]
        if not all(span and span.step == 1 for span in spans):
            raise ValueError(f"rows and columns must be slices with no step, inside {self.shape}")
        shape = len(spans[0]), len(spans[1])
        if self.free_points is not None:
            return self._replace(shape=shape, free_points=self.free_points[..., rows, columns, :])
        moves = [
            span[len(span) // 2] - size // 2 for span, size in zip(spans, self.shape, strict=True)
        ]
        shift = ((self.spacing * self.spacing.new_tensor(moves))[..., None] * self.axes).sum(-2)
        heights = None if self.heights is None else self.heights[..., rows, columns]
        return self._replace(shape=shape, center=self.center + shift, heights=heights)

    def __repr__(self) -> str:
        parts = [f"{self.shape[0]} x {self.shape[1]}"]
        if self.free_points is not None:
            parts[0] += " free points"
        elif self.batch_shape:
            parts.append(f"batch {list(self.batch_shape)}")
        elif checks.readable(self.center) is not None:
            parts.append("spacing {:.4g} x {:.4g} m".format(*self.spacing.tolist()))
            parts.append("centre ({:.6g}, {:.6g}, {:.6g})".format(*self.center.tolist()))
        if self.heights is not None:
            parts.append("with heights")
        return f"Grid({', '.join(parts)})"

    def _core(self, name: str) -> Any:
        value = getattr(self, name)
        if not isinstance(value, Tensor):
            return value
        rank = {"axes": 2, "heights": 2, "free_points": 3}.get(name, 1)
        return value.expand(*self.batch_shape, *value.shape[-rank:])

    def _frame(self) -> Tensor:
        """`[..., 4, 3]`: an origin and three vectors, which a pixel's coordinates weight.

        The coordinates are `(i, j, 0)`, with the last ones replaced by `_field`.
        """
        unit = torch.eye(3, dtype=torch.float64, device=self.center.device)
        if self.free_points is not None:
            return torch.cat([unit.new_zeros(1, 3), unit])
        down, across = (self.spacing[..., None] * self.axes).unbind(-2)
        origin = self.center - self.shape[0] // 2 * down - self.shape[1] // 2 * across
        return torch.stack(torch.broadcast_tensors(origin, down, across, unit[2]), -2)

    def _field(self) -> Tensor | None:
        return self.free_points if self.heights is None else self.heights[..., None]


def _axes(axes: Values | None, device: torch.device) -> Tensor:
    if axes is None:
        return torch.eye(2, 3, dtype=torch.float64, device=device)
    vectors = checks.ends_with(checks.real(axes, "axes", device), "axes", 2, 3)
    areas = checks.readable(torch.linalg.cross(*vectors.unbind(-2)).norm(dim=-1))
    if areas is not None and (areas < 1e-12).any():
        raise ValueError("axes must span a plane: give two unit vectors that are not parallel")
    return vectors
