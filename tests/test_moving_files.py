"""Stripmap and sliding spotlight on Capella's real header, from a file to an image."""

import numpy as np
import pytest
import scenes
import torch
from cases import relative_error
from vendor_files import Vendor

import torchsar
from torchsar import cli, io

pytestmark = pytest.mark.filterwarnings("ignore::torchsar.io.FileWarning")
GROUND_SPEED = 7050.0


def capella(path, slide=1.0, dwell=0.08, seconds=0.5, pulses=450, samples=48, targets=()):
    """`slide` is the beam's speed over the ground, as a share of stripmap's."""
    vendor = Vendor("capella", pulses=pulses, samples=samples, seconds=seconds)
    pvp, along = vendor.pvp, vendor.load("SceneCoordinates/*/Planar/uIAX")
    middle = vendor.load("ReferenceGeometry/ReferenceTime")
    pvp["SRPPos"] = vendor.center + slide * GROUND_SPEED * (pvp["TxTime"] - middle)[:, None] * along
    pvp["aFDOP"] = -2 / scenes.C * vendor.rates(pvp["SRPPos"]).mean(0)
    if dwell is not None:
        passing = vendor.find("Dwell/CODTime/CODTimePoly")
        passing[1].text = str(1 / (slide * GROUND_SPEED))
        for index, term in enumerate(vendor.find("Dwell/DwellTime/DwellTimePoly")):
            term.text = "0" if index else str(dwell)
    vendor.signal = vendor.noise() * (not len(targets))
    for metres in targets:
        lit = (
            np.abs((pvp["SRPPos"] - vendor.center) @ along - metres)
            < slide * GROUND_SPEED * dwell / 2
        )
        vendor.signal = vendor.signal + lit[:, None] * vendor.echo(vendor.center + metres * along)
    vendor.write(path)
    return vendor.center, along


def truth(collection, points):
    """The float64 sum, with the weights of the collection's own beam."""
    geometry = collection.geometry
    ranges = geometry.ranges(points) - geometry.reference_range[:, None]
    turns = 2 / scenes.C * geometry.frequencies()[..., None] * ranges[:, None]
    terms = (collection.samples[..., None] * torch.exp(2j * np.pi * turns)).sum(1)
    return (terms * geometry.beam_weights(points)).sum(0)


@pytest.mark.parametrize(("slide", "dwell"), [(1.0, 0.08), (0.4, 0.2)])
@pytest.mark.parametrize(("algorithm", "tolerance"), [("factorized", 3e-4), ("exact", 1e-4)])
def test_the_default_tolerance_holds_along_the_whole_strip(
    tmp_path, slide, dwell, algorithm, tolerance
):
    center, along = capella(path := tmp_path / "strip.cphd", slide, dwell)
    image = torchsar.form_image(path, window=None, algorithm=algorithm)
    collection = io.read_cphd(path, grid=image.grid, tolerance=1e-6)
    assert "from the dwell polynomials" in repr(collection)
    assert image.grid.shape[0] * image.grid.spacing[0] > 0.9 * slide * GROUND_SPEED * (0.5 - dwell)
    rows = torch.arange(image.grid.shape[0])  # so every border between tiles is among them
    columns = rows * 7 % image.grid.shape[1]
    sums = truth(collection, image.grid.points()[rows, columns])
    assert relative_error(image.pixels[rows, columns], sums) < tolerance

    # The beam stays on a point for its dwell, about the time that the header gives.
    point = collection.frame.to_local(center + 200 * along)
    lit = collection.times[collection.geometry.beam_weights(point[None])[:, 0] > 0.5]
    assert np.ptp(lit) == pytest.approx(dwell, abs=0.003)
    assert lit.mean() == pytest.approx(1.99189 + 200 / (slide * GROUND_SPEED), abs=0.002)


def test_the_command_focuses_targets_all_along_a_strip_with_no_ghosts(tmp_path, capsys):
    places = [-1200.0, 10.0, 1100.0]
    center, along = capella(path := tmp_path / "strip.cphd", targets=places)
    assert cli.main(["form", str(path), "-o", str(tmp_path / "strip.nitf")]) == 0
    assert "alias" not in capsys.readouterr().err
    image = io.read_sicd(tmp_path / "strip.nitf")
    magnitude, peaks = image.pixels.abs(), []
    for metres in places:
        place = image.frame.to_geodetic(image.frame.to_local(center + metres * along)).tolist()
        i, j = (round(float(index)) for index in image.to_pixel(*place))
        peaks.append(magnitude[i - 1 : i + 2, j - 1 : j + 2].max().item())
        magnitude[i - 4 : i + 5, j - 4 : j + 5] = 0
    assert min(peaks) > 0.7 * max(peaks)
    assert magnitude.max() < 0.05 * min(peaks)


def test_capellas_own_polynomials_yield_to_its_reference_point(tmp_path):
    center, along = capella(
        path := tmp_path / "real.cphd", dwell=None, seconds=3.97, pulses=40290, samples=4
    )
    file = io.open_cphd(path)
    assert "from the reference point and its dwell time" in repr(file)
    point = file.frame.to_local(center + 6000 * along)
    lit = file.acquisition.times[file.geometry.beam_weights(point[None])[:, 0] > 0.5]
    assert lit.mean() == pytest.approx(1.9919 + 6000 / GROUND_SPEED, abs=0.01)
    assert 0.9 * 1.83 < np.ptp(lit) < 1.84
    part = io.open_cphd(path, pulses=slice(20000, 20100)).geometry
    assert torch.equal(part.beam_table, file.geometry.beam_table[:, 20000:20100])


def test_a_reference_point_that_only_wanders_is_a_spotlight(tmp_path):
    capella(path := tmp_path / "still.cphd", slide=1e-3, dwell=0.5)
    assert io.open_cphd(path).geometry.beam_table is None


def peaks_at(image, center, along, places):
    """The brightest pixel about each place along the strip."""
    magnitude, peaks = image.pixels.abs(), []
    for metres in places:
        place = image.frame.to_geodetic(image.frame.to_local(center + metres * along)).tolist()
        i, j = (round(float(index)) for index in image.to_pixel(*place))
        peaks.append(magnitude[max(i - 1, 0) : i + 2, max(j - 1, 0) : j + 2].max().item())
    return np.array(peaks)


def test_a_north_up_strip_has_no_ghosts_in_its_corners(tmp_path):
    center, along = capella(path := tmp_path / "strip.cphd", targets=[10.0], samples=128)
    image = torchsar.form_image(path, north_up=True)
    bright = (image.pixels.abs() > 0.1 * peaks_at(image, center, along, [10.0])[0]).nonzero()
    assert (image.grid.points()[*bright.T] - image.frame.to_local(center)).norm(dim=-1).max() < 50


def test_a_quick_look_of_a_strip_keeps_every_target(tmp_path):
    places = np.linspace(-1300, 1300, 9) + 7
    center, along = capella(path := tmp_path / "strip.cphd", targets=places, samples=128)
    for source in (path, io.read_cphd(path)):
        peaks = peaks_at(torchsar.form_image(source, size=64), center, along, places)
        assert peaks.min() > 0.6 * peaks.max()


@pytest.mark.parametrize("gap", [slice(180, 270), slice(150, 300)])
def test_missing_pulses_in_mid_strip_leave_the_rest_as_it_was(tmp_path, gap):
    capella(path := tmp_path / "strip.cphd")
    kept = np.delete(np.arange(450), gap)
    whole, broken = torchsar.form_image(path), torchsar.form_image(path, pulses=kept)
    assert torch.allclose(broken.grid.spacing, whole.grid.spacing, rtol=0.03)


def test_the_last_pulses_of_a_strip_get_a_grid_on_their_own_stretch(tmp_path):
    path = tmp_path / "strip.cphd"
    center, along = capella(path, dwell=0.06, seconds=3.5, pulses=3000, targets=[9000.0])
    image = torchsar.form_image(path, pulses=slice(2300, None))
    offset = image.frame.to_ecef(image.grid.center).numpy() - center
    assert np.linalg.norm(np.cross(offset, along)) < 1
    assert peaks_at(image, center, along, [9000.0]) == image.pixels.abs().max().item()


@pytest.mark.parametrize(("slide", "dwell"), [(1.0, 0.08), (0.4, 0.2)])
def test_a_written_strip_keeps_its_beam(tmp_path, slide, dwell):
    capella(path := tmp_path / "strip.cphd", slide, dwell)
    first = io.read_cphd(path)
    io.write_cphd(copy := tmp_path / "copy.cphd", first)
    points = first.acquisition.reference_points[::20]
    weights = (each.geometry.beam_weights(points) for each in (io.read_cphd(copy), first))
    assert relative_error(*weights) < 1e-3


def test_a_gated_collection_forms_its_own_grid_and_no_more(tmp_path):
    capella(path := tmp_path / "strip.cphd", samples=512)
    chip = torchsar.Grid((8, 8), 2.0)
    gated = io.read_cphd(path, grid=chip)
    assert torchsar.form_image(gated).grid is chip
    with pytest.raises(ValueError, match="was gated to"):
        torchsar.form_image(gated, extent=300)


@pytest.mark.parametrize("option", [["--autofocus"], ["--algorithm", "polar"]])
def test_what_needs_a_spotlight_is_refused_by_name(tmp_path, capsys, option):
    capella(path := tmp_path / "strip.cphd")
    assert cli.main(["form", str(path), "-o", str(tmp_path / "a.npy"), *option]) == 1
    assert "strip.cphd: its beam moves" in capsys.readouterr().err
