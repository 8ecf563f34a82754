"""Range migration and chirp scaling, against the float64 sum and against theory."""

import copy
import math
import pickle
import re
from dataclasses import replace

import numpy as np
import pytest
import torch
from strips import C, Flight, decibels, direct_sum, lit_echoes, response

import torchsar
from torchsar import backends, raw, simulate
from torchsar.stripmap import ChirpScaling, RangeMigration

BOTH = pytest.mark.parametrize("kind", [RangeMigration, ChirpScaling])
AIRBORNE = Flight(9.6e9, 100e6, 96, 640, 0.2, 2400.0, 0.04)
FLIGHTS = {
    "airborne": AIRBORNE,
    "ahead": replace(AIRBORNE, squint=0.2),
    "one edge abeam": replace(AIRBORNE, squint=0.0200001),
    "far behind": replace(AIRBORNE, squint=-0.6),
    "orbit": Flight(5.3e9, 30e6, 129, 801, 5.6, 990e3, 0.004, -0.0276),
    "full pulse rate": replace(AIRBORNE, spacing=0.42, pulses=320, squint=0.4),
    "short track": replace(AIRBORNE, pulses=100, squint=0.1),
    "wide band": Flight(1.3e9, 200e6, 128, 768, 0.2, 400.0, 0.3, 0.1),
    "rail": Flight(24e9, 2e9, 64, 192, 0.003, 4.0, 1.0),
}
TINY = Flight(9.6e9, 100e6, 24, 12, 0.2, 100.0, 0.03, 0.1)


def noise(*shape, dtype=torch.complex128, seed=0):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(seed))


def errors(flight, former, dtype=torch.complex64):
    """About targets at both ends of the swath, in its middle, and at both ends of the strip."""
    (rows, columns), pixels, geometry = former.grid.shape, former.grid.points(), former.geometry
    places = [(rows // 2, 2), (rows // 2 + 7, columns - 3), (rows // 2 - 9, columns // 2)]
    places += [(2, columns // 2 - 9), (rows - 3, columns // 2 + 9)]
    targets = torch.stack([pixels[place] for place in places]) + torch.tensor([0.03, 0.02, 0])
    samples = lit_echoes(
        geometry, targets, simulate.Antenna(flight.beamwidth, flight.squint, "hann")
    )
    image = former(samples.to(dtype))
    assert image.dtype == dtype
    chips = [(slice(i - 2, i + 3), slice(j - 1, j + 2)) for i, j in places]
    truth = direct_sum(geometry, samples, torch.cat([pixels[c].reshape(-1, 3) for c in chips]))
    return [decibels(image[c].flatten(), t) for c, t in zip(chips, truth.split(15), strict=True)]


@pytest.mark.parametrize("name", FLIGHTS)
def test_range_migration_is_the_direct_sum(name):
    most = -55 if name == "rail" else -63  # its track is only 6 Fresnel lengths long
    assert max(errors(FLIGHTS[name], FLIGHTS[name].former(RangeMigration))) < most


@pytest.mark.parametrize(
    ("name", "at_the_ends"),
    [("airborne", -65), ("orbit", -65), ("one edge abeam", -65), ("ahead", -45),
     ("short track", -55), ("full pulse rate", -33), ("far behind", -25)],
)  # fmt: skip
def test_chirp_scaling_is_the_direct_sum_but_for_its_misfit(name, at_the_ends):
    found = errors(FLIGHTS[name], FLIGHTS[name].former(ChirpScaling))
    assert max(found) < at_the_ends
    assert found[2] < -63


@BOTH
def test_any_frame_order_and_reference(kind):
    """A climbing track on a heading, a falling band, and each pulse referred to the scene."""
    track = simulate.straight_track(640, 128.0, ground_range=2e3, altitude=1.3e3, heading=2.0)
    track[:, 2] += torch.linspace(0, 5, 640, dtype=torch.float64)
    geometry = torchsar.Geometry(track, 9.65e9, -1e6, 97)
    former = kind(geometry, squint=-0.02, beamwidth=0.04)
    pixels = former.grid.points()
    normal = torch.linalg.cross(*former.grid.axes)
    assert abs(normal @ former.grid.center) < 1e-6  # the plane holds the origin
    antenna = simulate.Antenna(0.04, -0.02, "hann")
    samples = lit_echoes(geometry, pixels[300, 40][None], antenna)
    truth = direct_sum(geometry, samples, pixels[297:304, 38:43].reshape(-1, 3))
    assert decibels(former(samples)[297:304, 38:43].flatten(), truth) < -65


def test_the_ground_grid_has_the_same_ranges_on_the_same_side():
    track = simulate.straight_track(12, 2.4, ground_range=90.0, altitude=50.0, heading=2.0)
    track[:, 2] += torch.linspace(0, 0.5, 12, dtype=torch.float64)
    geometry = torchsar.Geometry(track, 9.6e9, 4e6, 24)
    former = RangeMigration(geometry, squint=0.1, beamwidth=0.03)
    slant, ground = (g.points().reshape(-1, 3) for g in (former.grid, former.ground_grid(3.0)))
    torch.testing.assert_close(geometry.ranges(ground), geometry.ranges(slant))
    assert (ground[:, 2] - 3).abs().max() < 1e-9
    assert (ground - slant).norm(dim=-1).max() < 30
    with pytest.raises(ValueError, match="do not reach"):
        former.ground_grid(-40.0)


@BOTH
def test_white_samples_under_a_window_that_spans_the_beam(kind):
    """Every pixel counts here, so this also shows that nothing wraps round the strip's ends."""
    flight = replace(AIRBORNE, squint=0.05, frequencies=48)
    former, geometry = flight.former(kind, window=("kaiser", 8)), flight.geometry()
    samples, random = noise(640, 48), np.random.default_rng(0)
    i, j = (np.r_[0, 0, n - 1, n - 1, random.integers(n, size=60)] for n in former.grid.shape)
    points = former.grid.points()[i, j].numpy()
    sight = points - geometry.positions.numpy()[:, None]
    x = (np.arctan2(sight[..., 0], sight[..., 1]) - flight.squint) / (flight.beamwidth / 2)
    weights = np.i0(8 * np.sqrt(np.maximum(1 - x * x, 0))) / np.i0(8) * (abs(x) <= 1)
    truth = direct_sum(geometry, samples * torch.tensor(np.kaiser(48, 8)), points, weights)
    assert decibels(former(samples)[i, j], truth) < -38


@BOTH
def test_given_weights_multiply_the_samples(kind):
    pulses, frequencies, samples = noise(12).real, noise(24).imag, noise(12, 24)
    geometry = torchsar.Geometry(TINY.track(), 9.6e9, -4e6, 24, reference_range=100.0)
    torch.testing.assert_close(
        TINY.former(kind, geometry, window=(pulses, frequencies))(samples),
        TINY.former(kind, geometry)(samples * pulses[:, None] * frequencies),
    )


@pytest.fixture(scope="module", params=[0.0, 0.15], ids=["broadside", "squinted"])
def three_targets(request):
    """Raw echoes of targets at near, middle and far range, compressed."""
    flight = Flight(9.6e9, 100e6, 0, 1536, 0.2, 4500.0, 0.05, request.param)
    chirp, track = raw.Chirp(flight.carrier, 25e12, 4e-6), flight.track()
    sight = torch.tensor([math.sin(flight.squint), math.cos(flight.squint), 0]).double()
    targets = track[768] + torch.tensor([[4100.3], [4500.0], [4899.1]]) * sight
    options = {"sample_rate": 120e6, "near_range": 4050.0}
    antenna = simulate.Antenna(flight.beamwidth, flight.squint)
    echoes = simulate.chirp_echoes(
        track, targets, chirp=chirp, num_samples=1200, antenna=antenna, **options
    )
    return flight, targets, *raw.from_chirp(echoes, track, chirp, **options)


@BOTH
def test_point_targets_at_near_middle_and_far_range(kind, three_targets):
    flight, targets, samples, geometry = three_targets
    former = flight.former(kind, geometry, swath=(4050, 4950))
    image, grid = former(samples), former.grid
    spacing, cosine = grid.spacing.numpy(), math.cos(flight.squint)
    theory = 0.88589 * C / 2 / np.array([flight.carrier * flight.beamwidth, flight.bandwidth])
    for target in targets:
        place = torch.linalg.lstsq(grid.axes.T, target - grid.center).solution.numpy() / spacing
        place += np.array(grid.shape) // 2
        i, j = corner = np.round(place).astype(int) - 24
        across_sight = -math.sin(flight.squint) * spacing[0] / spacing[1]
        peak, widths, sidelobes = response(image[i : i + 48, j : j + 48], across_sight)
        np.testing.assert_allclose(corner + peak, place, atol=0.03)
        np.testing.assert_allclose(widths * spacing * [cosine, 1], theory, rtol=0.02)
        np.testing.assert_allclose(sidelobes, -13.26, atol=0.3)


@BOTH
def test_a_swath_picks_columns_of_the_same_lattice(kind):
    whole, part = AIRBORNE.former(RangeMigration), AIRBORNE.former(kind, swath=(2410, 2440))
    assert 2410 <= part.ranges[0] < 2410 + part.grid.spacing[1]
    assert 2440 >= part.ranges[-1] > 2440 - part.grid.spacing[1]
    kept = (whole.ranges >= 2410) & (whole.ranges <= 2440)
    torch.testing.assert_close(part.grid.points(), whole.grid.points()[:, kept])
    point = part.grid.points()[320, 9][None]
    samples = lit_echoes(whole.geometry, point, simulate.Antenna(0.04, pattern="hann"))
    assert decibels(part(samples), whole(samples)[:, kept]) < -55


@BOTH
def test_project_is_the_adjoint(kind):
    track = simulate.straight_track(320, 134.4, ground_range=2400.0, altitude=0.0, squint=0.4)
    geometry = torchsar.Geometry(track, 9.65e9, -1e6, 97)
    former = kind(geometry, squint=0.4, beamwidth=0.04, window=(noise(320).real, noise(97).real))
    samples, image = noise(320, 97), noise(*former.grid.shape, seed=1)
    forward, back = (
        (former(samples) * image.conj()).sum(),
        (samples * former.project(image).conj()).sum(),
    )
    assert abs(forward / back - 1) < 1e-9


@BOTH
def test_gradients_and_transforms(kind):
    former, samples = TINY.former(kind), noise(12, 24).requires_grad_()
    assert torch.autograd.gradcheck(former, samples, fast_mode=True, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(former, samples, fast_mode=True)
    batch = noise(12, 3, 24)
    each = torch.func.vmap(torch.func.grad(lambda x: former(x).abs().square().sum()), 1)(batch)
    torch.testing.assert_close(each, 2 * former.project(former(batch.transpose(0, 1))))


@BOTH
def test_the_plain_kernels_of_other_devices_agree(kind, monkeypatch):
    former, samples = (
        TINY.former(kind, TINY.geometry(reference_range=np.linspace(99, 101, 12))),
        noise(12, 24),
    )
    image, plain = former(samples), backends.choose("torch", samples.device)
    echo = former.project(image)
    monkeypatch.setattr(backends, "choose", lambda *_: plain)
    torch.testing.assert_close(former(samples), image)
    torch.testing.assert_close(former.project(image), echo)


@BOTH
def test_batches_views_and_copies(kind):
    former, samples = TINY.former(kind), noise(2, 150, 12, 24, dtype=torch.complex64)
    kept = samples.clone()
    with torch.inference_mode():
        image = former(samples)
    assert image.shape == (2, 150, *former.grid.shape)
    assert torch.equal(samples, kept)
    last = samples[1, -1]
    for other in (former, pickle.loads(pickle.dumps(former)), copy.deepcopy(former).half()):
        assert decibels(other(last.conj().mT.contiguous().mT.conj()), image[1, -1]) < -110
    assert former(samples[:0]).shape == (0, 150, *former.grid.shape)
    assert former(samples.to("meta")).shape == image.shape
    assert not former.state_dict()
    assert "squint=0.1" in repr(former)


@BOTH
def test_a_slight_sway_is_compensated_and_more_is_refused(kind):
    wave = torch.sin(torch.arange(640.0) / 20).double()[:, None] * torch.tensor([0, 1, 0])
    former = AIRBORNE.former(kind, AIRBORNE.geometry(AIRBORNE.track() + 1.5e-3 * wave))
    assert max(errors(AIRBORNE, former, torch.complex128)) < -60
    with pytest.raises(ValueError, match=r"departs .* would defocus .* FactorizedBackprojection"):
        AIRBORNE.former(kind, AIRBORNE.geometry(AIRBORNE.track() + 3e-3 * wave))


@BOTH
@pytest.mark.parametrize(
    "geometry",
    [
        AIRBORNE.geometry(simulate.orbital_track(640, 3500.0)),
        AIRBORNE.geometry(simulate.circular_track(640, 0.02)),
        AIRBORNE.geometry(AIRBORNE.track()[torch.arange(640) != 300]),
        AIRBORNE.geometry(receiver_positions=[0, 0, 10]),
        AIRBORNE.geometry(AIRBORNE.track().expand(2, -1, -1)),
        AIRBORNE.geometry(0 * AIRBORNE.track()),
        torchsar.Geometry(AIRBORNE.track(), 9.6e9 + 1e6 * np.arange(640), 1e6, 8),
    ],
    ids=["orbit", "arc", "dropped pulse", "bistatic", "batch", "still", "hopping"],
)
def test_other_geometries_are_sent_to_backprojection(kind, geometry):
    with pytest.raises(ValueError, match="Use FactorizedBackprojection"):
        AIRBORNE.former(kind, geometry)


def test_chirp_scaling_refuses_a_swath_that_it_would_blur_and_names_one_that_works():
    flight = FLIGHTS["wide band"]
    with pytest.raises(ValueError, match=r"would defocus.*RangeMigration") as caught:
        flight.former(ChirpScaling, swath=(365, 435), beamwidth=0.38, oversampling=3)
    depth = float(str(caught.value).split("can form ")[1].split()[0])
    swath = 400 - depth / 2, 400 + depth / 2
    former = flight.former(ChirpScaling, swath=swath, beamwidth=0.38, oversampling=3)
    assert max(errors(flight, former)) < -20
    with pytest.raises(ValueError, match="wrap round"):
        AIRBORNE.former(ChirpScaling, swath=(2329, 2471))


@BOTH
def test_a_low_pulse_rate_warns_where_the_ghosts_are(kind):
    flight = replace(AIRBORNE, spacing=0.6, pulses=400, frequencies=32)
    with pytest.warns(torchsar.SamplingWarning, match=r"0\.651 of the Doppler") as caught:
        former = flight.former(kind)
    near, far = map(float, re.findall(r"([\d.]+) m (?:before|at the far)", str(caught[0].message)))
    column = former.grid.shape[1] // 2
    target = former.grid.points()[200, column][None]
    image = former(lit_echoes(former.geometry, target, simulate.Antenna(0.04))).abs()[:, column]
    for ghost in (200 - image[:150].argmax(), 50 + image[250:].argmax()):
        assert abs(ghost * 0.6 - (near + far) / 2) < 0.6
    assert image[:150].max() > 0.1 * image[200]


@BOTH
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"squint": 5.0}, "radians"),
        ({"beamwidth": 0}, "beamwidth must be finite and positive"),
        ({"squint": math.nan}, "squint must be finite"),
        ({"toward": (9, 0, 0)}, "line of flight"),
        ({"swath": (90, 80)}, "two rising ranges"),
        ({"swath": (10, 900)}, "repeat every"),
        ({"oversampling": 0.5}, "from 1 to 64"),
        ({"window": "box"}, "unknown window"),
        ({"geometry": TINY.geometry().shifted(torch.zeros(3, requires_grad=True))}, "constant"),
    ],
)
def test_bad_options_name_their_cause(kind, options, message):
    with pytest.raises(ValueError, match=message):
        TINY.former(kind, **options)


@BOTH
def test_bad_samples_name_their_cause(kind):
    former = TINY.former(kind)
    with pytest.raises(ValueError, match=r"samples must have shape \[..., 12, 24\]"):
        former(noise(24, 12))
    with pytest.raises(TypeError, match="complex"):
        former(noise(12, 24).real)
    with pytest.raises(torchsar.TooLargeError):
        former(noise(12, 24).expand(10**10, -1, -1))


@BOTH
@pytest.mark.parametrize("swath", [(2.38, 2.42), (2310, 2400), (2380, 2490), (2500, 2600)])
def test_a_swath_that_the_samples_do_not_hold_is_warned_of(kind, swath):
    with pytest.warns(torchsar.SamplingWarning, match="hold the 143.9 m about a range of 2400 m"):
        AIRBORNE.former(kind, swath=swath)


def test_clutter_through_a_strip():
    former = AIRBORNE.former(RangeMigration, swath=(2380, 2420))
    ground = torch.zeros(former.grid.shape)
    ground[300, 11] = 1
    image = former(simulate.clutter(former, ground, generator=torch.Generator().manual_seed(0)))
    assert image.abs().argmax() == ground.argmax()
    with pytest.raises(TypeError, match="its own geometry and grid"):
        simulate.clutter(former, ground, former.geometry)
