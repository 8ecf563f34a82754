"""The moves and endings of a plan of matrix products, for the shared search."""

from __future__ import annotations

import numpy as np

from torchsar.plan import decimation
from torchsar.plan.decimation import DENSE
from torchsar.plan.estimates import Estimates
from torchsar.plan.products import costs, leaves
from torchsar.plan.search import COUNTS, Plans, Search
from torchsar.scene import Array

PULSES, FREQUENCIES = 1, 2  # a step's kind is the sum of what it filters
TAPS = 18
_FACTORS = (1, 2, 3, 4, 5, 6, 8)
_SPLITS = [(down, across) for down in _FACTORS for across in _FACTORS]
_BLOCK = 32 + TAPS  # about the multiplications for each input of a banded filter
_LEVEL = 2e-6  # seconds
_LARGEST_TILE, _TILE_PHASORS = 96, 1 << 21


def taps_for(cycles: Array | float, budget: float) -> Array:
    return np.where(
        decimation.kept_count(cycles, DENSE, budget) <= 0.75 * decimation.MOST_DENSE, DENSE, TAPS
    )


class ProductSearch(Search):
    """With `keep_pulses`, only frequencies are filtered."""

    def __init__(
        self,
        estimates: Estimates,
        level: float,
        last: float,
        passes: int,
        epsilon: float,
        keep_pulses: bool,
    ) -> None:
        tiling, pulses = estimates.tiling, estimates.pulses
        super().__init__(
            estimates, *(COUNTS[max(size / 4, 1) >= COUNTS] for size in tiling.pixels.shape)
        )
        self.passes, self.keep_pulses = passes, keep_pulses
        self.future = 12 * costs.seconds(costs.split(4, (1, 1), (1, 1), (0, _BLOCK)), passes)
        self.rows, self.columns = (
            np.ceil(tiling.rows / self.across),
            np.ceil(tiling.columns / self.along),
        )
        self.tiles = len(estimates.landmarks) * self.across * self.along
        sizes = tiling.sizes(self.rows, self.columns)
        self.sway = estimates.sway(sizes, level) + estimates.beam(level)
        cycles = estimates.cycles(sizes) + np.minimum(self.sway, len(pulses))
        cycles = np.stack([cycles, estimates.span(sizes) * estimates.cells_per_metre])
        dense, banded = (decimation.kept_count(cycles, taps, level) for taps in (DENSE, TAPS))
        self.kept = np.where(taps_for(cycles, level) == DENSE, dense, banded)

        self.terms = np.zeros(len(self.tiles), int)  # of a separable stage, where one will do
        self.small = small = np.maximum(self.rows, self.columns) <= _LARGEST_TILE
        if tiling.pixels.field is None and pulses.beam is None:
            few, hulls = estimates.corners(sizes[:, small])
            tile = np.tile(np.stack([self.rows, self.columns], 1)[small], (4, 1))
            errors = leaves.separable_errors(few, hulls, tile, epsilon)
            meets = errors.reshape(leaves.MOST_TERMS, 4, -1).max(1) <= last
            self.terms[small] = np.where(meets.any(0), 1 + meets.argmax(0), 0)

    def _moves(self, plans: Plans) -> Plans:
        old, size = self._split(plans, _SPLITS)
        kinds = (0, FREQUENCIES) if self.keep_pulses else range(4)
        return Plans.join(self._filtered(old, size, kind) for kind in kinds)

    def _filtered(self, old: Plans, size: Array, kind: int) -> Plans:
        before, useful = np.stack([old.pulses, old.frequencies]), size != old.size
        filters = np.array([[kind & PULSES], [kind & FREQUENCIES]], bool)
        after = np.where(filters, np.rint(self.kept[:, size]), before)
        if kind:
            useful = ((after < 0.8 * before) | ~filters).all(0)
        work = costs.split(self.tiles[size], before, after, np.minimum(after, _BLOCK) * filters)
        cost = old.cost + _LEVEL + costs.seconds(work, self.passes)
        new = old._replace(size=size, pulses=after[0], frequencies=after[1], cost=cost)
        return new._replace(kind=np.full(len(size), kind)).take(useful)

    def _endings(self, plans: Plans) -> Plans:
        size, samples = plans.size, plans.pulses * plans.frequencies
        tile = self.rows[size], self.columns[size]
        work = costs.last(self.tiles[size], samples, *tile, self.terms[size])
        # A tile cannot be cut into batches, and a direct one rounds more as it grows.
        bulk = work.phasors / self.tiles[size] / _TILE_PHASORS
        growth = (self.terms[size] == 0) * np.maximum(*tile) / _LARGEST_TILE
        cost = plans.cost + costs.seconds(work, self.passes) * (np.maximum(bulk, 1) + growth)
        ends = plans._replace(cost=cost, kind=np.zeros_like(size), previous=np.arange(len(size)))
        return ends.take(self.small[size])
