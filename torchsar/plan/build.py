"""Works a sequence of levels out into stages, tile by tile and pulse by pulse, in float64."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchsar.geometry import LIGHT_SPEED
from torchsar.plan import costs, decimation, gating, readout
from torchsar.plan.budget import Budget
from torchsar.plan.estimates import Estimates
from torchsar.plan.search import GATE, Step
from torchsar.plan.tiles import Tiles
from torchsar.scene import Array
from torchsar.stages import Backproject, Compress, Decimate, Gate, Plan
from torchsar.windows import Weights


class Builder:
    """Holds the state of the newest level's nodes, starting from the root."""

    def __init__(
        self,
        estimates: Estimates,
        budget: Budget,
        window: Weights,
        real: torch.dtype,
        device: torch.device,
        half: bool,
    ) -> None:
        self.half = half and real == torch.float32
        self.estimates, self.budget, self.real, self.device = estimates, budget, real, device
        self.tiling, self.pulses = estimates.tiling, estimates.pulses
        self.tiles = self.tiling.whole()
        self.levels: list[Gate | Decimate] = []
        self.spent, self.amplification = 0.0, 1.0
        # The window rides on the first stage that can take each of its halves.
        self.window = self.unapplied = window
        self.order: Array | None = None  # set with `arc` and `power` by the first decimation

    def restarted(self) -> Builder:
        return Builder(self.estimates, self.budget, self.window, self.real, self.device, self.half)

    def add(self, step: Step, levels_left: int) -> bool:
        """Append a level. Returns False, and changes nothing, if it cannot meet its budget."""
        tiles = self.tiling.split(self.tiles, step.counts)
        budget = self.budget.level(levels_left, self.spent) / self.amplification
        if budget < decimation.LEAST_BUDGET:
            return False
        amplification = self.amplification
        level = (
            self._gate(tiles, budget) if step.taps == GATE else self._decimate(tiles, budget, step)
        )
        if level is None:
            return False
        self.levels.append(level)
        self.tiles = tiles
        self.spent = math.hypot(self.spent, level.error * amplification, self.budget.per_level)
        return True

    def finish(self) -> Plan:
        estimates, pulses, tiles, pixels = (
            self.estimates,
            self.pulses,
            self.tiles,
            self.tiling.pixels,
        )
        budget = self.budget.read(self.spent) / self.amplification
        blocks, bins, area = (
            float(figure[0])
            for figure in estimates.blocks(len(tiles), *np.array([tiles.largest], float).T)
        )
        choice = readout.choose(budget, pulses.count, len(tiles), bins, blocks, area)
        reader = readout.design(choice, pulses.count, budget, self.window.frequencies**2)
        per_pulse = len(tiles) * costs.transform(reader.length) + estimates.last_cost(
            choice, blocks, bins, area
        )
        field = None if pixels.field is None else torch.from_numpy(pixels.field).to(self.device)
        last = Backproject(
            compress=self._compress(reader.length, reader.weights),
            tiles=self._table(tiles.bounds),
            reference=self._table(pulses.reference),
            antennas=self._table(pulses.antennas.swapaxes(2, 3)),
            band=self._table(np.stack([pulses.carrier, pulses.step], 1)),
            frame=self._table(pixels.frame),
            field=field,
            shear=self._table(self.tiling.shear),
            kernel=self._table(reader.kernel, self.real),
            block_rows=estimates.block_rows,
            phase_error=self.budget.phase / self.amplification,
            tile=tiles.largest,
            error=reader.error,
            cost=float(costs.LEVEL + len(pulses) * per_pulse) / 1e9,
        )
        error = math.hypot(
            self.spent, reader.error * self.amplification, self.budget.phase, self.budget.floor
        )
        shape = pixels.shape[::-1] if self.tiling.transposed else pixels.shape
        samples = len(estimates.pulses), estimates.pulses.count
        return Plan(samples, shape, self.tiling.transposed, tuple(self.levels), last, error)

    def _gate(self, tiles: Tiles, budget: float) -> Gate:
        strips = gating.design(self.pulses, self.tiling.hulls(tiles), tiles.parent, budget)
        compress = self._compress(strips.length, np.ones(self.pulses.count))
        self.pulses = strips.children
        self.unapplied = Weights(None, np.ones(self.pulses.count))
        cost = costs.gate(
            len(self.tiles), len(tiles), len(self.pulses), strips.length, self.pulses.count
        )
        return Gate(
            **self._level(tiles, strips.error, cost),
            compress=compress,
            center=self._table(strips.center),
            phase=self._table(strips.phase),
            taper=self._table(strips.taper, self.real),
        )

    def _decimate(self, tiles: Tiles, budget: float, step: Step) -> Decimate | None:
        if self.order is None:
            self.order, self.arc = self.pulses.order[0], self.estimates.arc
            gain = (
                np.ones((1, len(self.pulses))) if self.window.pulses is None else self.window.pulses
            )
            # A window may stress some pulses, but the rest must be right too.
            self.power = np.maximum(_shares((gain**2).mean(0)[self.order]), 0.5 / len(self.pulses))
        pulses, hulls = self.pulses.select(self.order), self.tiling.hulls(tiles)
        rounding = decimation.HALF_ERROR if self.half and budget > 2 * decimation.HALF_ERROR else 0
        budget = math.sqrt(budget**2 - rounding**2)
        found = decimation.design(
            pulses, self.arc, _shares(self.power), hulls, step.taps, budget, step.sway
        )
        if found is None:
            return None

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
            order=self._table(self.order),
            first=self._table(found.first),
            weights=self._table(found.weights, torch.float16 if rounding else self.real),
        )
        energy = self.power[:, None] * found.weights**2
        self.power = np.bincount((found.first[:, None] + np.arange(taps)).ravel(), energy.ravel())
        self.order, self.arc = np.arange(len(found.kept)), self.arc[found.kept]
        self.unapplied = replace(self.unapplied, pulses=None)
        self.amplification *= max(found.gain, 1)
        return level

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
        return torch.from_numpy(np.array(values, order="C")).to(self.device, dtype)


def _shares(values: Array) -> Array:
    return values / max(values.sum(), 1e-300)
