"""Phase histories of targets, summed directly in float64, and of clutter."""

from __future__ import annotations

import math

import torch
from torch import Generator, Tensor

from torchsar import checks, direct, memory
from torchsar.checks import Values
from torchsar.geometry import Geometry
from torchsar.grid import Grid
from torchsar.nn import Former
from torchsar.simulate.arguments import check_dtype, per_target
from torchsar.simulate.draw import draw
from torchsar.stripmap.former import StripFormer


def point_targets(
    geometry: Geometry,
    points: Values,
    amplitudes: Values = 1.0,
    *,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """The `[..., pulses, frequencies]` echo of scatterers that stand still.

    Args:
        points: `[..., targets, 3]`, or `[3]` for one.
        amplitudes: `[..., targets]`, real or complex, or one number for all.
        dtype: by default complex128 for a double-precision tensor or array of amplitudes, and
            complex64 otherwise.
    """
    return _echo(geometry, _vectors(points, "points", geometry)[..., None, :, :], amplitudes, dtype)


def moving_targets(
    geometry: Geometry,
    points: Values,
    velocities: Values,
    times: Values,
    amplitudes: Values = 1.0,
    *,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """The echo of scatterers at `points + velocities * times`, each still during a pulse.

    Args:
        velocities: shaped like `points`, in metres a second.
        times: `[..., pulses]`, in seconds. The rest is as for `point_targets`.
    """
    start, speed = (
        _vectors(points, "points", geometry),
        _vectors(velocities, "velocities", geometry),
    )
    when = checks.ends_with(checks.real(times, "times", start.device), "times", geometry.num_pulses)
    checks.broadcast(
        points=start.shape[:-1], velocities=speed.shape[:-1], times=(*when.shape[:-1], 1)
    )
    paths = start[..., None, :, :] + speed[..., None, :, :] * when[..., None, None]
    return _echo(geometry, paths, amplitudes, dtype)


def speckle(reflectivity: Tensor, *, generator: Generator | None = None) -> Tensor:
    """Complex Gaussian scatterers, one per pixel, whose mean power is `reflectivity`."""
    if not isinstance(reflectivity, Tensor) or not reflectivity.is_floating_point():
        raise TypeError("reflectivity must be a real floating-point tensor: a power per pixel")
    if (values := checks.readable(reflectivity)) is not None and (values < 0).any():
        raise ValueError(
            "reflectivity is a power, so it must not be negative: convert from dB first"
        )
    dtype = torch.promote_types(reflectivity.dtype, torch.complex64)
    dark = reflectivity == 0  # where the root's slope is infinite
    amplitude = reflectivity.masked_fill(dark, 1).sqrt().masked_fill(dark, 0)
    return amplitude * draw(torch.randn, reflectivity.shape, dtype, reflectivity.device, generator)


def clutter(
    former: Former | StripFormer,
    reflectivity: Tensor,
    geometry: Geometry | None = None,
    grid: Grid | None = None,
    *,
    generator: Generator | None = None,
) -> Tensor:
    """The echo of speckled ground with this `[..., rows, columns]` power on the former's grid."""
    ground = speckle(reflectivity, generator=generator)
    if isinstance(former, StripFormer) and geometry is None and grid is None:
        return former.project(ground)
    if not isinstance(former, Former):
        raise TypeError(
            "former must be one of the three formers, or a stripmap former with its own geometry "
            f"and grid, not this {type(former).__name__}"
        )
    return former.project(ground, geometry, grid)


def _vectors(value: Values, name: str, geometry: Geometry) -> Tensor:
    checks.instance(geometry, "geometry", Geometry)
    vectors = checks.ends_with(checks.real(value, name, geometry.positions.device), name, 3)
    return vectors[None] if vectors.ndim == 1 else vectors


def _echo(
    geometry: Geometry, paths: Tensor, amplitudes: Values, dtype: torch.dtype | None
) -> Tensor:
    """`paths` is `[..., pulses or 1, targets, 3]`."""
    targets = paths.shape[-2]
    gains = per_target(amplitudes, targets)
    if dtype is None:
        typed = hasattr(amplitudes, "dtype")
        dtype = torch.promote_types(gains.dtype, torch.complex64) if typed else torch.complex64
    check_dtype(dtype)
    device = geometry.positions.device if gains.is_cpu else gains.device
    geometry, paths = geometry.to(device), paths.to(device)
    gains = gains.to(device, torch.complex128).expand(*gains.shape[:-1], targets)
    batch = checks.broadcast(
        geometry=geometry.batch_shape, points=paths.shape[:-3], amplitudes=gains.shape[:-1]
    )

    pulses, count, items = geometry.num_pulses, geometry.num_frequencies, max(math.prod(batch), 1)
    memory.require(items * pulses * count * dtype.itemsize, device, "this phase history")
    paths = paths.expand(*paths.shape[:-3], pulses, targets, 3)
    echo = torch.zeros(*batch, pulses, count, dtype=dtype, device=device)
    for rows, groups in direct.blocks(geometry, items, targets):
        part = geometry.select(rows)
        echo[..., rows, :] = sum(
            direct.echo(part, paths[..., rows, some, :], gains[..., some]) for some in groups
        )
    return echo
