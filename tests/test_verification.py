"""`former.check` measures the true error, and names what is wrong with the input."""

import math
from dataclasses import replace

import numpy as np
import pytest
import scenes
import torch
from cases import aliases_allowed, noise, relative_error, white
from focus_cases import chip_former

import torchsar
from torchsar import simulate, verification
from torchsar.windows import Window


def test_the_error_at_every_pixel_is_that_of_an_independent_sum():
    scene = replace(
        scenes.chip(40),
        shape=(12, 15),
        heights=np.ones((12, 15)),
        receiver_positions=np.tile([0, -6e3, 700.0], (40, 1)),
    )
    former = torchsar.ExactBackprojection(scene.grid(), scene.geometry(), tolerance=1e-2)
    samples = white(scene)
    truth = scenes.direct_sum(
        scene, samples.numpy(), scene.points(*np.indices((12, 15)).reshape(2, -1))
    )
    report = former.check(samples)
    assert report.error == pytest.approx(relative_error(former(samples).flatten(), truth), rel=1e-4)
    assert (bool(report), report.pixels, report.findings) == (True, 180, ())
    assert str(report).startswith(f"passed: error {report.error_db:.1f} dB")


@pytest.mark.parametrize("sparse", [False, True])
def test_sampled_pixels_estimate_the_whole_error(sparse):
    former = chip_former(96, torchsar.FactorizedBackprojection, tolerance=3e-3, window="taylor")
    samples = simulate.point_targets(former.geometry, [3, 4, 0]) if sparse else noise(96, 96)
    truth = chip_former(96, tolerance=1e-8, window="taylor")(samples.to(torch.complex128))
    assert former.check(samples).error == pytest.approx(
        relative_error(former(samples), truth), rel=0.25
    )


@pytest.mark.parametrize("beam", [None, torchsar.Beam(0.02)])
@pytest.mark.parametrize("window", ["hamming", (np.linspace(1, 2, 64), np.linspace(2, 1, 32))])
def test_windows_beams_and_batches(window, beam):
    tracks = simulate.straight_track(64, [[300.0], [280.0]])
    geometry = torchsar.Geometry(tracks, 9.4e9, 300e6 / 32, 32, beam=beam)
    grid = torchsar.Grid((24, 20), 0.3, center=[[0, 0, 0], [1, 0, 0], [0, 1, 0]])
    former = torchsar.ExactBackprojection(grid, window=window, tolerance=1e-7)
    with aliases_allowed():
        report = former.check(noise(64, 32, dtype=torch.complex128), geometry, pixels=32)
    assert 0 < report.error < 1e-7


def test_a_wrong_item_fails_and_is_named():
    former, samples = chip_former(32), noise(2, 3, 32, 32)
    image = former(samples)
    image[1, 2] *= 1.01
    report = verification.verify(image, samples, former.geometry, former.grid, Window(), 1e-4)
    assert not report
    assert report.error_db == pytest.approx(-40, abs=0.1)
    assert "item [1, 2] is 40.0 dB over" in report.findings[0]


def test_a_grid_that_misses_the_scatterers_is_explained():
    geometry = chip_former(64).geometry
    former = torchsar.ExactBackprojection(torchsar.Grid((16, 16), 0.2), geometry, window="taylor")
    samples = simulate.point_targets(geometry, [6, 6, 0])
    image = former(samples) + 1e-5 * samples.norm() * noise(16, 16)
    report = verification.verify(image, samples, geometry, former.grid, Window("taylor"), 1e-4)
    assert "darker than white samples" in report.findings[0]


def test_findings():
    former, samples = chip_former(32), noise(32, 32)
    assert former.check(0 * samples).findings == ("every sample is zero",)
    assert "overflowed" in former.check(1e37 * samples).findings[0]
    with aliases_allowed():
        wide = former.check(samples, grid=torchsar.Grid((32, 32), 1.0))
    assert wide.passed
    assert "unambiguous range and azimuth" in wide.findings[0]
    assert "resolution cells apart" in wide.findings[1]

    samples[5, 9] = math.inf
    report = former.check(samples)
    assert not report
    assert "in 1 of 32 pulses, first at [5, 9]" in str(report)


def test_too_few_pixels_do_not_fail_a_good_image():
    former = chip_former(48)
    report = former.check(simulate.point_targets(former.geometry, [1.2, -2.3, 0]), pixels=1)
    assert (report.passed, report.pixels) == (True, 16)
