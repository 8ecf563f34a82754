"""From a file to a located image: the grid that is chosen, the values on it, and their places."""

import subprocess
import sys

import numpy as np
import pytest
import rasterio
import torch
from cases import relative_error
from rasterio.warp import transform
from sarkit import sicd, wgs84
from scipy.signal.windows import taylor
from vendor_files import Vendor, total, write_vendor_sicd

import torchsar
from torchsar import imaging, io
from torchsar.imaging import form_image, job
from torchsar.io.cphd.signal import Signal

pytestmark = pytest.mark.filterwarnings(
    "error::torchsar.io.FileWarning", "ignore:.*Capella declares:torchsar.io.FileWarning"
)


def brightest(pixels):
    """The fractional indices of a point's peak, from the centroid of its power."""
    power = np.abs(np.asarray(pixels)) ** 2
    peak = np.unravel_index(power.argmax(), power.shape)
    near = tuple(slice(max(index - 12, 0), index + 13) for index in peak)
    return np.array(
        [np.average(axis[near], weights=power[near]) for axis in np.indices(power.shape)]
    )


def umbra(path, at=(4.0, -3.0, 0.0), **sizes):
    """A file with one target, and that target's latitude, longitude and height."""
    vendor = Vendor(**({"pulses": 160, "samples": 200} | sizes))
    vendor.signal = vendor.echo(target := vendor.point(*at))
    return vendor.write(path), wgs84.cartesian_to_geodetic(target)


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return umbra(tmp_path_factory.mktemp("scene") / "umbra.cphd")


@pytest.mark.parametrize(
    "options",
    [{}, {"plane": "slant"}, {"north_up": True}, *({"algorithm": a} for a in imaging.ALGORITHMS)],
    ids=str,
)
def test_a_target_is_where_its_latitude_and_longitude_say(scene, options):
    path, place = scene
    image = form_image(path, **options)
    peak = brightest(image)
    assert image.to_pixel(*place) == pytest.approx(peak, abs=0.05)
    assert image.to_pixel(*place[:2]) == pytest.approx(peak, abs=0.05)
    assert image.to_latlon(*peak) == pytest.approx(place[:2], abs=2e-7)  # 2 cm
    assert np.cross(*image.grid.axes.numpy())[2] > 0


def test_a_raised_target_lays_over_and_its_height_undoes_that(tmp_path):
    path, place = umbra(tmp_path / "a.cphd", at=(2.0, 1.0, 3.0))
    image = form_image(path)
    peak = brightest(image)
    assert np.abs(image.to_pixel(*place[:2]) - peak).max() > 10
    assert image.to_pixel(*place) == pytest.approx(peak, abs=0.05)
    assert image.to_latlon(*peak, place[2]) == pytest.approx(place[:2], abs=2e-7)
    rows, columns = np.array([[0, 5.5, 9]]), np.array([[3], [40]])
    back = image.to_pixel(*image.to_latlon(rows, columns, 80.0), 80.0)
    assert np.array(back) == pytest.approx(np.array(np.broadcast_arrays(rows, columns)), abs=1e-4)


@pytest.mark.parametrize("runs", [False, True])
def test_a_gated_image_is_the_windowed_sum_over_the_whole_file(runs, tmp_path, monkeypatch):
    vendor = Vendor(pulses=48, samples=2000)
    vendor.signal = vendor.noise()
    whole, sizes, read = (
        io.read_cphd(path := vendor.write(tmp_path / "a.cphd")),
        [],
        io.CphdFile.read,
    )

    def spy(*arguments, **options):
        sizes.append((part := read(*arguments, **options)).samples.nbytes)
        return part

    monkeypatch.setattr(io.CphdFile, "read", spy)
    if runs:
        monkeypatch.setattr(job, "_RUN_BYTES", 1)
    image = form_image(path, extent=(6, 8))
    assert max(sizes) < (3 * image.pixels.nbytes if runs else whole.samples.nbytes / 5)
    assert (len(sizes) > 1) == runs

    flown = np.linalg.norm(
        np.diff(vendor.pvp["TxPos"], axis=0, prepend=vendor.pvp["TxPos"][:1]), axis=1
    ).cumsum()
    along = np.interp(
        flown / flown[-1] * 47 + 0.5, np.linspace(0, 48, 9602)[1::2], taylor(4801, 4, 35)
    )
    grid, corners = image.grid, (slice(None, None, n - 1) for n in image.shape)
    pick = tuple(corners)
    exact = torchsar.ExactBackprojection(grid, whole.geometry, window="taylor", tolerance=1e-5)
    assert relative_error(image.pixels, exact(whole.samples)) < 3e-4
    truth = total(whole, grid.points()[pick].flatten(0, 1), along[:, None] * taylor(2000, 4, 35))
    assert relative_error(image.pixels[pick].flatten(), truth) < 1e-3  # scipy's window, resampled
    again = form_image(io.read_cphd(path, grid=grid), extent=(6, 8))
    assert relative_error(again.pixels, image.pixels) < 3e-4


def test_the_default_grid_is_the_declared_scene_where_that_is_free_of_aliases(tmp_path):
    file = io.open_cphd(Vendor(pulses=21716, samples=4).write(tmp_path / "a.cphd"))
    geometry = file.geometry._replace(
        frequency_step=file.geometry.frequency_step * 3 / 145_199, num_frequencies=145_200
    )
    grid = imaging.grids.choose(geometry, file.acquisition, imaging.grids.Wishes()).grid
    assert np.array(grid.shape) * grid.spacing.numpy() == pytest.approx([5000, 5000], rel=0.02)
    assert grid.center.tolist() == [0, 0, 0]
    declared = file.acquisition.dwell.axes
    # Umbra's ranges reach 30 km either way, but its beam does not.
    away = imaging.grids.Wishes(center=file.frame.to_geodetic(15e3 * grid.axes[1])[:2], extent=9)
    with pytest.raises(ValueError, match="outside the collection, 15"):
        imaging.grids.choose(geometry, file.acquisition, away)
    assert np.abs(grid.axes.numpy() @ declared.T).max(1) == pytest.approx(1, abs=1e-3)


def test_a_north_up_image_holds_the_whole_scene_and_no_alias(scene):
    turned, upright = form_image(scene[0]), form_image(scene[0], north_up=True)
    kept = upright.pixels != 0
    area = [image.grid.spacing.prod().item() for image in (turned, upright)]
    assert kept.sum().item() * area[1] == pytest.approx(turned.pixels.numel() * area[0], rel=0.03)
    assert kept.float().mean() < 0.7
    bright = (upright.pixels.abs() > 0.1 * upright.pixels.abs().max()).nonzero().numpy()
    assert np.abs(bright - brightest(upright)).max() < 8
    latitudes, longitudes = upright.to_latlon([0, 50, 0], [0, 0, 50])
    assert latitudes[1] == pytest.approx(latitudes[0], abs=1e-9)
    assert (longitudes[1] > longitudes[0], latitudes[2] > latitudes[0]) == (True, True)


def test_centre_extent_and_spacing(scene):
    path, place = scene
    image = form_image(path, center=place[:2], extent=(4, 6), spacing=0.1, window=None)
    assert image.shape == (40, 60)
    assert image.pixels[20, 30].item() / (160 * 200) == pytest.approx(1, abs=1e-3)
    with pytest.warns(torchsar.SamplingWarning, match="unambiguous"):
        form_image(path, extent=300, spacing=3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"center": (-14.28, -170.56)}, r"umbra\.cphd: the centre .* lies outside the collection"),
        ({"center": (14.2763, 9.4362)}, "outside the collection"),
        ({"center": (-170.56, -14.27)}, "latitude must lie between"),
        ({"center": 3.0}, "center must be two numbers"),
        ({"plane": "flat"}, "plane must be"),
        ({"plane": "slant", "north_up": True}, "cannot be in the slant plane"),
        ({"like": "a.nitf", "spacing": 1.0}, "like sets every pixel, so spacing"),
        ({"algorithm": "magic"}, "algorithm must be one of factorized, exact"),
        ({"device": "abacus"}, "device 'abacus' is not available"),
        ({"window": "round"}, "unknown window"),
        ({"spacing": 1e-5}, "GB of memory"),
        ({"size": 0}, "size must be at least 1"),
    ],
)
def test_bad_options_are_refused_before_any_sample_is_read(scene, options, message, monkeypatch):
    monkeypatch.delattr(Signal, "read")
    with pytest.raises(ValueError, match=message):
        form_image(scene[0], **options)


def test_a_quick_look_reads_only_what_its_pixels_can_show(tmp_path, monkeypatch):
    path, place = umbra(tmp_path / "a.cphd", pulses=400, samples=500)
    full, taken, fill = form_image(path), [], Signal._fill
    monkeypatch.setattr(
        Signal, "_fill", lambda s, out, at: (taken.append(out.nbytes), fill(s, out, at))
    )
    look = imaging.quick_look(path, 64)
    assert max(look.shape) == 64
    sides = [np.array(image.shape) * image.grid.spacing.numpy() for image in (look, full)]
    assert sides[0] == pytest.approx(sides[1], rel=0.03)
    assert sum(taken) < 8 * 1.5 * 64 * 64
    assert look.to_pixel(*place) == pytest.approx(brightest(look), abs=0.1)
    same = imaging.quick_look(io.read_cphd(path), 64)
    assert relative_error(same.pixels, look.pixels) < 0.05


def test_a_stripmap_chip_takes_only_the_pulses_that_see_it(tmp_path):
    vendor = Vendor("capella", pulses=400, samples=64, seconds=0.4)
    vendor.set("Dwell/DwellTime/DwellTimePoly/Coef", 0.1)
    vendor.pvp["SRPPos"] += 139 * (vendor.pvp["SRPPos"] - vendor.center)  # at the ground's speed
    vendor.signal = vendor.echo(target := vendor.point(4, -3))
    place = wgs84.cartesian_to_geodetic(target)
    image = form_image(vendor.write(tmp_path / "a.cphd"), center=place[:2], extent=(300, 30))
    # A dwell of 100, a quarter more for the beam's edges, and 41 while it crosses the chip.
    assert 160 <= image.formation.geometry.num_pulses <= 170
    assert image.to_pixel(*place) == pytest.approx(brightest(image), abs=0.05)


def write_dem(path, place, heights, crs="EPSG:32702", **profile):
    """A model of 5 m cells about a place."""
    (x,), (y,) = transform("EPSG:4326", "EPSG:32702", [place[1]], [place[0]])
    corner = rasterio.Affine(5, 0, x - 2.5 * len(heights), 0, -5, y + 2.5 * len(heights))
    profile |= {"width": len(heights), "height": len(heights), "count": 1, "dtype": "float32"}
    with rasterio.open(path, "w", driver="GTiff", crs=crs, transform=corner, **profile) as raster:
        raster.write(heights.astype("f4"), 1)
    return path


def test_on_a_dem_a_raised_target_is_in_its_place(tmp_path):
    path, place = umbra(tmp_path / "a.cphd", at=(2.0, 1.0, 3.0))
    rows, columns = np.indices((21, 21)) - 10
    slope = place[2] + 0.3 * rows - 0.2 * columns
    options = {"extent": 14, "north_up": True}
    image = form_image(path, dem=write_dem(tmp_path / "dém.TIF", place, slope), **options)
    assert image.to_latlon(*brightest(image)) == pytest.approx(place[:2], abs=2e-7)
    assert image.to_pixel(*place[:2]) == pytest.approx(brightest(image), abs=0.05)
    assert image.to_pixel(*place) == pytest.approx(brightest(image), abs=0.05)
    with pytest.raises(ValueError, match="SICD holds only flat grids"):
        image.save(tmp_path / "a.nitf")
    with pytest.raises(ValueError, match="is an input"):
        image.save(tmp_path / "dém.TIF")

    dem = write_dem(tmp_path / "sea.tif", place, slope - 25, crs="EPSG:32702+3855")
    with pytest.raises(ValueError, match=r"sea\.tif: its heights are above sea level"):
        form_image(path, dem=dem, **options)
    assert (
        relative_error(
            form_image(path, dem=dem, geoid=25, **options).grid.heights, image.grid.heights
        )
        < 1e-5
    )
    with pytest.warns(io.FileWarning, match="-22 m from the height that the collection declares"):
        imaging.terrain.drape(image.grid, image.frame, write_dem(dem, place, slope - 25), None)
    slope[10, 10] = -9999
    with pytest.warns(io.FileWarning, match="1 cells under the image have no data"):
        filled = form_image(path, dem=write_dem(dem, place, slope, nodata=-9999), **options)
    assert (filled.grid.heights - image.grid.heights).abs().max() < 0.4
    for bad, message in (
        (write_dem(dem, place, slope[:2, :2]), "does not cover"),
        (path, "GeoTIFF"),
    ):
        with pytest.raises(ValueError, match=message):
            form_image(path, dem=bad, **options)


def test_26_a_vendors_grid_is_used_but_its_own_projection_says_where_its_pixels_are(
    scene, tmp_path
):
    path, place = scene
    vendor = io.read_sicd(write_vendor_sicd(tmp_path / "v.nitf", np.ones((90, 70), np.complex64)))
    ours = form_image(path, like=tmp_path / "v.nitf")
    assert ours.shape == vendor.shape == (90, 70)
    assert torch.equal(form_image(path, like=vendor).pixels, ours.pixels)
    assert vendor.to_pixel(*place) == pytest.approx(brightest(ours), abs=0.05)
    # At the scene's edge, polar format has moved a point from the image plane by many pixels.
    corner = -14.2500, -170.5570
    assert 5 < np.abs(np.subtract(vendor.to_pixel(*corner), ours.to_pixel(*corner))).max() < 200
    assert vendor.to_latlon(*vendor.to_pixel(*corner)) == pytest.approx(corner, abs=1e-7)
    expected = sicd.scene_to_image(
        tree := vendor.xml.getroottree(), wgs84.geodetic_to_cartesian(place)
    )[0]
    first = np.array([6655, 11979]) - (45, 35) + (3, -5)
    assert vendor.to_pixel(*place) == pytest.approx(sicd.xrowycol_to_rowcol(tree, expected) - first)


def test_autofocus_sharpens_a_blurred_file(tmp_path):
    vendor, rng = Vendor(pulses=192, samples=128), np.random.default_rng(0)
    vendor.signal = sum(vendor.echo(vendor.point(*at)) for at in rng.uniform(-9, 9, (8, 2)))
    sharp = form_image(vendor.write(tmp_path / "a.cphd")).pixels.abs().pow(4).sum()
    vendor.signal *= np.exp(12j * np.linspace(-1, 1, 192)[:, None] ** 2)
    blurred, focused = (
        form_image(vendor.write(tmp_path / "a.cphd"), autofocus=f) for f in (False, True)
    )
    assert (
        blurred.pixels.abs().pow(4).sum()
        < 0.6 * sharp
        < 0.95 * sharp
        < focused.pixels.abs().pow(4).sum()
    )
    assert focused.formation.phase_error.shape == (192,)


def test_a_collection_with_no_place_keeps_its_own_axes():
    geometry = torchsar.Geometry(torchsar.simulate.straight_track(64, 500.0), 9.3e9, 6e6, 64)
    collection = io.Collection(torchsar.simulate.point_targets(geometry, [[2, 3, 0]]), geometry)
    image = form_image(collection, center=(2, 3), extent=8, spacing=0.25)
    assert brightest(image) == pytest.approx([16, 16], abs=0.01)
    with pytest.raises(ValueError, match="no place on the Earth"):
        image.to_latlon(0, 0)


def test_a_headers_text_stays_text_in_a_notebook(tmp_path):
    (vendor := Vendor()).set("CollectionID/CoreName", '<img src=x> & $\\frac{ "é"')
    page = form_image(vendor.write(tmp_path / "a.cphd"))._repr_html_()
    assert "&lt;img src=x&gt; &amp;" in page
    assert page.count("<img") == 1
    assert "data:image/png;base64,iVBOR" in page


def test_importing_torchsar_loads_no_format_library():
    names = ("sarkit", "sarpy", "lxml", "rasterio", "jbpy", "matplotlib")
    check = f"import sys, torchsar.cli; sys.exit(any(name in sys.modules for name in {names}))"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


@pytest.mark.filterwarnings("ignore:the pulse rate is:torchsar.SamplingWarning")
def test_a_window_under_a_moving_beam_spans_the_collected_band(tmp_path):
    vendor = Vendor(pulses=48, samples=1500)
    vendor.signal = vendor.noise()
    grid, path = torchsar.Grid((16, 16), 0.3), vendor.write(tmp_path / "a.cphd")
    images = []
    for part in (io.read_cphd(path), io.read_cphd(path, grid=grid)):
        beam = torchsar.Beam(0.02, boresight=-part.geometry.positions[24])
        lit = [geometry and geometry.with_beam(beam) for geometry in (part.geometry, part.ungated)]
        images.append(
            form_image(
                io.Collection(part.samples, lit[0], None, lit[1]), grid=grid, algorithm="exact"
            )
        )
    assert relative_error(images[1].pixels, images[0].pixels) < 2e-4
