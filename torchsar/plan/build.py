"""Works a sequence of levels out into stages, tile by tile and pulse by pulse, in float64."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchsar import bump
from torchsar.bump import Bump
from torchsar.geometry import LIGHT_SPEED
from torchsar.plan import costs, decimation, gating, polar, readout
from torchsar.plan.budget import Budget
from torchsar.plan.estimates import Estimates
from torchsar.plan.moves import BACKPROJECT, GATE, POLAR
from torchsar.plan.request import Request
from torchsar.plan.search import Step
from torchsar.plan.tiles import Hulls, Tiles
from torchsar.scene import Array
from torchsar.stages import Backproject, Compress, Decimate, Gate, Plan, Polar, Resampling
from torchsar.windows import Weights

_UNLIKE_STEPS = 8  # polar format's rectangle has the finest step and the widest band


class Builder:
    """Holds the state of the newest level's nodes, starting from the root."""

    def __init__(self, request: Request, estimates: Estimates, budget: Budget) -> None:
        self.request, self.estimates, self.budget = request, estimates, budget
        self.real, self.window = request.dtype.to_real(), request.window
        self.tiling, self.pulses = estimates.tiling, estimates.pulses
        self.tiles = self.tiling.whole()
        self.levels: list[Gate | Decimate] = []
        self.spent, self.amplification = 0.0, 1.0
        # The window rides on the first stage that can take each of its halves.
        self.unapplied = request.window
        self.order: Array | None = None  # set with `arc` and `power` when they are first needed

    @classmethod
    def start(cls, request: Request, *, follow_look: bool) -> Builder:
        return cls(request, *Estimates.of(request, follow_look=follow_look))

    def build(self, steps: Sequence[Step]) -> Plan | Step:
        """The plan of these steps from the root, or the first step that misses its budget."""
        builder = Builder(self.request, self.estimates, self.budget)
        steps = [step for step in steps if step.kind != BACKPROJECT]
        for index, step in enumerate(steps):
            tiles = self.tiling.split(builder.tiles, step.counts)
            budget = self.budget.level(len(steps) - index, builder.spent) / builder.amplification
            if budget < decimation.LEAST_BUDGET:
                return step
            if step.kind == POLAR:
                return builder._polar(tiles, min(budget, self.budget.level(4))) or step
            if step.kind == GATE:
                builder._gate(tiles, self.tiling.hulls(tiles), budget, None)
            elif not builder._decimate(tiles, budget, step):
                return step
        return builder.backproject()

    def backproject(self) -> Plan:
        estimates, pulses, tiles = self.estimates, self.pulses, self.tiles
        budget = self.budget.read(self.spent) / self.amplification
        blocks, bins, area = (
            float(figure[0])
            for figure in estimates.blocks(len(tiles), *np.array([tiles.largest], float).T)
        )
        choice = readout.choose(
            budget, pulses.count, len(tiles), bins, blocks, area, estimates.across
        )
        reader = readout.design(choice, pulses.count, budget, self.window.frequencies**2)
        per_pulse = len(tiles) * costs.transform(reader.length) + estimates.last_cost(
            choice, blocks, bins, area
        )
        band = [pulses.carrier, pulses.step]
        if pulses.beam is not None:
            band += [*pulses.beam.swapaxes(0, 1), np.full_like(pulses.step, self.window.droop)]
        last = Backproject(
            **self._last(reader.error, costs.LEVEL + len(pulses) * per_pulse),
            compress=self._compress(reader.length, reader.weights),
            reference=self._table(pulses.reference),
            antennas=self._table(pulses.antennas.swapaxes(2, 3)),
            band=self._table(np.stack(band, 1)),
            kernel=self._table(reader.kernel, self.real),
            block_rows=estimates.block_rows,
            phase_error=self.budget.phase / self.amplification,
            overhang=readout.overhang(choice.terms),
        )
        return self._plan(last, self.budget.phase)

    def _polar(self, tiles: Tiles, gate_budget: float) -> Plan | None:
        steps = np.abs(self.pulses.step)
        if steps.max() > _UNLIKE_STEPS * steps.min():
            return None
        order, hulls = self._ordered(), self.tiling.hulls(tiles)
        arc, power = np.empty((2, len(order)))
        arc[order], power[order] = self.arc, self.power
        model = polar.fit(self.pulses, hulls, self.tiling.pixels.plane, arc, power)
        # The model's error is smooth along the aperture, so decimation does not amplify it.
        error = float(model.error.max())
        spent = math.hypot(self.spent, gate_budget * self.amplification, self.budget.per_level)
        left = math.sqrt(max(self.budget.total**2 - spent**2 - error**2, 0))
        each = left / 2 / self.amplification  # of four interpolations
        # Over a few resolution cells, the interpolations' errors may all add in phase.
        cells = polar.wavenumbers(self.pulses, hulls.item, model.looks)[1] * model.extent
        stress = 2.0 if cells.max(0).min() < 8 else self._stress()
        kernel = bump.choose(each / stress, self.request.epsilon)
        if kernel is None or each < 0.6 * self.budget.polar(spent)[1] / self.amplification:
            return None

        reach = self._gate(tiles, hulls, gate_budget, kernel)
        rasters = polar.design(model, self.pulses, hulls.item, reach, kernel)
        pixels = len(self.tiling.pixels.frame) * math.prod(self.tiling.pixels.shape)
        cost = costs.polar(
            len(tiles), len(order), rasters.cells[1], math.prod(rasters.size), pixels, kernel.taps
        )
        last = Polar(
            **self._last(2 * kernel.error, cost),
            ranges=self._resampling(rasters.ranges),
            azimuth=self._resampling(rasters.azimuth),
            cells=rasters.cells,
            size=rasters.size,
            probes=self._table(self.pulses.antennas[:, :, model.probes].swapaxes(2, 3)),
            mix=self._table(rasters.mix),
            kernel=self._table(np.array(kernel.coefficients), self.real),
            gain=self._table(kernel.inverse(each), self.real),
        )
        return self._plan(last, error)

    def _stress(self) -> float:
        """A bump errs up to twice as much at a band's edges, which given weights may favour."""
        energies = self.window.frequencies**2, self.request.energy
        edges = max(energy[[0, -1]].max() / max(energy.mean(), 1e-300) for energy in energies)
        return math.sqrt(min(max(edges, 1), 4))

    def _gate(self, tiles: Tiles, hulls: Hulls, budget: float, kernel: Bump | None) -> float:
        """Returns the strips' reach."""
        strips = gating.design(self.pulses, hulls, tiles.parent, budget, kernel)
        compress = self._compress(strips.length, np.ones(self.pulses.count))
        self.pulses = strips.children
        self.unapplied = Weights(None, np.ones(self.pulses.count))
        cost = costs.gate(
            len(self.tiles), len(tiles), len(self.pulses), strips.length, self.pulses.count
        )
        level = Gate(
            **self._level(tiles, strips.error, cost),
            compress=compress,
            center=self._table(strips.center),
            phase=self._table(strips.phase),
            taper=self._table(strips.taper, self.real),
        )
        self._append(level, tiles)
        return strips.reach

    def _ordered(self) -> Array:
        if self.order is None:
            self.order, self.arc = self.estimates.pulses.order[0], self.estimates.arc
            self.power = decimation.floored(self.request.energy[self.order])
        return self.order

    def _decimate(self, tiles: Tiles, budget: float, step: Step) -> bool:
        order = self._ordered()
        pulses, hulls = self.pulses.select(order), self.tiling.hulls(tiles)
        half = self.request.backend.half and self.real == torch.float32
        rounding = decimation.HALF_ERROR if half and budget > 2 * decimation.HALF_ERROR else 0
        budget = math.sqrt(budget**2 - rounding**2)
        found = decimation.design(
            pulses,
            self.arc,
            self.power,
            hulls,
            step.kind,
            budget,
            step.sway,
            self.window.droop,
        )
        if found is None:
            return False

        ranges = pulses.ranges(hulls.center, hulls.item)
        delay = 2 / LIGHT_SPEED * (ranges - pulses.reference[tiles.parent])
        phase = delay * (pulses.carrier - pulses.count // 2 * pulses.step)[hulls.item]
        taps = found.weights.shape[1]
        self.pulses = replace(pulses, reference=ranges).select(found.kept)
        level = Decimate(
            **self._level(
                tiles,
                math.hypot(found.error, rounding * found.gain),
                costs.decimate(len(tiles), len(pulses), pulses.count, taps),
            ),
            gain=self._gain(),
            phase=self._table(phase - np.rint(phase)),
            slope=self._table(delay * pulses.step[hulls.item]),
            order=self._table(order),
            first=self._table(found.first),
            weights=self._table(found.weights, torch.float16 if rounding else self.real),
        )
        self.power = found.passed(self.power)
        self.order, self.arc = np.arange(len(found.kept)), self.arc[found.kept]
        self.unapplied = replace(self.unapplied, pulses=None)
        self._append(level, tiles)
        self.amplification *= max(found.gain, 1)
        return True

    def _append(self, level: Gate | Decimate, tiles: Tiles) -> None:
        self.levels.append(level)
        self.tiles = tiles
        self.spent = math.hypot(self.spent, level.error * self.amplification, self.budget.per_level)

    def _last(self, error: float, cost: Array) -> dict[str, Any]:
        field = self.tiling.pixels.field
        return {
            "tiles": self._table(self.tiles.bounds),
            "frame": self._table(self.tiling.pixels.frame),
            "field": None if field is None else torch.from_numpy(field).to(self.request.device),
            "shear": self._table(self.tiling.shear),
            "tile": self.tiles.largest,
            "error": error,
            "cost": float(cost) / 1e9,
        }

    def _plan(self, last: Backproject | Polar, phase: float) -> Plan:
        error = math.hypot(self.spent, last.error * self.amplification, phase, self.budget.floor)
        return Plan(self.tiling.transposed, tuple(self.levels), last, error)

    def _resampling(self, tables: dict[str, Array]) -> Resampling:
        made = {
            name: self._table(table, self.real if name == "weights" else None)
            for name, table in tables.items()
        }
        nodes, _, rows = made["place"].shape
        whole = {
            "along": made["along"].expand(nodes, rows, -1),
            "gain": made["gain"].expand(nodes, rows),
        }
        return Resampling(**made | whole)

    def _level(self, tiles: Tiles, error: float, cost: Array) -> dict[str, Any]:
        return {
            "parent": self._table(tiles.parent),
            "first_child": np.searchsorted(tiles.parent, np.arange(len(self.tiles) + 1)).tolist(),
            "shape": (len(self.pulses), self.pulses.count),
            "tile": tiles.largest,
            "error": float(error),
            "cost": float(cost) / 1e9,
        }

    def _compress(self, length: int, weights: Array) -> Compress:
        return Compress(
            length, self._table(weights * self.unapplied.frequencies, self.real), self._gain()
        )

    def _gain(self) -> Tensor | None:
        return None if self.unapplied.pulses is None else self._table(self.unapplied.pulses)

    def _table(self, values: Array, dtype: torch.dtype | None = None) -> Tensor:
        return torch.from_numpy(np.array(values, order="C")).to(self.request.device, dtype)
