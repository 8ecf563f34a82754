"""Three ships in measured RADARSAT-1 echoes (Canadian Space Agency), by each route."""

import numpy as np
import pytest
from strips import decibels, radarsat, response

import torchsar
from torchsar.stripmap import ChirpScaling, RangeMigration, estimate_doppler_centroid

SIDE = 32


def check_ship(data, ship, chip, corner, spacing):
    """`corner` is the position of the chip's first pixel."""
    peak, widths, _ = response(chip)
    miss = np.linalg.lstsq(data.axes.T, np.asarray(corner) - data.position(ship), None)[0]
    assert (abs(miss + peak * spacing) < 1.0).all()  # metres, in a cell of 7.5 x 4.5
    np.testing.assert_allclose(widths * spacing, data.widths[data.ships.index(ship)], rtol=0.1)
    assert chip.abs().max() > 20 * chip.abs().median()


def backproject(data, grid):
    beam = torchsar.Beam.from_doppler(
        data.doppler_centroid,
        2 * data.speed * data.beamwidth / data.wavelength,
        speed=data.speed,
        wavelength=data.wavelength,
    )
    return torchsar.FactorizedBackprojection(grid, data.geometry.with_beam(beam))(data.samples)


def sum_in_beam(data, ship, grid):
    """With a sharp edge, as the Fourier-domain formers have."""
    pulses = data.pulses(ship)
    return torchsar.ExactBackprojection(grid, data.geometry.select(pulses))(data.samples[pulses])


def test_radarsat_factorized_backprojection():
    data, spacing = radarsat(), np.array([4.0, 3.0])
    grid = torchsar.Grid((1200, 900), spacing, center=data.position((1400, 3500)), axes=data.axes)
    image, pixels = backproject(data, grid), grid.points()
    for ship in data.ships:
        i, j = ((np.array(ship[::-1]) - (3500, 1400)) / spacing + (600, 450)).round().astype(int)
        chip = slice(i - SIDE // 2, i + SIDE // 2), slice(j - SIDE // 2, j + SIDE // 2)
        check_ship(data, ship, image[chip], pixels[chip][0, 0], spacing)


@pytest.mark.parametrize("kind", [RangeMigration, ChirpScaling])
def test_radarsat_in_the_fourier_domain(kind):
    data = radarsat()
    former = kind(
        data.geometry,
        squint=data.squint,
        beamwidth=data.beamwidth,
        toward=(0, 1e6, 0),
        swath=(data.near_range, data.near_range + 3200),
    )
    image, pixels, spacing = former(data.samples), former.grid.points(), former.grid.spacing.numpy()
    for ship in data.ships:
        i = round(ship[1] / spacing[0])
        j = int((former.ranges - data.near_range - ship[0]).abs().argmin())
        chip = slice(i - SIDE // 2, i + SIDE // 2), slice(j - SIDE // 2, j + SIDE // 2)
        check_ship(data, ship, image[chip], pixels[chip][0, 0], spacing)
        grid = torchsar.Grid((SIDE, SIDE), spacing, center=pixels[i, j], axes=data.axes)
        assert decibels(image[chip], sum_in_beam(data, ship, grid)) < -25


def test_radarsat_doppler_centroid():
    data = radarsat()
    found = estimate_doppler_centroid(data.samples, data.geometry, data.pulse_rate)
    assert found == pytest.approx(data.doppler_centroid, abs=0.15 * data.pulse_rate)
