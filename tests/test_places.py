"""Awkward places: the map's seam, the edge of a wide scene, and outputs that must stay whole."""

import os

import numpy as np
import pytest
import rasterio
from rasterio.warp import transform
from sarkit import wgs84
from test_gotcha import write
from test_imaging import brightest
from vendor_files import Vendor

import torchsar
from torchsar import form_image, io, simulate
from torchsar.cli import main

pytestmark = pytest.mark.filterwarnings("error::torchsar.SamplingWarning")


def located(origin, place, heading=0.4, scale=1.0, size=96):
    """A collection from orbit about `origin`, with one target at the geodetic `place`."""
    axes = np.stack([axis(origin) for axis in (wgs84.east, wgs84.north, wgs84.up)])
    target = axes @ (wgs84.geodetic_to_cartesian(place) - wgs84.geodetic_to_cartesian(origin))
    cos, sin = np.cos(heading), np.sin(heading)
    track = np.asarray(simulate.orbital_track(size, 12e3 / scale))
    track = track @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
    geometry = torchsar.Geometry(track, 9.5e9, 2e8 / scale / size, size)
    return io.Collection(simulate.point_targets(geometry, target[None]), geometry).located(*origin)


def metres_off(path, place):
    """From a GeoTIFF's brightest point to a place."""
    with rasterio.open(path) as raster:
        (x,), (y,) = transform("EPSG:4326", raster.crs, [place[1]], [place[0]])
        return np.hypot(*np.subtract(raster.xy(*brightest(raster.read(1))), (x, y)))


def level_dem(path, crs, place, cell, height, turns=0):
    (x,), (y,) = transform("EPSG:4326", crs, [place[1]], [place[0]])
    corner = rasterio.Affine(cell, 0, x + 360 * turns - 8 * cell, 0, -cell, y + 8 * cell)
    profile = {"width": 16, "height": 16, "count": 1, "dtype": "float32"}
    with rasterio.open(path, "w", driver="GTiff", crs=crs, transform=corner, **profile) as raster:
        raster.write(np.full((16, 16), height, "f4"), 1)
    return path


@pytest.mark.parametrize(
    ("longitude", "crs", "cell", "unit", "turns"),
    [
        (179.99995, "EPSG:4326", 3e-4, 1, 0),
        (-100.0, "EPSG:4326", 3e-4, 1, 1),
        (-100.0, "EPSG:32614+6360", 30, 1200 / 3937, 0),
    ],
    ids=["antimeridian", "0 to 360", "survey feet"],
)
def test_a_dems_own_longitudes_and_units(longitude, crs, cell, unit, turns, tmp_path):
    place = np.array([33.00005, longitude + 1e-4, 58.0])
    dem = level_dem(tmp_path / "dem.tif", crs, place, cell, place[2] / unit, turns)
    collection = located(np.array([33.0, longitude, 50.0]), place)
    image = form_image(collection, dem=dem, geoid=0, north_up=True, extent=40)
    image.save(tmp_path / "a.tif", complex=True)
    assert metres_off(tmp_path / "a.tif", place) < 0.02


def test_a_grid_that_nearly_faces_north_is_no_complex_geotiff(tmp_path):
    origin = np.array([10.0, 20.0, 0.0])
    image = form_image(located(origin, origin, heading=0.015))
    assert image.grid.axes.numpy() == pytest.approx(np.eye(2, 3), abs=0.016)
    with pytest.raises(ValueError, match="north_up=True"):
        image.save(tmp_path / "a.tif", complex=True)


def test_the_earth_curves_away_under_a_wide_scene(tmp_path):
    origin, place = np.array([-40.0, 20.0, 30.0]), np.array([-40.0, 20.2, 30.0])  # 17 km, 23 m down
    collection = located(origin, place, heading=0.0, scale=110, size=400)
    chip = form_image(collection, center=place[:2], extent=3e3)
    assert chip.to_pixel(*place[:2]) == pytest.approx(brightest(chip), abs=0.02)
    form_image(collection, north_up=True, extent=(38e3, 3e3)).save(tmp_path / "a.tif")
    assert metres_off(tmp_path / "a.tif", place) < 3


@pytest.mark.filterwarnings("ignore::torchsar.io.FileWarning")
def test_a_reference_point_that_wanders_with_no_beam_is_formed_as_a_spotlight(tmp_path):
    path = Vendor("capella").write(tmp_path / "a.cphd")
    assert form_image(path).formation.geometry.beam_table is None  # and no alias warning
    assert form_image(path, size=32).formation.geometry.num_pulses < 48


def test_a_new_geotiff_does_not_inherit_the_old_ones_overviews(tmp_path):
    origin, path = np.array([10.0, 20.0, 0.0]), tmp_path / "a.tif"
    (image := form_image(located(origin, origin), north_up=True)).save(path)
    with rasterio.Env(TIFF_USE_OVR=True), rasterio.open(path, "r+") as raster:
        raster.build_overviews([2])
    assert len(list(tmp_path.iterdir())) == 2
    image.save(path)
    assert list(tmp_path.iterdir()) == [path]


def test_outputs_that_must_not_be_written_are_refused_before_forming(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr("torchsar.cli.commands.form_image")
    for folder in ("in", "locked"):
        os.mkdir(folder)
    write(tmp_path / "in/a.mat")
    os.symlink("in/a.mat", "link.npy")
    os.mkfifo("pipe.npy")
    (tmp_path / "locked.npy").touch()
    # Root may write anywhere, so permission bits would test nothing.
    monkeypatch.setattr(os, "access", lambda path, _: not path.name.startswith("locked"))
    for output, cause in (
        ("link.npy", "is an input"),
        ("pipe.npy", "must be a file"),
        ("locked.npy", "locked.npy is read-only"),
        ("locked/a.npy", "locked is read-only"),
    ):
        assert main(["form", "in", "-o", output]) == 1
        assert cause in capsys.readouterr().err
