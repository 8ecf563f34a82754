"""Cuts the image into nested tiles that follow the look direction.

Long, thin tiles along range are the cheap ones. So the image is turned until its columns count
along range, and tiles are sheared: row `u` of column `j` is the image's row `u + shear[j]`.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from torchsar.plan.costs import BLOCK_COLUMNS
from torchsar.scene import Array, Pixels, Pulses


@dataclass(frozen=True)
class Tiles:
    """Those of `counts[0]` x `counts[1]` tiles, for each item, that hold a pixel."""

    counts: tuple[int, int]
    index: Array  # [tiles, 2]
    bounds: Array  # [tiles, 5]: item, then start and stop of rows and of columns
    parent: Array  # [tiles], sorted

    def __len__(self) -> int:
        return len(self.index)

    @property
    def item(self) -> Array:
        return self.bounds[:, 0]

    @property
    def largest(self) -> tuple[int, int]:
        rows, columns = (self.bounds[:, 2::2] - self.bounds[:, 1::2]).max(0).tolist()
        return rows, columns


@dataclass(frozen=True)
class Hulls:
    """Each tile's pixels lie within `center + sum of t[k] edges[k]`, for `t` from -1 to 1."""

    item: Array  # [tiles]
    center: Array  # [tiles, 3]
    edges: Array  # [tiles, edges, 3]
    outer: Array  # [2]: the share of a tile's rows, and of its columns, that are outer ones


class Tiling:
    def __init__(self, pixels: Pixels, pulses: Pulses, *, follow_look: bool) -> None:
        some = pulses.select(pulses.spread(17))
        middle = pixels.points(*(index[4:5] for index in pixels.landmarks()))[:, 0]
        rates = pixels.lattice[:, 1:] @ some.looks(middle)  # range per row and per column
        along, slope = _quiet_direction(np.diff(rates)) if follow_look else (None, 0.0)
        if along is None:
            along = int(np.abs(rates).mean((0, 2)) @ [-1.2, 1] >= 0)
        if pixels.shape[along] < min(BLOCK_COLUMNS, pixels.shape[1 - along]):
            along, slope = 1 - along, 0.0  # too short to fill the kernels' lanes

        self.transposed = along == 0
        self.pixels = pixels.transposed() if self.transposed else pixels
        self.rows, self.columns = self.pixels.shape
        self.slope = slope if abs(slope) * min(self.columns, 1024) > 1 else 0.0
        self.shear = np.rint(self.slope * np.arange(self.columns)).astype(np.int64)
        self.top = -max(int(self.shear[-1]), 0)
        self.height = self.rows + abs(int(self.shear[-1]))
        self.strips = -(-self.columns // BLOCK_COLUMNS)

    @cached_property
    def directions(self) -> Array:
        """`[items, edges, 3]`: a step across a tile, a step along it, then the axes of relief."""
        _, down, across = self.pixels.lattice.swapaxes(0, 1)
        given = 0 if self.pixels.field is None else self.pixels.field.shape[-1]
        relief = [np.broadcast_to(axis, down.shape) for axis in np.eye(3)[3 - given :]]
        return np.stack([down, across + self.slope * down, *relief], 1)

    def whole(self) -> Tiles:
        items = np.arange(len(self.pixels.frame))
        return self._tiles((1, 1), np.zeros((len(items), 2), int), items, items)

    def split(self, tiles: Tiles, counts: tuple[int, int]) -> Tiles:
        factors = np.array(counts) // tiles.counts
        offsets = np.indices(factors).reshape(2, -1).T
        parent = np.arange(len(tiles)).repeat(len(offsets))
        index = (tiles.index[:, None] * factors + offsets).reshape(-1, 2)
        return self._tiles(counts, index, tiles.item[parent], parent)

    def hulls(self, tiles: Tiles) -> Hulls:
        item, top, bottom, left, right = tiles.bounds.T
        low = np.stack([top - (self.slope != 0) / 2, left], -1)
        high = np.stack([bottom - 1 + (self.slope != 0) / 2, right - 1], -1)
        if self.pixels.field is not None:
            (rows, strips), where = self._cuts(tiles.counts), (item, *tiles.index.T)
            least, most = (
                pick.reduceat(pick.reduceat(values, rows[:-1] - self.top, 1), strips[:-1], 2)[where]
                for pick, values in zip((np.fmin, np.fmax), self._relief, strict=True)
            )
            low, high = np.hstack([low, least]), np.hstack([high, most])
        return self.boxes(item, low, high, np.array(tiles.largest))

    def boxes(self, item: Array, low: Array, high: Array, largest: Array) -> Hulls:
        """Hulls that run from `low` to `high` along `directions`."""
        directions = self.directions[item]
        center = self.pixels.lattice[item, 0] + np.einsum(
            "tk,tkx->tx", (low + high) / 2, directions
        )
        return Hulls(item, center, (high - low)[..., None] / 2 * directions, 2 / largest)

    def sizes(self, rows: Array, columns: Array) -> Array:
        """`[edges, n]`: about how far the worst tile of each size extends along `directions`."""
        sizes = [rows - (self.slope == 0), columns - 1]
        if self.pixels.field is not None:
            low, high = self._relief
            in_strip, per_row, total = (
                np.fmax.reduce(change.reshape(-1, low.shape[-1]), initial=0)[:, None]
                for change in (
                    high - low,
                    np.abs(np.diff(high, axis=1)),
                    high - np.fmin.reduce(low, (1, 2), keepdims=True),
                )
            )
            sizes += list(np.minimum(total, per_row * rows + in_strip * columns / BLOCK_COLUMNS))
        return np.stack(sizes)

    def count(self, across: Array, along: Array) -> Array:
        """About how many of `across` x `along` tiles hold a pixel, over all items."""
        used = (self.rows + abs(self.slope) * self.columns / along) / self.height * across
        return len(self.pixels.frame) * along * np.minimum(across, used + 1)

    def _cuts(self, counts: tuple[int, int]) -> tuple[Array, Array]:
        """Tile borders in rows and in strips of columns. Those of a divisor are among them."""
        rows = self.top + np.arange(counts[0] + 1) * self.height // counts[0]
        return rows, np.arange(counts[1] + 1) * self.strips // counts[1]

    def _tiles(self, counts: tuple[int, int], index: Array, item: Array, parent: Array) -> Tiles:
        rows, strips = self._cuts(counts)
        columns = np.minimum(strips * BLOCK_COLUMNS, self.columns)
        left, right = columns[index[:, 1]], columns[index[:, 1] + 1]
        ends = self.shear[left], self.shear[right - 1]
        top = np.maximum(rows[index[:, 0]], -np.maximum(*ends))
        bottom = np.minimum(rows[index[:, 0] + 1], self.rows - np.minimum(*ends))
        used = top < bottom
        bounds = np.stack([item, top, bottom, left, right], -1)
        return Tiles(counts, index[used], bounds[used], parent[used])

    @cached_property
    def _relief(self) -> tuple[Array, Array]:
        """How far below and above the lattice each sheared row of each strip lies.

        Both are `[items, height, strips, axes]`, and NaN outside the image.
        """
        field = self.pixels.field
        assert field is not None
        shape = len(field), self.strips, self.height, field.shape[-1]
        low, high = np.full(shape, np.nan), np.full(shape, np.nan)
        origin, down, across = self.pixels.lattice.swapaxes(0, 1)[:, :, None]
        first_column = origin + np.arange(self.rows)[:, None] * down
        for j, shift in enumerate(self.shear.tolist()):
            column = (
                field[:, :, j] - (first_column + j * across)
                if self.pixels.free
                else field[:, :, j].copy()
            )
            where = np.s_[:, j // BLOCK_COLUMNS, -shift - self.top : self.rows - shift - self.top]
            np.fmin(low[where], column, out=low[where])
            np.fmax(high[where], column, out=high[where])
        return low.swapaxes(1, 2), high.swapaxes(1, 2)


def _quiet_direction(turns: Array) -> tuple[int | None, float]:
    """The axis and slope of the line of pixels along which the range history changes least.

    `turns` is `[items, 2, steps]`. A wide aperture has no such line, and gives None.
    """
    values, vectors = np.linalg.eigh(np.einsum("iap,ibp->ab", turns, turns))
    if not values[0] < 0.3 * values[1]:
        return None, 0.0
    along = int(abs(vectors[1, 0]) >= abs(vectors[0, 0]))
    return along, float(vectors[1 - along, 0] / vectors[along, 0])
