"""Autofocus by descending a loss through the former, over the pulses' phases or their positions."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch
from torch import Tensor

from torchsar import aperture, checks
from torchsar.autofocus.gradient import phase_gradient, unsuited
from torchsar.autofocus.job import Job, modes
from torchsar.autofocus.losses import Loss, entropy_loss, evaluate, sharpness_loss
from torchsar.checks import Values
from torchsar.geometry import LIGHT_SPEED, Geometry
from torchsar.grid import Grid
from torchsar.nn import Former
from torchsar.scene import Pulses, pulse_tensors

# A move that the scene sees less than this, beside one along the line of sight, is held back.
_FAINT = 0.03
_SPECKLE = 0.4228  # by which speckle's entropy falls short of an even image's: 1 - Euler's constant


@torch.inference_mode(False)
def fit_phase(
    former: Former,
    samples: Tensor,
    geometry: Geometry | None = None,
    grid: Grid | None = None,
    *,
    loss: Loss = entropy_loss,
    terms: int | None = 32,
    steps: int = 60,
    start: Values | None = None,
) -> Tensor:
    """The `[..., pulses]` phase error whose removal minimizes `loss`, by L-BFGS.

    No item ends with a higher loss than it started with. A step costs an image and a projection.
    Under the built-in losses, an image that shows only speckle keeps its start.

    Args:
        former, samples, geometry, grid: as for `phase_gradient`.
        loss: gives a number for each of `[items, rows, columns]` images.
        terms: how many smooth curves are added to the start, about two for each cycle across the
            aperture. None frees every pulse.
        steps: about the most images to form.
        start: by default `phase_gradient`'s estimate, or zero where that cannot be used.
    """
    job = Job.of(former, samples, geometry, grid)
    first = _phase_start(job) if start is None else _given(job, start)
    phase = _descend(job, lambda change: job.image(first + change[..., 0]), 1, loss, terms, steps)
    return job.unflat(first + phase[..., 0]).to(job.strength.dtype)


@torch.inference_mode(False)
def fit_track(
    former: Former,
    samples: Tensor,
    geometry: Geometry | None = None,
    grid: Grid | None = None,
    *,
    loss: Loss = entropy_loss,
    terms: int | None = 16,
    steps: int = 60,
    start: Values | None = None,
) -> Tensor:
    """The `[..., pulses, 3]` offset, in metres, for which `geometry.shifted` minimizes `loss`.

    Unlike a phase, it mends blur that differs across the scene, and errors of more than a range
    cell. A scene that is small beside its range shows only the part along the line of sight, and
    the rest stays near the start. A step costs about three exact backprojections.

    The arguments are those of `fit_phase`, but `start` is an offset.
    """
    job = Job.of(former, samples, geometry, grid)
    carrier = job.flat(pulse_tensors(job.geometry)[1], 2)[:, 0, :, None]
    metres = LIGHT_SPEED / (4 * math.pi) / carrier  # of range, for each radian
    rows, columns = (torch.linspace(0.15, 0.85, 3) * size for size in job.grid.shape)
    marks = torch.cartesian_prod(rows, columns).long().T.to(samples.device)
    looks = job.looks(job.points(*marks[:, None].expand(2, len(carrier), 9)))
    if start is None:
        mean = looks.mean(2)
        first = _phase_start(job)[..., None] * metres * mean / mean.square().sum(-1, keepdim=True)
    else:
        first = _given(job, start, 3)

    # Scale the three directions so that a unit of each turns the scene's phases by about a radian.
    seen, directions = torch.linalg.eigh(looks.mT @ looks / looks.shape[2])
    scale = directions * (metres * (seen + _FAINT**2).rsqrt())[..., None, :] @ directions.mT

    def offset(change: Tensor) -> Tensor:
        return job.unflat(first + (scale @ change[..., None])[..., 0])

    def image(change: Tensor) -> Tensor:
        moved = job.geometry.shifted(offset(change))
        return job.flat(former(job.samples, moved, job.given[1]), 2)

    return offset(_descend(job, image, 3, loss, terms, steps))


def _phase_start(job: Job) -> Tensor:
    if unsuited(job):
        return torch.zeros_like(job.strength, dtype=torch.float64)
    return job.flat(phase_gradient(job.former, job.samples, *job.given), 1).double()


def _given(job: Job, start: Values, *vector: int) -> Tensor:
    first = checks.real(start, "start", job.samples.device).detach()
    checks.ends_with(first, "start", job.geometry.num_pulses, *vector)
    rank = 1 + len(vector)
    if checks.broadcast(start=first.shape[:-rank], samples=job.batch) != job.batch:
        raise ValueError(f"start has a larger batch than the samples' {list(job.batch)}")
    return job.flat(first, rank)


@torch.enable_grad()
def _descend(
    job: Job,
    image: Callable[[Tensor], Tensor],
    width: int,
    loss: Loss,
    terms: int | None,
    steps: int,
) -> Tensor:
    """The `[items, pulses, width]` change, in radians, that gave each item's image its least loss.

    It has no mean, which would only turn the image. Over a narrow aperture it has no linear trend
    either, which would only shift it.
    """
    items, pulses = job.strength.shape
    steps = checks.count(steps, "steps")
    count = min(32 if terms is None else checks.count(terms, "terms"), pulses - 2)
    best = job.strength.new_zeros(items, pulses, width, dtype=torch.float64)
    if not items or count < 1:
        return best
    least = best.new_full((items,), math.inf)
    idle = 1 if unsuited(job) else 2
    curves = modes(_along(job), torch.ones_like(job.live), idle + count)
    fixed, basis = curves[..., :idle], curves[..., idle:]

    def stage(size: int | None, budget: int) -> None:
        origin = best.clone()
        weights = best.new_zeros(items, size or pulses, width, requires_grad=True)
        optimizer = torch.optim.LBFGS(
            [weights], max_iter=budget, max_eval=budget, tolerance_change=1e-6,
            line_search_fn="strong_wolfe",
        )  # fmt: skip

        def closure() -> Tensor:
            if size is None:
                curve = weights - fixed @ (fixed.mT @ weights)
            else:
                curve = basis[..., :size] @ weights
            change = origin + math.sqrt(pulses) * curve
            losses = evaluate(loss, image(change))
            better = losses.detach() < least
            best[better], least[better] = change.detach()[better], losses.detach()[better].double()
            (weights.grad,) = torch.autograd.grad(losses.sum(), weights)
            return losses.detach().sum()

        optimizer.step(closure)

    # The slow terms go first, which keeps clear of local minima.
    sizes: list[int | None] = [*sorted({max(count // 8, 1), max(count // 3, 1), count})]
    sizes += [None] * (terms is None)
    early = steps // (2 * len(sizes))
    for size in sizes[:-1] if early else []:
        stage(size, early)
    stage(sizes[-1], steps - early * (len(sizes) - 1))
    if loss in (entropy_loss, sharpness_loss):
        with torch.no_grad():
            best[_is_speckle(job, image(best), sizes[-1] or pulses)] = 0
    return best


def _is_speckle(job: Job, images: Tensor, freedom: int) -> Tensor:
    """Which images are no sharper than speckle becomes once so many numbers are fitted to it."""
    pixels = math.prod(job.grid.shape)
    cells = min(pixels, math.prod(job.samples.shape[-2:]))
    return math.log(pixels) - _SPECKLE - entropy_loss(images) < 1.5 * math.sqrt(freedom / cells)


def _along(job: Job) -> Tensor:
    """`[items, pulses]`: the distance flown, from -1/2 to 1/2, so that any track will do."""
    pulses = Pulses.of(*pulse_tensors(job.geometry), job.geometry.num_frequencies, job.batch)
    flown, order = map(
        torch.from_numpy, (aperture.arc(pulses.antennas, pulses.order), pulses.order)
    )
    along = flown / (flown[:, -1:] + 1e-300) - 0.5
    return torch.empty_like(along).scatter_(1, order, along).to(job.samples.device)
