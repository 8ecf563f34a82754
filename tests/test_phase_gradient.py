"""Phase gradient autofocus recovers a known error on any geometry, and leaves sharp images be."""

import math
from dataclasses import replace

import numpy as np
import pytest
import scenes
import torch
from cases import SMALL, aliases_allowed, noise
from focus_cases import chip_former, points_in_clutter, residual, seeded

import torchsar
from torchsar import autofocus, quality, simulate


def blur(samples, rms=3.0, **options):
    return simulate.add_phase_errors(samples, rms, generator=seeded(1), **options)


@pytest.fixture(scope="module")
def chip():
    former = chip_former(128)
    return former, points_in_clutter(former)


@pytest.fixture(scope="module")
def gotcha(gotcha_folder):
    collection = torchsar.io.read_gotcha(gotcha_folder)
    former = torchsar.FactorizedBackprojection(torchsar.Grid((512, 512), 0.2), collection.geometry)
    return former, collection.samples


@pytest.mark.parametrize(
    ("name", "limit"),
    [
        *(
            (name, 0.03)
            for name in ("drone", "orbit", "squinted", "north-up", "turned-over", "terrain")
        ),
        *((name, 0.03) for name in ("bistatic", "still-transmitter", "moving-reference")),
        *((name, 0.03) for name in ("off-centre", "shuffled", "dropped", "falling-band")),
        ("rail", 0.04),  # at 5 m, a shift is no longer quite a linear phase
    ],
)
def test_any_geometry(name, limit):
    scene = SMALL[name]()
    scene = replace(
        scene,
        shape=tuple(min(size, 160) for size in scene.shape),
        heights=None if scene.heights is None else scene.heights[:160, :160],
    )
    former = torchsar.ExactBackprojection(scene.grid(), scene.geometry())
    along = (scene.receiver_positions if name == "still-transmitter" else scene.positions)[:, 0]
    curve = simulate.smooth_noise((2000,), 3.0, generator=seeded(1))
    truth = torch.from_numpy(np.interp(along, np.linspace(along.min(), along.max(), 2000), curve))
    blurred = autofocus.remove_phase(points_in_clutter(former), -truth)
    assert residual(autofocus.phase_gradient(former, blurred), truth, along) < limit


@pytest.mark.parametrize("kind", [torchsar.FactorizedBackprojection, torchsar.PolarFormat])
def test_any_former_under_a_window(kind, chip):
    blurred, truth = blur(chip[1])
    assert (
        residual(autofocus.phase_gradient(chip_former(128, kind, window="taylor"), blurred), truth)
        < 0.03
    )


def test_samples_that_are_already_tapered(chip):
    taper = torch.hamming_window(128, periodic=False)
    blurred, truth = blur(chip[1] * taper[:, None] * taper)
    assert residual(autofocus.phase_gradient(chip[0], blurred), truth) < 0.04


def test_a_batch_of_tracks_and_free_points_given_to_the_call():
    tracks = simulate.straight_track(96, 400.0, heading=[0.0, 1.0, 2.5], squint=[0.0, 0.3, -0.5])
    geometry = torchsar.Geometry(tracks, 9.4e9, 400e6 / 96, 96)
    former = torchsar.ExactBackprojection(torchsar.Grid((96, 96), 0.25))
    blurred, truth = blur(points_in_clutter(former, geometry, batch=(2, 3), decibels=38))
    free = torchsar.Grid.from_points(former.grid.points())
    estimate = autofocus.phase_gradient(former, blurred, geometry, free)
    assert estimate.shape == (2, 3, 96)
    assert residual(estimate, truth) < 0.03


def test_items_do_not_disturb_each_other(chip):
    former, samples = chip
    blurred, truth = blur(samples)
    batch = torch.stack([1e-12 * blurred, 0 * samples, noise(128, 128), 1e12 * blurred])
    estimate = autofocus.phase_gradient(former, batch)
    assert residual(estimate[[0, 3]], truth) < 0.03
    assert not estimate[1:3].any()


def test_blank_pulses(chip):
    blurred, truth = blur(chip[1], cycles=2)
    blanked, kept = simulate.drop_pulses(blurred, 0.2, generator=seeded(2))
    kept[:3], blanked[:3] = False, 0
    estimate = autofocus.phase_gradient(chip[0], blanked)
    assert estimate.isfinite().all()
    assert residual(estimate[kept], truth[kept], kept.nonzero()[:, 0]) < 0.04


@pytest.mark.parametrize("rms", [0.2, 0.6])
def test_an_error_that_changes_at_every_pulse(chip, rms):
    blurred, truth = blur(chip[1], rms, cycles=math.inf)
    assert residual(autofocus.phase_gradient(chip[0], blurred), truth) < 0.05


def test_a_lattice_of_equal_points_is_not_merged():
    former = chip_former(192, torchsar.FactorizedBackprojection)
    # Each row is then much like one scatterer under a fast phase error.
    lattice = [(x, y, 0.0) for x in range(-18, 19, 9) for y in range(-18, 19, 9)]
    blurred, truth = blur(simulate.point_targets(former.geometry, lattice), cycles=2)
    assert residual(autofocus.phase_gradient(former, blurred), truth) < 0.03


def test_a_point_comes_back_where_it_was_at_its_full_height():
    former = chip_former()
    samples = simulate.point_targets(former.geometry, [1.3, -2.1, 0], dtype=torch.complex128)
    blurred = blur(samples)[0]
    before = blurred.clone()
    estimate = autofocus.phase_gradient(former, blurred.requires_grad_())
    assert (estimate.dtype, estimate.requires_grad) == (torch.float64, False)
    assert torch.equal(blurred, before)
    response = quality.point_response(former(autofocus.remove_phase(before, estimate)), former.grid)
    assert response.position == pytest.approx((1.3, -2.1, 0), abs=0.005)
    assert response.magnitude == pytest.approx(96**2, rel=2e-3)


@pytest.mark.parametrize("decibels", [-100, 20, 35, 80])
def test_a_sharp_image_stays_sharp(decibels):
    former = chip_former()
    samples = points_in_clutter(former, decibels=decibels, batch=(3,))
    assert autofocus.phase_gradient(former, samples).std(-1).max() < 0.03


def test_faint_ripple_is_removed_on_request(chip):
    former, samples = chip
    blurred, slow = blur(samples, cycles=1)
    ripple = 0.1 * torch.cos(math.tau * 25 * torch.arange(128) / 128)
    blurred = autofocus.remove_phase(blurred, -ripple)
    assert residual(autofocus.phase_gradient(former, blurred), slow) < 0.03
    assert residual(autofocus.phase_gradient(former, blurred, ripple=0), slow + ripple) < 0.03


def test_gotcha(gotcha):
    former, samples = gotcha
    blurred, truth = blur(samples)
    assert residual(autofocus.phase_gradient(former, blurred), truth) < 0.1
    # Most of that is the collection's own error, which is found with or without the added one.
    own, both = (autofocus.phase_gradient(former, part, ripple=0) for part in (samples, blurred))
    assert residual(both - own, truth) < 0.05
    sharpened = former(autofocus.remove_phase(samples, own))
    assert autofocus.entropy_loss(sharpened) < autofocus.entropy_loss(former(samples))


def test_a_glint_on_a_dark_grid_does_not_blur_the_scene(gotcha):
    former, samples = gotcha
    field = torchsar.Grid((256, 256), 0.2, center=(25, 25, 0))
    assert autofocus.phase_gradient(former, samples, grid=field).std() < 0.15


@pytest.mark.parametrize(
    ("pulses", "count", "shape"), [(1, 8, (4, 4)), (8, 1, (1, 1)), (9, 3, (1, 30))]
)
def test_tiny_jobs_give_a_finite_phase(pulses, count, shape):
    scene = replace(scenes.chip(pulses), num_frequencies=count, shape=shape)
    with aliases_allowed():
        former = torchsar.ExactBackprojection(scene.grid(), scene.geometry())
    assert autofocus.phase_gradient(former, noise(2, pulses, count)).isfinite().all()
    assert autofocus.phase_gradient(former, noise(0, pulses, count)).shape == (0, pulses)


def test_refusals(chip):
    former, samples = chip
    spoiled = samples.clone()
    spoiled[7, 3] = math.nan
    circle = torchsar.Geometry(simulate.circular_track(128), 9.6e9, 6e6, 128)
    for arguments, message in [
        ((former, spoiled), "pulse 7 has NaN"),
        ((former, samples[:50]), r"samples must have shape \[..., 128, 128\]"),
        ((torchsar.ExactBackprojection(former.grid), samples), "geometry is missing"),
        ((former, samples, circle), "over 120 degrees"),
        ((former, samples, former.geometry.with_beam(torchsar.Beam(0.02))), "this beam moves"),
    ]:
        with pytest.raises(ValueError, match=message):
            autofocus.phase_gradient(*arguments)
    with pytest.raises(TypeError, match="former must be a FactorizedBackprojection"):
        autofocus.phase_gradient(samples, former)
    with pytest.raises(ValueError, match="ripple must be"):
        autofocus.phase_gradient(former, samples, ripple=-1)
    with pytest.raises(ValueError, match="phase must have shape"):
        autofocus.remove_phase(samples, torch.zeros(95))
