"""The planner: a geometry, a grid and a tolerance in, plans of stages out.

Most requests get one plan. A wide aperture, a long strip under a moving beam, or a batch of unlike
tracks is cut into parts that have one each.
"""

from __future__ import annotations

import math
from dataclasses import replace

import torch

from torchsar.plan import parts, products
from torchsar.plan.request import Request
from torchsar.plan.trees import Planner
from torchsar.products.records import ProductPlan
from torchsar.scene import Array
from torchsar.stages import Algorithm, Decimate, Part, Schedule

__all__ = ["Request", "schedule"]

_WIDE = 0.9  # radians: a sweep of the look direction that polar format cannot take whole
_NARROW = 0.1  # and one that is not worth cutting
_PLANNING = 0.03  # seconds, for each sub-aperture


def schedule(request: Request, algorithm: Algorithm, kept: bool) -> Schedule | ProductPlan:
    """The cheapest plans found. Those that are `kept` repay a search over many calls."""
    if request.backend.products:
        return products.plan(request, algorithm)
    planner = Planner(algorithm, kept)
    found = _parts(request, planner)
    items = len(request.pixels.frame)
    if items > 1 and algorithm != "exact" and _worth_separating(found, items, planner):
        eager = Planner(algorithm, kept, always=True)
        first = _parts(request.item(0), eager)
        if 2 * items * _cost(first) <= _cost(found):
            each = [first, *(_parts(request.item(index), eager) for index in range(1, items))]
            found = None if any(one is None for one in each) else [
                replace(part, items=slice(index, index + 1))
                for index, one in enumerate(each)
                for part in one or ()
            ]  # fmt: skip
    if found is None:
        raise ValueError(_refusal(request, planner))
    return Schedule((len(request.pulses), request.pulses.count), request.pixels.shape, tuple(found))


def _worth_separating(found: list[Part] | None, items: int, planner: Planner) -> bool:
    """Whether tracks too unlike to share their kept pulses may be holding the batch back."""
    if found is None:
        return True
    decimates = any(isinstance(level, Decimate) for part in found for level in part.plan.levels)
    return not decimates and _cost(found) >= items * (0.006 if planner.kept else 0.06)


def _parts(request: Request, planner: Planner) -> list[Part] | None:
    if request.pulses.beam is None:
        return _subapertures(request, planner)
    found = []
    for rows, columns, pulses in parts.patches(request.pulses, request.pixels):
        plan = planner.plan(request.select(pulses).crop(rows, columns))
        if plan is None:
            return None
        found.append(Part(plan, pulses=_index(pulses, request), rows=rows, columns=columns))
    return found


def _subapertures(request: Request, planner: Planner) -> list[Part] | None:
    """One plan for the whole aperture, or one for each of a few stretches if that is cheaper."""
    whole = planner.plan(request)
    best = None if whole is None else [Part(whole)]
    if planner.algorithm == "exact" or _cost(best) <= planner.worth:
        return best
    if len(passes := parts.passes(request.pulses)) > 1:
        best = min(best, _each(request, passes, planner), key=_cost)

    sweep = parts.sweep(request.pulses, request.pixels)
    count, cost, chosen = max(2, math.ceil(sweep[-1] / _WIDE)), _cost(best), None
    # Planning the parts must not take longer than the first few calls could save.
    while sweep[-1] / count > _NARROW and count * _PLANNING < cost * (10 if planner.kept else 1):
        stretches = parts.stretches(request.pulses, sweep, count)
        middle = planner.plan(request.select(stretches[len(stretches) // 2]))
        if middle is not None and count * middle.cost < 0.8 * cost:
            chosen, cost = stretches, count * middle.cost
        elif cost < math.inf:
            break
        count *= 2
    return best if chosen is None else min(best, _each(request, chosen, planner), key=_cost)


def _each(request: Request, runs: list[Array], planner: Planner) -> list[Part] | None:
    found = []
    for pulses in runs:
        if (plan := planner.plan(request.select(pulses))) is None:
            return None
        found.append(Part(plan, pulses=_index(pulses, request)))
    return found


def _cost(found: list[Part] | None) -> float:
    return math.inf if found is None else sum(part.plan.cost for part in found)


def _index(pulses: Array, request: Request) -> slice | torch.Tensor:
    """Sorted indices as a slice, which needs no copy, if they are adjacent."""
    first, last = int(pulses[0]), int(pulses[-1])
    if last - first == len(pulses) - 1:
        return slice(first, last + 1)
    return torch.from_numpy(pulses).to(request.device)


def _refusal(request: Request, planner: Planner) -> str:
    cure = "Use FactorizedBackprojection, which has no such limit"
    if request.pulses.beam is not None:
        return f"polar format cannot follow this geometry's moving beam. {cure}"
    reachable = next(
        (
            f"It can reach {tolerance:g} ({20 * math.log10(tolerance):.0f} dB)"
            for tolerance in (1e-6, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1, 0.3)
            if tolerance > request.tolerance
            and _parts(replace(request, tolerance=tolerance), planner) is not None
        ),
        "It cannot even reach 0.3 (-10 dB)",
    )
    return (
        f"polar format cannot meet a tolerance of {request.tolerance:g} on this geometry and grid. "
        f"{reachable}. {cure}"
    )
