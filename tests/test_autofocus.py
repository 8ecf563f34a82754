"""The losses, the optimizers that descend them, and the refocusing of moving targets."""

import math

import pytest
import torch
from cases import noise, relative_error
from focus_cases import chip_former, points_in_clutter, residual, seeded

import torchsar
from torchsar import autofocus, quality, simulate

LOSSES = [autofocus.entropy_loss, autofocus.sharpness_loss]


@pytest.mark.parametrize("loss", LOSSES)
def test_a_loss_is_the_log_of_how_many_pixels_share_the_power(loss):
    images = torch.zeros(5, 4, 6, dtype=torch.complex64)
    images[0, 1, 2], images[1, :2, :3], images[2, :2], images[3] = 3j, 1e30, 1e-30j, 1
    losses = loss(images.requires_grad_())
    assert losses.exp().tolist() == pytest.approx([1, 6, 12, 24, 24], rel=1e-5)
    assert torch.autograd.grad(losses.sum(), images)[0].isfinite().all()
    assert torch.autograd.gradcheck(loss, noise(2, 3, 3, dtype=torch.complex128).requires_grad_())


def test_the_losses_follow_their_formulas():
    image = torch.tensor([[1.0, 3.0]]).sqrt()
    assert autofocus.entropy_loss(image) == pytest.approx(math.log(4) - 0.75 * math.log(3))
    assert autofocus.sharpness_loss(image.numpy()) == pytest.approx(math.log(1.6))


def test_fit_phase_descends_from_zero():
    former = chip_former(48)
    samples = points_in_clutter(former, points=12, decibels=40, batch=(2,))
    blurred, truth = simulate.add_phase_errors(samples, 1.0, cycles=1, generator=seeded(1))
    with torch.inference_mode():
        found = autofocus.fit_phase(former, blurred * 1, terms=12, start=torch.zeros(48))
    assert residual(found, truth) < 0.04


def test_fit_phase_starts_from_phase_gradient_and_can_free_every_pulse():
    former = chip_former(64)
    samples = points_in_clutter(former, decibels=45)
    blurred, smooth = simulate.add_phase_errors(samples, 3.0, generator=seeded(1))
    blurred, rough = simulate.add_phase_errors(blurred, 0.07, cycles=math.inf, generator=seeded(2))
    assert residual(autofocus.fit_phase(former, blurred, terms=None), smooth + rough) < 0.04


def test_fit_phase_lowers_the_loss_that_it_is_given():
    former, loss = chip_former(48), autofocus.sharpness_loss
    samples = points_in_clutter(former, points=12, batch=(3,))
    blurred = simulate.add_phase_errors(samples, 2.0, cycles=2, generator=seeded(1))[0]
    phases = [autofocus.fit_phase(former, blurred, loss=kind, steps=20) for kind in LOSSES]
    other, own = loss(former(autofocus.remove_phase(blurred, torch.stack(phases))))
    assert (own < other).all()


def test_fit_phase_works_under_a_moving_beam():
    track = simulate.straight_track(256, 48.0, ground_range=200.0, altitude=100.0)
    geometry = torchsar.Geometry(track, 5.9e9, 300e6 / 48, 48, beam=torchsar.Beam(0.08))
    former = torchsar.ExactBackprojection(torchsar.Grid((128, 24), (0.2, 0.4)), geometry)
    points = torch.rand(14, 3, generator=seeded(0)).sub(0.5) * torch.tensor([24, 8, 0])
    samples = simulate.point_targets(geometry, points)
    blurred = simulate.add_phase_errors(samples, 1.5, cycles=2, generator=seeded(1))[0]
    focused = autofocus.remove_phase(blurred, autofocus.fit_phase(former, blurred, terms=16))
    clean, before, after = autofocus.entropy_loss(former(torch.stack([samples, blurred, focused])))
    assert after - clean < 0.1 * (before - clean)


def test_fit_track_mends_what_a_phase_cannot():
    track = simulate.straight_track(192, 4.0, ground_range=14.0, altitude=10.0)
    known = torchsar.Geometry(track, 9.3e9, 600e6 / 64, 64)
    true, error = simulate.add_position_errors(known, 0.015, cycles=1, generator=seeded(2))
    former = torchsar.ExactBackprojection(torchsar.Grid((128, 48), (0.05, 0.25)), known)
    samples = points_in_clutter(former, true)
    offset = autofocus.fit_track(former, samples)
    assert (offset - error)[:, 1:].std(0).max() < 0.0015
    turned = autofocus.remove_phase(samples, autofocus.phase_gradient(former, samples))
    images = former(samples, true), former(samples, known.shifted(offset)), former(turned)
    clean, by_track, by_phase = autofocus.entropy_loss(torch.stack(images))
    assert by_track < clean + 0.02 < by_phase - 0.2


def test_descent_refuses_bad_options():
    former, samples = chip_former(16), noise(16, 16)
    with pytest.raises(ValueError, match="loss must give a number for each"):
        autofocus.fit_phase(former, samples, loss=lambda image: image.abs().sum())
    with pytest.raises(ValueError, match=r"start must have shape \[..., 16, 3\]"):
        autofocus.fit_track(former, samples, start=torch.zeros(16))
    with pytest.raises(ValueError, match="steps must be at least 1"):
        autofocus.fit_phase(former, samples, steps=0)


@pytest.fixture(scope="module")
def orbit():
    geometry = torchsar.Geometry(simulate.orbital_track(192, 23e3), 9.43e9, 337e6 / 64, 64)
    former = torchsar.ExactBackprojection(torchsar.Grid((64, 32), (0.4, 0.55)), geometry)
    return former, torch.linspace(-1.5, 1.5, 192, dtype=torch.float64)


def test_a_mover_is_refocused_where_it_was_at_time_zero(orbit):
    former, times = orbit
    velocity = torch.tensor([2.0, -1.5, 0.0], dtype=torch.float64)
    moving = simulate.moving_targets(former.geometry, [3, 2, 0], velocity, times)
    still = former(simulate.point_targets(former.geometry, [3, 2, 0]))
    chip = autofocus.refocus(former, moving, times, velocity, follow=False)
    assert quality.point_response(chip.image, former.grid).position == pytest.approx(
        (3, 2, 0), abs=0.01
    )
    assert relative_error(chip.image.abs(), still.abs()) < 0.01

    # The slope of the loss points from a wrong velocity to the right one.
    guess = (velocity + torch.tensor([0.1, 0, 0])).requires_grad_()
    image = autofocus.refocus(former, moving, times, guess, follow=False).image
    assert torch.autograd.grad(autofocus.sharpness_loss(image), guess)[0][0] > 0


def test_ships_at_3_metres_a_second_from_orbit(orbit):
    former, times = orbit
    headings = torch.tensor([0.0, 50.0, 200.0], dtype=torch.float64).deg2rad()
    forward = torch.stack([headings.cos(), headings.sin(), 0 * headings], -1)[:, None]
    # Motion away from the radar displaces each ship along the track, onto the grid.
    middle = former.geometry.positions.mean(0)
    places = torch.tensor([1.0, 0, 0]) * (3 * forward @ -middle)[..., None] / (23e3 * 191 / 192 / 3)
    hulls = places + forward * torch.tensor([-6.0, -2.5, 0, 4, 6.5])[:, None]
    echoes = simulate.moving_targets(
        former.geometry, hulls, 3 * forward, times, [1, 0.7, 2, 1, 0.5]
    )
    sea = simulate.clutter(former, torch.full((3, 64, 32), 1e-3), generator=seeded(0))

    found = autofocus.search_speed(former, echoes + sea, times, headings, torch.arange(-5, 5, 0.45))
    assert found.losses.shape == (23, 3)
    assert (found.velocity - 3 * forward[:, 0]).norm(dim=-1).max() < 0.1
    for image, displacement, place in zip(found.image, found.displacement, places, strict=True):
        mast = quality.point_response(image, former.grid)
        assert mast.magnitude > 0.9 * 2 * 192 * 64
        assert (torch.tensor(mast.position) + displacement - place[0]).norm() < 3


def test_search_velocity_forms_every_chip_in_one_call(orbit):
    former, times = orbit
    moving = simulate.moving_targets(former.geometry, [0, 0, 0], [-2, 0, 0], times)
    shapes = []
    with former.register_forward_hook(lambda _, given, image: shapes.append(image.shape)):
        found = autofocus.search_velocity(former, moving, times, [(v, 0, 0) for v in range(-3, 4)])
    assert shapes == [(7, 64, 32)]
    assert found.velocity.tolist() == [-2, 0, 0]
    assert (found.speed, found.losses.argmin()) == (2, 1)


def test_searches_refuse_bad_input(orbit):
    former, times = orbit
    samples = noise(192, 64)
    with pytest.raises(ValueError, match=r"times must have shape \[..., 192\]"):
        autofocus.refocus(former, samples, times[1:], [1, 0, 0])
    with pytest.raises(ValueError, match="times must differ"):
        autofocus.refocus(former, samples, 0 * times, [1, 0, 0])
    with pytest.raises(ValueError, match="candidates"):
        autofocus.search_velocity(former, samples, times, [1, 0, 0])
    with pytest.raises(ValueError, match="rising order"):
        autofocus.search_speed(former, samples, times, 0.0, [3, 2, 1])
    for loss, message in [("entropy", "be a function"), (lambda _: 1.0, "give a real")]:
        with pytest.raises(TypeError, match=f"loss must {message}"):
            autofocus.search_speed(former, samples, times, 0.0, [1, 2], loss=loss)
    with pytest.raises(ValueError, match="a number for each of 2 images"):
        autofocus.search_speed(former, samples, times, 0.0, [1, 2], loss=lambda x: x.abs().sum())


@pytest.mark.parametrize(("heading", "speed"), [(0.0, 3.0), (math.pi / 2, 0.0)])
def test_a_speed_that_the_search_cannot_find_is_warned_of(orbit, heading, speed):
    former, times = orbit
    echo = simulate.moving_targets(former.geometry, [0, 0, 0], [speed, 0, 0], times)
    with pytest.warns(torchsar.SamplingWarning, match="speed is unknown for 1 of 1"):
        autofocus.search_speed(former, echo, times, heading, [-2, -1, 0, 1, 2])


def test_a_still_target_may_be_the_first_candidate(orbit):
    former, times = orbit
    echo = simulate.point_targets(former.geometry, [0, 0, 0])
    assert autofocus.search_speed(former, echo, times, 0.0, [0, 1, 2]).speed == 0


def test_nothing_is_fitted_to_speckle():
    former = chip_former(48)
    speckle, points = (points_in_clutter(former, points=8, decibels=db) for db in (-100, 35))
    blurred, truth = simulate.add_phase_errors(points, 0.5, generator=seeded(1))
    samples = torch.stack([speckle, blurred])
    phase = autofocus.fit_phase(former, samples, steps=20, start=torch.zeros(48))
    assert not phase[0].any()
    assert residual(phase[1], truth) < 0.1
    assert not autofocus.fit_track(former, speckle, steps=10).any()
