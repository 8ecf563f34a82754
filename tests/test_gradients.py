"""Derivatives for the signal and for the scene, by every route that torch offers."""

from dataclasses import replace

import numpy as np
import pytest
import scenes
import torch
from cases import FORMERS, SMALL, noise, relative_error, tiny, torch_sum, white
from torch import func
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.utils.checkpoint import checkpoint

from torchsar import ExactBackprojection, FactorizedBackprojection, Geometry, Grid

SCENE = tiny()


def power(image):
    return image.abs().square().sum()


@pytest.mark.parametrize("name", ["cpp", "torch"])
def test_gradcheck_to_second_order(name):
    scene = tiny(5, 4, (3, 2))
    former = ExactBackprojection(scene.grid(), scene.geometry(), window="taylor", backend=name)
    x, y = white(scene, dtype=torch.complex128), noise(3, 2, dtype=torch.complex128)
    for function, value in ((former, x), (former.project, y)):
        assert gradcheck(function, value.requires_grad_(), check_forward_ad=True)
        assert gradgradcheck(function, value, check_fwd_over_rev=True)


def test_backward_through_levels_is_project_and_saves_no_signal():
    scene = SMALL["orbit"]()
    former = FactorizedBackprojection(scene.grid(), scene.geometry())
    x, y, saved = white(scene).requires_grad_(), noise(*scene.shape), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        image = former(x)
    image.backward(y)
    assert torch.equal(x.grad, former.project(y))
    assert not any(tensor.is_complex() for tensor in saved)


def far_scene(bistatic):
    scene = replace(
        scenes.orbit(400), shape=(12, 20), heights=np.random.default_rng(0).random((12, 20))
    )
    return (
        replace(scene, receiver_positions=scene.positions[::-1] * [0.1, 0.02, 0.01])
        if bistatic
        else scene
    )


@pytest.mark.parametrize("direction", ["forward", "project"])
@pytest.mark.parametrize("bistatic", [False, True])
@pytest.mark.parametrize("kind", FORMERS)
def test_scene_gradients_hold_at_725_km(kind, bistatic, direction, backend):
    scene = far_scene(bistatic)
    values = {
        "positions": scene.positions,
        "reference": scene.reference(),
        "heights": scene.heights,
        "center": np.array([0.3, -0.2, 0.1]),
        "spacing": np.array(scene.spacing),
    } | ({"receivers": scene.receiver_positions} if bistatic else {})
    leaves = {name: torch.tensor(value, requires_grad=True) for name, value in values.items()}
    grid = Grid(scene.shape, leaves["spacing"], center=leaves["center"], heights=leaves["heights"])
    band = scene.start_frequency, scene.frequency_step, scene.num_frequencies
    geometry = Geometry(
        leaves["positions"],
        *band,
        reference_range=leaves["reference"],
        receiver_positions=leaves.get("receivers"),
    )
    former, x, y = kind(scene.grid(), backend=backend), white(scene, 2), noise(2, *scene.shape)

    if direction == "forward":
        loss = (former(x, geometry, grid) * y.conj()).real.sum()
    else:
        loss = (former.project(y, geometry, grid) * x.conj()).real.sum()
    found = torch.autograd.grad(loss, list(leaves.values()))
    image = torch_sum(
        x,
        grid.points(),
        leaves["positions"],
        leaves["reference"],
        geometry.frequencies(),
        leaves.get("receivers"),
    )
    truth = torch.autograd.grad((image * y.conj()).real.sum(), list(leaves.values()))
    for name, value, true in zip(leaves, found, truth, strict=True):
        assert relative_error(value, true) < 1e-3, name


def test_a_reference_that_follows_the_track_cancels_accurately():
    """What is left is a hundred-thousandth of either gradient."""
    scene, positions = (
        far_scene(False),
        torch.tensor(far_scene(False).positions, requires_grad=True),
    )
    band = scene.start_frequency, scene.frequency_step, scene.num_frequencies
    geometry, x = Geometry(positions, *band, reference_range=positions.norm(dim=-1)), white(scene)
    (found,) = torch.autograd.grad(power(ExactBackprojection(scene.grid())(x, geometry)), positions)
    image = torch_sum(
        x, scene.grid().points(), positions, positions.norm(dim=-1), geometry.frequencies()
    )
    assert relative_error(found, torch.autograd.grad(power(image), positions)[0]) < 2e-3


def test_position_gradients_through_levels_with_a_window_and_a_shared_offset():
    scene = replace(scenes.chip(64), shape=(48, 40))
    weights = np.hanning(64) + 0.1, np.linspace(1, 2, 64)
    offset, x = torch.zeros(64, 3, dtype=torch.float64, requires_grad=True), white(scene)
    geometry = scene.geometry().shifted(offset)
    former = FactorizedBackprojection(scene.grid(), scene.geometry(), window=weights)
    (found,) = torch.autograd.grad(power(former(x, geometry)), offset)
    weighted = x * torch.from_numpy(np.outer(*weights))
    image = torch_sum(
        weighted,
        scene.grid().points(),
        geometry.positions,
        geometry.reference_range,
        geometry.frequencies(),
    )
    assert relative_error(found, torch.autograd.grad(power(image), offset)[0]) < 1e-3


def test_free_points_and_batched_tracks_get_gradients():
    points = SCENE.grid().points().requires_grad_()
    offsets = (0.01 * noise(3, 20, 3).real.double()).requires_grad_()
    geometry, x = SCENE.geometry().shifted(offsets), white(SCENE, 2, 1)
    image = ExactBackprojection(SCENE.grid())(x, geometry, Grid.from_points(points))
    truth = torch_sum(
        x, points, geometry.positions, geometry.reference_range, geometry.frequencies()
    )
    found, true = (
        torch.autograd.grad(power(value), (points, offsets), retain_graph=True)
        for value in (image, truth)
    )
    assert max(map(relative_error, found, true)) < 1e-3


@pytest.mark.parametrize("kind", FORMERS)
def test_function_transforms_on_the_signal(kind):
    former, x = kind(SCENE.grid(), SCENE.geometry()), white(SCENE, 3, 2)
    assert torch.equal(func.vmap(former)(x), former(x))
    assert relative_error(func.vmap(func.vmap(former), in_dims=1, out_dims=1)(x), former(x)) < 1e-6
    expected = 2 * former.project(former(x))
    assert relative_error(func.grad(lambda s: power(former(s)))(x), expected) < 1e-6
    assert relative_error(func.vmap(func.grad(lambda s: power(former(s))))(x), expected) < 1e-6
    assert torch.equal(func.jvp(former, (x[0],), (x[1],))[1], former(x[1]))
    assert torch.equal(
        func.jvp(lambda s: former(s, SCENE.geometry()), (x[0],), (x[1],))[1],
        former(x[1], SCENE.geometry()),
    )


def test_function_transforms_on_the_geometry():
    former, x = ExactBackprojection(SCENE.grid()), white(SCENE, 3)
    offsets = 0.01 * noise(3, 20, 3).real.double()

    def loss(offset, samples):
        return power(former(samples, SCENE.geometry().shifted(offset)))

    leaf = offsets.clone().requires_grad_()
    loss(leaf, x).backward()
    assert relative_error(func.grad(loss)(offsets, x), leaf.grad) < 1e-6
    assert relative_error(func.vmap(func.grad(loss))(offsets, x), leaf.grad) < 1e-3
    each = torch.stack([func.grad(loss)(offsets[0], one) for one in x])
    assert relative_error(func.vmap(func.grad(loss), (None, 0))(offsets[0], x), each) < 1e-3
    band = SCENE.start_frequency, SCENE.frequency_step, 17
    tracks = torch.from_numpy(SCENE.positions) + offsets
    mapped = func.vmap(lambda track: former(x[0], Geometry(track, *band)))(tracks)
    assert relative_error(mapped, former(x[0], Geometry(tracks, *band))) < 1e-6


def test_what_is_unsupported_raises():
    former, x = ExactBackprojection(SCENE.grid()), white(SCENE)
    zero = torch.zeros(20, 3, dtype=torch.float64)

    def loss(offset):
        return power(former(x, SCENE.geometry().shifted(offset)))

    with pytest.raises(NotImplementedError, match="forward-mode"):
        func.jvp(loss, (zero,), (zero + 1,))
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward-mode"):
        loss(forward_ad.make_dual(zero, zero + 1))
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward-mode"):
        ExactBackprojection(
            SCENE.grid(), SCENE.geometry().shifted(forward_ad.make_dual(zero, zero + 1))
        )(x)
    leaf = zero.clone().requires_grad_()
    (slope,) = torch.autograd.grad(loss(leaf), leaf, create_graph=True)
    with pytest.raises(NotImplementedError, match="first order"):
        slope.square().sum().backward()
    carrier = torch.tensor(9e9, dtype=torch.float64, requires_grad=True)
    with pytest.raises(NotImplementedError, match="start_frequency"):
        power(former(x, Geometry(SCENE.positions, carrier, 1e6, 17))).backward()
    mapped = func.vmap(lambda start: former(x, Geometry(SCENE.positions, start, 1e6, 17)))
    with pytest.raises(NotImplementedError, match="start_frequency"):
        power(mapped(carrier[None])).backward()
    with pytest.raises(ValueError, match="need reference_range"):
        func.vmap(lambda track: Geometry(track, 9e9, 1e6, 17).positions)(leaf[None] + 1e3)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(reentrant):
    former, x = ExactBackprojection(SCENE.grid(), SCENE.geometry()), white(SCENE).requires_grad_()
    power(checkpoint(former, x, use_reentrant=reentrant)).backward()
    assert relative_error(x.grad, 2 * former.project(former(x))) < 1e-6


def test_changing_a_learned_value_before_backward_is_an_error():
    reference = torch.tensor(SCENE.reference(), requires_grad=True)
    geometry = Geometry(
        SCENE.positions, SCENE.start_frequency, SCENE.frequency_step, 17, reference_range=reference
    )
    loss = power(ExactBackprojection(SCENE.grid())(white(SCENE), geometry))
    with torch.no_grad():
        reference += 1
    with pytest.raises(RuntimeError, match="modified"):
        loss.backward()
