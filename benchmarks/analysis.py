"""Measures phase gradient autofocus, in error and in image formations, and `show` on a huge image.

python benchmarks/analysis.py [--quick]     # the GOTCHA rows need TORCHSAR_DATA
"""

from __future__ import annotations

import argparse
import io
import os

import numpy as np
import scenes
import torch
from matplotlib.figure import Figure
from timing import fastest

import torchsar
from torchsar import autofocus, simulate


def points_in_clutter(scene: scenes.Scene, decibels: float, seed: int) -> torch.Tensor:
    """Speckle, and 25 points that are `decibels` above its mean power in the image."""
    generator, geometry = torch.Generator().manual_seed(seed), scene.geometry()
    former = torchsar.FactorizedBackprojection(scene.grid(), geometry)
    ground = simulate.clutter(former, torch.ones(scene.shape), generator=generator)
    level = former(ground).abs().square().mean().sqrt().item() / ground.numel()
    pixels = np.random.default_rng(seed).uniform(0.1, 0.9, (25, 2)) * scene.shape
    points = scene.points(*pixels.T)
    return ground + simulate.point_targets(geometry, points, level * 10 ** (decibels / 20))


def focus(name: str, scene: scenes.Scene, trials: list[torch.Tensor], seconds: float) -> None:
    former = torchsar.FactorizedBackprojection(scene.grid(), scene.geometry())
    errors, pulses = [], np.arange(len(scene.positions))
    for seed, samples in enumerate(trials):
        generator = torch.Generator().manual_seed(seed)
        blurred, truth = simulate.add_phase_errors(samples, 3.0, generator=generator)
        left = (autofocus.phase_gradient(former, blurred) - truth).numpy()
        errors.append(np.std(left - np.polyval(np.polyfit(pulses, left, 1), pulses)))
    image, whole = fastest(
        lambda: former(blurred), lambda: autofocus.phase_gradient(former, blurred), seconds=seconds
    )
    spread = f"{min(errors):.3f} to {max(errors):.3f}"
    print(f"| {name} | {spread} | {whole:.3g} | {whole / image:.1f} |", flush=True)


def picture(side: int, seconds: float) -> None:
    image = torch.randn(side, side, dtype=torch.complex64)

    def draw() -> None:
        figure = Figure(figsize=(7.5, 6), layout="constrained")
        torchsar.show(image, ax=figure.subplots())
        figure.savefig(io.BytesIO(), format="png")

    shown, magnitude = fastest(draw, image.abs, seconds=seconds)
    print(
        f"\n`show` of {side:,} x {side:,} pixels, saved as a PNG: {shown:.2f} s, "
        f"{shown / magnitude:.1f} times `image.abs()`"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="leave out the large cases")
    quick = parser.parse_args().quick
    seconds = 0.05 if quick else 3.0

    print("| Scene | Difference, rad | Seconds | Image formations |\n|---|---|---|---|")
    if "TORCHSAR_DATA" in os.environ:
        scene, samples = scenes.gotcha()
        focus("GOTCHA", scene, [torch.from_numpy(samples)] * 5, seconds)
    cases = [("chip", decibels, 5) for decibels in (45, 35, 25)]
    for name, decibels, count in cases + ([] if quick else [("orbit-8", 35, 2), ("drone", 35, 2)]):
        scene = scenes.SCENES[name]()
        trials = [points_in_clutter(scene, decibels, seed) for seed in range(count)]
        focus(f"{name}, 25 points {decibels} dB over the clutter", scene, trials, seconds)
    picture(1000 if quick else 10_000, seconds)


if __name__ == "__main__":
    main()
