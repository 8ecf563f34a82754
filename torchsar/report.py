"""A plan in words, for `print(former)`."""

from __future__ import annotations

import math
from typing import NamedTuple

from torchsar import execute, memory
from torchsar.backends import Backend
from torchsar.plan.products import costs
from torchsar.products.records import ProductPlan
from torchsar.stages import Gate, Plan, Polar, Schedule


class _Row(NamedTuple):
    name: str
    tiles: int
    tile: tuple[int, int]
    shape: tuple[int, int]
    cost: float


def describe(schedule: Schedule | ProductPlan, backend: Backend, itemsize: int) -> list[str]:
    if isinstance(schedule, ProductPlan):
        work = schedule.work
        detail = (
            f"{schedule.passes} x {work.operations:.3g} bfloat16 operations, "
            f"{memory.describe(work.bytes)} moved"
        )
        return _lines(schedule, backend, detail, _product_rows(schedule))
    if not schedule.parts:
        return ["plan: none, since the beam lights no pixel"]
    plan, parts = schedule.parts[0].plan, len(schedule.parts)
    detail = f"working memory {memory.describe(execute.working_memory(plan, backend, itemsize))}"
    if parts > 1:
        detail += f", in the first of {parts} parts"
    return _lines(plan, backend, detail, _tree_rows(plan))


def _lines(plan: Plan | ProductPlan, backend: Backend, detail: str, rows: list[_Row]) -> list[str]:
    lines = [
        f"plan: {len(plan.levels)} levels on {backend.name} kernels, predicted error "
        f"{20 * math.log10(plan.error):.1f} dB, {detail}"
    ]
    total = sum(row.cost for row in rows)
    for name, tiles, tile, shape, cost in rows:
        size = "{} x {}".format(*(tile[::-1] if plan.transposed else tile))
        unit = "rows" if name == "polar" else "pulses"
        lines.append(
            f"  {name:<12}{tiles:>7,} tiles of {size:<14}"
            f"{shape[0]:>7,} {unit:<6} x {shape[1]:<8,}{cost / total:>4.0%} of the work"
        )
    return lines


def _tree_rows(plan: Plan) -> list[_Row]:
    rows, last = [], plan.last
    for level in plan.levels:
        name = "gate" if isinstance(level, Gate) else "decimate"
        rows.append(_Row(name, len(level.parent), level.tile, level.shape, level.cost))
    if isinstance(last, Polar):
        name, shape = "polar", last.size
    else:
        name, shape = "backproject", (last.reference.shape[1], last.compress.length)
    return [*rows, _Row(name, len(last.tiles), last.tile, shape, last.cost)]


def _product_rows(plan: ProductPlan) -> list[_Row]:
    rows = []
    for level in plan.levels:
        name = "decimate" if level.pulses else "gate" if level.frequencies else "split"
        name = "both" if level.pulses and level.frequencies else name
        rows.append(
            _Row(name, level.tiles, level.tile, level.shape, costs.seconds(level.work, plan.passes))
        )
    name = f"product x {plan.terms}" if plan.terms else "direct"
    return [*rows, rows[-1]._replace(name=name, cost=costs.seconds(plan.last, plan.passes))]
