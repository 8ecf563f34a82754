"""Raw echoes become the formers' signal model, whose truth is `point_targets`."""

import math

import numpy as np
import pytest
import torch

from torchsar import raw, simulate

C = 299_792_458.0
TRACK = simulate.straight_track(6, 40.0, ground_range=4000.0, altitude=3000.0)
POINTS = [[0.0, 0.0, 0.0], [5.0, 130.3, 0.0], [-9.0, -171.7, 2.0]]
GAINS = np.array([1, 0.5j, -0.8])
PULSED = {"sample_rate": 60e6, "near_range": 4800.0}
RAIL = simulate.straight_track(6, 2.0, ground_range=60.0, altitude=2.0)
NEARBY = [[0.0, 0.0, 0.0], [3.0, -45.0, 0.0], [-2.0, 51.0, 0.0]]


def chirp(sign=1):
    return raw.Chirp(9.6e9, sign * 5e12, 10e-6)


def pulsed(pulse, positions=TRACK, points=POINTS, gains=GAINS, **options):
    options = PULSED | {"num_samples": 800} | options
    return simulate.chirp_echoes(positions, points, gains, chirp=pulse, **options)


def error(samples, geometry, points=POINTS, gains=GAINS, trim=0.05):
    """Against the signal model, away from the band's edges, where a finite pulse rings."""
    truth = simulate.point_targets(geometry, points, gains)
    edge = int(trim * geometry.num_frequencies)
    inner = slice(edge, geometry.num_frequencies - edge)
    return ((samples - truth)[..., inner].norm() / truth[..., inner].norm()).item()


def test_the_simulator_follows_its_formula():
    ranges = np.linalg.norm(TRACK.numpy()[:, None] - POINTS, axis=-1)[..., None]
    t = np.arange(800) / 60e6 - 2 * (ranges - 4800) / C
    phase = np.pi * 5e12 * (t - 5e-6) ** 2 - 4 * np.pi * 9.6e9 * ranges / C
    truth = GAINS @ (np.exp(1j * phase) * (t >= 0) * (t < 10e-6))
    np.testing.assert_allclose(pulsed(chirp(), dtype=torch.complex128), truth, atol=1e-8)


# A pulse with sharp ends has a rippled spectrum, and tails that the sampling folds into the band.
# They are sqrt(rate) / (2 pi 8 MHz) = 4.5% of the signal where the comparison begins.
FOLDED = 0.06


def test_equalizing_is_exact_for_an_echo_that_begins_on_a_sample():
    near = TRACK.norm(dim=-1) - 37 * C / 120e6
    echoes = pulsed(chirp(), points=POINTS[0], gains=1j, near_range=near, dtype=torch.complex128)
    found = raw.from_chirp(echoes, TRACK, chirp(), sample_rate=60e6, near_range=near, equalize=True)
    assert error(*found, POINTS[0], np.array(1j), trim=0) < 1e-8


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("equalize", "most"), [(False, 0.12), (True, FOLDED)])
def test_a_matched_chirp_gives_the_signal_model(sign, equalize, most):
    echoes = pulsed(chirp(sign))
    samples, geometry = raw.from_chirp(echoes, TRACK, chirp(sign), equalize=equalize, **PULSED)
    assert samples.dtype == torch.complex64
    assert geometry.num_frequencies * geometry.frequency_step == pytest.approx(50e6, rel=3e-3)
    assert error(samples, geometry) < most
    each = simulate.point_targets(geometry, np.array(POINTS)[:, None])
    np.testing.assert_allclose((samples * each.conj()).mean((1, 2)), GAINS, atol=0.01)


def test_a_replica_is_correlated_with_no_wrap():
    generator = torch.Generator().manual_seed(0)
    echoes = torch.randn(6, 40, dtype=torch.complex128, generator=generator)
    codes = torch.randn(6, 13, dtype=torch.complex128, generator=generator)
    samples, geometry = raw.from_replica(echoes, TRACK, codes, center_frequency=1e9, **PULSED)
    ranges = 4800 + np.arange(-12, 40) * C / 120e6
    k = 4 * np.pi / C * geometry.frequencies().numpy()
    for echo, code, row, reference in zip(echoes, codes, samples, geometry.reference_range):  # noqa: B905
        found = np.exp(1j * np.outer(ranges - reference.item(), k)) @ row.numpy() / len(k)
        truth = np.correlate(echo.numpy(), code.numpy(), "full") / code.norm().item() ** 2
        np.testing.assert_allclose(found, truth * np.exp(4j * np.pi * 1e9 * ranges / C), atol=1e-9)


def test_a_moving_gate_a_receiver_and_a_batch():
    options = {
        "sample_rate": 60e6,
        "near_range": 4750.0 + 7.3 * torch.arange(6.0).double(),
        "receiver_positions": [300.0, -4000.0, 3000.0],
    }
    tracks, gains = torch.stack([TRACK, TRACK + 3]), np.stack([GAINS, GAINS[::-1]])[:, None]
    echoes = pulsed(chirp(), tracks, gains=gains, num_samples=900, **options)
    samples, geometry = raw.from_chirp(echoes, tracks, chirp(), equalize=True, **options)
    assert samples.shape[:-1] == (2, 2, 6)
    assert error(samples, geometry, gains=gains) < FOLDED


def test_profiles_give_the_signal_model():
    ranges = np.linalg.norm(TRACK.numpy()[:, None] - POINTS, axis=-1)[..., None]
    cells = (4000 + 2.0 * np.arange(1001) - ranges) * 2 * 50e6 / C
    profiles = torch.from_numpy(GAINS @ (np.sinc(cells) * np.exp(-4j * np.pi * 9.6e9 * ranges / C)))
    options = {"center_frequency": 9.6e9, "range_spacing": 2.0, "near_range": 4000.0}
    assert error(*raw.from_profiles(profiles, TRACK, bandwidth=50e6, **options)) < 5e-3
    with pytest.raises(ValueError, match="below the pulse's bandwidth"):
        raw.from_profiles(profiles, TRACK, bandwidth=80e6, **options)


@pytest.mark.parametrize("sign", [1, -1])
def test_stretch_loses_its_video_phase_and_skew(sign):
    pulse = raw.Chirp(9.6e9, sign * 15e12, 20e-6)  # 40 radians of video phase, at 140 m
    options = {"sample_rate": 60e6, "reference_range": TRACK.norm(dim=-1), "delay": -2.004e-6}
    echoes = simulate.dechirped_echoes(
        TRACK, POINTS, GAINS, chirp=pulse, num_samples=1450, **options
    )
    samples, geometry = raw.from_dechirped(echoes, TRACK, pulse, **options)
    assert geometry.num_frequencies == 1200
    assert error(samples, geometry, trim=0.25) < 5e-3
    assert error(samples, geometry) < 0.02


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("real", "rate"), [(False, 5e6), (True, 10e6)])
def test_fmcw_holds_ranges_from_the_antenna_outwards(sign, real, rate):
    sweep = raw.Chirp(24e9, sign * 5e12, 100e-6)  # 150 m deep, and 9 radians at 111 m
    echoes = simulate.dechirped_echoes(
        RAIL, NEARBY, GAINS, chirp=sweep, sample_rate=rate, num_samples=round(rate * 100e-6)
    )
    samples, geometry = raw.from_dechirped(
        echoes.real if real else echoes, RAIL, sweep, sample_rate=rate
    )
    assert samples.shape == (6, 500)
    assert geometry.reference_range[0] == pytest.approx(75, abs=0.5)
    assert error(samples, geometry, NEARBY) < 5e-3


def test_nearest_picks_the_ranges_of_undersampled_beats():
    sweep, points = raw.Chirp(24e9, 5e12, 100e-6), [[0.0, 200.0, 0.0]]
    echoes = simulate.dechirped_echoes(RAIL, points, chirp=sweep, sample_rate=5e6, num_samples=500)
    found = raw.from_dechirped(echoes, RAIL, sweep, sample_rate=5e6, nearest=200.0)
    assert error(*found, points, 1.0) < 5e-3


SHORT = raw.Chirp(1e9, 1e14, 1e-7)
ROUTES = {
    "chirp": lambda x: raw.from_chirp(x, TRACK[:2], SHORT, **PULSED),
    "dechirped": lambda x: raw.from_dechirped(x, TRACK[:2], SHORT, sample_rate=60e6),
    "profiles": lambda x: raw.from_profiles(
        x, TRACK[:2], center_frequency=1e9, range_spacing=1.0, near_range=10.0
    ),
}


@pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
def test_gradients_and_batches(route):
    generator = torch.Generator().manual_seed(0)
    echoes = torch.randn(3, 2, 9, dtype=torch.complex128, generator=generator)
    samples = route(echoes)[0]
    torch.testing.assert_close(samples[1], route(echoes[1])[0])
    torch.testing.assert_close(samples, torch.vmap(lambda x: route(x)[0])(echoes))
    assert route(echoes[:0])[0].shape == (0, *samples.shape[1:])
    assert torch.autograd.gradcheck(lambda x: route(x)[0], echoes[0].requires_grad_())


def test_a_replica_and_a_target_can_be_learned():
    def samples(replica, point):
        echoes = pulsed(SHORT, TRACK[:2], point, 1.0, near_range=4990.0, num_samples=12,
                        dtype=torch.complex128)  # fmt: skip
        return raw.from_replica(echoes, TRACK[:2], replica, center_frequency=1e9, **PULSED)[0]

    inputs = SHORT.replica(60e6), torch.tensor([1.0, 0.7, 0.0], dtype=torch.float64)
    assert torch.autograd.gradcheck(samples, [x.requires_grad_() for x in inputs], atol=1e-3)


@pytest.mark.parametrize(("pattern", "edge"), [("uniform", 1), ("sinc", 0.5), ("hann", 0)])
def test_the_antenna_looks_ahead_by_its_squint(pattern, edge):
    antenna = simulate.Antenna(0.1, 0.3, pattern)
    points = [[1e3 * math.tan(angle), 1e3, 0] for angle in (0.3, 0.25001, 0.34999, -0.3)]
    track = [[0, 0, 0], [1, 0, 0]]
    np.testing.assert_allclose(antenna.gain(track, points)[0], [1, edge, edge, 0], atol=5e-3)
    echoes = pulsed(chirp(), track, points[1], 1.0, near_range=1e3, antenna=antenna)
    assert echoes[0].abs().max() == pytest.approx(edge, abs=5e-3)


def test_a_sample_rate_below_the_bandwidth_is_refused():
    message = "40 MHz is below the pulse's bandwidth of 50 MHz"
    with pytest.raises(ValueError, match=message):
        raw.from_chirp(pulsed(chirp()), TRACK, chirp(), sample_rate=40e6, near_range=4800.0)
    with pytest.raises(ValueError, match=message):
        pulsed(chirp(), sample_rate=40e6)


ECHOES = torch.ones(6, 50, dtype=torch.complex64)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: raw.Chirp(9.6, 5e12, 1e-5), "passes zero"),
        (lambda: raw.Chirp(9.6e9, 0, 1e-5), "rate must be finite and not zero"),
        (lambda: raw.Chirp(9.6e9, 5e12, "1"), "duration must be one constant"),
        (lambda: raw.from_chirp(ECHOES.real, TRACK, chirp(), **PULSED), "must be complex"),
        (lambda: raw.from_chirp(ECHOES.T, TRACK, chirp(), **PULSED), "positions must have shape"),
        (
            lambda: raw.from_chirp(ECHOES, TRACK, SHORT, sample_rate=6e7, near_range=[1, 2]),
            "per pulse",
        ),
        (lambda: raw.from_replica(ECHOES, TRACK, [0], center_frequency=1e9, **PULSED), "all zero"),
        (lambda: raw.from_dechirped(ECHOES, TRACK, SHORT, sample_rate=6e7, delay=1.0), "no sample"),
        (lambda: raw.from_dechirped(ECHOES.real, TRACK, SHORT, sample_rate=6e7, nearest=9), "fold"),
        (lambda: simulate.Antenna(0.1, 20.0), "radians"),
        (lambda: simulate.Antenna(0.1).gain(TRACK[:1], POINTS), "keep moving"),
        (lambda: pulsed(chirp(), gains=[1, 2]), "one per point"),
        (lambda: pulsed(chirp(), num_samples=10**13), "memory"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_a_mixer_may_give_integers():
    sweep, rate = raw.Chirp(24e9, 2e11, 1e-3), {"sample_rate": 5e5}
    echoes = simulate.dechirped_echoes(RAIL, NEARBY, 1e3, chirp=sweep, num_samples=500, **rate)
    counts, floats = (
        raw.from_dechirped(part, RAIL, sweep, **rate)[0]
        for part in (echoes.real.round().short(), echoes.real.round())
    )
    assert torch.equal(counts, floats)


def test_megahertz_and_gigahertz_are_refused():
    echoes, profiles = pulsed(chirp()), {"range_spacing": 2.5, "near_range": 4800.0}
    with pytest.raises(ValueError, match="rate in Hz a second"):
        raw.from_chirp(echoes, TRACK, raw.Chirp(9.6e9, 50e6, 10e-6), **PULSED)
    with pytest.raises(ValueError, match="bandwidth of 50 Hz resolves nothing"):
        raw.from_profiles(echoes, TRACK, center_frequency=9.6e9, bandwidth=50, **profiles)
    with pytest.raises(ValueError, match="center_frequency is 9600"):
        raw.from_profiles(echoes, TRACK, center_frequency=9600, **profiles)
    with pytest.raises(ValueError, match="give sample_rate in Hz"):
        raw.from_dechirped(echoes, TRACK, chirp(), sample_rate=60)
