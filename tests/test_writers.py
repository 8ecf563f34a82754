"""SICD, GeoTIFF and CPHD as written, judged by the standards' checkers and by other readers."""

from dataclasses import replace

import numpy as np
import pytest
import rasterio
import torch
from cases import relative_error
from rasterio.warp import transform
from sarkit import sicd, verification, wgs84
from test_imaging import brightest, scene, umbra  # noqa: F401 (a fixture)
from vendor_files import Vendor, total, write_vendor_sicd

import torchsar
from torchsar import io, simulate
from torchsar.imaging import form_image

pytestmark = pytest.mark.filterwarnings(
    "ignore:invalid value:RuntimeWarning:sarkit",  # its checker's, on a platform that stands still
    "error::torchsar.io.FileWarning",
    "ignore:.*Capella declares:torchsar.io.FileWarning",
    "ignore::DeprecationWarning",  # sarpy's, of its own readers
)


def complaints(kind, path, **options):
    """What sicdcheck or cphdcheck would report, warnings included."""
    with path.open("rb") as stream:
        checker = kind.from_file(stream, **options)
        checker.check()
    return checker.failures(omit_passed_sub=True)


def simulated(track, target=(3.0, -2.0, 0.0), step=4e6, **geometry):
    geometry = torchsar.Geometry(track, 9.6e9, step, 96, **geometry)
    collection = io.Collection(simulate.point_targets(geometry, [target]), geometry)
    return collection.located(48.1, 11.3, 520.0), target


SIMULATED = {
    "orbit": lambda: simulated(simulate.orbital_track(96, 20e3, heading=1.0)),
    "left": lambda: simulated(simulate.straight_track(96, 400.0, squint=0.3).flip(0)),
    "falling": lambda: simulated(
        simulate.straight_track(96, 400.0), step=-4e6, reference_range=9430
    ),
    "bistatic": lambda: simulated(
        simulate.straight_track(96, 800.0), receiver_positions=[900.0, -3000.0, 700.0]
    ),
}


def check_sicd(path, image, target):
    from sarpy.io.complex.converter import open_complex

    image.save(path)
    assert complaints(verification.SicdConsistency, path) == {}
    stored = io.read_sicd(path)
    tree, peak = stored.xml.getroottree(), brightest(stored)
    assert np.array_equal(open_complex(str(path))[:, :], np.asarray(stored))
    projected = sicd.xrowycol_to_rowcol(tree, sicd.scene_to_image(tree, target)[0])
    assert projected == pytest.approx(peak, abs=0.05)
    assert (
        relative_error(
            stored.pixels.abs().flatten().sort()[0], image.pixels.abs().flatten().sort()[0]
        )
        < 1e-6
    )

    # The spectrum lies where the header says, and a point is as wide as it says.
    helper, pixels = sicd.XmlHelper(tree), np.asarray(stored)
    for axis, name in enumerate(("Row", "Col")):
        spacing, width, offset = (
            helper.load(f"{{*}}Grid/{{*}}{name}/{{*}}{key}")
            for key in ("SS", "ImpRespWid", "DeltaKCOAPoly")
        )
        turns = np.angle(np.vdot(pixels, np.roll(pixels, -1, axis))) / (2 * np.pi)
        at = sicd.rowcol_to_xrowycol(tree, peak)
        assert turns == pytest.approx(
            np.polynomial.polynomial.polyval2d(*at, offset) * spacing, abs=0.02
        )
        other = np.fft.fft(pixels, axis=1 - axis)
        shift = np.exp(2j * np.pi * np.fft.fftfreq(other.shape[1 - axis]) * projected[1 - axis])
        spectrum = np.fft.fftshift(np.fft.fft(np.tensordot(other, shift, (1 - axis, 0))))
        cut = np.abs(np.fft.ifft(spectrum, 64 * len(spectrum)))
        assert (cut > cut.max() * 0.5**0.5).sum() / 64 * spacing == pytest.approx(width, rel=0.04)


@pytest.mark.parametrize(
    "options", [{}, {"plane": "slant", "window": None}, {"north_up": True}], ids=str
)
def test_sicd_of_a_vendors_file(scene, options, tmp_path):  # noqa: F811
    image = form_image(scene[0], **options)
    check_sicd(tmp_path / "é 1.NITF", image, wgs84.geodetic_to_cartesian(scene[1]))


@pytest.mark.parametrize("name", SIMULATED)
def test_sicd_of_a_simulation(name, tmp_path):
    collection, target = SIMULATED[name]()
    image = form_image(collection, center=collection.frame.to_geodetic([1, 1, 0]), extent=16)
    check_sicd(tmp_path / "a.nitf", image, collection.frame.to_ecef(target).numpy())


def test_sicd_keeps_the_phase_and_a_headers_text(tmp_path):
    vendor = Vendor("capella", seconds=0.5)
    vendor.set("CollectionID/CoreName", name := "<Côte> & ]]> " + "x" * 90)
    vendor.set("CollectionID/Classification", "SECRET//NOFORN")
    vendor.signal *= 1j
    image = form_image(vendor.write(tmp_path / "a.cphd"), extent=40)
    check_sicd(path := tmp_path / "a.nitf", image, vendor.center)
    stored = io.read_sicd(path)
    assert stored.title == name
    assert stored.pixels.flatten()[stored.pixels.abs().argmax()].angle() == pytest.approx(
        np.pi / 2, abs=1e-3
    )
    with path.open("rb") as stream:
        assert sicd.NitfReader(stream).metadata.file_header_part.security.clas == "S"
    with pytest.warns(io.FileWarning, match="SICD asks for 1.1 to 2.2"):
        form_image(tmp_path / "a.cphd", extent=10, spacing=0.1).save(path)


def test_sicd_in_several_segments(scene, tmp_path, monkeypatch):  # noqa: F811
    """As for an image of over 10 GB."""
    image = form_image(scene[0], north_up=True, extent=10)
    image.save(tmp_path / "one.nitf")
    monkeypatch.setattr("sarkit.sicd._constants.IS_SIZE_MAX", image.pixels.nbytes // 3)
    image.save(tmp_path / "several.nitf")
    assert b"SICD003" in (tmp_path / "several.nitf").read_bytes()
    one, several = (io.read_sicd(tmp_path / name) for name in ("one.nitf", "several.nitf"))
    assert torch.equal(one.pixels, several.pixels)


def test_vendors_pixel_types_and_rectangles(tmp_path):
    path, values = tmp_path / "v.nitf", np.arange(24).reshape(4, 6)
    integers, polar = (
        np.zeros((4, 6), sicd.PIXEL_TYPES[k]["dtype"]) for k in ("RE16I_IM16I", "AMP8I_PHS8I")
    )
    integers["real"], integers["imag"], polar["amp"], polar["phase"] = values, -300, values, 64
    assert np.asarray(io.read_sicd(write_vendor_sicd(path, polar))) == pytest.approx(
        1j * values, abs=1e-5
    )
    whole = io.read_sicd(write_vendor_sicd(path, integers))
    part = io.read_sicd(path, rows=slice(1, 4), columns=slice(-2, None))
    assert np.array_equal(np.asarray(part), values[1:, 4:] - 300j)
    assert relative_error(part.grid.points(), whole.grid.points()[1:, 4:]) < 1e-12
    assert part.to_latlon(0, 0) == pytest.approx(whole.to_latlon(1, 4), abs=1e-10)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[:500], "truncated"),
        (lambda data: data[:-10], "truncated"),
        (lambda data: b"CPHD/1.1.0\n" + data, "not a SICD file"),
        (lambda data: data.replace(b"<NumRows>4<", b"<NumRows>9<"), "bytes of image are not"),
        (lambda data: data.replace(b"urn:SICD:1.", b"urn:SICD:9."), "not one of urn:SICD:1.1.0"),
    ],
)
def test_bad_sicd_files(spoil, message, tmp_path):
    path = write_vendor_sicd(tmp_path / "v.nitf", np.ones((4, 6), np.complex64))
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(ValueError, match=rf"v\.nitf: .*{message}"):
        io.read_sicd(path)


def test_a_sicd_with_entities_is_refused(tmp_path):
    path = write_vendor_sicd(tmp_path / "v.nitf", np.ones((4, 6), np.complex64))
    data, declaration = path.read_bytes(), b'<!DOCTYPE SICD [<!ENTITY a "b">]>'
    creation = data[data.index(b"<ImageCreation>") : data.index(b"<ImageData>")]
    root = declaration.ljust(len(creation)) + b"<SICD"
    path.write_bytes(data.replace(creation, b"").replace(b"<SICD", root))
    with pytest.raises(ValueError, match="entities are not resolved"):
        io.read_sicd(path)


@pytest.mark.parametrize(
    ("options", "phase"),
    [
        ({"north_up": True}, False),
        ({"north_up": True}, True),
        ({}, False),
        ({"plane": "slant"}, False),
    ],
    ids=str,
)
def test_geotiff_is_north_up_and_in_its_place(scene, options, phase, tmp_path):  # noqa: F811
    image, place = form_image(scene[0], **options), scene[1]
    image.save(tmp_path / "carte à.TIF", complex=phase)
    assert [path.name for path in tmp_path.iterdir()] == ["carte à.TIF"]
    with rasterio.open(tmp_path / "carte à.TIF") as raster:
        pixels, matrix = raster.read(1), raster.transform
        row, column = brightest(pixels) + 0.5
        x, y = matrix.c + column * matrix.a, matrix.f + row * matrix.e
        (longitude,), (latitude,) = transform(raster.crs, "EPSG:4326", [x], [y])
    assert (matrix.a > 0, matrix.b, matrix.d, matrix.e < 0) == (True, 0, 0, True)
    assert (latitude, longitude) == pytest.approx(place[:2], abs=3e-7)  # a tenth of a pixel
    if options.get("north_up"):
        expected = image.pixels if phase else image.pixels.abs()
        assert np.array_equal(pixels, expected.numpy().T[::-1])
    else:
        with pytest.raises(ValueError, match="needs an image formed with north_up=True"):
            image.save(tmp_path / "b.tif", complex=True)


def test_a_wide_geotiff_is_in_place_at_its_corners(tmp_path):
    frame, pixels = io.Frame.at(69.6, 18.9, 2000.0), torch.ones(200, 300, dtype=torch.complex64)
    image = io.Image(pixels, torchsar.Grid((200, 300), 100.0), frame)
    image.save(tmp_path / "a.tif")
    with rasterio.open(tmp_path / "a.tif") as raster:
        (longitude,), (latitude,) = transform(raster.crs, "EPSG:4326", *zip(raster.xy(0, 0)))
    assert frame.from_geodetic([latitude, longitude, 2025])[:2].tolist() == pytest.approx(
        [-10e3, 14.9e3], abs=0.2
    )


@pytest.mark.parametrize("name", [*SIMULATED, "umbra", "capella"])
def test_cphd_passes_its_checker_and_gives_back_the_image(name, tmp_path):
    from sarpy.io.phase_history.cphd import CPHDReader

    if name in SIMULATED:
        collection = SIMULATED[name]()[0]
    else:
        collection = io.read_cphd(Vendor(name).write(tmp_path / "in.cphd"))[
            torch.arange(96).flip(0)
        ]
        with pytest.raises(ValueError, match="is an input"):
            io.write_cphd(tmp_path / "in.cphd", collection)
    labels = replace(collection.acquisition.labels, name="<a> & é", release="a := b\nKEY := c")
    collection = replace(collection, acquisition=replace(collection.acquisition, labels=labels))
    io.write_cphd(path := tmp_path / "out.cphd", collection)
    assert complaints(verification.CphdConsistency, path, thorough=True) == {}
    back, points = io.read_cphd(path), [[3, -2, 0], [0, 0, 0], [3.2, -2, 0.1]]
    assert relative_error(total(back, points), total(collection, points)) < 2e-6
    assert np.array_equal(CPHDReader(str(path))[:, :], back.samples.numpy())
    assert back.acquisition.labels.name == "<a> & é"
    assert back.acquisition.mode == collection.acquisition.mode


def test_a_file_moved_to_another_place_does_not_overwrite_itself(tmp_path):
    io.write_cphd(path := tmp_path / "a.cphd", SIMULATED["left"]()[0])
    with pytest.raises(ValueError, match="is an input"):
        io.write_cphd(path, io.read_cphd(path)[:10].located(1.0, 2.0))


@pytest.mark.parametrize("name", ["a.nitf", "a.tif"])
def test_a_batch_of_images_is_refused_by_name(name, tmp_path):
    collection = SIMULATED["left"]()[0]
    image = form_image(replace(collection, samples=collection.samples.expand(2, -1, -1)))
    with pytest.raises(ValueError, match=rf"{name}: this format holds one image"):
        image.save(tmp_path / name)


def test_what_cphd_cannot_hold_is_refused(tmp_path):
    collection = SIMULATED["left"]()[0]
    for bad, message in (
        (replace(collection, acquisition=None), "located"),
        (replace(collection, ungated=collection.geometry), "gated to one grid"),
        (collection[[1, 1, 2]], "distinct times"),
        (replace(collection, samples=collection.samples * np.nan), "must be finite"),
    ):
        with pytest.raises(ValueError, match=message):
            io.write_cphd(tmp_path / "a.cphd", bad)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", ["nitf", "tif", "png", "npy"])
def test_an_interrupted_write_leaves_the_old_file_whole(scene, suffix, tmp_path, monkeypatch):  # noqa: F811
    image, path = form_image(scene[0], extent=4, north_up=True), tmp_path / f"old.{suffix}"
    path.write_text("precious")

    def interrupt(*_):
        assert len(list(tmp_path.iterdir())) == 2
        raise KeyboardInterrupt

    monkeypatch.setattr(type(path), "replace", interrupt)
    with pytest.raises(KeyboardInterrupt):
        image.save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "precious"


def test_a_moving_beam_goes_into_both_formats(tmp_path):
    track, beam = (
        simulate.straight_track(600, 300.0, squint=0.05),
        torchsar.Beam(0.012, 0.05 * 0.848),
    )
    collection, target = simulated(track, target=(40.0, -2.0, 0.0), step=1e6, beam=beam)
    middles = collection.geometry.beam_weights(collection.acquisition.reference_points, droop=0.5)
    assert middles.diagonal().min() > 1 - 1e-9
    image = form_image(collection)
    assert image.shape[0] * image.grid.spacing[0] > 100
    check_sicd(tmp_path / "a.nitf", image, collection.frame.to_ecef(target).numpy())

    io.write_cphd(path := tmp_path / "a.cphd", collection)
    assert complaints(verification.CphdConsistency, path, thorough=True) == {}
    back = io.open_cphd(path).acquisition
    lit = back.times[collection.geometry.beam_weights([target])[:, 0] >= 0.5]
    assert back.mode == "STRIPMAP"
    assert back.dwell.times(target) == pytest.approx((lit.mean(), np.ptp(lit)), abs=0.015)
