"""Scenes of bright points in clutter, and the measure of a phase estimate."""

from dataclasses import replace

import numpy as np
import scenes
import torch

import torchsar
from torchsar import simulate


def seeded(seed):
    return torch.Generator().manual_seed(seed)


def points_in_clutter(former, geometry=None, *, points=25, decibels=35.0, batch=(), seed=0):
    """Samples of speckle, and of points between the pixels that are `decibels` above its mean."""
    generator, grid = seeded(seed), former.grid
    geometry = geometry or former.geometry
    ground = simulate.clutter(
        former, torch.ones(*batch, *grid.shape), geometry, generator=generator
    )
    level = former(ground, geometry).abs().square().mean().sqrt().item() / ground.shape[-2:].numel()
    i, j = (
        torch.randint(n // 8, n - n // 8, (*batch, points), generator=generator) for n in grid.shape
    )
    share = torch.rand(*batch, points, 1, dtype=torch.float64, generator=generator)
    places = torch.lerp(grid.points()[i, j], grid.points()[i + 1, j + 1], share)
    return ground + simulate.point_targets(geometry, places, level * 10 ** (decibels / 20))


def chip_former(side=96, kind=torchsar.ExactBackprojection, **options):
    scene = replace(scenes.chip(side), spacing=(0.24, 0.23))
    return kind(scene.grid(), scene.geometry(), **options)


def residual(estimate, truth, along=None):
    """The worst item's rms difference, less the straight line in `along` that fits it."""
    difference = (estimate.double() - truth).reshape(-1, truth.shape[-1]).numpy().T
    along = np.arange(len(difference)) if along is None else np.asarray(along)
    line = np.stack([np.ones(len(along)), along - along.mean()], 1)
    return (difference - line @ np.linalg.lstsq(line, difference, rcond=None)[0]).std(0).max()
