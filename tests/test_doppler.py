"""The Doppler centroid, and the multiple of the pulse rate that it lies in."""

import math
from dataclasses import replace

import pytest
import torch
from strips import C, Flight, lit_echoes

from torchsar.simulate import Antenna
from torchsar.stripmap import RangeMigration, estimate_doppler_centroid, estimate_squint

FLIGHT = Flight(9.6e9, 100e6, 128, 1024, 0.2, 1500.0, 0.04)
PULSE_RATE = C / (2 * 9.6e9 * 0.2)  # as an angle, at broadside


def echoes(squint, bright=0.0):
    """Speckle through a tapered beam, with some bright points in it."""
    former = replace(FLIGHT, squint=squint).former(RangeMigration, window="hamming")
    generator = torch.Generator().manual_seed(0)
    scene = torch.randn(former.grid.shape, dtype=torch.complex64, generator=generator)
    scene[torch.arange(300, 750, 50), torch.arange(9) * 53 % 150 + 5] += bright
    return former.project(scene)


@pytest.mark.parametrize("squint", [0.0, 0.03, -0.11, 0.45])
def test_contrast_resolves_the_ambiguity(squint):
    found = estimate_squint(echoes(squint, bright=60.0), FLIGHT.geometry())
    assert found == pytest.approx(squint, abs=0.005 * PULSE_RATE)


def test_rows_of_reflectors_along_the_track_do_not_mislead_it():
    points = [(220.0 + 1.5 * i, 1500.0 + 8 * j, 0.0) for i in range(8) for j in range(3)]
    samples = lit_echoes(FLIGHT.geometry(), points, Antenna(0.04, 0.087))
    assert estimate_squint(samples, FLIGHT.geometry()) == pytest.approx(0.087, abs=0.1 * PULSE_RATE)


def test_close_pulses_have_no_ambiguity():
    rail = Flight(24e9, 2e9, 32, 256, 0.003, 2.0, 0.3, -0.5)
    samples = lit_echoes(rail.geometry(), [(-0.6, 1.75, 0.0)], Antenna(0.3, -0.5, "hann"))
    assert estimate_squint(samples, rail.geometry()) == pytest.approx(-0.5, abs=0.005)


def test_even_speckle_needs_a_guess():
    samples, geometry = echoes(0.2), FLIGHT.geometry()
    with pytest.raises(ValueError, match="give a guess"):
        estimate_squint(samples, geometry)
    found = estimate_squint(samples, geometry, guess=0.2 + 0.4 * PULSE_RATE)
    assert found == pytest.approx(0.2, abs=0.005 * PULSE_RATE)


def test_hertz_and_batches():
    samples = torch.stack([echoes(0.1, 60.0), 1e20 * echoes(-0.2, 60.0)])
    truth = [2 * 100.0 * math.sin(angle) * 9.6e9 / C for angle in (0.1, -0.2)]  # at 100 m/s
    found = estimate_doppler_centroid(samples, FLIGHT.geometry(), 500.0)
    assert found.tolist() == pytest.approx(truth, abs=2.5)
    other = estimate_doppler_centroid(samples[0], FLIGHT.geometry(), 500.0, guess=0.0)
    assert other == pytest.approx(truth[0] - 500, abs=2.5)


def test_a_reference_range_that_varies_is_taken_out():
    reference = 1500 + 3 * torch.sin(torch.arange(1024.0) / 50).double()
    geometry = FLIGHT.geometry(reference_range=reference)
    turn = 4j * math.pi / C * geometry.frequencies() * (reference[:, None] - 1500)
    found = estimate_squint(echoes(0.1, 60.0) * turn.exp(), geometry)
    assert found == pytest.approx(0.1, abs=0.005 * PULSE_RATE)


@pytest.mark.parametrize("value", [0, math.nan])
def test_samples_with_no_spectrum_are_refused(value):
    with pytest.raises(ValueError, match="not all zero"):
        estimate_squint(torch.full((1024, 128), value + 0j), FLIGHT.geometry())
