"""The matrix-product back end on a CPU, which rounds as a TPU would. test_xla.py runs it on XLA."""

from dataclasses import replace

import numpy as np
import pytest
import scenes
import torch
from cases import (
    SMALL,
    adjoint_gap,
    aliases_allowed,
    image_error,
    noise,
    random_scene,
    relative_error,
    white,
)

import torchsar
from torchsar import ExactBackprojection, FactorizedBackprojection, Geometry, Grid, PolarFormat
from torchsar.backends import choose, plain
from torchsar.products import arithmetic

RESERVE = 10 ** (-2 / 20)


def check(scene, kind=FactorizedBackprojection, dtype=torch.complex64, grid=None, **options):
    with aliases_allowed():
        former = kind(grid or scene.grid(), scene.geometry(), backend="matmul", **options)
    x, y = white(scene, dtype=dtype), noise(*scene.shape, dtype=dtype, seed=1)
    image = former(x)
    assert image_error(scene, x, image) < RESERVE * former.tolerance
    assert adjoint_gap(x, image, y, former.project(y)) < 3 * former.tolerance
    return former.plan(dtype)


@pytest.mark.parametrize(
    "name",
    [
        "chip",
        "rail",
        "circular",
        "turned-over",
        "terrain",
        "bistatic",
        "gap",
        "shuffled",
        "rough",
        "drifting-band",
    ],
)
def test_any_geometry_meets_the_default_tolerance(name):
    plan = check(SMALL[name]())
    assert plan.passes == 3
    assert (plan.terms == 0) == (name in ("rail", "terrain"))


@pytest.mark.parametrize("seed", range(200, 212))
def test_random_geometry(seed):
    scene = random_scene(seed)
    scene = replace(scene, shape=tuple(min(n, 70) for n in scene.shape), heights=None)
    grid = Grid.from_points(scene.grid().points()) if seed % 3 == 0 else scene.grid()
    with aliases_allowed():
        former = FactorizedBackprojection(grid, scene.geometry(), backend="matmul")
    x, (i, j) = white(scene, 4), scene.probes(64)
    truth = np.stack([scenes.direct_sum(scene, one.numpy(), scene.points(i, j)) for one in x])
    assert relative_error(former(x)[:, i, j], truth) < former.tolerance


@pytest.mark.parametrize("kind", [ExactBackprojection, PolarFormat])
def test_the_other_formers(kind):
    plan = check(scenes.chip(96), kind)
    assert (plan.levels[-1].shape[0] == 96) == (kind is ExactBackprojection)


def test_a_moving_beam():
    check(replace(scenes.strip(1, 150, 32), shape=(120, 20)))


def test_autocast_changes_nothing():
    with torch.autocast("cpu", torch.bfloat16):
        check(scenes.chip(64))


def test_pixels_too_coarse_to_filter_still_go_in_small_batches():
    plan = check(replace(scenes.chip(64), spacing=(2.0, 2.0)))
    assert plan.operand < 1 << 22


@pytest.mark.parametrize("passes", [1, 3, 6])
def test_each_precision_has_its_stated_error(passes):
    a, b = (noise(200, 64, dtype=torch.float32, seed=seed) for seed in range(2))
    error = relative_error(arithmetic.product(a, b.T, passes), a.double() @ b.T.double())
    assert 0.5 < error / arithmetic.PRODUCT_ERRORS[passes] < 1


def test_the_tolerance_picks_the_precision():
    scene = scenes.chip(96)
    assert [check(scene, tolerance=t).passes for t in (3e-2, 1e-3, 1e-5)] == [1, 3, 6]
    check(scene, dtype=torch.complex128, tolerance=1e-6)
    with pytest.raises(ValueError, match="out of reach"):
        check(scene, tolerance=2e-6)


def test_batches_windows_and_gradients():
    tracks = [torchsar.simulate.straight_track(64, 520.0, heading=h).numpy() for h in (0.2, 2.0)]
    items = [replace(scenes.chip(64), positions=track, shape=(37, 41)) for track in tracks]
    pair = [np.linspace(0.2, 1, 64), np.linspace(1, 0.5, 64)]
    former = FactorizedBackprojection(items[0].grid(), window=pair, backend="matmul")
    offset = torch.zeros(64, 3, dtype=torch.float64, requires_grad=True)
    geometry = Geometry.stack([item.geometry() for item in items]).shifted(offset)
    x, y = white(items[0], 10, 2).requires_grad_(), noise(10, 2, 37, 41, seed=1)
    images = former(x, geometry)
    weighted = x[9].detach() * torch.from_numpy(np.outer(*pair))
    assert max(map(image_error, items, weighted, images[9])) < 3e-4
    exact = ExactBackprojection(items[0].grid(), window=pair)(x, geometry)
    found, truth = (
        torch.autograd.grad(out, (x, offset), y, retain_graph=True) for out in (images, exact)
    )
    assert max(map(relative_error, found, truth)) < 4e-4


def test_motion_compensation_needs_no_float64_on_the_device():
    x, turns = noise(5, 14399), torch.from_numpy(np.random.default_rng(0).uniform(-9, 9, (2, 5)))
    found, truth = torch.empty_like(x), torch.empty_like(x)
    choose("matmul", x.device).rotate(x, found, *turns)
    plain.rotate(x, truth, *turns)
    assert relative_error(found, truth) < 2e-6


def test_a_large_exact_sum_names_the_factorized_former():
    scene = scenes.orbit()
    former = ExactBackprojection(scene.grid(), scene.geometry(), backend="matmul")
    with (
        pytest.warns(RuntimeWarning, match="times the work of FactorizedBackprojection"),
        pytest.raises(torchsar.TooLargeError),
    ):
        former.plan()
