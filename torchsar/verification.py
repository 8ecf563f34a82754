"""Checks a formed image against the float64 sum, on the user's own samples."""

from __future__ import annotations

import math
import textwrap
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from torchsar import checks, direct, sampling
from torchsar.geometry import Geometry
from torchsar.grid import Grid
from torchsar.scene import Pixels, Pulses, Scene
from torchsar.signals import flat, power
from torchsar.windows import Weights, Window

_COARSE = 1.05  # spacing over resolution, with room for a grid that means to match it
_LEAST_PIXELS = 16  # fewer say nothing of a whole image


@dataclass(frozen=True, repr=False)
class Report:
    """What `former.check` found. It is true if the error is within the tolerance.

    Attributes:
        error: the image's relative L2 error, with no gain fitted. For a batch, the worst item's.
            It is NaN if the samples or the image are not finite.
        pixels: how many of each item's pixels were compared.
        findings: a sentence for each thing that may be wrong, with its cure.
    """

    error: float
    tolerance: float
    pixels: int
    findings: tuple[str, ...]

    @property
    def error_db(self) -> float:
        return _decibels(self.error)

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        verdict = "failed: the error cannot be measured"
        if not math.isnan(self.error):
            verdict = (
                f"{'passed' if self.passed else 'failed'}: error {self.error_db:.1f} dB against "
                f"the float64 sum at {self.pixels} pixels, "
                f"tolerance {_decibels(self.tolerance):.1f} dB"
            )
        notes = (textwrap.fill(f"- {note}", 100, subsequent_indent="  ") for note in self.findings)
        return "\n".join([verdict, *notes])


@torch.no_grad()
def verify(
    image: Tensor,
    samples: Tensor,
    geometry: Geometry,
    grid: Grid,
    window: Window,
    tolerance: float,
    *,
    pixels: int = 256,
) -> Report:
    """Measure the error of `image`, which a former made from the other arguments.

    The same arguments give the same report. The work is `pixels` times the number of samples.
    """
    pixels = max(checks.count(pixels, "pixels"), _LEAST_PIXELS)
    checks.ends_with(samples, "samples", geometry.num_pulses, geometry.num_frequencies)
    checks.ends_with(image, "image", *grid.shape)
    if not image.numel():
        raise ValueError("there is nothing to check: the batch is empty")
    geometry, grid = geometry.to(samples.device), grid.to(samples.device)
    scene, batch = Scene.of(geometry, grid), tuple(image.shape[:-2])
    pulses = Pulses.of(*scene[:3], geometry.num_frequencies, scene.batch_shape)
    findings = _sampling_findings(pulses, Pixels.of(scene, grid.shape))

    image = flat(image.to(samples.device), 2, batch)
    row_norms, pulse_norms = _row_norms(image), _row_norms(samples)
    if faults := _faults(samples, pulse_norms, image, row_norms):
        return Report(math.nan, tolerance, 0, (*faults, *findings))
    if not pulse_norms.any(-1).all():
        findings.append("every sample is zero" + (" in an item of the batch" if batch else ""))

    i, j, share = _choose(image, pixels)
    points = direct.pixel_points(grid, batch, i, j).reshape(*batch, -1, 3)
    truth = _sum(geometry, samples, points, window.weights(pulses), scene.batch_shape)
    truth = truth.reshape(i.shape)
    formed = image[torch.arange(len(image), device=i.device)[:, None], i, j]
    wrong, whole = ((power(part) * share).sum(1).sqrt() for part in (formed - truth, truth))
    error, worst = (wrong / whole).where(wrong > 0, 0).max(0)
    if error > tolerance:
        # White samples of the same energy would give each pixel about their norm.
        white = flat(pulse_norms, 1, batch)[worst].norm() * math.sqrt(math.prod(grid.shape))
        where = f" of item {list(map(int, np.unravel_index(int(worst), batch)))}" if batch else ""
        findings.insert(0, _excess(where, (whole[worst] / white).item(), error.item() / tolerance))
    return Report(error.item(), tolerance, i.shape[1], tuple(findings))


def _sum(
    geometry: Geometry, samples: Tensor, points: Tensor, window: Weights, batch: tuple[int, ...]
) -> Tensor:
    """The windowed image at `[..., count, 3]` points. `batch` is that of the window."""
    band = torch.from_numpy(window.frequencies).to(samples.device)
    gains = np.ones((*batch, geometry.num_pulses)) if window.pulses is None else window.pulses
    along = torch.from_numpy(gains).to(samples.device).reshape(*batch, -1, 1)
    total = points.new_zeros(points.shape[:-1], dtype=torch.complex128)
    for rows, groups in direct.blocks(geometry, total[..., 0].numel(), total.shape[-1]):
        part, signal = geometry.select(rows), samples[..., rows, :].to(total.dtype) * band
        for some in groups:
            weights = along[..., rows, :] * part.beam_weights(points[..., some, :], window.droop)
            total[..., some] += (weights * direct.terms(part, signal, points[..., some, :])).sum(-2)
    return total


def _choose(image: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """`[items, count]` rows and columns, and how many pixels each one stands for.

    A few bright pixels may hold most of an image's energy and of its error. So a quarter are the
    brightest, a quarter are drawn by their magnitude, and the rest evenly.
    """
    items, rows, columns = image.shape
    if rows * columns <= count:
        every = torch.arange(rows * columns, device=image.device).expand(items, -1)
        return every // columns, every % columns, torch.ones_like(every)
    item, quarter = torch.arange(items, device=image.device)[:, None], count // 4
    sums, top = _survey(image, quarter)
    generator, drawn = torch.Generator().manual_seed(0), count - quarter
    draws = torch.rand(2, items, drawn, dtype=torch.float64, generator=generator, device="cpu")
    down, across = draws.to(image.device)
    i, j = (down * rows).long(), (across * columns).long()
    i[:, :quarter] = _draw(sums, down[:, :quarter])
    for k in range(quarter):
        j[:, k : k + 1] = _draw(image[item[:, 0], i[:, k]].abs().double(), across[:, k : k + 1])
    fraction = image[item, i, j].abs().double() / (sums.sum(1, True) + 1e-300)
    share = 1 / (quarter * fraction + (drawn - quarter) / (rows * columns))
    share *= ((i * columns + j)[..., None] != top[:, None]).all(-1)
    i, j = torch.cat([i, top // columns], 1), torch.cat([j, top % columns], 1)
    return i, j, torch.cat([share, torch.ones_like(top)], 1)


def _survey(image: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each row's summed magnitude, and the flat indices of the `count` brightest pixels."""
    (items, _, columns), sums, peaks, places = image.shape, [], [], []
    step = max(1, (1 << 20) // (items * columns))
    for index, band in enumerate(image.split(step, 1)):
        magnitude = band.abs()
        sums.append(magnitude.sum(2, dtype=torch.float64))
        found = magnitude.flatten(1).topk(min(count, magnitude[0].numel()))
        peaks.append(found.values)
        places.append(found.indices + index * step * columns)
    return torch.cat(sums, 1), torch.cat(places, 1).gather(
        1, torch.cat(peaks, 1).topk(count).indices
    )


def _draw(weights: Tensor, uniform: Tensor) -> Tensor:
    running = weights.cumsum(1)
    return torch.searchsorted(running, uniform * running[:, -1:])


def _row_norms(signal: Tensor) -> Tensor:
    pairs = torch.view_as_real(signal.resolve_conj())
    blocks = pairs.split(max(1, (1 << 20) * pairs.shape[-3] // pairs.numel()), -3)
    return torch.cat([torch.linalg.vector_norm(b.double(), dim=(-2, -1)) for b in blocks], -1)


def _faults(samples: Tensor, pulse_norms: Tensor, image: Tensor, row_norms: Tensor) -> list[str]:
    if (bad := ~pulse_norms.isfinite()).any():
        first = bad.nonzero()[0].tolist()
        first.append(int(samples[tuple(first)].isfinite().byte().argmin()))
        return [
            f"the samples have NaN or infinity in {int(bad.sum())} of {bad.numel()} pulses, first "
            f"at {first}. One such sample spoils every pixel: set them to zero"
        ]
    if not row_norms.isfinite().all():
        return [
            f"the samples are finite, but {int((~image.isfinite()).sum())} pixels are NaN or "
            f"infinite. If the sum overflowed {image.dtype}, scale the samples down"
        ]
    return []


def _sampling_findings(pulses: Pulses, pixels: Pixels) -> list[str]:
    findings = [message] if (message := sampling.alias_warning(pulses, pixels)) else []
    if min(pixels.shape) == 1 or min(len(pulses), pulses.count) == 1:
        return findings
    # With a pixel's steps as the axes, the resolution comes out in pixels.
    origin, steps = pixels.lattice[:, 0], pixels.lattice[:, 1:]
    middle = origin + np.array(pixels.shape) // 2 @ steps
    try:
        cells = 1 / sampling.resolution(pulses, middle, steps)
    except ValueError:
        return [*findings, "no pulses light the grid's middle, or they resolve nothing there"]
    if cells.max() > _COARSE:
        findings.append(
            "the pixels are {:.2f} x {:.2f} resolution cells apart, so the image's spectrum is "
            "aliased: a point can fall between pixels, and the image cannot be interpolated. "
            "Grid.fit(geometry) proposes a spacing".format(*cells)
        )
    return findings


def _excess(where: str, level: float, over: float) -> str:
    """Why an error is `over` times the tolerance, in an image `level` times as bright as white."""
    if level * over <= 1:
        return (
            f"the image{where} is {-_decibels(level):.0f} dB darker than white samples of the same "
            "energy would make it, as when the bright scatterers lie outside the grid. The "
            f"tolerance is a promise for white samples: divide it by {2 * over:.0f} for this scene"
        )
    return (
        f"the error{where} is {_decibels(over):.1f} dB over the tolerance, which is a promise for "
        f"white samples: divide it by {2 * over:.0f} for this scene. If white samples fail too, "
        "that is a fault in torchsar"
    )


def _decibels(ratio: float) -> float:
    return 20 * math.log10(ratio) if ratio else -math.inf
