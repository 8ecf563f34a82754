"""The planner: a geometry, a grid and a tolerance in, a `Plan` of stages out."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace

import numpy as np
import torch

from torchsar.plan import decimation
from torchsar.plan.budget import Budget
from torchsar.plan.build import Builder
from torchsar.plan.estimates import Estimates
from torchsar.plan.search import Search
from torchsar.plan.tiles import Tiling
from torchsar.scene import Pixels, Pulses
from torchsar.stages import Decimate, Plan
from torchsar.windows import Weights

_TYPICAL_LEVELS = 5
_LEAST_PULSES = 32
# Seconds of exact backprojection that justify a search, which takes some tens of milliseconds.
_WORTH_KEPT, _WORTH_ONCE = 2e-4, 0.06
_RETRY_SECONDS = 0.015  # of exact backprojection, for each further search


@dataclass(frozen=True)
class Request:
    pulses: Pulses
    pixels: Pixels
    window: Weights
    tolerance: float
    dtype: torch.dtype
    device: torch.device
    half: bool = False  # whether decimation may use float16 operands

    def select(self, run: slice) -> Request:
        """The request for a run of the pulses, under the whole aperture's window."""
        gain = None if self.window.pulses is None else self.window.pulses[:, run]
        pulses = self.pulses.select(np.arange(len(self.pulses))[run])
        return replace(self, pulses=pulses, window=replace(self.window, pulses=gain))

    def item(self, index: int) -> Request:
        """The request for one item of the batch: the first dimension of every table."""
        parts = {}
        for name in ("pulses", "pixels", "window"):
            part = getattr(self, name)
            tables = {field.name: getattr(part, field.name) for field in fields(part)}
            rows = {n: t[index : index + 1] for n, t in tables.items() if getattr(t, "ndim", 0) > 1}
            parts[name] = replace(part, **rows)
        return replace(self, **parts)

    def builder(self, *, follow_look: bool) -> Builder:
        budget = Budget.of(self.tolerance, self.dtype, self.pulses, self.pixels)
        tiling = Tiling(self.pixels, self.pulses, follow_look=follow_look)
        estimates = Estimates(tiling, self.pulses, torch.finfo(self.dtype).eps, budget.phase)
        return Builder(estimates, budget, self.window, self.dtype.to_real(), self.device, self.half)


def exact(request: Request) -> Plan:
    """The plan with no levels, in closed form."""
    return request.builder(follow_look=False).finish()


def factorized(request: Request, kept: bool) -> list[Plan]:
    """The cheapest plan found for all the items, or one for each if they cannot share levels.

    A plan that is `kept` repays a search over many calls. Otherwise a small job gets no search.
    """
    shared, items = (
        _searched(request, _WORTH_KEPT if kept else _WORTH_ONCE),
        len(request.pixels.frame),
    )
    decimates = any(isinstance(level, Decimate) for level in shared.levels)
    if items == 1 or decimates or shared.cost < items * (_WORTH_ONCE / 10 if kept else _WORTH_ONCE):
        return [shared]
    first = _searched(request.item(0), 0)
    if 2 * items * first.cost > shared.cost:
        return [shared]
    return [first, *(_searched(request.item(index), 0) for index in range(1, items))]


def _searched(request: Request, worth: float) -> Plan:
    plain = exact(request)
    if plain.cost < worth or len(request.pulses) < _LEAST_PULSES:
        return plain
    root = request.builder(follow_look=True)
    share = root.budget.level(_TYPICAL_LEVELS)
    if share < decimation.LEAST_BUDGET:
        return plain
    search = Search(root.estimates, share, root.budget.read(share * _TYPICAL_LEVELS**0.5))

    # The search works from estimates. Where a level then misses its measured budget, it searches
    # again, and leaves decimation to smaller tiles.
    failed: list[tuple[int, int]] = []
    while steps := search.best(0.9e9 * plain.cost, failed):
        builder = root.restarted()
        for index, step in enumerate(steps):
            if not builder.add(step, len(steps) - index):
                failed.append(step.counts)
                break
        else:
            return min(builder.finish(), plain, key=lambda plan: plan.cost)
        if len(failed) > min(8, plain.cost / _RETRY_SECONDS):
            break
    return plain
