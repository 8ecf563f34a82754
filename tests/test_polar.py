"""Polar format against the float64 direct sum."""

import pickle
import re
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
from torchsar import FactorizedBackprojection, Geometry, PolarFormat
from torchsar.stages import Polar

RESERVE = 10 ** (-2 / 20)
TOO_CURVED = ("rail", "drone", "terrain")


def corner_error(scene, samples, image):
    i, j = (np.r_[0:3, size - 3 : size] for size in scene.shape)
    i, j = (index.ravel() for index in np.meshgrid(i, j))
    truth = scenes.direct_sum(scene, samples.numpy(), scene.points(i, j))
    return (image[i, j] - torch.from_numpy(truth)).abs().square().mean().sqrt() / image.std()


@pytest.mark.parametrize("name", [name for name in SMALL if name not in TOO_CURVED])
def test_any_geometry_meets_the_default_tolerance(name):
    scene = SMALL[name]()
    with aliases_allowed():
        former = PolarFormat(scene.grid(), scene.geometry())
    x, y = white(scene), noise(*scene.shape, seed=1)
    image = former(x)
    assert isinstance(former.plan().last, Polar)
    assert image_error(scene, x, image) < RESERVE * 3e-3
    assert corner_error(scene, x, image) < 2 * 3e-3
    assert adjoint_gap(x, image, y, former.project(y)) < 2e-5


@pytest.mark.parametrize("name", TOO_CURVED)
def test_a_refusal_gives_an_error_that_can_be_reached(name):
    scene = SMALL[name]()
    with aliases_allowed():
        former, x = PolarFormat(scene.grid(), scene.geometry()), white(scene)
        with pytest.raises(ValueError, match="Use FactorizedBackprojection") as refusal:
            former(x)
        reachable = float(re.search(r"can reach (\S+)", str(refusal.value))[1])
        former = PolarFormat(scene.grid(), scene.geometry(), tolerance=reachable)
    assert image_error(scene, x, former(x)) < reachable


@pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [(torch.complex64, 3e-2), (torch.complex64, 1e-4), (torch.complex128, 1e-5)],
)
def test_every_back_end_meets_other_tolerances(dtype, tolerance, backend):
    scene = replace(SMALL["turned-over"](), shape=(90, 120))
    former = PolarFormat(scene.grid(), scene.geometry(), tolerance=tolerance, backend=backend)
    x, y = white(scene, dtype=dtype), noise(*scene.shape, dtype=dtype, seed=1)
    image = former(x)
    assert image_error(scene, x, image) < RESERVE * tolerance
    assert adjoint_gap(x, image, y, former.project(y)) < 2e-5


def test_a_slant_plane():
    scene = SMALL["squinted"]()
    look = -scene.positions.mean(0) / np.linalg.norm(scene.positions.mean(0))
    across = np.cross(look, np.cross([1.0, 0, 0], look))
    scene = replace(
        scene, axes=(tuple(look), tuple(across / np.linalg.norm(across))), shape=(200, 200)
    )
    x = white(scene)
    assert image_error(scene, x, PolarFormat(scene.grid(), scene.geometry())(x)) < 3e-3


@pytest.mark.parametrize("seed", range(100, 130))
def test_random_geometry_is_right_or_refused(seed):
    scene = random_scene(seed)
    with aliases_allowed():
        former = PolarFormat(scene.grid(), scene.geometry(), tolerance=1e-2)
    if "no plan" in str(former):
        with pytest.raises(ValueError, match="polar format cannot meet"):
            former(white(scene))
        return
    x, (i, j) = white(scene, 4), scene.probes(64)
    truth = np.stack([scenes.direct_sum(scene, one.numpy(), scene.points(i, j)) for one in x])
    assert relative_error(former(x)[:, i, j], truth) < 1e-2


@pytest.mark.parametrize("sizes", [(1, 1, 1, 1), (1, 37, 5, 3), (41, 1, 1, 19), (97, 83, 1, 211)])
def test_odd_and_one_pixel_sizes(sizes):
    scene = replace(
        scenes.chip(sizes[0]), num_frequencies=sizes[1], frequency_step=1e6, shape=sizes[2:]
    )
    x = white(scene, 16)
    with aliases_allowed():
        former = PolarFormat(scene.grid(), scene.geometry())
    points = scene.points(*np.indices(scene.shape).reshape(2, -1))
    truth = np.stack([scenes.direct_sum(scene, one.numpy(), points) for one in x])
    assert relative_error(former(x).flatten(1), truth) < former.tolerance


def test_a_batch_of_headings_under_a_window():
    items = []
    for heading in (0.3, 2.0, 4.4):
        track = torchsar.simulate.straight_track(96, 520.0, heading=heading).numpy()
        items.append(replace(scenes.chip(96), positions=track, shape=(60, 70)))
    pair = [np.linspace(-1, 1, 96) ** 8] * 2
    former = PolarFormat(items[0].grid(), window=pair)
    x = white(items[0], 2, 3)
    images = former(x, Geometry.stack([item.geometry() for item in items]))
    weighted = x[1] * torch.from_numpy(np.outer(*pair))
    assert max(map(image_error, items, weighted, images[1])) < 3e-3


def test_gradients_compilation_and_pickles():
    scene = scenes.chip(64)
    former = pickle.loads(pickle.dumps(PolarFormat(scene.grid(), scene.geometry())))
    x, y = white(scene).requires_grad_(), noise(*scene.shape, seed=1)
    for form in (former, torch.compile(former, backend="aot_eager", fullgraph=True)):
        (gradient,) = torch.autograd.grad(form(x), x, y)
        assert torch.equal(gradient, former.project(y))

    gradients = []
    for kind in (PolarFormat, torchsar.ExactBackprojection):
        offset = torch.zeros(64, 3, dtype=torch.float64, requires_grad=True)
        image = kind(scene.grid())(x.detach(), scene.geometry().shifted(offset))
        gradients += torch.autograd.grad(image, offset, y)
    assert relative_error(*gradients) < 3e-3


def test_the_factorized_former_takes_it_where_it_is_cheaper():
    far, near = SMALL["orbit"](), SMALL["rail"]()
    assert isinstance(FactorizedBackprojection(far.grid(), far.geometry()).plan().last, Polar)
    assert not isinstance(FactorizedBackprojection(near.grid(), near.geometry()).plan().last, Polar)


def test_gotcha_with_its_own_samples(gotcha_folder):
    scene, samples = scenes.gotcha()
    x = torch.from_numpy(samples)
    with aliases_allowed():
        image = PolarFormat(scene.grid(), scene.geometry())(x)
    assert image_error(scene, x, image, probes=1024) < 10 ** (-47 / 20)
