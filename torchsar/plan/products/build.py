"""Works a sequence of splits out into a plan of matrix products, tile by tile, in float64."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import torch
from torch import Tensor

from torchsar import memory
from torchsar.geometry import LIGHT_SPEED
from torchsar.plan import decimation, gating
from torchsar.plan.budget import Budget
from torchsar.plan.estimates import Estimates
from torchsar.plan.products import banded, costs, leaves
from torchsar.plan.products.batches import Batches
from torchsar.plan.products.search import FREQUENCIES, PULSES, taps_for
from torchsar.plan.request import Request
from torchsar.plan.search import Step
from torchsar.plan.tiles import Hulls
from torchsar.products import arithmetic
from torchsar.products.records import Banded, ProductPlan, Split
from torchsar.scene import Array

_MEASURED_TILES = 256
_PLANNING_BYTES = 300  # for each pulse of each tile


def require_tables(tiles: int, pulses: int) -> None:
    what = f"a plan of matrix products that keeps {pulses:,} pulses in {tiles:,} tiles"
    memory.require(_PLANNING_BYTES * tiles * pulses, torch.device("cpu"), what)


class Builder:
    """Holds the state of the newest level's nodes. The image is padded to whole tiles."""

    def __init__(
        self, request: Request, estimates: Estimates, budget: Budget, counts: tuple[int, int]
    ) -> None:
        self.request, self.budget, self.tiling = request, budget, estimates.tiling
        self.real, self.pixels = request.dtype.to_real(), estimates.tiling.pixels
        self.tile = -(-np.array(self.pixels.shape) // counts) * counts
        self.item = np.arange(len(self.pixels.frame))
        self.index, self.padded = np.zeros((len(self.item), 2), int), self.tile
        self.pulses, self.order, self.arc = request.pulses, request.pulses.order[0], estimates.arc
        self.n = np.arange(request.pulses.count) - request.pulses.count // 2
        self.power = decimation.floored(request.energy[self.order])
        self.band_power = decimation.floored(request.window.frequencies**2)
        self.levels: list[Split] = []
        self.ramps: list[Array] = []
        self.spent, self.amplification, self.products = 0.0, 1.0, 0.0

    def build(self, steps: Sequence[Step]) -> ProductPlan:
        filters = sum(step.kind.bit_count() for step in steps)
        for step in steps:
            factors = np.array(step.counts) * self.tile // self.padded
            if step.kind or not self.levels or factors.max() > 1:
                self._split(factors, step, filters)
            filters -= step.kind.bit_count()
        tables, terms, error = self._last()

        if terms:
            self.products += self.amplification**2
        spent = math.hypot(self.spent, error, self.budget.floor)
        scale = math.sqrt(self.products) * (self.real == torch.float32)
        totals = {
            n: math.hypot(spent, scale * each) for n, each in arithmetic.PRODUCT_ERRORS.items()
        }
        allowed = math.hypot(self.budget.total, self.budget.floor)
        if totals[6] > allowed:
            asked = self.request.tolerance
            raise ValueError(
                f"tolerance {asked:g} is out of reach of matrix products in {self.real}: loosen it "
                f"to {1.2 * asked * totals[6] / allowed:.2g}, or use another back end. Coarse or "
                "scattered pixels round the most"
            )
        passes = min(n for n, total in totals.items() if total <= allowed)
        samples, window = len(self.pulses) * len(self.n), self.request.window
        work = costs.last(len(self.item), samples, self.tile[0], self.tile[1], terms)
        most = self.request.backend.batch_bytes(self.request.device) / self.request.dtype.itemsize
        batches = Batches(self.levels, self.ramps, tables, float(work.phasors), most, self._table)
        weights = None
        if window.pulses is not None or (window.frequencies != 1).any():
            gain = np.ones((1, 1)) if window.pulses is None else window.pulses
            weights = self._table(gain[..., None]), self._table(window.frequencies)
        return ProductPlan(
            self.request.pixels.shape,
            self.tiling.transposed,
            weights,
            tuple(self.levels),
            batches.branches(),
            batches.count,
            batches.operand,
            self._table(self.n),
            terms,
            work,
            passes,
            totals[passes],
        )

    def _split(self, factors: Array, step: Step, filters_left: int) -> None:
        offsets, pulses = np.array(list(product(*map(range, factors)))), self.pulses
        require_tables(len(self.item) * len(offsets), len(pulses))
        self.tile, self.item = self.tile // factors, self.item.repeat(len(offsets))
        self.index = (self.index[:, None] * factors + offsets).reshape(-1, 2)
        hulls, n = self._hulls(), self.n
        ranges = pulses.ranges(hulls.center, hulls.item)
        delay = 2 / LIGHT_SPEED * (ranges - pulses.reference.repeat(len(offsets), 0))
        turns = delay * pulses.carrier[hulls.item], delay * pulses.step[hulls.item]
        self.ramps.append(arithmetic.ramp_table(*turns, pulses.count // 2))
        self.pulses = replace(pulses, reference=ranges)
        if self.real == torch.float32:
            self._spend(arithmetic.ramp_error(pulses.count // 2))

        across = self._filter_band(hulls, filters_left) if step.kind & FREQUENCIES else None
        filters_left -= bool(step.kind & FREQUENCIES)
        down = self._filter_pulses(hulls, filters_left, step.sway) if step.kind & PULSES else None
        before, after = (len(pulses), len(n)), (len(self.pulses), len(self.n))
        widths = [
            0 if pair is None else pair[0].blocks.numel() / count
            for pair, count in zip((down, across), before, strict=True)
        ]
        work = costs.split(len(self.item), before, after, widths)
        self.levels.append(
            Split(
                tuple(factors.tolist()),
                self._table(n),
                down,
                across,
                after,
                tuple(self.tile.tolist()),
                len(self.item),
                work,
            )
        )

    def _filter_pulses(self, hulls: Hulls, left: int, sway: float) -> tuple[Banded, Banded] | None:
        pulses, budget = self.pulses.select(self.order), self._share(left)
        droop, few = self.request.window.droop, decimation.widest(pulses, self.arc, hulls) + sway
        found = decimation.design(
            pulses, self.arc, self.power, hulls, int(taps_for(few, budget)), budget, sway, droop
        )
        if found is None:
            return None
        pair = self._pair(found, self.order)
        self.pulses, self.power = pulses.select(found.kept), found.passed(self.power)
        self.order, self.arc = np.arange(len(found.kept)), self.arc[found.kept]
        return pair

    def _filter_band(self, hulls: Hulls, left: int) -> tuple[Banded, Banded] | None:
        """Within a tile, a pixel is a tone along the band, no faster than its range allows."""
        near, far = gating.range_bounds(self.pulses, hulls)
        reach = np.maximum(far - self.pulses.reference, self.pulses.reference - near)
        span, budget = self.n[-1] - self.n[0], self._share(left)
        cycles = (
            4 / LIGHT_SPEED * span * float((reach * np.abs(self.pulses.step[hulls.item])).max())
        )
        arc = (self.n - self.n[0]) / span
        angles = np.pi * cycles * np.outer(arc, [1, 1, 0.9, 0.75, 0.6, 0.45, 0.25, 0.05])
        tones = np.hstack([np.cos(angles), np.sin(angles)])
        found = decimation.fit(
            arc, self.band_power, tones, cycles, int(taps_for(cycles, budget)), budget
        )
        if found is None:
            return None
        pair = self._pair(found, np.arange(len(arc)))
        self.n, self.band_power = self.n[found.kept], found.passed(self.band_power)
        return pair

    def _share(self, filters_left: int) -> float:
        return max(
            self.budget.level(filters_left, self.spent) / self.amplification,
            decimation.LEAST_BUDGET,
        )

    def _spend(self, error: float) -> None:
        self.spent = math.hypot(self.spent, error * self.amplification)

    def _pair(self, found: decimation.Filter, order: Array) -> tuple[Banded, Banded]:
        self._spend(math.hypot(found.error, self.budget.per_level))
        self.amplification *= max(found.gain, 1)
        self.products += self.amplification**2
        forward, adjoint = (
            Banded(self._table(blocks), *rest) for blocks, *rest in banded.layouts(found, order)
        )
        return forward, adjoint

    def _last(self) -> tuple[dict[str, Array], int, float]:
        """The last stage's tables, its terms and its error."""
        hulls, epsilon = self._hulls(), self.request.epsilon
        if self.pixels.field is None and self.pulses.beam is None:
            tested = self._worst(hulls)
            errors = leaves.separable_errors(self.pulses, tested, self.tile[None], epsilon).max(1)
            for terms, error in enumerate(errors.tolist(), 1):
                if error <= 1.2 * self.budget.phase:
                    return leaves.separable(self.pulses, hulls, self.tile[None]), terms, error
        tables, error = leaves.direct(
            self.pulses, hulls, self._points(), self.request.window.droop, epsilon
        )
        return tables, 0, error * self.amplification

    def _worst(self, hulls: Hulls) -> Hulls:
        """The image's corner tiles, the one nearest to the antenna, and a sample of the rest."""
        few = self.pulses.select(self.pulses.spread(3))
        nearest = few.nearest(hulls.center, hulls.item).min(1).argmin()
        corners = ((self.index == 0) | (self.index == self.index[-1])).all(1)
        others = np.arange(0, len(corners), len(corners) // _MEASURED_TILES + 1)
        some = np.r_[np.flatnonzero(corners), nearest, others]
        return Hulls(hulls.item[some], hulls.center[some], hulls.edges[some], hulls.outer)

    def _pixels(self) -> Array:
        """`[tiles, pixels, 2]` rows and columns. Those of the padding repeat the image's border."""
        where = (self.index * self.tile)[:, None] + np.indices(self.tile).reshape(2, -1).T
        return np.minimum(where, np.array(self.pixels.shape) - 1)

    def _points(self) -> Array:
        first_item = self._pixels()[self.item == 0].reshape(-1, 2)
        return self.pixels.points(*first_item.T).reshape(len(self.item), -1, 3)

    def _hulls(self) -> Hulls:
        low = self.index * self.tile
        high = low + self.tile - 1
        if self.pixels.field is not None:
            where, lattice = self._pixels(), self.pixels.lattice[self.item]
            relief = self._points() - lattice[:, :1] - where @ lattice[:, 1:]
            places = np.concatenate([where, relief[..., 3 - self.pixels.field.shape[-1] :]], -1)
            low, high = places.min(1), places.max(1)
        return self.tiling.boxes(self.item, low, high, self.tile)

    def _table(self, values: Array) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(values)).to(self.real).to(self.request.device)
