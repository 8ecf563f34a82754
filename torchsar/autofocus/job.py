"""What every estimator starts from: checked arguments, and the pulses' places in the aperture."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from torchsar import checks, direct
from torchsar.checks import Values
from torchsar.geometry import Geometry
from torchsar.grid import Grid
from torchsar.nn import Former
from torchsar.signals import flat, turn

_TAPER = 0.9  # 1 makes `modes` cosines, whose ends are flat. Towards 0 they become polynomials.


def remove_phase(samples: Tensor, phase: Values) -> Tensor:
    """`[..., pulses, frequencies]` samples times `exp(-j phase)`, for a `[..., pulses]` phase."""
    checks.signal(samples, "samples")
    checks.ends_with(samples, "samples", "pulses", "frequencies")
    angle = checks.real(phase, "phase", samples.device, keep=False)
    checks.ends_with(angle, "phase", samples.shape[-2])
    checks.broadcast(samples=samples.shape[:-2], phase=angle.shape[:-1])
    return samples * turn(-angle).to(samples.dtype)[..., None]


def modes(along: Tensor, live: Tensor, count: int) -> Tensor:
    """`[..., pulses, count]` orthonormal curves over the live pulses, ever faster.

    The first two span a constant and a line in `along`, which runs from -1/2 to 1/2.
    """
    mapped = torch.sin(_TAPER * math.pi * along) / math.sin(_TAPER * math.pi / 2)
    orders = torch.arange(count, device=along.device)
    curves = torch.cos(mapped.clamp(-1, 1).acos()[..., None] * orders)
    curves[..., 1:2] = along[..., None]
    return torch.linalg.qr(curves * live[..., None]).Q * live[..., None]


@dataclass(frozen=True)
class Job:
    """A former and its input. Estimators see the batch flattened into one dimension of items."""

    former: Former
    samples: Tensor
    geometry: Geometry  # like `grid`: detached, and on the samples' device
    grid: Grid
    given: tuple[Geometry | None, Grid | None]  # None keeps the former's own plan in use
    batch: tuple[int, ...]
    strength: Tensor  # [items, pulses]: the norm of each pulse

    @classmethod
    def of(
        cls, former: Former, samples: Tensor, geometry: Geometry | None, grid: Grid | None
    ) -> Job:
        if not isinstance(former, Former):
            raise TypeError(
                "former must be a FactorizedBackprojection, PolarFormat or ExactBackprojection, "
                f"not a {type(former).__name__}"
            )
        checks.signal(samples, "samples")
        pulses = former.geometry if geometry is None else geometry
        pixels = former.grid if grid is None else grid
        if pulses is None:
            raise ValueError("geometry is missing: give it to the former or to this call")
        checks.instance(pulses, "geometry", Geometry)
        checks.instance(pixels, "grid", Grid)
        checks.ends_with(samples, "samples", pulses.num_pulses, pulses.num_frequencies)
        batch = checks.broadcast(
            samples=samples.shape[:-2], geometry=pulses.batch_shape, grid=pixels.batch_shape
        )
        samples = samples.detach().resolve_conj()
        if samples.is_inference() and not torch.is_inference_mode_enabled():
            samples = samples.clone()  # autograd cannot save the original
        strength = torch.linalg.vector_norm(torch.view_as_real(samples), dim=(-2, -1))
        if not strength.isfinite().all():
            where = (~strength.isfinite()).nonzero()[0, -1].item()
            raise ValueError(
                f"samples must be finite, but pulse {where} has NaN, infinity or a power that "
                f"overflows {samples.dtype}: set that pulse to zero"
            )
        pulses, pixels = (
            (pulses.detach() if pulses.requires_grad else pulses).to(samples.device),
            (pixels.detach() if pixels.requires_grad else pixels).to(samples.device),
        )
        given = None if geometry is None else pulses, None if grid is None else pixels
        return cls(former, samples, pulses, pixels, given, batch, flat(strength, 1, batch))

    @property
    def live(self) -> Tensor:
        """`[items, pulses]`: false for pulses that were blanked."""
        return self.strength > 1e-6 * self.strength.amax(-1, keepdim=True)

    def flat(self, tensor: Tensor, rank: int) -> Tensor:
        """A tensor whose last `rank` dimensions are not batch, as `[items, ...]`."""
        return flat(tensor, rank, self.batch)

    def unflat(self, tensor: Tensor) -> Tensor:
        return tensor.reshape(*self.batch, *tensor.shape[1:])

    def image(self, phase: Tensor | None = None) -> Tensor:
        """`[items, rows, columns]`, formed with an `[items, pulses]` phase error removed."""
        samples = self.samples if phase is None else remove_phase(self.samples, self.unflat(phase))
        return self.flat(self.former(samples, *self.given), 2)

    def points(self, i: Tensor, j: Tensor) -> Tensor:
        """`[items, count, 3]` positions of each item's own `[items, count]` pixels."""
        return direct.pixel_points(self.grid, self.batch, i, j)

    @cached_property
    def plane(self) -> tuple[Tensor, Tensor]:
        """The grid's `[items, 1, 3]` middle, and `[items, 2, 3]` unit vectors that span it."""
        rows, columns = self.grid.shape
        i = [rows // 2, 0, rows // 2, rows - 1, rows // 2]
        j = [columns // 2, columns // 2, 0, columns // 2, columns - 1]
        i_j = torch.tensor([i, j], device=self.samples.device)[:, None]
        marks = self.points(*i_j.expand(2, len(self.strength), 5))
        spans = torch.nn.functional.normalize(marks[:, 3:] - marks[:, 1:3], dim=-1)
        lattice = self.grid.free_points is None
        return marks[:, :1], self.flat(self.grid.axes, 2) if lattice else spans

    @cached_property
    def sight(self) -> Tensor:
        """`[items, pulses, 3]`: the `looks` at the grid's middle."""
        return self.looks(self.plane[0])[:, :, 0]

    def looks(self, points: Tensor) -> Tensor:
        """`[items, pulses, count, 3]`: the gradient of the range at `[items, count, 3]` points."""
        legs = [points[:, None] - self.flat(end, 2)[:, :, None] for end in self.geometry._ends()]
        return torch.nn.functional.normalize(torch.stack(legs), dim=-1).mean(0)
