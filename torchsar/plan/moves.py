"""The moves and endings of a tree of gates and decimations, with their costs in nanoseconds."""

from __future__ import annotations

import numpy as np

from torchsar.bump import Bump
from torchsar.plan import costs, decimation, gating, polar, readout
from torchsar.plan.decimation import DENSE
from torchsar.plan.estimates import Estimates
from torchsar.plan.search import COUNTS, Plans, Search, Step
from torchsar.scene import Array

# The kinds of step. A decimation's is its number of taps, and polar format starts with a gate.
GATE, POLAR, BACKPROJECT = -1, -2, -3
_TAPS = (DENSE, 8, 11, 14, 18, 24)
_GATE_SPLITS = [(1, along) for along in (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 48)]
_POLAR_SPLITS = [(across, along) for across in (1, 2, 3, 4, 6) for _, along in _GATE_SPLITS]
_DECIMATION_SPLITS = [
    (across, along) for across in (1, 2, 3, 4, 5, 6, 8, 12) for along in (1, 2, 3, 4)
]
_SAMPLE_NEXT = 8.0  # about what a sample will cost in the next level
_LAST_ROWS = 32  # tiles this narrow usually go straight to backprojection
_LEAST_ROWS = 4
_LEAST_POLAR = 1500  # pixels in a tile


class TreeSearch(Search):
    """Plans may end in backprojection given a `read` budget, and in polar format given a `bump`.

    Args:
        level: the budget of each level.
        model: that of polar format's model.
    """

    future = 20.0

    def __init__(
        self,
        estimates: Estimates,
        level: float,
        read: float | None,
        bump: Bump | None,
        model: float,
    ) -> None:
        tiling, pulses = estimates.tiling, estimates.pulses
        most = max(tiling.height / _LEAST_ROWS, 1), tiling.strips
        super().__init__(estimates, *(COUNTS[count >= COUNTS] for count in most))
        self.budget, self.bump, self.backprojects = level, bump, read is not None
        self.rows = np.ceil(tiling.height / self.across)
        self.columns = np.minimum(
            np.ceil(tiling.strips / self.along) * costs.BLOCK_COLUMNS, tiling.columns
        )
        self.tiles = tiling.count(self.across, self.along)

        sizes = tiling.sizes(self.rows, self.columns)
        self.cells = estimates.span(sizes) * estimates.cells_per_metre
        self.sway = estimates.sway(sizes, level) + estimates.beam(level)
        cycles = estimates.cycles(sizes) + np.minimum(self.sway, len(pulses))
        self.kept = np.stack([decimation.kept_count(cycles, taps, level) for taps in _TAPS])
        self.kept[0, self.kept[0] > decimation.MOST_DENSE] = np.inf

        # The interpolator is chosen for a typical last stage: tiles of about 16 rows.
        typical = 16 * costs.BLOCK_COLUMNS
        self.choice = readout.choose(read or level, 1024, 1 / 64, 16, 1, typical, estimates.across)
        self.last = estimates.last_cost(
            self.choice, *estimates.blocks(self.tiles, self.rows, self.columns)
        )
        self.model = np.full((3, len(self.tiles)), np.inf)  # as `Estimates.polar` gives
        # Small tiles never repay a transform, but polar format may have no other choice.
        tried = self.rows * self.columns >= _LEAST_POLAR * self.backprojects
        if bump is not None and tried.any():
            self.model[:, tried] = estimates.polar(sizes[:, tried])
            self.model[0, np.minimum(self.rows, self.columns) < 8] *= 2
        self.flat = self.model[0] <= model
        # Working memory may match the input, and small jobs may take 256 MB.
        self.room = max(0.9 * pulses.reference.size * pulses.count, 1 << 25)

    def forbid(self, step: Step) -> None:
        """Leave what this step failed to do to smaller tiles."""
        across, along = step.counts
        if step.kind == POLAR:
            failed = self.model[0, (self.across == across) & (self.along == along)]
            self.flat &= self.model[0] < 0.8 * failed
        else:
            self.kept[:, (self.across <= 1.5 * across) & (self.along <= 1.5 * along)] = np.inf

    def _moves(self, plans: Plans) -> Plans:
        old, size = self._split(plans, _GATE_SPLITS)
        gated = self._gated(old, size, 1.0)
        gated = gated.take(gated.frequencies < 0.9 * old.frequencies)
        moved = Plans.join([gated, self._decimations(plans)])
        return moved.take(moved.held <= self.room)

    def _endings(self, plans: Plans) -> Plans:
        total = plans.cost + plans.pulses * self._finishing(plans.size, plans.frequencies)
        everyone = np.arange(len(total))
        ends = plans._replace(
            cost=total, kind=np.full_like(everyone, BACKPROJECT), previous=everyone
        )
        ends = ends.take((plans.cost > 0) & self.backprojects)
        ends = Plans.join([ends, self._polar(plans)]) if self.flat.any() else ends
        return ends._replace(cost=ends.cost + costs.held(ends.held))

    def _least(self, plans: Plans) -> Array:
        # Every plan still has its samples to transform and a dozen pulses to backproject.
        volume = self.tiles[plans.size] * plans.pulses * plans.frequencies
        return plans.cost + 1.5 * volume + self.last.min() * np.minimum(plans.pulses, 12)

    def _family(self, plans: Plans) -> Array:
        return plans.kind == GATE

    def _finishing(self, size: Array, frequencies: Array) -> Array:
        """Backprojecting one pulse of every tile."""
        return (
            self.tiles[size] * costs.transform(self.choice.padding * frequencies) + self.last[size]
        )

    def _gated(self, old: Plans, size: Array, occupancy: float) -> Plans:
        cells = self.cells[size] * old.band
        length, strip = gating.sizes(old.frequencies, cells, self.budget, 0.8, occupancy)
        parents, children = self.tiles[old.size], self.tiles[size]
        return old._replace(
            size=size,
            frequencies=strip,
            band=old.band * length / old.frequencies,
            cost=old.cost + costs.gate(parents, children, old.pulses, length, strip),
            held=old.held + children / parents * old.pulses * strip,
            kind=np.full(len(size), GATE),
        )

    def _polar(self, plans: Plans) -> Plans:
        bump, (old, size) = self.bump, self._split(plans, _POLAR_SPLITS)
        assert bump is not None
        old, size = old.take(self.flat[size]), size[self.flat[size]]
        new, (_, cycles, widening) = self._gated(old, size, bump.occupancy), self.model[:, size]
        reach = (0.95 * new.frequencies * bump.occupancy + self.cells[size] * new.band) / 2
        columns, width = polar.sizes(reach * (1 + widening / new.band), bump, 0.8)
        _, height = polar.sizes(cycles / bump.occupancy + bump.taps, bump, bump.occupancy)
        pixels = len(self.estimates.landmarks) * np.prod(self.estimates.tiling.pixels.shape)
        cost = costs.polar(self.tiles[size], old.pulses, columns, height * width, pixels, bump.taps)
        held = new.held + old.pulses * columns + 2 * height * width
        new = new._replace(cost=new.cost + cost, held=held, kind=np.full(len(size), POLAR))
        return new.take(held <= self.room)

    def _decimations(self, plans: Plans) -> Plans:
        old, size = self._split(plans, _DECIMATION_SPLITS)
        useful = self.kept.min(0)[size] < 0.75 * old.pulses
        old, size = old.take(useful), size[useful]
        kept = self.kept[:, size]
        # More taps cost more here and leave fewer pulses for the levels below.
        work = np.minimum(np.array(_TAPS[1:])[:, None], kept[1:])
        work = np.vstack([kept[:1] - 1.5, work])
        cost = costs.decimate(self.tiles[size], old.pulses, old.frequencies, work)
        # From these sizes, a gate alone leads to tiles that polar format can take.
        near = self.flat.reshape(-1, len(self.axes[1])).any(1).repeat(len(self.axes[1]))[size]
        onward = np.where(near, self.future, _SAMPLE_NEXT) * self.tiles[size] * old.frequencies
        ending = self.backprojects & (self.rows[size] <= _LAST_ROWS)
        future = kept * np.where(ending, self._finishing(size, old.frequencies), onward)
        choice = (
            np.where(kept < 0.75 * old.pulses, cost + future, np.inf).argmin(0),
            np.arange(len(size)),
        )
        return old._replace(
            size=size,
            pulses=np.rint(kept[choice]),
            cost=old.cost + cost[choice],
            held=old.held + kept[choice] * old.frequencies,
            kind=np.array(_TAPS)[choice[0]],
        )
