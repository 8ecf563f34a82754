"""Times what a training loop does: batches of chips, gradients, small calls, motion compensation.

python benchmarks/training.py [--no-peer]
"""

from __future__ import annotations

import argparse
import math
from dataclasses import replace

import scenes
import torch
from compare import peer_former
from timing import fastest

import torchsar
from torchsar import simulate


def report(what: str, figure: str) -> None:
    print(f"| {what} | {figure} |", flush=True)


def chips(with_peer: bool) -> None:
    scene, count = scenes.chip(128), 256
    generator = torch.Generator().manual_seed(0)
    samples = torch.randn(count, 128, 128, dtype=torch.complex64, generator=generator)
    headings = 2 * math.pi * torch.rand(count, generator=generator)
    band = scene.start_frequency, scene.frequency_step, 128
    former = torchsar.ExactBackprojection(scene.grid())
    for label, heading in (("one heading", 0 * headings), ("any heading", headings)):
        lines = simulate.straight_track(128, 420, ground_range=8660, heading=heading)
        tracks = simulate.sway(lines, 0.3, generator=generator).numpy()
        jobs = [
            lambda t=tracks: former(samples, torchsar.Geometry(t, *band)),
            lambda t=tracks: former.project(samples, torchsar.Geometry(t, *band)),
        ]
        if with_peer:
            peer_former(scene, exact=True)(scene.noise())
            pairs = list(zip(tracks, samples.numpy(), strict=True))
            jobs.append(
                lambda p=pairs: [
                    peer_former(replace(scene, positions=t), exact=True)(x) for t, x in p
                ]
            )
        forward, project, *peer = fastest(*jobs, seconds=6)
        ratio = "".join(f", {seconds / forward:.1f} times FastSAR's loop" for seconds in peer)
        report(
            f"256 chips of 128 x 128, a track each, {label}",
            f"{count / forward:.0f} a second{ratio}",
        )
        report("`project` of those, over forward", f"{project / forward:.2f}")

    dataset = simulate.ChipDataset(1000)
    single, batch = fastest(lambda: dataset[0], lambda: dataset.sample(64, generator))
    report(
        "`ChipDataset`, 128 x 128",
        f"{1 / single:.0f} a second singly, {64 / batch:.0f} in batches of 64",
    )


def position_gradients() -> None:
    for name, scene in (("chip", scenes.chip()), ("orbit-16", scenes.orbit(16))):
        geometry, samples = scene.geometry(), torch.from_numpy(scene.noise())
        former = torchsar.ExactBackprojection(scene.grid(), geometry)
        offset = torch.zeros(geometry.num_pulses, 3, dtype=torch.float64, requires_grad=True)

        def step(x: torch.Tensor, former=former, geometry=geometry, offset=offset) -> None:
            former(x, geometry.shifted(offset)).abs().sum().backward()

        forward, track, both = fastest(
            lambda f=former, x=samples: f(x),
            lambda x=samples: step(x),
            lambda x=samples: step(x.detach().requires_grad_()),
        )
        figure = f"{track / forward:.1f} exact passes; {both / forward:.1f} with the samples' too"
        report(f"A step with position gradients, {name}", figure)


def overhead() -> None:
    """A call that has almost nothing to compute is all overhead."""
    scene = scenes.chip(32)
    for kind in (torchsar.ExactBackprojection, torchsar.FactorizedBackprojection):
        whole, empty = (kind(scene.grid(), scene.geometry().select(slice(n))) for n in (32, 1))
        samples = torch.from_numpy(scene.noise())
        pulse = samples[:1]
        times = fastest(lambda f=whole, x=samples: f(x), lambda f=empty, x=pulse: f(x), most=3000)
        figure = "{:.0f} microseconds; {:.0f} with a single pulse".format(*(1e6 * t for t in times))
        report(f"A planned 32 x 32 call, {kind.__name__}", figure)


def motion_compensation() -> None:
    for shape in ((1024, 1024), (64, 128, 128), (4096, 8192)):
        samples = torch.randn(shape, dtype=torch.complex64)
        ranges = 7e5 + torch.randn(shape[:-1], dtype=torch.float64)
        band = {"center_frequency": 9.6e9, "frequency_step": 1e5}
        fused, copy = fastest(
            lambda x=samples, r=ranges, b=band: torchsar.bulk_motion_compensation(x, r, **b),
            samples.clone,
        )
        report(
            f"Bulk motion compensation of {' x '.join(map(str, shape))}, over a copy",
            f"{fused / copy:.2f}",
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--no-peer", action="store_true", help="skip FastSAR")
    with_peer = not parser.parse_args().no_peer
    print("| Job | Measured |\n|---|---|")
    overhead()
    motion_compensation()
    position_gradients()
    chips(with_peer)
