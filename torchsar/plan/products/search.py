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
_LARGEST_TILE = 96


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
        self.kept = [
            np.where(
                taps_for(count, level) == DENSE,
                *(decimation.kept_count(count, taps, level) for taps in (DENSE, TAPS)),
            )
            for count in (cycles, estimates.span(sizes) * estimates.cells_per_metre)
        ]

        self.terms = np.zeros(len(self.tiles), int)  # of a separable stage, where one will do
        small = np.maximum(self.rows, self.columns) <= _LARGEST_TILE
        if tiling.pixels.field is None and pulses.beam is None:
            few, hulls = estimates.corners(sizes[:, small])
            tile = np.tile(np.stack([self.rows, self.columns], 1)[small], (4, 1))
            errors = leaves.separable_errors(few, hulls, tile, epsilon)
            meets = errors.reshape(leaves.MOST_TERMS, 4, -1).max(1) <= last
            self.terms[small] = np.where(meets.any(0), 1 + meets.argmax(0), 0)

    def _moves(self, plans: Plans) -> Plans:
        old, size = self._split(plans, _SPLITS)
        found = []
        for kind in (
            (FREQUENCIES,) if self.keep_pulses else (PULSES, FREQUENCIES, PULSES + FREQUENCIES)
        ):
            before = old.pulses, old.frequencies
            after = [
                np.rint(kept[size]) if kind & bit else count
                for kept, count, bit in zip(self.kept, before, (PULSES, FREQUENCIES), strict=True)
            ]
            widths = [
                np.minimum(count, _BLOCK) * bool(kind & bit)
                for count, bit in zip(after, (PULSES, FREQUENCIES), strict=True)
            ]
            work = costs.split(
                self.tiles[size], before, (after[0], after[1]), (widths[0], widths[1])
            )
            cost = old.cost + _LEVEL + costs.seconds(work, self.passes)
            new = old._replace(
                size=size,
                pulses=after[0],
                frequencies=after[1],
                cost=cost,
                kind=np.full(len(size), kind),
            )
            fewer = [
                (a < 0.8 * b) | (width == 0)
                for a, b, width in zip(after, before, widths, strict=True)
            ]
            found.append(new.take(fewer[0] & fewer[1]))
        return Plans.join(found)

    def _endings(self, plans: Plans) -> Plans:
        """One more split, which filters nothing, and the last stage."""
        old, size = self._split(plans, _SPLITS)
        shape, tiles = (old.pulses, old.frequencies), self.tiles[size]
        work = costs.last(
            tiles, shape[0] * shape[1], self.rows[size], self.columns[size], self.terms[size]
        )
        ramp = costs.seconds(costs.split(tiles, shape, shape, (0, 0)), self.passes)
        cost = old.cost + costs.seconds(work, self.passes) + (size != old.size) * ramp
        return old._replace(size=size, cost=cost, kind=np.zeros(len(size), int))
