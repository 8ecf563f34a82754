"""Times every interface on geometries that nothing was tuned to, each beside a floor.

    python benchmarks/wide.py

The floor is one 2-D FFT of the samples and one of the image, which no former can beat by much.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import scenes
import torch
from scipy.fft import next_fast_len
from timing import fastest, timed

import torchsar
from torchsar import io


def turned(scene: scenes.Scene, degrees: float) -> scenes.Scene:
    c, s = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return replace(scene, axes=((c, s, 0), (-s, c, 0)))


def geometries() -> dict[str, scenes.Scene]:
    base, rng = scenes.orbit(8), np.random.default_rng(0)
    track, (i, j) = base.positions, np.indices(base.shape)
    squinted = track + np.array([2.5e5, 0, 0])
    return {
        "orbit-8": base,
        "prime sizes": replace(
            base, positions=track[:1889], num_frequencies=1789, shape=(1523, 1097)
        ),
        "heading 61": turned(replace(base, shape=(1100, 1100), spacing=(0.42, 0.42)), 61),
        "squint 19": replace(base, positions=squinted),
        "thin along range": replace(base, shape=(7, 1101)),
        "thin across": replace(base, shape=(1525, 5)),
        "small chip": replace(base, shape=(64, 64), center=(120.0, -80.0, 0.0)),
        "coarse pixels": replace(base, shape=(305, 220), spacing=(2.05, 2.75)),
        "fine pixels": replace(base, spacing=(0.08, 0.11)),
        "terrain": replace(base, heights=60 * np.sin(i / 250) * np.cos(j / 190)),
        "buildings": replace(base, heights=30.0 * (rng.random((31, 23)) < 0.2)[i // 50, j // 50]),
        "bistatic": scenes.bistatic(),
        "shuffled": replace(base, positions=rng.permutation(track)),
        "2 cm of jitter": replace(base, positions=track + rng.normal(0, 0.02, track.shape)),
        "hopping carrier": replace(base, start_frequency=9.43e9 + rng.normal(0, 2e6, len(track))),
        "two passes": replace(base, positions=np.vstack([track, track + np.array([0, 300, 200])])),
    }


def formers() -> None:
    print("| Geometry | Plan s | Forward s | Over the floor | `project` | Backward | In a batch |")
    print("|---" * 7 + "|")
    for name, scene in geometries().items():
        x = torch.from_numpy(scene.noise())
        former = torchsar.FactorizedBackprojection(scene.grid(), scene.geometry())
        planning, image = timed(former.plan)[0], former(x)
        learned, four = x.clone().requires_grad_(), x.expand(4, -1, -1).clone()
        blanks = [
            x.new_zeros([next_fast_len(n, real=True) for n in part.shape]) for part in (x, image)
        ]
        jobs = (
            lambda f=former, x=x: f(x),
            lambda blanks=blanks: [torch.fft.fft2(blank) for blank in blanks],
            lambda f=former, y=image: f.project(y),
            lambda f=former, x=learned, y=image: torch.autograd.grad(f(x), x, y),
            lambda f=former, x=four: f(x),
        )
        jobs[3]()  # torch imports much on its first backward pass
        forward, floor, *others = fastest(*jobs, seconds=0.4)
        ratios = others[0] / forward, others[1] / forward, others[2] / forward / 4
        cells = (
            f"{planning:.2f}",
            f"{forward:.3f}",
            f"{forward / floor:.1f}",
            *(f"{r:.2f}" for r in ratios),
        )
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def files(folder: Path) -> None:
    scene, path = scenes.orbit(4), folder / "scene.cphd"
    collection = io.Collection(torch.from_numpy(scene.noise()), scene.geometry()).located(
        9.0, -79.6
    )
    io.write_cphd(path, collection)
    image = torchsar.form_image(path)
    north_up = torchsar.form_image(path, north_up=True)
    former = torchsar.FactorizedBackprojection(image.grid, collection.geometry, window="taylor")
    former.plan()

    def command(*words: object) -> None:
        subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True)

    jobs = {
        "The planned former alone": lambda: former(collection.samples),
        "`form_image` of a collection": lambda: torchsar.form_image(collection),
        "`form_image` of a file": lambda: torchsar.form_image(path),
        "A quick look": lambda: torchsar.form_image(path, size=512),
        "`read_cphd`": lambda: io.read_cphd(path),
        "`write_cphd`": lambda: io.write_cphd(folder / "copy.cphd", collection),
        "Saving SICD": lambda: image.save(folder / "a.nitf"),
        "`read_sicd`": lambda: io.read_sicd(folder / "a.nitf"),
        "Saving a north-up GeoTIFF": lambda: north_up.save(folder / "a.tif"),
        "Saving any other as GeoTIFF": lambda: image.save(folder / "a.tif"),
        "Saving PNG": lambda: image.save(folder / "a.png"),
        "Saving `.npy`": lambda: image.save(folder / "a.npy"),
        "A new process that imports torch": lambda: command("-c", "import torch"),
        "`torchsar info`": lambda: command("-m", "torchsar", "info", path),
        "`torchsar form` to SICD": lambda: command(
            "-m", "torchsar", "form", path, "-o", folder / "a.nitf"
        ),
    }
    print(f"\n{collection.geometry}, {image.grid}\n\n| Job | Seconds |\n|---|---|")
    for name, job in jobs.items():
        print(f"| {name} | {fastest(job, seconds=2, most=3)[0]:.2f} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if "files" not in sys.argv:
        formers()
    if "formers" not in sys.argv:
        with tempfile.TemporaryDirectory() as scratch:
            files(Path(scratch))
