"""A plan in words, for `print(former)`."""

from __future__ import annotations

import math

from torchsar import execute, memory
from torchsar.backends import Backend
from torchsar.stages import Gate, Polar, Schedule


def describe(schedule: Schedule, backend: Backend, itemsize: int) -> list[str]:
    if not schedule.parts:
        return ["plan: none, since the beam lights no pixel"]
    plan, parts = schedule.parts[0].plan, len(schedule.parts)

    def row(
        name: str,
        tiles: int,
        tile: tuple[int, int],
        shape: tuple[int, ...],
        cost: float,
        unit: str = "pulses",
    ) -> str:
        rows, columns = tile[::-1] if plan.transposed else tile
        return (
            f"  {name:<12}{tiles:>7,} tiles of {f'{rows} x {columns}':<14}"
            f"{shape[0]:>7,} {unit:<6} x {shape[1]:<8,}{cost / plan.cost:>4.0%} of the work"
        )

    working = memory.describe(execute.working_memory(plan, backend, itemsize))
    lines = [
        f"plan: {len(plan.levels)} levels on {backend.name} kernels, predicted error "
        f"{20 * math.log10(plan.error):.1f} dB, working memory {working}"
    ]
    if parts > 1:
        lines.append(f"  the first of {parts} parts, each with a plan of its own:")
    for level in plan.levels:
        name = "gate" if isinstance(level, Gate) else "decimate"
        lines.append(row(name, len(level.parent), level.tile, level.shape, level.cost))
    last = plan.last
    if isinstance(last, Polar):
        return [*lines, row("polar", len(last.tiles), last.tile, last.size, last.cost, "rows")]
    profiles = last.reference.shape[1], last.compress.length
    return [*lines, row("backproject", len(last.tiles), last.tile, profiles, last.cost)]
