"""Finds one tree for a request: searches from estimates, then builds and measures the winner."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from torchsar import bump
from torchsar.plan import decimation
from torchsar.plan.build import Builder
from torchsar.plan.estimates import LEAST_PULSES
from torchsar.plan.moves import TreeSearch
from torchsar.plan.request import Request
from torchsar.plan.search import Step
from torchsar.stages import Algorithm, Plan, Polar

_TYPICAL_LEVELS = 5
_FEW_TILES = 16  # so few sheared tiles lie largely outside the image, and upright ones may win
_RETRY_SECONDS = 0.015  # of exact backprojection, for each further search
# Polar format gives up where it would take this many times as long as exact backprojection.
_POLAR_PATIENCE, _POLAR_SECONDS = 10, 1.0


@dataclass
class Planner:
    algorithm: Algorithm
    kept: bool  # whether the plans will serve many calls
    always: bool = False  # whether even a small job gets a search
    _known: dict[tuple[float, ...], list[Step]] = field(default_factory=dict)

    @property
    def worth(self) -> float:
        """Seconds of work that justify a search, which takes some tens of milliseconds."""
        return 0 if self.always else 2e-4 if self.kept else 0.06

    def plan(self, request: Request) -> Plan | None:
        """The cheapest plan found. Only polar format may have none."""
        exact = Builder.start(request, follow_look=False).backproject()
        if self.algorithm == "polar":
            if request.pulses.beam is not None:
                return None
            return self._searched(request, _POLAR_PATIENCE * exact.cost + _POLAR_SECONDS)
        small = exact.cost < self.worth or len(request.pulses) < LEAST_PULSES
        if self.algorithm == "exact" or small:
            return exact
        found = self._searched(request, 0.9 * exact.cost)
        return exact if found is None or exact.cost < found.cost else found

    def _searched(self, request: Request, limit: float) -> Plan | None:
        found = self._tree(Builder.start(request, follow_look=True), limit)
        if (
            found
            and isinstance(found.last, Polar)
            and len(found.last.tiles) <= _FEW_TILES
            and found.last.shear.any()
        ):
            return self._tree(Builder.start(request, follow_look=False), found.cost) or found
        return found

    def _tree(self, root: Builder, limit: float) -> Plan | None:
        request = root.request
        share = root.budget.level(_TYPICAL_LEVELS)
        if share < decimation.LEAST_BUDGET:
            return None
        # The parts of a strip or of a circle are much alike, so one search serves many.
        tiling, pulses = root.tiling, len(request.pulses)
        sizes = (round(12 * math.log(size)) for size in (tiling.height, pulses))
        key = request.tolerance, bool(tiling.slope), tiling.strips, tiling.columns // 8, *sizes
        if key in self._known and isinstance(plan := root.build(self._known[key]), Plan):
            return plan

        spent = share * _TYPICAL_LEVELS**0.5
        model, each = root.budget.polar(spent)
        polar = self.algorithm == "polar" or (request.backend.polar and request.pulses.beam is None)
        read = None if self.algorithm == "polar" else root.budget.read(spent)
        kernel = bump.choose(each, request.epsilon) if polar else None
        search = TreeSearch(root.estimates, share, read, kernel, model)
        # The search works from estimates, so a level may yet miss its measured budget.
        for _ in range(1 + int(min(8, limit / _RETRY_SECONDS))):
            if not (steps := search.best(1e9 * limit)[0]):
                break
            if isinstance(found := root.build(steps), Plan):
                self._known[key] = steps
                return found
            search.forbid(found)
        return None
