"""Times torchsar beside FastSAR 0.1.8, with errors and peak memory, and prints a Markdown table.

    python benchmarks/compare.py                      # every scene but the largest
    python benchmarks/compare.py panama exact:chip    # "exact:" compares the exact formers
    python benchmarks/compare.py polar:orbit-2        # "polar:" is timed beside its factorized

Each former gets a fresh process, so that its peak memory is its own, and the same threads. Errors
are against the float64 direct sum at 128 pixels, for white samples. Only FastSAR has a gain fitted.
"""

from __future__ import annotations

import argparse
import importlib.util
import multiprocessing
import os
import resource
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache, partial

import numpy as np
import scenes
import torch
from timing import fastest, timed

from torchsar.backends import native
from torchsar.imaging import ALGORITHMS

LARGEST = ("orbit-2", "panama", "long-strip")
DEFAULT = [*(name for name in scenes.SCENES if name not in LARGEST), "exact:orbit-8"]
MOSAIC_PATCH = 256  # pixels a side: FastSAR's quickest of 128, 256, 512 and 1024 on the strip
COLUMNS = [
    "Scene", "Ours s", "FastSAR s", "Ratio", "Our dB", "FastSAR dB", "Our GB", "FastSAR GB",
    "Plan s", "`project` / forward", "Speed-up over 1 thread",
]  # fmt: skip


def load(name: str) -> tuple[scenes.Scene, np.ndarray]:
    if name == "gotcha":
        return scenes.gotcha()
    scene = scenes.SCENES[name]()
    return scene, scene.noise()


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def ours(name: str, algorithm: str, threads: int, tolerance: float | None) -> dict[str, float]:
    scene, array = load(name)
    samples, (i, j) = torch.from_numpy(array), scene.probes()
    torch.set_num_threads(threads)
    kind = ALGORITHMS[algorithm]
    options = {} if tolerance is None else {"tolerance": tolerance}
    building, former = timed(lambda: kind(scene.grid(), scene.geometry(), **options))
    planning = building + timed(former.plan)[0]
    probes = former(samples)[i, j].numpy()
    peak, image = peak_gigabytes(), former(samples)

    def alone() -> None:
        torch.set_num_threads(1)
        former(samples)
        torch.set_num_threads(threads)

    forward, project, single = fastest(
        lambda: former(samples), lambda: former.project(image), alone, seconds=8
    )
    error = scenes.error_db(probes, scenes.direct_sum(scene, array, scene.points(i, j)))
    return {
        "s": forward,
        "dB": error,
        "GB": peak,
        "plan": planning,
        "project": project / forward,
        "threads": single / forward,
    }


def peer(name: str, exact: bool) -> dict[str, float]:
    scene, samples = load(name)
    if scene.heights is not None or scene.receiver_positions is not None:
        return {}  # its formers take neither
    warnings.simplefilter("ignore")
    former = peer_former(scene, exact)
    small = scenes.chip(64)
    peer_former(small, exact)(small.noise())  # it compiles its kernels on first use
    first, image = timed(lambda: former(samples))
    peak = peak_gigabytes()
    seconds = first if first > 30 else min(first, *fastest(lambda: former(samples)))
    if scene.beam is not None:  # its beam has no soft edge, so it computes another sum
        return {"s": seconds, "GB": peak}
    return {"s": seconds, "dB": peer_error(scene, samples, image), "GB": peak}


def peer_error(
    scene: scenes.Scene, samples: np.ndarray, image: np.ndarray, probes: int = 128
) -> float:
    # FastSAR centres an odd size half a pixel further on.
    shift = -(np.array(scene.shape) % 2 / 2 * scene.spacing) @ np.array(scene.axes)
    i, j = scene.probes(probes)
    truth = scenes.direct_sum(scene, samples, replace(scene, center=tuple(shift)).points(i, j))
    return scenes.error_db(image[i, j], truth, fit_gain=True)


def peer_former(scene: scenes.Scene, exact: bool, backend: str = "cpu"):
    import fastsar

    if scene.beam is not None:
        return lambda samples: peer_mosaic(scene, samples, MOSAIC_PATCH)
    kind = fastsar.ExactFormer if exact else fastsar.ImageFormer
    band = scene.start_frequency, scene.frequency_step, scene.num_frequencies
    return kind(
        scene.positions,
        *band,
        *scene.shape,
        *scene.spacing,
        *scene.axes,
        backend=backend,
        window=False,
    )


def peer_mosaic(scene: scenes.Scene, samples: np.ndarray, patch: int) -> np.ndarray:
    from fastsar import patches

    def off_beam(pulses: np.ndarray, points: np.ndarray) -> np.ndarray:
        looks, axis = points - scene.positions[pulses, None], scene.beam.axis[pulses, None]
        lengths = np.linalg.norm(looks, axis=-1) * np.linalg.norm(axis, axis=-1)
        return (looks * axis).sum(-1) / lengths / np.sin(scene.beam.width / 2)

    start, step = scene.start_frequency, scene.frequency_step
    band = start, start + step * (scene.num_frequencies - 1)
    history = {"S": samples, "fmin": start, "df": step, "ref": scene.reference(), "band": band}
    origin = scene.points(np.zeros(1), np.zeros(1))[0]
    return patches.form_mosaic(
        history,
        scene.positions,
        origin,
        *scene.shape,
        *scene.spacing,
        patch=(patch, patch),
        beam=off_beam,
    )


def apart(function, *arguments) -> dict[str, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def row(us: dict[str, float], them: dict[str, float]) -> list[str]:
    cells = [
        (us["s"], ".3g"),
        (them.get("s"), ".3g"),
        (them["s"] / us["s"] if them else None, ".1f"),
        (us["dB"], ".1f"),
        (them.get("dB"), ".1f"),
        (us["GB"], ".2f"),
        (them.get("GB"), ".2f"),
        (us["plan"], ".3f"),
        (us["project"], ".2f"),
        (us["threads"], ".2f"),
    ]
    return ["" if value is None else format(value, style) for value, style in cells]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "scenes", nargs="*", default=DEFAULT, help=f"{', '.join(scenes.SCENES)}, gotcha"
    )
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--tolerance", type=float)
    parser.add_argument(
        "--no-peer", action="store_true", help="skip FastSAR, which can take minutes"
    )
    options = parser.parse_args()
    if unknown := {name.split(":")[-1] for name in options.scenes} - {
        *scenes.SCENES,
        "gotcha",
    }:
        parser.error(f"unknown scenes: {', '.join(unknown)}")
    if not options.no_peer and importlib.util.find_spec("fastsar") is None:
        parser.error("FastSAR is missing: run pip install -e '.[benchmark]', or pass --no-peer")

    os.environ["OMP_NUM_THREADS"] = str(options.threads)
    print(f"{options.threads} threads, {native.simd_levels()[-1]}, torch {torch.__version__}\n")
    print("| " + " | ".join(COLUMNS) + " |\n" + "|---" * len(COLUMNS) + "|")
    peers = cache(partial(apart, peer))
    for label in options.scenes:
        algorithm, name = ("factorized", *label.split(":"))[-2:]
        us = apart(ours, name, algorithm, options.threads, options.tolerance)
        them = {} if options.no_peer else peers(name, algorithm == "exact")
        print(f"| {label} | {' | '.join(row(us, them))} |", flush=True)


if __name__ == "__main__":
    main()
