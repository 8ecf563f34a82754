"""The measures of `torchsar.quality`, against responses and errors whose answers are known."""

import math

import numpy as np
import pytest
import scipy.signal
import torch
from cases import noise

import torchsar
from torchsar import quality, simulate

C = 299_792_458.0
TURNED = ((0.8, 0.6, 0.0), (-0.6, 0.8, 0.0))


def sinc(size, at, cell, carrier=0.0):
    return np.sinc((np.arange(size) - at) / cell) * np.exp(1j * carrier * np.arange(size))


@pytest.mark.parametrize("cell", [1.1, 1.25, 2.0, 6.0])
@pytest.mark.parametrize("carrier", [0.0, 2.0, math.pi])
def test_an_ideal_response(cell, carrier):
    image = 7 * np.outer(sinc(160, 80.3, cell, carrier), sinc(140, 69.5, 1.3, -carrier))
    response = quality.point_response(image)
    assert response.pixel == pytest.approx((80.3, 69.5), abs=0.005)
    assert response.magnitude == pytest.approx(7, rel=2e-3)
    assert response.width == pytest.approx((0.886 * cell, 0.886 * 1.3), rel=1e-3)
    assert response.peak_sidelobe_db == pytest.approx((-13.26, -13.26), abs=0.02)
    assert response.integrated_sidelobe_db == pytest.approx((-10.16, -10.16), abs=0.02)


def test_a_windowed_response():
    line = np.fft.fftshift(np.fft.fft(scipy.signal.windows.taylor(100, 4, 35), 150))
    response = quality.point_response(np.outer(line, line))
    assert response.width == pytest.approx((1.184 * 1.5,) * 2, rel=5e-3)
    assert response.peak_sidelobe_db == pytest.approx((-35.2, -35.2), abs=0.2)


def test_range_and_azimuth_on_a_turned_grid_under_squint():
    track = simulate.straight_track(128, 200.0, ground_range=5e3, altitude=0.0, squint=0.4)
    geometry = torchsar.Geometry(track, 9.45e9, 300e6 / 128, 128)
    grid = torchsar.Grid((128, 128), (0.25, -0.3), center=(1, 1, 0), axes=TURNED)
    samples = simulate.point_targets(geometry, [[2.33, -1.21, 0], [-9, 9, 0]], [1, 1.1])
    image = torchsar.ExactBackprojection(grid, geometry)(samples)
    response = quality.point_response(image, grid, near=(2, -1, 0), geometry=geometry)
    angle = 200 * math.cos(0.4) ** 2 / 5e3
    assert response.position == pytest.approx((2.33, -1.21, 0), abs=0.01)
    assert response.width == pytest.approx(
        (0.886 * C / 600e6, 0.886 * C / 19.2e9 / angle), rel=0.01
    )
    assert response.peak_sidelobe_db == pytest.approx((-13.26, -13.26), abs=0.3)
    assert "azimuth: width 0.4" in str(response)
    free = quality.point_response(image, torchsar.Grid.from_points(grid.points()), near=(2, -1, 0))
    assert (free.position, free.unit) == (pytest.approx(response.position), "pixels")


def test_what_the_image_cannot_show_is_nan():
    response = quality.point_response(sinc(99, 50, 1.5)[None])
    assert math.isnan(response.width[0])
    assert response.width[1] == pytest.approx(0.886 * 1.5, rel=1e-3)


def test_point_response_refuses_what_it_cannot_measure():
    for image, options, message in [
        (torch.zeros(9, 9), {}, "blank"),
        (torch.ones(2, 9, 9), {}, "pick one from a batch"),
        (torch.ones(9, 9), {"near": (20, 0)}, "outside the image"),
        (torch.eye(9) / torch.eye(9), {}, "NaN"),
        (torch.full((9, 9), math.nan), {}, "is NaN"),
        (abs(np.outer(sinc(40, 20.3, 1.25), sinc(40, 19.5, 1.25))), {}, "give the complex image"),
        (torch.ones(9, 9), {"grid": torchsar.Grid((9, 8), 1.0)}, r"grid is \[9, 8\]"),
    ]:
        with pytest.raises(ValueError, match=message):
            quality.point_response(image, **options)


def test_error_with_and_without_a_gain():
    reference = noise(700, 500)
    images = torch.stack([1.01 * reference, 2j * (reference + 1e-3 * noise(700, 500, seed=1))])
    assert quality.error_db(images, reference).tolist() == pytest.approx([-40, 6.99], abs=0.01)
    fitted = quality.error_db(images, reference.numpy(), fit_gain=True)
    assert fitted[0] < -130
    assert fitted[1] == pytest.approx(-60, abs=0.05)
    assert quality.error_db(reference, reference) == -math.inf


def test_error_by_ring_is_in_metres():
    grid = torchsar.Grid((601, 801), (1.0, 1.0), center=(50, 0, 0), axes=TURNED)
    radius = (grid.points() - grid.center).norm(dim=-1)
    reference = noise(601, 801)
    image = reference * (1 + 10 ** ((radius / 125 - 1e-9).floor().clamp(min=0) - 4))
    edges, errors = quality.error_by_ring(image, reference, grid, rings=4)
    assert edges.tolist() == pytest.approx([125, 250, 375, 500])
    assert errors.tolist() == pytest.approx([-80, -60, -40, -20], abs=0.2)
    gained = quality.error_by_ring(3j * reference[None], reference, fit_gain=True)[1]
    assert gained.shape == (1, 8)
    assert gained.max() < -130


def test_local_maps():
    reference, other = noise(90, 80), noise(90, 80, seed=1)
    image = 2 * np.exp(0.5j) * reference
    assert torch.allclose(quality.coherence(image, reference), torch.tensor(1.0))
    assert torch.allclose(quality.amplitude_ratio(image, reference, (3, 4)), torch.tensor(2.0))
    assert torch.allclose(quality.phase_difference(image, reference), torch.tensor(0.5))
    mixed = torch.stack([0.8 * reference + 0.6 * other, other, 0 * other])
    means = quality.coherence(mixed, reference, 9)[:, 4:-4, 4:-4].mean((1, 2))
    assert means.tolist() == pytest.approx([0.8, 0.886 / 9, 0], abs=0.015)

    changed = reference.clone()
    changed[40, 30] *= -1
    rows, columns = (quality.coherence(changed, reference, (3, 5)) < 0.99999).nonzero().T
    assert (rows.unique().tolist(), columns.unique().tolist()) == ([39, 40, 41], [*range(28, 33)])


def test_multilooking_averages_power_and_moves_the_grid_with_it():
    image = noise(2, 11, 9)
    looked = quality.multilook(image, (2, 4))
    assert looked.shape == (2, 5, 2)
    assert looked[1, 3, 1] == pytest.approx(image[1, 6:8, 4:8].abs().square().mean())
    grid = torchsar.Grid((11, 9), (0.5, -2), center=(1, 2, 3), axes=TURNED, heights=image[0].real)
    centres = grid.points()[:10, :8].reshape(5, 2, 2, 4, 3).mean((1, 3))
    for kind in (grid, torchsar.Grid.from_points(grid.points())):
        assert torch.allclose(quality.multilook_grid(kind, (2, 4)).points(), centres)
    with pytest.raises(ValueError, match="do not fit"):
        quality.multilook(image, 10)


def test_an_interferogram_measures_motion_towards_the_radar():
    geometry = torchsar.Geometry(simulate.straight_track(64, 300.0), 9.4e9, 400e6 / 63, 64)
    former = torchsar.ExactBackprojection(torchsar.Grid((32, 32), 0.3), geometry)
    towards = torch.nn.functional.normalize(geometry.positions.mean(0), dim=0)
    before, after = (former(simulate.point_targets(geometry, d * towards)) for d in (0, 0.002))
    fringes = quality.interferogram(after, before, 4)
    assert fringes.shape == (8, 8)
    assert fringes[4, 4].angle() == pytest.approx(4 * math.pi * 0.002 * 9.6e9 / C, abs=0.01)
    with pytest.raises(TypeError, match="complex images"):
        quality.interferogram(after.abs(), before.abs())
    with pytest.raises(ValueError, match=r"reference must have shape \[..., 32, 32\]"):
        quality.interferogram(after, before[1:])


@pytest.mark.parametrize("gain", [1e-25, 1e25])
def test_local_maps_take_any_scale(gain):
    a = gain * noise(12, 9)
    assert torch.allclose(quality.coherence(2j * a, a), torch.tensor(1.0))
    assert torch.allclose(quality.amplitude_ratio(2j * a, a), torch.tensor(2.0))
    assert torch.allclose(quality.phase_difference(2j * a, a), torch.tensor(np.pi / 2))
