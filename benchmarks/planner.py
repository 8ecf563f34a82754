"""Times the planner's choice beside the plans that a wide search finds, on random geometries.

    python benchmarks/planner.py --scenes 12

The other plans come from the same search under cost models that are scaled at random, stage by
stage, and with polar format forbidden. A ratio of 1 means that none of them was faster.
"""

from __future__ import annotations

import argparse
import warnings
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
import scenes
import torch
from timing import fastest

import torchsar
from torchsar.plan import costs
from torchsar.plan.moves import TreeSearch


def random_scene(rng: np.random.Generator) -> scenes.Scene:
    """Any range, heading, squint, size and sampling, with or without sway, relief or a receiver."""
    distance, side = 10 ** rng.uniform(2.7, 5.9), int(rng.uniform(500, 1400))
    shape = side, int(side * rng.uniform(0.3, 1))
    cell = min(10 ** rng.uniform(-0.7, 0.2), distance / side / 4)
    pulses, count = (int(1.5 * side * rng.uniform(0.9, 1.3)) for _ in range(2))
    angles = {"squint": rng.uniform(-0.5, 0.5), "heading": rng.uniform(0, 2 * np.pi)}
    length = distance * 0.031 / (2 * cell)
    track = torchsar.simulate.straight_track(
        pulses, length, ground_range=0.8 * distance, altitude=0.6 * distance, **angles
    ).numpy()
    if distance < 3e4:
        track += 1e-3 * length * np.sin(np.linspace(0, rng.uniform(5, 30, 3), pulses))
    band = scenes.C / (2 * 0.8 * cell)
    spacing = tuple(cell * rng.uniform(0.5, 0.85, 2))
    scene = scenes.Scene(track, 9.6e9 - band / 2, band / count, count, shape, spacing)
    if rng.random() < 0.25:
        i, j = np.indices(shape)
        scene = replace(scene, heights=20 * cell * np.sin(i / 170) * np.cos(j / 230))
    if rng.random() < 0.2:
        scene = replace(scene, receiver_positions=track + rng.normal(0, 0.1 * distance, 3))
    return scene


def planned(scene: scenes.Scene, rng: np.random.Generator | None) -> torch.nn.Module:
    with ExitStack() as stack:
        if rng is not None:
            for name in ("gate", "decimate", "polar", "pair", "block"):
                scale, real = np.exp(rng.normal(0, 0.6)), getattr(costs, name)
                if name == "polar" and rng.random() < 0.25:
                    scale = 100
                stack.enter_context(
                    patch.object(costs, name, lambda *a, s=scale, f=real: s * f(*a))
                )
            stack.enter_context(patch.object(TreeSearch, "future", 10 ** rng.uniform(0.7, 1.8)))
        former = torchsar.FactorizedBackprojection(scene.grid(), scene.geometry())
        former.plan()
    return former


def outline(former: torch.nn.Module) -> str:
    plan = former.plan()
    return " ".join(
        f"{type(s).__name__[0]}{s.tile[0]}x{s.tile[1]}" for s in (*plan.levels, plan.last)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scenes", type=int, default=12)
    parser.add_argument("--plans", type=int, default=12)
    parser.add_argument("--seed", type=int, default=0)
    options, ratios = parser.parse_args(), []
    warnings.simplefilter("ignore", torchsar.SamplingWarning)
    for index in range(options.scenes):
        rng = np.random.default_rng([options.seed, index])
        scene = random_scene(rng)
        formers = {}
        for trial in range(options.plans + 1):
            former = planned(scene, rng if trial else None)
            formers.setdefault(outline(former), former)
        samples = torch.from_numpy(scene.noise())
        names, jobs = list(formers), [partial(former, samples) for former in formers.values()]
        best = int(np.argmin(fastest(*jobs, seconds=0.5, most=5)))
        # The least of many noisy times is too low, so the winner and the choice are timed afresh.
        chosen, winner = fastest(jobs[0], jobs[best], seconds=1.5, most=15) if best else (1, 1)
        ratios.append(max(chosen / winner, 1))
        print(f"{ratios[-1]:.2f} of {len(names):2}: {names[0]} | best: {names[best]}")
    print(f"median {np.median(ratios):.2f}, worst {max(ratios):.2f}")


if __name__ == "__main__":
    main()
