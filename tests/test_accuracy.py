"""Whole formers against the float64 direct sum."""

import re
from dataclasses import replace

import numpy as np
import pytest
import scenes
import torch
from cases import (
    FORMERS,
    SMALL,
    adjoint_gap,
    aliases_allowed,
    image_error,
    noise,
    random_scene,
    relative_error,
    white,
)
from scipy.signal import windows

import torchsar
from torchsar import ExactBackprojection, FactorizedBackprojection, Grid

RESERVE = 10 ** (-2 / 20)


@pytest.mark.parametrize("kind", FORMERS)
@pytest.mark.parametrize("name", SMALL)
def test_any_geometry_meets_the_default_tolerance(name, kind):
    scene = SMALL[name]()
    with aliases_allowed():
        former = kind(scene.grid(), scene.geometry())
    x, y = white(scene), noise(*scene.shape, seed=1)
    image = former(x)
    assert image_error(scene, x, image) < RESERVE * former.tolerance
    assert adjoint_gap(x, image, y, former.project(y)) < 1e-5
    assert bool(former.plan().levels) == (kind is FactorizedBackprojection)


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
@pytest.mark.parametrize("name", ["north-up", "rail"])
def test_every_back_end_runs_a_whole_tree(name, dtype, backend):
    scene = SMALL[name]()
    former = FactorizedBackprojection(scene.grid(), scene.geometry(), backend=backend)
    x, y = white(scene, dtype=dtype), noise(*scene.shape, dtype=dtype, seed=1)
    image = former(x)
    assert image.dtype == dtype
    assert image_error(scene, x, image) < RESERVE * former.tolerance
    assert adjoint_gap(x, image, y, former.project(y)) < (
        1e-5 if dtype == torch.complex64 else 1e-11
    )


@pytest.mark.parametrize("kind", FORMERS)
@pytest.mark.parametrize("name", ["800-km", "drone"])
def test_tolerance_is_met_and_looser_is_cheaper(name, kind):
    scene = SMALL[name]()
    for dtype, tolerances in (
        (torch.complex64, (1e-2, 1e-3, 1e-4, 1e-5)),
        (torch.complex128, (1e-3, 1e-5, 1e-6, 1e-7)),
    ):
        x, costs = white(scene, dtype=dtype), []
        for tolerance in tolerances:
            former = kind(scene.grid(), scene.geometry(), tolerance=tolerance)
            assert image_error(scene, x, former(x)) < RESERVE * tolerance
            assert former.plan(dtype).error <= RESERVE * tolerance
            costs.append(former._schedule(dtype)[0].cost)
        assert costs[0] < costs[2]
        assert costs[1] < costs[3]


def test_the_inner_pixels_of_thin_tiles_meet_a_tight_tolerance():
    track = torchsar.simulate.orbital_track(256, 7e3, heading=4.48664).numpy()
    scene = scenes.Scene(track, 9.55e9, 0.96e6, 100, (256, 128), (0.3, 0.3))
    former = FactorizedBackprojection(scene.grid(), scene.geometry(), tolerance=1e-5)
    x = white(scene)
    assert min(former.plan().last.tile) < 8
    assert image_error(scene, x, former(x)) < RESERVE * 1e-5


@pytest.mark.parametrize("seed", range(80))
def test_random_geometry(seed):
    scene, rng = random_scene(seed), np.random.default_rng(seed + 10**6)
    tolerance, grid = 10 ** rng.uniform(-5, -2), scene.grid()
    if rng.random() < 0.2:
        grid = Grid.from_points(grid.points())
    with aliases_allowed():
        former = FORMERS[seed % 4 > 0](grid, scene.geometry(), tolerance=tolerance)
    # Some of these images hold a single resolution cell, so it takes many to average the error.
    draws = 24 if len(scene.positions) * scene.num_frequencies < 2e4 or min(scene.shape) < 40 else 4
    x, y = white(scene, draws), noise(*scene.shape, seed=1)
    images, (i, j) = former(x), scene.probes(64)
    truth = np.stack([scenes.direct_sum(scene, one.numpy(), scene.points(i, j)) for one in x])
    assert relative_error(images[:, i, j], truth) < tolerance
    assert adjoint_gap(x[0], images[0], y, former.project(y)) < 3e-5


@pytest.mark.parametrize("kind", FORMERS)
@pytest.mark.parametrize(
    "sizes", [(1, 1, 1, 1), (1, 37, 5, 3), (41, 1, 1, 19), (2, 2, 2, 1), (97, 83, 1, 211)]
)
def test_odd_and_one_pixel_sizes(sizes, kind, backend):
    scene = replace(
        scenes.chip(sizes[0]), num_frequencies=sizes[1], frequency_step=1e6, shape=sizes[2:]
    )
    x = white(scene, 32)
    with aliases_allowed():
        former = kind(scene.grid(), scene.geometry(), backend=backend)
    points = scene.points(*np.indices(scene.shape).reshape(2, -1))
    truth = np.stack([scenes.direct_sum(scene, one.numpy(), points) for one in x])
    assert relative_error(former(x).flatten(1), truth) < former.tolerance


@pytest.mark.parametrize("kind", FORMERS)
@pytest.mark.parametrize("layout", ["polar", "scattered", "at-the-antenna"])
def test_free_points(layout, kind):
    scene, rng = scenes.chip(192), np.random.default_rng(0)
    angle, radius = np.meshgrid(np.linspace(0.5, 2.5, 200), np.linspace(5, 18, 90), indexing="ij")
    points = np.stack([radius * np.cos(angle), radius * np.sin(angle), np.sin(radius / 3)], -1)
    if layout == "scattered":
        points = rng.uniform(-15, 15, points.shape)
    elif layout == "at-the-antenna":
        points[0, :4] = scene.positions[:4] + 1e-2
    with aliases_allowed():
        former = kind(Grid.from_points(points), scene.geometry())
    x = white(scene)
    truth = scenes.direct_sum(scene, x.numpy(), points[::13].reshape(-1, 3))
    assert relative_error(former(x)[::13].flatten(), truth) < former.tolerance


@pytest.mark.parametrize("kind", FORMERS)
def test_an_aliased_grid_gives_the_sum_and_warns_once(kind, recwarn):
    scene = replace(scenes.chip(128), shape=(300, 260), spacing=(0.4, 0.5))
    former, x = kind(scene.grid()), white(scene)
    images = [former(x, scene.geometry()) for _ in range(2)]
    assert image_error(scene, x, images[1]) < former.tolerance
    (warning,) = recwarn.list
    assert warning.category is torchsar.SamplingWarning
    assert warning.filename == __file__
    assert "range and azimuth" in str(warning.message)
    free = re.search(r"About (\S+) x (\S+) m", str(warning.message))
    assert float(free[2]) == pytest.approx(scenes.C / 2 / scene.frequency_step / 0.866, rel=0.05)


@pytest.mark.parametrize("kind", FORMERS)
def test_a_point_target_has_the_right_position_phase_width_and_sidelobes(kind):
    scene, amplitude = scenes.chip(), 2 * np.exp(0.7j)
    grid = Grid((401, 401), 0.01, center=(7.0, -11.0, 0.0))
    target = grid.points()[230, 180]
    samples = torchsar.simulate.point_targets(scene.geometry(), target[None], [amplitude])
    image = kind(grid, scene.geometry())(samples).numpy()
    assert np.unravel_index(np.abs(image).argmax(), image.shape) == (230, 180)
    assert image[230, 180] == pytest.approx(amplitude * 256 * 256, rel=3e-4)

    along = scenes.C / 9.6e9 * 1e4 / (2 * 520 * 256 / 255)
    across = scenes.C / (2 * 591e6 * 0.866)
    for cut, peak, cell in ((image[:, 180], 230, along), (image[230], 180, across)):
        power = np.abs(cut / cut[peak]) ** 2
        assert (power > 0.5).sum() * 0.01 == pytest.approx(0.886 * cell, abs=0.011)
        outside = np.abs(np.arange(401) - peak) * 0.01 > cell
        assert 10 * np.log10(power[outside].max()) == pytest.approx(-13.26, abs=0.15)


NAMED = [
    ("taylor", lambda n: windows.taylor(n, 4, 35)),
    (("taylor", 45, 6), lambda n: windows.taylor(n, 6, 45)),
    ("Hamming", windows.hamming),
    (("kaiser", 6), lambda n: windows.kaiser(n, 6)),
]


@pytest.mark.parametrize("kind", FORMERS)
@pytest.mark.parametrize(("window", "weights"), NAMED)
def test_named_windows_follow_position_along_the_aperture(window, weights, kind):
    full = scenes.chip(192)
    kept = np.random.default_rng(0).permutation(np.r_[0:70, 90:192])
    scene = replace(full, positions=full.positions[kept])
    x = white(scene)
    image = kind(scene.grid(), scene.geometry(), window=window)(x)
    weighted = x * torch.from_numpy(np.outer(weights(192)[kept], weights(192)))
    assert image_error(scene, weighted, image) < 3e-4


@pytest.mark.parametrize("name", ["chip", "orbit"])  # one starts with decimation, one with a gate
def test_given_weights_may_stress_the_edges(name, backend):
    scene = replace(SMALL[name](), shape=(160, 120))
    pair = [np.linspace(-1, 1, n) ** 8 for n in (len(scene.positions), scene.num_frequencies)]
    former = FactorizedBackprojection(scene.grid(), scene.geometry(), window=pair, backend=backend)
    x, y = white(scene), noise(*scene.shape)
    assert image_error(scene, x * torch.from_numpy(np.outer(*pair)), former(x)) < 3e-4
    assert adjoint_gap(x, former(x), y, former.project(y)) < 1e-5


def test_project_is_the_signal_model():
    scene = scenes.chip(96)
    image = torch.zeros(96, 96, dtype=torch.complex64)
    image[10, 70], image[95, 0] = 1j, 0.5
    truth = torchsar.simulate.point_targets(
        scene.geometry(), scene.grid().points()[[10, 95], [70, 0]], [1j, 0.5]
    )
    assert (
        relative_error(ExactBackprojection(scene.grid(), scene.geometry()).project(image), truth)
        < 1e-4
    )


@pytest.mark.parametrize("kind", FORMERS)
def test_nan_samples_propagate(kind, backend):
    scene = scenes.chip(96)
    former, x = kind(scene.grid(), scene.geometry(), backend=backend), white(scene, 2)
    x[0, 5, 7] = float("nan")
    image = former(x)
    assert image[0].isnan().all()
    assert image[1].isfinite().all()
    assert former.project(image)[0].isnan().all()


@pytest.mark.parametrize("kind", FORMERS)
def test_small_batches_of_work_give_the_same_image(kind, monkeypatch):
    scene = SMALL["turned-over"]()
    former, x, y = (
        kind(scene.grid(), scene.geometry(), window="taylor"),
        white(scene, 2),
        noise(2, *scene.shape),
    )
    whole = former(x), former.project(y)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 0)  # a batch of no bytes
    assert max(map(relative_error, (former(x), former.project(y)), whole)) < 2e-6
