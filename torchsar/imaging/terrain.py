"""Raises a level grid onto the terrain of a digital elevation model."""

from __future__ import annotations

import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from torchsar import memory
from torchsar.grid import Grid
from torchsar.io import FileWarning, Frame, files
from torchsar.scene import Array

_PER_CELL = 4  # look-ups along each side of a cell, between which heights are interpolated
_MOST_LOOKUPS = 2048  # on a side
_SUSPECT = 15.0  # metres from the scene's declared height


def drape(grid: Grid, frame: Frame, path: Path, geoid: float | None) -> Grid:
    """The grid with each pixel raised along z to the terrain.

    Args:
        geoid: the height of the model's zero above the ellipsoid.
    """
    memory.require(24 * math.prod(grid.shape), torch.device("cpu"), "the terrain of this grid")
    origin, *steps = grid._frame().numpy(force=True)[:3]

    def lattice(counts: Array) -> Array:
        sides = (np.linspace(0, size - 1, n) for size, n in zip(grid.shape, counts, strict=True))
        return origin + np.stack(np.meshgrid(*sides, indexing="ij"), -1) @ steps

    with files.naming(path), _opened(path, geoid) as raster:
        corners = _cells(raster, frame.to_geodetic(lattice(np.array([2, 2]))).numpy())
        across = np.linalg.norm(np.ptp(corners, axis=(1, 2)))
        wanted = min(_PER_CELL * across + 2, _MOST_LOOKUPS)
        points = lattice(np.minimum(grid.shape, wanted).astype(int))
        # z and the local vertical part ways, so a point's place depends a little on its height.
        for _ in range(2):
            places = frame.to_geodetic(points).numpy()
            heights, voids = _heights(raster, places)
            points[..., 2] += heights + (geoid or 0.0) - places[..., 2]
    if voids:
        message = f"{voids:,} cells under the image have no data, and took the nearest height"
        warnings.warn(f"{path}: {message}", FileWarning, stacklevel=3)

    nearest = points.reshape(-1, 3)[np.linalg.norm(points[..., :2], axis=-1).argmin()]
    if geoid is None and np.linalg.norm(nearest[:2]) < 100 and abs(nearest[2]) > _SUSPECT:
        message = (
            f"it lies {nearest[2]:+.0f} m from the height that the collection declares. If its "
            "heights are above sea level, give geoid"
        )
        warnings.warn(f"{path}: {message}", FileWarning, stacklevel=3)
    relief = torch.from_numpy(points[..., 2] - origin[2])[None, None]
    relief = torch.nn.functional.interpolate(
        relief, grid.shape, mode="bilinear", align_corners=True
    )
    return Grid(grid.shape, grid.spacing, center=grid.center, axes=grid.axes, heights=relief[0, 0])


@contextmanager
def _opened(path: Path, geoid: float | None) -> Iterator[Any]:
    import rasterio

    try:
        with warnings.catch_warnings(action="ignore"):
            raster = rasterio.open(path.resolve(), driver="GTiff")
        with raster:
            if raster.crs is None:
                raise ValueError("it has no coordinate system, so it is no elevation model")
            if geoid is None and "VERT_CS" in raster.crs.to_wkt():
                raise ValueError(
                    "its heights are above sea level: give geoid, the metres by which sea level "
                    "lies above the ellipsoid there"
                )
            yield raster
    except rasterio.errors.RasterioError as error:
        raise ValueError(f"it cannot be read as a GeoTIFF: {error.__cause__ or error}") from error


def _cells(raster: Any, places: Array) -> Array:
    """`[2, ...]`: the fractional rows and columns of geodetic points. Cells' centres are whole."""
    from rasterio import warp

    longitudes, latitudes = places[..., 1].ravel(), places[..., 0].ravel()
    x, y = np.array(warp.transform("EPSG:4326", raster.crs, longitudes, latitudes))
    if raster.crs.is_geographic:  # its longitudes may run on past 180 degrees
        middle = (raster.bounds.left + raster.bounds.right) / 2
        x -= 360 * np.round((x - middle) / 360)
    inverse = np.array((~raster.transform)[:6]).reshape(2, 3)
    return (inverse @ [x, y, np.ones_like(x)] - 0.5)[::-1].reshape(2, *places.shape[:-1])


def _heights(raster: Any, places: Array) -> tuple[Array, int]:
    """The model's heights at geodetic points, and the number of its cells that had none."""
    from scipy import ndimage

    cells = _cells(raster, places)
    low, high = cells.min((1, 2)), cells.max((1, 2))
    if not ((low >= -1) & (high <= raster.shape)).all():
        south, west, _ = places.min((0, 1))
        north, east, _ = places.max((0, 1))
        raise ValueError(
            f"it does not cover the image, which spans latitudes {south:.4f} to {north:.4f} and "
            f"longitudes {west:.4f} to {east:.4f}"
        )
    first = np.clip(np.floor(low), 0, np.array(raster.shape) - 1).astype(int)
    stop = np.minimum(np.floor(high) + 2, raster.shape).astype(int)
    window = tuple(zip(first.tolist(), stop.tolist(), strict=True))
    memory.require(24 * math.prod((stop - first).tolist()), torch.device("cpu"), "this terrain")
    stored = raster.read(1, window=window, masked=True).astype(float).filled(np.nan)
    if (void := ~np.isfinite(stored)).all():
        raise ValueError("it has no data under the image")
    if void.any():
        stored = stored[*ndimage.distance_transform_edt(void, None, False, True)]
    heights = ndimage.map_coordinates(stored, cells - first[:, None, None], order=1, mode="nearest")
    unit = 0.3048 if re.search("ft|foot|feet", (raster.units[0] or "").lower()) else 1.0
    return (heights * raster.scales[0] + raster.offsets[0]) * unit, int(void.sum())
