"""Searches for the cheapest sequence of levels under the cost model.

A partial plan is a count of tiles across and along the image, with the pulses and frequencies that
each tile holds. Every round tries each split on each partial plan, and keeps the most promising
plan for each count of tiles.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from torchsar.bump import Bump
from torchsar.plan import costs, decimation, gating, polar, readout
from torchsar.plan.decimation import DENSE
from torchsar.plan.estimates import Estimates
from torchsar.scene import Array

GATE, POLAR = -1, -2  # in place of a decimation's taps. The second is a gate, then polar format.
_ROOT = -3
_TAPS = (DENSE, 8, 11, 14, 18, 24)
_GATE_SPLITS = [(1, along) for along in (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 48)]
_POLAR_SPLITS = [(across, along) for across in (1, 2, 3, 4, 6) for _, along in _GATE_SPLITS]
_DECIMATION_SPLITS = [
    (across, along) for across in (1, 2, 3, 4, 5, 6, 8, 12) for along in (1, 2, 3, 4)
]
_COUNTS = np.unique(np.outer(np.outer(2 ** np.arange(20), 3 ** np.arange(5)), [1, 5]))
# About what a sample will cost in the next level, and in all that follow, in nanoseconds.
_SAMPLE_NEXT, _SAMPLE_FUTURE = 6.0, 14.0
_LAST_ROWS = 32  # tiles this narrow usually go straight to the last stage
_MOST_LEVELS = 10
_LEAST_ROWS = 4
_LEAST_POLAR = 1500  # pixels in a tile


@dataclass(frozen=True)
class Step:
    counts: tuple[int, int]
    taps: int  # or DENSE, GATE or POLAR
    sway: float  # extra cycles


class _Plans(NamedTuple):
    """Partial plans, as parallel arrays."""

    size: Array  # index into the table of tile counts
    pulses: Array
    frequencies: Array
    band: Array  # as a multiple of the root's
    cost: Array
    held: Array  # samples in working memory
    taps: Array  # of the latest level
    previous: Array  # index into the round before

    def take(self, which: Array) -> _Plans:
        return _Plans(*(column[which] for column in self))


class Search:
    """Plans may end in backprojection given a `read_budget`, and in polar format given a `bump`."""

    def __init__(
        self,
        estimates: Estimates,
        level_budget: float,
        read_budget: float | None,
        bump: Bump | None,
    ) -> None:
        self.estimates, self.budget, self.bump = estimates, level_budget, bump
        self.backprojects = read_budget is not None
        tiling, pulses = estimates.tiling, estimates.pulses
        across = _COUNTS[: max(np.searchsorted(_COUNTS, tiling.height / _LEAST_ROWS, "right"), 1)]
        along = _COUNTS[: np.searchsorted(_COUNTS, tiling.strips, "right")]
        self.axes = across, along
        self.across, self.along = across.repeat(len(along)), np.tile(along, len(across))
        self.rows = np.ceil(tiling.height / self.across)
        self.columns = np.minimum(
            np.ceil(tiling.strips / self.along) * costs.BLOCK_COLUMNS, tiling.columns
        )
        self.tiles = tiling.count(self.across, self.along)

        sizes = tiling.sizes(self.rows, self.columns)
        self.cells = estimates.span(sizes) * estimates.cells_per_metre
        self.sway = estimates.sway(sizes, level_budget) + estimates.beam(level_budget)
        cycles = estimates.cycles(sizes) + np.minimum(self.sway, len(pulses))
        self.kept = np.stack([decimation.kept_count(cycles, taps, level_budget) for taps in _TAPS])
        self.kept[0, self.kept[0] > decimation.MOST_DENSE] = np.inf

        # The interpolator is chosen for a typical last stage: tiles of about 16 rows.
        typical = 16 * costs.BLOCK_COLUMNS
        self.choice = readout.choose(read_budget or level_budget, 1024, 1 / 64, 16, 1, typical)
        self.last = estimates.last_cost(
            self.choice, *estimates.blocks(self.tiles, self.rows, self.columns)
        )
        self.model = np.full((3, len(self.tiles)), np.inf)  # as `Estimates.polar` gives
        if bump is not None:
            # Small tiles never repay a transform, but polar format may have no other choice.
            least = _LEAST_POLAR if self.backprojects else 0
            tried = self.rows * self.columns >= least
            if tried.any():
                self.model[:, tried] = estimates.polar(sizes[:, tried])
                self.model[0, np.minimum(self.rows, self.columns) < 8] *= 2
        # Working memory may match the input, and small jobs may take 256 MB.
        self.room = max(0.9 * pulses.reference.size * pulses.count, 1 << 25)

    def best(self, limit: float, failed: Collection[tuple[int, int]], model: float) -> list[Step]:
        """The cheapest plan that costs less than `limit`, or no levels if there is none.

        Decimation is not tried on tiles that contain those of any count in `failed`, nor polar
        format on those where its estimated error is over `model`.
        """
        allowed = np.ones(len(self.tiles), bool)
        for across, along in failed:
            allowed &= (self.across > 1.5 * across) | (self.along > 1.5 * along)
        root = self.estimates.pulses
        start = 0, len(root), root.count, 1.0, 0.0, 0.0, _ROOT, 0
        rounds, steps = [_Plans(*(np.array([value]) for value in start))], []
        flat = self.model[0] <= model
        for _ in range(_MOST_LEVELS):
            if (
                flat.any()
                and len((ends := self._polar(rounds[-1], flat)).cost)
                and ends.cost.min() < limit
            ):
                limit, steps = (
                    ends.cost.min(),
                    self._trace([*rounds, ends], int(ends.cost.argmin())),
                )
            gates, filters = self._gates(rounds[-1]), self._decimations(rounds[-1], allowed, flat)
            plans = _Plans(*map(np.concatenate, zip(gates, filters, strict=True)))
            volume = self.tiles[plans.size] * plans.pulses * plans.frequencies
            # Every plan still has its samples to transform and a dozen pulses to backproject.
            least = plans.cost + 1.5 * volume + self.last.min() * np.minimum(plans.pulses, 12)
            plans = plans.take((least < limit) & (plans.held <= self.room))
            if not len(plans.cost):
                break
            transforms = self.tiles[plans.size] * costs.transform(
                self.choice.padding * plans.frequencies
            )
            total = plans.cost + plans.pulses * (transforms + self.last[plans.size])
            if self.backprojects and total.min() < limit:
                limit, steps = total.min(), self._trace([*rounds, plans], int(total.argmin()))
            rounds.append(self._promising(plans))
        return steps

    def polar_error(self, step: Step) -> float:
        """The estimate that let this step through."""
        return float(
            self.model[0, (self.across == step.counts[0]) & (self.along == step.counts[1])][0]
        )

    def _split(self, plans: _Plans, splits: list[tuple[int, int]]) -> tuple[_Plans, Array]:
        """Each plan under each split that the table has, and the table's entry for the result."""
        index, valid = [], np.ones((len(plans.size), len(splits)), bool)
        for axis, counts, factors in zip(
            self.axes, (self.across, self.along), np.array(splits).T, strict=True
        ):
            wanted = counts[plans.size, None] * factors
            index.append(np.searchsorted(axis, wanted).clip(max=len(axis) - 1))
            valid &= axis[index[-1]] == wanted
        previous = valid.nonzero()[0]
        sizes = (index[0] * len(self.axes[1]) + index[1])[valid]
        return plans.take(previous)._replace(previous=previous), sizes

    def _gates(self, plans: _Plans) -> _Plans:
        old, size = self._split(plans, _GATE_SPLITS)
        new = self._gated(old, size, 1.0)
        return new.take(new.frequencies < 0.9 * old.frequencies)

    def _polar(self, plans: _Plans, flat: Array) -> _Plans:
        """Whole plans: a last gate, then polar format."""
        bump, (old, size) = self.bump, self._split(plans, _POLAR_SPLITS)
        assert bump is not None
        old, size = old.take(flat[size]), size[flat[size]]
        new, (_, cycles, widening) = self._gated(old, size, bump.occupancy), self.model[:, size]
        reach = (0.95 * new.frequencies * bump.occupancy + self.cells[size] * new.band) / 2
        columns, width = polar.sizes(reach * (1 + widening / new.band), bump, 0.8)
        _, height = polar.sizes(cycles / bump.occupancy + bump.taps, bump, bump.occupancy)
        each = costs.polar(old.pulses, columns, height * width, bump.taps)
        pixels = len(self.estimates.landmarks) * np.prod(self.estimates.tiling.pixels.shape)
        cost = (
            new.cost + 2 * costs.LEVEL + self.tiles[size] * each + pixels * costs.sample(bump.taps)
        )
        new = new._replace(cost=cost, taps=np.full(len(size), POLAR))
        return new.take(new.held + old.pulses * columns + 2 * height * width <= self.room)

    def _gated(self, old: _Plans, size: Array, occupancy: float) -> _Plans:
        cells = self.cells[size] * old.band
        length, strip = gating.sizes(old.frequencies, cells, self.budget, 0.8, occupancy)
        parents, children = self.tiles[old.size], self.tiles[size]
        return old._replace(
            size=size,
            frequencies=strip,
            band=old.band * length / old.frequencies,
            cost=old.cost + costs.gate(parents, children, old.pulses, length, strip),
            held=old.held + children / parents * old.pulses * strip,
            taps=np.full(len(size), GATE),
        )

    def _decimations(self, plans: _Plans, allowed: Array, flat: Array) -> _Plans:
        old, size = self._split(plans, _DECIMATION_SPLITS)
        useful = allowed[size] & (self.kept.min(0)[size] < 0.75 * old.pulses)
        old, size = old.take(useful), size[useful]
        kept = self.kept[:, size]
        # More taps cost more here and leave fewer pulses for the levels below.
        work = np.minimum(np.array(_TAPS[1:])[:, None], kept[1:])
        work = np.vstack([kept[:1] - 1.5, work])
        cost = costs.decimate(self.tiles[size], old.pulses, old.frequencies, work)
        samples = self.tiles[size] * old.frequencies
        finishing = (
            self.tiles[size] * costs.transform(self.choice.padding * old.frequencies)
            + self.last[size]
        )
        onward = np.where(self._within_reach(flat)[size], _SAMPLE_FUTURE, _SAMPLE_NEXT) * samples
        future = kept * np.where(
            self.backprojects & (self.rows[size] <= _LAST_ROWS), finishing, onward
        )
        choice = (
            np.where(kept < 0.75 * old.pulses, cost + future, np.inf).argmin(0),
            np.arange(len(size)),
        )
        return old._replace(
            size=size,
            pulses=np.rint(kept[choice]),
            cost=old.cost + cost[choice],
            held=old.held + kept[choice] * old.frequencies,
            taps=np.array(_TAPS)[choice[0]],
        )

    def _within_reach(self, flat: Array) -> Array:
        """The sizes from which a gate alone leads to one that is `flat`."""
        return flat.reshape(-1, len(self.axes[1])).any(1).repeat(len(self.axes[1]))

    def _promising(self, plans: _Plans) -> _Plans:
        """The best plan for each count of tiles and each kind of latest level."""
        score = (
            plans.cost + _SAMPLE_FUTURE * self.tiles[plans.size] * plans.pulses * plans.frequencies
        )
        group = 2 * plans.size + (plans.taps == GATE)
        best = np.full(2 * len(self.tiles), np.inf)
        np.minimum.at(best, group, score)
        return plans.take(score == best[group])

    def _trace(self, rounds: list[_Plans], index: int) -> list[Step]:
        steps = []
        for plans in reversed(rounds[1:]):
            size = plans.size[index]
            counts = int(self.across[size]), int(self.along[size])
            steps.append(Step(counts, int(plans.taps[index]), float(self.sway[size])))
            index = plans.previous[index]
        return steps[::-1]
