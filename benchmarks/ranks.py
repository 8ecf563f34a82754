"""Times one image on every rank together, against rank 0 alone. Each rank has one thread.

OMP_NUM_THREADS=1 torchrun --nproc-per-node 2 benchmarks/ranks.py orbit-2 strip exact:orbit-8
"""

from __future__ import annotations

import sys

import scenes
import torch
from timing import timed
from torch import distributed as dist

import torchsar
from torchsar import distributed


def best(former: torch.nn.Module | None, samples: torch.Tensor) -> float:
    times = []
    for _ in range(4):
        dist.barrier()
        times.append(timed(lambda: former and former(samples))[0])
    return min(times)


def main() -> None:
    for name in sys.argv[1:] or ["orbit-2"]:
        scene = scenes.SCENES[name.removeprefix("exact:")]()
        exact = name.startswith("exact:")
        kind = torchsar.ExactBackprojection if exact else torchsar.FactorizedBackprojection
        former, samples = kind(scene.grid(), scene.geometry()), torch.from_numpy(scene.noise())
        alone = best(None if dist.get_rank() else former, samples)
        for by in distributed.WAYS:
            shared = distributed.Shared(former, by)
            together = best(shared, samples[shared.pulses])
            if dist.get_rank() == 0:
                print(f"{name} by {by}: {together:.3g} s, {alone / together:.2f} times as fast")


if __name__ == "__main__":
    with distributed.joined():
        main()
