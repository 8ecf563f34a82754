"""The scene of `torchsar demo`: fields, a river and a runway, seen from a swaying aircraft."""

from __future__ import annotations

import torch
from torch import Tensor

from torchsar import simulate
from torchsar.geometry import Geometry
from torchsar.grid import Grid
from torchsar.io import Collection
from torchsar.nn import FactorizedBackprojection

_SIDE = 1024


def collect() -> tuple[Collection, Grid]:
    """A simulated X-band collection at 0.3 m resolution, and the grid that it covers."""
    generator = torch.Generator().manual_seed(0)
    track = simulate.straight_track(_SIDE, 520.0, ground_range=8660.0, altitude=5000.0)
    track = simulate.sway(track, 0.5, cycles=2, generator=generator)
    geometry = Geometry(track, 9.3e9, 600e6 / _SIDE, _SIDE)
    grid = Grid((_SIDE, _SIDE), 0.24)

    ground = FactorizedBackprojection(grid, geometry)
    samples = simulate.clutter(ground, _reflectivity(grid, generator), generator=generator)
    lights = [(x, 62 + side + 0.2 * x, 0.0) for x in range(-96, 97, 12) for side in (-9.0, 9.0)]
    samples += simulate.point_targets(geometry, lights, 25.0)
    return Collection(simulate.add_noise(samples, 15.0, generator=generator)[0], geometry), grid


def _reflectivity(grid: Grid, generator: torch.Generator) -> Tensor:
    x, y, _ = grid.points().float().unbind(-1)
    u, v = 0.94 * x + 0.34 * y, 0.94 * y - 0.34 * x
    crops = 10 ** (1.2 * torch.rand(16, 16, generator=generator) - 0.8)
    power = crops[(u / 46 + 8).long(), (v / 31 + 8).long()]
    power[((u + 460) % 46 < 1.2) | ((v + 310) % 31 < 1.2)] = 5.0  # hedges
    power[(y + 55 - 22 * torch.sin(x / 38)).abs() < 9 + 3 * torch.cos(x / 21)] = 0.004  # the river
    power[(x + 45 + 0.15 * y).abs() < 2.5] = 0.03  # the road
    runway = (y - 62 - 0.2 * x).abs()
    power[(runway < 16) & (x.abs() < 108)] = 0.25
    power[(runway < 7) & (x.abs() < 100)] = 0.01
    return power
