"""A plan in words, for `print(former)`."""

from __future__ import annotations

import math

from torchsar import execute, memory
from torchsar.backends import Backend
from torchsar.stages import Gate, Plan


def describe(plan: Plan, backend: Backend, itemsize: int) -> list[str]:
    def row(
        name: str, tiles: int, tile: tuple[int, int], shape: tuple[int, ...], cost: float
    ) -> str:
        rows, columns = tile[::-1] if plan.transposed else tile
        return (
            f"  {name:<12}{tiles:>7,} tiles of {f'{rows} x {columns}':<14}"
            f"{shape[0]:>7,} pulses x {shape[1]:<8,}{cost / plan.cost:>4.0%} of the work"
        )

    working = memory.describe(execute.working_memory(plan, backend, itemsize))
    lines = [
        f"plan: {len(plan.levels)} levels on {backend.name} kernels, predicted error "
        f"{20 * math.log10(plan.error):.1f} dB, working memory {working}"
    ]
    for level in plan.levels:
        name = "gate" if isinstance(level, Gate) else "decimate"
        lines.append(row(name, len(level.parent), level.tile, level.shape, level.cost))
    last = plan.last
    profiles = last.reference.shape[1], last.compress.length
    return [*lines, row("backproject", len(last.tiles), last.tile, profiles, last.cost)]
