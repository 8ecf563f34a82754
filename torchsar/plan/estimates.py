"""What a tile of any size needs, estimated from the look vectors at a few pixels and pulses.

The search compares thousands of plans with these. Only the plan it picks is worked out exactly.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numpy.polynomial import chebyshev

from torchsar import aperture
from torchsar.geometry import LIGHT_SPEED
from torchsar.plan import costs, polar
from torchsar.plan.budget import Budget
from torchsar.plan.costs import BLOCK_COLUMNS, Number
from torchsar.plan.readout import Choice
from torchsar.plan.request import Request
from torchsar.plan.tiles import Hulls, Tiling
from torchsar.scene import Array, Pulses

LEAST_PULSES = 32  # that are worth decimating

_BLOCK_ROWS = np.array([8, 12, 16, 24, 32, 48, 64])
_ACROSS = 0.015  # range cells per row, under which rows mostly share their cubics
_TREND = 11  # the degree of the polynomial that counts as a smooth track


class Estimates:
    """Methods take `sizes` from `Tiling.sizes`, and give a figure for each of its columns."""

    def __init__(self, tiling: Tiling, pulses: Pulses, epsilon: float, phase_error: float) -> None:
        self.tiling, self.pulses = tiling, pulses
        self.landmarks = tiling.pixels.points(*tiling.pixels.landmarks())
        self._items = np.unique(np.linspace(0, len(self.landmarks) - 1, 6).astype(int))
        few = pulses.select(pulses.spread(9))
        self._range_rates = (
            np.abs(self._rates(few)).swapaxes(2, 3).reshape(-1, tiling.directions.shape[1])
        )
        self.cells_per_metre = 2 / LIGHT_SPEED * pulses.count * float(np.abs(pulses.step).max())

        drift = self._range_rates[:, 0].mean() * self.cells_per_metre
        self.across = bool(tiling.pixels.field is None and drift < _ACROSS)

        # The tallest block that keeps the kernel on its range series, by the kernel's own rule.
        sizes = tiling.sizes(_BLOCK_ROWS, np.full(len(_BLOCK_ROWS), BLOCK_COLUMNS))
        nearest = max(few.nearest(self.landmarks).min(), 1e-9)
        reach = self.span(sizes) / 2 * (1 + abs(tiling.slope) / 2)
        slack = 0.28 * epsilon * reach + 0.21 * reach * np.minimum(reach / nearest, 1e3) ** 3
        error = np.hypot(2 * np.pi * pulses.top_rate.max() * slack, 5e-6)
        self.series = bool(error[0] <= phase_error)
        self.block_rows = int(_BLOCK_ROWS[error <= phase_error].max() if self.series else 32)

    @classmethod
    def of(cls, request: Request, *, follow_look: bool) -> tuple[Estimates, Budget]:
        pulses, pixels = request.pulses, request.pixels
        budget = Budget.of(request.tolerance, request.dtype, pulses, pixels)
        tiling = Tiling(pixels, pulses, follow_look=follow_look)
        return cls(tiling, pulses, request.epsilon, budget.phase), budget

    def span(self, sizes: Array) -> Array:
        """Metres of range that a tile covers."""
        return (self._range_rates @ sizes).max(0)

    def cycles(self, sizes: Array) -> Array:
        """How many pulses carry a tile's information, on a smooth track."""
        return (self._doppler_rates @ sizes).max(0, initial=0)

    def sway(self, sizes: Array, budget: float) -> Array:
        """The cycles to add so that the rest of the track's sway and jitter meets the budget."""
        if len(self.pulses) < LEAST_PULSES:
            return np.full(sizes.shape[1], np.inf)
        cycles, tails = self._sway_spectrum
        left = (2 * np.pi) ** 2 * tails @ sizes**2 / 6
        return np.append(2 * cycles, np.inf)[(left > budget**2).sum(0)]

    def beam(self, budget: float) -> float:
        """The cycles to add for the edges of a moving beam, which pass over a pixel in a while."""
        if self.pulses.beam is None:
            return 0.0
        some = self._marks()
        pulses = self.pulses.select(self.pulses.order[0, some])
        offsets = pulses.off_beam(self.landmarks[self._items], self._items)
        rates = np.abs(np.diff(offsets)) / np.diff(self.arc[some])
        passes = rates.max(initial=0) / (2 * self.pulses.beam[:, 4].min())
        return float(passes * (0.75 * np.log(1 / budget) - 1.5))

    def corners(self, sizes: Array) -> tuple[Pulses, Hulls]:
        """A few pulses in the aperture's order, and a tile of each size in each corner."""
        tiling, item, count = self.tiling, np.resize(self._items, 4), sizes.shape[1]
        corner, middle = (self.landmarks[item, place][:, None] for place in ([0, 2, 6, 8], 4))
        share = (sizes[:2] / [[tiling.height], [tiling.columns]]).min(0).clip(0, 1)
        center = (corner + share[:, None] * (middle - corner)).reshape(-1, 3)
        edges = (sizes.T[..., None] / 2 * tiling.directions[item, None]).reshape(4 * count, -1, 3)
        few = self.pulses.select(self.pulses.order[0, self._marks(9)])
        return few, Hulls(item.repeat(count), center, edges, np.zeros(2))

    def polar(self, sizes: Array) -> tuple[Array, Array, Array]:
        """Polar format's model error, its cycles across the look, and how much the aperture's
        curvature widens the band along it, as a share of that band."""
        (pulses, hulls), arc = self.corners(sizes), self.arc[self._marks(9)]
        power = np.gradient(np.concatenate([arc[:1], arc, arc[-1:] + 1e-9]))[1:-1]
        model = polar.fit(pulses, hulls, self.tiling.pixels.plane, arc, power)
        width = polar.wavenumbers(pulses, hulls.item, model.looks)[1]
        band = self.cells_per_metre * np.maximum(model.looks[:, 1].min(1), 1e-30)
        figures = model.error, width[:, 0] * model.extent[:, 0], width[:, 1] / band - 1
        error, cycles, widening = (figure.reshape(4, -1).max(0) for figure in figures)
        return error, cycles, widening.clip(0)

    def blocks(self, tiles: Number, rows: Array, columns: Array) -> tuple[Array, Array, Array]:
        """The last stage's blocks, the unpadded bins that each spans, and its pixels."""
        across = np.ceil(rows / self.block_rows)
        strips = np.ceil(columns / BLOCK_COLUMNS)
        sizes = self.tiling.sizes(rows / across, np.minimum(columns, BLOCK_COLUMNS))
        pixels = len(self.landmarks) * self.tiling.rows * self.tiling.strips * BLOCK_COLUMNS
        blocks = np.minimum(tiles * across * strips, 1.2 * pixels / (rows / across * BLOCK_COLUMNS))
        return blocks, self.span(sizes) * self.cells_per_metre, np.full_like(blocks, pixels)

    def last_cost(self, choice: Choice, blocks: Number, bins: Number, pixels: Number) -> Array:
        """Per pulse, apart from the transforms."""
        table = blocks * costs.block(bins * choice.padding, choice.taps)
        return table + pixels * costs.pair(choice.terms, self.series, self.across)

    @cached_property
    def arc(self) -> Array:
        """The position from 0 to 1 of each pulse, in the first item's order along the aperture.

        It follows the look vectors, since either end of a bistatic pair may stand still.
        """
        ordered = self.pulses.select(self.pulses.order[0])
        looks = ordered.looks(self.landmarks[self._items, ::2], self._items)
        length = aperture.arc_length(looks.reshape(-1, len(ordered)).T)
        return length / length[-1] if length[-1] > 0 else length

    def _marks(self, count: int = 33) -> Array:
        """Up to `count` places in the aperture's order, spread evenly along its arc."""
        return np.unique(np.searchsorted(self.arc, np.linspace(0, self.arc[-1], count)))

    def _rates(self, pulses: Pulses, landmarks: slice = slice(None)) -> Array:
        """`[items, landmarks, edges, pulses]`: range per step along each of a tile's edges."""
        looks = pulses.looks(self.landmarks[self._items, landmarks], self._items)
        return self.tiling.directions[self._items, None] @ looks

    def _turns(self, along: Array, landmarks: slice = slice(None)) -> Array:
        pulses = self.pulses.select(self.pulses.order[0, along])
        return self._rates(pulses, landmarks) * pulses.top_rate[self._items, None, None]

    @cached_property
    def _doppler_rates(self) -> Array:
        some = self._marks()
        rates = 2 * np.abs(np.diff(self._turns(some))) / np.diff(self.arc[some])
        return rates.swapaxes(2, 3).reshape(-1, rates.shape[2])

    @cached_property
    def _sway_spectrum(self) -> tuple[Array, Array]:
        """Cycles over the aperture, and each edge's `[cycles, edges]` phase variance above them."""
        total = len(self.pulses)
        turns = self._turns(np.arange(total), slice(4, 5))[:, 0]
        signals = turns.reshape(-1, total).T
        basis = chebyshev.chebvander(2 * self.arc - 1, _TREND)
        signals = (
            signals - basis @ np.linalg.lstsq(basis.T @ basis, basis.T @ signals, rcond=1e-12)[0]
        )
        even = np.linspace(0, 1, total)
        window = np.sin(np.pi * even) ** 4
        resampled = np.stack([np.interp(even, self.arc, signal) for signal in signals.T])
        power = 2 * np.abs(np.fft.rfft(resampled * window)) ** 2 / (total * window @ window)
        tails = power.reshape(*turns.shape[:2], -1).max(0)[:, ::-1].cumsum(1)[:, ::-1]
        cycles = np.unique(np.geomspace(1, 0.4 * total, 40).astype(int)) - 1
        return cycles, tails[:, cycles + 3].T  # the window itself spreads a tone by three cycles
