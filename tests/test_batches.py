"""Leading dimensions on the samples, the geometry and the grid."""

from dataclasses import replace

import numpy as np
import pytest
import scenes
import torch
from cases import FORMERS, SMALL, adjoint_gap, image_error, noise, relative_error, tiny, white

from torchsar import ExactBackprojection, FactorizedBackprojection, Geometry, Grid
from torchsar.stages import Polar


def varied(scene, count):
    """Scenes that differ in track, carrier, band, centre and terrain."""
    rng, i = np.random.default_rng(0), np.indices(scene.shape)[0]
    return [
        replace(
            scene,
            positions=scene.positions * rng.uniform(1, 1.05) + rng.normal(0, 30, 3),
            start_frequency=scene.start_frequency * rng.uniform(0.9, 1),
            frequency_step=scene.frequency_step * rng.uniform(0.7, 0.9),
            center=tuple(rng.uniform(-0.1, 0.1, 3)),
            heights=0.1 * np.sin(i / 30 + k),
        )
        for k in range(count)
    ]


def stacked(items):
    return Grid.stack([s.grid() for s in items]), Geometry.stack([s.geometry() for s in items])


@pytest.mark.parametrize("kind", FORMERS)
def test_a_scene_per_sample(kind, backend):
    items = varied(scenes.chip(128 if kind is FactorizedBackprojection else 40), 3)
    former = kind(*stacked(items), backend=backend)
    x, y = white(items[0], 3), noise(3, *items[0].shape)
    images = former(x)
    assert max(map(image_error, items, x, images)) < former.tolerance
    assert adjoint_gap(x, images, y, former.project(y)) < 1e-5
    assert bool(former.plan().levels) == (kind is FactorizedBackprojection)


def test_one_plan_serves_unrelated_tracks():
    base = SMALL["chip"]()
    turned = replace(base, positions=base.positions[:, [1, 0, 2]])
    shuffled = replace(base, positions=np.random.default_rng(0).permutation(base.positions))
    for items in ([base, turned], [base, turned, shuffled]):
        x = white(base, len(items))
        assert max(map(image_error, items, x, FactorizedBackprojection(*stacked(items))(x))) < 3e-4


@pytest.mark.parametrize("batch", [(), (1,), (2,), (4, 1, 1), (3, 2), (4, 3, 2)])
def test_batches_broadcast(batch):
    items = varied(tiny(), 3)
    grids, geometries = zip(*(stacked([scene]) for scene in items), strict=True)
    grid, geometry = Grid.stack(grids), Geometry.stack(geometries)
    assert geometry.batch_shape == (3, 1)
    former, x = ExactBackprojection(grid, geometry, window="hamming"), white(items[0], *batch)
    images, full = former(x), np.broadcast_shapes(batch, (3, 1))
    assert images.shape == (*full, 9, 11)
    assert images.is_contiguous()
    for index in np.ndindex(full):
        scene = items[index[-2]]
        alone = ExactBackprojection(scene.grid(), scene.geometry(), window="hamming")
        assert relative_error(images[index], alone(x.expand(*full, 20, 17)[index])) < 2e-4


def test_a_carrier_per_item():
    scene = tiny()
    carriers = np.array([[9.0e9], [9.3e9]])
    geometry = Geometry(scene.positions, carriers, scene.frequency_step, 17)
    x = white(scene)
    images = ExactBackprojection(scene.grid())(x, geometry)
    for carrier, image in zip(carriers, images, strict=True):
        assert image_error(replace(scene, start_frequency=carrier.item()), x, image) < 1e-4


def test_an_empty_batch():
    scene = tiny()
    x = white(scene, 0).requires_grad_()
    image = ExactBackprojection(scene.grid(), scene.geometry())(x)
    image.abs().sum().backward()
    assert image.shape == (0, 9, 11)
    assert x.grad.shape == x.shape


def test_a_batch_is_one_native_call():
    items = varied(tiny(), 16)
    former = ExactBackprojection(*stacked(items))
    with torch.profiler.profile() as profile:
        former(white(items[0], 16))
    assert [event.name for event in profile.events()].count("torchsar::backproject") == 1


def test_items_with_their_own_dropped_pulses_still_factorize():
    base, rng = SMALL["orbit"](), np.random.default_rng(0)
    items = [
        replace(base, positions=base.positions[np.sort(rng.permutation(474)[:450])])
        for _ in range(3)
    ]
    former = FactorizedBackprojection(*stacked(items))
    x, y = white(items[0], 2, 3), noise(2, 3, *base.shape)
    last = former.plan().last  # no pixel may be left to sum most of the pulses
    assert isinstance(last, Polar) or last.reference.shape[1] < 450 / 8
    assert max(map(image_error, items, x[1], former(x)[1])) < 3e-4
    assert adjoint_gap(x, former(x), y, former.project(y)) < 1e-5
