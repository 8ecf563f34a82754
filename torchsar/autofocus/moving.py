"""Refocusing a target that moves at a constant velocity.

Such a target is a still one seen from a track that moves the other way. In an ordinary image, its
motion along the track smears it, and its motion towards the radar displaces it along the track, by
hundreds of metres from orbit.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from torchsar import checks
from torchsar.autofocus.job import Job
from torchsar.autofocus.losses import Loss, evaluate, sharpness_loss
from torchsar.checks import Values
from torchsar.geometry import Geometry
from torchsar.grid import Grid
from torchsar.nn import Former

_NEWTON_STEPS = 4
_FLAT = 1e-3  # losses that differ by less than this share are alike


@dataclass(frozen=True)
class Refocused:
    """A chip formed under an assumed velocity.

    Attributes:
        image: `[..., rows, columns]`.
        velocity: `[..., 3]`, in metres a second.
        displacement: `[..., 3]`. Add it to a pixel's position to get where the scatterer in that
            pixel was at time zero.
        losses: after a search, `[candidates, ...]`.
    """

    image: Tensor
    velocity: Tensor
    displacement: Tensor
    losses: Tensor | None = None

    @property
    def speed(self) -> Tensor:
        return self.velocity.norm(dim=-1)


def refocus(
    former: Former,
    samples: Tensor,
    times: Values,
    velocity: Values,
    geometry: Geometry | None = None,
    grid: Grid | None = None,
    *,
    follow: bool = True,
) -> Refocused:
    """Form the former's grid as if all in it moved at `velocity`. It is differentiable in that.

    Args:
        times: `[..., pulses]`, in seconds.
        velocity: `[..., 3]`. Its batch broadcasts against that of the samples.
        follow: the grid lies over the smear in an ordinary image, and the target stays there
            whatever the velocity. If false, the grid lies where the target was at time zero.
    """
    return _refocus(Job.of(former, samples, geometry, grid), samples, times, velocity, follow)


@torch.no_grad()
def search_velocity(
    former: Former,
    samples: Tensor,
    times: Values,
    velocities: Values,
    geometry: Geometry | None = None,
    grid: Grid | None = None,
    *,
    follow: bool = True,
    loss: Loss = sharpness_loss,
) -> Refocused:
    """The sharpest of the chips under `[candidates, ..., 3]` velocities, formed in one call.

    Sharpness tells only the motion along the track. Candidates that share it are about as sharp
    as each other, so use `search_speed` if the heading is known. The rest is as for `refocus`.
    """
    job = Job.of(former, samples, geometry, grid)
    tried = checks.ends_with(checks.real(velocities, "velocities", samples.device), "velocities", 3)
    if tried.ndim < 2 or not len(tried):
        raise ValueError(
            f"velocities must have shape [candidates, ..., 3], not {list(tried.shape)}"
        )
    chips = _refocus(job, samples, times, _ahead_of_batch(job, times, tried, 1), follow)
    losses = evaluate(loss, chips.image)

    def best(values: Tensor, rank: int) -> Tensor:
        every = values.expand(*losses.shape, *values.shape[-rank:])
        return every.take_along_dim(losses.argmin(0, keepdim=True)[..., *[None] * rank], 0)[0]

    parts = best(chips.image, 2), best(chips.velocity, 1), best(chips.displacement, 1)
    return Refocused(*parts, losses)


@torch.no_grad()
def search_speed(
    former: Former,
    samples: Tensor,
    times: Values,
    heading: Values,
    speeds: Values,
    geometry: Geometry | None = None,
    grid: Grid | None = None,
    *,
    follow: bool = True,
    loss: Loss = sharpness_loss,
) -> Refocused:
    """The sharpest chip of a target on level ground or water, whose heading is known.

    The best of the candidates is refined between its neighbours, by a second and smaller search.
    It warns if the first or last speed is as sharp: the target is then outside the candidates, or
    heads straight across the track, and so is sharp at any speed.

    Args:
        heading: `[...]`, in radians anticlockwise from x.
        speeds: `[candidates]`, rising, in metres a second. A negative one is a move astern.
    """
    checks.signal(samples, "samples")
    tried = checks.real(speeds, "speeds", samples.device)
    if tried.ndim != 1 or len(tried) < 2 or not (tried.diff() > 0).all():
        raise ValueError("speeds must be a vector of at least two candidates, in rising order")
    angle = checks.real(heading, "heading", samples.device)
    direction = torch.stack([angle.cos(), angle.sin(), torch.zeros_like(angle)], -1)

    def search(speed: Tensor) -> Refocused:
        velocities = speed[..., None] * direction
        return search_velocity(
            former, samples, times, velocities, geometry, grid, follow=follow, loss=loss
        )

    losses = search(tried.view(-1, *[1] * angle.ndim)).losses
    assert losses is not None
    low, high = (tried[(losses.argmin(0) + side).clamp(0, len(tried) - 1)] for side in (-1, 1))
    shares = torch.linspace(0, 1, 21).to(tried).view(-1, *[1] * low.ndim)
    found = search(torch.lerp(low, high, shares))
    assert found.losses is not None
    least = found.losses.amin(0)
    ends = [end for end in (0, -1) if tried[end] != 0]  # a target may well stand still
    if (unknown := (losses[ends] - least <= _FLAT * least.abs()).any(0)).any():
        checks.warn(
            f"the speed is unknown for {int(unknown.sum())} of {unknown.numel()} targets, because "
            f"none from {tried[0]:g} to {tried[-1]:g} m/s is sharper than those ends. Widen the "
            "speeds, and check that the heading is in radians and not straight across the track"
        )
    return replace(found, losses=losses)


def _times(job: Job, times: Values) -> Tensor:
    when = checks.real(times, "times", job.samples.device)
    return checks.ends_with(when, "times", job.geometry.num_pulses)


def _ahead_of_batch(job: Job, times: Values, candidates: Tensor, rank: int) -> Tensor:
    """Put the candidates' dimension in front of every batch dimension."""
    depth = max(len(job.batch), _times(job, times).ndim - 1)
    return candidates[:, *[None] * (depth + 1 + rank - candidates.ndim)]


def _refocus(job: Job, samples: Tensor, times: Values, velocity: Values, follow: bool) -> Refocused:
    when = _times(job, times)
    speed = checks.ends_with(checks.real(velocity, "velocity", when.device), "velocity", 3)
    checks.broadcast(samples=job.batch, times=when.shape[:-1], velocity=speed.shape[:-1])
    path = speed[..., None, :] * when[..., None]
    displacement = _displacement(job, path, when) if follow else torch.zeros_like(speed)
    moved = job.geometry.shifted(-path - displacement[..., None, :])
    return Refocused(job.former(samples, moved, job.given[1]), speed, displacement)


def _displacement(job: Job, path: Tensor, times: Tensor) -> Tensor:
    """From the grid's middle to the start of a mover that has its mean range and Doppler."""
    middle, plane = map(job.unflat, job.plane)
    if not times.diff().any(-1).all():
        raise ValueError("times must differ from pulse to pulse")
    lit = job.geometry.beam_weights(middle)[..., 0]
    centred = times - (lit * times).sum(-1, keepdim=True) / (lit.sum(-1, keepdim=True) + 1e-300)
    moments = torch.stack(torch.broadcast_tensors(lit, lit * centred), -2)
    moments = torch.nn.functional.normalize(moments, dim=-1)

    def sight(points: Tensor) -> tuple[Tensor, Tensor]:
        legs = torch.stack(torch.broadcast_tensors(*(points - e for e in job.geometry._ends())))
        lengths = legs.norm(dim=-1, keepdim=True)
        return lengths.mean(0), (legs / lengths).mean(0)

    still = sight(middle)[0]
    displacement = -path.mean(-2, keepdim=True)
    for _ in range(_NEWTON_STEPS):
        ranges, looks = sight(middle + displacement + path)
        move = torch.linalg.pinv(moments @ looks @ plane.mT) @ (moments @ (still - ranges))
        displacement = displacement + move.mT @ plane
    return displacement[..., 0, :]
