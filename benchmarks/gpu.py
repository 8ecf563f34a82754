"""Times each GPU back end beside FastSAR's CUDA path, and prints a Markdown table.

    python benchmarks/gpu.py --price 2.50

Rows come most important first, and one that fails does not stop the rest. With no GPU it runs the
CPU kernels instead, which checks the script and measures nothing of interest.
"""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable
from functools import partial

import numpy as np
import scenes
import torch
from compare import peer_error, peer_former
from timing import fastest

import torchsar
from torchsar import ExactBackprojection, FactorizedBackprojection, simulate

ON_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda" if ON_GPU else "cpu")
FIRST, SECOND = ("cuda", "triton") if ON_GPU else ("cpp", "auto")
Result = tuple[float, float]  # seconds per image, and error in dB


def seconds(job: Callable[[], object]) -> float:
    """The best warm time, up to the moment that the device is done."""

    def finished() -> None:
        job()
        torch.get_device_module(DEVICE).synchronize()

    finished()
    return fastest(finished, seconds=1, most=20)[0]


class Bench:
    def __init__(self, name: str) -> None:
        self.scene = scenes.SCENES[name]()
        self.array, self.probes = self.scene.noise(), self.scene.probes(32)
        self.truth = scenes.direct_sum(self.scene, self.array, self.scene.points(*self.probes))

    def form(
        self, kind: type, backend: str, source: torch.device = DEVICE, **options: float
    ) -> Result:
        former = kind(self.scene.grid(), self.scene.geometry(), backend=backend, **options).to(
            DEVICE
        )
        samples = torch.from_numpy(self.array).to(source)
        error = scenes.error_db(former(samples)[self.probes].cpu().numpy(), self.truth)
        return seconds(lambda: former(samples)), error

    def project(self, backend: str) -> Result:
        former = FactorizedBackprojection(self.scene.grid(), self.scene.geometry(), backend=backend)
        image = torch.randn(self.scene.shape, dtype=torch.complex64, device=DEVICE)
        return seconds(lambda: former.project(image)), math.nan

    def peer(self, exact: bool) -> Result:
        former = peer_former(self.scene, exact, backend=DEVICE.type)
        error = peer_error(self.scene, self.array, np.asarray(former(self.array)), 32)
        return seconds(lambda: former(self.array)), error


def chips(backend: str) -> Result:
    count, scene = 4096 if ON_GPU else 16, scenes.chip(128)
    tracks = simulate.straight_track(128, 420, ground_range=8660, heading=6.28 * torch.rand(count))
    band = scene.start_frequency, scene.frequency_step, 128
    former = ExactBackprojection(scene.grid(), backend=backend)
    maps = torch.randn(count, 128, 128, dtype=torch.complex64, device=DEVICE)

    def job() -> None:
        geometry = torchsar.Geometry(tracks, *band)
        former(former.project(maps, geometry), geometry)

    return seconds(job) / count, math.nan


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--scene", choices=scenes.SCENES, default="panama")
    parser.add_argument("--price", type=float, default=3.0, help="of the machine, per hour")
    options = parser.parse_args()
    bench, name = Bench(options.scene), options.scene
    factorized, exact = (
        partial(bench.form, kind) for kind in (FactorizedBackprojection, ExactBackprojection)
    )
    rows = {
        f"{name}, factorized, {FIRST}, device to device": partial(factorized, FIRST),
        f"{name}, factorized, {FIRST}, host to host": partial(
            factorized, FIRST, torch.device("cpu")
        ),
        f"{name}, `project`, {FIRST}": partial(bench.project, FIRST),
        f"{name}, polar format, {FIRST}": partial(bench.form, torchsar.PolarFormat, FIRST),
        f"{name}, exact, {FIRST}": partial(exact, FIRST),
        f"128 x 128 chips, a track each, `project` then form, {FIRST}": partial(chips, FIRST),
        f"{name}, factorized, {SECOND}": partial(factorized, SECOND),
        f"{name}, factorized, {SECOND}, tolerance 5e-3": partial(
            factorized, SECOND, tolerance=5e-3
        ),
        f"{name}, FastSAR factorized, host to host": partial(bench.peer, False),
        f"{name}, FastSAR exact, host to host": partial(bench.peer, True),
        f"{name}, `project`, {SECOND}": partial(bench.project, SECOND),
        f"{name}, factorized, matmul": partial(factorized, "matmul"),
        "chip, factorized, torch": lambda: Bench("chip").form(FactorizedBackprojection, "torch"),
    }
    print(f"| Job | ms | Per second | dB | Peak GB | Cost per 1,000 at {options.price:g} an hour |")
    print("|---" * 6 + "|")
    for label, job in rows.items():
        if ON_GPU:
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
        try:
            taken, error = job()
        except Exception as problem:
            print(f"| {label} | failed: {type(problem).__name__}: {str(problem)[:200]!r} | | | | |")
            continue
        peak = torch.cuda.max_memory_allocated() / 1e9 if ON_GPU else math.nan
        figures = f"{1e3 * taken:.4g} | {1 / taken:.4g} | {error:.1f} | {peak:.1f}".replace(
            "nan", ""
        )
        print(f"| {label} | {figures} | {options.price * taken / 3.6:.3g} |", flush=True)


if __name__ == "__main__":
    main()
