"""Counts the work of panama's plan of matrix products, and the time that it implies on a TPU.

Nothing is run, and every time is an estimate from peak rates.
"""

from __future__ import annotations

import math

import scenes

import torchsar
from torchsar.plan.products import costs

PEER_LEVELS, PEER_TAPS = ((8, 8), (8, 7), (6, 5)), 16


def peer_operations(scene: scenes.Scene) -> float:
    """What FastSAR's published structure implies, at the least.

    Its filters get 16 taps with no padding to blocks, and its tiles no guard samples.
    """
    samples, total = len(scene.positions) * scene.num_frequencies, 0.0
    for first, second in PEER_LEVELS:
        # Each child filters its parent along one axis, and then what is left along the other.
        total += first * second * samples * 4 * PEER_TAPS * (1 + 1 / max(first, second))
    tiles = math.prod(map(math.prod, PEER_LEVELS))
    return total + 8 * math.prod(scene.shape) * samples / tiles


def main() -> None:
    scene = scenes.orbit()
    former = torchsar.FactorizedBackprojection(scene.grid(), scene.geometry(), backend="matmul")
    plan, peer = former.plan(), peer_operations(scene)
    work = plan.work
    print(former)
    print(
        f"operations in one pass: {work.operations:.3g}, {work.operations / peer:.2f} of {peer:.3g}"
    )
    print(f"padded to 128: {work.padded:.3g}; phasors: {work.phasors:.3g}; bytes: {work.bytes:.3g}")
    for name, chip in (("v5e", costs.V5E), ("v6e", costs.V6E)):
        print(f"estimated on a {name}: {costs.seconds(work, plan.passes, chip):.2f} s")


if __name__ == "__main__":
    main()
