import math

import numpy as np
import pytest
import scenes
import torch
from cases import SMALL, noise, relative_error, tiny

from torchsar import ExactBackprojection, Geometry, Grid, simulate


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def model(scene, points, amplitudes):
    """`points` is `[targets, 3]`."""
    start, step = (
        np.broadcast_to(f, len(scene.positions))[:, None]
        for f in (scene.start_frequency, scene.frequency_step)
    )
    frequencies = start + step * np.arange(scene.num_frequencies)
    offsets = scene.ranges(points) - scene.reference()[:, None]
    return np.exp(-4j * np.pi / scenes.C * frequencies[..., None] * offsets[:, None]) @ amplitudes


@pytest.mark.parametrize("name", ["bistatic", "drifting-band", "rail"])
def test_point_targets_are_the_signal_model(name):
    scene, points, amplitudes = (
        SMALL[name](),
        noise(2, 3, 3).real.double(),
        noise(2, 3, dtype=torch.complex128),
    )
    echo = simulate.point_targets(scene.geometry(), points, amplitudes)
    assert echo.dtype == torch.complex128
    assert relative_error(echo[1], model(scene, points[1].numpy(), amplitudes[1].numpy())) < 1e-7
    assert simulate.point_targets(scene.geometry(), [[0, 0, 0]], [1.0]).dtype == torch.complex64


def test_a_target_moving_in_range_appears_displaced_along_track():
    scene = scenes.chip(128)
    times = torch.linspace(-2.6, 2.6, 128)  # at 100 m/s
    echo = simulate.moving_targets(scene.geometry(), [0.0, 0.0, 0.0], [0.0, 0.05, 0.0], times)
    image = ExactBackprojection(scene.grid(), scene.geometry())(echo).abs()
    i, j = divmod(int(image.argmax()), 128)
    assert scene.grid().points()[i, j, 0] == pytest.approx(-0.05 * 8660 / 100, abs=0.15)


def test_tracks():
    line = simulate.straight_track(4, 400, ground_range=3e3, altitude=1e3, squint=math.pi / 4)
    assert np.allclose(line[[0, -1]], [[-3150, -3e3, 1e3], [-2850, -3e3, 1e3]])
    turned = simulate.straight_track(
        4, 400, ground_range=3e3, heading=torch.tensor([0, math.pi / 2]).double()
    )
    assert np.allclose(turned[1, 0], [3e3, -150, 5e3], atol=1e-3)
    circle = simulate.circular_track(90, ground_range=[5e3, 6e3])
    assert np.allclose(circle[..., :2].norm(dim=-1), [[5e3], [6e3]])
    assert np.allclose(circle[..., :2].mean(1), 0, atol=1e-6)
    orbit = simulate.orbital_track(101, 23e3)
    assert np.allclose((orbit + torch.tensor([0, 0, 6371e3])).norm(dim=-1), 6941e3)
    assert orbit[50].norm() == pytest.approx(738.6e3, rel=1e-3)


def test_sway_is_smooth_seeded_and_of_the_stated_size():
    track = simulate.straight_track(500, 400)
    swayed = simulate.sway(track, [0.1, 2.0], generator=seeded())
    assert torch.equal(swayed, simulate.sway(track, [0.1, 2.0], generator=seeded()))
    assert np.allclose((swayed - track).square().mean(1).sqrt(), [[0.1], [2.0]])
    assert (swayed - track)[1].diff(dim=0).std() < 0.2


def test_clutter_is_speckle_with_the_map_as_its_mean():
    scene = scenes.chip(128)
    former, power = (
        ExactBackprojection(scene.grid(), scene.geometry(), window="taylor"),
        torch.ones(128, 128),
    )
    power[64:] = 10
    intensity = former(simulate.clutter(former, power, generator=seeded())).abs().square()
    dark, bright = intensity[8:56, 8:-8], intensity[72:120, 8:-8]
    assert bright.mean() / dark.mean() == pytest.approx(10, rel=0.15)
    assert bright.std() / bright.mean() == pytest.approx(1, abs=0.1)
    with pytest.raises(ValueError, match="negative"):
        simulate.speckle(-power)
    shadow = torch.tensor([0.0, 1.0], requires_grad=True)
    assert torch.autograd.grad(simulate.speckle(shadow).real.sum(), shadow)[0].isfinite().all()


def test_noise_has_the_stated_snr_for_each_item():
    x = noise(2, 200, 200) * torch.tensor([1, 30.0])[:, None, None]
    noisy, added = simulate.add_noise(x, [0.0, 20.0], generator=seeded(1))
    assert torch.equal(noisy, x + added)
    snr = 20 * (x.flatten(1).norm(dim=1) / added.flatten(1).norm(dim=1)).log10()
    assert snr.tolist() == pytest.approx([0, 20], abs=0.1)


def test_phase_errors_position_errors_and_dropped_pulses():
    x = noise(3, 100, 8)
    blurred, phase = simulate.add_phase_errors(x, 2.0, generator=seeded())
    assert relative_error(blurred * torch.exp(-1j * phase)[..., None], x) < 1e-6
    assert np.allclose(phase.square().mean(-1), 4)
    assert not torch.allclose(phase[0], phase[1])

    geometry = tiny().geometry()
    moved, offset = simulate.add_position_errors(geometry, [0.01, 0.02], generator=seeded())
    assert torch.equal(moved.positions, geometry.positions + offset)
    assert torch.equal(moved.reference_range, geometry.reference_range)
    assert offset[1].square().mean().sqrt() == pytest.approx(0.02)

    thinned, kept = simulate.drop_pulses(x, [0.0, 0.6, 1.0], generator=seeded())
    assert kept.sum(-1).tolist() == [100, 40, 0]
    assert torch.equal(thinned, x * kept[..., None])


def test_the_dataset_depends_on_seed_and_index_alone():
    dataset = simulate.ChipDataset(3, 64, position_rms=1e-3, dropped=0.1)
    assert all(map(torch.equal, dataset[2], list(dataset)[-1]))
    assert not torch.equal(dataset[0].clean, dataset[1].clean)
    assert not torch.equal(dataset[1].clean, simulate.ChipDataset(3, 64, seed=1)[0].clean)


def test_chips_are_scaled_and_degraded_only_by_their_faults():
    chips, geometry = simulate.ChipDataset(1, 64).sample(16, seeded())
    assert isinstance(geometry, Geometry)
    assert chips.clean.abs().square().mean() == pytest.approx(1, abs=0.3)
    assert relative_error(chips.degraded, chips.clean) > 0.3
    faultless = simulate.ChipDataset(1, 64, snr_db=200, phase_rms=0)
    assert relative_error(faultless[0].degraded, faultless[0].clean) < 1e-6
    assert isinstance(faultless.former.grid, Grid)


def test_degrees_seeds_and_bare_counts_are_refused():
    with pytest.raises(ValueError, match="squint must be in radians"):
        simulate.straight_track(8, 10.0, squint=20)
    with pytest.raises(TypeError, match="generator must be a Generator"):
        simulate.add_noise(noise(4, 4), 10, generator=0)
    with pytest.raises(TypeError, match="shape must be a sequence"):
        simulate.smooth_noise(100)
