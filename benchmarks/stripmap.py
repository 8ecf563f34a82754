"""Times chirp scaling and range migration against one forward and inverse 2-D FFT.

python benchmarks/stripmap.py [--shrink N]
"""

from __future__ import annotations

import argparse

import torch
from timing import fastest, timed

import torchsar
from torchsar import simulate
from torchsar.stripmap import ChirpScaling, RangeMigration

# Carrier, bandwidth, pulses, frequencies, pulse spacing, range, beamwidth and squint.
SCENES = {
    "orbit, C band": (5.3e9, 30e6, 4096, 4096, 5.6, 990e3, 0.005, -0.028),
    "airborne, X band": (9.6e9, 150e6, 4096, 2048, 0.2, 5e3, 0.07, 0.1),
}
TARGETS = {ChirpScaling: 3, RangeMigration: 5}


def measure(name: str, shrink: int) -> None:
    carrier, bandwidth, pulses, count, spacing, distance, beamwidth, squint = SCENES[name]
    pulses, count = pulses // shrink, count // shrink
    track = simulate.straight_track(pulses, pulses * spacing, ground_range=distance, altitude=0.0)
    band = carrier - bandwidth / 2, bandwidth / count, count
    geometry = torchsar.Geometry(track, *band, reference_range=distance)
    samples = torch.randn(pulses, count, dtype=torch.complex64)
    for kind, target in TARGETS.items():
        former = kind(geometry, squint=squint, beamwidth=beamwidth)
        first, image = timed(lambda f=former: f(samples))
        padded = torch.randn(former.padded_shape, dtype=torch.complex64)
        forward, adjoint, transforms = fastest(
            lambda f=former: f(samples),
            lambda f=former, x=image: f.project(x),
            lambda x=padded: torch.fft.ifft2(torch.fft.fft2(x)),
        )
        shapes = (" x ".join(map(str, x.shape)) for x in (samples, padded))
        print(
            f"| {name} | {kind.__name__} | {' | '.join(shapes)} | {first:.2f} s | {forward:.3f} s "
            f"| {forward / transforms:.2f} | {adjoint / transforms:.2f} | {target} |",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shrink", type=int, default=1, help="divide both sides by this")
    shrink = parser.parse_args().shrink
    print("| Scene | Former | Samples | Padded | First call | Later | / FFTs | Adjoint | Target |")
    print("|---" * 9 + "|")
    for scene in SCENES:
        measure(scene, shrink)
