"""A formed image that knows where it is."""

from __future__ import annotations

import base64
import html
import io
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from torchsar import display
from torchsar.geometry import Geometry
from torchsar.grid import Grid
from torchsar.io import files, geotiff, looks, sicd_writer
from torchsar.io.acquisition import Acquisition
from torchsar.io.files import Source
from torchsar.io.frame import Frame
from torchsar.scene import Array
from torchsar.windows import WindowSpec

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FORMATS = {
    ".nitf": "sicd",
    ".ntf": "sicd",
    ".sicd": "sicd",
    ".tif": "geotiff",
    ".tiff": "geotiff",
    ".png": "png",
    ".npy": "npy",
}
_ROUNDS = 4  # between a height above the ellipsoid and z, which differ by the Earth's curvature


def format_of(path: Source) -> str:
    if (suffix := Path(path).suffix.lower()) not in FORMATS:
        raise ValueError(f"{path}: the output must end in .png or .npy, .nitf (SICD) or .tif")
    return FORMATS[suffix]


@dataclass(frozen=True, eq=False)
class Formation:
    """How an image was made."""

    geometry: Geometry  # of the pulses and the band that were used, before any gate
    acquisition: Acquisition | None
    algorithm: str
    window: WindowSpec
    phase_error: Tensor | None = None  # [pulses]: the radians that autofocus removed


@dataclass(frozen=True, eq=False, repr=False)
class Image:
    """Complex pixels with their grid, and the frame that ties the grid to the Earth."""

    pixels: Tensor  # [rows, columns]
    grid: Grid
    frame: Frame | None = None
    title: str = ""
    sources: tuple[Path, ...] = ()  # which `save` never overwrites
    formation: Formation | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.grid.shape

    def to_latlon(
        self, rows: ArrayLike, columns: ArrayLike, height: ArrayLike | None = None
    ) -> tuple[Array, Array]:
        """The latitude and longitude, in degrees, of what lies at pixels, which may be fractional.

        Args:
            height: of those scatterers above the ellipsoid. By default they are on the image's
                ground: its terrain, or else the level plane through its centre.
        """
        frame = self._frame()
        *pair, level = np.broadcast_arrays(rows, columns, 0.0 if height is None else height)
        indices = np.stack(pair, -1).reshape(-1, 2).astype(float)
        points = self._drop(indices, self._ground(indices))
        for _ in range(0 if height is None else _ROUNDS):
            miss = level.ravel() - frame.to_geodetic(points).numpy()[:, 2]
            points = self._drop(indices, points[:, 2] + miss)
        places = frame.to_geodetic(points).numpy().reshape(*level.shape, 3)
        return places[..., 0][()], places[..., 1][()]

    def to_pixel(
        self, latitude: ArrayLike, longitude: ArrayLike, height: ArrayLike | None = None
    ) -> tuple[Array, Array]:
        """The fractional rows and columns at which places appear: the inverse of `to_latlon`."""
        frame = self._frame()
        given = np.broadcast_arrays(latitude, longitude, 0.0 if height is None else height)
        places = np.stack(given, -1).reshape(-1, 3).astype(float)
        points = frame.from_geodetic(places).numpy()
        for _ in range(_ROUNDS if height is None else 0):
            places[:, 2] += self._ground(self._indices(points)) - points[:, 2]
            points = frame.from_geodetic(places).numpy()
        indices = self._find(points).reshape(*given[0].shape, 2)
        return indices[..., 0][()], indices[..., 1][()]

    def show(self, **options: Any) -> Axes:
        """Draw the image, with the options of `torchsar.show`."""
        options.setdefault("title", self.title or None)
        return display.show(self.pixels, self.grid, **options)

    def save(self, path: Source, *, complex: bool = False) -> None:
        """Write SICD (.nitf), GeoTIFF (.tif), a picture (.png) or the complex array (.npy).

        Args:
            complex: keep the phase in a GeoTIFF, which otherwise holds amplitude.
        """
        if (kind := format_of(path)) == "sicd":
            return sicd_writer.write_sicd(path, self)
        if kind == "geotiff":
            return geotiff.write_geotiff(path, self, complex=complex)
        with files.replacing(path, self.sources) as temporary, temporary.open("wb") as stream:
            if kind == "npy":
                np.save(stream, np.asarray(self))
            else:
                self._draw(stream, dpi=min(max(max(self.shape) / 6.8, 110), 300))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.pixels.numpy(force=True), dtype, copy=copy)

    def __repr__(self) -> str:
        return f"Image({', '.join(map(str, filter(None, (self.title, self.grid, self.frame))))})"

    def _repr_html_(self) -> str:
        self._draw(stream := io.BytesIO(), dpi=90)
        picture = base64.b64encode(stream.getvalue()).decode()
        return (
            f'<figure><img src="data:image/png;base64,{picture}" alt="A radar image">'
            f'<figcaption class="tex2jax_ignore mathjax_ignore"><code>{html.escape(repr(self))}'
            "</code></figcaption></figure>"
        )

    def _draw(self, stream: BinaryIO, dpi: float) -> None:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(9, 7.5), layout="constrained")
        self.show(ax=figure.subplots())
        figure.savefig(stream, format="png", dpi=dpi, bbox_inches="tight")

    def _require_single(self) -> None:
        if batch := list(self.pixels.shape[:-2]):
            raise ValueError(f"this format holds one image, not a batch of {batch}: write .npy")

    def _radar(self) -> Array | None:
        """`[n, 3]`: where the radar was, if that is known."""
        return (
            None if self.formation is None else self.formation.geometry.positions.numpy(force=True)
        )

    def _frame(self) -> Frame:
        if self.frame is None:
            raise ValueError("this image has no place on the Earth: see Collection.located")
        if self.grid.free_points is not None:
            raise ValueError(
                "a grid of free points has no map: use frame.to_geodetic on its points"
            )
        return self.frame

    def _ground(self, indices: Array) -> Array:
        """The z of the image's ground at `[n, 2]` pixels."""
        from scipy.ndimage import map_coordinates

        if self.grid.heights is None:
            return np.full(len(indices), self.grid.center[2].item())
        relief = self.grid.heights.numpy(force=True)
        raised = map_coordinates(relief, indices.T, order=1, mode="nearest")
        return self._lattice(indices)[:, 2] + raised

    def _lattice(self, indices: Array) -> Array:
        origin, *steps = self.grid._frame().numpy(force=True)[:3]
        return origin + indices @ steps

    def _indices(self, points: Array) -> Array:
        """The pixels that `[n, 3]` points lie straight above or below."""
        origin, *steps = self.grid._frame().numpy(force=True)[:3, :2]
        return (points[:, :2] - origin) @ np.linalg.pinv(steps)

    def _drop(self, indices: Array, z: Array) -> Array:
        """The points at heights `z` that appear at `[n, 2]` pixels."""
        points = self._lattice(indices)
        if self.grid.heights is not None:
            points[:, 2] = self._ground(indices)
        return self._slide(points, looks.UP, z)

    def _find(self, points: Array) -> Array:
        """The pixels at which `[n, 3]` points appear."""
        if self.grid.heights is None:
            normal = looks.unit(np.cross(*self.grid.axes.numpy(force=True)))
            level = self.grid.center.numpy(force=True) @ normal
            return self._indices(self._slide(points, normal, level))
        indices = self._indices(points)
        for _ in range(20):  # converges unless the terrain lies over
            indices = (
                indices + self._indices(self._slide(points, looks.UP, self._ground(indices)))
            ) / 2
        return indices

    def _slide(self, points: Array, normal: Array, level: Array | float) -> Array:
        if np.abs(points @ normal - level).max(initial=0) < 1e-5:
            return points
        if self.formation is None:
            raise ValueError("this image has no record of its pulses, to place points off its grid")
        return looks.slide(looks.pulses_of(self.formation.geometry), points, normal, level)
