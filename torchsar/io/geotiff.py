"""Writes an image as a north-up GeoTIFF, on a transverse Mercator map about its own centre."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from torchsar import memory
from torchsar.io import files
from torchsar.io.files import Source
from torchsar.scene import Array

if TYPE_CHECKING:
    from torchsar.io.image import Image

_TILE = 256
_CONTROL = 17  # points on a side, between which the map from pixels to the Earth is bilinear
_STRAIGHT = 0.1  # pixels from their place on the map, within which they are not resampled
_FLAT = 15e3  # metres of diagonal, at whose ends the Earth has curved 4 m away from a plane


def write_geotiff(path: Source, image: Image, *, complex: bool = False) -> None:
    """Write amplitude as float32 or, with `complex`, the pixels themselves. Zero means no data.

    An image formed with `north_up=True` is written pixel for pixel. Any other is resampled, which
    only its amplitude can be. So is the amplitude of one so wide that the Earth curves away.
    """
    import rasterio
    from rasterio import warp
    from rasterio.windows import Window

    with files.naming(target := files.check_output(path, image.sources)):
        image._require_single()
        middle = np.array(image.shape) // 2
        latitude, longitude = image.to_latlon(*middle)
        crs = rasterio.CRS.from_dict(
            proj="tmerc", lat_0=float(latitude), lon_0=float(longitude), datum="WGS84", units="m"
        )
        indices = _lattice(image.shape).reshape(-1, 2)
        height = None if complex else _curved_ground(image)
        latitudes, longitudes = image.to_latlon(indices[:, 0], indices[:, 1], height)
        places = np.array(warp.transform("EPSG:4326", crs, longitudes, latitudes)).T
        # East along axis 0 and north along axis 1, each to its own scale.
        lines = [np.polyfit(indices[:, k], places[:, k], 1) for k in range(2) if middle.all()]
        step, first = np.array(lines or np.zeros((2, 2))).T
        miss = np.abs(first + step * indices - places).max(0)
        straight = (step > 0).all() and (miss < _STRAIGHT * step).all()

        pixels = image.pixels.detach()
        if straight or (complex and _faces_north(image)):
            shape, read = image.shape, _copier(pixels, complex)
        elif complex:
            raise ValueError("a complex GeoTIFF needs an image formed with north_up=True")
        else:
            step = np.full(2, image.grid.spacing.abs().min().item())
            first = places.min(0)
            shape = tuple(np.ceil(np.ptp(places, axis=0) / step + 1).astype(int).tolist())
            control = first + step * _lattice(shape).reshape(-1, 2)
            longitudes, latitudes = warp.transform(crs, "EPSG:4326", *control.T)
            read = _resampler(image, shape, image.to_pixel(latitudes, longitudes, height))

    west, north = first[0] - step[0] / 2, first[1] + (shape[1] - 0.5) * step[1]
    profile: dict[str, Any] = {
        "driver": "GTiff",
        "width": shape[0],
        "height": shape[1],
        "count": 1,
        "dtype": "complex64" if complex else "float32",
        "crs": crs,
        "transform": rasterio.Affine(step[0], 0, west, 0, -step[1], north),
        "nodata": 0,
        "tiled": True,
        "BIGTIFF": "IF_SAFER",
    }
    with files.replacing(target, image.sources) as temporary:
        with rasterio.open(temporary, "w", **profile) as raster:
            for top in range(0, shape[1], _TILE):
                count = min(_TILE, shape[1] - top)
                block = read(shape[1] - top - count, shape[1] - top).cpu().numpy()
                raster.write(block.T[::-1], 1, window=Window(0, top, shape[0], count))
        # GDAL does not raise if the disk fills while it closes a file.
        with rasterio.open(temporary) as raster:
            raster.read(1, window=Window(shape[0] - 1, shape[1] - 1, 1, 1))
    for suffix in (".ovr", ".aux.xml"):  # or a viewer would show the earlier file's overviews
        Path(f"{target}{suffix}").unlink(missing_ok=True)


def _faces_north(image: Image) -> bool:
    """Whether the grid's axes are east and north, though its terrain may bend the map a little."""
    axes = (image.grid.axes * image.grid.spacing.sign()[:, None]).numpy(force=True)
    return np.allclose(axes, image._frame().compass(image.grid.center), rtol=0, atol=1e-6)


def _curved_ground(image: Image) -> float | None:
    """The height of a wide, flat image's ground above the ellipsoid: that of its centre."""
    grid, radar = image.grid, image._radar()
    diagonal = np.linalg.norm(grid.shape * grid.spacing.numpy(force=True))
    if grid.heights is not None or radar is None or diagonal < _FLAT:
        return None
    if np.linalg.norm((radar - grid.center.numpy(force=True))[:, :2], axis=1).min() < diagonal:
        return None  # pixels near the track are nearer than any lower ground
    middle = np.array([grid.shape], float) // 2
    return image._frame().to_geodetic(image._drop(middle, image._ground(middle)))[0, 2].item()


def _lattice(shape: tuple[int, ...]) -> Array:
    return np.stack(
        np.meshgrid(*(np.linspace(0, n - 1, _CONTROL) for n in shape), indexing="ij"), -1
    )


def _copier(pixels: Tensor, complex: bool) -> Callable[[int, int], Tensor]:
    def read(start: int, stop: int) -> Tensor:
        block = pixels[:, start:stop].to(torch.complex64).resolve_conj()
        return block if complex else block.abs()

    return read


def _resampler(
    image: Image, shape: tuple[int, ...], found: tuple[Array, Array]
) -> Callable[[int, int], Tensor]:
    """Reads the amplitude at the map's columns, given where its control points lie in the image."""
    memory.require(4 * image.pixels.numel(), torch.device("cpu"), "resampling this image")
    amplitude = image.pixels.detach().abs().to("cpu", torch.float32)[None, None]
    # grid_sample takes (column, row), from -1 to 1 between the image's outer edges.
    sources = (2 * np.stack(found[::-1]) + 1) / np.array(image.shape[::-1])[:, None] - 1
    control = torch.from_numpy(sources.reshape(2, _CONTROL, _CONTROL)).float()
    knots = torch.eye(_CONTROL)[None]
    across, up = (
        torch.nn.functional.interpolate(knots, size, mode="linear", align_corners=True)[0]
        for size in shape
    )

    def read(start: int, stop: int) -> Tensor:
        where = (across.T @ control @ up[:, start:stop]).permute(1, 2, 0)[None]
        block = torch.nn.functional.grid_sample(amplitude, where, "bilinear", align_corners=False)
        return block[0, 0]

    return read
